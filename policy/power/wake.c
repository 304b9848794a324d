/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps track of the peers that sleep, and wakes them. */

#include "policy/power/wake.h"

#include <math.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/targets.h"
#include "policy/power/reserve.h"
#include "policy/power/sleep.h"
#include "policy/power/timer.h"
#include "policy/settings/mac-address.h"

/* In boot times. A host that is still shutting down misses a call, so there are several. */
#define CALLS_PER_BOOT 2
#define TIMEOUT_BOOTS 2
#define RETRY_BOOTS 10
/* An agent that has just started doesn't see the hosts that are awake yet. */
#define SETTLE_USEC (30 * USEC_PER_SEC)

/* The latest state that a connected peer has announced, which may be an attempt to sleep. */
typedef struct PeerAttempt {
        uint64_t id;    /* see PowerMessage */
        uint64_t token; /* of the write that this host's ack waits for, or 0 */
} PeerAttempt;

struct Waker {
        GHashTable *attempts; /* PeerAttempt, by the peer's name */
        GHashTable *calls;    /* usec_t: when to call a host again that this one is waking, by its name */
};

Waker *waker_new(void) {
        Waker *waker = new0(Waker, 1);

        waker->attempts = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        waker->calls = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        return waker;
}

void waker_free(Waker *waker) {
        g_hash_table_unref(waker->attempts);
        g_hash_table_unref(waker->calls);
        free(waker);
}

static PeerAttempt *attempt_of(Agent *agent, const char *peer) {
        PeerAttempt *attempt = g_hash_table_lookup(agent->waker->attempts, peer);

        if (!attempt) {
                attempt = new0(PeerAttempt, 1);
                g_hash_table_insert(agent->waker->attempts, xstrdup(peer), attempt);
        }
        return attempt;
}

static const Sleeper *find(const Agent *agent, const char *name) {
        return sleepers_find(agent->sleepers, name);
}

static bool is_connected(const Agent *agent, const char *name) {
        const Peer *peer = agent_peer(agent, name);

        return peer && peer->up;
}

static bool terms_are_sane(const Sleeper *sleeper) {
        return sleeper && sleeper->boot_usec >= BOOT_MIN_USEC && sleeper->boot_usec <= BOOT_MAX_USEC &&
               isfinite(sleeper->spare_hosts) && sleeper->spare_hosts >= 0 &&
               (isempty(sleeper->mac) || mac_parse(sleeper->mac, (uint8_t[MAC_BYTES]){ 0 }));
}

static int compare_names(const void *left, const void *right, void *agent) {
        const Sleeper *a = *(const Sleeper *const *) left, *b = *(const Sleeper *const *) right;

        return strcmp(agent_own_name(agent, a->name), agent_own_name(agent, b->name));
}

void wake_sort_sleepers(Agent *agent) {
        if (agent->sleepers)
                g_ptr_array_sort_with_data(agent->sleepers, compare_names, agent);
}

/* Adds the sleeper to the list. A known one is replaced where it is, so a loop over the list may call
 * this. */
static void remember(Agent *agent, const Sleeper *sleeper) {
        GPtrArray **sleepers = &agent->sleepers;

        agent->power_wake_usec = 0;
        LIST_FOREACH(const Sleeper, old, *sleepers)
                if (streq(old->name, sleeper->name)) {
                        record_assign(&(*sleepers)->pdata[old_index], sleeper);
                        return;
                }
        list_append(sleepers, record_ref(sleeper));
        wake_sort_sleepers(agent);
}

/* Announces and stores a peer's new state. `terms` may have been freed when this returns. */
static void enter(Agent *agent, const Sleeper *terms, PowerState state, const char *detail, uint64_t token) {
        _cleanup_record_ Sleeper *sleeper = sleeper_in_state(agent, terms, state, detail);
        const Sleeper *old = find(agent, sleeper->name);
        PowerState before = old ? old->state : POWER_AWAKE;

        if (state != before && MAX(state, before) > POWER_ASKING)
                actions_announce(agent->actions, TOPIC_POWER, sleeper->name, sleeper);
        actions_announce(agent->actions, TOPIC_PEER, sleeper->name, NULL);
        actions_store(agent->actions, TABLE_SLEEPERS, sleeper->name, sleeper, false, token);
        g_hash_table_remove(agent->waker->calls, sleeper->name);
        remember(agent, sleeper);
}

/* Takes over the terms that a peer sent, but neither its times, which are on its clock, nor its detail. */
static void adopt(Agent *agent, const char *name, const Sleeper *theirs, PowerState state, uint64_t token) {
        _cleanup_record_ Sleeper *terms = record_copy(theirs);

        set_string(&terms->name, name);
        terms->since_usec = 0;
        enter(agent, terms, state, NULL, token);
}

