/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Declared lives: what the keys mean, what the model learns of declarations, and the decisions that use
 * them. */

#include <errno.h>
#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/forecast.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/placement.h"
#include "policy/reasons/room-search.h"
#include "policy/records/ranked-host.h"
#include "tests/unit/drains.h"

#define HOUR 3600.0
#define DAY 86400.0
#define BEGIN_USEC (50 * USEC_PER_YEAR)

#define _cleanup_model_ _cleanup_(lifetime_model_freep)

static const Resources size = { 2, 4 * GIB };

/* --- The model --- */

/* One VM's stay, which ends at `age` by an exit, or by the end of the watch. */
static void watch(LifetimeModel *model, const char *group, double declared, double age, bool exited) {
        Life life = { .group = (char *) group,
                      .size = size,
                      .age_known = true,
                      .born_usec = BEGIN_USEC,
                      .arrived_usec = BEGIN_USEC,
                      .left_usec = BEGIN_USEC + usec_from_seconds(age),
                      .declared = { BEGIN_USEC, usec_add(BEGIN_USEC, usec_from_seconds(declared)) } };
        WatchedVm watched;

        lifetime_model_watch(model, &watched, &life, BEGIN_USEC);
        lifetime_model_unwatch(model, &watched);
        if (exited)
                lifetime_model_learn_exit(model, &life);
}

/* From a minute to 17 hours, and as likely in one doubling as in another. */
static double any_life(Random *random) {
        return 60 * exp2(10 * random_unit(random));
}

static void watch_scaled(LifetimeModel *model, const char *group, double factor, int count) {
        Random random = { 1 };

        for (int i = 0; i < count; i++) {
                double life = any_life(&random);

                watch(model, group, factor * life, life, true);
        }
}

/* A length of 0 declares nothing. */
static double
survival(const LifetimeModel *model, const char *group, double declared, double age, double ahead) {
        DeclaredOdds odds;
        Hazard hazard;
        double chance;

        lifetime_model_predict(model, size, group, &hazard);
        if (declared == 0)
                return hazard_survival(&hazard, age, ahead);
        lifetime_model_predict_declared(model, group, &odds);
        declared_curve(&(DeclaredHazard){ { 0, declared }, &odds, &hazard }, age, &ahead, 1, &chance);
        return chance;
}

TEST(with_no_evidence_three_declarations_in_four_hold) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        assert_true(survival(model, "ci", HOUR, 0, 0.98 * HOUR) > 0.95);
        assert_near(survival(model, "ci", HOUR, 0, 1.02 * HOUR), 0.25, 0.02);
}

TEST(three_dozen_exact_declarations_make_the_prediction_sharp_for_any_group) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        watch_scaled(model, "ci", 1, 36);
        for (int hours = 1; hours <= 8; hours *= 2) {
                assert_true(survival(model, "new", hours * HOUR, 0, 0.98 * hours * HOUR) > 0.9);
                assert_true(survival(model, "new", hours * HOUR, 0, 1.02 * hours * HOUR) < 0.03);
        }
}

TEST(limits_that_are_three_times_too_long_foretell_a_third) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        watch_scaled(model, "ci", 3, 60);
        assert_true(survival(model, "ci", 6 * HOUR, 0, 1.7 * HOUR) > 0.9);
        assert_true(survival(model, "ci", 6 * HOUR, 0, 2.5 * HOUR) < 0.05);
}

TEST(random_declarations_leave_the_ordinary_prediction) {
        for (uint64_t seed = 0; seed < 5; seed++) {
                _cleanup_model_ LifetimeModel *model = lifetime_model_new();
                Random random = { seed };

                for (int i = 0; i < 600; i++) {
                        double declared = i % 5 == 0 ? INFINITY : any_life(&random);

                        watch(model, "ci", declared, any_life(&random), true);
                }
                for (int hours = 1; hours <= 8; hours *= 2) {
                        double ordinary = survival(model, "ci", 0, 600, hours * HOUR);

                        assert_near(survival(model, "ci", 2 * HOUR, 600, hours * HOUR), ordinary, 0.06);
                        assert_near(survival(model, "ci", INFINITY, 600, hours * HOUR), ordinary, 0.06);
                }
        }
}

TEST(a_group_that_outlives_its_declarations_is_told_from_those_that_keep_them) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        watch_scaled(model, "ci", 1, 200);
        for (int i = 0; i < 12; i++)
                watch(model, "demo", HOUR, 3 * HOUR, false);
        assert_true(survival(model, "ci", HOUR, 0, 1.1 * HOUR) < 0.05);
        assert_true(survival(model, "demo", HOUR, 0, 1.1 * HOUR) > 0.8);
}

