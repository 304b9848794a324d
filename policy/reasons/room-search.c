/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds room somewhere. Only a host knows what its own VMs cost, so each is asked for its price, and the
 * cheapest is told to clear the room. If it fails, the next is. */

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "policy/move/handover.h"
#include "policy/power/power.h"
#include "policy/reasons/state.h"

#define QUOTES_USEC (2 * USEC_PER_SEC)
#define REPEAT_USEC (2 * USEC_PER_SEC)
#define DEFAULT_HOLD_USEC (10 * USEC_PER_MINUTE)
/* A search that has ended can be read for this long after its room was held. */
#define KEEP_USEC (10 * USEC_PER_MINUTE)
#define SEARCHES_MAX 256

DEFINE_NAMES(search_state_names,
             [SEARCH_ASKING] = "asking",
             [SEARCH_CLEARING] = "clearing",
             [SEARCH_HELD] = "held",
             [SEARCH_QUOTED] = "quoted",
             [SEARCH_FAILED] = "failed");

extern const Names room_step_names;
DEFINE_NAMES(room_step_names,
             [ROOM_STEP_UNKNOWN] = "unknown",
             [ROOM_STEP_QUOTE] = "quote",
             [ROOM_STEP_CLAIM] = "claim",
             [ROOM_STEP_RELEASE] = "release");

DEFINE_SCHEMA(search_schema,
              RoomSearch,
              U64_FIELD("Id", RoomSearch, id),
              ENUM_FIELD("State", RoomSearch, state, search_state_names),
              STRUCT_FIELD("Size", RoomSearch, size, resources_schema),
              U32_FIELD("Priority", RoomSearch, priority),
              BOOL_FIELD("DryRun", RoomSearch, dry_run),
              STRING_FIELD("Host", RoomSearch, host),
              DOUBLE_FIELD("CostSeconds", RoomSearch, cost_seconds),
              U32_FIELD("Moves", RoomSearch, moves),
              U32_FIELD("Suspensions", RoomSearch, suspensions),
              U64_FIELD("HoldUSec", RoomSearch, hold_usec),
              U64_FIELD("EndedUSec", RoomSearch, ended_usec),
              STRING_FIELD("Detail", RoomSearch, detail),
              RECORD_FIELD("VM", RoomSearch, vm, vm_settings_schema));

DEFINE_SCHEMA(room_request_schema,
              RoomRequest,
              U64_FIELD("Id", RoomRequest, id),
              ENUM_FIELD("Step", RoomRequest, step, room_step_names),
              STRUCT_FIELD("Size", RoomRequest, size, resources_schema),
              U32_FIELD("Priority", RoomRequest, priority),
              U64_FIELD("HoldUSec", RoomRequest, hold_usec),
              RECORD_FIELD("VM", RoomRequest, vm, vm_settings_schema));

DEFINE_SCHEMA(room_answer_schema,
              RoomAnswer,
              U64_FIELD("Id", RoomAnswer, id),
              ENUM_FIELD("State", RoomAnswer, state, search_state_names),
              DOUBLE_FIELD("CostSeconds", RoomAnswer, cost_seconds),
              U32_FIELD("Moves", RoomAnswer, moves),
              U32_FIELD("Suspensions", RoomAnswer, suspensions),
              DOUBLE_FIELD("Gap", RoomAnswer, gap),
              STRING_FIELD("Detail", RoomAnswer, detail));

typedef struct Quote {
        char *host;
        RoomAnswer *answer;
} Quote;

typedef struct Hunt {
        RoomSearch *search;
        GPtrArray *quotes; /* Quote */
        size_t n_asked;
        usec_t heard_usec; /* from the host that clears; at first, when all were asked */
        usec_t repeat_usec;
} Hunt;

static void quote_free(void *pointer) {
        Quote *quote = pointer;

        free(quote->host);
        record_unref(quote->answer);
        free(quote);
}

void hunt_free(void *pointer) {
        Hunt *hunt = pointer;

        record_unref(hunt->search);
        g_ptr_array_unref(hunt->quotes);
        free(hunt);
}

static Hunt *find_hunt(const Agent *agent, uint64_t id) {
        LIST_FOREACH(Hunt, hunt, agent->reasons->hunts)
                if (hunt->search->id == id)
                        return hunt;
        return NULL;
}

const RoomSearch *room_search(const Agent *agent, uint64_t id) {
        const Hunt *hunt = find_hunt(agent, id);

        return hunt ? hunt->search : NULL;
}

const RoomSearch *room_search_at(const Agent *agent, size_t index) {
        const GPtrArray *hunts = agent->reasons->hunts;

        return index < hunts->len ? ((const Hunt *) hunts->pdata[index])->search : NULL;
}

