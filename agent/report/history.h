/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Answers the bus's questions about the past from the store. */

#include "agent/store/store.h"
#include "dbus/operator/operator-bus.h"

/* Starts the query, and finishes the reply later, from the loop. */
void history_answer(const Agent *agent, Store *store, const HistoryQuery *query, HistoryReply *reply);