TEST(a_vm_that_outlives_its_declaration_is_predicted_as_any_other) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        watch_scaled(model, "ci", 1, 200);
        assert_near(survival(model, "ci", HOUR, 1.05 * HOUR, 2 * HOUR),
                    survival(model, "ci", 0, 1.05 * HOUR, 2 * HOUR),
                    1e-9);
}

TEST(permanent_vms_that_last_are_told_from_the_rest_of_their_group) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        Random random = { 1 };

        for (int i = 0; i < 40; i++) {
                watch(model, "web", 0, any_life(&random), true);
                watch(model, "web", INFINITY, 10 * DAY, false);
        }
        assert_true(survival(model, "web", 0, 0, DAY) < 0.6);
        assert_true(survival(model, "web", INFINITY, 0, DAY) > 0.97);
}

TEST(the_curve_falls_and_its_quantiles_agree_with_it_whatever_the_tables_hold) {
        for (uint64_t seed = 0; seed < 300; seed++) {
                Random random = { seed };
                LifeTable table = { 0 };
                DeclaredOdds odds;
                Hazard ordinary;

                hazard_of_all(&table, &ordinary);
                for (size_t bin = 0; bin < AGE_BINS; bin++) {
                        table.exits[bin] = floor(pow(10, (double) (seed % 10) * random_unit(&random)) - 1);
                        table.seconds[bin] = floor(pow(10, (double) (seed % 16) * random_unit(&random)) - 1);
                }
                declared_prior(&odds);
                declared_refine(&odds, &table);

                DeclaredHazard hazard = { { 0, seed % 7 ? any_life(&random) : INFINITY }, &odds, &ordinary };
                double age = any_life(&random), curve[3];
                double ahead[] = { declared_remaining(&hazard, age, 0.1),
                                   declared_remaining(&hazard, age, 0.5),
                                   declared_remaining(&hazard, age, 0.9) };

                declared_curve(&hazard, age, ahead, ELEMENTSOF(ahead), curve);
                for (size_t i = 0; i < ELEMENTSOF(ahead); i++)
                        assert_near(curve[i], 0.9 - 0.4 * (double) i, 0.01);
        }
}

TEST(outcomes_are_stored_and_shared_and_one_peer_is_outvoted) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new(), *peer = lifetime_model_new(),
                                      *restored = lifetime_model_new();
        _cleanup_(actions_done) Actions actions = { 0 };
        _cleanup_record_ EvidenceMessage *lie = record_new(&evidence_message_schema);
        Evidence *row = record_new(&evidence_schema);

        watch_scaled(model, "ci", 3, 100);
        lifetime_model_share(model, BEGIN_USEC + USEC_PER_DAY, &actions);
        for (size_t i = 0; i < actions_count(&actions); i++) {
                const Action *action = actions_get(&actions, i);

                for (size_t from = 1; action->kind == ACTION_SEND && from <= 8; from++)
                        (void) lifetime_model_receive(peer, from, action->record);
                if (action->kind == ACTION_STORE)
                        lifetime_model_restore(restored, action->record);
        }
        assert_true(survival(peer, "ci", 6 * HOUR, 0, 2.5 * HOUR) < 0.05);
        assert_near(survival(restored, "ci", 6 * HOUR, 0, 2 * HOUR),
                    survival(model, "ci", 6 * HOUR, 0, 2 * HOUR),
                    1e-9);

        /* It says that a billion declarations came to nothing. */
        row->cohort = xstrdup("declared:ci");
        outcomes_expose(&row->table, (DeclaredLife){ 0, HOUR }, lifetime_model_common_hazard(model), 0, DAY);
        life_table_scale(&row->table, 1e8);
        list_append(&lie->rows, row);
        (void) lifetime_model_receive(peer, 0, lie);
        assert_in_range(100 * survival(peer, "ci", 6 * HOUR, 0, 2.5 * HOUR), 5, 15);
}

/* --- The keys. A scenario starts on 2023-09-04, at midnight in UTC. --- */

static const Vm *vm_on(const TestFleet *fleet, const char *host, const char *name) {
        return agent_vm(scenario_agent(fleet, host), name);
}

static usec_t declared_end(const TestFleet *fleet, const char *name) {
        return vm_on(fleet, scenario_where(fleet, name), name)->life.declared.end_usec;
}

