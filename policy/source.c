/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The source's half of a move, from the transfer on. The source decides the outcome, by two rules:
 *
 *   Commit only when the copy here can never run again.
 *   Abort only when the VM runs here, or can be made to.
 *
 * A live migration's outcome is found out rather than chosen: libvirt has either ended the copy here or not.
 * With suspend and restart the VM can come back until the commit is in the journal. */

#include "base/alloc.h"
#include "policy/dossier.h"
#include "policy/handover.h"
#include "policy/inventory.h"
#include "policy/reasons/reasons.h"
#include "policy/refusals.h"

/* A live migration is given up when what remains hasn't reached a new low for this long, or when it has sent
 * the VM's memory this many times over. Auto-converge needs longer to slow the guest down. */
#define STALL_USEC (20 * USEC_PER_SEC)
#define PASSES_MAX 4
#define AUTO_CONVERGE_FACTOR 3

/* Any transfer is given up after this many times its estimate, and this long on top. */
#define OVERRUN_FACTOR 10
#define OVERRUN_USEC (2 * USEC_PER_MINUTE)

/* Long enough for an agent to be restarted, or a connection to be made again. */
#define TARGET_AWAY_USEC (5 * USEC_PER_SEC)

/* How stale the journal's watched_usec may get. */
#define WATCH_JOURNAL_USEC (15 * USEC_PER_SEC)

static Backlog backlog_of(const Agent *agent, const Move *move) {
        if (move->reason == REASON_DRAIN)
                return drain_backlog(agent);
        if (reason_is_automatic(move->reason) && move->reason != REASON_RELIEVE)
                return (Backlog){ 0 };
        return (Backlog){ 1, move->estimate.duration_usec, 1 };
}

void source_send(Agent *agent, const Move *move, Step step) {
        source_send_to(agent, move, move->peer, step);
}

void source_send_to(Agent *agent, const Move *move, const char *peer, Step step) {
        _cleanup_record_ Order *order = record_new(&order_schema);

        *order = (Order){
                .move_id = move->id,
                .step = step,
                .offer = step == STEP_OFFER && move->state == MOVE_OFFERED ? record_ref(move->offer) : NULL,
                .fresh = move->fresh,
                .paused = move->paused,
        };
        if ((order->offer || step == STEP_COMMIT) && dossier_folder(agent, move->vm_id))
                order->dossier = dossier_pack(agent, move->vm_id);
        if (step == STEP_BEGIN)
                order->backlog = backlog_of(agent, move);
        actions_send(agent->actions, peer, order);
}

static void repeat(Agent *agent, Move *move, Step step) {
        if (handover_send_due(agent, move))
                source_send(agent, move, step);
}

void source_finish(Agent *agent, Move *move, Outcome outcome) {
        move->outcome = outcome;
        move->ended_usec = agent->now_usec;
        handover_enter(agent, move, MOVE_DONE);
        mover_ended(agent, move);
}

void source_cancel(Agent *agent, Move *move, const char *why) {
        if (move->incoming || move->state >= MOVE_TRANSFERRING || move->progress->cancelled)
                return;

        move->progress->cancelled = true;
        handover_explain(move, REFUSAL_STALE, "%s", why);
        agent->mover_wake_usec = 0;
}

/* The first cause is the one to tell. */
static void fail(Move *move, Refusal refusal, const char *why) {
        move->progress->cancelled = true;
        if (move->refusal == REFUSAL_NONE)
                handover_explain(move, refusal, "%s", why);
}

/* A restart of the agent begins the count anew, since the clock may have been set meanwhile. */
static bool is_overdue(Agent *agent, const Move *move) {
        usec_t span_usec = OVERRUN_USEC + MIN(move->estimate.duration_usec, USEC_PER_YEAR) * OVERRUN_FACTOR;

        if (move->estimate.mechanism == MECHANISM_RESTART)
                span_usec = move->offer->settings->shutdown_timeout_usec;
        return handover_due(agent, usec_add(move->progress->entered_usec, span_usec));
}

/* --- Transferring --- */

