/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A qcow2 file's size is a poor guide to that of a copy. Cloud images are compressed, and a mirror writes
 * their clusters out at full size; and the image's own tables don't travel. Neither libvirt nor QEMU's
 * monitor tells how much data there is, and only root may run qemu-img on a VM's disk. */

#include "agent/storage/host-file.h"

/* The tables of a qcow2 that covers its whole disk take one part in this many of the disk's size. */
#define QCOW2_TABLES_SHARE 8192

/* Estimates how much of the guest's data the image holds. Gives the file's allocation if it can't be read.
 */
uint64_t qcow2_data_bytes(HostFile *file);

/* Returns whether the image holds internal snapshots, of which libvirt may have no record. */
bool qcow2_has_snapshots(HostFile *file);
