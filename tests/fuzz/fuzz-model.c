/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is a model file, as it is and with its checksum made right. What is accepted holds only finite
 * numbers, and is written and read again unchanged. */

#include <math.h>

#include "base/alloc.h"
#include "policy/neural/model-file.h"
#include "tests/fuzz/fuzz.h"

static void check(const char *text) {
        _cleanup_record_ Network *network = NULL, *again = NULL;
        Error error = { 0 };

        if (model_file_parse("model", text, &network, NULL, &error) < 0) {
                g_assert_true(g_str_has_prefix(error.message, "model "));
                return;
        }
        for (size_t i = 0; i < WEIGHT_COUNT; i++)
                g_assert_true(isfinite(network->weights[i]));

        g_autoptr(GKeyFile) file = model_file_new(network);
        _cleanup_free_ char *written = model_file_seal(file);
        g_assert_true(model_file_parse("model", written, &again, NULL, &error) == 0);
        set_string(&again->checksum, network->checksum);
        g_assert_true(record_equal(network, again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        g_autofree char *text = g_strndup(size > 0 ? (const char *) data : "", size);
        g_autoptr(GKeyFile) file = g_key_file_new();

        check(text);
        if (g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_NONE, NULL)) {
                _cleanup_free_ char *sealed = model_file_seal(file);

                check(sealed);
        }
        return 0;
}
