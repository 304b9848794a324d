/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Every peer of a host records its absence. This makes one of those records, so that the history of a large
 * fleet doesn't show each reboot 64 times. */

#include "cli/client/fleet.h"
#include "policy/records/absence.h"

/* The names are borrowed from the QueriedHosts. */
typedef struct MergedAbsence {
        Absence *absence;      /* from when the first host noticed it, until the first saw the peer again */
        GPtrArray *hosts;      /* the names of those that noticed it, in that order */
        const char *back_host; /* the first to see the peer again */
} MergedAbsence;

/* Returns a list of MergedAbsence, oldest first. The `records` of each QueriedHost are its Absences. */
GPtrArray *absences_merge(const GPtrArray *hosts);
