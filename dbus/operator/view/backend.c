/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus's requests to the daemon, and the daemon's answers from the store. */

#include "dbus/operator/view/backend.h"

#include <errno.h>

#include "base/alloc.h"
#include "dbus/operator/view/host-names.h"
#include "dbus/peer/aliases.h"
#include "dbus/records/marshal.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "policy/reasons/drain.h"

struct HistoryReply {
        HistoryHandler handler; /* NULL once cancelled */
        void *userdata;
};

HistoryReply *history_reply_new(HistoryHandler handler, void *userdata) {
        HistoryReply *reply = new0(HistoryReply, 1);

        *reply = (HistoryReply){ handler, userdata };
        return reply;
}

void history_reply_cancel(HistoryReply *reply) {
        reply->handler = NULL;
}

void history_reply_finish(HistoryReply *reply,
                          const GPtrArray *records,
                          uint64_t next_cursor,
                          const char *failure) {
        if (reply->handler)
                reply->handler(reply->userdata, records, next_cursor, failure);
        free(reply);
}

int backend_request(const BusBackend *backend, Event event, Answer *answer, sd_bus_error *error) {
        event.kind = EVENT_REQUEST;
        int r = backend->callbacks.request(backend->userdata, &event, answer);
        if (r >= 0)
                return 0;

        _cleanup_free_ char *message = host_names_show_text(backend, answer->error.message);
        if (r == -EINVAL)
                return bus_error_set_text(error, SD_BUS_ERROR_INVALID_ARGS, message);
        return bus_error_set_text(error, r == -ENOENT ? BUS_ERROR_NOT_FOUND : BUS_ERROR_REFUSED, message);
}

Decision *backend_decision(const BusBackend *backend) {
        ViewCache *cache = backend->cache;

        if (cache->revision != consolidate_revision(backend->agent)) {
                record_unref(cache->decision);
                cache->revision = consolidate_revision(backend->agent);
                cache->decision = consolidate_describe(backend->agent);
        }
        return record_copy(cache->decision);
}

const Drain *backend_drain(const BusBackend *backend) {
        ViewCache *cache = backend->cache;
        const Agent *agent = backend->agent;

        if (!agent->status.maintenance)
                return NULL;
        if (!cache->drain || cache->drain_usec != agent->now_usec ||
            cache->drain->id != drain_stored(agent)->id) {
                record_unref(cache->drain);
                cache->drain = drain_describe(agent, agent->now_usec);
                cache->drain_usec = agent->now_usec;
        }
        return cache->drain;
}

const char *backend_peer_name(const BusBackend *backend, const char *peer) {
        return alias_listed_name(backend->link, peer);
}
