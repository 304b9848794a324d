/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Plans a recovery with the selector of targets. A target checks each VM again, and has the last word. */

#include "policy/recovery/plan.h"

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/targets.h"
#include "policy/host/duplicates.h"
#include "policy/recovery/ledger.h"
#include "policy/recovery/restart.h"
#include "policy/recovery/witness.h"
#include "policy/rules/affinity.h"

/* --- Which VMs, and in which order --- */

static uint64_t memory_of(const RecoveryItem *item) {
        return item->vm->restart ? item->vm->restart->size.memory_bytes : 0;
}

/* Within a priority, the large VMs go first since they are the hardest to fit. */
static int compare_items(const void *left, const void *right) {
        const RecoveryItem *a = *(RecoveryItem *const *) left, *b = *(RecoveryItem *const *) right;

        if (a->vm->running != b->vm->running)
                return a->vm->running ? -1 : 1;
        if (recovery_item_priority(a) != recovery_item_priority(b))
                return recovery_item_priority(a) > recovery_item_priority(b) ? -1 : 1;
        if (memory_of(a) != memory_of(b))
                return memory_of(a) > memory_of(b) ? -1 : 1;
        return strcmp(strempty(a->vm->name), strempty(b->vm->name)) ?: strcmp(a->home, b->home);
}

static bool was_recovered(const Agent *agent, const RecoveryItem *item) {
        return ledger_recovered_on(agent, item->home, item->vm->vm_id) != NULL;
}

static unsigned rank(const Agent *agent, const RecoveryItem *item) {
        return 2 * !was_recovered(agent, item) + (item->vm->running && roster_entry_is_described(item->vm));
}

/* Two dead hosts list one VM if it is defined on both, if they died during its move, or if one died after
 * recovering it from the other. */
static void drop_doubles(const Agent *agent, GPtrArray *items) {
        g_autoptr(GHashTable) kept = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);

        LIST_FOREACH(RecoveryItem, item, items) {
                const RecoveryItem *other = g_hash_table_lookup(kept, strempty(item->vm->vm_id));

                if (!other || rank(agent, item) > rank(agent, other))
                        g_hash_table_insert(kept, xstrdup(strempty(item->vm->vm_id)), item);
        }
        for (guint i = items->len; i-- > 0;) {
                const RecoveryItem *item = items->pdata[i];

                if (g_hash_table_lookup(kept, strempty(item->vm->vm_id)) != item)
                        g_ptr_array_remove_index(items, i);
        }
}

static Objection check_item(const Agent *agent, const RecoveryJob *job, const RecoveryItem *item) {
        return witness_check_vm(
                agent, job->dead_hosts, item->home, strempty(item->vm->vm_id), item->vm->running, NULL);
}

/* Returns whether this host or a peer has the VM, and settles the item if so. `objection` is this host's. */
static bool is_elsewhere(const Agent *agent, RecoveryItem *item, Objection objection) {
        const char *vm_id = strempty(item->vm->vm_id), *peer = duplicates_active_peer(agent, vm_id, NULL);

        if (peer && duplicates_peer_state(agent, vm_id, peer) == ROSTER_MOVING) {
                error_format(&objection.why,
                             "%s has a paused copy from a migration; \"larsctl moves\" there shows how to "
                             "end that.",
                             peer);
                objection = (Objection){ REFUSAL_STATE, .why = objection.why };
        } else if (peer) {
                error_format(&objection.why, "It is active on %s.", peer);
                objection.holder = peer;
        } else if (objection.holder && agent_vm(agent, vm_id)) {
                error_format(&objection.why, "It is active on %s.", agent->name);
                objection.holder = agent->name;
        } else if (objection.holder && item->vm->running)
                error_format(&objection.why,
                             "%s It is not running now. Unless it was deleted since, \"larsctl start\" "
                             "starts it.",
                             objection.why.message);

        if (objection.holder)
                recovery_item_settle(item,
                                     RECOVERY_FATE_ELSEWHERE,
                                     objection.holder,
                                     REFUSAL_NONE,
                                     objection.why.message);
        else if (objection.refusal == REFUSAL_STATE)
                recovery_item_settle(
                        item, RECOVERY_FATE_BLOCKED, NULL, objection.refusal, objection.why.message);
        return item->fate != RECOVERY_FATE_PLANNED;
}

