/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A host's side of a request for room: it names its price, and if it is chosen clears the room and holds it
 * until VMs have been started in it or the time is up. A claim is short, and doesn't outlast a restart. */

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/move/handover.h"
#include "policy/power/power.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* Of each host that asks, so that none can crowd the others out. */
#define CLAIMS_MAX 256
#define HOLD_MAX_USEC USEC_PER_DAY
/* Targets can refuse, so a host plans this many times before it gives up. */
#define PLANS_MAX 3

typedef struct Claim {
        char *peer; /* NULL for this host */
        RoomRequest request;
        Resources left; /* what no VM has taken yet */
        RoomAnswer answer;
        unsigned plans;
        usec_t until_usec;
} Claim;

void claim_free(void *pointer) {
        Claim *claim = pointer;

        free(claim->peer);
        record_unref(claim->request.vm);
        free(claim->answer.detail);
        free(claim);
}

Resources room_held(const Agent *agent) {
        Resources held = { 0 };

        LIST_FOREACH(const Claim, claim, agent->reasons->claims)
                held = resources_add(held, claim->left);
        return held;
}

GPtrArray *room_expected(const Agent *agent) {
        GPtrArray *expected = g_ptr_array_new();

        LIST_FOREACH(const Claim, claim, agent->reasons->claims)
                if (claim->request.vm && claim->left.vcpus > 0)
                        g_ptr_array_add(expected, claim->request.vm);
        return expected;
}

static void send_answer(Agent *agent, const char *peer, const RoomAnswer *answer) {
        _cleanup_record_ RoomAnswer *record = record_new(&room_answer_schema);

        *record = *answer;
        record->detail = xstrdup(answer->detail);
        if (peer)
                actions_send(agent->actions, peer, record);
        else
                room_answered(agent, NULL, record);
}

static char *describe(const Clearance *clearance) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const Vm, vm, clearance->moved)
                g_string_append_printf(text,
                                       "%s%s moves to %s.",
                                       text->len > 0 ? " " : "",
                                       vm->life.name,
                                       vm->heading->name);
        LIST_FOREACH(const Vm, vm, clearance->suspended)
                g_string_append_printf(text, "%s%s is suspended.", text->len > 0 ? " " : "", vm->life.name);

        char *copy = xstrdup(text->str);
        g_string_free(text, true);
        return copy;
}

static void carry_out(Agent *agent, const Clearance *clearance, const RoomAnswer *answer) {
        _cleanup_free_ PlannedMove *proposals = new0(PlannedMove, clearance->moved->len + 1);
        _cleanup_record_ Decision *decision = record_new(&decision_schema);

        *decision = (Decision){
                .reason = REASON_ROOM,
                .time_usec = agent->now_usec,
                .trigger = TRIGGER_FLEET,
                .verdict = VERDICT_MOVE,
                .explanation = xasprintf("Room was asked for, and this is the cheapest way to make it. %s",
                                         answer->detail),
                .cost_seconds = answer->cost_seconds,
                .outcome = xstrdup("moving"),
        };
        LIST_FOREACH(Vm, vm, clearance->moved) {
                Choice *choice = record_new(&choice_schema);

                *choice = (Choice){ xstrdup(vm->life.vm_id),
                                    xstrdup(vm->life.name),
                                    xstrdup(vm->heading->name),
                                    forecast_cost_seconds(agent, vm) };
                list_append(&decision->choices, choice);
                proposals[vm_index] = (PlannedMove){ vm, vm->heading };
        }
        planner_record(agent, decision);
        record_assign(&agent->reasons->decisions[REASON_ROOM], decision);
        mover_propose(agent, REASON_ROOM, decision->id, proposals, clearance->moved->len);

        /* Nobody is suspended for room that the moves may yet fail to make: the next plan does that. */
        if (clearance->moved->len == 0)
                LIST_FOREACH(const Vm, vm, clearance->suspended)
                        slumber_preempt(agent, vm);
}

