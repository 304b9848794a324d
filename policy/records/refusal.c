/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of the refusals. */

#include "policy/records/refusal.h"

DEFINE_NAMES(refusal_names,
             [REFUSAL_OTHER] = "other",
             [REFUSAL_NONE] = "none",
             [REFUSAL_NO_ROOM] = "no-room",
             [REFUSAL_NOT_TAKING] = "not-taking",
             [REFUSAL_BUSY] = "busy",
             [REFUSAL_DUPLICATE] = "duplicate",
             [REFUSAL_SETTINGS] = "settings",
             [REFUSAL_MANAGED] = "managed",
             [REFUSAL_CPU] = "cpu",
             [REFUSAL_MACHINE] = "machine",
             [REFUSAL_MEMORY] = "memory",
             [REFUSAL_NETWORK] = "network",
             [REFUSAL_SECRET] = "secret",
             [REFUSAL_STORAGE] = "storage",
             [REFUSAL_DEVICE] = "device",
             [REFUSAL_STATE] = "state",
             [REFUSAL_TOO_BUSY] = "too-busy",
             [REFUSAL_UNREACHABLE] = "unreachable",
             [REFUSAL_STALE] = "stale",
             [REFUSAL_FAILED] = "failed",
             [REFUSAL_RULE] = "rule",
             [REFUSAL_OLDER] = "older-qemu");
