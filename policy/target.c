/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The target's half of a move, from the transfer on. Its copy arrives paused, and runs only once the
 * source's can never run again: on the source's Commit or, if the source's agent is silent, on the word of
 * its libvirtd. Whatever the target reports is in its journal first. */

#include "base/alloc.h"
#include "policy/dossier.h"
#include "policy/handover.h"
#include "policy/inventory.h"

/* How often a whole copy's source is asked after, while no Commit comes. */
#define ASK_PEER_USEC USEC_PER_SEC

void target_finish(Agent *agent, Move *move, Outcome outcome) {
        move->outcome = outcome;
        move->ended_usec = agent->now_usec;
        if (move->started_usec > 0)
                move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        handover_enter(agent, move, MOVE_DONE);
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

/* --- Reports --- */

static Standing done_standing(const Move *move) {
        if (move->outcome == OUTCOME_POSSIBLE)
                return STANDING_POSSIBLE;
        return move->outcome == OUTCOME_MOVED || move->outcome == OUTCOME_STOPPED ? STANDING_ARRIVED
                                                                                  : STANDING_DROPPED;
}

/* STANDING_UNKNOWN if there is nothing new to say. */
static Standing standing_of(const Move *move) {
        const Progress *progress = move->progress;

        if (move->state == MOVE_DONE)
                return move_is_open(move) ? STANDING_UNKNOWN : done_standing(move);
        if (move->state == MOVE_BOOKED && progress->durable)
                return STANDING_BOOKED;
        if (move->state == MOVE_ADOPTING && !move_is_live(move) && progress->step != STEP_COMMIT)
                return STANDING_IN_DOUBT;
        if (move->state != MOVE_RECEIVING || !progress->durable)
                return STANDING_UNKNOWN;
        if (stamped_state(move) != COPY_PAUSED)
                return STANDING_READY;
        if (!move_is_live(move))
                return STANDING_LOADED;
        return progress->step == STEP_COMMIT ? STANDING_IN_DOUBT : STANDING_READY;
}

static void send_report(Agent *agent, const Move *move, Standing standing) {
        _cleanup_record_ Report *report = record_new(&report_schema);

        *report = (Report){
                .move_id = move->id,
                .standing = standing,
                .refusal = move->refusal,
                .detail = move->state == MOVE_DONE ? xstrdup(move->detail) : NULL,
                .begun = move->started_usec > 0,
                .stopped = move->outcome == OUTCOME_STOPPED,
                .bytes = move->bytes,
                .downtime_usec = move->downtime_usec,
        };
        actions_send(agent->actions, move->peer, report);
}

/* A report goes out when it is news or was asked for. One that the source must not miss is repeated. */
static void report(Agent *agent, Move *move) {
        Progress *progress = move->progress;
        Standing standing = standing_of(move);

        if (standing == STANDING_UNKNOWN)
                return;

        bool repeated = move->started_usec > 0 && !move->acknowledged && handover_send_due(agent, move);
        if (repeated || standing != progress->standing)
                send_report(agent, move, standing);
        progress->standing = standing;
}

/* --- Receiving --- */

static void receive_migration(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        CopyState state = stamped_state(move);

        if (state == COPY_ABSENT && (progress->step == STEP_COMMIT ||
                                     (progress->copy.defined && !copy_is_active(&progress->copy)))) {
                drop_vanished(agent, move, "No whole copy of the VM is left here.");
                return;
        }

        if (state == COPY_PAUSED && progress->step == STEP_COMMIT)
                handover_unsettle(agent,
                                  move,
                                  "The VM ended on %s unseen, and may have run on after it was copied. The "
                                  "copy here is paused, and may be stale.",
                                  move->peer);
        else if (state == COPY_PAUSED &&
                 handover_due(agent, progress->issued_usec[TASK_OBSERVE_PEER] + ASK_PEER_USEC))
                handover_task(agent, move, TASK_OBSERVE_PEER);
        handover_task(agent, move, TASK_OBSERVE);
}

static bool load_failed(const Move *move) {
        return task_in(move->progress->failed, TASK_LOAD) && stamped_state(move) == COPY_ABSENT;
}

static void load(Agent *agent, Move *move) {
        _cleanup_free_ char *why = xstrdup(move->progress->task_error);

        if (copy_is_active(&move->progress->copy))
                drop(agent, move, "Somebody has started the VM here.");
        else if (load_failed(move))
                drop(agent, move, why);
        else
                handover_task(agent, move, TASK_LOAD);
}

static void advance_receiving(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        CopyState state = stamped_state(move);

        if (state == COPY_RUNNING) /* resumed before a crash, or by hand */
                handover_enter(agent, move, MOVE_ADOPTING);
        else if (progress->step == STEP_ABORT)
                drop(agent, move, "The source aborted the move.");
        else if (progress->forgotten && state == COPY_ABSENT)
                drop_vanished(agent, move, "The source has no record of the move.");
        else if (!progress->durable && !progress->restored && progress->standing < STANDING_READY) {
                if (progress->write_error)
                        drop(agent, move, "Its journal can't be written.");
        } else if (move_is_live(move))
                receive_migration(agent, move);
        else if (progress->step == STEP_LOAD && state == COPY_ABSENT)
                load(agent, move);
        else
                handover_task(agent, move, TASK_OBSERVE);
}

/* What the source's libvirtd says, after the copy here was seen to be whole. */
static void observed_source(Agent *agent, Move *move, const Observation *source, usec_t issued_usec) {
        if (move->progress->step == STEP_COMMIT)
                return;

        if (source->state == COPY_RUNNING)
                drop(agent, move, "The VM runs on at the source.");
        else if (source->state == COPY_LEAVING) {
                move->watched_usec = issued_usec;
                move->paused = move->paused || source->paused;
                move->progress->restored = false;
        } else if (source->state == COPY_ABSENT && !source->defined &&
                   handover_is_fresh(move, agent->now_usec, source->migrated))
                handover_enter(agent, move, MOVE_ADOPTING);
}

void target_observed(Agent *agent, Move *move, const TaskResult *result, usec_t issued_usec) {
        if (result->kind == TASK_PROBE)
                booking_probed(agent, move, result);
        if (move->state != MOVE_RECEIVING)
                return;

        if (result->kind == TASK_OBSERVE_PEER)
                observed_source(agent, move, &result->copy, issued_usec);
        else if (stamped_state(move) == COPY_ARRIVING || stamped_state(move) == COPY_ABSENT) {
                move->watched_usec = issued_usec;
                move->progress->restored = false;
        }
}

/* --- Adopting and dropping --- */

static void hand_over(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        const Parcel *parcel = move->offer->parcel;
        bool active = copy_is_active(&progress->copy);
        _cleanup_record_ VmInfo *info = record_copy(progress->info);

        /* libvirt's own report of the VM may be on its way still. */
        if (!info && active && !progress->gone) {
                info = record_new(&vm_info_schema);
                *info = (VmInfo){ .id = xstrdup(parcel->vm_id),
                                  .name = xstrdup(parcel->name),
                                  .size = parcel->size,
                                  .persistent = parcel->persistent };
        }
        if (info && active) {
                info->move_id = 0;
                info->paused = progress->copy.state == COPY_PAUSED;
                inventory_adopt(agent, info, move);
        }

        if (active)
                handover_explain(move, REFUSAL_NONE, "%s", "");
        else if (progress->copy.image)
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM is shut off, and defined on %s. It may have run since it was saved "
                                 "to %s, so that image was not restored again.",
                                 agent->name,
                                 parcel->image_path);
        else
                handover_explain(
                        move, REFUSAL_FAILED, "The VM stopped just after it arrived on %s.", agent->name);
        target_finish(agent, move, active ? OUTCOME_MOVED : OUTCOME_STOPPED);
}

