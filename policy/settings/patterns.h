/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Matches a name against a list of shell patterns, as in [VM db-1 web-*].
 *
 * Names of VMs may hold spaces, so "a b, c" matches that whole text, each part between commas or semicolons
 * ("a b" and "c"), and each word ("a", "b" and "c"). Quotes keep words together: "'a b' c" doesn't match
 * "a". */

#include "base/error.h"

/* Returns whether the list matches the name. */
bool patterns_match(const char *list, const char *name);

/* Returns whether the list is likely to match fewer names than its author meant, as "a|b" does. If so, sets
 * `warning` to the cause and the right spelling, worded to follow the list in a sentence. */
bool patterns_look_mistaken(const char *list, Error *warning);
