/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Simulates a large fleet, and prints JSON for tests/bench/run:
 *
 *   bench-scale JOB TRACE PERCENT FROM UNTIL   the hours FROM to UNTIL of a trace, at PERCENT of its size
 *   bench-scale equals HOSTS HOURS             hosts that all have the same reason to close
 *
 * The job "round" gives the fleet as it is at the end, and the time of a round of decisions on it. The
 * others give the score, and what a host costs. */

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "dbus/peer/protocol.h"
#include "dbus/peer/wire.h"
#include "policy/agent.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/summaries.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/lifetime/model.h"
#include "sim/replay/replay.h"
#include "sim/trace/reader.h"
#include "tests/bench/scale.h"
#include "tests/unit/herd.h"
#include "tests/unit/usage.h"

/* A copy of a VM comes this much later, or every burst would be as sharp and twice as high. */
#define COPY_DELAY_USEC (10 * USEC_PER_MINUTE)
/* Encoding is slow, so only one message in this many is encoded and measured. */
#define ENCODE_EVERY 61
#define ROUNDS 5
#define NUMBER_MAX 10000

/* A mixed fleet has this many hosts of each size, and more of the middle one at need. */
#define MIXED_HOSTS 30

typedef struct ScaleJob {
        const char *name;
        FleetOptions fleet;
        bool mixed, round;
        usec_t cost_usec; /* MigrationCost=, or 0 for the default */
} ScaleJob;

static const ScaleJob jobs[] = {
        { "neighbours", { .policy = POLICY_LARS } },
        { "dearer", { .policy = POLICY_LARS }, .cost_usec = 40 * USEC_PER_MINUTE },
        { "full", { .policy = POLICY_LARS, .full_knowledge = true } },
        { "idle", { .policy = POLICY_NONE, .drop_messages = true } },
        { "mixed", { .policy = POLICY_LARS }, .mixed = true },
        { "mixed-idle", { .policy = POLICY_NONE, .drop_messages = true }, .mixed = true },
        /* The agents only advise, which leaves both planners something to do. */
        { "round", { .policy = POLICY_NONE }, .round = true },
};

typedef struct ScaleRun {
        const Trace *trace;
        Herd herd;
        Wire *wire;
        double heap_before;
        double busy_vcpu_hours, used_vcpu_hours;

        bool measuring;
        double began_cpu_usec;
        uint64_t n_sent;
        double host_hours, messages, bytes;
} ScaleRun;

static void add_copy(Trace *to, TraceVm vm, uint64_t copy, usec_t from_usec, usec_t until_usec) {
        _cleanup_free_ char *id = xasprintf("%s/%" PRIu64, vm.id, copy),
                            *group = xasprintf("%s/%" PRIu64, vm.group, copy);

        if (copy > 0) {
                vm.id = id;
                vm.group = group;
                vm.start_usec += copy * COPY_DELAY_USEC;
                vm.end_usec = usec_add(vm.end_usec, copy * COPY_DELAY_USEC);
        }
        if (vm.start_usec > until_usec || vm.end_usec < from_usec)
                return;

        vm.age_usec = usec_sub(from_usec, vm.start_usec);
        vm.start_usec = MAX(vm.start_usec, from_usec);
        if (vm.end_usec > until_usec)
                vm.end_usec = USEC_INFINITY;
        trace_add(to, vm);
}

/* Groups are copied whole. */
static Trace *excerpt(const Trace *whole, uint64_t percent, usec_t from_usec, usec_t until_usec) {
        Trace *trace = trace_new();

        trace->end_usec = MIN(until_usec, whole->end_usec);
        ARRAY_FOREACH(const TraceVm, vm, whole->vms)
                for (uint64_t copy = 0; 100 * copy + text_hash(vm->group) % 100 < percent; copy++)
                        add_copy(trace, *vm, copy, from_usec, trace->end_usec);
        trace_finish(trace);
        return trace;
}

/* The bench's own work doesn't count. */
static double encoded_bytes(ScaleRun *run, const void *message) {
        _cleanup_bytes_ GByteArray *bytes = NULL;
        double began = cpu_usec();

        if (wire_encode(run->wire, protocol_member(record_schema(message)), message, &bytes) < 0)
                abort();
        run->began_cpu_usec += cpu_usec() - began;
        return bytes->len;
}

static void on_action(void *userdata, const SimHost *host, const Action *action) {
        ScaleRun *run = userdata;

        if (!run->measuring || action->kind != ACTION_SEND)
                return;

        double receivers = action->name ? 1 : host->neighbours->len;
        run->messages += receivers;
        if (run->n_sent++ % ENCODE_EVERY == 0)
                run->bytes += ENCODE_EVERY * receivers * encoded_bytes(run, action->record);
}

