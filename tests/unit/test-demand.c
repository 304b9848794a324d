/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The history of the fleet's demand: what is sampled and stored, what it forecasts, and what follows for
 * emptying and waking hosts. Hosts have 16 vCPUs, and a scenario starts on a Monday at midnight. */

#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/demand-history.h"
#include "tests/fleet/store.h"
#include "tests/unit/scenario.h"

#define STILL "Policy.Goal=maintenance"
#define SLEEPY STILL "; Power.Sleep=poweroff; Power.WakeMAC=00:00:5e:00:53:01"
#define DAYS(count) ((count) *USEC_PER_DAY)
#define ROW_USEC (DEMAND_ROW_PERIODS * DEMAND_PERIOD_USEC)

/* --- Made-up pasts --- */

/* Returns the change in vCPUs in the period that begins so long after a Monday's midnight, or NAN if it
 * wasn't watched. */
typedef double (*DemandPattern)(usec_t week_usec);

static double steady(_unused_ usec_t week_usec) {
        return 0;
}

static double daily(usec_t week_usec) {
        usec_t usec = week_usec % DAYS(1);

        return usec == HOURS(8) ? 12 : usec == HOURS(18) ? -12 : 0;
}

static double on_working_days(usec_t week_usec) {
        return week_usec < DAYS(5) ? daily(week_usec) : 0;
}

static double daily_with_a_gap(usec_t week_usec) {
        return week_usec % DAYS(1) == HOURS(7) ? NAN : daily(week_usec);
}

static double beyond_any_fleet(usec_t week_usec) {
        return daily(week_usec) * 1e30;
}

/* Restarts every agent with a database that holds the pattern for so many days up to now. */
static void give_past(TestFleet *fleet, unsigned n_days, DemandPattern pattern) {
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                GHashTable *rows = test_store_rows(host, TABLE_DEMAND);

                g_hash_table_remove_all(rows);
                for (usec_t usec = (fleet->now_usec - DAYS(n_days)) / ROW_USEC * ROW_USEC;
                     usec < fleet->now_usec;
                     usec += ROW_USEC) {
                        DemandRow *row = record_new(&demand_row_schema);

                        row->begin_usec = usec;
                        for (size_t i = 0; i < DEMAND_ROW_PERIODS; i++) {
                                double change = pattern(
                                        (usec + i * DEMAND_PERIOD_USEC + DAYS(28) - SCENARIO_START_USEC) %
                                        DAYS(7));

                                row->watched[i] = !isnan(change);
                                row->vcpus_change[i] = isnan(change) ? 0 : change;
                                row->vcpus_peak[i] = fmax(change, 0);
                        }
                        g_hash_table_insert(rows, xasprintf("past-%" PRIu64, usec), row);
                }
                scenario_restart_agent(fleet, host->name);
        }
}

static void run_until(TestFleet *fleet, usec_t since_start_usec) {
        scenario_run(fleet, SCENARIO_START_USEC + since_start_usec - fleet->now_usec);
}

/* Returns for how many of the next 12 hours host a expects 4 spare vCPUs to last, if without a history it
 * would expect them to last for ever. */
static double lasting_hours(const TestFleet *fleet) {
        double curve[GRID_POINTS];
        TimeGrid grid;

        grid_init(&grid, 60, 86400);
        for (size_t i = 0; i < GRID_POINTS; i++)
                curve[i] = 1;
        demand_history_refine(scenario_agent(fleet, "a"), (Resources){ 4, 64 * GIB }, &grid, curve);
        for (size_t i = 1; i < GRID_POINTS; i++)
                assert_true(curve[i] >= 0 && curve[i] <= curve[i - 1]);
        return curve_integral(curve, &grid, 0, 12 * 3600) / 3600;
}

static double lasting_hours_at(usec_t since_start_usec, unsigned n_days, DemandPattern pattern) {
        SCENARIO(2, STILL);

        run_until(fleet, since_start_usec);
        give_past(fleet, n_days, pattern);
        return lasting_hours(fleet);
}

