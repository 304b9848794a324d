/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/agent.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/profile.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/inventory.h"
#include "policy/lifetime/scorecard.h"
#include "policy/move/handover.h"
#include "policy/move/script.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/reasons.h"
#include "policy/request.h"

/* What else the host runs changes all the time; room moves in steps, so that peers needn't hear of it. */
#define OTHER_MEMORY_STEP_BYTES (256 * MIB)

/* Faster than any link, and slow enough to add up. */
#define LINK_MAX_BYTES_PER_SEC (1024 * GIB)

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

static void peer_free(void *pointer) {
        Peer *peer = pointer;

        record_unref(peer->profile);
        free(peer->name);
        free(peer);
}

Agent *agent_new(const char *name, const Settings *settings, uint64_t seed) {
        Agent *agent = new0(Agent, 1);

        *agent = (Agent){
                .name = xstrdup(name),
                .settings = record_ref(settings),
                .random = { seed },
                .room = settings->room,
                .vms = g_ptr_array_new_with_free_func(vm_free),
                .vms_by_id = g_hash_table_new(g_str_hash, g_str_equal),
                .peers = g_ptr_array_new_with_free_func(peer_free),
                .peers_by_name = g_hash_table_new(g_str_hash, g_str_equal),
                .moves = g_ptr_array_new_with_free_func(move_free),
                .mover = record_new(&mover_record_schema),
                .annotations = g_ptr_array_new_with_free_func(annotations_entry_free),
                .annotations_by_id = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                .reasons = reasons_new(),
                .power = power_new(),
                .scorecard = scorecard_new(),
                .duplicates = duplicates_new(),
        };
        agent->planner = planner_new(agent);
        return agent;
}

void agent_free(Agent *agent) {
        if (!agent)
                return;

        planner_free(agent);
        g_hash_table_unref(agent->vms_by_id);
        g_hash_table_unref(agent->peers_by_name);
        g_hash_table_unref(agent->annotations_by_id);
        list_clear(&agent->vms);
        list_clear(&agent->stopped);
        list_clear(&agent->dormant);
        list_clear(&agent->annotations);
        reasons_free(agent->reasons);
        power_free(agent->power);
        scorecard_free(agent->scorecard);
        duplicates_free(agent->duplicates);
        list_clear(&agent->peers);
        list_clear(&agent->moves);
        record_unref(agent->mover);
        record_unref(agent->settings);
        free(agent->store_error);
        free(agent->name);
        free(agent);
}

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

Move *agent_move(const Agent *agent, uint64_t id) {
        LIST_FOREACH(Move, move, agent->moves)
                if (move->id == id)
                        return move;
        return NULL;
}

static void apply_link_speed(const Agent *agent, Peer *peer) {
        uint64_t configured = agent->settings->link_bytes_per_sec;

        peer->link.bytes_per_sec =
                MIN(configured > 0 ? configured : peer->reported_bytes_per_sec, LINK_MAX_BYTES_PER_SEC);
}

static Peer *ensure_peer(Agent *agent, const char *name) {
        Peer *peer = agent_peer(agent, name);
        if (peer)
                return peer;

        peer = new0(Peer, 1);
        *peer = (Peer){ .name = xstrdup(name), .link.up = true };
        apply_link_speed(agent, peer);
        g_ptr_array_add(agent->peers, peer);
        g_hash_table_insert(agent->peers_by_name, peer->name, peer);
        return peer;
}

/* All that VMs can have, huge pages included. */
static uint64_t net_memory_bytes(const Settings *settings, const HostInfo *host) {
        uint64_t reserve = MAX(settings->memory_reserve_bytes,
                               (uint64_t) ((double) host->memory_bytes * settings->memory_reserve_share));
        uint64_t other = (host->other_memory_bytes + OTHER_MEMORY_STEP_BYTES - 1) / OTHER_MEMORY_STEP_BYTES *
                         OTHER_MEMORY_STEP_BYTES;

        return host->memory_bytes - MIN(host->memory_bytes, reserve + other);
}