void wake_restore(Agent *agent, const Sleeper *stored) {
        if (isempty(stored->name) || !terms_are_sane(stored))
                return;

        /* A host that was asking or waking is taken to be asleep. If it is awake after all, it will
         * connect. */
        bool unsure = stored->state == POWER_ASKING || stored->state == POWER_WAKING;
        _cleanup_record_ Sleeper *sleeper =
                unsure ? sleeper_in_state(agent, stored, POWER_ASLEEP, NULL) : record_ref(stored);
        remember(agent, sleeper);
}

void wake_forget(Agent *agent, const char *peer) {
        const Sleeper *sleeper = find(agent, peer);

        if (!sleeper)
                return;
        actions_store(agent->actions, TABLE_SLEEPERS, peer, NULL, false, 0);
        g_hash_table_remove(agent->waker->calls, peer);
        g_ptr_array_remove(agent->sleepers, (void *) sleeper);
}

/* --- The peers' messages --- */

void wake_peer_changed(Agent *agent, const char *peer, bool up) {
        _cleanup_list_ GPtrArray *away = NULL;
        const Sleeper *sleeper = find(agent, peer);

        g_hash_table_remove(agent->waker->attempts, peer);

        /* The message that it has fallen asleep may have been lost. */
        if (!up && sleeper && sleeper->state == POWER_ASKING)
                enter(agent, sleeper, POWER_ASLEEP, NULL, 0);
        else if (up && sleeper && sleeper->state != POWER_AWAKE && sleeper->state != POWER_WAKING)
                enter(agent, sleeper, POWER_WAKING, "Its agent has connected.", 0);

        LIST_FOREACH(const Sleeper, other, up ? agent->sleepers : NULL)
                if (other->state == POWER_ASLEEP && !streq(other->name, peer))
                        list_append(&away, record_ref(other));
        if (away)
                power_send(agent, peer, (PowerMessage){ POWER_STEP_SLEEPERS, .others = away });
}

static bool may_ack(const Agent *agent) {
        return host_is_in_service(agent->status.state) && !agent->store_error &&
               (!sleep_own(agent) || sleep_own(agent)->state == POWER_AWAKE);
}

static void send_ack(Agent *agent, const char *peer, uint64_t id) {
        _cleanup_list_ GPtrArray *wakeable = NULL;

        if (!may_ack(agent))
                return;
        LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                if (sleeper->state != POWER_AWAKE && sleeper_can_be_woken(agent, sleeper))
                        list_append(&wakeable, record_ref(sleeper));
        power_send(agent, peer, (PowerMessage){ POWER_STEP_ACK, id, .others = wakeable });
}

void wake_receive_state(Agent *agent, const char *peer, const PowerMessage *message) {
        PeerAttempt *attempt = attempt_of(agent, peer);
        const Sleeper *known = find(agent, peer), *own = message->own;

        if (!terms_are_sane(own) || own->state > POWER_ASLEEP || message->id < attempt->id)
                return;

        bool repeated = known && message->id == attempt->id && known->state == own->state;
        attempt->id = message->id;
        if (own->state == POWER_ASKING)
                sleep_yield(agent, peer);

        /* One that is waking counts as room on its way until its libvirt answers. */
        if (own->state == POWER_AWAKE && known && known->state == POWER_WAKING)
                return;
        if (!repeated) {
                attempt->token = own->state == POWER_ASKING ? ++agent->last_token : 0;
                adopt(agent, peer, own, own->state, attempt->token);
        } else if (own->state == POWER_ASKING && attempt->token == 0)
                send_ack(agent, peer, attempt->id);
}

void wake_stored(Agent *agent, uint64_t token, const char *failure) {
        LIST_FOREACH(const Sleeper, sleeper, failure ? NULL : agent->sleepers) {
                PeerAttempt *attempt = g_hash_table_lookup(agent->waker->attempts, sleeper->name);

                if (attempt && attempt->token == token) {
                        attempt->token = 0;
                        send_ack(agent, sleeper->name, attempt->id);
                }
        }
}

/* A host that this one has never met is ignored: it may be no peer of ours, so we wouldn't see it come
 * up. */
void wake_receive_sleepers(Agent *agent, const PowerMessage *message) {
        LIST_FOREACH(const Sleeper, theirs, message->others) {
                const Sleeper *ours = find(agent, theirs->name);

                if (!ours || !terms_are_sane(theirs) || is_connected(agent, ours->name))
                        continue;
                if (theirs->state == POWER_ASLEEP && ours->state == POWER_AWAKE)
                        adopt(agent, theirs->name, theirs, POWER_ASLEEP, 0);
                else if (theirs->state == POWER_WAKING && ours->state != POWER_WAKING)
                        enter(agent, ours, POWER_WAKING, "A peer has called it.", 0);
        }
}

/* --- Waking --- */

static void send_wake_call(Agent *agent, const Sleeper *sleeper) {
        usec_t *again_usec = new0(usec_t, 1);

        *again_usec = agent->now_usec + sleeper->boot_usec / CALLS_PER_BOOT;
        g_hash_table_insert(agent->waker->calls, xstrdup(sleeper->name), again_usec);
        actions_wake(agent->actions, sleeper);
}

