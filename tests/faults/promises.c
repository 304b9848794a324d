/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The promises, as far as copy.c and tasks.c don't check them at the moment when they could be broken. */

#include "tests/faults/world.h"

/* A guest that is nowhere in libvirt is held by an open move in somebody's journal. */
static bool is_in_a_journal(const Node *node, const Guest *guest) {
        GHashTableIter iterator;
        void *row;

        g_hash_table_iter_init(&iterator, node->rows[TABLE_MOVES]);
        while (g_hash_table_iter_next(&iterator, NULL, &row)) {
                const Move *move = row;

                if (move->state != MOVE_DONE && move->started_usec > 0 && streq(move->vm_id, guest->id))
                        return true;
        }
        return false;
}

void promises_check(World *world) {
        for (size_t index = 0; index < N_GUESTS; index++) {
                const Guest *guest = &world->guests[index];
                bool held = guest->harmed && !guest->persistent;
                size_t autostarts = 0;

                for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                        held = held || copy_active(&node->copies[index]) || node->copies[index].defined;
                        autostarts += node->copies[index].autostart;
                }
                for (const Node *node = world->nodes; !held && node < world->nodes + N_NODES; node++)
                        held = is_in_a_journal(node, guest);

                if (!held)
                        world_violation(world, "%s is lost.", guest->id);
                if (autostarts > 1)
                        world_violation(world, "%s would start at boot on two hosts.", guest->id);
        }
}

#define UNREST(...) (error_format(buffer, __VA_ARGS__), buffer->message)

static const char *node_unrest(const Node *node, Error *buffer) {
        if (!node->agent || !node->connected)
                return UNREST("%s is down.", node->name);

        LIST_FOREACH(const Move, move, node->agent->moves)
                if (move->state != MOVE_DONE)
                        return UNREST("%s has the move of %s %s.",
                                      node->name,
                                      move->vm_id,
                                      name_of(&move_state_names, (int) move->state));
        if (node->agent->booked.vcpus > 0 || node->agent->booked.memory_bytes > 0)
                return UNREST("%s has leaked a booking.", node->name);

        for (size_t index = 0; index < N_GUESTS; index++) {
                const char *id = node->world->guests[index].id;
                const Vm *vm = agent_vm(node->agent, id);

                if (copy_active(&node->copies[index]) != (vm != NULL) || (vm && vm->move))
                        return UNREST("%s is wrong about %s.", node->name, id);
        }
        return NULL;
}

static const char *guest_unrest(const World *world, size_t index, Error *buffer) {
        const Guest *guest = &world->guests[index];
        const Copy *home = NULL;

        for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                const Copy *copy = &node->copies[index];

                if (!copy_active(copy) && !copy->defined)
                        continue;
                if (home)
                        return UNREST("%s is on two hosts.", guest->id);
                home = copy;
        }

        if (!home)
                return guest->harmed && !guest->persistent ? NULL : UNREST("%s is nowhere.", guest->id);
        if (home->state != (guest->paused ? COPY_PAUSED : COPY_RUNNING) &&
            (copy_active(home) || !guest->harmed))
                return UNREST("%s is %s.", guest->id, name_of(&copy_state_names, (int) home->state));
        if (home->stamp != 0 || home->autostart != guest->autostart || (guest->persistent && !home->defined))
                return UNREST("%s isn't whole.", guest->id);
        return NULL;
}

const char *promises_unrest(World *world, Error *buffer) {
        for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++)
                if (node_unrest(node, buffer))
                        return buffer->message;
        for (size_t index = 0; index < N_GUESTS; index++)
                if (guest_unrest(world, index, buffer))
                        return buffer->message;
        return NULL;
}

/* With every host up and every link whole, two doubts may be left. Whether a paused copy is stale; and
 * whether a VM that was started again on its old host is also on the new one. Gives -1 for any other. */
static int resolution(World *world, const Node *node, const Move *move) {
        size_t index = world_guest(world, move->vm_id);
        const Node *peer = world_node(world, move->peer);
        const Copy *copy = &node->copies[index];

        if (!move->unsettled || copy_active(&peer->copies[index]) || !peer->agent || !peer->connected)
                return -1;
        if (!move->incoming)
                return copy->executing && copy->stamp == 0 && move->state == MOVE_COMMITTING ? REQUEST_KEEP
                                                                                             : -1;
        if (copy->state != COPY_PAUSED || move->estimate.mechanism != MECHANISM_LIVE)
                return -1;
        return copy->epoch == world->guests[index].epoch ? REQUEST_KEEP : REQUEST_DROP;
}

bool promises_resolve(World *world) {
        for (Node *node = world->nodes; node < world->nodes + N_NODES; node++)
                for (size_t i = 0; node->agent && i < node->agent->moves->len; i++) {
                        const Move *move = node->agent->moves->pdata[i];
                        int request = resolution(world, node, move);

                        if (request < 0)
                                continue;
                        world_trace(
                                world, "%s: the operator resolves the move of %s", node->name, move->vm_id);
                        return node_step(node,
                                         &(Event){ EVENT_REQUEST,
                                                   .id = move->id,
                                                   .request = (Request) request }) >= 0;
                }
        return false;
}
