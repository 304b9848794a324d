/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks libvirt and the file systems for a VM's RestartFacts. It changes nothing, reads no disk, and may hang
 * with a file system, so it belongs on a worker thread. */

#include "agent/libvirt/virt.h"
#include "policy/records/roster.h"
#include "policy/records/vm.h"

/* Returns new facts without `settings` and `strict`, and the VM as its definition shows it; or NULL if
 * libvirt doesn't tell. Where a disk can't be looked at just now, its value is taken from `earlier`, which
 * may be NULL. */
RestartFacts *restart_facts_read(virConnectPtr connection,
                                 const RosterEntry *vm,
                                 const RestartFacts *earlier,
                                 VmInfo **ret_info);
