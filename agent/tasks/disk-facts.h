/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The source's side of CopyDisks=: what a target must know in order to take copies of a VM's local files. */

#include "agent/libvirt/xml.h"
#include "agent/tasks/work.h"

/* Adds the facts of policy/records/disk-copy.h to the need's value, if it is a file that can be copied. */
void disk_facts_add(const Work *work, virDomainPtr domain, xmlNode *live, Need *need);

int task_measure_disks(const Work *work);

/* Returns how much the guest has written to the disks that the task's move copies, or 0 if that is unknown.
 */
uint64_t disk_facts_written_bytes(const Work *work, virDomainPtr domain);
