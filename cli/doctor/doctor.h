/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* larsctl doctor. What the agent knows is asked of it. What libvirtd and QEMU will do in a move is tried
 * here, with their files and with virsh, and that takes root. */

#include "cli/client/client.h"

typedef enum FindingResult {
        RESULT_OK,
        RESULT_SKIPPED,
        RESULT_WARNING, /* some moves may fail, or will later */
        RESULT_FAILURE,
} FindingResult;

typedef struct Finding {
        char *check; /* one word */
        char *host;
        FindingResult result;
        char *message;
        char *remedy;
} Finding;

/* Whether one VM could go to one peer. */
typedef struct MoveCheck {
        char *vm;
        char *peer;
        bool possible;
        bool tried; /* both hosts ran their checks */
        char *mechanism;
        char *refusal;
        char *detail;
} MoveCheck;

typedef struct Doctor {
        sd_bus *bus;
        ShownHost *host;  /* NULL if the agent doesn't answer */
        GPtrArray *peers; /* ShownHost */
        bool is_root;
        GPtrArray *findings;
} Doctor;

#define LOCAL_URI "qemu:///system"

/* `host` is NULL for this one, and `remedy` may be. */
void findings_add(GPtrArray **findings,
                  const char *check,
                  const char *host,
                  FindingResult result,
                  const char *remedy,
                  const char *format,
                  ...) _printf_(6, 7);

/* A virsh command of one or two words, with a time limit. Otherwise as subprocess_run(). */
int doctor_virsh(
        const char *uri, const char *command, const char *argument, char **ret_output, Error *error);

/* Whether VMs go to this host by libvirt's TLS, and not by ssh. */
bool doctor_uses_tls(const ShownHost *host);

void doctor_check_certificates(Doctor *doctor);
void doctor_check_peers(Doctor *doctor);
/* `move_checks` is a list of MoveCheck. */
void doctor_check_storage(Doctor *doctor, const GPtrArray *move_checks);
