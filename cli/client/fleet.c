/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/client/fleet.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"
#include "dbus/records/query.h"
#include "policy/host/duplicates.h"
#include "policy/move/message.h"
#include "policy/power/power.h"

/* Calls under way at once; the system bus allows 128. */
#define CALLS_MAX 32
/* A host whose link to this one is cut may still be reached through another. */
#define ROUTES_MAX 3
/* So that a peer can't keep the survey going with made-up names. */
#define MEMBERS_MAX 20000

static const struct {
        const char *method;
        const Schema *schema;
} answers[] = {
        { "ListJobs", &shown_job_schema },
        { "ListReasons", &decision_schema },
        { "GetHost", &shown_host_schema },
        { "GetDecision", &decision_schema },
        { "GetVM", &shown_vm_schema },
        { "GetSurvival", &shown_survival_point_schema },
        { "ListTargets", &shown_target_schema },
        { "ListVMs", &shown_vm_schema },
        { "ListPeers", &shown_peer_schema },
        { "ListOpenMoves", &shown_move_schema },
        { "ListDecisions", &decision_schema },
        { "ListMoves", &shown_move_schema },
        { "ListLives", &life_schema },
        { "ListNaps", &sleep_period_schema },
        { "ListHoldings", &roster_entry_schema },
};

/* One question to one member, through all its pages. */
typedef struct Call {
        const Survey *survey;
        Member *member;
        const Schema *schema;
        HostQuery *question;
        sd_bus_slot *slot; /* while a page is awaited */
        unsigned backoff;  /* in a row, for being busy */
        gint64 due_usec;
        bool done;
} Call;

static const char *route_of(const Member *member) {
        return member->routes->pdata[member->route];
}

static void fail(Call *call, int r, const sd_bus_error *cause) {
        Member *member = call->member;
        Error error;

        client_explain(r, cause, &error);
        /* The shortest route's is the one that an operator can act on. */
        if (!member->error)
                member->error = xstrdup(error.message);
        /* A host that hangs would make every route wait. */
        member->route = sd_bus_error_has_name(cause, BUS_ERROR_UNREACHABLE) ? member->route + 1 : ROUTES_MAX;
        list_clear(&member->records);
        call->done = true;
}

static void read_page(Call *call, sd_bus_message *reply) {
        GPtrArray **records = &call->member->records;
        uint64_t limit = call->survey->limit, previous = call->question->cursor;

        int r = unmarshal_list(reply, call->schema, records);
        if (r >= 0)
                r = sd_bus_message_read(reply, "t", &call->question->cursor);
        if (r >= 0 && call->schema == &shown_host_schema && !*records)
                r = -EBADMSG;
        if (r < 0) {
                fail(call, r, NULL);
                return;
        }

        call->backoff = 0;
        call->done = call->question->cursor == 0 || call->question->cursor == previous ||
                     (limit > 0 && list_length(*records) >= limit);
        if (limit > 0 && list_length(*records) > limit)
                g_ptr_array_set_size(*records, (int) limit);
}

static int on_reply(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        const sd_bus_error *cause = sd_bus_message_get_error(reply);
        Call *call = userdata;

        call->slot = sd_bus_slot_unref(call->slot);
        if (!cause)
                read_page(call, reply);
        else if (sd_bus_error_has_name(cause, BUS_ERROR_NOT_FOUND) && call->question->subject)
                call->done = true;
        else if (sd_bus_error_has_name(cause, SD_BUS_ERROR_LIMITS_EXCEEDED) && call->backoff < RETRIES_MAX)
                call->due_usec = g_get_monotonic_time() + (gint64) client_retry_usec(call->backoff++);
        else
                fail(call, -EIO, cause);
        return 0;
}

static void send_call(Call *call) {
        _cleanup_message_ sd_bus_message *message = NULL;
        sd_bus *bus = call->survey->bus;

        int r = sd_bus_message_new_method_call(bus, &message, BUS_NAME, BUS_PATH, BUS_INTERFACE, "AskHost");
        if (r >= 0)
                r = sd_bus_message_append(message, "ss", call->question->route, call->question->method);
        if (r >= 0)
                r = marshal_record(message, call->question);
        if (r >= 0)
                r = sd_bus_call_async(bus, &call->slot, message, on_reply, call, 0);
        if (r < 0)
                fail(call, r, NULL);
}

