/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Carries a drain out, keeps the host in maintenance afterwards, and sends VMs back to a host that has left
 * it. */

#include <errno.h>

#include "base/alloc.h"
#include "policy/fleet/profile.h"
#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/move/handover.h"
#include "policy/move/slots.h"
#include "policy/power/power.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* Moves are inspected and booked while others transfer, this many for each slot, so that no slot stands
 * idle. */
#define MOVES_PER_SLOT 3

/* A drain is replanned this often while it waits for a deadline, and while a VM is due but can't go. */
#define REPLAN_USEC USEC_PER_MINUTE
#define RETRY_USEC (2 * USEC_PER_SEC)

/* A refusal that should pass by itself blocks a drain only when it has outlasted its first retry, and peers'
 * next summaries. */
#define BLOCKED_AFTER_USEC (15 * USEC_PER_SEC)

/* A move that waits this long for a crowded target's slot looks for another. */
#define QUEUE_PATIENCE_USEC (10 * USEC_PER_SEC)

#define RECALL_USEC USEC_PER_HOUR
/* The record of what has happened stays bounded on a host where VMs keep being started. */
#define STEPS_MAX 4096

DEFINE_NAMES(drain_state_names,
             [DRAIN_NONE] = "none",
             [DRAIN_RUNNING] = "running",
             [DRAIN_BLOCKED] = "blocked",
             [DRAIN_DONE] = "done",
             [DRAIN_CANCELLED] = "cancelled");

DEFINE_NAMES(fate_names,
             [FATE_MOVE] = "move",
             [FATE_END] = "end",
             [FATE_MOVING] = "moving",
             [FATE_BLOCKED] = "blocked",
             [FATE_DORMANT] = "dormant",
             [FATE_MOVED] = "moved",
             [FATE_ENDED] = "ended");

DEFINE_SCHEMA(drain_step_schema,
              DrainStep,
              STRING_FIELD("VMId", DrainStep, vm_id),
              STRING_FIELD("VMName", DrainStep, vm_name),
              ENUM_FIELD("Fate", DrainStep, fate, fate_names),
              STRING_FIELD("Target", DrainStep, target),
              U64_FIELD("StartUSec", DrainStep, start_usec),
              U64_FIELD("DurationUSec", DrainStep, duration_usec),
              DOUBLE_FIELD("EndChance", DrainStep, end_chance),
              ENUM_FIELD("Refusal", DrainStep, refusal, refusal_names),
              STRING_FIELD("Detail", DrainStep, detail));

DEFINE_SCHEMA(drain_schema,
              Drain,
              U64_FIELD("Id", Drain, id),
              ENUM_FIELD("State", Drain, state, drain_state_names),
              BOOL_FIELD("Maintenance", Drain, maintenance),
              BOOL_FIELD("DormantToo", Drain, dormant_too),
              U64_FIELD("StartedUSec", Drain, started_usec),
              U64_FIELD("DeadlineUSec", Drain, deadline_usec),
              U64_FIELD("DoneUSec", Drain, done_usec),
              U64_FIELD("RecallUSec", Drain, recall_usec),
              LIST_FIELD("Steps", Drain, steps, drain_step_schema));

const Drain *drain_stored(const Agent *agent) {
        return agent->reasons->drain;
}

bool drain_in_maintenance(const Agent *agent) {
        return agent->reasons->drain->maintenance;
}

bool drain_is_running(const Agent *agent) {
        return agent->reasons->drain->state == DRAIN_RUNNING ||
               agent->reasons->drain->state == DRAIN_BLOCKED;
}

bool drain_is_recalling(const Agent *agent) {
        return agent->reasons->drain->recall_usec > agent->now_usec;
}

Backlog drain_backlog(const Agent *agent) {
        return agent->reasons->backlog;
}

/* Takes over the reference. */
static void store(Agent *agent, Drain *drain) {
        _cleanup_record_ Drain *old = agent->reasons->drain;
        bool turned =
                drain->id != old->id || drain->state != old->state || drain->maintenance != old->maintenance;

        agent->reasons->drain = drain;
        actions_store(agent->actions, TABLE_DRAIN, "drain", drain, false, 0);
        actions_announce(agent->actions, TOPIC_DRAIN, NULL, turned ? drain : NULL);
}

static void enter(Agent *agent, DrainState state) {
        if (agent->reasons->drain->state == state)
                return;

        Drain *drain = record_copy(agent->reasons->drain);
        drain->state = state;
        drain->done_usec = state == DRAIN_DONE ? agent->now_usec : 0;
        store(agent, drain);
}

