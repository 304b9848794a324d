/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Fences a host, calls its libvirt, and defines and starts its VMs on another. */

#include "tests/fleet/recovery.h"

#include "base/alloc.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/links.h"
#include "tests/fleet/observe.h"
#include "tests/fleet/power.h"
#include "tests/fleet/reports.h"
#include "tests/fleet/tasks.h"

#define LOCKED "Failed to get \"write\" lock"

/* The command outlives an agent that dies. */
static void on_fence_ended(TestFleet *fleet, const TestEvent *event) {
        TestHost *victim = event->peer;
        bool failed = victim->fails_to_fence || test_fleet_fails(fleet, 0.05);

        test_fleet_trace(fleet,
                         "%s: the fence of %s %s",
                         event->host->name,
                         victim->name,
                         failed ? "fails" : "succeeds");
        victim->fence_calls++;
        if (victim->powered && !victim->fails_to_fence)
                (fleet->hooks.fence ?: test_power_cut)(victim);
        if (test_daemon_awaits(event))
                test_daemon_tell(event->host,
                                 (Event){ EVENT_FENCE_ENDED,
                                          failed ? "It exited with 1." : NULL,
                                          victim->name,
                                          .id = event->token });
}

void test_recovery_fence(TestHost *host, const char *peer, uint64_t token) {
        test_schedule(host->fleet,
                      test_fleet_delay(host->fleet, 0, TEST_FENCE_USEC),
                      (TestEvent){ on_fence_ended,
                                   host,
                                   test_fleet_find_host(host->fleet, peer),
                                   .agent_run = host->agent_run,
                                   .token = token });
}

static void
answer(TestHost *host, uint64_t agent_run, const Task *task, const char *error, Observation copy) {
        TaskResult *result = record_new(&task_result_schema);

        *result = (TaskResult){ task->kind,     task->move_id, xstrdup(task->vm_id),
                                xstrdup(error), .copy = copy,  .locked = streq(error, LOCKED) };
        test_task_answer(host, agent_run, result);
}

/* A host that is off or cut off drops the packets, so the call hangs. */
void test_recovery_reach(TestHost *host, const Task *task) {
        const TestHost *peer = test_fleet_find_host(host->fleet, task->peer);

        if (test_link_passes(host, peer))
                answer(host,
                       host->agent_run,
                       task,
                       peer->libvirt_up ? NULL : "Connection refused",
                       (Observation){ 0 });
}

static void finish(TestDomain *domain, const Task *task, const char *error) {
        TestHost *host = domain->host;
        Observation copy = { test_domain_is_active(domain) ? COPY_RUNNING : COPY_ABSENT,
                             .defined = test_domain_is_active(domain) || domain->definition.exists };

        if (!error && domain->definition.exists) {
                domain->definition.autostart |= task->autostart;
                if (!task->define && test_domain_is_active(domain))
                        test_domain_undefine(domain);
        }
        test_report_soon(host);
        answer(host,
               host->agent_run,
               task,
               error,
               host->libvirt_up && !test_fleet_fails(host->fleet, 0.05) ? copy
                                                                        : (Observation){ COPY_UNKNOWN });
}

/* libvirt goes on with the start if the agent dies, but the rest is the work of the agent's task. */
static void on_started(TestFleet *fleet, const TestEvent *event) {
        TestDomain *domain = event->domain;
        bool cut_short = domain->host->libvirt_run != event->token;
        bool starts = !cut_short && domain->definition.exists && !test_domain_is_active(domain) &&
                      !domain->vm->fails_to_start && !domain->vm->disk_locked &&
                      !test_fleet_fails(fleet, 0.05) && test_hook_allows(domain);

        if (starts)
                test_domain_boot(domain);
        if (!test_daemon_awaits(event))
                return;
        if (!starts && !cut_short && !test_domain_is_active(domain))
                test_domain_undefine(domain);
        finish(domain,
               event->record,
               starts                    ? NULL
               : domain->vm->disk_locked ? LOCKED
                                         : "Cannot start the VM.");
}

void test_recovery_take(TestDomain *domain, const Task *task) {
        TestHost *host = domain->host;

        if (!host->libvirt_up) {
                finish(domain, task, "Cannot recv data");
                return;
        }

        bool defines = task->manifest && !test_domain_is_active(domain) && !domain->definition.exists;
        if (defines && host->disk_full) {
                finish(domain, task, "No space left on device");
                return;
        }
        if (defines) {
                test_fleet_trace(host->fleet,
                                 "%s: defines %s to recover it%s%s",
                                 host->name,
                                 domain->vm->name,
                                 task->define ? "" : ", transient",
                                 task->autostart ? ", with autostart" : "");
                domain->definition = test_manifest_definition(task->manifest);
                test_domain_notice(domain, TEST_NOTICE_RECOVERED);
                test_report_soon(host);
        }
        if (!defines || !task->active)
                finish(domain, task, NULL);
        else
                test_schedule(host->fleet,
                              test_fleet_delay(host->fleet, 0, 2 * USEC_PER_SEC),
                              (TestEvent){ on_started,
                                           host,
                                           .domain = domain,
                                           .agent_run = host->agent_run,
                                           .token = host->libvirt_run,
                                           .record = record_ref(task) });
}