static void advance_adopting(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        CopyState state = stamped_state(move);
        bool live = move_is_live(move), asleep = state == COPY_PAUSED && !move->paused;

        /* While this agent was away, the operator may have taken a saved VM back on the source. */
        bool allowed = live || progress->step == STEP_COMMIT;

        if (task_in(progress->succeeded, TASK_ADOPT) ||
            (live && move->may_have_run && progress->copy.state == COPY_ABSENT && !progress->copy.defined))
                hand_over(agent, move);
        else if (live && (asleep || (!move->paused && progress->issued == 0)))
                handover_task(agent, move, TASK_RESUME); /* the guest stands still: no write or look first */
        else if (state == COPY_UNKNOWN || state == COPY_ARRIVING)
                handover_task(agent, move, TASK_OBSERVE);
        else if (!move->may_have_run && !live && state != COPY_RUNNING && progress->step == STEP_ABORT)
                drop(agent, move, "The source aborted the move.");
        else if (!allowed && (asleep || (state != COPY_RUNNING && !move->may_have_run)))
                return;
        else if (state == COPY_ABSENT && !move->may_have_run) {
                if (live)
                        drop_vanished(agent, move, "No whole copy of the VM is left here.");
                else
                        load(agent, move);
        } else if (!move->may_have_run) {
                /* From here on the image is stale, and the journal must know before the guest runs. */
                move->may_have_run = true;
                handover_persist(agent, move);
        } else if (progress->durable)
                handover_task(agent, move, asleep ? TASK_RESUME : TASK_ADOPT);
}

static void advance_dropping(Agent *agent, Move *move) {
        Progress *progress = move->progress;
        const Observation *copy = &progress->copy;

        if (stamped_state(move) == COPY_RUNNING)
                handover_enter(agent, move, MOVE_ADOPTING);
        else if (!task_in(progress->succeeded, TASK_DISCARD) || stamped_state(move) != COPY_ABSENT)
                handover_task(agent, move, TASK_DISCARD);
        else {
                _cleanup_record_ VmInfo *info = TAKE_PTR(progress->info);
                bool foreign = info && info->move_id != move->id && copy_is_active(copy);

                target_finish(agent, move, OUTCOME_FAILED);
                if (foreign)
                        inventory_seen(agent, info, 0);
        }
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
        report(agent, move);
}

/* --- News --- */

static void on_order(Agent *agent, Move *move, const Order *order) {
        Progress *progress = move->progress;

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
        if (order->step == STEP_COMMIT && order->dossier && move->state == MOVE_RECEIVING) {
                record_unref(move->dossier);
                move->dossier = dossier_unpack(agent, order->dossier);
        }

        /* Orders can overtake each other; their steps only rise. */
        progress->step = MAX(progress->step, order->step);
        if (move->state != MOVE_DONE)
                move->paused = move->paused || order->paused;

        if (move->state == MOVE_RECEIVING && progress->step == STEP_COMMIT && order->step == STEP_COMMIT &&
            order->fresh && !move_is_delegated(move)) {
                handover_enter(agent, move, MOVE_ADOPTING);
        } else if (standing_of(move) != STANDING_UNKNOWN && standing_of(move) == progress->standing &&
                   !(move->state == MOVE_BOOKED && order->step == STEP_BEGIN && progress->sends++ == 0))
                send_report(agent, move, progress->standing);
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
                send_report(agent, &(Move){ .id = order->move_id, .peer = peer->name }, STANDING_UNKNOWN);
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
                if (move->state == MOVE_DONE && move->outcome == OUTCOME_FAILED && info->move_id == move->id)
                        handover_enter(agent, move, MOVE_DROPPING);
                if (move->state == MOVE_DONE)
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
