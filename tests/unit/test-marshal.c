/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Tests that records survive being encoded as D-Bus messages and decoded again, and what happens to messages
 * that are newer, damaged or too big. */

#include <errno.h>

#include "base/alloc.h"
#include "dbus/peer/wire.h"
#include "policy/formats.h"
#include "policy/move/message.h"
#include "policy/power/power.h"
#include "policy/reasons/drain-record.h"
#include "policy/reasons/room-protocol.h"
#include "tests/unit/caps.h"
#include "tests/unit/fill.h"
#include "tests/unit/test.h"

static int transcode(const void *record, const Schema *schema, void *ret) {
        _cleanup_(wire_freep) Wire *wire = wire_new();
        _cleanup_bytes_ GByteArray *bytes = NULL;
        _cleanup_message_ sd_bus_message *message = NULL;

        assert_int_equal(wire_encode(wire, "Test", record, &bytes), 0);
        assert_int_equal(wire_decode(wire, bytes->data, bytes->len, &message), 0);
        return unmarshal_record(message, schema, ret);
}

TEST(every_kind_of_message_arrives_as_it_was_sent) {
        for (const MessageKind *kind = message_kinds; kind->name; kind++)
                for (int filled = 0; filled < 2; filled++) {
                        _cleanup_record_ void *sent = record_new(kind->schema), *received = NULL;

                        if (filled)
                                fill(kind->schema, sent, 2, &(unsigned){ 0 });
                        assert_int_equal(transcode(sent, kind->schema, &received), 0);
                        assert_true(record_equal(sent, received));
                }
}

/* A message as a later version of larsd might send it. */
typedef struct NewerMessage {
        uint64_t move_id;
        char *step;
        GPtrArray *extras;
} NewerMessage;

DEFINE_SCHEMA(newer_schema,
              NewerMessage,
              LIST_FIELD("Extras", NewerMessage, extras, offer_schema),
              STRING_FIELD("Step", NewerMessage, step),
              U64_FIELD("MoveId", NewerMessage, move_id));

TEST(unknown_fields_are_skipped_and_unknown_keywords_read_as_zero) {
        _cleanup_record_ NewerMessage *sent = record_new(&newer_schema);
        _cleanup_record_ Order *order = NULL;

        fill(&newer_schema, sent, 2, &(unsigned){ 0 });
        sent->move_id = 7;
        assert_int_equal(transcode(sent, &order_schema, &order), 0);
        assert_int_equal(order->move_id, 7);
        assert_int_equal(order->step, STEP_UNKNOWN);
        assert_null(order->offer);
}

DEFINE_SCHEMA(newer_keywords_schema, NewerMessage, STRING_FIELD("Reason", NewerMessage, step));

TEST(a_keyword_from_a_newer_release_never_reads_as_one_that_means_something_else) {
        static const Names *const shown[] = {
                &reason_names,          &mechanism_names,    &trigger_names,     &verdict_names,
                &decision_policy_names, &outcome_names,      &ending_names,      &fate_names,
                &drain_state_names,     &search_state_names, &power_state_names, &host_state_names,
                &move_state_names
        };
        _cleanup_record_ NewerMessage *sent = record_new(&newer_keywords_schema);
        _cleanup_record_ Offer *offer = NULL, *unnamed = NULL;

        for (size_t i = 0; i < ELEMENTSOF(shown); i++)
                assert_string_equal(name_of(shown[i], value_or_unknown(shown[i], "teleport")), "unknown");

        assert_int_equal(transcode(sent, &offer_schema, &unnamed), 0);
        assert_int_equal(unnamed->reason, REASON_CONSOLIDATE);

        sent->step = xstrdup("roll");
        assert_int_equal(transcode(sent, &offer_schema, &offer), 0);
        assert_int_equal(offer->reason, REASON_UNKNOWN);
}

DEFINE_SCHEMA(mistyped_schema, NewerMessage, STRING_FIELD("MoveId", NewerMessage, step));

TEST(a_known_field_of_another_type_is_an_error) {
        _cleanup_record_ NewerMessage *sent = record_new(&mistyped_schema);
        Order *order = NULL;

        assert_int_equal(transcode(sent, &order_schema, &order), -EBADMSG);
        assert_null(order);
}

