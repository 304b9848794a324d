/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What this host's hypervisor offers. Each function gives the `found` of one kind of need, as a new string,
 * or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "agent/xml.h"
#include "policy/preflight.h"

/* For one VM, since much depends on its emulator and machine type. The documents are fetched when first
 * needed, unless they are set. */
typedef struct Hypervisor {
        virConnectPtr connection;
        const GPtrArray *needs;
        xmlDoc *capabilities;
        xmlDoc *domain_capabilities;
} Hypervisor;

void hypervisor_done(Hypervisor *hypervisor);
#define _cleanup_hypervisor_ _cleanup_(hypervisor_done)

char *find_host_uuid(Hypervisor *hypervisor, const Need *need);
char *find_emulator(Hypervisor *hypervisor, const Need *need);
char *find_machine(Hypervisor *hypervisor, const Need *need);
char *find_qemu_version(Hypervisor *hypervisor, const Need *need);
char *find_cpu(Hypervisor *hypervisor, const Need *need);
char *find_firmware(Hypervisor *hypervisor, const Need *need);
char *find_tpm(Hypervisor *hypervisor, const Need *need);
char *find_huge_pages(Hypervisor *hypervisor, const Need *need);
char *find_nodes(Hypervisor *hypervisor, const Need *need);
char *find_cpus(Hypervisor *hypervisor, const Need *need);

/* The <cpu> element that stands for a VM's on another host: a passed-through CPU is spelled out. */
char *describe_cpu(Hypervisor *hypervisor, const Need *need);
