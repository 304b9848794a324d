/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds out whether a recovery may go ahead, and whether this host has the latest list of VMs. */

#include "policy/recovery/survey.h"

#include "base/alloc.h"
#include "policy/power/power.h"
#include "policy/power/wake.h"

/* Longer than a witness waits for a dead host's libvirt. */
#define ANSWER_USEC (30 * USEC_PER_SEC)
/* Hosts that lost a peer within this time of each other are taken to have heard the same from it. */
#define SAME_LOSS_USEC (2 * USEC_PER_SEC)

static bool is_connected(const Agent *agent, const char *host) {
        const Peer *peer = agent_peer(agent, host);

        return streq(host, agent->name) || (peer && peer->up);
}

static void fail(RecoveryJob *job, char *sentence) {
        if (job->failure)
                free(sentence);
        else
                job->failure = sentence;
}

static void fail_for_silence(RecoveryJob *job, const char *host) {
        fail(job,
             xasprintf(
                     "%s is silent too, so nothing shows that it doesn't reach %s or run its VMs. Bring it "
                     "back, or name it too if it is dead: larsctl recover %s %s",
                     host,
                     job->dead_hosts,
                     job->dead_hosts,
                     host));
}

static bool changes_nothing(const Agent *agent, const RecoveryJob *job) {
        return job->dry_run || (!job->powered_off && !agent->settings->power.has_fence_command);
}

void recovery_survey_begin(Agent *agent, RecoveryJob *job) {
        g_auto(GStrv) living = recovery_living_hosts(agent, job->dead_hosts),
                      dead = g_strsplit(job->dead_hosts, " ", -1);

        for (char **host = living; *host; host++)
                if (!is_connected(agent, *host) && !sleeper_is_away(power_sleeper(agent, *host)))
                        fail_for_silence(job, *host);

        for (char **host = living; *host && !job->failure; host++) {
                if (!is_connected(agent, *host) && changes_nothing(agent, job)) {
                        recovery_job_warn(job,
                                          "%s is asleep. The recovery would wake it, and may use its room.",
                                          *host);
                        continue;
                }
                wake_by_name(agent, *host, "Every host must take part in a recovery.");
                g_hash_table_add(job->awaited, xstrdup(*host));
        }
        for (char **host = dead; *host; host++, job->n_unread++)
                actions_read_roster(agent->actions, *host, job->id);
}

void recovery_survey_answered(Agent *agent,
                              RecoveryJob *job,
                              const char *host,
                              const RecoveryMessage *answer) {
        if (!g_hash_table_remove(job->awaited, host))
                return;
        if (answer->refusal != REFUSAL_NONE)
                fail(job, xstrdup(strempty(answer->detail)));

        /* Its ages count from now, and are made to count from the job's start like the others. */
        RecoveryMessage *kept = record_new(&recovery_message_schema);
        LIST_FOREACH(const RosterAge, age, answer->ages) {
                RosterAge *shifted = record_copy(age);

                shifted->silent_usec = usec_sub(age->silent_usec, agent->now_usec - job->started_usec);
                list_append(&kept->ages, shifted);
        }
        g_hash_table_insert(job->surveys, xstrdup(host), kept);
        g_string_append_printf(job->surveyed, "%s%s", job->surveyed->len > 0 ? " " : "", host);
}

void recovery_survey_read(RecoveryJob *job, const Event *event) {
        const Roster *roster = event->record;
        bool lax = false;

        job->n_unread--;
        if (event->name)
                fail(job,
                     xasprintf("The list of the VMs of %s can't be read: %s", event->peer, event->name));

        LIST_FOREACH(const RosterEntry, vm, roster->entries) {
                (void) recovery_job_add(job, event->peer, vm);
                lax |= !vm->restart || !vm->restart->strict;
        }
        if (lax)
                recovery_job_warn(job,
                                  "%s did not have GuardDuplicates=strict. When it boots, libvirt may start "
                                  "its VMs beside the recovered ones, on the same disks. Boot it in rescue "
                                  "mode first, and remove their links from /etc/libvirt/qemu/autostart.",
                                  event->peer);
}

/* An old definition may name a disk that has since become the base of another. */
static void check_roster_age(const Agent *agent, RecoveryJob *job, const RosterAge *own) {
        g_auto(GStrv) living = recovery_living_hosts(agent, job->dead_hosts);

        for (char **host = living; *host; host++) {
                const RecoveryMessage *answer = g_hash_table_lookup(job->surveys, *host);

                LIST_FOREACH(const RosterAge, age, answer ? answer->ages : NULL) {
                        if (!streq(age->host, own->host) || age->hash == own->hash)
                                continue;
                        if (age->known &&
                            (!own->known || usec_add(age->silent_usec, SAME_LOSS_USEC) < own->silent_usec))
                                fail(job,
                                     xasprintf("%s has a later list of the VMs of %s than this host. Run "
                                               "the command there.",
                                               *host,
                                               own->host));
                        else if (!own->known && age->hash != 0)
                                recovery_job_warn(job,
                                                  "%s has another list of the VMs of %s, and nothing shows "
                                                  "which is the later. Compare \"larsctl held %s\" on both.",
                                                  *host,
                                                  own->host,
                                                  own->host);
                }
        }
}

/* A host that is being woken is waited for until that succeeds or fails. */
static void ask(Agent *agent, RecoveryJob *job, const char *host, bool repeat) {
        if (sleeper_is_away(power_sleeper(agent, host)))
                job->entered_usec = agent->now_usec;
        else if (!is_connected(agent, host))
                fail_for_silence(job, host);
        else if (recovery_due(agent, job->entered_usec + ANSWER_USEC))
                fail(job,
                     xasprintf("%s doesn't say whether it reaches %s. If its larsd is older, upgrade it.",
                               host,
                               job->dead_hosts));
        else if (repeat)
                recovery_send(agent,
                              host,
                              (RecoveryMessage){ RECOVERY_STEP_SURVEY, job->id, job->id, job->dead_hosts });
}

bool recovery_survey_run(Agent *agent, RecoveryJob *job) {
        g_auto(GStrv) living = recovery_living_hosts(agent, job->dead_hosts);
        bool repeat = job->sent_usec == 0 || recovery_due(agent, job->sent_usec + RECOVERY_REPEAT_USEC),
             waiting = false;

        for (char **host = living; *host && !job->failure; host++)
                if (g_hash_table_contains(job->awaited, *host)) {
                        ask(agent, job, *host, repeat);
                        waiting = true;
                }
        if (repeat)
                job->sent_usec = agent->now_usec;
        (void) recovery_due(agent, job->sent_usec + RECOVERY_REPEAT_USEC);
        if (job->failure || waiting || job->n_unread > 0)
                return job->failure;

        const RecoveryMessage *own = g_hash_table_lookup(job->surveys, agent->name);
        LIST_FOREACH(const RosterAge, age, own->ages)
                check_roster_age(agent, job, age);
        return true;
}
