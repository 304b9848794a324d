/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Compares a volume with its namesakes on other hosts before anything is done to it. */

#include "proxy/routes/volume-change.h"

#include <errno.h>

#include "agent/libvirt/xml.h"
#include "base/alloc.h"
#include "base/record.h"
#include "policy/reasons/volume-placement.h"
#include "proxy/routes/volumes.h"

static bool has_host(const GPtrArray *hosts, const char *host) {
        return g_ptr_array_find_with_equal_func((GPtrArray *) hosts, host, g_str_equal, NULL);
}

static RpcMessage *describe_call_new(const VolumeHandle *volume) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();

        payload_add_string(arguments, volume->pool);
        payload_add_string(arguments, volume->name);
        payload_add_string(arguments, volume->key);
        payload_add_int(arguments, 0);
        return rpc_call_new(RPC_PROGRAM_REMOTE, PROC_STORAGE_VOL_GET_XML_DESC, arguments);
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

/* Has those hosts read the pool again. Returns a new array with those that did. */
static GPtrArray *refresh_pool(ProxySession *session, const char *name, const GPtrArray *hosts) {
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

        GPtrArray *refreshed = g_ptr_array_new_with_free_func(free);
        LIST_FOREACH(const HostAnswer, answer, fanout_wait(refreshes))
                if (rpc_succeeded(answer->reply))
                        g_ptr_array_add(refreshed, xstrdup(answer->host));
        return refreshed;
}

/* Returns a Namesake for each answer but the first, which is that of the volume's own host. */
static GArray *compare(const VolumeHandle *volume,
                       const GPtrArray *answers,
                       const GPtrArray *vm_hosts,
                       const GPtrArray *refreshed) {
        _cleanup_free_ char *fingerprint = fingerprint_of(((const HostAnswer *) answers->pdata[0])->reply);
        g_autoptr(GHashTable) leftovers = leftovers_among(answers);
        GArray *namesakes = g_array_new(false, false, sizeof(Namesake));

        for (guint i = 1; i < answers->len; i++) {
                const HostAnswer *answer = answers->pdata[i];
                Namesake namesake = { answer->host, NAMESAKE_UNKNOWN, has_host(vm_hosts, answer->host) };
                bool found = rpc_succeeded(answer->reply);
                _cleanup_free_ char *other = found ? fingerprint_of(answer->reply) : NULL;

                if (found ? is_leftover(leftovers, answer->host, volume)
                          : !answer->reply->unanswered && has_host(refreshed, answer->host))
                        namesake.kind = NAMESAKE_NONE;
                else if (found)
                        namesake.kind = streq(other, fingerprint) ? NAMESAKE_SAME : NAMESAKE_DIFFERENT;
                g_array_append_val(namesakes, namesake);
        }
        return namesakes;
}

/* Fails unless the client surely means this host's volume. Appends the hosts that share it to `sharers`. */
static int check_namesakes(ProxySession *session,
                           const VolumeHandle *volume,
                           const char *host,
                           GPtrArray *sharers,
                           Error *error) {
        g_autoptr(GPtrArray) vm_hosts = session_vm_hosts(session);
        _cleanup_rpc_ RpcMessage *call = describe_call_new(volume);
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);
        OriginKind kind;

        free(origin_of(session, volume->key, &kind));
        VolumeTies ties = { kind == OBJECT_CREATED, kind == OBJECT_REBOUND, has_host(vm_hosts, host) };

        /* A VM's host may have a file of this name that its pool doesn't list yet. */
        g_autoptr(GPtrArray) refreshed =
                refresh_pool(session, volume->pool, ties.created || ties.with_vm ? NULL : vm_hosts);

        fanout_ask(fanout, host, call);
        int r = fanout_ask_all(fanout, call, host, error);
        if (r < 0)
                return r;

        /* If its host doesn't have it, libvirt will say so. */
        const GPtrArray *answers = fanout_wait(fanout);
        const RpcMessage *own = ((const HostAnswer *) answers->pdata[0])->reply;
        if (!rpc_succeeded(own))
                return own->unanswered ? reply_to_error(own, error) : 0;

        g_autoptr(GArray) namesakes = compare(volume, answers, vm_hosts, refreshed);
        const Namesake *rival =
                volume_find_rival(ties, (const Namesake *) (void *) namesakes->data, namesakes->len);
        if (rival)
                return error_set(
                        error,
                        -ENOTUNIQ,
                        "%s and %s %s different volumes called %s in the pool %s, so nothing was done. "
                        "Connect to the host that you mean.",
                        host,
                        rival->host,
                        rival->kind == NAMESAKE_DIFFERENT ? "have" : "may have",
                        volume->name,
                        volume->pool);

        ARRAY_FOREACH(const Namesake, namesake, namesakes)
                if (namesake->kind == NAMESAKE_SAME)
                        g_ptr_array_add(sharers, xstrdup(namesake->host));
        return 0;
}

void route_volume_change(ProxyCall *call) {
        g_autoptr(GPtrArray) sharers = g_ptr_array_new_with_free_func(free);
        PayloadReader reader = payload_reader(call->message);
        _cleanup_volume_ VolumeHandle volume = read_volume(&reader);
        _cleanup_free_ char *host = NULL;
        Error error;

        if (reader.failed)
                call_fail_malformed(call);
        else if (host_of_volume(call->session, &volume, &host, &error) < 0 ||
                 check_namesakes(call->session, &volume, host, sharers, &error) < 0)
                call_fail_with(call, &error);
        else if (!rpc_is(call->message, PROC_STORAGE_VOL_DELETE))
                call_forward(call, host, NULL);
        else {
                _cleanup_rpc_ RpcMessage *reply = host_command(call->session, host, call->message);

                /* Hosts that share the pool would go on listing the volume, and refuse its name for a new
                 * one. */
                if (rpc_succeeded(reply))
                        g_ptr_array_unref(refresh_pool(call->session, volume.pool, sharers));
                call_finish(call, reply);
        }
}
