/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the files that judge needs share. Only preflight.c and its helpers include this. */

#include "policy/records/need.h"

/* One need, with all that its check may read. `name`, `value` and `found` are the need's, and never NULL. */
typedef struct NeedContext {
        const Settings *settings;
        const VmSettings *vm_settings;
        const GPtrArray *needs;
        Mechanism mechanism;
        bool consolidating;
        const char *noun;
        const char *name;
        const char *value;
        const char *found;
        const Need *need;
        Error *why;
        Remedy *remedy; /* the need's own, unless the check knows a better one */
} NeedContext;

/* Returns false, and says why, to refuse. */
typedef bool (*NeedTest)(const NeedContext *c);

#define fails(c, ...) error_set((c)->why, false, __VA_ARGS__)
/* For a refusal that a setting of the VM mends. */
#define fails_until(c, setting, ...) (*(c)->remedy = (setting), fails(c, __VA_ARGS__))

static inline bool is_there(const NeedContext *c) {
        return !isempty(c->found) || fails(c, "The target lacks %s %s.", c->noun, c->name);
}