uint64_t agent_ordinary_memory_bytes(const Agent *agent) {
        if (agent->host.huge_page_bytes == 0 || agent->settings->room.memory_bytes > 0)
                return UINT64_MAX;

        uint64_t bytes = net_memory_bytes(agent->settings, &agent->host);
        return bytes - MIN(bytes, agent->host.huge_page_bytes);
}

static Resources net_room(const Agent *agent, const HostInfo *host) {
        const Settings *settings = agent->settings;
        Resources room = settings->room;

        if (room.vcpus == 0)
                room.vcpus = (uint64_t) floor((double) host->cpus * settings->cpu_overcommit);
        if (room.memory_bytes == 0)
                room.memory_bytes = net_memory_bytes(settings, host);

        /* libvirt would start these at the next boot. A preempted one has given its room up. */
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (dormant->autostart && !annotations_of(agent, dormant->vm_id)->preempted)
                        room = resources_sub(room, dormant->size);
        return room;
}

static void host_changed(Agent *agent, Trigger trigger) {
        agent->room = net_room(agent, &agent->host);
        agent->mover_wake_usec = 0;
        reasons_changed(agent);
        planner_changed(agent, trigger, NULL);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

static void on_host_up(Agent *agent, const HostInfo *host) {
        Resources room = net_room(agent, host);
        bool was_up = agent->host_up;

        agent->host = *host;
        agent->host_up = true;
        if (!was_up)
                inventory_confirm(agent);
        if (!was_up || !resources_equal(room, agent->room))
                host_changed(agent, was_up ? TRIGGER_FLEET : TRIGGER_START);
}

static void on_dormant(Agent *agent, const DormantVmList *dormant_list) {
        if (list_equal(agent->dormant, dormant_list->vms))
                return;

        list_clear(&agent->dormant);
        agent->dormant = list_copy(dormant_list->vms);
        host_changed(agent, TRIGGER_FLEET);
}

static void on_settings(Agent *agent, const Settings *settings) {
        record_assign(&agent->settings, settings);
        LIST_FOREACH(Peer, peer, agent->peers)
                apply_link_speed(agent, peer);
        inventory_apply_settings(agent);
        host_changed(agent, TRIGGER_SETTINGS);
}

static void on_restore(Agent *agent, const Event *event) {
        if (event->table == TABLE_LIVES)
                inventory_restore(agent, event->record);
        else if (event->table == TABLE_MOVES)
                mover_restore(agent, event->record);
        else if (event->table == TABLE_DRAIN)
                reasons_restore(agent, event->record);
        else if (event->table == TABLE_ANNOTATIONS)
                annotations_restore(agent, event->record);
        else if (event->table == TABLE_MOVER)
                record_assign(&agent->mover, event->record);
        else
                planner_restore(agent, event->table, event->name, event->record);
}

static void on_peer(Agent *agent, const Event *event) {
        Peer *peer = ensure_peer(agent, event->peer);

        if (event->kind == EVENT_PEER_LINK) {
                peer->link = event->link;
                peer->reported_bytes_per_sec = event->link.bytes_per_sec;
                apply_link_speed(agent, peer);
        } else {
                peer->up = event->kind == EVENT_PEER_UP;
                handover_peer_changed(agent, peer);
                profile_peer_changed(agent, peer);
        }
        planner_peer_changed(agent, peer, event->kind == EVENT_PEER_UP);
        actions_announce(agent->actions, TOPIC_PEER, peer->name, NULL);
}

static void on_message(Agent *agent, Peer *peer, const void *message) {
        const Schema *schema = record_schema(message);

        if (schema == &summary_schema)
                peer->summary_usec = agent->now_usec;

        if (schema == &summary_schema || schema == &evidence_message_schema)
                planner_message(agent, peer, message);
        else if (schema == &order_schema)
                target_order(agent, peer, message);
        else if (schema == &report_schema)
                source_report(agent, peer, message);
        else
                reasons_message(agent, peer, message);
}

static int dispatch(Agent *agent, const Event *event, Answer *answer) {
        switch (event->kind) {
        case EVENT_TICK:
        case EVENT_SLEEP_ENDED:
        case EVENT_WAKE_FAILED:
        case EVENT_PEER_UNLISTED:
        case EVENT_PEER_HEARD:
        case EVENT_ROSTER_ENTRY:
                break;
        case EVENT_SETTINGS:
                on_settings(agent, event->record);
                break;
        case EVENT_RESTORE:
                on_restore(agent, event);
                break;
        case EVENT_STORE_BROKEN:
                set_string(&agent->store_error, strempty(event->name));
                host_changed(agent, TRIGGER_SETTINGS);
                break;
        case EVENT_STORED:
                handover_stored(agent, event->id, event->name);
                annotations_stored(agent, event->id, event->name);
                break;
        case EVENT_HOST_UP:
                on_host_up(agent, &event->host);
                break;
        case EVENT_HOST_DOWN:
                agent->host_up = false;
                host_changed(agent, TRIGGER_FLEET);
                break;
        case EVENT_DORMANT:
                on_dormant(agent, event->record);
                break;
        case EVENT_MEMORY_PRESSURE:
                reasons_memory_pressure(agent, event->share);
                break;
        case EVENT_VM_SEEN:
                inventory_seen(agent, event->record, event->at_usec);
                break;
        case EVENT_VM_GONE:
                inventory_gone(agent, event->name, event->ending, event->at_usec);
                break;
        case EVENT_VM_USAGE:
                inventory_usage(agent, event->name, &event->usage);
                break;
        case EVENT_VM_MIGRATED_OUT:
                source_migrated_out(agent, event->name);
                break;
        case EVENT_TASK_DONE:
                if (((const TaskResult *) event->record)->kind >= TASK_SAVE)
                        reasons_task_done(agent, event->record);
                else
                        handover_task_done(agent, event->record);
                break;
        case EVENT_SCRIPT_DONE:
                script_done(agent, event->record, event->name);
                break;
        case EVENT_PEER_UP:
        case EVENT_PEER_DOWN:
        case EVENT_PEER_LINK:
                on_peer(agent, event);
                break;
        case EVENT_MESSAGE:
                on_message(agent, ensure_peer(agent, event->peer), event->record);
                break;
        case EVENT_REQUEST:
                return request_handle(agent, event, answer ? answer : &(Answer){ 0 });
        }
        return 0;
}

int agent_step(Agent *agent, usec_t now_usec, const Event *event, Actions *actions, Answer *answer) {
        agent->now_usec = MAX(agent->now_usec, now_usec);
        agent->actions = actions;

        int r = dispatch(agent, event, answer);
        power_event(agent, event);
        duplicates_event(agent, event);

        /* Nothing is decided on a half-restored state. */
        actions->wake_usec = agent->now_usec;
        if (event->kind != EVENT_RESTORE) {
                usec_t duplicates_wake_usec = USEC_INFINITY;
                bool again;

                duplicates_run(agent, &duplicates_wake_usec);

                /* The mover goes first, so that a Commit leads the step's actions. */
                do {
                        mover_run(agent);
                        actions->wake_usec = inventory_run(agent);
                        agent->planner_wake_usec = planner_run(agent);
                        again = reasons_run(agent, &actions->wake_usec);
                        again |= power_run(agent, &actions->wake_usec);
                } while (again || agent->mover_wake_usec <= agent->now_usec);

                scorecard_run(agent);
                script_report_host(agent, &actions->wake_usec);
                actions->wake_usec = MIN(actions->wake_usec, agent->mover_wake_usec);
                actions->wake_usec = MIN(actions->wake_usec, agent->planner_wake_usec);
                actions->wake_usec = MIN(actions->wake_usec, duplicates_wake_usec);
        }

        agent->actions = NULL;
        return r;
}