static uint64_t usual_vcpus(TestFleet *fleet, usec_t ahead_usec) {
        scenario_step(fleet, "a", &(Event){ EVENT_TICK }, NULL);
        return demand_history_usual_rise(scenario_agent(fleet, "a"), ahead_usec).vcpus;
}

/* --- The forecast --- */

TEST(without_a_history_the_far_future_is_doubted) {
        SCENARIO(2, STILL);

        /* The chance is 8 h / (8 h + t), whose integral is 8 h × ln (1 + t / 8 h). */
        assert_near(lasting_hours(fleet), 8 * log(1 + 12.0 / 8), 0.1);
}

TEST(room_that_has_always_lasted_is_expected_to) {
        assert_near(lasting_hours_at(HOURS(7), 14, steady), 12, 0.1);
}

TEST(room_that_goes_each_morning_lasts_longer_from_the_evening) {
        double morning = lasting_hours_at(HOURS(7), 14, daily),
               evening = lasting_hours_at(HOURS(19), 14, daily);

        /* The truth is 1 h and 12 h. The other hours of the day count too, so the forecast lies between. */
        assert_true(evening > morning + 2);
}

/* In each 10 hours demand is high for 5, so the time of day tells little. */
static double in_waves(usec_t week_usec) {
        usec_t usec = week_usec % HOURS(10);

        return usec == 0 ? 12 : usec == HOURS(5) ? -12 : 0;
}

static double in_opposite_waves(usec_t week_usec) {
        return -in_waves(week_usec);
}

TEST(room_lasts_less_when_demand_is_below_its_mean) {
        double high = lasting_hours_at(HOURS(165), 6, in_waves),
               low = lasting_hours_at(HOURS(165), 6, in_opposite_waves);

        /* From a trough it lasts 2.5 h on average, and from a crest for ever. */
        assert_true(low < 6);
        assert_true(high > 8);
}

TEST(a_rise_after_a_gap_says_nothing_of_the_time_before_the_gap) {
        /* Only the moments from 07:15 to 08:00 have seen their room go. */
        assert_true(lasting_hours_at(HOURS(2), 14, daily_with_a_gap) >
                    lasting_hours_at(HOURS(2), 14, daily) + 3);
}

TEST(a_rise_is_usual_once_two_days_have_shown_it_at_this_time) {
        SCENARIO(2, STILL);

        run_until(fleet, HOURS(6));
        give_past(fleet, 1, daily);
        assert_int_equal(usual_vcpus(fleet, HOURS(2)), 0);
        give_past(fleet, 2, daily);
        assert_int_equal(usual_vcpus(fleet, HOURS(2)), 12);
        assert_int_equal(usual_vcpus(fleet, HOURS(2) - 1), 0);
        give_past(fleet, 2, daily_with_a_gap);
        assert_int_equal(usual_vcpus(fleet, HOURS(2)), 0);
}

/* --- Sampling and storing --- */

/* From midnight to midnight, 12 vCPUs run on that host from 08:05 to 18:05. */
static void work_a_day(TestFleet *fleet, const char *host) {
        _cleanup_free_ char *name = xasprintf("desk-%u", fleet->vms->len);

        scenario_run(fleet, HOURS(8) + MINUTES(5));
        scenario_start_aged(fleet, host, name, 12, 1, 0);
        scenario_run(fleet, HOURS(10));
        scenario_end(fleet, name);
        scenario_run(fleet, HOURS(6) - MINUTES(5));
}

TEST(a_peers_demand_is_learned_and_survives_a_restart) {
        SCENARIO(2, STILL);

        work_a_day(fleet, "b");
        work_a_day(fleet, "b");
        scenario_run(fleet, HOURS(7));
        assert_int_equal(usual_vcpus(fleet, HOURS(1)), 12);

        scenario_restart_agent(fleet, "a");
        assert_int_equal(usual_vcpus(fleet, HOURS(1)), 12);
}

