/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lookups in the Agent, and its timers. */

#include "policy/core/context.h"

/* VMs come and go in batches. A job waits this part of a pace, so as to see the whole batch. */
#define BATCH_PARTS 16

DEFINE_SCHEMA(mover_record_schema,
              MoverRecord,
              BOOL_FIELD("Paused", MoverRecord, paused),
              BOOL_FIELD("FuseBlown", MoverRecord, fuse_blown),
              U32_FIELD("Failures", MoverRecord, failures),
              STRING_FIELD("LastFailure", MoverRecord, last_failure),
              DOUBLES_FIELD("DurationError", MoverRecord, duration_error),
              DOUBLES_FIELD("DowntimeError", MoverRecord, downtime_error),
              DOUBLE_FIELD("Overruns", MoverRecord, overruns),
              DOUBLE_FIELD("OverrunLogs", MoverRecord, overrun_logs));

Vm *agent_vm(const Agent *agent, const char *id) {
        return g_hash_table_lookup(agent->vms_by_id, strempty(id));
}

Vm *agent_vm_by_name(const Agent *agent, const char *name_or_id) {
        LIST_FOREACH(Vm, vm, agent->vms)
                if (streq(vm->info->name, name_or_id))
                        return vm;
        return agent_vm(agent, name_or_id);
}

const DormantVm *agent_dormant(const Agent *agent, const char *id) {
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (streq(dormant->vm_id, id))
                        return agent_vm(agent, id) ? NULL : dormant;
        return NULL;
}

const char *agent_vm_id(const Agent *agent, const char *name_or_id) {
        const Vm *vm = agent_vm_by_name(agent, name_or_id);

        if (vm)
                return vm->life.vm_id;
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (streq(dormant->name, name_or_id) || streq(dormant->vm_id, name_or_id))
                        return dormant->vm_id;
        return NULL;
}

Peer *agent_peer(const Agent *agent, const char *name) {
        return g_hash_table_lookup(agent->peers_by_name, strempty(name));
}

const char *agent_own_name(const Agent *agent, const char *listed) {
        for (char **pair = agent->own_names; pair && pair[0] && pair[1]; pair += 2)
                if (streq(pair[0], listed))
                        return pair[1];
        return listed;
}

Move *agent_move(const Agent *agent, uint64_t id) {
        LIST_FOREACH(Move, move, agent->moves)
                if (move->id == id)
                        return move;
        return NULL;
}

Move *agent_open_move(const Agent *agent, const char *vm_id) {
        LIST_FOREACH(Move, move, agent->moves)
                if (move_is_open(move) && !move_is_trial(move) && streq(move->vm_id, vm_id))
                        return move;
        return NULL;
}

const Profile *profile_of(const Peer *peer) {
        static const Profile empty = { 0 };

        return peer->profile ? peer->profile : &empty;
}

HostStatus host_status(const Agent *agent, const Peer *peer) {
        if (!peer)
                return (HostStatus){ agent->status.state, agent->settings->mode,
                                     agent->room,         resources_add(agent->used, agent->booked),
                                     agent->vms->len,     agent->status.price_seconds };

        const PeerSummary *known = agent_peer_summary(agent, peer);
        if (!known)
                return (HostStatus){ HOST_UNKNOWN };

        const Summary *summary = known->summary;
        return (HostStatus){ summary->state, summary->mode,
                             summary->room,  resources_add(summary->used, summary->booked),
                             summary->n_vms, summary->price_seconds };
}

void agent_request_review(Agent *agent, Trigger trigger, const char *detail) {
        agent_notify(agent, (Notice){ NOTICE_REVIEW_WANTED, .trigger = trigger, .detail = detail });
}

void agent_wake_reasons(Agent *agent) {
        agent->reasons_wake_usec = 0;
        agent_notify(agent, (Notice){ NOTICE_RECONSIDER });
}

bool agent_reasons_due(Agent *agent, usec_t usec) {
        if (usec <= agent->now_usec)
                return true;

        agent->reasons_wake_usec = MIN(agent->reasons_wake_usec, usec);
        return false;
}

void agent_schedule(const Agent *agent, usec_t *due_usec, usec_t last_usec, unsigned paces) {
        usec_t soon_usec = agent->now_usec + agent->pace_usec / BATCH_PARTS;

        *due_usec = MIN(*due_usec, MAX(soon_usec, last_usec + paces * agent->pace_usec));
}
