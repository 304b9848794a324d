/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Makes a TLS connection to a host's libvirtd, with this host's client certificate. */

#include "dbus/peer/certificates.h"

/* A read or a write on the connection gives GNUTLS_E_AGAIN after this long. */
#define DIAL_TICK_USEC USEC_PER_SEC

typedef struct DialledSocket {
        int fd;
        gnutls_session_t tls;
        TlsCredentials *credentials;
} DialledSocket;

/* Call this before any thread starts. The paths are borrowed for good, and the files are read again from
 * time to time, so that a renewed certificate is used. */
void dial_set_certificates(const CertificatePaths *paths);

/* Connects to a URI such as qemu+tls://host-b/system, and blocks for a few seconds at most once the name is
 * resolved. Returns 0 or -errno. */
int dial(const char *uri, DialledSocket *ret, Error *error);
void dialled_socket_done(DialledSocket *socket);

/* Returns what that libvirtd calls the URI, such as qemu:///system, as a new string; or NULL for no URI. */
char *uri_without_host(const char *uri);
