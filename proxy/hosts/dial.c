/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Resolves, connects and shakes hands. The sockets block, since each has a thread of its own. */

#include "proxy/hosts/dial.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/alloc.h"
#include "proxy/hosts/threads.h"

#define LIBVIRT_TLS_PORT 16514
#define CONNECT_SECONDS 5
#define HANDSHAKE_TICKS 10
#define CREDENTIALS_USEC USEC_PER_MINUTE

static CertificatePaths certificate_paths;
static GMutex credentials_lock;
static TlsCredentials *loaded_credentials;
static usec_t loaded_usec;

void dial_set_certificates(const CertificatePaths *paths) {
        certificate_paths = *paths;
}

static int get_credentials(TlsCredentials **ret, Error *error) {
        HOLD_LOCK(&credentials_lock);
        usec_t now_usec = monotonic_usec();

        if (!loaded_credentials || now_usec > loaded_usec + CREDENTIALS_USEC) {
                g_clear_pointer(&loaded_credentials, tls_credentials_unref);
                int r = tls_credentials_load(&certificate_paths, &loaded_credentials, error);
                if (r < 0)
                        return r;
                loaded_usec = now_usec;
        }
        *ret = tls_credentials_ref(loaded_credentials);
        return 0;
}

char *uri_without_host(const char *uri) {
        g_autoptr(GUri) parts = g_uri_parse(strempty(uri), G_URI_FLAGS_ENCODED, NULL);

        if (!parts)
                return NULL;

        const char *scheme = g_uri_get_scheme(parts);
        return xasprintf("%.*s://%s", (int) strcspn(scheme, "+"), scheme, g_uri_get_path(parts));
}

static void set_timeout(int fd, int option, usec_t usec) {
        struct timeval timeout = { (time_t) (usec / USEC_PER_SEC), (suseconds_t) (usec % USEC_PER_SEC) };

        (void) setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
}

static int connect_to_address(const struct addrinfo *address) {
        int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0)
                return -errno;

        set_timeout(fd, SO_SNDTIMEO, CONNECT_SECONDS * USEC_PER_SEC);
        if (connect(fd, address->ai_addr, address->ai_addrlen) < 0) {
                int r = errno == EINPROGRESS ? -ETIMEDOUT : -errno;

                close(fd);
                return r;
        }
        set_timeout(fd, SO_SNDTIMEO, DIAL_TICK_USEC);
        set_timeout(fd, SO_RCVTIMEO, DIAL_TICK_USEC);
        (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
        return fd;
}

static int connect_to_name(const char *host, int port, Error *error) {
        struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *list;
        _cleanup_free_ char *service = xasprintf("%d", port);
        int fd = -EHOSTUNREACH;

        int r = getaddrinfo(host, service, &hints, &list);
        if (r != 0)
                return error_set(error, -EHOSTUNREACH, "%s can't be resolved: %s", host, gai_strerror(r));

        for (const struct addrinfo *address = list; address && fd < 0; address = address->ai_next)
                fd = connect_to_address(address);
        freeaddrinfo(list);
        return fd < 0 ? error_set(error, fd, "port %d of %s: %s", port, host, g_strerror(-fd)) : fd;
}

static int explain_handshake(gnutls_session_t tls, int code, Error *error) {
        gnutls_datum_t text;

        if (code == GNUTLS_E_AGAIN)
                return error_set(error, -ETIMEDOUT, "the TLS handshake timed out");
        if (code != GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR ||
            gnutls_certificate_verification_status_print(
                    gnutls_session_get_verify_cert_status(tls), GNUTLS_CRT_X509, &text, 0) < 0)
                return error_set(error, -EIO, "the TLS handshake failed: %s", gnutls_strerror(code));

        error_format(error, "its certificate is refused: %s", g_strchomp((char *) text.data));
        gnutls_free(text.data);
        return -EACCES;
}

static int shake_hands(DialledSocket *socket, const char *host, Error *error) {
        int ticks = 0, r;

        if (gnutls_init(&socket->tls, GNUTLS_CLIENT | GNUTLS_NO_SIGNAL) < 0 ||
            gnutls_set_default_priority(socket->tls) < 0 ||
            gnutls_credentials_set(socket->tls, GNUTLS_CRD_CERTIFICATE, socket->credentials->client) < 0)
                return error_set(error, -EIO, "GnuTLS can't be set up");
        gnutls_session_set_verify_cert(socket->tls, host, 0);
        gnutls_handshake_set_timeout(socket->tls, 0);
        gnutls_transport_set_int(socket->tls, socket->fd);

        do
                r = gnutls_handshake(socket->tls);
        while (r < 0 && !gnutls_error_is_fatal(r) && ++ticks < HANDSHAKE_TICKS);
        if (r < 0)
                return explain_handshake(socket->tls, r, error);

        /* libvirtd says with one byte that it accepts the client's certificate, and otherwise hangs up. */
        char accepted = 0;
        do
                r = (int) gnutls_record_recv(socket->tls, &accepted, 1);
        while (r < 0 && !gnutls_error_is_fatal(r) && ++ticks < HANDSHAKE_TICKS);
        if (r == GNUTLS_E_AGAIN)
                return explain_handshake(socket->tls, r, error);
        if (accepted != 1)
                return error_set(error,
                                 -EACCES,
                                 "it refuses this host's client certificate; see its log, and "
                                 "tls_allowed_dn_list in its libvirtd.conf");
        return 0;
}

int dial(const char *uri, DialledSocket *ret, Error *error) {
        g_autoptr(GUri) parts = g_uri_parse(strempty(uri), G_URI_FLAGS_ENCODED, NULL);
        const char *host = parts ? g_uri_get_host(parts) : NULL;
        const char *transport = parts ? strchr(g_uri_get_scheme(parts), '+') : NULL;
        _cleanup_(dialled_socket_done) DialledSocket socket = { -1 };

        if (isempty(host) || (transport && !streq(transport, "+tls")))
                return error_set(
                        error,
                        -EPROTONOSUPPORT,
                        "its URI is \"%s\", and larsd-proxy needs TLS; see Transport= in larsd.conf",
                        strempty(uri));

        int r = get_credentials(&socket.credentials, error);
        if (r < 0)
                return r;

        int port = g_uri_get_port(parts);
        socket.fd = connect_to_name(host, port > 0 ? port : LIBVIRT_TLS_PORT, error);
        if (socket.fd < 0)
                return socket.fd;

        r = shake_hands(&socket, host, error);
        if (r < 0)
                return r;

        *ret = socket;
        socket = (DialledSocket){ -1 };
        return 0;
}

void dialled_socket_done(DialledSocket *socket) {
        g_clear_pointer(&socket->tls, gnutls_deinit);
        g_clear_pointer(&socket->credentials, tls_credentials_unref);
        if (socket->fd >= 0)
                close(socket->fd);
        socket->fd = -1;
}
