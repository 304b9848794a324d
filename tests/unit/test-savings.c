/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Savings in kWh and money: the two keys, the sums over unlike hosts, and the record for the bus. */

#include <errno.h>

#include "cli/print/energy.h"
#include "cli/report/record.h"
#include "sim/history/totals.h"
#include "tests/unit/test.h"

#define HOUR 3600.0
#define EXACT 1e-9

#define _cleanup_report_ _cleanup_(fleet_report_freep)

static usec_t at(double hours) {
        return 55 * USEC_PER_YEAR + usec_from_seconds(hours * HOUR);
}

static TimeSpan between(double from, double until) {
        return (TimeSpan){ at(from), at(until) };
}

static HostHistory *add_host(FleetReport *report, const char *name, double watts, const char *price) {
        HostHistory *host = fleet_history_add_host(report->history, name, (Resources){ 8, 8 * GIB });

        host_history_set_energy(host, watts, price);
        return host;
}

/* Of an old VM that takes a quarter of a host. */
static void stay(HostHistory *host, const char *id, double arrived, double left) {
        host_history_add_life(host,
                              &(Life){ .vm_id = (char *) id,
                                       .size = { 2, GIB },
                                       .arrived_usec = at(arrived),
                                       .left_usec = at(left),
                                       .ending = ENDING_EXITED });
}

static ShownReport *finish(FleetReport *report, double hours) {
        fleet_history_finish(report->history, at(0), at(hours));
        energy_list_gaps(report->history, report->gaps);
        if (report->advising)
                fleet_report_replay(report);
        return report_to_record(report);
}

TEST(watts_are_read_as_people_write_them) {
        static const char *const good[] = { "150",   "150W",    " 150 w ", "150 Watts",
                                            "150.0", "0.15 kW", "0,150kW" };
        static const char *const bad[] = { "-150", "W",   "150 kWh", "150mW",   "150VA", "100-150",
                                           "1e3",  "nan", "1,200",   "1.200 W", "101kW", "\xff" };
        double watts;

        for (size_t i = 0; i < ELEMENTSOF(good); i++) {
                assert_int_equal(parse_watts(good[i], &watts, NULL), 0);
                assert_near(watts, 150, EXACT);
        }
        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                if (parse_watts(bad[i], &watts, NULL) != -EINVAL)
                        fail_msg("%s was taken for watts", bad[i]);
}

TEST(a_price_is_read_as_people_write_it) {
        static const struct {
                const char *text;
                double amount;
                const char *currency;
        } good[] = {
                { "0.30", 0.3, "" },         { "0.30 EUR", 0.3, "EUR" },     { "0,30 €", 0.3, "€" },
                { "$0.12", 0.12, "$" },      { "$.12", 0.12, "$" },          { "CHF 0.25", 0.25, "CHF" },
                { "R$ 0,805", 0.805, "R$" }, { "2,50 kr.", 2.5, "kr." },     { "31円", 31, "円" },
                { "0.30€/kWh", 0.3, "€" },   { "0.30 per kWh", 0.3, "" },    { "24p per kWh", 24, "p" },
                { "0 zł", 0, "zł" },         { "1.2340 DKK", 1.234, "DKK" },
        };

        for (size_t i = 0; i < ELEMENTSOF(good); i++) {
                EnergyPrice price;

                if (parse_energy_price(good[i].text, &price, NULL) < 0)
                        fail_msg("%s was refused", good[i].text);
                assert_true(price.known);
                assert_near(price.amount, good[i].amount, EXACT);
                assert_string_equal(price.currency, good[i].currency);
        }
}

TEST(a_price_that_could_be_misread_is_refused) {
        static const char *const bad[] = { "EUR",      "-0.30",       "$0.12 USD",          "80 EUR/MWh",
                                           "0.30 kWh", "80 EURMWh",   "1.444,70 IDR",       "Rs.8",
                                           "30%",      "0.30 <b>",    "0.20 0.30",          "1e3",
                                           "2000000",  "0.30 \033[m", "1 abcdefghijklmnopq" };
        EnergyPrice price;
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(bad); i++)
                if (parse_energy_price(bad[i], &price, NULL) != -EINVAL)
                        fail_msg("%s was taken for a price", bad[i]);
        assert_int_equal(parse_energy_price("1,444 IDR", &price, &error), -EINVAL);
        assert_string_equal(error.message,
                            "1,444 IDR could have thousands or decimals; write 1444 or 1.4440.");
}

