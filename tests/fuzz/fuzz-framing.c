/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Fuzzes wire_split(). The input is what a peer sends inside TLS. However it is cut into pieces, the same
 * messages must be found, with the same result, and no more than one unfinished message may be kept. */

#include "dbus/peer/wire.h"
#include "tests/fuzz/fuzz.h"

typedef struct SplitOutcome {
        const uint8_t *stream;
        size_t messages, bytes;
        int result;
} SplitOutcome;

static void on_message(void *userdata, const uint8_t *data, size_t size) {
        SplitOutcome *outcome = userdata;

        g_assert_true(size <= WIRE_MESSAGE_BYTES_MAX && wire_message_size(data, size) == (int) size);
        g_assert_true(memcmp(data, outcome->stream + outcome->bytes, size) == 0);
        outcome->messages++;
        outcome->bytes += size;
}

static SplitOutcome feed(const uint8_t *data, size_t size, size_t step) {
        _cleanup_bytes_ GByteArray *pending = g_byte_array_new();
        SplitOutcome outcome = { data };

        for (size_t fed = 0, count; fed < size && outcome.result == 0; fed += count) {
                count = MIN(step, size - fed);
                outcome.result = wire_split(&pending, data + fed, count, on_message, &outcome);
                g_assert_true(outcome.bytes + pending->len == fed + count);
        }
        g_assert_true(outcome.result < 0 || pending->len < 16 ||
                      (int) pending->len < wire_message_size(pending->data, pending->len));
        return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        if (size == 0)
                return 0;

        SplitOutcome whole = feed(data, size, size), pieces = feed(data, size, 1 + data[size - 1]);
        g_assert_true(whole.messages == pieces.messages && whole.bytes == pieces.bytes);
        g_assert_true(whole.result == pieces.result);
        return 0;
}
