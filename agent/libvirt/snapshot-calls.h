/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt's calls on snapshots and checkpoints, one function for both kinds. They touch only libvirt's
 * records, never a disk. They may block, and return -errno. */

#include <libvirt/libvirt.h>

#include "agent/libvirt/snapshot-xml.h"

/* Gives all of a VM's, sorted, and with their secrets classified. */
int snapshots_read(virDomainPtr domain, GPtrArray **ret_snapshots, Error *error);

/* Gives libvirt the record of a snapshot that is on the disks, below `parent`, which may be NULL. */
int snapshot_define(
        virDomainPtr domain, const Snapshot *snapshot, const char *parent, bool current, Error *error);

/* Gives one that libvirt has another parent. */
int snapshot_set_parent(virDomainPtr domain, const Snapshot *snapshot, const char *parent, Error *error);

/* Has libvirt forget it. Returns -ENOENT if it has no such record. */
int snapshot_undefine(virDomainPtr domain, const Snapshot *snapshot, Error *error);
