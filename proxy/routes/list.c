/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Answers each of libvirt's ways to list VMs from one census. */

#include "proxy/routes/list.h"

#include <errno.h>
#include <libvirt/libvirt.h>

#include "base/alloc.h"
#include "proxy/vms/cache.h"
#include "proxy/vms/census.h"
#include "proxy/vms/find.h"

/* The flags that CONNECT_GET_ALL_DOMAIN_STATS shares with CONNECT_LIST_ALL_DOMAINS are those up to this. */
#define STATS_FILTER (2 * VIR_CONNECT_GET_ALL_DOMAINS_STATS_OTHER - 1)

typedef enum ListForm {
        FORM_COUNT,
        FORM_IDS,
        FORM_NAMES,
        FORM_HANDLES, /* and then their number */
} ListForm;

typedef struct ListRequest {
        ListForm form;
        unsigned filter;
        uint32_t limit;
} ListRequest;

static ListRequest read_request(PayloadReader *reader) {
        switch (reader->message->header.procedure) {
        case PROC_CONNECT_NUM_OF_DOMAINS:
                return (ListRequest){ FORM_COUNT, VIR_CONNECT_LIST_DOMAINS_ACTIVE };
        case PROC_CONNECT_NUM_OF_DEFINED_DOMAINS:
                return (ListRequest){ FORM_COUNT, VIR_CONNECT_LIST_DOMAINS_INACTIVE };
        case PROC_CONNECT_LIST_DOMAINS:
                return (ListRequest){ FORM_IDS, VIR_CONNECT_LIST_DOMAINS_ACTIVE, payload_read_int(reader) };
        case PROC_CONNECT_LIST_DEFINED_DOMAINS:
                return (ListRequest){ FORM_NAMES,
                                      VIR_CONNECT_LIST_DOMAINS_INACTIVE,
                                      payload_read_int(reader) };
        default: {
                uint32_t limit = payload_read_int(reader) ? UINT32_MAX : 0;

                return (ListRequest){ FORM_HANDLES, payload_read_int(reader), limit };
        }
        }
}

void route_vm_list(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        ListRequest request = read_request(&reader);
        g_autoptr(GByteArray) payload = g_byte_array_new();
        g_autoptr(GPtrArray) vms = NULL;
        Error error;

        if (reader.failed) {
                call_fail_malformed(call);
                return;
        }
        if (census_list(call->session, request.filter, &vms, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

        uint32_t count = MIN(vms->len, request.limit);
        if (request.form != FORM_COUNT)
                payload_add_int(payload, (int32_t) count);
        for (uint32_t i = 0; i < count; i++) {
                const DomainHandle *handle = &((const ListedVm *) vms->pdata[i])->handle;

                if (request.form == FORM_IDS)
                        payload_add_int(payload, handle->id);
                else if (request.form == FORM_NAMES)
                        payload_add_string(payload, handle->name);
                else
                        payload_add_domain(payload, handle);
        }
        if (request.form == FORM_COUNT || request.form == FORM_HANDLES)
                payload_add_int(payload, (int32_t) vms->len);
        call_succeed(call, payload);
}

/* --- Statistics --- */

/* A VM that libvirt can't be asked about has no parameters. */
static void answer_stats(ProxyCall *call, const GPtrArray *vms) {
        g_autoptr(GByteArray) payload = g_byte_array_new();

        payload_add_int(payload, (int32_t) vms->len);
        LIST_FOREACH(const ListedVm, vm, vms) {
                payload_add_domain(payload, &vm->handle);
                if (vm->statistics)
                        g_byte_array_append(payload, vm->statistics->data, vm->statistics->len);
                else
                        payload_add_int(payload, 0);
        }
        call_succeed(call, payload);
}

/* `options` is what follows the list of VMs in the call. Like libvirt, it passes over a VM that is gone. */
static int add_stats_of(ProxySession *session,
                        const DomainHandle *handle,
                        const GByteArray *options,
                        GPtrArray *vms,
                        Error *error) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();
        _cleanup_record_ DirectoryVm *place = NULL;
        guint length = vms->len;

        int r = vm_locate(NULL, handle->uuid.text, &place, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        payload_add_int(arguments, 1);
        payload_add_domain(arguments, handle);
        g_byte_array_append(arguments, options->data, options->len);
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_GET_ALL_DOMAIN_STATS, arguments);
        _cleanup_rpc_ RpcMessage *reply = host_ask(session, place->host, call);
        if (!rpc_succeeded(reply))
                return reply_to_error(reply, error);
        if (!census_read_reply(&(HostAnswer){ place->host, reply }, vms))
                return error_set(error, -EBADMSG, "The statistics of %s can't be decoded.", place->host);

        if (place->moving_to && (vms->len == length || ((ListedVm *) vms->pdata[length])->handle.id < 0)) {
                ListedVm *vm = new0(ListedVm, 1);

                vm->handle = vm_handle_of(place);
                g_ptr_array_set_size(vms, (gint) length);
                g_ptr_array_add(vms, vm);
        }
        return 0;
}

static void stats_of_named_vms(ProxyCall *call, const GByteArray *options) {
        PayloadReader reader = payload_reader(call->message);
        g_autoptr(GPtrArray) vms = listed_vms_new();
        Error error;

        for (uint32_t n = payload_read_count(&reader); n > 0; n--) {
                _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);

                if (add_stats_of(call->session, &handle, options, vms, &error) < 0) {
                        call_fail_with(call, &error);
                        return;
                }
        }
        LIST_FOREACH(ListedVm, vm, vms)
                vm_cache_set_id(&vm->handle);
        answer_stats(call, vms);
}

void route_vm_stats(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        g_autoptr(GByteArray) options = g_byte_array_new();
        uint32_t n_named = payload_read_count(&reader);
        g_autoptr(GPtrArray) vms = NULL;
        Error error;

        for (uint32_t i = 0; i < n_named; i++)
                free(payload_read_domain(&reader).name);
        payload_add_rest(options, &reader);
        (void) payload_read_int(&reader); /* which statistics */
        unsigned filter = payload_read_int(&reader) & STATS_FILTER;

        _cleanup_rpc_ RpcMessage *own = rpc_call_repeat(call->message);
        if (reader.failed)
                call_fail_malformed(call);
        else if (n_named > 0)
                stats_of_named_vms(call, options);
        else if (census_take(call->session, (CensusQuery){ own, filter }, &vms, &error) < 0)
                call_fail_with(call, &error);
        else
                answer_stats(call, vms);
}
