/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The story of one seed: guests are moved about while faults strike; then the faults stop, and all must
 * settle. */

#include "tests/faults/world.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "tests/unit/networks.h"

#define STORM_USEC (5 * USEC_PER_MINUTE)
#define CALM_USEC (20 * USEC_PER_MINUTE)
#define LOOK_USEC (5 * USEC_PER_SEC)
/* The operator leaves larsd this long to settle a move by itself. */
#define OPERATOR_DELAY_USEC (4 * USEC_PER_MINUTE)

static const Resources node_room = { 8, 8 * GIB };

static void item_free(void *pointer) {
        Item *item = pointer;

        record_unref(item->record);
        if (item->free_data)
                item->free_data(item->data);
        free(item);
}

static int item_compare(const void *a, const void *b, _unused_ void *data) {
        const Item *x = a, *y = b;

        if (x->time_usec != y->time_usec)
                return x->time_usec < y->time_usec ? -1 : 1;
        return x->serial < y->serial ? -1 : x->serial > y->serial;
}

void world_later(World *world, usec_t delay_usec, Item item) {
        Item *copy = new0(Item, 1);

        *copy = item;
        copy->time_usec = world->now_usec + delay_usec;
        copy->serial = ++world->serial;
        g_sequence_insert_sorted(world->agenda, copy, item_compare, NULL);
}

usec_t world_between(World *world, usec_t least_usec, usec_t most_usec) {
        return least_usec + random_below(&world->random, most_usec - least_usec + 1);
}

bool world_mishap(World *world, double probability) {
        return random_chance(&world->random, probability * world->hostility);
}

usec_t world_latency(World *world) {
        if (world_mishap(world, 0.01))
                return world_between(world, 0, 30 * USEC_PER_SEC);
        return world_between(world, 100, world_mishap(world, 0.1) ? 2 * USEC_PER_SEC : 5 * USEC_PER_MSEC);
}

Node *world_node(World *world, const char *name) {
        return &world->nodes[name[strlen(name) - 1] - 'a'];
}

size_t world_guest(const World *world, const char *id) {
        size_t guest = 0;

        while (!streq(world->guests[guest].id, id))
                guest++;
        return guest;
}

void world_violation(World *world, const char *format, ...) {
        va_list arguments;

        if (!isempty(world->violation.message))
                return;
        va_start(arguments, format);
        (void) vsnprintf(world->violation.message, sizeof world->violation.message, format, arguments);
        va_end(arguments);
}

void world_trace(const World *world, const char *format, ...) {
        va_list arguments;

        if (!world->verbose)
                return;
        printf("%9.3f ", usec_to_seconds(world->now_usec));
        va_start(arguments, format);
        vprintf(format, arguments);
        va_end(arguments);
        putchar('\n');
}

/* --- Faults, each with its end --- */

static void revive_agent(_unused_ World *world, const Item *item) {
        if (item->node->powered && !item->node->agent)
                node_start_agent(item->node);
}

static void revive_libvirt(World *world, const Item *item) {
        Node *node = item->node;

        if (!node->powered || node->libvirt_up)
                return;
        world_trace(world, "%s: libvirtd starts", node->name);
        node->libvirt_up = true;
        node_notify(node);
}

static void boot(World *world, const Item *item) {
        Node *node = item->node;

        world_trace(world, "%s: boots", node->name);
        node->powered = true;
        if (random_chance(&world->random, 0.5))
                revive_agent(world, item);
        world->autostarting = true;
        for (size_t guest = 0; guest < N_GUESTS; guest++)
                if (node->copies[guest].definition.autostart &&
                    (world->sabotage == SABOTAGE_AUTOSTART || node_allows_start(node, guest)))
                        operator_start(node, guest);
        world->autostarting = false;
        revive_libvirt(world, item);
        revive_agent(world, item);
}

static void mend_link(World *world, const Item *item) {
        world_trace(world, "%s to %s: mended", item->node->name, item->other->name);
        item->node->cut[item->other - world->nodes] = false;
}

static void free_disk(_unused_ World *world, const Item *item) {
        item->node->disk_full = false;
}

