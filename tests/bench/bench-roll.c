/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Rolls a simulated fleet while a trace runs, and prints one table of docs/evidence/roll.md:
 *
 *   bench-roll TRACE VCPUS GIB HOURS [ONE_IN]
 *
 * VCPUS and GIB are a host's room, and a night begins every HOURS. ONE_IN keeps only that share of the
 * trace's groups. Each variant of a night is tried in a forked copy of the same fleet. */

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "sim/replay/replay.h"
#include "sim/trace/reader.h"
#include "tests/fleet/roller.h"

/* The models start empty. */
#define WARM_UP_USEC USEC_PER_DAY
#define STEP_USEC (10 * USEC_PER_SEC)
/* A night must end before the trace does. */
#define TURN_MAX_USEC (20 * USEC_PER_MINUTE)
#define SLACK_USEC (4 * USEC_PER_HOUR)

typedef struct RollVariant {
        const char *name;
        bool by_hand, no_return;
        uint64_t parallel;
        usec_t slack_usec; /* how much later than the plan's end the deadline is */
} RollVariant;

static const RollVariant variants[] = {
        { "Name order, drain and recall", .by_hand = true },
        { "Name order, no recall", .by_hand = true, .no_return = true },
        { "`roll`" },
        { "`roll --by`", .slack_usec = SLACK_USEC },
        { "`roll --no-return`", .no_return = true },
        { "`roll --no-return --by`", .no_return = true, .slack_usec = SLACK_USEC },
        { "`roll --no-return --parallel 4`", .no_return = true, .parallel = 4 },
};

typedef struct RollCounts {
        uint64_t nights, hosts, vms, planned, migrations, stops, not_home, late;
        double hours;
} RollCounts;

typedef struct RollBench {
        const Trace *trace;
        usec_t every_usec;
        RollCounts *tallies; /* shared with the copies */

        /* In a copy */
        RollCounts *tally;
        Roller roller;
        usec_t began_usec;
} RollBench;

static const Agent *agent_at(void *userdata, size_t index) {
        const Fleet *fleet = userdata;

        return index < fleet->hosts->len ? ((const SimHost *) fleet->hosts->pdata[index])->agent : NULL;
}

static void request(void *fleet, const char *host, const Event *event) {
        fleet_step(fleet, fleet_host(fleet, host), event);
}

static usec_t clock_of(const Fleet *fleet) {
        return fleet_clock(fleet, fleet_now(fleet));
}

static void begin_night(RollBench *bench, Fleet *fleet, const RollVariant *variant) {
        Roller *roller = &bench->roller;

        *roller = (Roller){ agent_at,
                            request,
                            .fleet = fleet,
                            .options = { variant->parallel, variant->no_return, .own_host = "h0" },
                            .reboot_usec = ROLL_RESTART_GUESS_USEC,
                            .by_hand = variant->by_hand };
        roller_begin(roller);

        _cleanup_record_ RollPlan *plan = roller_plan(roller, clock_of(fleet));
        if (variant->slack_usec > 0)
                roller->deadline_usec = clock_of(fleet) + plan->duration_usec + variant->slack_usec;
        bench->began_usec = fleet_now(fleet);
        bench->tally->planned += plan->migrations;
        bench->tally->hosts += fleet->hosts->len;
        LIST_FOREACH(const SimHost, host, fleet->hosts)
                bench->tally->vms += host->agent->vms->len;
        fleet->accounting.score.migrations = 0;
}

/* Where a roll stops for lack of room, the operator adds an empty host, and runs it again. */
static void go_on(RollBench *bench, Fleet *fleet) {
        RollState state = roller_step(&bench->roller, clock_of(fleet));
        RollCounts *tally = bench->tally;

        if (state == ROLL_STOPPED) {
                tally->stops++;
                fleet_add_hosts(fleet, NULL, 1);
        }
        if (state != ROLL_DONE)
                return;

        tally->nights++;
        tally->migrations += fleet->accounting.score.migrations;
        tally->not_home += bench->roller.not_home;
        tally->late += bench->roller.deadline_usec > 0 && clock_of(fleet) > bench->roller.deadline_usec;
        tally->hours += usec_to_seconds(fleet_now(fleet) - bench->began_usec) / 3600;
        _exit(EXIT_SUCCESS);
}

static bool has_empty_host(const Fleet *fleet) {
        LIST_FOREACH(const SimHost, host, fleet->hosts)
                if (host->n_vms == 0)
                        return true;
        return false;
}

