/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides when this host may sleep, and takes it through the attempt. */

#include "policy/power/sleep.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/power/acks.h"
#include "policy/power/reserve.h"
#include "policy/power/timer.h"
#include "policy/rules/limits.h"

#define ASK_USEC (10 * USEC_PER_SEC)
#define ASK_AGAIN_USEC USEC_PER_SEC
/* How long to wait after an attempt that was given up, and after a sleep that failed. */
#define RETRY_PACES 4
#define FAILED_RETRY_USEC USEC_PER_HOUR

struct OwnSleep {
        Sleeper *sleeper;    /* NULL before the first attempt */
        uint64_t id;         /* of the current state, and so of an attempt; see PowerMessage */
        uint64_t token;      /* of the write that the sleep waits for */
        SleepPeriod *period; /* that has begun and not ended */
        usec_t awake_usec;   /* when the agent started, or the host resumed */
        usec_t empty_usec;   /* since when the host has been idle, or 0 */
        usec_t retry_usec;   /* when to ask the peers again */
        bool failed;         /* the host failed to sleep at its last attempt */
        bool changed;        /* see sleep_take_change() */
        Error obstacle;
};

OwnSleep *sleep_new(void) {
        return new0(OwnSleep, 1);
}

void sleep_free(OwnSleep *self) {
        record_unref(self->sleeper);
        record_unref(self->period);
        free(self);
}

const Sleeper *sleep_own(const Agent *agent) {
        return agent->own_sleep->sleeper;
}

const char *sleep_obstacle(const Agent *agent) {
        return isempty(agent->own_sleep->obstacle.message) ? NULL : agent->own_sleep->obstacle.message;
}

usec_t sleep_awake_since(const Agent *agent) {
        return agent->own_sleep->awake_usec;
}

bool sleep_take_change(Agent *agent) {
        bool changed = agent->own_sleep->changed;

        agent->own_sleep->changed = false;
        return changed;
}

static PowerState own_state(const Agent *agent) {
        return agent->own_sleep->sleeper ? agent->own_sleep->sleeper->state : POWER_AWAKE;
}

static Sleeper *own_terms(const Agent *agent) {
        const PowerSettings *settings = &agent->settings->power;
        Sleeper *sleeper = record_new(&sleeper_schema);

        *sleeper = (Sleeper){ .name = xstrdup(agent->name),
                              .mac = xstrdup(settings->mac),
                              .room = agent->room,
                              .boot_usec = settings->boot_usec,
                              .min_hosts = settings->min_hosts,
                              .spare_hosts = settings->spare_share + agent->settings->spare_hosts,
                              .n_losses = agent->settings->spare_hosts };
        return sleeper;
}

void sleep_send_state(Agent *agent, const char *peer) {
        _cleanup_record_ Sleeper *own =
                agent->own_sleep->sleeper ? record_ref(agent->own_sleep->sleeper) : own_terms(agent);

        power_send(agent, peer, (PowerMessage){ POWER_STEP_STATE, agent->own_sleep->id, own });
}

static void enter(Agent *agent, PowerState state, const char *detail) {
        _cleanup_record_ Sleeper *terms = own_terms(agent);
        OwnSleep *self = agent->own_sleep;
        bool was_sleeping = agent->status.sleeping;

        record_unref(self->sleeper);
        self->sleeper = sleeper_in_state(agent, terms, state, detail);
        agent->status.sleeping = sleeper_is_away(self->sleeper);
        self->id++;
        acks_clear(agent->sleep_acks);
        self->failed = false;
        sleep_send_state(agent, NULL);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
        if (agent->status.sleeping != was_sleeping) {
                actions_announce(agent->actions, TOPIC_POWER, agent->name, self->sleeper);
                agent_request_review(agent, TRIGGER_FLEET, NULL);
                self->changed = true;
        }
}

