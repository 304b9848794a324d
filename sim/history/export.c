/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Joins the stays of VMs on hosts into runs, which are the rows of a trace. */

#include "sim/history/export.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "sim/trace/csv-writer.h"

/* An agent hears of a VM a little after its birth, and a birth time shifts a little when the VM moves. */
#define BIRTH_SLACK_USEC USEC_PER_MINUTE

static int compare_stays(const void *left, const void *right) {
        const Life *a = *(const Life *const *) left, *b = *(const Life *const *) right;
        int order = strcmp(strempty(a->vm_id), strempty(b->vm_id));

        return order != 0 ? order
                          : (a->arrived_usec > b->arrived_usec) - (a->arrived_usec < b->arrived_usec);
}

/* A VM that comes back from another host, or starts again in time to keep its age, is in the same run. */
static bool continues(const Life *earlier, const Life *later) {
        if (!streq(earlier->vm_id, later->vm_id))
                return false;
        if (!later->age_known)
                return earlier->ending != ENDING_EXITED || !earlier->age_known;
        return earlier->ending == ENDING_NONE || later->born_usec < earlier->left_usec;
}

/* The stays of a VM from its start to its end. */
typedef struct VmRun {
        char *id;
        const Life *first, *last;
} VmRun;

static void run_done(void *pointer) {
        free(((VmRun *) pointer)->id);
}

/* Returns the VmRuns, and sorts `stays`. */
static GArray *runs_of(GPtrArray *stays) {
        GArray *runs = g_array_new(false, false, sizeof(VmRun));
        const Life *const *lives = (const Life *const *) stays->pdata;
        unsigned number = 0;

        g_array_set_clear_func(runs, run_done);
        g_ptr_array_sort(stays, compare_stays);
        for (size_t first = 0, last = 0; first < stays->len; first = ++last) {
                const char *id = strempty(lives[first]->vm_id);

                while (last + 1 < stays->len && continues(lives[last], lives[last + 1]))
                        last++;
                number = first > 0 && streq(lives[first - 1]->vm_id, id) ? number + 1 : 1;

                VmRun run = { number > 1 ? xasprintf("%s#%u", id, number) : xstrdup(id),
                              lives[first],
                              lives[last] };
                g_array_append_val(runs, run);
        }
        return runs;
}

/* A trace holds no VM that ended before the record began, so those that are older than the record get no
 * start: with one, the time before would pass for a fleet in which nothing ever ends. */
static bool has_start(const Life *first, usec_t begin_usec) {
        return first->age_known && usec_add(first->born_usec, BIRTH_SLACK_USEC) >= begin_usec;
}

static void write_run(FILE *file, const VmRun *run, usec_t begin_usec) {
        const Life *first = run->first, *last = run->last;

        csv_write_text(file, run->id);
        fputc(',', file);
        if (has_start(first, begin_usec))
                csv_write_seconds(file, first->born_usec);
        fputc(',', file);
        if (last->ending != ENDING_NONE)
                csv_write_seconds(file, MAX(last->left_usec, first->born_usec));
        fprintf(file,
                ",%" PRIu64 ",%" PRIu64 ",",
                MAX(last->size.vcpus, 1),
                MAX((last->size.memory_bytes + MIB - 1) / MIB, 1));
        csv_write_text(file, last->group);
        fputc(',', file);
        csv_write_text(file, last->name);
}

static void write_declared_end(FILE *file, const VmRun *run) {
        Declaration declared = run->last->declared;

        fputc(',', file);
        if (declared.end_usec == USEC_INFINITY)
                fputs("permanent", file);
        else if (declaration_is_made(declared))
                csv_write_seconds(file, MAX(declared.end_usec, run->first->born_usec));
}

void export_write_csv(FILE *file, const GPtrArray *lives) {
        g_autoptr(GPtrArray) stays = g_ptr_array_new();
        usec_t begin_usec = USEC_INFINITY;
        bool any_declared = false;

        LIST_FOREACH(Life, life, lives) {
                g_ptr_array_add(stays, life);
                begin_usec = MIN(begin_usec, life->arrived_usec);
                any_declared |= declaration_is_made(life->declared);
        }

        g_autoptr(GArray) runs = runs_of(stays);
        fprintf(file, "vm,start,end,vcpus,memory_mib,group,name%s\n", any_declared ? ",declared_end" : "");
        ARRAY_FOREACH(const VmRun, run, runs) {
                write_run(file, run, begin_usec);
                if (any_declared)
                        write_declared_end(file, run);
                fputc('\n', file);
        }
}

static bool is_pinned(const HostHistory *host, const char *vm_id) {
        LIST_FOREACH(const BlockedVm, blocker, host->blockers)
                if (blocker->lasting && streq(blocker->vm_id, vm_id))
                        return true;
        return false;
}

Trace *export_trace(const FleetHistory *history) {
        g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
        g_autoptr(GPtrArray) stays = g_ptr_array_new();
        Trace *trace = trace_new();

        LIST_FOREACH(HostHistory, host, history->hosts) {
                Resources room = host_history_proven_room(host);

                g_array_append_val(trace->rooms, room);
                LIST_FOREACH(Life, life, host->lives)
                        if (span_seconds(fleet_history_stay(history, life)) > 0) {
                                g_ptr_array_add(stays, life);
                                g_hash_table_insert(hosts, life, host);
                        }
        }

        g_autoptr(GArray) runs = runs_of(stays);
        ARRAY_FOREACH(const VmRun, run, runs) {
                const HostHistory *host = g_hash_table_lookup(hosts, run->first);
                usec_t start_usec = fleet_history_stay(history, run->first).from_usec;
                usec_t end_usec = fleet_history_stay(history, run->last).until_usec;
                usec_t declared_usec = run->last->declared.end_usec;

                trace_add(trace,
                          (TraceVm){ .id = run->id,
                                     .group = run->last->group,
                                     .size = run->first->size,
                                     .age_known = has_start(run->first, start_usec),
                                     .start_usec = start_usec,
                                     .end_usec = end_usec < history->end_usec ? end_usec : USEC_INFINITY,
                                     .declared_usec = declared_usec == USEC_INFINITY
                                                              ? USEC_INFINITY
                                                              : usec_sub(declared_usec, start_usec),
                                     .host = host->index,
                                     .pinned = is_pinned(g_hash_table_lookup(hosts, run->last),
                                                         run->last->vm_id) });
        }
        trace->end_usec = history->end_usec;
        trace_finish(trace);
        return trace;
}
