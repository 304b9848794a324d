/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Asks each host for its stored records, and adds them to the history. */

#include "cli/report/collect.h"

#include "cli/client/absences.h"
#include "cli/client/fleet.h"
#include "policy/power/power.h"

static void add_lives(_unused_ FleetHistory *history, HostHistory *host, const GPtrArray *lives) {
        LIST_FOREACH(const Life, life, lives) {
                host_history_add_life(host, life);
                host->watched_usec = MIN(host->watched_usec, life->arrived_usec);
        }
}

static void add_decisions(_unused_ FleetHistory *history, HostHistory *host, const GPtrArray *newest_first) {
        for (size_t i = list_length(newest_first); i-- > 0;) {
                const Decision *decision = newest_first->pdata[i];

                host_history_add_decision(host, decision);
                host->watched_usec = MIN(host->watched_usec, decision->time_usec);
        }
}

static void add_moves(FleetHistory *history, HostHistory *host, const GPtrArray *moves) {
        LIST_FOREACH(const ShownMove, move, moves)
                if (!move->incoming && move->started_usec > 0)
                        fleet_history_add_move(history,
                                               (PastMove){ .time_usec = move->started_usec,
                                                           .source = host,
                                                           .target = move->peer,
                                                           .vm_id = move->vm_id,
                                                           .vm_name = move->vm_name,
                                                           .reason = move->reason,
                                                           .outcome = move->outcome,
                                                           .decision_id = move->decision_id,
                                                           .bytes = move->bytes,
                                                           .predicted_usec = move->predicted_duration_usec,
                                                           .duration_usec = move->duration_usec });
}

static void add_sleeps(_unused_ FleetHistory *history, HostHistory *host, const GPtrArray *sleeps) {
        LIST_FOREACH(const SleepPeriod, period, sleeps)
                host_history_add_sleep(host,
                                       (TimeSpan){ period->from_usec, period->until_usec ?: USEC_INFINITY });
}

/* A sleeping host can't be asked for its records, but its peers know since when it has slept. */
static void add_sleeping_host(FleetHistory *history, const QueriedHost *queried) {
        HostHistory *host = fleet_history_add_host(history, queried->name, (Resources){ 0 });

        host->watched_usec = queried->asleep->asleep_since_usec;
        host_history_add_sleep(host, (TimeSpan){ host->watched_usec, USEC_INFINITY });
}

static void add_blockers(_unused_ FleetHistory *history, HostHistory *host, const GPtrArray *in_force) {
        host_history_set_blockers(host, list_first(in_force));
}

static const struct {
        const char *method;
        void (*add)(FleetHistory *history, HostHistory *host, const GPtrArray *records);
} sources[] = {
        { "ListLives", add_lives }, { "ListDecisions", add_decisions }, { "ListMoves", add_moves },
        { "ListNaps", add_sleeps }, { "GetDecision", add_blockers },
};

/* Only its peers know when a host was shut down. One that answers is back, so a shutdown without an end says
 * nothing of how long it lasted. */
static void add_shutdowns(const QueriedHost *queried, HostHistory *host, const GPtrArray *absences) {
        LIST_FOREACH(const MergedAbsence, merged, absences) {
                const Absence *absence = merged->absence;

                if (absence->cause == ABSENCE_SHUTDOWN && absence->until_usec > 0 &&
                    queried_host_is_called(queried, strempty(absence->peer)))
                        host_history_add_shutdown(host,
                                                  (TimeSpan){ absence->from_usec, absence->until_usec });
        }
}

usec_t report_collect(FleetQuery *fleet, FleetHistory *history) {
        GPtrArray *answers[ELEMENTSOF(sources)];
        usec_t begin_usec = USEC_INFINITY;

        for (size_t i = 0; i < ELEMENTSOF(sources); i++) {
                answers[i] = g_ptr_array_new();
                fleet_query_ask(fleet, sources[i].method, NULL);
                LIST_FOREACH(QueriedHost, queried, fleet->hosts)
                        g_ptr_array_add(answers[i], TAKE_PTR(queried->records));
        }

        fleet_query_ask_leniently(fleet, "ListAbsences");
        _cleanup_list_ GPtrArray *absences = absences_merge(fleet->hosts);

        for (size_t m = 0; m < list_length(fleet->hosts); m++) {
                const QueriedHost *queried = fleet->hosts->pdata[m];
                HostHistory *host = NULL;

                if (!queried->error) {
                        host = fleet_history_add_host(
                                history,
                                queried->name,
                                (Resources){ queried->shown->vcpus, queried->shown->memory_bytes });
                        host->watched_usec = USEC_INFINITY;
                        host_history_set_energy(
                                host, queried->shown->idle_watts, queried->shown->energy_price);
                } else if (queried->asleep)
                        add_sleeping_host(history, queried);
                for (size_t i = 0; i < ELEMENTSOF(sources); i++) {
                        _cleanup_list_ GPtrArray *records = answers[i]->pdata[m];

                        if (host)
                                sources[i].add(history, host, records);
                }
                if (host) {
                        begin_usec = MIN(begin_usec, host->watched_usec);
                        add_shutdowns(queried, host, absences);
                }
        }

        for (size_t i = 0; i < ELEMENTSOF(sources); i++)
                g_ptr_array_unref(answers[i]);
        return begin_usec;
}
