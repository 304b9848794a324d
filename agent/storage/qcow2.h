/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Cloud images are compressed, and a mirror writes their clusters out at full size. Neither libvirt nor
 * QEMU's monitor tells how much that is, and only root may run qemu-img on a VM's disk. */

#include "agent/storage/host-file.h"

/* Estimates by how much a qcow2 image grows when it is mirrored. Returns 0 if it can't be read. */
uint64_t qcow2_expansion_bytes(HostFile *file);
