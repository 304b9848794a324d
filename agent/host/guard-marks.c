/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes the marks on a worker, one pass at a time, and watches them for the operator's changes. */

#include "agent/host/guard-marks.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include "agent/loop/clock.h"
#include "agent/store/guard-files.h"
#include "base/alloc.h"
#include "hooks/guard.h"
#include "policy/host/ownership.h"
#include "policy/recovery/clearance.h"

#define RETRY_USEC (5 * USEC_PER_SEC)

struct GuardMarks {
        const AgentHandle *handle;
        Workers *workers;
        Health *health;
        bool seen_by_hook; /* the state directory is the one in which it looks */

        sd_event_source *timer, *boot_watch, *recovered_watch;
        bool started;
        bool busy;
        bool again;
        GHashTable *written; /* the ids of the VMs that the last pass has marked */
        char *failure;       /* of that pass */
};

typedef struct MarksPass {
        GuardMarks *marks;
        bool strict;
        bool cleared;
        bool store_broken;
        GHashTable *wanted;
        GHashTable *written;
        GPtrArray *lifted; /* the ids of the VMs whose marks the operator has removed */
        int result;
        Error error;
} MarksPass;

static GHashTable *id_set_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
}

static char *describe_lack(const GuardMarks *marks) {
        const Agent *agent = marks->handle->agent;

        if (settings_guard_is_strict(agent->settings) && !marks->seen_by_hook)
                return xstrdup("GuardDuplicates=strict holds nothing back at a boot, since the hook looks "
                               "only in " GUARD_STATE_DIRECTORY ". Remove StateDirectory=.");
        if (marks->failure)
                return xasprintf("%s The hook may not hold back VMs that were recovered on other hosts.",
                                 marks->failure);
        if (!ownership_awaits_peers(agent))
                return NULL;

        _cleanup_free_ char *missing = clearance_missing_peers(agent);
        return xasprintf(
                "VMs with shared disks don't start until larsd has heard from %s whether they were "
                "recovered elsewhere. If you are sure that none was, run \"touch " GUARD_BOOT_DIRECTORY
                "/" CLEARED_MARK "\".",
                missing ?: "its peers");
}

static void report_lack(const GuardMarks *marks) {
        _cleanup_free_ char *lack = describe_lack(marks);

        health_set_lack(marks->health, LACK_CLEARANCE, lack);
}

/* The hook stops asking once the host is cleared, so the marks of single VMs come first. */
static void pass_run(void *data) {
        MarksPass *pass = data;
        GHashTableIter iterator;
        char *vm_id;

        g_hash_table_iter_init(&iterator, pass->written);
        while (g_hash_table_iter_next(&iterator, (void **) &vm_id, NULL))
                if (!guard_files_is_recovered(vm_id) && g_hash_table_remove(pass->wanted, vm_id))
                        g_ptr_array_add(pass->lifted, vm_id);

        /* An agent that couldn't read its ledger leaves the marks as they are. */
        int r = guard_files_set_strict(pass->strict, &pass->error);
        if (r >= 0 && !pass->store_broken)
                r = guard_files_set_recovered(pass->wanted, &pass->error);
        if (r >= 0 && pass->cleared && !(pass->store_broken && g_hash_table_size(pass->wanted) > 0)) {
                int cleared = guard_files_set_cleared(&pass->error);

                r = pass->strict ? cleared : 0;
        }
        pass->result = r;
}

static void pass_done(void *data) {
        const MarksPass *pass = data;
        GuardMarks *marks = pass->marks;

        g_hash_table_unref(marks->written);
        marks->written =
                pass->result < 0 || pass->store_broken ? id_set_new() : g_hash_table_ref(pass->wanted);
        set_string(&marks->failure, pass->result < 0 ? pass->error.message : NULL);
        LIST_FOREACH(const char, vm_id, pass->lifted)
                feed_agent(marks->handle, &(Event){ .kind = EVENT_HOLD_LIFTED, .name = vm_id });

        marks->busy = false;
        report_lack(marks);
        if (marks->again || pass->result < 0)
                timer_start(marks->timer, marks->again ? 0 : RETRY_USEC);
}

