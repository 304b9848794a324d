/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Writes and reads model files, as GLib key files with a checksum. */

#include "policy/neural/model-file.h"

#include <errno.h>
#include <math.h>

#include "base/alloc.h"
#include "base/units.h"

#define FORMAT 2
#define HEAD_GROUP "larsd Model"
#define INPUTS_GROUP "Inputs"
#define WEIGHTS_GROUP "Weights"
#define CHECKSUM_KEY "Checksum"
#define REMEDY "make one with larsctl train"

void model_file_set(GKeyFile *file, const char *group, const char *key, const double *values, size_t count) {
        g_key_file_set_double_list(file, group, key, (double *) values, count);
}

GKeyFile *model_file_new(const Network *network) {
        GKeyFile *file = g_key_file_new();

        g_key_file_set_integer(file, HEAD_GROUP, "Format", FORMAT);
        for (NetworkInput i = 0; i < INPUT_COUNT; i++)
                model_file_set(
                        file,
                        INPUTS_GROUP,
                        name_of(&input_names, (int) i),
                        (double[]){
                                network->low[i], network->high[i], network->mean[i], network->spread[i] },
                        4);
        for (Layer layer = 0; layer < LAYER_COUNT; layer++)
                model_file_set(file,
                               WEIGHTS_GROUP,
                               name_of(&layer_names, (int) layer),
                               network->weights + layer_offset(layer),
                               layer_offset(layer + 1) - layer_offset(layer));
        return file;
}

/* The checksum covers the assignments alone, so that comments, blanks and line ends don't count. */
static char *checksum_of(GKeyFile *file) {
        g_autoptr(GString) lines = g_string_new(NULL);
        g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);

        for (char **group = groups; *group; group++) {
                g_auto(GStrv) keys = g_key_file_get_keys(file, *group, NULL, NULL);

                for (char **key = keys; *key; key++) {
                        g_autofree char *value = g_key_file_get_value(file, *group, *key, NULL);

                        if (!streq(*key, CHECKSUM_KEY))
                                g_string_append_printf(lines, "%s=%s\n", *key, g_strstrip(value));
                }
        }
        return g_compute_checksum_for_string(G_CHECKSUM_SHA256, lines->str, -1);
}

char *model_file_seal(GKeyFile *file) {
        g_autofree char *checksum = checksum_of(file);

        g_key_file_set_value(file, HEAD_GROUP, CHECKSUM_KEY, checksum);

        g_autofree char *text = g_key_file_to_data(file, NULL, NULL);
        return xstrdup(text);
}

int model_file_get(
        GKeyFile *file, const char *group, const char *key, double *ret, size_t count, Error *error) {
        g_autofree char *text = g_key_file_get_value(file, group, key, NULL);
        size_t found = 0;

        /* GLib would take blanks at the end of the line for one more number. */
        if (text)
                g_key_file_set_value(file, group, key, g_strstrip(text));

        g_autofree double *values = g_key_file_get_double_list(file, group, key, &found, NULL);
        bool valid = values && found == count;

        for (size_t i = 0; valid && i < count; i++)
                valid = isfinite(values[i]);
        if (!valid)
                return error_set(error,
                                 -EBADMSG,
                                 "is damaged: %s= in [%s] must hold %zu finite numbers; " REMEDY ".",
                                 key,
                                 group,
                                 count);
        memcpy(ret, values, count * sizeof(double));
        return 0;
}

/* The inputs that format 2 added come last in their layers. */
static bool format_has_input(uint64_t format, NetworkInput input) {
        return format >= 2 ||
               (input != INPUT_TARGET_USABLE && (input < INPUT_EMPTY_LASTS_1 || input > INPUT_EMPTY_KEPT));
}

