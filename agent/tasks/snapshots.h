/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Carries a VM's snapshots and checkpoints along. Their data is on its disks, so only libvirt's records of
 * them travel, in the manifest. The source takes them off before any transfer, and the host that adopts the
 * VM puts them back. Each function does nothing for a VM that has none. */

#include "agent/tasks/work.h"

/* Source. Returns -ESTALE unless they are as offered. */
int snapshots_check_unchanged(const Work *work, virDomainPtr domain);

/* Source. Writes them to files, and has libvirt forget them. If it fails, some may be off. */
int snapshots_take_off(const Work *work, virDomainPtr domain);

/* Defines those that the move has taken off, and that are missing. On the target, call it only while the VM
 * bears the move's stamp or mark: afterwards, a missing one is one that somebody has deleted. If `domain` is
 * NULL, or libvirt refuses one and the task has keep_definition, they are kept in files, which a remark
 * names. */
int snapshots_put_back(const Work *work, virDomainPtr domain);

/* Has libvirt forget any of the offered ones, so that a definition which the VM has left can be removed. */
int snapshots_discard(const Work *work, virDomainPtr domain);
