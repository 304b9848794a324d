/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Plays an operator on a simulated fleet while a trace runs, and prints one table of
 * docs/evidence/operations.md:
 *
 *   bench-operations notice|crowd TRACE
 *   bench-operations overload TRACE READINGS
 *
 * Fleets that are treated differently soon differ in everything. So each variant of a drain is tried in a
 * forked copy of the same fleet, and the fleet itself is never drained. */

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/reasons/drain.h"
#include "sim/replay/replay.h"
#include "sim/trace/reader.h"
#include "tests/fleet/baselines.h"

#define NOTICE_USEC (4 * USEC_PER_HOUR)
/* The models start empty. */
#define WARM_UP_USEC USEC_PER_DAY

typedef struct OperationVariant {
        const char *name;
        usec_t notice_usec;
        bool any_order;
        uint64_t bytes_per_sec;
        SlotOrder slot_order;
} OperationVariant;

typedef struct OperationCounts {
        uint64_t drains, vms, moves, in_time;
        double seconds, longest_seconds;
} OperationCounts;

typedef struct Experiment {
        const OperationVariant *variants;
        size_t n_variants;
        usec_t every_usec;
        double share; /* of the busy hosts that are drained each time */

        const Trace *trace;
        OperationCounts *tallies; /* shared with the copies */
        Random random;
        OperationCounts *tally; /* in a copy: its own */
        usec_t began_usec;
} Experiment;

/* Each drained host is made up for by an empty one, so there is room. */
static void begin_drains(Experiment *run, Fleet *fleet, const OperationVariant *variant) {
        g_autoptr(GPtrArray) busy = g_ptr_array_new();

        LIST_FOREACH(SimHost, host, fleet->hosts)
                if (host->n_vms > 0)
                        g_ptr_array_add(busy, host);

        size_t count = (size_t) (run->share * busy->len), n_empty = fleet->hosts->len - busy->len;
        if (n_empty <= count)
                fleet_add_hosts(fleet, NULL, count + 1 - n_empty);
        baseline_slot_order = variant->slot_order;
        baseline_drain_in_any_order = variant->any_order;

        run->began_usec = fleet_now(fleet);
        while (count-- > 0) {
                SimHost *host =
                        g_ptr_array_remove_index(busy, (guint) random_below(&run->random, busy->len));
                _cleanup_record_ Settings *settings = record_copy(host->agent->settings);

                settings->max_bytes_per_sec = variant->bytes_per_sec;
                run->tally->vms += host->agent->vms->len;
                fleet_step(fleet, host, &(Event){ EVENT_SETTINGS, .record = settings });
                fleet_step(fleet,
                           host,
                           &(Event){ EVENT_REQUEST,
                                     .options = &(RequestOptions){ variant->notice_usec },
                                     .request = REQUEST_DRAIN });
        }
}

/* A VM that is left at the deadline counts as a migration. */
static void tally_drain(OperationCounts *tally, const Drain *drain) {
        double seconds = usec_to_seconds(drain->state == DRAIN_DONE ? drain->done_usec - drain->started_usec
                                                                    : NOTICE_USEC);

        tally->drains++;
        tally->in_time += drain->state == DRAIN_DONE;
        tally->seconds += seconds;
        tally->longest_seconds = MAX(tally->longest_seconds, seconds);
        LIST_FOREACH(const DrainStep, step, drain->steps)
                tally->moves += step->fate != FATE_ENDED;
}

static void end_copy_if_done(const Experiment *run, Fleet *fleet) {
        LIST_FOREACH(const SimHost, host, fleet->hosts)
                if (host->maintenance && host->n_vms > 0 && fleet_now(fleet) < run->began_usec + NOTICE_USEC)
                        return;

        fleet_run_until(fleet, MIN(fleet_now(fleet) + USEC_PER_SEC, run->began_usec + NOTICE_USEC));
        LIST_FOREACH(const SimHost, host, fleet->hosts)
                if (host->maintenance) {
                        _cleanup_record_ Drain *drain =
                                drain_describe(host->agent, fleet_clock(fleet, fleet_now(fleet)));

                        tally_drain(run->tally, drain);
                }
        _exit(EXIT_SUCCESS);
}

static void visit_to_drain(void *userdata, Fleet *fleet) {
        Experiment *run = userdata;
        usec_t elapsed_usec = fleet_now(fleet) - run->trace->begin_usec;

        if (run->tally) {
                end_copy_if_done(run, fleet);
                return;
        }
        if (elapsed_usec < WARM_UP_USEC || elapsed_usec % run->every_usec != 0 ||
            fleet_now(fleet) + NOTICE_USEC > run->trace->end_usec)
                return;

        run->random.state = elapsed_usec;
        for (size_t i = 0; i < run->n_variants; i++) {
                pid_t pid = fork();
                int status = 0;

                if (pid == 0) {
                        run->tally = &run->tallies[i];
                        begin_drains(run, fleet, &run->variants[i]);
                        return;
                }
                if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0)
                        abort();
        }
}

