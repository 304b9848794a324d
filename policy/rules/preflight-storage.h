/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The verdicts on storage, for the table in preflight.c. Each is a NeedTest. */

#include "policy/rules/need-check.h"

bool disk_can_leave(const NeedContext *c);
bool disk_can_arrive(const NeedContext *c);
bool medium_can_arrive(const NeedContext *c);
/* Passes if both hosts are proved to see the same data. */
bool storage_is_same(const NeedContext *c);