static void commit_live(Agent *agent, Move *move, bool fresh) {
        move->fresh = fresh;
        move->duration_usec = usec_sub(agent->now_usec, move->started_usec);

        /* The guest stands still until this arrives, so it goes ahead of the write. */
        source_send(agent, move, STEP_COMMIT);
        handover_enter(agent, move, MOVE_COMMITTING);
        (void) handover_send_due(agent, move);
}

static void note_gone(Progress *progress, usec_t at_usec) {
        progress->gone_usec = progress->gone ? MIN(progress->gone_usec, at_usec) : at_usec;
        progress->gone = true;
}

static void watch_convergence(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        uint64_t factor = move->offer->settings->auto_converge ? AUTO_CONVERGE_FACTOR : 1;
        uint64_t whole_bytes = move->offer->parcel->size.memory_bytes +
                               preflight_disk_bytes(move->offer->settings, move->offer->parcel->needs);

        if (is_overdue(agent, move))
                fail(move, REFUSAL_FAILED, "The transfer took far longer than predicted.");
        if (!move_is_live(move) || progress->copy.state != COPY_LEAVING)
                return;

        /* libvirt would go on, and leave the guest paused on a host where nobody resumes it. */
        const Peer *target = agent_peer(agent, move->peer);
        if (!(target && target->up) && handover_due(agent, progress->link_usec + TARGET_AWAY_USEC))
                fail(move, REFUSAL_FAILED, "This host lost contact with the target's agent.");

        if (move->bytes / (PASSES_MAX * factor) > whole_bytes)
                fail(move,
                     REFUSAL_TOO_BUSY,
                     "The guest dirtied its memory faster than the link carried it.");
        if (progress->copy.remaining_bytes > 0 &&
            handover_due(agent, progress->advanced_usec + STALL_USEC * factor))
                fail(move, REFUSAL_TOO_BUSY, "The migration came no nearer to its end.");
}

/* Returns false once libvirt is doing nothing more with the VM. */
static bool transfer_under_way(Agent *agent, Move *move) {
        const Progress *progress = move->progress;

        if (!task_in(progress->running, TASK_TRANSFER) && progress->copy.state != COPY_LEAVING)
                return false;

        watch_convergence(agent, move);
        handover_task(agent, move, progress->cancelled ? TASK_CANCEL : TASK_OBSERVE);
        return true;
}