TEST(a_restart_is_no_rise_in_demand) {
        SCENARIO(2, STILL);

        scenario_start(fleet, "a", "web", 12, 1);
        scenario_start(fleet, "b", "db", 12, 1);
        for (unsigned i = 0; i < 12; i++) {
                scenario_run(fleet, MINUTES(100));
                scenario_restart_agent(fleet, i % 2 == 0 ? "a" : "b");
        }
        scenario_run(fleet, HOURS(12));

        GHashTable *stored = test_store_rows(scenario_host(fleet, "a"), TABLE_DEMAND);
        g_autoptr(GList) rows = g_hash_table_get_values(stored);
        assert_non_null(rows);
        for (const GList *link = rows; link; link = link->next)
                for (size_t i = 0; i < DEMAND_ROW_PERIODS; i++)
                        assert_true(((const DemandRow *) link->data)->vcpus_peak[i] == 0);
}

static void count_writes(TestHost *host, const Action *action) {
        *(unsigned *) host->fleet->userdata +=
                host->index == 0 && action->kind == ACTION_STORE && action->table == TABLE_DEMAND;
}

TEST(an_idle_host_stores_its_history_every_six_hours) {
        SCENARIO(2, STILL);
        unsigned n_writes = 0;

        scenario_start(fleet, "a", "web", 1, 1);
        scenario_run(fleet, HOURS(3));
        fleet->userdata = &n_writes;
        fleet->hooks.before_action = count_writes;
        scenario_run(fleet, DAYS(1));
        assert_int_equal(n_writes, 4);
}

TEST(rows_that_are_damaged_or_from_another_time_are_ignored) {
        static const usec_t begins[] = {
                0, SCENARIO_START_USEC - DAYS(30), SCENARIO_START_USEC + DAYS(1), USEC_INFINITY
        };
        SCENARIO(2, STILL);
        double unlearned = lasting_hours(fleet);

        for (size_t i = 0; i < ELEMENTSOF(begins) + 1; i++) {
                bool damaged = i == ELEMENTSOF(begins);
                _cleanup_record_ DemandRow *row = record_new(&demand_row_schema);

                row->begin_usec = damaged ? SCENARIO_START_USEC - DAYS(1) : begins[i];
                for (size_t j = 0; j < DEMAND_ROW_PERIODS; j++) {
                        row->watched[j] = 1;
                        row->vcpus_change[j] = row->vcpus_peak[j] = damaged ? NAN : 12;
                }
                scenario_step(
                        fleet, "a", &(Event){ EVENT_RESTORE, .record = row, .table = TABLE_DEMAND }, NULL);
                assert_near(lasting_hours(fleet), unlearned, 1e-9);
        }

        give_past(fleet, 14, beyond_any_fleet);
        assert_int_equal(usual_vcpus(fleet, HOURS(9)), 0);
}

/* --- Emptying a host --- */

/* Host a has 8 small VMs, which leave 4 vCPUs spare on the others. Returns whether it is emptied within half
 * an hour from that time. That costs over 5 hours, which only a whole night repays. */
static bool is_emptied_at(usec_t since_start_usec, DemandPattern pattern) {
        SCENARIO(3, STILL "; Policy.MigrationCost=40min");

        for (char name[] = "web-0"; name[4] < '8'; name[4]++)
                scenario_start(fleet, "a", name, 1, 1);
        scenario_start(fleet, "b", "db-1", 10, 1)->touched_bytes = GIB;
        scenario_start(fleet, "c", "db-2", 10, 1)->touched_bytes = GIB;
        scenario_set_cost(fleet, "db-1", "dear", HOURS(100), 0);
        scenario_set_cost(fleet, "db-2", "dear", HOURS(100), 0);
        run_until(fleet, since_start_usec);
        give_past(fleet, 21, pattern);
        scenario_run(fleet, MINUTES(5));
        scenario_configure(fleet, NULL, "Policy.Goal=consolidate");
        scenario_run(fleet, MINUTES(30));
        return scenario_count(fleet, "a") == 0;
}

