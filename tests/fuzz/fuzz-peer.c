/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Fuzzes the peer protocol. The input is a stream of messages from a listed peer, to an acting agent with
 * one VM. Whatever can be decoded must be the same after encoding and decoding it again. The agent must not
 * crash or book more than its room, and must still pass lone_agent_check(). */

#include "base/alloc.h"
#include "dbus/peer/protocol.h"
#include "dbus/records/query.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/lone-agent.h"

static Wire *wire;

static void check_round_trip(const void *record) {
        _cleanup_bytes_ GByteArray *bytes = NULL;
        _cleanup_record_ void *copy = NULL;

        /* Absent fields are written out, so a message may outgrow the limit. */
        if (wire_encode(wire, protocol_member(record_schema(record)), record, &bytes) < 0)
                return;
        g_assert_true(protocol_decode(wire, bytes->data, bytes->len, &copy) >= 0);
        g_assert_true(record_equal(record, copy));
}

static void on_message(void *userdata, const uint8_t *data, size_t size) {
        _cleanup_record_ void *record = NULL;

        if (protocol_decode(wire, data, size, &record) < 0 || !record)
                return;

        check_round_trip(record);
        const Schema *schema = record_schema(record);
        if (schema != &hello_schema && schema != &host_query_schema && schema != &host_reply_schema)
                lone_agent_step(userdata,
                                USEC_PER_SEC,
                                &(Event){ .kind = EVENT_MESSAGE, .peer = "b", .record = record });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        if (size == 0)
                return 0;
        if (!wire)
                wire = wire_new();

        _cleanup_record_ Settings *settings = settings_new();
        settings->mode = MODE_ACT;

        _cleanup_(agent_freep) Agent *agent = lone_agent_new(settings);
        _cleanup_bytes_ GByteArray *pending = g_byte_array_new();
        (void) wire_split(&pending, data, size, on_message, agent);
        g_assert_true(resources_fit(resources_add(agent->used, agent->booked), agent->room));
        lone_agent_check(agent);
        return 0;
}
