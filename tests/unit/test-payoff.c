/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The arithmetic of a decision, against integrals that have a closed form. */

#include <glib.h>
#include <math.h>

#include "base/alloc.h"
#include "policy/fleet/neighbours.h"
#include "policy/lifetime/payoff.h"
#include "tests/unit/test.h"

#define HORIZON 1000.0

static TimeGrid grid;
static double for_ever[GRID_POINTS];

/* The VM's life is exponential with this mean, but for a share of such VMs, which never end. */
static void add_vm(HostSurvival *host_survival, double mean, double permanent, double cost) {
        double survival[GRID_POINTS];

        for (size_t i = 0; i < GRID_POINTS; i++)
                survival[i] = permanent + (1 - permanent) * exp(-grid.at[i] / mean);
        host_survival_add(host_survival, survival, cost);
}

TEST(a_host_stays_busy_until_its_last_vm_ends) {
        HostSurvival host_survival = { 0 };

        for (int i = 0; i < 3; i++)
                add_vm(&host_survival, 10, 0, 1);
        assert_near(host_survival_busy_seconds(&host_survival, &grid), 10 * (1 + 1 / 2.0 + 1 / 3.0), 0.5);
}

TEST(the_price_is_the_cheaper_of_waiting_and_moving) {
        HostSurvival brief = { 0 }, lasting = { 0 }, mixed = { 0 };

        add_vm(&brief, 2, 0, 10);
        assert_near(host_survival_price(&brief, &grid), 2, 0.1);
        add_vm(&lasting, 100, 0, 10);
        assert_near(host_survival_price(&lasting, &grid), 10, 1e-9);

        /* T + 10 + 10 exp(-T / 2) is least at T = 2 ln 5. */
        add_vm(&mixed, 2, 0, 10);
        add_vm(&mixed, 2, 1, 10);
        assert_near(host_survival_price(&mixed, &grid), 2 * log(5) + 12, 0.1);
}

TEST(a_memoryless_vm_moves_now_if_its_mean_life_exceeds_its_cost) {
        HostSurvival longer = { 0 }, shorter = { 0 };

        add_vm(&longer, 12, 0, 10);
        Payoff payoff = payoff_of_moving(&longer, for_ever, &grid);
        assert_near(payoff.benefit, 12, 0.4);
        assert_true(payoff_lead(&payoff) > 0);

        add_vm(&shorter, 8, 0, 10);
        payoff = payoff_of_moving(&shorter, for_ever, &grid);
        assert_true(payoff_lead(&payoff) < 0);
        assert_near(payoff.staying, 0, 0.1);
}

TEST(a_move_that_pays_still_waits_if_waiting_shows_whether_it_is_needed) {
        HostSurvival host_survival = { 0 };

        add_vm(&host_survival, 1, 0.1, 10);
        Payoff payoff = payoff_of_moving(&host_survival, for_ever, &grid);
        assert_near(payoff.benefit, 0.9 + 0.1 * HORIZON, 0.1);
        assert_true(payoff_lead(&payoff) < 0);
        /* Waiting ends when S(T) = 10 × -S'(T), at T = ln 81. */
        assert_near(payoff.wait_seconds, log(81), 1);
}

TEST(a_host_is_needed_back_when_a_random_walk_would_reach_it) {
        double lasting[GRID_POINTS];

        /* By the reflection principle, one standard deviation goes untouched with a chance of 68.3%. */
        spare_lasts_curve(&(RefillRisk){ .spare_hosts = 2, .variance = 4 / HORIZON }, &grid, lasting);
        assert_near(lasting[GRID_POINTS - 1], 0.683, 0.001);

        RefillRisk risk = {
                .spare_hosts = 1e9, .variance = 1, .refills = 1000, .refill_seconds = 1000 * HORIZON
        };
        spare_lasts_curve(&risk, &grid, lasting);
        subtract_needless_refills(&risk, &grid, lasting);
        assert_near(lasting[GRID_POINTS - 1], exp(-1), 0.001);
}

static bool is_neighbour(const char *const *fleet, size_t count, size_t self, size_t other) {
        size_t indices[NEIGHBOURS_MAX], n = neighbours_of(fleet, count, fleet[self], indices);

        assert_int_equal(n, MIN(count - 1, NEIGHBOURS_MAX));
        for (size_t i = 0; i < n; i++)
                if (indices[i] == other)
                        return true;
        return false;
}

TEST(neighbours_are_mutual_and_bounded) {
        static const size_t counts[] = { 2, NEIGHBOURS_MAX + 1, NEIGHBOURS_MAX + 2, 200 };
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(free);

        for (size_t i = 0; i < 200; i++)
                g_ptr_array_add(names, xasprintf("host%zu", i));

        const char *const *fleet = (const char *const *) names->pdata;
        for (size_t i = 0; i < ELEMENTSOF(counts); i++) {
                assert_false(is_neighbour(fleet, counts[i], 0, 0));
                for (size_t other = 1; other < counts[i]; other++)
                        assert_int_equal(is_neighbour(fleet, counts[i], 0, other),
                                         is_neighbour(fleet, counts[i], other, 0));
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(a_host_stays_busy_until_its_last_vm_ends),
                cmocka_unit_test(the_price_is_the_cheaper_of_waiting_and_moving),
                cmocka_unit_test(a_memoryless_vm_moves_now_if_its_mean_life_exceeds_its_cost),
                cmocka_unit_test(a_move_that_pays_still_waits_if_waiting_shows_whether_it_is_needed),
                cmocka_unit_test(a_host_is_needed_back_when_a_random_walk_would_reach_it),
                cmocka_unit_test(neighbours_are_mutual_and_bounded),
        };

        grid_init(&grid, 0.25, HORIZON);
        for (size_t i = 0; i < GRID_POINTS; i++)
                for_ever[i] = 1;
        return cmocka_run_group_tests(tests, NULL, NULL);
}
