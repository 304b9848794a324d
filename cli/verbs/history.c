/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl history and larsctl watch: the fleet's lives, moves and decisions, in order of time. */

#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/show/host.h"
#include "cli/verbs/verbs.h"

/* Without a VM or a time, the whole fleet's whole history would be read for the sake of one screenful. */
#define DEFAULT_SPAN_USEC USEC_PER_DAY

/* A watch rests for a second between rounds, or this many times as long as a round took. */
#define POLL_INTERVAL_USEC USEC_PER_SEC
#define POLL_INTERVAL_FACTOR 4

/* A VM that an agent saw this young was started there. */
#define JUST_STARTED_USEC (5 * USEC_PER_SEC)

typedef struct TimelineEntry {
        usec_t time_usec;
        char *host;
        char *event;
        char *vm;
        char *text;
        /* Whichever it comes from. */
        Life *life;
        ShownMove *move;
        Decision *decision;
} TimelineEntry;

DEFINE_SCHEMA(timeline_entry_schema,
              TimelineEntry,
              U64_FIELD("TimeUSec", TimelineEntry, time_usec),
              STRING_FIELD("Host", TimelineEntry, host),
              STRING_FIELD("Event", TimelineEntry, event),
              STRING_FIELD("VM", TimelineEntry, vm),
              STRING_FIELD("Text", TimelineEntry, text),
              RECORD_FIELD("Life", TimelineEntry, life, life_schema),
              RECORD_FIELD("Move", TimelineEntry, move, shown_move_schema),
              RECORD_FIELD("Decision", TimelineEntry, decision, decision_schema));

