/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Drives a non-blocking GnuTLS session: connecting, the handshake, reading, writing and timeouts. */

#include "dbus/peer/tls-stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/alloc.h"
#include "dbus/loop/timer.h"
#include "dbus/peer/wire.h"

/* The most that TLS puts in a record. Reading that much leaves nothing in GnuTLS for epoll to miss. One is
 * read in each turn of the loop, so that a flood from one peer holds up nothing else. */
#define RECORD_BYTES (16 * KIB)

#define HEARTBEATS_PER_TIMEOUT 5

/* A daemon that gets less than a fifth of a core could spend all of it on one peer and stay within that
 * peer's budget of CPU time. So a message is charged its elapsed time if that is more. The charge is capped,
 * so that a peer doesn't pay for a time in which the daemon was stopped. */

#define WAIT_CHARGED_MAX_USEC (100 * USEC_PER_MSEC)

/* Retries of a lost SYN soon grow far apart, so a new attempt finds a mended link sooner. */
#define CONNECT_TIMEOUT_USEC (4 * USEC_PER_SEC)

typedef enum TlsPhase {
        PHASE_CONNECTING,
        PHASE_HANDSHAKE,
        PHASE_OPEN,
} TlsPhase;

struct TlsStream {
        TlsStreamConfig config;
        TlsPhase phase;
        int fd;
        gnutls_session_t session;
        sd_event_source *io, *timer, *resume;
        char *failure;

        GByteArray *input;
        GByteArray *output;
        size_t output_sent;  /* of `output` */
        bool record_pending; /* GnuTLS holds the rest of a record that the socket didn't take */

        usec_t heard_usec; /* when the last whole message arrived, or the stream began */
        usec_t sent_usec;
};

void tls_stream_fail(TlsStream *stream, const char *format, ...) {
        va_list arguments;

        if (stream->failure)
                return;

        va_start(arguments, format);
        stream->failure = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        (void) sd_event_source_set_enabled(stream->io, SD_EVENT_OFF);
        oneshot_arm(stream->timer, 0);
}

static void fail_tls(TlsStream *stream, int code) {
        if (code == GNUTLS_E_FATAL_ALERT_RECEIVED)
                tls_stream_fail(
                        stream,
                        "It refused this host (%s). Check that it lists this host, and trusts this host's "
                        "certificate; its log says which.",
                        strempty(gnutls_alert_get_name(gnutls_alert_get(stream->session))));
        else if (code == 0 || code == GNUTLS_E_PREMATURE_TERMINATION || code == GNUTLS_E_PULL_ERROR ||
                 code == GNUTLS_E_PUSH_ERROR)
                tls_stream_fail(stream, "The connection was closed.");
        else
                tls_stream_fail(stream, "TLS failed: %s", gnutls_strerror(code));
}

static bool must_wait(ssize_t code) {
        return code < 0 && !gnutls_error_is_fatal((int) code);
}

static void watch(TlsStream *stream, uint32_t events) {
        (void) sd_event_source_set_io_events(stream->io, events);
}

