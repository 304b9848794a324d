/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* People and tools that use libvirt while larsd does. They act on any host at any moment, and know nothing
 * of moves. They only don't start a VM that runs elsewhere, which would be a second copy of their own
 * making. Each deed notes in the Guest what it asks for, and the promises then hold larsd to that. */

#include "tests/faults/world.h"

struct Deed {
        const char *name;
        void (*act)(Node *node, size_t index);
        bool waits; /* for libvirt's job on the VM, such as a migration */
};

bool guest_is_in_a_move(const World *world, size_t index) {
        for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                if (!node->agent)
                        return true;
                LIST_FOREACH(const Move, move, node->agent->moves)
                        if (move->state != MOVE_DONE && streq(move->vm_id, world->guests[index].id))
                                return true;
        }
        return false;
}

/* A copy that a move has made, and that hasn't become the VM yet. */
static bool is_half_made(const Copy *copy) {
        return copy->state == COPY_ARRIVING || (copy->stamp != 0 && !copy->original && !copy->executing) ||
               (copy->definition.exists && copy->definition.arrival != 0 && !copy->executing);
}

static bool is_known_elsewhere(const Node *node, size_t index) {
        for (const Node *other = node->world->nodes; other < node->world->nodes + N_NODES; other++)
                if (other != node &&
                    (other->copies[index].definition.exists ||
                     (copy_active(&other->copies[index]) && !is_half_made(&other->copies[index]))))
                        return true;
        return false;
}

/* What is done to a half-made copy, or to a definition that a migration has left, asks nothing of the VM. */
static bool speaks_for_the_vm(Node *node, size_t index) {
        const Copy *copy = &node->copies[index];
        bool speaks = !is_half_made(copy) && (copy_active(copy) || !is_known_elsewhere(node, index));

        node->world->guests[index].confused |= !speaks;
        return speaks;
}

/* The source has let go of the VM, so a person sees no other copy than this one, half-made or not. */
static bool is_all_that_is_left(const Node *node, size_t index) {
        const Copy *copy = &node->copies[index];

        for (const Node *other = node->world->nodes; other < node->world->nodes + N_NODES; other++)
                if (other != node && other->copies[index].marks[false].move_id == copy->stamp &&
                    other->copies[index].marks[false].retired)
                        return copy->state == COPY_PAUSED && !is_known_elsewhere(node, index);
        return false;
}

static void stop(Node *node, size_t index, StopCause cause) {
        Guest *guest = &node->world->guests[index];
        const Copy *copy = &node->copies[index];

        if (!copy_active(copy))
                return;

        /* A shutdown is what a restart asks for too. */
        if ((speaks_for_the_vm(node, index) || is_all_that_is_left(node, index)) && cause != STOP_CRASHED &&
            !(cause == STOP_SHUTDOWN && guest->mechanism == MECHANISM_RESTART && copy->original))
                guest->stopped = true;
        copy_kill(node, index, cause);
        guest->deleted = guest->stopped && !guest->persistent && !guest->confused &&
                         !copy->definition.exists && cause == STOP_DESTROYED;
}

static void destroy(Node *node, size_t index) {
        stop(node, index, STOP_DESTROYED);
}

static void shut_down(Node *node, size_t index) {
        if (node->copies[index].executing)
                stop(node, index, STOP_SHUTDOWN);
}

static void undefine(Node *node, size_t index) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];

        if (!copy->definition.exists || copy->saved)
                return;

        bool left_over = copy->ending == ENDING_MIGRATED && memory_held_elsewhere(node, index);
        if (speaks_for_the_vm(node, index) && !copy_active(copy) && !left_over)
                guest->stopped = guest->deleted = true;
        guest->confused |= copy->marks[false].move_id != 0 || copy->stamp != 0;
        guest->persistent = guest->autostart = false;
        copy->definition.exists = copy->definition.autostart = copy->definition.has_snapshot = false;
}

static void delete (Node *node, size_t index) {
        destroy(node, index);
        undefine(node, index);
}

void operator_start(Node *node, size_t index) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];

        copy_create(node, index, COPY_PAUSED, 0);
        copy->saved = guest->stopped = guest->deleted = false;
        copy_execute(node, index);
}

static void start(Node *node, size_t index) {
        const World *world = node->world;
        const Copy *copy = &node->copies[index];

        if (copy_active(copy) || !copy->definition.exists)
                return;

        /* Without the hook, only a live migration's source has a moment in which nothing holds a start back.
         */
        bool guarded = copy->marks[false].move_id != 0 &&
                       (node->has_hook || world->guests[index].mechanism != MECHANISM_LIVE);
        for (const Node *other = world->nodes; other < world->nodes + N_NODES; other++) {
                const Copy *its = &other->copies[index];

                if (other != node && (its->saved || (copy_active(its) && !(guarded && is_half_made(its)))))
                        return;
        }
        if ((guarded || !is_known_elsewhere(node, index)) && node_allows_start(node, index))
                operator_start(node, index);
}

static void reboot(Node *node, size_t index) {
        node->copies[index].rebooting = node->copies[index].executing && node->copies[index].original;
}