void drain_note(Agent *agent, const DrainStep *past) {
        Drain *drain = record_copy(agent->reasons->drain);
        DrainStep *step = record_new(&drain_step_schema);

        *step = (DrainStep){
                xstrdup(past->vm_id),           xstrdup(past->vm_name), past->fate,
                xstrdup(past->target),          agent->now_usec,        .refusal = past->refusal,
                .detail = xstrdup(past->detail)
        };
        list_append(&drain->steps, step);
        if (drain->steps->len > STEPS_MAX)
                g_ptr_array_remove_index(drain->steps, 0);
        store(agent, drain);
}

/* --- The operator --- */

static void record_decision(Agent *agent, Drain *drain) {
        _cleanup_record_ Drain *plan = record_copy(drain);
        _cleanup_record_ Decision *decision = record_new(&decision_schema);

        *decision = (Decision){
                .reason = REASON_DRAIN,
                .time_usec = agent->now_usec,
                .trigger = TRIGGER_SETTINGS,
                .verdict = VERDICT_MOVE,
                .explanation = drain->deadline_usec > 0
                                       ? xasprintf("The operator drains this host within %s.",
                                                   FORMAT_DURATION(drain->deadline_usec - agent->now_usec))
                                       : xstrdup("The operator drains this host now."),
                .outcome = xstrdup("draining"),
        };
        list_clear(&plan->steps);
        drain_plan(agent, agent->now_usec, plan);
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);
                Choice *choice = record_new(&choice_schema);

                *choice = (Choice){ xstrdup(step->vm_id),
                                    xstrdup(step->vm_name),
                                    xstrdup(step->target),
                                    vm && step->target ? forecast_cost_seconds(agent, vm) : 0,
                                    xstrdup(step->detail) };
                decision->cost_seconds += choice->cost_seconds;
                list_append(&decision->choices, choice);
        }
        planner_record(agent, decision);
        drain->id = decision->id;
}

int drain_begin(Agent *agent, const RequestOptions *options, Answer *answer) {
        Drain *drain = record_new(&drain_schema);

        if (agent->store_error) {
                record_unref(drain);
                (void) mover_ready(agent, &answer->error);
                return -EPERM;
        }

        /* The operator may have mended what was refused before. */
        LIST_FOREACH(Vm, vm, agent->vms)
                backoff_forget(vm, NULL);
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations)
                set_string(&entry->error, NULL);
        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (reason_is_automatic(reason))
                        mover_cancel(agent, reason, "The host is being drained.");

        *drain = (Drain){
                .state = DRAIN_RUNNING,
                .maintenance = true,
                .dormant_too = options->dormant_too,
                .started_usec = agent->now_usec,
                .deadline_usec = options->for_usec > 0 ? usec_add(agent->now_usec, options->for_usec) : 0,
                .steps = drain_in_maintenance(agent) ? list_copy(agent->reasons->drain->steps) : NULL,
        };
        record_decision(agent, drain);
        answer->job_id = drain->id;
        store(agent, drain);

        agent->reasons->stuck_usec = 0;
        reasons_changed(agent);
        planner_changed(agent, TRIGGER_SETTINGS, NULL);
        return 0;
}

int drain_end(Agent *agent, const RequestOptions *options, Answer *answer) {
        Drain *drain = record_copy(agent->reasons->drain);

        if (drain_is_running(agent)) {
                drain->state = DRAIN_CANCELLED;
                drain->done_usec = agent->now_usec;
        }
        drain->maintenance = false;
        drain->recall_usec = options->recall ? agent->now_usec + RECALL_USEC : 0;
        answer->job_id = drain->id;
        store(agent, drain);

        mover_cancel(agent, REASON_DRAIN, "The operator cancelled the drain.");
        reasons_changed(agent);
        planner_changed(agent, TRIGGER_SETTINGS, NULL);
        return 0;
}

/* --- Draining --- */

static bool is_open_drain_move(const Move *move) {
        return !move->incoming && move->reason == REASON_DRAIN && move->state != MOVE_DONE;
}

