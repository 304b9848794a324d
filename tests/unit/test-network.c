/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The learned policy's arithmetic, its file, and the estimate of its gradient. */

#include <errno.h>
#include <math.h>

#include "base/alloc.h"
#include "base/text-file.h"
#include "policy/neural/model-file.h"
#include "sim/train/trainer.h"
#include "tests/unit/networks.h"
#include "tests/unit/test.h"

#define _cleanup_scene_ _cleanup_(features_freep)

static Vertex vertex_of(Layer layer, Random *random) {
        Vertex vertex = { .layer = layer };

        for (size_t i = 0; i < VERTEX_INPUTS_MAX; i++)
                vertex.inputs[i] = 2 * random_unit(random) - 1;
        return vertex;
}

/* To wait, to empty the own host, and to send the first VM to each other host. */
static FeatureGraph *features_of(size_t n_vms, size_t n_hosts) {
        FeatureGraph *features = features_new();
        Random random = { 5 };

        features->fleet = vertex_of(LAYER_FLEET, &random);
        features->own = 1;
        g_array_append_vals(features->candidates, &(ScoredAction){ .waits = true }, 1);
        for (size_t i = 0; i < n_vms; i++)
                g_array_append_vals(features->vms, (Vertex[]){ vertex_of(LAYER_VM, &random) }, 1);
        for (size_t i = 0; i < n_hosts; i++) {
                ScoredAction candidate = { .host = i,
                                           .rule_score = (double) i / 8,
                                           .vertex = vertex_of(
                                                   i == features->own ? LAYER_EMPTY : LAYER_TARGET, &random),
                                           .slope = random_normal(&random) };

                g_array_append_vals(features->hosts, (Vertex[]){ vertex_of(LAYER_HOST, &random) }, 1);
                g_array_append_val(features->candidates, candidate);
        }
        return features;
}

static double weighted_score(FeatureGraph *features, const Network *network) {
        double sum = 0;

        features_embed(features, network);
        (void) features_score(features, network);
        ARRAY_FOREACH(const ScoredAction, candidate, features->candidates)
                sum += candidate->slope * candidate->score;
        return sum;
}

TEST(each_weight_has_the_gradient_that_differences_give) {
        _cleanup_record_ Network *network = network_random(1, 0.3);
        _cleanup_scene_ FeatureGraph *features = features_of(3, 4);
        double gradient[WEIGHT_COUNT] = { 0 }, step = 1e-5;

        assert_int_equal(layer_offset(LAYER_COUNT), WEIGHT_COUNT);
        for (NetworkInput input = 0; input < INPUT_COUNT; input++) {
                network->mean[input] = 0.1;
                network->spread[input] = 0.7;
        }
        (void) weighted_score(features, network);
        features_add_gradient(features, network, gradient);

        for (size_t i = 0; i < WEIGHT_COUNT; i++) {
                network->weights[i] += step;
                double above = weighted_score(features, network);
                network->weights[i] -= 2 * step;
                double below = weighted_score(features, network);
                network->weights[i] += step;

                assert_true(gradient[i] != 0);
                assert_near(gradient[i], (above - below) / (2 * step), 1e-7);
        }
}

TEST(a_new_network_scores_as_the_rule_does) {
        _cleanup_record_ Network *network = network_new(&(Random){ 3 });
        _cleanup_scene_ FeatureGraph *features = features_of(100, 65);

        (void) weighted_score(features, network);
        ARRAY_FOREACH(const ScoredAction, candidate, features->candidates)
                assert_near(candidate->score, candidate->rule_score, 0);
}

TEST(the_order_of_the_vms_changes_no_score_and_their_nature_does) {
        _cleanup_record_ Network *network = network_random(2, 0.3);
        _cleanup_scene_ FeatureGraph *features = features_of(5, 3);
        Vertex *vms = &g_array_index(features->vms, Vertex, 0), second = vms[1];
        double before = weighted_score(features, network);

        vms[1] = vms[4];
        vms[4] = second;
        assert_near(weighted_score(features, network), before, 1e-12);
        vms[1] = second;
        assert_true(fabs(weighted_score(features, network) - before) > 1e-6);
}

/* --- The file --- */

static char *text_of(const Network *network) {
        g_autoptr(GKeyFile) file = model_file_new(network);

        return model_file_seal(file);
}

static void assert_refused(const char *text, int result, const char *words) {
        Network *network = NULL;
        Error error;

        assert_int_equal(model_file_parse("my.model", text, &network, NULL, &error), result);
        assert_null(network);
        assert_contains(error.message, "my.model");
        assert_contains(error.message, words);
}

/* With a right checksum, as whoever meant harm would make it. */
static void assert_edit_refused(const char *group, const char *key, const char *value, const char *words) {
        _cleanup_record_ Network *network = network_random(1, 1);
        g_autoptr(GKeyFile) file = model_file_new(network);

        g_key_file_set_value(file, group, key, value);

        _cleanup_free_ char *text = model_file_seal(file);
        assert_refused(text, streq(key, "Format") ? -EPROTONOSUPPORT : -EBADMSG, words);
}

TEST(a_file_keeps_every_bit_and_may_be_commented) {
        _cleanup_record_ Network *network = network_random(1, 1), *read = NULL;
        _cleanup_free_ char *text = text_of(network);
        g_autoptr(GString) edited = g_string_new(text);
        Error error;

        g_string_replace(edited, "\n", " \n\n# mine\n", 0);
        assert_int_equal(model_file_parse("", edited->str, &read, NULL, &error), 0);
        assert_memory_equal(read, network, offsetof(Network, checksum));
}

