/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Records what each move leaves behind, has it checked, and has it removed on request or when its time is
 * up.
 */

#include "policy/move/leftovers.h"

#include <errno.h>

#include "base/alloc.h"
#include "policy/move/handover.h"
#include "policy/rules/limits.h"

/* A check reads the XML of every VM and volume, and any local user may ask for one. */
#define CHECK_PAUSE_USEC USEC_PER_SEC
/* How soon one is repeated for a leftover that is overdue, or couldn't be looked at. */
#define RETRY_USEC (10 * USEC_PER_MINUTE)

struct Leftovers {
        GPtrArray *list;     /* Leftover. `remove` is set where the operator has asked, and isn't stored. */
        GPtrArray *checking; /* what the task under way was given, or NULL */
        bool check_wanted;
        usec_t checked_usec; /* when the last check began, or 0 */
};

Leftovers *leftovers_new(void) {
        return new0(Leftovers, 1);
}

void leftovers_free(Leftovers *leftovers) {
        list_clear(&leftovers->list);
        list_clear(&leftovers->checking);
        free(leftovers);
}

const GPtrArray *leftovers_list(const Agent *agent) {
        return agent->leftovers->list;
}

bool leftovers_are_pending(const Agent *agent) {
        const Leftovers *leftovers = agent->leftovers;

        return agent->host_up && (leftovers->checking || leftovers->check_wanted);
}

static Leftover *find(const GPtrArray *list, const char *name) {
        LIST_FOREACH(Leftover, leftover, list)
                if (streq(leftover->name, name))
                        return leftover;
        return NULL;
}

/* Replaces the record of the same name, or deletes it if `leftover` is LEFTOVER_GONE. */
static void put(Agent *agent, const Leftover *leftover) {
        Leftovers *leftovers = agent->leftovers;
        _cleanup_record_ Leftover *stored = record_copy(leftover);
        Leftover *old = find(leftovers->list, leftover->name);
        bool gone = leftover->state == LEFTOVER_GONE;

        stored->remove = false;
        if (!record_equal(old, stored))
                actions_store(agent->actions, TABLE_LEFTOVERS, stored->name, gone ? NULL : stored, false, 0);

        guint index;
        if (!old && !gone)
                list_append(&leftovers->list, record_copy(leftover));
        else if (old && gone)
                g_ptr_array_remove(leftovers->list, old);
        else if (old && g_ptr_array_find(leftovers->list, old, &index)) {
                leftovers->list->pdata[index] = record_copy(leftover);
                record_unref(old);
        }
}

void leftovers_restore(Agent *agent, const Leftover *stored) {
        list_append(&agent->leftovers->list, record_copy(stored));
        agent->leftovers->check_wanted = true;
}

/* --- What a move leaves behind --- */

static void note(Agent *agent, const Move *move, LeftoverKind kind, const char *name) {
        _cleanup_record_ Leftover *leftover = record_new(&leftover_schema);

        *leftover = (Leftover){ .name = xstrdup(name),
                                .kind = kind,
                                .vm_id = xstrdup(move->vm_id),
                                .vm_name = xstrdup(move->vm_name),
                                .peer = xstrdup(move->peer),
                                .left_usec = agent->now_usec,
                                .log_bytes = move->log_bytes };
        put(agent, leftover);
        /* The sooner the file is looked at, the less can have happened to it. */
        agent->leftovers->checked_usec = 0;
}

/* Only the target's own word that it has the VM makes the files here dispensable. */
void leftovers_move_ended(Agent *agent, const Move *move) {
        if (move->outcome != OUTCOME_MOVED || move->progress->target_state != TARGET_ARRIVED ||
            move_is_delegated(move))
                return;

        LIST_FOREACH(const Need, need, move->offer->manifest->needs)
                if (need_is_copied(need, move->offer->settings, move->estimate.mechanism))
                        note(agent, move, LEFTOVER_DISK, need->name);
                else if (need_kind(need) == NEED_NVRAM && facts_have(need->value, FACT_LOCAL) &&
                         move->progress->findings.own_nvram)
                        note(agent, move, LEFTOVER_UEFI, need->name);
                else if (need_kind(need) == NEED_TPM) {
                        _cleanup_free_ char *path = xasprintf(
                                TPM_DIRECTORY "/%s/%s",
                                move->vm_id,
                                streq(need->name, "1.2") ? "tpm1.2/tpm-00.permall" : "tpm2/tpm2-00.permall");

                        note(agent, move, LEFTOVER_TPM, path);
                }
}

