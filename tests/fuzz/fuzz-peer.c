/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is a stream of messages from a listed peer, to an acting agent with one VM. Whatever can be
 * decoded survives a second trip, and the agent neither crashes, nor books beyond its room, nor loses its
 * wits. */

#include "base/alloc.h"
#include "dbus/connection.h"
#include "dbus/question.h"
#include "policy/planner.h"
#include "tests/fuzz/fuzz.h"

#define START_USEC (50 * USEC_PER_YEAR)

static Wire *wire;

static void step(Agent *agent, usec_t delay_usec, const Event *event) {
        Actions actions = { 0 };

        (void) agent_step(agent, MAX(agent->now_usec, START_USEC) + delay_usec, event, &actions, NULL);
        actions_done(&actions);
}

static Agent *start_agent(void) {
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_record_ VmInfo *vm = record_new(&vm_info_schema);

        settings->mode = MODE_ACT;
        *vm = (VmInfo){ .id = xstrdup("1"),
                        .name = xstrdup("web"),
                        .size = { 1, GIB },
                        .age_known = true,
                        .born_usec = START_USEC };

        Agent *agent = agent_new("a", settings, 1);
        step(agent, 0, &(Event){ .kind = EVENT_VM_SEEN, .record = vm });
        step(agent, 0, &(Event){ .kind = EVENT_HOST_UP, .host = { 4, 16 * GIB } });
        step(agent, 0, &(Event){ .kind = EVENT_PEER_UP, .peer = "b" });
        return agent;
}

static void check_second_trip(const void *record) {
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

        check_second_trip(record);
        const Schema *schema = record_schema(record);
        if (schema != &hello_schema && schema != &question_schema && schema != &reply_schema)
                step(userdata,
                     USEC_PER_SEC,
                     &(Event){ .kind = EVENT_MESSAGE, .peer = "b", .record = record });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        if (size == 0)
                return 0;
        if (!wire)
                wire = wire_new();

        _cleanup_(agent_freep) Agent *agent = start_agent();
        _cleanup_bytes_ GByteArray *pending = g_byte_array_new();
        (void) wire_split(&pending, data, size, on_message, agent);
        g_assert_true(resources_fit(resources_add(agent->used, agent->booked), agent->room));

        step(agent, USEC_PER_HOUR, &(Event){ .kind = EVENT_TICK });
        double survival = planner_survival(agent, agent_vm(agent, "1"), agent->now_usec, USEC_PER_HOUR);
        g_assert_true(survival >= 0 && survival <= 1);
        g_assert_true(planner_host_status(agent, NULL).price_seconds >= 0);
        return 0;
}