static void advance_migration(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        CopyState state = progress->copy.state;

        if (progress->gone) {
                /* In doubt, libvirt's own account is worth waiting for. */
                bool fresh = handover_is_fresh(move, progress->gone_usec, move->migrated);
                if (fresh || (state == COPY_ABSENT && !task_in(progress->running, TASK_TRANSFER))) {
                        commit_live(agent, move, fresh);
                        return;
                }
        }
        if (transfer_under_way(agent, move))
                return;

        if (state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (state == COPY_FROZEN && !move->paused) {
                move->watched_usec = 0;
                handover_task(agent, move, TASK_RESUME);
        } else if (!task_in(progress->succeeded, TASK_ADOPT)) {
                /* This fails if a migration has started after all, as one asked for before a crash may. */
                move->watched_usec = 0;
                handover_task(agent, move, TASK_ADOPT);
        } else {
                fail(move, REFUSAL_FAILED, "The migration was interrupted.");
                move->outcome = OUTCOME_FAILED;
                handover_enter(agent, move, MOVE_ABORTING);
        }
}

static void advance_save_or_shutdown(Agent *agent, Move *move) {
        Progress *progress = move->progress;
        const Observation *copy = &progress->copy;
        bool restart = move->estimate.mechanism == MECHANISM_RESTART;
        bool overdue = is_overdue(agent, move);

        /* A shutdown can't be taken back, so it is waited for even if the move is lost. */
        if (restart && !overdue &&
            (task_in(progress->running, TASK_TRANSFER) || stamped_state(move) == COPY_RUNNING)) {
                progress->advanced_usec = agent->now_usec;
                handover_task(agent, move, TASK_OBSERVE);
                return;
        }
        if (restart && overdue && copy->state != COPY_ABSENT)
                fail(move,
                     REFUSAL_FAILED,
                     "The guest didn't shut down within ShutdownTimeout=, and larsd never forces it.");
        if (transfer_under_way(agent, move))
                return;

        if (copy->state == COPY_UNKNOWN)
                handover_task(agent, move, TASK_OBSERVE);
        else if (copy->state == COPY_ABSENT && (restart || copy->image) && !progress->cancelled &&
                 !move->may_have_run) {
                note_gone(progress, agent->now_usec);
                handover_enter(agent, move, MOVE_LOADING);
        } else {
                fail(move,
                     REFUSAL_FAILED,
                     restart ? "The shutdown was interrupted." : "Saving the VM was interrupted.");
                handover_enter(agent, move, MOVE_RETURNING);
        }
}

static void advance_transferring(Agent *agent, Move *move) {
        Progress *progress = move->progress;
        bool begun = task_in(progress->issued, TASK_TRANSFER) || progress->restored;

        if (begun) {
                if (move_is_live(move))
                        advance_migration(agent, move);
                else
                        advance_save_or_shutdown(agent, move);

                /* It tells the target that somebody is watching. */
                if (move->state == MOVE_TRANSFERRING)
                        repeat(agent, move, STEP_BEGIN);
        } else if (progress->write_error || progress->cancelled || progress->gone) {
                if (progress->write_error)
                        handover_explain(move,
                                         REFUSAL_FAILED,
                                         "The journal can't be written: %s",
                                         progress->write_error);
                fail(move, REFUSAL_STALE, "The VM has left this host.");
                move->outcome = OUTCOME_CANCELLED;
                handover_enter(agent, move, MOVE_ABORTING);
        } else if (progress->durable) {
                move->watched_usec = agent->now_usec;
                handover_task(agent, move, TASK_TRANSFER);
                (void) handover_send_due(agent, move);
                agent->mover_wake_usec = 0;
        }
}

static void observed_leaving(Agent *agent, Move *move, const Observation *copy, usec_t issued_usec) {
        Progress *progress = move->progress;

        if (issued_usec / WATCH_JOURNAL_USEC != move->watched_usec / WATCH_JOURNAL_USEC) {
                move->watched_usec = issued_usec;
                handover_persist(agent, move);
        }
        move->watched_usec = issued_usec;
        move->paused = move->paused || copy->paused;
        progress->succeeded &= ~(1U << TASK_ADOPT);

        if (copy->remaining_bytes > 0 && (progress->least_remaining_bytes == 0 ||
                                          copy->remaining_bytes < progress->least_remaining_bytes)) {
                progress->least_remaining_bytes = copy->remaining_bytes;
                progress->advanced_usec = agent->now_usec;
        }
}

/* Nothing has failed, and nothing is put back: the parcel would undo what was changed. */
static void withdraw(Agent *agent, Move *move, const char *why) {
        Vm *vm = agent_vm(agent, move->vm_id);

        if (vm)
                refusals_remember(agent, vm, NULL, move->estimate.mechanism, REFUSAL_STALE, why);
        move->outcome = OUTCOME_CANCELLED;
        handover_explain(move, REFUSAL_STALE, "%s", why);
        handover_enter(agent, move, MOVE_ABORTING);
}

void source_observed(Agent *agent, Move *move, const TaskResult *result, usec_t issued_usec) {
        const Observation *copy = &result->copy;

        if (result->kind == TASK_INSPECT)
                offer_inspected(agent, move, result);
        if (move->state != MOVE_TRANSFERRING)
                return;

        if (result->outdated) {
                withdraw(agent, move, strempty(result->error));
                return;
        }
        if (result->kind == TASK_TRANSFER && !isempty(result->error) && move->refusal == REFUSAL_NONE)
                handover_explain(move, REFUSAL_FAILED, "%s", result->error);

        if (copy->state == COPY_LEAVING)
                observed_leaving(agent, move, copy, issued_usec);
        else if (copy->state == COPY_ABSENT) {
                note_gone(move->progress, agent->now_usec);
                move->migrated = move->migrated || (copy->migrated && move_is_live(move));
        }

        /* The call itself says that this migration, and no other, ended the copy. */
        if (result->kind == TASK_TRANSFER && move->migrated && isempty(result->error))
                move->watched_usec = agent->now_usec;
}

/* --- After the transfer --- */

static void advance_loading(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        usec_t heard_usec = MAX(progress->heard_usec, progress->entered_usec);

        if (move->may_have_run)
                fail(move, REFUSAL_STALE, "The VM was started again on this host.");
        if (handover_due(agent, heard_usec + PATIENCE_USEC) || is_overdue(agent, move))
                fail(move, REFUSAL_FAILED, "The target didn't load the VM in time.");

        if (progress->cancelled)
                handover_enter(agent, move, MOVE_RETURNING);
        else
                repeat(agent, move, STEP_LOAD);
}

static void finish_moved(Agent *agent, Move *move) {
        source_send(agent, move, STEP_FORGET);

        /* A copy that somebody has started here since is a VM of this host like any other. */
        if (agent_vm(agent, move->vm_id) && !copy_is_active(&move->progress->copy))
                inventory_gone(agent, move->vm_id, ENDING_MIGRATED, 0);
        source_finish(agent, move, move->outcome);
}

static void advance_committing(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        const Peer *target = agent_peer(agent, move->peer);
        bool arrived = progress->standing == STANDING_ARRIVED;
        bool discarded = task_in(progress->succeeded, TASK_DISCARD);
        bool retired = discarded && progress->copy.state == COPY_ABSENT && !progress->copy.defined;
        bool restarted = discarded && copy_is_active(&progress->copy);

        if (progress->standing == STANDING_DROPPED || (restarted && !arrived && !move_is_live(move))) {
                move->may_have_run = move->may_have_run || restarted;
                fail(move, REFUSAL_STALE, "The VM was started again on this host.");
                handover_enter(agent, move, MOVE_RETURNING);
                return;
        }

        /* Undefining comes after the write where a restart could otherwise take the VM back, or could
         * mistake the missing definition for libvirt's word that the migration succeeded. */
        if (!retired && (progress->durable || discarded || (move_is_live(move) && move->fresh)))
                handover_task(agent, move, TASK_DISCARD);

        if (arrived && (retired || (restarted && move->resolved)))
                finish_moved(agent, move);
        else if (arrived && restarted)
                handover_unsettle(agent,
                                  move,
                                  "The VM is active here, although it was handed over to %s. If it is "
                                  "active there too, destroy one of the two. Then resolve this move.",
                                  move->peer);
        else if (retired && move->resolved && !(target && target->up)) {
                handover_explain(move,
                                 REFUSAL_UNREACHABLE,
                                 "The operator gave the VM up to %s, which doesn't answer.",
                                 move->peer);
                source_finish(agent, move, OUTCOME_STOPPED);
        } else if (!arrived && (move_is_live(move) || retired))
                repeat(agent, move, STEP_COMMIT);
}

static void explain_stopped(Move *move, const Observation *copy) {
        if (move_is_live(move) && !move->migrated)
                handover_explain(move,
                                 REFUSAL_STALE,
                                 "The VM stopped during its migration.%s",
                                 copy->defined ? " It is still defined on this host." : "");
        else if (copy->image)
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM is shut off, and defined on this host. It may have run since it "
                                 "was saved to %s, so that image was not restored.",
                                 move->offer->parcel->image_path);
        else if (move->estimate.mechanism == MECHANISM_SUSPEND)
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM's process ended, and no whole image of it was found. It is shut "
                                 "off, and defined on this host; start it again, and remove any %s.",
                                 strempty(move->offer->parcel->image_path));
        else
                handover_explain(move,
                                 REFUSAL_FAILED,
                                 "The VM's process ended during the handover. It is shut off, and defined "
                                 "on this host; start it again.");
}

