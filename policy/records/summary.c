/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a Summary is sent and checked, and when a new one is worth sending. */

#include "policy/records/summary.h"

#include <math.h>

/* Far beyond any host, and far below where sums over a fleet overflow. */
#define SANE_VCPUS_MAX (UINT64_C(1) << 32)
#define SANE_MEMORY_MAX (UINT64_C(1) << 54)
#define SANE_VMS_MAX 1000000
#define SANE_FIGURE_MAX 1e15

/* A change of this share is worth a new summary. */
#define ROOM_NEWS_SHARE 0.01
#define EXIT_NEWS_SHARE 0.3

DEFINE_NAMES(host_state_names,
             [HOST_UNKNOWN] = "unknown",
             [HOST_EMPTY] = "empty",
             [HOST_OPEN] = "open",
             [HOST_CLOSED] = "closed",
             [HOST_MAINTENANCE] = "maintenance");

DEFINE_NAMES(life_class_names,
             [CLASS_UNDER_1H] = "1h",
             [CLASS_UNDER_10H] = "10h",
             [CLASS_UNDER_100H] = "100h",
             [CLASS_LONGER] = "longer");

DEFINE_SCHEMA(vm_size_count_schema,
              VmSizeCount,
              STRUCT_FIELD("Size", VmSizeCount, size, resources_schema),
              U32_FIELD("Count", VmSizeCount, count),
              U32_FIELD("Fixed", VmSizeCount, n_fixed));

DEFINE_SCHEMA(strays_schema,
              StrayArrivals,
              DOUBLE_FIELD("Count", StrayArrivals, count),
              DOUBLE_FIELD("Seconds", StrayArrivals, seconds));

DEFINE_SCHEMA(crowding_schema,
              ForcedOpenings,
              DOUBLE_FIELD("Arrivals", ForcedOpenings, arrivals),
              DOUBLE_FIELD("Forced", ForcedOpenings, forced));

DEFINE_SCHEMA(savings_schema,
              PastSavings,
              DOUBLE_FIELD("BenefitSeconds", PastSavings, benefit_seconds),
              DOUBLE_FIELD("PromisedSeconds", PastSavings, promised_seconds),
              DOUBLE_FIELD("SavedSeconds", PastSavings, saved_seconds),
              DOUBLE_FIELD("UnwatchedSeconds", PastSavings, unwatched_seconds));

DEFINE_SCHEMA(summary_schema,
              Summary,
              U64_FIELD("Serial", Summary, serial),
              ENUM_FIELD("State", Summary, state, host_state_names),
              ENUM_FIELD("Mode", Summary, mode, mode_names),
              BOOL_FIELD("Halted", Summary, halted),
              BOOL_FIELD("Surplus", Summary, surplus),
              BOOL_FIELD("Emptying", Summary, emptying),
              STRUCT_FIELD("Room", Summary, room, resources_schema),
              STRUCT_FIELD("Used", Summary, used, resources_schema),
              STRUCT_FIELD("Booked", Summary, booked, resources_schema),
              U32_FIELD("VMs", Summary, n_vms),
              LIST_FIELD("Lots", Summary, vm_sizes, vm_size_count_schema),
              DOUBLE_FIELD("PriceSeconds", Summary, price_seconds),
              DOUBLE_FIELD("EffortSeconds", Summary, effort_seconds),
              STRUCT_FIELD("ClosedStrays", Summary, closed_strays, strays_schema),
              STRUCT_FIELD("EmptyStrays", Summary, empty_strays, strays_schema),
              STRUCT_FIELD("Crowding", Summary, crowding, crowding_schema),
              DOUBLE_FIELD("ExitSeconds", Summary, exit_seconds),
              ENUM_FIELD("Class", Summary, life_class, life_class_names),
              BOOL_FIELD("Recycling", Summary, recycling),
              BOOL_FIELD("Asks", Summary, asks),
              BOOL_FIELD("HasLedger", Summary, has_ledger),
              BOOL_FIELD("StartsVMs", Summary, starts_vms),
              BOOL_FIELD("ChecksNeeds", Summary, checks_needs),
              BOOL_FIELD("Joining", Summary, joining),
              STRUCT_FIELD("Savings", Summary, savings, savings_schema));

