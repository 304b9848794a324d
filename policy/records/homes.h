/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's homes are the hosts that drains have taken it from, and that "undrain --recall" may bring it back
 * to. It has several if the host that took it in was drained in turn. */

#include "policy/records/annotations.h"
#include "policy/records/reason.h"

/* Returns a new vector of their names, the earliest first. */
char **homes_list(const VmAnnotations *annotations);
/* Changes the homes of a VM that a move has brought from `source` to `here`. */
void homes_note_arrival(VmAnnotations *annotations, HomeChange change, const char *source, const char *here);
