/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Carries out the tasks of policy/records/task.h. These calls block, perhaps for ever, so they belong on
 * worker threads. Any number may run at once, on one connection or on several. */

#include <libvirt/libvirt.h>

#include "policy/records/task.h"

/* Lent for the length of a call. */
typedef struct TaskContext {
        /* This host's libvirt, read-write. If it is NULL, the task fails and observes COPY_UNKNOWN. */
        virConnectPtr connection;
        /* The libvirt of task->peer, as this host's libvirtd opens it. With qemu+ssh the memory goes through
         * that connection, so its host should be the migration address. Otherwise QEMU sends it, in TLS. */
        const char *peer_uri;
        /* The same libvirt as this process opens it, if that takes other keys; else NULL. */
        const char *peer_observe_uri;
        /* The name or address of task->peer that QEMU sends the memory to. The certificate of the peer's
         * QEMU is checked against task->peer, whatever this is. NULL means task->peer. */
        const char *migration_address;
        const char *state_directory;
        bool guarded;          /* the hook holds back the start of a VM that bears a move's mark */
        const char *host_name; /* as the agent calls this host */
} TaskContext;

/* Carries the task out, and returns a new TaskResult, also on failure. */
TaskResult *task_run(const TaskContext *context, const Task *task);

/* Writes a VM's birth time into its live metadata. Returns -EBUSY, and changes nothing, if the VM is being
 * moved. */
int task_record_birth(virConnectPtr connection, const Life *life, Error *error);