static void suspend(Node *node, size_t index) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];

        if (!copy->executing)
                return;

        /* A migration may end before larsd has looked, and a restarted agent can't tell that it had resumed
         * its copy. */
        guest->paused = true;
        guest->pause_unseen = copy->job || (copy->stamp != 0 && !copy->original);
        copy->executing = false;
        if (!copy->job)
                copy->state = COPY_PAUSED;
        node_notify(node);
}

static void resume(Node *node, size_t index) {
        const Copy *copy = &node->copies[index];

        if (copy->state == COPY_PAUSED && copy->stamp == 0 && !guest_is_in_a_move(node->world, index))
                copy_execute(node, index);
}

static void managedsave(Node *node, size_t index) {
        Copy *copy = &node->copies[index];

        if ((copy->state != COPY_RUNNING && copy->state != COPY_PAUSED) || !copy->definition.exists)
                return;
        copy->saved = !copy->inactive_disks && !is_half_made(copy);
        stop(node, index, copy->saved ? STOP_SAVED : STOP_CRASHED);
}

static void migrate(Node *node, size_t index) {
        World *world = node->world;
        const Copy *copy = &node->copies[index];
        Node *target = &world->nodes[(size_t) (node - world->nodes + 1 +
                                               (long) random_below(&world->random, N_NODES - 1)) %
                                     N_NODES];

        if ((copy->state != COPY_RUNNING && copy->state != COPY_PAUSED) || copy->inactive_disks ||
            copy->definition.has_snapshot || target->copies[index].definition.exists || is_half_made(copy))
                return;
        world->guests[index].confused |=
                (copy->stamp != 0 && !copy->original) || is_known_elsewhere(node, index);
        world->guests[index].autostart_kept |= copy->marks[false].move_id != 0;
        transfer_by_hand(node, target, index);
}

static void edit(Node *node, size_t index) {
        Guest *guest = &node->world->guests[index];
        Definition *definition = &node->copies[index].definition;

        if (!definition->exists)
                return;
        definition->version = ++guest->version;
        guest->edit_kept = false;
}

static void rename_vm(Node *node, size_t index) {
        Copy *copy = &node->copies[index];

        if (!copy->definition.exists || copy_active(copy) || copy->saved)
                return;
        edit(node, index);
        copy->definition.name++;
}

static void snapshot(Node *node, size_t index) {
        Copy *copy = &node->copies[index];

        if (copy->definition.exists && !is_half_made(copy) && node->has_hook)
                copy->definition.has_snapshot = true;
}

static void delete_snapshot(Node *node, size_t index) {
        node->copies[index].definition.has_snapshot = false;
}

/* Not where larsd has turned it off or has yet to turn it on: libvirt shows no trace of turning it off
 * again.
 */
static void change_autostart(Node *node, size_t index) {
        Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];

        if (!copy->definition.exists || copy->definition.arrival != 0 ||
            (copy->stamp != 0 && !copy->original) ||
            (copy->marks[false].move_id != 0 ? !node->has_hook : is_known_elsewhere(node, index)))
                return;
        guest->autostart = copy->definition.autostart = !copy->definition.autostart;
        guest->autostart_kept = false;
}

static const Deed deeds[] = {
        { "migrates", migrate, true },
        { "destroys", destroy },
        { "undefines", undefine, true },
        { "destroys and undefines", delete },
        { "starts", start },
        { "starts", start },
        { "shuts down", shut_down },
        { "reboots", reboot, true },
        { "suspends", suspend },
        { "resumes", resume, true },
        { "saves", managedsave, true },
        { "snapshots", snapshot, true },
        { "deletes the snapshot of", delete_snapshot, true },
        { "deletes the snapshot of", delete_snapshot, true },
        { "renames", rename_vm, true },
        { "edits", edit },
        { "attaches a device to", edit, true },
        { "changes the autostart of", change_autostart, true },
};

static void act(Node *node, size_t index, const Deed *deed) {
        world_trace(
                node->world, "OPERATOR %s: %s %s", node->name, deed->name, node->world->guests[index].id);
        deed->act(node, index);
}

void operator_job_ended(Node *node, size_t index) {
        const Deed *deed = TAKE_PTR(node->copies[index].waiting);

        if (deed)
                act(node, index, deed);
}

void operator_meddle(World *world) {
        const Deed *deed = &deeds[random_below(&world->random, ELEMENTSOF(deeds))];
        size_t first = random_below(&world->random, N_GUESTS * N_NODES);
        bool any = random_chance(&world->random, 0.25);

        for (size_t i = first; i < first + N_GUESTS * N_NODES; i++) {
                Node *node = &world->nodes[i % N_NODES];
                size_t index = i / N_NODES % N_GUESTS;
                Copy *copy = &node->copies[index];
                bool moving = copy->stamp != 0 || copy->marks[false].move_id != 0 || is_half_made(copy);

                if (!node->libvirt_up || !(copy_active(copy) || copy->definition.exists) || !(moving || any))
                        continue;

                world->tally.deeds += moving;
                if (deed->waits && copy->job)
                        copy->waiting = deed;
                else if (!deed->waits || copy->state != COPY_ARRIVING)
                        act(node, index, deed);
                return;
        }
}
