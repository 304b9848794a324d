/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Journals a move's states, starts its tasks, and keeps its timers. */

#include "policy/move/handover.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/move/copied-disks.h"
#include "policy/move/downtime.h"
#include "policy/move/leftovers.h"
#include "policy/move/mover-callbacks.h"
#include "policy/move/mover.h"
#include "policy/move/source-commit.h"
#include "policy/move/source-rollback.h"
#include "policy/move/source.h"
#include "policy/move/target-adopt.h"
#include "policy/move/target-copy.h"
#include "policy/move/target.h"
#include "policy/rules/estimate.h"
#include "policy/rules/preflight.h"

/* The pause before a task, a message or a write is repeated. Where it grows, it doubles up to eight times
 * this, which stays well within a lease. */
#define REPEAT_USEC USEC_PER_SEC
#define DOUBLINGS_MAX 3

void handover_add(Agent *agent, Move *move) {
        move->progress = new0(MoveProgress, 1);
        move->progress->entered_usec = move->progress->heard_usec = agent->now_usec;
        move->progress->link_usec = agent->now_usec;
        g_ptr_array_add(agent->moves, move);
        agent->mover_wake_usec = 0;
}

void move_free(void *pointer) {
        Move *move = pointer;

        record_unref(move->progress->info);
        record_unref(move->progress->edited);
        record_unref(move->progress->sent_edits);
        list_clear(&move->progress->probed);
        free(move->progress->task_error);
        free(move->progress->cause);
        free(move->progress->write_error);
        free(TAKE_PTR(move->progress));
        record_unref(move);
}

static void write_move(Agent *agent, Move *move, bool announce) {
        _cleanup_record_ Move *copy = record_copy(move);
        MoveProgress *progress = move->progress;
        char key[17];

        copy->progress = NULL;
        if (announce)
                actions_announce(agent->actions, TOPIC_MOVE, NULL, copy);
        if (move_is_trial(move))
                return;

        (void) snprintf(key, sizeof key, "%016" PRIx64, move->id);
        progress->token = ++agent->last_token;
        move->durable = false;
        actions_store(agent->actions, TABLE_MOVES, key, copy, false, progress->token);
}

void handover_persist(Agent *agent, Move *move) {
        write_move(agent, move, false);
}

void handover_stored(Agent *agent, uint64_t token, const char *error) {
        LIST_FOREACH(Move, move, agent->moves) {
                MoveProgress *progress = move->progress;

                if (token == 0 || progress->token != token)
                        continue;
                progress->token = 0;
                move->durable = !error;
                progress->rewrite_usec = agent->now_usec + REPEAT_USEC;
                set_string(&progress->write_error, error);
                if (move->state == MOVE_DONE)
                        agent_wake_reasons(agent);
                agent->mover_wake_usec = 0;
        }
}

void handover_settle(Move *move) {
        if (move->unsettled)
                set_string(&move->detail, move->progress->cause);
        move->unsettled = false;
}

void handover_enter(Agent *agent, Move *move, MoveState state) {
        MoveProgress *progress = move->progress;

        memset(progress, 0, offsetof(MoveProgress, copy) + sizeof progress->copy);
        progress->entered_usec = agent->now_usec;
        progress->stale = progress->running;
        set_string(&progress->task_error, NULL);

        handover_settle(move);
        move->state = state;
        agent->mover_wake_usec = 0;
        write_move(agent, move, true);
}

static void _printf_(2, 0) set_detail(Move *move, const char *format, va_list arguments) {
        Error text;

        (void) vsnprintf(text.message, sizeof text.message, format, arguments);
        text_repair_utf8(text.message);
        set_string(&move->detail, text.message);
}

void handover_explain(Move *move, Refusal refusal, const char *format, ...) {
        va_list arguments;

        move->unsettled = false;
        move->refusal = refusal;
        va_start(arguments, format);
        set_detail(move, format, arguments);
        va_end(arguments);
}

void handover_unsettle(Agent *agent, Move *move, const char *format, ...) {
        va_list arguments;

        if (move->unsettled)
                return;

        move->unsettled = true;
        set_string(&move->progress->cause, move->detail);
        va_start(arguments, format);
        set_detail(move, format, arguments);
        va_end(arguments);
        write_move(agent, move, true);
}

