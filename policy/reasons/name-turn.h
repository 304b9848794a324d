/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Makes the hosts that place VMs of one name or one UUID take turns, and tells each where the last has put
 * its VM. There is no leader.
 *
 * A host that wants its turn has itself and its peers note that, and each answers who else wants one. If
 * nobody does, the turn is its own. Of two that hear of each other, the one with the higher random id steps
 * back until the other has finished. Two hosts can have a turn at once only if no host answers both. In its
 * turn a host asks once more, for where the VM is by now. */

#include "policy/core/context.h"

/* What a host says of its turn. The latest counts, for a few seconds. */
typedef struct NameTurnNote {
        uint64_t id;
        uint64_t serial;
        char *vm_name;
        char *vm_id;
        bool wanted; /* or begun */
        bool asks;   /* for an answer */
        char *host;  /* once it is over: where the VM was placed, if anywhere */
        bool booked; /* that host holds room for it */
} NameTurnNote;

typedef struct NameTurnAnswer {
        uint64_t id; /* this and the serial are the note's */
        uint64_t serial;
        uint64_t rival_id; /* the lowest of the other turns that are wanted, or 0 */
        bool exists;       /* the host that answers has such a VM */
        char *host;        /* where such a VM has been placed, if anywhere */
        bool hearsay;      /* that host can tell for itself, so its own answer counts instead */
} NameTurnAnswer;

extern const Schema name_turn_note_schema, name_turn_answer_schema;

typedef struct NameTurn NameTurn;

typedef enum NameTurnState {
        NAME_TURN_WAITING,
        NAME_TURN_BEGUN,
        NAME_TURN_MISSED, /* another host has kept its turn for a minute */
        NAME_TURN_OVER,
} NameTurnState;

/* Either string may be empty. Returns NULL if both are. */
NameTurn *name_turn_new(Agent *agent, const char *vm_name, const char *vm_id);
/* Accepts NULL, and tells nobody. */
void name_turn_free(NameTurn *turn);

/* Sends what is due, and returns the state. Call it whenever the reasons run. */
NameTurnState name_turn_run(Agent *agent, NameTurn *turn);
/* Takes any answer, whichever turn it is for. */
void name_turn_answered(Agent *agent, NameTurn *turn, const char *host, const NameTurnAnswer *answer);

/* Once the turn has begun, these return the host that has such a VM, and the one on which such a VM has been
 * placed; or NULL. */
const char *name_turn_vm_host(const NameTurn *turn);
const char *name_turn_placed_host(const NameTurn *turn);

/* Ends the turn, or corrects how it has ended. `host` is where the VM is to be created, or NULL. */
void name_turn_end(Agent *agent, NameTurn *turn, const char *host, bool booked);

/* --- For agent.c --- */

typedef struct NameTurnBook NameTurnBook;

NameTurnBook *name_turn_book_new(void);
void name_turn_book_free(NameTurnBook *book);
/* Keeps a peer's note, and answers it. */
void name_turn_book_receive(Agent *agent, const char *peer, const NameTurnNote *note);
