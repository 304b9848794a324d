/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* This host's certificates, and the judgement of those that others present. */

#include <gnutls/gnutls.h>

#include "dbus/peer/peer-link.h"

/* Counted, since a session uses what it began with even after a reload. */
typedef struct TlsCredentials {
        gnutls_certificate_credentials_t server;
        gnutls_certificate_credentials_t client;
        usec_t expires_usec; /* the sooner of the two */
} TlsCredentials;

int tls_credentials_load(const CertificatePaths *paths, TlsCredentials **ret, Error *error);
TlsCredentials *tls_credentials_ref(TlsCredentials *credentials);
void tls_credentials_unref(TlsCredentials *credentials);

/* Is the other end's certificate from our CA, in date, and not revoked? */
int certificate_verify(const TlsCredentials *credentials, gnutls_session_t session, Error *error);

/* Does it bear this host name or address? */
bool certificate_has_name(gnutls_session_t session, const char *name);
/* Its common name, fit for a log. The caller frees it. */
char *certificate_name(gnutls_session_t session);
