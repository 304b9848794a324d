/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Watches the originals of the media that this host has been given for new VMs. A tool deletes its seed or
 * kernel once the VM runs. The copy then goes too, so that the VM is as if it had been created beside the
 * original, and no password stays behind. */

#include "policy/core/context.h"

/* Returns a new table for agent->carried_media. */
GHashTable *carried_media_new(void);
void carried_media_run(Agent *agent);