static double hours_left(const TestFleet *fleet, const char *name) {
        const char *host = scenario_where(fleet, name);

        return lifetime_remaining_seconds(
                       scenario_agent(fleet, host), vm_on(fleet, host, name), fleet->now_usec, 0.5) /
               HOUR;
}

TEST(a_wrong_value_is_refused_with_the_way_out) {
        static const char *const cases[][3] = {
                { "Lifetime", "forever", "or permanent" }, { "Lifetime", "2", "no unit" },
                { "Lifetime", "0", "too short" },          { "Ends", "2031-05-04 18:00", "with its zone" },
                { "Ends", "18", "write 18:00" },           { "Ends", "25:00", "write 18:00" },
        };
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_int_equal(vm_settings_check(cases[i][0], cases[i][1], &error), -EINVAL);
                assert_contains(error.message, cases[i][2]);
        }
}

TEST(a_lifetime_counts_from_the_start_across_a_move_and_a_restart_of_the_agent) {
        SCENARIO(2, STILL "; VM.Lifetime=3h");
        usec_t end_usec = fleet->now_usec + HOURS(2);

        scenario_start_aged(fleet, "a", "job", 1, 1, HOURS(1));
        scenario_run(fleet, MINUTES(30));
        scenario_ask(fleet, "a", REQUEST_MOVE, "job", "b", (RequestOptions){ 0 });
        scenario_run(fleet, MINUTES(30));
        scenario_restart_agent(fleet, "b");
        assert_string_equal(scenario_where(fleet, "job"), "b");
        assert_in_range(declared_end(fleet, "job"), end_usec - SECONDS(1), end_usec + SECONDS(1));
        assert_near(hours_left(fleet, "job"), 1, 0.03);

        /* Nothing ends it, and it is no longer expected to end soon. */
        scenario_run(fleet, HOURS(2));
        assert_true(test_vm_is_active(scenario_vm(fleet, "job")));
        assert_true(hours_left(fleet, "job") > 12);
}

TEST(a_lifetime_says_nothing_of_a_vm_of_unknown_age_unless_it_is_permanent) {
        SCENARIO(1, STILL "; VM.Lifetime=3h");
        TestVm *vm = scenario_start(fleet, "a", "old", 1, 1);

        scenario_shut_off(fleet, "old", false);
        scenario_run(fleet, HOURS(1));
        vm->born_usec = 0;
        scenario_start_again(fleet, "old");
        assert_false(vm_on(fleet, "a", "old")->life.age_known);
        assert_int_equal(declared_end(fleet, "old"), 0);
        scenario_configure(fleet, NULL, "VM.Lifetime=permanent");
        assert_int_equal(declared_end(fleet, "old"), USEC_INFINITY);
}

TEST(a_date_overrides_the_lifetime_for_the_runs_that_begin_before_it) {
        SCENARIO(1, STILL "; VM.Lifetime=permanent; VM.Ends=2023-09-04 08:00 +02:00");
        usec_t end_usec = SCENARIO_START_USEC + HOURS(6);

        /* It is a month old, and its end is still predicted to minutes. */
        scenario_start(fleet, "a", "old", 1, 1);
        scenario_run(fleet, end_usec - HOURS(1) - fleet->now_usec);
        assert_near(hours_left(fleet, "old"), 1, 0.07);

        scenario_run(fleet, HOURS(2));
        scenario_restart_agent(fleet, "a");
        scenario_start_aged(fleet, "a", "late", 1, 1, 0);
        assert_int_equal(declared_end(fleet, "old"), end_usec);
        assert_int_equal(declared_end(fleet, "late"), USEC_INFINITY);
}

TEST(a_vms_own_lifetime_overrides_the_files_end) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_list_ GPtrArray *own = NULL;

        assert_int_equal(settings_set(settings, "VM web", "Ends", "18:00", NULL), 0);
        list_append(&own,
                    record_from(&setting_schema,
                                &(Setting){ .key = (char *) "Lifetime", .value = (char *) "permanent" }));

        _cleanup_record_ VmSettings *plain = vm_settings_resolve(settings, "web", NULL, NULL);
        _cleanup_record_ VmSettings *declared = vm_settings_resolve(settings, "web", own, NULL);
        assert_true(plain->ends.time_of_day);
        assert_false(declared->ends.time_of_day);
        assert_int_equal(declared->lifetime_usec, USEC_INFINITY);
}

