/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Resolves a peer's name without blocking the event loop.
 *
 * getaddrinfo() can't be cancelled, so its thread shares nothing with the loop but a socket pair. If the
 * lookup has been freed by the time the thread answers, the answer is lost with the socket. */

#include "dbus/peer/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/alloc.h"

typedef struct LookupRequest {
        char *host;
        uint16_t port;
        unsigned attempt;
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
        result.code = net_resolve(request->host, request->port, 0, request->attempt, &result.address);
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
                 unsigned attempt,
                 LookupDone done,
                 void *userdata,
                 NameLookup **ret) {
        int pair[2];

        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        LookupRequest *request = new0(LookupRequest, 1);
        *request = (LookupRequest){ xstrdup(host), port, attempt, pair[1] };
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
