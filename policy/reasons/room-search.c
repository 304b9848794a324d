/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Asks the fleet's hosts for room, and has the cheapest of them clear and hold it. */

#include "policy/reasons/room-search.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/targets.h"
#include "policy/host/room.h"
#include "policy/reasons/make-room.h"

#define QUOTES_USEC (2 * USEC_PER_SEC)
/* A host that says nothing for this long while it clears room is given up. */
#define SILENCE_USEC (30 * USEC_PER_SEC)
#define REPEAT_USEC (2 * USEC_PER_SEC)
#define DEFAULT_HOLD_USEC (10 * USEC_PER_MINUTE)
/* A search that has ended can be read for this long after its room was held. */
#define KEEP_USEC (10 * USEC_PER_MINUTE)
/* At this many, those that have ended are forgotten sooner, once their callers have had time to read them.
 */
#define SEARCHES_MAX 256
#define READ_USEC (5 * USEC_PER_SEC)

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
              TIME_FIELD("EndedUSec", RoomSearch, ended_usec),
              STRING_FIELD("Detail", RoomSearch, detail),
              RECORD_FIELD("VM", RoomSearch, vm, vm_settings_schema),
              STRING_FIELD("VMName", RoomSearch, vm_name));

typedef struct Quote {
        char *host;
        RoomAnswer *answer;
        bool lacks_cpus; /* for one VM that takes all the room */
} Quote;

/* A search, with what is needed to go on with it. */
typedef struct SearchProgress {
        RoomSearch *search;
        GPtrArray *quotes; /* Quote */
        size_t n_asked;
        usec_t heard_usec; /* from the host that clears; at first, when all were asked */
        usec_t repeat_usec;
        NewVmCheck *check; /* of the needs of the VM that is being placed, until the search ends; or NULL */
        bool creates_now; /* the caller creates that VM at once, so one that has room already is its rival */
        NameTurn *turn;   /* for the name of the VM that is being placed; or NULL */
        bool has_turn;
        char *old_holder; /* the host that held room for that name when the search began, or NULL */
        char *rival_host; /* the only one on which the VM may be created, or NULL */
} SearchProgress;

static void quote_free(void *pointer) {
        Quote *quote = pointer;

        free(quote->host);
        record_unref(quote->answer);
        free(quote);
}

static void progress_free(void *pointer) {
        SearchProgress *progress = pointer;

        record_unref(progress->search);
        g_ptr_array_unref(progress->quotes);
        needs_check_free(progress->check);
        name_turn_free(progress->turn);
        free(progress->old_holder);
        free(progress->rival_host);
        free(progress);
}

GPtrArray *room_searches_new(void) {
        return g_ptr_array_new_with_free_func(progress_free);
}

static SearchProgress *find_search(const Agent *agent, uint64_t id) {
        LIST_FOREACH(SearchProgress, progress, agent->room_searches)
                if (progress->search->id == id)
                        return progress;
        return NULL;
}

const RoomSearch *room_search(const Agent *agent, uint64_t id) {
        const SearchProgress *progress = find_search(agent, id);

        return progress ? progress->search : NULL;
}

const RoomSearch *room_search_at(const Agent *agent, size_t index) {
        const GPtrArray *searches = agent->room_searches;

        return index < searches->len ? ((const SearchProgress *) searches->pdata[index])->search : NULL;
}

static void
send_request(Agent *agent, const RoomSearch *search, const char *host, RoomStep step, const char *vm_name) {
        _cleanup_record_ RoomRequest *request = record_new(&room_request_schema);

        *request = (RoomRequest){ search->id,        step,
                                  search->size,      search->priority,
                                  search->hold_usec, record_ref(search->vm),
                                  xstrdup(vm_name) };
        if (streq(host, agent->name))
                make_room_requested(agent, NULL, request);
        else
                actions_send(agent->actions, host, request);
}

/* A late release must not free the room of a later search for the same VM, so it goes by the id alone. */
static void ask(Agent *agent, const RoomSearch *search, const char *host, RoomStep step) {
        send_request(agent, search, host, step, step == ROOM_STEP_CLAIM ? search->vm_name : NULL);
}

