/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl watch: follows what happens in the fleet, by asking its hosts again and again. */

#include <stdio.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/client/fleet.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/show/timeline.h"
#include "cli/verbs/verbs.h"

/* Between polls it waits for a second, or this many times as long as a poll took if that is longer. */
#define POLL_INTERVAL_USEC USEC_PER_SEC
#define POLL_INTERVAL_FACTOR 4

/* What a watch knows of one host. Times are on that host's clock. */
typedef struct WatchedHost {
        usec_t first_usec; /* earlier events happened before the watch began */
        usec_t changed_usec;
        const char *condition;
} WatchedHost;

typedef struct FleetWatch {
        const Invocation *invocation;
        GHashTable *hosts; /* name → Watched */
        GHashTable *shown; /* the keys of entries */
        int name_width;
} FleetWatch;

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
                if (is_new(watch, entry))
                        print_entry(watch, entry);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (!host->error)
                        ((WatchedHost *) g_hash_table_lookup(watch->hosts, host->name))->changed_usec =
                                host->shown->changed_usec;
        return 0;
}

static int run(Invocation *invocation, Error *error) {
        g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        g_autoptr(GHashTable) shown = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        FleetWatch watch = { invocation, hosts, shown };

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
        "history\", and hosts becoming unreachable or pausing. With --json, each line is one object.";

const Verb verb_watch = {
        .name = "watch",
        .summary = "Follow what happens in the fleet",
        .description = description,
        .arguments = "[VM]",
        .max_arguments = 1,
        .flags = VERB_HOST_OPTION,
        .run = run,
};
