/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Cuts a stream into D-Bus messages, and passes single messages through sd-bus. */

#include "dbus/peer/wire.h"

#include <endian.h>
#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"

struct Wire {
        sd_bus *bus; /* NULL until needed, and after a failure, which may leave half a message in it */
        int fd;
};

/* The fixed start of every message, from the D-Bus specification. */
typedef struct WireHeader {
        uint8_t byte_order, type, flags, version;
        uint32_t body_bytes, serial, fields_bytes;
} WireHeader;

int wire_message_size(const uint8_t *data, size_t size) {
        WireHeader header;

        if (size < sizeof(header))
                return 0;
        memcpy(&header, data, sizeof(header));

        bool little = header.byte_order == 'l';
        if ((!little && header.byte_order != 'B') || header.type != SD_BUS_MESSAGE_SIGNAL ||
            header.version != 1)
                return -EBADMSG;

        uint64_t fields = little ? le32toh(header.fields_bytes) : be32toh(header.fields_bytes);
        uint64_t body = little ? le32toh(header.body_bytes) : be32toh(header.body_bytes);
        uint64_t total = sizeof(header) + (fields + 7) / 8 * 8 + body;
        return total > WIRE_MESSAGE_BYTES_MAX ? -EMSGSIZE : (int) total;
}

void bytes_discard(GByteArray **buffer, size_t count) {
        if (count < (*buffer)->len) {
                g_byte_array_remove_range(*buffer, 0, count);
                return;
        }
        g_byte_array_unref(*buffer);
        *buffer = g_byte_array_new();
}

int wire_split(GByteArray **pending, const uint8_t *data, size_t size, WireHandler handler, void *userdata) {
        size_t offset = 0;
        int length;

        g_byte_array_append(*pending, data, size);
        while ((length = wire_message_size((*pending)->data + offset, (*pending)->len - offset)) > 0 &&
               offset + length <= (*pending)->len) {
                handler(userdata, (*pending)->data + offset, length);
                offset += length;
        }
        if (offset > 0)
                bytes_discard(pending, offset);
        return MIN(length, 0);
}

/* Closes the socket pair. Returns `r`, for the caller to pass on. */
static int wire_reset(Wire *wire, int r) {
        if (wire->bus)
                close(wire->fd);
        wire->bus = sd_bus_close_unref(wire->bus);
        return r;
}

/* Plays the client in D-Bus's authentication, which sd-bus insists on. Peers are authenticated by TLS. */
static int authenticate(Wire *wire) {
        static const char greeting[] = "\0AUTH ANONYMOUS 6c61727364\r\nBEGIN\r\n";
        char answer[128];
        int r;

        if (send(wire->fd, greeting, sizeof(greeting) - 1, MSG_NOSIGNAL) < 0)
                return -errno;
        do
                r = sd_bus_process(wire->bus, NULL);
        while (r > 0);
        if (r < 0)
                return r;
        if (recv(wire->fd, answer, sizeof(answer), 0) < 0)
                return -errno;
        return sd_bus_is_ready(wire->bus) > 0 ? 0 : -EPROTO;
}

static int wire_open(Wire *wire) {
        _cleanup_(sd_bus_unrefp) sd_bus *bus = NULL;
        int pair[2];

        if (wire->bus)
                return 0;

        int r = sd_bus_new(&bus);
        if (r < 0)
                return r;
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        /* These fail only on a bus that has been started. */
        (void) sd_bus_set_fd(bus, pair[0], pair[0]);
        (void) sd_bus_set_server(bus, true, (sd_id128_t){ .bytes = { 1 } });
        (void) sd_bus_set_anonymous(bus, true);
        wire->bus = TAKE_PTR(bus);
        wire->fd = pair[1];

        r = sd_bus_start(wire->bus);
        if (r >= 0)
                r = authenticate(wire);
        return r < 0 ? wire_reset(wire, r) : 0;
}

Wire *wire_new(void) {
        return new0(Wire, 1);
}

void wire_free(Wire *wire) {
        if (wire)
                wire_reset(wire, 0);
        free(wire);
}

/* Reads one message out of sd-bus, which writes more of it whenever the socket has room. */
static int read_encoded(Wire *wire, GByteArray *bytes) {
        for (;;) {
                uint8_t chunk[16 * KIB];

                ssize_t n = recv(wire->fd, chunk, sizeof(chunk), 0);
                if (n <= 0) {
                        if (n == 0 || errno != EAGAIN || sd_bus_process(wire->bus, NULL) <= 0)
                                return -EIO;
                        continue;
                }

                g_byte_array_append(bytes, chunk, n);
                int size = wire_message_size(bytes->data, bytes->len);
                if (size < 0 || (size_t) size == bytes->len)
                        return size;
        }
}

int wire_encode(Wire *wire, const char *member, const void *record, GByteArray **ret) {
        _cleanup_message_ sd_bus_message *message = NULL;
        _cleanup_bytes_ GByteArray *bytes = g_byte_array_new();

        int r = wire_open(wire);
        if (r >= 0)
                r = sd_bus_message_new_signal(wire->bus, &message, WIRE_PATH, WIRE_INTERFACE, member);
        if (r >= 0 && record)
                r = marshal_record(message, record);
        if (r >= 0)
                r = sd_bus_send(wire->bus, message, NULL);
        if (r >= 0)
                r = read_encoded(wire, bytes);
        if (r < 0)
                return wire_reset(wire, r);

        *ret = TAKE_PTR(bytes);
        return 0;
}

int wire_decode(Wire *wire, const uint8_t *data, size_t size, sd_bus_message **ret) {
        sd_bus_message *message = NULL;

        int r = wire_open(wire);
        if (r < 0)
                return r;

        while (!message) {
                ssize_t n = size > 0 ? send(wire->fd, data, size, MSG_NOSIGNAL) : 0;
                if (n > 0) {
                        data += n;
                        size -= n;
                }

                /* sd-bus drops an invalid message in silence, and then has nothing more to do. */
                r = sd_bus_process(wire->bus, &message);
                if (r < 0 || (r == 0 && n <= 0))
                        return wire_reset(wire, -EBADMSG);
        }

        *ret = message;
        return 0;
}
