/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "sim/mains.h"

#include "sim/hypervisor.h"

void mains_switch_off(Fleet *fleet, Host *host) {
        host->off = true;
        host->off_usec = fleet_now(fleet);
        agenda_add(&fleet->agenda, (Item){ .time_usec = fleet_now(fleet), .kind = ITEM_OFF, .host = host });
}

void mains_switch_on(Fleet *fleet, Host *host) {
        if (!host->off || host->booted_usec > 0)
                return;

        host->booted_usec = fleet_now(fleet) + fleet->settings->power.boot_usec;
        fleet->ledger.score.boots++;
        agenda_add(&fleet->agenda,
                   (Item){ .time_usec = host->booted_usec, .kind = ITEM_BOOTED, .host = host });
}

void mains_went_off(Fleet *fleet, Host *host) {
        LIST_FOREACH(Host, neighbour, host->neighbours)
                fleet_step(fleet, neighbour, &(Event){ .kind = EVENT_PEER_DOWN, .peer = host->agent->name });
}

void mains_keep_waiting(Fleet *fleet, Guest *guest) {
        Score *score = &fleet->ledger.score;

        mains_switch_on(fleet, guest->host);
        g_ptr_array_add(fleet->waiting, guest);
        score->waiting_arrivals++;
        score->waited_seconds += usec_to_seconds(guest->host->booted_usec - fleet_now(fleet));
}

void mains_count(Fleet *fleet, Host *host) {
        Chronicle *chronicle = fleet->options.chronicle;
        Span nap = { fleet_clock(fleet, host->off_usec), fleet_clock(fleet, fleet_now(fleet)) };

        if (!host->off)
                return;
        fleet->ledger.score.off_seconds += span_seconds(nap);
        if (chronicle)
                host_log_add_nap(chronicle->hosts->pdata[host->index], nap);
}

static bool is_neighbour(const Host *host, const char *name) {
        LIST_FOREACH(const Host, neighbour, host->neighbours)
                if (streq(neighbour->agent->name, name))
                        return true;
        return false;
}

/* The fleet may have grown meanwhile, and given it other neighbours. */
static void rejoin(Fleet *fleet, Host *host) {
        LIST_FOREACH(const Peer, peer, host->agent->peers) {
                if (peer->up)
                        fleet_step(fleet, host, &(Event){ .kind = EVENT_PEER_DOWN, .peer = peer->name });
                if (!is_neighbour(host, peer->name))
                        fleet_step(fleet, host, &(Event){ .kind = EVENT_PEER_UNLISTED, .peer = peer->name });
        }
        LIST_FOREACH(Host, neighbour, host->neighbours) {
                fleet_connect(fleet, host, neighbour);
                fleet_connect(fleet, neighbour, host);
        }
}

void mains_booted(Fleet *fleet, Host *host) {
        mains_count(fleet, host);
        host->off = false;
        host->booted_usec = 0;
        fleet_step(fleet, host, &(Event){ .kind = EVENT_SLEEP_ENDED });

        for (guint i = 0; i < fleet->waiting->len;) {
                Guest *guest = fleet->waiting->pdata[i];

                if (guest->host == host)
                        hypervisor_report(fleet, guest);
                if (guest->host == host || !guest->host)
                        g_ptr_array_remove_index(fleet->waiting, i);
                else
                        i++;
        }
        rejoin(fleet, host);
}
