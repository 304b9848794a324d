/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/relay.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/alloc.h"
#include "dbus/net.h"
#include "dbus/wire.h"

/* The most that TLS puts in a record. Reading that much leaves nothing in GnuTLS for epoll to miss. One is
 * read in each turn of the loop, so that a flood from one peer holds up nothing else. */
#define RECORD_BYTES (16 * KIB)

#define HEARTBEATS_PER_TIMEOUT 5

/* A daemon that gets less than a fifth of a core could give a peer all of it within the budget, and never
 * get to its operator. So messages also pay for the wait for a processor, but not for a process that was
 * stopped. */
#define WAIT_CHARGED_MAX_USEC (100 * USEC_PER_MSEC)

/* Retries of a lost SYN soon grow far apart, so a new attempt finds a mended link sooner. */
#define CONNECT_TIMEOUT_USEC (4 * USEC_PER_SEC)

typedef enum Phase {
        PHASE_CONNECTING,
        PHASE_HANDSHAKE,
        PHASE_OPEN,
} Phase;

struct Relay {
        RelayConfig config;
        Phase phase;
        int fd;
        gnutls_session_t session;
        sd_event_source *io, *timer, *resume;
        char *failure;

        GByteArray *input;
        GByteArray *output;
        size_t output_sent;  /* of `output` */
        bool record_pending; /* GnuTLS holds the rest of a record that the socket didn't take */

        usec_t heard_usec; /* the last whole message, or the start */
        usec_t sent_usec;
};

void relay_fail(Relay *relay, const char *format, ...) {
        va_list arguments;

        if (relay->failure)
                return;

        va_start(arguments, format);
        relay->failure = g_strdup_vprintf(format, arguments);
        va_end(arguments);

        (void) sd_event_source_set_enabled(relay->io, SD_EVENT_OFF);
        timer_arm(relay->timer, 0);
}

static void fail_tls(Relay *relay, int code) {
        if (code == GNUTLS_E_FATAL_ALERT_RECEIVED)
                relay_fail(
                        relay,
                        "It refused this host (%s). Check that it lists this host, and trusts this host's "
                        "certificate; its log says which.",
                        strempty(gnutls_alert_get_name(gnutls_alert_get(relay->session))));
        else if (code == 0 || code == GNUTLS_E_PREMATURE_TERMINATION || code == GNUTLS_E_PULL_ERROR ||
                 code == GNUTLS_E_PUSH_ERROR)
                relay_fail(relay, "The connection was closed.");
        else
                relay_fail(relay, "TLS failed: %s", gnutls_strerror(code));
}

static bool must_wait(ssize_t code) {
        return code < 0 && !gnutls_error_is_fatal((int) code);
}

static void watch(Relay *relay, uint32_t events) {
        (void) sd_event_source_set_io_events(relay->io, events);
}

