/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A drive can hold a file that has been deleted, as after "virt-install --cloud-init". QEMU keeps it open,
 * but no other QEMU can open it. So the VM's copy gets an empty drive, and the VM itself is left as it is.
 */

#include "policy/records/need.h"

/* Turns a NEED_MEDIUM into a NEED_DELETED_MEDIUM if it is in a running VM's drive and its value shows it to
 * be missing. */
void deleted_media_note(Need *need);

/* Returns new XML in which the drives that hold the NEED_DELETED_MEDIUM among `needs` are empty. Returns
 * NULL if `xml` is NULL. */
char *deleted_media_eject(const char *xml, const GPtrArray *needs);
