/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A listed peer that sends too much, or what can't be true. See docs/design/limits.md. */

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/fleet/profile.h"
#include "policy/host/annotations.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/move/message.h"
#include "policy/power/message.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/room-protocol.h"
#include "tests/unit/caps.h"
#include "tests/unit/scenario.h"

#define SMALL ((Resources){ 1, GIB })

/* --- A peer's offers and claims --- */

/* Host b hears only what the test says in the name of a, and of c. */
static TestFleet *fleet_with_listener(void) {
        TestFleet *fleet = scenario_new(3, "Policy.Goal=maintenance");

        scenario_host(fleet, "a")->mute = scenario_host(fleet, "c")->mute = true;
        return fleet;
}

#define LISTENER() _cleanup_(test_fleet_freep) TestFleet *fleet = fleet_with_listener()

static void hear(TestFleet *fleet, const char *host, const char *peer, const void *message) {
        (void) scenario_step(fleet, host, &(Event){ EVENT_MESSAGE, .peer = peer, .record = message }, NULL);
}

/* Gives b the message, and returns its answer of that schema, or NULL if that step sends none. The step's
 * actions aren't carried out. */
static void *answer_to(TestFleet *fleet, const char *peer, const void *message, const Schema *schema) {
        _cleanup_(actions_done) Actions actions = { 0 };

        (void) agent_step(scenario_agent(fleet, "b"),
                          fleet->now_usec,
                          &(Event){ EVENT_MESSAGE, .peer = peer, .record = message },
                          &actions,
                          NULL);
        for (size_t i = 0; i < actions_count(&actions); i++) {
                const Action *action = actions_get(&actions, i);

                if (action->kind == ACTION_SEND && record_schema(action->record) == schema)
                        return record_ref(action->record);
        }
        return NULL;
}

static Order *offer_new(uint64_t id, Resources size) {
        _cleanup_record_ Settings *settings = settings_new();
        Order *order = record_new(&order_schema);
        Offer *offer = record_new(&offer_schema);

        *order = (Order){ id, STEP_OFFER, offer };
        *offer = (Offer){ record_new(&manifest_schema),
                          vm_settings_resolve(settings, "", NULL, NULL),
                          REASON_OPERATOR };
        *offer->manifest =
                (VmManifest){ xasprintf("id-%" PRIu64, id), xasprintf("vm-%" PRIu64, id), .size = size };
        return order;
}

static void assert_refuses(TestFleet *fleet, const Order *order, const char *words) {
        size_t before = scenario_agent(fleet, "b")->moves->len;
        _cleanup_record_ Report *report = answer_to(fleet, "a", order, &report_schema);

        assert_non_null(report);
        assert_int_equal(report->target_state, TARGET_DROPPED);
        assert_contains(report->detail, words);
        assert_int_equal(scenario_agent(fleet, "b")->moves->len, before);
}

static void assert_books_for_another(TestFleet *fleet) {
        _cleanup_record_ Order *order = offer_new(UINT64_MAX, SMALL);

        hear(fleet, "b", "c", order);
        assert_non_null(agent_move(scenario_agent(fleet, "b"), order->move_id));
        assert_int_equal(agent_move(scenario_agent(fleet, "b"), order->move_id)->state, MOVE_PROBING);
}

static char *repeated(size_t count) {
        return memset(new0(char, count + 1), 'x', count);
}

TEST(only_so_many_offers_of_one_peer_are_checked_at_once) {
        LISTENER();

        for (uint64_t id = 1; id <= 256; id++) {
                _cleanup_record_ Order *order = offer_new(id, SMALL);

                hear(fleet, "b", "a", order);
        }
        _cleanup_record_ Order *more = offer_new(257, SMALL);
        assert_refuses(fleet, more, "It is checking 256 offers from a");
        assert_books_for_another(fleet);

        /* The host has 16 vCPUs. */
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(scenario_agent(fleet, "b")->n_bookings, 16);
}

