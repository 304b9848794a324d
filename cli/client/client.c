/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Calls the local agent with sd-bus, or another host's through it, and retries while it is too busy. */

#include "cli/client/client.h"

#include <errno.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "dbus/records/query.h"
#include "dbus/records/tuple.h"

/* A connection keeps its route in its description, after this. */
#define ROUTE_PREFIX "route:"

int client_open_route(const char *route, sd_bus **ret, Error *error) {
        _cleanup_free_ char *description = xasprintf(ROUTE_PREFIX "%s", route);

        int r = sd_bus_open_system_with_description(ret, description);
        if (r < 0)
                return error_set(
                        error, r, "Can't connect to the system bus: %s. Is D-Bus running?", strerror(-r));

        return 0;
}

int client_open(sd_bus **ret, Error *error) {
        return client_open_route("", ret, error);
}

const char *client_route(sd_bus *bus) {
        const char *description;

        if (sd_bus_get_description(bus, &description) < 0 || !g_str_has_prefix(description, ROUTE_PREFIX))
                return "";
        return description + strlen(ROUTE_PREFIX);
}

const char *client_place(sd_bus *bus) {
        return client_is_remote(bus) ? route_destination(client_route(bus)) : "this host";
}

const char *client_subject(sd_bus *bus) {
        return client_is_remote(bus) ? client_place(bus) : "This host";
}

const char *client_host_option(sd_bus *bus) {
        _cleanup_free_ char *option = xasprintf(" --host %s", client_place(bus));

        return client_is_remote(bus) ? g_intern_string(option) : "";
}

int client_explain(int r, const sd_bus_error *cause, Error *error) {
        if (sd_bus_error_has_names(cause, SD_BUS_ERROR_SERVICE_UNKNOWN, SD_BUS_ERROR_NAME_HAS_NO_OWNER))
                return error_set(error, r, "larsd is not running. Start it with \"systemctl start larsd\".");
        if (sd_bus_error_has_names(cause, SD_BUS_ERROR_NO_REPLY, SD_BUS_ERROR_TIMEOUT))
                return error_set(error, r, "larsd didn't answer. See \"journalctl -u larsd\".");
        if (sd_bus_error_has_names(cause, SD_BUS_ERROR_UNKNOWN_OBJECT, BUS_ERROR_NOT_FOUND))
                r = -ENOENT;
        if (sd_bus_error_has_name(cause, BUS_ERROR_UNREACHABLE))
                r = -EHOSTDOWN;
        if (sd_bus_error_has_name(cause, BUS_ERROR_SILENT))
                r = -ETIMEDOUT;
        if (cause && cause->name)
                return error_set(error, r, "%s", cause->message ? cause->message : cause->name);
        return error_set(
                error, r, "Can't call larsd: %s.", r == -EINVAL ? "An argument is not UTF-8" : strerror(-r));
}

int client_check_reply(int r, Error *error) {
        if (r < 0)
                return error_set(error,
                                 r,
                                 "Can't read larsd's answer: %s. Are larsd and larsctl of one release?",
                                 strerror(-r));
        return 0;
}

usec_t client_retry_usec(unsigned n_retries) {
        usec_t limit_usec = 2 * USEC_PER_MSEC << MIN(n_retries, 8);

        return limit_usec / 2 + (usec_t) g_random_int_range(0, (int32_t) limit_usec);
}

/* A peer's own answer says only that it doesn't know the method. */
static int explain_failure(sd_bus *bus, int r, const sd_bus_error *cause, Error *error) {
        if (client_is_remote(bus) && sd_bus_error_has_name(cause, SD_BUS_ERROR_UNKNOWN_METHOD))
                return error_set(error,
                                 -EOPNOTSUPP,
                                 "The larsd of %s is too old to take this from another host. Upgrade it, or "
                                 "run the command there.",
                                 client_place(bus));
        return client_explain(r, cause, error);
}

