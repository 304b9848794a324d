/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/client/job.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/print/text.h"

#define POLL_USEC (2 * USEC_PER_SEC)
/* Long enough for an upgrade of larsd. */
#define RESTART_TIMEOUT_USEC (2 * USEC_PER_MINUTE)

int job_read(sd_bus *bus, const char *id, ShownJob **ret, Error *error) {
        _cleanup_list_ GPtrArray *jobs = NULL;

        int r = client_list(bus, "ListJobs", NULL, &shown_job_schema, &jobs, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const ShownJob, job, jobs)
                if (id ? streq(job->id, id) : streq(job->kind, JOB_DRAIN)) {
                        record_assign(ret, job);
                        return 0;
                }
        return id ? error_set(error, -ENOENT, "larsd no longer knows the job %s; it may have restarted.", id)
                  : error_set(error, -ENOENT, "This host has never been drained.");
}

static int on_signal(_unused_ sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        *(bool *) userdata = true;
        return 0;
}

static int await_signal(sd_bus *bus, bool *signalled) {
        usec_t until_usec = g_get_monotonic_time() + POLL_USEC;

        for (;;) {
                int r = sd_bus_process(bus, NULL);
                usec_t left_usec = usec_sub(until_usec, g_get_monotonic_time());

                if (r == 0 && (*signalled || left_usec == 0))
                        return 0;
                if (r == 0)
                        r = sd_bus_wait(bus, left_usec);
                if (r < 0 && r != -EINTR)
                        return r;
        }
}

/* As sd-bus maps the errors of a name without an owner, and of a call without a reply. */
static bool means_agent_is_down(int r) {
        return r == -EHOSTUNREACH || r == -ENXIO || r == -ETIMEDOUT;
}

int job_follow(sd_bus *bus,
               int (*check)(sd_bus *bus, void *userdata, Error *error),
               void *userdata,
               Error *error) {
        static const char rule[] = "type='signal',sender='" BUS_NAME "',path_namespace='" BUS_PATH "/job'";
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *changes = NULL, *ends = NULL;
        usec_t answered_usec = g_get_monotonic_time();
        bool signalled;

        int r = sd_bus_add_match(bus, &changes, rule, on_signal, &signalled);
        if (r >= 0)
                r = sd_bus_match_signal(
                        bus, &ends, BUS_NAME, BUS_PATH, BUS_INTERFACE, "JobEnded", on_signal, &signalled);

        while (r >= 0) {
                signalled = false;
                r = check(bus, userdata, error);
                if (r == 0)
                        answered_usec = g_get_monotonic_time();
                else if (!means_agent_is_down(r) ||
                         g_get_monotonic_time() - answered_usec > RESTART_TIMEOUT_USEC)
                        return r;
                (void) fflush(stdout);
                r = await_signal(bus, &signalled);
        }
        return client_explain(r, NULL, error);
}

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

char *describe_job(const ShownJob *job) {
        if (streq(job->kind, JOB_DRAIN))
                return describe_drain(job);

        GString *text = g_string_new(NULL);
        g_string_printf(text,
                        "%" PRIu64 " vCPUs and %s, %s",
                        job->vcpus,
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
        if (streq(step->fate, "dormant"))
                return xasprintf("%s stays. %s", name, detail);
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
                if (streq(step->fate, "blocked"))
                        print_alert("", "%s", text);
                else if (vm_id)
                        print_item("", "%s", text);
        }
}

void print_jobs(const GPtrArray *jobs, const ShownHost *host, const char *vm_id) {
        LIST_FOREACH(const ShownJob, job, jobs) {
                _cleanup_free_ char *text = describe_job(job);
                bool is_drain = streq(job->kind, JOB_DRAIN);

                if (is_drain && host->maintenance) {
                        print_item("Drain", "%s", text);
                        print_steps(job, vm_id);
                } else if (!is_drain && !vm_id &&
                           (!job->ended || job->held_until_usec > (usec_t) g_get_real_time()))
                        print_item("Room", "%s", text);
        }
}
