/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that list the VMs that are shut off or saved, and start one. */

#include "dbus/operator/methods/start.h"

#include "base/alloc.h"
#include "dbus/records/shown-dormant.h"

HostReply *query_list_dormant_vms(const BusBackend *backend, _unused_ const char *subject) {
        _cleanup_list_ GPtrArray *list = NULL;

        LIST_FOREACH(const DormantVm, dormant, backend->agent->dormant) {
                /* The two lists are reported apart, so a VM that has just started may be in both. */
                if (agent_vm(backend->agent, dormant->vm_id))
                        continue;

                ShownDormantVm *shown = record_new(&shown_dormant_vm_schema);
                *shown = (ShownDormantVm){ .id = xstrdup(dormant->vm_id),
                                           .name = xstrdup(dormant->name),
                                           .state = xstrdup(dormant->saved ? STATE_SAVED : STATE_SHUT_OFF),
                                           .vcpus = dormant->size.vcpus,
                                           .memory_bytes = dormant->size.memory_bytes,
                                           .autostart = dormant->autostart,
                                           .manager = xstrdup(dormant->manager) };
                list_append(&list, shown);
        }
        return host_reply_new(list, 0);
}

int method_start_vm(BusCall *call) {
        const char *vm, *host;
        int dry_run;

        int r = sd_bus_message_read(call->message, "ssb", &vm, &host, &dry_run);
        if (r < 0)
                return r;

        return bus_call_submit_job(
                call,
                (Event){ .request = REQUEST_START,
                         .name = vm,
                         .peer = isempty(host) ? NULL : backend_peer_name(call->backend, host),
                         .options = &(RequestOptions){ .dry_run = dry_run } });
}
