/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the program in libvirt's hooks/qemu.d does. */

#include "hooks/spool.h"

/* systemd makes it as a shutdown begins, to keep users out. */
#define HOST_SHUTDOWN_FLAG "/run/nologin"

typedef struct HookPaths {
        const char *spool;
        const char *qemu_logs;       /* the directory of libvirt's NAME.log files */
        const char *shutdown_flag;   /* exists while the host shuts down */
        const char *guard;           /* the directory of the agent's socket, or NULL */
        const char *move_marks;      /* the directory of the marks of VMs that are being moved, or NULL */
        const char *boot;            /* the directory of what lasts for a boot; needed with `guard` */
        const char *strict_mark;     /* or NULL */
        const char *recovered_marks; /* the directory of the marks of recovered VMs, or NULL */
} HookPaths;

/* Takes libvirt's arguments, NAME OPERATION PHASE EXTRA, and the domain's XML on standard input. Takes over
 * the process's signals and descriptors, so the caller should exit next, with the status returned. */
int hook_run(const HookPaths *paths, int argc, char *const argv[]);

/* The worker's part of that: completes the event from the domain's XML and its log, and spools it. */
void hook_spool(const HookPaths *paths, SpoolEvent event, int input_fd);