static int read_head(GKeyFile *file, Network *network, uint64_t *ret_format, Error *error) {
        g_autofree char *format = g_key_file_get_value(file, HEAD_GROUP, "Format", NULL);
        g_autofree char *written = g_key_file_get_value(file, HEAD_GROUP, CHECKSUM_KEY, NULL);
        uint64_t number;

        if (!format || parse_unsigned(format, 1, UINT32_MAX, &number, NULL) < 0)
                return error_set(error, -EBADMSG, "is not a model file of larsd; " REMEDY ".");
        if (number > FORMAT)
                return error_set(error,
                                 -EPROTONOSUPPORT,
                                 "has format %u, and this larsd reads %d; upgrade it, or " REMEDY ".",
                                 (unsigned) number,
                                 FORMAT);

        g_autofree char *checksum = checksum_of(file);
        if (!written || !streq(g_strstrip(written), checksum))
                return error_set(error, -EBADMSG, "is damaged: its checksum is wrong; " REMEDY ".");
        network->checksum = xstrdup(checksum);
        *ret_format = number;
        return 0;
}

static int read_input(GKeyFile *file, Network *network, uint64_t format, NetworkInput input, Error *error) {
        const char *name = name_of(&input_names, (int) input);
        double figures[] = { -1, 1, 0, 1 }; /* for one that the model doesn't read: any value is in range */

        int r = format_has_input(format, input)
                        ? model_file_get(file, INPUTS_GROUP, name, figures, ELEMENTSOF(figures), error)
                        : 0;
        if (r < 0)
                return r;
        if (figures[0] > figures[1] || figures[3] <= 0)
                return error_set(error, -EBADMSG, "is damaged: %s= is no range; " REMEDY ".", name);

        network->low[input] = figures[0];
        network->high[input] = figures[1];
        network->mean[input] = figures[2];
        network->spread[input] = figures[3];
        return 0;
}

/* An input that the file's format lacks gets the weight 0. */
static int read_layer(GKeyFile *file, Network *network, uint64_t format, Layer layer, Error *error) {
        const LayerShape *shape = &layer_shapes[layer];
        size_t width = shape->n_links + shape->n_inputs, n_stored = shape->n_links;

        for (size_t i = 0; i < shape->n_inputs; i++)
                n_stored += format_has_input(format, (NetworkInput) (shape->first_input + i));

        g_autofree double *stored = g_new(double, (n_stored + 1) * shape->n_units);
        int r = model_file_get(file,
                               WEIGHTS_GROUP,
                               name_of(&layer_names, (int) layer),
                               stored,
                               (n_stored + 1) * shape->n_units,
                               error);
        if (r < 0)
                return r;

        for (size_t unit = 0; unit < shape->n_units; unit++) {
                const double *from = stored + unit * (n_stored + 1);
                double *to = network->weights + layer_offset(layer) + unit * (width + 1);

                memcpy(to, from, n_stored * sizeof(double));
                to[width] = from[n_stored];
        }
        return 0;
}

int model_file_parse(const char *path, const char *text, Network **ret, GKeyFile **ret_file, Error *error) {
        _cleanup_record_ Network *network = record_new(&network_schema);
        g_autoptr(GKeyFile) file = g_key_file_new();
        uint64_t format = FORMAT;

        /* What was read before a bad line tells a damaged model from a foreign file. */
        bool whole = g_key_file_load_from_data(file, text, strlen(text), G_KEY_FILE_NONE, NULL);
        int r = read_head(file, network, &format, error);
        if (r >= 0 && !whole)
                r = error_set(error, -EBADMSG, "is damaged: a line is no assignment; " REMEDY ".");

        for (NetworkInput input = 0; r >= 0 && input < INPUT_COUNT; input++)
                r = read_input(file, network, format, input, error);
        for (Layer layer = 0; r >= 0 && layer < LAYER_COUNT; layer++)
                r = read_layer(file, network, format, layer, error);
        if (r < 0)
                return error_set(error, r, "%s %s", path, error->message);

        *ret = TAKE_PTR(network);
        if (ret_file)
                *ret_file = TAKE_PTR(file);
        return 0;
}