/* The plan's target goes first, since it was chosen with all the VMs in mind. */
static size_t start(Agent *agent, Vm *vm, const char *planned) {
        _cleanup_berths_ Berths berths = berths_of(agent, REASON_DRAIN);
        _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);
        Peer *ranked[ALTERNATES_MAX + 2], *targets[ALTERNATES_MAX + 2] = { agent_peer(agent, planned) };
        size_t count = 1;

        if (berths_rank(&berths, party, ranked, NULL) != REFUSAL_NONE)
                return 0;
        for (Peer **alternate = ranked; *alternate && count <= ALTERNATES_MAX && !vm->settings->copy_disks;
             alternate++)
                if (*alternate != targets[0])
                        targets[count++] = *alternate;

        (void) reasons_propose(agent, REASON_DRAIN, agent->reasons->drain->id, party, targets);
        return party->len;
}

static size_t take_step(Agent *agent, const DrainStep *step) {
        Vm *vm = agent_vm(agent, step->vm_id);

        if (vm)
                return vm->move ? 0 : start(agent, vm, step->target);
        if (mover_ready(agent, NULL) == REFUSAL_NONE)
                slumber_rouse(agent, agent_dormant(agent, step->vm_id));
        return annotations_of(agent, step->vm_id)->suspend_state == SUSPEND_STARTED_PAUSED;
}

/* Gives a move that queues at a crowded target to one that isn't. */
static void leave_queues(Agent *agent) {
        LIST_FOREACH(Move, move, agent->moves) {
                if (!is_open_drain_move(move) || move->state != MOVE_STARTING || move->progress->cancelled ||
                    agent->now_usec < move->progress->entered_usec + QUEUE_PATIENCE_USEC)
                        continue;

                Vm *vm = agent_vm(agent, move->vm_id);
                if (!vm || list_length(vm->settings->affinity) > 0)
                        continue;

                _cleanup_berths_ Berths berths = berths_of(agent, REASON_DRAIN);
                _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);
                Peer *targets[ALTERNATES_MAX + 2];

                vm->move = NULL;
                (void) berths_rank(&berths, party, targets, NULL);
                vm->move = move;
                if (targets[0] && !profile_of(targets[0])->crowded && !streq(targets[0]->name, move->peer) &&
                    profile_of(agent_peer(agent, move->peer))->crowded)
                        source_cancel(agent, move, "Another target has a free slot.");
        }
}

/* What keeps a drain from being done. */
typedef struct Remainder {
        size_t open;    /* moves and rousings */
        size_t waiting; /* for their time, or for a slot */
        size_t blocked;
        bool passing; /* some of those may be freed at any moment */
} Remainder;

static void count_blocked(Agent *agent, const DrainStep *step, Remainder *remainder) {
        bool due = step->start_usec <= agent->now_usec;

        /* Until its time has come, a VM may yet end or be freed. */
        remainder->waiting += !due;
        remainder->blocked += due;
        remainder->passing |= refusal_is_passing(step->refusal);
        if (agent_vm(agent, step->vm_id) &&
            (!refusal_is_passing(step->refusal) || agent->reasons->drain->state == DRAIN_BLOCKED))
                slumber_give_up(agent, step->vm_id, step->detail);
}

static Remainder follow(Agent *agent, const Drain *plan) {
        Reasons *reasons = agent->reasons;
        Remainder remainder = { 0 };

        LIST_FOREACH(const Move, move, agent->moves)
                remainder.open += move_is_open(move) && !move->offer->trial && !move->unsettled;

        reasons->backlog = (Backlog){ .margin = slots_margin(agent->mover) };
        reasons->drain_due_usec = agent->now_usec + REPLAN_USEC;
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                bool due = step->start_usec <= agent->now_usec;

                if (step->fate == FATE_DORMANT)
                        continue;
                reasons->drain_due_usec =
                        MIN(reasons->drain_due_usec, due ? agent->now_usec + RETRY_USEC : step->start_usec);
                if (step->fate == FATE_BLOCKED) {
                        count_blocked(agent, step, &remainder);
                        continue;
                }

                reasons->backlog.moves++;
                reasons->backlog.work_usec = usec_add(reasons->backlog.work_usec, step->duration_usec);
                remainder.waiting++;
                if (step->fate != FATE_MOVING &&
                    remainder.open < (size_t) MOVES_PER_SLOT * agent->settings->slots &&
                    (due || annotations_of(agent, step->vm_id)->suspend_state == SUSPEND_STARTED_PAUSED))
                        remainder.open += take_step(agent, step);
        }
        return remainder;
}

/* Whether a VM has stopped in one of this drain's moves. The host may be empty, but the drain hasn't
 * succeeded, until the operator has seen that and asked again. */
