/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sets up the fleet for one seed, connects the faults, the operator and the invariants to it, and runs it.
 */

#include "tests/faults/simulation.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/recovery/message.h"
#include "tests/faults/invariants.h"
#include "tests/faults/operator.h"
#include "tests/faults/out-of-memory.h"
#include "tests/faults/resolve.h"
#include "tests/faults/workload.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/links.h"
#include "tests/fleet/local-disk.h"
#include "tests/fleet/reports.h"
#include "tests/unit/networks.h"

#define N_HOSTS 3
#define N_VMS 8
#define HOST_ROOM ((Resources){ 8, 8 * GIB })

#define FAULTS_USEC (5 * USEC_PER_MINUTE)
#define SETTLE_USEC (20 * USEC_PER_MINUTE)
#define POLL_USEC (5 * USEC_PER_SEC)
/* The operator leaves larsd this long to settle a move by itself. */
#define OPERATOR_DELAY_USEC (4 * USEC_PER_MINUTE)

typedef struct FaultSimulation {
        SimulationOptions options;
        SimulationCounts *counts;
        VmExpectation expected[N_VMS];
        Outages *outages; /* NULL unless it is SIMULATION_RECOVERY */

        /* Seeds with neither of these are held to more: each VM ends up whole, and no host is overfilled. */
        bool interfering; /* the operator uses libvirt on VMs that are being moved */
        bool restoring;   /* databases are restored from backups */
} FaultSimulation;

/* --- The fleet's hooks --- */

static int step(TestHost *host, const Event *event, Actions *actions, Answer *answer) {
        FaultSimulation *simulation = host->fleet->userdata;
        size_t bookings = host->agent->n_bookings;
        bool may_fail = simulation->options.variant == SIMULATION_OUT_OF_MEMORY;
        Event altered = *event;

        bug_alter_event(simulation->options.bug, &altered);
        int r = out_of_memory_step(host, may_fail, &altered, actions, answer);
        if (!host->agent) {
                simulation->counts->failed_allocations++;
                return r;
        }
        if (event->kind == EVENT_TASK_DONE && host->agent->n_bookings > bookings)
                invariants_check_booking(host);
        bug_alter_actions(simulation->options.bug, actions);
        return r;
}

/* Whether the copy of an earlier move to this host was still being dropped after this move from it began. */
static bool met_late_copy(const TestHost *host, const Move *move) {
        LIST_FOREACH(const Move, other, host->agent->moves)
                if (other->incoming && streq(other->vm_id, move->vm_id) &&
                    other->outcome == OUTCOME_FAILED && other->started_usec > 0 &&
                    other->started_usec < move->started_usec && other->ended_usec > move->started_usec)
                        return true;
        return false;
}

static void note_move(const TestHost *host, const Move *move) {
        FaultSimulation *simulation = host->fleet->userdata;
        SimulationCounts *counts = simulation->counts;

        test_fleet_trace(host->fleet,
                         "%s: %04" PRIx64 " (%s, %s) is %s%s, %s. %s",
                         host->name,
                         move->id >> 48,
                         move->vm_id,
                         name_of(&mechanism_names, (int) move->estimate.mechanism),
                         name_of(&move_state_names, (int) move->state),
                         move->unsettled ? " and unsettled" : "",
                         name_of(&outcome_names, (int) move->outcome),
                         strempty(move->detail));
        if (move->incoming || move->state != MOVE_DONE)
                return;

        const TestVm *vm = test_fleet_find_vm(host->fleet, move->vm_id);
        if (!simulation->restoring && !simulation->interfering)
                invariants_check_abort(host, vm, move);
        if (strstr(strempty(move->detail), "took that back"))
                expectation_excuse_edits(&simulation->expected[vm->index]);
        if (strstr(strempty(move->detail), "it is left defined there") && met_late_copy(host, move))
                simulation->expected[vm->index].exempt = true;

        counts->withdrawn += strstr(strempty(move->detail), "withdrew") != NULL;
        counts->moved[move->estimate.mechanism] += move->outcome == OUTCOME_MOVED;
        counts->made_gaps += move->outcome == OUTCOME_MOVED && move->reason == REASON_DEFRAGMENT;
        counts->failed += move->outcome == OUTCOME_FAILED;
        counts->stopped += move->outcome == OUTCOME_STOPPED;
}

static void note_task(const TestHost *host, const Task *task) {
        FaultSimulation *simulation = host->fleet->userdata;

        simulation->counts->handovers += task->kind == TASK_TRANSFER;
        if (task->kind == TASK_RECOVER && task->manifest)
                expectation_recover(
                        &simulation->expected[test_fleet_find_vm(host->fleet, task->vm_id)->index],
                        task->manifest);
}

