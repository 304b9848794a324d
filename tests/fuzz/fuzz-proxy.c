/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Fuzzes what larsd-proxy decodes. The input is what a client or a host sends. Each message is framed, and
 * its payload read as each of the things that routing reads. Whatever is read must be written back as it
 * reads. */

#include <errno.h>

#include "base/record.h"
#include "proxy/routes/pools.h"
#include "proxy/vms/census.h"
#include "proxy/vms/identity.h"
#include "tests/fuzz/fuzz.h"

typedef struct FuzzInput {
        const uint8_t *data;
        size_t size;
} FuzzInput;

static int read_bytes(void *userdata, void *buffer, size_t size) {
        FuzzInput *input = userdata;

        if (size > input->size)
                return -ECONNRESET;
        memcpy(buffer, input->data, size);
        input->data += size;
        input->size -= size;
        return 0;
}

static void try_domain(const RpcMessage *message) {
        PayloadReader reader = payload_reader(message);
        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);
        g_autoptr(GByteArray) payload = g_byte_array_new();

        if (reader.failed)
                return;

        payload_add_domain(payload, &handle);
        payload_add_rest(payload, &reader);
        _cleanup_rpc_ RpcMessage *written = rpc_message_new(message->header, payload);
        PayloadReader second = payload_reader(written);
        _cleanup_handle_ DomainHandle again = payload_read_domain(&second);
        g_assert_true(!second.failed && written->size <= message->size && streq(again.name, handle.name) &&
                      streq(again.uuid.text, handle.uuid.text) && again.id == handle.id);
}

static void try_definition(const RpcMessage *message) {
        PayloadReader reader = payload_reader(message);
        _cleanup_free_ char *xml = payload_read_string(&reader);
        _cleanup_identity_ VmIdentity identity = { 0 };
        Error error = { "" };
        UuidText uuid;

        if (vm_identity_read(xml, &identity, &error) < 0)
                g_assert_false(isempty(error.message));
        else
                g_assert_true(!isempty(identity.name) &&
                              (!identity.uuid ||
                               (uuid_parse(identity.uuid, &uuid) && streq(uuid.text, identity.uuid))));
}

static void try_list(RpcMessage *message) {
        g_autoptr(GPtrArray) vms = listed_vms_new();

        bool whole = census_read_reply(&(HostAnswer){ .reply = message }, vms);
        g_assert_true(vms->len == (whole ? (guint) payload_first_int(message) : 0));
        LIST_FOREACH(const ListedVm, vm, vms)
                g_assert_true(vm->handle.name && (!vm->statistics || vm->statistics->len < message->size));
}

static void try_others(const RpcMessage *message) {
        PayloadReader reader = payload_reader(message);
        _cleanup_volume_ VolumeHandle volume = read_volume(&reader);
        _cleanup_free_ char *text = rpc_error_text(message);

        g_assert_true(text && reader.failed == !volume.key);
        reader = payload_reader(message);
        free(payload_read_parameters(&reader, "file"));
        g_assert_true(payload_position(&reader) <= message->size - RPC_HEADER_BYTES);
        g_assert_true(procedure_of(message)->route < ROUTE_COUNT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        for (FuzzInput input = { data, size };;) {
                const uint8_t *start = input.data;
                _cleanup_rpc_ RpcMessage *message = NULL;

                if (rpc_message_read(read_bytes, &input, &message) < 0)
                        return 0;

                _cleanup_rpc_ RpcMessage *copy = rpc_message_copy(message->header, message);
                g_assert_true(copy->size == (size_t) (input.data - start) &&
                              memcmp(copy->bytes, start, copy->size) == 0);
                try_domain(message);
                try_definition(message);
                try_list(message);
                try_others(message);
        }
}
