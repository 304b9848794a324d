/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the notes of the hosts that are placing VMs, and gets this host its turns. */

#include "policy/reasons/name-turn.h"

#include "base/alloc.h"
#include "policy/host/room.h"
#include "policy/records/roster.h"

/* A note counts for this long. That bounds the wait for a host that has died in its turn, and bridges the
 * time until a new VM's host tells of it. */
#define NOTE_USEC (10 * USEC_PER_SEC)
#define RENEW_USEC (2 * USEC_PER_SEC)
/* A tool is waiting. Silence is counted in repeats, so that a stall of this host isn't blamed on a peer. */
#define REPEAT_USEC (100 * USEC_PER_MSEC)
#define REPEATS_MAX 5
/* The pause before a host asks again for its turn grows from one to the other. */
#define PAUSE_MIN_USEC (10 * USEC_PER_MSEC)
#define PAUSE_MAX_USEC (500 * USEC_PER_MSEC)
#define WAIT_MAX_USEC USEC_PER_MINUTE
/* Of each host. It is twice as many as a host can have searches. */
#define NOTES_MAX 512

DEFINE_SCHEMA(name_turn_note_schema,
              NameTurnNote,
              U64_FIELD("Id", NameTurnNote, id),
              U64_FIELD("Serial", NameTurnNote, serial),
              STRING_FIELD("VMName", NameTurnNote, vm_name),
              STRING_FIELD("VMId", NameTurnNote, vm_id),
              BOOL_FIELD("Wanted", NameTurnNote, wanted),
              BOOL_FIELD("Asks", NameTurnNote, asks),
              HOSTS_FIELD("Host", NameTurnNote, host),
              BOOL_FIELD("Booked", NameTurnNote, booked));

DEFINE_SCHEMA(name_turn_answer_schema,
              NameTurnAnswer,
              U64_FIELD("Id", NameTurnAnswer, id),
              U64_FIELD("Serial", NameTurnAnswer, serial),
              U64_FIELD("RivalId", NameTurnAnswer, rival_id),
              BOOL_FIELD("Exists", NameTurnAnswer, exists),
              HOSTS_FIELD("Host", NameTurnAnswer, host),
              BOOL_FIELD("Hearsay", NameTurnAnswer, hearsay));

typedef struct KeptNote {
        const char *author; /* the agent's or a Peer's name */
        NameTurnNote *note;
        usec_t until_usec;
} KeptNote;

struct NameTurnBook {
        GPtrArray *notes; /* KeptNote, oldest first */
        GHashTable
                *late; /* names of the peers that have let a round end without them, and not written since */
};

struct NameTurn {
        NameTurnNote *note; /* the latest */
        NameTurnState state;
        bool yields;         /* to a rival with a lower id, so it only watches */
        bool won;            /* a round has shown no rival */
        GHashTable *answers; /* NameTurnAnswer by host, to the round under way; NULL between rounds */
        unsigned repeats;
        usec_t due_usec;
        usec_t since_usec;
        char *vm_host;
        char *placed_host;
};

/* --- The notes of all hosts --- */

static void kept_note_free(void *kept) {
        record_unref(((KeptNote *) kept)->note);
        free(kept);
}

NameTurnBook *name_turn_book_new(void) {
        NameTurnBook *book = new0(NameTurnBook, 1);

        *book = (NameTurnBook){ g_ptr_array_new_with_free_func(kept_note_free),
                                g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL) };
        return book;
}

void name_turn_book_free(NameTurnBook *book) {
        g_ptr_array_unref(book->notes);
        g_hash_table_unref(book->late);
        free(book);
}

static void keep(Agent *agent, const char *author, const NameTurnNote *note) {
        GPtrArray *notes = agent->turn_book->notes;
        size_t count = 0;

        for (guint i = notes->len; i-- > 0;) {
                const KeptNote *kept = notes->pdata[i];
                bool same = kept->note->id == note->id && streq(kept->author, author);

                if (same && kept->note->serial > note->serial)
                        return;
                if (same || kept->until_usec <= agent->now_usec ||
                    (streq(kept->author, author) && ++count >= NOTES_MAX))
                        g_ptr_array_remove_index(notes, i);
        }

        KeptNote *kept = new0(KeptNote, 1);
        *kept = (KeptNote){ author, record_ref(note), agent->now_usec + NOTE_USEC };
        g_ptr_array_add(notes, kept);
}

