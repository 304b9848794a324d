/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Derives this host's room from its hardware, and counts what is booked. */

#include "policy/host/room.h"

#include <math.h>

#include "policy/host/annotations.h"

/* What else the host runs changes all the time; room moves in steps, so that peers needn't hear of it. */
#define OTHER_MEMORY_STEP_BYTES (256 * MIB)

/* All that VMs can have, huge pages included. */
static uint64_t net_memory_bytes(const Settings *settings, const HostInfo *host) {
        uint64_t reserve = MAX(settings->memory_reserve_bytes,
                               (uint64_t) ((double) host->memory_bytes * settings->memory_reserve_share));
        uint64_t other = (host->other_memory_bytes + OTHER_MEMORY_STEP_BYTES - 1) / OTHER_MEMORY_STEP_BYTES *
                         OTHER_MEMORY_STEP_BYTES;

        return host->memory_bytes - MIN(host->memory_bytes, reserve + other);
}

uint64_t room_ordinary_memory_bytes(const Agent *agent) {
        if (agent->host.huge_page_bytes == 0 || agent->settings->room.memory_bytes > 0)
                return UINT64_MAX;

        uint64_t bytes = net_memory_bytes(agent->settings, &agent->host);
        return bytes - MIN(bytes, agent->host.huge_page_bytes);
}

/* libvirt would start it at the next boot. A preempted one has given its room up. */
static bool keeps_room(const Agent *agent, const DormantVm *dormant) {
        return dormant->autostart && !annotations_of(agent, dormant->vm_id)->preempted;
}

Resources room_kept_for(const Agent *agent, const char *vm_id) {
        const DormantVm *dormant = agent_dormant(agent, vm_id);

        return dormant && keeps_room(agent, dormant) ? dormant->size : (Resources){ 0 };
}

Resources room_net(const Agent *agent, const HostInfo *host) {
        const Settings *settings = agent->settings;
        Resources room = settings->room;

        if (room.vcpus == 0)
                room.vcpus = (uint64_t) floor((double) host->cpus * settings->cpu_overcommit);
        if (room.memory_bytes == 0)
                room.memory_bytes = net_memory_bytes(settings, host);

        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (keeps_room(agent, dormant))
                        room = resources_sub(room, dormant->size);
        return room;
}

Resources room_held(const Agent *agent) {
        Resources sum = { 0 };

        LIST_FOREACH(const HeldRoom, held, agent->held_room)
                sum = resources_add(sum, held->size);
        return sum;
}

bool move_is_booking(const Agent *agent, const Move *move) {
        return move->incoming && move->state >= MOVE_BOOKED && move->state < MOVE_DROPPING &&
               !agent_vm(agent, move->vm_id);
}

static bool holds_room(const Agent *agent, const Move *move) {
        /* What a manager brings counts as a VM of this host as soon as it is seen. */
        if (move->incoming)
                return move->state >= MOVE_BOOKED && move->state != MOVE_DONE &&
                       !(move->state == MOVE_RECEIVING && move_is_delegated(move) &&
                         agent_vm(agent, move->vm_id));

        /* A VM that is saved or shut off may have to come back. */
        return !move_is_live(move) && move->started_usec > 0 && move->state < MOVE_ABORTING &&
               !agent_vm(agent, move->vm_id);
}

void room_count_bookings(Agent *agent) {
        Resources booked = room_held(agent);
        size_t count = 0;

        LIST_FOREACH(const AnnotationsEntry, entry, agent->annotations)
                if ((entry->annotations->suspend_state == SUSPEND_RESUMING ||
                     entry->annotations->suspend_state == SUSPEND_BRINGING_BACK) &&
                    !agent_vm(agent, entry->annotations->vm_id))
                        booked = resources_add(booked, entry->annotations->size);

        LIST_FOREACH(const Move, move, agent->moves)
                if (holds_room(agent, move)) {
                        booked = resources_add(booked, move->offer->manifest->size);
                        count += move->incoming;
                }

        if (count == agent->n_bookings && resources_equal(booked, agent->booked))
                return;

        agent->booked = booked;
        agent->n_bookings = count;
        agent_wake_reasons(agent);
        agent_request_review(agent, TRIGGER_FLEET, NULL);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}