static bool is_last_visit(const ScaleRun *run, const Fleet *fleet) {
        return fleet_now(fleet) + USEC_PER_MINUTE > run->trace->end_usec;
}

/* Simulated agents share the rows that they send each other, so the heap shows each only once. */
static size_t count_peers_rows(const Agent *agent) {
        return lifetime_model_size(lifetimes_model(agent)).n_peer_rows;
}

static void print_costs(const ScaleRun *run, const Fleet *fleet) {
        double hosts = fleet->hosts->len, connections = 0, rows = 0;

        printf("\"cpu_usec\": %f, ", (cpu_usec() - run->began_cpu_usec) / run->host_hours);
        printf("\"busy_hosts\": %zu, ", fleet->accounting.n_busy);
        LIST_FOREACH(const SimHost, host, fleet->hosts) {
                connections += host->neighbours->len;
                rows += (double) count_peers_rows(host->agent);
        }
        printf("\"connections\": %f, \"rows\": %f, \"heap_bytes\": %f, \"messages\": %f, \"bytes\": %f, ",
               connections / hosts,
               rows / hosts,
               (heap_bytes() - run->heap_before) / hosts,
               run->messages / run->host_hours,
               run->bytes / run->host_hours);
}

static void measure(void *userdata, Fleet *fleet) {
        ScaleRun *run = userdata;
        double began = cpu_usec();

        /* In a handful of hosts, one is a large share. */
        if (fleet->hosts->len > NEIGHBOURS_MAX / 4)
                herd_look(&run->herd, fleet);
        LIST_FOREACH(const SimHost, host, fleet->hosts) {
                run->busy_vcpu_hours += host->n_vms > 0 ? (double) host->room.vcpus / 60 : 0;
                run->used_vcpu_hours += (double) host->used.vcpus / 60;
        }
        run->began_cpu_usec += cpu_usec() - began;

        if (run->measuring)
                run->host_hours += fleet->hosts->len / 60.0;
        else if (fleet_now(fleet) >= measured_from_usec(run->trace)) {
                run->measuring = true;
                run->began_cpu_usec = cpu_usec();
        }
        if (is_last_visit(run, fleet))
                print_costs(run, fleet);
}

/* As tests/peers/watcher-plan reads it. */
static void print_snapshot(const Fleet *fleet) {
        printf("\"hosts\": [");
        LIST_FOREACH(const SimHost, host, fleet->hosts) {
                printf("%s{\"name\": \"%s\", \"vcpus\": %" PRIu64 ", \"memory_mib\": %" PRIu64
                       ", \"vms\": [",
                       host->index > 0 ? ", " : "",
                       host->agent->name,
                       host->room.vcpus,
                       host->room.memory_bytes / MIB);
                for (unsigned i = 0; i < host->agent->vms->len; i++) {
                        const Vm *vm = host->agent->vms->pdata[i];

                        printf("%s{\"name\": \"%zu-%u\", \"vcpus\": %" PRIu64 ", \"memory_mib\": %" PRIu64
                               "}",
                               i > 0 ? ", " : "",
                               host->index,
                               i,
                               vm->life.size.vcpus,
                               vm->life.size.memory_bytes / MIB);
                }
                printf("]}");
        }
        printf("], ");
}

/* The linker puts this in the place of summary_differs(), so that a round can make a summary count as news.
 */
static bool summary_is_forced;

bool __real_summary_differs(const Summary *summary, const Summary *old, double age_seconds);
bool __wrap_summary_differs(const Summary *summary, const Summary *old, double age_seconds);
bool __wrap_summary_differs(const Summary *summary, const Summary *old, double age_seconds) {
        return summary_is_forced || __real_summary_differs(summary, old, age_seconds);
}

/* Every agent merges its evidence, forecasts, reviews and sends a summary, and its neighbours take that in.
 * The round comes over an hour after the last, so that nothing of that one is still good. Returns the time
 * of the deciding alone. */
static double play_round(Fleet *fleet) {
        usec_t now_usec = fleet_now(fleet) + USEC_PER_HOUR + USEC_PER_MINUTE;

        event_queue_done(&fleet->queue);
        fleet_run_until(fleet, now_usec);

        double began = cpu_usec();
        LIST_FOREACH(SimHost, host, fleet->hosts) {
                forecast_schedule(host->agent, 0);
                summaries_send_now(host->agent);
                summary_is_forced = true;
                fleet_step(fleet, host, &(Event){ .kind = EVENT_TICK });
                summary_is_forced = false;
                if (host->agent->status.forecast_usec != fleet_clock(fleet, now_usec))
                        abort();
        }

        double usec = cpu_usec() - began;
        fleet_run_until(fleet, now_usec + 10 * USEC_PER_MSEC);
        return usec;
}

