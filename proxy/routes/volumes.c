/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds a volume on any host, and passes over what moves have left behind. */

#include "proxy/routes/volumes.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "base/record.h"
#include "proxy/agent/leftover-disks.h"
#include "proxy/routes/connection.h"
#include "proxy/routes/objects.h"

void finish_with_volume(ProxyCall *call, const RpcMessage *reply, const char *host, OriginKind kind) {
        PayloadReader reader = payload_reader(reply);
        _cleanup_volume_ VolumeHandle volume =
                rpc_succeeded(reply) ? read_volume(&reader) : (VolumeHandle){ 0 };

        if (volume.key)
                origin_note(call->session, volume.key, host, kind);
        call_finish(call, reply);
}

/* --- Lookups --- */

/* Makes "not found" of the answers that give a leftover. */
static void hide_leftovers(const GPtrArray *answers) {
        g_autoptr(GHashTable) leftovers = leftovers_among(answers);

        LIST_FOREACH(HostAnswer, answer, answers) {
                if (!rpc_succeeded(answer->reply))
                        continue;

                PayloadReader reader = payload_reader(answer->reply);
                _cleanup_volume_ VolumeHandle volume = read_volume(&reader);
                if (reader.failed || !is_leftover(leftovers, answer->host, &volume))
                        continue;

                _cleanup_rpc_ RpcMessage *found = answer->reply;
                g_autofree char *text = g_strdup_printf(
                        "Storage volume not found: %s on %s is only what a move has left behind.",
                        volume.name,
                        answer->host);
                answer->reply =
                        rpc_error_new(rpc_reply_header(found, RPC_ERROR), VIR_ERR_NO_STORAGE_VOL, text);
        }
}

static void look_up_in_pool(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        g_autoptr(GByteArray) rest = g_byte_array_new();
        g_autoptr(GPtrArray) pools = pools_of_call(call, &reader);

        if (!pools)
                return;

        payload_add_rest(rest, &reader);
        _cleanup_fanout_ Fanout *fanout =
                pools_ask(call->session, pools, PROC_STORAGE_VOL_LOOKUP_BY_NAME, rest);
        const GPtrArray *answers = fanout_wait(fanout);
        const HostAnswer *best = answers->pdata[0];
        hide_leftovers(answers);
        LIST_FOREACH(const HostAnswer, answer, answers)
                if (rpc_succeeded(answer->reply) && !rpc_succeeded(best->reply))
                        best = answer;
        finish_with_volume(call, best->reply, best->host, OBJECT_FOUND);
}

void route_volume_lookup(ProxyCall *call) {
        if (rpc_is(call->message, PROC_STORAGE_VOL_LOOKUP_BY_NAME)) {
                look_up_in_pool(call);
                return;
        }

        _cleanup_fanout_ Fanout *fanout = fanout_new(call->session);
        PayloadReader reader = payload_reader(call->message);
        _cleanup_free_ char *key = payload_read_string(&reader), *first = NULL;
        _cleanup_free_ char *origin = origin_of(call->session, strempty(key), NULL);
        const HostAnswer *answer;
        Error error;

        /* If the client has seen it on a host that answers, no silent host has it instead. */
        bool wants_all =
                call->procedure->flags & BY_ID && (!origin || host_check(call->session, origin, NULL) < 0);
        if (current_host(call->session, &first, &error) < 0 ||
            search_hosts(fanout, call->message, first, wants_all, hide_leftovers, &answer, &error) < 0)
                call_fail_with(call, &error);
        else
                finish_with_volume(call, answer->reply, answer->host, OBJECT_FOUND);
}

/* --- Calls on a volume --- */

static RpcMessage *lookup_call_new(const VolumeHandle *volume) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();

        payload_add_string(arguments, volume->key);
        return rpc_call_new(RPC_PROGRAM_REMOTE, PROC_STORAGE_VOL_LOOKUP_BY_KEY, arguments);
}

static bool has_moved_from(char *host, const VolumeHandle *volume) {
        g_autoptr(GPtrArray) hosts = g_ptr_array_new();

        g_ptr_array_add(hosts, host);
        g_autoptr(GHashTable) leftovers = leftover_disks_of(hosts);
        return is_leftover(leftovers, host, volume);
}

/* A client may have made the handle from what it had stored, or have it from before a move. */
int host_of_volume(ProxySession *session, const VolumeHandle *volume, char **ret, Error *error) {
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);
        _cleanup_free_ char *first = NULL;
        const HostAnswer *answer;

        _cleanup_free_ char *origin = origin_of(session, volume->key, NULL);
        if (origin && !has_moved_from(origin, volume)) {
                *ret = TAKE_PTR(origin);
                return 0;
        }

        _cleanup_rpc_ RpcMessage *call = lookup_call_new(volume);
        int r = current_host(session, &first, error);
        if (r >= 0)
                r = search_hosts(fanout, call, first, true, hide_leftovers, &answer, error);
        if (r < 0)
                return r;
        if (origin && !rpc_succeeded(answer->reply))
                return reply_to_error(answer->reply, error);
        if (origin)
                origin_note(session, volume->key, answer->host, OBJECT_FOUND);
        *ret = xstrdup(answer->host);
        return 0;
}

void route_volume_read(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        _cleanup_volume_ VolumeHandle volume = read_volume(&reader);
        _cleanup_free_ char *host = NULL;
        Error error;

        if (reader.failed)
                call_fail_malformed(call);
        else if (host_of_volume(call->session, &volume, &host, &error) < 0)
                call_fail_with(call, &error);
        else
                call_forward(call, host, finish_with_objects);
}
