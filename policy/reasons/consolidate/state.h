/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The planner's state, and what its parts offer each other. docs/decisions.md gives the reasons.
 *
 *   forecast.c   each VM's survival and cost, and the host's price
 *   view.c       summaries, out and in
 *   demand.c     how restless the fleet's demand is, and whether closings are heeded
 *   closing.c    which hosts close, and where this host's VMs would go
 *   judge.c      move or wait, and the threshold
 *   review.c     storing decisions, and proposing their moves
 *   explain.c    decisions as records, in plain words
 *   placement.c  advice for new VMs
 *   ../learned/  the learned policy, which may overrule judge.c
 *   ../planner.c when each of those runs */

#include "policy/lifetime/model.h"
#include "policy/lifetime/predictor.h"
#include "policy/lifetime/worth.h"
#include "policy/reasons/consolidate/learned/state.h"
#include "policy/records/summary.h"

/* A VM is expected to end when it has done so with this probability. */
#define EXIT_QUANTILE 0.5

struct VmForecast {
        Subject subject;
        double survival[GRID_POINTS];
        double median_seconds;  /* of its remaining life */
        double noticed_seconds; /* that median at the last notice */
        double decided_seconds; /* and at the last stored decision */
        double load;            /* its use of its vCPUs, smoothed */

        Refusal refusal; /* of a move to a typical target */
        double effort_seconds;
        double cost_seconds;
        double charge_seconds; /* the part of that which the operator has set */
        Peer *target;          /* while the verdict is to move, or the move is under way */
        Peer *shadow_target;   /* the model's, under Policy=shadow */
        bool residual;         /* it was here when the host's class was last set */
};

/* A peer whose summary is at hand. Reviews walk these, so they lie side by side. */
typedef struct Member {
        Peer *peer;
        const char *name;
        Summary *summary;
        usec_t heard_usec;
} Member;

/* MEMBER_FOREACH(member, planner) */
#define MEMBER_FOREACH(member, planner)                                        \
        for (const Member *member = (planner)->members;                        \
             (member) && (member) < (planner)->members + (planner)->n_members; \
             (member)++)

struct PeerView {
        size_t index;    /* in agent->peers */
        size_t slot;     /* in planner->members, plus one; 0 while it is silent */
        bool introduced; /* it has been told all since it connected */
};

typedef struct ConsolidationRecord {
        uint64_t decision_id;
        /* Squared rises in the fleet's demand, in hosts, and the time that they took. The sums fade. */
        double demand_squares;
        double demand_seconds;
        StrayArrivals closed_strays;
        StrayArrivals empty_strays;
        ForcedOpenings crowding;
        Account account;
} ConsolidationRecord;

/* Why the verdict is what it is. */
typedef enum Rationale {
        RATIONALE_NO_LIBVIRT,
        RATIONALE_EMPTY,
        RATIONALE_ALONE,
        RATIONALE_FEW_BUSY,
        RATIONALE_RECEIVING,
        RATIONALE_JUST_NEEDED,
        RATIONALE_NEEDED,
        RATIONALE_CHEAPER_HOSTS,
        RATIONALE_NO_FIT,
        RATIONALE_HALTED,
        RATIONALE_MAINTENANCE,
        RATIONALE_OTHER_GOAL,

        /* From here on the host is closed. */
        RATIONALE_NEXT_IN_LINE,

        /* From here on the fleet can do without it. */
        RATIONALE_BLOCKED,
        RATIONALE_NOT_LASTING,

        /* From here on it waits. */
        RATIONALE_ENDING,
        RATIONALE_LATER,
        RATIONALE_UNSURE,
        RATIONALE_HELD_BACK, /* by the model */
        RATIONALE_RESTING,
        RATIONALE_RATIONED,
        RATIONALE_NO_TARGET,
        RATIONALE_SETTLING,
        RATIONALE_MEASURING,
        RATIONALE_RETRYING,

        /* From here on it moves. */
        RATIONALE_PAYS,
        RATIONALE_MOVING,
} Rationale;

static inline bool rationale_is_closed(Rationale rationale) {
        return rationale >= RATIONALE_NEXT_IN_LINE;
}

static inline bool rationale_is_surplus(Rationale rationale) {
        return rationale >= RATIONALE_BLOCKED;
}

/* A busy host in this agent's view. */
struct Seat {
        Peer *peer; /* NULL for this host */
        const char *name;
        const Summary *summary;
        double rank; /* the lowest closes first */
        Resources free;
        bool taken; /* the fleet can do without it */
};

/* Where this host stands among the busy hosts. */
typedef struct Rank {
        bool surplus;
        Rationale rationale; /* if it isn't */
        size_t n_busy;
        size_t n_ahead;  /* that close before it */
        double distance; /* how many more hosts the fleet would have to spare for it to close, roughly */
        double spare_hosts;
} Rank;

/* The latest review, from which a Decision is made when one is wanted. */
struct Judgement {
        Rationale rationale;
        Rank rank;
        Worth worth;
        double risk_seconds;
        double probability;
        bool drawn; /* those two are known */
        Opinion opinion;
        bool by_model; /* the opinion was followed */
        usec_t time_usec;
};

typedef struct Cause {
        Trigger trigger;
        char *detail;
} Cause;

struct Planner {
        Model *model;
        Predictor predictor;
        ConsolidationRecord memo;
        Learned learned;

        /* From the settings. */
        Grid grid;
        double cost_seconds;
        usec_t pace_usec; /* the least time between two summaries, or two reviews */

