/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Each function is one type of libvirt's remote_protocol.x. */

#include "proxy/rpc/payload.h"

#include <libvirt/libvirt.h>
#include <stdio.h>
#include <systemd/sd-id128.h>

#include "base/alloc.h"

static UuidText format_uuid(sd_id128_t id) {
        UuidText uuid;

        (void) snprintf(uuid.text, sizeof(uuid.text), SD_ID128_UUID_FORMAT_STR, SD_ID128_FORMAT_VAL(id));
        return uuid;
}

bool uuid_parse(const char *text, UuidText *ret) {
        g_auto(GStrv) parts = g_strsplit_set(strempty(text), "- \t\r\n", -1);
        g_autofree char *digits = g_strjoinv("", parts);
        sd_id128_t id;

        if (sd_id128_from_string(digits, &id) < 0)
                return false;
        *ret = format_uuid(id);
        return true;
}

void domain_handle_done(DomainHandle *handle) {
        free(TAKE_PTR(handle->name));
}

/* --- Reading --- */

static size_t size_of(const RpcMessage *message) {
        return message->size - RPC_HEADER_BYTES;
}

PayloadReader payload_reader(const RpcMessage *message) {
        PayloadReader reader = { message };

        xdrmem_create(&reader.xdr, (char *) message->bytes + RPC_HEADER_BYTES, size_of(message), XDR_DECODE);
        return reader;
}

size_t payload_position(PayloadReader *reader) {
        return xdr_getpos(&reader->xdr);
}

static size_t bytes_left(PayloadReader *reader) {
        return size_of(reader->message) - payload_position(reader);
}

int32_t payload_read_int(PayloadReader *reader) {
        int32_t value = 0;

        reader->failed = reader->failed || !xdr_int32_t(&reader->xdr, &value);
        return value;
}

uint32_t payload_read_count(PayloadReader *reader) {
        uint32_t count = payload_read_int(reader);

        reader->failed |= count > bytes_left(reader) / BYTES_PER_XDR_UNIT;
        return reader->failed ? 0 : count;
}

char *payload_read_string(PayloadReader *reader) {
        _cleanup_free_ char *text = NULL;

        reader->failed = reader->failed || !xdr_string(&reader->xdr, &text, bytes_left(reader));
        return reader->failed ? NULL : TAKE_PTR(text);
}

char *payload_read_optional_string(PayloadReader *reader) {
        return payload_read_int(reader) ? payload_read_string(reader) : NULL;
}

void payload_skip_string(PayloadReader *reader) {
        free(payload_read_string(reader));
}

UuidText payload_read_uuid(PayloadReader *reader) {
        sd_id128_t id = SD_ID128_NULL;

        reader->failed = reader->failed || !xdr_opaque(&reader->xdr, (char *) id.bytes, sizeof(id.bytes));
        return format_uuid(id);
}

DomainHandle payload_read_domain(PayloadReader *reader) {
        DomainHandle handle = { payload_read_string(reader) };

        handle.uuid = payload_read_uuid(reader);
        handle.id = payload_read_int(reader);
        return handle;
}

/* Returns the value if it is a string. */
static char *read_parameter_value(PayloadReader *reader) {
        switch (payload_read_int(reader)) {
        case VIR_TYPED_PARAM_STRING:
                return payload_read_string(reader);
        case VIR_TYPED_PARAM_LLONG:
        case VIR_TYPED_PARAM_ULLONG:
        case VIR_TYPED_PARAM_DOUBLE:
                (void) payload_read_int(reader);
                G_GNUC_FALLTHROUGH;
        case VIR_TYPED_PARAM_INT:
        case VIR_TYPED_PARAM_UINT:
        case VIR_TYPED_PARAM_BOOLEAN:
                (void) payload_read_int(reader);
                return NULL;
        default:
                reader->failed = true;
                return NULL;
        }
}

char *payload_read_parameters(PayloadReader *reader, const char *name) {
        char *found = NULL;

        for (uint32_t n = payload_read_count(reader); n > 0 && !reader->failed; n--) {
                _cleanup_free_ char *field = payload_read_string(reader);
                _cleanup_free_ char *value = read_parameter_value(reader);

                if (name && !found && streq(field, name))
                        found = TAKE_PTR(value);
        }
        return found;
}

int32_t payload_first_int(const RpcMessage *message) {
        PayloadReader reader = payload_reader(message);

        return payload_read_int(&reader);
}

/* --- Writing --- */

/* Lengthens the payload, and returns an encoder for the new part. */
static XDR extend(GByteArray *payload, size_t size) {
        guint start = payload->len;
        XDR xdr;

        g_byte_array_set_size(payload, start + size);
        xdrmem_create(&xdr, (char *) payload->data + start, size, XDR_ENCODE);
        return xdr;
}

void payload_add_int(GByteArray *payload, int32_t value) {
        XDR xdr = extend(payload, BYTES_PER_XDR_UNIT);

        (void) xdr_int32_t(&xdr, &value);
}

void payload_add_string(GByteArray *payload, const char *text) {
        char *string = (char *) strempty(text);
        size_t length = strlen(string);
        XDR xdr = extend(payload, BYTES_PER_XDR_UNIT + RNDUP(length));

        (void) xdr_string(&xdr, &string, length);
}

void payload_add_optional_string(GByteArray *payload, const char *text) {
        payload_add_int(payload, text != NULL);
        if (text)
                payload_add_string(payload, text);
}

void payload_add_uuid(GByteArray *payload, const UuidText *uuid) {
        sd_id128_t id = SD_ID128_NULL;

        (void) sd_id128_from_string(uuid->text, &id);
        g_byte_array_append(payload, id.bytes, sizeof(id.bytes));
}

void payload_add_domain(GByteArray *payload, const DomainHandle *handle) {
        payload_add_string(payload, handle->name);
        payload_add_uuid(payload, &handle->uuid);
        payload_add_int(payload, handle->id);
}

static const uint8_t *bytes_at(const PayloadReader *reader, size_t position) {
        return reader->message->bytes + RPC_HEADER_BYTES + position;
}

void payload_add_since(GByteArray *payload, PayloadReader *reader, size_t position) {
        g_byte_array_append(payload, bytes_at(reader, position), payload_position(reader) - position);
}

void payload_add_rest(GByteArray *payload, PayloadReader *reader) {
        g_byte_array_append(payload, bytes_at(reader, payload_position(reader)), bytes_left(reader));
}
