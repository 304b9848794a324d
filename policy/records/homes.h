/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's homes are the hosts that drains have taken it from, and that "undrain --recall" may bring it back
 * to. It has several if the host that took it in was drained in turn. Of those that recall it, it ends up
 * on the earliest. */

#include "policy/records/annotations.h"
#include "policy/records/reason.h"

/* Enough for a VM that a rolling drain pushes ahead of it through a large fleet. Beyond that, the first
 * homes and the latest are kept. */
#define EARLIER_HOMES_BYTES_MAX (4 * KIB)

/* Returns a new vector of their names, the earliest first. */
char **homes_list(const VmAnnotations *annotations);
bool homes_include(const VmAnnotations *annotations, const char *host);
/* Notes that the VM is back `here`, so that neither this home nor a later one may recall it any more. */
void homes_note_return(VmAnnotations *annotations, const char *here);
/* Changes the homes of a VM that a move has brought from `source` to `here`. */
void homes_note_arrival(VmAnnotations *annotations, HomeChange change, const char *source, const char *here);
