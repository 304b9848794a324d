/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that start or cancel a move, or settle one by hand. */

#include "dbus/operator/methods/move.h"

#include "base/alloc.h"
#include "dbus/operator/view/objects.h"
#include "dbus/operator/view/show.h"
#include "dbus/peer/aliases.h"

static int start_move(BusCall *call, Request request) {
        const BusBackend *backend = call->backend;
        Answer answer = { 0 };
        const char *vm, *host;

        int r = sd_bus_message_read(call->message, "ss", &vm, &host);
        if (r < 0)
                return r;

        const PeerStatus *status = peer_link_peer(backend->link, backend_peer_name(backend, host));
        if (status && !status->up) {
                _cleanup_free_ char *why = xasprintf("%s is down. %s",
                                                     alias_shown_name(backend->link, status->name),
                                                     strempty(status->error));

                return bus_error_set_text(call->error, BUS_ERROR_REFUSED, why);
        }

        Event event = { .request = request,
                        .name = vm,
                        .peer = isempty(host) ? NULL : backend_peer_name(backend, host) };
        r = backend_request(backend, event, &answer, call->error);
        if (r < 0)
                return r;

        _cleanup_free_ char *path = move_path(answer.move_id);
        return sd_bus_reply_method_return(call->message, "o", path);
}

int method_move_vm(BusCall *call) {
        return start_move(call, REQUEST_MOVE);
}

int method_try_move_vm(BusCall *call) {
        return start_move(call, REQUEST_TRIAL);
}

int method_resolve_move(BusCall *call) {
        const char *id, *choice;

        int r = sd_bus_message_read(call->message, "ss", &id, &choice);
        if (r < 0)
                return r;

        bool keep = g_ascii_strcasecmp(choice, "keep") == 0;
        if (!keep && g_ascii_strcasecmp(choice, "drop") != 0)
                return sd_bus_error_setf(
                        call->error, SD_BUS_ERROR_INVALID_ARGS, "\"%s\" is neither keep nor drop.", choice);

        Event event = { .request = keep ? REQUEST_KEEP : REQUEST_DROP, .id = bus_id_from_string(id) };
        if (event.id == 0)
                return sd_bus_error_setf(call->error,
                                         SD_BUS_ERROR_INVALID_ARGS,
                                         "\"%s\" is not the id of a move; \"larsctl status\" shows those.",
                                         id);
        return bus_call_submit(call, event);
}

int method_cancel_move(BusCall *call) {
        Event event = { .request = REQUEST_CANCEL };
        Answer answer = { 0 };

        int r = sd_bus_message_read(call->message, "s", &event.name);
        if (r >= 0)
                r = backend_request(call->backend, event, &answer, call->error);
        if (r < 0)
                return r;

        _cleanup_free_ char *path = move_path(answer.move_id);
        return sd_bus_reply_method_return(call->message, "o", path);
}
