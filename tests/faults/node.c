/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What the daemon does around an agent, with its faults: a network that drops, delays and repeats, a store
 * that fails, a clock that is off, and death between any two actions. */

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/move/guard.h"
#include "policy/move/message.h"
#include "policy/move/mover.h"
#include "tests/faults/world.h"

/* Any date will do, but far enough from 1970 for a clock to be set back. */
#define EPOCH_USEC (50 * USEC_PER_YEAR)

static usec_t clock_at(const Node *node, usec_t world_usec) {
        return node->clock_offset_usec + (usec_t) ((double) world_usec * node->clock_rate);
}

static bool is_current(const Item *item) {
        return item->node->agent && item->node->agent_run == item->number;
}

/* --- Messages --- */

static void deliver(_unused_ World *world, const Item *item) {
        if (item->node->agent &&
            item->serial > MAX(item->node->restored_serial, item->other->restored_serial))
                (void) node_step(
                        item->node,
                        &(Event){ EVENT_MESSAGE, .peer = item->other->name, .record = item->record });
}

static void trace_message(const Node *from, const Node *to, const void *message) {
        const Order *order = message;
        const Report *report = message;

        if (record_schema(message) == &order_schema)
                world_trace(from->world,
                            "%s to %s: %04" PRIx64 " %s%s",
                            from->name,
                            to->name,
                            order->move_id >> 48,
                            name_of(&step_names, (int) order->step),
                            order->fresh ? " (fresh)" : "");
        else if (record_schema(message) == &report_schema)
                world_trace(from->world,
                            "%s to %s: %04" PRIx64 " is %s",
                            from->name,
                            to->name,
                            report->move_id >> 48,
                            name_of(&target_state_names, (int) report->target_state));
}

static void send_to(Node *from, Node *to, const void *message) {
        World *world = from->world;
        _cleanup_record_ Order *forged = NULL;

        if (from->cut[to - world->nodes] || world_mishap(world, 0.03))
                return;
        if (world->sabotage == SABOTAGE_FRESHNESS && record_schema(message) == &order_schema) {
                message = forged = record_copy(message);
                forged->fresh = true;
        }

        trace_message(from, to, message);
        do
                world_later(world,
                            world_latency(world),
                            (Item){ deliver, to, from, .record = record_ref(message) });
        while (world_mishap(world, 0.05));
}

static void send_message(Node *node, const Action *action) {
        for (Node *to = node->world->nodes; to < node->world->nodes + N_NODES; to++)
                if (to != node && (!action->name || streq(action->name, to->name)))
                        send_to(node, to, action->record);
}

/* --- The store --- */

static void batch_free(void *batch) {
        actions_done(batch);
        free(batch);
}

static void write_row(Node *node, const Action *action) {
        if (node->world->sabotage == SABOTAGE_BOOKING_WRITE && action->table == TABLE_MOVES &&
            ((const Move *) action->record)->incoming)
                return;

        if (action->record && !action->archive)
                g_hash_table_insert(
                        node->rows[action->table], xstrdup(action->name), record_ref(action->record));
        else
                g_hash_table_remove(node->rows[action->table], action->name);
}

static void commit_batch(World *world, const Item *item) {
        const Actions *batch = item->data;
        Node *node = item->node;

        /* A write that reports a failure may have been made all the same. */
        bool failed = node->disk_full || world_mishap(world, 0.01);
        bool made = !failed || (!node->disk_full && random_chance(&world->random, 0.5));

        for (size_t i = 0; made && is_current(item) && i < actions_count(batch); i++)
                write_row(node, actions_get(batch, i));
        for (size_t i = 0; is_current(item) && i < actions_count(batch); i++)
                if (actions_get(batch, i)->token != 0)
                        (void) node_step(node,
                                         &(Event){ EVENT_STORED,
                                                   failed ? "No space left on device" : NULL,
                                                   .id = actions_get(batch, i)->token });
}

static void submit_writes(Node *node, const Actions *actions) {
        World *world = node->world;
        Actions *batch = NULL;

        for (size_t i = 0; i < actions_count(actions); i++) {
                const Action *action = actions_get(actions, i);

                if (action->kind != ACTION_STORE)
                        continue;
                batch = batch ? batch : new0(Actions, 1);
                actions_store(
                        batch, action->table, action->name, action->record, action->archive, action->token);
        }
        if (!batch)
                return;

        usec_t done_usec = world->now_usec + world_latency(world);
        node->store_busy_usec = MAX(node->store_busy_usec, done_usec);
        world_later(world,
                    node->store_busy_usec - world->now_usec,
                    (Item){ commit_batch,
                            node,
                            .number = node->agent_run,
                            .data = batch,
                            .free_data = batch_free });
}