static void update(Agent *agent,
                   SearchProgress *progress,
                   SearchState state,
                   const char *host,
                   const RoomAnswer *answer) {
        RoomSearch *search = record_copy(progress->search);

        search->state = state;
        set_string(&search->host, host);
        search->cost_seconds = answer->cost_seconds;
        search->moves = answer->moves;
        search->suspensions = answer->suspensions;
        set_string(&search->detail, answer->detail);
        search->ended_usec = state == SEARCH_ASKING || state == SEARCH_CLEARING ? 0 : agent->now_usec;
        if (search->ended_usec > 0)
                needs_check_free(TAKE_PTR(progress->check));
        /* A search that only follows its rival mustn't keep that host in the peers' minds. */
        if (search->ended_usec > 0 && progress->turn)
                name_turn_end(agent,
                              progress->turn,
                              state == SEARCH_HELD || !progress->rival_host ? search->host : NULL,
                              state == SEARCH_HELD);
        if (!record_equal(search, progress->search))
                actions_announce(agent->actions, TOPIC_SEARCH, NULL, search);
        record_unref(progress->search);
        progress->search = search;
        progress->heard_usec = agent->now_usec;
        agent_wake_reasons(agent);
}

static void forget_search(Agent *agent, guint index) {
        actions_announce(agent->actions, TOPIC_SEARCH_GONE, NULL, room_search_at(agent, index));
        g_ptr_array_remove_index(agent->room_searches, index);
}

/* A new VM's room is freed by its start or in minutes. Other room may need its job in order to be released.
 */
static bool forget_oldest_search(Agent *agent) {
        LIST_FOREACH(const SearchProgress, progress, agent->room_searches) {
                const RoomSearch *search = progress->search;
                bool lasts = search->state == SEARCH_HELD && (!search->vm || search->hold_usec > KEEP_USEC);

                if (search->ended_usec > 0 && agent->now_usec >= usec_add(search->ended_usec + READ_USEC,
                                                                          lasts ? search->hold_usec : 0)) {
                        forget_search(agent, progress_index);
                        return true;
                }
        }
        return false;
}

static int add_search(Agent *agent,
                      const RequestOptions *options,
                      const char *vm_name,
                      const VmSettings *vm,
                      Answer *answer) {
        if (options->size.vcpus == 0 || options->size.memory_bytes == 0)
                return error_set(&answer->error, -EINVAL, "Room needs both vCPUs and memory.");
        if (agent->room_searches->len >= SEARCHES_MAX && !forget_oldest_search(agent))
                return error_set(&answer->error,
                                 -EPERM,
                                 "This host has %d requests for room already; try again in a few minutes.",
                                 SEARCHES_MAX);

        SearchProgress *progress = new0(SearchProgress, 1);
        *progress = (SearchProgress){
                record_new(&search_schema), g_ptr_array_new_with_free_func(quote_free), 1, agent->now_usec
        };
        *progress->search =
                (RoomSearch){ .id = random_u64(&agent->random) | 1,
                              .size = options->size,
                              .priority = options->priority,
                              .dry_run = options->dry_run,
                              .hold_usec = options->for_usec > 0 ? options->for_usec : DEFAULT_HOLD_USEC,
                              .vm = record_ref(vm),
                              .vm_name = xstrdup(vm_name) };
        g_ptr_array_add(agent->room_searches, progress);
        answer->job_id = progress->search->id;
        actions_announce(agent->actions, TOPIC_SEARCH, NULL, progress->search);
        return 0;
}

int room_search_begin(Agent *agent, const RequestOptions *options, Answer *answer) {
        int r = add_search(agent, options, NULL, NULL, answer);
        if (r < 0)
                return r;

        SearchProgress *progress = find_search(agent, answer->job_id);
        LIST_FOREACH(const Peer, peer, agent->peers)
                progress->n_asked += peer->up;
        ask(agent, progress->search, NULL, ROOM_STEP_QUOTE);
        ask(agent, progress->search, agent->name, ROOM_STEP_QUOTE);
        return 0;
}