static usec_t outage(World *world) {
        return world_between(world,
                             USEC_PER_SEC / 2,
                             random_chance(&world->random, 0.7) ? 5 * USEC_PER_SEC : 4 * USEC_PER_MINUTE);
}

static void kill_agent(World *world, Node *node, _unused_ Node *other) {
        node_kill_agent(node);
        world_later(world, outage(world), (Item){ revive_agent, node });
}

static void stop_libvirt(Node *node) {
        node->libvirt_up = false;
        node->libvirt_run++;
        transfer_libvirt_died(node);
        node_report_now(node);
}

static void kill_libvirt(World *world, Node *node, _unused_ Node *other) {
        stop_libvirt(node);
        world_later(world, outage(world), (Item){ revive_libvirt, node });
}

static void crash_host(World *world, Node *node, _unused_ Node *other) {
        node_kill_agent(node);
        for (size_t guest = 0; guest < N_GUESTS; guest++)
                copy_kill(node, guest, STOP_UNKNOWN);
        stop_libvirt(node);
        node->powered = false;
        world_later(world, 20 * USEC_PER_SEC + outage(world), (Item){ boot, node });
}

static void cut_one_way(World *world, Node *node, Node *other) {
        node->cut[other - world->nodes] = true;
        world_later(world, outage(world), (Item){ mend_link, node, other });
}

static void cut_both_ways(World *world, Node *one, Node *two) {
        cut_one_way(world, one, two);
        cut_one_way(world, two, one);
}

static void fill_disk(World *world, Node *node, _unused_ Node *other) {
        node->disk_full = true;
        world_later(world, outage(world), (Item){ free_disk, node });
}

static void kill_qemu(_unused_ World *world, Node *node, _unused_ Node *other) {
        for (size_t guest = 0; guest < N_GUESTS; guest++)
                if (node->copies[guest].stamp != 0)
                        copy_kill(node, guest, STOP_CRASHED);
}

static void restore_database(World *world, Node *node, Node *other) {
        if (!world->restoring || node->n_backups == 0)
                return;
        kill_agent(world, node, other);
        node_restore_backup(node);
}

static void back_up(World *world, const Item *item) {
        if (world->hostility == 0)
                return;
        node_back_up(item->node);
        world_later(world, world_between(world, 0, 10 * USEC_PER_SEC), *item);
}

static const struct {
        const char *name;
        void (*strike)(World *world, Node *node, Node *other);
} faults[] = {
        { "the agent is killed", kill_agent },    { "the agent is killed", kill_agent },
        { "libvirtd is killed", kill_libvirt },   { "the host crashes", crash_host },
        { "what it sends is lost", cut_one_way }, { "what it sends is lost", cut_one_way },
        { "the link is cut", cut_both_ways },     { "the state directory fills", fill_disk },
        { "moving QEMUs are killed", kill_qemu }, { "its database may be restored", restore_database },
};

static Node *any_node(World *world, const Node *except) {
        size_t index = random_below(&world->random, N_NODES - (except ? 1 : 0));

        return &world->nodes[except && &world->nodes[index] >= except ? index + 1 : index];
}

static void strike(World *world, _unused_ const Item *item) {
        Node *node = any_node(world, NULL), *other = any_node(world, node);
        size_t fault = random_below(&world->random, ELEMENTSOF(faults));

        if (world->hostility == 0)
                return;
        if (node->powered) {
                world_trace(world, "FAULT %s (and %s): %s", node->name, other->name, faults[fault].name);
                faults[fault].strike(world, node, other);
                world->tally.faults++;
        }
        world_later(
                world, world_between(world, 0, usec_from_seconds(30 / world->hostility)), (Item){ strike });
}

/* --- Operators and owners --- */

static void meddle(World *world, const Item *item) {
        if (world->hostility == 0)
                return;
        operator_meddle(world);
        world_later(world, world_between(world, 0, 8 * USEC_PER_SEC), *item);
}

