/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Thin wrappers around the socket calls. */

#include "dbus/peer/net.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"

char *address_to_string(const SocketAddress *address) {
        static const char mapped[] = "::ffff:";
        const struct sockaddr *generic = (const struct sockaddr *) &address->storage;
        char host[NI_MAXHOST];

        if (getnameinfo(generic, address->length, host, sizeof(host), NULL, 0, NI_NUMERICHOST) != 0)
                return xstrdup("unknown");

        /* How an IPv4 peer looks on a socket for both families. */
        bool is_mapped = strncmp(host, mapped, strlen(mapped)) == 0 && strchr(host, '.');
        return xstrdup(is_mapped ? host + strlen(mapped) : host);
}

int net_resolve(const char *host, uint16_t port, int flags, unsigned index, SocketAddress *ret) {
        struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV }, *list;
        char service[sizeof("65535")];
        unsigned count = 1;

        snprintf(service, sizeof(service), "%u", port);
        int r = getaddrinfo(host, service, &hints, &list);
        if (r != 0)
                return r;

        const struct addrinfo *chosen = list;
        for (const struct addrinfo *i = list->ai_next; i; i = i->ai_next)
                count++;
        for (index %= count; index > 0 && chosen->ai_next; index--)
                chosen = chosen->ai_next;

        memcpy(&ret->storage, chosen->ai_addr, chosen->ai_addrlen);
        ret->length = chosen->ai_addrlen;
        freeaddrinfo(list);
        return 0;
}

static int open_socket(const SocketAddress *address) {
        int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        return fd < 0 ? -errno : fd;
}

static int close_with_errno(int fd) {
        int r = -errno;

        close(fd);
        return r;
}

static int listen_at(const char *numeric_address, uint16_t port) {
        SocketAddress address;

        if (net_resolve(numeric_address, port, AI_NUMERICHOST, 0, &address) != 0)
                return -EINVAL;

        int fd = open_socket(&address);
        if (fd < 0)
                return fd;

        (void) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
        if (address.storage.ss_family == AF_INET6)
                (void) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
        if (bind(fd, (struct sockaddr *) &address.storage, address.length) < 0 || listen(fd, SOMAXCONN) < 0)
                return close_with_errno(fd);
        return fd;
}

int net_listen(const char *numeric_address, uint16_t port, Error *error) {
        bool all = isempty(numeric_address);

        int fd = listen_at(all ? "::" : numeric_address, port);
        if (all && (fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL))
                fd = listen_at("0.0.0.0", port);
        if (fd < 0)
                return error_set(error,
                                 fd,
                                 "Can't listen for peers on port %u of %s: %s. Check [Peers] in larsd.conf.",
                                 port,
                                 all ? "this host" : numeric_address,
                                 fd == -EINVAL ? "Not a numeric address" : strerror(-fd));
        return fd;
}

int net_connect(const SocketAddress *address) {
        int fd = open_socket(address);
        if (fd < 0)
                return fd;

        if (connect(fd, (const struct sockaddr *) &address->storage, address->length) < 0 &&
            errno != EINPROGRESS)
                return close_with_errno(fd);
        return fd;
}