static void visit(void *userdata, Fleet *fleet) {
        RollBench *bench = userdata;
        usec_t elapsed_usec = fleet_now(fleet) - bench->trace->begin_usec;

        if (bench->tally) {
                go_on(bench, fleet);
                return;
        }
        if (elapsed_usec < WARM_UP_USEC || elapsed_usec % bench->every_usec > STEP_USEC ||
            fleet_now(fleet) + fleet->hosts->len * TURN_MAX_USEC + SLACK_USEC > bench->trace->end_usec)
                return;

        /* The spare comes a step early, so that its peers know it. */
        if (elapsed_usec % bench->every_usec == 0) {
                if (!has_empty_host(fleet))
                        fleet_add_hosts(fleet, NULL, 1);
                return;
        }

        for (size_t i = 0; i < ELEMENTSOF(variants); i++) {
                pid_t pid = fork();
                int status = 0;

                if (pid == 0) {
                        bench->tally = &bench->tallies[i];
                        begin_night(bench, fleet, &variants[i]);
                        return;
                }
                if (pid < 0 || waitpid(pid, &status, 0) < 0 || status != 0)
                        abort();
        }
}

static void print_table(const RollCounts *tallies) {
        printf("%" PRIu64 " nights, with on average %.0f hosts and %.0f VMs.\n\n",
               tallies->nights,
               (double) tallies->hosts / (double) tallies->nights,
               (double) tallies->vms / (double) tallies->nights);
        puts("| Method | Migrations | Saved | Planned | Hours a night | Stops | Not home | Late |\n"
             "|---|---|---|---|---|---|---|---|");
        for (size_t i = 0; i < ELEMENTSOF(variants); i++) {
                const RollCounts *tally = &tallies[i];

                printf("| %s | %" PRIu64 " | %.1f%% | ",
                       variants[i].name,
                       tally->migrations,
                       100 - 100 * (double) tally->migrations / (double) tallies->migrations);
                if (!variants[i].by_hand)
                        printf("%" PRIu64 " ", tally->planned);
                printf("| %.1f | %" PRIu64 " | %" PRIu64 " | %" PRIu64 " |\n",
                       tally->hours / (double) tally->nights,
                       tally->stops,
                       tally->not_home,
                       tally->late);
        }
        putchar('\n');
}

static void thin_out(Trace *trace, uint64_t one_in) {
        size_t kept = 0;

        for (size_t i = 0; i < trace->vms->len; i++)
                if (g_str_hash(strempty(trace_vm(trace, i)->group)) % one_in == 0)
                        *trace_vm(trace, kept++) = *trace_vm(trace, i);
        g_array_set_size(trace->vms, kept);
}

int main(int argc, char **argv) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_(trace_freep) Trace *trace = NULL;
        uint64_t numbers[] = { 0, 0, 0, 1 };
        Error error = { "usage: bench-roll TRACE VCPUS GIB HOURS [ONE_IN]" };

        int r = argc == 5 || argc == 6 ? 0 : -1;
        for (int i = 2; r >= 0 && i < argc; i++)
                r = parse_unsigned(argv[i], 1, UINT16_MAX, &numbers[i - 2], &error);
        settings->room = (Resources){ numbers[0], numbers[1] * GIB };
        if (r < 0 ||
            trace_read((const char *const *) argv + 1, 1, NULL, settings->room, &trace, &error) < 0) {
                (void) fprintf(stderr, "%s\n", error.message);
                return EXIT_FAILURE;
        }
        thin_out(trace, numbers[3]);

        RollBench bench = { trace, numbers[2] * USEC_PER_HOUR };
        bench.tallies = mmap(NULL,
                             ELEMENTSOF(variants) * sizeof(RollCounts),
                             PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS,
                             -1,
                             0);
        if (bench.tallies == MAP_FAILED)
                abort();

        (void) replay(trace,
                      &(ReplayOptions){ { settings, POLICY_NONE, 1 },
                                        SCHEDULER_SPREAD,
                                        .visit = visit,
                                        .visit_usec = STEP_USEC,
                                        .userdata = &bench });
        if (bench.tally || bench.tallies->nights == 0) {
                (void) fputs("The trace is too short for a whole night.\n", stderr);
                return EXIT_FAILURE;
        }
        print_table(bench.tallies);
        return EXIT_SUCCESS;
}
