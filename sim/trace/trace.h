/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A history of VMs: when each started and ended, and how large it was. */

#include "base/units.h"
#include "policy/settings/resources.h"

typedef struct TraceVm {
        const char *id;
        const char *group;
        Resources size;
        bool age_known;       /* if not, it was running before it was first seen */
        usec_t start_usec;    /* with an unknown age, when it was first seen */
        usec_t end_usec;      /* USEC_INFINITY if it outlasts the trace */
        usec_t age_usec;      /* at its start, in a trace that is cut from a longer one */
        usec_t declared_usec; /* its declared life, from its birth or else its start; 0 for none, and
                                 USEC_INFINITY for permanent */
        size_t host;          /* on which it started, if the trace has `rooms` */
        bool pinned;          /* it can't move */
} TraceVm;

/* Returns what is left of its declared life at its start. */
static inline usec_t trace_vm_declared_left_usec(const TraceVm *vm) {
        return vm->declared_usec == USEC_INFINITY ? USEC_INFINITY
                                                  : usec_sub(vm->declared_usec, vm->age_usec);
}

typedef struct CpuReading {
        usec_t time_usec;
        size_t vm;    /* an index into `vms` */
        double share; /* of its vCPUs */
} CpuReading;

typedef struct Trace {
        GArray *vms;      /* TraceVm */
        GArray *readings; /* CpuReading, in order of time */
        GArray *rooms;    /* Resources, of a real fleet's hosts; a file gives none */
        GStringChunk *strings;
        usec_t begin_usec;
        usec_t end_usec;
        usec_t offset_usec; /* add it to a time to get that time as the trace's file wrote it */
        bool dated;         /* its times are those of a calendar */
} Trace;

Trace *trace_new(void);
void trace_free(Trace *trace);
DEFINE_CLEANUP(Trace *, trace_free)

/* Adds the VM, with copies of its strings. */
void trace_add(Trace *trace, TraceVm vm);
/* After the last VM: sorts them by start and id, so that the order of rows doesn't matter, and makes the
 * trace last from its first start to at least the latest time that it names. */
void trace_finish(Trace *trace);

static inline TraceVm *trace_vm(const Trace *trace, size_t index) {
        return &g_array_index(trace->vms, TraceVm, index);
}

/* Returns the VMs that end within the trace, as TraceVm pointers, in the order in which they do. The caller
 * frees the array. */
GPtrArray *trace_exits(const Trace *trace);

/* Returns the host time that would be needed if VMs could be cut up, and moved for nothing. */
double trace_lower_bound_seconds(const Trace *trace, Resources room);
