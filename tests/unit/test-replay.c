/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Replays of whole traces: that they repeat exactly, and that their scores are right. */

#include <math.h>

#include "base/alloc.h"
#include "sim/replay/calibration.h"
#include "sim/replay/replay.h"
#include "sim/trace/example.h"
#include "tests/unit/test.h"

#define DURATION_USEC (36 * USEC_PER_HOUR)

#define _cleanup_trace_ _cleanup_(trace_freep)

typedef struct LoggedReplay {
        ReplayResult result;
        char *log;
} LoggedReplay;

static void run_done(LoggedReplay *run) {
        free(run->log);
}
#define _cleanup_run_ _cleanup_(run_done)

static LoggedReplay run(const Trace *trace, Scheduler scheduler, FleetOptions options) {
        _cleanup_record_ Settings *settings =
                options.settings ? record_copy(options.settings) : settings_new();
        LoggedReplay done = { 0 };
        size_t size;

        settings->room = (Resources){ 64, 256 * GIB };
        settings->migration_cost_usec = 2 * USEC_PER_MINUTE;
        options.settings = settings;
        options.events = open_memstream(&done.log, &size);
        done.result = replay(trace, &(ReplayOptions){ .fleet = options, .scheduler = scheduler });
        assert_int_equal(fclose(options.events), 0);
        return done;
}

TEST(the_same_seed_gives_the_same_bytes) {
        _cleanup_trace_ Trace *trace = example_trace_generate(1, DURATION_USEC);
        FleetOptions options = { .policy = POLICY_LARS, .seed = 7 };
        _cleanup_run_ LoggedReplay first = run(trace, SCHEDULER_SPREAD, options);
        _cleanup_run_ LoggedReplay second = run(trace, SCHEDULER_SPREAD, options);

        assert_true(first.result.score.migrations > 0);
        assert_true(streq(first.log, second.log));
}

TEST(true_declarations_reach_the_predictions) {
        _cleanup_trace_ Trace *trace = example_trace_generate(1, DURATION_USEC);
        _cleanup_run_ LoggedReplay plain =
                run(trace, SCHEDULER_LIFETIME, (FleetOptions){ .policy = POLICY_NONE });

        for (size_t i = 0; i < trace->vms->len; i++) {
                TraceVm *vm = trace_vm(trace, i);

                vm->declared_usec =
                        vm->end_usec == USEC_INFINITY ? USEC_INFINITY : vm->end_usec - vm->start_usec;
        }
        _cleanup_run_ LoggedReplay declared =
                run(trace, SCHEDULER_LIFETIME, (FleetOptions){ .policy = POLICY_NONE });
        assert_true(calibration_auc(&plain.result.hour) < 0.99);
        assert_true(calibration_auc(&declared.result.hour) > 0.995);
}

/* The job's host is the tighter fit, but a new VM that stays for eight hours would keep it busy. */
TEST(the_lifetime_scheduler_places_by_the_declared_end) {
        _cleanup_record_ Settings *settings = settings_new();

        settings->placement = PLACEMENT_NILAS;
        for (int truthful = 0; truthful <= 1; truthful++) {
                _cleanup_trace_ Trace *trace = trace_new();
                usec_t hour = USEC_PER_HOUR;

                trace_add(trace,
                          (TraceVm){
                                  "job", "job", { 40, GIB }, true, 0, 4 * hour, .declared_usec = 4 * hour });
                trace_add(trace,
                          (TraceVm){ "db",
                                     "db",
                                     { 30, GIB },
                                     true,
                                     1,
                                     9 * hour,
                                     .declared_usec = USEC_INFINITY });
                trace_add(trace,
                          (TraceVm){ "new",
                                     "new",
                                     { 1, GIB },
                                     true,
                                     hour,
                                     9 * hour,
                                     .declared_usec = truthful ? 8 * hour : hour });
                trace_finish(trace);

                _cleanup_run_ LoggedReplay done =
                        run(trace,
                            SCHEDULER_LIFETIME,
                            (FleetOptions){ .settings = settings, .policy = POLICY_NONE });
                assert_near(done.result.score.host_seconds / 3600, truthful ? 4 + 9 : 9 + 9, 0.01);
        }
}

