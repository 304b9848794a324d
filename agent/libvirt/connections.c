/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A pool of connections to libvirt, which opens them on demand and keeps a few that are idle. */

#include "agent/libvirt/connections.h"

#include <glib.h>
#include <libvirt/virterror.h>
#include <pthread.h>

#include "base/alloc.h"

/* Enough that the resume at the end of a move, beside the periodic jobs, finds one open. */
#define IDLE_MAX 6

struct Connections {
        char *uri;
        pthread_mutex_t lock;
        GQueue idle;
};

Connections *connections_new(const char *uri) {
        Connections *connections = new0(Connections, 1);

        connections->uri = xstrdup(uri);
        pthread_mutex_init(&connections->lock, NULL);
        return connections;
}

static virConnectPtr take_idle(Connections *connections) {
        pthread_mutex_lock(&connections->lock);
        virConnectPtr connection = g_queue_pop_head(&connections->idle);
        pthread_mutex_unlock(&connections->lock);
        return connection;
}

void connections_flush(Connections *connections) {
        for (virConnectPtr connection; (connection = take_idle(connections));)
                (void) virConnectClose(connection);
}

const char *connections_uri(const Connections *connections) {
        return connections->uri;
}

void connections_free(Connections *connections) {
        pthread_mutex_destroy(&connections->lock);
        free(connections->uri);
        free(connections);
}

virConnectPtr connections_borrow(Connections *connections, Error *error) {
        virConnectPtr connection;

        while ((connection = take_idle(connections))) {
                if (virConnectIsAlive(connection) > 0)
                        return connection;
                (void) virConnectClose(connection);
        }

        connection = virConnectOpen(connections->uri);
        if (connection)
                (void) virConnectSetKeepAlive(connection, KEEPALIVE_SECONDS, KEEPALIVE_COUNT);
        else
                error_format(error, "%s", virGetLastErrorMessage());
        return connection;
}

void connections_return(Connections *connections, virConnectPtr connection) {
        if (!connection)
                return;

        pthread_mutex_lock(&connections->lock);
        bool wanted = connections->idle.length < IDLE_MAX;
        if (wanted)
                g_queue_push_head(&connections->idle, connection);
        pthread_mutex_unlock(&connections->lock);

        if (!wanted)
                (void) virConnectClose(connection);
}
