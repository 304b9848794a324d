/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Powers simulated hosts off and boots them. */

#include "sim/fleet/host-power.h"

#include "sim/fleet/hypervisor.h"

void host_power_switch_off(Fleet *fleet, SimHost *host) {
        host->off = true;
        host->off_usec = fleet_now(fleet);
        event_queue_add(&fleet->queue,
                        (QueuedEvent){ .time_usec = fleet_now(fleet), .kind = QUEUED_OFF, .host = host });
}

void host_power_switch_on(Fleet *fleet, SimHost *host) {
        if (!host->off || host->booted_usec > 0)
                return;

        host->booted_usec = fleet_now(fleet) + fleet->settings->power.boot_usec;
        fleet->accounting.score.boots++;
        event_queue_add(
                &fleet->queue,
                (QueuedEvent){ .time_usec = host->booted_usec, .kind = QUEUED_BOOTED, .host = host });
}

void host_power_went_off(Fleet *fleet, SimHost *host) {
        LIST_FOREACH(SimHost, neighbour, host->neighbours)
                fleet_step(fleet, neighbour, &(Event){ .kind = EVENT_PEER_DOWN, .peer = host->agent->name });
}

void host_power_keep_waiting(Fleet *fleet, SimVm *guest) {
        Score *score = &fleet->accounting.score;

        host_power_switch_on(fleet, guest->host);
        g_ptr_array_add(fleet->waiting, guest);
        score->waiting_arrivals++;
        score->waited_seconds += usec_to_seconds(guest->host->booted_usec - fleet_now(fleet));
}

void host_power_count(Fleet *fleet, SimHost *host) {
        FleetHistory *history = fleet->options.history;
        TimeSpan period = { fleet_clock(fleet, host->off_usec), fleet_clock(fleet, fleet_now(fleet)) };

        if (!host->off)
                return;
        fleet->accounting.score.off_seconds += span_seconds(period);
        if (history)
                host_history_add_sleep(history->hosts->pdata[host->index], period);
}

static bool is_neighbour(const SimHost *host, const char *name) {
        LIST_FOREACH(const SimHost, neighbour, host->neighbours)
                if (streq(neighbour->agent->name, name))
                        return true;
        return false;
}

/* The fleet may have grown meanwhile, and given it other neighbours. */
static void rejoin(Fleet *fleet, SimHost *host) {
        LIST_FOREACH(const Peer, peer, host->agent->peers) {
                if (peer->up)
                        fleet_step(fleet, host, &(Event){ .kind = EVENT_PEER_DOWN, .peer = peer->name });
                if (!is_neighbour(host, peer->name))
                        fleet_step(fleet, host, &(Event){ .kind = EVENT_PEER_UNLISTED, .peer = peer->name });
        }
        LIST_FOREACH(SimHost, neighbour, host->neighbours) {
                fleet_connect(fleet, host, neighbour);
                fleet_connect(fleet, neighbour, host);
        }
}

void host_power_booted(Fleet *fleet, SimHost *host) {
        host_power_count(fleet, host);
        host->off = false;
        host->booted_usec = 0;
        fleet_step(fleet, host, &(Event){ .kind = EVENT_SLEEP_ENDED });

        for (guint i = 0; i < fleet->waiting->len;) {
                SimVm *guest = fleet->waiting->pdata[i];

                if (guest->host == host)
                        hypervisor_report(fleet, guest);
                if (guest->host == host || !guest->host)
                        g_ptr_array_remove_index(fleet->waiting, i);
                else
                        i++;
        }
        rejoin(fleet, host);
}
