/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Delivers messages between agents, and tells them when a peer comes or goes. */

#include "tests/fleet/links.h"

#include <inttypes.h>

#include "policy/move/message.h"
#include "tests/fleet/daemon.h"

static void deliver(_unused_ TestFleet *fleet, const TestEvent *event) {
        TestHost *to = event->host;
        const TestHost *from = event->peer;

        if (event->serial <= MAX(to->messages_lost_until, from->messages_lost_until))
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

        if (from->mute || from->cut[to->index] || test_fleet_fails(fleet, 0.03))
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

static void introduce(TestHost *to, const TestHost *peer) {
        test_daemon_tell(to, (Event){ EVENT_PEER_UP, .peer = peer->name });
        if (to->fleet->full_reports)
                test_daemon_tell(to,
                                 (Event){ EVENT_PEER_LINK,
                                          .peer = peer->name,
                                          .link = { true, TEST_LINK_BYTES_PER_SEC } });
}

void test_link_connect(TestHost *host) {
        LIST_FOREACH(TestHost, other, host->fleet->hosts)
                if (other != host && other->agent) {
                        introduce(other, host);
                        introduce(host, other);
                }
}

static void notice_disconnection(TestFleet *fleet, const TestEvent *event) {
        if (event->host->agent)
                return;
        LIST_FOREACH(TestHost, other, fleet->hosts)
                test_daemon_tell(other, (Event){ EVENT_PEER_DOWN, .peer = event->host->name });
}

void test_link_disconnect(TestHost *host) {
        test_schedule(
                host->fleet, test_fleet_latency(host->fleet), (TestEvent){ notice_disconnection, host });
}
