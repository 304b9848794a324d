/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Records as the store keeps them: a JSON object with a member for each field that isn't zero. */

#include "base/record.h"

/* The caller frees the result. */
char *record_to_json(const void *record);

/* Skips members that the schema lacks. Returns -EBADMSG for anything but an object whose known members have
 * their fields' types. */
int record_from_json(const Schema *schema, const char *text, void **ret_record);
