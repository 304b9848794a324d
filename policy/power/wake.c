/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The peers that sleep. Every host that knows of one may wake it. They all try them in the same order and
 * tell each other, so they seldom call twice, and a second call does no harm. */

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/targets.h"
#include "policy/power/state.h"
#include "policy/settings/mac-address.h"

/* In boot times. A host that is still shutting down misses a call, so there are several. */
#define CALLS_PER_BOOT 2
#define PATIENCE_BOOTS 2
#define RETRY_BOOTS 10
/* An agent that has just started doesn't see the hosts that are awake yet. */
#define SETTLE_USEC (30 * USEC_PER_SEC)

const Sleeper *sleepers_find(const GPtrArray *sleepers, const char *name) {
        LIST_FOREACH(const Sleeper, sleeper, sleepers)
                if (streq(sleeper->name, name))
                        return sleeper;
        return NULL;
}

static const Sleeper *find(const Agent *agent, const char *name) {
        return sleepers_find(agent->power->sleepers, name);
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

bool wake_is_possible(const Agent *agent, const Sleeper *sleeper) {
        return agent->settings->power.has_wake_command || !isempty(sleeper->mac);
}

static int compare_names(const void *a, const void *b) {
        return strcmp((*(const Sleeper *const *) a)->name, (*(const Sleeper *const *) b)->name);
}

/* Replaces a known one in its place, so a loop over the list may call this. */
static void remember(Agent *agent, const Sleeper *sleeper) {
        GPtrArray **sleepers = &agent->power->sleepers;

        agent->power->due_usec = 0;
        LIST_FOREACH(const Sleeper, old, *sleepers)
                if (streq(old->name, sleeper->name)) {
                        record_assign(&(*sleepers)->pdata[old_index], sleeper);
                        return;
                }
        list_append(sleepers, record_ref(sleeper));
        g_ptr_array_sort(*sleepers, compare_names);
}

/* `terms` may be gone when this returns. */
static void enter(Agent *agent, const Sleeper *terms, PowerState state, const char *detail, uint64_t token) {
        _cleanup_record_ Sleeper *sleeper = sleeper_in_state(agent, terms, state, detail);
        const Sleeper *old = find(agent, sleeper->name);
        PowerState before = old ? old->state : POWER_AWAKE;

        if (state != before && MAX(state, before) > POWER_ASKING)
                actions_announce(agent->actions, TOPIC_POWER, sleeper->name, sleeper);
        actions_announce(agent->actions, TOPIC_PEER, sleeper->name, NULL);
        actions_store(agent->actions, TABLE_SLEEPERS, sleeper->name, sleeper, false, token);
        g_hash_table_remove(agent->power->calls, sleeper->name);
        remember(agent, sleeper);
}

/* A peer's times are on its own clock, and its words aren't ours to repeat. */
static void adopt(Agent *agent, const char *name, const Sleeper *theirs, PowerState state, uint64_t token) {
        _cleanup_record_ Sleeper *terms = record_copy(theirs);

        set_string(&terms->name, name);
        terms->since_usec = 0;
        enter(agent, terms, state, NULL, token);
}

void wake_restore(Agent *agent, const Sleeper *stored) {
        if (isempty(stored->name) || !terms_are_sane(stored))
                return;

        /* One that was about to sleep may have. If it is awake after all, it will connect. */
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
        g_hash_table_remove(agent->power->calls, peer);
        g_ptr_array_remove(agent->power->sleepers, (void *) sleeper);
}

/* --- Peers' news --- */

void wake_peer_changed(Agent *agent, const char *peer, bool up) {
        _cleanup_list_ GPtrArray *away = NULL;
        const Sleeper *sleeper = find(agent, peer);

        /* Its last word may have been lost. */
        if (!up && sleeper && sleeper->state == POWER_ASKING)
                enter(agent, sleeper, POWER_ASLEEP, NULL, 0);
        else if (up && sleeper && sleeper->state != POWER_AWAKE && sleeper->state != POWER_WAKING)
                enter(agent, sleeper, POWER_WAKING, "Its agent has connected.", 0);

        LIST_FOREACH(const Sleeper, other, up ? agent->power->sleepers : NULL)
                if (other->state == POWER_ASLEEP && !streq(other->name, peer))
                        list_append(&away, record_ref(other));
        if (away)
                power_send(agent, peer, (PowerMessage){ POWER_STEP_NEWS, .others = away });
}

static bool may_assent(const Agent *agent) {

        return host_is_in_service(agent->status.state) && !agent->store_error &&
               (!agent->power->own || agent->power->own->state == POWER_AWAKE);
}

static void assent(Agent *agent, const char *peer, uint64_t id) {
        _cleanup_list_ GPtrArray *kept = NULL;

        if (!may_assent(agent))
                return;
        LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers)
                if (sleeper->state != POWER_AWAKE && wake_is_possible(agent, sleeper))
                        list_append(&kept, record_ref(sleeper));
        power_send(agent, peer, (PowerMessage){ POWER_STEP_ASSENT, id, .others = kept });
}

