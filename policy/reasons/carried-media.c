/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Asks the host that each carried medium came from whether it still has it, less and less often. */

#include "policy/reasons/carried-media.h"

#include "base/alloc.h"
#include "policy/move/leftovers.h"
#include "policy/reasons/needs-query.h"

/* Until it goes, the copy keeps its VM from moving. Most originals last a few seconds, and some for ever. */
#define PAUSES_PER_AGE 16
#define PAUSE_MIN_USEC (250 * USEC_PER_MSEC)
#define PAUSE_MAX_USEC (10 * USEC_PER_MINUTE)

typedef struct WatchedMedium {
        NeedsInquiry *inquiry; /* or NULL */
        usec_t since_usec;
        usec_t next_usec;
} WatchedMedium;

static void watched_free(void *pointer) {
        WatchedMedium *watched = pointer;

        needs_inquiry_free(watched->inquiry);
        free(watched);
}

GHashTable *carried_media_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, watched_free);
}

static gboolean is_gone(void *name, _unused_ void *watched, void *agent) {
        LIST_FOREACH(const Leftover, leftover, leftovers_list(agent))
                if (leftover->carried && streq(leftover->name, name))
                        return false;
        return true;
}

/* Returns whether the original is known to be gone. */
static bool take_answer(Agent *agent, WatchedMedium *watched) {
        const NeedsAnswer *answer = watched->inquiry->answer;
        bool gone = !answer->error && isempty(((const Need *) answer->needs->pdata[0])->found);
        usec_t pause_usec = (agent->now_usec - watched->since_usec) / PAUSES_PER_AGE;

        watched->next_usec = agent->now_usec + CLAMP(pause_usec, PAUSE_MIN_USEC, PAUSE_MAX_USEC);
        needs_inquiry_free(TAKE_PTR(watched->inquiry));
        return gone;
}

/* Returns likewise. */
static bool watch(Agent *agent, const Leftover *leftover) {
        WatchedMedium *watched = g_hash_table_lookup(agent->carried_media, leftover->name);
        _cleanup_list_ GPtrArray *needs = NULL;

        if (!watched) {
                watched = new0(WatchedMedium, 1);
                watched->since_usec = agent->now_usec;
                g_hash_table_insert(agent->carried_media, xstrdup(leftover->name), watched);
        }

        bool gone = watched->inquiry && watched->inquiry->answer && take_answer(agent, watched);
        if (!watched->inquiry && agent_reasons_due(agent, watched->next_usec)) {
                needs_add(&needs, NEED_MEDIUM, leftover->name, NULL);
                watched->inquiry = needs_inquiry_new(agent, leftover->peer, (NeedsQuery){ .needs = needs });
        }
        return gone;
}

void carried_media_run(Agent *agent) {
        _cleanup_list_ GPtrArray *orphans = NULL;

        g_hash_table_foreach_remove(agent->carried_media, is_gone, agent);
        LIST_FOREACH(const Leftover, leftover, leftovers_list(agent))
                if (leftover->carried && agent_peer(agent, leftover->peer) && watch(agent, leftover))
                        list_append(&orphans, record_ref(leftover));
        LIST_FOREACH(const Leftover, orphan, orphans)
                leftovers_note_orphan(agent, orphan->name);
}