TEST(a_file_that_is_cut_or_has_a_digit_changed_is_refused) {
        _cleanup_record_ Network *network = network_random(1, 1);
        _cleanup_free_ char *text = text_of(network);
        size_t length = strlen(text);

        for (size_t at = strlen("[larsd Model]\nFormat=1\n"); at < length - 2; at += length / 97) {
                _cleanup_free_ char *copy = xstrdup(text);
                char *digit = strpbrk(copy + at, G_CSET_DIGITS);

                *digit = *digit == '7' ? '8' : '7';
                assert_refused(copy, -EBADMSG, "damaged");
                copy[at] = 0;
                assert_refused(copy, -EBADMSG, "damaged");
        }
}

TEST(foreign_files_and_impossible_figures_are_refused) {
        assert_refused("", -EBADMSG, "not a model file");
        assert_refused("vm,start,end\n", -EBADMSG, "not a model file");
        assert_refused("[Policy]\nFormat=1\n", -EBADMSG, "not a model file");
        assert_edit_refused("larsd Model", "Format", "3", "upgrade");
        assert_edit_refused("Inputs", "vm-age", "0;1;nan;1", "vm-age=");
        assert_edit_refused("Inputs", "vm-age", "0;1;0;0", "vm-age=");
        assert_edit_refused("Inputs", "vm-age", "1;0;0;1", "vm-age=");
        assert_edit_refused("Weights", "fleet", "1;2;3", "fleet=");
}

/* The file's weights are set out in its comment, so that its scores can be worked out by hand. */
TEST(a_file_of_format_1_opens_and_scores_as_it_did) {
        _cleanup_record_ Network *network = NULL;
        _cleanup_scene_ FeatureGraph *features = features_of(2, 2);
        g_autofree char *path =
                g_build_filename(g_getenv("srcdir") ?: ".", "tests/fuzz/seeds/model/format-1", NULL);
        g_autoptr(GString) text = NULL;
        Error error;

        assert_int_equal(text_file_read(path, &text, &error), 0);
        assert_int_equal(model_file_parse("", text->str, &network, NULL, &error), 0);
        (void) weighted_score(features, network);

        const ScoredAction *target = &g_array_index(features->candidates, ScoredAction, 1),
                           *empty = target + 1;
        double cost = empty->vertex.inputs[INPUT_EMPTY_COST - INPUT_EMPTY_RULE];
        assert_near(empty->score, empty->rule_score + 5 * 0.6 + 3 * (cost - 0.5) / 0.25 - 1, 1e-12);
        assert_near(target->score, target->rule_score + 2, 1e-12);

        /* It is written in today's format, and nothing is lost by that. */
        _cleanup_record_ Network *again = NULL;
        _cleanup_free_ char *written = text_of(network);
        assert_contains(written, "Format=2");
        assert_int_equal(model_file_parse("", written, &again, NULL, &error), 0);
        assert_memory_equal(again, network, offsetof(Network, checksum));
}

/* --- Training --- */

/* Two rollouts of ten steps differ in one choice, at the first step, which moves the first weight either
 * way. The arrivals cost both the same, and that of the first rollout costs it `extra_seconds` more. */
static double first_slope(Baseline baseline, double extra_seconds, double second_slope) {
        _cleanup_free_ Rollout *one = new0(Rollout, 1), *other = new0(Rollout, 1);
        double ones[WEIGHT_COUNT] = { 1 }, others[WEIGHT_COUNT] = { second_slope };
        double gradient[WEIGHT_COUNT] = { 0 };

        *one = (Rollout){
                USEC_PER_MINUTE, 10, .objective_seconds = { 9000, 100, 100 }, .gradients = { ones }
        };
        *other = *one;
        other->gradients[0] = others;
        one->objective_seconds[2] += extra_seconds;
        rollouts_add_gradient((Rollout *[]){ one, other }, 2, baseline, 5 * USEC_PER_MINUTE, gradient);
        return gradient[0];
}

TEST(the_gradient_points_away_from_the_dearer_choice) {
        assert_true(first_slope(BASELINE_INPUT, 60, -1) < 0);
        assert_true(first_slope(BASELINE_INPUT, -60, -1) > 0);
}

TEST(only_the_plain_baseline_blames_a_choice_for_the_arrivals) {
        assert_near(first_slope(BASELINE_INPUT, 0, 1), 0, 0);
        assert_true(first_slope(BASELINE_PLAIN, 0, 1) < 0);
}

TEST(a_lead_within_the_noise_is_no_win) {
        Validation alternate = { 4, { 100, 100, 100, 100 } };

        assert_true(validation_wins(&(Validation){ 4, { 90, 92, 89, 95 } }, &alternate));
        assert_false(validation_wins(&(Validation){ 4, { 60, 130, 70, 130 } }, &alternate));
        assert_false(validation_wins(&alternate, &alternate));
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(each_weight_has_the_gradient_that_differences_give),
                cmocka_unit_test(a_new_network_scores_as_the_rule_does),
                cmocka_unit_test(the_order_of_the_vms_changes_no_score_and_their_nature_does),
                cmocka_unit_test(a_file_keeps_every_bit_and_may_be_commented),
                cmocka_unit_test(a_file_that_is_cut_or_has_a_digit_changed_is_refused),
                cmocka_unit_test(foreign_files_and_impossible_figures_are_refused),
                cmocka_unit_test(a_file_of_format_1_opens_and_scores_as_it_did),
                cmocka_unit_test(the_gradient_points_away_from_the_dearer_choice),
                cmocka_unit_test(only_the_plain_baseline_blames_a_choice_for_the_arrivals),
                cmocka_unit_test(a_lead_within_the_noise_is_no_win),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