static void pass_free(void *data) {
        MarksPass *pass = data;

        g_ptr_array_unref(pass->lifted);
        g_hash_table_unref(pass->wanted);
        g_hash_table_unref(pass->written);
        free(pass);
}

static void begin_pass(GuardMarks *marks) {
        static const JobType type = { pass_run, pass_done, pass_free };
        const Agent *agent = marks->handle->agent;
        MarksPass *pass = new0(MarksPass, 1);
        GHashTableIter iterator;
        const char *vm_id;

        *pass = (MarksPass){ .marks = marks,
                             .strict = settings_guard_is_strict(agent->settings),
                             .cleared = clearance_may_last(agent),
                             .store_broken = agent->store_error != NULL,
                             .wanted = id_set_new(),
                             .written = g_hash_table_ref(marks->written),
                             .lifted = g_ptr_array_new() };

        /* The id becomes part of a path, and comes from a peer. */
        g_hash_table_iter_init(&iterator, agent->recovered);
        while (g_hash_table_iter_next(&iterator, (void **) &vm_id, NULL))
                if (g_uuid_string_is_valid(vm_id))
                        g_hash_table_add(pass->wanted, xstrdup(vm_id));

        marks->busy = true;
        marks->again = false;
        workers_submit(marks->workers, &type, pass);
}

static void take_clearance(const GuardMarks *marks) {
        if (!marks->handle->agent->status.cleared && guard_files_is_cleared())
                feed_agent(marks->handle, &(Event){ .kind = EVENT_CLEARED });
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        GuardMarks *marks = userdata;

        if (marks->seen_by_hook)
                take_clearance(marks);
        if (marks->busy)
                marks->again = true;
        else if (marks->seen_by_hook)
                begin_pass(marks);
        report_lack(marks);
        return 0;
}

void guard_marks_update(GuardMarks *marks) {
        if (marks->started)
                timer_start(marks->timer, 0);
}

static int
on_change(_unused_ sd_event_source *source, _unused_ const struct inotify_event *event, void *userdata) {
        guard_marks_update(userdata);
        return 0;
}

/* Without a watch, the operator's change takes effect at the next reload. */
static void watch(GuardMarks *marks, sd_event_source **source, const char *directory, uint32_t events) {
        (void) mkdir(directory, 0700);
        (void) sd_event_add_inotify(marks->handle->loop, source, directory, events, on_change, marks);
}

void guard_marks_start(GuardMarks *marks) {
        marks->started = true;
        guard_marks_update(marks);
        if (!marks->seen_by_hook)
                return;

        watch(marks, &marks->boot_watch, GUARD_BOOT_DIRECTORY, IN_CREATE | IN_MOVED_TO);
        watch(marks, &marks->recovered_watch, RECOVERED_MARKS_DIRECTORY, IN_DELETE | IN_MOVED_FROM);
        take_clearance(marks);

        g_auto(GStrv) held = guard_files_list_held();
        for (char **vm_id = held; *vm_id; vm_id++)
                feed_agent(marks->handle, &(Event){ .kind = EVENT_START_HELD, .name = *vm_id });
}

GuardMarks *
guard_marks_new(const AgentHandle *handle, Workers *workers, Health *health, const char *state_directory) {
        g_autofree char *directory = g_canonicalize_filename(state_directory, "/");
        GuardMarks *marks = new0(GuardMarks, 1);

        *marks = (GuardMarks){ .handle = handle,
                               .workers = workers,
                               .health = health,
                               .seen_by_hook = streq(directory, GUARD_STATE_DIRECTORY),
                               .timer = timer_new(handle->loop, on_timer, marks),
                               .written = id_set_new() };
        return marks;
}

void guard_marks_free(GuardMarks *marks) {
        sd_event_source_disable_unref(marks->timer);
        sd_event_source_disable_unref(marks->boot_watch);
        sd_event_source_disable_unref(marks->recovered_watch);
        g_hash_table_unref(marks->written);
        free(marks->failure);
        free(marks);
}
