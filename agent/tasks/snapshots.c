/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a VM's snapshots and checkpoints off for a move, and puts them back on whichever host it ends. */

#include "agent/tasks/snapshots.h"

#include <unistd.h>

#include "agent/libvirt/snapshot-calls.h"
#include "agent/store/snapshot-files.h"

static char *files_directory(const Work *work) {
        return snapshot_files_directory(
                work->context->state_directory, work->task->vm_id, work->task->move_id);
}

/* Gives the snapshots in the manifest, and those that libvirt has now. */
static int
read_both(const Work *work, virDomainPtr domain, GPtrArray **ret_offered, GPtrArray **ret_present) {
        int r = snapshots_unpack(work->task->manifest->snapshots, ret_offered, work->error);

        return r < 0 ? r : snapshots_read(domain, ret_present, work->error);
}

static int changed(const Work *work) {
        return error_set(work->error,
                         -ESTALE,
                         "The VM's snapshots or checkpoints have changed since it was offered.");
}

int snapshots_check_unchanged(const Work *work, virDomainPtr domain) {
        g_autoptr(GPtrArray) offered = NULL, present = NULL;

        int r = read_both(work, domain, &offered, &present);
        return r < 0 || snapshots_equal(offered, present) ? r : changed(work);
}

int snapshots_take_off(const Work *work, virDomainPtr domain) {
        _cleanup_free_ char *directory = files_directory(work);
        g_autoptr(GPtrArray) offered = NULL;

        int r = snapshots_unpack(work->task->manifest->snapshots, &offered, work->error);
        if (r < 0 || offered->len == 0)
                return r;

        r = snapshot_files_write(directory, offered, work->error);
        if (r >= 0)
                r = snapshots_check_unchanged(work, domain);
        if (r < 0) {
                (void) snapshot_files_remove(directory, NULL);
                return r;
        }

        /* Children go first, since libvirt would rewrite those of a snapshot that goes. */
        for (size_t i = offered->len; r >= 0 && i-- > 0;) {
                _cleanup_free_ char *path = snapshot_file_path(directory, offered, i);

                r = snapshot_undefine(domain, offered->pdata[i], work->error);
                if (r == -ENOENT) { /* somebody has just deleted it, so it must not come back */
                        (void) unlink(path);
                        r = changed(work);
                }
        }
        return r;
}

static bool was_taken_off(const Work *work, const GPtrArray *offered, size_t index) {
        _cleanup_free_ char *directory = files_directory(work);
        _cleanup_free_ char *path = snapshot_file_path(directory, offered, index);

        return work->task->incoming || access(path, F_OK) == 0;
}

/* Its children pass to its parent, as they do when libvirt deletes one. */
static void leave_out(const GPtrArray *offered, Snapshot *deleted) {
        Snapshot *parent = snapshots_find(offered, deleted->checkpoint, deleted->parent);

        LIST_FOREACH(Snapshot, child, offered)
                if (child != deleted && snapshots_find(offered, child->checkpoint, child->parent) == deleted)
                        set_string(&child->parent, deleted->parent);
        if (parent)
                parent->current |= deleted->current;
        deleted->current = false;
}

/* Returns the name of the one from which the VM went on, or NULL. */
static const char *current_name(const GPtrArray *snapshots, bool checkpoint) {
        const char *name = NULL;

        LIST_FOREACH(const Snapshot, snapshot, snapshots)
                if (snapshot->checkpoint == checkpoint && (checkpoint || snapshot->current))
                        name = snapshot->name;
        return name;
}

/* One that somebody took while the others were off has no parent. */
static int
attach_new_roots(const Work *work, virDomainPtr domain, const GPtrArray *offered, const GPtrArray *present) {
        LIST_FOREACH(const Snapshot, snapshot, present) {
                const char *parent = current_name(offered, snapshot->checkpoint);

                if (!parent || snapshot->parent ||
                    snapshots_find(offered, snapshot->checkpoint, snapshot->name))
                        continue;

                int r = snapshot_set_parent(domain, snapshot, parent, work->error);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int define_missing(const Work *work, virDomainPtr domain) {
        g_autoptr(GPtrArray) offered = NULL, present = NULL;

        int r = read_both(work, domain, &offered, &present);
        if (r < 0)
                return r;

        for (guint i = offered->len; i-- > 0;) {
                Snapshot *snapshot = offered->pdata[i];

                if (!was_taken_off(work, offered, i) &&
                    !snapshots_find(present, snapshot->checkpoint, snapshot->name)) {
                        leave_out(offered, snapshot);
                        g_ptr_array_remove_index(offered, i);
                }
        }

        /* One that somebody has taken meanwhile stays current. An offered one may be so only because its
         * child was taken off. */
        const Snapshot *current = snapshots_find(present, false, current_name(present, false));
        bool sets_current = !current || snapshots_include(offered, current);

        LIST_FOREACH(const Snapshot, snapshot, offered) {
                bool becomes_current = snapshot->current && sets_current;
                const Snapshot *found = snapshots_find(present, snapshot->checkpoint, snapshot->name);

                if (!found || (becomes_current && !found->current))
                        r = snapshot_define(
                                domain, snapshot, snapshot->parent, becomes_current, work->error);
                if (r < 0)
                        return r;
        }
        return attach_new_roots(work, domain, offered, present);
}

static int write_files(const Work *work, const char *directory, Error *error) {
        g_autoptr(GPtrArray) offered = NULL;

        if (!work->task->incoming)
                return 0;

        int r = snapshots_unpack(work->task->manifest->snapshots, &offered, error);
        return r < 0 ? r : snapshot_files_write(directory, offered, error);
}

int snapshots_put_back(const Work *work, virDomainPtr domain) {
        const Task *task = work->task;
        _cleanup_free_ char *directory = files_directory(work);

        if (isempty(task->manifest->snapshots) || (!task->incoming && access(directory, F_OK) < 0))
                return 0;

        int r = domain ? define_missing(work, domain) : 0;
        if (domain && r >= 0)
                return snapshot_files_remove(directory, work->error);

        /* libvirt may refuse one for good, so the move tries again only until the operator resolves it. */
        if (domain && (!task->keep_definition || virConnectIsAlive(work->connection) != 1)) {
                Error cause = *work->error;

                return error_set(
                        work->error,
                        r,
                        "%s Mend that, or resolve this move to have the VM's snapshots kept in files.",
                        cause.message);
        }

        r = write_files(work, directory, work->error);
        if (r >= 0)
                work_remark(
                        work,
                        "Its snapshots and checkpoints could NOT all be defined again. They are kept on %s, "
                        "without passwords, in %s.",
                        work->context->host_name,
                        directory);
        return r;
}

int snapshots_discard(const Work *work, virDomainPtr domain) {
        g_autoptr(GPtrArray) offered = NULL, present = NULL;

        if (isempty(work->task->manifest->snapshots))
                return 0;

        int r = read_both(work, domain, &offered, &present);
        for (size_t i = list_length(present); r >= 0 && i-- > 0;)
                if (snapshots_include(offered, present->pdata[i]))
                        r = snapshot_undefine(domain, present->pdata[i], work->error);
        return r;
}
