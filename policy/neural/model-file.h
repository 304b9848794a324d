/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A network as the text of a model file (see docs/design/learning.md). A checkpoint of a training is a
 * model file with one more group. */

#include "base/error.h"
#include "policy/neural/network.h"

/* Returns a new key file with the network's inputs and weights, and no checksum yet. */
GKeyFile *model_file_new(const Network *network);
/* Sets a key to a list of numbers. */
void model_file_set(GKeyFile *file, const char *group, const char *key, const double *values, size_t count);
/* Adds the checksum to `file`, and returns its text, which the caller frees. */
char *model_file_seal(GKeyFile *file);

/* Reads a network from `text`, and checks its format and checksum. Returns 0, or -errno with `error` set.
 * `path` is for messages, and `ret_file` may be NULL. */
int model_file_parse(const char *path, const char *text, Network **ret, GKeyFile **ret_file, Error *error);
/* Reads a key that holds exactly `count` finite numbers. Returns 0, or -errno with `error` set to words
 * that are meant to follow the file's name. */
int model_file_get(
        GKeyFile *file, const char *group, const char *key, double *ret, size_t count, Error *error);