/* Starts a guest that is down, where it is defined. One that is defined nowhere is made anew on `node`. */
static void start_guest(World *world, Node *node, size_t index) {
        Guest *guest = &world->guests[index];
        size_t definitions = 0;

        for (Node *each = world->nodes; each < world->nodes + N_NODES; each++) {
                if (copy_active(&each->copies[index]))
                        return;
                if (each->copies[index].definition.exists) {
                        node = each;
                        definitions++;
                }
        }

        node_report_now(node);
        if (definitions > 1 || guest_is_in_a_move(world, index) || !node->connected ||
            !resources_fit(guest->size, agent_free_room(node->agent)) || !node_allows_start(node, index))
                return;

        world_trace(world, "%s: the owner starts %s", node->name, guest->id);
        if (definitions == 0) {
                guest->persistent = random_chance(&world->random, 0.6);
                guest->autostart = guest->persistent && random_chance(&world->random, 0.5);
                node->copies[index].definition =
                        (Definition){ guest->persistent, guest->autostart, guest->version };
        }
        operator_start(node, index);
        node_report_now(node);
}

/* A drain offers each VM to several hosts at once. */
static void drain_or_undrain(World *world, Node *node) {
        Request request = random_chance(&world->random, 0.25) ? REQUEST_DRAIN : REQUEST_UNDRAIN;

        if (node->agent)
                (void) node_step(node,
                                 &(Event){ EVENT_REQUEST,
                                           .options = &(RequestOptions){ .recall = true },
                                           .request = request });
}

static void operate(World *world, _unused_ const Item *item) {
        size_t guest = random_below(&world->random, N_GUESTS);
        const Guest *its = &world->guests[guest];

        if (world->hostility == 0)
                return;
        world_later(world, world_between(world, 0, 2 * USEC_PER_SEC), (Item){ operate });

        if (random_chance(&world->random, 0.05))
                drain_or_undrain(world, any_node(world, NULL));
        start_guest(world, any_node(world, NULL), guest);
        for (Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                if (!copy_active(&node->copies[guest]))
                        continue;

                if (node->copies[guest].executing && random_chance(&world->random, 0.02))
                        copy_kill(node, guest, STOP_CRASHED);
                else if (node->agent)
                        (void) node_step(node,
                                         &(Event){ EVENT_REQUEST,
                                                   its->id,
                                                   any_node(world, node)->name,
                                                   .request = REQUEST_MOVE });
        }
}

/* --- The story --- */

static void add_guest(World *world, size_t index) {
        Guest *guest = &world->guests[index];
        Node *node = &world->nodes[index % N_NODES];
        uint64_t units = 1 + random_below(&world->random, 2);

        (void) snprintf(guest->id, sizeof guest->id, "vm-%zu", index);
        guest->size = (Resources){ units, units * GIB };
        guest->persistent = random_chance(&world->random, 0.6);
        guest->mechanism =
                random_chance(&world->random, 0.5) ? MECHANISM_LIVE : 1 + random_below(&world->random, 2);
        guest->paused = guest->mechanism != MECHANISM_RESTART && random_chance(&world->random, 0.1);
        guest->autostart = guest->persistent && !guest->paused && random_chance(&world->random, 0.5);

        _cleanup_free_ char *section = xasprintf("VM %s", guest->id);
        (void) settings_set(world->settings,
                            section,
                            "Mechanisms",
                            name_of(&mechanism_names, (int) guest->mechanism),
                            NULL);

        copy_create(node, index, COPY_PAUSED, 0);
        node->copies[index].booted = true;
        node->copies[index].definition = (Definition){ guest->persistent, guest->autostart };
        if (!guest->paused)
                copy_execute(node, index);
}

static GHashTable *rows_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
}