static void time_rounds(void *userdata, Fleet *fleet) {
        if (!is_last_visit(userdata, fleet))
                return;

        print_snapshot(fleet);
        fleet_run_until(fleet, fleet_now(fleet) + USEC_PER_SEC);

        double began = cpu_usec(), deciding_usec = 0;
        for (size_t i = 0; i < ROUNDS; i++)
                deciding_usec += play_round(fleet);
        printf("\"deciding_usec\": %f, \"round_usec\": %f}\n",
               deciding_usec / ROUNDS,
               (cpu_usec() - began) / ROUNDS);
        exit(EXIT_SUCCESS);
}

static void simulate(const Trace *trace, const ScaleJob *job, Scheduler scheduler) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_(wire_freep) Wire *wire = wire_new();
        ScaleRun run = { .trace = trace, .wire = wire, .heap_before = heap_bytes() };
        ReplayOptions options = { .fleet = job->fleet,
                                  .scheduler = scheduler,
                                  .visit = job->round ? time_rounds : measure,
                                  .userdata = &run };

        settings->room = HOST_ROOM;
        settings->migration_cost_usec = job->cost_usec ?: settings->migration_cost_usec;
        options.fleet.settings = settings;
        options.fleet.seed = 1;
        options.fleet.on_action = on_action;
        options.fleet.userdata = &run;

        printf("{");
        ReplayResult result = replay(trace, &options);
        printf("\"host_hours\": %f, \"lower_bound\": %f, ",
               result.score.host_seconds / 3600,
               result.lower_bound_seconds / 3600);
        printf("\"busy_vcpu_hours\": %f, \"used_vcpu_hours\": %f, ",
               run.busy_vcpu_hours,
               run.used_vcpu_hours);
        printf("\"peak_hosts\": %" PRIu64 ", \"migrations\": %" PRIu64 ", ",
               result.score.peak_hosts,
               result.score.migrations);
        printf("\"closed_share\": %f, \"askers\": %zu, ", run.herd.closed_share, run.herd.askers);
        printf("\"offers\": %" PRIu64 ", \"refusals\": %" PRIu64 "}\n", run.herd.offers, run.herd.backoff);
}

static _Noreturn void exit_with_usage(void) {
        fputs("Usage: bench-scale JOB TRACE PERCENT FROM_HOUR UNTIL_HOUR\n"
              "       bench-scale equals HOSTS HOURS\n"
              "Jobs:",
              stderr);
        for (size_t i = 0; i < ELEMENTSOF(jobs); i++)
                fprintf(stderr, " %s", jobs[i].name);
        fputs("\n", stderr);
        exit(EXIT_FAILURE);
}

static uint64_t number(const char *text, uint64_t least) {
        uint64_t value;

        if (parse_unsigned(text, least, NUMBER_MAX, &value, NULL) < 0)
                exit_with_usage();
        return value;
}

static const ScaleJob *job_named(const char *name) {
        for (size_t i = 0; i < ELEMENTSOF(jobs); i++)
                if (streq(jobs[i].name, name))
                        return &jobs[i];
        exit_with_usage();
}

static int
run_on_trace(const ScaleJob *job, const char *path, uint64_t percent, uint64_t from, uint64_t until) {
        _cleanup_(trace_freep) Trace *whole = NULL;
        Error error;

        if (trace_read(&path, 1, NULL, HOST_ROOM, &whole, &error) < 0) {
                fprintf(stderr, "%s\n", error.message);
                return EXIT_FAILURE;
        }

        _cleanup_(trace_freep) Trace *trace =
                excerpt(whole, percent, from * USEC_PER_HOUR, until * USEC_PER_HOUR);
        if (trace->vms->len == 0 || trace->end_usec < trace->begin_usec + USEC_PER_HOUR / 2) {
                fprintf(stderr, "%s has too little in those hours.\n", path);
                return EXIT_FAILURE;
        }
        for (size_t i = 0; job->mixed && i < MIXED_HOSTS; i++)
                for (uint64_t vcpus = HOST_ROOM.vcpus / 2; vcpus <= 2 * HOST_ROOM.vcpus; vcpus *= 2)
                        herd_add_host(trace, vcpus, 0, 0);
        simulate(trace, job, SCHEDULER_SPREAD);
        return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
        if (argc == 6)
                return run_on_trace(job_named(argv[1]),
                                    argv[2],
                                    number(argv[3], 1),
                                    number(argv[4], 0),
                                    number(argv[5], 1));
        if (argc != 4 || !streq(argv[1], "equals"))
                exit_with_usage();

        _cleanup_(trace_freep) Trace *trace =
                herd_of_equals(number(argv[2], 1), number(argv[3], 1) * USEC_PER_HOUR);
        simulate(trace, job_named("neighbours"), SCHEDULER_RECORDED);
        return EXIT_SUCCESS;
}
