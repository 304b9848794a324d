/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Hands events to the modules of power/, and runs them when their timer is due. */

#include "policy/power/power.h"

#include "base/alloc.h"
#include "policy/power/acks.h"
#include "policy/power/reserve.h"
#include "policy/power/sleep.h"
#include "policy/power/timer.h"
#include "policy/power/wake.h"

#define POLL_MIN_USEC (250 * USEC_PER_MSEC)

void power_init(Agent *agent) {
        agent->sleep_acks = acks_new();
        agent->reserve = reserve_new();
        agent->own_sleep = sleep_new();
        agent->waker = waker_new();
}

void power_done(Agent *agent) {
        waker_free(agent->waker);
        sleep_free(agent->own_sleep);
        free(agent->reserve);
        acks_free(agent->sleep_acks);
        list_clear(&agent->sleepers);
}

const Sleeper *power_sleeper(const Agent *agent, const char *name) {
        return streq(name, agent->name) ? sleep_own(agent) : sleepers_find(agent->sleepers, name);
}

const GPtrArray *power_sleepers(const Agent *agent) {
        return agent->sleepers;
}

const char *power_obstacle(const Agent *agent) {
        return sleep_obstacle(agent);
}

void power_want(Agent *agent, const Notice *wanted) {
        wake_for_room(agent, wanted);
}

static void on_message(Agent *agent, const char *peer, const PowerMessage *message) {
        if (!agent_peer(agent, peer)->up)
                return;

        if (message->step == POWER_STEP_STATE)
                wake_receive_state(agent, peer, message);
        else if (message->step == POWER_STEP_SLEEPERS)
                wake_receive_sleepers(agent, message);
        else if (message->step == POWER_STEP_ACK)
                sleep_receive_ack(agent, peer, message);
}

static void on_peer(Agent *agent, const char *peer, bool up) {
        acks_remove(agent->sleep_acks, peer);
        wake_peer_changed(agent, peer, up);
        /* Even a host that is awake sends its terms: the peer may later hear from a third host that it
         * sleeps. */
        if (up && (sleep_own(agent) || agent->settings->power.sleep != SLEEP_NO))
                sleep_send_state(agent, peer);
}

void power_event(Agent *agent, const Event *event) {
        switch (event->kind) {
        case EVENT_RESTORE:
                if (event->table == TABLE_SLEEPERS)
                        wake_restore(agent, event->record);
                else if (event->table == TABLE_SLEEP_PERIODS)
                        sleep_restore(agent, event->record);
                break;
        case EVENT_SETTINGS:
                sleep_settings_changed(agent);
                agent->power_wake_usec = 0;
                break;
        case EVENT_VM_SEEN:
                sleep_vm_seen(agent);
                break;
        case EVENT_STORED:
                if (!sleep_stored(agent, event->id, event->name))
                        wake_stored(agent, event->id, event->name);
                break;
        case EVENT_PEER_UP:
        case EVENT_PEER_DOWN:
                on_peer(agent, event->peer, event->kind == EVENT_PEER_UP);
                break;
        case EVENT_MESSAGE:
                if (record_schema(event->record) == &power_message_schema)
                        on_message(agent, event->peer, event->record);
                break;
        case EVENT_SLEEP_ENDED:
                sleep_ended(agent, event->name);
                break;
        case EVENT_WAKE_FAILED:
                wake_failed(agent, event->peer, event->name);
                break;
        case EVENT_OWN_NAMES:
                wake_sort_sleepers(agent);
                break;
        case EVENT_PEER_UNLISTED:
                wake_forget(agent, event->peer);
                break;
        default:
                break;
        }
}

/* Returns the longest boot time among this host and the peers that may sleep, or 0 if none may. */
static usec_t longest_boot_usec(const Agent *agent) {
        const PowerSettings *settings = &agent->settings->power;
        usec_t usec = settings->sleep == SLEEP_NO ? 0 : settings->boot_usec;

        LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                usec = MAX(usec, sleeper->boot_usec);
        return usec;
}

bool power_run(Agent *agent, usec_t *wake_usec) {
        sleep_start(agent);
        if (agent->power_wake_usec <= agent->now_usec) {
                usec_t boot_usec = longest_boot_usec(agent);
                usec_t poll_usec = MIN(boot_usec / SURGE_SAMPLES, agent->pace_usec);

                agent->power_wake_usec = USEC_INFINITY;
                if (boot_usec > 0) {
                        (void) power_due(agent, agent->now_usec + MAX(poll_usec, POLL_MIN_USEC));
                        reserve_sample(agent, boot_usec);
                }
                wake_run(agent);
                sleep_run(agent);

                agent->status.waking = false;
                LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                        agent->status.waking |= sleeper->state == POWER_WAKING;
        }
        *wake_usec = MIN(*wake_usec, agent->power_wake_usec);

        return sleep_take_change(agent);
}