void handover_remark(Move *move, const char *format, ...) {
        _cleanup_free_ char *earlier = xstrdup(strempty(move->remark));
        va_list arguments;
        Error text;

        va_start(arguments, format);
        (void) vsnprintf(text.message, sizeof text.message, format, arguments);
        va_end(arguments);
        text_repair_utf8(text.message);
        if (strstr(earlier, text.message))
                return;

        free(move->remark);
        move->remark = xasprintf("%s%s%s", earlier, isempty(earlier) ? "" : " ", text.message);
}

static void remark_on_changes(Move *move) {
        const Offer *offer = move->offer;
        _cleanup_free_ char *changes =
                offer && offer->manifest ? preflight_remark(offer->manifest->needs, offer->mechanism) : NULL;

        /* The source has it already if it has taken over the target's detail. */
        if (changes && !strstr(strempty(move->detail), changes))
                handover_remark(move, "%s", changes);
}

void handover_finish(Agent *agent, Move *move, Outcome outcome) {
        if (outcome == OUTCOME_MOVED || outcome == OUTCOME_POSSIBLE)
                remark_on_changes(move);

        _cleanup_free_ char *remark = TAKE_PTR(move->remark);

        handover_settle(move);
        if (remark) {
                _cleanup_free_ char *detail = TAKE_PTR(move->detail);

                move->detail = xasprintf("%s%s%s", strempty(detail), isempty(detail) ? "" : " ", remark);
        }
        move->outcome = outcome;
        move->ended_usec = agent->now_usec;
        handover_enter(agent, move, MOVE_DONE);
}

bool handover_due(Agent *agent, usec_t usec) {
        if (usec <= agent->now_usec)
                return true;

        agent->mover_wake_usec = MIN(agent->mover_wake_usec, usec);
        return false;
}

static usec_t after_pause(const Agent *agent, unsigned doublings) {
        return agent->now_usec + (REPEAT_USEC << MIN(doublings, DOUBLINGS_MAX));
}

bool handover_send_due(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (!handover_due(agent, progress->send_usec))
                return false;

        progress->send_usec = after_pause(agent, progress->sends++);
        (void) handover_due(agent, progress->send_usec);
        return true;
}

void mover_peer_changed(Agent *agent, const Peer *peer) {
        LIST_FOREACH(Move, move, agent->moves)
                if (streq(move->peer, peer->name)) {
                        move->progress->send_usec = 0;
                        move->progress->link_usec = agent->now_usec;

                        /* A source that has restarted answers the report by ending the booking. */
                        if (move->state == MOVE_BOOKED)
                                move->progress->target_state = TARGET_UNKNOWN;
                        agent->mover_wake_usec = 0;
                }
}

/* The tasks that may be under way when one of this kind starts. */
static uint32_t tolerated_by(TaskKind kind) {
        if (kind == TASK_OBSERVE)
                return 1U << TASK_TRANSFER | 1U << TASK_OBSERVE_PEER;
        if (kind == TASK_CANCEL)
                return 1U << TASK_TRANSFER | 1U << TASK_OBSERVE | 1U << TASK_CREATE_DISKS |
                       1U << TASK_ALLOW_DOWNTIME;
        if (kind == TASK_ALLOW_DOWNTIME)
                return 1U << TASK_TRANSFER;
        if (kind == TASK_RESUME)
                return 1U << TASK_ALLOW_DOWNTIME | 1U << TASK_OBSERVE | 1U << TASK_OBSERVE_PEER;
        return 1U << TASK_OBSERVE_PEER;
}