/* What must leave for `more` to fit beside all that is here, booked or held. */
static Resources shortfall(const Agent *agent, Resources more) {
        return resources_sub(resources_add(resources_add(agent->used, agent->booked), more), agent->room);
}

static RoomAnswer refusal(uint64_t id, const char *why) {
        return (RoomAnswer){ id, SEARCH_FAILED, .detail = xstrdup(why) };
}

/* The caller frees the answer's detail. */
static RoomAnswer plan(Agent *agent, const RoomRequest *request, Resources more, bool act) {
        _cleanup_berths_ Berths berths = berths_of(agent, REASON_ROOM);
        _cleanup_(clearance_done) Clearance clearance = { 0 };
        Resources wanted = shortfall(agent, more);
        Error why;

        if (!agent->host_up || drain_in_maintenance(agent))
                return refusal(request->id,
                               agent->host_up ? "It is in maintenance." : "Its libvirt doesn't answer.");
        if (power_is_leaving(agent))
                return refusal(request->id, "It is going to sleep.");
        if (!resources_fit(request->size, agent->room))
                return refusal(request->id, "It is too small.");
        if (!resources_fit(wanted, (Resources){ 0 }) && mover_ready(agent, &why) != REFUSAL_NONE)
                return refusal(request->id, why.message);
        if (!clearance_find(agent, &berths, wanted, request->priority, &clearance))
                return refusal(request->id,
                               "Too few of its VMs can move, or are preemptible at that priority.");

        HostState state = host_status(agent, NULL).state;
        RoomAnswer answer = {
                .id = request->id,
                .state = act ? SEARCH_CLEARING : SEARCH_QUOTED,
                .cost_seconds = clearance.cost_seconds,
                .moves = clearance.moved->len,
                .suspensions = clearance.suspended->len,
                .gap = resources_load(resources_sub(agent_free_room(agent), more), agent->room) +
                       (state == HOST_CLOSED) + 2 * (state == HOST_EMPTY),
                .detail = describe(&clearance),
        };
        if (act)
                carry_out(agent, &clearance, &answer);
        return answer;
}

static Claim *find_claim(const Agent *agent, const char *peer, uint64_t id) {
        LIST_FOREACH(Claim, claim, agent->reasons->claims)
                if (claim->request.id == id && streq(claim->peer, peer))
                        return claim;
        return NULL;
}

static bool is_within_limits(const Agent *agent, const char *peer, const RoomRequest *request, Error *why) {
        size_t count = 0;

        LIST_FOREACH(const Claim, claim, agent->reasons->claims)
                count += streq(claim->peer, peer);
        if (count >= CLAIMS_MAX)
                return error_set(why,
                                 false,
                                 "It holds room for %d requests of that host, which is the limit.",
                                 CLAIMS_MAX);
        if (record_bytes(request->vm) > VM_SETTINGS_BYTES_MAX)
                return error_set(
                        why, false, "The VM's settings take over %s.", FORMAT_SIZE(VM_SETTINGS_BYTES_MAX));
        return request->size.vcpus > 0 && request->size.memory_bytes > 0;
}

static void recount(Agent *agent) {
        booking_count(agent);
        reasons_changed(agent);
}

static void add_claim(Agent *agent, const char *peer, const RoomRequest *request) {
        Claim *claim = new0(Claim, 1);

        *claim = (Claim){ xstrdup(peer), *request, request->size, { request->id, SEARCH_CLEARING } };
        claim->request.vm = record_ref(request->vm);
        g_ptr_array_add(agent->reasons->claims, claim);
        recount(agent);
}

/* The asking host went by summaries, and other VMs may have been placed since. */
static bool can_place(const Agent *agent, const RoomRequest *request, Error *why) {
        if (!resources_fit(request->size, agent_free_room(agent)))
                return error_set(why, false, "It has no longer that much room.");
        return rules_welcome(agent, request->vm, NULL, true, why) == REFUSAL_NONE;
}

