/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM's group: the VMs that are made alike, and so are expected to live alike. */

#include "policy/records/vm.h"

/* Returns Group= if that is set, else the VM's owner, else its name without serial numbers and random
 * suffixes. The caller frees it. */
char *vm_group_of(const VmInfo *info, const VmSettings *settings);
