/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* This host's own sleep: it stays empty, asks its peers, stores that it sleeps, and only then does. */

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/power/state.h"
#include "policy/rules/limits.h"

#define ASK_USEC (10 * USEC_PER_SEC)
#define ASK_AGAIN_USEC USEC_PER_SEC
/* After an attempt that was given up, and after a sleep that failed. */
#define RETRY_PACES 4
#define FAILED_RETRY_USEC USEC_PER_HOUR

static PowerState own_state(const Agent *agent) {
        return agent->power->own ? agent->power->own->state : POWER_AWAKE;
}

static Sleeper *own_terms(const Agent *agent) {
        const PowerSettings *settings = &agent->settings->power;
        Sleeper *sleeper = record_new(&sleeper_schema);

        *sleeper = (Sleeper){ .name = xstrdup(agent->name),
                              .mac = xstrdup(settings->mac),
                              .room = agent->room,
                              .boot_usec = settings->boot_usec,
                              .min_hosts = settings->min_hosts,
                              .spare_hosts = settings->spare_share + agent->settings->spare_hosts };
        return sleeper;
}

void sleep_tell(Agent *agent, const char *peer) {
        _cleanup_record_ Sleeper *own = agent->power->own ? record_ref(agent->power->own) : own_terms(agent);

        power_send(agent, peer, (PowerMessage){ POWER_STEP_STATE, agent->power->id, own });
}

static void enter(Agent *agent, PowerState state, const char *detail) {
        _cleanup_record_ Sleeper *terms = own_terms(agent);
        Power *power = agent->power;
        bool was_leaving = agent->status.sleeping;

        record_unref(power->own);
        power->own = sleeper_in_state(agent, terms, state, detail);
        agent->status.sleeping = sleeper_is_away(power->own);
        power->id++;
        power->failed = false;
        sleep_tell(agent, NULL);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
        if (agent->status.sleeping != was_leaving) {
                actions_announce(agent->actions, TOPIC_POWER, agent->name, power->own);
                agent_request_review(agent, TRIGGER_FLEET, NULL);
                power->news = true;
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
        return true;
}

static bool has_keeper(const Agent *agent, const char *name) {
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (reserve_counts_on(agent, peer, CENSUS_ASSENTING)) {
                        const Partner *partner = g_hash_table_lookup(agent->power->partners, peer->name);

                        if (sleepers_find(partner->assent->others, name))
                                return true;
                }
        return false;
}

/* This host, and every one that relies on it, must leave behind a peer that can wake it. */
static bool all_are_kept(const Agent *agent, Error *why) {
        if (!has_keeper(agent, agent->name))
                return error_set(
                        why,
                        false,
                        "No peer has agreed to wake it. It needs WakeMAC= here, or WakeCommand= on a "
                        "peer.");
        LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers)
                if (sleeper->state == POWER_ASLEEP && wake_is_possible(agent, sleeper) &&
                    !has_keeper(agent, sleeper->name))
                        return error_set(why, false, "No other peer could wake %s.", sleeper->name);
        return true;
}

static bool may_sleep(Agent *agent, Error *why) {
        const PowerSettings *settings = &agent->settings->power;
        Power *power = agent->power;

        if (settings->sleep == SLEEP_NO || !is_idle(agent, why)) {
                power->empty_usec = 0;
                return false;
        }
        if (power->empty_usec == 0)
                power->empty_usec = agent->now_usec;
        if (power->failed && !power_due(agent, power->retry_usec))
                return error_set(why, false, "%s", power->own->detail);
        if (!power_due(agent, usec_add(power->empty_usec, settings->after_usec)))
                return error_set(why,
                                 false,
                                 "It hasn't been empty for %s yet.",
                                 FORMAT_DURATION(settings->after_usec));

        _cleanup_record_ Sleeper *terms = own_terms(agent);
        if (limits_check_host(agent, why) != REFUSAL_NONE ||
            !reserve_suffices(agent, CENSUS_PEERS, terms, why))
                return false;
        if (agent->settings->mode != MODE_ACT)
                return error_set(why, false, "It would sleep now, but Mode=advise.");
        return true;
}

