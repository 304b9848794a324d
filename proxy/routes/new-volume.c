/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Asks each host's libvirt about the pool, and makes the volume on the host that policy/ chooses. */

#include "proxy/routes/new-volume.h"

#include <errno.h>

#include "agent/libvirt/xml.h"
#include "base/alloc.h"
#include "policy/reasons/volume-placement.h"
#include "proxy/agent/booking.h"
#include "proxy/agent/directory.h"
#include "proxy/routes/volumes.h"

typedef struct RequestedVolume {
        char *name;
        char *backing_path; /* or NULL */
        char *source_host;  /* of the volume that it is a clone of, or NULL */
        uint64_t capacity_bytes;
} RequestedVolume;

static void new_volume_done(RequestedVolume *volume) {
        free(volume->name);
        free(volume->backing_path);
        free(volume->source_host);
}

/* XML that can't be read leaves it empty, and libvirt then says what is wrong. */
static int read_new_volume(ProxySession *session, PayloadReader reader, RequestedVolume *ret, Error *error) {
        _cleanup_free_ char *xml = payload_read_string(&reader);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        xmlNode *root = xml_root(document);

        ret->name = xml_string(root, "string(name)");
        ret->backing_path = xml_string(root, "string(backingStore/path)");
        ret->capacity_bytes = xml_bytes(xml_first(root, "capacity"), "normalize-space()", 'b');
        if (!rpc_is(reader.message, PROC_STORAGE_VOL_CREATE_XML_FROM))
                return 0;

        _cleanup_volume_ VolumeHandle source = read_volume(&reader);
        return reader.failed ? 0 : host_of_volume(session, &source, &ret->source_host, error);
}

static const RpcMessage *reply_at(Fanout *fanout, size_t index) {
        return ((const HostAnswer *) fanout_wait(fanout)->pdata[index])->reply;
}

static Fanout *ask_for_path(ProxySession *session, const GPtrArray *pools, const char *path) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();
        Fanout *fanout = fanout_new(session);

        payload_add_string(arguments, path);
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_STORAGE_VOL_LOOKUP_BY_PATH, arguments);
        LIST_FOREACH(const HostPool, pool, pools)
                fanout_ask(fanout, pool->host, call);
        return fanout;
}

/* Returns the pool's directory as a new string, or NULL, and sets its free space. */
static char *read_pool_xml(const RpcMessage *reply, uint64_t *ret_available_bytes) {
        PayloadReader reader = payload_reader(reply);
        _cleanup_free_ char *xml = rpc_succeeded(reply) ? payload_read_string(&reader) : NULL;
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);

        *ret_available_bytes = xml_number(xml_root(document), "string(available)");
        return xml_string(xml_root(document), "string(target/path)");
}

/* A leftover's name is free in the fleet, though not on its host. */
static bool gives_leftover(GHashTable *leftovers, const char *host, const RpcMessage *reply) {
        PayloadReader reader = payload_reader(reply);
        _cleanup_volume_ VolumeHandle volume =
                rpc_succeeded(reply) ? read_volume(&reader) : (VolumeHandle){ 0 };

        return is_leftover(leftovers, host, &volume);
}

/* Fills in a VolumeSite for each pool. A client works out a volume's path from the pool that it named, which
 * is the first, so a pool in another directory won't do. */
static void
ask_hosts(ProxySession *session, const GPtrArray *pools, const RequestedVolume *volume, VolumeSite *sites) {
        g_autoptr(GByteArray) name = g_byte_array_new(), flags = g_byte_array_new();
        _cleanup_free_ char *named_path = NULL;

        payload_add_string(name, volume->name);
        payload_add_int(flags, 0);
        _cleanup_fanout_ Fanout *active = pools_ask(session, pools, PROC_STORAGE_POOL_IS_ACTIVE, NULL);
        _cleanup_fanout_ Fanout *xml = pools_ask(session, pools, PROC_STORAGE_POOL_GET_XML_DESC, flags);
        _cleanup_fanout_ Fanout *taken = pools_ask(session, pools, PROC_STORAGE_VOL_LOOKUP_BY_NAME, name);
        _cleanup_fanout_ Fanout *backing =
                volume->backing_path ? ask_for_path(session, pools, volume->backing_path) : NULL;

        g_autoptr(GHashTable) leftovers = leftovers_among(fanout_wait(taken));
        g_autoptr(GHashTable) old_bases = backing ? leftovers_among(fanout_wait(backing)) : NULL;

        for (size_t i = 0; i < pools->len; i++) {
                const HostPool *pool = pools->pdata[i];
                bool blocked = gives_leftover(leftovers, pool->host, reply_at(taken, i));
                _cleanup_free_ char *path = read_pool_xml(reply_at(xml, i), &sites[i].available_bytes);

                if (i == 0)
                        named_path = xstrdup(path);
                sites[i].usable =
                        !blocked && rpc_succeeded(reply_at(active, i)) &&
                        payload_first_int(reply_at(active, i)) && streq(path, named_path) &&
                        (!backing || (rpc_succeeded(reply_at(backing, i)) &&
                                      !gives_leftover(old_bases, pool->host, reply_at(backing, i)))) &&
                        (!volume->source_host || streq(volume->source_host, pool->host));
                sites[i].has_name = !blocked && rpc_succeeded(reply_at(taken, i));
        }
}