TEST(text_that_dbus_cannot_carry_does_not_spoil_the_message) {
        _cleanup_record_ RosterEntry *sent = record_new(&roster_entry_schema), *received = NULL;

        sent->name = xstrdup("caf\xe9 \xef\xbf\xbe é");
        assert_int_equal(transcode(sent, &roster_entry_schema, &received), 0);
        assert_string_equal(received->name, "caf? ??? é");
}

typedef struct LargeRecord {
        double values[8192];
} LargeRecord;

static const Schema nothing_schema = { .size = 1, .fields = (const Field[1]){ { 0 } } };
DEFINE_SCHEMA(large_schema, LargeRecord, DOUBLES_FIELD("Values", LargeRecord, values));
DEFINE_SCHEMA(list_of_nothing_schema,
              NewerMessage,
              LIST_FIELD("Extras", NewerMessage, extras, nothing_schema));
DEFINE_SCHEMA(list_of_large_schema, NewerMessage, LIST_FIELD("Extras", NewerMessage, extras, large_schema));

TEST(a_small_message_cannot_unpack_to_a_huge_size) {
        _cleanup_record_ NewerMessage *sent = record_new(&list_of_nothing_schema), *received = NULL;

        /* 8 KiB that would take 64 MiB. */
        for (int i = 0; i < 1024; i++)
                list_append(&sent->extras, record_new(&nothing_schema));
        assert_int_equal(transcode(sent, &list_of_large_schema, &received), -E2BIG);
}

TEST(the_size_of_a_message_is_read_in_either_byte_order) {
        /* 16 fixed bytes, 9 of header fields padded to 16, and a body of 258. */
        const uint8_t little[] = { 'l', 4, 0, 1, 2, 1, 0, 0, 1, 0, 0, 0, 9, 0, 0, 0 };
        const uint8_t big[] = { 'B', 4, 0, 1, 0, 0, 1, 2, 0, 0, 0, 1, 0, 0, 0, 9 };
        const uint8_t wrapping[] = { 'l', 4, 0, 1, 255, 255, 255, 255, 1, 0, 0, 0, 255, 255, 255, 255 };
        const uint8_t method_call[] = { 'l', 1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0 };

        assert_int_equal(wire_message_size(little, 15), 0);
        assert_int_equal(wire_message_size(little, 16), 290);
        assert_int_equal(wire_message_size(big, 16), 290);
        assert_int_equal(wire_message_size(wrapping, 16), -EMSGSIZE);
        assert_int_equal(wire_message_size(method_call, 16), -EBADMSG);
}

TEST(a_damaged_message_does_not_affect_the_next) {
        _cleanup_(wire_freep) Wire *wire = wire_new();
        _cleanup_record_ Report *sent = record_new(&report_schema);
        _cleanup_bytes_ GByteArray *bytes = NULL;
        size_t refused = 0;

        fill(&report_schema, sent, 2, &(unsigned){ 0 });
        assert_int_equal(wire_encode(wire, "Report", sent, &bytes), 0);
        for (size_t i = 0; i < bytes->len; i++) {
                _cleanup_message_ sd_bus_message *damaged = NULL, *whole = NULL;
                _cleanup_record_ Report *garbled = NULL, *received = NULL;

                bytes->data[i] ^= 0x81;
                refused += wire_message_size(bytes->data, bytes->len) != (int) bytes->len ||
                           wire_decode(wire, bytes->data, bytes->len, &damaged) < 0 ||
                           unmarshal_record(damaged, &report_schema, &garbled) < 0;
                bytes->data[i] ^= 0x81;

                assert_int_equal(wire_decode(wire, bytes->data, bytes->len, &whole), 0);
                assert_int_equal(unmarshal_record(whole, &report_schema, &received), 0);
                assert_true(record_equal(sent, received));
        }
        assert_true(refused > 0);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(every_kind_of_message_arrives_as_it_was_sent),
                cmocka_unit_test(unknown_fields_are_skipped_and_unknown_keywords_read_as_zero),
                cmocka_unit_test(
                        a_keyword_from_a_newer_release_never_reads_as_one_that_means_something_else),
                cmocka_unit_test(a_known_field_of_another_type_is_an_error),
                cmocka_unit_test(text_that_dbus_cannot_carry_does_not_spoil_the_message),
                cmocka_unit_test(a_small_message_cannot_unpack_to_a_huge_size),
                cmocka_unit_test(the_size_of_a_message_is_read_in_either_byte_order),
                cmocka_unit_test(a_damaged_message_does_not_affect_the_next),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
