/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The end of a refusal: where its cause lies, and the command that mends it. */

#include "base/error.h"
#include "policy/records/need.h"

/* Returns the text as one word of a shell command, in a new string. It is quoted only if it must be. */
char *shell_word(const char *text);
/* The same for a VM in a command of larsctl: its name, or its UUID if the name would read as an option. */
char *shell_word_for_vm(const char *name, const char *id);

/* Appends to `why` whether `need`, one of `needs`, comes from the running VM or from its definition, and the
 * remedy's command. The command comes last, so that it can be copied to the end of the line. */
void remedy_append(const GPtrArray *needs, const Need *need, Remedy remedy, Error *why);
