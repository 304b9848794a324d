/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The lifetime model: its arithmetic, what it learns, and what peers share. */

#include <math.h>

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/host/group.h"
#include "policy/lifetime/hash-index.h"
#include "policy/lifetime/model.h"
#include "tests/unit/caps.h"
#include "tests/unit/test.h"

#define MINUTE 60.0
#define HOUR 3600.0
#define DAY 86400.0

#define BEGIN_USEC (50 * USEC_PER_YEAR)
#define SEEDS 20

#define _cleanup_model_ _cleanup_(lifetime_model_freep)
#define _cleanup_actions_ _cleanup_(actions_done)

static const Resources size = { 2, 4 * GIB };

static usec_t at(double seconds) {
        return BEGIN_USEC + usec_from_seconds(seconds);
}

/* One VM's stay, which ends at `age` by an exit, or by the end of the watch. */
static void watch(LifetimeModel *model, const char *group, double age, bool exited) {
        Life life = { .group = (char *) group,
                      .size = size,
                      .age_known = true,
                      .born_usec = at(0),
                      .arrived_usec = at(0),
                      .left_usec = at(age) };
        WatchedVm watched;

        lifetime_model_watch(model, &watched, &life, at(0));
        lifetime_model_unwatch(model, &watched);
        if (exited)
                lifetime_model_learn_exit(model, &life);
}

typedef double (*Distribution)(Random *random);

/* VMs start evenly over `span`, and the watch ends with it. Returns the share that still run. */
static double watch_many(LifetimeModel *model, Distribution draw, double span, size_t count, uint64_t seed) {
        Random random = { seed };
        size_t running = 0;

        for (size_t i = 0; i < count; i++) {
                double life = draw(&random), watched = span * random_unit(&random);

                watch(model, "web", fmin(life, watched), life <= watched);
                running += life > watched;
        }
        return (double) running / (double) count;
}

static double survival(const LifetimeModel *model, const char *group, double age, double ahead) {
        Hazard hazard;

        lifetime_model_predict(model, size, group, &hazard);
        return hazard_survival(&hazard, age, ahead);
}

static double exponential_day(Random *random) {
        return -DAY * log(random_unit(random));
}

/* S(t) = 1 / √(1 + t / 1 h), which has no mean. */
static double heavy_tailed(Random *random) {
        return HOUR * (pow(random_unit(random), -2) - 1);
}

static double short_or_long(Random *random) {
        double mean = random_chance(random, 0.7) ? 10 * MINUTE : 10 * DAY;

        return -mean * log(random_unit(random));
}

static double short_or_long_survival(double age) {
        return 0.7 * exp(-age / (10 * MINUTE)) + 0.3 * exp(-age / (10 * DAY));
}

TEST(with_no_evidence_a_vm_lives_as_long_again) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        for (unsigned doublings = 16; doublings < 24; doublings++)
                assert_near(survival(model, "web", exp2(doublings), exp2(doublings)), 0.5, 1e-9);
}

TEST(with_no_evidence_a_new_vm_is_not_expected_to_end_soon) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        assert_true(survival(model, "web", MINUTE, HOUR) > 0.95);
        assert_true(survival(model, "web", MINUTE, 12 * HOUR) > 0.5);
}

TEST(five_short_lives_are_enough_to_expect_another) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        for (int i = 0; i < 5; i++)
                watch(model, "ci", 5 * MINUTE + i, true);
        assert_true(survival(model, "ci", 0, 10 * MINUTE) < 0.1);
        assert_true(survival(model, "ci", 0, MINUTE) > 0.9);
}

TEST(exponential_lives_are_learned_while_most_still_run) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        Hazard hazard;

        assert_true(watch_many(model, exponential_day, 1.5 * DAY, 6000, 1) > 0.5);

        /* The lives that have ended average half a day, which would give 0.14. */
        assert_near(survival(model, "web", 0, DAY), exp(-1), 0.03);
        assert_near(survival(model, "web", 0, 6 * HOUR), exp(-0.25), 0.03);
        assert_near(survival(model, "web", 12 * HOUR, 6 * HOUR), exp(-0.25), 0.03);
        lifetime_model_predict(model, size, "web", &hazard);
        assert_near(hazard_remaining(&hazard, 0, 0.5), DAY * M_LN2, 1.5 * HOUR);
}

