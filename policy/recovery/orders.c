/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sends a recovery's orders, repeats them, and acts on the targets' reports. */

#include "policy/recovery/orders.h"

#include "base/alloc.h"
#include "policy/recovery/plan.h"

#define TRIALS_PER_TARGET 4
#define TRIAL_USEC USEC_PER_MINUTE
#define TAKE_USEC (5 * USEC_PER_MINUTE)
/* Two claims on one VM may both lose. Each waits for a random time, up to this much for each clash. */
#define CLASH_USEC (2 * USEC_PER_SEC)
#define CLASHES_MAX 12
/* How long a plan that leaves a VM out may wait for another recovery's claims to end. */
#define OTHER_RECOVERY_USEC USEC_PER_MINUTE
/* A file server keeps a dead client's locks for a while: NFS for a lease, which is usually 90 s. */
#define LOCKED_USEC (2 * USEC_PER_MINUTE)
#define LOCKED_RETRY_USEC (5 * USEC_PER_SEC)

static size_t count_open_orders(const RecoveryJob *job, const char *target) {
        size_t count = 0;

        LIST_FOREACH(const RecoveryItem, item, job->items)
                count += item->order_id != 0 && (!target || streq(item->target, target));
        return count;
}

static void open_order(Agent *agent, RecoveryItem *item) {
        item->order_id = random_u64(&agent->random) | 1;
        item->ordered_usec = agent->now_usec;
        item->sent_usec = 0;
}

static void repeat_order(Agent *agent, const RecoveryJob *job, RecoveryItem *item) {
        if (item->sent_usec > 0 && !recovery_due(agent, item->sent_usec + RECOVERY_REPEAT_USEC))
                return;

        item->sent_usec = agent->now_usec;
        (void) recovery_due(agent, item->sent_usec + RECOVERY_REPEAT_USEC);
        recovery_send(agent,
                      item->target,
                      (RecoveryMessage){ item->fate == RECOVERY_FATE_ORDERED ? RECOVERY_STEP_TAKE
                                                                             : RECOVERY_STEP_TRY,
                                         item->order_id,
                                         job->id,
                                         job->dead_hosts,
                                         job->surveyed->str,
                                         job->caller,
                                         item->home,
                                         item->vm });
}

static void
block(Agent *agent, const RecoveryJob *job, RecoveryItem *item, Refusal refusal, const char *detail) {
        _cleanup_free_ char *text =
                xasprintf("%s of %s is not recovered. %s", strempty(item->vm->name), item->home, detail);
        _cleanup_free_ char *cause = xstrdup(detail);

        recovery_item_settle(item, RECOVERY_FATE_BLOCKED, NULL, refusal, cause);
        if (job->state == RECOVERY_JOB_STARTING)
                recovery_announce(
                        agent,
                        (RecoveryNews){
                                job->id, false, item->vm->vm_id, item->vm->name, text, .bad = true });
}

/* --- Trials --- */

static bool needs_trial(const RecoveryItem *item) {
        return item->fate == RECOVERY_FATE_PLANNED && item->target &&
               !g_hash_table_contains(item->verdicts, item->target);
}

/* Returns whether any is still to be answered. */
static bool send_trials(Agent *agent, RecoveryJob *job) {
        bool waiting = false;

        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->order_id != 0 && recovery_due(agent, item->ordered_usec + TRIAL_USEC))
                        recovery_item_note_verdict(item, REFUSAL_UNREACHABLE, "It doesn't answer.");
                if (!needs_trial(item))
                        continue;

                waiting = true;
                if (item->order_id == 0 && count_open_orders(job, item->target) < TRIALS_PER_TARGET)
                        open_order(agent, item);
                if (item->order_id != 0)
                        repeat_order(agent, job, item);
        }
        return waiting;
}

bool recovery_orders_try(Agent *agent, RecoveryJob *job) {
        if (send_trials(agent, job))
                return false;

        /* One VM's refusal may free room for another, so all are planned again until none needs a trial. */
        bool claimed = recovery_plan_sift_again(agent, job);
        recovery_plan_assign(agent, job);
        if (send_trials(agent, job))
                return false;

        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->fate != RECOVERY_FATE_PLANNED || item->target)
                        continue;

                /* A VM that another recovery is taking counts twice: in this plan, and in the room that its
                 * target holds. So it can seem to be in its own way, or in another VM's. */
                if (claimed && !recovery_due(agent, job->entered_usec + OTHER_RECOVERY_USEC))
                        return false;
                block(agent, job, item, item->refusal, item->detail);
        }
        return true;
}

/* --- Taking --- */

