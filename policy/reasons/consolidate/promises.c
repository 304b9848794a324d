/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counts what emptying this host was expected to save, and what it saved. */

#include "policy/reasons/consolidate/promises.h"

#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"

/* Benefits are trusted as if they had been right about this much host time, in multiples of
 * MigrationCost=. */
#define TRUST_COSTS 16.0
/* A saving can be credited weeks after its promise, so the sums must last much longer than that. */
#define MEMORY_SECONDS (90 * 86400.0)
/* The power of saved over promised that makes up for earlier promises. */
#define CATCH_UP_POWER 3
/* One lucky emptying is no reason to promise much more than the benefit. */
#define KEPT_SHARE_MAX 2.0

DEFINE_SCHEMA(open_promise_schema,
              OpenPromise,
              STRING_FIELD("VMIds", OpenPromise, vm_ids),
              TIME_FIELD("CountedUSec", OpenPromise, counted_usec),
              DOUBLE_FIELD("UnwatchedSeconds", OpenPromise, unwatched_seconds));

DEFINE_SCHEMA(moved_vm_ended_schema, MovedVmEnded, STRING_FIELD("VMId", MovedVmEnded, vm_id));

void promises_init(Promises *promises) {
        *promises = (Promises){ .sources = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL) };
}

static void close_promise(OpenPromise *open) {
        free(open->vm_ids);
        *open = (OpenPromise){ 0 };
}

void promises_done(Promises *promises) {
        close_promise(&promises->open);
        g_hash_table_unref(promises->sources);
}

void promises_restore(Agent *agent, Promises *promises, PastSavings savings, const OpenPromise *open) {
        if (!savings_are_sane(savings) || !figure_is_sane(open->unwatched_seconds))
                return;

        agent->status.savings = savings;
        close_promise(&promises->open);
        promises->open = (OpenPromise){ xstrdup(open->vm_ids), open->counted_usec, open->unwatched_seconds };
}

void promises_begin(const Agent *agent, Promises *promises) {
        close_promise(&promises->open);
        promises->open.unwatched_seconds =
                host_survival_busy_seconds(forecast_host_survival(agent), forecast_grid(agent));
}

void promises_count(Agent *agent, double benefit_seconds, double promise_seconds) {
        agent->status.savings.benefit_seconds += benefit_seconds;
        agent->status.savings.promised_seconds += promise_seconds;
}

void promises_update(Agent *agent, Promises *promises) {
        LocalStatus *status = &agent->status;
        PastSavings *savings = &status->savings;
        OpenPromise *open = &promises->open;
        usec_t passed_usec = usec_sub(agent->now_usec, status->savings_usec ?: agent->now_usec);
        double kept = exp(-usec_to_seconds(passed_usec) / MEMORY_SECONDS);

        *savings = (PastSavings){ savings->benefit_seconds * kept,
                                  savings->promised_seconds * kept,
                                  savings->saved_seconds * kept };
        status->savings_usec = agent->now_usec;
        if (open->counted_usec != 0)
                savings->saved_seconds +=
                        fmin(usec_to_seconds(usec_sub(agent->now_usec, open->counted_usec)),
                             open->unwatched_seconds);

        if (!isempty(open->vm_ids) && agent->vms->len == 0) {
                open->counted_usec = agent->now_usec;
                savings->unwatched_seconds = open->unwatched_seconds;
        } else if (!status->emptying)
                close_promise(open);
}

void promises_on_notice(Agent *agent, Promises *promises, const Notice *notice) {
        const Vm *vm = notice->vm;
        const Move *move = notice->kind == NOTICE_VM_ADDED ? vm->move : notice->move;
        bool empties = move && move->reason == REASON_CONSOLIDATE;

        if (notice->kind == NOTICE_MOVE_ENDED && empties && move->outcome == OUTCOME_MOVED) {
                _cleanup_free_ char *before = promises->open.vm_ids;

                promises->open.vm_ids =
                        xasprintf("%s%s%s", strempty(before), before ? " " : "", move->vm_id);
        } else if (notice->kind == NOTICE_VM_ADDED && empties && move->incoming)
                g_hash_table_insert(
                        promises->sources, xstrdup(vm->life.vm_id), agent_peer(agent, move->peer));
        else if (notice->kind == NOTICE_VM_GONE) {
                const Peer *source = g_hash_table_lookup(promises->sources, vm->life.vm_id);

                if (source && source->up && vm->life.ending == ENDING_EXITED) {
                        _cleanup_record_ MovedVmEnded *message =
                                record_from(&moved_vm_ended_schema, &(MovedVmEnded){ vm->life.vm_id });

                        actions_send(agent->actions, source->name, message);
                }
                g_hash_table_remove(promises->sources, vm->life.vm_id);
        }
}

bool promises_receive(Agent *agent, Promises *promises, const MovedVmEnded *message) {
        g_auto(GStrv) ids = g_strsplit(strempty(promises->open.vm_ids), " ", -1);
        g_autoptr(GString) others = g_string_new(NULL);

        if (!g_strv_contains((const char *const *) ids, strempty(message->vm_id)))
                return false;

        for (char **id = ids; *id; id++)
                if (!streq(*id, strempty(message->vm_id)))
                        g_string_append_printf(others, "%s%s", others->len > 0 ? " " : "", *id);
        set_string(&promises->open.vm_ids, others->len > 0 ? others->str : NULL);
        promises_update(agent, promises);
        return true;
}

double promises_kept_share(const Agent *agent) {
        double trust = TRUST_COSTS * agent_migration_cost_seconds(agent);
        PastSavings sum = agent->status.savings;

        ARRAY_FOREACH(const PeerSummary, known, agent->summaries) {
                const PastSavings *theirs = &known->summary->savings;

                sum.benefit_seconds += theirs->benefit_seconds;
                sum.promised_seconds += theirs->promised_seconds;
                /* An empty host seldom sends a summary, and goes on saving meanwhile. */
                sum.saved_seconds +=
                        theirs->saved_seconds + fmin(usec_to_seconds(agent->now_usec - known->received_usec),
                                                     theirs->unwatched_seconds);
        }

        double saved = sum.saved_seconds + trust;
        return fmin(saved / (sum.benefit_seconds + trust) *
                            pow(saved / (sum.promised_seconds + trust), CATCH_UP_POWER),
                    KEPT_SHARE_MAX);
}
