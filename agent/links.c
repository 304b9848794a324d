/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/links.h"

#include <errno.h>

#include "agent/clock.h"
#include "agent/peers.h"
#include "agent/route.h"
#include "base/alloc.h"

#define INTERVAL_USEC (10 * USEC_PER_SEC)
/* Over less than this, one burst would pass for the link's load. */
#define RATE_SPAN_MIN_USEC USEC_PER_SEC

typedef struct Probe {
        char *peer;
        char *address;
        int result;
        LinkReading reading;
        usec_t at_usec;
} Probe;

struct Links {
        Daemon *daemon;
        sd_event_source *timer;
        bool busy;
        GPtrArray *last; /* Probe */
};

typedef struct Round {
        Links *links;
        GPtrArray *probes;
} Round;

static void probe_free(void *pointer) {
        Probe *probe = pointer;

        free(probe->peer);
        free(probe->address);
        free(probe);
}

static void round_run(void *data) {
        _cleanup_(router_freep) Router *router = router_new();
        const Round *round = data;

        LIST_FOREACH(Probe, probe, round->probes) {
                probe->result = router ? router_read(router, probe->address, &probe->reading) : -EIO;
                probe->at_usec = clock_now();
        }
}

/* Traffic is spread over a bond's members, and a migration may land on the busiest. */
static uint64_t used_bytes_per_sec(const Links *links, const Probe *now, uint64_t otherwise) {
        uint64_t bytes;

        LIST_FOREACH(const Probe, before, links->last)
                if (before->reading.index == now->reading.index &&
                    now->at_usec >= before->at_usec + RATE_SPAN_MIN_USEC &&
                    link_busiest_bytes(&before->reading, &now->reading, &bytes))
                        return (uint64_t) ((double) bytes / usec_to_seconds(now->at_usec - before->at_usec));
        return otherwise;
}

static void report(Links *links, const Probe *probe) {
        const Peer *peer = agent_peer(links->daemon->agent, probe->peer);
        LinkInfo link = { 0 };

        /* That the kernel can't be asked says nothing of the link. */
        if (!peer || (probe->result < 0 && probe->result != -ENETUNREACH))
                return;
        if (probe->result >= 0)
                link = (LinkInfo){ probe->reading.up,
                                   probe->reading.bytes_per_sec,
                                   used_bytes_per_sec(links, probe, peer->link.used_bytes_per_sec) };
        daemon_feed(links->daemon, &(Event){ .kind = EVENT_PEER_LINK, .peer = probe->peer, .link = link });
}

static void round_ended(void *data) {
        Round *round = data;
        Links *links = round->links;

        LIST_FOREACH(const Probe, probe, round->probes)
                report(links, probe);
        list_clear(&links->last);
        links->last = TAKE_PTR(round->probes);
        links->busy = false;
}

static void round_free(void *data) {
        Round *round = data;

        list_clear(&round->probes);
        free(round);
}

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { round_run, round_ended, round_free };
        Links *links = userdata;
        const PeerStatus *peer;

        if (links->busy) {
                timer_start(source, RATE_SPAN_MIN_USEC);
                return 0;
        }

        _cleanup_list_ GPtrArray *probes = g_ptr_array_new_with_free_func(probe_free);
        for (size_t i = 0; (peer = peer_link_peer_at(links->daemon->link, i)); i++)
                if (peer->up) {
                        Probe *probe = new0(Probe, 1);

                        *probe = (Probe){ xstrdup(peer->name),
                                          xstrdup(strempty(peer_migration_address(peer))) };
                        g_ptr_array_add(probes, probe);
                }
        if (probes->len == 0)
                return 0;

        Round *round = new0(Round, 1);
        *round = (Round){ links, TAKE_PTR(probes) };
        links->busy = true;
        workers_submit(links->daemon->helpers, &type, round);
        timer_start(source, INTERVAL_USEC);
        return 0;
}

Links *links_new(Daemon *daemon) {
        Links *links = new0(Links, 1);

        *links = (Links){ daemon, timer_new(daemon->loop, on_timer, links) };
        return links;
}

void links_free(Links *links) {
        sd_event_source_disable_unref(links->timer);
        list_clear(&links->last);
        free(links);
}

void links_refresh(Links *links) {
        timer_set(links->timer, clock_now());
}
