/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Follows a drain or a search for room: polls the agent's jobs, and wakes early when it signals a change. */

#include "cli/client/job.h"

#include <errno.h>
#include <stdio.h>

#include "cli/client/client.h"
#include "cli/print/text.h"

#define POLL_USEC (2 * USEC_PER_SEC)
/* Another host's signals don't come here. */
#define REMOTE_POLL_USEC (400 * USEC_PER_MSEC)
#define UNLISTED_POLL_USEC (100 * USEC_PER_MSEC)
/* How long the agent may be down before waiting ends. It is enough for an upgrade of larsd. */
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
                  : error_set(error, -ENOENT, "%s has never been drained.", client_subject(bus));
}

int job_poll(sd_bus *bus, const char *path, ShownJob **ret, Error *error) {
        for (;; g_usleep(UNLISTED_POLL_USEC)) {
                _cleanup_record_ ShownJob *job = NULL;

                int r = client_job(bus, path, &job, error);
                if (r < 0)
                        return r;
                if (job->ended) {
                        *ret = TAKE_PTR(job);
                        return 0;
                }
        }
}

static int on_signal(_unused_ sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        *(bool *) userdata = true;
        return 0;
}

static int await_signal(sd_bus *bus, bool *signalled) {
        usec_t until_usec = g_get_monotonic_time() + (client_is_remote(bus) ? REMOTE_POLL_USEC : POLL_USEC);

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

/* These are what sd-bus returns for a bus name without an owner, and for a call without a reply, and
 * what the client returns for a peer that is down. */
static bool means_agent_is_down(int r) {
        return r == -EHOSTUNREACH || r == -ENXIO || r == -ETIMEDOUT || r == -EHOSTDOWN;
}

int job_follow(sd_bus *bus,
               int (*check)(sd_bus *bus, void *userdata, Error *error),
               void *userdata,
               Error *error) {
        static const char rule[] = "type='signal',sender='" BUS_NAME "',path_namespace='" BUS_PATH "/job'";
        _cleanup_(sd_bus_slot_unrefp) sd_bus_slot *changes = NULL, *ends = NULL;
        usec_t answered_usec = g_get_monotonic_time();
        bool signalled, waiting = false;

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
                if (r < 0 && !waiting && client_is_remote(bus))
                        print_error("Lost touch with %s, and waiting up to %s for it. Its work may go on.",
                                    client_place(bus),
                                    FORMAT_DURATION(RESTART_TIMEOUT_USEC));
                waiting = r < 0;
                r = await_signal(bus, &signalled);
        }
        return client_explain(r, NULL, error);
}

typedef struct AwaitedJob {
        const char *id;
        ShownJob *job;
} AwaitedJob;

static int check_ended(sd_bus *bus, void *userdata, Error *error) {
        AwaitedJob *awaited = userdata;

        int r = job_read(bus, awaited->id, &awaited->job, error);
        return r < 0 ? r : awaited->job->ended;
}

int job_from_reply(sd_bus *bus, sd_bus_message *reply, bool wait, ShownJob **ret, Error *error) {
        const char *path;

        int r = sd_bus_message_read(reply, "o", &path);
        if (r < 0) {
                (void) client_explain(r, NULL, error);
                return r;
        }

        AwaitedJob awaited = { strrchr(path, '/') + 1 };
        r = wait ? job_follow(bus, check_ended, &awaited, error) : check_ended(bus, &awaited, error);
        if (r < 0) {
                record_unref(awaited.job);
                return r;
        }

        *ret = awaited.job;
        return 0;
}