static void end_search(Agent *agent, SearchProgress *progress, const char *why) {
        if (progress->search->host && progress->search->state != SEARCH_QUOTED)
                ask(agent, progress->search, progress->search->host, ROOM_STEP_RELEASE);
        update(agent, progress, SEARCH_FAILED, NULL, &(RoomAnswer){ .detail = (char *) why });
}

int room_search_release(Agent *agent, uint64_t id, Answer *answer) {
        SearchProgress *progress = find_search(agent, id);

        if (!progress)
                return error_set(
                        &answer->error, -ENOENT, "This host has no request for room %016" PRIx64 ".", id);
        end_search(agent, progress, "The operator released the room.");
        return 0;
}

static Quote *find_quote(const SearchProgress *progress, const char *host) {
        LIST_FOREACH(Quote, quote, progress->quotes)
                if (streq(quote->host, host))
                        return quote;
        return NULL;
}

static bool is_cheaper(const Quote *a, const Quote *b) {
        if (a->answer->suspensions != b->answer->suspensions)
                return a->answer->suspensions < b->answer->suspensions;
        if (a->lacks_cpus != b->lacks_cpus)
                return b->lacks_cpus;
        if (a->answer->cost_seconds != b->answer->cost_seconds)
                return a->answer->cost_seconds < b->answer->cost_seconds;
        return a->answer->gap != b->answer->gap ? a->answer->gap < b->answer->gap
                                                : strcmp(a->host, b->host) < 0;
}

static char *explain_failure(SearchProgress *progress) {
        Error why = { "No host can make that room." };

        LIST_FOREACH(const Quote, quote, progress->quotes)
                if (progress->check)
                        needs_check_note_refusal(progress->check, quote->host, quote->answer->detail);
                else
                        error_format(&why,
                                     "%s %s: %s",
                                     why.message,
                                     quote->host,
                                     strempty(quote->answer->detail));
        return progress->check ? needs_check_explain(progress->check) : xstrdup(why.message);
}

static void give_up(Agent *agent, SearchProgress *progress) {
        bool wants_room =
                !progress->search->dry_run && (!progress->check || needs_check_wants_room(progress->check));
        _cleanup_free_ char *why = explain_failure(progress);

        update(agent, progress, SEARCH_FAILED, NULL, &(RoomAnswer){ .detail = why });
        if (wants_room)
                agent_notify(agent,
                             (Notice){ NOTICE_ROOM_WANTED, .size = progress->search->size, .new_vm = true });
}

static Quote *cheapest_quote(const SearchProgress *progress) {
        Quote *best = NULL;

        LIST_FOREACH(Quote, quote, progress->quotes)
                if (quote->answer->state == SEARCH_QUOTED && (!best || is_cheaper(quote, best)))
                        best = quote;
        return best;
}

/* The room that a host says that it holds for a new VM of that name. */
static PlacedRoom find_listed(const Agent *agent, const char *vm_name) {
        if (isempty(vm_name))
                return (PlacedRoom){ 0 };

        LIST_FOREACH(const HeldRoom, held, agent->held_room)
                if (streq(held->vm_name, vm_name) && held->size.vcpus > 0)
                        return (PlacedRoom){ agent->name, held->size };
        LIST_FOREACH(const Peer, peer, agent->peers)
                LIST_FOREACH(const PlacedVm, placed, profile_of(peer)->placed)
                        if (streq(placed->name, vm_name))
                                return (PlacedRoom){ peer->name, placed->size };
        return (PlacedRoom){ 0 };
}

static void await_check(Agent *agent, SearchProgress *progress, const char *host) {
        if (progress->search->state != SEARCH_ASKING || !streq(progress->search->host, host))
                update(agent, progress, SEARCH_ASKING, host, &(RoomAnswer){ 0 });
}

