/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Starts a shut-off VM away from a closed host, and restores a saved image where its VM is. */

#include "proxy/routes/start.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "base/log.h"
#include "proxy/hosts/threads.h"
#include "proxy/routes/vm.h"
#include "proxy/session/fanout.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/find.h"
#include "proxy/vms/identity.h"
#include "proxy/vms/name-lock.h"

/* --- Starting --- */

static bool is_closed(const char *name) {
        _cleanup_record_ DirectoryHost *host = NULL;

        return directory_host(name, &host, NULL) >= 0 && host->closed;
}

/* The client may have defined or stopped it a moment ago. */
static void await_agent(const char *uuid, const char *host) {
        for (usec_t end_usec = monotonic_usec() + 2 * AGENT_LAG_USEC; monotonic_usec() < end_usec;
             g_usleep(RETRY_USEC)) {
                _cleanup_record_ DirectoryVm *vm = NULL;

                if (directory_locate(NULL, uuid, host, &vm, NULL) >= 0 && !vm->active)
                        return;
        }
}

/* Returns 1 if the agent has started the VM, 0 if libvirt should, or -errno. */
static int start_through_agent(ProxySession *session, const char *uuid, Error *error) {
        _cleanup_found_vm_ FoundVm vm = { 0 };
        _cleanup_free_ char *host = NULL;

        if (vm_look_up(session, NULL, uuid, &vm, NULL) < 0 || vm.place->moving_to || vm.handle.id >= 0 ||
            !is_closed(vm.place->host))
                return 0;

        await_agent(uuid, vm.place->host);
        int r = directory_start(vm.place->host, uuid, &host, error);
        vm_cache_forget(NULL, uuid);
        if (r == -EPERM) {
                log_info("Starting %s on %s, though that asks for no VMs: %s",
                         uuid,
                         vm.place->host,
                         error->message);
                return 0;
        }
        if (r < 0)
                return r;

        log_info("Started %s on %s for %s, since %s asks for no VMs.",
                 uuid,
                 host,
                 session->client,
                 vm.place->host);
        session_note_vm_host(session, host);
        return 1;
}

/* Only libvirt knows what to do with flags, such as the one that leaves the VM paused. */
void route_vm_start(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);
        bool with_flags = rpc_is(call->message, PROC_DOMAIN_CREATE_WITH_FLAGS);
        int flags = with_flags ? payload_read_int(&reader) : 0;
        Error error;

        if (call_refuse_if_read_only(call))
                return;

        int r = reader.failed || flags != 0 ? 0
                                            : start_through_agent(call->session, handle.uuid.text, &error);
        if (r < 0)
                call_fail_with(call, &error);
        else if (r == 0)
                route_vm(call);
        else {
                g_autoptr(GByteArray) payload = g_byte_array_new();

                handle.id = 0;
                vm_cache_set_id(&handle);
                payload_add_domain(payload, &handle);
                call_succeed(call, with_flags ? payload : NULL);
        }
}

/* --- Saved images --- */

/* Reads the VM in an image from a host's successful reply. */
static int read_image(const RpcMessage *reply, VmIdentity *ret, Error *error) {
        PayloadReader reader = payload_reader(reply);
        _cleanup_free_ char *xml = payload_read_string(&reader);

        return vm_identity_read(xml, ret, error);
}

/* Gives the hosts that have an image at that path, and the VM in it. */
static int
find_images(ProxySession *session, const char *path, GPtrArray *hosts, VmIdentity *ret, Error *error) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);

        payload_add_string(arguments, path);
        payload_add_int(arguments, 0);
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_DOMAIN_SAVE_IMAGE_GET_XML_DESC, arguments);
        int r = fanout_ask_all(fanout, call, NULL, error);
        if (r < 0)
                return r;

        const GPtrArray *answers = fanout_wait(fanout);
        LIST_FOREACH(const HostAnswer, answer, answers) {
                _cleanup_identity_ VmIdentity other = { 0 };

                if (!rpc_succeeded(answer->reply))
                        continue;
                r = read_image(answer->reply, hosts->len == 0 ? ret : &other, error);
                if (r < 0)
                        return r;
                if (hosts->len > 0 && !streq(other.uuid, ret->uuid))
                        return error_set(
                                error,
                                -ENOTUNIQ,
                                "%s holds %s on %s, and %s on %s. Connect to the host that you mean.",
                                path,
                                ret->name,
                                (const char *) hosts->pdata[0],
                                other.name,
                                answer->host);
                g_ptr_array_add(hosts, xstrdup(answer->host));
        }
        return hosts->len > 0 ? 0 : reply_to_error(((const HostAnswer *) answers->pdata[0])->reply, error);
}

/* Any host but the VM's would gain a second copy. Of two images of a VM, one may be stale. */
static int
choose_image(ProxySession *session, const VmIdentity *vm, const GPtrArray *hosts, char **ret, Error *error) {
        _cleanup_free_ char *holder = NULL;

        int r = vm_find_holder(session, vm, &holder, error);
        if (r < 0 && r != -ENOENT)
                return r;
        if (holder && !g_ptr_array_find_with_equal_func((GPtrArray *) hosts, holder, g_str_equal, NULL))
                return error_set(error,
                                 -EPERM,
                                 "%s is on %s, and the image is on %s.",
                                 vm->name,
                                 holder,
                                 (const char *) hosts->pdata[0]);
        if (!holder && hosts->len > 1)
                return error_set(error,
                                 -ENOTUNIQ,
                                 "Both %s and %s have that image of %s, and one may be older. Connect to "
                                 "the host that you mean.",
                                 (const char *) hosts->pdata[0],
                                 (const char *) hosts->pdata[1],
                                 vm->name);
        *ret = xstrdup(holder ? holder : hosts->pdata[0]);
        return 0;
}

void route_vm_restore(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        bool has_parameters = rpc_is(call->message, PROC_DOMAIN_RESTORE_PARAMS);
        _cleanup_free_ char *path =
                has_parameters ? payload_read_parameters(&reader, "file") : payload_read_string(&reader);
        g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func(free);
        _cleanup_identity_ VmIdentity vm = { 0 };
        _cleanup_free_ char *host = NULL;
        Error error;

        if (!path) {
                call_fail_malformed(call);
                return;
        }
        if (find_images(call->session, path, hosts, &vm, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }
        if (rpc_is(call->message, PROC_DOMAIN_SAVE_IMAGE_GET_XML_DESC)) {
                call_forward(call, hosts->pdata[0], NULL);
                return;
        }

        _cleanup_name_lock_ _unused_ NameLock *lock = name_lock_take(vm.name, vm.uuid);
        if (choose_image(call->session, &vm, hosts, &host, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

        _cleanup_rpc_ RpcMessage *reply = host_command(call->session, host, call->message);
        DomainHandle handle = { vm.name };
        if (rpc_succeeded(reply) && uuid_parse(vm.uuid, &handle.uuid))
                vm_cache_note(&handle, host);
        call_finish(call, reply);
}
