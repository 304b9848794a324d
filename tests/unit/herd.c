/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Measures how many simulated agents close, or make offers to one target, at the same time. */

#include "tests/unit/herd.h"

#include "base/alloc.h"
#include "policy/agent.h"

static void count_offers(Herd *herd, const Agent *target, usec_t since_usec) {
        g_autoptr(GHashTable) askers = g_hash_table_new(g_str_hash, g_str_equal);

        LIST_FOREACH(const Move, move, target->moves)
                if (move->incoming && move->created_usec >= since_usec) {
                        g_hash_table_add(askers, move->peer);
                        herd->offers++;
                        herd->backoff += move->state == MOVE_DONE && move->outcome == OUTCOME_REFUSED;
                }
        herd->askers = MAX(herd->askers, g_hash_table_size(askers));
}

void herd_look(Herd *herd, const Fleet *fleet) {
        usec_t since_usec = fleet_clock(fleet, fleet_now(fleet)) - USEC_PER_MINUTE;
        double closed = 0;

        LIST_FOREACH(const SimHost, host, fleet->hosts) {
                closed += host->n_vms > 0 && host_status(host->agent, NULL).state == HOST_CLOSED;
                if (host->agent->moves->len > 0)
                        count_offers(herd, host->agent, since_usec);
        }
        herd->closed_share = MAX(herd->closed_share, closed / (double) MAX(fleet->accounting.n_busy, 1));
}

static Resources with_memory(uint64_t vcpus) {
        return (Resources){ vcpus, 4 * vcpus * GIB };
}

void herd_add_host(Trace *trace, uint64_t vcpus, size_t n_vms, uint64_t vm_vcpus) {
        Resources room = with_memory(vcpus);

        for (size_t i = 0; i < n_vms; i++) {
                _cleanup_free_ char *id = xasprintf("vm%u", trace->vms->len);

                trace_add(trace,
                          (TraceVm){ .id = id,
                                     .size = with_memory(vm_vcpus),
                                     .end_usec = USEC_INFINITY,
                                     .host = trace->rooms->len });
        }
        g_array_append_val(trace->rooms, room);
}

Trace *herd_of_equals(size_t n_hosts, usec_t duration_usec) {
        Trace *trace = trace_new();

        for (size_t i = 0; i < n_hosts; i++)
                herd_add_host(trace, 64, 2, 8);
        trace->end_usec = duration_usec;
        trace_finish(trace);
        return trace;
}
