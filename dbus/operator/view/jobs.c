/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Turns drains, searches for room, recoveries and starts into the records of jobs. */

#include "dbus/operator/view/jobs.h"

#include "base/alloc.h"
#include "dbus/operator/view/show.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/operator.h"
#include "policy/reasons/room-search.h"
#include "policy/reasons/start.h"
#include "policy/recovery/recover.h"

static ShownStep *show_step(const DrainStep *step) {
        ShownStep *shown = record_new(&shown_step_schema);

        *shown = (ShownStep){
                .vm_id = xstrdup(step->vm_id),
                .vm_name = xstrdup(step->vm_name),
                .fate = xstrdup(name_of(&fate_names, (int) step->fate)),
                .target = xstrdup(step->target),
                .start_usec = step->start_usec,
                .duration_usec = step->duration_usec,
                .end_chance = step->end_chance,
                .refusal = xstrdup(name_of(&refusal_names, (int) step->refusal)),
                .detail = xstrdup(step->detail),
        };
        if ((step->fate == FATE_MOVE || step->fate == FATE_END) && step->estimate.duration_usec > 0)
                shown->mechanism = xstrdup(name_of(&mechanism_names, (int) step->estimate.mechanism));
        return shown;
}

ShownJob *show_drain(const Drain *drain) {
        ShownJob *job = record_new(&shown_job_schema);

        *job = (ShownJob){
                .id = drain->id != 0 ? bus_id_to_string(drain->id) : NULL,
                .kind = xstrdup(JOB_DRAIN),
                .state = xstrdup(drain->state == DRAIN_NONE
                                         ? "planned"
                                         : name_of(&drain_state_names, (int) drain->state)),
                .ended = drain->state != DRAIN_NONE && drain->state != DRAIN_RUNNING,
                .done_usec = drain->done_usec,
                .started_usec = drain->started_usec,
                .deadline_usec = drain->deadline_usec,
                .dormant_too = drain->dormant_too,
                .fallback = xstrdup(name_of(&drain_fallback_names, (int) drain->fallback)),
        };
        LIST_FOREACH(const DrainStep, step, drain->steps) {
                job->moves += step->fate == FATE_MOVED;
                list_append(&job->steps, show_step(step));
        }
        return job;
}

static ShownJob *show_search(const RoomSearch *search) {
        ShownJob *job = record_new(&shown_job_schema);

        *job = (ShownJob){
                .id = bus_id_to_string(search->id),
                .kind = xstrdup(JOB_ROOM),
                .state = xstrdup(name_of(&search_state_names, (int) search->state)),
                .ended = search->state != SEARCH_ASKING && search->state != SEARCH_CLEARING,
                .done_usec = search->ended_usec,
                .moves = search->moves,
                .vcpus = search->size.vcpus,
                .memory_bytes = search->size.memory_bytes,
                .priority = search->priority,
                .host = xstrdup(search->host),
                .cost_seconds = search->cost_seconds,
                .suspensions = search->suspensions,
                .held_until_usec =
                        search->state == SEARCH_HELD ? usec_add(search->ended_usec, search->hold_usec) : 0,
                .detail = xstrdup(search->detail),
        };
        return job;
}

static ShownJob *show_dry_run(const Agent *agent, const DryRun *run) {
        ShownJob *job = show_drain(run->plan ? run->plan : run->survey->drain);

        job->ended = run->plan || !agent->host_up;
        if (!run->plan)
                set_string(&job->state, job->ended ? "failed" : "checking");
        return job;
}

static ShownStep *show_recovery_item(const RecoveryItem *item) {
        return record_from(&shown_step_schema,
                           &(ShownStep){ .vm_id = item->vm->vm_id,
                                         .vm_name = item->vm->name,
                                         .fate = (char *) recovery_item_fate_name(item),
                                         .target = item->target,
                                         .refusal = (char *) name_of(&refusal_names, (int) item->refusal),
                                         .detail = item->detail,
                                         .priority = recovery_item_priority(item) });
}

static ShownJob *show_recovery(const RecoveryJob *recovery) {
        ShownJob *job = record_new(&shown_job_schema);

        *job = (ShownJob){
                .id = bus_id_to_string(recovery->id),
                .kind = xstrdup(JOB_RECOVER),
                .state = xstrdup(name_of(&recovery_job_state_names, (int) recovery->state)),
                .ended = recovery_job_has_ended(recovery),
                .done_usec = recovery_job_has_ended(recovery) ? recovery->entered_usec : 0,
                .started_usec = recovery->started_usec,
                .dormant_too = recovery->dormant_too,
                .host = xstrdup(recovery->dead_hosts),
                .detail = xstrdup(recovery->failure),
                .warnings = xstrdup(recovery->warnings->str),
        };
        LIST_FOREACH(const RecoveryItem, item, recovery->items)
                list_append(&job->steps, show_recovery_item(item));
        return job;
}

static const char *start_state_name(const Start *start) {
        if (start->state == START_FAILED)
                return "failed";
        if (start_has_ended(start))
                return start->state == START_DONE ? "done" : "planned";
        return start->loaded ? "running" : "checking";
}

static ShownJob *show_start(const Start *start) {
        ShownJob *job = record_new(&shown_job_schema);

        *job = (ShownJob){
                .id = bus_id_to_string(start->id),
                .kind = xstrdup(JOB_START),
                .state = xstrdup(start_state_name(start)),
                .ended = start_has_ended(start),
                .done_usec = start->ended_usec,
                .moves = start->moved,
                .started_usec = start->asked_usec,
                .vcpus = start->stand_in->life.size.vcpus,
                .memory_bytes = start->stand_in->life.size.memory_bytes,
                .host = xstrdup(start->host),
                .detail = xstrdup(start->detail),
        };
        return job;
}

ShownJob *show_job(const BusBackend *backend, uint64_t id) {
        const RoomSearch *search = room_search(backend->agent, id);
        const DryRun *dry_run = operator_dry_run(backend->agent, id);
        const RecoveryJob *recovery = recover_job(backend->agent, id);
        const Start *start = start_find(backend->agent, id);

        if (recovery)
                return show_recovery(recovery);
        if (start)
                return show_start(start);
        if (dry_run)
                return show_dry_run(backend->agent, dry_run);
        if (search)
                return show_search(search);
        if (id == 0 || id != drain_stored(backend->agent)->id)
                return NULL;

        _cleanup_record_ Drain *drain = drain_describe(backend->agent, show_now_usec(backend));
        return show_drain(drain);
}

uint64_t job_id_at(const BusBackend *backend, size_t index) {
        uint64_t drain_id = drain_stored(backend->agent)->id;

        if (drain_id != 0 && index-- == 0)
                return drain_id;

        LIST_FOREACH(const RecoveryJob, recovery, backend->agent->recovery_jobs)
                if (!recovery->dry_run && index-- == 0)
                        return recovery->id;

        const RoomSearch *search = room_search_at(backend->agent, index);
        return search ? search->id : 0;
}