static void write_output(TlsStream *stream) {
        while (stream->output_sent < stream->output->len) {
                const uint8_t *data = stream->output->data + stream->output_sent;
                size_t size = stream->output->len - stream->output_sent;

                ssize_t n = stream->record_pending ? gnutls_record_send(stream->session, NULL, 0)
                                                   : gnutls_record_send(stream->session, data, size);
                stream->record_pending = must_wait(n);
                if (stream->record_pending)
                        break;
                if (n < 0) {
                        /* Let the read side report the failure, since an alert may be waiting there. */
                        shutdown(stream->fd, SHUT_RD);
                        n = (ssize_t) size;
                }
                stream->output_sent += n;
        }

        if (stream->output_sent > stream->output->len / 2) {
                bytes_discard(&stream->output, stream->output_sent);
                stream->output_sent = 0;
        }
        watch(stream, stream->record_pending ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void tls_stream_send(TlsStream *stream, const GByteArray *message) {
        if (stream->output->len - stream->output_sent + message->len > TLS_STREAM_QUEUE_BYTES_MAX)
                tls_stream_fail(stream, "It has left %s unread.", FORMAT_SIZE(TLS_STREAM_QUEUE_BYTES_MAX));
        if (stream->failure)
                return;

        stream->sent_usec = clock_usec(CLOCK_MONOTONIC);
        g_byte_array_append(stream->output, message->data, message->len);
        write_output(stream);
}

static void on_frame(void *userdata, const uint8_t *data, size_t size) {
        TlsStream *stream = userdata;

        stream->heard_usec = clock_usec(CLOCK_MONOTONIC);
        if (!stream->failure)
                stream->config.callbacks->message(stream->config.userdata, data, size);
}

static void read_input(TlsStream *stream) {
        uint8_t record[RECORD_BYTES];

        ssize_t n = gnutls_record_recv(stream->session, record, sizeof(record));
        if (must_wait(n))
                return;
        if (n <= 0) {
                fail_tls(stream, (int) n);
                return;
        }

        int r = wire_split(&stream->input, record, n, on_frame, stream);
        if (r == -EMSGSIZE)
                tls_stream_fail(
                        stream, "It sent a message of over %s.", FORMAT_SIZE(WIRE_MESSAGE_BYTES_MAX));
        else if (r < 0)
                tls_stream_fail(stream, "It sent something other than a D-Bus signal. Is it larsd?");
}

static int on_certificate(gnutls_session_t session) {
        TlsStream *stream = gnutls_session_get_ptr(session);
        Error error;

        if (stream->config.callbacks->authorize(stream->config.userdata, session, &error) >= 0)
                return 0;

        tls_stream_fail(stream, "%s", error.message);
        return GNUTLS_E_CERTIFICATE_ERROR;
}

static void continue_handshake(TlsStream *stream) {
        int r = gnutls_handshake(stream->session);

        if (must_wait(r))
                watch(stream, gnutls_record_get_direction(stream->session) ? EPOLLOUT : EPOLLIN);
        else if (r < 0) {
                fail_tls(stream, r);
                (void) gnutls_alert_send_appropriate(stream->session, r);
        } else {
                stream->phase = PHASE_OPEN;
                watch(stream, EPOLLIN);
                oneshot_arm(stream->timer, stream->config.timeout_usec / HEARTBEATS_PER_TIMEOUT);
                stream->config.callbacks->ready(stream->config.userdata);
        }
}

static void finish_connecting(TlsStream *stream) {
        int code = 0;

        (void) getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) });
        if (code != 0) {
                tls_stream_fail(stream,
                                "Can't connect: %s. Is larsd running there, and its port open?",
                                strerror(code));
                return;
        }

        stream->phase = PHASE_HANDSHAKE;
        oneshot_arm(stream->timer, stream->config.timeout_usec);
        continue_handshake(stream);
}

static int on_io(_unused_ sd_event_source *source, _unused_ int fd, uint32_t events, void *userdata) {
        TlsStream *stream = userdata;
        usec_t began_usec = budget_clock(), wait_usec = budget_wait_usec(stream->config.budget);
        usec_t elapsed_usec = 0;

        /* Stop reading while the budget is spent. TCP then slows the sender down, and nothing is lost. */
        if (wait_usec > 0) {
                (void) sd_event_source_set_enabled(stream->io, SD_EVENT_OFF);
                oneshot_arm(stream->resume, wait_usec);
                return 0;
        }

        if (stream->phase == PHASE_CONNECTING)
                finish_connecting(stream);
        else if (stream->phase == PHASE_HANDSHAKE)
                continue_handshake(stream);
        else {
                usec_t start_usec = clock_usec(CLOCK_MONOTONIC);

                if (events & EPOLLOUT)
                        write_output(stream);
                if (events & ~EPOLLOUT)
                        read_input(stream);
                elapsed_usec = MIN(clock_usec(CLOCK_MONOTONIC) - start_usec, WAIT_CHARGED_MAX_USEC);
        }

        usec_t worked_usec = budget_clock() - began_usec;
        budget_spend(stream->config.budget, MAX(worked_usec, elapsed_usec));
        return 0;
}

