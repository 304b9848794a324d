/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One task while it runs, and the functions that carry out each kind. They return -errno and fill in
 * work->error; task_run() then observes the copy. */

#include "agent/tasks/host-facts.h"
#include "agent/tasks/task-run.h"
#include "agent/tasks/virt.h"

/* How often a wait looks again. libvirt's events go to the daemon's loop, not to a worker. */
#define POLL_USEC (50 * USEC_PER_MSEC)

typedef struct Work {
        const TaskContext *context;
        virConnectPtr connection;
        const Task *task;
        TaskResult *result;
        Error *error;
} Work;

/* observe.c */

/* Returns -ENOENT if libvirt knows no such VM. */
int work_find_domain(const Work *work, virDomainPtr *ret_domain);
/* Fills in only what libvirt itself tells. Fails for COPY_UNKNOWN. `domain` is NULL if there is none. */
int observe_domain(const Work *work, virDomainPtr domain, Observation *ret);
/* Both of these at once. It succeeds with a NULL domain too. */
int observe_and_find(const Work *work, virDomainPtr *ret_domain, Observation *ret);
/* Whether this is the target's copy of the move, and waits to be resumed; in as few calls as can be. */
bool observe_waiting(const Work *work, virDomainPtr domain);
/* A virDomainJobOperation, -ENOENT if there is no job, or another error. `ret` may be NULL. */
int observe_job(const Work *work, virDomainPtr domain, Observation *ret);
/* The move's id in the metadata of this namespace, or 0. `flags` choose the live metadata or the defined. */
int read_mark(
        virDomainPtr domain, const char *namespace_uri, unsigned flags, uint64_t *ret_move_id, Error *error);
bool observe_image(const Work *work);
int task_observe(const Work *work);
int task_observe_peer(const Work *work);

/* inspect.c */
int task_inspect(const Work *work);
int task_measure(const Work *work);
/* Fails if the task's parcel no longer describes the VM. */
int inspect_unchanged(const Work *work, virDomainPtr domain);
/* The path of this move's image, from this host's own settings; NULL without a save directory. */
char *image_path(const Task *task);

/* probe.c */
int task_probe(const Work *work);
/* What this host has for a need; NULL if nothing. */
char *probe_need(Hypervisor *hypervisor, const Need *need);
/* On the source: fills in the value, if the target is to compare it with its own. */
void probe_own_value(Hypervisor *hypervisor, Need *need);

/* transfer.c */
int task_transfer(const Work *work);
int task_cancel(const Work *work);
/* What this process itself knows of a move's TASK_TRANSFER. */
bool transfer_under_way(uint64_t move_id);
bool transfer_has_migrated(uint64_t move_id);
/* Whether the memory goes through the connection to the target's libvirt. */
bool uri_is_tunnelled(const char *uri);

/* settle.c */
int task_load(const Work *work);
int task_resume(const Work *work);
int task_adopt(const Work *work);
int task_discard(const Work *work);
/* Writes the task's birth time and this stamp, which may be 0, into the live metadata. */
int write_stamp(const Work *work, virDomainPtr domain, uint64_t move_id);
int write_birth(virDomainPtr domain, const Life *life, Error *error);

/* sleep.c */
int task_save(const Work *work);
int task_start(const Work *work);
int task_rouse(const Work *work);
int task_stop(const Work *work);
