/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "cli/doctor.h"
#include "policy/refusal.h"

void doctor_check_storage(Doctor *doctor, const GPtrArray *ways) {
        const char *keyword = name_of(&refusal_names, REFUSAL_STORAGE);
        const Way *first = NULL;
        size_t proven = 0;

        LIST_FOREACH(const Way, way, ways) {
                proven += way->tried && way->possible;
                if (!first && streq(way->refusal, keyword))
                        first = way;
        }
        if (first)
                findings_add(&doctor->findings,
                             "storage",
                             NULL,
                             RESULT_WARNING,
                             "The table below names each VM's file, and the way out.",
                             "Storage keeps %s from moving to %s.",
                             first->vm,
                             first->peer);
        else if (proven > 0)
                findings_add(&doctor->findings,
                             "storage",
                             NULL,
                             RESULT_OK,
                             NULL,
                             "No trial of a move was refused for its storage.");
        else
                findings_add(&doctor->findings,
                             "storage",
                             NULL,
                             RESULT_SKIPPED,
                             "Run doctor as root, with a VM running and a peer up.",
                             "No trial of a move got as far as storage.");
}