static void cut_log(char *log, usec_t time_usec) {
        char *line = strchr(log, '\n') + 1;

        while (*line && strtod(line, NULL) < usec_to_seconds(time_usec))
                line = strchr(line, '\n') + 1;
        *line = 0;
}

/* Is the log up to some time the same when the VMs that run then end otherwise? */
static bool past_is_unchanged(SimPolicy policy, Scheduler scheduler) {
        _cleanup_trace_ Trace *trace = example_trace_generate(2, DURATION_USEC);
        _cleanup_run_ LoggedReplay first = run(trace, scheduler, (FleetOptions){ .policy = policy });
        usec_t cut_usec = DURATION_USEC * 3 / 4;

        for (size_t i = 0; i < trace->vms->len; i++) {
                TraceVm *vm = trace_vm(trace, i);

                if (vm->start_usec < cut_usec && vm->end_usec > cut_usec)
                        vm->end_usec =
                                vm->end_usec == USEC_INFINITY ? cut_usec + USEC_PER_SEC : USEC_INFINITY;
        }
        _cleanup_run_ LoggedReplay second = run(trace, scheduler, (FleetOptions){ .policy = policy });

        assert_false(streq(first.log, second.log));
        cut_log(first.log, cut_usec);
        cut_log(second.log, cut_usec);
        assert_contains(first.log, "move-start");
        return streq(first.log, second.log);
}

TEST(only_the_oracle_knows_when_running_vms_will_end) {
        assert_true(past_is_unchanged(POLICY_LARS, SCHEDULER_SPREAD));
        assert_true(past_is_unchanged(POLICY_LARS, SCHEDULER_LIFETIME));
        assert_false(past_is_unchanged(POLICY_ORACLE, SCHEDULER_SPREAD));
}

TEST(without_messages_nothing_moves_or_closes) {
        _cleanup_trace_ Trace *trace = example_trace_generate(1, DURATION_USEC);
        _cleanup_run_ LoggedReplay deaf =
                run(trace, SCHEDULER_SPREAD, (FleetOptions){ .policy = POLICY_LARS, .drop_messages = true });
        _cleanup_run_ LoggedReplay idle =
                run(trace, SCHEDULER_SPREAD, (FleetOptions){ .policy = POLICY_NONE });

        assert_int_equal(deaf.result.score.migrations, 0);
        assert_int_equal(deaf.result.score.closings, 0);
        assert_true(streq(deaf.log, idle.log));
}

TEST(moves_save_more_host_time_than_they_cost) {
        _cleanup_trace_ Trace *trace = example_trace_generate(3, DURATION_USEC);
        _cleanup_run_ LoggedReplay lars =
                run(trace, SCHEDULER_SPREAD, (FleetOptions){ .policy = POLICY_LARS });
        _cleanup_run_ LoggedReplay idle =
                run(trace, SCHEDULER_SPREAD, (FleetOptions){ .policy = POLICY_NONE });
        const Score *score = &lars.result.score;

        assert_true(score->host_seconds + 120 * (double) score->migrations < idle.result.score.host_seconds);
        assert_true(score->host_seconds >= lars.result.lower_bound_seconds);
}

TEST(shifting_a_trace_in_time_changes_no_figure) {
        _cleanup_trace_ Trace *trace = example_trace_generate(1, DURATION_USEC);
        _cleanup_run_ LoggedReplay first =
                run(trace, SCHEDULER_SPREAD, (FleetOptions){ .policy = POLICY_LARS });
        usec_t shift_usec = 1234 * USEC_PER_SEC;

        for (size_t i = 0; i < trace->vms->len; i++) {
                trace_vm(trace, i)->start_usec += shift_usec;
                trace_vm(trace, i)->end_usec = usec_add(trace_vm(trace, i)->end_usec, shift_usec);
        }
        trace_finish(trace);
        _cleanup_run_ LoggedReplay second =
                run(trace, SCHEDULER_SPREAD, (FleetOptions){ .policy = POLICY_LARS });

        assert_memory_equal(&first.result.score, &second.result.score, sizeof(Score));
}

