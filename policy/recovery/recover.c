/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a recovery's job from stage to stage, and hands messages and events to the parts. */

#include "policy/recovery/recover.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/recovery/claim.h"
#include "policy/recovery/orders.h"
#include "policy/recovery/plan.h"
#include "policy/recovery/survey.h"
#include "policy/recovery/witness.h"

/* Those that have ended stay for this long, for whoever follows them. */
#define KEEP_USEC (10 * USEC_PER_MINUTE)
#define JOBS_MAX 8

void recover_init(Agent *agent) {
        agent->recovery_mailbox = new0(RecoveryMailbox, 1);
        agent->recovery_jobs = g_ptr_array_new_with_free_func(recovery_job_free);
        agent->claims = claims_new();
        agent->is_recovering = claims_is_starting;
        agent->witness = witness_new();
}

void recover_done(Agent *agent) {
        witness_free(agent->witness);
        list_clear(&agent->claims);
        list_clear(&agent->recovery_jobs);
        list_clear(&agent->recovery_mailbox->own_messages);
        free(agent->recovery_mailbox);
}

const RecoveryJob *recover_job(const Agent *agent, uint64_t id) {
        LIST_FOREACH(const RecoveryJob, job, agent->recovery_jobs)
                if (job->id == id)
                        return job;
        return NULL;
}

/* --- The stages --- */

static size_t count_fate(const RecoveryJob *job, RecoveryFate fate) {
        size_t count = 0;

        LIST_FOREACH(const RecoveryItem, item, job->items)
                count += item->fate == fate;
        return count;
}

/* Returns a sentence for the log, or NULL. */
static char *describe_state(const RecoveryJob *job) {
        if (job->dry_run)
                return NULL;
        if (job->state == RECOVERY_JOB_FENCING)
                return xasprintf(
                        "Fencing %s, since %s has asked for its recovery.", job->dead_hosts, job->caller);
        if (job->state == RECOVERY_JOB_STARTING && job->powered_off)
                return xasprintf("Recovering the VMs of %s, which %s says is powered off.",
                                 job->dead_hosts,
                                 job->caller);
        if (job->state == RECOVERY_JOB_STARTING)
                return xasprintf("Recovering the VMs of %s, which FenceCommand= says is off.",
                                 job->dead_hosts);
        if (job->state == RECOVERY_JOB_FAILED)
                return xasprintf("The recovery of %s, for %s, has stopped. %s",
                                 job->dead_hosts,
                                 job->caller,
                                 job->failure);
        if (!recovery_job_has_ended(job))
                return NULL;
        return xasprintf("The recovery of %s has ended, with %zu recovered and %zu not.",
                         job->dead_hosts,
                         count_fate(job, RECOVERY_FATE_RECOVERED),
                         count_fate(job, RECOVERY_FATE_BLOCKED));
}

static void enter(Agent *agent, RecoveryJob *job, RecoveryJobState state) {
        job->state = state;
        job->entered_usec = agent->now_usec;

        _cleanup_free_ char *text = describe_state(job);
        recovery_announce(agent,
                          (RecoveryNews){ job->id,
                                          recovery_job_has_ended(job),
                                          .text = text,
                                          .bad = state >= RECOVERY_JOB_BLOCKED });
}

static void finish(Agent *agent, RecoveryJob *job) {
        enter(agent,
              job,
              job->failure                                 ? RECOVERY_JOB_FAILED
              : job->dry_run                               ? RECOVERY_JOB_PLANNED
              : count_fate(job, RECOVERY_FATE_BLOCKED) > 0 ? RECOVERY_JOB_BLOCKED
                                                           : RECOVERY_JOB_DONE);
}

static Objection check_silence(Agent *agent, const RecoveryJob *job) {
        return witness_check_silence(agent,
                                     &(RecoveryMessage){ .job_id = job->id,
                                                         .dead_hosts = job->dead_hosts,
                                                         .surveyed = job->surveyed->str });
}

static void fence(Agent *agent, RecoveryJob *job) {
        g_auto(GStrv) dead = g_strsplit(job->dead_hosts, " ", -1);

        /* The plan took time, and a host that has come back meanwhile must not be switched off. */
        Objection objection = check_silence(agent, job);
        if (objection.refusal != REFUSAL_NONE) {
                job->failure = xstrdup(objection.why.message);
                finish(agent, job);
                return;
        }

        g_hash_table_remove_all(job->awaited);
        for (char **host = dead; *host; host++) {
                g_hash_table_add(job->awaited, xstrdup(*host));
                actions_fence(agent->actions, *host, job->id);
        }
        enter(agent, job, RECOVERY_JOB_FENCING);
}