static bool is_idle(const Agent *agent, Error *why) {
        if (!agent->host_up)
                return error_set(why, false, "libvirt doesn't answer.");
        if (list_length(agent->vms) > 0 || agent->n_bookings > 0 ||
            !resources_fit(agent->booked, (Resources){ 0 }))
                return error_set(why, false, "It holds VMs, or room for them.");
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->state != MOVE_DONE)
                        return error_set(why, false, "The move of %s is open.", strempty(move->vm_name));
        if (list_length(agent->dormant) > 0 && !agent->settings->power.with_defined_vms) {
                const DormantVm *first = agent->dormant->pdata[0];

                return error_set(why,
                                 false,
                                 "%s is %s here, and SleepWithDefinedVMs=no.",
                                 first->name,
                                 first->saved ? "suspended" : "defined");
        }
        if (agent->status.maintenance)
                return error_set(why, false, "It is in maintenance.");
        /* It is the room for the next host's VMs, or has its own turn to come. */
        if (roll_is_unfinished(agent->roll))
                return error_set(why, false, "A roll is unfinished.");
        return true;
}

static bool has_waker(const Agent *agent, const char *name) {
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (reserve_counts_on(agent, peer, RESERVE_ACKED)) {
                        const PowerMessage *ack = acks_get(agent->sleep_acks, peer->name);

                        if (sleepers_find(ack->others, name))
                                return true;
                }
        return false;
}

/* This host, and every sleeper that it could wake, must leave behind a peer that can wake it. */
static bool all_can_be_woken(const Agent *agent, Error *why) {
        if (!has_waker(agent, agent->name))
                return error_set(
                        why,
                        false,
                        "No peer has agreed to wake it. It needs WakeMAC= here, or WakeCommand= on a "
                        "peer.");
        LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                if (sleeper->state == POWER_ASLEEP && sleeper_can_be_woken(agent, sleeper) &&
                    !has_waker(agent, sleeper->name))
                        return error_set(why, false, "No other peer could wake %s.", sleeper->name);
        return true;
}

static bool may_sleep(Agent *agent, Error *why) {
        const PowerSettings *settings = &agent->settings->power;
        OwnSleep *self = agent->own_sleep;

        if (settings->sleep == SLEEP_NO || !is_idle(agent, why)) {
                self->empty_usec = 0;
                return false;
        }
        if (self->empty_usec == 0)
                self->empty_usec = agent->now_usec;
        if (self->failed && !power_due(agent, self->retry_usec))
                return error_set(why, false, "%s", self->sleeper->detail);
        if (!power_due(agent, usec_add(self->empty_usec, settings->after_usec)))
                return error_set(why,
                                 false,
                                 "It hasn't been empty for %s yet.",
                                 FORMAT_DURATION(settings->after_usec));

        _cleanup_record_ Sleeper *terms = own_terms(agent);
        if (limits_check_host(agent, why) != REFUSAL_NONE ||
            !reserve_suffices(agent, RESERVE_PEERS, terms, why))
                return false;
        if (agent->settings->mode != MODE_ACT)
                return error_set(why, false, "It would sleep now, but Mode=advise.");
        return true;
}

