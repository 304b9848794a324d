/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns a page of stored records into the reply to a query. */

#include "dbus/operator/view/backend.h"
#include "dbus/records/query.h"

/* Returns a new reply. If `subject` is a VM's name or UUID, only the decisions, moves and lives that concern
 * that VM are kept. */
HostReply *history_page_reply(const BusBackend *backend,
                              const GPtrArray *stored,
                              uint64_t next_cursor,
                              const char *subject);
