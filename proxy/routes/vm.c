/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Sends a call to the host that has its VM now. A call that only reads goes straight to where the VM was
 * last, and the agent is asked afterwards if the reply looks like that of a VM that has left. A change waits
 * for the agent's word first. */

#include "proxy/routes/vm.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "proxy/hosts/suspects.h"
#include "proxy/hosts/threads.h"
#include "proxy/routes/connection.h"
#include "proxy/session/fanout.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/census.h"
#include "proxy/vms/find.h"

/* "virsh list" asks each VM for its state in turn, so that call doesn't sit out a long move. */
#define STATE_PATIENCE_USEC (2 * USEC_PER_SEC)
/* A VM that has got away this often is given up. */
#define SENDS_MAX 5

/* Returns false if the call doesn't start with a VM. */
static bool read_uuid(const ProxyCall *call, UuidText *ret) {
        PayloadReader reader = payload_reader(call->message);

        if (call->procedure->flags & TAKES_SNAPSHOT)
                payload_skip_string(&reader);

        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);
        *ret = handle.uuid;
        return !reader.failed;
}

void call_fail_to_find(ProxyCall *call, int r, const char *name, const char *uuid, const Error *error) {
        if (r != -ENOENT)
                call_fail_with(call, error);
        else /* Some tools know this error by its text. */
                call_fail(call,
                          VIR_ERR_NO_DOMAIN,
                          "Domain not found: no domain with matching %s '%s'",
                          uuid ? "uuid" : "name",
                          uuid ? uuid : strempty(name));
}

/* --- Replies --- */

/* Returns whether this is what a host would say of a VM that is leaving it, or has left. */
static bool may_have_left(const RpcMessage *reply) {
        int code = rpc_error_code(reply);

        if (code != VIR_ERR_OK)
                return code == VIR_ERR_NO_DOMAIN || code == VIR_ERR_OPERATION_INVALID;
        if (rpc_is(reply, PROC_DOMAIN_GET_STATE) || rpc_is(reply, PROC_DOMAIN_GET_INFO))
                return payload_first_int(reply) != VIR_DOMAIN_RUNNING;
        return rpc_is(reply, PROC_DOMAIN_IS_ACTIVE) && !payload_first_int(reply);
}

static void answer_state(ProxyCall *call, int state, int reason) {
        g_autoptr(GByteArray) payload = g_byte_array_new();

        payload_add_int(payload, state);
        payload_add_int(payload, reason);
        call_succeed(call, payload);
}

/* "virsh list" leaves out a VM whose state it can't get. */
static void answer_for_silent_host(ProxyCall *call, const Error *error) {
        if (rpc_is(call->message, PROC_DOMAIN_GET_STATE))
                answer_state(call, VIR_DOMAIN_NOSTATE, VIR_DOMAIN_NOSTATE_UNKNOWN);
        else
                call_fail_with(call, error);
}

static void deliver(ProxyCall *call, const RpcMessage *reply) {
        Error error;

        if (reply->unanswered) {
                (void) reply_to_error(reply, &error);
                answer_for_silent_host(call, &error);
        } else if (call->procedure->flags & GIVES_DOMAIN && rpc_succeeded(reply)) {
                _cleanup_rpc_ RpcMessage *adopted = vm_adopt_reply(reply, call->host);

                call_finish(call, adopted);
        } else
                call_finish(call, reply);
}

static bool is_at_rest_there(const ProxyCall *call) {
        UuidText uuid;

        (void) read_uuid(call, &uuid);
        _cleanup_cached_vm_ CachedVm cached = vm_cache_get(NULL, uuid.text);
        return cached.at_rest && streq(cached.host, call->host);
}

static void on_reply(void *userdata, const RpcMessage *reply) {
        ProxyCall *call = userdata;

        bool is_final = call->procedure->route == ROUTE_VM_JOB && rpc_error_code(reply) != VIR_ERR_NO_DOMAIN;

        if (is_final || !may_have_left(reply) || call->n_sent >= SENDS_MAX ||
            (rpc_succeeded(reply) && is_at_rest_there(call))) {
                deliver(call, reply);
                return;
        }

        /* Such a call has changed nothing, so it can be sent again. */
        rpc_message_unref(call->doubtful_reply);
        call->doubtful_reply = rpc_message_ref(reply);
        call_run_on_worker(call, route_vm);
}

/* --- Calls --- */

bool route_vm_at_once(ProxyCall *call) {
        UuidText uuid;

        if (!read_uuid(call, &uuid))
                return false;

        _cleanup_cached_vm_ CachedVm cached = vm_cache_get(NULL, uuid.text);
        if (!cached.host || (call->procedure->route != ROUTE_VM_READ && !cached.at_rest) ||
            is_suspect(cached.host))
                return false;

        _cleanup_link_ HostLink *link = session_open_link(call->session, cached.host);
        if (link)
                call_forward_on(call, link, on_reply);
        return link != NULL;
}

static void send_to(ProxyCall *call, const char *host) {
        _cleanup_link_ HostLink *link = NULL;
        Error error;

        if (call->host && !streq(call->host, host))
                session_note_vm_host(call->session, host);
        if (host_link(call->session, host, &link, &error) < 0)
                answer_for_silent_host(call, &error);
        else
                call_forward_on(call, link, on_reply);
}

static bool asks_for_state(const ProxyCall *call) {
        return rpc_is(call->message, PROC_DOMAIN_GET_STATE) || rpc_is(call->message, PROC_DOMAIN_IS_ACTIVE);
}