static bool has_lost_a_vm(const Drain *drain) {
        LIST_FOREACH(const DrainStep, step, drain->steps)
                if (step->fate == FATE_ENDED && step->refusal == REFUSAL_FAILED &&
                    step->start_usec >= drain->started_usec)
                        return true;
        return false;
}

static DrainState state_of(Agent *agent, const Remainder *remainder) {
        Reasons *reasons = agent->reasons;

        /* A VM that has just stopped may not be listed as dormant yet. */
        bool unlisted = reasons->drain->dormant_too && agent->now_usec < reasons->stopped_usec + RETRY_USEC;
        if (unlisted)
                reasons->drain_due_usec = MIN(reasons->drain_due_usec, reasons->stopped_usec + RETRY_USEC);

        if (remainder->open > 0 || remainder->waiting > 0 || unlisted) {
                reasons->stuck_usec = 0;
                return DRAIN_RUNNING;
        }

        /* A saved or restarted VM is in no list while its move is stuck. */
        bool unsettled = false;
        LIST_FOREACH(const Move, move, agent->moves)
                unsettled |= move->unsettled;
        if (remainder->blocked == 0 && !unsettled)
                return has_lost_a_vm(reasons->drain) ? DRAIN_BLOCKED : DRAIN_DONE;

        if (reasons->stuck_usec == 0)
                reasons->stuck_usec = agent->now_usec;
        return remainder->passing && agent->now_usec < reasons->stuck_usec + BLOCKED_AFTER_USEC +
                                                               planner_pace_usec(agent)
                       ? DRAIN_RUNNING
                       : DRAIN_BLOCKED;
}

static bool all_are_back(const Agent *agent) {
        LIST_FOREACH(const DrainStep, step, agent->reasons->drain->steps)
                if (step->fate == FATE_MOVED && !agent_vm(agent, step->vm_id))
                        return false;
        return true;
}

static void want_room(Agent *agent, const Drain *plan) {
        LIST_FOREACH(const DrainStep, step, plan->steps) {
                const Vm *vm = agent_vm(agent, step->vm_id);

                if (vm && step->fate == FATE_BLOCKED && step->refusal == REFUSAL_NO_ROOM)
                        power_want(agent, vm->life.size);
        }
}

void drain_run(Agent *agent) {
        Reasons *reasons = agent->reasons;

        if (reasons->drain->recall_usec > 0 &&
            (reasons_due(agent, reasons->drain->recall_usec) || all_are_back(agent))) {
                Drain *drain = record_copy(reasons->drain);

                drain->recall_usec = 0;
                store(agent, drain);
        }
        if (!drain_is_running(agent) || !reasons_due(agent, reasons->drain_due_usec))
                return;

        _cleanup_record_ Drain *plan = record_copy(reasons->drain);
        list_clear(&plan->steps);
        drain_plan(agent, agent->now_usec, plan);

        Remainder remainder = follow(agent, plan);
        want_room(agent, plan);
        leave_queues(agent);
        enter(agent, state_of(agent, &remainder));
        if (remainder.open > 0 && reasons->drain_due_usec > 0)
                reasons->drain_due_usec = MIN(reasons->drain_due_usec, agent->now_usec + RETRY_USEC);
        (void) reasons_due(agent, reasons->drain_due_usec);
}

/* --- Sending VMs back --- */

static void send_home(Agent *agent, Vm *vm, const Peer *home) {
        _cleanup_berths_ Berths berths = berths_of(agent, REASON_RETURN);
        _cleanup_list_ GPtrArray *party = rules_party(agent, vm, false);

        BERTH_FOREACH(berth, &berths)
                if (berth->peer == home && berths_admit(&berths, berth, party, NULL) == REFUSAL_NONE)
                        (void) reasons_propose(
                                agent, REASON_RETURN, 0, party, (Peer *[]){ berth->peer, NULL });
}

void recall_run(Agent *agent) {
        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations) {
                const Peer *home =
                        entry->annotations->home ? agent_peer(agent, entry->annotations->home) : NULL;
                Vm *vm = home && profile_of(home)->recalling ? agent_vm(agent, entry->annotations->vm_id)
                                                             : NULL;

                if (!vm)
                        continue;
                (void) reasons_due(agent, agent->now_usec + RETRY_USEC);
                if (!vm->move && mover_ready(agent, NULL) == REFUSAL_NONE &&
                    mover_outgoing(agent) < (size_t) MOVES_PER_SLOT * agent->settings->slots)
                        send_home(agent, vm, home);
        }
}
