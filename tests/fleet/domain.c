/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Starts and ends QEMU processes. Whatever makes a guest run goes through here, so this is where running
 * twice is detected. */

#include "tests/fleet/domain.h"

#include "tests/fleet/local-disk.h"
#include "tests/fleet/reports.h"

void test_domain_init(TestDomain *domain, TestHost *host, TestVm *vm) {
        *domain = (TestDomain){
                host, vm, .state = COPY_ABSENT, .log = g_array_new(false, false, sizeof(TestLogLine))
        };
}

void test_domain_done(TestDomain *domain) {
        g_array_unref(domain->log);
}

void test_domain_log(TestDomain *domain, TestLogLine line) {
        g_array_append_val(domain->log, line);
}

void test_domain_notice(TestDomain *domain, TestNotice notice) {
        if (domain->host->fleet->hooks.on_notice)
                domain->host->fleet->hooks.on_notice(domain, notice);
}

void test_domain_create(TestDomain *domain, CopyState state, uint64_t stamp) {
        domain->state = state;
        domain->stamp = stamp;
        domain->executing = domain->booted = domain->original = false;
        domain->inactive_disks = domain->rebooting = domain->resumed_by_failure = false;
        domain->epoch = domain->vm->epoch;
        domain->migrated_bytes = 0;
        domain->process++;
        test_domain_log(domain, (TestLogLine){ .start = true });
        test_report_soon(domain->host);
}

static void check_may_run(const TestDomain *domain) {
        const TestHost *host = domain->host;
        const TestVm *vm = domain->vm;
        TestFleet *fleet = host->fleet;
        Resources running = vm->size;

        TEST_DOMAIN_FOREACH(other, domain)
                if (other != domain && other->executing && !vm->may_run_twice)
                        test_fleet_violation(fleet,
                                             "%s executes on both %s and %s.",
                                             vm->name,
                                             other->host->name,
                                             host->name);
        if (domain->booted && domain->epoch != vm->epoch && !vm->may_run_twice)
                test_fleet_violation(fleet, "%s was resumed on %s from stale memory.", vm->name, host->name);

        LIST_FOREACH(const TestVm, other, fleet->vms)
                if (other != vm && test_domain(host, other)->executing)
                        running = resources_add(running, other->size);
        if (!fleet->may_overfill && !resources_fit(running, host->settings->room))
                test_fleet_violation(fleet, "%s runs more than it has room for.", host->name);
}

void test_domain_run(TestDomain *domain) {
        test_fleet_trace(domain->host->fleet, "%s: %s executes", domain->host->name, domain->vm->name);
        check_may_run(domain);

        domain->state = COPY_RUNNING;
        domain->executing = domain->booted = true;
        domain->epoch = ++domain->vm->epoch;
        domain->inactive_disks = domain->resumed_by_failure = false;
        test_domain_notice(domain, TEST_NOTICE_RUNS);
        test_disk_write(domain);
        test_report_soon(domain->host);
}

void test_domain_boot(TestDomain *domain) {
        test_domain_create(domain, COPY_PAUSED, 0);
        domain->saved = false;
        test_domain_run(domain);
}

void test_domain_pause(TestDomain *domain) {
        domain->executing = domain->resumed_by_failure = false;
        if (!domain->job)
                domain->state = COPY_PAUSED;
        test_report_soon(domain->host);
}

void test_domain_end(TestDomain *domain, StopCause cause) {
        static const Ending endings[] = {
                [STOP_UNKNOWN] = ENDING_INTERRUPTED, [STOP_CRASHED] = ENDING_EXITED,
                [STOP_SHUTDOWN] = ENDING_EXITED,     [STOP_DESTROYED] = ENDING_EXITED,
                [STOP_SAVED] = ENDING_SAVED,         [STOP_MIGRATED] = ENDING_MIGRATED,
        };
        TestHost *host = domain->host;

        test_fleet_trace(host->fleet,
                         "%s: %s ends, %s",
                         host->name,
                         domain->vm->name,
                         name_of(&stop_cause_names, (int) cause));
        domain->state = COPY_ABSENT;
        domain->executing = domain->original = false;
        domain->stamp = 0;
        domain->job = NULL;
        domain->stop = cause;
        domain->ending = endings[cause];
        domain->ended_usec = host->fleet->now_usec;
        test_domain_log(domain, (TestLogLine){ .stop = cause });
        test_report_soon(host);
}

void test_domain_undefine(TestDomain *domain) {
        domain->definition.exists = domain->definition.autostart = false;

        /* Only the list of inactive VMs shows the change. */
        if (domain->host->fleet->full_reports)
                test_report_soon(domain->host);
}
