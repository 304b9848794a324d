/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What every kind of task needs: its domain, its move's mark and its VM's log. */

#include "agent/tasks/work.h"

#include <stdarg.h>

int work_find_domain(const Work *work, virDomainPtr *ret_domain) {
        virDomainPtr domain = virDomainLookupByUUIDString(work->connection, work->task->vm_id);

        if (!domain && virGetLastErrorCode() == VIR_ERR_NO_DOMAIN)
                return error_set(work->error, -ENOENT, "The VM is not on this host.");
        if (!domain)
                return virt_error(work->error, "find the VM");
        *ret_domain = domain;
        return 0;
}

int work_connect_to_peer(const Work *work, bool read_only, virConnectPtr *ret, Error *error) {
        const TaskContext *context = work->context;
        const char *uri = isempty(context->peer_observe_uri) ? context->peer_uri : context->peer_observe_uri;

        if (isempty(uri))
                return error_set(error, -EINVAL, "The address of the peer's libvirt is not known.");

        *ret = read_only ? virConnectOpenReadOnly(uri) : virConnectOpen(uri);
        if (!*ret)
                return virt_error(error, "reach the peer");
        (void) virConnectSetKeepAlive(*ret, KEEPALIVE_SECONDS, KEEPALIVE_COUNT);
        return 0;
}

bool work_read_mark(const Work *work, MoveMark *ret) {
        const Task *task = work->task;

        return move_mark_read(
                work->context->state_directory, task->vm_id, task->incoming, task->move_id, ret);
}

int work_write_mark(const Work *work, const MoveMark *mark) {
        return move_mark_write(
                work->context->state_directory, work->task->vm_id, work->task->incoming, mark, work->error);
}

void work_try_write_mark(const Work *work, const MoveMark *mark) {
        const Task *task = work->task;

        (void) move_mark_write(work->context->state_directory, task->vm_id, task->incoming, mark, NULL);
}

int work_remove_mark(const Work *work) {
        const Task *task = work->task;

        return move_mark_remove(
                work->context->state_directory, task->vm_id, task->incoming, task->move_id, work->error);
}

LogHistory work_read_log(const Work *work, uint64_t skip_bytes) {
        const Task *task = work->task;
        usec_t since_usec = task->leaves_mark ? 0 : task->started_usec;

        return qemu_log_read(work->connection, task->manifest->name, skip_bytes, since_usec);
}

void work_remark(const Work *work, const char *format, ...) {
        _cleanup_free_ char *earlier = TAKE_PTR(work->result->remark);
        va_list arguments;

        va_start(arguments, format);
        g_autofree char *text = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        work->result->remark = xasprintf("%s%s%s", strempty(earlier), earlier ? " " : "", text);
}

bool uri_is_tunnelled(const char *uri) {
        const char *scheme = g_uri_peek_scheme(strempty(uri));

        return scheme && strstr(scheme, "ssh");
}
