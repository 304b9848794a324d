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
};

const Names reason_names = { names, ELEMENTSOF(names) };

const ReasonInfo *reason_info(Reason reason) {
        return &rows[reason];
}
