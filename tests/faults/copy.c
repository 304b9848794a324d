/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* QEMU processes. Whatever makes a copy execute goes through here, which is where the first promise is
 * checked. */

#include "tests/faults/world.h"

void copy_log(Copy *copy, LogLine line) {
        g_array_append_val(copy->log, line);
}

void copy_create(Node *node, size_t guest, CopyState state, uint64_t stamp) {
        Copy *copy = &node->copies[guest];

        copy->state = state;
        copy->stamp = stamp;
        copy->executing = copy->booted = copy->original = copy->inactive_disks = copy->rebooting = false;
        copy->epoch = node->world->guests[guest].epoch;
        copy->migrated_bytes = 0;
        copy->process = ++node->world->serial;
        copy_log(copy, (LogLine){ .start = true });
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
        if (!world->meddling && !world->restoring && !world->autostarting &&
            !resources_fit(running, world->settings->room))
                world_violation(world, "%s runs more than it has room for.", node->name);

        copy->state = COPY_RUNNING;
        copy->executing = copy->booted = true;
        copy->epoch = ++guest->epoch;
        copy->inactive_disks = guest->harmed = guest->paused = guest->pause_unseen = false;
        node_notify(node);
}

void copy_end(Node *node, size_t guest, StopCause cause) {
        static const Ending endings[] = {
                [STOP_UNKNOWN] = ENDING_INTERRUPTED, [STOP_CRASHED] = ENDING_EXITED,
                [STOP_SHUTDOWN] = ENDING_EXITED,     [STOP_DESTROYED] = ENDING_EXITED,
                [STOP_SAVED] = ENDING_SAVED,         [STOP_MIGRATED] = ENDING_MIGRATED,
        };
        Copy *copy = &node->copies[guest];

        world_trace(node->world,
                    "%s: %s ends, %s",
                    node->name,
                    node->world->guests[guest].id,
                    name_of(&stop_cause_names, (int) cause));
        copy->state = COPY_ABSENT;
        copy->executing = copy->original = false;
        copy->stamp = 0;
        copy->job = NULL;
        copy->stop = cause;
        copy->ending = endings[cause];
        copy->ended_usec = node->world->now_usec;
        copy_log(copy, (LogLine){ .stop = cause });
        node_notify(node);
}

void copy_kill(Node *node, size_t index, StopCause cause) {
        Copy *copy = &node->copies[index];
        Guest *guest = &node->world->guests[index];

        if (!copy_active(copy))
                return;
        if (copy->state != COPY_ARRIVING && (!copy->booted || copy->epoch == guest->epoch))
                guest->harmed = true;
        copy->waiting = NULL;
        copy_end(node, index, cause);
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
