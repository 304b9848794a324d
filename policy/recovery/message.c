/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How the messages of a recovery are sent, to peers and to this host itself. */

#include "policy/recovery/message.h"

#include "base/alloc.h"

DEFINE_NAMES(recovery_step_names,
             [RECOVERY_STEP_UNKNOWN] = "unknown",
             [RECOVERY_STEP_SURVEY] = "survey",
             [RECOVERY_STEP_SURVEYED] = "surveyed",
             [RECOVERY_STEP_TRY] = "try",
             [RECOVERY_STEP_TAKE] = "take",
             [RECOVERY_STEP_REPORT] = "report",
             [RECOVERY_STEP_CLAIM] = "claim",
             [RECOVERY_STEP_VOTE] = "vote");

DEFINE_SCHEMA(roster_age_schema,
              RosterAge,
              HOSTS_FIELD("Host", RosterAge, host),
              U64_FIELD("Hash", RosterAge, hash),
              BOOL_FIELD("Known", RosterAge, known),
              U64_FIELD("SilentUSec", RosterAge, silent_usec));

DEFINE_SCHEMA(recovery_message_schema,
              RecoveryMessage,
              ENUM_FIELD("Step", RecoveryMessage, step, recovery_step_names),
              U64_FIELD("Id", RecoveryMessage, id),
              U64_FIELD("JobId", RecoveryMessage, job_id),
              HOSTS_FIELD("DeadHosts", RecoveryMessage, dead_hosts),
              HOSTS_FIELD("Surveyed", RecoveryMessage, surveyed),
              STRING_FIELD("Caller", RecoveryMessage, caller),
              HOSTS_FIELD("Home", RecoveryMessage, home),
              RECORD_FIELD("VM", RecoveryMessage, vm, roster_entry_schema),
              LIST_FIELD("Claims", RecoveryMessage, claims, recovery_schema),
              ENUM_FIELD("Refusal", RecoveryMessage, refusal, refusal_names),
              STRING_FIELD("Detail", RecoveryMessage, detail),
              HOSTS_FIELD("Holder", RecoveryMessage, holder),
              BOOL_FIELD("Running", RecoveryMessage, running),
              BOOL_FIELD("Locked", RecoveryMessage, locked),
              LIST_FIELD("Ages", RecoveryMessage, ages, roster_age_schema));

DEFINE_SCHEMA(recovery_news_schema,
              RecoveryNews,
              U64_FIELD("JobId", RecoveryNews, job_id),
              BOOL_FIELD("JobEnded", RecoveryNews, job_ended),
              STRING_FIELD("VMId", RecoveryNews, vm_id),
              STRING_FIELD("VMName", RecoveryNews, vm_name),
              STRING_FIELD("Text", RecoveryNews, text),
              BOOL_FIELD("Bad", RecoveryNews, bad));

void recovery_send(Agent *agent, const char *host, RecoveryMessage message) {
        _cleanup_record_ RecoveryMessage *copy = record_from(&recovery_message_schema, &message);

        if (streq(host, agent->name))
                list_append(&agent->recovery_mailbox->own_messages, TAKE_PTR(copy));
        else
                actions_send(agent->actions, host, copy);
}

void recovery_announce(Agent *agent, RecoveryNews news) {
        _cleanup_record_ RecoveryNews *copy = record_from(&recovery_news_schema, &news);

        actions_announce(agent->actions, TOPIC_RECOVER, NULL, copy);
}

bool recovery_due(Agent *agent, usec_t usec) {
        if (usec > agent->now_usec)
                agent->recovery_mailbox->wake_usec = MIN(agent->recovery_mailbox->wake_usec, usec);
        return usec <= agent->now_usec;
}

char **recovery_living_hosts(const Agent *agent, const char *dead_hosts) {
        g_autoptr(GStrvBuilder) hosts = g_strv_builder_new();

        g_strv_builder_add(hosts, agent->name);
        for (char **peer = agent->listed_peers; peer && *peer; peer++)
                if (!text_has_word(dead_hosts, *peer))
                        g_strv_builder_add(hosts, *peer);
        return g_strv_builder_end(hosts);
}

bool recovery_is_peer(const Agent *agent, const char *host) {
        return agent->listed_peers &&
               g_strv_contains((const char *const *) agent->listed_peers, strempty(host));
}
