/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus method that restarts the VMs of dead hosts. */

#include "dbus/operator/methods/recover.h"

#include "base/alloc.h"
#include "dbus/operator/access/audit.h"
#include "dbus/operator/view/host-names.h"

int method_recover_hosts(BusCall *call) {
        const char *hosts;
        int powered_off, dormant_too, dry_run;

        int r = sd_bus_message_read(call->message, "sbbb", &hosts, &powered_off, &dormant_too, &dry_run);
        if (r < 0)
                return r;

        _cleanup_free_ char *caller = audit_describe_caller(bus_callers_uid(call->callers, call->message),
                                                            call->backend->agent->name);
        _cleanup_free_ char *listed = host_names_as_listed(call->backend, hosts);
        RequestOptions options = {
                .dormant_too = dormant_too, .dry_run = dry_run, .powered_off = powered_off, .caller = caller
        };
        return bus_call_submit_job(
                call, (Event){ .request = REQUEST_RECOVER, .name = listed, .options = &options });
}
