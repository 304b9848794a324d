/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A VM that is shut off or saved, as the bus shows it. docs/bus.md describes the fields. */

#include "base/record.h"

#define STATE_SHUT_OFF "shut-off"
#define STATE_SAVED "saved"

typedef struct ShownDormantVm {
        char *id;
        char *name;
        char *state;
        uint64_t vcpus;
        uint64_t memory_bytes;
        bool autostart;
        char *manager;
} ShownDormantVm;

extern const Schema shown_dormant_vm_schema;