void claim_requested(Agent *agent, const char *peer, const RoomRequest *request) {
        Claim *claim = find_claim(agent, peer, request->id);
        bool possible = agent->host_up && !power_is_leaving(agent) && !drain_in_maintenance(agent) &&
                        resources_fit(request->size, agent->room);
        Error why = { "It can hold no room now." };
        RoomAnswer answer;

        if (request->step == ROOM_STEP_RELEASE && claim) {
                claim->until_usec = 1;
                reasons_changed(agent);
        } else if (request->step == ROOM_STEP_CLAIM && claim)
                send_answer(agent, peer, &claim->answer);
        else if (request->step == ROOM_STEP_CLAIM && possible &&
                 is_within_limits(agent, peer, request, &why) &&
                 (!request->vm || can_place(agent, request, &why)))
                add_claim(agent, peer, request);
        else if (request->step == ROOM_STEP_CLAIM || request->step == ROOM_STEP_QUOTE) {
                answer = request->step == ROOM_STEP_QUOTE ? plan(agent, request, request->size, false)
                                                          : refusal(request->id, why.message);
                send_answer(agent, peer, &answer);
                free(answer.detail);
        }
}

void claims_vm_started(Agent *agent, const Vm *vm) {
        Claim *best = NULL;

        if (annotations_of(agent, vm->life.vm_id)->suspend_state != SUSPEND_NONE)
                return;

        /* Nothing says which claim a VM was meant for. The smallest that holds it is the likeliest. */
        LIST_FOREACH(Claim, claim, agent->reasons->claims)
                if (claim->answer.state == SEARCH_HELD && resources_fit(vm->life.size, claim->left) &&
                    (!claim->request.vm || list_equal(claim->request.vm->affinity, vm->settings->affinity) ||
                     list_length(claim->request.vm->affinity) == 0) &&
                    (!best || claim->left.memory_bytes < best->left.memory_bytes))
                        best = claim;
        if (!best)
                return;

        best->left = resources_sub(best->left, vm->life.size);
        if (best->request.vm || best->left.vcpus == 0 || best->left.memory_bytes == 0)
                best->left = (Resources){ 0 };
        recount(agent);
}

static bool is_clearing(const Agent *agent) {
        LIST_FOREACH(const Move, move, agent->moves)
                if (!move->incoming && move->reason == REASON_ROOM && move_is_open(move))
                        return true;
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations)
                if (entry->annotations->suspend_state == SUSPEND_STOPPING && !entry->error)
                        return true;
        return false;
}

static void clear(Agent *agent, Claim *claim) {
        RoomAnswer *answer = &claim->answer;

        if (claim->request.vm || resources_fit(shortfall(agent, (Resources){ 0 }), (Resources){ 0 })) {
                answer->state = SEARCH_HELD;
                claim->until_usec = agent->now_usec + MIN(claim->request.hold_usec, HOLD_MAX_USEC);
        } else if (is_clearing(agent))
                return;
        else {
                RoomAnswer next = claim->plans++ < PLANS_MAX
                                          ? plan(agent, &claim->request, (Resources){ 0 }, true)
                                          : refusal(claim->request.id, "Its VMs didn't make way.");

                /* The first plan tells of the suspensions that a later one carries out. */
                if (claim->plans == 1 || next.state == SEARCH_FAILED || next.moves > 0) {
                        free(answer->detail);
                        *answer = next;
                } else
                        free(next.detail);
                if (answer->state == SEARCH_FAILED)
                        claim->until_usec = agent->now_usec;
        }
        send_answer(agent, claim->peer, answer);
}

void claims_run(Agent *agent) {
        GPtrArray *claims = agent->reasons->claims;

        for (guint i = 0; i < claims->len;) {
                Claim *claim = claims->pdata[i];

                if (claim->answer.state == SEARCH_CLEARING && claim->until_usec == 0)
                        clear(agent, claim);
                if (claim->until_usec == 0 || !reasons_due(agent, claim->until_usec)) {
                        i++;
                        continue;
                }

                g_ptr_array_remove_index(claims, i);
                if (claims->len == 0) {
                        mover_cancel(agent, REASON_ROOM, "The room is no longer wanted.");
                        reasons_rest(agent, REASON_ROOM);
                }
                recount(agent);
        }
}
