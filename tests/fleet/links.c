/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Delivers messages between agents, and tells them when a peer comes or goes. */

#include "tests/fleet/links.h"

#include <inttypes.h>

#include "policy/host/duplicates.h"
#include "policy/move/message.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/rosters.h"

#define HEARTBEAT_USEC USEC_PER_SEC
#define TIMEOUT_USEC (15 * USEC_PER_SEC)

static bool is_of_connection(const TestEvent *event, const TestLink *link) {
        return link->peer_run != 0 && event->serial > link->serial;
}

static void deliver(TestFleet *fleet, const TestEvent *event) {
        TestHost *to = event->host;
        const TestHost *from = event->peer;

        if (event->serial <= MAX(to->messages_lost_until, from->messages_lost_until) ||
            (fleet->links_watched && !is_of_connection(event, &to->links[from->index])))
                return;
        to->offers +=
                record_schema(event->record) == &order_schema && ((const Order *) event->record)->offer;
        test_daemon_tell(to, (Event){ EVENT_MESSAGE, .peer = from->name, .record = event->record });
}

static void trace_message(const TestHost *from, const TestHost *to, const void *message) {
        const Order *order = message;
        const Report *report = message;

        if (record_schema(message) == &order_schema)
                test_fleet_trace(from->fleet,
                                 "%s to %s: %04" PRIx64 " %s%s",
                                 from->name,
                                 to->name,
                                 order->move_id >> 48,
                                 name_of(&step_names, (int) order->step),
                                 order->fresh ? " (fresh)" : "");
        else if (record_schema(message) == &report_schema)
                test_fleet_trace(from->fleet,
                                 "%s to %s: %04" PRIx64 " is %s",
                                 from->name,
                                 to->name,
                                 report->move_id >> 48,
                                 name_of(&target_state_names, (int) report->target_state));
}

static void send_to(TestHost *from, TestHost *to, const void *message) {
        TestFleet *fleet = from->fleet;

        if (from->mute || from->cut[to->index] ||
            (fleet->links_watched && from->links[to->index].peer_run == 0) || test_fleet_fails(fleet, 0.03))
                return;

        trace_message(from, to, message);
        do
                test_schedule(fleet,
                              test_fleet_latency(fleet),
                              (TestEvent){ deliver, to, from, .record = record_ref(message) });
        while (test_fleet_fails(fleet, 0.05));
}

void test_link_send(TestHost *from, const char *peer, const void *message) {
        LIST_FOREACH(TestHost, to, from->fleet->hosts)
                if (to != from && (!peer || streq(peer, to->name)))
                        send_to(from, to, message);
}

void test_link_drop_messages(TestHost *host) {
        host->messages_lost_until = test_scheduler_serial(host->fleet);
}

bool test_link_passes(const TestHost *host, const TestHost *peer) {
        return host->powered && peer->powered && !host->cut[peer->index] && !peer->cut[host->index];
}

static bool is_connected(const TestHost *from, const TestHost *to) {
        return from->agent && to->agent && from->links[to->index].peer_run == to->agent_run;
}

bool test_link_is_open(const TestHost *host, const TestHost *peer) {
        return test_link_passes(host, peer) && is_connected(host, peer) && is_connected(peer, host);
}

static void introduce(TestHost *to, const TestHost *peer) {
        TestLink *link = &to->links[peer->index];

        link->peer_run = to->agent ? peer->agent_run : 0;
        link->heard_usec = to->fleet->now_usec;
        test_daemon_tell(to, (Event){ EVENT_PEER_UP, .peer = peer->name });
        if (to->fleet->full_reports)
                test_daemon_tell(to,
                                 (Event){ EVENT_PEER_LINK,
                                          .peer = peer->name,
                                          .link = { true, TEST_LINK_BYTES_PER_SEC } });
}

static void connect_pair(TestHost *host, TestHost *other) {
        if (other == host || !other->agent || (host->fleet->links_watched && !test_link_passes(host, other)))
                return;

        /* Each may send before it has been told of the other. */
        host->links[other->index].peer_run = other->agent_run;
        host->links[other->index].serial = other->links[host->index].serial =
                test_scheduler_serial(host->fleet);
        introduce(other, host);
        introduce(host, other);
        test_roster_send_soon(host);
        test_roster_send_soon(other);
}

void test_link_connect(TestHost *host) {
        LIST_FOREACH(TestHost, other, host->fleet->hosts)
                connect_pair(host, other);
}

static void lose(TestHost *host, const TestHost *peer) {
        host->links[peer->index].peer_run = 0;
        test_daemon_tell(host, (Event){ EVENT_PEER_DOWN, .peer = peer->name });
}

static void notice_disconnection(TestFleet *fleet, const TestEvent *event) {
        if (event->host->agent)
                return;
        LIST_FOREACH(TestHost, other, fleet->hosts)
                if (!fleet->links_watched || test_link_passes(other, event->host))
                        lose(other, event->host);
}

void test_link_disconnect(TestHost *host) {
        for (size_t i = 0; i < TEST_HOSTS_MAX; i++)
                host->links[i].peer_run = 0;
        test_schedule(
                host->fleet, test_fleet_latency(host->fleet), (TestEvent){ notice_disconnection, host });
}

static void watch(TestHost *host, TestHost *peer) {
        TestLink *link = &host->links[peer->index];

        if (test_link_is_open(host, peer)) {
                link->heard_usec = host->fleet->now_usec;
                if (duplicates_suspected(host->agent))
                        test_daemon_tell(host, (Event){ EVENT_PEER_HEARD, .peer = peer->name });
                test_roster_flush(host, peer);
        } else if (peer->agent && test_link_passes(host, peer))
                connect_pair(host, peer);
        else if (link->peer_run != 0 && host->fleet->now_usec >= link->heard_usec + TIMEOUT_USEC) {
                test_fleet_trace(host->fleet, "%s: %s has fallen silent", host->name, peer->name);
                lose(host, peer);
        }
}

static void on_heartbeat(TestFleet *fleet, const TestEvent *event) {
        LIST_FOREACH(TestHost, host, fleet->hosts)
                LIST_FOREACH(TestHost, peer, fleet->hosts)
                        if (host->agent && peer != host)
                                watch(host, peer);
        test_schedule(fleet, HEARTBEAT_USEC, *event);
}

void test_link_watch(TestFleet *fleet) {
        fleet->links_watched = true;
        test_schedule(fleet, HEARTBEAT_USEC, (TestEvent){ on_heartbeat });
}
