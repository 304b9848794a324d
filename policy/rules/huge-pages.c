/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counts ordinary memory and huge pages apart. */

#include "policy/rules/huge-pages.h"

#include "policy/host/room.h"

uint64_t huge_page_bytes_of(const GPtrArray *needs, Resources size) {
        uint64_t bytes = 0;

        LIST_FOREACH(const Need, need, needs)
                if (need_kind(need) == NEED_HUGE_PAGES)
                        bytes += MIN(g_ascii_strtoull(strempty(need->value), NULL, 10),
                                     size.memory_bytes - bytes);
        return bytes;
}

void memory_kinds_add(MemoryKinds *sum, const GPtrArray *needs, Resources size) {
        uint64_t huge_bytes = huge_page_bytes_of(needs, size);

        sum->huge_bytes += huge_bytes;
        sum->ordinary_bytes += size.memory_bytes - huge_bytes;
}

static MemoryKinds memory_left(MemoryKinds room, MemoryKinds taken) {
        return (MemoryKinds){ room.ordinary_bytes - MIN(room.ordinary_bytes, taken.ordinary_bytes),
                              room.huge_bytes - MIN(room.huge_bytes, taken.huge_bytes) };
}

static MemoryKinds booked_memory(const Agent *agent, const Move *except) {
        MemoryKinds booked = { 0 };

        LIST_FOREACH(const Move, move, agent->moves)
                if (move != except && move_is_booking(agent, move))
                        memory_kinds_add(&booked, move->offer->manifest->needs, move->offer->manifest->size);
        return booked;
}

MemoryKinds huge_pages_free_here(const Agent *agent, const Move *except) {
        MemoryKinds taken = booked_memory(agent, except);

        LIST_FOREACH(const Vm, vm, agent->vms)
                memory_kinds_add(&taken, vm->info->needs, vm->info->size);
        return memory_left((MemoryKinds){ room_ordinary_memory_bytes(agent), agent->host.huge_page_bytes },
                           taken);
}

MemoryKinds huge_pages_free_on(const Peer *peer) {
        const Profile *profile = profile_of(peer);

        return profile->huge_page_bytes > 0 ? profile->free_memory : (MemoryKinds){ UINT64_MAX, UINT64_MAX };
}

/* `host` is the subject of the refusal's sentence. */
static Refusal
check_memory(const char *host, uint64_t huge_page_bytes, MemoryKinds left, MemoryKinds wanted, Error *why) {
        if (wanted.ordinary_bytes > left.ordinary_bytes)
                return refuse(why,
                              REFUSAL_NO_ROOM,
                              "%s has room for %s beside its %s of huge pages, and the VM needs %s of "
                              "ordinary memory.",
                              host,
                              FORMAT_SIZE(left.ordinary_bytes),
                              FORMAT_SIZE(huge_page_bytes),
                              FORMAT_SIZE(wanted.ordinary_bytes));
        if (wanted.huge_bytes > left.huge_bytes)
                return refuse(
                        why,
                        REFUSAL_NO_ROOM,
                        "%s has %s of huge pages that are neither used nor booked, and the VM needs %s.",
                        host,
                        FORMAT_SIZE(left.huge_bytes),
                        FORMAT_SIZE(wanted.huge_bytes));
        return REFUSAL_NONE;
}

Refusal huge_pages_check_move(const Agent *agent, const Vm *vm, const Destination *destination, Error *why) {
        const Peer *target = destination->peer;
        MemoryKinds wanted = { 0 }, planned = { 0 };

        /* What the target has reported may include this VM's own booking. */
        if (profile_of(target)->huge_page_bytes == 0 || vm->move)
                return REFUSAL_NONE;

        memory_kinds_add(&wanted, vm->info->needs, vm->life.size);
        if (destination->assignments)
                LIST_FOREACH(const Vm, other, agent->vms)
                        if (other != vm && !other->move &&
                            destination_of(agent, destination, other) == target)
                                memory_kinds_add(&planned, other->info->needs, other->life.size);
        return check_memory(target->name,
                            profile_of(target)->huge_page_bytes,
                            memory_left(huge_pages_free_on(target), planned),
                            wanted,
                            why);
}

Refusal huge_pages_check_offer(const Agent *agent, const Move *move, Error *why) {
        MemoryKinds wanted = { 0 };

        if (agent->host.huge_page_bytes == 0)
                return REFUSAL_NONE;

        /* Without bookings of huge pages, the pre-flight knows better how many are free. */
        MemoryKinds left = huge_pages_free_here(agent, move);
        if (booked_memory(agent, move).huge_bytes == 0)
                left.huge_bytes = UINT64_MAX;

        memory_kinds_add(&wanted, move->offer->manifest->needs, move->offer->manifest->size);
        return check_memory("It", agent->host.huge_page_bytes, left, wanted, why);
}
