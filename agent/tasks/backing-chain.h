/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A definition seldom names the bases of its disks. libvirt finds them in the images' headers as the VM
 * starts. */

#include <libvirt/libvirt.h>

/* Returns a new string: the XML of a VM that is shut off, with the <backingStore> elements that it will have
 * when it runs. Returns NULL if `xml` can't be parsed. */
char *backing_chains_add(virConnectPtr connection, const char *xml);
