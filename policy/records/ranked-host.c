/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a ranked host's fields. */

#include "policy/records/ranked-host.h"

DEFINE_SCHEMA(ranked_host_schema,
              RankedHost,
              STRING_FIELD("Name", RankedHost, name),
              BOOL_FIELD("Advised", RankedHost, advised),
              STRING_FIELD("Obstacle", RankedHost, obstacle));
