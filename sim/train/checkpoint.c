/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Writes and reads a training's checkpoint. */

#include "sim/train/checkpoint.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "policy/neural/model-file.h"

#define GROUP "Training"

static uint64_t mix(uint64_t hash, uint64_t value) {
        return random_u64(&(Random){ hash ^ value });
}

/* Returns a hash of all that a training's course depends on. The rule's validation stands for the
 * settings. */
static char *fingerprint(const Trainer *trainer) {
        const TrainingOptions *options = &trainer->options;
        uint64_t hash =
                mix(mix(mix(mix(text_hash(PACKAGE_VERSION), options->replay.fleet.seed), options->work),
                        options->jobs),
                    options->baseline);

        hash = mix(hash, usec_from_seconds(validation_overhead_seconds(&trainer->rule)));
        LIST_FOREACH(const Trace, trace, options->traces)
                ARRAY_FOREACH(const TraceVm, vm, trace->vms)
                        hash = mix(mix(mix(hash, vm->start_usec), vm->end_usec),
                                   vm->size.vcpus ^ vm->size.memory_bytes);
        return xasprintf("%016" PRIx64, hash);
}

char *checkpoint_text(const Trainer *trainer) {
        g_autoptr(GKeyFile) file = model_file_new(trainer->network);
        _cleanup_free_ char *own = fingerprint(trainer);
        const TrainingProgress *progress = &trainer->progress;

        g_key_file_set_value(file, GROUP, "Fingerprint", own);
        model_file_set(file,
                       GROUP,
                       "Counts",
                       (double[]){ (double) progress->rounds,
                                   (double) progress->work,
                                   (double) progress->n_points },
                       3);
        model_file_set(file, GROUP, "Curve", progress->curve_seconds, CURVE_POINTS);
        model_file_set(file, GROUP, "FirstMoments", progress->first_moments, WEIGHT_COUNT);
        model_file_set(file, GROUP, "SecondMoments", progress->second_moments, WEIGHT_COUNT);
        return model_file_seal(file);
}

int checkpoint_restore(Trainer *trainer, const char *path, const char *text, Error *error) {
        _cleanup_record_ Network *network = NULL;
        _cleanup_free_ char *own = fingerprint(trainer);
        g_autoptr(GKeyFile) file = NULL;
        TrainingProgress progress;
        double counts[3];

        int r = model_file_parse(path, text, &network, &file, error);
        if (r < 0)
                return r;

        g_autofree char *written = g_key_file_get_value(file, GROUP, "Fingerprint", NULL);
        if (!streq(written, own))
                return error_set(error, -ESTALE, "%s is of a training with other traces or options.", path);

        if (model_file_get(file, GROUP, "Counts", counts, ELEMENTSOF(counts), error) < 0 ||
            model_file_get(file, GROUP, "Curve", progress.curve_seconds, CURVE_POINTS, error) < 0 ||
            model_file_get(file, GROUP, "FirstMoments", progress.first_moments, WEIGHT_COUNT, error) < 0 ||
            model_file_get(file, GROUP, "SecondMoments", progress.second_moments, WEIGHT_COUNT, error) < 0)
                return error_set(error, -EBADMSG, "%s %s", path, error->message);

        progress.rounds = (uint64_t) CLAMP(counts[0], 0, 1e18);
        progress.work = (uint64_t) CLAMP(counts[1], 0, 1e18);
        progress.n_points = (size_t) CLAMP(counts[2], 0, CURVE_POINTS);
        trainer->progress = progress;
        record_assign(&trainer->network, network);
        return 0;
}