/* Returns false if that ends the search, since a second host would make a second VM of that name. */
static bool rule_out(Agent *agent, SearchProgress *progress, Quote *quote, Error *why) {
        const RoomSearch *search = progress->search;
        bool holds = !search->dry_run && streq(find_listed(agent, search->vm_name).host, quote->host);

        if (progress->rival_host || (holds && progress->creates_now)) {
                error_format(why,
                             "Another VM called %s is being created on %s, which can't run this one. %s",
                             search->vm_name,
                             quote->host,
                             why->message);
                update(agent, progress, SEARCH_FAILED, NULL, &(RoomAnswer){ .detail = why->message });
                return false;
        }
        if (holds)
                send_request(agent, search, quote->host, ROOM_STEP_RELEASE, search->vm_name);
        quote->answer->state = SEARCH_FAILED;
        set_string(&quote->answer->detail, why->message);
        return true;
}

/* Rules hosts out until the cheapest has what the VM needs, or none is left. Returns false if the search
 * must wait for a host's findings, or has ended. */
static bool check_cheapest(Agent *agent, SearchProgress *progress) {
        const char *host = progress->search->host;
        HostVerdict verdict;
        Error why;

        for (Quote *best; (best = cheapest_quote(progress));) {
                verdict = needs_check_judge(agent, progress->check, best->host, &why);
                if (verdict == HOST_VERDICT_FIT)
                        return true;
                if (verdict == HOST_VERDICT_PENDING) {
                        await_check(agent, progress, best->host);
                        return false;
                }
                if (verdict == HOST_VERDICT_LAST_RESORT)
                        best->answer->gap += progress->quotes->len;
                else if (!rule_out(agent, progress, best, &why))
                        return false;
        }

        verdict = needs_check_fall_back(agent, progress->check, &host);
        if (verdict == HOST_VERDICT_PENDING)
                await_check(agent, progress, host);
        else if (verdict == HOST_VERDICT_FIT) {
                _cleanup_free_ char *detail = explain_failure(progress);

                update(agent, progress, SEARCH_QUOTED, host, &(RoomAnswer){ .detail = detail });
        }
        return verdict == HOST_VERDICT_UNFIT;
}

/* Whoever creates a VM goes where its rival has gone, so that libvirt there lets only one of them through.
 * Any other caller prefers the host that has just been chosen, or else takes its room away. */
static void follow_earlier_turn(Agent *agent, SearchProgress *progress) {
        const char *vm_host = name_turn_vm_host(progress->turn),
                   *placed = name_turn_placed_host(progress->turn);
        Quote *quote = placed ? find_quote(progress, placed) : NULL;

        if (progress->creates_now && (vm_host || placed)) {
                set_string(&progress->rival_host, vm_host ? vm_host : placed);
                LIST_FOREACH(Quote, other, progress->quotes)
                        if (vm_host || other != quote)
                                other->answer->state = SEARCH_FAILED;
                return;
        }

        if (quote && !streq(placed, progress->old_holder))
                quote->answer->gap = -1;

        const Quote *best = cheapest_quote(progress);
        const char *holder = placed ? placed : progress->old_holder;
        if (holder && !(best && streq(best->host, holder)))
                send_request(agent, progress->search, holder, ROOM_STEP_RELEASE, progress->search->vm_name);
}

/* Returns false if the search must wait, or has ended. */
static bool take_turn(Agent *agent, SearchProgress *progress) {
        NameTurnState state = name_turn_run(agent, progress->turn);
        const Quote *best = cheapest_quote(progress);

        if (state == NAME_TURN_WAITING)
                await_check(agent, progress, best ? best->host : NULL);
        if (state == NAME_TURN_MISSED)
                end_search(agent, progress, "Another host is still placing a VM of that name. Try again.");
        if (state != NAME_TURN_BEGUN)
                return false;

        if (!progress->has_turn)
                follow_earlier_turn(agent, progress);
        progress->has_turn = true;
        if (!progress->rival_host || cheapest_quote(progress))
                return true;

        _cleanup_free_ char *detail = xasprintf(
                "A VM of that name or UUID is on %s, or is being created there.", progress->rival_host);
        update(agent, progress, SEARCH_QUOTED, progress->rival_host, &(RoomAnswer){ .detail = detail });
        return false;
}

