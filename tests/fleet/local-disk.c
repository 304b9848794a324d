/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Gathers the facts about a local disk's file as the daemon does, and checks each removal against the truth.
 */

#include "tests/fleet/local-disk.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "tests/fleet/tasks.h"

#define DISK_FACTS FACT_LOCAL " " FACT_BYTES "1000000"

static void touch(TestDomain *domain) {
        domain->disk.version++;
        domain->disk.log_length = domain->log->len;
}

static void replace(TestDomain *domain, TestDisk disk) {
        disk.version = domain->disk.version;
        domain->disk = disk;
        touch(domain);
}

void test_disk_create(TestDomain *domain) {
        needs_add(&domain->vm->needs, NEED_DISK, domain->vm->name, DISK_FACTS);
        replace(domain, (TestDisk){ .exists = true, .epoch = ++domain->vm->disk_epoch });
}

bool test_disk_is_current(const TestDomain *domain) {
        return domain->disk.epoch == domain->vm->disk_epoch;
}

/* Whatever a guest runs on is its disk from then on, even if that was stale. */
void test_disk_write(TestDomain *domain) {
        if (domain->vm->disk_epoch == 0)
                return;
        domain->disk.exists = true;
        domain->disk.edited = false;
        domain->disk.epoch = ++domain->vm->disk_epoch;
        touch(domain);
}

void test_disk_mirror(const TestDomain *source, TestDomain *target) {
        if (source->vm->disk_epoch == 0)
                return;
        if (target->disk.edited || target->disk.has_overlay)
                test_fleet_violation(
                        source->host->fleet, "%s overwrote a file of the operator's.", target->host->name);
        target->disk.epoch = target->disk.exists ? source->disk.epoch : 0;
        touch(target);
}

void test_disk_edit(TestDomain *domain) {
        domain->disk.edited = true;
        touch(domain);
}

static void remove_file(TestDomain *domain) {
        TestFleet *fleet = domain->host->fleet;
        const char *host = domain->host->name, *vm = domain->vm->name;
        bool is_only_copy = test_disk_is_current(domain);

        TEST_DOMAIN_FOREACH(other, domain)
                is_only_copy &= other == domain || !test_disk_is_current(other);

        test_fleet_trace(fleet, "%s: larsd removes the disk of %s", host, vm);
        if (is_only_copy)
                test_fleet_violation(fleet, "%s removed the only good copy of the disk of %s.", host, vm);
        if (test_domain_is_active(domain) || domain->definition.exists || domain->disk.has_overlay)
                test_fleet_violation(fleet, "%s removed the disk of %s, which was in use.", host, vm);
        if (domain->disk.edited)
                test_fleet_violation(
                        fleet, "%s removed the disk of %s, which the operator had changed.", host, vm);

        fleet->disks_removed += domain->disk.epoch > 0;
        replace(domain, (TestDisk){ 0 });
}

/* --- Leftovers --- */

static bool is_untouched(const TestDomain *domain, const Leftover *leftover) {
        unsigned starts = 0, migrations = 0;

        for (uint64_t i = MAX(leftover->log_bytes, domain->log_rotated); i < domain->log->len; i++) {
                starts += g_array_index(domain->log, TestLogLine, i).start;
                migrations += g_array_index(domain->log, TestLogLine, i).migration;
        }
        return starts == 0 && migrations > 0 && domain->disk.log_length < domain->log->len;
}

static const Leftover *
look_at(TestDomain *domain, const Leftover *leftover, bool remove, TaskResult *result) {
        const TestFleet *fleet = domain->host->fleet;
        _cleanup_free_ char *version = xasprintf("%" PRIu64, domain->disk.version);
        LeftoverFacts facts = { .exists = domain->disk.exists,
                                .plain = true,
                                .version = version,
                                .untouched = is_untouched(domain, leftover),
                                .vm_is_here = test_domain_is_active(domain) || domain->definition.exists,
                                .user = domain->disk.has_overlay ? "an overlay" : NULL };

        if (fleet->hooks.after_looking)
                fleet->hooks.after_looking(domain, leftover, &facts);

        Leftover *now = leftover_judge(leftover, &facts);
        if (remove && now->state == LEFTOVER_UNUSED) {
                remove_file(domain);
                now->state = LEFTOVER_GONE;
        }
        list_append(&result->leftovers, now);
        return now;
}

static const Leftover *look_at_own(TestDomain *domain, const Task *task, bool remove, TaskResult *result) {
        LIST_FOREACH(const Leftover, leftover, task->leftovers)
                if (streq(leftover->name, domain->vm->name))
                        return look_at(domain, leftover, remove, result);
        return NULL;
}

TaskResult test_disk_check_leftovers(TestHost *host, const Task *task) {
        TaskResult result = { 0 };

        LIST_FOREACH(const Leftover, leftover, task->leftovers)
                (void) look_at(test_task_domain(host, leftover->vm_id), leftover, leftover->remove, &result);
        return result;
}

/* --- An incoming move --- */

TaskResult test_disk_probe(TestDomain *domain, const Task *task) {
        TaskResult result = { 0 };

        if (domain->vm->disk_epoch == 0)
                return result;

        const Leftover *leftover = look_at_own(domain, task, false, &result);
        needs_add(&result.needs, NEED_DISK, domain->vm->name, DISK_FACTS);

        Need *need = result.needs->pdata[0];
        need->found = xstrdup(domain->disk.exists ? FACT_LOCAL : FACT_ROOM);
        if (leftover && leftover->state != LEFTOVER_GONE)
                facts_add(
                        &need->found, FACT_LEFTOVER, name_of(&leftover_state_names, (int) leftover->state));
        return result;
}

TaskResult test_disk_prepare(TestDomain *domain, const Task *task) {
        TaskResult result = { 0 };

        if (domain->vm->disk_epoch == 0 || domain->disk.new_move_id == task->move_id)
                return result;

        (void) look_at_own(domain, task, true, &result);
        if (domain->disk.exists || domain->host->disk_full)
                result.error = (char *) "The disk can't be made.";
        else
                replace(domain, (TestDisk){ .exists = true, .new_move_id = task->move_id });
        return result;
}

void test_disk_keep(TestDomain *domain, const Task *task) {
        if (domain->disk.new_move_id == task->move_id)
                domain->disk.new_move_id = 0;
}

void test_disk_drop(TestDomain *domain, const Task *task) {
        if (task->started_usec > 0 && domain->disk.exists && domain->disk.new_move_id == task->move_id)
                remove_file(domain);
}
