/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Asks hosts what needs attention, works that out for those whose release doesn't say, and merges it. */

#include "cli/client/attention.h"

#include "base/alloc.h"
#include "cli/client/host-call.h"
#include "policy/rules/remedy.h"

/* How long a round of questions may take. A host that hangs would otherwise hold each up for 10 s. */
#define PATIENCE_USEC (2 * USEC_PER_SEC)

/* One host's answers. The calls belong to the lists that they were sent in. */
typedef struct HostAnswers {
        const char *name;
        const char *route;
        const ShownHost *shown; /* NULL if it hasn't answered */
        HostCall *host;
        HostCall *peers, *moves, *jobs; /* only for a release without Attention */
} HostAnswers;

static HostCall *add_call(GPtrArray *calls, sd_bus *bus, const char *route, const char *method) {
        HostCall *call = host_call_new(bus, route, method, NULL);

        g_ptr_array_add(calls, call);
        return call;
}

static void wait_briefly(sd_bus *bus, const GPtrArray *calls) {
        usec_t until_usec = g_get_monotonic_time() + PATIENCE_USEC;

        while (host_calls_open(calls) > 0 && (usec_t) g_get_monotonic_time() < until_usec)
                host_calls_wait(bus, calls, until_usec);
}

static bool has_failed(const HostCall *call) {
        return call && (!call->done || call->error);
}

static GPtrArray *items_of(const HostAnswers *answers) {
        if (!answers->peers)
                return list_copy(answers->shown->attention);

        AttentionFacts facts = {
                answers->shown, g_get_real_time(), answers->peers->records, answers->moves->records
        };
        LIST_FOREACH(const ShownJob, job, answers->jobs->records)
                if (streq(job->kind, JOB_DRAIN))
                        facts.drain = job;
        return attention_list(&facts);
}

/* Takes over the message and the command. */
static ShownAttention *warning_new(const char *kind, const char *host, char *message, char *command) {
        ShownAttention *item = record_new(&shown_attention_schema);

        *item = (ShownAttention){ xstrdup(kind),
                                  xstrdup(name_of(&severity_names, SEVERITY_WARNING)),
                                  xstrdup(host),
                                  .message = message,
                                  .command = command };
        return item;
}

static bool has_answered(const GArray *hosts, const char *name) {
        ARRAY_FOREACH(const HostAnswers, answers, hosts)
                if (answers->shown && g_ascii_strcasecmp(answers->name, strempty(name)) == 0)
                        return true;
        return false;
}

/* Returns the item as the merged list should have it. A peer that answers isn't down, whatever one host
 * says. */
static ShownAttention *reconcile(const GArray *hosts, const char *reporter, const ShownAttention *item) {
        if (!streq(item->kind, ATTENTION_PEER_DOWN) || !has_answered(hosts, item->host))
                return record_ref(item);

        _cleanup_free_ char *word = shell_word(reporter);
        return warning_new("link-down",
                           reporter,
                           xasprintf("%s has no link to %s, although both are up.", reporter, item->host),
                           xasprintf("larsctl doctor  # as root on %s", word));
}

/* Hosts word the same fault of a third host differently, so the message isn't part of such an item's key. */
static char *key_of(const ShownAttention *item) {
        bool shared = text_has_word("peer-down wake-failed duplicate roll", strempty(item->kind));

        return xasprintf("%s %s %s %s",
                         strempty(item->kind),
                         strempty(item->host),
                         strempty(item->vm_id),
                         shared ? "" : strempty(item->message));
}

static bool is_reported_down(const GPtrArray *items, const char *name) {
        LIST_FOREACH(const ShownAttention, item, items)
                if (text_has_word("peer-down wake-failed", strempty(item->kind)) &&
                    g_ascii_strcasecmp(strempty(item->host), name) == 0)
                        return true;
        return false;
}

static void add_silent_hosts(const GArray *hosts, GPtrArray **items) {
        ARRAY_FOREACH(const HostAnswers, answers, hosts) {
                bool silent = !answers->shown || has_failed(answers->peers) || has_failed(answers->moves) ||
                              has_failed(answers->jobs);
                if (!silent || (*items && is_reported_down(*items, answers->name)))
                        continue;

                _cleanup_free_ char *word = shell_word(answers->name);
                list_append(items,
                            warning_new("no-answer",
                                        answers->name,
                                        xasprintf("%s didn't answer in time, so there is no telling whether "
                                                  "all is well there.",
                                                  answers->name),
                                        xasprintf("larsctl status --host %s", word)));
        }
}

static GPtrArray *merge(const GArray *hosts) {
        g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        GPtrArray *merged = NULL;

        ARRAY_FOREACH(const HostAnswers, answers, hosts) {
                _cleanup_list_ GPtrArray *items = answers->shown ? items_of(answers) : NULL;

                LIST_FOREACH(const ShownAttention, reported, items) {
                        _cleanup_record_ ShownAttention *item = reconcile(hosts, answers->name, reported);

                        if (g_hash_table_add(seen, key_of(item)))
                                list_append(&merged, TAKE_PTR(item));
                }
        }
        add_silent_hosts(hosts, &merged);
        attention_sort(merged);
        return merged;
}

/* Asks the hosts that have no record yet for it, and then those of an earlier release for the rest. */
static GPtrArray *ask_and_merge(sd_bus *bus, GArray *hosts) {
        g_autoptr(GPtrArray) first = g_ptr_array_new_with_free_func(host_call_free);
        g_autoptr(GPtrArray) second = g_ptr_array_new_with_free_func(host_call_free);

        ARRAY_FOREACH(HostAnswers, answers, hosts)
                if (!answers->shown && answers->route)
                        answers->host = add_call(first, bus, answers->route, "GetHost");
        wait_briefly(bus, first);

        ARRAY_FOREACH(HostAnswers, answers, hosts) {
                if (answers->host)
                        answers->shown = list_first(answers->host->records);
                if (!answers->shown || !isempty(answers->shown->summary))
                        continue;
                answers->peers = add_call(second, bus, answers->route, "ListPeers");
                answers->moves = add_call(second, bus, answers->route, "ListOpenMoves");
                answers->jobs = add_call(second, bus, answers->route, "ListJobs");
        }
        wait_briefly(bus, second);
        return merge(hosts);
}

static void add_queried(GArray *hosts, const QueriedHost *host) {
        HostAnswers answers = { host->name };

        if (!host->error)
                answers = (HostAnswers){ host->name, queried_host_route(host), host->shown };
        if (!host->asleep)
                g_array_append_val(hosts, answers);
}

GPtrArray *attention_collect(const FleetQuery *fleet, const GPtrArray *peers) {
        g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(HostAnswers));

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                add_queried(hosts, host);
        LIST_FOREACH(const ShownHost, peer, peers)
                if (peer->up && !peer_is_away(peer))
                        g_array_append_vals(
                                hosts, &(HostAnswers){ strempty(peer->name), strempty(peer->name) }, 1);
        return ask_and_merge(fleet->bus, hosts);
}

GPtrArray *attention_of_host(const FleetQuery *fleet, const QueriedHost *host) {
        g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(HostAnswers));

        g_array_append_vals(hosts, &(HostAnswers){ host->name, queried_host_route(host), host->shown }, 1);
        return ask_and_merge(fleet->bus, hosts);
}
