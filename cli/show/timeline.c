/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Merges the fleet's lives, moves, decisions, recoveries and absences into one list in order of time, for
 * "larsctl history" and "larsctl watch". */

#include "cli/show/timeline.h"

#include "base/alloc.h"
#include "cli/client/absences.h"
#include "cli/client/fleet.h"
#include "cli/client/lookup.h"
#include "cli/show/move.h"
#include "policy/records/recovery.h"

/* A VM that was younger than this when an agent first saw it was started on that host. */
#define JUST_STARTED_USEC (5 * USEC_PER_SEC)

DEFINE_SCHEMA(timeline_entry_schema,
              TimelineEntry,
              U64_FIELD("TimeUSec", TimelineEntry, time_usec),
              STRING_FIELD("Host", TimelineEntry, host),
              STRING_FIELD("Event", TimelineEntry, event),
              STRING_FIELD("VM", TimelineEntry, vm),
              STRING_FIELD("Text", TimelineEntry, text),
              RECORD_FIELD("Life", TimelineEntry, life, life_schema),
              RECORD_FIELD("Move", TimelineEntry, move, shown_move_schema),
              RECORD_FIELD("Decision", TimelineEntry, decision, decision_schema),
              RECORD_FIELD("Absence", TimelineEntry, absence, absence_schema));

TimelineEntry *
timeline_add(GPtrArray **entries, usec_t time_usec, const char *host, const char *event, char *text) {
        TimelineEntry *entry = record_new(&timeline_entry_schema);

        *entry = (TimelineEntry){ time_usec, xstrdup(host), xstrdup(event), .text = text };
        list_append(entries, entry);
        return entry;
}

static char *describe_age(const Life *life, usec_t at_usec) {
        if (!life->age_known)
                return xstrdup("Its age is unknown.");
        return xasprintf("It is %s old.", FORMAT_DURATION(usec_sub(at_usec, life->born_usec)));
}

static void attach_life(TimelineEntry *entry, const Life *life) {
        entry->vm = xstrdup(life->name);
        entry->life = record_ref(life);
}

static void add_life(GPtrArray **entries, const char *host, const void *record) {
        const Life *life = record;

        if (life->age_known && usec_sub(life->arrived_usec, life->born_usec) < JUST_STARTED_USEC)
                attach_life(timeline_add(entries,
                                         life->arrived_usec,
                                         host,
                                         "started",
                                         xasprintf("It is of the group %s.", strempty(life->group))),
                            life);
        else
                attach_life(timeline_add(entries,
                                         life->arrived_usec,
                                         host,
                                         "seen",
                                         describe_age(life, life->arrived_usec)),
                            life);

        if (life->ending != ENDING_NONE)
                attach_life(timeline_add(entries,
                                         life->left_usec,
                                         host,
                                         name_of(&ending_names, (int) life->ending),
                                         describe_age(life, life->left_usec)),
                            life);
}

static void add_move(GPtrArray **entries, const char *host, const void *record) {
        const ShownMove *move = record;
        bool done = streq(move->state, name_of(&move_state_names, MOVE_DONE));
        const char *event = move->unsettled ? "unsettled" : done ? move->outcome : "moving";

        /* The source has a record of the same move, so the target's is shown only if it is unsettled. */
        if (move->incoming && !move->unsettled)
                return;

        TimelineEntry *entry = timeline_add(
                entries, done ? move->ended_usec : move->created_usec, host, event, describe_move(move));
        entry->vm = xstrdup(move->vm_name);
        entry->move = record_ref(move);
}

static void add_decision(GPtrArray **entries, const char *host, const void *record) {
        const Decision *decision = record;
        char *text = !isempty(decision->summary)
                             ? xstrdup(decision->summary)
                             : xasprintf("%s: %s",
                                         name_of(&verdict_names, (int) decision->verdict),
                                         strempty(decision->explanation));

        timeline_add(entries, decision->time_usec, host, "decided", text)->decision = record_ref(decision);
}