static void on_planned(Agent *agent, RecoveryJob *job) {
        bool has_work = count_fate(job, RECOVERY_FATE_PLANNED) > 0;

        if (has_work && !job->powered_off && !agent->settings->power.has_fence_command) {
                _cleanup_free_ char *sentence = xasprintf(
                        "A silent host may still run its VMs, and this host has no FenceCommand=. Make sure "
                        "that %s is off, and then say so: larsctl recover %s%s --powered-off",
                        job->dead_hosts,
                        job->dead_hosts,
                        job->dormant_too ? " --dormant" : "");

                if (job->dry_run)
                        recovery_job_warn(job, "%s", sentence);
                else
                        job->failure = TAKE_PTR(sentence);
        }

        if (!has_work || job->dry_run || job->failure)
                finish(agent, job);
        else if (job->powered_off)
                enter(agent, job, RECOVERY_JOB_STARTING);
        else
                fence(agent, job);
}

static void on_fenced(RecoveryJob *job, const char *host, const char *failure) {
        if (g_hash_table_remove(job->awaited, host) && failure && !job->failure)
                job->failure =
                        xasprintf("FenceCommand= has not confirmed that %s is off, so no VM was started. %s",
                                  host,
                                  failure);
}

static void on_all_fenced(Agent *agent, RecoveryJob *job) {
        Objection objection = check_silence(agent, job);

        if (!job->failure && objection.refusal == REFUSAL_STALE)
                job->failure =
                        xasprintf("%s came back during the fence, and FenceCommand= has switched it off all "
                                  "the same. Switch it on, or run the command again to recover its VMs.",
                                  job->dead_hosts);
        if (job->failure)
                finish(agent, job);
        else
                enter(agent, job, RECOVERY_JOB_STARTING);
}

static void advance(Agent *agent, RecoveryJob *job) {
        if (job->state == RECOVERY_JOB_SURVEYING && recovery_survey_run(agent, job)) {
                if (job->failure) {
                        g_ptr_array_set_size(job->items, 0);
                        g_string_truncate(job->warnings, 0);
                        finish(agent, job);
                        return;
                }
                recovery_plan_sift(agent, job);
                enter(agent, job, RECOVERY_JOB_PLANNING);
        }
        if (job->state == RECOVERY_JOB_PLANNING && recovery_orders_try(agent, job))
                on_planned(agent, job);

        if (job->state == RECOVERY_JOB_FENCING && g_hash_table_size(job->awaited) == 0)
                on_all_fenced(agent, job);
        if (job->state == RECOVERY_JOB_STARTING && recovery_orders_take(agent, job))
                finish(agent, job);
}

/* --- The request --- */

static int check_host_name(const Agent *agent, const char *name, Error *error) {
        if (g_ascii_strcasecmp(name, agent->name) == 0)
                return error_set(error, -EINVAL, "%s is this host. Name the one that is dead.", name);
        return error_set(
                error, -ENOENT, "%s is not a peer of this host; \"larsctl hosts\" lists the hosts.", name);
}

/* Gives the names as the list of peers spells them, in that list's order, and each once. */
static int spell_hosts(const Agent *agent, const char *typed, char **ret, Error *error) {
        g_auto(GStrv) names = g_strsplit(strempty(typed), " ", -1);
        g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
        g_autoptr(GString) hosts = g_string_new(NULL);

        if (!agent->listed_peers)
                return error_set(error, -EBUSY, "larsd has yet to find out which hosts are its peers.");

        for (char **name = names; *name; name++) {
                char **peer = agent->listed_peers;

                while (*peer && g_ascii_strcasecmp(*peer, *name) != 0)
                        peer++;
                if (!*peer)
                        return check_host_name(agent, *name, error);
                g_hash_table_add(named, *peer);
        }
        for (char **peer = agent->listed_peers; *peer; peer++)
                if (g_hash_table_contains(named, *peer))
                        g_string_append_printf(hosts, "%s%s", hosts->len > 0 ? " " : "", *peer);
        if (hosts->len == 0)
                return error_set(error, -EINVAL, "Name the host that is dead.");

        *ret = xstrdup(hosts->str);
        return 0;
}

static bool make_room_for_job(GPtrArray *jobs) {
        LIST_FOREACH(const RecoveryJob, job, jobs)
                if (jobs->len >= JOBS_MAX && recovery_job_has_ended(job)) {
                        g_ptr_array_remove_index(jobs, (guint) job_index);
                        break;
                }
        return jobs->len < JOBS_MAX;
}

