/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* QEMU processes. Whatever makes a copy execute goes through here, which is where the first promise is
 * checked. */

#include "tests/faults/world.h"

void copy_create(Node *node, size_t guest, CopyState state, uint64_t stamp) {
        Copy *copy = &node->copies[guest];

        copy->state = state;
        copy->stamp = stamp;
        copy->executing = copy->booted = false;
        copy->process = ++node->world->serial;
        node_notify(node);
}

void copy_execute(Node *node, size_t index) {
        World *world = node->world;
        Guest *guest = &world->guests[index];
        Copy *copy = &node->copies[index];
        Resources running = guest->size;

        world_trace(world, "%s: %s executes", node->name, guest->id);
        for (const Node *other = world->nodes; other < world->nodes + N_NODES; other++)
                if (other != node && other->copies[index].executing)
                        world_violation(
                                world, "%s executes on both %s and %s.", guest->id, other->name, node->name);
        if (copy->booted && copy->epoch != guest->epoch)
                world_violation(world, "%s was resumed on %s from stale memory.", guest->id, node->name);

        for (size_t other = 0; other < N_GUESTS; other++)
                if (other != index && node->copies[other].executing)
                        running = resources_add(running, world->guests[other].size);
        if (!resources_fit(running, world->settings->room))
                world_violation(world, "%s runs more than it has room for.", node->name);

        copy->state = COPY_RUNNING;
        copy->executing = copy->booted = true;
        copy->epoch = ++guest->epoch;
        guest->harmed = false;
        guest->ran_usec = world->now_usec;
}

static void process_ended(_unused_ World *world, const Item *item) {
        if (item->node->agent_run == item->number)
                (void) node_step(
                        item->node,
                        &(Event){ EVENT_VM_MIGRATED_OUT, item->node->world->guests[item->guest].id });
}

void copy_end(Node *node, size_t guest, Ending ending) {
        Copy *copy = &node->copies[guest];

        world_trace(node->world,
                    "%s: %s ends, %s",
                    node->name,
                    node->world->guests[guest].id,
                    name_of(&ending_names, (int) ending));
        copy->state = COPY_ABSENT;
        copy->executing = false;
        copy->stamp = 0;
        copy->job = NULL;
        copy->ending = ending;
        copy->ended_usec = node->world->now_usec;
        if (copy->watched)
                world_later(node->world,
                            100,
                            (Item){ process_ended, node, .guest = guest, .number = node->agent_run });
        copy->watched = false;
        node_notify(node);
}

void copy_kill(Node *node, size_t index, Ending ending) {
        const Copy *copy = &node->copies[index];
        Guest *guest = &node->world->guests[index];

        if (!copy_active(copy))
                return;
        if (copy->state != COPY_ARRIVING && (!copy->booted || copy->epoch == guest->epoch))
                guest->harmed = true;
        copy_end(node, index, ending);
}

bool memory_held_elsewhere(const Node *node, size_t index) {
        const World *world = node->world;
        const Guest *guest = &world->guests[index];

        for (const Node *other = world->nodes; other < world->nodes + N_NODES; other++) {
                const Copy *copy = &other->copies[index];

                if (other != node && copy_active(copy) && copy->booted && copy->epoch == guest->epoch)
                        return true;
        }
        return guest->image_move_id != 0 && guest->image_epoch == guest->epoch;
}
