/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* libvirt's side of each task but the transfer, as policy/task.h describes it. A call may be late, may fail
 * without effect, and may report a failure although it had one. */

#include "base/alloc.h"
#include "tests/faults/world.h"

#define LIBVIRT_DOWN "Cannot recv data"

static Observation observe(const Node *node, const Task *task) {
        const World *world = node->world;
        size_t index = world_guest(world, task->vm_id);
        const Copy *copy = &node->copies[index];

        if (!node->libvirt_up)
                return (Observation){ COPY_UNKNOWN };
        return (Observation){
                .state = copy->state,
                .move_id = copy->stamp,
                .defined = copy->defined,
                .paused = copy->state == COPY_LEAVING && world->guests[index].paused,
                /* libvirt keeps no record of a transient VM. */
                .migrated = !copy_active(copy) && copy->ending == ENDING_MIGRATED &&
                            world->guests[index].persistent,
                .image = world->guests[index].image_move_id == task->move_id,
                .remaining_bytes = copy->state == COPY_LEAVING ? GIB : 0,
        };
}

static TaskResult *result_new(const Task *task, const char *error) {
        TaskResult *result = record_new(&task_result_schema);

        *result = (TaskResult){ task->kind, task->move_id, xstrdup(task->vm_id), xstrdup(error) };
        return result;
}

static Parcel *inspect(const Node *node, size_t index) {
        const Guest *guest = &node->world->guests[index];
        Parcel *parcel = record_new(&parcel_schema);

        *parcel = (Parcel){
                .vm_id = xstrdup(guest->id),
                .name = xstrdup(guest->id),
                .size = guest->size,
                .persistent = node->copies[index].defined,
                .autostart = node->copies[index].autostart,
                .paused = node->copies[index].state == COPY_PAUSED,
                .image_path = xstrdup("/saved/image"),
        };
        return parcel;
}

void tasks_finish(Node *node, uint64_t agent_run, const Task *task, const char *error) {
        World *world = node->world;
        if (!error && world_mishap(world, 0.01))
                error = "Timed out during operation";

        TaskResult *result = result_new(task, error);
        result->outdated = task->kind == TASK_TRANSFER && streq(error, NOT_RUNNING);
        if (task->kind == TASK_OBSERVE_PEER) {
                const Node *peer = world_node(world, task->peer);

                if (!node->cut[peer - world->nodes] && !peer->cut[node - world->nodes])
                        result->copy = observe(peer, task);
        } else if (!world_mishap(world, 0.01))
                result->copy = observe(node, task);
        if (task->kind == TASK_INSPECT && !error)
                result->parcel = inspect(node, world_guest(world, task->vm_id));
        node_answer(node, agent_run, result);
}

static void loaded(_unused_ World *world, const Item *item) {
        Copy *copy = &item->node->copies[item->guest];
        const Task *task = item->record;
        bool alive = copy->state == COPY_ARRIVING && copy->stamp == task->move_id;

        if (alive)
                copy->state = COPY_PAUSED;
        tasks_finish(item->node, item->number, task, alive ? NULL : "QEMU exited");
}

static void load(Node *node, size_t index, uint64_t agent_run, const Task *task) {
        World *world = node->world;
        const Guest *guest = &world->guests[index];
        Copy *copy = &node->copies[index];

        if (copy_active(copy) ||
            (task->mechanism == MECHANISM_SUSPEND && guest->image_move_id != task->move_id)) {
                tasks_finish(node, agent_run, task, copy_active(copy) ? NULL : "No such file");
                return;
        }

        copy_create(node, index, COPY_ARRIVING, task->move_id);
        copy->booted = task->mechanism == MECHANISM_SUSPEND;
        copy->epoch = guest->image_epoch;
        world_later(world,
                    world_between(world, 0, 2 * USEC_PER_SEC),
                    (Item){ loaded, node, .guest = index, .number = agent_run, .record = record_ref(task) });
}

static const char *adopt(Node *node, size_t index, const Task *task) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];

        if (copy->state == COPY_LEAVING || copy->state == COPY_ARRIVING)
                return "cannot acquire state change lock";

        if (task->remove_image && !copy_active(copy))
                return "It has just stopped.";

        copy->stamp = copy->defined_by = 0;
        copy->defined = copy->defined || task->parcel->persistent || task->keep_defined;
        copy->autostart = task->parcel->autostart;
        if (task->remove_image && guest->image_move_id == task->move_id)
                guest->image_move_id = 0;
        node_notify(node);
        return NULL;
}

static void discard(Node *node, size_t index, const Task *task) {
        const Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];

        if (copy_active(copy) && (copy->stamp != task->move_id || copy->executing))
                return;

        if (copy_active(copy)) {
                if (copy->booted && copy->epoch == guest->epoch && !guest->harmed &&
                    !memory_held_elsewhere(node, index))
                        world_violation(
                                node->world, "%s destroyed the last copy of %s.", node->name, guest->id);
                copy_end(node, index, ENDING_EXITED);
        }
        if (!task->incoming || copy->defined_by == task->move_id)
                copy->defined = copy->autostart = false;
}

static const char *perform(Node *node, size_t index, const Task *task) {
        Copy *copy = &node->copies[index];

        switch (task->kind) {
        case TASK_INSPECT:
                return copy->state == COPY_RUNNING || copy->state == COPY_PAUSED ? NULL
                                                                                 : "It isn't running.";
        case TASK_PROBE:
                return copy_active(copy) || copy->defined ? "It has that VM already." : NULL;
        case TASK_CANCEL:
                transfer_cancel(copy);
                return NULL;
        case TASK_RESUME:
                if (copy->stamp == task->move_id &&
                    (copy->state == COPY_PAUSED || copy->state == COPY_FROZEN)) {
                        if (node->world->guests[index].paused)
                                world_violation(node->world,
                                                "%s resumed %s, which the operator had paused.",
                                                node->name,
                                                task->vm_id);
                        copy_execute(node, index);
                }
                return NULL;
        case TASK_ADOPT:
                return adopt(node, index, task);
        case TASK_DISCARD:
                discard(node, index, task);
                return NULL;
        default:
                return NULL;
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
                tasks_finish(node, item->number, task, LIBVIRT_DOWN);
        else if (task->kind == TASK_TRANSFER)
                transfer_start(node, item->number, task);
        else if (task->kind == TASK_LOAD)
                load(node, index, item->number, task);
        else
                tasks_finish(node, item->number, task, perform(node, index, task));
}

void tasks_submit(Node *node, const Task *task) {
        if (task->kind == TASK_TRANSFER) {
                Copy *copy = &node->copies[world_guest(node->world, task->vm_id)];

                copy->watched = copy_active(copy);
                node->world->tally.handovers++;
        }
        world_later(node->world,
                    world_latency(node->world),
                    (Item){ run_task, node, .number = node->agent_run, .record = record_ref(task) });
}
