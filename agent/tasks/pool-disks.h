/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt refuses to copy only the overlays of a VM that names a disk as a pool's volume, since it doesn't
 * see that the target has the file. So the arriving copy names such a disk by its path, and its definition
 * goes on naming the volume. */

#include "agent/libvirt/xml.h"
#include "agent/tasks/work.h"

/* Makes a <disk> name this file in place of its volume. */
void pool_disk_name_by_path(xmlNode *disk, const char *path);

/* Undoes that, so that the running VM and its definition have the same needs. Returns a new string: the VM's
 * live XML, in which each file that the definition has as a volume is that volume. */
char *pool_disks_name_as_defined(virDomainPtr domain, const char *live_xml);
