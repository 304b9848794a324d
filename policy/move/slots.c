/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides which booked move gets a target's next migration slot. */

#include "policy/move/slots.h"

#include <math.h>

#include "policy/move/handover.h"

/* Before any evidence the tail is taken to be as heavy as those that Hopper's authors found, with the weight
 * of two moves. */
#define PRIOR_TAIL_INDEX 1.2
#define PRIOR_OVERRUNS 2.0
/* The fit remembers about fifty overruns. */
#define OVERRUN_FADING 0.98
/* Keeps one extreme overrun from stretching every later drain without bound. */
#define MARGIN_MAX 8.0

#define STRAGGLER_FACTOR 2.0
#define STRAGGLER_MIN_USEC (10 * USEC_PER_SEC)

/* So that no move starves, a booking that this many others have overtaken goes next. */
#define OVERTAKEN_MAX 16

void slots_learn(MoverRecord *record, const Move *move) {
        if (move->estimate.duration_usec == 0 || move->duration_usec <= move->estimate.duration_usec)
                return;

        record->overruns = OVERRUN_FADING * record->overruns + 1;
        record->overrun_logs = OVERRUN_FADING * record->overrun_logs +
                               log((double) move->duration_usec / (double) move->estimate.duration_usec);
}

/* Hill's estimator. */
double slots_tail_index(const MoverRecord *record) {
        return (record->overruns + PRIOR_OVERRUNS) /
               (record->overrun_logs + PRIOR_OVERRUNS / PRIOR_TAIL_INDEX);
}

double slots_margin(const MoverRecord *record) {
        return fmin(fmax(2 / slots_tail_index(record), 1), MARGIN_MAX);
}

bool slots_is_straggler(Agent *agent, const Move *move) {
        double seconds = STRAGGLER_FACTOR * slots_margin(agent->mover) *
                         usec_to_seconds(move->estimate.duration_usec);

        return move->started_usec > 0 &&
               handover_due(
                       agent,
                       usec_add(move->started_usec, MAX(usec_from_seconds(seconds), STRAGGLER_MIN_USEC)));
}

static bool holds_slot(const Move *move) {
        return move->state == MOVE_RECEIVING && !move->unsettled;
}

static bool wants_slot(const Move *move) {
        return move->state == MOVE_BOOKED && move->progress->step == STEP_BEGIN;
}

double slots_held_by(const Agent *agent, const char *peer) {
        double count = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                count += holds_slot(move) && streq(move->peer, peer);
        return count;
}

/* Whether the slots would hold every job at its virtual size. Each job counts once, by its first move. */
static bool are_ample(const Agent *agent) {
        g_autoptr(GHashTable) peers = g_hash_table_new(g_str_hash, g_str_equal);
        double wanted = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                if ((holds_slot(move) || wants_slot(move)) && g_hash_table_add(peers, move->peer))
                        wanted += move->progress->backlog.moves * move->progress->backlog.margin;
        return wanted <= agent->settings->slots;
}

/* A move that nobody waits for comes after all that somebody does. */
static double by_virtual_size(const Agent *agent, const Move *move, bool ample) {
        const Backlog *backlog = &move->progress->backlog;
        double seconds = backlog->moves > 0 ? usec_to_seconds(backlog->work_usec) : INFINITY;
        double size = seconds * fmax(backlog->margin, 1);

        if (move->progress->overtaken >= OVERTAKEN_MAX)
                return -1;
        return ample && backlog->moves > 0 ? (slots_held_by(agent, move->peer) + 1) / fmax(size, 1) : size;
}

static bool asked_before(const Move *a, const Move *b) {
        if (a->progress->asked_usec != b->progress->asked_usec)
                return a->progress->asked_usec < b->progress->asked_usec;
        return a->id < b->id;
}

bool slots_grant_by(Agent *agent, const Move *move, SlotPriority place_in_queue) {
        size_t active = 0;

        LIST_FOREACH(const Move, other, agent->moves)
                active += holds_slot(other);
        if (active >= agent->settings->slots)
                return false;

        bool ample = are_ample(agent);
        double place = place_in_queue(agent, move, ample);
        LIST_FOREACH(const Move, other, agent->moves) {
                if (other == move || !wants_slot(other))
                        continue;

                double its = place_in_queue(agent, other, ample);
                if (its < place || (its == place && asked_before(other, move)))
                        return false;
        }

        LIST_FOREACH(const Move, other, agent->moves)
                other->progress->overtaken += wants_slot(other) && asked_before(other, move);
        return true;
}

bool slots_grant(Agent *agent, const Move *move) {
        return slots_grant_by(agent, move, by_virtual_size);
}
