/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One task while it runs, and the functions that carry out each kind. They return -errno and fill in
 * work->error; task_run() then observes the copy. */

#include "agent/libvirt/virt.h"
#include "agent/preflight/host-facts.h"
#include "agent/qemu/qemu-log.h"
#include "agent/store/move-mark.h"
#include "agent/tasks/task-run.h"

/* How often a wait looks again. libvirt's events go to the daemon's loop, not to a worker. */
#define POLL_USEC (50 * USEC_PER_MSEC)

typedef struct Work {
        const TaskContext *context;
        virConnectPtr connection;
        const Task *task;
        TaskResult *result;
        Error *error;
} Work;

/* task-run.c */

/* These are the move's mark on this host. The first returns false if there is none. */
bool work_read_mark(const Work *work, MoveMark *ret);
int work_write_mark(const Work *work, const MoveMark *mark);
/* The task goes on if this fails, and keeps any error that it has. */
void work_try_write_mark(const Work *work, const MoveMark *mark);
int work_remove_mark(const Work *work);
/* The VM's log from `skip_bytes` on. For a move that leaves no mark, from the time that it began. */
LogHistory work_read_log(const Work *work, uint64_t skip_bytes);
/* Adds a sentence to the result's remark. */
void work_remark(const Work *work, const char *format, ...) _printf_(2, 3);

/* observe.c */

/* Returns -ENOENT if libvirt knows no such VM. */
int work_find_domain(const Work *work, virDomainPtr *ret_domain);
/* Fills in only what libvirt itself tells. Fails for COPY_UNKNOWN. `domain` is NULL if there is none. */
int observe_domain(const Work *work, virDomainPtr domain, Observation *ret);
/* Both of these at once. It succeeds with a NULL domain too. */
int observe_and_find(const Work *work, virDomainPtr *ret_domain, Observation *ret);
/* All that TASK_OBSERVE finds, into the result, and the domain or NULL. */
int observe_fully(const Work *work, virDomainPtr *ret_domain);
/* Returns 1 if this is the target's copy of the move, and waits to be resumed; in as few calls as can be. */
int observe_waiting(const Work *work, virDomainPtr domain);
/* A virDomainJobOperation, -ENOENT if there is no job, or another error. `ret` may be NULL. */
int observe_job(const Work *work, virDomainPtr domain, Observation *ret);
/* The move's id in the live metadata, or 0. `ret_leaving` may be NULL. */
int read_stamp(virDomainPtr domain, uint64_t *ret_move_id, bool *ret_leaving, Error *error);
/* The id of the unfinished move that has brought the domain's definition, or 0. */
int read_arrival(virDomainPtr domain, uint64_t *ret_move_id, Error *error);
bool observe_image(const Work *work);
int task_observe(const Work *work);
int task_observe_peer(const Work *work);

/* inspect.c */
int task_inspect(const Work *work);
int task_measure(const Work *work);
/* Fails if the task's parcel no longer describes the VM. */
int inspect_unchanged(const Work *work, virDomainPtr domain);
/* Returns 1 if the VM is paused, and its QEMU would abort if it were saved or migrated. */
int inspect_would_abort(const Work *work, virDomainPtr domain);
/* The path of this move's image, from this host's own settings; NULL without a save directory. */
char *image_path(const Task *task);

/* definition.c */
/* The XML for the VM's next start, which for a transient VM libvirt derives from the running one. */
char *definition_read(virDomainPtr domain, unsigned flags);
/* Fills in what the parcel says of the definition, and adds its needs. */
int definition_describe(const Work *work, virDomainPtr domain, VmManifest *manifest);
bool definitions_equal(const VmManifest *a, const VmManifest *b);
int definition_digest_passwords(const Work *work, virDomainPtr domain, MoveMark *mark);
/* Gives the VM as it is defined now, or NULL if that is as offered. `domain` is NULL if there is none. */
int definition_find_edits(const Work *work,
                          virDomainPtr domain,
                          const MoveMark *mark,
                          VmManifest **ret_edited);
/* Fails unless the parcel, which may come from a peer, holds a definition of the task's VM. */
int definition_check(const Work *work, const VmManifest *manifest);
/* Defines the VM, with the passwords of the copy that is active. Replaces `*domain`, which may be NULL. */
int definition_write(const Work *work, const VmManifest *manifest, virDomainPtr *domain);
/* Keeps the VM's UEFI and TPM state. */
int definition_remove(const Work *work, virDomainPtr domain);
/* Writes it to a file, and says where in a remark. */
int definition_keep(const Work *work, const VmManifest *manifest);
int task_edit(const Work *work);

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

/* load.c */
int task_load(const Work *work);
int task_resume(const Work *work);

/* settle.c */
int task_adopt(const Work *work);
int task_discard(const Work *work);
/* Writes the task's birth time into the live metadata, with the stamp of a leaving VM or with none. */
int write_stamp(const Work *work, virDomainPtr domain, bool leaving);
/* The XML with the stamp of this move's copy. NULL if `xml` is. */
char *stamp_copy(const Task *task, const char *xml);
int write_birth(virDomainPtr domain, const Life *life, Error *error);

/* sleep.c */
int task_save(const Work *work);
int task_start(const Work *work);
int task_start_paused(const Work *work);
int task_stop(const Work *work);
int task_set_clock(const Work *work);
