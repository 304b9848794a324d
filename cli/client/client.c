/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Calls the local agent with sd-bus, and retries while it is too busy. */

#include "cli/client/client.h"

#include <errno.h>
#include <stdarg.h>

int client_open(sd_bus **ret, Error *error) {
        int r = sd_bus_open_system(ret);
        if (r < 0)
                return error_set(
                        error, r, "Can't connect to the system bus: %s. Is D-Bus running?", strerror(-r));

        return 0;
}

int client_explain(int r, const sd_bus_error *cause, Error *error) {
        if (sd_bus_error_has_names(cause, SD_BUS_ERROR_SERVICE_UNKNOWN, SD_BUS_ERROR_NAME_HAS_NO_OWNER))
                return error_set(error, r, "larsd is not running. Start it with \"systemctl start larsd\".");
        if (sd_bus_error_has_names(cause, SD_BUS_ERROR_NO_REPLY, SD_BUS_ERROR_TIMEOUT))
                return error_set(error, r, "larsd didn't answer. See \"journalctl -u larsd\".");
        if (sd_bus_error_has_names(cause, SD_BUS_ERROR_UNKNOWN_OBJECT, BUS_ERROR_NOT_FOUND))
                r = -ENOENT;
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

static int call_with_retries(sd_bus *bus,
                             const char *path,
                             const char *interface,
                             const char *method,
                             sd_bus_message **ret_reply,
                             Error *error,
                             const char *types,
                             va_list arguments) {
        for (unsigned n_retries = 0;; n_retries++) {
                _cleanup_(sd_bus_error_free) sd_bus_error cause = SD_BUS_ERROR_NULL;
                va_list copy;

                va_copy(copy, arguments);
                int r = sd_bus_call_methodv(
                        bus, BUS_NAME, path, interface, method, &cause, ret_reply, types, copy);
                va_end(copy);
                if (r >= 0)
                        return 0;
                if (!sd_bus_error_has_name(&cause, SD_BUS_ERROR_LIMITS_EXCEEDED) ||
                    n_retries == CLIENT_RETRIES_MAX)
                        return client_explain(r, &cause, error);
                g_usleep(client_retry_usec(n_retries));
        }
}

int client_call(
        sd_bus *bus, const char *method, sd_bus_message **ret_reply, Error *error, const char *types, ...) {
        va_list arguments;

        va_start(arguments, types);
        int r = call_with_retries(bus, BUS_PATH, BUS_INTERFACE, method, ret_reply, error, types, arguments);
        va_end(arguments);
        return r;
}

/* The last argument is the interface. */
static int call_get_all(sd_bus *bus, const char *path, sd_bus_message **ret_reply, Error *error, ...) {
        va_list arguments;

        va_start(arguments, error);
        int r = call_with_retries(
                bus, path, "org.freedesktop.DBus.Properties", "GetAll", ret_reply, error, "s", arguments);
        va_end(arguments);
        return r;
}

static int get_all(sd_bus *bus,
                   const char *path,
                   const char *interface,
                   const Schema *schema,
                   void *ret,
                   Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;

        int r = call_get_all(bus, path, &reply, error, interface);
        return r < 0 ? r : client_check_reply(unmarshal_record(reply, schema, ret), error);
}

int client_host(sd_bus *bus, ShownHost **ret, Error *error) {
        return get_all(bus, BUS_PATH, BUS_INTERFACE, &shown_host_schema, ret, error);
}

int client_move(sd_bus *bus, const char *path, ShownMove **ret, Error *error) {
        return get_all(bus, path, BUS_INTERFACE ".Move", &shown_move_schema, ret, error);
}

int client_job(sd_bus *bus, const char *path, ShownJob **ret, Error *error) {
        return get_all(bus, path, BUS_INTERFACE ".Job", &shown_job_schema, ret, error);
}

int client_vm(sd_bus *bus, const char *name, ShownVm **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;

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

        int r = client_call(bus, method, &reply, error, argument ? "s" : "", argument);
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

                int r = argument ? client_call(bus, method, &reply, error, "stu", argument, cursor, count)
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
