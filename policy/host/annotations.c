/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Stores the costs, holds and other notes on this host's VMs, and packs them for a move. */

#include "policy/host/annotations.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/records/homes.h"

#define REWRITE_USEC (5 * USEC_PER_SEC)
/* After a cancel, long enough to pin the VM or to mend what was wrong. */
#define LEFT_ALONE_USEC (10 * USEC_PER_MINUTE)
/* No host has a longer name. */
#define HOME_BYTES_MAX 255

void annotations_entry_free(void *pointer) {
        AnnotationsEntry *entry = pointer;

        record_unref(entry->annotations);
        free(entry->error);
        free(entry);
}

AnnotationsEntry *annotations_entry(const Agent *agent, const char *vm_id) {
        return g_hash_table_lookup(agent->annotations_by_id, strempty(vm_id));
}

const VmAnnotations *annotations_of(const Agent *agent, const char *vm_id) {
        static const VmAnnotations empty = { 0 };
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id);

        return entry ? entry->annotations : &empty;
}

VmAnnotations *annotations_edit(const Agent *agent, const char *vm_id) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id);
        const Vm *vm = agent_vm(agent, vm_id);
        VmAnnotations *annotations =
                entry ? record_copy(entry->annotations) : record_new(&annotations_schema);

        set_string(&annotations->vm_id, vm_id);
        if (vm) {
                set_string(&annotations->name, vm->life.name);
                annotations->size = vm->life.size;
        }
        return annotations;
}

static AnnotationsEntry *keep(Agent *agent, VmAnnotations *annotations) {
        AnnotationsEntry *entry = annotations_entry(agent, annotations->vm_id);

        if (!entry) {
                entry = new0(AnnotationsEntry, 1);
                g_ptr_array_add(agent->annotations, entry);
                g_hash_table_insert(agent->annotations_by_id, xstrdup(strempty(annotations->vm_id)), entry);
        } else if (entry->annotations->suspend_state != annotations->suspend_state) {
                entry->answered = entry->starting = false;
                entry->retry_usec = 0;
        }
        record_unref(entry->annotations);
        entry->annotations = annotations;
        return entry;
}

/* Only suspending or starting a VM waits for the write. */
static void write_entry(Agent *agent, AnnotationsEntry *entry) {
        entry->durable = entry->annotations->suspend_state == SUSPEND_NONE;
        entry->token = entry->durable ? 0 : ++agent->last_token;
        actions_store(agent->actions,
                      TABLE_ANNOTATIONS,
                      entry->annotations->vm_id,
                      entry->annotations,
                      false,
                      entry->token);
}

void annotations_put(Agent *agent, VmAnnotations *annotations) {
        write_entry(agent, keep(agent, annotations));
        agent_wake_reasons(agent);
        if (agent_vm(agent, annotations->vm_id))
                actions_announce(agent->actions, TOPIC_VM, annotations->vm_id, NULL);
}

void annotations_restore(Agent *agent, const VmAnnotations *annotations) {
        if (!isempty(annotations->vm_id))
                keep(agent, record_ref(annotations))->durable = true;
}

void annotations_stored(Agent *agent, uint64_t token, const char *error) {
        LIST_FOREACH(AnnotationsEntry, entry, agent->annotations)
                if (token != 0 && entry->token == token) {
                        entry->token = 0;
                        entry->durable = !error;
                        if (error) {
                                set_string(&entry->error, error);
                                entry->retry_usec = agent->now_usec + REWRITE_USEC;
                        }
                        agent_wake_reasons(agent);
                }
}

/* The copy has every cost that holds now, but for the one called `except`. */
static GPtrArray *current_costs(const Agent *agent, const VmAnnotations *annotations, const char *except) {
        GPtrArray *costs = NULL;

        LIST_FOREACH(const Cost, cost, annotations->costs)
                if (cost->expires_usec > agent->now_usec && !streq(cost->name, except))
                        list_append(&costs, record_ref(cost));
        return costs;
}