TEST(each_host_counts_with_its_own_watts_and_price) {
        _cleanup_report_ FleetReport *report = fleet_report_new();
        HostHistory *small = add_host(report, "small", 100, "0.20 EUR");
        HostHistory *large = add_host(report, "large", 400, "0.50 eur");

        stay(small, "vm", 0, 6);
        host_history_add_sleep(small, between(7, 10));
        host_history_add_sleep(large, between(-5, 8));

        /* Off: 3 h at 100 W and 8 h at 400 W. Empty: 1 h and 2 h. */
        _cleanup_record_ ShownReport *shown = finish(report, 10);
        assert_near(shown->busy_seconds, 6 * HOUR, EXACT);
        assert_near(shown->off_seconds, 11 * HOUR, EXACT);
        assert_near(shown->empty_seconds, 3 * HOUR, EXACT);
        assert_near(shown->off_kwh, 0.3 + 3.2, EXACT);
        assert_near(shown->off_money, 0.3 * 0.2 + 3.2 * 0.5, EXACT);
        assert_near(shown->empty_kwh, 0.1 + 0.8, EXACT);
        assert_near(shown->empty_money, 0.1 * 0.2 + 0.8 * 0.5, EXACT);
        assert_string_equal(shown->currency, "EUR");
        assert_string_equal(shown->gaps, "");
}

TEST(a_host_that_gives_no_figures_counts_with_the_mean_and_is_named) {
        _cleanup_report_ FleetReport *report = fleet_report_new();

        add_host(report, "solar", 100, "0");
        add_host(report, "grid", 300, "$0.50");
        host_history_add_sleep(add_host(report, "sleeper", 0, NULL), between(0, 10));

        _cleanup_record_ ShownReport *shown = finish(report, 10);
        assert_near(shown->off_kwh, 2, EXACT);
        assert_near(shown->off_money, 2 * 0.25, EXACT);
        assert_near(shown->empty_money, 3 * 0.5, EXACT);
        assert_string_equal(
                shown->gaps,
                "IdleWatts= isn't known for sleeper, so the other hosts' mean of 200 W is assumed.\n"
                "EnergyPrice= isn't known for sleeper, so the other hosts' mean of 0.25 $ is assumed.\n"
                "EnergyPrice= has no currency on solar, so $ is assumed.");
}

TEST(two_currencies_are_not_added_up) {
        _cleanup_report_ FleetReport *report = fleet_report_new();

        add_host(report, "paris", 100, "0.20 EUR");
        add_host(report, "tokyo", 100, "31 JPY");

        _cleanup_record_ ShownReport *shown = finish(report, 10);
        assert_true(shown->has_watts && !shown->has_price);
        assert_near(shown->empty_kwh, 2, EXACT);
        assert_near(shown->empty_money, 0, 0);
        assert_contains(shown->gaps, "in EUR on paris and in JPY on tokyo");
}

TEST(a_price_without_possible_watts_gives_no_figures) {
        _cleanup_report_ FleetReport *report = fleet_report_new();

        add_host(report, "plain", 0, "0.20 EUR");
        add_host(report, "faulty", __builtin_nan(""), "much");

        _cleanup_record_ ShownReport *shown = finish(report, 10);
        assert_false(shown->has_watts || shown->has_price);
        assert_near(shown->empty_kwh, 0, 0);
        assert_string_equal(shown->gaps, "");
}

TEST(a_host_that_the_operator_shut_down_is_neither_empty_nor_a_saving) {
        _cleanup_report_ FleetReport *report = fleet_report_new();
        HostHistory *host = add_host(report, "host", 1000, NULL);

        host_history_add_shutdown(host, between(1, 3));
        host_history_add_shutdown(host, between(6, 7));

        _cleanup_record_ ShownReport *shown = finish(report, 10);
        assert_near(shown->empty_kwh, 10 - 2 - 1, EXACT);
        assert_near(shown->off_kwh, 0, 0);
        assert_int_equal(list_length(((ShownHostHistory *) shown->hosts->pdata[0])->periods), 3);
}

TEST(periods_join_like_parts_and_leave_out_the_unknown) {
        static const struct {
                double from, until;
                const char *state;
                double load;
        } expected[] = { { 1, 3, "open", 0.25 },
                         { 3, 4, "open", 0.5 },
                         { 4, 5, "closed", 0.25 },
                         { 5, 7, "empty", 0 },
                         { 7, 10, "off", 0 } };
        _cleanup_report_ FleetReport *report = fleet_report_new();
        HostHistory *host = add_host(report, "host", 0, NULL);

        host->watched_usec = at(1);
        stay(host, "long", 1, 5);
        stay(host, "short", 3, 4);
        g_array_append_vals(host->closings, &(TimeSpan){ at(4), at(5) }, 1);
        host_history_add_sleep(host, (TimeSpan){ at(7), USEC_INFINITY });

        _cleanup_record_ ShownReport *shown = finish(report, 10);
        const GPtrArray *periods = ((ShownHostHistory *) shown->hosts->pdata[0])->periods;
        assert_int_equal(list_length(periods), ELEMENTSOF(expected));
        for (size_t i = 0; i < ELEMENTSOF(expected); i++) {
                const ShownPeriod *period = periods->pdata[i];

                assert_int_equal(period->from_usec, at(expected[i].from));
                assert_int_equal(period->until_usec, at(expected[i].until));
                assert_string_equal(period->state, expected[i].state);
                assert_near(period->load, expected[i].load, EXACT);
        }

        const ShownTimelinePart *last = shown->timeline->pdata[199];
        assert_int_equal(last->time_usec, at(10) - 3 * USEC_PER_MINUTE);
        assert_near(last->off_hosts, 1, EXACT);
        assert_near(last->acting_hosts, -1, 0);
}

