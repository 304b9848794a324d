/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Strikes hosts down, asks for their recovery, and checks that a VM which runs twice sounds the alarm. */

#include "tests/faults/outages.h"

#include "base/alloc.h"
#include "policy/host/duplicates.h"
#include "policy/recovery/recover.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/links.h"
#include "tests/fleet/recovery.h"

/* From when two hosts can talk, if no fault is left. */
#define ALARM_USEC (45 * USEC_PER_SEC)

struct Outages {
        TestFleet *fleet;
        FaultInjector *injector;
        VmExpectation *expectations;
        bool careless;
        OutageCounts *counts;
        GArray *lies;       /* uint64_t: the ids of the jobs whose --powered-off was false */
        usec_t *twice_usec; /* by the VM's index: since when it could have had an alarm, or 0 */
};

/* --- The operators --- */

static bool is_any_on(const TestFleet *fleet, const char *names) {
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                if (host->powered && text_has_word(names, host->name))
                        return true;
        return false;
}

static bool is_any_recovering(const TestFleet *fleet) {
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                LIST_FOREACH(const RecoveryJob, job, host->agent ? host->agent->recovery_jobs : NULL)
                        if (!recovery_job_has_ended(job))
                                return true;
        return false;
}

/* The operator names the hosts that seem dead from where they sit, which may be inside the partition. */
static void run_command(TestFleet *fleet, const TestEvent *event) {
        Outages *outages = event->data;
        TestHost *host = faults_pick_host(fleet, NULL);
        g_autoptr(GString) names = g_string_new(NULL);

        LIST_FOREACH(const TestHost, peer, fleet->hosts)
                if (peer != host && host->links[peer->index].peer_run == 0)
                        g_string_append_printf(names, "%s%s", names->len > 0 ? " " : "", peer->name);
        if (fleet->fault_rate == 0 || !host->agent || names->len == 0)
                return;

        RequestOptions options = { .dormant_too = random_chance(&fleet->random, 0.3),
                                   .powered_off = random_chance(&fleet->random, 0.5) &&
                                                  (outages->careless || !is_any_on(fleet, names->str)) };
        bool overlaps = is_any_recovering(fleet);

        test_fleet_trace(fleet,
                         "%s: the operator recovers %s%s",
                         host->name,
                         names->str,
                         options.powered_off ? " --powered-off" : "");
        if (test_daemon_step(
                    host,
                    &(Event){ EVENT_REQUEST, names->str, .options = &options, .request = REQUEST_RECOVER },
                    &(Answer){ 0 }) < 0)
                return;
        outages->counts->jobs++;
        outages->counts->overlaps += overlaps;
}

static bool is_lie(const Outages *outages, uint64_t job_id) {
        ARRAY_FOREACH(const uint64_t, id, outages->lies)
                if (*id == job_id)
                        return true;
        return false;
}

/* The operator's word has to hold until every host has answered the survey. From then on larsd must notice
 * a host that boots. */
static void watch_job(Outages *outages, const RecoveryJob *job) {
        if (!job->powered_off || recovery_job_has_ended(job))
                return;

        if (!is_lie(outages, job->id)) {
                if (job->state != RECOVERY_JOB_SURVEYING || !is_any_on(outages->fleet, job->dead_hosts))
                        return;
                g_array_append_vals(outages->lies, &job->id, 1);
                outages->counts->lies++;
        }
        LIST_FOREACH(const RecoveryItem, item, job->state == RECOVERY_JOB_STARTING ? job->items : NULL)
                if (item->fate == RECOVERY_FATE_ORDERED) {
                        TestVm *vm = test_fleet_find_vm(outages->fleet, item->vm->vm_id);

                        vm->may_run_twice = outages->expectations[vm->index].exempt = true;
                }
}

/* One host may be switched on as soon as it is off. Of several, none may be until all are off. */
static void keep_off_together(Outages *outages, const RecoveryJob *job) {
        if (job->state != RECOVERY_JOB_FENCING || !strchr(job->dead_hosts, ' '))
                return;
        LIST_FOREACH(const TestHost, host, outages->fleet->hosts)
                if (text_has_word(job->dead_hosts, host->name))
                        faults_keep_off(outages->injector, host, TEST_FENCE_USEC);
}

void outages_after_step(Outages *outages) {
        LIST_FOREACH(const TestHost, host, outages->fleet->hosts)
                LIST_FOREACH(const RecoveryJob, job, host->agent ? host->agent->recovery_jobs : NULL) {
                        keep_off_together(outages, job);
                        watch_job(outages, job);
                }
}

/* --- The alarm --- */

