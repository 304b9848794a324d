/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The reason "make-room": says what clearing room on this host would cost, clears it, and reserves it. */

#include "policy/reasons/make-room.h"

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/summaries.h"
#include "policy/host/annotations.h"
#include "policy/host/room.h"
#include "policy/move/mover.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/eviction.h"
#include "policy/reasons/ops.h"
#include "policy/reasons/room-search.h"
#include "policy/reasons/suspend.h"
#include "policy/rules/limits.h"
#include "policy/rules/rules.h"

/* Of each host that asks, so that none can crowd the others out. */
#define RESERVATIONS_MAX 256
#define HOLD_MAX_USEC USEC_PER_DAY
/* Targets can refuse, so a host plans this many times before it gives up. */
#define PLANS_MAX 3

typedef struct Reservation {
        char *peer; /* NULL for this host */
        RoomRequest request;
        HeldRoom held; /* listed in agent->held_room */
        RoomAnswer answer;
        unsigned plans;
        usec_t until_usec;
} Reservation;

static void reservation_free(void *pointer) {
        Reservation *reservation = pointer;

        free(reservation->peer);
        record_unref(reservation->request.vm);
        free(reservation->request.vm_name);
        free(reservation->answer.detail);
        free(reservation);
}

static GPtrArray *reservations_of(const Agent *agent) {
        return agent->reason_states[REASON_ROOM];
}

static void send_answer(Agent *agent, const char *peer, const RoomAnswer *answer) {
        _cleanup_record_ RoomAnswer *record = record_new(&room_answer_schema);

        *record = *answer;
        record->detail = xstrdup(answer->detail);
        if (peer)
                actions_send(agent->actions, peer, record);
        else
                room_search_answered(agent, NULL, record);
}

static char *describe(const Plan *plan, const EvictionPlan *eviction) {
        GString *text = g_string_new(NULL);

        LIST_FOREACH(const Vm, vm, eviction->moved)
                g_string_append_printf(text,
                                       "%s%s moves to %s.",
                                       text->len > 0 ? " " : "",
                                       vm->life.name,
                                       plan_assigned(plan, vm)->name);
        LIST_FOREACH(const Vm, vm, eviction->suspended)
                g_string_append_printf(text, "%s%s is suspended.", text->len > 0 ? " " : "", vm->life.name);

        char *copy = xstrdup(text->str);
        g_string_free(text, true);
        return copy;
}

static void
carry_out(Agent *agent, const Plan *plan, const EvictionPlan *eviction, const RoomAnswer *answer) {
        _cleanup_free_ PlannedMove *moves = new0(PlannedMove, eviction->moved->len + 1);
        _cleanup_free_ char *explanation =
                xasprintf("Room was asked for, and this is the cheapest way to make it. %s", answer->detail);
        DecisionDraft draft = { REASON_ROOM,
                                TRIGGER_FLEET,
                                .verdict = VERDICT_MOVE,
                                .outcome = "moving",
                                .explanation = explanation,
                                .cost_seconds = answer->cost_seconds };
        _cleanup_record_ Decision *decision = decision_new(agent, &draft);

        LIST_FOREACH(Vm, vm, eviction->moved) {
                Peer *target = plan_assigned(plan, vm);

                decision_add_choice(decision,
                                    vm->life.vm_id,
                                    vm->life.name,
                                    target->name,
                                    forecast_cost_seconds(agent, vm),
                                    NULL);
                moves[vm_index] = (PlannedMove){ vm, { target } };
        }
        decision_record(agent, decision);
        decision_put_in_force(agent, REASON_ROOM, decision);
        mover_propose(agent, REASON_ROOM, decision->id, moves, eviction->moved->len);

        /* Nobody is suspended for room that the moves may yet fail to make: the next plan does that. */
        if (eviction->moved->len == 0)
                LIST_FOREACH(const Vm, vm, eviction->suspended)
                        suspend_preempt(agent, vm);
}

/* What must leave for `more` to fit beside all that is here, booked or held. */
static Resources shortfall(const Agent *agent, Resources more) {
        return resources_sub(resources_add(resources_add(agent->used, agent->booked), more), agent->room);
}

static RoomAnswer refusal(uint64_t id, const char *why) {
        return (RoomAnswer){ id, SEARCH_FAILED, .detail = xstrdup(why) };
}