TEST(with_a_heavy_tail_the_old_outlive_the_young) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        assert_true(watch_many(model, heavy_tailed, 2 * DAY, 6000, 2) > 0.2);

        assert_near(survival(model, "web", 0, 3 * HOUR), sqrt(1 / 4.0), 0.03);
        assert_near(survival(model, "web", 3 * HOUR, 3 * HOUR), sqrt(4 / 7.0), 0.03);
        assert_near(survival(model, "web", 24 * HOUR, 3 * HOUR), sqrt(25 / 28.0), 0.03);
}

TEST(in_a_mix_a_vm_that_outlives_the_short_is_one_of_the_long) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        static const double ages[] = { 0, 10 * MINUTE, 3 * HOUR, DAY };

        assert_true(watch_many(model, short_or_long, 3 * DAY, 6000, 3) > 0.2);

        for (size_t i = 0; i < ELEMENTSOF(ages); i++)
                assert_near(survival(model, "web", ages[i], 2 * HOUR),
                            short_or_long_survival(ages[i] + 2 * HOUR) / short_or_long_survival(ages[i]),
                            0.04);
}

TEST(groups_of_one_shape_are_told_apart_and_a_new_one_lies_between) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();

        for (int i = 0; i < 10; i++) {
                watch(model, "ci", 5 * MINUTE + i, true);
                watch(model, "db", DAY, false);
        }
        assert_true(survival(model, "ci", 0, HOUR) < 0.1);
        assert_true(survival(model, "db", 0, HOUR) > 0.8);
        assert_near(survival(model, "new", 0, HOUR), 0.5, 0.2);

        lifetime_model_use_one_curve(model, true);
        assert_near(survival(model, "ci", 0, HOUR), survival(model, "db", 0, HOUR), 0);
}

TEST(a_vm_of_unknown_age_teaches_young_bins_nothing) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        Life life = { .group = (char *) "web",
                      .size = size,
                      .born_usec = at(0),
                      .arrived_usec = at(0),
                      .left_usec = at(MINUTE) };
        double before = survival(model, "web", MINUTE / 2, HOUR);
        WatchedVm watched;

        lifetime_model_watch(model, &watched, &life, at(0));
        assert_true(hazard_survival(&watched.hazard, life_age_seconds(&life, at(0)), DAY) > 0.95);
        lifetime_model_unwatch(model, &watched);
        lifetime_model_learn_exit(model, &life);
        assert_near(survival(model, "web", MINUTE / 2, HOUR), before, 1e-3);
}

static Evidence *row_new(const char *cohort, double seconds) {
        Evidence *row = record_new(&evidence_schema);

        row->cohort = xstrdup(cohort);
        row->until_usec = at(seconds);
        return row;
}

/* Each bin is empty, or holds figures up to 10 to the `digits`. */
static Evidence *random_row(Random *random, const char *cohort, double seconds, double digits) {
        Evidence *row = row_new(cohort, seconds);

        for (size_t bin = 0; bin < AGE_BINS; bin++) {
                if (random_chance(random, 0.6))
                        row->table.exits[bin] = floor(pow(10, digits * random_unit(random)));
                if (random_chance(random, 0.6))
                        row->table.seconds[bin] = pow(10, (digits + 6) * random_unit(random));
        }
        return row;
}

static void receive(LifetimeModel *model, size_t peer, const Evidence *row) {
        _cleanup_record_ EvidenceMessage *message = record_new(&evidence_message_schema);

        list_append(&message->rows, record_ref(row));
        (void) lifetime_model_receive(model, peer, message);
}

static const char *const cohorts[] = { "all", "shape:2:4096", "group:web" };

