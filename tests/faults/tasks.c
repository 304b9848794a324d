/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* libvirt's side of each task but the transfer, as policy/records/task.h describes it. A call may be late,
 * may fail without effect, and may report a failure although it had one. */

#include "base/alloc.h"
#include "tests/faults/world.h"

#define LIBVIRT_DOWN "Cannot recv data"
#define DISK_FULL "No space left on device"

static TaskResult failure(const char *error) {
        return (TaskResult){ .error = (char *) error };
}

void tasks_finish(Node *node, uint64_t agent_run, const Task *task, TaskResult partial) {
        World *world = node->world;
        size_t index = world_guest(world, task->vm_id);
        TaskResult *result = record_new(&task_result_schema);

        if (!partial.error && world_mishap(world, 0.01))
                partial = failure("Timed out during operation");
        *result = (TaskResult){ task->kind,
                                task->move_id,
                                xstrdup(task->vm_id),
                                xstrdup(partial.error),
                                .log_bytes = node->copies[index].log->len,
                                .outdated = partial.outdated,
                                .acted = partial.acted };

        if (task->kind == TASK_OBSERVE_PEER) {
                const Node *peer = world_node(world, task->peer);

                if (!node->cut[peer - world->nodes] && !peer->cut[node - world->nodes])
                        result->copy = observe_peer(peer, task);
        } else if (task->move_id != 0 && !world_mishap(world, 0.01))
                result->copy = observe_copy(node, task, &result->edited);
        if (task->kind == TASK_INSPECT && !result->error)
                result->manifest = observe_manifest(node, index);
        node_answer(node, agent_run, result);
}

static bool edits_are_known(const Task *task, const VmManifest *edited) {
        return edited && task->edited ? parcels_equal(edited, task->edited) : edited == task->edited;
}

static void loaded(_unused_ World *world, const Item *item) {
        Copy *copy = &item->node->copies[item->guest];
        const Task *task = item->record;
        bool alive = copy->state == COPY_ARRIVING && copy->stamp == task->move_id;
        Mark *mark = &copy->marks[task->incoming];

        if (alive)
                copy->state = COPY_PAUSED;
        bool goes_on =
                item->node->agent && item->node->agent_run == item->number && mark->move_id == task->move_id;
        mark->loaded |= goes_on && alive;
        if (goes_on && task->incoming && alive && task->manifest->persistent && !copy->definition.exists &&
            !mark->was_defined) {
                copy->definition.exists = mark->was_defined = true;
                copy->definition.arrival = task->move_id;
        }
        tasks_finish(item->node, item->number, task, failure(alive ? NULL : "QEMU exited"));
}

/* Returns why it fails, or "" if there is nothing to do, or NULL if a copy can be made. */
static const char *check_load(Node *node, size_t index, const Task *task) {
        _cleanup_record_ VmManifest *edited = NULL;
        Observation seen = observe_copy(node, task, &edited);
        Copy *copy = &node->copies[index];
        Mark *mark = &copy->marks[task->incoming];

        if (seen.state != COPY_ABSENT || seen.superseded || seen.has_run ||
            (!task->incoming && seen.marked && !seen.retired && !edits_are_known(task, edited)))
                return "";
        if (node->disk_full)
                return DISK_FULL;
        *mark = (Mark){
                task->move_id, copy->log->len, .retired = seen.retired, .was_defined = seen.was_defined
        };

        if (task->mechanism != MECHANISM_SUSPEND)
                return NULL;
        if (seen.defined && copy->definition.name != definition_of(task->manifest).name)
                return "It is defined under another name.";
        return seen.image ? NULL : "No such file";
}

static void load(Node *node, size_t index, uint64_t agent_run, const Task *task) {
        World *world = node->world;
        Copy *copy = &node->copies[index];
        const char *error = check_load(node, index, task);

        if (error) {
                tasks_finish(node, agent_run, task, failure(isempty(error) ? NULL : error));
                return;
        }

        copy->marks[task->incoming].loading = true;
        copy_create(node, index, COPY_ARRIVING, task->move_id);
        if (!copy->definition.exists) {
                copy->definition = definition_of(task->manifest);
                copy->definition.exists = false;
        }
        if (task->mechanism == MECHANISM_SUSPEND) {
                copy->booted = true;
                copy->epoch = world->guests[index].image_epoch;
        }
        world_later(world,
                    world_between(world, 0, 2 * USEC_PER_SEC),
                    (Item){ loaded, node, .guest = index, .number = agent_run, .record = record_ref(task) });
}

