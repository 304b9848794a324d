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
                bool held = (guest->harmed && !guest->persistent) || guest->deleted || guest->confused;
                size_t autostarts = 0;

                for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                        const Copy *copy = &node->copies[index];

                        held = held || copy_active(copy) || copy->definition.exists;
                        autostarts += copy->definition.autostart && !node_holds_back(node, index);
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

                if (copy->state == COPY_ARRIVING || copy->state == COPY_LEAVING)
                        return UNREST("%s is being migrated.", guest->id);
                if (guest->confused || (!copy_active(copy) && !copy->definition.exists))
                        continue;
                if (home)
                        return UNREST("%s is on two hosts.", guest->id);
                home = copy;
        }

        if (guest->confused)
                return NULL;
        if (!home)
                return guest->deleted || (guest->harmed && !guest->persistent)
                               ? NULL
                               : UNREST("%s is nowhere.", guest->id);
        if (home->state != (guest->paused ? COPY_PAUSED : COPY_RUNNING) &&
            (copy_active(home) || !guest->harmed))
                return UNREST("%s is %s.", guest->id, name_of(&copy_state_names, (int) home->state));

        const Definition *definition = &home->definition;
        if ((home->stamp != 0 && !home->original) || (guest->persistent && !definition->exists))
                return UNREST("%s isn't whole.", guest->id);
        if (definition->exists && ((definition->autostart != guest->autostart && !guest->autostart_kept) ||
                                   (definition->version != guest->version && !guest->edit_kept)))
                return UNREST("%s has lost an edit, or its autostart.", guest->id);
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

static bool is_current(const Guest *guest, const Copy *copy) {
        return copy->state == COPY_PAUSED && copy->epoch == guest->epoch && !guest->stopped;
}

/* Whether another host has the VM itself: not a copy that is stale, or a definition that a move has left. */
static bool lives_elsewhere(const Node *node, size_t index, bool paused_copy_counts) {
        for (const Node *other = node->world->nodes; other < node->world->nodes + N_NODES; other++) {
                const Copy *copy = &other->copies[index];
                bool waiting = copy->stamp != 0 && !copy->original && !copy->executing;

                if (other == node)
                        continue;
                if (waiting ? paused_copy_counts && is_current(&node->world->guests[index], copy)
                            : copy_active(copy) ||
                                      (copy->definition.exists && copy->marks[false].move_id == 0 &&
                                       copy->definition.arrival == 0))
                        return true;
        }
        return false;
}

/* What an operator does about an unsettled move, who looks at all hosts. Returns whether that was anything.
 */
static bool resolve(World *world, Node *node, const Move *move) {
        size_t index = world_guest(world, move->vm_id);
        Guest *guest = &world->guests[index];
        Copy *copy = &node->copies[index];
        bool keep;

        if (copy->definition.has_snapshot) {
                copy->definition.has_snapshot = false;
                return true;
        }
        if (move->incoming)
                keep = is_current(guest, copy) && copy->stamp == move->id &&
                       !lives_elsewhere(node, index, false);
        else if (world_node(world, move->peer)->copies[index].stamp == move->id &&
                 agent_move(world_node(world, move->peer)->agent, move->id) &&
                 move->state == MOVE_COMMITTING && !copy_active(copy))
                return false; /* it is for the target to decide */
        else
                keep = copy_active(copy) ||
                       (!lives_elsewhere(node, index, true) && !guest->stopped && !guest->deleted);

        /* A renamed VM goes without its memory. */
        guest->harmed |= !move->incoming && keep && !copy_active(copy);
        world_trace(world,
                    "%s: the operator resolves the move of %s: %s",
                    node->name,
                    move->vm_id,
                    keep ? "keep" : "drop");
        return node_step(node,
                         &(Event){ EVENT_REQUEST,
                                   .id = move->id,
                                   .request = keep ? REQUEST_KEEP : REQUEST_DROP }) >= 0;
}

bool promises_resolve(World *world) {
        for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++)
                if (!node->agent || !node->connected)
                        return false;

        /* No agent watches a migration that its journal has forgotten. */
        for (size_t index = 0; index < N_GUESTS; index++)
                for (Node *node = world->nodes;
                     world->guests[index].confused && node < world->nodes + N_NODES;
                     node++)
                        transfer_cancel(&node->copies[index]);

        /* Each in turn, since one may wait for another. */
        size_t first = random_below(&world->random, N_NODES);
        for (size_t n = first; n < first + N_NODES; n++) {
                Node *node = &world->nodes[n % N_NODES];

                for (size_t i = 0; i < node->agent->moves->len; i++) {
                        const Move *move = node->agent->moves->pdata[i];

                        if (move->unsettled && resolve(world, node, move))
                                return true;
                }
        }
        return false;
}
