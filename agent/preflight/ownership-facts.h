/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Whether destroying a paused copy of a VM here would take a shared disk from the copy that runs elsewhere.
 *
 * With dynamic_ownership, libvirt gives a disk to QEMU's user as a VM starts, and back as it ends: to the
 * owner that it has remembered, or else to root. It skips that for the ends of a migration, but not for a
 * copy that is destroyed after it has arrived. QEMU then fails at its next write on NFS, and elsewhere when
 * it next opens the file. */

#include "agent/preflight/host-facts.h"
#include "agent/storage/host-file.h"

/* All that decides it, but for root squash. */
typedef struct Ownership {
        Owners owners;          /* of the disk's file system */
        mode_t mode;            /* of the disk */
        const char *qemu_label; /* QEMU's user and group, "+107:+107"; NULL if libvirt changes no owners */
        const char *qemu_conf;  /* the text of that file */
        bool conf_is_newer;     /* than the daemon that reads it */
} Ownership;

/* Returns a LOST_BY_ word for the cause, or NULL if the disk is safe even where root may change its owner.
 */
const char *ownership_lost_by(const Ownership *ownership);

/* Whether a <domain> lets libvirt change the owner of the disk that has this need's name. */
bool domain_relabels_disk(xmlNode *domain, const char *name);

/* storage_facts() of a disk, with FACT_KEEPS_OWNER or FACT_LOST_BY if they apply. */
char *disk_facts(Hypervisor *hypervisor, const char *name, bool relabelled);
