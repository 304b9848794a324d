/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The target's half of a move, from the transfer on. Its copy arrives paused, and runs only once the
 * source's can never run again: on the source's Commit or, if the source's agent is silent, on the word of
 * its libvirtd that this very migration ended it. Whatever the target reports is in its journal first. */

#include "base/alloc.h"
#include "policy/host/annotations.h"
#include "policy/host/inventory.h"
#include "policy/host/room.h"
#include "policy/move/edits.h"
#include "policy/move/handover.h"

/* How often a whole copy's source is asked after, while no Commit comes. */
#define ASK_PEER_USEC USEC_PER_SEC

void target_finish(Agent *agent, Move *move, Outcome outcome) {
        if (move->started_usec > 0)
                move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        handover_finish(agent, move, outcome);
}

static void drop(Agent *agent, Move *move, const char *why) {
        handover_enter(agent, move, MOVE_DROPPING);
        handover_explain(move, REFUSAL_FAILED, "%s", why);
}

/* The copy may have been resumed unrecorded, by hand or just before a crash. If its disks were copied, they
 * then hold the only record of what the guest has written since. */
static void drop_vanished(Agent *agent, Move *move, const char *why) {
        if (!move_is_live(move) || !move->offer->settings->copy_disks) {
                drop(agent, move, why);
                return;
        }

        move->may_have_run = true;
        handover_enter(agent, move, MOVE_DROPPING);
        handover_explain(move,
                         REFUSAL_FAILED,
                         "%s It may have run on %s, so any disks that were copied there are kept, and may "
                         "be newer than those on %s.",
                         why,
                         agent->name,
                         move->peer);
}

/* Only a copy that somebody uses ends like this. */
static bool has_gone_on(const Observation *copy) {
        return copy->stop == STOP_MIGRATED || copy->stop == STOP_SAVED || copy->stop == STOP_SHUTDOWN;
}

/* Whether the VM may have run here or gone on from here, other than as this move's waiting copy. */
static bool is_taken(const Move *move) {
        const Observation *copy = &move->progress->copy;

        if (copy_is_active(copy))
                return copy->move_id != move->id;
        if (copy->has_run || copy->superseded || has_gone_on(copy))
                return true;
        if (move->progress->was_dropping)
                return false;

        /* Somebody has deleted it. */
        if (!copy->defined && (move_is_live(move) ? copy->stop == STOP_DESTROYED : copy->was_defined))
                return true;

        /* The journal may come from a backup, and the VM may have arrived long ago. */
        return move->progress->restored && !copy->marked &&
               (copy->defined || stop_was_requested(copy->stop) ||
                (!move_is_live(move) && copy->stop != STOP_UNKNOWN));
}

/* Whether that was done to the VM or only to a copy depends on whether the source has committed, which only
 * it knows. */
static bool loaded_copy_was_ended(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return !move_is_live(move) && copy->state == COPY_ABSENT && copy->marked &&
               (is_taken(move) || stop_was_requested(copy->stop));
}

/* If the source finds its record again, in a backup, it must not bring the VM back by it. */
static void drop_forgotten(Agent *agent, Move *move) {
        move->taken = true;
        drop_vanished(agent, move, "The source has no record of the move.");
}

static void drop_for_operator(Agent *agent, Move *move) {
        move->taken = is_taken(move);
        handover_enter(agent, move, MOVE_DROPPING);
        handover_explain(move,
                         REFUSAL_STALE,
                         move->taken
                                 ? "Somebody has started or deleted the VM there, or taken it from there."
                                 : "Somebody has destroyed the copy there.");
}

/* The source must not begin before the files that it copies into are there. */
static bool lacks_disks(const Move *move) {
        CopyState state = stamped_state(move);

        if (task_in(move->progress->succeeded, TASK_CREATE_DISKS) ||
            (state != COPY_ABSENT && state != COPY_UNKNOWN))
                return false;
        LIST_FOREACH(const Need, need, move->offer->manifest->needs)
                if (need_is_copied(need, move->offer->settings, move->estimate.mechanism))
                        return !move_is_delegated(move);
        return false;
}