static void set_up(World *world) {
        world->agenda = g_sequence_new(NULL);
        world->settings = settings_new();
        world->settings->mode = MODE_ACT;
        world->settings->room = node_room;
        world->settings->migration_cost_usec =
                random_chance(&world->random, 0.3) ? USEC_PER_SEC : USEC_PER_HOUR;
        world->settings->save_directory = xstrdup("/saved");
        if (world->sabotage == SABOTAGE_MODEL) {
                world->settings->policy = DECISION_POLICY_LEARNED;
                world->settings->network = network_random(random_u64(&world->random), 10);
        }

        for (size_t i = 0; i < N_NODES; i++) {
                Node *node = &world->nodes[i];

                *node = (Node){ .world = world, .powered = true, .libvirt_up = true };
                node->has_hook = random_chance(&world->random, 0.8);
                (void) snprintf(node->name, sizeof node->name, "host-%c", (char) ('a' + i));
                for (size_t guest = 0; guest < N_GUESTS; guest++)
                        node->copies[guest] =
                                (Copy){ COPY_ABSENT, .log = g_array_new(false, false, sizeof(LogLine)) };
                for (Table table = 0; table < TABLE_COUNT; table++) {
                        node->rows[table] = rows_new();
                        for (size_t slot = 0; slot < N_BACKUPS; slot++)
                                node->backups[slot][table] = rows_new();
                }
        }
        for (size_t guest = 0; guest < N_GUESTS; guest++)
                add_guest(world, guest);
        for (size_t i = 0; i < N_NODES; i++)
                node_start_agent(&world->nodes[i]);
}

static void free_item_at(void *item, _unused_ void *data) {
        item_free(item);
}

static void tear_down(World *world) {
        for (Node *node = world->nodes; node < world->nodes + N_NODES; node++) {
                agent_free(node->agent);
                for (size_t guest = 0; guest < N_GUESTS; guest++)
                        g_array_unref(node->copies[guest].log);
                for (Table table = 0; table < TABLE_COUNT; table++) {
                        g_hash_table_unref(node->rows[table]);
                        for (size_t slot = 0; slot < N_BACKUPS; slot++)
                                g_hash_table_unref(node->backups[slot][table]);
                }
        }
        g_sequence_foreach(world->agenda, free_item_at, NULL);
        g_sequence_free(world->agenda);
        record_unref(world->settings);
}

static void run_for(World *world, usec_t span_usec) {
        usec_t end_usec = world->now_usec + span_usec;

        while (isempty(world->violation.message) && !g_sequence_is_empty(world->agenda)) {
                GSequenceIter *first = g_sequence_get_begin_iter(world->agenda);
                Item *item = g_sequence_get(first);

                if (item->time_usec > end_usec)
                        break;
                g_sequence_remove(first);
                world->now_usec = item->time_usec;
                item->function(world, item);
                item_free(item);
        }
        world->now_usec = end_usec;
}

static void settle(World *world) {
        usec_t calm_usec = world->now_usec;
        Error unrest;

        world_trace(world, "The faults stop.");
        world->hostility = 0;
        while (isempty(world->violation.message) && promises_unrest(world, &unrest)) {
                if (world->now_usec > calm_usec + CALM_USEC)
                        world_violation(world, "Long after the last fault, %s", unrest.message);
                if (world->now_usec > calm_usec + OPERATOR_DELAY_USEC && promises_resolve(world))
                        world->tally.resolved++;
                run_for(world, LOOK_USEC);
        }
}

bool world_run(uint64_t seed, Sabotage sabotage, bool verbose, Tally *tally, Error *violation) {
        _cleanup_free_ World *world = new0(World, 1);

        *world = (World){ .random = { seed }, .sabotage = sabotage, .verbose = verbose, .tally = *tally };
        /* The seeds without these have the stricter promises: every VM ends up whole, and within its room.
         */
        world->meddling = random_chance(&world->random, 0.75);
        world->restoring = random_chance(&world->random, 0.4);
        set_up(world);

        /* From a fault every minute or so, to one every few seconds. */
        world->hostility = 0.25 * (double) (1U << random_below(&world->random, 4));
        world_later(world, world_between(world, 0, 20 * USEC_PER_SEC), (Item){ strike });
        world_later(world, 0, (Item){ operate });
        if (world->meddling)
                world_later(world, 0, (Item){ meddle });
        for (Node *node = world->nodes; world->restoring && node < world->nodes + N_NODES; node++)
                world_later(world, 0, (Item){ back_up, node });
        run_for(world, STORM_USEC);
        settle(world);

        *tally = world->tally;
        *violation = world->violation;
        tear_down(world);
        return isempty(violation->message);
}
