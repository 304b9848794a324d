/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Which VMs a drain may put away, how, and whether it first waits for the cause to pass. */

#include "policy/reasons/drain-fallback.h"

#include "base/alloc.h"
#include "policy/host/backoff.h"
#include "policy/host/duplicates.h"
#include "policy/reasons/put-away.h"
#include "policy/rules/estimate.h"
#include "policy/rules/limits.h"

/* First guesses at a local disk's speed, and at a guest's shutdown. */
#define SAVE_BYTES_PER_SEC (100 * MIB)
#define SHUTDOWN_USEC (30 * USEC_PER_SEC)

/* A VM's own setting comes first, since whoever wrote it knows the VM. */
static DrainFallback wanted_for(const Drain *drain, const VmSettings *settings) {
        return settings->drain_fallback != DRAIN_FALLBACK_NONE ? settings->drain_fallback : drain->fallback;
}

usec_t fallback_duration_usec(const Vm *vm, DrainFallback how) {
        uint64_t bytes = vm->usage.resident_bytes > 0
                                 ? MIN(vm->usage.resident_bytes, vm->life.size.memory_bytes)
                                 : vm->life.size.memory_bytes;

        if (how == DRAIN_FALLBACK_SHUTDOWN)
                return MIN(SHUTDOWN_USEC, vm->settings->shutdown_timeout_usec);
        return USEC_PER_SEC + usec_from_seconds((double) bytes / SAVE_BYTES_PER_SEC);
}

/* A hold, a veto, a manager or a job says that the VM isn't larsd's to stop just now. */
static bool may_be_stopped(const Agent *agent, const Vm *vm, Refusal refusal) {
        return refusal != REFUSAL_BUSY && refusal != REFUSAL_STALE && !vm->move && !vm->unconfirmed &&
               !vm_manager(vm) && !annotations_hold(agent, vm->life.vm_id) && !backoff_has_veto(agent, vm) &&
               !needs_find(vm->info->needs, NEED_JOB, NULL) &&
               duplicates_check(agent, vm->life.vm_id, NULL) == REFUSAL_NONE &&
               limits_check_host(agent, NULL) == REFUSAL_NONE;
}

static bool was_put_away_before(const Drain *drain, const Vm *vm) {
        LIST_FOREACH(const DrainStep, step, drain->steps)
                if (step->fate == FATE_PUT_AWAY && step->start_usec >= drain->started_usec &&
                    streq(step->vm_id, vm->life.vm_id))
                        return true;
        return false;
}

/* Returns why this drain doesn't try that way again just now, or NULL. Each try to save a guest stops it
 * for a while. */
static const char *recent_failure(const Agent *agent, const Drain *drain, const Vm *vm, DrainFallback how) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm->life.vm_id);
        const char *failure = put_away_failure(agent, vm->life.vm_id);

        if (!failure || entry->annotations->disturbed_usec < drain->started_usec)
                return NULL;

        usec_t timeout_usec =
                usec_add(entry->annotations->disturbed_usec, vm->settings->shutdown_timeout_usec);
        if (!entry->annotations->saved && entry->failures == 0 && agent->now_usec >= timeout_usec)
                return failure;
        if (entry->annotations->saved && how == DRAIN_FALLBACK_SHUTDOWN)
                return NULL;

        usec_t spent_usec = usec_sub(entry->retry_usec, entry->issued_usec);
        return agent->now_usec < usec_add(entry->retry_usec, backoff_drain_wait_usec(spent_usec)) ? failure
                                                                                                  : NULL;
}

/* libvirt saves a VM by migrating it into a file, so what forbids the one forbids the other. */
static bool can_save(const GPtrArray *needs, Error *why) {
        const Need *blocker = needs_find(needs, NEED_BLOCKER, NULL);

        if (needs_find(needs, NEED_INACTIVE_DISKS, NULL))
                return error_set(why, false, "It can't be saved until it has run; resume it for a moment.");
        if (needs_find(needs, NEED_DEVICE, NULL) || needs_find(needs, NEED_UNSAVABLE, NULL) ||
            (blocker && !streq(blocker->value, BLOCKER_SAVABLE)))
                return error_set(why, false, "It can't be saved either; DrainFallback=shutdown would do.");
        return true;
}

static bool can_shut_down(const Vm *vm, Error *why) {
        const Need *unstoppable = needs_find(vm->info->needs, NEED_UNSTOPPABLE, NULL);

        if (vm->info->paused)
                return error_set(why, false, "It is paused, so it can't shut down; resume it.");
        return !unstoppable || error_set(why,
                                         false,
                                         "A shutdown would not end it, since it has %s.",
                                         strempty(unstoppable->name));
}

