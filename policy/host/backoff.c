/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Remembers for a while why a VM couldn't move, so that a hopeless offer isn't repeated. */

#include "policy/host/backoff.h"

#include "base/alloc.h"

/* Room, jobs and affinity groups come and go, and peers tell of it. A failed move has disturbed the guest. A
 * missing bridge or CPU feature waits for a person. */
#define PASSING_USEC (10 * USEC_PER_SEC)
#define FAILED_USEC (2 * USEC_PER_MINUTE)
#define LASTING_USEC USEC_PER_HOUR

/* A wait doubles at most this often: to 5 minutes, an hour, and a day and a bit. */
#define DOUBLINGS_MAX 5

/* A drain tries a failed move again within a minute, unless it would then spend over a tenth of its time
 * on sending in vain. */
#define DRAIN_WAIT_USEC (30 * USEC_PER_SEC)
#define DRAIN_WAIT_FACTOR 10

typedef struct Backoff {
        char *peer;
        Mechanism mechanism;
        Refusal refusal;
        char *detail;
        unsigned doublings;
        usec_t until_usec;
        bool untriable; /* no trial shows whether the cause has gone */
} Backoff;

static void backoff_free(void *pointer) {
        Backoff *backoff = pointer;

        free(backoff->peer);
        free(backoff->detail);
        free(backoff);
}

static usec_t first_span_usec(Refusal refusal) {
        if (refusal_is_transient(refusal) || refusal == REFUSAL_RULE)
                return PASSING_USEC;
        return refusal == REFUSAL_FAILED || refusal == REFUSAL_TOO_BUSY || refusal == REFUSAL_OTHER
                       ? FAILED_USEC
                       : LASTING_USEC;
}

static Backoff *find_or_add(Vm *vm, const char *peer, Mechanism mechanism) {
        LIST_FOREACH(Backoff, backoff, vm->backoff)
                if (streq(backoff->peer, peer) && backoff->mechanism == mechanism)
                        return backoff;

        Backoff *backoff = new0(Backoff, 1);
        *backoff = (Backoff){ .peer = xstrdup(peer), .mechanism = mechanism, .refusal = REFUSAL_NONE };
        if (!vm->backoff)
                vm->backoff = g_ptr_array_new_with_free_func(backoff_free);
        g_ptr_array_add(vm->backoff, backoff);
        return backoff;
}

void backoff_remember(const Agent *agent,
                      Vm *vm,
                      const char *peer,
                      Mechanism mechanism,
                      Refusal refusal,
                      const char *detail) {
        Backoff *backoff = find_or_add(vm, peer, mechanism);

        backoff->doublings = backoff->refusal == refusal ? MIN(backoff->doublings + 1, DOUBLINGS_MAX) : 0;
        backoff->refusal = refusal;
        backoff->until_usec = usec_add(agent->now_usec, first_span_usec(refusal) << backoff->doublings);
        backoff->untriable = false;
        set_string(&backoff->detail, detail);
}

usec_t backoff_drain_wait_usec(usec_t spent_usec) {
        return MAX(DRAIN_WAIT_USEC, DRAIN_WAIT_FACTOR * MIN(spent_usec, USEC_PER_DAY));
}

void backoff_remember_failure(const Agent *agent, Vm *vm, const char *peer, const Move *move) {
        Mechanism mechanism = move->estimate.mechanism;
        usec_t sending_usec =
                usec_from_seconds((double) move->bytes / (double) MAX(move->estimate.bytes_per_sec, 1));

        backoff_remember(agent, vm, peer, mechanism, move->refusal, move->detail);

        Backoff *backoff = find_or_add(vm, peer, mechanism);
        backoff->untriable = true;
        /* Any other mechanism stops the guest at each try. */
        if (agent->status.draining && (move->started_usec == 0 || move_is_live(move)))
                backoff->until_usec =
                        MIN(backoff->until_usec, agent->now_usec + backoff_drain_wait_usec(sending_usec));
}

