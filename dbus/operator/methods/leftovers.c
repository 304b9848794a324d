/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bus methods that list, check and remove the files that VMs have left behind. */

#include "dbus/operator/methods/leftovers.h"

#include "base/alloc.h"
#include "dbus/operator/view/show.h"
#include "dbus/records/shown-leftover.h"
#include "policy/move/leftovers.h"

static ShownLeftover *show_leftover(const Agent *agent, const Leftover *leftover) {
        ShownLeftover *shown = record_new(&shown_leftover_schema);

        *shown = (ShownLeftover){
                .path = xstrdup(isempty(leftover->path) ? leftover->name : leftover->path),
                .kind = xstrdup(name_of(&leftover_kind_names, (int) leftover->kind)),
                .vm_id = xstrdup(leftover->vm_id),
                .vm_name = xstrdup(leftover->vm_name),
                .peer = xstrdup(leftover->peer),
                .left_usec = leftover->left_usec,
                .bytes = leftover->bytes,
                .state = xstrdup(name_of(&leftover_state_names, (int) leftover->state)),
                .detail = xstrdup(leftover->detail),
                .pending = leftovers_are_pending(agent),
        };
        return shown;
}

HostReply *query_list_leftovers(const BusBackend *backend, _unused_ const char *subject) {
        _cleanup_list_ GPtrArray *list = NULL;

        /* A fetched file that was in use at the last check may no longer be. */
        LIST_FOREACH(const Leftover, leftover, leftovers_list(backend->agent))
                if (leftover_is_listed(leftover) ||
                    (leftover->kind == LEFTOVER_MEDIUM && leftovers_are_pending(backend->agent)))
                        list_append(&list,
                                    show_for_operators(backend, show_leftover(backend->agent, leftover)));
        return host_reply_new(list, 0);
}

HostReply *query_check_leftovers(const BusBackend *backend, _unused_ const char *subject) {
        return bus_query_submit(backend, REQUEST_CHECK_LEFTOVERS);
}

int method_remove_leftovers(BusCall *call) {
        const char *vm;

        int r = sd_bus_message_read(call->message, "s", &vm);
        if (r < 0)
                return r;
        return bus_call_submit(
                call, (Event){ .request = REQUEST_REMOVE_LEFTOVERS, .name = isempty(vm) ? NULL : vm });
}