static Task *task_new(const Agent *agent, const Move *move, TaskKind kind) {
        const Observation *copy = &move->progress->copy;
        const Peer *peer = agent_peer(agent, move->peer);
        Task *task = record_new(&task_schema);

        /* A guess at the link's speed is no reason to hold a transfer back. */
        bool capped = agent->settings->max_bytes_per_sec > 0 || (peer && peer->link.bytes_per_sec > 0);

        *task = (Task){
                .kind = kind,
                .move_id = move->id,
                .incoming = move->incoming,
                .vm_id = xstrdup(move->vm_id),
                .peer = xstrdup(move->peer),
                .mechanism = move->estimate.mechanism,
                .trial = move->offer->trial,
                .manifest = record_ref(move->offer->manifest),
                .edited = record_ref(move->progress->edited),
                .settings = record_ref(move->offer->settings),
                .save_directory = xstrdup(agent->settings->save_directory),
                .age_known = move->offer->age_known,
                .born_usec = move->born_usec,
                .started_usec = move->started_usec,
                .bytes_per_sec = capped ? move->estimate.bytes_per_sec : 0,
                .downtime_usec = convergence_downtime_usec(&move->progress->convergence, move->offer),
                .findings = move->progress->findings,
                .log_bytes = move->log_bytes,
                .leaves_mark = move->leaves_mark,
                .active = copy_is_active(copy),
                .was_off = move->annotations && move->annotations->suspend_state == SUSPEND_STARTED_PAUSED &&
                           !move->annotations->saved && !reason_info(move->reason)->starts_vm,
                .keep_disks = target_may_have_used_disks(move),
        };
        if (kind == TASK_INSPECT)
                task->skips_dirty_rate = !estimate_needs_dirty_rate(agent, move);
        if (kind == TASK_PROBE || kind == TASK_CREATE_DISKS)
                task->leftovers = leftovers_for_move(agent, move);
        if (kind == TASK_CREATE_DISKS)
                task->bytes_per_sec = agent->settings->max_bytes_per_sec;
        if (kind == TASK_TRANSFER || kind == TASK_ALLOW_DOWNTIME)
                move->progress->allowed_usec = task->downtime_usec;
        if (kind == TASK_DISCARD && !move->incoming)
                source_plan_discard(move, task);
        if (kind == TASK_ADOPT && move->incoming)
                target_plan_adoption(move, task);
        else if (kind == TASK_ADOPT)
                source_plan_adoption(move, task);
        return task;
}

void handover_task(Agent *agent, Move *move, TaskKind kind) {
        MoveProgress *progress = move->progress;

        if (task_in(progress->running, kind) || progress->running & ~tolerated_by(kind))
                return;
        if (!handover_due(agent, progress->retry_usec) ||
            (kind == progress->last_kind && !handover_due(agent, progress->repeat_usec)))
                return;

        _cleanup_record_ Task *task = task_new(agent, move, kind);
        actions_task(agent->actions, task);
        progress->running |= 1U << kind;
        progress->issued |= 1U << kind;
        progress->issued_usec[kind] = agent->now_usec;

        /* An observation right after the start of a transfer would show nothing new, so it waits too.
         * Asking the peer has a timer of its own. */
        if (kind != TASK_OBSERVE_PEER) {
                progress->last_kind = kind == TASK_TRANSFER ? TASK_OBSERVE : kind;
                progress->repeat_usec = after_pause(agent, 0);
        }
}

void mover_set_guest_clock(Agent *agent, const char *vm_id) {
        _cleanup_record_ Task *task = record_new(&task_schema);

        *task = (Task){ .kind = TASK_SET_CLOCK, .vm_id = xstrdup(vm_id) };
        actions_task(agent->actions, task);
}

static void note_result(const Agent *agent, MoveProgress *progress, const TaskResult *result) {
        bool observes = result->kind != TASK_PROBE && result->kind != TASK_INSPECT;
        uint32_t bit = 1U << result->kind;

        /* An observation that began beside this task may be older than the task's own. */
        if (result->kind != TASK_OBSERVE)
                progress->stale |= progress->running &
                                   (1U << TASK_OBSERVE | 1U << TASK_CANCEL | 1U << TASK_ALLOW_DOWNTIME);

        progress->copy = result->copy;
        if (isempty(result->error) && !(observes && result->copy.state == COPY_UNKNOWN)) {
                progress->succeeded |= bit;
                progress->failed &= ~bit;
                return;
        }

        progress->failed |= bit;
        set_string(&progress->task_error,
                   isempty(result->error) ? "libvirt doesn't answer." : result->error);

        /* After a failed transfer the guest may stand still, so there is no time to lose. */
        if (result->kind != TASK_TRANSFER)
                progress->retry_usec =
                        after_pause(agent, result->kind == TASK_OBSERVE ? 0 : progress->failures++);
}

