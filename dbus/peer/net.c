/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/peer/net.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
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

/* Returns getaddrinfo()'s code. */
static int resolve(const char *host, uint16_t port, int flags, unsigned turn, SocketAddress *ret) {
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
        for (turn %= count; turn > 0 && chosen->ai_next; turn--)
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

        if (resolve(numeric_address, port, AI_NUMERICHOST, 0, &address) != 0)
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

/* getaddrinfo() can't be cancelled, so its thread shares nothing with the loop but a socket pair. If nobody
 * waits any more, its answer goes nowhere. */
typedef struct LookupRequest {
        char *host;
        uint16_t port;
        unsigned turn;
        int fd;
} LookupRequest;

typedef struct LookupResult {
        int code;
        SocketAddress address;
} LookupResult;

struct NameLookup {
        sd_event_source *source;
        LookupDone done;
        void *userdata;
};

static void lookup_request_free(LookupRequest *request) {
        close(request->fd);
        free(request->host);
        free(request);
}

static void *lookup_thread(void *pointer) {
        LookupRequest *request = pointer;
        LookupResult result;

        memset(&result, 0, sizeof(result));
        result.code = resolve(request->host, request->port, 0, request->turn, &result.address);
        (void) send(request->fd, &result, sizeof(result), MSG_NOSIGNAL);
        lookup_request_free(request);
        return NULL;
}

static int on_result(sd_event_source *source, int fd, _unused_ uint32_t events, void *userdata) {
        NameLookup *lookup = userdata;
        LookupResult result;

        if (recv(fd, &result, sizeof(result), MSG_DONTWAIT) != sizeof(result))
                result.code = EAI_FAIL;

        (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
        if (result.code == 0)
                lookup->done(lookup->userdata, &result.address, NULL);
        else
                lookup->done(lookup->userdata, NULL, gai_strerror(result.code));
        return 0;
}

static int start_thread(LookupRequest *request) {
        sigset_t all, saved;
        pthread_t thread;

        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &saved);
        int r = pthread_create(&thread, NULL, lookup_thread, request);
        pthread_sigmask(SIG_SETMASK, &saved, NULL);

        if (r == 0)
                pthread_detach(thread);
        return -r;
}

int lookup_start(sd_event *event,
                 const char *host,
                 uint16_t port,
                 unsigned turn,
                 LookupDone done,
                 void *userdata,
                 NameLookup **ret) {
        int pair[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        LookupRequest *request = new0(LookupRequest, 1);
        *request = (LookupRequest){ xstrdup(host), port, turn, pair[1] };
        NameLookup *lookup = new0(NameLookup, 1);
        *lookup = (NameLookup){ .done = done, .userdata = userdata };

        int r = sd_event_add_io(event, &lookup->source, pair[0], EPOLLIN, on_result, lookup);
        if (r < 0)
                close(pair[0]);
        else {
                (void) sd_event_source_set_io_fd_own(lookup->source, true);
                r = start_thread(request);
        }
        if (r < 0) {
                lookup_request_free(request);
                lookup_free(lookup);
                return r;
        }

        *ret = lookup;
        return 0;
}

void lookup_free(NameLookup *lookup) {
        if (lookup)
                sd_event_source_disable_unref(lookup->source);
        free(lookup);
}
