/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Plays a trace's starts, ends and CPU readings into a simulated fleet, in order of time. */

#include "sim/replay/replay.h"

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/lifetime/lifetimes.h"

typedef struct Replay {
        const Trace *trace;
        const ReplayOptions *options;
        Fleet *fleet;
        GPtrArray *exits;
        size_t n_started, n_ended, n_read;
        usec_t next_hour_usec, next_visit_usec;
        ReplayResult *result;
} Replay;

static usec_t next_start_usec(const Replay *run) {
        return run->n_started < run->trace->vms->len ? trace_vm(run->trace, run->n_started)->start_usec
                                                     : USEC_INFINITY;
}

static usec_t next_end_usec(const Replay *run) {
        return run->n_ended < run->exits->len ? ((const TraceVm *) run->exits->pdata[run->n_ended])->end_usec
                                              : USEC_INFINITY;
}

static usec_t next_reading_usec(const Replay *run) {
        const GArray *readings = run->trace->readings;

        return run->n_read < readings->len ? g_array_index(readings, CpuReading, run->n_read).time_usec
                                           : USEC_INFINITY;
}

static void score_predictions(const Replay *run, usec_t ahead_usec, Calibration *calibration) {
        usec_t now_usec = fleet_now(run->fleet), clock_usec = fleet_clock(run->fleet, now_usec);

        if (now_usec + ahead_usec > run->trace->end_usec)
                return;

        LIST_FOREACH(const SimHost, host, run->fleet->hosts)
                LIST_FOREACH(const Vm, vm, host->agent->vms) {
                        double survival = lifetime_survival(host->agent, vm, clock_usec, ahead_usec);
                        usec_t end_usec = fleet_guest(run->fleet, vm->info->id)->vm->end_usec;

                        calibration_add(calibration, 1 - survival, end_usec <= now_usec + ahead_usec);
                }
}

static void pass_hour(Replay *run) {
        const Trace *trace = run->trace;

        score_predictions(run, USEC_PER_HOUR, &run->result->hour);
        score_predictions(run, USEC_PER_DAY, &run->result->day);
        if (run->options->progress)
                run->options->progress(run->options->userdata,
                                       (double) (run->next_hour_usec - trace->begin_usec) /
                                               (double) (trace->end_usec - trace->begin_usec));
        run->next_hour_usec += USEC_PER_HOUR;
}

static void play_instant(Replay *run, usec_t now_usec) {
        while (next_end_usec(run) == now_usec)
                fleet_end_vm(run->fleet, run->exits->pdata[run->n_ended++]);

        while (next_start_usec(run) == now_usec) {
                const TraceVm *vm = trace_vm(run->trace, run->n_started++);

                scheduler_start_vm(run->fleet, run->options->scheduler, vm);
                /* Coarse traces have VMs that last no time, whose turn to exit has passed. */
                if (vm->end_usec == now_usec)
                        fleet_end_vm(run->fleet, vm);
        }

        if (run->fleet->assembling)
                fleet_assembled(run->fleet);

        while (next_reading_usec(run) <= now_usec) {
                const CpuReading *reading = &g_array_index(run->trace->readings, CpuReading, run->n_read++);

                fleet_report_cpu(run->fleet, trace_vm(run->trace, reading->vm), reading->share);
        }

        if (run->next_hour_usec == now_usec)
                pass_hour(run);
        if (run->next_visit_usec == now_usec) {
                run->options->visit(run->options->userdata, run->fleet);
                run->next_visit_usec += run->options->visit_usec ?: USEC_PER_MINUTE;
        }
}

static usec_t next_instant_usec(const Replay *run) {
        usec_t vms_usec = MIN(next_start_usec(run), next_end_usec(run));
        usec_t others_usec = MIN(next_reading_usec(run), run->next_hour_usec);

        return MIN(MIN(vms_usec, others_usec), run->next_visit_usec);
}

static Resources largest_room(const Trace *trace, Resources room) {
        ARRAY_FOREACH(const Resources, other, trace->rooms)
                room = resources_max(room, *other);
        return room;
}

static bool begins_busy(const Trace *trace) {
        for (size_t i = 0; i < trace->vms->len && trace_vm(trace, i)->start_usec == trace->begin_usec; i++)
                if (!trace_vm(trace, i)->age_known || trace_vm(trace, i)->age_usec > 0)
                        return true;
        return false;
}

ReplayResult replay(const Trace *trace, const ReplayOptions *options) {
        FleetOptions fleet_options = options->fleet;

        fleet_options.unread = !fleet_options.on_action;
        fleet_options.begin_usec = trace->begin_usec;
        fleet_options.offset_usec = trace->offset_usec;

        _cleanup_(fleet_freep) Fleet *fleet = fleet_new(&fleet_options);
        ReplayResult result = { .lower_bound_seconds = trace_lower_bound_seconds(
                                        trace, largest_room(trace, fleet->settings->room)) };
        g_autoptr(GPtrArray) exits = trace_exits(trace);
        Replay run = { .trace = trace,
                       .options = options,
                       .fleet = fleet,
                       .exits = exits,
                       .next_hour_usec = trace->begin_usec + USEC_PER_HOUR,
                       .next_visit_usec = options->visit ? trace->begin_usec : USEC_INFINITY,
                       .result = &result };

        fleet->assembling = begins_busy(trace);
        if (trace->rooms->len > 0)
                fleet_add_hosts(fleet, &g_array_index(trace->rooms, Resources, 0), trace->rooms->len);
        for (usec_t now_usec = trace->begin_usec; now_usec <= trace->end_usec;
             now_usec = next_instant_usec(&run)) {
                fleet_run_until(fleet, now_usec);
                play_instant(&run, now_usec);
        }
        fleet_run_until(fleet, trace->end_usec);

        result.score = fleet_finish(fleet);
        return result;
}
