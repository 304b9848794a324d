/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Builds and prints the output of --json. */

#include <json.h>

#include "base/record.h"

/* Returns a new object whose keys are the record's field names in snake_case. A NULL record and an
 * infinite time become null. */
json_object *record_to_json(const void *record);
/* The same, with the field names as they are, which is how the agent reads a record. */
json_object *record_to_json_verbatim(const void *record);
/* Returns a new array with an object for each record. A NULL list gives an empty array. */
json_object *list_to_json(const GPtrArray *records);

/* Adds an integer to the object. */
void json_add_count(json_object *object, const char *key, uint64_t count);
/* Adds a number with that many decimals to the object. NAN becomes null. */
void json_add_number(json_object *object, const char *key, double number, int decimals);

/* Prints the value indented, releases it, and returns EXIT_SUCCESS. */
int print_json(json_object *json);
/* Prints the value on one line, and releases it. */
void print_json_line(json_object *json);
/* Ends a command that has nothing to show: prints {} if `json` is set, and otherwise nothing, like
 * systemctl. Returns EXIT_SUCCESS. */
int print_success(bool json);
