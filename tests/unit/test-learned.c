/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The training wheels: whatever its weights, a model breaks no rule, and the agent stops trusting a bad one.
 */

#include <float.h>
#include <stdio.h>

#include "base/alloc.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "tests/unit/networks.h"
#include "tests/unit/stage.h"

#define LEARNED "Policy.Policy=learned"
#define EAGER 1000
#define IDLE (-1000)

/* Takes the reference. */
static void install(Stage *stage, Network *network, const char *checksum) {
        network->checksum = xstrdup(checksum);
        LIST_FOREACH(StageHost, host, stage->hosts) {
                _cleanup_record_ Settings *settings = record_copy(host->settings);

                record_assign(&settings->network, network);
                record_assign(&host->settings, settings);
        }
        record_unref(network);
        stage_configure(stage, NULL, "");
}

/* The rule empties c, which holds least. */
static void three_lasting_vms(Stage *stage) {
        stage_start(stage, "a", "vm-a", 6, 24);
        stage_start(stage, "b", "vm-b", 4, 16);
        stage_start(stage, "c", "vm-c", 1, 4);
}

static const Decision *decision_on(const Stage *stage, const char *host) {
        return planner_decision(stage_agent(stage, host));
}

static void assert_rule_decides(const Stage *stage, const char *words) {
        const Decision *decision = decision_on(stage, "c");

        assert_int_equal(decision->verdict, VERDICT_MOVE);
        assert_int_equal(decision->policy, DECISION_POLICY_RULE);
        assert_contains(decision->model_detail, "The hand-made rule decides");
        assert_contains(decision->model_detail, words);
}

TEST(a_model_that_corrects_nothing_moves_as_the_rule_does) {
        STAGE(3, LEARNED "; Agent.Mode=advise");

        install(stage, network_biased(0), "plain");
        three_lasting_vms(stage);
        stage_run(stage, HOURS(1));
        assert_int_equal(decision_on(stage, "c")->policy, DECISION_POLICY_LEARNED);
        assert_contains(decision_on(stage, "c")->explanation, "The model prefers to empty this host");

        stage_configure(stage, NULL, "Agent.Mode=act");
        stage_run(stage, HOURS(1));
        assert_string_equal(stage_where(stage, "vm-c"), "a");
}

TEST(a_model_picks_the_target) {
        STAGE(3, LEARNED);
        Network *network = network_biased(0);

        network->weights[layer_offset(LAYER_TARGET_SCORE) + ACTION_UNITS + INPUT_TARGET_MEMORY_LEFT -
                         INPUT_TARGET_RULE] = 1000;
        install(stage, network, "roomy");
        three_lasting_vms(stage);
        stage_run(stage, HOURS(1));
        assert_string_equal(stage_where(stage, "vm-c"), "b");
}

TEST(a_shadow_is_recorded_and_not_followed) {
        STAGE(3, "Policy.Policy=shadow; Agent.Mode=advise");

        install(stage, network_biased(EAGER), "eager");
        three_lasting_vms(stage);
        stage_run(stage, HOURS(1));
        assert_string_equal(((Choice *) decision_on(stage, "c")->choices->pdata[0])->shadow_target, "a");

        install(stage, network_biased(IDLE), "idle");
        stage_run(stage, HOURS(1));
        assert_int_equal(decision_on(stage, "c")->verdict, VERDICT_MOVE);
        assert_int_equal(decision_on(stage, "c")->policy, DECISION_POLICY_RULE);
        assert_string_equal(decision_on(stage, "c")->model_verdict, "wait");

        stage_configure(stage, NULL, "Agent.Mode=act");
        stage_run(stage, HOURS(1));
        assert_int_equal(stage_count(stage, "c"), 0);
}

TEST(no_weights_get_past_a_rule) {
        static const char *const rules[] = {
                "VM vm-*.Pin=yes",
                "VM vm-*.KeepApart=all",
                "Policy.MinBusyHosts=3",
                "Policy.Threshold=0%",
                "Rules.MoveWindows=Sun 01:00-02:00",
                "Rules.SpareHosts=2",
                "Agent.Mode=advise",
                "Policy.Goal=maintenance",
                "",
        };

        for (size_t i = 0; i < ELEMENTSOF(rules); i++)
                for (uint64_t seed = 0; seed < 4; seed++) {
                        STAGE(3, LEARNED);

                        stage_configure(stage, NULL, rules[i]);
                        install(stage, seed > 0 ? network_random(seed, 10) : network_biased(EAGER), "bad");
                        three_lasting_vms(stage);
                        stage_run(stage, HOURS(8));
                        assert_int_equal(stage->moves, isempty(rules[i]));
                }
}