TEST(ends_follows_the_hosts_date_and_zone) {
        SCENARIO(1, STILL "; VM class-*.Ends=18:00; VM demo.Ends=2023-09-06 00:00 UTC");
        HostInfo host = scenario_agent(fleet, "a")->host;

        scenario_start_aged(fleet, "a", "class-1", 1, 1, 0);
        scenario_start_aged(fleet, "a", "demo", 1, 1, 0);
        scenario_run(fleet, HOURS(19));
        scenario_start_aged(fleet, "a", "class-2", 1, 1, 0);
        assert_int_equal(declared_end(fleet, "class-1"), SCENARIO_START_USEC + HOURS(18));
        assert_int_equal(declared_end(fleet, "class-2"), SCENARIO_START_USEC + HOURS(42));

        /* The date is set an hour ahead, and summer time adds another. */
        host.wall_offset_usec = HOURS(1);
        host.utc_offset_seconds = 7200;
        scenario_step(fleet, "a", &(Event){ EVENT_HOST_UP, .host = host }, NULL);
        assert_int_equal(declared_end(fleet, "demo"), SCENARIO_START_USEC + HOURS(47));
        assert_int_equal(declared_end(fleet, "class-2"), SCENARIO_START_USEC + HOURS(40));
}

/* --- Decisions --- */

TEST(a_prediction_says_how_many_vms_it_rests_on_even_those_of_a_peer) {
        SCENARIO(2, STILL "; Policy.RestartGrace=0; VM ci-*.Lifetime=1h");

        scenario_start_aged(fleet, "a", "first", 1, 1, 0);
        scenario_run(fleet, MINUTES(1));
        assert_near(lifetime_basis(vm_on(fleet, "a", "first"), fleet->now_usec).vms, 0, 0);
        scenario_end(fleet, "first");

        static const char *const names[] = { "ci-1", "ci-2", "ci-3", "web-1", "web-2" };
        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                scenario_start_aged(fleet, "a", names[i], 1, 1, 0);
        scenario_run(fleet, HOURS(1));
        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                scenario_end(fleet, names[i]);
        scenario_run(fleet, MINUTES(10));

        scenario_start_aged(fleet, "b", "ci-4", 1, 1, MINUTES(5));
        PredictionBasis basis = lifetime_basis(vm_on(fleet, "b", "ci-4"), fleet->now_usec);
        assert_near(basis.vms, 5, 0.1);
        assert_near(basis.group_vms, 3, 0.1);
        assert_near(basis.declarations, 3, 0.1);
}

TEST(the_forecast_of_an_old_vm_keeps_up_around_its_declared_end) {
        SCENARIO(1, STILL "; VM.Ends=2023-09-04 10:00 UTC");

        scenario_start(fleet, "a", "old", 1, 1);
        scenario_run(fleet, SCENARIO_START_USEC + MINUTES(590) - fleet->now_usec);
        assert_true(vm_on(fleet, "a", "old")->forecast->median_seconds < 20 * 60);
        scenario_run(fleet, MINUTES(20));
        assert_true(vm_on(fleet, "a", "old")->forecast->median_seconds > DAY);
}

TEST(a_drain_expects_only_the_declared_to_end_and_moves_one_that_does_not) {
        SCENARIO(2, STILL "; VM job-*.Lifetime=2h; VM db.Lifetime=permanent");

        scenario_start_aged(fleet, "a", "job-1", 1, 1, 0);
        scenario_start_aged(fleet, "a", "job-2", 1, 1, 0);
        scenario_start_aged(fleet, "a", "server", 1, 1, 0);
        scenario_start_aged(fleet, "a", "db", 1, 1, 0);
        scenario_run(fleet, MINUTES(1));
        drain(fleet, "a", (RequestOptions){ HOURS(4) });

        _cleanup_record_ Drain *plan = drain_describe(scenario_agent(fleet, "a"), fleet->now_usec);
        assert_int_equal(step_of(plan, "job-1")->fate, FATE_END);
        assert_int_equal(step_of(plan, "server")->fate, FATE_MOVE);
        assert_true(step_of(plan, "db")->start_usec < step_of(plan, "server")->start_usec);
        assert_true(step_of(plan, "server")->start_usec < step_of(plan, "job-1")->start_usec);

        scenario_run(fleet, HOURS(2));
        scenario_end(fleet, "job-1");
        scenario_run(fleet, HOURS(2));
        assert_int_equal(drain_state(fleet, "a"), DRAIN_DONE);
        assert_string_equal(scenario_where(fleet, "job-2"), "b");
}

