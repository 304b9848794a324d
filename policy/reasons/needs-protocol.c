/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How queries about a new VM's needs and their answers are sent. */

#include "policy/reasons/needs-protocol.h"

DEFINE_SCHEMA(needs_query_schema,
              NeedsQuery,
              U64_FIELD("Id", NeedsQuery, id),
              LIST_FIELD("Needs", NeedsQuery, needs, need_schema),
              BOOL_FIELD("Fetch", NeedsQuery, fetch),
              STRING_FIELD("VMId", NeedsQuery, vm_id),
              STRING_FIELD("VMName", NeedsQuery, vm_name));

DEFINE_SCHEMA(needs_answer_schema,
              NeedsAnswer,
              U64_FIELD("Id", NeedsAnswer, id),
              BOOL_FIELD("Pending", NeedsAnswer, pending),
              STRING_FIELD("Error", NeedsAnswer, error),
              LIST_FIELD("Needs", NeedsAnswer, needs, need_schema));