/* --- Reports --- */

static TargetState final_state(const Move *move) {
        if (move->outcome == OUTCOME_POSSIBLE)
                return TARGET_POSSIBLE;
        return move->outcome == OUTCOME_MOVED || move->outcome == OUTCOME_STOPPED ? TARGET_ARRIVED
                                                                                  : TARGET_DROPPED;
}

/* TARGET_UNKNOWN if there is nothing new to say. */
static TargetState state_to_report(const Move *move) {
        const MoveProgress *progress = move->progress;

        if (move->state == MOVE_DONE)
                return move_is_open(move) ? TARGET_UNKNOWN : final_state(move);
        if (move->state == MOVE_BOOKED && move->durable)
                return TARGET_BOOKED;
        if (move->state == MOVE_ADOPTING && !move_is_live(move) && progress->step != STEP_COMMIT)
                return TARGET_IN_DOUBT;
        if (move->state != MOVE_RECEIVING || !move->durable || lacks_disks(move))
                return TARGET_UNKNOWN;
        if (stamped_state(move) != COPY_PAUSED)
                return TARGET_READY;
        if (progress->step == STEP_COMMIT)
                return TARGET_IN_DOUBT;
        return move_is_live(move) ? TARGET_READY : TARGET_LOADED;
}

static void send_report(Agent *agent, const Move *move, TargetState target_state) {
        _cleanup_record_ Report *report = record_new(&report_schema);
        bool ended = move->state == MOVE_RECEIVING && loaded_copy_was_ended(move);

        *report = (Report){
                .move_id = move->id,
                .target_state = target_state,
                .refusal = move->refusal,
                .detail = move->state == MOVE_DONE ? xstrdup(move->detail) : NULL,
                .begun = move->started_usec > 0,
                .stopped = move->outcome == OUTCOME_STOPPED || ended,
                .edits = move->progress && move->progress->edits_arrived
                                 ? edits_digest(move->progress->edited)
                                 : 0,
                .taken = move->taken || (ended && is_taken(move)),
                .bytes = move->bytes,
                .downtime_usec = move->downtime_usec,
        };
        actions_send(agent->actions, move->peer, report);
}

/* A report goes out when it is news or was asked for. One that the source must not miss is repeated. */
static void report(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        TargetState target_state = state_to_report(move);

        if (target_state == TARGET_UNKNOWN)
                return;

        bool repeated = move->started_usec > 0 && !move->acknowledged && handover_send_due(agent, move);
        if (repeated || target_state != progress->target_state)
                send_report(agent, move, target_state);
        progress->target_state = target_state;
}

/* --- Receiving --- */

static void receive_migration(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;

        if (copy->state == COPY_ABSENT && copy->marked && has_gone_on(copy)) {
                handover_enter(agent, move, MOVE_ADOPTING);
                return;
        }
        if (stamped_state(move) == COPY_ABSENT &&
            (progress->step == STEP_COMMIT ||
             (copy->marked && !copy_is_active(copy) && !stop_was_requested(copy->stop)))) {
                drop_vanished(agent, move, "No whole copy of the VM is left here.");
                return;
        }

        if (stamped_state(move) == COPY_PAUSED &&
            handover_due(agent, progress->issued_usec[TASK_OBSERVE_PEER] + ASK_PEER_USEC))
                handover_task(agent, move, TASK_OBSERVE_PEER);
        handover_task(agent, move, TASK_OBSERVE);
}

/* A copy that crashed is loaded again, but not one that somebody has ended. */
static void load(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        _cleanup_free_ char *why = xstrdup(progress->task_error);

        if (progress->copy.state == COPY_ARRIVING) /* somebody's migration, which may yet fail */
                handover_task(agent, move, TASK_OBSERVE);
        else if (is_taken(move) || stop_was_requested(progress->copy.stop))
                drop_for_operator(agent, move);
        else if (task_in(progress->failed, TASK_LOAD))
                drop(agent, move, why);
        else
                handover_task(agent, move, TASK_LOAD);
}

