/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The checks of "larsctl doctor". They ask the agent for what it knows. What libvirtd and QEMU will do in
 * a move is tried directly, with their files and with virsh, which needs root. */

#include "base/record.h"

typedef enum FindingResult {
        RESULT_OK,
        RESULT_SKIPPED,
        RESULT_WARNING, /* some moves may fail, or will later */
        RESULT_FAILURE,
} FindingResult;

extern const Names result_names;

/* The outcome of one check, as a record. */
typedef struct Finding {
        char *check; /* its name, in one word */
        char *host;  /* the peer that it concerns, or NULL for this host */
        FindingResult result;
        char *message;
        char *remedy;
} Finding;

/* Whether one VM could move to one peer, as a record. */
typedef struct MoveCheck {
        char *vm;
        char *peer;
        bool possible;
        bool tried; /* both hosts ran their checks */
        char *mechanism;
        char *refusal;
        char *detail;
} MoveCheck;

/* Runs every check, and gives a list of Finding and a list of MoveCheck, which the caller frees. It can't
 * fail: an agent that doesn't answer is a finding. */
void doctor_examine(GPtrArray **ret_findings, GPtrArray **ret_move_checks);
