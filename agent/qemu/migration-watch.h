/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds out early that a live migration has succeeded. The guest stands still until the target hears that,
 * and libvirt tells only once the source's QEMU has freed all its memory, which takes longer the more it
 * has. But libvirt logs its decision before it ends the process, and never goes back on it. */

#include <libvirt/libvirt.h>
#include <stdatomic.h>

#include "policy/records/move.h"

/* Blocks until the log shows that the VM's one migration after its first `log_bytes` has
 * succeeded. Returns false once `*stop` is set, or if the log shows anything else or can't be read. */
bool migration_watch(virConnectPtr connection,
                     const VmManifest *manifest,
                     uint64_t log_bytes,
                     const atomic_bool *stop);
