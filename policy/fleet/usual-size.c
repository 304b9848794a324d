/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a high quantile of the VMs' sizes in the hosts' summaries. */

#include "policy/fleet/usual-size.h"

#include "policy/fleet/summaries.h"

/* One giant shouldn't send every small VM to an empty host. */
#define USUAL_SHARE 0.9

typedef struct CountedAmount {
        uint64_t amount;
        uint32_t count;
} CountedAmount;

static int compare_amounts(const void *a, const void *b) {
        uint64_t left = ((const CountedAmount *) a)->amount, right = ((const CountedAmount *) b)->amount;

        return (left > right) - (left < right);
}

static uint64_t usual_amount(GArray *amounts) {
        double total = 0, covered = 0;

        g_array_sort(amounts, compare_amounts);
        ARRAY_FOREACH(const CountedAmount, entry, amounts)
                total += entry->count;
        ARRAY_FOREACH(const CountedAmount, entry, amounts) {
                covered += entry->count;
                if (covered >= USUAL_SHARE * total)
                        return MAX(entry->amount, 1);
        }
        return 1;
}

static void add_sizes(GArray *vcpus, GArray *memory, const GPtrArray *vm_sizes) {
        LIST_FOREACH(const VmSizeCount, entry, vm_sizes) {
                g_array_append_vals(vcpus, &(CountedAmount){ entry->size.vcpus, entry->count }, 1);
                g_array_append_vals(memory, &(CountedAmount){ entry->size.memory_bytes, entry->count }, 1);
        }
}

Resources fleet_usual_vm_size(const Agent *agent) {
        g_autoptr(GArray) vcpus = g_array_new(false, false, sizeof(CountedAmount));
        g_autoptr(GArray) memory = g_array_new(false, false, sizeof(CountedAmount));
        _cleanup_list_ GPtrArray *own_sizes = summary_own_vm_sizes(agent);

        add_sizes(vcpus, memory, own_sizes);
        ARRAY_FOREACH(const PeerSummary, known, agent->summaries)
                add_sizes(vcpus, memory, known->summary->vm_sizes);
        return (Resources){ usual_amount(vcpus), usual_amount(memory) };
}
