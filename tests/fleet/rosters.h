/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The rosters that the daemons send each other and store. A peer's copy lags behind, and stays as it was
 * while the link is cut. Without test_link_watch() there are none. */

#include "tests/fleet/fleet.h"

/* Brings the host's roster up to date with its domains, tells its agent, and sends what has changed. */
void test_roster_update(TestHost *host);
/* Sends the host's roster to all peers, after a delay. */
void test_roster_send_soon(TestHost *host);
/* Gives the peer the host's roster now, if it is unsent and the link is open. */
void test_roster_flush(TestHost *host, TestHost *peer);
/* Sends the roster again, and drops a VM that has arrived from the copy of its source's. */
void test_roster_move_changed(TestHost *host, const Move *move);
/* Carries out ACTION_READ_ROSTER. */
void test_roster_read(TestHost *host, const char *peer, uint64_t token);
