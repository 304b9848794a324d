/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The bus method that returns the report on the fleet's last week. */

#include "dbus/operator/methods/report.h"

int method_get_report(BusCall *call) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        usec_t max_age_usec;

        int r = sd_bus_message_read(call->message, "t", &max_age_usec);
        if (r < 0)
                return r;

        _cleanup_record_ ShownReport *report =
                call->backend->callbacks.report(call->backend->userdata, max_age_usec);
        r = sd_bus_message_new_method_return(call->message, &reply);
        if (r >= 0)
                r = marshal_record(reply, report);
        return r < 0 ? r : sd_bus_send(NULL, reply, NULL);
}