static int on_resume(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        TlsStream *stream = userdata;

        if (!stream->failure)
                (void) sd_event_source_set_enabled(stream->io, SD_EVENT_ON);
        return 0;
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        TlsStream *stream = userdata;
        usec_t now_usec = clock_usec(CLOCK_MONOTONIC), timeout_usec = stream->config.timeout_usec;
        usec_t heartbeat_usec = timeout_usec / HEARTBEATS_PER_TIMEOUT;

        if (stream->failure)
                stream->config.callbacks->closed(stream->config.userdata, stream->failure);
        else if (stream->phase == PHASE_CONNECTING)
                tls_stream_fail(stream, "It doesn't answer. Is the host up, and its port open?");
        else if (stream->phase == PHASE_HANDSHAKE)
                tls_stream_fail(
                        stream, "It didn't finish the TLS handshake in %s.", FORMAT_DURATION(timeout_usec));
        else if (now_usec - stream->heard_usec >= timeout_usec)
                tls_stream_fail(stream, "Nothing came from it for %s.", FORMAT_DURATION(timeout_usec));
        else {
                oneshot_arm(stream->timer, heartbeat_usec);
                if (now_usec - stream->sent_usec >= heartbeat_usec / 2)
                        stream->config.callbacks->idle(stream->config.userdata);
        }
        return 0;
}

static int start_session(TlsStream *stream) {
        const TlsStreamConfig *config = &stream->config;
        unsigned role = config->outgoing ? GNUTLS_CLIENT | GNUTLS_FORCE_CLIENT_CERT : GNUTLS_SERVER;

        if (gnutls_init(&stream->session, role | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS) <
                    0 ||
            gnutls_set_default_priority_append(stream->session, "-VERS-TLS1.1:-VERS-TLS1.0", NULL, 0) < 0 ||
            gnutls_credentials_set(stream->session,
                                   GNUTLS_CRD_CERTIFICATE,
                                   config->outgoing ? config->credentials->client
                                                    : config->credentials->server) < 0)
                return -EPROTO;

        if (!config->outgoing) {
                gnutls_certificate_server_set_request(stream->session, GNUTLS_CERT_REQUIRE);
                gnutls_certificate_send_x509_rdn_sequence(stream->session, 1);
        }
        gnutls_session_set_ptr(stream->session, stream);
        gnutls_session_set_verify_function(stream->session, on_certificate);
        gnutls_transport_set_int(stream->session, stream->fd);
        return 0;
}

int tls_stream_new(sd_event *event, int fd, const TlsStreamConfig *config, TlsStream **ret) {
        TlsStream *stream = new0(TlsStream, 1);
        unsigned timeout_msec = config->timeout_usec / USEC_PER_MSEC;

        *stream = (TlsStream){
                .config = *config,
                .phase = config->outgoing ? PHASE_CONNECTING : PHASE_HANDSHAKE,
                .fd = fd,
                .timer = oneshot_new(event, on_timer, stream),
                .resume = oneshot_new(event, on_resume, stream),
                .input = g_byte_array_new(),
                .output = g_byte_array_new(),
                .heard_usec = clock_usec(CLOCK_MONOTONIC),
        };
        tls_credentials_ref(config->credentials);

        /* A guest stays paused until a commit arrives, so small messages must not be held back. */
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        (void) setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_msec, sizeof(timeout_msec));

        int r = start_session(stream);
        if (r >= 0)
                r = sd_event_add_io(
                        event, &stream->io, fd, config->outgoing ? EPOLLOUT : EPOLLIN, on_io, stream);
        if (r < 0) {
                tls_stream_free(stream);
                return r;
        }

        if (!config->outgoing)
                (void) sd_event_source_set_priority(stream->io, PRIORITY_CLIENTS);
        oneshot_arm(stream->timer, config->outgoing ? CONNECT_TIMEOUT_USEC : config->timeout_usec);
        *ret = stream;
        return 0;
}

void tls_stream_free(TlsStream *stream) {
        if (!stream)
                return;

        sd_event_source_disable_unref(stream->io);
        sd_event_source_disable_unref(stream->timer);
        sd_event_source_disable_unref(stream->resume);
        g_clear_pointer(&stream->session, gnutls_deinit);
        close(stream->fd);
        tls_credentials_unref(stream->config.credentials);
        g_byte_array_unref(stream->input);
        g_byte_array_unref(stream->output);
        g_free(stream->failure);
        free(stream);
}

void tls_stream_admit(TlsStream *stream, Budget *budget) {
        stream->config.budget = budget;
        (void) sd_event_source_set_priority(stream->io, SD_EVENT_PRIORITY_NORMAL);
}

bool tls_stream_is_connecting(const TlsStream *stream) {
        return stream->phase == PHASE_CONNECTING;
}

bool tls_stream_is_open(const TlsStream *stream) {
        return stream->phase == PHASE_OPEN;
}

bool tls_stream_is_behind(const TlsStream *stream) {
        return stream->record_pending;
}

gnutls_session_t tls_stream_session(const TlsStream *stream) {
        return stream->session;
}