/* Returns how long to wait for replies, or 0 once all calls are done. */
static usec_t send_due_calls(Call *calls, size_t count) {
        gint64 now_usec = g_get_monotonic_time();
        usec_t wait_usec = USEC_INFINITY;
        size_t open = 0;

        for (Call *call = calls; call < calls + count && open < CALLS_MAX; call++) {
                if (!call->done && !call->slot && call->due_usec <= now_usec)
                        send_call(call);
                else if (!call->done && !call->slot)
                        wait_usec = MIN(wait_usec, (usec_t) (call->due_usec - now_usec));
                open += !call->done;
        }
        return open > 0 ? wait_usec : 0;
}

static Call call_new(const Survey *survey, Member *member, const char *method, const char *subject) {
        Call call = { survey, member, .question = record_new(&host_query_schema) };

        for (size_t i = 0; i < ELEMENTSOF(answers); i++)
                if (streq(answers[i].method, method))
                        call.schema = answers[i].schema;
        g_assert(call.schema);

        *call.question = (HostQuery){
                .route = xstrdup(route_of(member)),
                .method = xstrdup(method),
                .subject = xstrdup(subject),
                /* With a subject, a page may hold fewer than were asked for. */
                .limit = subject ? 0 : MIN(survey->limit, UINT32_MAX),
                .since_usec = member->since_usec,
        };
        return call;
}

static void ask(const Survey *survey, const GPtrArray *members, const char *method, const char *subject) {
        _cleanup_free_ Call *calls = new0(Call, members->len + 1);
        usec_t wait_usec;
        int r = 0;

        for (size_t i = 0; i < members->len; i++)
                calls[i] = call_new(survey, members->pdata[i], method, subject);

        while ((r >= 0 || r == -EINTR) && (wait_usec = send_due_calls(calls, members->len)) > 0) {
                r = sd_bus_process(survey->bus, NULL);
                if (r == 0)
                        r = sd_bus_wait(survey->bus, wait_usec);
        }

        for (Call *call = calls; call < calls + members->len; call++) {
                if (!call->done)
                        fail(call, r, NULL);
                sd_bus_slot_unref(call->slot);
                record_unref(call->question);
        }
}

void survey_ask(Survey *survey, const char *method, const char *subject) {
        _cleanup_list_ GPtrArray *asked = g_ptr_array_new();

        LIST_FOREACH(Member, member, survey->members) {
                list_clear(&member->records);
                if (!member->error && !member->skipped)
                        g_ptr_array_add(asked, member);
        }
        ask(survey, asked, method, subject);
}

int survey_ask_one(Survey *survey,
                   Member *member,
                   const char *method,
                   const char *subject,
                   GPtrArray **ret,
                   Error *error) {
        _cleanup_list_ GPtrArray *asked = g_ptr_array_new();

        list_clear(&member->records);
        g_ptr_array_add(asked, member);
        if (!member->error)
                ask(survey, asked, method, subject);
        if (member->error)
                return error_set(error, -EIO, "%s", member->error);

        *ret = TAKE_PTR(member->records);
        return 0;
}

static void member_free(void *pointer) {
        Member *member = pointer;

        free(member->name);
        free(member->error);
        record_unref(member->host);
        record_unref(member->sleeper);
        list_clear(&member->records);
        g_ptr_array_unref(member->routes);
        free(member);
}

static Member *member_add(Survey *survey, const char *name) {
        Member *member = new0(Member, 1);

        member->name = xstrdup(name);
        member->routes = g_ptr_array_new_with_free_func(free);
        g_ptr_array_add(survey->members, member);
        return member;
}

static bool is_called(const Member *member, const char *name) {
        return g_ascii_strcasecmp(member->name, name) == 0 ||
               (member->host && g_ascii_strcasecmp(strempty(member->host->name), name) == 0);
}