static void assert_sound(const Hazard *hazard, double age) {
        double before = 1;

        for (unsigned doublings = 0; doublings < 30; doublings++) {
                double now = hazard_survival(hazard, age, exp2(doublings));

                assert_true(now >= 0 && now <= before);
                before = now;
        }

        double median = hazard_remaining(hazard, age, 0.5);
        assert_true(median >= 0 && isfinite(median));
        assert_true(hazard_remaining(hazard, age, 0.1) <= median);
        assert_true(hazard_remaining(hazard, age, 0.9) >= median);
}

TEST(survival_never_rises_whatever_the_tables_hold) {
        for (uint64_t seed = 0; seed < 10 * SEEDS; seed++) {
                _cleanup_model_ LifetimeModel *model = lifetime_model_new();
                Random random = { seed };
                double age = pow(10, 9 * random_unit(&random)) - 1;
                Hazard hazard, drawn;

                for (size_t i = 0; i < ELEMENTSOF(cohorts); i++) {
                        _cleanup_record_ Evidence *own =
                                random_row(&random, cohorts[i], 0, (double) (seed % 10));
                        _cleanup_record_ Evidence *other =
                                random_row(&random, cohorts[i], 0, (double) (seed % 10));

                        lifetime_model_restore(model, own);
                        receive(model, 0, other);
                }
                lifetime_model_predict(model, size, "web", &hazard);
                assert_sound(&hazard, age);
                hazard_draw(&hazard, age, age + DAY, &random, &(DrawCache){ 0 }, &drawn);
                assert_sound(&drawn, age);
        }
}

static void a_draw_is_the_same_whatever_was_drawn_before(_unused_ void **state) {
        DrawCache used = { 0 };

        for (uint64_t i = 0; i < 1000; i++) {
                Hazard hazard, first, second;
                LifeTable table = { .exits[12] = (double) (i % 3) };

                hazard_of_all(&(LifeTable){ 0 }, &hazard);
                hazard_refine(&hazard, &table);
                hazard_draw(&hazard, 0, DAY, &(Random){ i / 2 % 100 }, &used, &first);
                hazard_draw(&hazard, 0, DAY, &(Random){ i / 2 % 100 }, &(DrawCache){ 0 }, &second);
                assert_memory_equal(&first, &second, sizeof(Hazard));
        }
}

static void a_file_holds_what_was_put_in_however_the_hashes_collide(_unused_ void **state) {
        _cleanup_(hash_index_clear) HashIndex index = { 0 };
        Random random = { 1 };
        uint64_t hashes[40];
        bool filed[ELEMENTSOF(hashes)] = { 0 };

        /* They crowd round the table's end. */
        for (size_t i = 0; i < ELEMENTSOF(hashes); i++)
                hashes[i] = (i << 32) - 4 + i % 8;

        for (size_t step = 0; step < 5000; step++) {
                size_t chosen = random_u64(&random) % ELEMENTSOF(hashes), count = 0;

                if (filed[chosen] && step % 3 > 0) {
                        hash_index_remove(&index, hashes[chosen]);
                        filed[chosen] = false;
                } else {
                        hash_index_put(&index, hashes[chosen], &filed[chosen]);
                        filed[chosen] = true;
                }
                for (size_t i = 0; i < ELEMENTSOF(hashes); i++) {
                        assert_ptr_equal(hash_index_get(&index, hashes[i]), filed[i] ? &filed[i] : NULL);
                        count += filed[i];
                }
                assert_int_equal(index.count, count);
        }
}

static void assert_same_prediction(const LifetimeModel *a, const LifetimeModel *b) {
        Hazard first, second;

        lifetime_model_predict(a, size, "web", &first);
        lifetime_model_predict(b, size, "web", &second);
        for (size_t bin = 0; bin < AGE_BINS; bin++)
                assert_near(first.rate[bin] / second.rate[bin], 1, 1e-9);
}