TEST(only_so_many_offers_of_one_peer_are_remembered_and_for_a_while) {
        LISTENER();

        for (uint64_t id = 1; id <= 2048; id++) {
                _cleanup_record_ Order *order = offer_new(id, (Resources){ UINT64_MAX, UINT64_MAX });

                order->offer->trial = true;
                hear(fleet, "b", "a", order);
        }
        _cleanup_record_ Order *more = offer_new(2049, SMALL);
        assert_int_equal(scenario_agent(fleet, "b")->n_bookings, 0);
        assert_refuses(fleet, more, "It holds 2048 recent offers from a");
        assert_books_for_another(fleet);

        scenario_run(fleet, MINUTES(5));
        assert_int_equal(scenario_agent(fleet, "b")->moves->len, 0);
}

/* Without the limit these would take 600 MiB. */
TEST(large_offers_of_one_peer_take_bounded_memory) {
        LISTENER();

        for (uint64_t id = 1; id <= 200; id++) {
                _cleanup_record_ Order *order = offer_new(id, SMALL);

                order->offer->manifest->definition = repeated(3 * MIB);
                if (id <= 64 / 3)
                        hear(fleet, "b", "a", order);
                else
                        assert_refuses(fleet, order, "or 64M");
        }
        assert_books_for_another(fleet);
}

static void add_affinity_rules(VmSettings *settings, uint64_t first, size_t count) {
        for (size_t i = 0; i < count; i++) {
                AffinityRule *rule = record_new(&affinity_rule_schema);

                *rule = (AffinityRule){ xasprintf("group-%" PRIu64, first + i), true, true, 1 };
                list_append(&settings->affinity, rule);
        }
}

TEST(a_vm_with_an_endless_name_or_endless_groups_is_refused) {
        LISTENER();
        _cleanup_record_ Order *named = offer_new(1, SMALL), *grouped = offer_new(2, SMALL),
                               *full = offer_new(3, SMALL);
        _cleanup_record_ RoomRequest *request = record_new(&room_request_schema);

        free(named->offer->manifest->name);
        named->offer->manifest->name = repeated(MIB);
        assert_refuses(fleet, named, "take over 1024 bytes");

        add_affinity_rules(grouped->offer->settings, 0, 200000);
        assert_refuses(fleet, grouped, "settings take over 64K");
        *request = (RoomRequest){ 1, ROOM_STEP_CLAIM, SMALL,
                                  0, HOURS(1),        record_ref(grouped->offer->settings) };
        _cleanup_record_ RoomAnswer *answer = answer_to(fleet, "a", request, &room_answer_schema);
        assert_int_equal(answer->state, SEARCH_FAILED);
        assert_contains(answer->detail, "settings take over 64K");

        /* The most that a VM's own settings allow. */
        add_affinity_rules(full->offer->settings, 0, (size_t) 4 * 64);
        hear(fleet, "b", "a", full);
        scenario_run(fleet, SECONDS(1));
        assert_int_equal(scenario_agent(fleet, "b")->n_bookings, 1);
}

static void
assert_claim(TestFleet *fleet, const char *peer, uint64_t id, Resources size, SearchState expected) {
        _cleanup_record_ RoomRequest *request = record_new(&room_request_schema);

        *request = (RoomRequest){ id, ROOM_STEP_CLAIM, size, .hold_usec = USEC_INFINITY };
        _cleanup_record_ RoomAnswer *answer = answer_to(fleet, peer, request, &room_answer_schema);
        assert_int_equal(answer->state, expected);
}

TEST(one_peers_claims_are_bounded_and_end_within_a_day) {
        LISTENER();

        scenario_configure(fleet, "b", "Host.VCPUs=1000");
        assert_claim(fleet, "a", 1, (Resources){ 0 }, SEARCH_FAILED);
        assert_claim(fleet, "a", 1, (Resources){ UINT64_MAX, UINT64_MAX }, SEARCH_FAILED);
        for (uint64_t id = 1; id <= 300; id++)
                assert_claim(fleet, "a", id, (Resources){ 1, MIB }, id <= 256 ? SEARCH_HELD : SEARCH_FAILED);
        assert_claim(fleet, "c", 1, SMALL, SEARCH_HELD);

        fleet->now_usec += HOURS(24);
        (void) scenario_step(fleet, "b", &(Event){ EVENT_TICK }, NULL);
        assert_int_equal(scenario_agent(fleet, "b")->booked.vcpus, 0);
}

