/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Everything that can be asked of this host, by a local caller or through a peer. */

#include <math.h>

#include "dbus/operator/service.h"
#include "policy/reasons/consolidate/consolidate.h"

/* A decision lists every VM of its host, and a holding carries a definition. */
#define HEAVY_PAGE_MAX 32U

#define SURVIVAL_POINTS 64
/* The curve runs between these quantiles, and over at least this ratio of times. */
#define SURVIVAL_FIRST 0.02
#define SURVIVAL_LAST 0.95
#define SURVIVAL_RATIO_MIN 10.0

static GPtrArray *list_of(void *record) {
        GPtrArray *list = NULL;

        if (record)
                list_append(&list, record);
        return list;
}

static GPtrArray *read_host(const OperatorBus *bus, _unused_ const Vm *vm) {
        return list_of(show_host(bus));
}

static GPtrArray *read_decision(const OperatorBus *bus, _unused_ const Vm *vm) {
        return list_of(record_copy(planner_decision(bus->agent)));
}

static GPtrArray *read_vm(const OperatorBus *bus, const Vm *vm) {
        return list_of(show_vm(bus, vm));
}

static GPtrArray *read_vms(const OperatorBus *bus, _unused_ const Vm *none) {
        GPtrArray *list = NULL;

        LIST_FOREACH(const Vm, vm, bus->agent->vms)
                list_append(&list, show_vm(bus, vm));
        return list;
}

static GPtrArray *read_peers(const OperatorBus *bus, _unused_ const Vm *vm) {
        GPtrArray *list = NULL;

        for (size_t i = 0; peer_link_peer_at(bus->link, i); i++)
                list_append(&list, show_peer(bus, peer_link_peer_at(bus->link, i)));
        return list;
}

static GPtrArray *read_open_moves(const OperatorBus *bus, _unused_ const Vm *vm) {
        GPtrArray *list = NULL;

        LIST_FOREACH(const Move, move, bus->agent->moves)
                if (move->state != MOVE_DONE)
                        list_append(&list, show_move(move));
        return list;
}

static GPtrArray *read_jobs(const OperatorBus *bus, _unused_ const Vm *vm) {
        GPtrArray *list = NULL;

        for (size_t i = 0; job_id_at(bus, i) != 0; i++)
                list_append(&list, show_job(bus, job_id_at(bus, i)));
        return list;
}

static GPtrArray *read_reasons(const OperatorBus *bus, _unused_ const Vm *vm) {
        GPtrArray *list = NULL;

        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (reasons_decision(bus->agent, reason))
                        list_append(&list, record_ref(reasons_decision(bus->agent, reason)));
        return list;
}

static GPtrArray *read_targets(const OperatorBus *bus, const Vm *vm) {
        GPtrArray *list = NULL;

        for (size_t i = 0; peer_link_peer_at(bus->link, i); i++)
                list_append(&list, show_target(bus, vm, peer_link_peer_at(bus->link, i)));
        return list;
}

/* Lives last from seconds to years, so the points are evenly spaced in the logarithm of time. */
static GPtrArray *read_survival(const OperatorBus *bus, const Vm *vm) {
        usec_t now_usec = show_now_usec(bus);
        usec_t first_usec = lifetime_remaining(bus->agent, vm, now_usec, SURVIVAL_FIRST);
        usec_t last_usec = lifetime_remaining(bus->agent, vm, now_usec, SURVIVAL_LAST);
        double first = usec_to_seconds(CLAMP(first_usec, USEC_PER_SEC, USEC_PER_YEAR));
        double ratio = fmax(usec_to_seconds(MIN(last_usec, 10 * USEC_PER_YEAR)) / first, SURVIVAL_RATIO_MIN);
        GPtrArray *list = NULL;

        for (int i = 0; i < SURVIVAL_POINTS; i++) {
                ShownSurvivalPoint *point = record_new(&shown_survival_point_schema);

                point->ahead_usec = usec_from_seconds(first * pow(ratio, i / (SURVIVAL_POINTS - 1.0)));
                point->probability = lifetime_survival(bus->agent, vm, now_usec, point->ahead_usec);
                list_append(&list, point);
        }
        return list;
}

static const Reading readings[] = {
        { "GetHost", read_host },
        { "GetDecision", read_decision },
        { "GetVM", read_vm, .of_vm = true },
        { "GetSurvival", read_survival, .of_vm = true },
        { "ListTargets", read_targets, .of_vm = true },
        { "ListVMs", read_vms },
        { "ListPeers", read_peers },
        { "ListOpenMoves", read_open_moves },
        { "ListJobs", read_jobs },
        { "ListReasons", read_reasons },
        { "ListDecisions", .kind = HISTORY_DECISIONS, .page_max = HEAVY_PAGE_MAX },
        { "ListMoves", .kind = HISTORY_MOVES, .page_max = HISTORY_PAGE_MAX },
        { "ListLives", .kind = HISTORY_LIVES, .page_max = HISTORY_PAGE_MAX },
        { "ListNaps", .kind = HISTORY_SLEEP_PERIODS, .page_max = HISTORY_PAGE_MAX },
        { "ListHoldings", .kind = HISTORY_ROSTER, .page_max = HEAVY_PAGE_MAX },
};

const Reading *reading_find(const char *method) {
        for (size_t i = 0; i < ELEMENTSOF(readings); i++)
                if (streq(readings[i].method, method))
                        return &readings[i];
        return NULL;
}

HostReply *reading_answer(const OperatorBus *bus, const Reading *reading, const char *subject) {
        const Vm *vm = reading->of_vm ? agent_vm_by_name(bus->agent, strempty(subject)) : NULL;

        if (reading->of_vm && !vm)
                return host_reply_error(BUS_ERROR_NOT_FOUND,
                                        "No VM \"%s\" runs on %s.",
                                        strempty(subject),
                                        bus->agent->name);

        _cleanup_list_ GPtrArray *records = reading->read(bus, vm);
        return host_reply_new(records, 0);
}

static bool is_vm(const char *subject, const char *name, const char *id) {
        return isempty(subject) || streq(subject, name) || g_ascii_strcasecmp(subject, strempty(id)) == 0;
}

static Decision *narrow_decision(const Decision *decision, const char *subject) {
        if (isempty(subject))
                return record_ref(decision);

        LIST_FOREACH(const Choice, choice, decision->choices)
                if (is_vm(subject, choice->vm_name, choice->vm_id)) {
                        Decision *narrowed = record_copy(decision);

                        list_clear(&narrowed->choices);
                        list_append(&narrowed->choices, record_ref(choice));
                        return narrowed;
                }
        return NULL;
}

/* NULL if the record doesn't concern the VM. */
static void *show_stored(const void *record, const char *subject) {
        const Move *move = record;
        const Life *life = record;

        if (record_schema(record) == &decision_schema)
                return narrow_decision(record, subject);
        if (record_schema(record) == &move_schema)
                return is_vm(subject, move->vm_name, move->vm_id) ? show_move(move) : NULL;
        if (record_schema(record) == &life_schema && !is_vm(subject, life->name, life->vm_id))
                return NULL;
        return record_ref(record);
}

HostReply *reading_page(const GPtrArray *stored, uint64_t next_cursor, const char *subject) {
        _cleanup_list_ GPtrArray *records = NULL;

        LIST_FOREACH(const void, record, stored) {
                void *shown = show_stored(record, subject);

                if (shown)
                        list_append(&records, shown);
        }
        return host_reply_new(records, next_cursor);
}