Member *survey_member(const Survey *survey, const char *name) {
        LIST_FOREACH(Member, member, survey->members)
                if (!member->skipped && is_called(member, name))
                        return member;
        return NULL;
}

/* `known` maps names in lower case to members. */
static void add_peers_of(Survey *survey, GHashTable *known, const Member *member) {
        g_auto(GStrv) names = g_strsplit(strempty(member->host->peer_names), " ", -1);
        const char *route = route_of(member);

        for (char **name = names; *name && survey->members->len < MEMBERS_MAX; name++) {
                char *key = g_ascii_strdown(*name, -1);
                Member *peer = g_hash_table_lookup(known, key);

                if (!peer)
                        peer = member_add(survey, *name);
                g_hash_table_insert(known, key, peer);
                if (!peer->host && peer->routes->len < ROUTES_MAX)
                        g_ptr_array_add(
                                peer->routes,
                                xasprintf("%s%s%s", route, isempty(route) ? "" : ROUTE_SEPARATOR, *name));
        }
}

static void welcome(Survey *survey, GHashTable *known, Member *member, ShownHost *host) {
        char *key = g_ascii_strdown(strempty(host->name), -1);
        const Member *namesake = g_hash_table_lookup(known, key);

        /* Another host may list it under another of its names. */
        member->skipped = namesake && namesake->host && streq(namesake->host->host_uuid, host->host_uuid);
        member->host = record_ref(host);
        set_string(&member->error, NULL);
        if (namesake)
                free(key);
        else
                g_hash_table_insert(known, key, member);
        add_peers_of(survey, known, member);
}

static bool is_untried(const Member *member) {
        return !member->host && member->route < member->routes->len;
}

/* Goes outwards from this host until it has heard from `wanted`, or with NULL from all. */
static void explore(Survey *survey, ShownHost *here, const char *wanted) {
        g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        Member *self = member_add(survey, strempty(here->name));

        g_ptr_array_add(self->routes, xstrdup(""));
        welcome(survey, known, self, here);
        for (;;) {
                const Member *goal = wanted ? survey_member(survey, wanted) : NULL;
                _cleanup_list_ GPtrArray *asked = g_ptr_array_new();

                if (goal && (goal->host || goal->route >= ROUTES_MAX))
                        return;
                LIST_FOREACH(Member, member, survey->members)
                        if (is_untried(member) && (!goal || member == goal || !is_untried(goal)))
                                g_ptr_array_add(asked, member);
                if (asked->len == 0)
                        return;

                ask(survey, asked, "GetHost", NULL);
                LIST_FOREACH(Member, member, asked)
                        if (member->records)
                                welcome(survey, known, member, member->records->pdata[0]);
        }
}

/* A host that doesn't answer may be one that its peers know to sleep. */
static void find_sleepers(Survey *survey) {
        _cleanup_list_ GPtrArray *witnesses = g_ptr_array_new();

        LIST_FOREACH(Member, member, survey->members)
                if (member->host && !member->error)
                        g_ptr_array_add(witnesses, member);
        if (witnesses->len == survey->members->len)
                return;

        LIST_FOREACH(Member, witness, witnesses)
                list_clear(&witness->records);
        ask(survey, witnesses, "ListPeers", NULL);
        LIST_FOREACH(const Member, witness, witnesses)
                LIST_FOREACH(const ShownHost, peer, witness->records) {
                        Member *member = peer_is_away(peer) ? survey_member(survey, peer->name) : NULL;

                        if (member && member->error && !member->sleeper) {
                                member->sleeper = record_ref(peer);
                                free(member->error);
                                member->error = xasprintf("%s is %s.", member->name, peer->power);
                        }
                }
}

static int compare_members(const void *a, const void *b) {
        return strverscmp((*(Member *const *) a)->name, (*(Member *const *) b)->name);
}

