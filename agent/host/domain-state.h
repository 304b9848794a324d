/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The state of one domain, as libvirt reports it. Reading it blocks, and it may be out of date by the time
 * that it is used. */

#include <libvirt/libvirt.h>

#include "agent/qemu/qemu-process.h"
#include "policy/move/message.h"

typedef struct DomainState {
        bool answered;              /* if not, nothing else is set but `arriving_instance` */
        unsigned arriving_instance; /* its id, if libvirt won't describe it until it has migrated in */
        RosterEntry *roster_entry;  /* NULL if there is no such domain */
        Ending ending;              /* of a domain that isn't active, as far as libvirt remembers it */
        DormantVm *dormant;         /* also only of a domain that isn't active */

        /* Of an active domain */
        VmInfo *info;             /* NULL otherwise; it has an age only if its metadata does */
        unsigned instance;        /* libvirt's id, which is new with every start */
        bool starting;            /* its start may yet fail */
        bool paused_by_migration; /* as libvirt puts it, also of a VM that was restored and never resumed */
        bool migrating_in, migrating_out; /* only if its job was asked for */
        QemuProcess process;
} DomainState;

/* Finding the process and asking for libvirt's job can be slow, so they are done only on request. Without
 * the job, a VM that is paused by a migration is taken to be in one still. */
typedef struct DomainStateRequest {
        bool find_process;
        bool ask_job;
        unsigned instance, arriving_instance; /* from the state that was last read, or 0 */
} DomainStateRequest;

/* Fills in `ret`, for domain_state_done() to free. `connection` may be NULL, and then nothing is answered.
 */
void domain_state_read(virConnectPtr connection,
                       const char *vm_id,
                       const DomainStateRequest *request,
                       DomainState *ret);
void domain_state_done(DomainState *result);
