/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names and the columns of the table of reasons. */

#include "policy/records/reason.h"

static const char *const names[] = {
#define REASON(enumerator, ops, name, ...) [enumerator] = name,
#include "policy/records/reason-table.h"
#undef REASON
};

static const ReasonInfo rows[] = {
#define REASON(enumerator, ops, name, ...) [enumerator] = { __VA_ARGS__ },
#include "policy/records/reason-table.h"
#undef REASON
        [REASON_UNKNOWN] = { .automatic = true, .background = true, .keeps_soft_rules = true },
};

const Names reason_names = { names, ELEMENTSOF(names), REASON_UNKNOWN };

const ReasonInfo *reason_info(Reason reason) {
        return &rows[reason];
}