/* Returns an open move, other than `except`, that involves the leftover's VM or names its file. */
static const Move *move_that_needs(const Agent *agent, const Leftover *leftover, const Move *except) {
        LIST_FOREACH(const Move, move, agent->moves) {
                if (move == except || !move_is_open(move) || move_is_trial(move))
                        continue;
                if (streq(move->vm_id, leftover->vm_id))
                        return move;
                if (move->offer && move->offer->manifest)
                        LIST_FOREACH(const Need, need, move->offer->manifest->needs)
                                if (!isempty(need->name) &&
                                    (streq(need->name, leftover->name) || streq(need->name, leftover->path)))
                                        return move;
        }
        return NULL;
}

/* The VMs of a drain may all want the same new base in the place of an old one. */
static bool is_wanted_otherwise(const Agent *agent, const Leftover *leftover, const Move *move) {
        const Need *wanted = needs_find(move->offer->manifest->needs, NEED_MEDIUM, leftover->name);

        if (!leftover_was_fetched(leftover) || !wanted)
                return move_that_needs(agent, leftover, move);

        LIST_FOREACH(const Move, other, agent->moves) {
                const Need *need =
                        move_is_open(other) && !move_is_trial(other) && other->offer &&
                                        other->offer->manifest
                                ? needs_find(other->offer->manifest->needs, NEED_MEDIUM, leftover->name)
                                : NULL;

                if (need && !facts_prove_same(need->value, wanted->value))
                        return true;
        }
        return false;
}

GPtrArray *leftovers_for_move(const Agent *agent, const Move *move) {
        GPtrArray *list = NULL;

        if (move->offer->settings->copy_disks)
                LIST_FOREACH(const Leftover, leftover, agent->leftovers->list)
                        if ((leftover->kind == LEFTOVER_DISK || leftover_was_fetched(leftover)) &&
                            (move_is_trial(move) || !is_wanted_otherwise(agent, leftover, move)))
                                list_append(&list, record_ref(leftover));
        return list;
}

/* --- Checking and removing --- */

void leftovers_request_check(Agent *agent) {
        agent->leftovers->check_wanted |= list_length(agent->leftovers->list) > 0;
}

int leftovers_request_removal(Agent *agent, const char *vm, Error *error) {
        const GPtrArray *list = agent->leftovers->list;
        bool found = false;

        if (agent->store_error || !agent->host_up) {
                (void) limits_check_host(agent, error);
                return -EPERM;
        }
        for (size_t i = 0; i < list_length(list); i++) {
                _cleanup_record_ Leftover *leftover = record_copy(list->pdata[i]);

                if (leftover->kind == LEFTOVER_BASE)
                        continue;
                if (vm && !vm_is_called(leftover->vm_name, leftover->vm_id, vm))
                        continue;
                leftover->remove = found = true;
                record_assign(&list->pdata[i], leftover);
        }
        if (vm && !found)
                return error_set(error, -ENOENT, "This host has no leftovers of %s.", vm);

        agent->leftovers->check_wanted |= found;
        agent->leftovers->checked_usec = 0;
        return 0;
}

void leftovers_note_orphan(Agent *agent, const char *name) {
        _cleanup_record_ Leftover *leftover = record_copy(find(agent->leftovers->list, name));

        if (!leftover || !leftover->carried || agent->store_error)
                return;

        leftover->orphaned = leftover->remove = true;
        put(agent, leftover);
        agent->leftovers->check_wanted = true;
        agent->leftovers->checked_usec = 0;
}

/* Returns when KeepLeftovers= ends. While the host that the VM went to is silent, the leftover may be all
 * that is left of its disk. */
static usec_t expiry_of(const Agent *agent, const Leftover *leftover) {
        const Peer *peer = agent_peer(agent, leftover->peer);

        if (!peer || !peer->up || leftover->kind == LEFTOVER_BASE || agent->store_error ||
            leftover->state == LEFTOVER_CHANGED)
                return USEC_INFINITY;
        /* It may hold passwords, and can be copied again. */
        if (leftover->carried)
                return usec_add(leftover->left_usec, RETRY_USEC);
        /* One that is in use is looked at again only after a while. */
        return usec_add(
                leftover->left_usec,
                MAX(agent->settings->keep_leftovers_usec, leftover_is_listed(leftover) ? 0 : RETRY_USEC));
}

/* Returns when the leftover is next looked at, if nobody asks. */
static usec_t due_usec_of(const Agent *agent, const Leftover *leftover) {
        usec_t checked_usec = agent->leftovers->checked_usec;
        usec_t due_usec = leftover->state == LEFTOVER_UNKNOWN ? 0 : expiry_of(agent, leftover);
        bool was_tried = checked_usec > 0 && due_usec <= checked_usec && leftover->state != LEFTOVER_UNUSED;

        return was_tried ? checked_usec + RETRY_USEC : due_usec;
}

