/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The planner learns lifetimes, keeps a view of the fleet, and decides whether this host closes and whether
 * its VMs move. */

#include "policy/agent.h"
#include "policy/records/decision.h"

/* The planner's messages and stored rows. */
extern const Schema summary_schema, evidence_message_schema, evidence_schema, consolidation_record_schema;

/* --- For the rest of policy/. These only take note; the work is done in planner_run(). --- */

Planner *planner_new(Agent *agent);
/* Called while the agent's VMs and peers still exist. Frees their forecasts and views too. */
void planner_free(Agent *agent);
void planner_restore(Agent *agent, Table table, const char *key, const void *record);

/* The caller frees the result. */
char *vm_group_of(const VmInfo *info, const VmSettings *settings);

/* The VM is in agent->vms. It was at risk from life.arrived_usec, or from the last time that is accounted
 * for in the restored evidence. A VM whose group, size or age changes is removed and added again. */
void planner_vm_added(Agent *agent, Vm *vm);
/* It has left agent->vms, and was at risk until life.left_usec. This teaches no exit. */
void planner_vm_removed(Agent *agent, Vm *vm);
/* A life that was removed earlier turns out to have been an exit. */
void planner_learn_exit(Agent *agent, const Life *life);
void planner_vm_usage(Agent *agent, Vm *vm);

/* After peer->up or peer->link changed, or the peer connected anew. */
void planner_peer_changed(Agent *agent, Peer *peer, bool connected);
/* Any message but an Order or a Report. */
void planner_message(Agent *agent, Peer *peer, const void *message);
/* Anything else that may change a decision: room, bookings, settings, a pause. `detail` may be NULL. */
void planner_changed(Agent *agent, Trigger trigger, const char *detail);

/* Has this host closed because the fleet can do without it? One that is only next in line for that still
 * takes its peers' VMs. */
bool planner_is_surplus(const Agent *agent);

/* Decides again, just before a consolidating move starts. It must not call mover_propose() or
 * mover_cancel(). */
bool planner_confirm(Agent *agent, const Move *move, Error *why);
/* For every outgoing move but a trial. */
void planner_move_ended(Agent *agent, const Move *move);

/* Stores another reason's decision, or a change to one. A new one gets its id. */
void planner_record(Agent *agent, Decision *decision);
/* What a move of this VM costs, in seconds of host time, with all that it is charged. */
double forecast_cost_seconds(const Agent *agent, const Vm *vm);
/* Where consolidation would put it, or NULL. */
const Peer *planner_heading(const Vm *vm);
/* The least time between two summaries. */
usec_t planner_pace_usec(const Agent *agent);

/* Called at the end of every step, so it returns at once if nothing is due. Returns when to run it again. */
usec_t planner_run(Agent *agent);

/* --- For anyone. Asking changes no later decision. --- */

typedef enum HostState {
        HOST_UNKNOWN, /* silent, or its libvirt is; or it sleeps */
        HOST_EMPTY,
        HOST_OPEN,
        HOST_CLOSED,      /* busy, and asks for no new VMs */
        HOST_MAINTENANCE, /* drained or being drained: it takes none */
} HostState;

extern const Names host_state_names;

typedef struct HostStatus {
        HostState state;
        Mode mode;
        Resources room;
        Resources used; /* with bookings */
        uint32_t n_vms;
        double price_seconds; /* the cheapest way to empty it, in host time */
} HostStatus;

/* Of this host if `peer` is NULL. */
HostStatus host_status(const Agent *agent, const Peer *peer);

/* The decision in force, with its latest figures; NULL before the first. */
const Decision *planner_decision(const Agent *agent);

/* The chance that the VM still runs `ahead_usec` after `now_usec`. */
double lifetime_survival(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec);
/* The time from `now_usec` by which it will have ended with that probability. */
usec_t lifetime_remaining(const Agent *agent, const Vm *vm, usec_t now_usec, double probability);

/* Names the best host for a new VM, which may be this one; NULL if none has room. */
const char *placement_best_host(const Agent *agent, usec_t now_usec, Resources size, const char *group);
/* The same, best first, for a scheduler that knows the room better than summaries do. Returns how many. */
size_t placement_rank_hosts(const Agent *agent,
                            usec_t now_usec,
                            Resources size,
                            const char *group,
                            const char **ret,
                            size_t limit);