static int call_with_retries(sd_bus *bus, sd_bus_message *call, sd_bus_message **ret_reply, Error *error) {
        for (unsigned n_retries = 0;; n_retries++) {
                _cleanup_(sd_bus_error_free) sd_bus_error cause = SD_BUS_ERROR_NULL;

                int r = sd_bus_call(bus, call, 0, &cause, ret_reply);
                if (r >= 0)
                        return 0;
                if (!sd_bus_error_has_name(&cause, SD_BUS_ERROR_LIMITS_EXCEEDED) ||
                    n_retries == CLIENT_RETRIES_MAX)
                        return explain_failure(bus, r, &cause, error);
                g_usleep(client_retry_usec(n_retries));
        }
}

int client_new_call(sd_bus *bus, const char *method, sd_bus_message **ret) {
        return sd_bus_message_new_method_call(bus, ret, BUS_NAME, BUS_PATH, BUS_INTERFACE, method);
}

/* Ends the writing of a message that is never sent, so that it can be read. */
static int open_for_reading(sd_bus_message *message) {
        int r = sd_bus_message_seal(message, 1, 0);

        return r < 0 ? r : sd_bus_message_rewind(message, true);
}

/* Gives the message for CallHost that has the other host make this call. */
static int wrap_call(sd_bus *bus, sd_bus_message *call, sd_bus_message **ret) {
        g_autoptr(GVariant) arguments = NULL;

        int r = open_for_reading(call);
        if (r >= 0)
                r = tuple_read(call, &arguments);
        if (r >= 0)
                r = client_new_call(bus, "CallHost", ret);
        if (r >= 0)
                r = sd_bus_message_append(*ret, "ss", client_route(bus), sd_bus_message_get_member(call));
        return r < 0 ? r : tuple_append_boxed(*ret, arguments);
}

/* Gives a message that reads like the other host's own reply. */
static int unwrap_reply(sd_bus *bus, sd_bus_message *reply, sd_bus_message **ret) {
        _cleanup_message_ sd_bus_message *message = NULL;
        g_autoptr(GVariant) results = NULL;

        int r = tuple_read_boxed(reply, &results);
        if (r >= 0)
                r = sd_bus_message_new(bus, &message, SD_BUS_MESSAGE_METHOD_RETURN);
        if (r >= 0)
                r = tuple_append(message, results);
        if (r >= 0)
                r = open_for_reading(message);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(message);
        return 0;
}

int client_send(sd_bus *bus, sd_bus_message *call, sd_bus_message **ret_reply, Error *error) {
        _cleanup_message_ sd_bus_message *wrapped = NULL, *reply = NULL;

        if (!client_is_remote(bus))
                return call_with_retries(bus, call, ret_reply, error);

        int r = wrap_call(bus, call, &wrapped);
        if (r < 0)
                return client_explain(r, NULL, error);

        r = call_with_retries(bus, wrapped, &reply, error);
        return r < 0 || !ret_reply ? r : client_check_reply(unwrap_reply(bus, reply, ret_reply), error);
}

int client_call(
        sd_bus *bus, const char *method, sd_bus_message **ret_reply, Error *error, const char *types, ...) {
        _cleanup_message_ sd_bus_message *call = NULL;
        va_list arguments;

        va_start(arguments, types);
        int r = client_new_call(bus, method, &call);
        if (r >= 0)
                r = sd_bus_message_appendv(call, types, arguments);
        va_end(arguments);
        return r < 0 ? client_explain(r, NULL, error) : client_send(bus, call, ret_reply, error);
}

/* Reads by AskHost, which every release answers. The reply is a list and the next page's cursor. */
static int ask_host(sd_bus *bus,
                    const char *method,
                    const char *subject,
                    uint64_t cursor,
                    uint32_t limit,
                    sd_bus_message **ret_reply,
                    Error *error) {
        _cleanup_message_ sd_bus_message *call = NULL;

        int r = client_new_call(bus, "AskHost", &call);
        if (r >= 0)
                r = sd_bus_message_append(call, "ss", client_route(bus), method);
        if (r >= 0)
                r = sd_bus_message_append(call,
                                          "a{sv}",
                                          3,
                                          "Subject",
                                          "s",
                                          strempty(subject),
                                          "Cursor",
                                          "t",
                                          cursor,
                                          "Limit",
                                          "u",
                                          limit);
        return r < 0 ? client_explain(r, NULL, error) : call_with_retries(bus, call, ret_reply, error);
}