static bool size_is_sane(Resources size) {
        return size.vcpus <= SANE_VCPUS_MAX && size.memory_bytes <= SANE_MEMORY_MAX;
}

bool figure_is_sane(double figure) {
        return figure >= 0 && figure <= SANE_FIGURE_MAX;
}

bool strays_are_sane(StrayArrivals strays) {
        return figure_is_sane(strays.count) && figure_is_sane(strays.seconds);
}

bool crowding_is_sane(ForcedOpenings crowding) {
        return figure_is_sane(crowding.arrivals) && figure_is_sane(crowding.forced);
}

bool savings_are_sane(PastSavings savings) {
        return figure_is_sane(savings.benefit_seconds) && figure_is_sane(savings.promised_seconds) &&
               figure_is_sane(savings.saved_seconds) && figure_is_sane(savings.unwatched_seconds);
}

bool summary_is_sane(const Summary *summary) {
        if (list_length(summary->vm_sizes) > VM_SIZES_MAX)
                return false;
        LIST_FOREACH(const VmSizeCount, lot, summary->vm_sizes)
                if (!lot || !size_is_sane(lot->size) || lot->count > SANE_VMS_MAX ||
                    lot->n_fixed > lot->count)
                        return false;

        return summary->state <= HOST_MAINTENANCE && summary->mode <= MODE_ACT &&
               summary->life_class <= CLASS_LONGER && summary->n_vms <= SANE_VMS_MAX &&
               size_is_sane(summary->room) && size_is_sane(summary->used) && size_is_sane(summary->booked) &&
               figure_is_sane(summary->price_seconds) && figure_is_sane(summary->effort_seconds) &&
               figure_is_sane(summary->exit_seconds) && strays_are_sane(summary->closed_strays) &&
               strays_are_sane(summary->empty_strays) && crowding_is_sane(summary->crowding) &&
               savings_are_sane(summary->savings);
}

static bool far_apart(double a, double b, double share) {
        return fabs(a - b) > share * fmax(a, b);
}

bool summary_differs(const Summary *summary, const Summary *old, double age_seconds) {
        /* The host's own use of memory makes its room vary a little all the time. */
        bool room_differs =
                summary->room.vcpus != old->room.vcpus || far_apart((double) summary->room.memory_bytes,
                                                                    (double) old->room.memory_bytes,
                                                                    ROOM_NEWS_SHARE);

        return room_differs || summary->state != old->state || summary->mode != old->mode ||
               summary->halted != old->halted || summary->surplus != old->surplus ||
               summary->emptying != old->emptying || summary->joining != old->joining ||
               !resources_equal(summary->used, old->used) ||
               !resources_equal(summary->booked, old->booked) ||
               summary->price_seconds != old->price_seconds || summary->life_class != old->life_class ||
               summary->recycling != old->recycling ||
               summary->savings.unwatched_seconds != old->savings.unwatched_seconds ||
               far_apart(summary->exit_seconds, fmax(old->exit_seconds - age_seconds, 0), EXIT_NEWS_SHARE);
}

int compare_sizes(Resources a, Resources b) {
        if (a.vcpus != b.vcpus)
                return a.vcpus > b.vcpus ? -1 : 1;
        return (a.memory_bytes < b.memory_bytes) - (a.memory_bytes > b.memory_bytes);
}

void vm_sizes_add(GPtrArray **vm_sizes, Resources size, bool fixed) {
        size_t length = list_length(*vm_sizes);
        VmSizeCount *last = length > 0 ? (*vm_sizes)->pdata[length - 1] : NULL;

        if (!last || (!resources_equal(last->size, size) && length < VM_SIZES_MAX)) {
                last = record_new(&vm_size_count_schema);
                list_append(vm_sizes, last);
        }
        last->size.vcpus = MAX(last->size.vcpus, size.vcpus);
        last->size.memory_bytes = MAX(last->size.memory_bytes, size.memory_bytes);
        last->count++;
        last->n_fixed += fixed;
}