static void ask(Agent *agent, const RoomSearch *search, const char *host, RoomStep step) {
        _cleanup_record_ RoomRequest *request = record_new(&room_request_schema);

        *request = (RoomRequest){ search->id,        step,
                                  search->size,      search->priority,
                                  search->hold_usec, record_ref(search->vm) };
        if (streq(host, agent->name))
                claim_requested(agent, NULL, request);
        else
                actions_send(agent->actions, host, request);
}

static void update(Agent *agent, Hunt *hunt, SearchState state, const char *host, const RoomAnswer *answer) {
        RoomSearch *search = record_copy(hunt->search);

        search->state = state;
        set_string(&search->host, host);
        search->cost_seconds = answer->cost_seconds;
        search->moves = answer->moves;
        search->suspensions = answer->suspensions;
        set_string(&search->detail, answer->detail);
        search->ended_usec = state == SEARCH_CLEARING ? 0 : agent->now_usec;
        if (!record_equal(search, hunt->search))
                actions_announce(agent->actions, TOPIC_SEARCH, NULL, search);
        if (state == SEARCH_FAILED && !search->dry_run)
                power_want(agent, search->size);
        record_unref(hunt->search);
        hunt->search = search;
        hunt->heard_usec = agent->now_usec;
        reasons_changed(agent);
}

static int add_hunt(Agent *agent, const RequestOptions *options, const VmSettings *vm, Answer *answer) {
        if (options->size.vcpus == 0 || options->size.memory_bytes == 0)
                return error_set(&answer->error, -EINVAL, "Room needs both vCPUs and memory.");
        if (agent->reasons->hunts->len >= SEARCHES_MAX)
                return error_set(&answer->error,
                                 -EPERM,
                                 "This host has %d requests for room already; try again in a few minutes.",
                                 SEARCHES_MAX);

        Hunt *hunt = new0(Hunt, 1);
        *hunt = (Hunt){
                record_new(&search_schema), g_ptr_array_new_with_free_func(quote_free), 1, agent->now_usec
        };
        *hunt->search =
                (RoomSearch){ .id = random_u64(&agent->random) | 1,
                              .size = options->size,
                              .priority = options->priority,
                              .dry_run = options->dry_run,
                              .hold_usec = options->for_usec > 0 ? options->for_usec : DEFAULT_HOLD_USEC,
                              .vm = record_ref(vm) };
        g_ptr_array_add(agent->reasons->hunts, hunt);
        answer->job_id = hunt->search->id;
        actions_announce(agent->actions, TOPIC_SEARCH, NULL, hunt->search);
        return 0;
}

int room_find(Agent *agent, const RequestOptions *options, Answer *answer) {
        int r = add_hunt(agent, options, NULL, answer);
        if (r < 0)
                return r;

        Hunt *hunt = find_hunt(agent, answer->job_id);
        LIST_FOREACH(const Peer, peer, agent->peers)
                hunt->n_asked += peer->up;
        ask(agent, hunt->search, NULL, ROOM_STEP_QUOTE);
        ask(agent, hunt->search, agent->name, ROOM_STEP_QUOTE);
        return 0;
}

int room_release(Agent *agent, uint64_t id, Answer *answer) {
        Hunt *hunt = find_hunt(agent, id);

        if (!hunt)
                return error_set(
                        &answer->error, -ENOENT, "This host has no request for room %016" PRIx64 ".", id);
        if (hunt->search->state == SEARCH_CLEARING || hunt->search->state == SEARCH_HELD)
                ask(agent, hunt->search, hunt->search->host, ROOM_STEP_RELEASE);
        update(agent,
               hunt,
               SEARCH_FAILED,
               NULL,
               &(RoomAnswer){ .detail = (char *) "The operator released the room." });
        return 0;
}

static Quote *find_quote(const Hunt *hunt, const char *host) {
        LIST_FOREACH(Quote, quote, hunt->quotes)
                if (streq(quote->host, host))
                        return quote;
        return NULL;
}

static bool is_cheaper(const Quote *a, const Quote *b) {
        if (a->answer->suspensions != b->answer->suspensions)
                return a->answer->suspensions < b->answer->suspensions;
        if (a->answer->cost_seconds != b->answer->cost_seconds)
                return a->answer->cost_seconds < b->answer->cost_seconds;
        return a->answer->gap != b->answer->gap ? a->answer->gap < b->answer->gap
                                                : strcmp(a->host, b->host) < 0;
}

static void give_up(Agent *agent, Hunt *hunt) {
        Error why = { "No host can make that room." };

        LIST_FOREACH(const Quote, quote, hunt->quotes) {
                Error before = why;

                error_format(
                        &why, "%s %s: %s", before.message, quote->host, strempty(quote->answer->detail));
        }
        text_repair_utf8(why.message);
        update(agent, hunt, SEARCH_FAILED, NULL, &(RoomAnswer){ .detail = why.message });
}

