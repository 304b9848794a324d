/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Keeps a few idle connections to the system bus, and bounds how many are in use. */

#include "proxy/agent/bus.h"

/* The system bus allows one user 256 connections by default, and root's other programs need theirs. */
#define BORROWED_MAX 64
#define IDLE_MAX 4

static GMutex lock;
static GCond returned;
static GQueue idle;
static unsigned n_borrowed;

/* Drops the signals that came meanwhile, and so also notices a bus that has gone. */
static bool is_usable(sd_bus *bus) {
        int r;

        do
                r = sd_bus_process(bus, NULL);
        while (r > 0);
        return r == 0;
}

int agent_bus_borrow(sd_bus **ret, Error *error) {
        g_mutex_lock(&lock);
        while (n_borrowed >= BORROWED_MAX)
                g_cond_wait(&returned, &lock);
        n_borrowed++;
        sd_bus *bus = g_queue_pop_head(&idle);
        g_mutex_unlock(&lock);

        if (bus && is_usable(bus)) {
                *ret = bus;
                return 0;
        }

        sd_bus_close_unref(bus);
        int r = client_open(ret, error);
        if (r < 0)
                agent_bus_return(NULL);
        return r;
}

void agent_bus_return(sd_bus *bus) {
        g_mutex_lock(&lock);
        if (bus && idle.length < IDLE_MAX)
                g_queue_push_head(&idle, TAKE_PTR(bus));
        n_borrowed--;
        g_cond_signal(&returned);
        g_mutex_unlock(&lock);
        sd_bus_close_unref(bus);
}
