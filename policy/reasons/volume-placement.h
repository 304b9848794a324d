/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Which host gets a new volume that is made through larsd-proxy, and with it the VM that will use it. And
 * whether a client surely means a volume that it wants to change. */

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

/* What another host has under the name of a volume that is to be changed. */
typedef enum NamesakeKind {
        NAMESAKE_UNKNOWN, /* it lists nothing, but may have a file that its pool doesn't show */
        NAMESAKE_NONE,
        NAMESAKE_SAME, /* the hosts share the volume */
        NAMESAKE_DIFFERENT,
} NamesakeKind;

typedef struct Namesake {
        const char *host;
        NamesakeKind kind;
        bool with_vm; /* the client is dealing with a VM on that host */
} Namesake;

/* What ties the client to the volume itself. */
typedef struct VolumeTies {
        bool created;
        bool rebound; /* it was given the same handle for another host's volume before */
        bool with_vm;
} VolumeTies;

/* Returns a namesake that the client may mean instead, or NULL if the change may go ahead. */
const Namesake *volume_find_rival(VolumeTies ties, const Namesake *namesakes, size_t count);
