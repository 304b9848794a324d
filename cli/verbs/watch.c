/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl watch: follows what happens in the fleet, by asking its hosts again and again. */

#include <stdio.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/client/fleet.h"
#include "cli/client/lookup.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/show/move-progress.h"
#include "cli/show/move.h"
#include "cli/show/timeline.h"
#include "cli/verbs/verbs.h"

/* Between polls it waits for a second, or this many times as long as a poll took if that is longer. */
#define POLL_INTERVAL_USEC USEC_PER_SEC
#define POLL_INTERVAL_FACTOR 4

static bool arg_all_decisions;

/* What a watch knows of one host. Times are on that host's clock. */
typedef struct WatchedHost {
        usec_t first_usec; /* earlier events happened before the watch began */
        usec_t changed_usec;
        const char *condition;
        bool idle; /* it had no open move when last asked, and nothing has changed since */
} WatchedHost;

typedef struct FleetWatch {
        const Invocation *invocation;
        GHashTable *hosts; /* name → Watched */
        GHashTable *shown; /* the keys of entries */
        int name_width;
        DecisionFilter decisions;
        MoveReporter moves;
} FleetWatch;

static void fleet_watch_done(FleetWatch *watch) {
        decision_filter_done(&watch->decisions);
        move_reporter_done(&watch->moves);
}

static void print_entry(const FleetWatch *watch, const TimelineEntry *entry) {
        if (watch->invocation->json)
                print_json_line(record_to_json(entry));
        else
                print_line("%s  %-*s  %-11s  %s%s%s",
                           FORMAT_TIMESTAMP(entry->time_usec),
                           watch->name_width,
                           entry->host,
                           strempty(entry->event),
                           strempty(entry->vm),
                           entry->vm ? ": " : "",
                           strempty(entry->text));
        fflush(stdout);
}

static void report_condition(FleetWatch *watch, const char *host, const char *condition, const char *text) {
        WatchedHost *watched = g_hash_table_lookup(watch->hosts, host);
        _cleanup_list_ GPtrArray *entries = NULL;

        if (!watched) {
                watched = new0(WatchedHost, 1);
                g_hash_table_insert(watch->hosts, xstrdup(host), watched);
        }
        if (!streq(watched->condition, condition))
                print_entry(watch,
                            timeline_add(&entries, g_get_real_time(), host, condition, xstrdup(text)));
        watched->condition = condition;
}

static void update_host(FleetWatch *watch, QueriedHost *queried) {
        const ShownHost *host = queried->shown;

        if (!host) {
                report_condition(watch, queried->name, "unreachable", queried->error);
                return;
        }

        _cleanup_free_ char *text = xasprintf(
                "It is %s, with %s.", strempty(host->state), FORMAT_QUANTITY(host->vm_count, "VM"));
        if (host->fuse_blown)
                report_condition(watch, queried->name, "fuse-blown", host->last_failure);
        else
                report_condition(watch, queried->name, host->paused ? "paused" : "up", text);

        WatchedHost *watched = g_hash_table_lookup(watch->hosts, queried->name);
        if (watched->first_usec == 0)
                watched->first_usec = watched->changed_usec = host->changed_usec;
        queried->skipped = watched->changed_usec == host->changed_usec;
        watched->idle &= queried->skipped;
        queried->since_usec = MIN(watched->changed_usec, host->changed_usec);
}

static bool is_new(const FleetWatch *watch, const TimelineEntry *entry) {
        const WatchedHost *watched = g_hash_table_lookup(watch->hosts, entry->host);

        /* A move under way is dated by its start, but is shown even if it began before the watch. */
        if (entry->time_usec <= watched->first_usec && !(entry->move && entry->move->ended_usec == 0))
                return false;
        return g_hash_table_add(watch->shown,
                                xasprintf("%s %s %s %" G_GUINT64_FORMAT,
                                          entry->host,
                                          strempty(entry->event),
                                          strempty(entry->vm),
                                          entry->time_usec));
}

