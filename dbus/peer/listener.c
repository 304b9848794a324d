/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Accepts peers' TCP connections, and pauses when they take too much processor time or file descriptors
 * run out. */

#include "dbus/peer/listener.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"

/* While accept() fails for lack of descriptors the socket stays readable, and the loop would spin. */
#define EXHAUSTED_PAUSE_USEC USEC_PER_SEC

struct PeerListener {
        sd_event *event;
        Budget *budget;
        AcceptHandler handler;
        void *userdata;

        sd_event_source *io; /* NULL while no port is open */
        sd_event_source *resume;
        char *address;
        uint16_t port;
};

static int pause_for(PeerListener *listener, usec_t delay_usec) {
        (void) sd_event_source_set_enabled(listener->io, SD_EVENT_OFF);
        oneshot_arm(listener->resume, delay_usec);
        return 0;
}

static int on_resume(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        PeerListener *listener = userdata;

        if (listener->io)
                (void) sd_event_source_set_enabled(listener->io, SD_EVENT_ON);
        return 0;
}

static int
on_readable(_unused_ sd_event_source *source, int listen_fd, _unused_ uint32_t events, void *userdata) {
        SocketAddress address = { .length = sizeof(address.storage) };
        PeerListener *listener = userdata;
        usec_t began_usec = budget_clock(), wait_usec = budget_wait_usec(listener->budget);

        if (wait_usec > 0)
                return pause_for(listener, wait_usec);

        int fd = accept4(listen_fd,
                         (struct sockaddr *) &address.storage,
                         &address.length,
                         SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
                if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
                        return pause_for(listener, EXHAUSTED_PAUSE_USEC);
                return 0;
        }

        listener->handler(listener->userdata, fd, &address);
        budget_charge(listener->budget, began_usec);
        return 0;
}

static int start_listening(PeerListener *listener, const char *address, uint16_t port, Error *error) {
        int fd = net_listen(address, port, error);
        if (fd < 0)
                return fd;

        int r = sd_event_add_io(listener->event, &listener->io, fd, EPOLLIN, on_readable, listener);
        if (r < 0) {
                close(fd);
                return error_set(error, r, "Can't listen for peers: %s.", strerror(-r));
        }

        (void) sd_event_source_set_io_fd_own(listener->io, true);
        (void) sd_event_source_set_priority(listener->io, PRIORITY_CLIENTS);
        set_string(&listener->address, address);
        listener->port = port;
        return 0;
}

int peer_listener_open(PeerListener *listener, const char *address, uint16_t port, Error *error) {
        bool was_open = listener->io;

        if (was_open && listener->port == port && streq(listener->address, address))
                return 0;

        /* The old socket may hold the port that the new one needs. */
        peer_listener_close(listener);
        int r = start_listening(listener, address, port, error);
        if (r < 0 && was_open)
                (void) start_listening(listener, listener->address, listener->port, NULL);
        return r;
}

void peer_listener_close(PeerListener *listener) {
        listener->io = sd_event_source_disable_unref(listener->io);
}

PeerListener *peer_listener_new(sd_event *event, Budget *budget, AcceptHandler handler, void *userdata) {
        PeerListener *listener = new0(PeerListener, 1);

        *listener = (PeerListener){
                event, budget, handler, userdata, .resume = oneshot_new(event, on_resume, listener)
        };
        return listener;
}

void peer_listener_free(PeerListener *listener) {
        peer_listener_close(listener);
        sd_event_source_disable_unref(listener->resume);
        free(listener->address);
        free(listener);
}