void handover_task_done(Agent *agent, const TaskResult *result) {
        if (result->kind == TASK_MEASURE || result->kind == TASK_INSPECT)
                mover_measured(agent, result);

        Move *move = agent_move(agent, result->move_id);
        if (!move || !task_in(move->progress->running, result->kind))
                return;

        MoveProgress *progress = move->progress;
        bool stale = task_in(progress->stale, result->kind);

        progress->running &= ~(1U << result->kind);
        progress->stale &= ~(1U << result->kind);
        agent->mover_wake_usec = 0;

        if (result->kind != TASK_OBSERVE_PEER && move->state != MOVE_DONE) {
                if (result->kind == TASK_CREATE_DISKS)
                        progress->fetched_bytes += result->disk_bytes;
                move->bytes = MAX(move->bytes, copied_disks_count(move, &result->copy));
                if (move_is_live(move) && result->copy.downtime_usec > 0)
                        move->switchover_usec = result->copy.downtime_usec;
        }
        if (result->kind == TASK_TRANSFER && move_is_live(move) && isempty(result->error)) {
                move->migrated = true;
                progress->migrated_usec = agent->now_usec;
        }
        if (!isempty(result->remark) && move->state != MOVE_DONE)
                handover_remark(move, "%s", result->remark);
        if (result->kind == TASK_INSPECT || result->kind == TASK_PROBE)
                move->log_bytes = result->log_bytes;
        progress->resumed |= result->kind == TASK_RESUME && result->acted;
        downtime_observed(agent, move, result);

        /* An observation made during a transfer may not show the state in which the transfer left the
         * copy. */
        if (stale && result->kind == TASK_TRANSFER) {
                progress->copy.state = COPY_UNKNOWN;
                progress->stale |= progress->running;
        }
        if (stale)
                return;

        if (result->kind != TASK_OBSERVE_PEER)
                note_result(agent, progress, result);
        if (move->incoming)
                target_observed(agent, move, result);
        else
                source_observed(agent, move, result);
}

static void flag_if_stuck(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        bool copying = progress->copy.state == COPY_LEAVING || progress->copy.state == COPY_ARRIVING;

        if (move->unsettled || move->started_usec == 0 || !move_is_open(move))
                return;

        /* A transfer takes as long as it takes, while its source is there to watch it. */
        usec_t since_usec = progress->entered_usec;
        if (move->state == MOVE_RECEIVING && !progress->forgotten)
                since_usec = copying ? agent->now_usec : progress->heard_usec;
        if (move->state == MOVE_TRANSFERRING)
                since_usec = MAX(since_usec, progress->convergence.sent_usec);
        if (move->state == MOVE_LOADING || move->state == MOVE_DONE ||
            !handover_due(agent, since_usec + UNSETTLED_AFTER_USEC))
                return;

        if (progress->write_error)
                handover_unsettle(agent, move, "The journal can't be written: %s", progress->write_error);
        else if (progress->failed)
                handover_unsettle(agent, move, "%s", progress->task_error);
        else if (progress->running)
                handover_unsettle(agent, move, "libvirt doesn't answer.");
        else
                handover_unsettle(agent, move, "%s doesn't say how the move stands there.", move->peer);
}

static void tidy(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;

        /* What belongs to a VM that stopped on the way stays for the operator. */
        if (move->outcome == OUTCOME_STOPPED || move_is_trial(move) || !agent->host_up)
                return;

        /* The probe of an earlier release made the volumes that disks would be copied into. */
        if (move->incoming && move->started_usec == 0 && move->offer->settings->copy_disks &&
            !task_in(progress->issued, TASK_DISCARD))
                handover_task(agent, move, TASK_DISCARD);
}

void handover_advance(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (progress->write_error && progress->token == 0 && !move->durable &&
            handover_due(agent, progress->rewrite_usec))
                handover_persist(agent, move);

        /* In a manager's move, larsd holds no copy that could be stuck or left behind. */
        if (move_is_delegated(move))
                return;

        flag_if_stuck(agent, move);

        if (!move_is_open(move))
                tidy(agent, move);
}
