/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How large this fleet's VMs tend to get, for choosing a host before the VM's size is known. */

#include "policy/core/context.h"

/* Returns the vCPUs that nine in ten of the running VMs don't exceed, and likewise the memory. Each is at
 * least 1. */
Resources fleet_usual_vm_size(const Agent *agent);