bool decision_filter_keeps(DecisionFilter *filter, const TimelineEntry *entry) {
        const Decision *decision = entry->decision;
        bool turned = false;

        if (!decision)
                return true;
        if (filter->only_moves)
                return decision->verdict == VERDICT_MOVE;
        if (!filter->closed)
                filter->closed = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);

        /* Only consolidation closes a host. */
        if (decision->reason == REASON_CONSOLIDATE && streq(decision->outcome, "closed"))
                turned = g_hash_table_add(filter->closed, xstrdup(entry->host));
        else if (decision->reason == REASON_CONSOLIDATE)
                turned = g_hash_table_remove(filter->closed, entry->host);
        return turned || decision->verdict == VERDICT_MOVE || streq(decision->outcome, "emptied");
}

void decision_filter_done(DecisionFilter *filter) {
        g_clear_pointer(&filter->closed, g_hash_table_unref);
}

/* Every host has the record, so each tells only of its own part. */
static void add_recovery(GPtrArray **entries, const char *host, const Recovery *recovery) {
        TimelineEntry *entry;

        if (streq(recovery->target, host) && recovery->state >= RECOVERY_DONE)
                entry = timeline_add(entries,
                                     recovery->claimed_usec,
                                     host,
                                     "recovered",
                                     xasprintf("%s was dead.", strempty(recovery->host)));
        else if (streq(recovery->host, host) && !isempty(recovery->detail))
                entry = timeline_add(
                        entries, recovery->closed_usec, host, "recovery-closed", xstrdup(recovery->detail));
        else
                return;
        entry->vm = xstrdup(recovery->vm_name);
}

static void add_absence(GPtrArray **entries, const MergedAbsence *merged) {
        const Absence *absence = merged->absence;
        const char *peer = strempty(absence->peer),
                   *event = absence->cause == ABSENCE_SILENT ? "peer-silent" : "peer-left";
        _cleanup_free_ char *witnesses =
                merged->hosts->len > 1 ? xasprintf(" %u hosts noticed.", merged->hosts->len) : NULL;

        char *text = xasprintf("%s %s.%s", peer, absence_cause_text(absence->cause), strempty(witnesses));
        timeline_add(entries, absence->from_usec, merged->hosts->pdata[0], event, text)->absence =
                record_ref(absence);
        if (absence->until_usec == 0)
                return;

        text = xasprintf("%s is back after %s.",
                         peer,
                         FORMAT_DURATION(usec_sub(absence->until_usec, absence->from_usec)));
        timeline_add(entries, absence->until_usec, merged->back_host, "peer-back", text)->absence =
                record_ref(absence);
}

static int compare_entries(const void *left, const void *right) {
        const TimelineEntry *a = *(TimelineEntry *const *) left, *b = *(TimelineEntry *const *) right;

        return (a->time_usec > b->time_usec) - (a->time_usec < b->time_usec);
}

static void collect_recoveries(FleetQuery *fleet, const char *vm, GPtrArray **entries) {
        fleet_query_ask_leniently(fleet, "ListRecoveries");
        LIST_FOREACH(const QueriedHost, queried, fleet->hosts)
                LIST_FOREACH(const Recovery, recovery, queried->records)
                        if (!vm || vm_is_called(recovery->vm_name, recovery->vm_id, vm))
                                add_recovery(entries, queried->name, recovery);
}

static void collect_absences(FleetQuery *fleet, GPtrArray **entries) {
        fleet_query_ask_leniently(fleet, "ListAbsences");

        _cleanup_list_ GPtrArray *absences = absences_merge(fleet->hosts);
        LIST_FOREACH(const MergedAbsence, merged, absences)
                add_absence(entries, merged);
}

GPtrArray *timeline_collect(FleetQuery *fleet, const char *vm) {
        static const struct {
                const char *method;
                void (*add)(GPtrArray **entries, const char *host, const void *record);
        } sources[] = {
                { "ListLives", add_life },
                { "ListDecisions", add_decision },
                { "ListMoves", add_move },
        };
        GPtrArray *entries = g_ptr_array_new_with_free_func(record_unref);

        for (size_t i = 0; i < ELEMENTSOF(sources); i++) {
                fleet_query_ask(fleet, sources[i].method, vm);
                LIST_FOREACH(const QueriedHost, queried, fleet->hosts)
                        LIST_FOREACH(const void, record, queried->records)
                                sources[i].add(&entries, queried->name, record);
        }
        collect_recoveries(fleet, vm, &entries);
        if (!vm)
                collect_absences(fleet, &entries);
        g_ptr_array_sort(entries, compare_entries);
        return entries;
}
