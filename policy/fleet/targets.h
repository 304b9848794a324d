/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The one selector of targets. It alone decides which hosts are eligible, how much room each has free, and
 * what a plan has assigned so far. A reason supplies only a score.
 *
 * A Plan is a value: making one, asking it and assigning VMs in it change nothing in the agent. It borrows
 * the agent's VMs and summaries, so it must not outlast the step or the query in which it was made. */

#include "policy/core/context.h"

/* Whether a host takes VMs for a plan's reason, and if not, why. */
typedef enum Eligibility {
        ELIGIBLE,
        INELIGIBLE_SOURCE,  /* this host, in a plan of moves */
        INELIGIBLE_UNKNOWN, /* it is silent or asleep, or its libvirt is down */
        INELIGIBLE_MAINTENANCE,
        INELIGIBLE_PAUSED, /* by its operator or its fuse */
        INELIGIBLE_ADVISING,
        INELIGIBLE_EMPTY,
        INELIGIBLE_SURPLUS, /* it is closed so as to be emptied */
} Eligibility;

/* A host in a plan. */
typedef struct Target {
        Peer *peer; /* NULL for this host */
        const char *name;
        const char *own_name; /* see agent_own_name() */
        const Summary *summary;
        usec_t summary_usec; /* when that was true */
        Eligibility eligibility;
        uint64_t cpus; /* 0 if it has one for each vCPU that it has room for */
        Resources
                taken; /* by its VMs, its bookings, and this host's offers that it can't have reported yet */
        Resources free;     /* what is left beside those and the plan's own VMs */
        GPtrArray *planned; /* Vm: those; NULL before the first */
} Target;

/* Refuses a pair for a cause that only the caller knows of. `why` may be NULL. A search asks about each pair
 * more than once, and must get the same answer. */
typedef Refusal (*PairFilter)(const char *vm_id, const Peer *peer, const void *data, Error *why);

typedef struct Plan {
        const Agent *agent;
        Reason reason;           /* unless it is for a new VM */
        bool restarts;           /* see plan_for_loss() */
        const Move *ignored;     /* an open move that counts as not made, or NULL */
        GHashTable *assignments; /* from Vm to Peer; NULL before the first */
        PairFilter filter; /* NULL, unless the caller sets it; every check of a VM and a peer asks it */
        const void *filter_data;
        Summary own_summary; /* without vm_sizes */
        size_t n_targets;
        Target targets[]; /* each peer that has a summary, eligible or not, and last this host */
} Plan;

#define TARGET_FOREACH(target, plan) \
        for (Target *target = (plan)->targets; (target) < (plan)->targets + (plan)->n_targets; (target)++)

/* --- Making a plan --- */

/* Returns an empty plan for moving VMs of this host. */
Plan *plan_new(const Agent *agent, Reason reason);
/* The same, as if the open move `ignored` had not been made, so that its VM can be planned anew. */
Plan *plan_new_without(const Agent *agent, Reason reason, const Move *ignored);
/* Returns a plan for starting a VM, in which this host is a target too. */
Plan *plan_for_new_vm(const Agent *agent);
/* Returns a plan for starting this host's VMs on the others, as after its loss. Only what a VM asks of a
 * host counts in it, and not whether the VM could move. It predicts no moves. */
Plan *plan_for_loss(const Agent *agent);
void plan_free(Plan *plan);
DEFINE_CLEANUP(Plan *, plan_free)
#define _cleanup_plan_ _cleanup_(plan_freep)

/* Returns NULL for a peer that has sent no summary. */
Target *plan_target(Plan *plan, const Peer *peer);

static inline Target *plan_own_host(Plan *plan) {
        return &plan->targets[plan->n_targets - 1];
}

/* --- Assignments --- */

/* Assigns the VM to `peer`, and takes its room there. A NULL peer takes the assignment back. */
void plan_assign(Plan *plan, const Vm *vm, Peer *peer);
/* The same for a list of Vm. */
void plan_assign_all(Plan *plan, const GPtrArray *vms, Peer *peer);
/* Returns the peer that the VM is assigned to, or NULL. */
Peer *plan_assigned(const Plan *plan, const Vm *vm);
/* Returns a new reference to the table from Vm to Peer, which may outlast the plan; NULL if there is none.
 */