static TaskResult resume(Node *node, size_t index, const Task *task) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];
        Mark *mark = &copy->marks[task->incoming];
        bool made = !copy->original && (task->incoming || task->mechanism != MECHANISM_LIVE);

        if (copy->stamp != task->move_id ||
            !(copy->state == COPY_PAUSED ? made : copy->state == COPY_FROZEN && !task->incoming))
                return failure(NULL);

        if (made && mark->move_id == task->move_id && !mark->has_run) {
                if (node->disk_full)
                        return failure(DISK_FULL);
                mark->has_run = true;
        }
        if (guest->paused && !guest->pause_unseen)
                world_violation(
                        node->world, "%s resumed %s, which the operator had paused.", node->name, guest->id);
        if (guest->stopped)
                world_violation(node->world,
                                "%s started %s, which the operator had stopped.",
                                node->name,
                                guest->id);
        copy_execute(node, index);
        return (TaskResult){ .acted = true };
}

static void remove_mark(Copy *copy, const Task *task) {
        if (copy->marks[task->incoming].move_id == task->move_id)
                copy->marks[task->incoming] = (Mark){ 0 };
}

static TaskResult adopt(Node *node, size_t index, const Task *task) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];
        Definition *definition = &copy->definition;

        if (copy->state == COPY_LEAVING || copy->state == COPY_ARRIVING)
                return failure("cannot acquire state change lock");
        if (task->active != copy_active(copy))
                return failure("It has just been stopped or started.");

        if (!definition->exists && task->define) {
                if (guest->deleted)
                        world_violation(
                                node->world, "%s defined %s, which was deleted.", node->name, guest->id);
                *definition = definition_of(task->edited && !task->incoming ? task->edited : task->manifest);
        }
        guest_excuse_edits(guest, !definition->exists && task->keep_definition);
        definition->autostart |= definition->exists && task->autostart;
        if (definition->arrival == task->move_id)
                definition->arrival = 0;
        if (copy->stamp == task->move_id && !(task->incoming && copy->original)) {
                if (task->incoming)
                        copy->marks[false] = (Mark){ 0 };
                copy->stamp = 0;
                copy->original = false;
        }
        if (task->active && guest->image_move_id == task->move_id)
                guest->image_move_id = 0;
        remove_mark(copy, task);
        node_notify(node);
        return failure(NULL);
}

static bool was_started_since(const Copy *copy, const Task *task) {
        for (uint64_t i = MAX(task->log_bytes, copy->log_rotated); i < copy->log->len; i++)
                if (g_array_index(copy->log, LogLine, i).start)
                        return true;
        return false;
}

static void destroy_waiting_copy(Node *node, size_t index, const Task *task) {
        const Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];
        Mark *mark = &copy->marks[task->incoming];

        if (copy->stamp != task->move_id || copy->executing ||
            (copy->state == COPY_LEAVING && !task->incoming) || copy->original == task->incoming ||
            (!task->incoming && (task->mechanism != MECHANISM_LIVE || was_started_since(copy, task))))
                return;

        if (copy->booted && copy->epoch == guest->epoch && !guest->harmed && !guest->confused &&
            !memory_held_elsewhere(node, index))
                world_violation(node->world, "%s destroyed the last copy of %s.", node->name, guest->id);
        mark->loaded |= mark->move_id == task->move_id && mark->loading;
        copy_end(node, index, STOP_DESTROYED);
}