static int narrow(Survey *survey, const char *name, Error *error) {
        const Member *wanted = survey_member(survey, name);
        Suggestion suggestion = { name };

        if (wanted && wanted->error)
                return error_set(error, -EHOSTDOWN, "%s", wanted->error);
        LIST_FOREACH(Member, member, survey->members) {
                suggestion_consider(&suggestion, member->name);
                member->skipped = member != wanted;
        }
        if (!wanted)
                return error_set(error,
                                 -ENOENT,
                                 "No host is called \"%s\". %s",
                                 name,
                                 suggestion_or(&suggestion, "\"larsctl hosts\" lists them."));
        return 0;
}

int survey_open(sd_bus *bus, const char *scope, Survey **ret, Error *error) {
        _cleanup_survey_ Survey *survey = new0(Survey, 1);
        _cleanup_record_ ShownHost *here = NULL;

        *survey = (Survey){ bus, g_ptr_array_new_with_free_func(member_free) };
        int r = client_host(bus, &here, error);
        if (r < 0)
                return r;

        const char *wanted = streq(scope, SURVEY_ALL) ? NULL : scope ? scope : strempty(here->name);
        explore(survey, here, wanted);
        if (!wanted)
                find_sleepers(survey);
        r = wanted ? narrow(survey, wanted, error) : 0;
        if (r < 0)
                return r;

        for (size_t i = survey->members->len; i > 0; i--)
                if (((Member *) survey->members->pdata[i - 1])->skipped)
                        g_ptr_array_remove_index_fast(survey->members, i - 1);
        g_ptr_array_sort(survey->members, compare_members);
        *ret = TAKE_PTR(survey);
        return 0;
}

char *member_uri(const Member *member, const ShownHost *here) {
        const char *uri = strempty(member->host->migration_uri);
        size_t length = strcspn(uri, "?");

        return streq(uri + length, strchr(strempty(here->migration_uri), '?')) ? xstrdup(uri)
                                                                               : g_strndup(uri, length);
}

const char *survey_route(const Member *member) {
        return route_of(member);
}

void survey_free(Survey *survey) {
        g_ptr_array_unref(survey->members);
        free(survey);
}

int survey_find_vm(Survey *survey, const char *name, bool hosts_too, Member **ret, Error *error) {
        Suggestion suggestion = { name };
        bool complete = true;

        survey_ask(survey, "GetVM", name);
        LIST_FOREACH(Member, member, survey->members)
                if (member->records) {
                        *ret = member;
                        return 0;
                }

        survey_ask(survey, "ListVMs", NULL);
        LIST_FOREACH(const Member, member, survey->members) {
                complete &= !member->error;
                if (hosts_too)
                        suggestion_consider(&suggestion, member->name);
                LIST_FOREACH(const ShownVm, vm, member->records)
                        suggestion_consider(&suggestion, vm->name);
        }

        const char *place = complete ? "any host" : "a host that answered";
        return error_set(error,
                         -ENOENT,
                         "No VM \"%s\" runs on %s. %s",
                         name,
                         survey->members->len == 1 ? ((Member *) survey->members->pdata[0])->name : place,
                         suggestion_or(&suggestion, "\"larsctl vms --all\" lists those that run."));
}

GPtrArray *survey_duplicates(const Survey *survey) {
        g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
        GPtrArray *duplicates = NULL;

        LIST_FOREACH(const Member, member, survey->members) {
                if (!member->host)
                        continue;
                LIST_FOREACH(const Duplicate, duplicate, member->host->duplicates)
                        if (g_hash_table_add(seen, (void *) strempty(duplicate->vm_id)))
                                list_append(&duplicates, record_ref(duplicate));
        }
        return duplicates;
}

int survey_finish(const Survey *survey) {
        size_t missing = 0;

        LIST_FOREACH(const Member, member, survey->members)
                if (member->error && !member->sleeper) {
                        bool named = g_str_has_prefix(member->error, member->name);

                        print_error("%s%s%s", named ? "" : member->name, named ? "" : ": ", member->error);
                        missing++;
                }
        if (missing == 0)
                return EXIT_SUCCESS;
        return missing < survey->members->len ? EXIT_PARTIAL : EXIT_FAILURE;
}