static bool is_possible(const Agent *agent,
                        const Drain *drain,
                        const Vm *vm,
                        const GPtrArray *needs,
                        DrainFallback how,
                        Error *why) {
        const char *failure = recent_failure(agent, drain, vm, how);

        if (failure)
                return error_set(why, false, "%s", failure);
        return how == DRAIN_FALLBACK_SAVE ? can_save(needs, why) : can_shut_down(vm, why);
}

/* Saving is the gentler, so it also stands in for the shutdown of a paused guest. */
static DrainFallback
choose(const Agent *agent, const Drain *drain, const Vm *vm, const GPtrArray *needs, Error *why) {
        DrainFallback wanted = wanted_for(drain, vm->settings);

        if (was_put_away_before(drain, vm))
                return error_set(why,
                                 DRAIN_FALLBACK_NONE,
                                 "Somebody has started it since this drain put it away; drain again to put "
                                 "it away once more.");
        if ((wanted != DRAIN_FALLBACK_SHUTDOWN || vm->info->paused) &&
            is_possible(agent, drain, vm, needs, DRAIN_FALLBACK_SAVE, why))
                return DRAIN_FALLBACK_SAVE;
        if (wanted != DRAIN_FALLBACK_SAVE &&
            is_possible(agent, drain, vm, needs, DRAIN_FALLBACK_SHUTDOWN, why))
                return DRAIN_FALLBACK_SHUTDOWN;
        return DRAIN_FALLBACK_NONE;
}

/* Any cause that lies with the other hosts may pass: one may be booting, or about to have room. */
static bool cause_may_pass(const Agent *agent, const Vm *vm) {
        Refusal own = estimate_cheapest(agent, vm, NULL, REASON_DRAIN, NULL, NULL);

        return own == REFUSAL_NONE || own == REFUSAL_TOO_BUSY || own == REFUSAL_FAILED ||
               refusal_is_transient(own);
}

/* The cause comes last, since it may end with a command. */
static void preface_detail(DrainStep *step, const char *sentence) {
        _cleanup_free_ char *cause = TAKE_PTR(step->detail);

        step->detail = xasprintf("%s %s", sentence, strempty(cause));
        step->cause_offset = strlen(sentence) + 1;
}

void fallback_consider(
        const Agent *agent, const Drain *drain, const Vm *vm, const VmFindings *found, DrainStep *step) {
        const GPtrArray *needs = found && found->manifest ? found->manifest->needs : vm->info->needs;
        Error why = { "" };

        if (wanted_for(drain, vm->settings) == DRAIN_FALLBACK_NONE ||
            !may_be_stopped(agent, vm, step->refusal))
                return;

        /* A dormant VM that was started for its move is simply stopped again. */
        SuspendState state = annotations_of(agent, vm->life.vm_id)->suspend_state;
        if (state != SUSPEND_NONE && state != SUSPEND_PUTTING_AWAY)
                return;

        step->fallback = choose(agent, drain, vm, needs, &why);
        if (step->fallback == DRAIN_FALLBACK_NONE) {
                preface_detail(step, why.message);
                return;
        }

        step->fate = FATE_FALLBACK;
        step->cause_may_pass = cause_may_pass(agent, vm);
        step->duration_usec = fallback_duration_usec(vm, step->fallback);

        error_format(&why,
                     "It will be %s, since it can't move%s.",
                     step->fallback == DRAIN_FALLBACK_SAVE ? "saved here" : "shut down",
                     step->cause_may_pass ? ", unless that changes within a minute" : "");
        preface_detail(step, why.message);
}

void fallback_consider_dormant(const Agent *agent,
                               const Drain *drain,
                               const DormantVm *dormant,
                               DrainStep *step) {
        _cleanup_record_ VmSettings *settings =
                vm_settings_resolve(agent->settings, dormant->name, dormant->settings, &(Error){ "" });

        if (wanted_for(drain, settings) == DRAIN_FALLBACK_NONE || step->refusal == REFUSAL_BUSY ||
            step->refusal == REFUSAL_STALE || limits_check_host(agent, NULL) != REFUSAL_NONE)
                return;

        step->fate = FATE_DORMANT;
        step->duration_usec = 0;
        preface_detail(step,
                       dormant->saved ? "It is saved, and can't move." : "It is shut off, and can't move.");
}
