/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of the report's fields on the bus. */

#include "dbus/records/shown-report.h"

DEFINE_SCHEMA(shown_alternative_schema,
              ShownAlternative,
              U64_FIELD("MigrationCostUSec", ShownAlternative, migration_cost_usec),
              BOOL_FIELD("ClosingsHeeded", ShownAlternative, closings_heeded),
              DOUBLE_FIELD("SavedSeconds", ShownAlternative, saved_seconds),
              DOUBLE_FIELD("KWh", ShownAlternative, kwh),
              DOUBLE_FIELD("Money", ShownAlternative, money),
              U64_FIELD("Migrations", ShownAlternative, migrations),
              U64_FIELD("MovedBytes", ShownAlternative, moved_bytes),
              U64_FIELD("DowntimeUSec", ShownAlternative, downtime_usec));

DEFINE_SCHEMA(shown_timeline_part_schema,
              ShownTimelinePart,
              U64_FIELD("TimeUSec", ShownTimelinePart, time_usec),
              DOUBLE_FIELD("BusyHosts", ShownTimelinePart, busy_hosts),
              DOUBLE_FIELD("OffHosts", ShownTimelinePart, off_hosts),
              DOUBLE_FIELD("ActingHosts", ShownTimelinePart, acting_hosts));

DEFINE_SCHEMA(shown_period_schema,
              ShownPeriod,
              U64_FIELD("FromUSec", ShownPeriod, from_usec),
              U64_FIELD("UntilUSec", ShownPeriod, until_usec),
              STRING_FIELD("State", ShownPeriod, state),
              DOUBLE_FIELD("Load", ShownPeriod, load));

DEFINE_SCHEMA(shown_host_history_schema,
              ShownHostHistory,
              STRING_FIELD("Name", ShownHostHistory, name),
              DOUBLE_FIELD("EmptySeconds", ShownHostHistory, empty_seconds),
              DOUBLE_FIELD("OffSeconds", ShownHostHistory, off_seconds),
              LIST_FIELD("Periods", ShownHostHistory, periods, shown_period_schema));

DEFINE_SCHEMA(shown_report_schema,
              ShownReport,
              BOOL_FIELD("Working", ShownReport, working),
              STRING_FIELD("Error", ShownReport, error),
              U64_FIELD("MadeUSec", ShownReport, made_usec),
              U64_FIELD("SinceUSec", ShownReport, since_usec),
              U64_FIELD("UntilUSec", ShownReport, until_usec),
              STRING_FIELD("Gaps", ShownReport, gaps),
              DOUBLE_FIELD("BusySeconds", ShownReport, busy_seconds),
              DOUBLE_FIELD("EmptySeconds", ShownReport, empty_seconds),
              DOUBLE_FIELD("OffSeconds", ShownReport, off_seconds),
              U64_FIELD("Migrations", ShownReport, migrations),
              U64_FIELD("MovedBytes", ShownReport, moved_bytes),
              BOOL_FIELD("HasWatts", ShownReport, has_watts),
              BOOL_FIELD("HasPrice", ShownReport, has_price),
              STRING_FIELD("Currency", ShownReport, currency),
              DOUBLE_FIELD("OffKWh", ShownReport, off_kwh),
              DOUBLE_FIELD("OffMoney", ShownReport, off_money),
              DOUBLE_FIELD("EmptyKWh", ShownReport, empty_kwh),
              DOUBLE_FIELD("EmptyMoney", ShownReport, empty_money),
              U64_FIELD("MigrationCostUSec", ShownReport, migration_cost_usec),
              LIST_FIELD("Alternatives", ShownReport, alternatives, shown_alternative_schema),
              LIST_FIELD("Timeline", ShownReport, timeline, shown_timeline_part_schema),
              LIST_FIELD("Hosts", ShownReport, hosts, shown_host_history_schema));