static void table_of_drains(Experiment run, const Settings *settings, double tail_index) {
        run.tallies = mmap(NULL,
                           run.n_variants * sizeof(OperationCounts),
                           PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS,
                           -1,
                           0);
        if (run.tallies == MAP_FAILED)
                abort();

        (void) replay(run.trace,
                      &(ReplayOptions){ { settings, POLICY_LARS, 1, .tail_index = tail_index },
                                        SCHEDULER_SPREAD,
                                        .visit = visit_to_drain,
                                        .userdata = &run });

        printf("%" PRIu64 " drains of %" PRIu64 " VMs.\n\n", run.tallies[0].drains, run.tallies[0].vms);
        puts("| Drain | Migrations | Mean time to done | Longest | Done in four hours "
             "|\n|---|---|---|---|---|");
        for (size_t i = 0; i < run.n_variants; i++) {
                const OperationCounts *tally = &run.tallies[i];

                printf("| %s | %" PRIu64 " | %.0f s | %.0f s | %.1f%% |\n",
                       run.variants[i].name,
                       tally->moves,
                       tally->seconds / (double) tally->drains,
                       tally->longest_seconds,
                       100.0 * (double) tally->in_time / (double) tally->drains);
        }
}

static void table_of_notice(const Trace *trace, const Settings *settings) {
        static const OperationVariant variants[] = {
                { "At once" },
                { "Four hours' notice", NOTICE_USEC },
                { "At once, at 30 MiB/s, longest-lived first", .bytes_per_sec = 30 * MIB },
                { "At once, at 30 MiB/s, in any order", .any_order = true, .bytes_per_sec = 30 * MIB },
        };

        table_of_drains(
                (Experiment){ variants, ELEMENTSOF(variants), 4 * USEC_PER_HOUR, 0.15, trace }, settings, 0);
}

static void table_of_crowd(const Trace *trace, const Settings *settings) {
        static const OperationVariant variants[] = {
                { "Virtual sizes", .slot_order = SLOT_ORDER_VIRTUAL_SIZE },
                { "First come", .slot_order = SLOT_ORDER_FIRST_COME },
                { "Equal shares", .slot_order = SLOT_ORDER_EQUAL },
                { "Shortest first", .slot_order = SLOT_ORDER_SHORTEST },
        };

        table_of_drains((Experiment){ variants, ELEMENTSOF(variants), 6 * USEC_PER_HOUR, 0.75, trace },
                        settings,
                        1.5);
}

static void visit_to_measure(void *userdata, Fleet *fleet) {
        double *overloaded_hours = userdata;

        LIST_FOREACH(const SimHost, host, fleet->hosts) {
                double cpus = 0;

                LIST_FOREACH(const Vm, vm, host->agent->vms)
                        cpus += fleet_guest(fleet, vm->life.vm_id)->cpus;
                if (cpus > fleet->settings->overload_cpu_share * (double) host->agent->host.cpus)
                        *overloaded_hours += 1.0 / 60;
        }
}

static void table_of_overload(const Trace *trace, Settings *settings) {
        static const double overcommits[] = { 4, 8 };
        usec_t after_usec = settings->overload_after_usec;

        puts("| vCPUs for each CPU | Relief | Hours of overload | Migrations | Host-hours "
             "|\n|---|---|---|---|---|");
        for (size_t i = 0; i < 2 * ELEMENTSOF(overcommits); i++) {
                double overloaded_hours = 0;
                bool relief = i % 2 == 1;

                settings->overload_after_usec = relief ? after_usec : USEC_PER_YEAR;
                Score score = replay(trace,
                                     &(ReplayOptions){
                                             { settings, POLICY_LARS, 1, .overcommit = overcommits[i / 2] },
                                             SCHEDULER_SPREAD,
                                             .visit = visit_to_measure,
                                             .userdata = &overloaded_hours })
                                      .score;
                printf("| %g | %s | %.0f | %" PRIu64 " | %.0f |\n",
                       overcommits[i / 2],
                       relief ? "yes" : "no",
                       overloaded_hours,
                       score.migrations,
                       score.host_seconds / 3600);
        }
}

int main(int argc, char **argv) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_(trace_freep) Trace *trace = NULL;
        bool overload = argc == 4 && streq(argv[1], "overload");
        Error error = { "Usage: bench-operations notice|crowd TRACE, or overload TRACE READINGS" };

        settings->room = argc > 1 && !streq(argv[1], "notice") ? (Resources){ 32, 128 * GIB }
                                                               : (Resources){ 64, 256 * GIB };
        if (!(overload || (argc == 3 && (streq(argv[1], "notice") || streq(argv[1], "crowd")))) ||
            trace_read((const char *const *) argv + 2,
                       1,
                       overload ? argv[3] : NULL,
                       settings->room,
                       &trace,
                       &error) < 0) {
                (void) fprintf(stderr, "%s\n", error.message);
                return EXIT_FAILURE;
        }

        if (overload)
                table_of_overload(trace, settings);
        else if (streq(argv[1], "notice"))
                table_of_notice(trace, settings);
        else
                table_of_crowd(trace, settings);
        return EXIT_SUCCESS;
}
