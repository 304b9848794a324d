/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds a volume on any host. Hosts may have different volumes of one name, so a change first makes sure
 * which one is meant. */

#include "proxy/routes/volumes.h"

#include <errno.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "agent/libvirt/xml.h"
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
        _cleanup_pool_ HostPool pool = { 0 };
        g_autoptr(GPtrArray) pools = NULL;
        Error error;

        if (read_pool(call->session, &reader, &pool, &error) < 0 ||
            pools_like(call->session, &pool, &pools, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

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

static RpcMessage *describe_call_new(const VolumeHandle *volume) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();

        payload_add_string(arguments, volume->pool);
        payload_add_string(arguments, volume->name);
        payload_add_string(arguments, volume->key);
        payload_add_int(arguments, 0);
        return rpc_call_new(RPC_PROGRAM_REMOTE, PROC_STORAGE_VOL_GET_XML_DESC, arguments);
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

/* Returns a new string that two hosts have in common if they see one volume. A key is unique, unless it is a
 * path. Then the time at which the file was made or last changed, to the nanosecond, tells. */
static char *fingerprint_of(const RpcMessage *reply) {
        PayloadReader reader = payload_reader(reply);
        _cleanup_free_ char *xml = payload_read_string(&reader);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        char *key = xml_string(xml_root(document), "string(key)");

        if (key && key[0] != '/')
                return key;
        free(key);
        return xml_string(xml_root(document), "concat(key, ' ', target/timestamps/ctime)");
}

/* Appends the names of the other hosts that have a volume of this name to one of the two arrays. */
static int compare_copies(ProxySession *session,
                          const VolumeHandle *volume,
                          const char *host,
                          GPtrArray *same,
                          GPtrArray *different,
                          Error *error) {
        _cleanup_rpc_ RpcMessage *call = describe_call_new(volume);
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);

        fanout_ask(fanout, host, call);
        int r = fanout_ask_all(fanout, call, host, error);
        const GPtrArray *answers = fanout_wait(fanout);
        const HostAnswer *own = answers->pdata[0];
        if (r < 0 || !rpc_succeeded(own->reply))
                return r;

        _cleanup_free_ char *fingerprint = fingerprint_of(own->reply);
        g_autoptr(GHashTable) leftovers = leftovers_among(answers);
        LIST_FOREACH(const HostAnswer, answer, answers)
                if (answer != own && rpc_succeeded(answer->reply) &&
                    !is_leftover(leftovers, answer->host, volume)) {
                        _cleanup_free_ char *other = fingerprint_of(answer->reply);

                        g_ptr_array_add(streq(other, fingerprint) ? same : different, xstrdup(answer->host));
                }
        return 0;
}

/* Hosts that share the pool would go on listing a volume that is gone, and refuse its name for a new one. */
static void refresh_pool(ProxySession *session, const char *name, const GPtrArray *hosts) {
        g_autoptr(GByteArray) arguments = g_byte_array_new(), flags = g_byte_array_new();
        _cleanup_fanout_ Fanout *lookups = fanout_new(session), *refreshes = fanout_new(session);

        payload_add_string(arguments, name);
        payload_add_int(flags, 0);
        _cleanup_rpc_ RpcMessage *lookup =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_STORAGE_POOL_LOOKUP_BY_NAME, arguments);
        LIST_FOREACH(const char, host, hosts)
                fanout_ask(lookups, host, lookup);

        LIST_FOREACH(const HostAnswer, answer, fanout_wait(lookups)) {
                PayloadReader reader = payload_reader(answer->reply);

                if (!rpc_succeeded(answer->reply))
                        continue;
                payload_skip_string(&reader);

                HostPool pool = { answer->host, (char *) name, payload_read_uuid(&reader) };
                _cleanup_rpc_ RpcMessage *refresh = pool_call_new(&pool, PROC_STORAGE_POOL_REFRESH, flags);
                fanout_ask(refreshes, answer->host, refresh);
        }
        (void) fanout_wait(refreshes);
}

/* The client has made the volume, or is dealing with a VM on its host. */
static bool is_surely_meant(ProxySession *session, const VolumeHandle *volume, const char *host) {
        _cleanup_free_ char *current = session_get(session, &session->current_host);
        OriginKind kind;

        free(origin_of(session, volume->key, &kind));
        return kind == OBJECT_CREATED || streq(current, host);
}

void route_volume_change(ProxyCall *call) {
        g_autoptr(GPtrArray) same = g_ptr_array_new_with_free_func(free),
                             different = g_ptr_array_new_with_free_func(free);
        PayloadReader reader = payload_reader(call->message);
        _cleanup_volume_ VolumeHandle volume = read_volume(&reader);
        bool deletes = rpc_is(call->message, PROC_STORAGE_VOL_DELETE);
        _cleanup_free_ char *host = NULL;
        Error error;

        if (reader.failed) {
                call_fail_malformed(call);
                return;
        }

        int r = host_of_volume(call->session, &volume, &host, &error);
        bool sure = r >= 0 && is_surely_meant(call->session, &volume, host);
        if (r >= 0 && (deletes || !sure))
                r = compare_copies(call->session, &volume, host, same, different, &error);
        if (r >= 0 && !sure && different->len > 0)
                r = error_set(
                        &error,
                        -ENOTUNIQ,
                        "%s and %s have different volumes called %s in the pool %s, so nothing was done. "
                        "Connect to the host that you mean.",
                        host,
                        (const char *) different->pdata[0],
                        volume.name,
                        volume.pool);
        if (r < 0)
                call_fail_with(call, &error);
        else if (!deletes)
                call_forward(call, host, NULL);
        else {
                _cleanup_rpc_ RpcMessage *reply = host_command(call->session, host, call->message);

                if (rpc_succeeded(reply))
                        refresh_pool(call->session, volume.pool, same);
                call_finish(call, reply);
        }
}