static bool is_about(const NameTurnNote *note, const char *vm_name, const char *vm_id) {
        return (!isempty(vm_name) && streq(note->vm_name, vm_name)) ||
               (!isempty(vm_id) && g_ascii_strcasecmp(strempty(note->vm_id), vm_id) == 0);
}

static bool has_vm(const Agent *agent, const NameTurnNote *note) {
        LIST_FOREACH(const Vm, vm, agent->vms)
                if (is_about(note, vm->life.name, vm->life.vm_id))
                        return true;
        LIST_FOREACH(const DormantVm, dormant, agent->dormant)
                if (is_about(note, dormant->name, dormant->vm_id))
                        return true;
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->started_usec > 0 && move_is_open(move) &&
                    is_about(note, move->vm_name, move->vm_id))
                        return true;
        return false;
}

static NameTurnAnswer *answer_to(const Agent *agent, const NameTurnNote *note) {
        NameTurnAnswer answer = { note->id, note->serial, .exists = has_vm(agent, note), .hearsay = true };

        LIST_FOREACH(const Peer, peer, agent->peers)
                LIST_FOREACH(const PlacedVm, placed, profile_of(peer)->placed)
                        if (is_about(note, placed->name, NULL))
                                answer.host = peer->name;

        LIST_FOREACH(const KeptNote, kept, agent->turn_book->notes) {
                const NameTurnNote *other = kept->note;

                if (other->id == note->id || kept->until_usec <= agent->now_usec ||
                    !is_about(note, other->vm_name, other->vm_id))
                        continue;
                if (other->wanted && (answer.rival_id == 0 || other->id < answer.rival_id))
                        answer.rival_id = other->id;
                if (!isempty(other->host)) {
                        answer.host = other->host;
                        answer.hearsay = other->booked && streq(other->vm_name, note->vm_name);
                }
        }

        LIST_FOREACH(const HeldRoom, held, agent->held_room)
                if (held->size.vcpus > 0 && is_about(note, held->vm_name, NULL)) {
                        answer.host = agent->name;
                        answer.hearsay = false;
                }
        return record_from(&name_turn_answer_schema, &answer);
}

void name_turn_book_receive(Agent *agent, const char *peer, const NameTurnNote *note) {
        if (strlen(strempty(note->vm_name)) > PLACED_NAME_BYTES_MAX ||
            strlen(strempty(note->host)) > PLACED_NAME_BYTES_MAX ||
            strlen(strempty(note->vm_id)) > ROSTER_ID_BYTES_MAX)
                return;

        g_hash_table_remove(agent->turn_book->late, peer);
        keep(agent, peer, note);
        if (note->asks) {
                _cleanup_record_ NameTurnAnswer *answer = answer_to(agent, note);

                actions_send(agent->actions, peer, answer);
        }
}

/* --- This host's turns --- */

NameTurn *name_turn_new(Agent *agent, const char *vm_name, const char *vm_id) {
        if (isempty(vm_name) && isempty(vm_id))
                return NULL;

        NameTurn *turn = new0(NameTurn, 1);
        turn->since_usec = agent->now_usec;
        turn->note = record_from(
                &name_turn_note_schema,
                &(NameTurnNote){ random_u64(&agent->random) | 1, 0, (char *) vm_name, (char *) vm_id });
        return turn;
}

void name_turn_free(NameTurn *turn) {
        if (!turn)
                return;

        record_unref(turn->note);
        g_clear_pointer(&turn->answers, g_hash_table_unref);
        free(turn->vm_host);
        free(turn->placed_host);
        free(turn);
}

static void announce(Agent *agent, NameTurn *turn, NameTurnNote note) {
        _cleanup_record_ NameTurnNote *old = turn->note;

        note.id = old->id;
        note.serial = old->serial + 1;
        note.vm_name = old->vm_name;
        note.vm_id = old->vm_id;
        turn->note = record_from(&name_turn_note_schema, &note);
        keep(agent, agent->name, turn->note);
        actions_send(agent->actions, NULL, turn->note);
}

void name_turn_end(Agent *agent, NameTurn *turn, const char *host, bool booked) {
        if (turn->state != NAME_TURN_OVER || !streq(turn->note->host, host))
                announce(agent, turn, (NameTurnNote){ .host = (char *) host, .booked = booked });
        turn->state = NAME_TURN_OVER;
}

