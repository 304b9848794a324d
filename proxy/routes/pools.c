/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds the pools of one name, and lists and refreshes them together. */

#include "proxy/routes/pools.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/record.h"
#include "proxy/agent/leftover-disks.h"
#include "proxy/routes/objects.h"
#include "proxy/session/origins.h"

static void host_pool_done(HostPool *pool) {
        free(TAKE_PTR(pool->host));
        free(TAKE_PTR(pool->name));
}

static void host_pool_free(void *pool) {
        host_pool_done(pool);
        free(pool);
}

void volume_handle_done(VolumeHandle *volume) {
        free(TAKE_PTR(volume->pool));
        free(TAKE_PTR(volume->name));
        free(TAKE_PTR(volume->key));
}

VolumeHandle read_volume(PayloadReader *reader) {
        VolumeHandle volume = { payload_read_string(reader) };

        volume.name = payload_read_string(reader);
        volume.key = payload_read_string(reader);
        return volume;
}

static int read_pool(ProxySession *session, PayloadReader *reader, HostPool *ret, Error *error) {
        ret->name = payload_read_string(reader);
        ret->uuid = payload_read_uuid(reader);
        if (reader->failed)
                return error_set(error, -EBADMSG, "larsd-proxy can't decode the call's pool.");
        return host_of_object(session, ret->uuid.text, &ret->host, error);
}

static void add_pool(GPtrArray *pools, const char *host, const char *name, UuidText uuid) {
        HostPool *pool = new0(HostPool, 1);

        *pool = (HostPool){ xstrdup(host), xstrdup(name), uuid };
        g_ptr_array_add(pools, pool);
}

static int pools_like(ProxySession *session, const HostPool *pool, GPtrArray **ret, Error *error) {
        g_autoptr(GPtrArray) pools = g_ptr_array_new_with_free_func(host_pool_free);
        g_autoptr(GByteArray) arguments = g_byte_array_new();
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);

        payload_add_string(arguments, pool->name);
        _cleanup_rpc_ RpcMessage *lookup =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_STORAGE_POOL_LOOKUP_BY_NAME, arguments);
        int r = fanout_ask_all(fanout, lookup, pool->host, error);
        if (r < 0)
                return r;

        add_pool(pools, pool->host, pool->name, pool->uuid);
        LIST_FOREACH(const HostAnswer, answer, fanout_wait(fanout)) {
                PayloadReader reader = payload_reader(answer->reply);

                if (rpc_succeeded(answer->reply)) {
                        payload_skip_string(&reader);
                        add_pool(pools, answer->host, pool->name, payload_read_uuid(&reader));
                }
        }
        *ret = TAKE_PTR(pools);
        return 0;
}

GPtrArray *pools_of_call(ProxyCall *call, PayloadReader *reader) {
        _cleanup_(host_pool_done) HostPool pool = { 0 };
        GPtrArray *pools = NULL;
        Error error;

        if (read_pool(call->session, reader, &pool, &error) < 0 ||
            pools_like(call->session, &pool, &pools, &error) < 0)
                call_fail_with(call, &error);
        return pools;
}

GHashTable *leftovers_among(const GPtrArray *answers) {
        g_autoptr(GPtrArray) hosts = g_ptr_array_new();

        LIST_FOREACH(const HostAnswer, answer, answers)
                if (rpc_succeeded(answer->reply))
                        g_ptr_array_add(hosts, answer->host);
        return leftover_disks_of(hosts);
}

bool is_leftover(GHashTable *leftovers, const char *host, const VolumeHandle *volume) {
        return volume->key && leftover_disks_have(leftovers, host, volume->pool, volume->name, volume->key);
}

RpcMessage *pool_call_new(const HostPool *pool, uint32_t procedure, const GByteArray *rest) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();

        payload_add_string(arguments, pool->name);
        payload_add_uuid(arguments, &pool->uuid);
        if (rest)
                g_byte_array_append(arguments, rest->data, rest->len);
        return rpc_call_new(RPC_PROGRAM_REMOTE, procedure, arguments);
}

Fanout *
pools_ask(ProxySession *session, const GPtrArray *pools, uint32_t procedure, const GByteArray *rest) {
        Fanout *fanout = fanout_new(session);

        LIST_FOREACH(const HostPool, pool, pools) {
                _cleanup_rpc_ RpcMessage *call = pool_call_new(pool, procedure, rest);

                fanout_ask(fanout, pool->host, call);
        }
        return fanout;
}

