/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/net.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"

/* Lets the timers of many connections share one wake-up. */
#define TIMER_SLACK_USEC (250 * USEC_PER_MSEC)

char *address_to_string(const Address *address) {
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
static int resolve(const char *host, uint16_t port, int flags, unsigned turn, Address *ret) {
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

static int open_socket(const Address *address) {
        int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        return fd < 0 ? -errno : fd;
}

static int close_with_errno(int fd) {
        int r = -errno;

        close(fd);
        return r;
}

static int listen_at(const char *numeric_address, uint16_t port) {
        Address address;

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

int net_connect(const Address *address) {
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
typedef struct Question {
        char *host;
        uint16_t port;
        unsigned turn;
        int fd;
} Question;

typedef struct Resolution {
        int code;
        Address address;
} Resolution;

struct Lookup {
        sd_event_source *source;
        LookupDone done;
        void *userdata;
};

static void question_free(Question *question) {
        close(question->fd);
        free(question->host);
        free(question);
}

static void *answer_question(void *pointer) {
        Question *question = pointer;
        Resolution resolution;

        memset(&resolution, 0, sizeof(resolution));
        resolution.code = resolve(question->host, question->port, 0, question->turn, &resolution.address);
        (void) send(question->fd, &resolution, sizeof(resolution), MSG_NOSIGNAL);
        question_free(question);
        return NULL;
}

static int on_resolution(sd_event_source *source, int fd, _unused_ uint32_t events, void *userdata) {
        Lookup *lookup = userdata;
        Resolution resolution;

        if (recv(fd, &resolution, sizeof(resolution), MSG_DONTWAIT) != sizeof(resolution))
                resolution.code = EAI_FAIL;

        (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
        if (resolution.code == 0)
                lookup->done(lookup->userdata, &resolution.address, NULL);
        else
                lookup->done(lookup->userdata, NULL, gai_strerror(resolution.code));
        return 0;
}

static int start_thread(Question *question) {
        sigset_t all, saved;
        pthread_t thread;

        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &saved);
        int r = pthread_create(&thread, NULL, answer_question, question);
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
                 Lookup **ret) {
        int pair[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        Question *question = new0(Question, 1);
        *question = (Question){ xstrdup(host), port, turn, pair[1] };
        Lookup *lookup = new0(Lookup, 1);
        *lookup = (Lookup){ .done = done, .userdata = userdata };

        int r = sd_event_add_io(event, &lookup->source, pair[0], EPOLLIN, on_resolution, lookup);
        if (r < 0)
                close(pair[0]);
        else {
                (void) sd_event_source_set_io_fd_own(lookup->source, true);
                r = start_thread(question);
        }
        if (r < 0) {
                question_free(question);
                lookup_free(lookup);
                return r;
        }

        *ret = lookup;
        return 0;
}

void lookup_free(Lookup *lookup) {
        if (lookup)
                sd_event_source_disable_unref(lookup->source);
        free(lookup);
}

sd_event_source *deadline_new(sd_event *event, sd_event_time_handler_t handler, void *userdata) {
        sd_event_source *timer;

        /* Once the loop has its clock, which the daemon's first timer gives it, only memory can run out. */
        if (sd_event_add_time(event, &timer, CLOCK_MONOTONIC, USEC_INFINITY, 0, handler, userdata) < 0)
                abort();
        (void) sd_event_source_set_enabled(timer, SD_EVENT_OFF);
        return timer;
}

void timer_arm(sd_event_source *timer, usec_t delay_usec) {
        (void) sd_event_source_set_time(timer, usec_add(clock_usec(CLOCK_MONOTONIC), delay_usec));
        (void) sd_event_source_set_time_accuracy(
                timer, 1 + (delay_usec < USEC_PER_SEC ? delay_usec / 8 : TIMER_SLACK_USEC));
        (void) sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

usec_t clock_usec(clockid_t clock) {
        struct timespec now;

        clock_gettime(clock, &now);
        return (usec_t) now.tv_sec * USEC_PER_SEC + (usec_t) now.tv_nsec / 1000;
}