static void returned(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        bool active = copy_is_active(&progress->copy);

        /* The move holds the VM's room until the inventory does. */
        if (active && !agent_vm(agent, move->vm_id) &&
            !handover_due(agent, progress->issued_usec[TASK_ADOPT] + UNSETTLED_AFTER_USEC))
                return;

        handover_settle(move);
        move->outcome = active ? OUTCOME_FAILED : OUTCOME_STOPPED;
        if (!active)
                explain_stopped(move, &progress->copy);
        handover_enter(agent, move, MOVE_ABORTING);
}

static void advance_returning(Agent *agent, Move *move) {
        const Progress *progress = move->progress;
        const Observation *copy = &progress->copy;
        CopyState stamped = stamped_state(move);
        bool cold = !move_is_live(move);
        bool loadable = cold && !move->may_have_run &&
                        (copy->image || move->estimate.mechanism == MECHANISM_RESTART);

        /* The target's paused copy may hold locks on the disks. */
        if (cold)
                repeat(agent, move, STEP_ABORT);

        if (copy->state == COPY_UNKNOWN || copy->state == COPY_ARRIVING)
                handover_task(agent, move, TASK_OBSERVE);
        else if (copy->state == COPY_LEAVING)
                handover_task(agent, move, TASK_CANCEL);
        else if (task_in(progress->succeeded, TASK_ADOPT))
                returned(agent, move);
        else if (loadable && copy->state == COPY_ABSENT)
                handover_task(agent, move, TASK_LOAD);
        else if (loadable && copy_is_active(copy)) {
                /* From here on the image is stale, and the journal must know before the guest runs. */
                move->may_have_run = true;
                handover_persist(agent, move);
        } else if (cold && !progress->durable)
                return;
        else if (!move->paused && (stamped == COPY_FROZEN || (cold && stamped == COPY_PAUSED)))
                handover_task(agent, move, TASK_RESUME);
        else
                handover_task(agent, move, TASK_ADOPT);
}