TEST(late_repeated_and_reordered_rows_leave_only_the_newest) {
        enum {
                PEERS = 4,
                COPIES = 3,
                ROWS = PEERS * ELEMENTSOF(cohorts) * COPIES
        };

        for (uint64_t seed = 0; seed < SEEDS; seed++) {
                _cleanup_model_ LifetimeModel *tidy = lifetime_model_new(), *jumbled = lifetime_model_new();
                _cleanup_list_ GPtrArray *rows = NULL;
                Random random = { seed };

                for (size_t i = 0; i < ROWS; i++) {
                        size_t copy = i / PEERS / ELEMENTSOF(cohorts);

                        list_append(&rows,
                                    random_row(&random,
                                               cohorts[i / PEERS % ELEMENTSOF(cohorts)],
                                               (double) copy,
                                               2));
                        if (copy == COPIES - 1)
                                receive(tidy, i % PEERS, rows->pdata[i]);
                }
                for (size_t n = 0; n < 20 * (size_t) ROWS; n++) {
                        size_t i = random_below(&random, ROWS);

                        receive(jumbled, i % PEERS, rows->pdata[i]);
                }
                assert_same_prediction(tidy, jumbled);
        }
}

/* Gives `to` what is sent, as from `peer`, and `restored` what is stored. Either may be NULL. */
static void carry_out(Actions *actions, LifetimeModel *to, size_t peer, LifetimeModel *restored) {
        for (size_t i = 0; i < actions_count(actions); i++) {
                const Action *action = actions_get(actions, i);

                if (action->kind == ACTION_SEND && to)
                        (void) lifetime_model_receive(to, peer, action->record);
                if (action->kind == ACTION_STORE && action->record && restored)
                        lifetime_model_restore(restored, action->record);
        }
        actions_clear(actions);
}

TEST(hosts_that_tell_each_other_all_count_each_life_once) {
        enum {
                HOSTS = 3
        };
        _cleanup_model_ LifetimeModel *central = lifetime_model_new();
        _cleanup_actions_ Actions actions = { 0 };
        LifetimeModel *models[HOSTS];

        for (size_t i = 0; i < HOSTS; i++) {
                models[i] = lifetime_model_new();
                watch_many(models[i], short_or_long, DAY, 40, i);
                watch_many(central, short_or_long, DAY, 40, i);
                lifetime_model_share(models[i], at(DAY), &actions);
                actions_clear(&actions);
        }
        for (size_t round = 0; round < 3; round++)
                for (size_t from = 0; from < HOSTS; from++)
                        for (size_t to = (from + 1) % HOSTS; to != from; to = (to + 1) % HOSTS) {
                                lifetime_model_share(models[from], at(DAY + (double) round), &actions);
                                lifetime_model_introduce(models[from], "peer", &actions);
                                carry_out(&actions, models[to], from, NULL);
                        }

        for (size_t i = 0; i < HOSTS; i++) {
                assert_same_prediction(models[i], central);
                lifetime_model_free(models[i]);
        }
}

TEST(a_restart_neither_loses_time_at_risk_nor_counts_it_twice) {
        _cleanup_model_ LifetimeModel *steady = lifetime_model_new(), *restarted = lifetime_model_new();
        _cleanup_actions_ Actions actions = { 0 };
        Life life = { .group = (char *) "web",
                      .size = size,
                      .age_known = true,
                      .born_usec = at(0),
                      .arrived_usec = at(0),
                      .left_usec = at(3 * HOUR) };
        WatchedVm before, after;

        lifetime_model_watch(steady, &before, &life, at(0));
        lifetime_model_share(steady, at(HOUR), &actions);
        carry_out(&actions, NULL, 0, restarted);
        lifetime_model_watch(restarted, &after, &life, at(2 * HOUR));

        lifetime_model_unwatch(steady, &before);
        lifetime_model_unwatch(restarted, &after);
        assert_same_prediction(steady, restarted);
}

