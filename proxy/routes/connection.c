/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Opens a client's connection without dialling any host, and answers for the fleet as one host would. */

#include "proxy/routes/connection.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "proxy/agent/directory.h"
#include "proxy/hosts/dial.h"
#include "proxy/hosts/suspects.h"
#include "proxy/rpc/payload.h"
#include "proxy/session/fanout.h"

#define AUTH_NONE 0

static int get_own_host(DirectoryHost **ret, Error *error) {
        _cleanup_list_ GPtrArray *hosts = NULL;

        int r = directory_hosts(&hosts, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const DirectoryHost, host, hosts)
                if (host->local) {
                        *ret = record_ref(host);
                        return 0;
                }
        return error_set(error, -ENOENT, "larsd doesn't list this host.");
}

int own_host(char **ret, Error *error) {
        _cleanup_record_ DirectoryHost *host = NULL;

        int r = get_own_host(&host, error);
        if (r >= 0)
                *ret = xstrdup(host->name);
        return r;
}

/* The proxy's own host if its libvirt answers, and else the first that does. */
static int any_host(ProxySession *session, char **ret, Error *error) {
        _cleanup_list_ GPtrArray *hosts = NULL;
        _cleanup_free_ char *own = NULL;

        int r = own_host(&own, error);
        if (r < 0)
                return r;

        _cleanup_link_ HostLink *link = session_open_link(session, own);
        if ((!link || is_suspect(own)) && host_check(session, own, NULL) < 0 &&
            directory_hosts(&hosts, NULL) >= 0)
                LIST_FOREACH(const DirectoryHost, host, hosts)
                        if (!host->local && host_check(session, host->name, NULL) >= 0) {
                                *ret = xstrdup(host->name);
                                return 0;
                        }
        *ret = TAKE_PTR(own);
        return 0;
}

int current_host(ProxySession *session, char **ret, Error *error) {
        *ret = session_get(session, &session->current_host);
        return *ret ? 0 : own_host(ret, error);
}

void route_open(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        _cleanup_free_ char *asked = payload_read_optional_string(&reader);
        int flags = payload_read_int(&reader);
        _cleanup_record_ DirectoryHost *host = NULL;
        Error error;

        if (reader.failed) {
                call_fail_malformed(call);
                return;
        }
        if (call->session->opened) {
                call_fail(call, VIR_ERR_OPERATION_INVALID, "The connection is open already.");
                return;
        }
        if (get_own_host(&host, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

        _cleanup_free_ char *served = uri_without_host(host->uri), *wanted = uri_without_host(asked);
        if (!isempty(asked) && !streq(wanted, served)) {
                call_fail(call,
                          VIR_ERR_INVALID_ARG,
                          "larsd-proxy serves %s, not %s.",
                          strempty(served),
                          asked);
                return;
        }
        call->session->flags = flags;
        call->session->opened = true;
        call_succeed(call, NULL);
}

/* The client hangs up next. */
void route_close(ProxyCall *call) {
        call_succeed(call, NULL);
}

/* Whoever can open the socket is trusted. */
void route_auth_list(ProxyCall *call) {
        g_autoptr(GByteArray) methods = g_byte_array_new();

        payload_add_int(methods, 1);
        payload_add_int(methods, AUTH_NONE);
        call_succeed(call, methods);
}

void route_feature(ProxyCall *call) {
        switch (payload_first_int(call->message)) {
        case FEATURE_KEEPALIVE:
        case FEATURE_EVENT_CALLBACK:
        case FEATURE_TYPED_PARAM_STRING:
                call_succeed_with_int(call, true);
                break;
        case FEATURE_FD_PASSING:
        case FEATURE_CLOSE_CALLBACK:
                call_succeed_with_int(call, false);
                break;
        default:
                if (call->session->opened)
                        call_run_on_worker(call, route_any_host);
                else
                        call_succeed_with_int(call, false);
        }
}

void route_refuse(ProxyCall *call) {
        call_fail(call,
                  VIR_ERR_NO_SUPPORT,
                  "larsd-proxy doesn't pass %s on. Connect to the host itself for that.",
                  call->procedure->name);
}

void route_own_host(ProxyCall *call) {
        _cleanup_free_ char *host = NULL;
        Error error;

        if (own_host(&host, &error) < 0)
                call_fail_with(call, &error);
        else
                call_forward(call, host, NULL);
}

void route_any_host(ProxyCall *call) {
        _cleanup_free_ char *host = NULL;
        Error error;

        if (any_host(call->session, &host, &error) < 0)
                call_fail_with(call, &error);
        else
                call_forward(call, host, NULL);
}
