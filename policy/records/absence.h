/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The goodbye of an agent that stops, and the record that its peers keep of the time for which it is away.
 */

#include "base/record.h"
#include "base/units.h"

typedef struct Goodbye {
        bool shutdown; /* the whole host is shutting down or rebooting, and not only its agent stopping */
} Goodbye;

typedef enum AbsenceCause {
        ABSENCE_SILENT,   /* the link ended without a goodbye */
        ABSENCE_STOPPED,  /* its agent was stopped */
        ABSENCE_SHUTDOWN, /* the host shut down */
} AbsenceCause;

/* One period in which this host had no link with a peer. */
typedef struct Absence {
        char *peer;
        AbsenceCause cause;
        usec_t from_usec;
        usec_t until_usec; /* 0 if it hasn't come back */
} Absence;

extern const Names absence_cause_names;
extern const Schema goodbye_schema, absence_schema;

/* Returns what the peer did, as the rest of a sentence that begins with its name. */
const char *absence_cause_text(AbsenceCause cause);