static void replace_costs(Agent *agent, const char *vm_id, GPtrArray *costs) {
        VmAnnotations *annotations = annotations_edit(agent, vm_id);

        list_clear(&annotations->costs);
        annotations->costs = costs;
        annotations_put(agent, annotations);
        agent_request_review(agent, TRIGGER_VM_CHANGED, annotations->name);
}

static usec_t first_expiry_usec(const VmAnnotations *annotations) {
        usec_t first_usec = USEC_INFINITY;

        LIST_FOREACH(const Cost, cost, annotations->costs)
                first_usec = MIN(first_usec, cost->expires_usec);
        return first_usec;
}

static bool is_wanted(const Agent *agent, const VmAnnotations *annotations) {
        if (!agent->host_up || annotations->suspend_state != SUSPEND_NONE ||
            agent_vm(agent, annotations->vm_id) || agent_dormant(agent, annotations->vm_id) ||
            agent_open_move(agent, annotations->vm_id))
                return true;

        LIST_FOREACH(const Life, life, agent->stopped)
                if (streq(life->vm_id, annotations->vm_id))
                        return true;
        return false;
}

usec_t annotations_run(Agent *agent) {
        usec_t wake_usec = USEC_INFINITY;

        for (guint i = agent->annotations->len; i-- > 0;) {
                AnnotationsEntry *entry = agent->annotations->pdata[i];

                if (!is_wanted(agent, entry->annotations) && !entry->busy) {
                        actions_store(agent->actions,
                                      TABLE_ANNOTATIONS,
                                      entry->annotations->vm_id,
                                      NULL,
                                      false,
                                      0);
                        g_hash_table_remove(agent->annotations_by_id, strempty(entry->annotations->vm_id));
                        g_ptr_array_remove_index(agent->annotations, i);
                        continue;
                }

                if (first_expiry_usec(entry->annotations) <= agent->now_usec)
                        replace_costs(agent,
                                      entry->annotations->vm_id,
                                      current_costs(agent, entry->annotations, NULL));
                wake_usec = MIN(wake_usec, first_expiry_usec(entry->annotations));

                if (!entry->durable && entry->token == 0 && entry->retry_usec <= agent->now_usec)
                        write_entry(agent, entry);
                else if (!entry->durable && entry->token == 0)
                        wake_usec = MIN(wake_usec, entry->retry_usec);
        }
        return wake_usec;
}

static Cost *cost_new(const char *name, usec_t amount_usec, usec_t expires_usec) {
        Cost *cost = record_new(&cost_schema);

        *cost = (Cost){ xstrdup(name),
                        amount_usec == COST_HOLD ? COST_HOLD : MIN(amount_usec, COST_MAX_USEC),
                        expires_usec };
        return cost;
}

static bool is_cost_name(const char *name) {
        return !isempty(name) && strlen(name) <= COST_NAME_MAX;
}

VmAnnotations *annotations_pack(const Agent *agent, const char *vm_id) {
        VmAnnotations *packed = annotations_edit(agent, vm_id);
        _cleanup_list_ GPtrArray *costs = TAKE_PTR(packed->costs);

        packed->disturbed_usec = usec_sub(agent->now_usec, packed->disturbed_usec);
        LIST_FOREACH(const Cost, cost, costs)
                list_append(&packed->costs,
                            cost_new(cost->name,
                                     cost->amount_usec,
                                     cost->expires_usec == USEC_INFINITY
                                             ? USEC_INFINITY
                                             : usec_sub(cost->expires_usec, agent->now_usec)));
        return packed;
}

