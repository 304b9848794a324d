/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Fleets that are larger than an agent's view, mixed, or long-lived. */

#include "policy/lifetime/model.h"
#include "sim/replay/replay.h"
#include "tests/unit/churn.h"
#include "tests/unit/herd.h"
#include "tests/unit/test.h"

#define _cleanup_trace_ _cleanup_(trace_freep)

typedef struct Watch {
        Herd herd;
        size_t n_busy;
        uint64_t migrations;
} Watch;

static void look(void *userdata, Fleet *fleet) {
        Watch *watch = userdata;

        herd_look(&watch->herd, fleet);
        watch->n_busy = fleet->accounting.n_busy;
        LIST_FOREACH(const SimHost, host, fleet->hosts) {
                assert_true(host->neighbours->len <= NEIGHBOURS_MAX);
                assert_true(resources_fit(host->used, host->room));
        }
}

static Watch run(const Trace *trace) {
        _cleanup_record_ Settings *settings = settings_new();
        Watch watch = { 0 };
        ReplayOptions options = { .fleet = { .settings = settings, .policy = POLICY_LARS, .seed = 1 },
                                  .scheduler = SCHEDULER_RECORDED,
                                  .visit = look,
                                  .userdata = &watch };

        settings->room = g_array_index(trace->rooms, Resources, 0);
        watch.migrations = replay(trace, &options).score.migrations;
        return watch;
}

TEST(hosts_that_start_together_neither_all_close_nor_pick_one_target) {
        _cleanup_trace_ Trace *trace = herd_of_equals(200, 15 * USEC_PER_MINUTE);
        Watch watch = run(trace);

        /* The VMs need a quarter of the hosts, and a target has room for the VMs of three. */
        assert_true(watch.herd.closed_share > 0.5 && watch.herd.closed_share <= 0.75);
        assert_in_range(watch.herd.askers, 3, NEIGHBOURS_MAX / 4);
        assert_true(watch.herd.backoff < watch.herd.offers / 2);
        assert_in_range(watch.n_busy, 50, 100);
}

TEST(a_crowd_that_shares_one_view_is_seldom_refused) {
        _cleanup_trace_ Trace *trace = herd_of_equals(40, 15 * USEC_PER_MINUTE);
        Watch watch = run(trace);

        /* Ten hosts would be full, and leave no room for demand to rise. */
        assert_in_range(watch.n_busy, 10, 11);
        assert_int_equal(watch.migrations, 2 * (40 - watch.n_busy));
        assert_true(watch.herd.backoff < watch.herd.offers / 10);
}

TEST(hosts_of_unequal_size_are_consolidated_and_none_is_overfilled) {
        _cleanup_trace_ Trace *trace = trace_new();

        /* The largest VMs don't fit on the smallest hosts. */
        for (size_t i = 0; i < 6; i++) {
                herd_add_host(trace, 16, 2, 2);
                herd_add_host(trace, 64, 4, 4);
                herd_add_host(trace, 128, 2, 24);
        }
        trace->end_usec = 12 * USEC_PER_HOUR;
        trace_finish(trace);

        /* 408 vCPUs need four of the largest hosts, or all six of the middle size and one more. */
        Watch watch = run(trace);
        assert_in_range(watch.n_busy, 4, 7);
        assert_true(watch.migrations <= trace->vms->len);
}

TEST(ever_new_names_leave_memory_and_the_database_bounded) {
        _cleanup_(churn_freep) Churn *churn = churn_new(2 * USEC_PER_DAY);

        /* By then each agent knows as many cohorts as it may, and the histories of lives and demand are
         * full. The database's file keeps the size of its busiest two days, which is a step of some 100 kB.
         * The second span has enough VMs to tell that from steady growth. */
        Footprint before = churn_run(churn, 22), after = churn_run(churn, 20);
        double n_vms = (double) (after.vms - before.vms);

        /* A name that stayed in a table would take more than this. */
        assert_true(n_vms > 1000 && after.migrations > before.migrations);
        assert_true(after.heap_bytes - before.heap_bytes < 32 * n_vms);
        assert_true(after.database_bytes - before.database_bytes < 32 * n_vms);
}

TEST(the_model_keeps_no_name_of_a_vm_that_has_moved_away) {
        _cleanup_(lifetime_model_freep) LifetimeModel *model = lifetime_model_new();
        Life life = { .vm_id = (char *) "vm", .left_usec = USEC_PER_HOUR, .ending = ENDING_MIGRATED };
        WatchedVm watched;

        lifetime_model_watch(model, &watched, &life, 0);
        lifetime_model_set_use(model, &watched, CPU_USE_LIGHT, 0);
        lifetime_model_unwatch(model, &watched);
        assert_int_equal(lifetime_model_size(model).n_gone_vms, 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(hosts_that_start_together_neither_all_close_nor_pick_one_target),
                cmocka_unit_test(a_crowd_that_shares_one_view_is_seldom_refused),
                cmocka_unit_test(hosts_of_unequal_size_are_consolidated_and_none_is_overfilled),
                cmocka_unit_test(ever_new_names_leave_memory_and_the_database_bounded),
                cmocka_unit_test(the_model_keeps_no_name_of_a_vm_that_has_moved_away),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