/* Each of 500 hosts gets 20 parts, and changes in every one. */
TEST(a_large_fleet_has_no_more_than_ten_thousand_periods) {
        _cleanup_report_ FleetReport *report = fleet_report_new();
        size_t count = 0;

        for (int i = 0; i < 500; i++) {
                HostHistory *host = add_host(report, "host", 0, NULL);

                for (int hour = 0; hour < 20; hour += 2)
                        host_history_add_sleep(host, between(hour, hour + 1));
        }

        _cleanup_record_ ShownReport *shown = finish(report, 20);
        LIST_FOREACH(const ShownHostHistory, host, shown->hosts)
                count += list_length(host->periods);
        assert_int_equal(count, 10000);
}

/* The pinned VM keeps the frugal host busy, so only the hungry one can be emptied. Its VM comes after a day,
 * and the replay's clock is not the real one. */
TEST(acting_saves_the_watts_of_the_host_that_it_empties) {
        _cleanup_report_ FleetReport *report = fleet_report_new();
        HostHistory *frugal = add_host(report, "frugal", 100, "1 EUR");
        HostHistory *hungry = add_host(report, "hungry", 500, "2 EUR");
        _cleanup_record_ Decision *blocked = record_new(&decision_schema);

        list_append(&blocked->choices,
                    record_from(&choice_schema,
                                &(Choice){ .vm_id = (char *) "pinned", .blocker = (char *) "Pin=" }));
        host_history_set_blockers(frugal, blocked);
        stay(frugal, "pinned", 24, 48);
        stay(hungry, "free", 24, 48);
        report->advising = true;
        report->cost_usec = 10 * USEC_PER_SEC;
        report->min_busy_hosts = 1;

        _cleanup_record_ ShownReport *shown = finish(report, 48);
        static const unsigned costs[LADDER_STEPS] = { 2, 5, 10, 20, 40, 160 };
        assert_int_equal(list_length(shown->alternatives), 2 * LADDER_STEPS);
        LIST_FOREACH(const ShownAlternative, acting, shown->alternatives) {
                assert_int_equal(acting->migration_cost_usec,
                                 costs[acting_index % LADDER_STEPS] * USEC_PER_SEC);
                assert_int_equal(acting->closings_heeded, acting_index < LADDER_STEPS);
                assert_int_equal(acting->migrations, 1);
                assert_int_equal(acting->moved_bytes, GIB);
                assert_in_range(acting->downtime_usec, 1, USEC_PER_SEC);
                assert_near(acting->saved_seconds, 23.5 * HOUR, 0.5 * HOUR);
                assert_near(acting->kwh, 0.5 * acting->saved_seconds / HOUR, EXACT);
                assert_near(acting->money, 2 * acting->kwh, EXACT);
        }

        const ShownTimelinePart *before = shown->timeline->pdata[99], *last = shown->timeline->pdata[199];
        assert_near(before->acting_hosts, 0, EXACT);
        assert_near(last->busy_hosts, 2, EXACT);
        assert_near(last->acting_hosts, 1, EXACT);
}

TEST(money_is_written_as_its_currency_is) {
        assert_string_equal(FORMAT_ENERGY(12.5, 3.75, "EUR"), "12.5 kWh (3.75 EUR)");
        assert_string_equal(FORMAT_ENERGY(-250, -30, "$"), "-250 kWh (-$30.00)");
        assert_string_equal(FORMAT_ENERGY(0.25, 3, "¢"), "0.250 kWh (3.00 ¢)");
        assert_string_equal(FORMAT_ENERGY(-0.0001, -0.0001, ""), "0.000 kWh (0.00 in money)");
        assert_string_equal(FORMAT_ENERGY(0, 0, NULL), "0 kWh");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(watts_are_read_as_people_write_them),
                cmocka_unit_test(a_price_is_read_as_people_write_it),
                cmocka_unit_test(a_price_that_could_be_misread_is_refused),
                cmocka_unit_test(each_host_counts_with_its_own_watts_and_price),
                cmocka_unit_test(a_host_that_gives_no_figures_counts_with_the_mean_and_is_named),
                cmocka_unit_test(two_currencies_are_not_added_up),
                cmocka_unit_test(a_price_without_possible_watts_gives_no_figures),
                cmocka_unit_test(a_host_that_the_operator_shut_down_is_neither_empty_nor_a_saving),
                cmocka_unit_test(periods_join_like_parts_and_leave_out_the_unknown),
                cmocka_unit_test(a_large_fleet_has_no_more_than_ten_thousand_periods),
                cmocka_unit_test(acting_saves_the_watts_of_the_host_that_it_empties),
                cmocka_unit_test(money_is_written_as_its_currency_is),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