VmAnnotations *annotations_unpack(const Agent *agent, const VmAnnotations *packed) {
        VmAnnotations *annotations = record_copy(packed);

        /* The move names the VM. */
        set_string(&annotations->vm_id, NULL);
        set_string(&annotations->name, NULL);
        annotations->autostart = annotations->transient = false;
        annotations->cancelled_usec = 0;
        if (strlen(strempty(annotations->home)) > HOME_BYTES_MAX)
                set_string(&annotations->home, NULL);
        if (strlen(strempty(annotations->earlier_homes)) > EARLIER_HOMES_BYTES_MAX)
                set_string(&annotations->earlier_homes, NULL);
        list_clear(&annotations->costs);
        annotations->disturbed_usec = usec_sub(agent->now_usec, packed->disturbed_usec);
        LIST_FOREACH(const Cost, cost, packed->costs)
                if (cost && is_cost_name(cost->name) && list_length(annotations->costs) < COSTS_PER_VM_MAX)
                        list_append(&annotations->costs,
                                    cost_new(cost->name,
                                             cost->amount_usec,
                                             usec_add(agent->now_usec, cost->expires_usec)));
        return annotations;
}

void annotations_arrived(Agent *agent, const Move *move) {
        VmAnnotations *annotations =
                move->annotations ? record_copy(move->annotations) : record_new(&annotations_schema);

        set_string(&annotations->vm_id, move->vm_id);
        set_string(&annotations->name, move->vm_name);
        annotations->size = move->offer->manifest->size;
        annotations->disturbances += annotations->disturbances < UINT32_MAX;
        annotations->disturbed_usec = agent->now_usec;
        bool stops = annotations->suspend_state == SUSPEND_STARTED_PAUSED &&
                     !reason_info(move->reason)->starts_vm;
        annotations->suspend_state = stops ? SUSPEND_STOPPING : SUSPEND_NONE;
        annotations->preempted &= stops;
        annotations->saved = annotations->saved && stops;
        homes_note_arrival(annotations, reason_info(move->reason)->home, move->peer, agent->name);
        annotations_put(agent, annotations);
        annotations_entry(agent, move->vm_id)->saved_again = false;
}

Outcome annotations_arrival_outcome(const Agent *agent, const char *vm_id, Error *why) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id);
        const DormantVm *dormant = agent_dormant(agent, vm_id);
        const Vm *vm = agent_vm(agent, vm_id);

        why->message[0] = 0;
        if (!entry || !entry->annotations->saved || (dormant && dormant->saved) || entry->saved_again ||
            (vm && !vm->info->paused))
                return OUTCOME_MOVED;
        if (entry->annotations->suspend_state == SUSPEND_STOPPING)
                return OUTCOME_PENDING;
        if (vm)
                return error_set(why,
                                 OUTCOME_MOVED,
                                 "It could not be saved again, and is paused on %s with all its memory. %s",
                                 agent->name,
                                 strempty(entry->error));
        return error_set(why,
                         OUTCOME_STOPPED,
                         "It stopped on %s before it was saved again, and its memory is lost. %s",
                         agent->name,
                         strempty(entry->error));
}

int annotations_set_cost(Agent *agent,
                         const char *vm_id,
                         const char *name,
                         usec_t amount_usec,
                         usec_t for_usec,
                         Error *error) {
        const VmAnnotations *annotations = annotations_of(agent, vm_id);
        const Vm *vm = agent_vm(agent, vm_id);
        const char *vm_name = vm ? vm->life.name : agent_dormant(agent, vm_id)->name;
        bool leaving = vm && vm->move && !vm->move->incoming && vm->move->state != MOVE_DONE;

        if (!is_cost_name(name))
                return error_set(
                        error, -EINVAL, "The name of a cost has from 1 to %d bytes.", COST_NAME_MAX);
        if (amount_usec == COST_HOLD && leaving && vm->move->started_usec > 0)
                return error_set(error, -EBUSY, "%s is being moved to %s.", vm_name, vm->move->peer);
        if (amount_usec == COST_HOLD &&
            (annotations->suspend_state == SUSPEND_STOPPING || annotations_being_put_away(agent, vm_id)))
                return error_set(error, -EBUSY, "%s is being suspended.", vm_name);
        if (amount_usec == COST_HOLD &&
            (annotations->suspend_state == SUSPEND_STARTED_PAUSED || (!vm && agent_open_move(agent, vm_id))))
                return error_set(error, -EBUSY, "%s is being moved.", vm_name);

        _cleanup_list_ GPtrArray *costs = current_costs(agent, annotations, name);
        if (amount_usec > 0 && list_length(costs) >= COSTS_PER_VM_MAX)
                return error_set(error,
                                 -EINVAL,
                                 "%s has %d costs, which is the limit; remove one by setting it to 0.",
                                 vm_name,
                                 COSTS_PER_VM_MAX);
        if (amount_usec > 0)
                list_append(&costs,
                            cost_new(name,
                                     amount_usec,
                                     for_usec > 0 ? usec_add(agent->now_usec, for_usec) : USEC_INFINITY));
        if (amount_usec == COST_HOLD && leaving)
                agent_notify(agent,
                             (Notice){ NOTICE_CANCEL_MOVE,
                                       .move = vm->move,
                                       .detail = "The operator holds the VM." });

        replace_costs(agent, vm_id, TAKE_PTR(costs));
        return 0;
}

