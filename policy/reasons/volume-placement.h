/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which host gets a new volume that is made through larsd-proxy, and with it the VM that will use it. */

#include "base/macro.h"

/* A host that has the pool. */
typedef struct VolumeSite {
        bool usable;      /* the pool is active, and the host has whatever the volume is made from */
        bool has_name;    /* a volume of that name is there already */
        bool has_earlier; /* volumes or a network that the client has made for the same VM */
        bool closed;      /* it asks for no VMs */
        bool local;       /* the proxy runs there */
        unsigned rank;    /* among all hosts for a new VM, from 0 for the best */
        uint64_t available_bytes;
} VolumeSite;

/* Returns the index of the best of at least one site. If none is usable that is the first, where libvirt
 * will say what is wrong. */
size_t volume_choose_site(const VolumeSite *sites, size_t count, uint64_t capacity_bytes);
