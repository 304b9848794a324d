/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Frames libvirt's messages, and makes and reads its errors. */

#include "proxy/rpc/message.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "proxy/rpc/payload.h"

#define LENGTH_BYTES 4U
#define OWN_SERIAL_BIT 0x80000000U
/* After its level an error has a domain, three strings, two numbers and a network, all of which may be 0. */
#define ERROR_DETAILS 7

static RpcMessage *allocate(size_t size) {
        RpcMessage *message = g_atomic_rc_box_alloc(sizeof(RpcMessage) + size);

        *message = (RpcMessage){ .size = size };
        return message;
}

/* Moves the length and the header to or from the message's bytes. */
static void convert_header(RpcMessage *message, enum xdr_op direction) {
        RpcHeader *header = &message->header;
        uint32_t length = message->size;
        uint32_t *fields[] = { &length,       &header->program, &header->version, &header->procedure,
                               &header->type, &header->serial,  &header->status };
        XDR xdr;

        xdrmem_create(&xdr, (char *) message->bytes, RPC_HEADER_BYTES, direction);
        for (size_t i = 0; i < ELEMENTSOF(fields); i++)
                (void) xdr_uint32_t(&xdr, fields[i]);
}

static RpcMessage *assemble(RpcHeader header, const uint8_t *payload, size_t size) {
        RpcMessage *message = allocate(RPC_HEADER_BYTES + size);

        message->header = header;
        convert_header(message, XDR_ENCODE);
        if (size > 0)
                memcpy(message->bytes + RPC_HEADER_BYTES, payload, size);
        return message;
}

RpcMessage *rpc_message_new(RpcHeader header, const GByteArray *payload) {
        return payload ? assemble(header, payload->data, payload->len) : assemble(header, NULL, 0);
}

RpcMessage *rpc_message_copy(RpcHeader header, const RpcMessage *other) {
        return assemble(header, other->bytes + RPC_HEADER_BYTES, other->size - RPC_HEADER_BYTES);
}

RpcMessage *rpc_message_ref(const RpcMessage *message) {
        return g_atomic_rc_box_acquire((RpcMessage *) message);
}

void rpc_message_unref(void *message) {
        if (message)
                g_atomic_rc_box_release(message);
}

static RpcHeader own_call_header(uint32_t program, uint32_t procedure) {
        static _Atomic uint32_t count;

        return (RpcHeader){ program, RPC_VERSION, procedure, RPC_CALL, OWN_SERIAL_BIT | count++ };
}

RpcMessage *rpc_call_new(uint32_t program, uint32_t procedure, const GByteArray *arguments) {
        return rpc_message_new(own_call_header(program, procedure), arguments);
}

RpcMessage *rpc_call_repeat(const RpcMessage *call) {
        return rpc_message_copy(own_call_header(call->header.program, call->header.procedure), call);
}

RpcMessage *rpc_keepalive_new(uint32_t procedure) {
        return rpc_message_new((RpcHeader){ RPC_PROGRAM_KEEPALIVE, RPC_VERSION, procedure, RPC_EVENT },
                               NULL);
}

RpcHeader rpc_reply_header(const RpcMessage *call, uint32_t status) {
        RpcHeader header = call->header;

        header.type = RPC_REPLY;
        header.status = status;
        return header;
}

RpcMessage *rpc_error_new(RpcHeader header, int code, const char *text) {
        g_autoptr(GByteArray) payload = g_byte_array_new();

        payload_add_int(payload, code);
        payload_add_int(payload, VIR_FROM_RPC);
        payload_add_optional_string(payload, text);
        payload_add_int(payload, VIR_ERR_ERROR);
        for (int i = 0; i < ERROR_DETAILS; i++)
                payload_add_int(payload, 0);
        header.status = RPC_ERROR;
        return rpc_message_new(header, payload);
}

RpcMessage *rpc_unanswered_new(const RpcMessage *call, const char *text) {
        RpcMessage *error = rpc_error_new(rpc_reply_header(call, RPC_ERROR), VIR_ERR_OPERATION_FAILED, text);

        error->unanswered = true;
        return error;
}

int rpc_error_code(const RpcMessage *message) {
        if (message->header.status != RPC_ERROR)
                return VIR_ERR_OK;

        int code = payload_first_int(message);
        return code == VIR_ERR_OK ? VIR_ERR_INTERNAL_ERROR : code;
}

char *rpc_error_text(const RpcMessage *message) {
        PayloadReader reader = payload_reader(message);

        (void) payload_read_int(&reader); /* the code */
        (void) payload_read_int(&reader); /* the part of libvirt that it comes from */
        char *text = payload_read_optional_string(&reader);
        return text ? text : xstrdup("libvirt gives no reason");
}

int rpc_message_read(RpcSource source, void *userdata, RpcMessage **ret) {
        uint32_t length;

        int r = source(userdata, &length, LENGTH_BYTES);
        if (r < 0)
                return r;

        size_t size = GUINT32_FROM_BE(length);
        if (size < RPC_HEADER_BYTES || size > RPC_MESSAGE_BYTES_MAX)
                return -EMSGSIZE;

        _cleanup_rpc_ RpcMessage *message = allocate(size);
        memcpy(message->bytes, &length, LENGTH_BYTES);
        r = source(userdata, message->bytes + LENGTH_BYTES, size - LENGTH_BYTES);
        if (r < 0)
                return r;

        convert_header(message, XDR_DECODE);
        *ret = TAKE_PTR(message);
        return 0;
}
