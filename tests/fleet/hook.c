/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the hook's marks, judges starts by them, and runs the tasks of a host that returns. */

#include "tests/fleet/hook.h"

#include "policy/host/ownership.h"
#include "policy/move/guard.h"
#include "policy/recovery/clearance.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/managed-save.h"
#include "tests/fleet/tasks.h"

static bool gets_consent(const TestDomain *domain,
                         Refusal (*judge)(const Agent *, const VmInfo *, Error *)) {
        char *name = domain->vm->name;

        return domain->host->agent &&
               judge(domain->host->agent, &(VmInfo){ .id = name, .name = name }, NULL) == REFUSAL_NONE;
}

static void report_held(_unused_ TestFleet *fleet, const TestEvent *event) {
        if (test_daemon_awaits(event))
                test_daemon_tell(event->host, (Event){ EVENT_START_HELD, event->domain->vm->name });
}

static bool is_held(const TestDomain *domain) {
        const TestHost *host = domain->host;
        bool has_local_disk = domain->vm->disk_epoch > 0;

        return host->has_hook &&
               (domain->recovered_mark || (host->strict_mark && !host->cleared_mark && !has_local_disk)) &&
               !gets_consent(domain, guard_judge_held);
}

bool test_hook_allows(TestDomain *domain) {
        TestHost *host = domain->host;

        domain->held = is_held(domain);
        if (!domain->held)
                return !test_domain_is_guarded(domain) || gets_consent(domain, guard_judge_leaving);

        test_fleet_trace(host->fleet, "%s: the hook holds %s", host->name, domain->vm->name);
        test_schedule(host->fleet,
                      test_fleet_latency(host->fleet),
                      (TestEvent){ report_held, host, .domain = domain, .agent_run = host->agent_run });
        return false;
}

/* --- The marks --- */

static void write_marks(TestFleet *fleet, const TestEvent *event) {
        TestHost *host = event->host;

        if (!test_daemon_awaits(event))
                return;

        host->strict_mark = settings_guard_is_strict(host->agent->settings);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                test_domain(host, vm)->recovered_mark = ownership_recovery(host->agent, vm->name) != NULL;
        host->cleared_mark |= clearance_may_last(host->agent);
}

void test_hook_update_marks(TestHost *host) {
        test_schedule(host->fleet,
                      test_fleet_latency(host->fleet),
                      (TestEvent){ write_marks, host, .agent_run = host->agent_run });
}

void test_hook_report_marks(TestHost *host) {
        /* A run begins with hosts that have had their settings for long. */
        if (host->agent_run == 1)
                host->strict_mark = settings_guard_is_strict(host->settings);

        test_hook_update_marks(host);
        if (host->cleared_mark)
                test_daemon_tell(host, (Event){ EVENT_CLEARED });
        LIST_FOREACH(const TestVm, vm, host->fleet->vms)
                if (test_domain(host, vm)->held)
                        test_daemon_tell(host, (Event){ EVENT_START_HELD, vm->name });
}

void test_hook_forget_boot(TestHost *host) {
        host->cleared_mark = false;
        LIST_FOREACH(const TestVm, vm, host->fleet->vms)
                test_domain(host, vm)->held = false;
}

void test_hook_clear(TestHost *host) {
        host->cleared_mark = true;
        test_daemon_tell(host, (Event){ EVENT_CLEARED });
}

void test_hook_lift(TestDomain *domain) {
        domain->recovered_mark = false;
        test_daemon_tell(domain->host, (Event){ EVENT_HOLD_LIFTED, domain->vm->name });
}

/* --- The tasks --- */

TaskResult test_hook_put_aside(TestDomain *domain, const Task *task) {
        TaskResult result = test_task_result(NULL);

        if (test_domain_is_active(domain) || task->trial)
                return result;

        if (domain->definition.exists) {
                domain->definition.autostart = false;
                if (domain->host->disk_full)
                        return test_task_result("No space left on device");

                test_fleet_trace(
                        domain->host->fleet, "%s: %s is put aside", domain->host->name, domain->vm->name);
                domain->put_aside = domain->definition;
                domain->saved = domain->definition.has_snapshot = false;
                test_domain_undefine(domain);
                result.remark = (char *) "Its old definition is put aside.";
        }
        domain->source_mark = (TestMark){ 0 };
        return result;
}

TaskResult test_hook_autostart(TestDomain *domain) {
        TestFleet *fleet = domain->host->fleet;
        bool may_overfill = fleet->may_overfill;

        domain->held = false;
        if (test_domain_is_active(domain) || !domain->definition.exists ||
            !(domain->definition.autostart || domain->saved))
                return test_task_result(NULL);
        if (domain->vm->fails_to_start)
                return test_task_result("Cannot access storage file");
        if (!test_hook_allows(domain))
                return test_task_result("Hook script execution failed");

        /* Like libvirt's own start, it takes no notice of room. */
        fleet->may_overfill = true;
        test_managed_start(domain, false);
        fleet->may_overfill = may_overfill;
        return (TaskResult){ .acted = true };
}