static usec_t next_check_usec(const Agent *agent) {
        const Leftovers *leftovers = agent->leftovers;
        usec_t next_usec = leftovers->check_wanted ? 0 : USEC_INFINITY;

        LIST_FOREACH(const Leftover, leftover, leftovers->list)
                next_usec = MIN(next_usec, due_usec_of(agent, leftover));
        return leftovers->checked_usec > 0 ? MAX(next_usec, leftovers->checked_usec + CHECK_PAUSE_USEC)
                                           : next_usec;
}

static void start_check(Agent *agent) {
        Leftovers *leftovers = agent->leftovers;
        _cleanup_record_ Task *task = record_new(&task_schema);

        for (size_t i = 0; i < list_length(leftovers->list); i++) {
                _cleanup_record_ Leftover *leftover = record_copy(leftovers->list->pdata[i]);
                const Move *move = move_that_needs(agent, leftover, NULL);

                if (!leftovers->check_wanted && leftover->state != LEFTOVER_UNKNOWN &&
                    expiry_of(agent, leftover) > agent->now_usec)
                        continue;
                if (!move) {
                        Leftover *asked = record_copy(leftover);

                        asked->remove |= leftover_is_listed(leftover) &&
                                         expiry_of(agent, leftover) <= agent->now_usec;
                        list_append(&task->leftovers, asked);
                } else if (leftover->state != LEFTOVER_CHANGED) {
                        leftover->state = LEFTOVER_IN_USE;
                        set_string(&leftover->detail, "An open move needs it.");
                }
                leftover->remove = false;
                record_assign(&leftovers->list->pdata[i], leftover);
        }

        leftovers->check_wanted = false;
        leftovers->checked_usec = agent->now_usec;
        if (!task->leftovers)
                return;
        task->kind = TASK_CHECK_LEFTOVERS;
        leftovers->checking = list_copy(task->leftovers);
        actions_task(agent->actions, task);
}

/* A restart would take such a move up again, so what it has left isn't touched yet. */
static bool a_move_is_ending(const Agent *agent) {
        LIST_FOREACH(const Move, move, agent->moves)
                if (move->state == MOVE_DONE && move_is_open(move) && !move->progress->write_error)
                        return true;
        return false;
}

usec_t leftovers_run(Agent *agent) {
        const Leftovers *leftovers = agent->leftovers;

        if (list_length(leftovers->list) == 0 || !agent->host_up || leftovers->checking ||
            a_move_is_ending(agent))
                return USEC_INFINITY;
        usec_t next_usec = next_check_usec(agent);
        if (next_usec <= agent->now_usec) {
                start_check(agent);
                next_usec = leftovers->checking ? USEC_INFINITY : next_check_usec(agent);
        }
        return MAX(next_usec, agent->now_usec + CHECK_PAUSE_USEC);
}

/* A VM may have come and gone since the task began, and its new leftover has the same name. */
static void update(Agent *agent, const Leftover *seen) {
        const Leftover *recorded = find(agent->leftovers->list, seen->name);

        if (!recorded || recorded->log_bytes != seen->log_bytes || !streq(recorded->vm_id, seen->vm_id))
                return;

        _cleanup_record_ Leftover *leftover = record_copy(seen);
        /* A fetched file's time runs from when it was last seen in use. */
        leftover->left_usec = leftover_was_fetched(seen) && seen->state == LEFTOVER_IN_USE
                                      ? agent->now_usec
                                      : recorded->left_usec;
        leftover->remove = recorded->remove;
        leftover->orphaned = recorded->orphaned;
        if (!isempty(recorded->version))
                set_string(&leftover->version, recorded->version);
        put(agent, leftover);
}

void leftovers_task_done(Agent *agent, const TaskResult *result) {
        Leftovers *leftovers = agent->leftovers;

        LIST_FOREACH(const Leftover, seen, result->leftovers) {
                bool is_new = leftover_was_fetched(seen) && seen->left_usec == 0;

                if (is_new)
                        put(agent, seen);
                update(agent, seen);
        }
        if (result->kind != TASK_CHECK_LEFTOVERS)
                return;

        LIST_FOREACH(const Leftover, asked, leftovers->checking)
                if (!isempty(result->error) && !find(result->leftovers, asked->name)) {
                        _cleanup_record_ Leftover *unknown =
                                leftover_judge(asked, &(LeftoverFacts){ .error = result->error });

                        update(agent, unknown);
                }
        list_clear(&leftovers->checking);
}