GHashTable *plan_keep_assignments(const Plan *plan);
/* Takes all assignments back, and all room that plan_first_fit() has taken. */
void plan_reset(Plan *plan);

/* Takes room for another host's VMs, a list of VmSizeCount, each on the first of `targets` that has it. If
 * they don't all fit it takes none, and returns false. */
bool plan_first_fit(Target *const *targets, size_t n_targets, const GPtrArray *vm_sizes);

/* --- Asking about one host. `why` may be NULL throughout. --- */

static inline bool target_fits(const Target *target, Resources size) {
        return resources_fit(size, target->free);
}

/* Returns whether the host has fewer CPUs than a VM has vCPUs. Such a host is only a last resort. */
static inline bool target_lacks_cpus(const Target *target, uint64_t vcpus) {
        return target->cpus > 0 && target->cpus < vcpus;
}

/* Returns the vCPUs of the widest in a list of Vm. */
uint64_t vms_most_vcpus(const GPtrArray *vms);

/* Returns the room that was free before the plan took any. */
static inline Resources target_unplanned_room(const Target *target) {
        return resources_sub(target->summary->room, target->taken);
}

/* Returns how many VMs of that size the free room holds, up to `limit`. */
uint64_t target_fit_count(const Target *target, Resources size, uint64_t limit);

/* Returns whether the host asks for no new VMs. With Mode=advise a closing is only advice. */
static inline bool target_is_closed(const Target *target) {
        return target->summary->state == HOST_CLOSED && target->summary->mode == MODE_ACT;
}

/* Returns whether the host can run VMs at all: it is known to be up, and isn't in maintenance. */
static inline bool host_is_in_service(HostState state) {
        return state != HOST_UNKNOWN && state != HOST_MAINTENANCE;
}

/* Refuses a peer that isn't eligible, or lacks `size` of free room. */
Refusal plan_check_host(Plan *plan, const Peer *peer, Resources size, Error *why);

/* Checks whether this host can hold room just now. Unlike its summary, that doesn't lag. */
Refusal targets_check_own_host(const Agent *agent, Error *why);

/* Checks the VM's rules and needs against `peer`, and predicts its move; `ret` may be NULL. Whether the peer
 * is eligible and has room is left to the peer itself, so this is for a target that has been chosen. */
Refusal plan_assess_vm(Plan *plan, const Vm *vm, const Peer *peer, Estimate *ret, Error *why);
/* The same for VMs that move together, none of which may have an open move. */
Refusal plan_assess(Plan *plan, const GPtrArray *vms, const Peer *peer, Error *why);
/* Both checks: of the host, and of the VMs. */
Refusal plan_check(Plan *plan, const GPtrArray *vms, const Peer *peer, Error *why);

/* Refuses if a move there would break one of the VM's soft rules. */
Refusal plan_check_soft_rules(Plan *plan, const Vm *vm, const Peer *peer, Error *why);

/* --- Choosing --- */

/* Lower is better, and an earlier key outweighs all later ones, but not target_lacks_cpus(). Ties go to the
 * lower host name. A first key of INFINITY rules the target out. */
typedef struct TargetScore {
        double keys[4];
} TargetScore;

/* `vms` is NULL for a new VM. */
typedef TargetScore (*TargetScorer)(Plan *plan,
                                    const Target *target,
                                    const GPtrArray *vms,
                                    const void *data);

typedef struct TargetChoice {
        Peer *peer;
        /* The next best with the same first key, to be asked at the same time; NULL where there is none. */
        Peer *alternates[ALTERNATES_MAX];
} TargetChoice;

/* Chooses the target with the best score among those that pass plan_check(). If there is none, `ret` is all
 * NULL, and the refusal is the one that is most worth waiting for. It assigns nothing. */
Refusal plan_choose(Plan *plan,
                    const GPtrArray *vms,
                    TargetScorer scorer,
                    const void *data,
                    TargetChoice *ret,
                    Error *why);

/* Returns a new array with the names of the hosts where a new VM may start, the best first. Those that its
 * soft rules dislike come late, and those that lack CPUs last. `settings` may be NULL for a VM without
 * rules. If the array is empty, `why` is the rule that forbade the best host, or is left alone if no host
 * had the room. */
GPtrArray *plan_rank_for_new_vm(Plan *plan,
                                Resources size,
                                const VmSettings *settings,
                                TargetScorer scorer,
                                const void *data,
                                Error *why);