static void report_move(FleetWatch *watch, const char *host, const ShownMove *move) {
        const char *vm = watch->invocation->arguments[0];
        _cleanup_list_ GPtrArray *entries = NULL;

        if (move->incoming || move->unsettled || (vm && !vm_is_called(move->vm_name, move->vm_id, vm)) ||
            !move_reporter_is_due(&watch->moves, move))
                return;

        TimelineEntry *entry =
                timeline_add(&entries, g_get_real_time(), host, "moving", describe_move(move));
        entry->vm = xstrdup(move->vm_name);
        print_entry(watch, entry);
}

/* A move's progress isn't stored, so the hosts that may have one are asked at each poll. */
static void report_progress(FleetWatch *watch, FleetQuery *fleet) {
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                host->skipped = ((WatchedHost *) g_hash_table_lookup(watch->hosts, host->name))->idle;

        fleet_query_ask(fleet, "ListOpenMoves", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                WatchedHost *watched = g_hash_table_lookup(watch->hosts, host->name);

                watched->idle = !host->error && !host->records;
                LIST_FOREACH(const ShownMove, move, host->records)
                        report_move(watch, host->name, move);
        }
}

static bool is_wanted(FleetWatch *watch, const TimelineEntry *entry) {
        return arg_all_decisions || watch->invocation->json ||
               decision_filter_keeps(&watch->decisions, entry);
}

static int poll_fleet(FleetWatch *watch, Error *error) {
        const Invocation *invocation = watch->invocation;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        int r = fleet_query_open(
                invocation->bus, invocation->host ? invocation->host : ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                watch->name_width = MAX(watch->name_width, (int) strlen(host->name));
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                update_host(watch, host);

        _cleanup_list_ GPtrArray *entries = timeline_collect(fleet, invocation->arguments[0]);
        LIST_FOREACH(const TimelineEntry, entry, entries)
                if (is_new(watch, entry) && is_wanted(watch, entry))
                        print_entry(watch, entry);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (!host->error)
                        ((WatchedHost *) g_hash_table_lookup(watch->hosts, host->name))->changed_usec =
                                host->shown->changed_usec;
        if (!invocation->json)
                report_progress(watch, fleet);
        return 0;
}

static int run(Invocation *invocation, Error *error) {
        g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        g_autoptr(GHashTable) shown = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        _cleanup_(fleet_watch_done) FleetWatch watch = { invocation, hosts, shown };

        for (bool failing = false; !ferror(stdout);) {
                gint64 began_usec = g_get_monotonic_time();
                int r = poll_fleet(&watch, error);

                /* After the first successful poll, an error may only mean that the agent is restarting. */
                if (r < 0 && (g_hash_table_size(hosts) == 0 || sd_bus_is_open(invocation->bus) <= 0))
                        return r;
                if (r < 0 && !failing)
                        print_error("%s", error->message);
                failing = r < 0;

                usec_t took_usec = MIN((usec_t) (g_get_monotonic_time() - began_usec), 2 * USEC_PER_SEC);
                g_usleep(MAX(POLL_INTERVAL_USEC, POLL_INTERVAL_FACTOR * took_usec));
        }
        return EXIT_FAILURE;
}

static const char description[] =
        "Print what happens in the whole fleet, or to one VM, until interrupted: the lines of \"larsctl\n"
        "history\", the stages of long moves, and hosts becoming unreachable or pausing. With --json, each\n"
        "line is one object, and there are none for stages.";

static const VerbOption options[] = {
        ALL_DECISIONS_OPTION(&arg_all_decisions),
        { 0 },
};

const Verb verb_watch = {
        .name = "watch",
        .summary = "Follow what happens in the fleet",
        .description = description,
        .arguments = "[VM]",
        .max_arguments = 1,
        .options = options,
        .flags = VERB_HOST_OPTION,
        .run = run,
};