TEST(an_eager_model_keeps_to_the_cap_on_moves) {
        STAGE(3, LEARNED "; Rules.MaxMovesPerHour=1");

        install(stage, network_biased(EAGER), "eager");
        stage_start(stage, "a", "vm-a", 8, 32);
        stage_start(stage, "b", "vm-b", 8, 32);
        stage_start(stage, "c", "one", 1, 1);
        stage_start(stage, "c", "two", 1, 1);
        stage_run(stage, MINUTES(59));
        assert_int_equal(stage->moves, 1);
}

TEST(without_a_model_the_rule_decides) {
        STAGE(3, LEARNED "; Agent.Mode=advise");

        three_lasting_vms(stage);
        stage_run(stage, HOURS(1));
        assert_rule_decides(stage, "there is no model");
}

TEST(outside_its_range_the_model_gives_way_and_comes_back) {
        STAGE(3, LEARNED "; Agent.Mode=advise; Policy.MigrationCost=1min");
        Network *network = network_biased(IDLE);

        /* ln(900 s) / 8 */
        network->low[INPUT_FLEET_MIGRATION_COST] = network->high[INPUT_FLEET_MIGRATION_COST] = 0.85;
        install(stage, network, "narrow");
        three_lasting_vms(stage);
        stage_run(stage, HOURS(1));
        assert_rule_decides(stage, "input migration-cost is 0.51");

        stage_configure(stage, NULL, "Policy.MigrationCost=15min");
        stage_run(stage, HOURS(1));
        assert_int_equal(decision_on(stage, "c")->policy, DECISION_POLICY_LEARNED);
}

TEST(a_score_that_overflows_bars_the_model_until_there_is_another) {
        STAGE(3, LEARNED "; Agent.Mode=advise");
        Network *network = network_biased(DBL_MAX);

        network->weights[layer_offset(LAYER_EMPTY_SCORE) + ACTION_UNITS + INPUT_EMPTY_COST -
                         INPUT_EMPTY_RULE] = DBL_MAX;
        install(stage, network, "huge");
        three_lasting_vms(stage);
        stage_run(stage, HOURS(1));
        assert_rule_decides(stage, "no finite number");

        install(stage, network_biased(0), "plain");
        stage_run(stage, HOURS(1));
        assert_int_equal(decision_on(stage, "c")->policy, DECISION_POLICY_LEARNED);
}

/* The debt may reach 24 times MigrationCost=, which is six hours. */
TEST(a_model_that_never_moves_is_overruled) {
        STAGE(3, LEARNED);

        install(stage, network_biased(IDLE), "idle");
        three_lasting_vms(stage);
        stage_run(stage, HOURS(5));
        assert_int_equal(stage->moves, 0);
        assert_contains(decision_on(stage, "c")->explanation, "The model prefers to wait");
        stage_run(stage, HOURS(2));
        assert_int_equal(stage->moves, 1);
}

/* Each job would have ended within ten minutes, and its move costs more than that. */
static unsigned moves_of_jobs(Stage *stage, unsigned n_rounds) {
        unsigned before = stage->moves;

        for (unsigned round = 0; round < n_rounds; round++) {
                char names[4][32];

                for (unsigned i = 0; i < ELEMENTSOF(names); i++) {
                        (void) snprintf(names[i], sizeof(names[i]), "job-%u", stage->actors->len);
                        stage_start_aged(stage, "c", names[i], 1, 1, 0);
                }
                stage_run(stage, MINUTES(10));
                for (unsigned i = 0; i < ELEMENTSOF(names); i++)
                        stage_end(stage, names[i]);
                stage_run(stage, MINUTES(20));
        }
        return stage->moves - before;
}

TEST(a_model_whose_moves_cost_more_than_they_save_is_barred_for_a_week) {
        STAGE(3, LEARNED "; Policy.RestartGrace=0");

        install(stage, network_biased(EAGER), "eager");
        stage_start(stage, "a", "vm-a", 8, 32);
        stage_start(stage, "b", "vm-b", 8, 32);
        assert_true(moves_of_jobs(stage, 40) >= 24);
        assert_contains(decision_on(stage, "c")->model_detail, "more than they saved");

        stage_restart_agent(stage, "c");
        assert_int_equal(moves_of_jobs(stage, 4), 0);
        stage_run(stage, HOURS(7 * 24));
        assert_true(moves_of_jobs(stage, 1) > 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_model_that_corrects_nothing_moves_as_the_rule_does),
                cmocka_unit_test(a_model_picks_the_target),
                cmocka_unit_test(a_shadow_is_recorded_and_not_followed),
                cmocka_unit_test(no_weights_get_past_a_rule),
                cmocka_unit_test(an_eager_model_keeps_to_the_cap_on_moves),
                cmocka_unit_test(without_a_model_the_rule_decides),
                cmocka_unit_test(outside_its_range_the_model_gives_way_and_comes_back),
                cmocka_unit_test(a_score_that_overflows_bars_the_model_until_there_is_another),
                cmocka_unit_test(a_model_that_never_moves_is_overruled),
                cmocka_unit_test(a_model_whose_moves_cost_more_than_they_save_is_barred_for_a_week),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