static void try_cheapest(Agent *agent, SearchProgress *progress) {
        if (progress->turn && !take_turn(agent, progress))
                return;
        if (progress->check && !check_cheapest(agent, progress))
                return;

        const Quote *best = cheapest_quote(progress);
        if (best)
                update(agent,
                       progress,
                       progress->search->dry_run ? SEARCH_QUOTED : SEARCH_CLEARING,
                       best->host,
                       best->answer);
        else
                give_up(agent, progress);
        progress->repeat_usec = 0;
}

/* This host's search for a VM of that name, while it checks a host, or claims or holds room. */
static SearchProgress *find_placing(const Agent *agent, const char *vm_name) {
        LIST_FOREACH(SearchProgress, progress, agent->room_searches) {
                const RoomSearch *search = progress->search;

                if (!isempty(vm_name) && streq(search->vm_name, vm_name) &&
                    ((search->ended_usec == 0 && search->host && !search->dry_run) ||
                     (search->state == SEARCH_HELD &&
                      agent->now_usec < usec_add(search->ended_usec, search->hold_usec))))
                        return progress;
        }
        return NULL;
}

PlacedRoom room_search_find_placed(const Agent *agent, const char *vm_name) {
        PlacedRoom listed = find_listed(agent, vm_name);
        if (listed.host)
                return listed;

        /* A host that has only just been asked, or is of the first release, lists nothing. */
        const SearchProgress *progress = find_placing(agent, vm_name);
        const Peer *peer = progress ? agent_peer(agent, progress->search->host) : NULL;
        return progress ? (PlacedRoom){ peer ? peer->name : agent->name, progress->search->size }
                        : (PlacedRoom){ 0 };
}

/* Has the search begin again, with no quotes. */
static void renew(SearchProgress *progress, usec_t hold_usec) {
        RoomSearch *search = record_copy(progress->search);

        search->hold_usec = hold_usec;
        record_unref(progress->search);
        progress->search = search;
        g_ptr_array_set_size(progress->quotes, 0);
}

/* A search that begins again gives up a turn that it still has. How an earlier one ended stays true. */
static void await_new_turn(Agent *agent, SearchProgress *progress, const char *vm_id, const char *holder) {
        if (progress->turn && progress->search->ended_usec == 0)
                name_turn_end(agent, progress->turn, NULL, false);
        name_turn_free(progress->turn);
        progress->turn = name_turn_new(agent, progress->search->vm_name, vm_id);
        progress->has_turn = false;
        set_string(&progress->old_holder, holder);
        set_string(&progress->rival_host, NULL);
}

int room_search_reserve(Agent *agent,
                        const RequestOptions *options,
                        const char *vm_name,
                        const char *vm_id,
                        const VmSettings *vm,
                        const GPtrArray *hosts,
                        NewVmCheck *check,
                        Answer *answer) {
        const char *first = hosts->len > 0 ? hosts->pdata[0] : NULL,
                   *holder = room_search_find_placed(agent, vm_name).host;
        SearchProgress *before = options->dry_run ? NULL : find_placing(agent, vm_name), *progress = before;

        if (before && streq(before->search->host, first) && record_equal(before->search->vm, vm) &&
            resources_equal(before->search->size, options->size)) {
                renew(before, options->for_usec);
                answer->job_id = before->search->id;
        } else {
                int r = add_search(agent, options, vm_name, vm, answer);
                if (r < 0) {
                        needs_check_free(check);
                        return r;
                }

                progress = find_search(agent, answer->job_id);
                before = options->dry_run ? NULL : find_placing(agent, vm_name); /* it may be forgotten */
                if (before)
                        end_search(agent, before, "The VM was placed again.");
        }

        needs_check_free(progress->check);
        progress->check = check;
        progress->creates_now = options->creates_now;
        if (!options->dry_run)
                await_new_turn(agent, progress, vm_id, holder);

        /* Free room has no price, so the quotes only keep the order. */
        LIST_FOREACH(const char, host, hosts) {
                Quote *quote = new0(Quote, 1);

                *quote = (Quote){ xstrdup(host), record_new(&room_answer_schema) };
                *quote->answer = (RoomAnswer){ answer->job_id, SEARCH_QUOTED, .gap = (double) host_index };
                g_ptr_array_add(progress->quotes, quote);
        }
        try_cheapest(agent, progress);
        return 0;
}

