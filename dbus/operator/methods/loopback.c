/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Joins two sd-bus connections by a socket pair: one sends calls, and the other serves them. */

#include "dbus/operator/methods/loopback.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "dbus/loop/timer.h"
#include "dbus/records/marshal.h"
#include "dbus/records/shown.h"
#include "dbus/records/tuple.h"

struct Loopback {
        sd_event *event;
        sd_bus_message_handler_t serve;
        void *userdata;
        sd_bus *client, *server;
};

static void close_ends(Loopback *loopback) {
        loopback->client = sd_bus_close_unref(loopback->client);
        loopback->server = sd_bus_close_unref(loopback->server);
}

/* Takes over the socket, and sets `*end` even if it fails. */
static int open_end(sd_event *event, int fd, bool server, sd_bus **end) {
        int r = sd_bus_new(end);
        if (r < 0) {
                close(fd);
                return r;
        }

        /* These fail only on a bus that has been started. */
        (void) sd_bus_set_fd(*end, fd, fd);
        (void) sd_bus_set_anonymous(*end, true);
        (void) sd_bus_set_close_on_exit(*end, false);
        if (server)
                (void) sd_bus_set_server(*end, true, (sd_id128_t){ .bytes = { 1 } });

        r = sd_bus_start(*end);
        return r < 0 ? r : sd_bus_attach_event(*end, event, PRIORITY_CLIENTS);
}

static int on_message(sd_bus_message *message, void *userdata, sd_bus_error *error) {
        const Loopback *loopback = userdata;

        if (!sd_bus_message_is_method_call(message, BUS_INTERFACE, NULL))
                return 0;
        return loopback->serve(message, loopback->userdata, error);
}

static int open_ends(Loopback *loopback) {
        int pair[2];

        if (sd_bus_is_open(loopback->client) > 0 && sd_bus_is_open(loopback->server) > 0)
                return 0;

        close_ends(loopback);
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        int r = open_end(loopback->event, pair[0], true, &loopback->server);
        int r_client = open_end(loopback->event, pair[1], false, &loopback->client);
        if (r >= 0)
                r = r_client;
        if (r >= 0)
                r = sd_bus_add_filter(loopback->server, NULL, on_message, loopback);
        if (r < 0)
                close_ends(loopback);
        return r;
}

int loopback_call(Loopback *loopback,
                  const char *method,
                  GVariant *arguments,
                  usec_t timeout_usec,
                  sd_bus_message_handler_t on_reply,
                  void *userdata,
                  sd_bus_slot **ret_slot,
                  uint64_t *ret_cookie) {
        _cleanup_message_ sd_bus_message *call = NULL;

        int r = open_ends(loopback);
        if (r >= 0)
                r = sd_bus_message_new_method_call(
                        loopback->client, &call, NULL, BUS_PATH, BUS_INTERFACE, method);
        if (r >= 0)
                r = tuple_append(call, arguments);
        if (r >= 0)
                r = sd_bus_call_async(loopback->client, ret_slot, call, on_reply, userdata, timeout_usec);
        return r < 0 ? r : sd_bus_message_get_cookie(call, ret_cookie);
}

Loopback *loopback_new(sd_event *event, sd_bus_message_handler_t serve, void *userdata) {
        Loopback *loopback = new0(Loopback, 1);

        *loopback = (Loopback){ event, serve, userdata };
        return loopback;
}

void loopback_free(Loopback *loopback) {
        close_ends(loopback);
        free(loopback);
}
