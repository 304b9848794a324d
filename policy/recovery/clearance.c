/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Exchanges whole ledgers with peers, and decides when this host has heard enough. */

#include "policy/recovery/clearance.h"

#include "base/alloc.h"
#include "policy/fleet/neighbours.h"
#include "policy/host/ownership.h"
#include "policy/recovery/ledger.h"

#define ASK_USEC (5 * USEC_PER_SEC)
/* Peers that are up connect within this time. */
#define LISTEN_USEC (10 * USEC_PER_SEC)
/* A ledger may be long, so a peer can't have it at will. */
#define ANSWER_USEC USEC_PER_SEC

/* What this agent has seen of a peer since it started, or since the host last slept. */
typedef struct PeerLedger {
        bool heard;   /* its whole ledger has come */
        bool cleared; /* it has said so */
        bool lossy;   /* some of what it has sent since it connected couldn't be kept */
        usec_t answered_usec;
} PeerLedger;

struct Clearance {
        GArray *ledgers; /* PeerLedger, by the peer's index */
        bool informed;
        usec_t ask_usec;
        usec_t started_usec;
};

Clearance *clearance_new(void) {
        Clearance *clearance = new0(Clearance, 1);

        clearance->ledgers = g_array_new(false, true, sizeof(PeerLedger));
        return clearance;
}

void clearance_free(Clearance *clearance) {
        g_array_unref(clearance->ledgers);
        free(clearance);
}

static PeerLedger *ledger_of(const Agent *agent, const Peer *peer) {
        GArray *ledgers = agent->clearance->ledgers;

        if (peer->index >= ledgers->len)
                g_array_set_size(ledgers, (guint) peer->index + 1);
        return &g_array_index(ledgers, PeerLedger, peer->index);
}

static bool has_heard(const Agent *agent, const char *name) {
        const Peer *peer = agent_peer(agent, name);

        return peer && ledger_of(agent, peer)->heard;
}

char *clearance_missing_peers(const Agent *agent) {
        g_autoptr(GString) names = g_string_new(NULL);

        if (!agent->listed_peers)
                return NULL;
        for (char **name = agent->listed_peers; *name; name++)
                if (!has_heard(agent, *name))
                        g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", *name);
        return xstrdup(names->str);
}

bool clearance_may_last(const Agent *agent) {
        return agent->status.cleared && ledger_has_saved_own(agent);
}

static bool has_heard_all(const Agent *agent) {
        for (char **name = agent->listed_peers; name && *name; name++)
                if (!has_heard(agent, *name))
                        return false;
        return agent->listed_peers != NULL;
}

/* In a larger fleet hosts have different peers, so no one peer need have seen every recovery. */
static bool one_peer_suffices(const Agent *agent) {
        return agent->listed_peers && g_strv_length(agent->listed_peers) < NEIGHBOURS_MAX;
}

/* A host that couldn't read its store may have lost records, and speaks for nothing. */
static void send_ledger(Agent *agent, const Peer *peer) {
        ledger_send_all(
                agent,
                peer->name,
                (LedgerMessage){ .complete = !agent->store_error,
                                 .vouches = agent->clearance->informed || ledger_of(agent, peer)->cleared,
                                 .informed = agent->clearance->informed,
                                 .cleared = agent->status.cleared });
}

static void release_starts(Agent *agent) {
        agent->status.listening = false;
        agent->mover_wake_usec = 0;
        agent_wake_reasons(agent);
}

static void advance(Agent *agent, bool informed, bool cleared) {
        Clearance *clearance = agent->clearance;

        informed = informed || clearance->informed || has_heard_all(agent);
        cleared = cleared || informed || agent->status.cleared;
        if (informed == clearance->informed && cleared == agent->status.cleared)
                return;

        bool waited = ownership_awaits_peers(agent) || agent->status.listening;
        clearance->informed = informed;
        agent->status.cleared = cleared;
        LIST_FOREACH(const Peer, peer, agent->peers)
                if (peer->up)
                        send_ledger(agent, peer);
        actions_announce(agent->actions, TOPIC_OWNERSHIP, NULL, NULL);
        if (waited)
                release_starts(agent);
}

static void note_heard(Agent *agent, const Peer *peer) {
        PeerLedger *theirs = ledger_of(agent, peer);

        if (!theirs->heard && ownership_awaits_peers(agent))
                actions_announce(agent->actions, TOPIC_OWNERSHIP, NULL, NULL);
        theirs->heard = true;
}

static void on_ledger(Agent *agent, const Peer *peer, const LedgerMessage *message) {
        bool kept = ledger_receive(agent, peer, message);
        PeerLedger *theirs = ledger_of(agent, peer);

        theirs->lossy |= !kept;
        theirs->cleared |= message->cleared;
        if (message->asks && agent->now_usec >= theirs->answered_usec + ANSWER_USEC) {
                theirs->answered_usec = agent->now_usec;
                send_ledger(agent, peer);
        }
        if (!message->complete || theirs->lossy)
                return;

        note_heard(agent, peer);
        advance(agent,
                message->informed && one_peer_suffices(agent),
                message->vouches && one_peer_suffices(agent));
}

/* A peer of the first release has no ledger to send, and can't have taken a VM. */
static void on_summary(Agent *agent, const Peer *peer, const Summary *summary) {
        if (summary->has_ledger || ledger_of(agent, peer)->heard)
                return;
        note_heard(agent, peer);
        advance(agent, false, false);
}

void clearance_event(Agent *agent, const Event *event) {
        const Schema *message = event->kind == EVENT_MESSAGE ? record_schema(event->record) : NULL;

        if (message == &ledger_message_schema)
                on_ledger(agent, agent_peer(agent, event->peer), event->record);
        else if (message == &summary_schema && !agent->clearance->informed)
                on_summary(agent, agent_peer(agent, event->peer), event->record);
        else if (event->kind == EVENT_PEER_UP) {
                const Peer *peer = agent_peer(agent, event->peer);

                ledger_of(agent, peer)->lossy = false;
                send_ledger(agent, peer);
        } else if (event->kind == EVENT_PEER_LIST || event->kind == EVENT_CLEARED) {
                actions_announce(agent->actions, TOPIC_OWNERSHIP, NULL, NULL);
                advance(agent, false, event->kind == EVENT_CLEARED);
        } else if (event->kind == EVENT_SLEEP_ENDED && !event->name) {
                agent->clearance->informed = false;
                g_array_set_size(agent->clearance->ledgers, 0);
        }
}

usec_t clearance_run(Agent *agent) {
        Clearance *clearance = agent->clearance;

        if (clearance->started_usec == 0)
                clearance->started_usec = agent->now_usec;
        if (agent->status.listening && clearance->started_usec + LISTEN_USEC <= agent->now_usec)
                release_starts(agent);
        if (!ownership_awaits_peers(agent))
                return agent->status.listening ? clearance->started_usec + LISTEN_USEC : USEC_INFINITY;

        if (clearance->ask_usec <= agent->now_usec) {
                _cleanup_record_ LedgerMessage *question = record_new(&ledger_message_schema);

                question->asks = true;
                actions_send(agent->actions, NULL, question);
                clearance->ask_usec = agent->now_usec + ASK_USEC;
        }
        return clearance->ask_usec;
}