TEST(costs_that_come_with_a_vm_are_bounded) {
        LISTENER();
        _cleanup_record_ Order *order = offer_new(1, SMALL);

        order->annotations = record_new(&annotations_schema);
        order->annotations->name = repeated(MIB);
        order->annotations->home = repeated(MIB);
        for (size_t i = 0; i < 1000; i++) {
                Cost *cost = record_new(&cost_schema);

                *cost = (Cost){ repeated(1000 - i), USEC_INFINITY - 1, USEC_INFINITY };
                list_append(&order->annotations->costs, cost);
        }
        hear(fleet, "b", "a", order);

        const VmAnnotations *kept = agent_move(scenario_agent(fleet, "b"), 1)->annotations;
        assert_int_equal(list_length(kept->costs), 64);
        assert_int_equal(((const Cost *) kept->costs->pdata[0])->amount_usec, 100 * USEC_PER_YEAR);
        assert_in_range(record_bytes(kept), 1, 16 * KIB);
}

/* --- Figures that can't be true --- */

TEST(an_absurd_profile_is_ignored) {
        LISTENER();

        for (int flaw = 0; flaw <= 5; flaw++) {
                _cleanup_record_ Profile *profile = record_new(&profile_schema);
                _cleanup_record_ VmSettings *groups = record_new(&vm_settings_schema);

                add_affinity_rules(groups, 0, flaw == 0 ? 8193 : 1);
                *profile = (Profile){ 1,
                                      repeated(flaw == 1 ? MIB : 3),
                                      list_copy(groups->affinity),
                                      16,
                                      { flaw == 2   ? NAN
                                        : flaw == 3 ? -1
                                                    : 1,
                                        flaw == 4 ? INFINITY : 0 } };
                hear(fleet, "b", "a", profile);
                assert_int_equal(profile_of(agent_peer(scenario_agent(fleet, "b"), "a"))->serial, flaw == 5);
        }
}

static double demand_squares(const Agent *agent) {
        _cleanup_record_ ConsolidationRecord *record = consolidate_record(agent);

        return record->demand_squares;
}

static double learned_swings(TestFleet *fleet) {
        scenario_run(fleet, HOURS(3));
        return demand_squares(scenario_agent(fleet, "b"));
}

TEST(one_huge_summary_teaches_no_swing_of_demand_that_lasts_for_months) {
        LISTENER();

        scenario_start(fleet, "b", "web", 1, 1);
        assert_near(learned_swings(fleet), 0, 0.01);
        for (uint64_t i = 0; i < 2; i++) {
                _cleanup_record_ Summary *summary = record_new(&summary_schema);

                *summary = (Summary){
                        1000 + i, HOST_OPEN, .room = { UINT32_MAX, GIB }, .used = { i * UINT32_MAX }
                };
                hear(fleet, "b", "a", summary);
        }
        assert_near(learned_swings(fleet), 8 * 8, 4);
}

/* --- Others' moves --- */

TEST(no_third_host_can_steer_a_move_by_its_id) {
        SCENARIO(3, "Policy.Goal=maintenance");
        const TestVm *web = scenario_start(fleet, "a", "web", 1, 8);

        scenario_run(fleet, MINUTES(1));
        uint64_t id = scenario_ask(fleet, "a", REQUEST_MOVE, "web", "b", (RequestOptions){ 0 });
        /* Each millisecond while the move begins, and then until a second after the 10.5 s that it takes. */
        for (int round = 0; round < 215; round++) {
                scenario_run(fleet, (round < 100 ? 1 : 100) * USEC_PER_MSEC);
                for (unsigned word = 0;
                     agent_move(scenario_agent(fleet, "b"), id) && word <= TARGET_POSSIBLE;
                     word++) {
                        _cleanup_record_ Order *order = offer_new(id, SMALL);
                        _cleanup_record_ Report *report = record_new(&report_schema);

                        order->step = MIN(word, STEP_FORGET);
                        order->fresh = order->paused = true;
                        *report = (Report){ id, word, .begun = true, .stopped = true };
                        hear(fleet, "a", "c", order);
                        hear(fleet, "a", "c", report);
                        hear(fleet, "b", "c", order);
                        hear(fleet, "b", "c", report);
                }
        }
        assert_int_equal(agent_move(scenario_agent(fleet, "a"), id)->outcome, OUTCOME_MOVED);
        assert_string_equal(scenario_where(fleet, "web"), "b");
        assert_false(test_vm_is_paused(web));
}