static void before_action(TestHost *host, const Action *action) {
        FaultSimulation *simulation = host->fleet->userdata;

        if (action->kind == ACTION_TASK)
                note_task(host, action->record);
        else if (action->kind == ACTION_ANNOUNCE && action->topic == TOPIC_MOVE)
                note_move(host, action->record);
        else if (action->kind == ACTION_ANNOUNCE && action->topic == TOPIC_RECOVER &&
                 ((const RecoveryNews *) action->record)->text)
                test_fleet_trace(
                        host->fleet, "%s: %s", host->name, ((const RecoveryNews *) action->record)->text);
        else if (action->kind == ACTION_FENCE) {
                const TestHost *victim = test_fleet_find_host(host->fleet, action->name);

                simulation->counts->recovery.unfenced += victim->powered && victim->fails_to_fence;
        }
}

static void after_step(TestHost *host) {
        const FaultSimulation *simulation = host->fleet->userdata;

        if (simulation->outages)
                outages_after_step(simulation->outages);
        invariants_check(host->fleet, simulation->expected);
}

static void fence(TestHost *host) {
        const FaultSimulation *simulation = host->fleet->userdata;

        outages_fence(simulation->outages, host);
}

static void on_notice(TestDomain *domain, TestNotice notice) {
        FaultSimulation *simulation = domain->host->fleet->userdata;
        VmExpectation *expected = &simulation->expected[domain->vm->index];

        invariants_check_notice(domain, expected, notice);
        expectation_update(expected, domain, notice);
        bug_on_notice(simulation->options.bug, domain, notice);
        if (notice == TEST_NOTICE_JOB_ENDED)
                operator_run_queued(domain, expected);
        simulation->counts->carried += notice == TEST_NOTICE_EDITS_APPLIED;
        simulation->counts->recovery.recovered += notice == TEST_NOTICE_RECOVERED;
}

static void
after_observing(const TestDomain *domain, const Task *task, Observation *observation, VmManifest **edited) {
        const FaultSimulation *simulation = domain->host->fleet->userdata;

        bug_alter_observation(simulation->options.bug, task, observation, edited);
}

static void after_looking(const TestDomain *domain, const Leftover *leftover, LeftoverFacts *facts) {
        const FaultSimulation *simulation = domain->host->fleet->userdata;

        bug_alter_leftover(simulation->options.bug, leftover, facts);
}

/* --- One seed --- */

static void add_vm(TestFleet *fleet, Settings *settings, VmExpectation *expected) {
        _cleanup_free_ char *name = xasprintf("vm-%u", fleet->vms->len), *section = xasprintf("VM %s", name);
        uint64_t units = 1 + random_below(&fleet->random, 2);
        TestVm *vm = test_fleet_add_vm(fleet, name, (Resources){ units, units * GIB });

        vm->has_disks = true;
        vm->touched_bytes = GIB;
        expected->persistent = random_chance(&fleet->random, 0.6);
        expected->mechanism =
                random_chance(&fleet->random, 0.5) ? MECHANISM_LIVE : 1 + random_below(&fleet->random, 2);
        expected->paused = expected->mechanism != MECHANISM_RESTART && random_chance(&fleet->random, 0.1);
        expected->autostart =
                expected->persistent && !expected->paused && random_chance(&fleet->random, 0.5);
        (void) settings_set(
                settings, section, "Mechanisms", name_of(&mechanism_names, (int) expected->mechanism), NULL);

        TestDomain *domain = &vm->domains[vm->index % fleet->hosts->len];
        if (expected->mechanism == MECHANISM_LIVE && random_chance(&fleet->random, 0.5)) {
                (void) settings_set(settings, section, "CopyDisks", "yes", NULL);
                test_disk_create(domain);
        }
        test_domain_create(domain, COPY_PAUSED, 0);
        domain->booted = true;
        domain->definition = (TestDefinition){ expected->persistent, expected->autostart };
        if (!expected->paused)
                test_domain_run(domain);
}

