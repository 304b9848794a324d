/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Queries and parses SRV records with the C library's resolver. */

#include "agent/network/srv.h"

#include <arpa/nameser.h>
#include <errno.h>
#include <netdb.h>
#include <resolv.h>

#include "base/alloc.h"

/* A record's data is its priority, its weight, its port and its target. All peers are equal, so the first
 * two mean nothing here. */
#define PORT_OFFSET 4
#define TARGET_OFFSET 6

/* Returns the answer's size. */
static int ask(const char *name, uint8_t answer[static NS_MAXMSG], Error *error) {
        struct __res_state resolver = { 0 };

        if (res_ninit(&resolver) < 0)
                return error_set(error, -EIO, "the resolver cannot be set up");

        int size = res_nquery(&resolver, name, ns_c_in, ns_t_srv, answer, NS_MAXMSG);
        int cause = resolver.res_h_errno;
        res_nclose(&resolver);

        if (size >= 0)
                return MIN(size, NS_MAXMSG);
        if (cause == HOST_NOT_FOUND || cause == NO_DATA)
                return error_set(error, -ENOENT, "it has no SRV records");
        return error_set(error, -EIO, "no name server gives an answer");
}

/* NULL unless the record names a host. The target "." says that there is none. */
static ListedHost *host_of(ns_msg message, ns_rr record) {
        char target[NS_MAXDNAME];

        if (ns_rr_type(record) != ns_t_srv || ns_rr_rdlen(record) <= TARGET_OFFSET ||
            dn_expand(ns_msg_base(message),
                      ns_msg_end(message),
                      ns_rr_rdata(record) + TARGET_OFFSET,
                      target,
                      sizeof target) < 0 ||
            !is_host_name(target))
                return NULL;

        g_autofree char *name = g_ascii_strdown(target, -1);
        ListedHost *host = record_new(&listed_host_schema);
        *host = (ListedHost){ xstrdup(name), .port = ns_get16(ns_rr_rdata(record) + PORT_OFFSET) };
        return host;
}

static int compare_hosts(const void *left, const void *right) {
        const ListedHost *a = *(const ListedHost *const *) left, *b = *(const ListedHost *const *) right;
        int order = strcmp(a->name, b->name);

        return order != 0 ? order : (int) a->port - (int) b->port;
}

int srv_lookup(const char *name, GPtrArray **ret_hosts, usec_t *ret_valid_usec, Error *error) {
        _cleanup_free_ uint8_t *answer = new0(uint8_t, NS_MAXMSG);
        _cleanup_list_ GPtrArray *hosts = NULL;
        uint32_t seconds = UINT32_MAX;
        ns_msg message;
        ns_rr record;

        int size = ask(name, answer, error);
        if (size < 0)
                return size;
        if (ns_initparse(answer, size, &message) < 0)
                return error_set(error, -EBADMSG, "the answer is damaged");

        /* Each host could be given another part. */
        if (ns_msg_getflag(message, ns_f_tc))
                return error_set(
                        error,
                        -EMSGSIZE,
                        "it has more records than one answer holds, so spread them over several names");

        for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
                if (ns_parserr(&message, ns_s_an, i, &record) < 0)
                        return error_set(error, -EBADMSG, "the answer is damaged");

                ListedHost *host = host_of(message, record);
                if (host)
                        list_append(&hosts, host);
                seconds = MIN(seconds, ns_rr_ttl(record));
        }
        if (!hosts)
                return error_set(error, -ENOENT, "its SRV records name no host");

        /* Servers shuffle their records. */
        g_ptr_array_sort(hosts, compare_hosts);
        *ret_hosts = TAKE_PTR(hosts);
        *ret_valid_usec = seconds * USEC_PER_SEC;
        return 0;
}
