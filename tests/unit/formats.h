/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Makes this release's fixtures, which tests/data/formats/README.md describes. Old fixtures hold the values
 * below, so none may change. */

#include "tests/unit/scenario.h"

#define FIXTURE_VM_ID "0b5e1d0c-52f1-4c3e-9a55-6f1f4c7e2a90"
#define FIXTURE_BORN_USEC UINT64_C(1700000000123456)
#define FIXTURE_MOVE_ID UINT64_C(0xfedcba9876543210)

/* Returns a new fleet like the one whose host "a" wrote the database. */
TestFleet *formats_fleet(void);

/* Returns a new list of each keyword that a row or a message can hold, as "moves.Offer.Reason=drain". */
GPtrArray *formats_keywords(void);

/* Writes all fixtures into the current directory. */
void formats_write(void);