TEST(an_offer_of_a_vm_that_runs_here_does_it_no_harm) {
        LISTENER();
        const TestVm *web = scenario_start(fleet, "b", "id-1", 1, 1);

        for (OrderStep step = STEP_OFFER; step <= STEP_FORGET; step++) {
                _cleanup_record_ Order *order = offer_new(1, SMALL);

                order->step = step;
                order->fresh = true;
                hear(fleet, "b", "a", order);
                scenario_run(fleet, SECONDS(1));
        }
        assert_int_equal(agent_move(scenario_agent(fleet, "b"), 1)->refusal, REFUSAL_DUPLICATE);
        assert_int_equal(scenario_host(fleet, "b")->tasks & ~(1U << TASK_MEASURE), 0);
        assert_true(test_vm_is_active(web));
}

TEST(a_peer_can_put_no_other_host_to_sleep) {
        LISTENER();
        const Agent *agent = scenario_agent(fleet, "b");

        for (const char *name = "bcz"; *name; name++)
                for (PowerStep step = POWER_STEP_STATE; step <= POWER_STEP_SLEEPERS; step++) {
                        _cleanup_record_ PowerMessage *message = record_new(&power_message_schema);

                        *message = (PowerMessage){ step, 1, record_new(&sleeper_schema) };
                        *message->own =
                                (Sleeper){ xasprintf("%c", *name), POWER_ASLEEP, .boot_usec = MINUTES(1) };
                        list_append(&message->others, record_ref(message->own));
                        hear(fleet, "b", "a", message);
                }
        assert_int_equal(list_length(power_sleepers(agent)), 1);
        assert_non_null(power_sleeper(agent, "a"));
        assert_false(agent->status.sleeping);
}

/* --- Anything at all --- */

#define PICK(random, choices) (choices)[random_below((random), ELEMENTSOF(choices))]

/* Only this share of the fields gets an extreme value, or no message would get past the first check. */
static void fill_at_random(Random *random, const Schema *schema, void *record, double extreme_share) {
        static const uint64_t numbers[] = { 0,         UINT32_MAX,     GIB,       64 * GIB,
                                            INT64_MAX, UINT64_MAX - 1, UINT64_MAX };
        static const double figures[] = { NAN, INFINITY, -INFINITY, -1, 1e-320, 1e15, 1e308 };
        static const char *const words[] = { NULL,    "a",       "b",  "d",        "all",
                                             "web-a", "made-up", "%n", "group:web" };

        FIELD_FOREACH(field, schema) {
                void *value = field_address(field, record), *child;
                bool extreme = random_chance(random, extreme_share);
                uint64_t number = extreme ? PICK(random, numbers) : 1 + random_below(random, 4);

                if (field->type == FIELD_BOOL)
                        *(bool *) value = random_chance(random, 0.3);
                else if (field->type == FIELD_U32)
                        *(uint32_t *) value = (uint32_t) number;
                else if (field->type == FIELD_U64)
                        *(uint64_t *) value = number;
                else if (field->type == FIELD_STRING)
                        *(char **) value = xstrdup(random_chance(random, 0.8) ? PICK(random, words) : NULL);
                else if (field->type == FIELD_ENUM)
                        *(unsigned *) value = (unsigned) random_below(random, field->names->count);
                else if (field->type == FIELD_STRUCT)
                        fill_at_random(random, field->schema, value, extreme_share);
                else if (field->type == FIELD_RECORD && !extreme)
                        fill_at_random(random,
                                       field->schema,
                                       *(void **) value = record_new(field->schema),
                                       extreme_share);
                else if (field->type == FIELD_LIST)
                        for (uint64_t count = random_below(random, 3); count > 0; count--) {
                                fill_at_random(random,
                                               field->schema,
                                               child = record_new(field->schema),
                                               extreme_share);
                                list_append(value, child);
                        }
                else if (field->type != FIELD_RECORD)
                        for (size_t i = 0; i < MAX(field->count, 1); i++)
                                ((double *) value)[i] = extreme ? PICK(random, figures) : (double) number;
        }
}