static void answer_during_move(ProxyCall *call, const DirectoryVm *vm, const Error *error) {
        if (rpc_is(call->message, PROC_DOMAIN_IS_ACTIVE))
                call_succeed_with_int(call, vm->active);
        else if (!rpc_is(call->message, PROC_DOMAIN_GET_STATE))
                call_fail_with(call, error);
        else if (vm->active)
                answer_state(call, VIR_DOMAIN_PAUSED, VIR_DOMAIN_PAUSED_MIGRATION);
        else
                answer_state(call, VIR_DOMAIN_SHUTOFF, VIR_DOMAIN_SHUTOFF_UNKNOWN);
}

/* If the host that the agent names has just denied having the VM, the agent gets time to catch up. */
static int locate_for(const ProxyCall *call, const char *uuid, DirectoryVm **ret, Error *error) {
        bool denied = call->doubtful_reply && rpc_error_code(call->doubtful_reply) == VIR_ERR_NO_DOMAIN;

        if (denied)
                vm_cache_forget(NULL, uuid);
        for (usec_t end_usec = monotonic_usec() + AGENT_LAG_USEC;; g_usleep(RETRY_USEC)) {
                _cleanup_record_ DirectoryVm *vm = NULL;

                int r = vm_locate(NULL, uuid, &vm, error);
                if (r < 0)
                        return r;
                if (!denied || vm->moving_to || !streq(vm->host, call->host) ||
                    monotonic_usec() >= end_usec) {
                        *ret = TAKE_PTR(vm);
                        return 0;
                }
        }
}

static bool must_wait_for_move(const ProxyCall *call) {
        ProcedureRoute route = call->procedure->route;

        return call->doubtful_reply ||
               (route != ROUTE_VM_READ && route != ROUTE_VM_JOB && !(call->procedure->flags & ENDS_MOVE));
}

void route_vm(ProxyCall *call) {
        _cleanup_record_ DirectoryVm *vm = NULL;
        UuidText uuid;
        Error error;

        if (!read_uuid(call, &uuid)) {
                call_fail_malformed(call);
                return;
        }

        /* Otherwise "virsh list" would have the whole fleet searched for each VM of a silent host. */
        _cleanup_cached_vm_ CachedVm cached = vm_cache_get(NULL, uuid.text);
        if (cached.just_silent && rpc_is(call->message, PROC_DOMAIN_GET_STATE)) {
                answer_state(call, VIR_DOMAIN_NOSTATE, VIR_DOMAIN_NOSTATE_UNKNOWN);
                return;
        }

        int r = locate_for(call, uuid.text, &vm, &error);
        bool waits = r >= 0 && vm->moving_to && must_wait_for_move(call);
        if (waits) {
                record_unref(TAKE_PTR(vm));
                r = vm_await_rest(call->session,
                                  NULL,
                                  uuid.text,
                                  asks_for_state(call) ? STATE_PATIENCE_USEC : MOVE_PATIENCE_USEC,
                                  &vm,
                                  &error);
        }

        if (r == -EBUSY && vm)
                answer_during_move(call, vm, &error);
        else if (r == -EHOSTDOWN)
                answer_for_silent_host(call, &error);
        else if (r < 0)
                call_fail_to_find(call, r, NULL, uuid.text, &error);
        else if (call->doubtful_reply && !waits && streq(vm->host, call->host))
                deliver(call, call->doubtful_reply);
        else
                send_to(call, vm->host);
}

/* Networks and pools start with a name and a UUID as well. */
void route_unknown(ProxyCall *call) {
        _cleanup_record_ DirectoryVm *vm = NULL;
        UuidText uuid;

        if (read_uuid(call, &uuid) && vm_locate(NULL, uuid.text, &vm, NULL) != -ENOENT)
                route_vm(call);
        else
                route_own_host(call);
}

/* --- Lookups --- */

/* A client may have the id from an earlier run of the proxy. */
static int find_id(ProxySession *session, int32_t id, UuidText *ret, Error *error) {
        g_autoptr(GPtrArray) vms = NULL;

        if (vm_cache_find_id(id, ret))
                return 0;

        int r = census_list(session, VIR_CONNECT_LIST_DOMAINS_ACTIVE, &vms, error);
        return r < 0 ? r : vm_cache_find_id(id, ret) ? 0 : -ENOENT;
}

void route_vm_lookup(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        bool by_id = rpc_is(call->message, PROC_DOMAIN_LOOKUP_BY_ID);
        _cleanup_found_vm_ FoundVm vm = { 0 };
        _cleanup_free_ char *name = NULL;
        UuidText uuid = { "" };
        int32_t id = 0;
        Error error;

        if (by_id)
                id = payload_read_int(&reader);
        else if (rpc_is(call->message, PROC_DOMAIN_LOOKUP_BY_UUID))
                uuid = payload_read_uuid(&reader);
        else
                name = payload_read_string(&reader);
        if (reader.failed) {
                call_fail_malformed(call);
                return;
        }

        int r = by_id ? find_id(call->session, id, &uuid, &error) : 0;
        if (r >= 0)
                r = vm_look_up(call->session, name, name ? NULL : uuid.text, &vm, &error);
        if (by_id && (r == -ENOENT || (r >= 0 && vm.handle.id != id)))
                call_fail(call, VIR_ERR_NO_DOMAIN, "Domain not found: no domain with matching id %d", id);
        else if (r < 0)
                call_fail_to_find(call, r, name, name ? NULL : uuid.text, &error);
        else {
                g_autoptr(GByteArray) payload = g_byte_array_new();

                session_note_vm_host(call->session, vm.place->host);
                payload_add_domain(payload, &vm.handle);
                call_succeed(call, payload);
        }
}
