/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Calls the methods that try or begin a drain. */

#include "cli/client/drain.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/job.h"

int client_try_drain(sd_bus *bus, DrainWish wish, ShownJob **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        const char *path = "";

        int r = client_call(bus,
                            "TryDrain",
                            &reply,
                            error,
                            "tbs",
                            wish.within_usec,
                            wish.dormant,
                            name_of(&drain_fallback_names, (int) wish.fallback));
        if (r >= 0)
                r = client_check_reply(sd_bus_message_read(reply, "o", &path), error);
        if (r >= 0)
                r = job_poll(bus, path, &job, error);
        if (r < 0)
                return r;
        if (streq(job->state, "failed"))
                return error_set(error, -EIO, "libvirt stopped answering during the checks.");

        *ret = TAKE_PTR(job);
        return 0;
}

/* An agent of the first release knows only Drain. */
int client_begin_drain(sd_bus *bus, DrainWish wish, Error *error) {
        if (wish.fallback == DRAIN_FALLBACK_NONE)
                return client_call(bus, "Drain", NULL, error, "tb", wish.within_usec, wish.dormant);
        return client_call(bus,
                           "DrainWithFallback",
                           NULL,
                           error,
                           "tbs",
                           wish.within_usec,
                           wish.dormant,
                           name_of(&drain_fallback_names, (int) wish.fallback));
}