static bool lacks_cpus(const Agent *agent, const char *peer_name, Resources size) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        const Peer *peer = peer_name ? agent_peer(agent, peer_name) : NULL;
        const Target *target = peer ? plan_target(plan, peer) : plan_own_host(plan);

        return target && target_lacks_cpus(target, size.vcpus);
}

void room_search_answered(Agent *agent, const char *peer, const RoomAnswer *answer) {
        const char *host = peer ? peer : agent->name;
        SearchProgress *progress = find_search(agent, answer->id);

        if (!progress || !isfinite(answer->cost_seconds) || answer->cost_seconds < 0 ||
            !isfinite(answer->gap))
                return;

        if (progress->search->state == SEARCH_ASKING && !progress->search->vm &&
            !find_quote(progress, host)) {
                Quote *quote = new0(Quote, 1);

                *quote = (Quote){ xstrdup(host),
                                  record_ref(answer),
                                  lacks_cpus(agent, peer, progress->search->size) };
                g_ptr_array_add(progress->quotes, quote);
                agent_wake_reasons(agent);
        } else if (!streq(progress->search->host, host)) {
                /* The release was lost, or a repeated claim has crossed that host's refusal. */
                if (answer->state == SEARCH_HELD || answer->state == SEARCH_CLEARING)
                        ask(agent, progress->search, host, ROOM_STEP_RELEASE);
        } else if (progress->search->state != SEARCH_CLEARING)
                return;
        else if (answer->state == SEARCH_FAILED) {
                record_assign(&find_quote(progress, host)->answer, answer);
                try_cheapest(agent, progress);
        } else if (answer->state == SEARCH_HELD || answer->state == SEARCH_CLEARING)
                update(agent, progress, answer->state, host, answer);
}

void room_search_turn_answered(Agent *agent, const char *peer, const NameTurnAnswer *answer) {
        LIST_FOREACH(const SearchProgress, progress, agent->room_searches)
                if (progress->turn)
                        name_turn_answered(agent, progress->turn, peer, answer);
}

static void follow_claim(Agent *agent, SearchProgress *progress) {
        _cleanup_record_ RoomSearch *search = record_ref(progress->search);

        if (progress->turn)
                (void) name_turn_run(agent, progress->turn);
        if (agent_reasons_due(agent, progress->heard_usec + SILENCE_USEC)) {
                _cleanup_record_ RoomAnswer *silence = record_new(&room_answer_schema);

                *silence =
                        (RoomAnswer){ search->id, SEARCH_FAILED, .detail = xstrdup("It doesn't answer.") };
                ask(agent, search, search->host, ROOM_STEP_RELEASE);
                room_search_answered(agent, search->host, silence);
        } else if (agent_reasons_due(agent, progress->repeat_usec)) {
                progress->repeat_usec = agent->now_usec + REPEAT_USEC;
                (void) agent_reasons_due(agent, progress->repeat_usec);
                ask(agent, search, search->host, ROOM_STEP_CLAIM);
        }
}

void room_searches_run(Agent *agent) {
        GPtrArray *searches = agent->room_searches;

        for (guint i = searches->len; i-- > 0;) {
                SearchProgress *progress = searches->pdata[i];
                const RoomSearch *search = progress->search;

                if (search->state == SEARCH_ASKING) {
                        if (search->vm || progress->quotes->len >= progress->n_asked ||
                            agent_reasons_due(agent, progress->heard_usec + QUOTES_USEC))
                                try_cheapest(agent, progress);
                } else if (search->state == SEARCH_CLEARING)
                        follow_claim(agent, progress);
                else if (agent_reasons_due(agent,
                                           usec_add(search->ended_usec + KEEP_USEC,
                                                    search->state == SEARCH_HELD ? search->hold_usec : 0)))
                        forget_search(agent, i);
        }
}
