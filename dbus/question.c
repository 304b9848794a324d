/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/question.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "policy/move/message.h"
#include "policy/power/power.h"
#include "policy/records/decision.h"

DEFINE_SCHEMA(question_schema,
              Question,
              U64_FIELD("Id", Question, id),
              STRING_FIELD("Route", Question, route),
              STRING_FIELD("Method", Question, method),
              BOOL_FIELD("Authorized", Question, authorized),
              STRING_FIELD("Subject", Question, subject),
              U64_FIELD("Cursor", Question, cursor),
              U32_FIELD("Limit", Question, limit),
              U64_FIELD("SinceUSec", Question, since_usec));

DEFINE_SCHEMA(reply_schema,
              Reply,
              U64_FIELD("Id", Reply, id),
              STRING_FIELD("Error", Reply, error),
              STRING_FIELD("Message", Reply, message),
              U64_FIELD("Next", Reply, next_cursor),
              LIST_FIELD("Hosts", Reply, hosts, shown_host_schema),
              LIST_FIELD("Peers", Reply, peers, shown_peer_schema),
              LIST_FIELD("VMs", Reply, vms, shown_vm_schema),
              LIST_FIELD("Moves", Reply, moves, shown_move_schema),
              LIST_FIELD("Targets", Reply, targets, shown_target_schema),
              LIST_FIELD("Points", Reply, points, survival_point_schema),
              LIST_FIELD("Decisions", Reply, decisions, decision_schema),
              LIST_FIELD("Jobs", Reply, jobs, shown_job_schema),
              LIST_FIELD("Lives", Reply, lives, life_schema),
              LIST_FIELD("Naps", Reply, naps, sleep_period_schema),
              LIST_FIELD("Holdings", Reply, entries, roster_entry_schema));

Reply *reply_new(const GPtrArray *records, uint64_t next_cursor) {
        Reply *reply = record_new(&reply_schema);

        reply->next_cursor = next_cursor;
        FIELD_FOREACH(field, &reply_schema)
                if (list_length(records) > 0 && field->schema == record_schema(records->pdata[0]))
                        *(GPtrArray **) field_address(field, reply) = list_copy(records);
        return reply;
}

Reply *reply_error(const char *name, const char *format, ...) {
        Reply *reply = record_new(&reply_schema);
        va_list arguments;

        reply->error = xstrdup(name);
        va_start(arguments, format);
        reply->message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        return reply;
}

const GPtrArray *reply_records(const Reply *reply) {
        FIELD_FOREACH(field, &reply_schema)
                if (field->type == FIELD_LIST && *(GPtrArray **) field_address(field, reply))
                        return *(GPtrArray **) field_address(field, reply);
        return NULL;
}
