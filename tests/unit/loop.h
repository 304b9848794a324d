/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* For tests of code that lives on an event loop and in a directory. */

#include <netinet/in.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "dbus/peer/peer-link.h"
#include "tests/unit/test.h"

/* Only a failing test waits this long. */
#define PATIENCE_USEC (60 * USEC_PER_SEC)

#define run_until(event, condition)                                        \
        do {                                                               \
                usec_t end_ = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC; \
                while (!(condition))                                       \
                        run_once((event), end_, #condition);               \
        } while (0)

static inline void run_once(sd_event *event, usec_t end_usec, const char *condition) {
        if (clock_usec(CLOCK_MONOTONIC) > end_usec)
                fail_msg("It never came true that %s", condition);
        assert_true(sd_event_run(event, 5 * USEC_PER_MSEC) >= 0);
}

/* Advances the thread's CPU clock, so that a budget is spent however busy the machine is. */
void seem_to_work(unsigned seconds);

/* Returns a socket that keeps other programs from a port on loopback, but lets a listener bind it. */
static inline int reserve_port(uint16_t *ret_port) {
        struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

        assert_int_equal(bind(fd, (struct sockaddr *) &address, sizeof(address)), 0);
        assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)), 0);
        assert_int_equal(getsockname(fd, (struct sockaddr *) &address, &(socklen_t){ sizeof(address) }), 0);
        *ret_port = ntohs(address.sin_port);
        return fd;
}

/* Whether the link is setting up no connection, which could replace one that is in use. */
static inline bool link_at_rest(const PeerLink *link) {
        PeerLinkBacklog backlog = peer_link_backlog(link);

        return backlog.n_dials_waiting + backlog.n_dials + backlog.n_unidentified == 0;
}

static inline void remove_flat_directory(const char *path) {
        GDir *directory = g_dir_open(path, 0, NULL);

        for (const char *name; directory && (name = g_dir_read_name(directory));) {
                _cleanup_free_ char *file = xasprintf("%s/%s", path, name);

                (void) remove(file);
        }
        g_clear_pointer(&directory, g_dir_close);
        (void) remove(path);
}
