/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Cuts episodes from a trace, by a stretch of time and a share of its VMs. */

#include "sim/train/episode.h"

#include <math.h>

#include "base/record.h"
#include "policy/fleet/neighbours.h"

#define HELD_OUT_SHARE 0.25
/* A small fleet is cheap to simulate, and shows the effect of one decision more clearly. No agent sees more
 * than its neighbours, so a larger fleet than that teaches nothing new. */
#define HOSTS_MIN 6.0
#define HOSTS_MAX ((double) NEIGHBOURS_MAX)
/* Even a small fleet is thinned this far, for variety. */
#define SMALL_FLEET_SHARE 0.7
/* A group's VMs that start within one such stretch are kept or dropped together, so that bursts survive. */
#define BATCH_USEC (10 * USEC_PER_MINUTE)

TrainingTrace training_trace_of(const Trace *trace, Resources room) {
        usec_t length_usec = trace->end_usec - trace->begin_usec;
        TrainingTrace source = {
                .trace = trace,
                .mean_hosts = trace_lower_bound_seconds(trace, room) / fmax(usec_to_seconds(length_usec), 1),
                .split_usec = trace->end_usec - (usec_t) (HELD_OUT_SHARE * (double) length_usec),
        };

        ARRAY_FOREACH(const TraceVm, vm, trace->vms)
                if (vm->start_usec > trace->begin_usec)
                        source.n_arrivals[vm->start_usec >= source.split_usec]++;
        return source;
}

static double share_for(const TrainingTrace *source, double size) {
        double most = fmin(source->mean_hosts, HOSTS_MAX), least = fmin(SMALL_FLEET_SHARE * most, HOSTS_MIN);

        return most > 0 ? least * pow(most / least, size) / source->mean_hosts : 1;
}

static bool is_kept(const TraceVm *vm, uint64_t salt, double share) {
        Random batch = { salt ^ (vm->age_known ? text_hash(vm->group) + vm->start_usec / BATCH_USEC
                                               : text_hash(vm->id)) };

        return random_chance(&batch, share);
}

/* After trace_finish(), since readings name their VMs by index. */
static void cut_readings(Trace *episode, const Trace *whole) {
        g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);

        for (size_t i = 0; whole->readings->len > 0 && i < episode->vms->len; i++)
                g_hash_table_insert(kept, (char *) trace_vm(episode, i)->id, trace_vm(episode, i));
        ARRAY_FOREACH(const CpuReading, original, whole->readings) {
                const TraceVm *vm = g_hash_table_lookup(kept, trace_vm(whole, original->vm)->id);

                if (vm && original->time_usec >= episode->begin_usec &&
                    original->time_usec < episode->end_usec) {
                        CpuReading reading = { original->time_usec,
                                               (size_t) (vm - trace_vm(episode, 0)),
                                               original->share };

                        g_array_append_val(episode->readings, reading);
                }
        }
}

Trace *
episode_cut(const TrainingTrace *source, bool held_out, size_t n_arrivals, double size, Random *random) {
        const Trace *whole = source->trace;
        usec_t from_usec = held_out ? source->split_usec : whole->begin_usec;
        usec_t span_usec = (held_out ? whole->end_usec : source->split_usec) - from_usec;
        double share = share_for(source, size);
        double part = fmin((double) n_arrivals / fmax(share * (double) source->n_arrivals[held_out], 1), 1);
        usec_t length_usec = (usec_t) (part * (double) span_usec);
        usec_t begin_usec = from_usec + random_below(random, span_usec - length_usec);
        uint64_t salt = random_u64(random);
        Trace *episode = trace_new();

        episode->end_usec = begin_usec + length_usec;
        ARRAY_FOREACH(const TraceVm, original, whole->vms) {
                if (original->start_usec >= episode->end_usec)
                        break;
                if (original->end_usec <= begin_usec || !is_kept(original, salt, share))
                        continue;

                TraceVm vm = *original;
                vm.start_usec = MAX(vm.start_usec, begin_usec);
                vm.age_usec += vm.start_usec - original->start_usec;
                if (vm.end_usec > episode->end_usec)
                        vm.end_usec = USEC_INFINITY;
                g_array_append_val(episode->vms, vm);
        }
        trace_finish(episode);
        cut_readings(episode, whole);
        ARRAY_FOREACH(const Resources, room, whole->rooms)
                if (random_chance(random, share))
                        g_array_append_val(episode->rooms, *room);
        return episode;
}
