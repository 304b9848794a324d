/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt tries only once to start a VM at a boot, and so does libvirt-guests. If the hook has refused that
 * because the VM might have been recovered elsewhere, larsd makes the start up once it knows better. */

#include "policy/core/context.h"

typedef struct HeldStarts HeldStarts;

/* --- For agent.c --- */

HeldStarts *held_starts_new(void);
void held_starts_free(HeldStarts *starts);
void held_starts_event(Agent *agent, const Event *event);
/* Returns when it has to run again. */
usec_t held_starts_run(Agent *agent);
