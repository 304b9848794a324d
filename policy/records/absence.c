/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a Goodbye is sent, and how an Absence is stored and shown. */

#include "policy/records/absence.h"

DEFINE_OPEN_NAMES(absence_cause_names,
                  [ABSENCE_SILENT] = "silent",
                  [ABSENCE_STOPPED] = "stopped",
                  [ABSENCE_SHUTDOWN] = "shutdown");

DEFINE_SCHEMA(goodbye_schema, Goodbye, BOOL_FIELD("Shutdown", Goodbye, shutdown));

DEFINE_SCHEMA(absence_schema,
              Absence,
              STRING_FIELD("Peer", Absence, peer),
              ENUM_FIELD("Cause", Absence, cause, absence_cause_names),
              TIME_FIELD("FromUSec", Absence, from_usec),
              TIME_FIELD("UntilUSec", Absence, until_usec));

const char *absence_cause_text(AbsenceCause cause) {
        switch (cause) {
        case ABSENCE_STOPPED:
                return "said goodbye as its agent was stopped";
        case ABSENCE_SHUTDOWN:
                return "said goodbye as it shut down";
        default:
                return "fell silent without a goodbye";
        }
}