/* Finds the cheapest way to fit `more`, and with `act` begins it. The caller frees the answer's detail. */
static RoomAnswer quote(Agent *agent, const RoomRequest *request, Resources more, bool act) {
        _cleanup_plan_ Plan *plan = plan_new(agent, REASON_ROOM);
        _cleanup_(eviction_done) EvictionPlan eviction = { 0 };
        Resources wanted = shortfall(agent, more);
        Error why;

        if (targets_check_own_host(agent, &why) != REFUSAL_NONE)
                return refusal(request->id, why.message);
        if (!resources_fit(request->size, agent->room))
                return refusal(request->id, "It is too small.");
        if (!resources_fit(wanted, (Resources){ 0 }) && limits_check_host(agent, &why) != REFUSAL_NONE)
                return refusal(request->id, why.message);
        if (!eviction_find(plan, wanted, request->priority, &eviction))
                return refusal(request->id,
                               "Too few of its VMs can move, or are preemptible at that priority.");

        const Target *own = plan_own_host(plan);
        RoomAnswer answer = {
                .id = request->id,
                .state = act ? SEARCH_CLEARING : SEARCH_QUOTED,
                .cost_seconds = eviction.cost_seconds,
                .moves = eviction.moved->len,
                .suspensions = eviction.suspended->len,
                .gap = resources_load(resources_sub(room_free(agent), more), agent->room) +
                       target_is_closed(own) + 2 * (own->summary->state == HOST_EMPTY),
                .detail = describe(plan, &eviction),
        };
        if (act)
                carry_out(agent, plan, &eviction, &answer);
        return answer;
}

static bool is_for(const Reservation *reservation, const char *vm_name) {
        return !isempty(vm_name) && streq(reservation->request.vm_name, vm_name);
}

/* A VM with a name has one reservation here at most, whichever hosts have asked for it. */
static Reservation *find_reservation(const Agent *agent, const char *peer, const RoomRequest *request) {
        LIST_FOREACH(Reservation, reservation, reservations_of(agent))
                if ((reservation->request.id == request->id && streq(reservation->peer, peer)) ||
                    is_for(reservation, request->vm_name))
                        return reservation;
        return NULL;
}

static bool is_within_limits(const Agent *agent, const char *peer, const RoomRequest *request, Error *why) {
        size_t count = 0;

        LIST_FOREACH(const Reservation, reservation, reservations_of(agent))
                count += streq(reservation->peer, peer) && reservation->held.size.vcpus > 0;
        if (count >= RESERVATIONS_MAX)
                return error_set(why,
                                 false,
                                 "It holds room for %d requests of that host, which is the limit.",
                                 RESERVATIONS_MAX);
        if (record_bytes(request->vm) > VM_SETTINGS_BYTES_MAX)
                return error_set(
                        why, false, "The VM's settings take over %s.", FORMAT_SIZE(VM_SETTINGS_BYTES_MAX));
        if (strlen(strempty(request->vm_name)) > PLACED_NAME_BYTES_MAX)
                return error_set(
                        why, false, "The VM's name is longer than %d bytes.", PLACED_NAME_BYTES_MAX);
        return request->size.vcpus > 0 && request->size.memory_bytes > 0;
}

/* Whoever has reserved or released room plans with that next, so the peers hear of it at once. */
static void recount(Agent *agent) {
        summaries_send_now(agent);
        room_count_bookings(agent);
        agent_wake_reasons(agent);
}

static void add_reservation(Agent *agent, const char *peer, const RoomRequest *request) {
        Reservation *reservation = new0(Reservation, 1);

        *reservation = (Reservation){
                xstrdup(peer), *request, { request->size, request->vm }, { request->id, SEARCH_CLEARING }
        };
        reservation->request.vm = record_ref(request->vm);
        reservation->held.vm_name = reservation->request.vm_name = xstrdup(request->vm_name);
        g_ptr_array_add(reservations_of(agent), reservation);
        g_ptr_array_add(agent->held_room, &reservation->held);
        recount(agent);
}

static void remove_reservation(Agent *agent, Reservation *reservation) {
        GPtrArray *reservations = reservations_of(agent);

        g_ptr_array_remove(agent->held_room, &reservation->held);
        g_ptr_array_remove(reservations, reservation);
        if (reservations->len == 0) {
                mover_cancel(agent, REASON_ROOM, "The room is no longer wanted.");
                decision_put_in_force(agent, REASON_ROOM, NULL);
        }
        recount(agent);
}

/* The asking host went by summaries, and other VMs may have been placed since. */
static bool can_place(const Agent *agent, const RoomRequest *request, Error *why) {
        if (!resources_fit(request->size, room_free(agent)))
                return error_set(why, false, "It no longer has that much room.");
        return rules_check_new_vm(agent, request->vm, NULL, true, why) == REFUSAL_NONE;
}

