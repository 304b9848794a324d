/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The end of a refusal: where its cause lies, and the command that mends it. */

#include "base/error.h"
#include "policy/records/need.h"

/* Returns the name of the VM that has these needs as one word of a shell command, in a new string. It is the
 * UUID if virsh would take the name for an id or an option. */
char *remedy_vm_word(const GPtrArray *needs);

/* Appends to `why` whether `need`, one of `needs`, comes from the running VM or from its definition, and the
 * command that takes it away. The command comes last, so that it can be copied to the end of the line. */
void remedy_append(const GPtrArray *needs, const Need *need, Error *why);