void name_turn_answered(Agent *agent, NameTurn *turn, const char *host, const NameTurnAnswer *answer) {
        g_hash_table_remove(agent->turn_book->late, host);
        if (!turn->answers || answer->id != turn->note->id || answer->serial != turn->note->serial ||
            strlen(strempty(answer->host)) > PLACED_NAME_BYTES_MAX)
                return;

        g_hash_table_insert(turn->answers, xstrdup(host), record_ref(answer));
        agent->reasons_wake_usec = 0;
}

static bool is_awaited(const Agent *agent, const NameTurn *turn, const PeerSummary *known) {
        return known->peer->up && known->summary->checks_needs &&
               !g_hash_table_contains(turn->answers, known->name) &&
               !g_hash_table_contains(agent->turn_book->late, known->name);
}

/* Repeats the note to the peers that haven't answered, and in the end goes on without them. */
static bool round_has_ended(Agent *agent, NameTurn *turn) {
        bool due = agent_reasons_due(agent, turn->due_usec), waits = false;

        ARRAY_FOREACH(const PeerSummary, known, agent->summaries) {
                if (!is_awaited(agent, turn, known))
                        continue;
                if (due && turn->repeats + 1 == REPEATS_MAX) {
                        g_hash_table_add(agent->turn_book->late, xstrdup(known->name));
                        continue;
                }
                if (due)
                        actions_send(agent->actions, known->name, turn->note);
                waits = true;
        }
        if (due && waits) {
                turn->repeats++;
                turn->due_usec = agent->now_usec + REPEAT_USEC;
                (void) agent_reasons_due(agent, turn->due_usec);
        }
        return !waits;
}

static void note_whereabouts(NameTurn *turn, const char *host, bool *hearsay) {
        const NameTurnAnswer *answer = g_hash_table_lookup(turn->answers, host);

        if (answer && answer->exists)
                set_string(&turn->vm_host, host);
        if (answer && !isempty(answer->host) && *hearsay &&
            !(answer->hearsay && g_hash_table_contains(turn->answers, answer->host))) {
                set_string(&turn->placed_host, answer->host);
                *hearsay = answer->hearsay;
        }
}

static void conclude_round(Agent *agent, NameTurn *turn) {
        uint64_t rival_id = UINT64_MAX;
        bool contested = false, hearsay = true;
        const NameTurnAnswer *answer;
        GHashTableIter iterator;

        g_hash_table_insert(turn->answers, xstrdup(agent->name), answer_to(agent, turn->note));
        g_hash_table_iter_init(&iterator, turn->answers);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &answer))
                if (answer->rival_id != 0) {
                        contested = true;
                        rival_id = MIN(rival_id, answer->rival_id);
                }

        turn->due_usec = agent->now_usec;
        if (turn->won) {
                note_whereabouts(turn, agent->name, &hearsay);
                LIST_FOREACH(const Peer, peer, agent->peers)
                        note_whereabouts(turn, peer->name, &hearsay);
                turn->state = NAME_TURN_BEGUN;
                turn->due_usec += RENEW_USEC;
        } else if (!contested && !turn->yields)
                turn->won = true;
        else if (agent->now_usec >= turn->since_usec + WAIT_MAX_USEC)
                turn->state = NAME_TURN_MISSED;
        else if (turn->yields != (rival_id < turn->note->id))
                turn->yields = !turn->yields;
        else
                turn->due_usec +=
                        CLAMP((agent->now_usec - turn->since_usec) / 4, PAUSE_MIN_USEC, PAUSE_MAX_USEC);
        g_clear_pointer(&turn->answers, g_hash_table_unref);
}

NameTurnState name_turn_run(Agent *agent, NameTurn *turn) {
        while (turn->state == NAME_TURN_WAITING) {
                if (!turn->answers) {
                        if (!agent_reasons_due(agent, turn->due_usec))
                                break;
                        announce(agent, turn, (NameTurnNote){ .wanted = !turn->yields, .asks = true });
                        turn->answers = g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
                        turn->repeats = 0;
                        turn->due_usec = agent->now_usec + REPEAT_USEC;
                }
                if (!round_has_ended(agent, turn))
                        break;
                conclude_round(agent, turn);
        }

        while (turn->state == NAME_TURN_BEGUN && agent_reasons_due(agent, turn->due_usec)) {
                announce(agent, turn, (NameTurnNote){ .wanted = true });
                turn->due_usec = agent->now_usec + RENEW_USEC;
        }
        return turn->state;
}

const char *name_turn_vm_host(const NameTurn *turn) {
        return turn->vm_host;
}

const char *name_turn_placed_host(const NameTurn *turn) {
        return turn->placed_host;
}