void make_room_requested(Agent *agent, const char *peer, const RoomRequest *request) {
        Reservation *reservation = find_reservation(agent, peer, request);
        bool possible = targets_check_own_host(agent, NULL) == REFUSAL_NONE &&
                        resources_fit(request->size, agent->room);
        Error why = { "It can hold no room now." };
        RoomAnswer answer;

        /* A VM that is placed again gives its room up and claims it afresh, so its time starts anew. */
        if (request->step == ROOM_STEP_CLAIM && reservation && is_for(reservation, request->vm_name))
                remove_reservation(agent, TAKE_PTR(reservation));

        if (request->step == ROOM_STEP_RELEASE && reservation) {
                reservation->until_usec = 1;
                agent_wake_reasons(agent);
        } else if (request->step == ROOM_STEP_CLAIM && reservation)
                send_answer(agent, peer, &reservation->answer);
        else if (request->step == ROOM_STEP_CLAIM && possible &&
                 is_within_limits(agent, peer, request, &why) &&
                 (!request->vm || can_place(agent, request, &why)))
                add_reservation(agent, peer, request);
        else if (request->step == ROOM_STEP_CLAIM || request->step == ROOM_STEP_QUOTE) {
                answer = request->step == ROOM_STEP_QUOTE ? quote(agent, request, request->size, false)
                                                          : refusal(request->id, why.message);
                send_answer(agent, peer, &answer);
                free(answer.detail);
        }
}

/* Unless one has the VM's name, nothing says which it was meant for. The smallest that holds it is the
 * likeliest. */
static Reservation *reservation_for(const Agent *agent, const Vm *vm) {
        Reservation *best = NULL;

        LIST_FOREACH(Reservation, reservation, reservations_of(agent)) {
                if (reservation->answer.state != SEARCH_HELD)
                        continue;
                if (is_for(reservation, vm->life.name))
                        return reservation;
                if (resources_fit(vm->life.size, reservation->held.size) &&
                    (!reservation->request.vm ||
                     list_equal(reservation->request.vm->affinity, vm->settings->affinity) ||
                     list_length(reservation->request.vm->affinity) == 0) &&
                    (!best || reservation->held.size.memory_bytes < best->held.size.memory_bytes))
                        best = reservation;
        }
        return best;
}

static void take_reserved_room(Agent *agent, const Vm *vm) {
        Reservation *best = reservation_for(agent, vm);

        if (!best || annotations_of(agent, vm->life.vm_id)->suspend_state != SUSPEND_NONE)
                return;

        best->held.size = resources_sub(best->held.size, vm->life.size);
        if (best->request.vm || best->held.size.vcpus == 0 || best->held.size.memory_bytes == 0)
                best->held.size = (Resources){ 0 };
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

static void clear(Agent *agent, Reservation *reservation) {
        RoomAnswer *answer = &reservation->answer;

        if (reservation->request.vm || resources_fit(shortfall(agent, (Resources){ 0 }), (Resources){ 0 })) {
                answer->state = SEARCH_HELD;
                reservation->until_usec =
                        agent->now_usec + MIN(reservation->request.hold_usec, HOLD_MAX_USEC);
        } else if (is_clearing(agent))
                return;
        else {
                RoomAnswer next = reservation->plans++ < PLANS_MAX
                                          ? quote(agent, &reservation->request, (Resources){ 0 }, true)
                                          : refusal(reservation->request.id, "Its VMs didn't make way.");

                /* The first plan tells of the suspensions that a later one carries out. */
                if (reservation->plans == 1 || next.state == SEARCH_FAILED || next.moves > 0) {
                        free(answer->detail);
                        *answer = next;
                } else
                        free(next.detail);
                if (answer->state == SEARCH_FAILED)
                        reservation->until_usec = agent->now_usec;
        }
        send_answer(agent, reservation->peer, answer);
}

static void run(Agent *agent) {
        GPtrArray *reservations = reservations_of(agent);

        for (guint i = 0; i < reservations->len;) {
                Reservation *reservation = reservations->pdata[i];

                if (reservation->answer.state == SEARCH_CLEARING && reservation->until_usec == 0)
                        clear(agent, reservation);
                if (reservation->until_usec == 0 || !agent_reasons_due(agent, reservation->until_usec)) {
                        i++;
                        continue;
                }

                remove_reservation(agent, reservation);
        }
}

static void on_event(Agent *agent, const Event *event) {
        if (event->kind == EVENT_MESSAGE && record_schema(event->record) == &room_request_schema)
                make_room_requested(agent, event->peer, event->record);
}

static void on_notice(Agent *agent, const Notice *notice) {
        if (notice->kind == NOTICE_VM_STARTED)
                take_reserved_room(agent, notice->vm);
}

static void *state_new(_unused_ Agent *agent) {
        return g_ptr_array_new_with_free_func(reservation_free);
}

static void state_free(void *state) {
        g_ptr_array_unref(state);
}

const ReasonOps make_room_ops = { .state_new = state_new,
                                  .state_free = state_free,
                                  .on_event = on_event,
                                  .on_notice = on_notice,
                                  .run = run };