static void advance_aborting(Agent *agent, Move *move) {
        if (move->progress->standing != STANDING_DROPPED && !move->resolved) {
                repeat(agent, move, STEP_ABORT);
                return;
        }

        source_send(agent, move, move->progress->standing == STANDING_DROPPED ? STEP_FORGET : STEP_ABORT);
        source_finish(agent, move, move->outcome);
}

void source_advance(Agent *agent, Move *move) {
        switch (move->state) {
        case MOVE_INSPECTING:
        case MOVE_OFFERED:
        case MOVE_WAITING:
        case MOVE_STARTING:
                offer_advance(agent, move);
                break;
        case MOVE_TRANSFERRING:
                if (move_is_delegated(move))
                        delegate_advance(agent, move);
                else
                        advance_transferring(agent, move);
                break;
        case MOVE_LOADING:
                advance_loading(agent, move);
                break;
        case MOVE_COMMITTING:
                advance_committing(agent, move);
                break;
        case MOVE_RETURNING:
                advance_returning(agent, move);
                break;
        case MOVE_ABORTING:
                advance_aborting(agent, move);
                break;
        default:
                break;
        }
}

/* --- News --- */

static void on_arrived(Agent *agent, Move *move, const Report *report) {
        move->progress->standing = STANDING_ARRIVED;
        move->outcome = report->stopped ? OUTCOME_STOPPED : OUTCOME_MOVED;
        move->bytes = MAX(move->bytes, report->bytes);
        if (move->duration_usec == 0)
                move->duration_usec = usec_sub(agent->now_usec, move->started_usec);
        if (!move_is_live(move))
                move->downtime_usec = move->duration_usec;
        else if (report->downtime_usec > 0)
                move->downtime_usec = MIN(report->downtime_usec, move->duration_usec);

        if (move->state != MOVE_COMMITTING)
                handover_enter(agent, move, MOVE_COMMITTING);
        handover_explain(
                move, report->stopped ? REFUSAL_FAILED : REFUSAL_NONE, "%s", strempty(report->detail));
        if (!report->stopped && move->reason == REASON_DRAIN && move->offer->last_resort)
                handover_explain(
                        move, REFUSAL_NONE, "Only %s could take it, and its QEMU is older.", move->peer);
}

