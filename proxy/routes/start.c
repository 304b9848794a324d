/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Starts a shut-off VM away from a closed host, and restores a saved image where its VM is. */

#include "proxy/routes/start.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "base/log.h"
#include "proxy/hosts/threads.h"
#include "proxy/routes/connection.h"
#include "proxy/routes/vm.h"
#include "proxy/session/fanout.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/find.h"
#include "proxy/vms/identity.h"
#include "proxy/vms/name-lock.h"

/* --- Starting --- */

static bool is_closed(const char *name) {
        _cleanup_list_ GPtrArray *hosts = NULL;

        (void) directory_hosts(&hosts, NULL);
        LIST_FOREACH(const DirectoryHost, host, hosts)
                if (streq(host->name, name))
                        return host->closed;
        return false;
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
        session_set(session, &session->current_host, host);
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

/* Gives the XML in the image, and the host that has it, both as new strings. The current host comes first.
 */
static int
find_image(ProxySession *session, const char *path, char **ret_xml, char **ret_host, Error *error) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);
        _cleanup_free_ char *first = NULL;

        int r = current_host(session, &first, error);
        if (r < 0)
                return r;

        payload_add_string(arguments, path);
        payload_add_int(arguments, 0);
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_DOMAIN_SAVE_IMAGE_GET_XML_DESC, arguments);
        fanout_ask(fanout, first, call);
        const HostAnswer *own = fanout_wait(fanout)->pdata[0];
        if (!rpc_succeeded(own->reply) && (r = fanout_ask_all(fanout, call, first, error)) < 0)
                return r;

        LIST_FOREACH(const HostAnswer, answer, fanout_wait(fanout))
                if (rpc_succeeded(answer->reply)) {
                        PayloadReader reader = payload_reader(answer->reply);

                        *ret_xml = payload_read_string(&reader);
                        *ret_host = xstrdup(answer->host);
                        return 0;
                }
        return reply_to_error(own->reply, error);
}

/* Any other host would gain a second copy of a VM that is defined or runs. */
static int follow_vm(ProxySession *session, const VmIdentity *identity, char **host, Error *error) {
        _cleanup_free_ char *holder = NULL;

        int r = vm_find_holder(session, identity, &holder, error);
        if (r >= 0)
                set_string(host, holder);
        return r == -ENOENT ? 0 : r;
}

void route_vm_restore(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        bool has_parameters = rpc_is(call->message, PROC_DOMAIN_RESTORE_PARAMS);
        _cleanup_free_ char *path =
                has_parameters ? payload_read_parameters(&reader, "file") : payload_read_string(&reader);
        bool restores = !rpc_is(call->message, PROC_DOMAIN_SAVE_IMAGE_GET_XML_DESC) &&
                        !rpc_is(call->message, PROC_DOMAIN_SAVE_IMAGE_DEFINE_XML);
        _cleanup_free_ char *xml = NULL, *host = NULL;
        _cleanup_identity_ VmIdentity identity = { 0 };
        _cleanup_name_lock_ NameLock *lock = NULL;
        Error error;

        if (!path) {
                call_fail_malformed(call);
                return;
        }

        int r = find_image(call->session, path, &xml, &host, &error);
        if (r >= 0 && restores)
                r = vm_identity_read(xml, &identity, &error);
        if (r >= 0 && restores) {
                lock = name_lock_take(identity.name, identity.uuid);
                r = follow_vm(call->session, &identity, &host, &error);
        }
        if (r < 0) {
                call_fail_with(call, &error);
                return;
        }

        _cleanup_rpc_ RpcMessage *reply = host_command(call->session, host, call->message);
        call_finish(call, reply);
}
