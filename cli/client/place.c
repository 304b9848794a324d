/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calls PlaceVM and awaits its job, and calls RankHosts. */

#include "cli/client/place.h"

#include <errno.h>

#include "cli/client/job.h"
#include "policy/records/ranked-host.h"

typedef struct AwaitedPlacement {
        const char *path;
        ShownJob *job;
} AwaitedPlacement;

/* A busy host lists hundreds of jobs, so this reads only the one. */
static int check_placed(sd_bus *bus, void *userdata, Error *error) {
        AwaitedPlacement *awaited = userdata;
        _cleanup_record_ ShownJob *job = NULL;

        int r = client_job(bus, awaited->path, &job, error);
        if (r == -ENOENT)
                return error_set(error, r, "larsd no longer knows the request; it may have restarted.");
        if (r < 0 || !job->ended)
                return r;
        if (streq(job->state, "failed"))
                return error_set(error, -EPERM, "%s", strempty(job->detail));

        awaited->job = TAKE_PTR(job);
        return 1;
}

int client_place_vm(sd_bus *bus, const PlaceRequest *request, ShownJob **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        AwaitedPlacement awaited = { 0 };

        /* clang-format off */
        int r = client_call(bus, "PlaceVM", &reply, error, "a{sv}tb", 10,
                            "Definition", "s", strempty(request->definition),
                            "Name", "s", strempty(request->name),
                            "Group", "s", strempty(request->group),
                            "Lifetime", "s", strempty(request->lifetime),
                            "VCPUs", "t", request->size.vcpus,
                            "MemoryBytes", "t", request->size.memory_bytes,
                            "DefineOnly", "b", request->define_only,
                            "CreatesNow", "b", request->creates_now,
                            "CopyMedia", "b", request->copy_media,
                            "NewDisksOn", "s", strempty(request->disks_host),
                            request->for_usec, request->dry_run);
        /* clang-format on */
        if (r < 0)
                return r == -EIO ? -EPERM : r; /* sd-bus has no errno for BUS_ERROR_REFUSED */

        r = client_check_reply(sd_bus_message_read(reply, "o", &awaited.path), error);
        if (r >= 0)
                r = job_follow(bus, check_placed, &awaited, error);
        if (r < 0)
                return r;

        *ret = awaited.job;
        return 0;
}

int client_rank_hosts(sd_bus *bus, GPtrArray **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        _cleanup_list_ GPtrArray *hosts = NULL;

        int r = client_call(bus, "RankHosts", &reply, error, "a{sv}", 0);
        if (r >= 0)
                r = client_check_reply(unmarshal_list(reply, &ranked_host_schema, &hosts), error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(hosts);
        return 0;
}
