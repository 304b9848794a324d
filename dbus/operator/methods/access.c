/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* CheckAccess, by which a user interface learns which of its buttons would work. */

#include "dbus/operator/methods/access.h"

#include "base/alloc.h"
#include "dbus/operator/methods/table.h"

/* Returns the full name of the polkit action with that short name, or NULL if no method needs it. */
static const char *find_action(const char *short_name) {
        for (const BusMethod *method = bus_methods; method->name; method++)
                if (method->action && streq(method->action + strlen(BUS_NAME "."), short_name))
                        return method->action;
        return NULL;
}

int method_check_access(BusCall *call) {
        const char *short_name;

        int r = sd_bus_message_read(call->message, "s", &short_name);
        if (r < 0)
                return r;

        const char *action = find_action(short_name);
        if (!action)
                return sd_bus_error_setf(
                        call->error,
                        SD_BUS_ERROR_INVALID_ARGS,
                        "larsd has no polkit action \"%s\"; give a short name, such as move.",
                        short_name);
        if (bus_callers_uid(call->callers, call->message) == 0)
                return sd_bus_reply_method_return(call->message, "s", "yes");

        polkit_client_report(call->polkit, call->message, action);
        return 0;
}