static TaskResult discard(Node *node, size_t index, const Task *task) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];
        _cleanup_record_ VmManifest *edited = NULL;

        destroy_waiting_copy(node, index, task);

        Observation seen = observe_copy(node, task, &edited);
        bool live = task->mechanism == MECHANISM_LIVE;
        if (seen.state != COPY_ABSENT || (seen.superseded && !task->incoming))
                return failure(NULL);
        if (task->incoming ? !seen.defined || copy->definition.arrival != task->move_id ||
                                     seen.stop == STOP_SAVED || seen.stop == STOP_SHUTDOWN || seen.superseded
                           : !seen.marked || seen.retired)
                return failure(NULL);
        if (!task->incoming && !(live && !task->manifest->guarded && !seen.defined) &&
            !edits_are_known(task, edited))
                return failure(NULL);
        if (seen.defined && (copy->definition.has_snapshot || copy->saved))
                return failure("cannot undefine a domain that has snapshots or a saved image");

        guest_excuse_edits(guest,
                           task->incoming ? copy->definition.version != definition_of(task->manifest).version
                                          : task->keep_definition);
        copy->definition.exists = copy->definition.autostart = false;
        if (task->incoming)
                copy->marks[true].was_defined &= copy->marks[true].move_id != task->move_id;
        else
                copy->marks[false].retired = true;
        return failure(NULL);
}

static TaskResult edit(Node *node, size_t index, const Task *task) {
        Copy *copy = &node->copies[index];
        Definition *now = &copy->definition, offered = definition_of(task->manifest),
                   wanted = definition_of(task->edited);

        if (!now->exists && !copy_active(copy))
                return failure("The VM is not on this host.");
        if (copy->stamp != 0)
                return failure("The VM is being moved again.");

        offered.exists = task->manifest->persistent;
        wanted.exists = task->edited->persistent;
        bool changes = wanted.exists != offered.exists || wanted.version != offered.version;
        if (changes && (now->exists != wanted.exists || (now->exists && now->version != wanted.version))) {
                if (now->exists != offered.exists || now->version != offered.version ||
                    (!wanted.exists && !copy_active(copy)))
                        return failure("The VM has been edited on this host too.");
                now->exists = wanted.exists;
                now->version = wanted.version;
        }
        if (task->edited->autostart != task->manifest->autostart)
                now->autostart = now->exists && task->edited->autostart;
        node->world->tally.carried++;
        return failure(NULL);
}

static TaskResult perform(Node *node, size_t index, const Task *task) {
        Copy *copy = &node->copies[index];

        switch (task->kind) {
        case TASK_INSPECT:
                return failure(copy->state == COPY_RUNNING || copy->state == COPY_PAUSED
                                       ? NULL
                                       : "It isn't running.");
        case TASK_PROBE:
                return failure(copy_active(copy) || copy->definition.exists ? "It has that VM already."
                                                                            : NULL);
        case TASK_CANCEL:
                if (copy->stamp == task->move_id && task->mechanism != MECHANISM_RESTART)
                        transfer_cancel(copy);
                return failure(NULL);
        case TASK_RESUME:
                return resume(node, index, task);
        case TASK_ADOPT:
                return adopt(node, index, task);
        case TASK_DISCARD:
                return discard(node, index, task);
        case TASK_EDIT:
                return edit(node, index, task);
        default:
                return failure(NULL);
        }
}

static void run_task(World *world, const Item *item) {
        const Task *task = item->record;
        size_t index = world_guest(world, task->vm_id);
        Node *node = item->node;

        /* A dead agent's call has reached libvirt by the time that its successor's first one does. */
        if (node->agent_run != item->number)
                return;

        if (!node->libvirt_up || world_mishap(world, 0.01))
                tasks_finish(node, item->number, task, failure(LIBVIRT_DOWN));
        else if (task->kind == TASK_TRANSFER)
                transfer_start(node, item->number, task);
        else if (task->kind == TASK_LOAD)
                load(node, index, item->number, task);
        else
                tasks_finish(node, item->number, task, perform(node, index, task));
}

void tasks_submit(Node *node, const Task *task) {
        node->world->tally.handovers += task->kind == TASK_TRANSFER;
        world_later(node->world,
                    world_latency(node->world),
                    (Item){ run_task, node, .number = node->agent_run, .record = record_ref(task) });
}
