/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Keeps the process's resident memory close to what it has allocated. */

#include <systemd/sd-event.h>

/* Call it before any thread starts. It lasts as long as the loop, and does nothing unless libc is glibc. */
void heap_keep_small(sd_event *loop);