static void create_disks(Agent *agent, Move *move) {
        _cleanup_free_ char *why = xstrdup(move->progress->task_error);

        if (task_in(move->progress->failed, TASK_CREATE_DISKS))
                drop(agent, move, why);
        else
                handover_task(agent, move, TASK_CREATE_DISKS);
}

static void advance_receiving(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        CopyState state = stamped_state(move);

        if (state == COPY_PAUSED && progress->step == STEP_COMMIT)
                handover_unsettle(agent,
                                  move,
                                  "The VM ended on %s, and nothing shows that this move ended it. The copy "
                                  "here is paused, and may be stale.",
                                  move->peer);

        if (state == COPY_RUNNING) /* resumed before a crash, or by hand */
                handover_enter(agent, move, MOVE_ADOPTING);
        else if (progress->step == STEP_ABORT)
                drop(agent, move, "The source aborted the move.");
        else if (progress->forgotten && state == COPY_ABSENT)
                drop_forgotten(agent, move);
        else if (!move->durable && !progress->restored && progress->target_state < TARGET_READY) {
                if (progress->write_error)
                        drop(agent, move, "Its journal can't be written.");
        } else if (lacks_disks(move) && state == COPY_ABSENT && progress->step < STEP_COMMIT)
                create_disks(agent, move);
        else if (move_is_live(move))
                receive_migration(agent, move);
        else if (progress->step == STEP_COMMIT && state == COPY_ABSENT)
                drop(agent, move, "No copy of the VM is left here.");
        else if (progress->step == STEP_LOAD && state == COPY_ABSENT && !loaded_copy_was_ended(move))
                load(agent, move);
        else
                handover_task(agent, move, TASK_OBSERVE);
}

/* What the source's libvirtd says, after the copy here was seen to be whole. Both libvirtds remember how
 * many bytes their last migration sent, which tells this one from any that followed it. */
static void observed_source(Agent *agent, Move *move, const Observation *source) {
        const MoveProgress *progress = move->progress;

        if (source->state == COPY_RUNNING)
                drop(agent, move, "The VM runs on at the source.");
        else if (source->state == COPY_ABSENT && source->stop == STOP_MIGRATED && source->bytes > 0 &&
                 stamped_state(move) == COPY_PAUSED && source->bytes == progress->copy.bytes)
                handover_enter(agent, move, MOVE_ADOPTING);
}

void target_observed(Agent *agent, Move *move, const TaskResult *result) {
        MoveProgress *progress = move->progress;

        if (result->kind == TASK_PROBE)
                booking_probed(agent, move, result);
        else if (result->kind == TASK_OBSERVE_PEER && move->state == MOVE_RECEIVING)
                observed_source(agent, move, &result->copy);
        else if (result->kind == TASK_EDIT && isempty(result->error)) {
                progress->edits_arrived = true;
                progress->target_state = TARGET_UNKNOWN;
        } else if (result->kind != TASK_OBSERVE_PEER && stamped_state(move) == COPY_RUNNING)
                progress->resumed = true;
}

/* --- Adopting and dropping --- */

void target_plan_adoption(const Move *move, Task *task) {
        const Observation *copy = &move->progress->copy;
        bool own = copy->marked || stamped_state(move) != COPY_ABSENT;
        bool stays = copy_is_active(copy) || copy->stop != STOP_MIGRATED;

        /* If the definition that came with the copy is gone, somebody has removed it. A transient VM that
         * crashed is left where the operator can start it. */
        if (own && stays && !move_is_live(move))
                task->define = task->manifest->persistent
                                       ? !copy->was_defined
                                       : !copy_is_active(copy) && !stop_was_requested(copy->stop);
        task->autostart = own && stays && task->manifest->autostart;
}