static void assert_sound(const Agent *agent) {
        Resources taken = agent->used;

        LIST_FOREACH(const Move, move, agent->moves)
                if (move->incoming && move->state >= MOVE_BOOKED && move->state != MOVE_DONE &&
                    !agent_vm(agent, move->vm_id))
                        taken = resources_add(taken, move->offer->manifest->size);
        assert_true(resources_fit(taken, agent->room));
        assert_true(host_status(agent, NULL).price_seconds >= 0);
        assert_true(demand_squares(agent) < 1000);

        LIST_FOREACH(const Vm, vm, agent->vms) {
                double survival = lifetime_survival(agent, vm, agent->now_usec, HOURS(1));

                assert_true(survival >= 0 && survival <= 1);
        }
}

TEST(a_peer_that_says_anything_at_all_leaves_the_agent_sound) {
        size_t n_kinds = 0, booked = 0, believed = 0;

        while (message_kinds[n_kinds].name)
                n_kinds++;

        for (uint64_t seed = 1; seed <= 10; seed++) {
                SCENARIO(4, "VM web-*.PreferApart=all");
                Random random = { seed };
                const Agent *agent = scenario_agent(fleet, "b");

                scenario_host(fleet, "d")->mute = true;
                scenario_start(fleet, "a", "web-a", 2, 8);
                scenario_start(fleet, "b", "web-b", 2, 8);
                scenario_start(fleet, "c", "db", 2, 8);
                for (int i = 0; i < 2000; i++) {
                        const Schema *schema = message_kinds[random_below(&random, n_kinds)].schema;
                        _cleanup_record_ void *message = record_new(schema);

                        /* After a message with the highest serial number, d would be ignored until it
                         * reconnects. */
                        if (i % 50 == 0)
                                (void) scenario_step(
                                        fleet, "b", &(Event){ EVENT_PEER_UP, .peer = "d" }, NULL);
                        fill_at_random(&random, schema, message, 0.3 * random_unit(&random));
                        hear(fleet, "b", "d", message);
                        scenario_run(fleet, random_below(&random, SECONDS(3)));
                        assert_sound(agent);
                        booked += agent->n_bookings;
                        believed += host_status(agent, agent_peer(agent, "d")).state != HOST_UNKNOWN;
                }
        }
        assert_true(booked > 0 && believed > 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(only_so_many_offers_of_one_peer_are_checked_at_once),
                cmocka_unit_test(only_so_many_offers_of_one_peer_are_remembered_and_for_a_while),
                cmocka_unit_test(large_offers_of_one_peer_take_bounded_memory),
                cmocka_unit_test(a_vm_with_an_endless_name_or_endless_groups_is_refused),
                cmocka_unit_test(one_peers_claims_are_bounded_and_end_within_a_day),
                cmocka_unit_test(costs_that_come_with_a_vm_are_bounded),
                cmocka_unit_test(an_absurd_profile_is_ignored),
                cmocka_unit_test(one_huge_summary_teaches_no_swing_of_demand_that_lasts_for_months),
                cmocka_unit_test(no_third_host_can_steer_a_move_by_its_id),
                cmocka_unit_test(an_offer_of_a_vm_that_runs_here_does_it_no_harm),
                cmocka_unit_test(a_peer_can_put_no_other_host_to_sleep),
                cmocka_unit_test(a_peer_that_says_anything_at_all_leaves_the_agent_sound),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