static void on_report(Agent *agent, Move *move, const Report *report) {
        Progress *progress = move->progress;
        Error why;

        /* The target keeps no durable record of a refusal, so one may be older than its later consent. */
        bool dropped = report->standing == STANDING_DROPPED && report->begun;

        if (progress->standing == STANDING_ARRIVED || progress->standing == STANDING_DROPPED)
                return;

        if (report->standing == STANDING_ARRIVED)
                on_arrived(agent, move, report);
        else if (dropped || (report->standing == STANDING_UNKNOWN && move->state == MOVE_ABORTING)) {
                progress->standing = STANDING_DROPPED;
                error_format(&why, "%s gave the move up: %s", move->peer, strempty(report->detail));
                fail(move, REFUSAL_FAILED, why.message);
        } else if (report->standing == STANDING_LOADED && move->state == MOVE_LOADING &&
                   !move->may_have_run) {
                move->fresh = true;
                handover_enter(agent, move, MOVE_COMMITTING);
        } else if (report->standing == STANDING_IN_DOUBT && move->state == MOVE_COMMITTING && !move->fresh)
                handover_unsettle(agent,
                                  move,
                                  "The VM ended here unseen, and may have run on after it was copied. %s "
                                  "holds that copy, paused.",
                                  move->peer);
}

void source_report(Agent *agent, Peer *peer, const Report *report) {
        Move *move = agent_move(agent, report->move_id);
        bool settled = report->standing == STANDING_ARRIVED || report->standing == STANDING_DROPPED;

        if (move && (move->incoming || !streq(move->peer, peer->name))) {
                if (!move->incoming)
                        offer_rival_report(agent, move, peer, report);
                return;
        }

        if (move && move->state != MOVE_DONE) {
                move->progress->heard_usec = agent->now_usec;
                agent->mover_wake_usec = 0;
                if (move->state < MOVE_TRANSFERRING)
                        offer_report(agent, move, report);
                else if (move_is_delegated(move))
                        delegate_report(move, report);
                else
                        on_report(agent, move, report);
                return;
        }

        /* The target keeps its record until told, so that it can answer a source that has restarted. */
        if (report->standing == STANDING_UNKNOWN || (settled && !report->begun) || agent->store_error ||
            (move && move_is_open(move)))
                return;

        Step step = STEP_FORGET;
        if (move && !settled)
                step = move->fresh && move->resolved && move->refusal == REFUSAL_UNREACHABLE ? STEP_COMMIT
                                                                                             : STEP_ABORT;
        if (move && !settled && move->outcome == OUTCOME_MOVED)
                return;
        source_send(agent, move ? move : &(Move){ .id = report->move_id, .peer = peer->name }, step);
}

static Move *outgoing_move(const Agent *agent, const char *vm_id) {
        Move *move = handover_open_move(agent, vm_id);

        return move && !move->incoming && move->state != MOVE_DONE ? move : NULL;
}

void source_migrated_out(Agent *agent, const char *vm_id) {
        Move *move = outgoing_move(agent, vm_id);

        if (move && move->state == MOVE_TRANSFERRING) {
                note_gone(move->progress, agent->now_usec);
                agent->mover_wake_usec = 0;
        }
}

bool source_vm_gone(Agent *agent, const char *vm_id, Ending ending, usec_t at_usec) {
        Move *move = outgoing_move(agent, vm_id);

        agent->mover_wake_usec = 0;
        if (!move || move->state < MOVE_TRANSFERRING || move->state >= MOVE_RETURNING)
                return false;

        note_gone(move->progress, at_usec);
        if (!move_is_live(move))
                return true;

        move->migrated = move->migrated || ending == ENDING_MIGRATED;
        return move->migrated;
}

void source_vm_seen(Agent *agent, const VmInfo *info) {
        Move *move = outgoing_move(agent, info->id);

        if (!move)
                return;
        agent->mover_wake_usec = 0;

        /* Somebody has started the VM since it was saved, so the image is stale. */
        if (!move_is_live(move) && move->progress->gone && info->move_id != move->id &&
            !move->may_have_run) {
                move->may_have_run = true;
                handover_persist(agent, move);
        }
}

void source_resolve(Agent *agent, Move *move, bool keep) {
        move->resolved = true;
        if (move->state == MOVE_ABORTING || move->progress->standing == STANDING_ARRIVED) {
                agent->mover_wake_usec = 0;
                return;
        }

        /* A VM that won't load is left defined, for the operator to start. */
        if (keep && move->state == MOVE_RETURNING)
                move->may_have_run = true;
        move->fresh = !keep;
        handover_enter(agent, move, keep ? MOVE_RETURNING : MOVE_COMMITTING);
        if (keep)
                handover_explain(move, REFUSAL_FAILED, "The operator kept the VM on this host.");
}
