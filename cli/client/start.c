/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calls StartVM, and follows its job to the end. */

#include "cli/client/start.h"

#include <errno.h>

#include "cli/client/job.h"

typedef struct AwaitedStart {
        const char *path;
        ShownJob *job;
} AwaitedStart;

static int poll_job(sd_bus *bus, void *userdata, Error *error) {
        AwaitedStart *awaited = userdata;

        int r = job_poll(bus, awaited->path, &awaited->job, error);
        return r < 0 ? r : 1;
}

/* These are what a call gives that was sent and not answered. */
static bool may_have_begun(int r) {
        return r == -ETIMEDOUT || r == -ECONNRESET || r == -ENOTCONN;
}

int start_dormant_vm(sd_bus *bus,
                     const char *vm,
                     const char *target,
                     bool dry_run,
                     bool retry,
                     ShownJob **ret,
                     Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        AwaitedStart awaited = { "" };

        int r = client_call(bus, "StartVM", &reply, error, "ssb", vm, strempty(target), dry_run);
        if (r < 0)
                return may_have_begun(r) ? r : -EPERM;

        r = client_check_reply(sd_bus_message_read(reply, "o", &awaited.path), error);
        if (r < 0)
                return r;

        r = retry ? job_follow(bus, poll_job, &awaited, error) : poll_job(bus, &awaited, error);
        if (r == -ENOENT)
                return error_set(
                        error,
                        -EIO,
                        "larsd was restarted on %s. It either finishes the VM's move or puts the VM "
                        "back as it was. Run this command again.",
                        client_place(bus));
        if (r < 0)
                return r == -EPERM ? -EIO : r;

        *ret = awaited.job;
        return 0;
}
