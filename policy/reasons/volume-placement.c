/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Orders the hosts for a new volume, and weighs a volume's namesakes. */

#include "policy/reasons/volume-placement.h"

/* A volume may be sparse, so too little space only counts against a host. */
static bool is_better(const VolumeSite *a, const VolumeSite *b, uint64_t capacity_bytes) {
        bool a_fits = a->available_bytes >= capacity_bytes, b_fits = b->available_bytes >= capacity_bytes;

        if (a->has_earlier != b->has_earlier)
                return a->has_earlier;
        if (a->closed != b->closed)
                return b->closed;
        /* Only from the proxy's own host can a medium be copied to where the VM can run. */
        if (a->closed && a->local != b->local)
                return a->local;
        return a_fits != b_fits ? a_fits : a->rank < b->rank;
}

size_t volume_choose_site(const VolumeSite *sites, size_t count, uint64_t capacity_bytes) {
        size_t best = 0;

        for (size_t i = 0; i < count; i++) {
                /* libvirt refuses the name there, so it stays single in the fleet. */
                if (sites[i].has_name)
                        return i;
                if (sites[i].usable &&
                    (!sites[best].usable || is_better(&sites[i], &sites[best], capacity_bytes)))
                        best = i;
        }
        return best;
}

const Namesake *volume_find_rival(VolumeTies ties, const Namesake *namesakes, size_t count) {
        if (ties.created)
                return NULL;

        for (size_t i = 0; i < count; i++)
                ties.with_vm |= namesakes[i].kind == NAMESAKE_SAME && namesakes[i].with_vm;

        for (size_t i = 0; i < count; i++) {
                const Namesake *other = &namesakes[i];

                if (other->kind == NAMESAKE_DIFFERENT && (other->with_vm || !ties.with_vm || ties.rebound))
                        return other;
                if (other->kind == NAMESAKE_UNKNOWN && other->with_vm && !ties.with_vm)
                        return other;
        }
        return NULL;
}
