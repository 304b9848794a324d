/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Books room for new VMs and ranks hosts for new volumes, by the agent's PlaceVM and RankHosts. */

#include "proxy/agent/booking.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/log.h"
#include "cli/client/place.h"
#include "policy/records/ranked-host.h"
#include "proxy/agent/bus.h"

/* Most tools start a VM within seconds of defining it. One that stays shut off needs no room. */
#define DEFINED_HOLD_USEC (30 * USEC_PER_SEC)

int booking_make(
        const char *xml, bool define_only, const char *disks_host, NewVmBooking *ret, Error *error) {
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        PlaceRequest request = { .definition = xml,
                                 .define_only = define_only,
                                 .creates_now = true,
                                 .copy_media = true,
                                 .disks_host = disks_host,
                                 .for_usec = define_only ? DEFINED_HOLD_USEC : 0 };

        int r = agent_bus_borrow(&bus, error);
        if (r < 0)
                return r;

        r = client_place_vm(bus, &request, &job, error);
        if (r < 0)
                return r;

        *ret = (NewVmBooking){ xstrdup(job->host), streq(job->state, "held") ? xstrdup(job->id) : NULL };
        return 0;
}

void booking_cancel(const NewVmBooking *booking) {
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        Error error;

        if (booking->job_id && (agent_bus_borrow(&bus, &error) < 0 ||
                                client_call(bus, "ReleaseRoom", NULL, &error, "s", booking->job_id) < 0))
                log_warning("The room on %s stays reserved until its time is up. %s",
                            booking->host,
                            error.message);
}

void booking_done(NewVmBooking *booking) {
        free(booking->host);
        free(booking->job_id);
        *booking = (NewVmBooking){ 0 };
}

int booking_rank_hosts(GPtrArray **ret, Error *error) {
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        _cleanup_list_ GPtrArray *hosts = NULL;

        int r = agent_bus_borrow(&bus, error);
        if (r >= 0)
                r = client_rank_hosts(bus, &hosts, error);
        if (r < 0)
                return r;

        *ret = g_ptr_array_new_with_free_func(free);
        LIST_FOREACH(const RankedHost, host, hosts)
                g_ptr_array_add(*ret, xstrdup(host->name));
        return 0;
}