static void set_up(TestFleet *fleet, FaultSimulation *simulation) {
        _cleanup_record_ Settings *settings = settings_new();
        bool recovering = simulation->options.variant == SIMULATION_RECOVERY;
        size_t n_hosts = N_HOSTS + (recovering ? random_below(&fleet->random, 2) : 0);

        simulation->interfering = !recovering && random_chance(&fleet->random, 0.75);
        simulation->restoring = !recovering && random_chance(&fleet->random, 0.4);
        /* A start that the guard has held takes no notice of room. */
        fleet->may_overfill = simulation->interfering || simulation->restoring || recovering;
        fleet->random_delays = true;
        fleet->verbose = simulation->options.verbose;
        fleet->userdata = simulation;
        fleet->hooks = (TestFleetHooks){ .step = step,
                                         .before_action = before_action,
                                         .after_step = after_step,
                                         .before_agent_start = faults_skew_clock,
                                         .fence = fence,
                                         .on_notice = on_notice,
                                         .after_observing = after_observing,
                                         .after_looking = after_looking };

        settings->mode = MODE_ACT;
        settings->room = HOST_ROOM;
        settings->migration_cost_usec = random_chance(&fleet->random, 0.3) ? USEC_PER_SEC : USEC_PER_HOUR;
        if (random_chance(&fleet->random, 0.5))
                settings->keep_leftovers_usec = random_below(&fleet->random, 2) * 20 * USEC_PER_SEC;
        settings->save_directory = xstrdup("/saved");
        if (simulation->options.variant == SIMULATION_RANDOM_MODEL) {
                settings->policy = DECISION_POLICY_LEARNED;
                settings->network = network_random(random_u64(&fleet->random), 10);
        }

        if (recovering) {
                settings->power.has_fence_command = true;
                if (simulation->options.bug != BUG_GUARD_NOT_STRICT)
                        (void) settings_set(settings, "Integration", "GuardDuplicates", "strict", NULL);
                test_link_watch(fleet);
                test_report_in_full(fleet);
        }

        for (size_t i = 0; i < n_hosts; i++) {
                _cleanup_free_ char *name = xasprintf("host-%c", (char) ('a' + i));

                test_fleet_add_host(fleet, name, settings)->has_hook =
                        recovering || random_chance(&fleet->random, 0.8);
        }
        for (size_t i = 0; i < N_VMS; i++)
                add_vm(fleet, settings, &simulation->expected[i]);
        LIST_FOREACH(TestHost, host, fleet->hosts)
                test_daemon_start(host);
}

static void on_operator_due(TestFleet *fleet, const TestEvent *event) {
        FaultSimulation *simulation = fleet->userdata;

        if (fleet->fault_rate == 0)
                return;
        simulation->counts->commands += operator_interfere(fleet, simulation->expected);
        test_schedule(fleet, test_fleet_delay(fleet, 0, 8 * USEC_PER_SEC), *event);
}

static void settle(TestFleet *fleet, FaultSimulation *simulation) {
        usec_t began_usec = fleet->now_usec;
        Error why;

        test_fleet_trace(fleet, "The faults stop.");
        fleet->fault_rate = 0;
        while (isempty(fleet->violation.message) && !invariants_settled(fleet, simulation->expected, &why)) {
                if (fleet->now_usec > began_usec + SETTLE_USEC)
                        test_fleet_violation(fleet, "Long after the last fault, %s", why.message);
                if (fleet->now_usec > began_usec + OPERATOR_DELAY_USEC &&
                    resolve_one_move(fleet, simulation->expected))
                        simulation->counts->resolved++;
                test_scheduler_run(fleet, POLL_USEC);
        }
}

bool simulation_run(uint64_t seed, SimulationOptions options, SimulationCounts *counts, Error *violation) {
        _cleanup_(test_fleet_freep) TestFleet *fleet = test_fleet_new(seed, 0);
        FaultSimulation simulation = { options, counts };

        set_up(fleet, &simulation);

        /* From a fault every minute or so, to one every few seconds. A recovery needs all living hosts for
         * half a minute, so it gets fewer. */
        bool recovering = options.variant == SIMULATION_RECOVERY;
        fleet->fault_rate = (recovering ? 0.1 : 0.25) * (double) (1U << random_below(&fleet->random, 4));
        _cleanup_(faults_freep) FaultInjector *injector =
                faults_start(fleet, simulation.expected, options.bug);
        _cleanup_(outages_freep) Outages *outages =
                recovering ? outages_start(fleet,
                                           injector,
                                           simulation.expected,
                                           random_chance(&fleet->random, 0.25),
                                           &counts->recovery)
                           : NULL;
        simulation.outages = outages;
        workload_start(fleet, simulation.expected);
        if (simulation.interfering)
                test_schedule(fleet, 0, (TestEvent){ on_operator_due });
        if (simulation.restoring)
                faults_start_backups(injector);
        test_scheduler_run(fleet, FAULTS_USEC);
        settle(fleet, &simulation);

        counts->faults += faults_count(injector) + fleet->agent_crashes;
        counts->restores += faults_count_restores(injector);
        counts->disks_removed += fleet->disks_removed;
        counts->slow += fleet->slow_migrations;
        *violation = fleet->violation;
        return isempty(violation->message);
}
