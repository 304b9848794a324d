/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The links between the agents. By a fault a message is lost, delayed past later ones, or repeated. */

#include "tests/fleet/fleet.h"

/* Sends the message to the peer of that name, or to all peers if that is NULL. */
void test_link_send(TestHost *from, const char *peer, const void *message);
/* Loses the messages to and from the host that are on their way. */
void test_link_drop_messages(TestHost *host);

/* Tells the host's agent and each other agent that is up that they are connected. */
void test_link_connect(TestHost *host);
/* Tells the other agents, after a latency, that the host's is gone, unless it is back by then. */
void test_link_disconnect(TestHost *host);

/* Makes the links behave as connections do. One that is cut in either direction goes down after the
 * heartbeat's timeout, and comes up again once it is mended. They carry rosters too. Call this before any
 * agent starts. */
void test_link_watch(TestFleet *fleet);
/* Returns whether packets pass both ways between the two hosts, and both are on. */
bool test_link_passes(const TestHost *host, const TestHost *peer);
/* Returns whether each of the two agents is connected to the other, and packets pass. */
bool test_link_is_open(const TestHost *host, const TestHost *peer);
