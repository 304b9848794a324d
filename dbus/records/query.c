/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The schemas of a query and its reply. The fields' names are part of the peer protocol. */

#include "dbus/records/query.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "dbus/records/shown-dormant.h"
#include "dbus/records/shown-leftover.h"
#include "policy/move/message.h"
#include "policy/power/power.h"
#include "policy/records/absence.h"
#include "policy/records/decision.h"
#include "policy/records/presence.h"
#include "policy/records/recovery.h"
#include "policy/roll/facts.h"
#include "policy/settings/vm-setting-list.h"

DEFINE_SCHEMA(host_query_schema,
              HostQuery,
              U64_FIELD("Id", HostQuery, id),
              STRING_FIELD("Route", HostQuery, route),
              STRING_FIELD("Method", HostQuery, method),
              BOOL_FIELD("Authorized", HostQuery, authorized),
              STRING_FIELD("Caller", HostQuery, caller),
              STRING_FIELD("Arguments", HostQuery, arguments),
              STRING_FIELD("Subject", HostQuery, subject),
              U64_FIELD("Cursor", HostQuery, cursor),
              U32_FIELD("Limit", HostQuery, limit),
              U64_FIELD("SinceUSec", HostQuery, since_usec));

DEFINE_SCHEMA(host_reply_schema,
              HostReply,
              U64_FIELD("Id", HostReply, id),
              STRING_FIELD("Error", HostReply, error),
              STRING_FIELD("Message", HostReply, message),
              U64_FIELD("Next", HostReply, next_cursor),
              STRING_FIELD("Results", HostReply, results),
              LIST_FIELD("Hosts", HostReply, hosts, shown_host_schema),
              LIST_FIELD("Peers", HostReply, peers, shown_peer_schema),
              LIST_FIELD("VMs", HostReply, vms, shown_vm_schema),
              LIST_FIELD("DormantVMs", HostReply, dormant_vms, shown_dormant_vm_schema),
              LIST_FIELD("Presences", HostReply, presences, presence_schema),
              LIST_FIELD("Moves", HostReply, moves, shown_move_schema),
              LIST_FIELD("Targets", HostReply, targets, shown_target_schema),
              LIST_FIELD("Settings", HostReply, settings, listed_setting_schema),
              LIST_FIELD("Points", HostReply, points, shown_survival_point_schema),
              LIST_FIELD("Decisions", HostReply, decisions, decision_schema),
              LIST_FIELD("Jobs", HostReply, jobs, shown_job_schema),
              LIST_FIELD("Leftovers", HostReply, leftovers, shown_leftover_schema),
              LIST_FIELD("Rolls", HostReply, rolls, roll_status_schema),
              LIST_FIELD("RollFacts", HostReply, roll_facts, roll_host_schema),
              LIST_FIELD("Lives", HostReply, lives, life_schema),
              LIST_FIELD("Absences", HostReply, absences, absence_schema),
              LIST_FIELD("Recoveries", HostReply, recoveries, recovery_schema),
              LIST_FIELD("Naps", HostReply, naps, sleep_period_schema),
              LIST_FIELD("Holdings", HostReply, entries, shown_holding_schema));

const char *route_destination(const char *route) {
        const char *last = strrchr(route, ROUTE_SEPARATOR[0]);

        return last ? last + 1 : route;
}

HostReply *host_reply_new(const GPtrArray *records, uint64_t next_cursor) {
        HostReply *reply = record_new(&host_reply_schema);

        reply->next_cursor = next_cursor;
        FIELD_FOREACH(field, &host_reply_schema)
                if (list_length(records) > 0 && field->schema == record_schema(records->pdata[0]))
                        *(GPtrArray **) field_address(field, reply) = list_copy(records);
        return reply;
}

HostReply *host_reply_error(const char *name, const char *format, ...) {
        HostReply *reply = record_new(&host_reply_schema);
        va_list arguments;

        reply->error = xstrdup(name);
        va_start(arguments, format);
        reply->message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        return reply;
}

const GPtrArray *host_reply_records(const HostReply *reply) {
        FIELD_FOREACH(field, &host_reply_schema)
                if (field->type == FIELD_LIST && *(GPtrArray **) field_address(field, reply))
                        return *(GPtrArray **) field_address(field, reply);
        return NULL;
}