/* The result is that of the pool that the client named. */
void route_pool_refresh(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        g_autoptr(GByteArray) rest = g_byte_array_new();
        g_autoptr(GPtrArray) pools = pools_of_call(call, &reader);

        if (!pools)
                return;

        payload_add_rest(rest, &reader);
        _cleanup_fanout_ Fanout *fanout = pools_ask(call->session, pools, PROC_STORAGE_POOL_REFRESH, rest);
        call_finish(call, ((const HostAnswer *) fanout_wait(fanout)->pdata[0])->reply);
}

/* --- Lists --- */

typedef struct VolumeList {
        bool only_names;
        uint32_t limit;
        GHashTable *names;
        GByteArray *items; /* up to the limit */
} VolumeList;

static void volume_list_done(VolumeList *list) {
        g_hash_table_unref(list->names);
        g_byte_array_unref(list->items);
}

/* Of volumes with one name, the first host's counts. */
static void
add_volumes(ProxySession *session, VolumeList *list, const HostAnswer *answer, GHashTable *leftovers) {
        PayloadReader reader = payload_reader(answer->reply);

        for (uint32_t n = rpc_succeeded(answer->reply) ? payload_read_count(&reader) : 0; n > 0; n--) {
                size_t start = payload_position(&reader);
                _cleanup_volume_ VolumeHandle volume = read_volume(&reader);

                if (reader.failed || is_leftover(leftovers, answer->host, &volume) ||
                    !g_hash_table_add(list->names, xstrdup(volume.name)))
                        continue;
                origin_note(session, volume.key, answer->host, OBJECT_FOUND);
                if (g_hash_table_size(list->names) > list->limit)
                        continue;
                if (list->only_names)
                        payload_add_string(list->items, volume.name);
                else
                        payload_add_since(list->items, &reader, start);
        }
}

static void answer_list(ProxyCall *call, const VolumeList *list) {
        g_autoptr(GByteArray) payload = g_byte_array_new();
        uint32_t count = g_hash_table_size(list->names);

        if (!rpc_is(call->message, PROC_STORAGE_POOL_NUM_OF_VOLUMES)) {
                payload_add_int(payload, (int32_t) MIN(count, list->limit));
                g_byte_array_append(payload, list->items->data, list->items->len);
        }
        if (!list->only_names)
                payload_add_int(payload, (int32_t) count);
        call_succeed(call, payload);
}

/* The pool on the current host comes first, since the client most likely means its volumes. */
static void put_current_first(ProxySession *session, GPtrArray *pools) {
        _cleanup_free_ char *current = session_get(session, &session->current_host);

        for (guint i = 1; i < pools->len; i++)
                if (streq(((const HostPool *) pools->pdata[i])->host, current))
                        g_ptr_array_insert(pools, 0, g_ptr_array_steal_index(pools, i));
}

void route_volume_list(ProxyCall *call) {
        _cleanup_(volume_list_done)
                VolumeList list = { rpc_is(call->message, PROC_STORAGE_POOL_LIST_VOLUMES),
                                    0,
                                    g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                                    g_byte_array_new() };
        PayloadReader reader = payload_reader(call->message);
        g_autoptr(GByteArray) rest = g_byte_array_new();
        g_autoptr(GPtrArray) pools = pools_of_call(call, &reader);

        if (!pools)
                return;

        /* One call has the most names to give here, one says whether to give any, and one has nothing. */
        uint32_t wanted = payload_read_int(&reader);
        list.limit = list.only_names || wanted == 0 ? wanted : UINT32_MAX;

        const HostPool *named = pools->pdata[0];
        put_current_first(call->session, pools);
        payload_add_int(rest, true);
        payload_add_int(rest, 0);
        _cleanup_fanout_ Fanout *fanout =
                pools_ask(call->session, pools, PROC_STORAGE_POOL_LIST_ALL_VOLUMES, rest);
        g_autoptr(GHashTable) leftovers = leftovers_among(fanout_wait(fanout));
        LIST_FOREACH(const HostAnswer, answer, fanout_wait(fanout)) {
                if (streq(answer->host, named->host) && !rpc_succeeded(answer->reply)) {
                        call_finish(call, answer->reply);
                        return;
                }
                add_volumes(call->session, &list, answer, leftovers);
        }
        answer_list(call, &list);
}