void wake_hear_state(Agent *agent, const char *peer, const PowerMessage *message) {
        Partner *partner = power_partner(agent, peer);
        const Sleeper *known = find(agent, peer), *own = message->own;

        if (!terms_are_sane(own) || own->state > POWER_ASLEEP || message->id < partner->id)
                return;

        bool repeated = known && message->id == partner->id && known->state == own->state;
        partner->id = message->id;
        if (own->state == POWER_ASKING)
                sleep_yield(agent, peer);

        /* One that is waking counts as room on its way until its libvirt answers. */
        if (own->state == POWER_AWAKE && known && known->state == POWER_WAKING)
                return;
        if (!repeated) {
                partner->token = own->state == POWER_ASKING ? ++agent->last_token : 0;
                adopt(agent, peer, own, own->state, partner->token);
        } else if (own->state == POWER_ASKING && partner->token == 0)
                assent(agent, peer, partner->id);
}

void wake_stored(Agent *agent, uint64_t token, const char *failure) {
        LIST_FOREACH(const Sleeper, sleeper, failure ? NULL : agent->power->sleepers) {
                Partner *partner = g_hash_table_lookup(agent->power->partners, sleeper->name);

                if (partner && partner->token == token) {
                        partner->token = 0;
                        assent(agent, sleeper->name, partner->id);
                }
        }
}

/* Only of hosts that this one has met, since it wouldn't see any other come up. */
void wake_hear_news(Agent *agent, const PowerMessage *message) {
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

static void call(Agent *agent, const Sleeper *sleeper) {
        usec_t *again_usec = new0(usec_t, 1);

        *again_usec = agent->now_usec + sleeper->boot_usec / CALLS_PER_BOOT;
        g_hash_table_insert(agent->power->calls, xstrdup(sleeper->name), again_usec);
        actions_wake(agent->actions, sleeper);
}

static void wake(Agent *agent, const Sleeper *asleep, const char *why) {
        _cleanup_record_ Sleeper *before = record_ref(asleep);
        _cleanup_list_ GPtrArray *news = NULL;

        enter(agent, before, POWER_WAKING, why, 0);
        list_append(&news, record_ref(find(agent, before->name)));
        power_send(agent, NULL, (PowerMessage){ POWER_STEP_NEWS, .others = news });
        call(agent, news->pdata[0]);
}

void wake_failed(Agent *agent, const char *peer, const char *failure) {
        const Sleeper *sleeper = find(agent, peer);

        if (sleeper && sleeper->state == POWER_WAKING && !is_connected(agent, peer))
                enter(agent, sleeper, POWER_FAILED, failure, 0);
}

static void follow(Agent *agent, const Sleeper *sleeper) {
        const usec_t *again_usec = g_hash_table_lookup(agent->power->calls, sleeper->name);
        const Peer *peer = agent_peer(agent, sleeper->name);
        usec_t patience_usec = PATIENCE_BOOTS * sleeper->boot_usec;

        if (peer && peer->up && host_status(agent, peer).state != HOST_UNKNOWN)
                enter(agent, sleeper, POWER_AWAKE, NULL, 0);
        else if (sleeper->state != POWER_WAKING)
                return;
        else if (power_due(agent, sleeper->state_usec + patience_usec)) {
                _cleanup_free_ char *why = xasprintf("Its %s didn't answer within %s.",
                                                     peer && peer->up ? "libvirt" : "agent",
                                                     FORMAT_DURATION(patience_usec));

                enter(agent, sleeper, POWER_FAILED, why, 0);
        } else if (again_usec && !is_connected(agent, sleeper->name) && power_due(agent, *again_usec))
                call(agent, sleeper);
}

/* One that has failed comes after all others, and only after a rest. */
static const Sleeper *choose(const Agent *agent, const Resources *size, Error *why) {
        static const PowerState order[] = { POWER_ASLEEP, POWER_FAILED };

        for (size_t i = 0; i < ELEMENTSOF(order); i++)
                LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers) {
                        if (sleeper->state != order[i] || is_connected(agent, sleeper->name) ||
                            !wake_is_possible(agent, sleeper) ||
                            (sleeper->state == POWER_FAILED &&
                             agent->now_usec < sleeper->state_usec + RETRY_BOOTS * sleeper->boot_usec))
                                continue;
                        if (size ? resources_fit(*size, sleeper->room)
                                 : !reserve_suffices(agent, CENSUS_WITH_WAKING, sleeper, why))
                                return sleeper;
                }
        return NULL;
}

void power_want(Agent *agent, const Notice *wanted) {
        Resources size = wanted->size;
        const Sleeper *sleeper = choose(agent, &size, NULL);

        if (sleeper && !reserve_has_gap(agent, wanted)) {
                _cleanup_free_ char *why =
                        xasprintf("No host that is awake has %" G_GUINT64_FORMAT " vCPUs and %s free.",
                                  size.vcpus,
                                  FORMAT_SIZE(size.memory_bytes));

                wake(agent, sleeper, why);
        }
}

void wake_run(Agent *agent) {
        const Sleeper *chosen;
        Error why;

        if (agent->status.sleeping)
                return;

        LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers)
                if (sleeper->state == POWER_WAKING || sleeper->state == POWER_FAILED)
                        follow(agent, sleeper);
        while ((chosen = choose(agent, NULL, &why)) &&
               power_due(agent, agent->power->began_usec + MIN(SETTLE_USEC, chosen->boot_usec)))
                wake(agent, chosen, why.message);
}