/* Orders go out in the plan's order, and a target has one at a time. */
static void open_next_orders(Agent *agent, RecoveryJob *job) {
        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->fate != RECOVERY_FATE_PLANNED)
                        continue;
                if (job->failure) {
                        recovery_item_settle(item,
                                             RECOVERY_FATE_BLOCKED,
                                             NULL,
                                             REFUSAL_STALE,
                                             "The recovery has stopped.");
                        continue;
                }
                if (count_open_orders(job, item->target) > 0 || !recovery_due(agent, item->not_before_usec))
                        return;
                item->fate = RECOVERY_FATE_ORDERED;
                open_order(agent, item);
        }
}

bool recovery_orders_take(Agent *agent, RecoveryJob *job) {
        bool finished = true;

        LIST_FOREACH(RecoveryItem, item, job->items)
                if (item->order_id != 0 && recovery_due(agent, item->ordered_usec + TAKE_USEC)) {
                        Error why;

                        error_format(&why,
                                     "%s has not said whether it has taken the VM. It may still do so.",
                                     item->target);
                        block(agent, job, item, REFUSAL_UNREACHABLE, why.message);
                }
        open_next_orders(agent, job);

        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->order_id != 0)
                        repeat_order(agent, job, item);
                finished &= item->fate > RECOVERY_FATE_ORDERED;
        }
        return finished;
}

static void
on_taken(Agent *agent, const RecoveryJob *job, RecoveryItem *item, const RecoveryMessage *report) {
        Error why;

        if (report->running || !item->vm->running) {
                item->fate = RECOVERY_FATE_RECOVERED;
                item->order_id = 0;
                return;
        }
        error_format(&why,
                     "It is defined on %s, but doesn't run; \"larsctl start\" starts it. %s",
                     item->target,
                     strempty(report->detail));
        block(agent, job, item, REFUSAL_FAILED, g_strchomp(why.message));
}

/* Another target would meet the same lock. Each try is a new claim, so the votes are never old. */
static void on_locked(Agent *agent, RecoveryJob *job, RecoveryItem *item, const char *detail) {
        if (job->locked_usec == 0) {
                job->locked_usec = agent->now_usec;
                recovery_job_warn(job,
                                  "A disk of %s is still locked. Waiting up to %s for the storage to drop "
                                  "the locks of %s.",
                                  strempty(item->vm->name),
                                  FORMAT_DURATION(LOCKED_USEC),
                                  item->home);
        }
        if (agent->now_usec < job->locked_usec + LOCKED_USEC) {
                item->not_before_usec = agent->now_usec + LOCKED_RETRY_USEC;
                return;
        }

        _cleanup_free_ char *why = xasprintf("One of its disks stays locked. Find out on the storage who "
                                             "holds the lock, and then run the command again. %s",
                                             detail);
        block(agent, job, item, REFUSAL_STORAGE, why);
}

static void on_refused(Agent *agent, RecoveryJob *job, RecoveryItem *item, const RecoveryMessage *report) {
        const char *detail = strempty(report->detail);

        item->fate = RECOVERY_FATE_PLANNED;
        item->order_id = 0;
        if (report->refusal == REFUSAL_STALE || report->refusal == REFUSAL_UNREACHABLE) {
                if (!job->failure)
                        job->failure = xasprintf("%s Run the command again.", detail);
                block(agent, job, item, report->refusal, detail);
        } else if (report->locked)
                on_locked(agent, job, item, detail);
        else if (report->refusal == REFUSAL_BUSY && ++item->clashes <= CLASHES_MAX)
                item->not_before_usec =
                        agent->now_usec + 1 + random_below(&agent->random, item->clashes * CLASH_USEC);
        else if (report->refusal == REFUSAL_BUSY)
                block(agent, job, item, report->refusal, detail);
        else {
                recovery_item_note_verdict(item, report->refusal, detail);
                recovery_plan_reassign(agent, job, item);
                if (!item->target)
                        block(agent, job, item, item->refusal, item->detail);
        }
}

void recovery_orders_reported(Agent *agent,
                              RecoveryJob *job,
                              const char *target,
                              const RecoveryMessage *report) {
        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->order_id == 0 || item->order_id != report->id || !streq(item->target, target))
                        continue;

                if (report->refusal == REFUSAL_DUPLICATE && !isempty(report->holder))
                        recovery_item_settle(
                                item, RECOVERY_FATE_ELSEWHERE, report->holder, REFUSAL_NONE, report->detail);
                else if (item->fate == RECOVERY_FATE_PLANNED)
                        /* Another recovery's claim will have ended by the time of the order. */
                        recovery_item_note_verdict(item,
                                                   report->refusal == REFUSAL_BUSY ? REFUSAL_NONE
                                                                                   : report->refusal,
                                                   report->detail);
                else if (report->refusal == REFUSAL_NONE)
                        on_taken(agent, job, item, report);
                else
                        on_refused(agent, job, item, report);

                if (job->state == RECOVERY_JOB_STARTING)
                        recovery_announce(agent, (RecoveryNews){ job->id });
        }
}
