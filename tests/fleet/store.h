/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A host's database. The writes of one step are made together, in order, after a latency. They may fail,
 * and those that are pending are lost if the agent is killed. */

#include "tests/fleet/fleet.h"

TestStore *test_store_new(void);
void test_store_free(TestStore *store);

/* Returns the stored records of a table, by their keys. A test may change them while the agent is down, or
 * about to be restarted. The table frees its keys and releases its records. */
GHashTable *test_store_rows(const TestHost *host, Table table);
/* Returns whether all writes were finished before this instant. */
bool test_store_is_idle(const TestHost *host);

/* Queues the writes among the actions. The agent gets EVENT_STORED for those that have a token. */
void test_store_submit(TestHost *host, const Actions *actions);
/* Makes the writes among the actions at once, and confirms none. */
void test_store_write(TestHost *host, const Actions *actions);
/* Empties the queue and confirms nothing. Its writes are made if `flush` is set, and otherwise lost. */
void test_store_close(TestHost *host, bool flush);

/* Gives all rows to an agent that has just been created. */
void test_store_restore(TestHost *host);
