/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Tells a VM that no other host can have started, from the XML that libvirt gives a hook. Needs libc alone.
 */

#include <stdbool.h>

/* Returns whether the domain writes to a disk, and each disk that it writes to is a file on a local file
 * system. Whatever is in doubt counts as shared: a block device, a pool's volume, a file that is missing, or
 * XML that is cut short. */
bool has_only_local_disks(const char *xml);