/* --- Steps --- */

static void remove_mark(Node *node, const Move *move, bool archived) {
        Mark *mark = &node->copies[world_guest(node->world, move->vm_id)].marks[move->incoming];

        if (move->state == MOVE_DONE && move->leaves_mark && (archived || !move->incoming) &&
            mark->move_id == move->id)
                *mark = (Mark){ 0 };
}

static void note_move(Node *node, const Move *move) {
        Tally *tally = &node->world->tally;

        world_trace(node->world,
                    "%s: %04" PRIx64 " (%s, %s) is %s%s, %s. %s",
                    node->name,
                    move->id >> 48,
                    move->vm_id,
                    name_of(&mechanism_names, (int) move->estimate.mechanism),
                    name_of(&move_state_names, (int) move->state),
                    move->unsettled ? " and unsettled" : "",
                    name_of(&outcome_names, (int) move->outcome),
                    strempty(move->detail));
        size_t index = world_guest(node->world, move->vm_id);
        if (move->incoming || move->state != MOVE_DONE)
                return;

        if (move->refusal == REFUSAL_TOO_BUSY && move->started_usec > 0 && !node->world->restoring &&
            !node->world->meddling && !node->world->guests[index].endless)
                world_violation(node->world,
                                "%s gave up a migration of %s that converged.",
                                node->name,
                                move->vm_id);
        guest_excuse_edits(&node->world->guests[index], strstr(strempty(move->detail), "took that back"));
        tally->withdrawn += strstr(strempty(move->detail), "withdrew") != NULL;
        tally->moved[move->estimate.mechanism] += move->outcome == OUTCOME_MOVED;
        tally->failed += move->outcome == OUTCOME_FAILED;
        tally->stopped += move->outcome == OUTCOME_STOPPED;
}

static void wake(_unused_ World *world, const Item *item) {
        if (!is_current(item) || item->node->wake_usec != item->time_usec)
                return;

        item->node->wake_usec = USEC_INFINITY;
        (void) node_step(item->node, &(Event){ EVENT_TICK });
}

static void wake_at(Node *node, usec_t its_usec) {
        World *world = node->world;
        usec_t ahead_usec = MIN(usec_sub(its_usec, clock_at(node, world->now_usec)), USEC_PER_DAY);

        ahead_usec = (usec_t) ((double) ahead_usec / node->clock_rate) + 2;
        if (world->now_usec + ahead_usec >= node->wake_usec)
                return;

        node->wake_usec = world->now_usec + ahead_usec;
        world_later(world, ahead_usec, (Item){ wake, node, .number = node->agent_run });
}

static void restart(_unused_ World *world, const Item *item) {
        if (item->node->powered && !item->node->agent)
                node_start_agent(item->node);
}

static void check_room(Node *node, size_t bookings_before) {
        const Agent *agent = node->agent;

        if (agent->n_bookings > bookings_before &&
            !resources_fit(resources_add(agent->used, agent->booked), agent->room))
                world_violation(node->world, "%s is booked beyond its room.", node->name);
}

static void die(Node *node) {
        World *world = node->world;

        world->tally.faults++;
        node_kill_agent(node);
        world_later(
                world, world_between(world, USEC_PER_SEC / 2, 10 * USEC_PER_SEC), (Item){ restart, node });
}

