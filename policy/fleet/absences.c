/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Opens an absence when a peer says goodbye or its link ends, and closes it when the peer connects again. */

#include "policy/fleet/absences.h"

#include <inttypes.h>

#include "base/alloc.h"

typedef struct OpenAbsence {
        char *key; /* of its row. The record's times shift with the wall clock, so it can't be made again. */
        Absence *absence;
} OpenAbsence;

static void open_absence_free(void *pointer) {
        OpenAbsence *open = pointer;

        free(open->key);
        record_unref(open->absence);
        free(open);
}

GHashTable *absences_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, open_absence_free);
}

const Absence *absence_of(const Agent *agent, const char *peer) {
        const OpenAbsence *open = g_hash_table_lookup(agent->absences, peer);

        return open ? open->absence : NULL;
}

char *absence_explain(const Agent *agent, const char *peer, const char *link_error) {
        const Absence *absence = absence_of(agent, peer);

        if (!absence)
                return xstrdup(link_error);
        return g_strchomp(xasprintf("It %s. %s", absence_cause_text(absence->cause), strempty(link_error)));
}

static void remember(Agent *agent, const char *key, const Absence *absence) {
        OpenAbsence *open = new0(OpenAbsence, 1);

        *open = (OpenAbsence){ xstrdup(key), record_ref(absence) };
        g_hash_table_insert(agent->absences, xstrdup(strempty(absence->peer)), open);
}

static bool is_unlisted(const Agent *agent, const char *peer) {
        return agent->listed_peers && !g_strv_contains((const char *const *) agent->listed_peers, peer);
}

static void begin(Agent *agent, const char *peer, AbsenceCause cause) {
        if (absence_of(agent, peer) || is_unlisted(agent, peer))
                return;

        _cleanup_free_ char *key = xasprintf("%s/%" PRIu64, peer, agent->now_usec);
        _cleanup_record_ Absence *absence =
                record_from(&absence_schema, &(Absence){ (char *) peer, cause, agent->now_usec });

        remember(agent, key, absence);
        actions_store(agent->actions, TABLE_ABSENCES, key, absence, false, 0);
        actions_announce(agent->actions, TOPIC_ABSENCE, peer, NULL);
}

static void end(Agent *agent, const char *peer) {
        const OpenAbsence *open = g_hash_table_lookup(agent->absences, peer);

        if (!open)
                return;

        _cleanup_record_ Absence *absence = record_copy(open->absence);
        absence->until_usec = agent->now_usec;
        actions_store(agent->actions, TABLE_ABSENCES, open->key, absence, true, 0);
        actions_announce(agent->actions, TOPIC_ABSENCE, peer, NULL);
        g_hash_table_remove(agent->absences, peer);
}

/* A host that has been taken off the list won't be seen to come back, so its row becomes history as it is.
 */
static gboolean archive_if_unlisted(void *peer, void *value, void *userdata) {
        const OpenAbsence *open = value;
        Agent *agent = userdata;

        if (!is_unlisted(agent, peer))
                return false;
        actions_store(agent->actions, TABLE_ABSENCES, open->key, open->absence, true, 0);
        return true;
}

void absences_event(Agent *agent, const Event *event, bool asleep) {
        const Goodbye *goodbye = event->record;

        switch (event->kind) {
        case EVENT_STOPPING:
                actions_send(agent->actions, NULL, goodbye);
                break;
        case EVENT_MESSAGE:
                if (record_schema(event->record) == &goodbye_schema && !asleep)
                        begin(agent, event->peer, goodbye->shutdown ? ABSENCE_SHUTDOWN : ABSENCE_STOPPED);
                break;
        case EVENT_PEER_DOWN:
                if (!asleep)
                        begin(agent, event->peer, ABSENCE_SILENT);
                break;
        case EVENT_PEER_UP:
                end(agent, event->peer);
                break;
        case EVENT_PEER_LIST:
                g_hash_table_foreach_remove(agent->absences, archive_if_unlisted, agent);
                break;
        case EVENT_RESTORE:
                if (event->table == TABLE_ABSENCES)
                        remember(agent, event->name, event->record);
                break;
        default:
                break;
        }
}