static void explain_stopped(const Agent *agent, Move *move, const Observation *copy) {
        if (copy->stop == STOP_MIGRATED)
                handover_explain(move,
                                 REFUSAL_STALE,
                                 "Somebody migrated the VM on from %s as it arrived.",
                                 agent->name);
        else if (stop_was_requested(copy->stop))
                handover_explain(move,
                                 REFUSAL_STALE,
                                 "Somebody stopped the VM as it arrived on %s, and larsd leaves it so.",
                                 agent->name);
        else
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM stopped just after it arrived on %s%s.",
                                 agent->name,
                                 copy->defined ? ", and is defined there" : "");
        if (copy->image)
                handover_remark(move,
                                "Its memory was saved to %s. That image is kept, but restore it only if the "
                                "VM hasn't run since.",
                                move->offer->manifest->image_path);
}

static void enter_inventory(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const VmManifest *manifest = move->offer->manifest;
        _cleanup_record_ VmInfo *info = record_copy(progress->info);

        /* libvirt's own report of the VM may be on its way still. */
        if (!info && !progress->gone) {
                info = record_new(&vm_info_schema);
                *info = (VmInfo){ .id = xstrdup(manifest->vm_id),
                                  .name = xstrdup(manifest->name),
                                  .size = manifest->size,
                                  .persistent = manifest->persistent };
        }
        if (info) {
                info->move_id = 0;
                info->paused = progress->copy.state == COPY_PAUSED;
                inventory_adopt(agent, info, move);
        }
}

/* A VM that was saved on the source has arrived only once it is saved here. */
static void finish_saving(Agent *agent, Move *move) {
        Error why;

        Outcome outcome = annotations_arrival_outcome(agent, move->vm_id, &why);
        if (outcome == OUTCOME_PENDING)
                return;
        handover_explain(move, outcome == OUTCOME_MOVED ? REFUSAL_NONE : REFUSAL_FAILED, "%s", why.message);
        target_finish(agent, move, outcome);
}

/* Ends a move that has no copy of its own here. Somebody else's may have come since the last look, and
 * the move has kept the report of that from the inventory. */
static void finish_without_copy(Agent *agent, Move *move, Outcome outcome) {
        _cleanup_record_ VmInfo *info = TAKE_PTR(move->progress->info);
        bool foreign = info &&
                       (copy_is_active(&move->progress->copy) || info->move_id != move->id || info->leaving);

        target_finish(agent, move, outcome);
        if (foreign)
                mover_vm_seen(agent, info, 0);
}

static void hand_over(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (!copy_is_active(&progress->copy)) {
                explain_stopped(agent, move, &progress->copy);
                finish_without_copy(agent, move, OUTCOME_STOPPED);
                return;
        }

        if (move->offer->manifest->persistent && !progress->copy.defined)
                handover_remark(move, "Somebody undefined the VM on %s as it arrived.", agent->name);
        enter_inventory(agent, move);
        if (move->estimate.mechanism == MECHANISM_SUSPEND && progress->copy.state == COPY_RUNNING)
                mover_set_guest_clock(agent, move->vm_id);
        progress->handed_over = true;
        finish_saving(agent, move);
}

/* From here on the image is stale, and the journal must know that. */
static void note_has_run(Agent *agent, Move *move) {
        if (move->may_have_run)
                return;
        move->may_have_run = true;
        handover_persist(agent, move);
}

/* The source has committed, and no copy of this move's is active here. */
static void adopt_absent(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool touched = move->may_have_run || progress->resumed || is_taken(move);

        if (move_is_live(move) && !touched && !copy->defined && !copy->started) {
                /* The source has taken somebody else's migration for this one. */
                move->taken = true;
                handover_enter(agent, move, MOVE_DROPPING);
                handover_explain(
                        move, REFUSAL_STALE, "The VM never came, so somebody has migrated it elsewhere.");
        } else if (move_is_live(move) && !touched && !copy->defined)
                drop_vanished(agent, move, "No whole copy of the VM is left here.");
        else if (!move_is_live(move) && touched && !(move->may_have_run && move->durable))
                note_has_run(agent, move); /* before ADOPT removes the mark that shows it */
        else if (move_is_live(move) || touched || stop_was_requested(copy->stop))
                handover_task(agent, move, TASK_ADOPT);
        else if (!copy->marked)
                drop_for_operator(agent, move);
        else
                load(agent, move);
}