static TraceVm vm_of(const char *id, uint64_t vcpus, uint64_t gib, usec_t start_hours, usec_t end_hours) {
        return (TraceVm){
                id, "", { vcpus, gib * GIB }, true, start_hours * USEC_PER_HOUR, end_hours * USEC_PER_HOUR
        };
}

TEST(a_host_that_is_out_of_one_resource_strands_the_other) {
        _cleanup_trace_ Trace *trace = trace_new();

        trace_add(trace, vm_of("wide", 64, 64, 0, 2));
        trace_add(trace, vm_of("instant", 1, 1, 1, 1));
        trace_add(trace, vm_of("deep", 16, 256, 1, 4));
        trace_finish(trace);
        _cleanup_run_ LoggedReplay idle =
                run(trace, SCHEDULER_PACK, (FleetOptions){ .policy = POLICY_NONE });

        assert_near(idle.result.score.host_seconds, (2 + 3) * 3600, 1e-6);
        assert_near(idle.result.score.stranded_memory_seconds, 0.75 * 2 * 3600, 1e-6);
        assert_near(idle.result.score.stranded_cpu_seconds, 0.75 * 3 * 3600, 1e-6);
        assert_contains(idle.log, "3600,exit,instant,");
}

TEST(an_arrival_that_fits_only_on_a_sleeping_host_waits_for_its_boot) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_trace_ Trace *trace = trace_new();

        trace_add(trace, vm_of("stays", 1, 1, 0, 10));
        trace_add(trace, vm_of("first", 64, 1, 0, 1));
        trace_add(trace, vm_of("second", 64, 1, 5, 10));
        trace_finish(trace);
        settings->room = (Resources){ 64, 256 * GIB };
        settings->power.sleep = SLEEP_POWEROFF;
        settings->power.min_hosts = 1;
        Score score = replay(trace, &(ReplayOptions){ .fleet = { settings, POLICY_LARS } }).score;

        /* Off from half an hour after "first" until five minutes after "second" came, give or take a poll.
         */
        assert_near(score.off_seconds, 3.5 * 3600 + 300, 30);
        assert_int_equal(score.boots, 1);
        assert_int_equal(score.waiting_arrivals, 1);
        assert_near(score.waited_seconds, 300, 1e-6);
}

TEST(calibration_and_auc_match_a_worked_example) {
        _cleanup_free_ Calibration *calibration = new0(Calibration, 1);

        assert_true(isnan(calibration_auc(calibration)));

        /* Of four cases rated 0.85 three happen, and of six rated 0 one does. */
        for (int i = 0; i < 4; i++)
                calibration_add(calibration, 0.85, i < 3);
        for (int i = 0; i < 6; i++)
                calibration_add(calibration, 0, i < 1);

        assert_near(calibration_error(calibration), 0.4 * 0.1 + 0.6 / 6, 1e-12);
        /* Of 4 × 6 pairs, 3 × 5 are in order, and 3 × 1 + 1 × 5 are tied. */
        assert_near(calibration_auc(calibration), (15 + 8 / 2.0) / 24, 1e-12);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_same_seed_gives_the_same_bytes),
                cmocka_unit_test(only_the_oracle_knows_when_running_vms_will_end),
                cmocka_unit_test(without_messages_nothing_moves_or_closes),
                cmocka_unit_test(moves_save_more_host_time_than_they_cost),
                cmocka_unit_test(shifting_a_trace_in_time_changes_no_figure),
                cmocka_unit_test(a_host_that_is_out_of_one_resource_strands_the_other),
                cmocka_unit_test(an_arrival_that_fits_only_on_a_sleeping_host_waits_for_its_boot),
                cmocka_unit_test(true_declarations_reach_the_predictions),
                cmocka_unit_test(the_lifetime_scheduler_places_by_the_declared_end),
                cmocka_unit_test(calibration_and_auc_match_a_worked_example),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
