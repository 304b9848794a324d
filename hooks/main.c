/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* larsd-hook: the program that libvirt runs when a VM starts or stops. hooks/hook.h describes it. */

#include "hooks/guard.h"
#include "hooks/hook.h"
#include "hooks/spool.h"

int main(int argc, char *argv[]) {
        static const HookPaths paths = {
                .spool = SPOOL_DIRECTORY,
                .qemu_logs = LOCALSTATEDIR "/log/libvirt/qemu",
                .shutdown_flag = HOST_SHUTDOWN_FLAG,
                .guard = GUARD_DIRECTORY,
                .move_marks = MOVE_MARKS_DIRECTORY,
                .boot = GUARD_BOOT_DIRECTORY,
                .strict_mark = STRICT_MARK,
                .recovered_marks = RECOVERED_MARKS_DIRECTORY,
        };

        return hook_run(&paths, argc, argv);
}