static void advance_adopting(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        CopyState state = stamped_state(move);
        bool live = move_is_live(move);
        bool known = state != COPY_UNKNOWN && state != COPY_ARRIVING;
        bool needs_resume =
                state == COPY_PAUSED && !move->paused && !progress->resumed && !(live && move->may_have_run);

        /* While this agent was away, the operator may have taken a saved VM back on the source. */
        bool allowed = live || progress->step == STEP_COMMIT;

        if (progress->handed_over)
                finish_saving(agent, move);
        else if (task_in(progress->succeeded, TASK_ADOPT))
                hand_over(agent, move);
        else if (live && (needs_resume || (!move->paused && !progress->restored && !progress->resumed &&
                                           progress->issued == 0)))
                handover_task(agent, move, TASK_RESUME); /* the guest stands still: no write or look first */
        else if (known && !move->may_have_run && !live && state != COPY_RUNNING &&
                 progress->step == STEP_ABORT)
                drop(agent, move, "The source aborted the move.");
        else if (!move->may_have_run && state == COPY_ABSENT && progress->forgotten &&
                 !progress->copy.marked)
                drop_forgotten(agent, move);
        else if (!known || (!allowed && (needs_resume || (state != COPY_RUNNING && !move->may_have_run))))
                handover_task(agent, move, TASK_OBSERVE);
        else if (state == COPY_ABSENT)
                adopt_absent(agent, move);
        else if (!move->may_have_run)
                note_has_run(agent, move); /* before the guest runs */
        else if (move->durable)
                handover_task(agent, move, needs_resume ? TASK_RESUME : TASK_ADOPT);
}

/* Once it has begun to drop its copy, a move may see the traces of that and mistake them for somebody
 * else's. But a discard starts nothing, and what it ends was destroyed. */
static bool may_be_own_discard(const Move *move) {
        const Observation *copy = &move->progress->copy;

        return task_in(move->progress->issued, TASK_DISCARD) && !copy_is_active(copy) &&
               !(copy->superseded && copy->stop != STOP_DESTROYED);
}

