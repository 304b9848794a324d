/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the reasons share.
 *
 *   reasons.c     when each of the others runs, and their decisions
 *   berths.c      choosing targets
 *   drain-plan.c  who leaves a draining host, when, and where to
 *   drain.c       carrying that out; maintenance; sending VMs back
 *   repair.c      broken rules
 *   overload.c    measured demand, and relief
 *   balance.c     level load
 *   room.c        finding the cheapest host for a request for room
 *   place.c       ranking hosts for a new VM
 *   claim.c       that host's side: quoting, clearing and holding
 *   clearance.c   which of its VMs make way
 *   slumber.c     suspending, resuming and rousing VMs */

#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/reasons.h"

/* A plan that found no way is made again after this long, since peers' news doesn't wake the reasons. */
#define RECONSIDER_USEC (30 * USEC_PER_SEC)

struct Reasons {
        usec_t wake_usec;
        Profile *profile; /* the last that was sent */
        GArray *starts;   /* usec_t, of the last hour's automatic moves */
        Decision *decisions[REASON_COUNT];
        usec_t retry_usec[REASON_COUNT]; /* after a move, or a plan that found no way */

        Drain *drain;
        Backlog backlog;
        usec_t stuck_usec; /* since when the drain has had nothing that it could do, or 0 */
        usec_t drain_due_usec;
        usec_t stopped_usec; /* when a VM last stopped */

        usec_t split_usec; /* since when a group has been split over hosts, or 0 */

        double memory_pressure;
        usec_t strain_usec; /* time overloaded, less twice the time that it wasn't */
        usec_t strain_counted_usec;
        bool strained;

        GPtrArray *hunts;  /* room.c's own */
        GPtrArray *claims; /* claim.c's own */
};

/* --- reasons.c --- */

/* Whether `usec` has come. If not, the reasons will run then. */
bool reasons_due(Agent *agent, usec_t usec);

/* What a reason would do: move a party, or, without a target, nothing. */
typedef struct Proposal {
        GPtrArray *party; /* Vm */
        Peer *target;
        double gain_seconds;
        double cost_seconds;
        Error why; /* the reason, in words; for a motion without a target, also what stands in its way */
} Proposal;

void motion_done(Proposal *motion);
#define _cleanup_motion_ _cleanup_(motion_done)

/* Whether an automatic reason should think now: it has no move open, and isn't waiting to try again. */
bool reasons_may_plan(Agent *agent, Reason reason);
/* Records the decision if it is a new one and, if the host may act, makes the move. */
void reasons_decide(Agent *agent, Reason reason, const Proposal *motion);
/* The reason has nothing more to say. */
void reasons_rest(Agent *agent, Reason reason);

/* Hands a party to the mover as one plan. `targets` holds the first choice, then rivals, up to a NULL. */
uint64_t reasons_propose(
        Agent *agent, Reason reason, uint64_t decision_id, const GPtrArray *party, Peer *const *targets);

/* What disturbing all of a party is charged. */
double party_cost_seconds(const Agent *agent, const GPtrArray *party);
Resources party_size(const GPtrArray *party);
Demand party_demand(const GPtrArray *party);
/* The integral of its first VM's survival over the next day, each moment weighed by `weight`, which may
 * be NULL. */
double party_lasting_seconds(const Agent *agent,
                             const GPtrArray *party,
                             double (*weight)(const void *data, double seconds),
                             const void *data);

/* --- berths.c --- */

typedef struct Berth {
        Peer *peer;
        HostStatus status;
        Resources free;
} Berth;

/* The peers that could take VMs for a reason, with the room that is left on paper. */
typedef struct Berths {
        const Agent *agent;
        Reason reason;
        GArray *items;
} Berths;

Berths berths_of(const Agent *agent, Reason reason);
/* Also forgets where VMs were bound. */
void berths_done(Berths *berths);
#define _cleanup_berths_ _cleanup_(berths_done)

