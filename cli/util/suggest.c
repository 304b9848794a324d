/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Picks the name with the smallest edit distance. */

#include "cli/util/suggest.h"

#include <glib.h>
#include <stdio.h>

#include "base/text.h"

/* libvirt uses a VM's name as a file name, so none is longer. */
#define NAME_BYTES_MAX 255

void suggestion_consider(Suggestion *suggestion, const char *name) {
        size_t length = strlen(suggestion->word);

        if (isempty(name) || length > NAME_BYTES_MAX || strlen(name) > NAME_BYTES_MAX)
                return;

        /* Two swapped letters count as two edits, so at least two are allowed. */
        size_t distance = text_distance(suggestion->word, name);
        bool close = distance <= MAX(length / 3, 2) && distance < length;
        if (!close && !(length >= 3 && g_str_has_prefix(name, suggestion->word)))
                return;
        if (!isempty(suggestion->sentence) && distance >= suggestion->distance)
                return;

        suggestion->distance = distance;
        snprintf(suggestion->sentence, sizeof(suggestion->sentence), "Did you mean \"%s\"?", name);
}

const char *suggestion_or(const Suggestion *suggestion, const char *otherwise) {
        return isempty(suggestion->sentence) ? otherwise : suggestion->sentence;
}
