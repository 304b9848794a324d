/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What this host's hypervisor offers. Each function gives the `found` of one kind of need, as a new string,
 * or NULL if the thing isn't there. */

#include <libvirt/libvirt.h>

#include "agent/libvirt/xml.h"
#include "policy/rules/preflight.h"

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

/* The root elements of those documents, or NULL with libvirt's error set. */
xmlNode *hypervisor_capabilities(Hypervisor *hypervisor);
xmlNode *hypervisor_domain_capabilities(Hypervisor *hypervisor);

/* The emulator, machine type and architecture that a VM runs on, which select one of a host's hypervisors.
 */
typedef struct GuestPlatform {
        const char *emulator;
        const char *machine;
        char **words;
        const char *type; /* "kvm" */
        const char *arch;
} GuestPlatform;

/* Reads it from the VM's needs. Free it with guest_platform_done(). */
GuestPlatform guest_platform_of(const Hypervisor *hypervisor);
void guest_platform_done(GuestPlatform *platform);

char *find_host_uuid(Hypervisor *hypervisor, const Need *need);
char *find_emulator(Hypervisor *hypervisor, const Need *need);
char *find_machine(Hypervisor *hypervisor, const Need *need);
char *find_qemu_version(Hypervisor *hypervisor, const Need *need);
char *find_firmware(Hypervisor *hypervisor, const Need *need);
char *find_tpm(Hypervisor *hypervisor, const Need *need);
char *find_huge_pages(Hypervisor *hypervisor, const Need *need);
char *find_nodes(Hypervisor *hypervisor, const Need *need);
char *find_cpus(Hypervisor *hypervisor, const Need *need);
char *find_security_driver(Hypervisor *hypervisor, const Need *need);
char *find_resource_control(Hypervisor *hypervisor, const Need *need);
char *find_tsc(Hypervisor *hypervisor, const Need *need);
char *find_file(Hypervisor *hypervisor, const Need *need);
char *find_directory(Hypervisor *hypervisor, const Need *need);
char *find_vsock(Hypervisor *hypervisor, const Need *need);

/* On the source: the <cpu> element that stands for a VM's on another host. A passed-through CPU is spelled
 * out. */
char *describe_cpu(Hypervisor *hypervisor, const Need *need);