static void set_obstacle(Agent *agent, const char *text) {
        if (streq(agent->own_sleep->obstacle.message, text))
                return;

        error_format(&agent->own_sleep->obstacle, "%s", strempty(text));
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

static void give_up(Agent *agent, const char *why) {
        enter(agent, POWER_AWAKE, why);
        set_obstacle(agent, why);
        agent->own_sleep->retry_usec = agent->now_usec + RETRY_PACES * agent->pace_usec;
}

static void store_period(Agent *agent, const SleepPeriod *period, bool keep, uint64_t token) {
        _cleanup_free_ char *key = xasprintf("%" PRIu64, period->from_usec);

        actions_store(agent->actions,
                      TABLE_SLEEP_PERIODS,
                      key,
                      keep ? period : NULL,
                      period->until_usec > 0,
                      token);
}

static void fall_asleep(Agent *agent) {
        OwnSleep *self = agent->own_sleep;
        _cleanup_free_ char *why = xasprintf("It has been empty for %s, and the fleet has room to spare.",
                                             FORMAT_DURATION(agent->now_usec - self->empty_usec));

        enter(agent, POWER_ASLEEP, why);
        set_obstacle(agent, NULL);
        self->period = record_new(&sleep_period_schema);
        self->period->from_usec = agent->now_usec;
        self->token = ++agent->last_token;
        store_period(agent, self->period, true, self->token);
}

static void await_acks(Agent *agent) {
        OwnSleep *self = agent->own_sleep;
        Error why;

        if (all_can_be_woken(agent, &why) && reserve_suffices(agent, RESERVE_ACKED, self->sleeper, &why))
                fall_asleep(agent);
        else if (power_due(agent, self->sleeper->state_usec + ASK_USEC)) {
                give_up(agent, why.message);
                self->retry_usec = MAX(self->retry_usec, agent->now_usec + agent->settings->power.boot_usec);
        } else if (power_due(agent, self->retry_usec)) {
                sleep_send_state(agent, NULL);
                self->retry_usec = agent->now_usec + ASK_AGAIN_USEC;
                (void) power_due(agent, self->retry_usec);
        }
}

void sleep_run(Agent *agent) {
        OwnSleep *self = agent->own_sleep;
        Error why = { 0 };

        if (agent->status.sleeping)
                return;

        bool may = may_sleep(agent, &why);
        if (own_state(agent) == POWER_ASKING) {
                if (may)
                        await_acks(agent);
                else
                        give_up(agent, why.message);
        } else if (!may)
                set_obstacle(agent, why.message);
        else if (power_due(agent, self->retry_usec)) {
                enter(agent, POWER_ASKING, NULL);
                self->retry_usec = agent->now_usec + ASK_AGAIN_USEC;
                (void) power_due(agent, self->retry_usec);
        }
}

/* Hosts are woken in the order of their names, so the one whose name sorts last sleeps first. */
void sleep_yield(Agent *agent, const char *peer) {
        if (own_state(agent) == POWER_ASKING && strcmp(agent_own_name(agent, peer), agent->name) > 0) {
                _cleanup_free_ char *why = xasprintf("%s goes first.", peer);

                give_up(agent, why);
        }
}

static void end_period(Agent *agent, bool slept) {
        _cleanup_record_ SleepPeriod *begun = TAKE_PTR(agent->own_sleep->period);
        _cleanup_record_ SleepPeriod *period = record_copy(begun);

        period->until_usec = slept ? MAX(agent->now_usec, period->from_usec + 1) : 0;
        store_period(agent, period, slept, 0);
        agent->own_sleep->token = agent->own_sleep->empty_usec = agent->power_wake_usec = 0;
}

bool sleep_stored(Agent *agent, uint64_t token, const char *failure) {
        Error why;

        if (token != agent->own_sleep->token)
                return false;

        agent->own_sleep->token = 0;
        if (failure)
                sleep_ended(agent, failure);
        else if (is_idle(agent, &why) && agent->settings->power.sleep != SLEEP_NO)
                actions_sleep(agent->actions);
        else {
                end_period(agent, false);
                enter(agent, POWER_AWAKE, NULL);
        }
        return true;
}

void sleep_ended(Agent *agent, const char *failure) {
        OwnSleep *self = agent->own_sleep;

        if (!self->period)
                return;

        end_period(agent, !failure);
        if (failure) {
                _cleanup_free_ char *why = xasprintf("It failed to sleep: %s", failure);

                give_up(agent, why);
                self->failed = true;
                self->retry_usec = agent->now_usec + FAILED_RETRY_USEC;
        } else if (agent->status.sleeping) {
                enter(agent, POWER_AWAKE, NULL);
                self->awake_usec = agent->now_usec;
        }
}

void sleep_restore(Agent *agent, const SleepPeriod *period) {
        record_assign(&agent->own_sleep->period, period);
}

void sleep_start(Agent *agent) {
        if (agent->own_sleep->awake_usec > 0)
                return;

        agent->own_sleep->awake_usec = agent->now_usec;
        sleep_ended(agent, NULL);
}

void sleep_settings_changed(Agent *agent) {
        agent->own_sleep->retry_usec = 0;
}

void sleep_vm_seen(Agent *agent) {
        agent->own_sleep->empty_usec = 0;
}

void sleep_receive_ack(Agent *agent, const char *peer, const PowerMessage *ack) {
        if (ack->id != agent->own_sleep->id)
                return;

        acks_put(agent->sleep_acks, peer, ack);
        agent->power_wake_usec = 0;
}
