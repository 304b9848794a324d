/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The processor time of one prediction and one decision, for an agent with all the peers that it can have
 * and as many VMs as the argument says. Prints JSON for tests/bench/run. */

#include <stdio.h>

#include "base/alloc.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "sim/fleet/fleet.h"
#include "tests/unit/usage.h"

#define GROUPS 10
#define VMS_PER_PEER 4
#define PREDICTIONS 2000000
#define DECISIONS 100

/* The first `count` VMs fill half of the measured host, and the others fill half of each peer. */
static Trace *make_vms(size_t count, bool pin_others) {
        Trace *trace = trace_new();

        for (size_t i = 0; i < count + (size_t) NEIGHBOURS_MAX * VMS_PER_PEER; i++) {
                _cleanup_free_ char *id = xasprintf("vm%zu", i), *group = xasprintf("group%zu", i % GROUPS);
                bool own = i < count;
                uint64_t vcpus = own ? 1 + i % 3 : 2 * count / VMS_PER_PEER;

                trace_add(trace,
                          (TraceVm){ .id = id,
                                     .group = group,
                                     .size = { vcpus, vcpus * GIB },
                                     .age_known = own,
                                     .end_usec = USEC_INFINITY,
                                     .host = own ? 0 : 1 + (i - count) / VMS_PER_PEER,
                                     .pinned = pin_others && !own });
        }
        return trace;
}

/* The agents only advise, so the fleet stays as it is. */
static Fleet *make_fleet(const Trace *trace, size_t count) {
        _cleanup_record_ Settings *settings = settings_new();

        settings->room = (Resources){ 4 * count, 4 * count * GIB };
        /* Emptying the host has to pay, however many moves it takes. */
        settings->migration_cost_usec = USEC_PER_DAY / count;
        settings->horizon_usec = 90 * USEC_PER_DAY;

        Fleet *fleet = fleet_new(&(FleetOptions){ .settings = settings, .policy = POLICY_NONE });
        fleet_add_hosts(fleet, NULL, NEIGHBOURS_MAX + 1);
        ARRAY_FOREACH(const TraceVm, vm, trace->vms)
                fleet_start_vm(fleet, fleet->hosts->pdata[vm->host], vm);
        fleet_run_until(fleet, USEC_PER_DAY);
        return fleet;
}

static double time_prediction(const Agent *agent) {
        double began = cpu_usec();

        for (size_t i = 0; i < PREDICTIONS; i++)
                (void) lifetime_survival(
                        agent, agent->vms->pdata[i % agent->vms->len], agent->now_usec + i, USEC_PER_DAY);
        return (cpu_usec() - began) / PREDICTIONS;
}

/* Each step renews every VM's forecast, ranks the hosts, and judges. */
static double time_decision(Agent *agent, Verdict expected) {
        Actions actions = { 0 };
        double began = cpu_usec();

        for (size_t i = 0; i < DECISIONS; i++) {
                agent_request_review(agent, TRIGGER_VM_CHANGED, NULL);
                (void) agent_step(agent,
                                  agent->now_usec + 5 * USEC_PER_MINUTE,
                                  &(Event){ .kind = EVENT_TICK },
                                  &actions,
                                  NULL);
                actions_clear(&actions);
        }

        double usec = (cpu_usec() - began) / DECISIONS;
        actions_done(&actions);

        _cleanup_record_ Decision *decision = consolidate_describe(agent);
        if (decision->verdict != expected) {
                fprintf(stderr, "The wrong decision was timed: %s\n", decision->explanation);
                exit(EXIT_FAILURE);
        }
        return usec;
}

int main(int argc, char **argv) {
        uint64_t count;

        if (argc != 2 || parse_unsigned(argv[1], 100, 1000, &count, NULL) < 0) {
                fputs("Usage: bench-policy VMS, from 100 to 1000\n", stderr);
                return EXIT_FAILURE;
        }

        /* The host is the dearest to empty, and so ranks all others before it stays; or else the cheapest.
         */
        _cleanup_(trace_freep) Trace *movable = make_vms(count, false), *pinned = make_vms(count, true);
        _cleanup_(fleet_freep) Fleet *staying = make_fleet(movable, count),
                                     *moving = make_fleet(pinned, count);

        printf("{\"prediction_usec\": %f, ", time_prediction(fleet_host(staying, "h0")->agent));
        printf("\"decision_usec\": %f, ", time_decision(fleet_host(staying, "h0")->agent, VERDICT_STAY));
        printf("\"decision_with_draws_usec\": %f}\n",
               time_decision(fleet_host(moving, "h0")->agent, VERDICT_MOVE));
        return EXIT_SUCCESS;
}
