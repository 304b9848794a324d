/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Creates a VM where the agent says, and keeps its name single in the fleet. */

#include "proxy/routes/create.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "base/log.h"
#include "proxy/agent/booking.h"
#include "proxy/routes/vm.h"
#include "proxy/session/fanout.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/find.h"
#include "proxy/vms/identity.h"
#include "proxy/vms/name-lock.h"

static void log_creation(const ProxyCall *call, const char *name, const char *host, bool defines) {
        g_autofree char *shown = g_strescape(name, NULL);

        log_info("%s \"%s\" on %s for %s.",
                 defines ? "Defined" : "Created",
                 shown,
                 host,
                 call->session->client);
}

static void create(ProxyCall *call, const char *xml, const VmIdentity *identity) {
        _cleanup_name_lock_ _unused_ NameLock *lock = name_lock_take(identity->name, identity->uuid);
        _cleanup_(booking_done) NewVmBooking booking = { 0 };
        bool defines = !rpc_is(call->message, PROC_DOMAIN_CREATE_XML);
        ProxySession *session = call->session;
        _cleanup_free_ char *holder = NULL;
        Error error;

        /* virt-clone looks a VM up, defines its clone, and only then copies the disks, on the original's
         * host. */
        _cleanup_free_ char *disks_host = defines ? session_get(session, &session->current_host) : NULL;

        int r = vm_find_holder(session, identity, &holder, &error);
        if (r == -ENOENT)
                r = booking_make(xml, defines, disks_host, &booking, &error);
        if (r < 0) {
                error_format(&error,
                             "%s was not %s. %s",
                             identity->name,
                             defines ? "defined" : "created",
                             error.message);
                call_fail_with(call, &error);
                return;
        }

        const char *host = holder ? holder : booking.host;
        _cleanup_rpc_ RpcMessage *reply = host_command(session, host, call->message);
        if (!rpc_succeeded(reply)) {
                /* Clients that ask for one name share its room. Until the winner's VM has started, that room
                 * is all that sends the next client to the same host. */
                if (!holder && !reply->unanswered && !vm_is_on_host(session, host, identity->name))
                        booking_cancel(&booking);
                call_finish(call, reply);
                return;
        }

        session_note_vm_host(session, host);
        if (!holder) {
                session_set(session, &session->volume_host, NULL);
                log_creation(call, identity->name, host, defines);
        }

        _cleanup_rpc_ RpcMessage *adopted = vm_adopt_reply(reply, host);
        call_finish(call, adopted);
}

void route_vm_create(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        _cleanup_free_ char *xml = payload_read_string(&reader);
        _cleanup_identity_ VmIdentity identity = { 0 };
        Error error;

        if (call_refuse_if_read_only(call))
                return;
        if (reader.failed)
                call_fail_malformed(call);
        else if (vm_identity_read(xml, &identity, &error) < 0)
                call_fail(call, VIR_ERR_XML_ERROR, "XML error: %s", error.message);
        else
                create(call, xml, &identity);
}

static void rename_vm(ProxyCall *call, DomainHandle *handle, const char *name) {
        _cleanup_name_lock_ _unused_ NameLock *lock = name_lock_take(name, NULL);
        _cleanup_record_ DirectoryVm *vm = NULL;
        _cleanup_free_ char *holder = NULL;
        Error error;

        int r = vm_await_rest(call->session, NULL, handle->uuid.text, MOVE_PATIENCE_USEC, &vm, &error);
        if (r < 0) {
                call_fail_to_find(call, r, NULL, handle->uuid.text, &error);
                return;
        }

        r = vm_find_holder(call->session, &(VmIdentity){ (char *) name }, &holder, &error);
        if (r >= 0 && !streq(holder, vm->host))
                r = error_set(&error, -EEXIST, "%s has a VM called %s already.", holder, name);
        if (r < 0 && r != -ENOENT) {
                call_fail_with(call, &error);
                return;
        }

        _cleanup_rpc_ RpcMessage *reply = host_command(call->session, vm->host, call->message);
        if (rpc_succeeded(reply)) {
                set_string(&handle->name, name);
                vm_cache_note(handle, vm->host);
        }
        call_finish(call, reply);
}

void route_vm_rename(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);
        _cleanup_free_ char *name = payload_read_optional_string(&reader);

        if (isempty(name))
                route_vm(call);
        else
                rename_vm(call, &handle, name);
}