static void write_output(Relay *relay) {
        while (relay->output_sent < relay->output->len) {
                const uint8_t *data = relay->output->data + relay->output_sent;
                size_t size = relay->output->len - relay->output_sent;

                ssize_t n = relay->record_pending ? gnutls_record_send(relay->session, NULL, 0)
                                                  : gnutls_record_send(relay->session, data, size);
                relay->record_pending = must_wait(n);
                if (relay->record_pending)
                        break;
                if (n < 0) {
                        /* Reading tells more: an alert may have come before the end. */
                        shutdown(relay->fd, SHUT_RD);
                        n = (ssize_t) size;
                }
                relay->output_sent += n;
        }

        if (relay->output_sent > relay->output->len / 2) {
                bytes_discard(&relay->output, relay->output_sent);
                relay->output_sent = 0;
        }
        watch(relay, relay->record_pending ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void relay_send(Relay *relay, const GByteArray *message) {
        if (relay->output->len - relay->output_sent + message->len > RELAY_QUEUE_BYTES_MAX)
                relay_fail(relay, "It has left %s unread.", FORMAT_SIZE(RELAY_QUEUE_BYTES_MAX));
        if (relay->failure)
                return;

        relay->sent_usec = clock_usec(CLOCK_MONOTONIC);
        g_byte_array_append(relay->output, message->data, message->len);
        write_output(relay);
}

static void on_frame(void *userdata, const uint8_t *data, size_t size) {
        Relay *relay = userdata;

        relay->heard_usec = clock_usec(CLOCK_MONOTONIC);
        if (!relay->failure)
                relay->config.callbacks->message(relay->config.userdata, data, size);
}

static void read_input(Relay *relay) {
        uint8_t record[RECORD_BYTES];

        ssize_t n = gnutls_record_recv(relay->session, record, sizeof(record));
        if (must_wait(n))
                return;
        if (n <= 0) {
                fail_tls(relay, (int) n);
                return;
        }

        int r = wire_split(&relay->input, record, n, on_frame, relay);
        if (r == -EMSGSIZE)
                relay_fail(relay, "It sent a message of over %s.", FORMAT_SIZE(WIRE_MESSAGE_BYTES_MAX));
        else if (r < 0)
                relay_fail(relay, "It sent something other than a D-Bus signal. Is it larsd?");
}

static int on_certificate(gnutls_session_t session) {
        Relay *relay = gnutls_session_get_ptr(session);
        Error error;

        if (relay->config.callbacks->authorize(relay->config.userdata, session, &error) >= 0)
                return 0;

        relay_fail(relay, "%s", error.message);
        return GNUTLS_E_CERTIFICATE_ERROR;
}

static void shake_hands(Relay *relay) {
        int r = gnutls_handshake(relay->session);

        if (must_wait(r))
                watch(relay, gnutls_record_get_direction(relay->session) ? EPOLLOUT : EPOLLIN);
        else if (r < 0) {
                fail_tls(relay, r);
                (void) gnutls_alert_send_appropriate(relay->session, r);
        } else {
                relay->phase = PHASE_OPEN;
                watch(relay, EPOLLIN);
                timer_arm(relay->timer, relay->config.timeout_usec / HEARTBEATS_PER_TIMEOUT);
                relay->config.callbacks->ready(relay->config.userdata);
        }
}

static void finish_connecting(Relay *relay) {
        int code = 0;

        (void) getsockopt(relay->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof(code) });
        if (code != 0) {
                relay_fail(relay,
                           "Can't connect: %s. Is larsd running there, and its port open?",
                           strerror(code));
                return;
        }

        relay->phase = PHASE_HANDSHAKE;
        timer_arm(relay->timer, relay->config.timeout_usec);
        shake_hands(relay);
}

static int on_io(_unused_ sd_event_source *source, _unused_ int fd, uint32_t events, void *userdata) {
        Relay *relay = userdata;
        usec_t began_usec = budget_clock(), wait_usec = budget_wait_usec(relay->config.budget);
        usec_t held_usec = 0;

        /* TCP then slows the sender down, and nothing is lost. */
        if (wait_usec > 0) {
                (void) sd_event_source_set_enabled(relay->io, SD_EVENT_OFF);
                timer_arm(relay->resume, wait_usec);
                return 0;
        }

        if (relay->phase == PHASE_CONNECTING)
                finish_connecting(relay);
        else if (relay->phase == PHASE_HANDSHAKE)
                shake_hands(relay);
        else {
                usec_t start_usec = clock_usec(CLOCK_MONOTONIC);

                if (events & EPOLLOUT)
                        write_output(relay);
                if (events & ~EPOLLOUT)
                        read_input(relay);
                held_usec = MIN(clock_usec(CLOCK_MONOTONIC) - start_usec, WAIT_CHARGED_MAX_USEC);
        }

        usec_t worked_usec = budget_clock() - began_usec;
        budget_spend(relay->config.budget, MAX(worked_usec, held_usec));
        return 0;
}

static int on_resume(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Relay *relay = userdata;

        if (!relay->failure)
                (void) sd_event_source_set_enabled(relay->io, SD_EVENT_ON);
        return 0;
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Relay *relay = userdata;
        usec_t now_usec = clock_usec(CLOCK_MONOTONIC), timeout_usec = relay->config.timeout_usec;
        usec_t heartbeat_usec = timeout_usec / HEARTBEATS_PER_TIMEOUT;

        if (relay->failure)
                relay->config.callbacks->closed(relay->config.userdata, relay->failure);
        else if (relay->phase == PHASE_CONNECTING)
                relay_fail(relay, "It doesn't answer. Is the host up, and its port open?");
        else if (relay->phase == PHASE_HANDSHAKE)
                relay_fail(
                        relay, "It didn't finish the TLS handshake in %s.", FORMAT_DURATION(timeout_usec));
        else if (now_usec - relay->heard_usec >= timeout_usec)
                relay_fail(relay, "It has been silent for %s.", FORMAT_DURATION(timeout_usec));
        else {
                timer_arm(relay->timer, heartbeat_usec);
                if (now_usec - relay->sent_usec >= heartbeat_usec / 2)
                        relay->config.callbacks->idle(relay->config.userdata);
        }
        return 0;
}

static int start_session(Relay *relay) {
        const RelayConfig *config = &relay->config;
        unsigned role = config->outgoing ? GNUTLS_CLIENT | GNUTLS_FORCE_CLIENT_CERT : GNUTLS_SERVER;

        if (gnutls_init(&relay->session, role | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS) <
                    0 ||
            gnutls_set_default_priority_append(relay->session, "-VERS-TLS1.1:-VERS-TLS1.0", NULL, 0) < 0 ||
            gnutls_credentials_set(relay->session,
                                   GNUTLS_CRD_CERTIFICATE,
                                   config->outgoing ? config->trust->client : config->trust->server) < 0)
                return -EPROTO;

        if (!config->outgoing) {
                gnutls_certificate_server_set_request(relay->session, GNUTLS_CERT_REQUIRE);
                gnutls_certificate_send_x509_rdn_sequence(relay->session, 1);
        }
        gnutls_session_set_ptr(relay->session, relay);
        gnutls_session_set_verify_function(relay->session, on_certificate);
        gnutls_transport_set_int(relay->session, relay->fd);
        return 0;
}

int relay_new(sd_event *event, int fd, const RelayConfig *config, Relay **ret) {
        Relay *relay = new0(Relay, 1);
        unsigned timeout_msec = config->timeout_usec / USEC_PER_MSEC;

        *relay = (Relay){
                .config = *config,
                .phase = config->outgoing ? PHASE_CONNECTING : PHASE_HANDSHAKE,
                .fd = fd,
                .timer = deadline_new(event, on_timer, relay),
                .resume = deadline_new(event, on_resume, relay),
                .input = g_byte_array_new(),
                .output = g_byte_array_new(),
                .heard_usec = clock_usec(CLOCK_MONOTONIC),
        };
        trust_ref(config->trust);

        /* A guest stands still until a commit arrives, so no message waits for company. */
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        (void) setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_msec, sizeof(timeout_msec));

        int r = start_session(relay);
        if (r >= 0)
                r = sd_event_add_io(
                        event, &relay->io, fd, config->outgoing ? EPOLLOUT : EPOLLIN, on_io, relay);
        if (r < 0) {
                relay_free(relay);
                return r;
        }

        if (!config->outgoing)
                (void) sd_event_source_set_priority(relay->io, PRIORITY_VISITORS);
        timer_arm(relay->timer, config->outgoing ? CONNECT_TIMEOUT_USEC : config->timeout_usec);
        *ret = relay;
        return 0;
}

void relay_free(Relay *relay) {
        if (!relay)
                return;

        sd_event_source_disable_unref(relay->io);
        sd_event_source_disable_unref(relay->timer);
        sd_event_source_disable_unref(relay->resume);
        g_clear_pointer(&relay->session, gnutls_deinit);
        close(relay->fd);
        trust_unref(relay->config.trust);
        g_byte_array_unref(relay->input);
        g_byte_array_unref(relay->output);
        g_free(relay->failure);
        free(relay);
}

void relay_admit(Relay *relay, Budget *budget) {
        relay->config.budget = budget;
        (void) sd_event_source_set_priority(relay->io, SD_EVENT_PRIORITY_NORMAL);
}

bool relay_is_connecting(const Relay *relay) {
        return relay->phase == PHASE_CONNECTING;
}

bool relay_is_behind(const Relay *relay) {
        return relay->record_pending;
}

gnutls_session_t relay_session(const Relay *relay) {
        return relay->session;
}
