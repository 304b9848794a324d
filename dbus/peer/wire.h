/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns records into the bytes of D-Bus signals, and back. sd-bus writes and validates those bytes, but only
 * on a socket and never through TLS, so it is given one end of a socket pair and this file reads and writes
 * the other. sd-bus thus sees one whole message at a time, of a size that has been checked, and exports no
 * object. */

#include "base/units.h"
#include "dbus/records/marshal.h"

#define WIRE_PATH "/org/larsd/Peer1"
#define WIRE_INTERFACE "org.larsd.Peer1"

/* Far above the largest domain XML, and far below the 128 MiB that sd-bus would take. */
#define WIRE_MESSAGE_BYTES_MAX (4 * MIB)

/* Returns the size of the message at the start of `data`, or 0 if its header is incomplete. Returns
 * -EMSGSIZE if it is too big, and -EBADMSG if it isn't a signal. */

int wire_message_size(const uint8_t *data, size_t size);

/* Appends more bytes of a stream, at least one, to `pending`, and passes each complete message from there to
 * the handler. Returns 0, or fails as wire_message_size() does, and the stream is then of no further use. */

typedef void (*WireHandler)(void *userdata, const uint8_t *data, size_t size);
int wire_split(GByteArray **pending, const uint8_t *data, size_t size, WireHandler handler, void *userdata);

/* The encoder and decoder. It keeps nothing between messages, so connections can share one. */
typedef struct Wire Wire;

Wire *wire_new(void);
void wire_free(Wire *wire);
DEFINE_CLEANUP(Wire *, wire_free)

/* Gives the bytes of a signal that carries the record, or has no body if that is NULL. Returns 0 or -errno.
 */
int wire_encode(Wire *wire, const char *member, const void *record, GByteArray **ret);
/* Parses and validates exactly one message. Returns 0 or -errno. */
int wire_decode(Wire *wire, const uint8_t *data, size_t size, sd_bus_message **ret);

/* Removes the first bytes. An emptied buffer is replaced, which frees the memory that a burst took. */
void bytes_discard(GByteArray **buffer, size_t count);

DEFINE_CLEANUP(GByteArray *, g_byte_array_unref)
#define _cleanup_bytes_ _cleanup_(g_byte_array_unrefp)