TEST(a_host_that_is_needed_each_morning_is_emptied_in_the_evening_and_not_just_before) {
        assert_true(is_emptied_at(HOURS(7), steady));
        assert_false(is_emptied_at(HOURS(7), daily));
        assert_true(is_emptied_at(HOURS(19), daily));
}

/* --- Waking a host --- */

/* Two hosts are half full. A third sleeps, and is needed if 12 vCPUs more are to leave 8 free. */
static bool wakes_before_eight(unsigned weekday, unsigned n_days, DemandPattern pattern) {
        SCENARIO(3, STILL);

        scenario_start(fleet, "a", "web", 8, 1);
        scenario_start(fleet, "b", "db", 8, 1);
        run_until(fleet, DAYS(weekday) + HOURS(6));
        give_past(fleet, n_days, pattern);
        scenario_configure(fleet, NULL, SLEEPY);
        scenario_run(fleet, MINUTES(105));
        assert_false(scenario_host(fleet, "c")->powered);
        scenario_run(fleet, MINUTES(15));
        return scenario_host(fleet, "c")->powered;
}

TEST(a_host_is_woken_before_the_usual_morning_rise) {
        assert_true(wakes_before_eight(0, 14, on_working_days));
        assert_true(wakes_before_eight(4, 14, on_working_days));
}

TEST(no_host_is_woken_on_a_saturday_that_is_usually_quiet) {
        assert_false(wakes_before_eight(5, 7, on_working_days));
        assert_false(wakes_before_eight(5, 22, on_working_days));
}

TEST(no_host_is_woken_early_without_a_history) {
        assert_false(wakes_before_eight(0, 0, daily));
}

TEST(a_host_whose_only_peer_sleeps_still_learns_the_morning_rise) {
        SCENARIO(2, SLEEPY "; Power.MinHosts=1");

        scenario_start(fleet, "a", "web", 1, 1);
        work_a_day(fleet, "a");
        work_a_day(fleet, "a");
        scenario_run(fleet, HOURS(7) + MINUTES(45));
        assert_false(scenario_host(fleet, "b")->powered);
        scenario_run(fleet, MINUTES(15));
        assert_true(scenario_host(fleet, "b")->powered);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(without_a_history_the_far_future_is_doubted),
                cmocka_unit_test(room_that_has_always_lasted_is_expected_to),
                cmocka_unit_test(room_that_goes_each_morning_lasts_longer_from_the_evening),
                cmocka_unit_test(room_lasts_less_when_demand_is_below_its_mean),
                cmocka_unit_test(a_rise_after_a_gap_says_nothing_of_the_time_before_the_gap),
                cmocka_unit_test(a_rise_is_usual_once_two_days_have_shown_it_at_this_time),
                cmocka_unit_test(a_peers_demand_is_learned_and_survives_a_restart),
                cmocka_unit_test(a_restart_is_no_rise_in_demand),
                cmocka_unit_test(an_idle_host_stores_its_history_every_six_hours),
                cmocka_unit_test(rows_that_are_damaged_or_from_another_time_are_ignored),
                cmocka_unit_test(
                        a_host_that_is_needed_each_morning_is_emptied_in_the_evening_and_not_just_before),
                cmocka_unit_test(a_host_is_woken_before_the_usual_morning_rise),
                cmocka_unit_test(no_host_is_woken_on_a_saturday_that_is_usually_quiet),
                cmocka_unit_test(no_host_is_woken_early_without_a_history),
                cmocka_unit_test(a_host_whose_only_peer_sleeps_still_learns_the_morning_rise),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