void recovery_plan_sift(const Agent *agent, RecoveryJob *job) {
        g_ptr_array_sort(job->items, compare_items);
        drop_doubles(agent, job->items);

        LIST_FOREACH(RecoveryItem, item, job->items) {
                Error why;

                if (is_elsewhere(agent, item, check_item(agent, job, item)))
                        continue;
                if (!item->vm->running && !job->dormant_too) {
                        recovery_item_settle(
                                item, RECOVERY_FATE_DORMANT, NULL, REFUSAL_NONE, "It was not running.");
                        continue;
                }

                Refusal refusal = restart_check(agent, item->home, item->vm, &why);
                if (refusal != REFUSAL_NONE)
                        recovery_item_settle(item, RECOVERY_FATE_BLOCKED, NULL, refusal, why.message);
        }
}

bool recovery_plan_sift_again(const Agent *agent, RecoveryJob *job) {
        bool claimed = false;

        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->fate != RECOVERY_FATE_PLANNED)
                        continue;

                Objection objection = check_item(agent, job, item);
                if (!is_elsewhere(agent, item, objection) && objection.refusal == REFUSAL_BUSY)
                        claimed = true;
        }
        return claimed;
}

/* --- Where --- */

typedef struct Choosing {
        const RecoveryJob *job;
        const RecoveryItem *item;
        bool tightly;
        Resources size;
} Choosing;

static const VmSettings *settings_of(const RecoveryItem *item) {
        return item->vm->restart->settings;
}

static bool takes_part(const RecoveryItem *item) {
        return item->fate <= RECOVERY_FATE_RECOVERED && item->vm->running;
}

/* Returns a rule of `a` that it shares with `b`, a hard one if there is any; or NULL. */
static const AffinityRule *
shared_rule(const RecoveryItem *a, const RecoveryItem *b, bool apart, bool *ret_hard) {
        const AffinityRule *shared = NULL;

        *ret_hard = false;
        if (a == b || !takes_part(a) || !takes_part(b))
                return NULL;

        LIST_FOREACH(const AffinityRule, rule, settings_of(a)->affinity) {
                const AffinityRule *its =
                        rule->apart == apart ? affinity_find(settings_of(b)->affinity, rule->group, apart)
                                             : NULL;

                if (its && !*ret_hard) {
                        shared = rule;
                        *ret_hard = rule->hard || its->hard;
                }
        }
        return shared;
}

/* The selector knows the rules of the VMs that hosts have, and this those of the job's other VMs. Returns
 * how many soft rules the target would break, or INFINITY for a hard one. */
static double count_broken_rules(const Choosing *choosing, const char *target, Error *why) {
        double count = 0;

        LIST_FOREACH(const RecoveryItem, other, choosing->job->items) {
                bool hard, apart = streq(other->target, target);
                const AffinityRule *rule =
                        other->target ? shared_rule(choosing->item, other, apart, &hard) : NULL;

                if (rule && hard)
                        return error_set(why,
                                         INFINITY,
                                         "%s has %s=%s too, and goes to %s.",
                                         other->vm->name,
                                         apart ? "KeepApart" : "KeepWith",
                                         rule->group,
                                         other->target);
                count += rule != NULL;
        }
        return count;
}

static const TargetVerdict *refusal_by(const RecoveryItem *item, const char *host) {
        const TargetVerdict *verdict = g_hash_table_lookup(item->verdicts, host);

        return verdict && verdict->refusal != REFUSAL_NONE ? verdict : NULL;
}

static TargetScore
score(_unused_ Plan *plan, const Target *target, _unused_ const GPtrArray *vms, const void *data) {
        const Choosing *choosing = data;
        double left = resources_load(resources_sub(target->free, choosing->size), target->summary->room);

        if (refusal_by(choosing->item, target->name) ||
            text_has_word(choosing->job->dead_hosts, target->name))
                return (TargetScore){ { INFINITY } };
        return (TargetScore){ { count_broken_rules(choosing, target->name, NULL),
                                target->summary->halted,
                                choosing->tightly ? left : -left } };
}

