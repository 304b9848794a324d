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

typedef struct MemoryUse {
        uint64_t ordinary_bytes;
        uint64_t huge_bytes;
} MemoryUse;

static void add_memory(MemoryUse *use, const GPtrArray *needs, Resources size) {
        uint64_t huge_bytes = huge_page_bytes_of(needs, size);

        use->huge_bytes += huge_bytes;
        use->ordinary_bytes += size.memory_bytes - huge_bytes;
}

Refusal huge_pages_check_offer(const Agent *agent, const Move *move, Error *why) {
        uint64_t huge_room = agent->host.huge_page_bytes, ordinary_room = room_ordinary_memory_bytes(agent);
        MemoryUse wanted = { 0 }, taken = { 0 };

        if (huge_room == 0)
                return REFUSAL_NONE;

        add_memory(&wanted, move->offer->manifest->needs, move->offer->manifest->size);
        LIST_FOREACH(const Move, other, agent->moves)
                if (other != move && move_is_booking(agent, other))
                        add_memory(&taken, other->offer->manifest->needs, other->offer->manifest->size);
        bool huge_booked = taken.huge_bytes > 0;
        LIST_FOREACH(const Vm, vm, agent->vms)
                add_memory(&taken, vm->info->needs, vm->info->size);

        uint64_t ordinary_left = ordinary_room - MIN(ordinary_room, taken.ordinary_bytes);
        if (wanted.ordinary_bytes > ordinary_left)
                return refuse(why,
                              REFUSAL_NO_ROOM,
                              "It has room for %s beside its %s of huge pages, and the VM needs %s of "
                              "ordinary memory.",
                              FORMAT_SIZE(ordinary_left),
                              FORMAT_SIZE(huge_room),
                              FORMAT_SIZE(wanted.ordinary_bytes));

        uint64_t huge_left = huge_room - MIN(huge_room, taken.huge_bytes);
        if (huge_booked && wanted.huge_bytes > huge_left)
                return refuse(
                        why,
                        REFUSAL_NO_ROOM,
                        "It has %s of huge pages that are neither used nor booked, and the VM needs %s.",
                        FORMAT_SIZE(huge_left),
                        FORMAT_SIZE(wanted.huge_bytes));
        return REFUSAL_NONE;
}