#define BERTH_FOREACH(berth, berths)                                                      \
        for (Berth *berth = (Berth *) (berths)->items->data;                              \
             (size_t) ((berth) - (Berth *) (berths)->items->data) < (berths)->items->len; \
             (berth)++)

/* Can all of the party go there? */
Refusal berths_admit(const Berths *berths, const Berth *berth, const GPtrArray *party, Error *why);
/* Fills `ret` with the best targets, the best first, and a NULL after them. Without any it says why. */
Refusal
berths_rank(const Berths *berths, const GPtrArray *party, Peer *ret[static ALTERNATES_MAX + 2], Error *why);
/* Binds the party there, on paper; or, with a NULL peer, takes that back. */
void berths_bind(Berths *berths, const GPtrArray *party, Peer *peer);

/* --- drain-plan.c and drain.c --- */

/* Appends what is to come to drain->steps, in order, and sets done_usec. */
void drain_plan(const Agent *agent, usec_t now_usec, Drain *drain);
void drain_run(Agent *agent);
void drain_note(Agent *agent, const DrainStep *past);
bool drain_is_running(const Agent *agent);
bool drain_is_recalling(const Agent *agent);
void recall_run(Agent *agent);

/* --- The automatic reasons --- */

void repair_run(Agent *agent);
void overload_run(Agent *agent);
void balance_run(Agent *agent);

/* --- room.c and claim.c --- */

typedef enum RoomStep {
        ROOM_STEP_UNKNOWN,
        ROOM_STEP_QUOTE,
        ROOM_STEP_CLAIM,
        ROOM_STEP_RELEASE,
} RoomStep;

typedef struct RoomRequest {
        uint64_t id;
        RoomStep step;
        Resources size;
        uint32_t priority;
        usec_t hold_usec;
        VmSettings *vm; /* as in a RoomSearch */
} RoomRequest;

typedef struct RoomAnswer {
        uint64_t id;
        SearchState state; /* any but SEARCH_ASKING */
        double cost_seconds;
        uint32_t moves;
        uint32_t suspensions;
        double gap; /* the share of the host that would stay free, or more than 1 if it asks for no VMs */
        char *detail;
} RoomAnswer;

void hunt_free(void *pointer);
void room_run(Agent *agent);
/* Has the first of `hosts`, which are names, that can do so hold free room for the VM. */
int room_hold(Agent *agent,
              const RequestOptions *options,
              const VmSettings *vm,
              const GPtrArray *hosts,
              Answer *answer);
/* In these two a NULL peer is this host. */
void room_answered(Agent *agent, const char *peer, const RoomAnswer *answer);
void claim_requested(Agent *agent, const char *peer, const RoomRequest *request);

void claim_free(void *pointer);
void claims_run(Agent *agent);
void claims_vm_started(Agent *agent, const Vm *vm);

/* The cheapest way to free `wanted` on this host. */
typedef struct Clearance {
        GPtrArray *moved;     /* Vm, each bound to its target while `berths` lasts */
        GPtrArray *suspended; /* Vm */
        double cost_seconds;
} Clearance;

bool clearance_find(const Agent *agent, Berths *berths, Resources wanted, uint32_t priority, Clearance *ret);
void clearance_done(Clearance *clearance);

/* --- slumber.c --- */

/* May it be suspended for a request of this priority? */
bool slumber_is_preemptible(const Agent *agent, const Vm *vm, uint32_t priority);
void slumber_preempt(Agent *agent, const Vm *vm);
/* Whether this host has the memory to rouse it, beside what is taken. */
bool slumber_fits(const Agent *agent, const DormantVm *dormant, Resources taken);
/* Starts a dormant VM paused, if it fits, so that it can be migrated. It goes back to sleep wherever it ends
 * up. */
void slumber_rouse(Agent *agent, const DormantVm *dormant);
/* The same, if it turns out that it can't move, for the reason given. */
void slumber_give_up(Agent *agent, const char *vm_id, const char *why);
void slumber_run(Agent *agent);
