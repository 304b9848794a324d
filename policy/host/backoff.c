/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "policy/host/backoff.h"

#include "base/alloc.h"

/* Room, jobs and ties come and go, and peers tell of it. A failed move has disturbed the guest. A missing
 * bridge or CPU feature waits for a person. */
#define PASSING_USEC (10 * USEC_PER_SEC)
#define FAILED_USEC (2 * USEC_PER_MINUTE)
#define LASTING_USEC USEC_PER_HOUR

/* A memory doubles at most this often: to 5 minutes, an hour, and a day and a bit. */
#define DOUBLINGS_MAX 5

typedef struct Memory {
        char *peer;
        Mechanism mechanism;
        Refusal refusal;
        char *detail;
        unsigned doublings;
        usec_t until_usec;
} Memory;

static void memory_free(void *pointer) {
        Memory *memory = pointer;

        free(memory->peer);
        free(memory->detail);
        free(memory);
}

static usec_t first_span_usec(Refusal refusal) {
        if (refusal_is_passing(refusal) || refusal == REFUSAL_RULE)
                return PASSING_USEC;
        return refusal == REFUSAL_FAILED || refusal == REFUSAL_TOO_BUSY || refusal == REFUSAL_OTHER
                       ? FAILED_USEC
                       : LASTING_USEC;
}

static Memory *find_or_add(Vm *vm, const char *peer, Mechanism mechanism) {
        LIST_FOREACH(Memory, memory, vm->backoff)
                if (streq(memory->peer, peer) && memory->mechanism == mechanism)
                        return memory;

        Memory *memory = new0(Memory, 1);
        *memory = (Memory){ .peer = xstrdup(peer), .mechanism = mechanism, .refusal = REFUSAL_NONE };
        if (!vm->backoff)
                vm->backoff = g_ptr_array_new_with_free_func(memory_free);
        g_ptr_array_add(vm->backoff, memory);
        return memory;
}

void backoff_remember(const Agent *agent,
                      Vm *vm,
                      const char *peer,
                      Mechanism mechanism,
                      Refusal refusal,
                      const char *detail) {
        Memory *memory = find_or_add(vm, peer, mechanism);

        memory->doublings = memory->refusal == refusal ? MIN(memory->doublings + 1, DOUBLINGS_MAX) : 0;
        memory->refusal = refusal;
        memory->until_usec = usec_add(agent->now_usec, first_span_usec(refusal) << memory->doublings);
        set_string(&memory->detail, detail);
}

Refusal backoff_recall(
        const Agent *agent, const Vm *vm, const char *peer, Mechanism mechanism, Reason reason, Error *why) {
        LIST_FOREACH(const Memory, memory, vm->backoff) {
                if (memory->until_usec <= agent->now_usec || (memory->peer && !streq(memory->peer, peer)))
                        continue;

                if (memory->refusal == REFUSAL_OLDER &&
                    (reason == REASON_DRAIN || reason == REASON_OPERATOR))
                        continue;

                /* A passing cause is no reason to fall back on a harsher mechanism. */
                if (memory->mechanism == mechanism || refusal_is_passing(memory->refusal) ||
                    memory->refusal == REFUSAL_RULE)
                        return refuse(why, memory->refusal, "%s", strempty(memory->detail));
        }
        return REFUSAL_NONE;
}

bool backoff_older(const Vm *vm, const char *peer) {
        LIST_FOREACH(const Memory, memory, vm->backoff)
                if (memory->refusal == REFUSAL_OLDER && streq(memory->peer, peer))
                        return true;
        return false;
}

void backoff_forget(Vm *vm, const char *peer) {
        if (!peer) {
                list_clear(&vm->backoff);
                return;
        }

        for (guint i = (guint) list_length(vm->backoff); i > 0; i--) {
                const Memory *memory = vm->backoff->pdata[i - 1];

                if (!memory->peer || streq(memory->peer, peer))
                        g_ptr_array_remove_index(vm->backoff, i - 1);
        }
}