bool backoff_has_failed(const Vm *vm) {
        LIST_FOREACH(const Backoff, backoff, vm->backoff)
                if (backoff->untriable)
                        return true;
        return false;
}

const char *backoff_failure(const Agent *agent, const Vm *vm) {
        LIST_FOREACH(const Backoff, backoff, vm->backoff)
                if (backoff->untriable && !refusal_is_transient(backoff->refusal) &&
                    backoff->until_usec > agent->now_usec)
                        return strempty(backoff->detail);
        return NULL;
}

bool backoff_has_veto(const Agent *agent, const Vm *vm) {
        LIST_FOREACH(const Backoff, backoff, vm->backoff)
                if (backoff->untriable && backoff->refusal == REFUSAL_RULE &&
                    backoff->until_usec > agent->now_usec)
                        return true;
        return false;
}

Refusal backoff_check(
        const Agent *agent, const Vm *vm, const char *peer, Mechanism mechanism, Reason reason, Error *why) {
        LIST_FOREACH(const Backoff, backoff, vm->backoff) {
                if (backoff->until_usec <= agent->now_usec || (backoff->peer && !streq(backoff->peer, peer)))
                        continue;

                if (backoff->refusal == REFUSAL_OLDER &&
                    reason_info(reason)->older_qemu != OLDER_QEMU_REFUSED)
                        continue;

                /* A passing cause is no reason to fall back on a harsher mechanism. */
                if (backoff->mechanism == mechanism || refusal_is_transient(backoff->refusal) ||
                    backoff->refusal == REFUSAL_RULE)
                        return refuse(why, backoff->refusal, "%s", strempty(backoff->detail));
        }
        return REFUSAL_NONE;
}

bool backoff_has_older_qemu(const Vm *vm, const char *peer) {
        LIST_FOREACH(const Backoff, backoff, vm->backoff)
                if (backoff->refusal == REFUSAL_OLDER && streq(backoff->peer, peer))
                        return true;
        return false;
}

void backoff_forget(Vm *vm, const char *peer) {
        if (!peer) {
                list_clear(&vm->backoff);
                return;
        }

        for (guint i = (guint) list_length(vm->backoff); i > 0; i--) {
                const Backoff *backoff = vm->backoff->pdata[i - 1];

                if (!backoff->peer || streq(backoff->peer, peer))
                        g_ptr_array_remove_index(vm->backoff, i - 1);
        }
}

bool backoff_has_triable(const Agent *agent, const Vm *vm) {
        LIST_FOREACH(const Backoff, backoff, vm->backoff)
                if (!backoff->untriable && backoff->until_usec > agent->now_usec)
                        return true;
        return false;
}

static void copy_some(GPtrArray **to, const GPtrArray *from, bool untriable) {
        LIST_FOREACH(const Backoff, backoff, from) {
                if (backoff->untriable != untriable)
                        continue;

                Backoff *copy = new0(Backoff, 1);
                *copy = *backoff;
                copy->peer = xstrdup(backoff->peer);
                copy->detail = xstrdup(backoff->detail);
                if (!*to)
                        *to = g_ptr_array_new_with_free_func(backoff_free);
                g_ptr_array_add(*to, copy);
        }
}

GPtrArray *backoff_copy_untriable(const Vm *vm) {
        GPtrArray *list = NULL;

        copy_some(&list, vm->backoff, true);
        return list;
}

void backoff_replace_triable(Vm *vm, const GPtrArray *list) {
        GPtrArray *merged = backoff_copy_untriable(vm);

        copy_some(&merged, list, false);
        list_clear(&vm->backoff);
        vm->backoff = merged;
}

void backoff_exchange(Vm *vm, GPtrArray **list) {
        GPtrArray *own = vm->backoff;

        vm->backoff = *list;
        *list = own;
}

void backoff_extend(Vm *vm, usec_t until_usec) {
        LIST_FOREACH(Backoff, backoff, vm->backoff)
                if (!backoff->untriable)
                        backoff->until_usec = MAX(backoff->until_usec, until_usec);
}
