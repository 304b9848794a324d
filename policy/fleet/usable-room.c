/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Measures free room by how many VMs of the fleet's own sizes it would hold. */

#include "policy/fleet/usable-room.h"

#include <math.h>

/* Stranded room is lost until a neighbour ends, while a gap may yet be filled. */
#define USABLE_WEIGHT 2

static void add_size(SizeMix *mix, Resources size, uint32_t n_vms) {
        double vcpus = (double) MAX(size.vcpus, 1), bytes = (double) MAX(size.memory_bytes, 1);
        size_t i = 0;

        while (i < mix->count && (mix->sizes[i].vcpus != vcpus || mix->sizes[i].bytes != bytes))
                i++;
        if (i == MIX_SIZES_MAX)
                return;

        mix->count = MAX(mix->count, i + 1);
        mix->sizes[i].vcpus = vcpus;
        mix->sizes[i].bytes = bytes;
        mix->sizes[i].weight += n_vms;
}

SizeMix size_mix_of_fleet(const Agent *agent) {
        SizeMix mix = { .unit = agent->room };
        double demand = 0;

        LIST_FOREACH(const Vm, vm, agent->vms)
                add_size(&mix, vm->life.size, 1);
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                LIST_FOREACH(const VmSizeCount, lot, known->summary->vm_sizes)
                        add_size(&mix, lot->size, lot->count);

        for (size_t i = 0; i < mix.count; i++) {
                double hosts = fmax(mix.sizes[i].vcpus / (double) MAX(mix.unit.vcpus, 1),
                                    mix.sizes[i].bytes / (double) MAX(mix.unit.memory_bytes, 1));

                demand += mix.sizes[i].weight * hosts;
                mix.sizes[i].weight *= hosts * hosts;
        }
        for (size_t i = 0; demand > 0 && i < mix.count; i++)
                mix.sizes[i].weight /= demand;
        return mix;
}

double usable_room(const SizeMix *mix, Resources free) {
        double hosts = 0;

        for (size_t i = 0; i < mix->count; i++)
                hosts += mix->sizes[i].weight * floor(MIN((double) free.vcpus / mix->sizes[i].vcpus,
                                                          (double) free.memory_bytes / mix->sizes[i].bytes));
        return hosts;
}

double misfit_of(const SizeMix *mix, const Target *target, Resources size) {
        Resources left = resources_sub(target->free, size);
        Resources room = target->summary->room;
        double vcpus = (double) left.vcpus / (double) MAX(room.vcpus, 1);
        double memory = (double) left.memory_bytes / (double) MAX(room.memory_bytes, 1);

        return fmax(vcpus, memory) + fabs(vcpus - memory) +
               USABLE_WEIGHT * (usable_room(mix, target->free) - usable_room(mix, left));
}