int recover_begin(Agent *agent, const char *dead_hosts, const RequestOptions *options, Answer *answer) {
        _cleanup_free_ char *hosts = NULL;

        int r = spell_hosts(agent, dead_hosts, &hosts, &answer->error);
        if (r < 0)
                return r;

        LIST_FOREACH(const RecoveryJob, other, agent->recovery_jobs) {
                if (options->dry_run || other->dry_run || recovery_job_has_ended(other))
                        continue;
                if (!streq(other->dead_hosts, hosts) || other->powered_off != options->powered_off ||
                    other->dormant_too != options->dormant_too)
                        return error_set(&answer->error,
                                         -EBUSY,
                                         "This host is recovering %s already, with other arguments. Wait "
                                         "until that has ended.",
                                         other->dead_hosts);
                answer->job_id = other->id;
                return 0;
        }
        if (!make_room_for_job(agent->recovery_jobs))
                return error_set(&answer->error, -EBUSY, "Too many dry runs are under way.");

        RecoveryJob *job = recovery_job_new();
        job->id = answer->job_id = random_u64(&agent->random) | 1;
        job->dead_hosts = TAKE_PTR(hosts);
        job->caller = xstrdup(options->caller ?: "the operator");
        job->powered_off = options->powered_off;
        job->dormant_too = options->dormant_too;
        job->dry_run = options->dry_run;
        job->started_usec = agent->now_usec;
        g_ptr_array_add(agent->recovery_jobs, job);

        enter(agent, job, RECOVERY_JOB_SURVEYING);
        recovery_survey_begin(agent, job);
        return 0;
}

/* --- Events --- */

static void receive(Agent *agent, const char *sender, const RecoveryMessage *message) {
        if (message->step == RECOVERY_STEP_SURVEY)
                witness_surveyed(agent, sender, message);
        else if (message->step == RECOVERY_STEP_CLAIM)
                witness_claimed(agent, sender, message);
        else if (message->step == RECOVERY_STEP_TRY || message->step == RECOVERY_STEP_TAKE)
                claims_ordered(agent, sender, message);
        else if (message->step == RECOVERY_STEP_VOTE)
                claims_voted(agent, sender, message);

        LIST_FOREACH(RecoveryJob, job, agent->recovery_jobs)
                if (message->step == RECOVERY_STEP_REPORT && !recovery_job_has_ended(job))
                        recovery_orders_reported(agent, job, sender, message);
                else if (message->step == RECOVERY_STEP_SURVEYED && job->state == RECOVERY_JOB_SURVEYING &&
                         job->id == message->id)
                        recovery_survey_answered(agent, job, sender, message);
}

void recover_event(Agent *agent, const Event *event) {
        witness_event(agent, event);
        if (event->kind == EVENT_MESSAGE && record_schema(event->record) == &recovery_message_schema)
                receive(agent, event->peer, event->record);
        else if (event->kind == EVENT_TASK_DONE)
                claims_task_done(agent, event->record);

        LIST_FOREACH(RecoveryJob, job, agent->recovery_jobs)
                if (event->kind == EVENT_ROSTER_READ && event->id == job->id &&
                    job->state == RECOVERY_JOB_SURVEYING)
                        recovery_survey_read(job, event);
                else if (event->kind == EVENT_FENCE_ENDED && event->id == job->id &&
                         job->state == RECOVERY_JOB_FENCING)
                        on_fenced(job, event->peer, event->name);
}

usec_t recover_run(Agent *agent) {
        RecoveryMailbox *mailbox = agent->recovery_mailbox;
        GPtrArray *jobs = agent->recovery_jobs;

        do {
                _cleanup_list_ GPtrArray *messages = TAKE_PTR(mailbox->own_messages);

                LIST_FOREACH(const RecoveryMessage, message, messages)
                        receive(agent, agent->name, message);

                mailbox->wake_usec = USEC_INFINITY;
                witness_run(agent);
                claims_run(agent);
                for (guint i = jobs->len; i-- > 0;) {
                        RecoveryJob *job = jobs->pdata[i];

                        advance(agent, job);
                        if (recovery_job_has_ended(job) &&
                            recovery_due(agent, job->entered_usec + KEEP_USEC)) {
                                recovery_announce(agent, (RecoveryNews){ job->id });
                                g_ptr_array_remove_index(jobs, i);
                        }
                }
        } while (mailbox->own_messages);
        return mailbox->wake_usec;
}