static int ask_record(sd_bus *bus,
                      const char *method,
                      const char *subject,
                      const Schema *schema,
                      void *ret,
                      Error *error) {
        _cleanup_list_ GPtrArray *list = NULL;

        int r = client_list(bus, method, subject, schema, &list, error);
        if (r < 0)
                return r;
        if (!list)
                return client_check_reply(-EBADMSG, error);

        *(void **) ret = record_ref(list->pdata[0]);
        return 0;
}

/* Reads an object's properties. Another host gives them by `method`, for the last part of the path. */
static int get_all(sd_bus *bus,
                   const char *path,
                   const char *interface,
                   const char *method,
                   const Schema *schema,
                   void *ret,
                   Error *error) {
        _cleanup_message_ sd_bus_message *call = NULL, *reply = NULL;

        if (client_is_remote(bus))
                return ask_record(bus, method, strrchr(path, '/') + 1, schema, ret, error);

        int r = sd_bus_message_new_method_call(
                bus, &call, BUS_NAME, path, "org.freedesktop.DBus.Properties", "GetAll");
        if (r >= 0)
                r = sd_bus_message_append(call, "s", interface);
        if (r < 0)
                return client_explain(r, NULL, error);

        r = call_with_retries(bus, call, &reply, error);
        return r < 0 ? r : client_check_reply(unmarshal_record(reply, schema, ret), error);
}

int client_host(sd_bus *bus, ShownHost **ret, Error *error) {
        return get_all(bus, BUS_PATH, BUS_INTERFACE, "GetHost", &shown_host_schema, ret, error);
}

int client_move(sd_bus *bus, const char *path, ShownMove **ret, Error *error) {
        return get_all(bus, path, BUS_INTERFACE ".Move", "GetMove", &shown_move_schema, ret, error);
}

int client_job(sd_bus *bus, const char *path, ShownJob **ret, Error *error) {
        return get_all(bus, path, BUS_INTERFACE ".Job", "GetJob", &shown_job_schema, ret, error);
}

int client_vm(sd_bus *bus, const char *name, ShownVm **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;

        if (client_is_remote(bus))
                return ask_record(bus, "GetVM", name, &shown_vm_schema, ret, error);

        int r = client_call(bus, "GetVM", &reply, error, "s", name);
        return r < 0 ? r : client_check_reply(unmarshal_record(reply, &shown_vm_schema, ret), error);
}

int client_list(sd_bus *bus,
                const char *method,
                const char *argument,
                const Schema *schema,
                GPtrArray **ret,
                Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        _cleanup_list_ GPtrArray *list = NULL;

        int r = client_is_remote(bus)
                        ? ask_host(bus, method, argument, 0, 0, &reply, error)
                        : client_call(bus, method, &reply, error, argument ? "s" : "", argument);
        if (r >= 0)
                r = client_check_reply(unmarshal_list(reply, schema, &list), error);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(list);
        return 0;
}

int client_history(sd_bus *bus,
                   const char *method,
                   const char *argument,
                   const Schema *schema,
                   uint64_t limit,
                   GPtrArray **ret,
                   Error *error) {
        _cleanup_list_ GPtrArray *list = NULL;
        uint64_t cursor = 0;

        if (limit == 0)
                limit = UINT64_MAX;
        do {
                _cleanup_message_ sd_bus_message *reply = NULL;
                uint32_t count = MIN(limit - list_length(list), HISTORY_PAGE_MAX);

                int r = client_is_remote(bus) ? ask_host(bus, method, argument, cursor, count, &reply, error)
                        : argument ? client_call(bus, method, &reply, error, "stu", argument, cursor, count)
                                   : client_call(bus, method, &reply, error, "tu", cursor, count);
                if (r >= 0)
                        r = client_check_reply(unmarshal_list(reply, schema, &list), error);
                if (r >= 0)
                        r = client_check_reply(sd_bus_message_read(reply, "t", &cursor), error);
                if (r < 0)
                        return r;
        } while (cursor != 0 && list_length(list) < limit);

        *ret = TAKE_PTR(list);
        return 0;
}