TEST(a_running_vm_is_repredicted_as_peers_rows_come_change_and_go) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        Life life = { .group = (char *) "web",
                      .size = size,
                      .age_known = true,
                      .born_usec = at(0),
                      .arrived_usec = at(0) };
        WatchedVm watched;

        lifetime_model_watch(model, &watched, &life, at(0));
        Hazard untaught = watched.hazard;
        for (int copy = 1; copy <= 2; copy++) {
                for (size_t i = 0; i < ELEMENTSOF(cohorts); i++) {
                        _cleanup_record_ Evidence *row = row_new(cohorts[i], copy);

                        /* A life ends every ten seconds at risk, and then, in the newer copy, every five. */
                        row->table.exits[8] = 40 * copy;
                        row->table.seconds[8] = 400;
                        receive(model, 0, row);
                }
                lifetime_model_update(model, at(0));
                assert_near(watched.hazard.rate[8], 0.1 * copy, 0.025 * copy);
        }
        lifetime_model_forget_peer(model, 0);
        lifetime_model_update(model, at(0));
        assert_memory_equal(&watched.hazard, &untaught, sizeof(Hazard));
}

TEST(old_evidence_fades_by_half_in_sixty_days) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        _cleanup_actions_ Actions actions = { 0 };

        for (int i = 0; i < 8; i++)
                watch(model, "web", MINUTE, true);
        for (int day = 1; day <= 61; day++)
                lifetime_model_share(model, at(day * DAY), &actions);
        assert_near(life_table_exits(&lifetime_model_cohort(model, "group:web")->own), 4, 1e-6);
}

static size_t rows_heard(const LifetimeModel *model, const char *cohort) {
        g_autoptr(GPtrArray) heard = peer_evidence_of(lifetime_model_peer_evidence(model), cohort);

        return heard->len;
}

TEST(tables_stay_bounded_here_and_at_the_peers) {
        _cleanup_model_ LifetimeModel *model = lifetime_model_new(), *peer = lifetime_model_new();
        _cleanup_actions_ Actions actions = { 0 };

        for (int i = 1; i <= 4 * IDLE_COHORTS_MAX; i++) {
                _cleanup_free_ char *group = xasprintf("job%d", i);

                watch(model, group, i, true);
                lifetime_model_share(model, at(i), &actions);
                carry_out(&actions, peer, 0, NULL);
        }
        assert_int_equal(lifetime_model_size(model).n_cohorts, IDLE_COHORTS_MAX);
        assert_int_equal(lifetime_model_size(peer).n_peer_rows, IDLE_COHORTS_MAX);
        assert_int_equal(rows_heard(peer, "all"), 1);
        assert_int_equal(rows_heard(peer, "group:job1"), 0);

        for (int i = 0; i < 2 * PEER_COHORTS_MAX; i++) {
                _cleanup_free_ char *cohort = xasprintf("group:flood%d", i);
                _cleanup_record_ Evidence *row = row_new(cohort, 0);

                row->table.exits[0] = 1;
                receive(peer, 0, row);
        }
        assert_int_equal(lifetime_model_size(peer).n_peer_rows, PEER_COHORTS_MAX);
        lifetime_model_forget_peer(peer, 0);
        assert_int_equal(lifetime_model_size(peer).n_peer_rows, 0);
}

TEST(a_row_with_an_impossible_figure_is_ignored) {
        static const double figures[] = { NAN, INFINITY, -INFINITY, -1, 1e300 };
        _cleanup_model_ LifetimeModel *model = lifetime_model_new(), *untouched = lifetime_model_new();

        for (size_t i = 0; i < 2 * ELEMENTSOF(figures); i++) {
                _cleanup_record_ Evidence *row = row_new("group:web", 0);

                row->table.exits[5] = 3;
                (i % 2 ? row->table.exits : row->table.seconds)[7] = figures[i / 2];
                receive(model, 0, row);
                lifetime_model_restore(model, row);
        }
        assert_same_prediction(model, untouched);
}