static void try_cheapest(Agent *agent, Hunt *hunt) {
        const Quote *best = NULL;

        LIST_FOREACH(const Quote, quote, hunt->quotes)
                if (quote->answer->state == SEARCH_QUOTED && (!best || is_cheaper(quote, best)))
                        best = quote;
        if (best)
                update(agent,
                       hunt,
                       hunt->search->dry_run ? SEARCH_QUOTED : SEARCH_CLEARING,
                       best->host,
                       best->answer);
        else
                give_up(agent, hunt);
        hunt->repeat_usec = 0;
}

int room_hold(Agent *agent,
              const RequestOptions *options,
              const VmSettings *vm,
              const GPtrArray *hosts,
              Answer *answer) {
        int r = add_hunt(agent, options, vm, answer);
        if (r < 0)
                return r;

        /* Free room has no price, so the quotes only keep the order. */
        Hunt *hunt = find_hunt(agent, answer->job_id);
        LIST_FOREACH(const char, host, hosts) {
                Quote *quote = new0(Quote, 1);

                *quote = (Quote){ xstrdup(host), record_new(&room_answer_schema) };
                *quote->answer = (RoomAnswer){ answer->job_id, SEARCH_QUOTED, .gap = (double) host_index };
                g_ptr_array_add(hunt->quotes, quote);
        }
        try_cheapest(agent, hunt);
        return 0;
}

void room_answered(Agent *agent, const char *peer, const RoomAnswer *answer) {
        const char *host = peer ? peer : agent->name;
        Hunt *hunt = find_hunt(agent, answer->id);

        if (!hunt || !isfinite(answer->cost_seconds) || answer->cost_seconds < 0 || !isfinite(answer->gap))
                return;

        if (hunt->search->state == SEARCH_ASKING && !find_quote(hunt, host)) {
                Quote *quote = new0(Quote, 1);

                *quote = (Quote){ xstrdup(host), record_ref(answer) };
                g_ptr_array_add(hunt->quotes, quote);
                reasons_changed(agent);
        } else if (!streq(hunt->search->host, host)) {
                /* The release was lost, or a repeated claim has crossed that host's refusal. */
                if (answer->state == SEARCH_HELD || answer->state == SEARCH_CLEARING)
                        ask(agent, hunt->search, host, ROOM_STEP_RELEASE);
        } else if (hunt->search->state != SEARCH_CLEARING)
                return;
        else if (answer->state == SEARCH_FAILED) {
                record_assign(&find_quote(hunt, host)->answer, answer);
                try_cheapest(agent, hunt);
        } else if (answer->state == SEARCH_HELD || answer->state == SEARCH_CLEARING)
                update(agent, hunt, answer->state, host, answer);
}

static void follow_claim(Agent *agent, Hunt *hunt) {
        _cleanup_record_ RoomSearch *search = record_ref(hunt->search);

        if (reasons_due(agent, hunt->heard_usec + PATIENCE_USEC)) {
                _cleanup_record_ RoomAnswer *silence = record_new(&room_answer_schema);

                *silence =
                        (RoomAnswer){ search->id, SEARCH_FAILED, .detail = xstrdup("It doesn't answer.") };
                ask(agent, search, search->host, ROOM_STEP_RELEASE);
                room_answered(agent, search->host, silence);
        } else if (reasons_due(agent, hunt->repeat_usec)) {
                hunt->repeat_usec = agent->now_usec + REPEAT_USEC;
                (void) reasons_due(agent, hunt->repeat_usec);
                ask(agent, search, search->host, ROOM_STEP_CLAIM);
        }
}

void room_run(Agent *agent) {
        GPtrArray *hunts = agent->reasons->hunts;

        for (guint i = hunts->len; i-- > 0;) {
                Hunt *hunt = hunts->pdata[i];
                const RoomSearch *search = hunt->search;

                if (search->state == SEARCH_ASKING) {
                        if (hunt->quotes->len >= hunt->n_asked ||
                            reasons_due(agent, hunt->heard_usec + QUOTES_USEC))
                                try_cheapest(agent, hunt);
                } else if (search->state == SEARCH_CLEARING)
                        follow_claim(agent, hunt);
                else if (reasons_due(agent,
                                     usec_add(search->ended_usec + KEEP_USEC,
                                              search->state == SEARCH_HELD ? search->hold_usec : 0))) {
                        actions_announce(agent->actions, TOPIC_SEARCH_GONE, NULL, search);
                        g_ptr_array_remove_index(hunts, i);
                }
        }
}
