/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A message of libvirt's RPC protocol: its length, a header of six numbers, and a payload in XDR. See
 * https://libvirt.org/kbase/internals/rpc.html. Messages are counted references, and don't change. */

#include <glib.h>

#include "base/units.h"

#define RPC_PROGRAM_REMOTE 0x20008086U
#define RPC_PROGRAM_QEMU 0x20008087U
#define RPC_PROGRAM_KEEPALIVE 0x6b656570U
#define RPC_VERSION 1U

#define RPC_PING 1U
#define RPC_PONG 2U

/* With the length. */
#define RPC_HEADER_BYTES 28U
/* libvirt's own limit, with the length. */
#define RPC_MESSAGE_BYTES_MAX (32 * MIB + 4)

enum {
        RPC_CALL,
        RPC_REPLY,
        RPC_EVENT,
        RPC_STREAM,
        RPC_CALL_WITH_FDS,
        RPC_REPLY_WITH_FDS,
        RPC_STREAM_HOLE,
};

enum {
        RPC_OK,
        RPC_ERROR,
        RPC_CONTINUE, /* a stream's data */
};

typedef struct RpcHeader {
        uint32_t program;
        uint32_t version;
        uint32_t procedure;
        uint32_t type;
        uint32_t serial; /* a call's number, which its reply and its stream repeat */
        uint32_t status;
} RpcHeader;

typedef struct RpcMessage {
        RpcHeader header;
        bool unanswered; /* an error that the proxy made, in place of a reply that a host didn't give */
        size_t size;
        uint8_t bytes[]; /* as on the wire */
} RpcMessage;

/* `payload` may be NULL. */
RpcMessage *rpc_message_new(RpcHeader header, const GByteArray *payload);
/* Returns a message with this header and the other's payload. */
RpcMessage *rpc_message_copy(RpcHeader header, const RpcMessage *other);
RpcMessage *rpc_message_ref(const RpcMessage *message);
/* Accepts NULL. */
void rpc_message_unref(void *message);
DEFINE_CLEANUP(RpcMessage *, rpc_message_unref)
#define _cleanup_rpc_ _cleanup_(rpc_message_unrefp)

/* Returns a call of the proxy's own. Its serial is from the upper half of the range, and clients count up
 * from zero. */
RpcMessage *rpc_call_new(uint32_t program, uint32_t procedure, const GByteArray *arguments);
/* Returns the same call as one of the proxy's own. */
RpcMessage *rpc_call_repeat(const RpcMessage *call);
RpcMessage *rpc_keepalive_new(uint32_t procedure);

/* Returns the header of a reply to that call. */
RpcHeader rpc_reply_header(const RpcMessage *call, uint32_t status);
/* Returns an error with one of libvirt's VIR_ERR_ codes. */
RpcMessage *rpc_error_new(RpcHeader header, int code, const char *text);
/* Returns an error that stands in for a host's reply to that call. */
RpcMessage *rpc_unanswered_new(const RpcMessage *call, const char *text);

/* Returns the VIR_ERR_ code of an error, or VIR_ERR_OK for any other message. */
int rpc_error_code(const RpcMessage *message);
/* Returns an error's text as a new string. */
char *rpc_error_text(const RpcMessage *message);

static inline bool rpc_succeeded(const RpcMessage *reply) {
        return reply->header.status == RPC_OK;
}

/* Fills the whole buffer and returns 0, or returns -errno. */
typedef int (*RpcSource)(void *userdata, void *buffer, size_t size);

/* Reads the next message. Returns 0, the source's error, or -EMSGSIZE if the length is out of bounds. */
int rpc_message_read(RpcSource source, void *userdata, RpcMessage **ret);