bool annotations_being_started(const Agent *agent, const char *vm_id) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id);

        return entry && entry->starting;
}

bool annotations_being_put_away(const Agent *agent, const char *vm_id) {
        const AnnotationsEntry *entry = annotations_entry(agent, vm_id);

        return entry && entry->annotations->suspend_state == SUSPEND_PUTTING_AWAY &&
               (entry->busy || !entry->error);
}

Refusal annotations_check_cancelled(const Agent *agent, const char *vm_id, Error *why) {
        usec_t cancelled_usec = annotations_of(agent, vm_id)->cancelled_usec;

        if (cancelled_usec == 0 || agent->now_usec >= usec_add(cancelled_usec, LEFT_ALONE_USEC))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_RULE,
                      "The operator cancelled its move, so it is left alone for another %s, or until "
                      "\"larsctl move\" or \"larsctl drain\".",
                      FORMAT_DURATION(usec_add(cancelled_usec, LEFT_ALONE_USEC) - agent->now_usec));
}

Refusal annotations_check_leave(const Agent *agent, const char *vm_id, Reason reason, Error *why) {
        SuspendState state = annotations_of(agent, vm_id)->suspend_state;
        const ReasonInfo *info = reason_info(reason);

        if (annotations_being_started(agent, vm_id))
                return info->starts_vm ? REFUSAL_NONE : refuse(why, REFUSAL_BUSY, "It is being started.");
        if (state == SUSPEND_STOPPING || (state == SUSPEND_STARTED_PAUSED && !info->evacuates))
                return refuse(why, REFUSAL_BUSY, "It is being put to sleep.");
        if (state == SUSPEND_BRINGING_BACK || annotations_being_put_away(agent, vm_id))
                return refuse(why, REFUSAL_BUSY, "A drain is putting it away, or bringing it back.");

        /* A cancel doesn't bind the next drain, so a drain's plan asks for itself. */
        return info->ignores_pause || info->evacuates ? REFUSAL_NONE
                                                      : annotations_check_cancelled(agent, vm_id, why);
}

const Cost *annotations_hold(const Agent *agent, const char *vm_id) {
        const VmAnnotations *annotations = annotations_of(agent, vm_id);

        LIST_FOREACH(const Cost, cost, annotations->costs)
                if (cost->amount_usec == COST_HOLD && cost->expires_usec > agent->now_usec)
                        return cost;
        return NULL;
}

double annotations_charge_seconds(const Agent *agent, const Vm *vm) {
        const VmAnnotations *annotations = annotations_of(agent, vm->life.vm_id);
        double seconds = vm->settings->priority * usec_to_seconds(agent->settings->migration_cost_usec);

        LIST_FOREACH(const Cost, cost, annotations->costs)
                if (cost->amount_usec != COST_HOLD && cost->expires_usec > agent->now_usec)
                        seconds += usec_to_seconds(cost->amount_usec);
        return seconds;
}
