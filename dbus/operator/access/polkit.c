/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The calls to polkit's CheckAuthorization(), and the errors for callers whom it doesn't allow. */

#include "dbus/operator/access/polkit.h"

#include <errno.h>
#include <glib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "dbus/records/marshal.h"

/* The most calls that wait for polkit. Root's calls don't come here, so nobody can crowd root out. */
#define POLKIT_CALLS_MAX 32

/* Time to type a password. */
#define POLKIT_TIMEOUT_USEC (2 * USEC_PER_MINUTE)
#define POLKIT_ALLOW_INTERACTION 1U

struct PolkitClient {
        sd_bus_message_handler_t proceed;
        void *userdata;
        GPtrArray *waiting; /* Authorization */
};

/* One call that waits for polkit's answer. */
typedef struct Authorization {
        PolkitClient *client;
        sd_bus_message *call;
        const char *action;
        bool report_only; /* the call asks what polkit would say, and does nothing */
        sd_bus_slot *slot;
} Authorization;

static void authorization_free(Authorization *authorization) {
        g_ptr_array_remove_fast(authorization->client->waiting, authorization);
        sd_bus_slot_unref(authorization->slot);
        sd_bus_message_unref(authorization->call);
        free(authorization);
}

void polkit_client_cancel(PolkitClient *client) {
        while (client->waiting->len > 0)
                authorization_free(client->waiting->pdata[0]);
}

static int grant(Authorization *authorization) {
        _cleanup_(sd_bus_error_free) sd_bus_error error = SD_BUS_ERROR_NULL;
        const PolkitClient *client = authorization->client;

        int r = client->proceed(authorization->call, client->userdata, &error);
        if (r < 0)
                (void) sd_bus_reply_method_errno(authorization->call, r, &error);
        authorization_free(authorization);
        return 0;
}

static int deny(Authorization *authorization, const char *name, const char *cause) {
        (void) sd_bus_reply_method_errorf(
                authorization->call,
                name,
                "Access denied: %s. Run this as root, or have polkit allow you %s.",
                cause,
                authorization->action);
        authorization_free(authorization);
        return 0;
}

static int report(Authorization *authorization, const char *answer) {
        (void) sd_bus_reply_method_return(authorization->call, "s", answer);
        authorization_free(authorization);
        return 0;
}

static int on_polkit_answer(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        Authorization *authorization = userdata;
        int authorized = false, challenge = false;
        bool answered = !sd_bus_message_is_method_error(reply, NULL) &&
                        sd_bus_message_enter_container(reply, 'r', "bba{ss}") > 0 &&
                        sd_bus_message_read(reply, "bb", &authorized, &challenge) > 0;

        if (answered && authorized)
                return authorization->report_only ? report(authorization, "yes") : grant(authorization);
        if (authorization->report_only)
                return report(authorization, challenge ? "challenge" : "no");
        if (challenge)
                return deny(authorization,
                            SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED,
                            "this needs a password");
        return deny(authorization,
                    SD_BUS_ERROR_ACCESS_DENIED,
                    answered ? "polkit refused" : "polkit is not available");
}

static int ask_polkit(Authorization *authorization) {
        _cleanup_message_ sd_bus_message *request = NULL;
        sd_bus *connection = sd_bus_message_get_bus(authorization->call);
        bool interactive = !authorization->report_only &&
                           sd_bus_message_get_allow_interactive_authorization(authorization->call) > 0;

        if (authorization->client->waiting->len > POLKIT_CALLS_MAX)
                return -EBUSY;

        int r = sd_bus_message_new_method_call(connection,
                                               &request,
                                               "org.freedesktop.PolicyKit1",
                                               "/org/freedesktop/PolicyKit1/Authority",
                                               "org.freedesktop.PolicyKit1.Authority",
                                               "CheckAuthorization");
        if (r >= 0)
                r = sd_bus_message_append(request,
                                          "(sa{sv})sa{ss}us",
                                          "system-bus-name",
                                          1,
                                          "name",
                                          "s",
                                          sd_bus_message_get_sender(authorization->call),
                                          authorization->action,
                                          0,
                                          interactive ? POLKIT_ALLOW_INTERACTION : 0,
                                          "");
        if (r < 0)
                return r;

        return sd_bus_call_async(connection,
                                 &authorization->slot,
                                 request,
                                 on_polkit_answer,
                                 authorization,
                                 POLKIT_TIMEOUT_USEC);
}

static void begin(PolkitClient *client, sd_bus_message *call, const char *action, bool report_only) {
        Authorization *authorization = new0(Authorization, 1);

        *authorization = (Authorization){ client, sd_bus_message_ref(call), action, report_only };
        g_ptr_array_add(client->waiting, authorization);
        if (ask_polkit(authorization) < 0)
                deny(authorization, SD_BUS_ERROR_LIMITS_EXCEEDED, "too many calls are waiting for polkit");
}

void polkit_client_check(PolkitClient *client, sd_bus_message *call, const char *action) {
        begin(client, call, action, false);
}

void polkit_client_report(PolkitClient *client, sd_bus_message *call, const char *action) {
        begin(client, call, action, true);
}

PolkitClient *polkit_client_new(sd_bus_message_handler_t proceed, void *userdata) {
        PolkitClient *client = new0(PolkitClient, 1);

        *client = (PolkitClient){ proceed, userdata, g_ptr_array_new() };
        return client;
}

void polkit_client_free(PolkitClient *client) {
        polkit_client_cancel(client);
        g_ptr_array_unref(client->waiting);
        free(client);
}
