/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads each peer's route on a worker, and takes its load from two successive readings. */

#include "agent/network/link-monitor.h"

#include <errno.h>

#include "agent/loop/clock.h"
#include "agent/network/peers.h"
#include "agent/network/route.h"
#include "base/alloc.h"

#define INTERVAL_USEC (10 * USEC_PER_SEC)
/* Over less than this, one burst would pass for the link's load. */
#define RATE_SPAN_MIN_USEC USEC_PER_SEC

typedef struct LinkProbe {
        char *peer;
        char *address;
        int result;
        LinkReading reading;
        usec_t at_usec;
} LinkProbe;

struct LinkMonitor {
        const AgentHandle *handle;
        Workers *workers;
        const PeerLink *link;

        sd_event_source *timer;
        bool busy;
        GPtrArray *last; /* LinkProbe */
};

typedef struct ProbeRound {
        LinkMonitor *monitor;
        GPtrArray *probes;
} ProbeRound;

static void probe_free(void *pointer) {
        LinkProbe *probe = pointer;

        free(probe->peer);
        free(probe->address);
        free(probe);
}

static void round_run(void *data) {
        _cleanup_(router_freep) Router *router = router_new();
        const ProbeRound *round = data;

        LIST_FOREACH(LinkProbe, probe, round->probes) {
                probe->result = router ? router_read(router, probe->address, &probe->reading) : -EIO;
                probe->at_usec = clock_now();
        }
}

/* Traffic is spread over a bond's members, and a migration may land on the busiest. */
static uint64_t used_bytes_per_sec(const LinkMonitor *monitor, const LinkProbe *now, uint64_t otherwise) {
        uint64_t bytes;

        LIST_FOREACH(const LinkProbe, before, monitor->last)
                if (before->reading.index == now->reading.index &&
                    now->at_usec >= before->at_usec + RATE_SPAN_MIN_USEC &&
                    link_busiest_bytes(&before->reading, &now->reading, &bytes))
                        return (uint64_t) ((double) bytes / usec_to_seconds(now->at_usec - before->at_usec));
        return otherwise;
}

static void report(LinkMonitor *monitor, const LinkProbe *probe) {
        const Peer *peer = agent_peer(monitor->handle->agent, probe->peer);
        LinkInfo link = { 0 };

        /* That the kernel can't be asked says nothing of the link. */
        if (!peer || (probe->result < 0 && probe->result != -ENETUNREACH))
                return;
        if (probe->result >= 0)
                link = (LinkInfo){ probe->reading.up,
                                   probe->reading.bytes_per_sec,
                                   used_bytes_per_sec(monitor, probe, peer->link.used_bytes_per_sec) };
        feed_agent(monitor->handle, &(Event){ .kind = EVENT_PEER_LINK, .peer = probe->peer, .link = link });
}

static void round_ended(void *data) {
        ProbeRound *round = data;
        LinkMonitor *monitor = round->monitor;

        LIST_FOREACH(const LinkProbe, probe, round->probes)
                report(monitor, probe);
        list_clear(&monitor->last);
        monitor->last = TAKE_PTR(round->probes);
        monitor->busy = false;
}

static void round_free(void *data) {
        ProbeRound *round = data;

        list_clear(&round->probes);
        free(round);
}

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { round_run, round_ended, round_free };
        LinkMonitor *monitor = userdata;
        const PeerStatus *peer;

        if (monitor->busy) {
                timer_start(source, RATE_SPAN_MIN_USEC);
                return 0;
        }

        _cleanup_list_ GPtrArray *probes = g_ptr_array_new_with_free_func(probe_free);
        for (size_t i = 0; (peer = peer_link_peer_at(monitor->link, i)); i++)
                if (peer->up) {
                        LinkProbe *probe = new0(LinkProbe, 1);

                        *probe = (LinkProbe){ xstrdup(peer->name),
                                              xstrdup(strempty(peer_migration_address(peer))) };
                        g_ptr_array_add(probes, probe);
                }
        if (probes->len == 0)
                return 0;

        ProbeRound *round = new0(ProbeRound, 1);
        *round = (ProbeRound){ monitor, TAKE_PTR(probes) };
        monitor->busy = true;
        workers_submit(monitor->workers, &type, round);
        timer_start(source, INTERVAL_USEC);
        return 0;
}

LinkMonitor *link_monitor_new(const AgentHandle *handle, Workers *workers, const PeerLink *link) {
        LinkMonitor *monitor = new0(LinkMonitor, 1);

        *monitor = (LinkMonitor){
                .handle = handle,
                .workers = workers,
                .link = link,
                .timer = timer_new(handle->loop, on_timer, monitor),
        };
        return monitor;
}

void link_monitor_free(LinkMonitor *monitor) {
        sd_event_source_disable_unref(monitor->timer);
        list_clear(&monitor->last);
        free(monitor);
}

void link_monitor_refresh(LinkMonitor *monitor) {
        timer_set(monitor->timer, clock_now());
}
