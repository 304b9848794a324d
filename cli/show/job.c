/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints jobs and the steps of a drain. */

#include "cli/show/job.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/print/format.h"
#include "cli/print/text.h"

static char *describe_drain(const ShownJob *job) {
        GString *text = g_string_new(job->state);
        size_t left = 0;

        LIST_FOREACH(const ShownStep, step, job->steps)
                left += !step_is_past(step) && !streq(step->fate, "dormant");
        g_string_append_printf(text, ", with %" PRIu32 " moved and %zu left", job->moves, left);
        if (!job->ended && job->deadline_usec > 0)
                g_string_append_printf(text, "; due by %s", FORMAT_TIMESTAMP(job->deadline_usec));
        if (job->done_usec > 0 && !streq(job->state, "blocked"))
                g_string_append_printf(text,
                                       "; %s %s",
                                       job->ended ? "it ended at" : "expected to end at",
                                       FORMAT_TIMESTAMP(job->done_usec));
        return g_string_free(text, false);
}

size_t count_steps(const ShownJob *job, const char *fate) {
        size_t count = 0;

        LIST_FOREACH(const ShownStep, step, job->steps)
                count += streq(step->fate, fate);
        return count;
}

size_t count_recovered(const ShownJob *job) {
        return count_steps(job, "started") + count_steps(job, "defined");
}

static char *describe_recovery(const ShownJob *job) {
        return xasprintf("of %s, begun at %s: %s, with %zu recovered and %zu not.%s%s",
                         strempty(job->host),
                         FORMAT_TIMESTAMP(job->started_usec),
                         streq(job->state, "blocked") ? "ended" : strempty(job->state),
                         count_recovered(job),
                         count_steps(job, "blocked"),
                         isempty(job->detail) ? "" : " ",
                         strempty(job->detail));
}

char *describe_job(const ShownJob *job) {
        if (streq(job->kind, JOB_DRAIN))
                return describe_drain(job);
        if (streq(job->kind, JOB_RECOVER))
                return describe_recovery(job);

        GString *text = g_string_new(NULL);
        g_string_printf(text,
                        "%s and %s, %s",
                        FORMAT_QUANTITY(job->vcpus, "vCPU"),
                        FORMAT_SIZE(job->memory_bytes),
                        strempty(job->state));
        if (!isempty(job->host))
                g_string_append_printf(text, " on %s", job->host);
        if (job->held_until_usec > 0)
                g_string_append_printf(text, " until %s", FORMAT_TIMESTAMP(job->held_until_usec));
        g_string_append_printf(text,
                               " (job %s).%s%s",
                               strempty(job->id),
                               isempty(job->detail) ? "" : " ",
                               strempty(job->detail));
        return g_string_free(text, false);
}

bool step_is_past(const ShownStep *step) {
        return streq(step->fate, "moved") || streq(step->fate, "ended") || streq(step->fate, "put-away");
}

bool step_is_lost(const ShownJob *job, const ShownStep *step) {
        return streq(step->fate, "ended") && streq(step->refusal, "failed") &&
               step->start_usec >= job->started_usec;
}

char *describe_step(const ShownStep *step) {
        const char *name = strempty(step->vm_name), *detail = strempty(step->detail),
                   *gap = *detail ? " " : "";
        const char *target = isempty(step->target) ? "another host" : step->target;

        if (streq(step->fate, "blocked"))
                return xasprintf("%s can't move. %s", name, detail);
        if (streq(step->fate, "dormant") || streq(step->fate, "fallback"))
                return xasprintf("%s stays. %s", name, detail);
        if (streq(step->fate, "put-away"))
                return xasprintf("%s is put away. %s", name, detail);
        if (streq(step->fate, "ended") && streq(step->refusal, "failed"))
                return xasprintf("%s stopped on its way. %s", name, detail);
        if (streq(step->fate, "ended"))
                return xasprintf("%s has ended.%s%s", name, gap, detail);
        if (streq(step->fate, "moved") || streq(step->fate, "moving"))
                return xasprintf("%s %s to %s.%s%s",
                                 name,
                                 step_is_past(step) ? "has moved" : "is moving",
                                 target,
                                 gap,
                                 detail);
        return xasprintf("%s moves to %s at %s%s.%s%s",
                         name,
                         target,
                         FORMAT_TIMESTAMP(step->start_usec),
                         streq(step->fate, "end") ? ", but will probably have ended by then" : "",
                         gap,
                         detail);
}

static void print_steps(const ShownJob *job, const char *vm_id) {
        LIST_FOREACH(const ShownStep, step, job->steps) {
                _cleanup_free_ char *text = describe_step(step);

                if (step_is_past(step) || (vm_id && !streq(step->vm_id, vm_id)))
                        continue;
                /* A VM that blocks the drain is among what needs attention. */
                if (!streq(step->fate, "blocked") && (vm_id || streq(step->fate, "fallback")))
                        print_item("", "%s", text);
        }
}

static bool is_superseded(const GPtrArray *jobs, const ShownJob *job) {
        LIST_FOREACH(const ShownJob, other, jobs)
                if (job->ended && streq(other->kind, job->kind) && streq(other->host, job->host) &&
                    other->started_usec > job->started_usec)
                        return true;
        return false;
}

void print_jobs(const GPtrArray *jobs, const ShownHost *host, const char *vm_id) {
        LIST_FOREACH(const ShownJob, job, jobs) {
                _cleanup_free_ char *text = describe_job(job);
                bool is_drain = streq(job->kind, JOB_DRAIN);

                if (is_drain && host->maintenance) {
                        (streq(job->state, "blocked") ? print_alert : print_item)("Drain", "%s", text);
                        print_steps(job, vm_id);
                } else if (streq(job->kind, JOB_RECOVER) && !vm_id && !is_superseded(jobs, job))
                        print_item("Recovery", "%s", text);
                else if (streq(job->kind, JOB_ROOM) && !vm_id &&
                         (!job->ended || job->held_until_usec > (usec_t) g_get_real_time()))
                        print_item("Room", "%s", text);
        }
}