TEST(consolidation_waits_for_a_declared_end_and_moves_a_vm_that_outlives_it) {
        for (int declared = 0; declared <= 1; declared++) {
                SCENARIO(2, "VM db.Pin=yes; Policy.MigrationCost=2h; Policy.MinBusyHosts=1");

                if (declared)
                        scenario_configure(fleet, NULL, "VM job.Ends=2023-09-04 01:00 UTC");
                scenario_start(fleet, "a", "db", 4, 16);
                scenario_start(fleet, "b", "job", 1, 1);
                scenario_run(fleet, MINUTES(55));
                assert_int_equal(fleet->moves, !declared);
                scenario_run(fleet, HOURS(2));
                assert_string_equal(scenario_where(fleet, "job"), "a");
        }
}

static void assert_placed(TestFleet *fleet, const char *lifetime, const char *host) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        Setting *setting = record_new(&setting_schema);
        _cleanup_list_ GPtrArray *hosts = NULL;
        Answer answer = { 0 };

        *info = (VmInfo){ .name = xstrdup(lifetime), .size = { 1, GIB } };
        *setting = (Setting){ .key = xstrdup("Lifetime"), .value = xstrdup(lifetime) };
        list_append(&info->settings, setting);
        assert_int_equal(placement_rank_all(scenario_agent(fleet, "a"), fleet->now_usec, info, &hosts, NULL),
                         0);
        assert_string_equal(((RankedHost *) hosts->pdata[0])->name, host);

        scenario_step(fleet,
                      "a",
                      &(Event){ EVENT_REQUEST,
                                .record = info,
                                .options = &(RequestOptions){ .dry_run = true },
                                .request = REQUEST_PLACE },
                      &answer);
        scenario_run(fleet, SECONDS(1));
        assert_string_equal(room_search(scenario_agent(fleet, "a"), answer.job_id)->host, host);
}

/* The fuller host is the better fit, but a long life would keep it busy. */
TEST(a_new_vm_goes_to_a_host_whose_vms_outlast_its_declared_life) {
        SCENARIO(2, STILL "; Policy.Placement=nilas; VM job.Lifetime=2h");

        scenario_start_aged(fleet, "a", "job", 8, 32, 0);
        scenario_start(fleet, "b", "db", 2, 8);
        scenario_run(fleet, MINUTES(5));
        assert_placed(fleet, "1h", "a");
        assert_placed(fleet, "10h", "b");
        assert_placed(fleet, "permanent", "b");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(with_no_evidence_three_declarations_in_four_hold),
                cmocka_unit_test(three_dozen_exact_declarations_make_the_prediction_sharp_for_any_group),
                cmocka_unit_test(limits_that_are_three_times_too_long_foretell_a_third),
                cmocka_unit_test(random_declarations_leave_the_ordinary_prediction),
                cmocka_unit_test(a_group_that_outlives_its_declarations_is_told_from_those_that_keep_them),
                cmocka_unit_test(a_vm_that_outlives_its_declaration_is_predicted_as_any_other),
                cmocka_unit_test(permanent_vms_that_last_are_told_from_the_rest_of_their_group),
                cmocka_unit_test(the_curve_falls_and_its_quantiles_agree_with_it_whatever_the_tables_hold),
                cmocka_unit_test(outcomes_are_stored_and_shared_and_one_peer_is_outvoted),
                cmocka_unit_test(a_wrong_value_is_refused_with_the_way_out),
                cmocka_unit_test(a_lifetime_counts_from_the_start_across_a_move_and_a_restart_of_the_agent),
                cmocka_unit_test(a_lifetime_says_nothing_of_a_vm_of_unknown_age_unless_it_is_permanent),
                cmocka_unit_test(a_date_overrides_the_lifetime_for_the_runs_that_begin_before_it),
                cmocka_unit_test(a_vms_own_lifetime_overrides_the_files_end),
                cmocka_unit_test(ends_follows_the_hosts_date_and_zone),
                cmocka_unit_test(a_prediction_says_how_many_vms_it_rests_on_even_those_of_a_peer),
                cmocka_unit_test(the_forecast_of_an_old_vm_keeps_up_around_its_declared_end),
                cmocka_unit_test(a_drain_expects_only_the_declared_to_end_and_moves_one_that_does_not),
                cmocka_unit_test(consolidation_waits_for_a_declared_end_and_moves_a_vm_that_outlives_it),
                cmocka_unit_test(a_new_vm_goes_to_a_host_whose_vms_outlast_its_declared_life),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
