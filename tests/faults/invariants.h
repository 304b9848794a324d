/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Checks the guarantees of docs/safety.md against the true state of every domain. Each check reports with
 * test_fleet_violation(). The model itself checks that no guest runs twice or from stale memory. */

#include "tests/faults/expectation.h"

/* After each step of an agent: no VM is lost, and none would start at boot on two hosts. */
void invariants_check(TestFleet *fleet, const VmExpectation *expectations);
/* larsd undoes nothing that the operator did, and destroys no guest's last memory. */
void invariants_check_notice(const TestDomain *domain, const VmExpectation *expected, TestNotice notice);
/* After an agent has booked room: the host has that room. */
void invariants_check_booking(const TestHost *host);
/* When a source has closed its move: it hasn't aborted a migration that was converging. */
void invariants_check_abort(const TestHost *source, const TestVm *vm, const Move *move);

/* Returns whether every move is closed and every VM is as expected. If not, `why` says what isn't. */
bool invariants_settled(const TestFleet *fleet, const VmExpectation *expectations, Error *why);