TEST(one_peer_with_absurd_tables_is_outvoted) {
        enum {
                PEERS = 8
        };
        _cleanup_model_ LifetimeModel *model = lifetime_model_new();
        _cleanup_actions_ Actions actions = { 0 };

        for (size_t peer = 1; peer <= PEERS; peer++) {
                _cleanup_model_ LifetimeModel *honest = lifetime_model_new();

                watch_many(honest, heavy_tailed, 2 * DAY, 1000, peer);
                lifetime_model_share(honest, at(2 * DAY), &actions);
                carry_out(&actions, model, peer, NULL);
        }

        /* It says that a billion VMs ended at once, and then that none ever does. */
        for (int immortal = 0; immortal <= 1; immortal++) {
                for (size_t i = 0; i < ELEMENTSOF(cohorts); i++) {
                        _cleanup_record_ Evidence *row = row_new(cohorts[i], immortal);

                        for (size_t bin = 0; bin < AGE_BINS; bin++)
                                *(immortal ? &row->table.seconds[bin] : &row->table.exits[bin]) =
                                        immortal ? 1e15 : 1e9;
                        receive(model, 0, row);
                }
                assert_near(survival(model, "web", 3 * HOUR, 3 * HOUR), sqrt(4 / 7.0), 0.07);
        }
}

TEST(a_group_is_the_label_else_the_owner_else_the_name_less_its_noise) {
        static const char *const cases[][4] = {
                /* name, owner, label, group */
                { "ci-runner-4f3a9", "", "", "ci-runner" },
                { "ci-17", "", "", "ci" },
                { "db01", "", "", "db" },
                { "web-7d9f8b6c5d-x2k9q", "", "", "web" },
                { "job-123e4567-e89b-12d3-a456-426614174000", "", "", "job" },
                { "café crème 2", "", "", "café crème" },
                { "ci-17", "tenant", "", "tenant" },
                { "ci-17", "tenant", "builds", "builds" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *group =
                        vm_group_of(&(VmInfo){ .name = (char *) cases[i][0], .owner = (char *) cases[i][1] },
                                    &(VmSettings){ .group = (char *) cases[i][2] });

                assert_string_equal(group, cases[i][3]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(with_no_evidence_a_vm_lives_as_long_again),
                cmocka_unit_test(with_no_evidence_a_new_vm_is_not_expected_to_end_soon),
                cmocka_unit_test(five_short_lives_are_enough_to_expect_another),
                cmocka_unit_test(exponential_lives_are_learned_while_most_still_run),
                cmocka_unit_test(with_a_heavy_tail_the_old_outlive_the_young),
                cmocka_unit_test(in_a_mix_a_vm_that_outlives_the_short_is_one_of_the_long),
                cmocka_unit_test(groups_of_one_shape_are_told_apart_and_a_new_one_lies_between),
                cmocka_unit_test(a_vm_of_unknown_age_teaches_young_bins_nothing),
                cmocka_unit_test(survival_never_rises_whatever_the_tables_hold),
                cmocka_unit_test(a_draw_is_the_same_whatever_was_drawn_before),
                cmocka_unit_test(a_file_holds_what_was_put_in_however_the_hashes_collide),
                cmocka_unit_test(late_repeated_and_reordered_rows_leave_only_the_newest),
                cmocka_unit_test(hosts_that_tell_each_other_all_count_each_life_once),
                cmocka_unit_test(a_restart_neither_loses_time_at_risk_nor_counts_it_twice),
                cmocka_unit_test(a_running_vm_is_repredicted_as_peers_rows_come_change_and_go),
                cmocka_unit_test(old_evidence_fades_by_half_in_sixty_days),
                cmocka_unit_test(tables_stay_bounded_here_and_at_the_peers),
                cmocka_unit_test(a_row_with_an_impossible_figure_is_ignored),
                cmocka_unit_test(one_peer_with_absurd_tables_is_outvoted),
                cmocka_unit_test(a_group_is_the_label_else_the_owner_else_the_name_less_its_noise),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