/* The first VM of a group that is kept together needs room for all. */
static Resources room_needed(const RecoveryJob *job, const RecoveryItem *item) {
        Resources size = item->vm->running ? item->vm->restart->size : (Resources){ 0 };

        LIST_FOREACH(const RecoveryItem, other, job->items) {
                bool hard;

                if (!other->target && other->refusal == REFUSAL_NONE &&
                    shared_rule(item, other, false, &hard) && hard)
                        size = resources_add(size, other->vm->restart->size);
        }
        return size;
}

/* The refusal of a host that the rules allow says more than the rule that excludes another. */
static void explain_no_target(Plan *plan, const Choosing *choosing, RecoveryItem *item, Error *why) {
        bool quoted = false;

        item->refusal = REFUSAL_RULE;
        TARGET_FOREACH(target, plan) {
                const TargetVerdict *verdict = refusal_by(item, target->name);

                if (verdict && (!quoted || item->refusal == REFUSAL_NO_ROOM)) {
                        quoted = true;
                        item->refusal = refuse(
                                why, verdict->refusal, "%s refuses: %s", target->name, verdict->detail);
                } else if (!verdict && isempty(why->message) && target->eligibility == ELIGIBLE &&
                           target_fits(target, choosing->size))
                        (void) count_broken_rules(choosing, target->name, why);
        }
        if (isempty(why->message))
                item->refusal = refuse(why,
                                       REFUSAL_NO_ROOM,
                                       "No host that takes VMs has %s and %s free.",
                                       FORMAT_QUANTITY(choosing->size.vcpus, "vCPU"),
                                       FORMAT_SIZE(choosing->size.memory_bytes));
        set_string(&item->detail, why->message);
}

static void choose(Plan *plan, const RecoveryJob *job, RecoveryItem *item, bool tightly) {
        Choosing choosing = { job, item, tightly, room_needed(job, item) };
        Error why = { "" };
        g_autoptr(GPtrArray) hosts =
                plan_rank_for_new_vm(plan, choosing.size, settings_of(item), score, &choosing, &why);

        if (hosts->len == 0) {
                explain_no_target(plan, &choosing, item, &why);
                return;
        }

        _cleanup_free_ char *remark = restart_remark(item->vm);
        set_string(&item->target, hosts->pdata[0]);
        set_string(&item->detail, remark);
        TARGET_FOREACH(target, plan)
                if (item->vm->running && streq(target->name, item->target))
                        target->free = resources_sub(target->free, item->vm->restart->size);
}

static void unassign(RecoveryItem *item) {
        set_string(&item->target, NULL);
        item->refusal = REFUSAL_NONE;
}

/* Returns a new string with a character for each item, so that a better plan's sorts later. */
static char *assign_all(const Agent *agent, RecoveryJob *job, bool tightly) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        char *placed = new0(char, job->items->len + 1);

        LIST_FOREACH(RecoveryItem, item, job->items)
                if (item->fate == RECOVERY_FATE_PLANNED)
                        unassign(item);
        LIST_FOREACH(RecoveryItem, item, job->items) {
                if (item->fate == RECOVERY_FATE_PLANNED)
                        choose(plan, job, item, tightly);
                placed[item_index] = item->fate == RECOVERY_FATE_PLANNED && !item->target ? '0' : '1';
        }
        return placed;
}

/* VMs that all boot at once are better spread out. They are packed only if more of them fit that way. */
void recovery_plan_assign(const Agent *agent, RecoveryJob *job) {
        _cleanup_free_ char *spread = assign_all(agent, job, false);
        if (!strchr(spread, '0'))
                return;

        _cleanup_free_ char *packed = assign_all(agent, job, true);
        if (strcmp(packed, spread) <= 0)
                free(assign_all(agent, job, false));
}

void recovery_plan_reassign(const Agent *agent, const RecoveryJob *job, RecoveryItem *item) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);

        unassign(item);
        choose(plan, job, item, false);
}