static void advance_dropping(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;
        const Observation *copy = &progress->copy;

        if (stamped_state(move) == COPY_RUNNING)
                handover_enter(agent, move, MOVE_ADOPTING);
        else if (copy->state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (!move->taken && is_taken(move) && !may_be_own_discard(move)) {
                move->taken = true;
                handover_persist(agent, move);
        } else if (!task_in(progress->succeeded, TASK_DISCARD) || stamped_state(move) != COPY_ABSENT)
                handover_task(agent, move, TASK_DISCARD);
        else
                finish_without_copy(agent, move, OUTCOME_FAILED);
}

/* It tries once for each order that brings the edits, but not while a later move has charge of the VM. */
static void make_edits(Agent *agent, Move *move) {
        MoveProgress *progress = move->progress;

        if (!progress->edits_wanted || move->outcome != OUTCOME_MOVED ||
            task_in(progress->running, TASK_EDIT))
                return;

        const Move *later = agent_open_move(agent, move->vm_id);
        if (later && later->started_usec > 0) {
                progress->edits_wanted = false;
                return;
        }
        handover_task(agent, move, TASK_EDIT);
        progress->edits_wanted = !task_in(progress->running, TASK_EDIT);
}

void target_advance(Agent *agent, Move *move) {
        if (move->state == MOVE_PROBING || move->state == MOVE_BOOKED)
                booking_advance(agent, move);
        else if (move->state == MOVE_RECEIVING && move_is_delegated(move))
                delegate_advance(agent, move);
        else if (move->state == MOVE_RECEIVING)
                advance_receiving(agent, move);
        else if (move->state == MOVE_ADOPTING)
                advance_adopting(agent, move);
        else if (move->state == MOVE_DROPPING)
                advance_dropping(agent, move);
        else
                make_edits(agent, move);
        report(agent, move);
}

/* --- News --- */

static void on_order(Agent *agent, Move *move, const Order *order) {
        MoveProgress *progress = move->progress;

        progress->heard_usec = agent->now_usec;
        agent->mover_wake_usec = 0;

        /* That there was no copy says nothing about now, if the transfer has ended since. */
        if (move->state == MOVE_RECEIVING && order->step >= STEP_COMMIT && order->step > progress->step &&
            !progress->forgotten) {
                progress->stale = progress->running;
                progress->copy.state = COPY_UNKNOWN;
        }

        if (order->step == STEP_FORGET) {
                progress->forgotten = true;
                move->acknowledged = move->state == MOVE_DONE;
                return;
        }

        if (order->step == STEP_BEGIN) {
                progress->asked_usec = progress->step < STEP_BEGIN ? agent->now_usec : progress->asked_usec;
                progress->backlog = order->backlog;
                progress->backlog.margin = fmax(order->backlog.margin, 1);
        }
        if (order->step == STEP_COMMIT && order->annotations && move->state == MOVE_RECEIVING) {
                record_unref(move->annotations);
                move->annotations = annotations_unpack(agent, order->annotations);
        }

        if (order->edited && !record_equal(order->edited, progress->edited) && move->state == MOVE_DONE &&
            !task_in(progress->running, TASK_EDIT)) {
                record_assign(&progress->edited, order->edited);
                progress->edits_arrived = false;
        }
        progress->edits_wanted = order->edited && progress->edited && !progress->edits_arrived;

        /* Orders can overtake each other; their steps only rise. */
        progress->step = MAX(progress->step, order->step);
        if (move->state != MOVE_DONE)
                move->paused = move->paused || order->paused;

        if (move->state == MOVE_RECEIVING && progress->step == STEP_COMMIT && order->step == STEP_COMMIT &&
            order->fresh && !move_is_delegated(move)) {
                handover_enter(agent, move, MOVE_ADOPTING);
        } else if (state_to_report(move) != TARGET_UNKNOWN &&
                   state_to_report(move) == progress->target_state &&
                   !(move->state == MOVE_BOOKED && order->step == STEP_BEGIN && progress->sends++ == 0))
                send_report(agent, move, progress->target_state);
}

void target_order(Agent *agent, const Peer *peer, const Order *order) {
        Move *move = agent_move(agent, order->move_id);

        if (order->move_id == 0 || order->step == STEP_UNKNOWN ||
            (move && (!move->incoming || !streq(move->peer, peer->name))))
                return;

        if (move)
                on_order(agent, move, order);
        else if (order->step == STEP_OFFER && order->offer)
                booking_offered(agent, peer, order);
        else if (order->step != STEP_FORGET && !agent->store_error)
                send_report(agent, &(Move){ .id = order->move_id, .peer = peer->name }, TARGET_UNKNOWN);
}

static bool awaits_copy(const Move *move, const char *vm_id) {
        return move->incoming && move->started_usec > 0 && !move_is_delegated(move) &&
               streq(move->vm_id, vm_id);
}

bool target_claims_copy(Agent *agent, const VmInfo *info) {
        LIST_FOREACH(Move, move, agent->moves) {
                if (!awaits_copy(move, info->id))
                        continue;

                /* A copy can turn up after its move was aborted. */
                if (move->state == MOVE_DONE && move->outcome == OUTCOME_FAILED &&
                    info->move_id == move->id && !info->leaving) {
                        move->progress->was_dropping = true;
                        handover_enter(agent, move, MOVE_DROPPING);
                }
                if (move->state == MOVE_DONE || move->progress->handed_over)
                        continue;

                record_assign(&move->progress->info, info);
                move->progress->gone = false;
                return true;
        }
        return false;
}

void target_copy_gone(Agent *agent, const char *vm_id) {
        LIST_FOREACH(Move, move, agent->moves)
                if (awaits_copy(move, vm_id)) {
                        record_assign(&move->progress->info, NULL);
                        move->progress->gone = true;
                }
}

void target_resolve(Agent *agent, Move *move, bool keep) {
        move->resolved = true;
        if (keep) {
                move->progress->step = STEP_COMMIT;
                handover_enter(agent, move, MOVE_ADOPTING);
        } else
                drop(agent, move, "The operator dropped the copy here.");
}