        /* When each job was last done, and when it is next due. */
        usec_t forecast_usec, forecast_due_usec;
        usec_t review_due_usec;
        usec_t summary_usec, summary_due_usec;
        usec_t share_usec, share_due_usec;
        usec_t memo_usec;
        bool was_busy;  /* it has held a VM since the agent started */
        bool started;   /* libvirt has answered */
        bool stale;     /* something has changed here since the last forecast */
        bool strangers; /* some peer is yet to be introduced */

        Outlook outlook;
        double price_seconds; /* follows the outlook's in steps, so that peers know the figure in use */
        double effort_seconds;
        double exit_seconds;
        LifeClass life_class;
        bool recycling;
        usec_t class_usec; /* since when it has had that class */

        HostState state;
        usec_t state_usec; /* since when */
        bool surplus;
        usec_t surplus_usec; /* likewise */
        usec_t opened_usec;  /* when it last went from closed to open */
        usec_t needed_usec;  /* when a new VM last came while it was closed or empty */
        Summary *summary;    /* the last that was sent */
        Member *members;
        size_t n_members;
        GPtrArray *absent; /* Peer: down, with their evidence kept; the longest absent first */
        GArray *seats;     /* Seat, as of the last review */

        /* The net change in the fleet's demand since `demand_usec`. */
        double demand_vcpus, demand_bytes;
        double demand_peak_hosts; /* the highest that it has been */
        usec_t demand_usec;
        /* Arrivals that are strays if the open hosts still have room once their summaries are in. */
        StrayArrivals *suspected;
        size_t n_suspects;
        Resources suspect_size;
        usec_t suspects_usec;
        usec_t strays_usec; /* the time in each state is counted up to here */

        Cause cause;    /* of the next review */
        Cause deferred; /* of a verdict that waits for a formality; without a detail if there is none */
        Judgement judgement;
        Decision *stored; /* the decision in force, as it was last stored */
        Decision *latest; /* the same with fresh figures; made on demand */
        uint64_t draw_seed;

        size_t n_planned, n_ended; /* of the moves that were last proposed */
        Move *setback;             /* the first of them that went wrong */
        unsigned n_setbacks;       /* plans in a row */
        usec_t retry_usec;
};

/* forecast.c */
void forecast_curve(const Agent *agent, const Vm *vm, const Hazard *hazard, double ret[static GRID_POINTS]);
double forecast_remaining(const Agent *agent, const Vm *vm, usec_t now_usec, double probability);
/* Renews every VM's forecast and the host's price. Returns a VM whose prediction has shifted, if any. */
const Vm *forecast_all(Agent *agent);
/* The VM whose prediction has shifted most since the last stored decision, if any has much. */
const Vm *forecast_most_shifted(const Agent *agent);
usec_t forecast_next_usec(const Agent *agent);
/* A new array of the VMs, the largest first. */
GPtrArray *vms_by_size(const Agent *agent);

/* view.c */
PeerView *view_of(Agent *agent, Peer *peer);
/* This host's summary as it would be now, but for its lots. */
Summary view_figures(const Agent *agent);
GPtrArray *view_lots(const Agent *agent);
/* Sends a summary if there is news. */
void view_publish(Agent *agent);
/* Returns whether it was taken. */
bool view_receive(Agent *agent, Peer *peer, const Summary *summary);
void view_peer_changed(Agent *agent, Peer *peer, bool connected);
/* Tells the peers that have just connected all that the others know. */
void view_introduce(Agent *agent);
/* Could VMs of this host go there, or would they if this host acted? */
bool view_is_partner(const Agent *agent, const Summary *summary);
double view_mean_effort(const Agent *agent);

/* demand.c */
void demand_change(Agent *agent, Resources from, Resources to);
void demand_arrival(Agent *agent, const Vm *vm);
void demand_update(Agent *agent);
Prospect demand_prospect(const Agent *agent, double spare_hosts);
/* How many new VMs a closed host gets in a second. */
double demand_closed_arrival_rate(const Agent *agent);

/* The share of the open room that may be closed ahead of need. */
double demand_closable_share(const Agent *agent);
/* Has a new VM come to this closed or empty host so lately that summaries may not show why? */
bool demand_just_needed(const Agent *agent);

/* closing.c */
Rank closing_rank(Agent *agent);
/* After closing_rank(): gives every VM a target, or none. */
bool closing_assign_targets(Agent *agent);
/* The same by the model, after it has given its opinion. */
bool closing_assign_learned_targets(Agent *agent);
void closing_clear_targets(Agent *agent);

/* judge.c */
Judgement judge(Agent *agent);
/* Fills in the probability and the risk. */
void judge_draw(const Agent *agent, Judgement *judgement);
/* Is it still right to start the moves that are booked? */
bool judge_confirm(Agent *agent, Error *why);
const Vm *judge_blocked_vm(const Agent *agent);
const Vm *judge_resting_vm(const Agent *agent);

/* explain.c */
Verdict rationale_verdict(Rationale rationale);
const char *explain_outcome(const Agent *agent, Rationale rationale);
/* Fills in what follows from the latest judgement. */
void explain(const Agent *agent, Decision *decision);

/* review.c */
void review(Agent *agent);
void review_move_ended(Agent *agent, const Move *move);
void review_store_memo(Agent *agent);

/* placement.c */
void placement_vm_added(Agent *agent, Vm *vm);
void placement_update_class(Agent *agent);