static void wake(Agent *agent, const Sleeper *asleep, const char *why) {
        _cleanup_record_ Sleeper *before = record_ref(asleep);
        _cleanup_list_ GPtrArray *waking = NULL;

        enter(agent, before, POWER_WAKING, why, 0);
        list_append(&waking, record_ref(find(agent, before->name)));
        power_send(agent, NULL, (PowerMessage){ POWER_STEP_SLEEPERS, .others = waking });
        send_wake_call(agent, waking->pdata[0]);
}

void wake_failed(Agent *agent, const char *peer, const char *failure) {
        const Sleeper *sleeper = find(agent, peer);

        if (sleeper && sleeper->state == POWER_WAKING && !is_connected(agent, peer))
                enter(agent, sleeper, POWER_FAILED, failure, 0);
}

static void check_waking(Agent *agent, const Sleeper *sleeper) {
        const usec_t *again_usec = g_hash_table_lookup(agent->waker->calls, sleeper->name);
        const Peer *peer = agent_peer(agent, sleeper->name);
        usec_t timeout_usec = TIMEOUT_BOOTS * sleeper->boot_usec;

        if (peer && peer->up && host_status(agent, peer).state != HOST_UNKNOWN)
                enter(agent, sleeper, POWER_AWAKE, NULL, 0);
        else if (sleeper->state != POWER_WAKING)
                return;
        else if (power_due(agent, sleeper->state_usec + timeout_usec)) {
                _cleanup_free_ char *why = xasprintf("Its %s didn't answer within %s.",
                                                     peer && peer->up ? "libvirt" : "agent",
                                                     FORMAT_DURATION(timeout_usec));

                enter(agent, sleeper, POWER_FAILED, why, 0);
        } else if (again_usec && !is_connected(agent, sleeper->name) && power_due(agent, *again_usec))
                send_wake_call(agent, sleeper);
}

/* Returns the sleeper to wake for a VM of `size` or, if that is NULL, for the reserve; or NULL. One that
 * has failed to wake comes after all others, and only after RETRY_BOOTS. */
static const Sleeper *choose(const Agent *agent, const Resources *size, Error *why) {
        static const PowerState order[] = { POWER_ASLEEP, POWER_FAILED };

        for (size_t i = 0; i < ELEMENTSOF(order); i++)
                LIST_FOREACH(const Sleeper, sleeper, agent->sleepers) {
                        if (sleeper->state != order[i] || is_connected(agent, sleeper->name) ||
                            !sleeper_can_be_woken(agent, sleeper) ||
                            (sleeper->state == POWER_FAILED &&
                             agent->now_usec < sleeper->state_usec + RETRY_BOOTS * sleeper->boot_usec))
                                continue;
                        if (size ? resources_fit(*size, sleeper->room)
                                 : !reserve_suffices(agent, RESERVE_WITH_WAKING, sleeper, why))
                                return sleeper;
                }
        return NULL;
}

void wake_for_room(Agent *agent, const Notice *wanted) {
        Resources size = wanted->size;
        const Sleeper *sleeper = choose(agent, &size, NULL);

        if (sleeper && !reserve_has_gap(agent, wanted)) {
                _cleanup_free_ char *why = xasprintf("No host that is awake has %s and %s free.",
                                                     FORMAT_QUANTITY(size.vcpus, "vCPU"),
                                                     FORMAT_SIZE(size.memory_bytes));

                wake(agent, sleeper, why);
        }
}

void wake_by_name(Agent *agent, const char *peer, const char *why) {
        const Sleeper *sleeper = find(agent, peer);

        if (sleeper && sleeper->state == POWER_ASLEEP && !is_connected(agent, peer))
                wake(agent, sleeper, why);
}

void wake_run(Agent *agent) {
        const Sleeper *chosen;
        Error why;

        if (agent->status.sleeping)
                return;

        LIST_FOREACH(const Sleeper, sleeper, agent->sleepers)
                if (sleeper->state == POWER_WAKING || sleeper->state == POWER_FAILED)
                        check_waking(agent, sleeper);
        LIST_FOREACH(const Sleeper, sleeper, agent_roll_is_running(agent) ? agent->sleepers : NULL)
                if (sleeper->state == POWER_ASLEEP &&
                    roll_stage(agent->roll, agent_own_name(agent, sleeper->name)) == TURN_DRAINING &&
                    !is_connected(agent, sleeper->name) && sleeper_can_be_woken(agent, sleeper))
                        wake(agent, sleeper, "Its turn in a roll has come.");
        while ((chosen = choose(agent, NULL, &why)) &&
               power_due(agent, sleep_awake_since(agent) + MIN(SETTLE_USEC, chosen->boot_usec)))
                wake(agent, chosen, why.message);
}
