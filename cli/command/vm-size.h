/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The size of a new VM on the command line: "VCPUS MEMORY", such as "4 8G". */

#include "policy/settings/resources.h"

/* Gives the size in the first two arguments. Returns 0, or prints an error and returns EXIT_USAGE. */
int parse_vm_size(char *const *arguments, Resources *ret);