static void set_obstacle(Agent *agent, const char *text) {
        if (streq(agent->power->obstacle.message, text))
                return;

        error_format(&agent->power->obstacle, "%s", strempty(text));
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

static void give_up(Agent *agent, const char *why) {
        enter(agent, POWER_AWAKE, why);
        set_obstacle(agent, why);
        agent->power->retry_usec = agent->now_usec + RETRY_PACES * agent->pace_usec;
}

static void store_nap(Agent *agent, const SleepPeriod *period, bool keep, uint64_t token) {
        _cleanup_free_ char *key = xasprintf("%" PRIu64, period->from_usec);

        actions_store(agent->actions,
                      TABLE_SLEEP_PERIODS,
                      key,
                      keep ? period : NULL,
                      period->until_usec > 0,
                      token);
}

static void fall_asleep(Agent *agent) {
        Power *power = agent->power;
        _cleanup_free_ char *why = xasprintf("It has been empty for %s, and the fleet has room to spare.",
                                             FORMAT_DURATION(agent->now_usec - power->empty_usec));

        enter(agent, POWER_ASLEEP, why);
        set_obstacle(agent, NULL);
        power->period = record_new(&sleep_period_schema);
        power->period->from_usec = agent->now_usec;
        power->token = ++agent->last_token;
        store_nap(agent, power->period, true, power->token);
}

static void await_assent(Agent *agent) {
        Power *power = agent->power;
        Error why;

        if (all_are_kept(agent, &why) && reserve_suffices(agent, CENSUS_ASSENTING, power->own, &why))
                fall_asleep(agent);
        else if (power_due(agent, power->own->state_usec + ASK_USEC)) {
                give_up(agent, why.message);
                power->retry_usec =
                        MAX(power->retry_usec, agent->now_usec + agent->settings->power.boot_usec);
        } else if (power_due(agent, power->retry_usec)) {
                sleep_tell(agent, NULL);
                power->retry_usec = agent->now_usec + ASK_AGAIN_USEC;
                (void) power_due(agent, power->retry_usec);
        }
}

void sleep_run(Agent *agent) {
        Power *power = agent->power;
        Error why = { 0 };

        if (agent->status.sleeping)
                return;

        bool may = may_sleep(agent, &why);
        if (own_state(agent) == POWER_ASKING) {
                if (may)
                        await_assent(agent);
                else
                        give_up(agent, why.message);
        } else if (!may)
                set_obstacle(agent, why.message);
        else if (power_due(agent, power->retry_usec)) {
                enter(agent, POWER_ASKING, NULL);
                power->retry_usec = agent->now_usec + ASK_AGAIN_USEC;
                (void) power_due(agent, power->retry_usec);
        }
}

/* Hosts are woken by rising name, so the last names have the right of way. */
void sleep_yield(Agent *agent, const char *peer) {
        if (own_state(agent) == POWER_ASKING && strcmp(peer, agent->name) > 0) {
                _cleanup_free_ char *why = xasprintf("%s goes first.", peer);

                give_up(agent, why);
        }
}

static void end_nap(Agent *agent, bool slept) {
        _cleanup_record_ SleepPeriod *begun = TAKE_PTR(agent->power->period);
        _cleanup_record_ SleepPeriod *period = record_copy(begun);

        period->until_usec = slept ? MAX(agent->now_usec, period->from_usec + 1) : 0;
        store_nap(agent, period, slept, 0);
        agent->power->token = agent->power->empty_usec = agent->power->due_usec = 0;
}

void sleep_stored(Agent *agent, const char *failure) {
        Error why;

        agent->power->token = 0;
        if (failure)
                sleep_ended(agent, failure);
        else if (is_idle(agent, &why) && agent->settings->power.sleep != SLEEP_NO)
                actions_sleep(agent->actions);
        else {
                end_nap(agent, false);
                enter(agent, POWER_AWAKE, NULL);
        }
}

void sleep_ended(Agent *agent, const char *failure) {
        Power *power = agent->power;

        if (!power->period)
                return;

        end_nap(agent, !failure);
        if (failure) {
                _cleanup_free_ char *why = xasprintf("It failed to sleep: %s", failure);

                give_up(agent, why);
                power->failed = true;
                power->retry_usec = agent->now_usec + FAILED_RETRY_USEC;
        } else if (agent->status.sleeping) {
                enter(agent, POWER_AWAKE, NULL);
                power->began_usec = agent->now_usec;
        }
}
