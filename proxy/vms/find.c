/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Joins what the agent says of a VM with what libvirt has said. */

#include "proxy/vms/find.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "proxy/hosts/threads.h"
#include "proxy/rpc/procedures.h"
#include "proxy/session/fanout.h"
#include "proxy/vms/cache.h"

#define MOVE_POLL_USEC (100 * USEC_PER_MSEC)

int vm_locate(const char *name, const char *uuid, DirectoryVm **ret, Error *error) {
        _cleanup_cached_vm_ CachedVm cached = vm_cache_get(name, uuid);
        DirectoryVm *vm = NULL;

        int r = directory_locate(name, uuid, cached.host, &vm, error);
        if (r == -ENOENT && cached.just_seen) {
                *ret = record_from(
                        &directory_vm_schema,
                        &(DirectoryVm){ (char *) name, (char *) uuid, cached.host, .active = true });
                return 0;
        }
        if (r == -ENOENT || (r >= 0 && vm->moving_to))
                vm_cache_forget(name, uuid);
        else if (r >= 0)
                vm_cache_confirm(vm->uuid, vm->host);
        if (r >= 0)
                *ret = vm;
        return r;
}

int vm_await_rest(ProxySession *session,
                  const char *name,
                  const char *uuid,
                  usec_t patience_usec,
                  DirectoryVm **ret,
                  Error *error) {
        for (usec_t end_usec = monotonic_usec() + patience_usec;; g_usleep(MOVE_POLL_USEC)) {
                _cleanup_record_ DirectoryVm *vm = NULL;

                int r = vm_locate(name, uuid, &vm, error);
                if (r < 0)
                        return r;
                if (vm->moving_to && monotonic_usec() < end_usec && !session->closed)
                        continue;

                *ret = record_ref(vm);
                if (!vm->moving_to)
                        return 0;
                return error_set(
                        error,
                        -EBUSY,
                        "larsd is moving %s to %s, so nothing was done. Try again when the move has "
                        "ended, or end it with \"larsctl cancel\".",
                        vm->name,
                        vm->moving_to);
        }
}

void found_vm_done(FoundVm *vm) {
        domain_handle_done(&vm->handle);
        record_unref(TAKE_PTR(vm->place));
}

DomainHandle vm_handle_of(const DirectoryVm *vm) {
        DomainHandle handle = { xstrdup(strempty(vm->name)), .id = vm->active ? 0 : -1 };

        (void) uuid_parse(vm->uuid, &handle.uuid);
        vm_cache_set_id(&handle);
        return handle;
}

static RpcMessage *lookup_call_new(const char *name, const char *uuid) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();
        UuidText parsed = { "" };

        if (uuid && uuid_parse(uuid, &parsed))
                payload_add_uuid(arguments, &parsed);
        else
                payload_add_string(arguments, name);

        return rpc_call_new(RPC_PROGRAM_REMOTE,
                            uuid ? PROC_DOMAIN_LOOKUP_BY_UUID : PROC_DOMAIN_LOOKUP_BY_NAME,
                            arguments);
}

bool vm_is_on_host(ProxySession *session, const char *host, const char *name) {
        _cleanup_rpc_ RpcMessage *call = lookup_call_new(name, NULL);
        _cleanup_rpc_ RpcMessage *reply = host_ask(session, host, call);

        return rpc_succeeded(reply);
}

/* For a VM that no agent knows. Returns -ENOENT unless it was made on a host while the agent there was away.
 */
static int ask_unwatched_hosts(ProxySession *session, const char *name, const char *uuid, Error *error) {
        _cleanup_rpc_ RpcMessage *call = lookup_call_new(name, uuid);
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);

        fanout_ask_unwatched(fanout, call);
        LIST_FOREACH(const HostAnswer, answer, fanout_wait(fanout))
                if (rpc_succeeded(answer->reply))
                        return error_set(error,
                                         -EHOSTDOWN,
                                         "The VM \"%s\" is on %s, whose larsd is down or can't be reached.",
                                         uuid ? uuid : name,
                                         answer->host);
        return -ENOENT;
}

/* Returns -ESTALE if the host hasn't got what the agent says. */
static int
try_look_up(ProxySession *session, const char *name, const char *uuid, FoundVm *ret, Error *error) {
        _cleanup_record_ DirectoryVm *place = NULL;

        int r = vm_locate(name, uuid, &place, error);
        if (r < 0)
                return r == -ENOENT ? ask_unwatched_hosts(session, name, uuid, error) : r;
        if (place->moving_to) {
                ret->handle = vm_handle_of(place);
                ret->place = TAKE_PTR(place);
                return 0;
        }

        _cleanup_rpc_ RpcMessage *call = lookup_call_new(name, uuid);
        _cleanup_rpc_ RpcMessage *reply = host_ask(session, place->host, call);
        if (rpc_error_code(reply) == VIR_ERR_NO_DOMAIN) {
                vm_cache_forget(name, uuid);
                return -ESTALE;
        }
        if (!rpc_succeeded(reply)) {
                r = reply_to_error(reply, error);
                return error_set(error,
                                 r,
                                 "%s is on %s. %s",
                                 place->name ? place->name : uuid,
                                 place->host,
                                 error->message);
        }

        _cleanup_rpc_ RpcMessage *adopted = vm_adopt_reply(reply, place->host);
        PayloadReader reader = payload_reader(adopted);
        ret->handle = payload_read_domain(&reader);
        ret->place = TAKE_PTR(place);
        return 0;
}

int vm_look_up(ProxySession *session, const char *name, const char *uuid, FoundVm *ret, Error *error) {
        for (usec_t end_usec = monotonic_usec() + AGENT_LAG_USEC;; g_usleep(RETRY_USEC)) {
                int r = try_look_up(session, name, uuid, ret, error);

                if (r != -ESTALE)
                        return r;
                if (monotonic_usec() >= end_usec)
                        return error_set(error, -ENOENT, "No host has the VM %s.", uuid ? uuid : name);
        }
}

RpcMessage *vm_adopt_reply(const RpcMessage *reply, const char *host) {
        PayloadReader reader = payload_reader(reply);
        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);

        if (reader.failed)
                return rpc_message_ref(reply);

        g_autoptr(GByteArray) payload = g_byte_array_new();
        vm_cache_note(&handle, host);
        vm_cache_set_id(&handle);
        payload_add_domain(payload, &handle);
        payload_add_rest(payload, &reader);
        return rpc_message_new(reply->header, payload);
}
