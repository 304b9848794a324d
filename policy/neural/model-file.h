/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A network as the text of a model file (see docs/design/learning.md). A checkpoint of a training is a
 * model file with one more group. */

#include "base/error.h"
#include "policy/neural/network.h"

GKeyFile *model_file_new(const Network *network);
void model_file_set(GKeyFile *file, const char *group, const char *key, const double *values, size_t count);
/* Adds the checksum, and gives the text. */
char *model_file_seal(GKeyFile *file);

/* `path` is for messages. `ret_file` may be NULL. */
int model_file_parse(const char *path, const char *text, Network **ret, GKeyFile **ret_file, Error *error);
/* Exactly so many finite numbers. A message goes on from the file's name. */
int model_file_get(
        GKeyFile *file, const char *group, const char *key, double *ret, size_t count, Error *error);
