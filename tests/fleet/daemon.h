/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsd does around its agent: starts it, feeds it events, and carries out its actions. By a fault it
 * crashes between any two actions, and is started again some seconds later. */

#include "tests/fleet/scheduler.h"

/* Creates the agent from the host's database, and connects it to its peers. It hears from libvirt after a
 * latency. */
void test_daemon_start(TestHost *host);
/* Schedules test_daemon_start(), which is skipped if the agent is up by then or the host is off. */
void test_daemon_start_after(TestHost *host, usec_t delay_usec);
/* Frees the agent once its pending writes are made. */
void test_daemon_stop(TestHost *host);
/* Frees the agent, and loses its pending writes. */
void test_daemon_kill(TestHost *host);

/* Gives the agent an event, and carries out its actions. Returns what agent_step() does, or 0 if the agent
 * is down. `answer` may be NULL. */
int test_daemon_step(TestHost *host, const Event *event, Answer *answer);
/* The same, for an event that has no answer. */
void test_daemon_tell(TestHost *host, Event event);

/* Returns whether the agent for which the event was scheduled is still up. */
bool test_daemon_awaits(const TestEvent *event);