int node_step(Node *node, const Event *event) {
        _cleanup_(actions_done) Actions actions = { 0 };
        World *world = node->world;

        if (!node->agent)
                return 0;

        size_t bookings = node->agent->n_bookings;
        int r = memory_step(node, clock_at(node, world->now_usec), event, &actions);
        if (!node->agent) {
                world_trace(world, "FAULT %s: the agent runs out of memory", node->name);
                world->tally.failed_allocations++;
                die(node);
                return r;
        }
        if (event->kind == EVENT_TASK_DONE)
                check_room(node, bookings);

        size_t count = actions_count(&actions);
        bool dies = count > 0 && world_mishap(world, 0.001);
        if (dies)
                count = random_below(&world->random, count + 1);

        for (size_t i = 0; i < count; i++) {
                const Action *action = actions_get(&actions, i);

                if (action->kind == ACTION_SEND)
                        send_message(node, action);
                else if (action->kind == ACTION_TASK)
                        tasks_submit(node, action->record);
                else if (action->kind == ACTION_ANNOUNCE && action->topic == TOPIC_MOVE)
                        note_move(node, action->record);
                if (action->kind == ACTION_ANNOUNCE &&
                    (action->topic == TOPIC_MOVE || action->topic == TOPIC_MOVE_GONE))
                        remove_mark(node, action->record, action->topic == TOPIC_MOVE_GONE);
        }

        if (!dies) {
                submit_writes(node, &actions);
                wake_at(node, actions.wake_usec);
                promises_check(world);
                return r;
        }

        bool written = !node->disk_full && node->store_busy_usec < world->now_usec &&
                       random_chance(&world->random, 0.5);
        for (size_t i = 0; written && i < actions_count(&actions); i++)
                if (actions_get(&actions, i)->kind == ACTION_STORE)
                        write_row(node, actions_get(&actions, i));

        world_trace(world,
                    "FAULT %s: the agent dies after %zu of %zu actions",
                    node->name,
                    count,
                    actions_count(&actions));
        die(node);
        return r;
}

static void answer(World *world, const Item *item) {
        const TaskResult *result = item->record;

        if (!is_current(item))
                return;
        world_trace(world,
                    "%s: %04" PRIx64 " %s gives %s %s",
                    item->node->name,
                    result->move_id >> 48,
                    name_of(&task_kind_names, (int) result->kind),
                    name_of(&copy_state_names, (int) result->copy.state),
                    strempty(result->error));
        (void) node_step(item->node, &(Event){ EVENT_TASK_DONE, .record = result });
}

void node_answer(Node *node, uint64_t agent_run, TaskResult *result) {
        world_later(node->world,
                    world_latency(node->world),
                    (Item){ answer, node, .number = agent_run, .record = result });
}

/* --- libvirt's events --- */

static void report_copy(Node *node, size_t index) {
        const Guest *guest = &node->world->guests[index];
        Copy *copy = &node->copies[index];
        uint64_t process = copy_active(copy) ? copy->process : 0;

        if (copy->reported != 0 && copy->reported != process) {
                copy->reported = 0;
                (void) node_step(node,
                                 &(Event){ EVENT_VM_GONE,
                                           guest->id,
                                           .at_usec = clock_at(node, copy->ended_usec),
                                           .ending = copy->ending });
        }
        if (process == 0 || (copy->reported == process && copy->reported_stamp == copy->stamp &&
                             copy->reported_paused == !copy->executing && node->connected))
                return;

        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        *info = (VmInfo){ .id = xstrdup(guest->id),
                          .name = xstrdup(guest->id),
                          .size = guest->size,
                          .persistent = copy->definition.exists,
                          .paused = !copy->executing,
                          .move_id = copy->stamp,
                          .leaving = copy->original };
        copy->reported_paused = info->paused;
        copy->reported = process;
        copy->reported_stamp = copy->stamp;
        (void) node_step(node, &(Event){ EVENT_VM_SEEN, .record = info });
}

void node_report_now(Node *node) {
        for (size_t guest = 0; node->agent && node->libvirt_up && guest < N_GUESTS; guest++)
                report_copy(node, guest);

        if (node->agent && node->connected != node->libvirt_up) {
                node->connected = node->libvirt_up;
                (void) node_step(node, &(Event){ node->connected ? EVENT_HOST_UP : EVENT_HOST_DOWN });
        }
}

static void report_later(_unused_ World *world, const Item *item) {
        node_report_now(item->node);
}

void node_notify(Node *node) {
        world_later(node->world, world_latency(node->world), (Item){ report_later, node });
}

bool node_allows_start(Node *node, size_t index) {
        char *id = node->world->guests[index].id;

        if (!node_holds_back(node, index))
                return true;
        return node->agent &&
               guard_judge_leaving(node->agent, &(VmInfo){ .id = id, .name = id }, NULL) == REFUSAL_NONE;
}

/* --- Backups --- */

static void copy_row(void *key, void *row, void *to) {
        g_hash_table_insert(to, xstrdup(key), record_ref(row));
}

void node_back_up(Node *node) {
        size_t slot = node->n_backups < N_BACKUPS ? node->n_backups++
                                                  : random_below(&node->world->random, N_BACKUPS);

        for (Table table = 0; table < TABLE_COUNT; table++) {
                g_hash_table_remove_all(node->backups[slot][table]);
                g_hash_table_foreach(node->rows[table], copy_row, node->backups[slot][table]);
        }
}

