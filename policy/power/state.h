/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the parts of power share.
 *
 *   power.c    records, events, and when the others run
 *   reserve.c  how much room is awake, and how much has to be
 *   sleep.c    this host's own sleep
 *   wake.c     keeping and waking the peers that sleep
 *
 * A host sleeps only on the strength of peers that have assented to this very attempt, and a host assents
 * only while it makes no attempt of its own. So whoever is counted on began any attempt later, and no two
 * hosts, nor any longer ring of them, can count on each other. */

#include "policy/power/power.h"

typedef enum PowerStep {
        POWER_STEP_UNKNOWN,
        POWER_STEP_STATE,  /* `own` is the sender; if it is drowsy, it asks for assent to the attempt `id` */
        POWER_STEP_ASSENT, /* to `id`; `others` are all that the sender knows to sleep and could wake */
        POWER_STEP_NEWS,   /* `others` are asleep, or being woken */
} PowerStep;

typedef struct PowerMessage {
        PowerStep step;
        uint64_t id; /* rises with each change of state, for as long as the sender runs */
        Sleeper *own;
        GPtrArray *others; /* Sleeper */
} PowerMessage;

/* What is kept of a connected peer. */
typedef struct Partner {
        uint64_t id;          /* of its latest state */
        uint64_t token;       /* of the write that our assent waits for, or 0 */
        PowerMessage *assent; /* its own, to our attempt, or NULL */
} Partner;

/* Demand is sampled this often in a boot time. */
#define SURGE_SAMPLES 8

struct Power {
        usec_t due_usec;
        usec_t began_usec; /* when the agent started, or the host resumed */
        bool news;         /* it has begun or ceased to sleep */
        GPtrArray *sleepers;
        GHashTable *partners; /* by name */
        GHashTable *calls;    /* of the hosts that this one is waking: usec_t, when to call again */

        Sleeper *own; /* NULL before the first attempt */
        uint64_t id;
        uint64_t token;      /* of the write that the sleep waits for */
        SleepPeriod *period; /* that has begun and not ended */
        usec_t empty_usec;
        usec_t retry_usec;
        bool failed; /* the last sleep did */
        Error obstacle;

        Resources samples[SURGE_SAMPLES]; /* of the fleet's demand */
        size_t n_samples, n_sampled_hosts;
        usec_t sampled_usec;
        double surge_vcpus, surge_bytes; /* the most that it has lately risen within a boot time */
};

/* power.c */
/* Whether `usec` has come. If not, power will run then. */
bool power_due(Agent *agent, usec_t usec);
Partner *power_partner(Agent *agent, const char *name);
void power_send(Agent *agent, const char *peer, PowerMessage message);
/* A changed copy. */
Sleeper *sleeper_in_state(const Agent *agent, const Sleeper *sleeper, PowerState state, const char *detail);

/* reserve.c */
typedef enum Census {
        CENSUS_WITH_WAKING, /* this host, the peers that are awake, and those that soon will be */
        CENSUS_PEERS,       /* the peers that are awake */
        CENSUS_ASSENTING,   /* those of them that have assented */
} Census;

void reserve_sample(Agent *agent, usec_t boot_usec);
/* Do the hosts of that census meet the sleeper's terms? */
bool reserve_suffices(const Agent *agent, Census census, const Sleeper *sleeper, Error *why);
/* Has a peer that is awake or waking room for this? */
bool reserve_has_gap(const Agent *agent, const Notice *wanted);
bool reserve_counts_on(const Agent *agent, const Peer *peer, Census census);

/* sleep.c */
void sleep_run(Agent *agent);
void sleep_stored(Agent *agent, const char *failure);
void sleep_ended(Agent *agent, const char *failure);
void sleep_tell(Agent *agent, const char *peer);
/* Gives up an attempt in favour of that peer's, if it has the right of way. */
void sleep_yield(Agent *agent, const char *peer);

/* wake.c */
void wake_run(Agent *agent);
void wake_restore(Agent *agent, const Sleeper *stored);
void wake_peer_changed(Agent *agent, const char *peer, bool up);
void wake_hear_state(Agent *agent, const char *peer, const PowerMessage *message);
void wake_hear_news(Agent *agent, const PowerMessage *message);
void wake_stored(Agent *agent, uint64_t token, const char *failure);
void wake_failed(Agent *agent, const char *peer, const char *failure);
void wake_forget(Agent *agent, const char *peer);
bool wake_is_possible(const Agent *agent, const Sleeper *sleeper);
const Sleeper *sleepers_find(const GPtrArray *sleepers, const char *name);