/* Returns the second of the VM's running copies, once the faults have stopped and its hosts can talk. */
static TestDomain *find_second_copy(const TestVm *vm, const TestDomain **ret_first) {
        *ret_first = NULL;
        TEST_DOMAIN_FOREACH(domain, vm->domains) {
                if (!domain->executing || !domain->host->connected || domain->host->fleet->fault_rate > 0)
                        continue;
                if (!*ret_first)
                        *ret_first = domain;
                else if (test_link_is_open(domain->host, (*ret_first)->host))
                        return domain;
        }
        return NULL;
}

static bool has_alarm(const TestDomain *domain) {
        return duplicates_check(domain->host->agent, domain->vm->name, NULL) != REFUSAL_NONE;
}

static void check_alarms(TestFleet *fleet, const TestEvent *event) {
        Outages *outages = event->data;

        LIST_FOREACH(const TestVm, vm, fleet->vms) {
                const TestDomain *first;
                TestDomain *second = find_second_copy(vm, &first);
                usec_t *since_usec = &outages->twice_usec[vm->index];

                *since_usec = second ? *since_usec ?: fleet->now_usec : 0;
                if (second && has_alarm(first) && has_alarm(second)) {
                        test_fleet_trace(fleet,
                                         "%s: the operator destroys the second %s",
                                         second->host->name,
                                         vm->name);
                        outages->counts->alarms++;
                        expectation_kill(&outages->expectations[vm->index], second, STOP_DESTROYED);
                } else if (second && fleet->now_usec > *since_usec + ALARM_USEC)
                        test_fleet_violation(fleet, "%s runs twice, and there is no alarm.", vm->name);
        }
        test_schedule(fleet, USEC_PER_SEC, *event);
}

/* --- The outages --- */

/* It may be switched on again at once, as by a fence that reboots. */
static usec_t draw_downtime(TestFleet *fleet) {
        return test_fleet_delay(
                fleet, 0, random_chance(&fleet->random, 0.3) ? 5 * USEC_PER_SEC : 2 * USEC_PER_MINUTE);
}

void outages_fence(Outages *outages, TestHost *host) {
        outages->counts->fenced++;
        faults_cut_power(outages->injector, host, draw_downtime(outages->fleet));
}

static void strike(TestFleet *fleet, const TestEvent *event) {
        Outages *outages = event->data;
        TestHost *host = faults_pick_host(fleet, NULL);
        usec_t span_usec = test_fleet_delay(fleet, 20 * USEC_PER_SEC, 2 * USEC_PER_MINUTE);
        bool lives = random_chance(&fleet->random, 0.5);
        /* A peer may go on reaching it. */
        const TestHost *friend = random_chance(&fleet->random, 0.2) ? faults_pick_host(fleet, host) : host;

        if (fleet->fault_rate == 0)
                return;
        test_schedule(fleet, test_fleet_delay(fleet, span_usec / 2, span_usec + USEC_PER_MINUTE), *event);
        if (!host->powered)
                return;

        test_fleet_trace(
                fleet, "FAULT %s: %s", host->name, lives ? "it is cut off, and lives" : "it loses power");
        outages->counts->outages++;
        host->fails_to_fence = random_chance(&fleet->random, 0.3);
        if (!lives)
                faults_cut_power(outages->injector, host, span_usec);
        LIST_FOREACH(TestHost, peer, fleet->hosts)
                if (lives && peer != host && peer != friend)
                        faults_cut_link(host, peer, span_usec);

        /* Some commands come in pairs, and the later ones go on with what a fault has cut short. */
        for (usec_t at_usec = 15 * USEC_PER_SEC; at_usec < span_usec;
             at_usec += test_fleet_delay(
                     fleet, 0, random_chance(&fleet->random, 0.5) ? USEC_PER_SEC : 40 * USEC_PER_SEC))
                test_schedule(fleet, at_usec, (TestEvent){ run_command, .data = outages });
}

Outages *outages_start(TestFleet *fleet,
                       FaultInjector *injector,
                       VmExpectation *expectations,
                       bool careless,
                       OutageCounts *counts) {
        Outages *outages = new0(Outages, 1);

        *outages = (Outages){ fleet,
                              injector,
                              expectations,
                              careless,
                              counts,
                              g_array_new(false, false, sizeof(uint64_t)),
                              new0(usec_t, fleet->vms->len) };
        test_schedule(fleet,
                      test_fleet_delay(fleet, USEC_PER_SEC, 40 * USEC_PER_SEC),
                      (TestEvent){ strike, .data = outages });
        test_schedule(fleet, 0, (TestEvent){ check_alarms, .data = outages });
        return outages;
}

void outages_free(Outages *outages) {
        g_array_unref(outages->lies);
        free(outages->twice_usec);
        free(outages);
}