/* A move that was open, or that the peer still has open, loses its record. */
static void excuse_open_moves(World *world, const Node *restored) {
        for (const Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                GHashTableIter iterator;
                const Move *move;

                g_hash_table_iter_init(&iterator, node->rows[TABLE_MOVES]);
                while (g_hash_table_iter_next(&iterator, NULL, (void **) &move))
                        if (move->state != MOVE_DONE &&
                            (node == restored || streq(move->peer, restored->name)))
                                world->guests[world_guest(world, move->vm_id)].confused = true;
        }
}

void node_restore_backup(Node *node) {
        World *world = node->world;
        size_t slot = random_below(&world->random, node->n_backups);

        excuse_open_moves(world, node);
        for (Table table = 0; table < TABLE_COUNT; table++) {
                g_hash_table_remove_all(node->rows[table]);
                g_hash_table_foreach(node->backups[slot][table], copy_row, node->rows[table]);
        }

        /* A backup may be older than the logs. */
        for (size_t index = 0; index < N_GUESTS; index++)
                if (!world->guests[index].confused && random_chance(&world->random, 0.5))
                        node->copies[index].log_rotated = node->copies[index].log->len;
        node->restored_serial = world->serial;
        world->tally.restores++;
}

/* --- Birth and death --- */

static void tell_peers(Node *node, EventKind kind) {
        for (Node *peer = node->world->nodes; peer < node->world->nodes + N_NODES; peer++)
                if (peer != node && peer->agent) {
                        (void) node_step(peer, &(Event){ kind, .peer = node->name });
                        (void) node_step(node, &(Event){ kind, .peer = peer->name });
                }
}

static void notice_death(_unused_ World *world, const Item *item) {
        if (!item->node->agent)
                tell_peers(item->node, EVENT_PEER_DOWN);
}

void node_kill_agent(Node *node) {
        agent_free(TAKE_PTR(node->agent));
        node->connected = false;
        world_later(node->world, world_latency(node->world), (Item){ notice_death, node });
}

static void restore(Node *node, Table table) {
        GList *keys = g_list_sort(g_hash_table_get_keys(node->rows[table]), (GCompareFunc) strcmp);
        _cleanup_(actions_done) Actions actions = { 0 };

        for (const GList *key = keys; key; key = key->next)
                (void) agent_step(node->agent,
                                  clock_at(node, node->world->now_usec),
                                  &(Event){ EVENT_RESTORE,
                                            key->data,
                                            .record = g_hash_table_lookup(node->rows[table], key->data),
                                            .table = table },
                                  &actions,
                                  NULL);
        g_list_free(keys);
        submit_writes(node, &actions);
}

static void expire_marks(Node *node) {
        for (Copy *copy = node->copies; copy < node->copies + N_GUESTS; copy++)
                for (Mark *mark = copy->marks; mark < copy->marks + ELEMENTSOF(copy->marks); mark++)
                        mark->has_run |= mark->move_id != 0 && !mover_remembers(node->agent, mark->move_id);
}

void node_start_agent(Node *node) {
        World *world = node->world;

        world_trace(world, "%s: the agent starts", node->name);

        /* Clocks are days apart, run at their own rates, and may be set while the agent is down. */
        if (node->agent_run == 0) {
                node->clock_offset_usec = EPOCH_USEC + world_between(world, 0, 3 * USEC_PER_DAY);
                node->clock_rate = 0.95 + 0.1 * random_unit(&world->random);
        } else if (world_mishap(world, 0.1))
                node->clock_offset_usec += world_between(world, 0, 2 * USEC_PER_HOUR) - USEC_PER_HOUR;

        node->agent = agent_new(node->name, world->settings, random_u64(&world->random));
        node->agent_run++;
        node->wake_usec = USEC_INFINITY;
        node->store_busy_usec = 0;

        /* Without the hook, nothing tells of what ended meanwhile. */
        for (Copy *copy = node->copies; !node->has_hook && copy < node->copies + N_GUESTS; copy++)
                copy->reported = 0;

        for (Table table = 0; table < TABLE_COUNT; table++)
                restore(node, table);
        expire_marks(node);
        (void) node_step(node, &(Event){ EVENT_TICK });
        node_notify(node);
        tell_peers(node, EVENT_PEER_UP);
}
