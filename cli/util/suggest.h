/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The name that was probably meant. Start with { word }, and offer each name that exists. */

#include "base/macro.h"

typedef struct Suggestion {
        const char *word;
        size_t distance;
        char sentence[512]; /* empty while nothing is close */
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *name);

/* 'Did you mean "web"?', or else `otherwise`. */
const char *suggestion_or(const Suggestion *suggestion, const char *otherwise);
