/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Builds and sorts a trace, and finds the least host time that it needs. */

#include "sim/trace/trace.h"

#include "base/alloc.h"

#define STRING_CHUNK_BYTES (64 * KIB)

Trace *trace_new(void) {
        Trace *trace = new0(Trace, 1);

        trace->vms = g_array_new(false, false, sizeof(TraceVm));
        trace->readings = g_array_new(false, false, sizeof(CpuReading));
        trace->rooms = g_array_new(false, false, sizeof(Resources));
        trace->strings = g_string_chunk_new(STRING_CHUNK_BYTES);
        return trace;
}

void trace_free(Trace *trace) {
        g_array_unref(trace->vms);
        g_array_unref(trace->readings);
        g_array_unref(trace->rooms);
        g_string_chunk_free(trace->strings);
        free(trace);
}

void trace_add(Trace *trace, TraceVm vm) {
        vm.id = g_string_chunk_insert(trace->strings, vm.id);
        vm.group = g_string_chunk_insert_const(trace->strings, strempty(vm.group));
        g_array_append_val(trace->vms, vm);
}

static int compare_starts(const void *left, const void *right) {
        const TraceVm *a = left, *b = right;

        if (a->start_usec != b->start_usec)
                return a->start_usec < b->start_usec ? -1 : 1;
        return strverscmp(a->id, b->id);
}

void trace_finish(Trace *trace) {
        g_array_sort(trace->vms, compare_starts);
        trace->begin_usec = trace->vms->len > 0 ? trace_vm(trace, 0)->start_usec : 0;

        for (size_t i = 0; i < trace->vms->len; i++) {
                const TraceVm *vm = trace_vm(trace, i);
                usec_t latest_usec = vm->end_usec == USEC_INFINITY ? vm->start_usec : vm->end_usec;

                trace->end_usec = MAX(trace->end_usec, latest_usec);
        }
}

static int compare_ends(const void *left, const void *right) {
        const TraceVm *a = *(const TraceVm *const *) left, *b = *(const TraceVm *const *) right;

        if (a->end_usec != b->end_usec)
                return a->end_usec < b->end_usec ? -1 : 1;
        return (a > b) - (a < b);
}

GPtrArray *trace_exits(const Trace *trace) {
        GPtrArray *exits = g_ptr_array_sized_new(trace->vms->len);

        for (size_t i = 0; i < trace->vms->len; i++)
                if (trace_vm(trace, i)->end_usec != USEC_INFINITY)
                        g_ptr_array_add(exits, trace_vm(trace, i));
        g_ptr_array_sort(exits, compare_ends);
        return exits;
}

static uint64_t hosts_needed(Resources demand, Resources room) {
        return MAX((demand.vcpus + room.vcpus - 1) / room.vcpus,
                   (demand.memory_bytes + room.memory_bytes - 1) / room.memory_bytes);
}

double trace_lower_bound_seconds(const Trace *trace, Resources room) {
        g_autoptr(GPtrArray) exits = trace_exits(trace);
        Resources demand = { 0 };
        usec_t now_usec = trace->begin_usec;
        double seconds = 0;

        for (size_t started = 0, ended = 0; started < trace->vms->len || ended < exits->len;) {
                const TraceVm *coming = started < trace->vms->len ? trace_vm(trace, started) : NULL;
                const TraceVm *going = ended < exits->len ? exits->pdata[ended] : NULL;
                usec_t start_usec = coming ? coming->start_usec : USEC_INFINITY;
                usec_t next_usec = MIN(start_usec, going ? going->end_usec : USEC_INFINITY);

                seconds += usec_to_seconds(next_usec - now_usec) * (double) hosts_needed(demand, room);
                now_usec = next_usec;
                if (coming && start_usec == next_usec) {
                        demand = resources_add(demand, coming->size);
                        started++;
                } else if (going) {
                        demand = resources_sub(demand, going->size);
                        ended++;
                }
        }
        return seconds + usec_to_seconds(trace->end_usec - now_usec) * (double) hosts_needed(demand, room);
}
