/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The report on the fleet's last week, as the bus shows it. docs/bus.md describes the fields. */

#include "base/record.h"
#include "base/units.h"

typedef struct ShownAlternative {
        usec_t migration_cost_usec;
        bool closings_heeded;
        double saved_seconds, kwh, money;
        uint64_t migrations, moved_bytes;
        usec_t downtime_usec;
} ShownAlternative;

typedef struct ShownTimelinePart {
        usec_t time_usec;
        double busy_hosts, off_hosts, acting_hosts;
} ShownTimelinePart;

typedef struct ShownPeriod {
        usec_t from_usec, until_usec;
        char *state;
        double load;
} ShownPeriod;

typedef struct ShownHostHistory {
        char *name;
        double empty_seconds, off_seconds;
        GPtrArray *periods; /* ShownPeriod */
} ShownHostHistory;

/* Its times are on the wall clock. */
typedef struct ShownReport {
        /* The agent fills in these two, and larsd-report the rest. */
        bool working;
        char *error;

        usec_t made_usec, since_usec, until_usec;
        char *gaps;
        double busy_seconds, empty_seconds, off_seconds;
        uint64_t migrations, moved_bytes;
        bool has_watts, has_price;
        char *currency;
        double off_kwh, off_money, empty_kwh, empty_money;
        usec_t migration_cost_usec;
        GPtrArray *alternatives; /* ShownAlternative */
        GPtrArray *timeline;     /* ShownTimelinePart */
        GPtrArray *hosts;        /* ShownHostHistory */
} ShownReport;

extern const Schema shown_alternative_schema, shown_timeline_part_schema, shown_period_schema,
        shown_host_history_schema, shown_report_schema;