/* Takes over the text. */
static TimelineEntry *
add(GPtrArray **entries, usec_t time_usec, const char *host, const char *event, char *text) {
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
                attach_life(add(entries,
                                life->arrived_usec,
                                host,
                                "started",
                                xasprintf("It is of the group %s.", strempty(life->group))),
                            life);
        else
                attach_life(add(entries,
                                life->arrived_usec,
                                host,
                                "seen",
                                describe_age(life, life->arrived_usec)),
                            life);

        if (life->ending != ENDING_NONE)
                attach_life(add(entries,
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

        /* The source tells of it, unless only the target is stuck. */
        if (move->incoming && !move->unsettled)
                return;

        TimelineEntry *entry =
                add(entries, done ? move->ended_usec : move->created_usec, host, event, describe_move(move));
        entry->vm = xstrdup(move->vm_name);
        entry->move = record_ref(move);
}

static void add_decision(GPtrArray **entries, const char *host, const void *record) {
        const Decision *decision = record;
        char *text = xasprintf(
                "%s: %s", name_of(&verdict_names, (int) decision->verdict), strempty(decision->explanation));

        add(entries, decision->time_usec, host, "decided", text)->decision = record_ref(decision);
}

static int compare_entries(const void *left, const void *right) {
        const TimelineEntry *a = *(TimelineEntry *const *) left, *b = *(TimelineEntry *const *) right;

        return (a->time_usec > b->time_usec) - (a->time_usec < b->time_usec);
}

/* Oldest first. `vm` may be NULL. */
static GPtrArray *timeline_collect(FleetQuery *fleet, const char *vm) {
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
        g_ptr_array_sort(entries, compare_entries);
        return entries;
}

static void print_entries(const GPtrArray *entries) {
        Listing *listing = listing_new("TIME", "HOST", "*EVENT", "VM", "DETAIL", NULL);

        LIST_FOREACH(const TimelineEntry, entry, entries)
                listing_add(listing,
                            FORMAT_TIMESTAMP(entry->time_usec),
                            entry->host,
                            entry->event,
                            entry->vm,
                            entry->text);
        listing_print(listing);
}

static GPtrArray *timeline_between(const GPtrArray *entries, usec_t since_usec, usec_t until_usec) {
        GPtrArray *kept = NULL;

        LIST_FOREACH(const TimelineEntry, entry, entries)
                if (entry->time_usec >= since_usec && entry->time_usec <= until_usec)
                        list_append(&kept, record_ref(entry));
        return kept;
}

int verb_history(int argc, char **argv) {
        static const Usage usage = {
                "[VM]",
                0,
                1,
                "Show what happened in the whole fleet, oldest first: VMs starting and ending, moves and\n"
                "decisions. With a VM, by name or UUID, show its whole past, even if it has ended. With "
                "neither\n"
                "a VM nor a time, show the last day. A TIME is \"2h\" for that long ago, \"today\", "
                "\"yesterday\",\n"
                "\"14:30\", \"2031-05-04\" or \"2031-05-04 14:30\".",
                OPTIONS_HOST | OPTIONS_SPAN | OPTIONS_PAGER,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0 ||
            fleet_query_open(bus, options.host ? options.host : ALL_HOSTS, &fleet, &error) < 0)
                return print_error("%s", error.message);

        const char *vm = options.arguments[0];
        bool bounded = options.since_usec > 0 || options.until_usec != USEC_INFINITY;
        usec_t since_usec =
                vm || bounded ? options.since_usec : usec_sub(g_get_real_time(), DEFAULT_SPAN_USEC);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                host->since_usec = since_usec;

        _cleanup_list_ GPtrArray *all = timeline_collect(fleet, vm);
        _cleanup_list_ GPtrArray *entries = timeline_between(all, since_usec, options.until_usec);
        if (vm && !bounded && !entries &&
            fleet_query_find_vm(fleet, vm, false, &(QueriedHost *){ NULL }, &error) < 0) {
                print_error("%s", error.message);
                fleet_query_finish(fleet);
                return EXIT_FAILURE;
        }

        if (options.json)
                print_json(list_to_json(entries));
        else if (entries)
                print_entries(entries);
        else
                print_line("Nothing happened in %s.", vm || bounded ? "that time" : "the last day");
        return fleet_query_finish(fleet);
}

/* What a watch knows of one host. Times are on that host's clock. */
typedef struct WatchedHost {
        usec_t first_usec; /* what came before is not news */
        usec_t changed_usec;
        const char *condition;
} WatchedHost;

typedef struct FleetWatch {
        sd_bus *bus;
        const Options *options;
        GHashTable *hosts; /* name → Watched */
        GHashTable *shown; /* the keys of entries */
        int name_width;
} FleetWatch;

static void print_entry(const FleetWatch *watch, const TimelineEntry *entry) {
        if (watch->options->json)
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
                print_entry(watch, add(&entries, g_get_real_time(), host, condition, xstrdup(text)));
        watched->condition = condition;
}

static void update_host(FleetWatch *watch, QueriedHost *queried) {
        const ShownHost *host = queried->shown;

        if (!host) {
                report_condition(watch, queried->name, "unreachable", queried->error);
                return;
        }

        _cleanup_free_ char *text = xasprintf("It is %s, with %u VM%s.",
                                              strempty(host->state),
                                              host->vm_count,
                                              host->vm_count == 1 ? "" : "s");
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

        /* An open move bears the time at which it began. */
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
        const Options *options = watch->options;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        int r = fleet_query_open(watch->bus, options->host ? options->host : ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                watch->name_width = MAX(watch->name_width, (int) strlen(host->name));
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                update_host(watch, host);

        _cleanup_list_ GPtrArray *entries = timeline_collect(fleet, options->arguments[0]);
        LIST_FOREACH(const TimelineEntry, entry, entries)
                if (is_new(watch, entry))
                        print_entry(watch, entry);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (!host->error)
                        ((WatchedHost *) g_hash_table_lookup(watch->hosts, host->name))->changed_usec =
                                host->shown->changed_usec;
        return 0;
}

int verb_watch(int argc, char **argv) {
        static const Usage usage = {
                "[VM]",
                0,
                1,
                "Print what happens in the whole fleet, or to one VM, until interrupted: the lines of "
                "\"larsctl\n"
                "history\", and hosts becoming unreachable or pausing. With --json, each line is one "
                "object.",
                OPTIONS_HOST,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        g_autoptr(GHashTable) hosts = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        g_autoptr(GHashTable) shown = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0)
                return print_error("%s", error.message);

        FleetWatch watch = { bus, &options, hosts, shown };
        for (bool failing = false; !ferror(stdout);) {
                gint64 began_usec = g_get_monotonic_time();
                int r = poll_fleet(&watch, &error);

                /* Once it has begun, it outlasts a restart of the agent. */
                if (r < 0 && (g_hash_table_size(hosts) == 0 || sd_bus_is_open(bus) <= 0))
                        return print_error("%s", error.message);
                if (r < 0 && !failing)
                        print_error("%s", error.message);
                failing = r < 0;

                usec_t took_usec = MIN((usec_t) (g_get_monotonic_time() - began_usec), 2 * USEC_PER_SEC);
                g_usleep(MAX(POLL_INTERVAL_USEC, POLL_INTERVAL_FACTOR * took_usec));
        }
        return EXIT_FAILURE;
}