static int ask_agent(ProxySession *session, const GPtrArray *pools, VolumeSite *sites, Error *error) {
        _cleanup_free_ char *earlier = session_get(session, &session->volume_host);
        _cleanup_list_ GPtrArray *hosts = NULL;
        g_autoptr(GPtrArray) ranked = NULL;

        int r = directory_hosts(&hosts, error);
        if (r >= 0)
                r = booking_rank_hosts(&ranked, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const HostPool, pool, pools) {
                VolumeSite *site = &sites[pool_index];

                if (!g_ptr_array_find_with_equal_func(ranked, pool->host, g_str_equal, &site->rank))
                        site->rank = ranked->len;
                site->has_earlier = streq(pool->host, earlier);
                LIST_FOREACH(const DirectoryHost, host, hosts)
                        if (streq(host->name, pool->host)) {
                                site->local = host->local;
                                site->closed = host->closed;
                        }
        }
        return 0;
}

static void create(ProxyCall *call, const HostPool *pool, PayloadReader *reader, bool binds_vm) {
        g_autoptr(GByteArray) rest = g_byte_array_new();
        ProxySession *session = call->session;

        payload_add_rest(rest, reader);
        _cleanup_rpc_ RpcMessage *own = pool_call_new(pool, call->message->header.procedure, rest);
        _cleanup_rpc_ RpcMessage *reply = host_command(session, pool->host, own);
        if (rpc_succeeded(reply))
                session_set(session, &session->current_host, pool->host);
        else if (binds_vm)
                session_set(session, &session->volume_host, NULL);
        finish_with_volume(call, reply, pool->host, OBJECT_CREATED);
}

void route_volume_create(ProxyCall *call) {
        PayloadReader reader = payload_reader(call->message);
        _cleanup_(new_volume_done) RequestedVolume volume = { 0 };
        ProxySession *session = call->session;
        g_autoptr(GPtrArray) pools = pools_of_call(call, &reader);
        Error error;

        if (!pools)
                return;
        if (read_new_volume(session, reader, &volume, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

        _cleanup_free_ VolumeSite *sites = new0(VolumeSite, pools->len);
        ask_hosts(session, pools, &volume, sites);
        if (ask_agent(session, pools, sites, &error) < 0) {
                call_fail_with(call, &error);
                return;
        }

        size_t chosen = volume_choose_site(sites, pools->len, volume.capacity_bytes);
        const HostPool *pool = pools->pdata[chosen];

        /* libvirt finds a clone's original by its name, so another host would copy a namesake. */
        if (volume.source_host && !sites[chosen].has_name && !streq(volume.source_host, pool->host)) {
                error_format(
                        &error,
                        "The original is on %s, which has no active pool %s in the same directory as on %s.",
                        volume.source_host,
                        pool->name,
                        ((const HostPool *) pools->pdata[0])->host);
                call_fail_with(call, &error);
                return;
        }

        /* A small file on the proxy's own host can follow its VM to any other. The host is noted before the
         * volume is made, since a tool may make several at once. */
        bool binds_vm = !sites[chosen].has_earlier &&
                        (!sites[chosen].local || volume.capacity_bytes > CARRIED_MEDIUM_BYTES_MAX);
        if (binds_vm)
                session_set(session, &session->volume_host, pool->host);
        create(call, pool, &reader, binds_vm);
}
