/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds the name that a mistyped word probably meant. Start with `Suggestion suggestion = { word }`, and
 * pass each name that exists to suggestion_consider(). */

#include "base/macro.h"

typedef struct Suggestion {
        const char *word;
        size_t distance;
        char sentence[512]; /* empty while nothing is close */
} Suggestion;

/* Remembers the name if it is close to the word, and closer than any before it. */
void suggestion_consider(Suggestion *suggestion, const char *name);

/* Returns 'Did you mean "web"?', or `otherwise` if no name was close. */
const char *suggestion_or(const Suggestion *suggestion, const char *otherwise);
