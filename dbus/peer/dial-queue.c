/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Paces the connections that this host opens to its peers.
 *
 * A host that is short of CPU would finish none of 64 simultaneous handshakes in time, and would begin them
 * all again. So a dial needs one of a few slots. That also saves most dials to the peers that dial this host
 * meanwhile. */

#include "dbus/peer/dial-queue.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/record.h"
#include "dbus/loop/timer.h"

/* The delay before dialling again starts here, and doubles so many times. It needn't stay short, since a
 * peer that comes back dials this host. */
#define REDIAL_MIN_USEC (100 * USEC_PER_MSEC)
#define REDIAL_DOUBLINGS 5U

#define SLOTS 4
/* A dial keeps its slot at least this long. After that it goes on without one if nothing has accepted its
 * connection, or once it has taken SLOW_DIAL_FACTOR times as long as the last dial that succeeded. */
#define SLOT_MIN_USEC (250 * USEC_PER_MSEC)
#define SLOW_DIAL_FACTOR 4
#define SLOT_POLL_USEC (50 * USEC_PER_MSEC)

struct DialQueue {
        sd_event *event;
        DialCallbacks callbacks;
        Random random;
        GPtrArray *entries; /* DialEntry */
        sd_event_source *timer;
        usec_t last_success_usec; /* how long the last dial that succeeded took; 0 before the first */
};

struct DialEntry {
        DialQueue *queue;
        void *peer;
        sd_event_source *delay;
        bool waiting; /* for a slot */
        usec_t dialled_usec;
        unsigned failures; /* in a row */
};

static bool holds_slot(const DialEntry *entry, DialState state) {
        usec_t age_usec = clock_usec(CLOCK_MONOTONIC) - entry->dialled_usec;
        usec_t usual_usec = entry->queue->last_success_usec;

        if (state == DIAL_NEEDED || state == DIAL_NOT_NEEDED)
                return false;
        if (age_usec < SLOT_MIN_USEC)
                return true;
        return state != DIAL_CONNECTING && (usual_usec == 0 || age_usec < SLOW_DIAL_FACTOR * usual_usec);
}

/* Fills the free slots. The order is random, or all hosts would dial the same few peers first. */
static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        g_autoptr(GPtrArray) waiting = g_ptr_array_new();
        DialQueue *queue = userdata;
        size_t n_taken = 0;

        LIST_FOREACH(DialEntry, entry, queue->entries) {
                DialState state = queue->callbacks.state(entry->peer);

                n_taken += holds_slot(entry, state);
                entry->waiting &= state == DIAL_NEEDED;
                if (entry->waiting)
                        g_ptr_array_add(waiting, entry);
        }

        for (; n_taken < SLOTS && waiting->len > 0; n_taken++) {
                DialEntry *entry = g_ptr_array_steal_index_fast(
                        waiting, (guint) random_below(&queue->random, waiting->len));

                entry->waiting = false;
                entry->dialled_usec = clock_usec(CLOCK_MONOTONIC);
                queue->callbacks.dial(entry->peer, entry->failures);
        }
        if (waiting->len > 0)
                oneshot_arm(source, SLOT_POLL_USEC);
        return 0;
}

static int on_delay_over(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        DialEntry *entry = userdata;

        entry->waiting = true;
        oneshot_arm(entry->queue->timer, 0);
        return 0;
}

DialQueue *dial_queue_new(sd_event *event, const DialCallbacks *callbacks, uint64_t seed) {
        DialQueue *queue = new0(DialQueue, 1);

        *queue = (DialQueue){
                .event = event,
                .callbacks = *callbacks,
                .random = { seed },
                .entries = g_ptr_array_new(),
                .timer = oneshot_new(event, on_timer, queue),
        };
        return queue;
}

void dial_queue_free(DialQueue *queue) {
        sd_event_source_disable_unref(queue->timer);
        g_ptr_array_unref(queue->entries);
        free(queue);
}

DialEntry *dial_entry_new(DialQueue *queue, void *peer) {
        DialEntry *entry = new0(DialEntry, 1);

        *entry = (DialEntry){ queue, peer, oneshot_new(queue->event, on_delay_over, entry) };
        g_ptr_array_add(queue->entries, entry);
        return entry;
}

void dial_entry_free(DialEntry *entry) {
        g_ptr_array_remove_fast(entry->queue->entries, entry);
        sd_event_source_disable_unref(entry->delay);
        free(entry);
}

void dial_entry_start(DialEntry *entry) {
        entry->failures = 0;
        oneshot_arm(entry->delay, 0);
}

void dial_entry_retry(DialEntry *entry) {
        usec_t limit_usec = REDIAL_MIN_USEC << MIN(entry->failures, REDIAL_DOUBLINGS);

        entry->failures++;
        oneshot_arm(entry->delay, limit_usec / 2 + random_below(&entry->queue->random, limit_usec / 2));
}

void dial_entry_reset_backoff(DialEntry *entry) {
        entry->failures = 0;
}

void dial_entry_succeeded(DialEntry *entry) {
        entry->queue->last_success_usec = clock_usec(CLOCK_MONOTONIC) - entry->dialled_usec;
}

bool dial_entry_is_waiting(const DialEntry *entry) {
        return entry->waiting;
}
