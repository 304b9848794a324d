/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* One task while it runs. The functions that take it return -errno and fill in work->error, unless they say
 * otherwise. */

#include "agent/libvirt/virt.h"
#include "agent/qemu/qemu-log.h"
#include "agent/store/move-mark.h"
#include "agent/tasks/task-run.h"

/* How often a task that waits asks libvirt again. libvirt's events go to the daemon's loop, not to it. */
#define POLL_USEC (50 * USEC_PER_MSEC)

typedef struct Work {
        const TaskContext *context;
        virConnectPtr connection;
        const Task *task;
        TaskResult *result;
        Error *error;
} Work;

/* Looks the task's VM up. Returns -ENOENT if libvirt knows no such VM. */
int work_find_domain(const Work *work, virDomainPtr *ret_domain);

/* Opens a connection to the libvirt of the task's peer. */
int work_connect_to_peer(const Work *work, bool read_only, virConnectPtr *ret, Error *error);

/* Reads the move's mark on this host. Returns false if there is none. */
bool work_read_mark(const Work *work, MoveMark *ret);
int work_write_mark(const Work *work, const MoveMark *mark);
/* The same, for where the task must go on if it fails. It leaves work->error alone. */
void work_try_write_mark(const Work *work, const MoveMark *mark);
int work_remove_mark(const Work *work);

/* Returns what the VM's log shows after its first `skip_bytes`. For a move of an earlier release, which
 * leaves no mark, it counts from the time that the move began. */
LogHistory work_read_log(const Work *work, uint64_t skip_bytes);

/* Adds a sentence to the result's remark. */
void work_remark(const Work *work, const char *format, ...) _printf_(2, 3);

/* Returns whether a migration to that URI sends the memory through libvirt's own connection. */
bool uri_is_tunnelled(const char *uri);
