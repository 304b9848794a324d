/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Loads this host's certificates, and checks those that the other end of a connection presents. */

#include <gnutls/gnutls.h>

#include "base/units.h"

/* Files in PEM. */
typedef struct CertificatePaths {
        const char *ca;
        const char *crl; /* may be NULL, or not exist */
        const char *certificate;
        const char *key;
        /* For outgoing connections. If these are NULL or don't exist, the pair above is used. */
        const char *client_certificate;
        const char *client_key;
} CertificatePaths;

/* Reference-counted, since a TLS session keeps the credentials that it began with even after a reload. */
typedef struct TlsCredentials {
        gnutls_certificate_credentials_t server;
        gnutls_certificate_credentials_t client;
        gnutls_x509_crt_t certificate; /* the server's, or NULL */
        usec_t expires_usec;           /* of whichever certificate expires first */
} TlsCredentials;

/* Reads the files. Returns 0, or -errno with an error that names the file at fault. */
int tls_credentials_load(const CertificatePaths *paths, TlsCredentials **ret, Error *error);
/* Threads may share them. */
TlsCredentials *tls_credentials_ref(TlsCredentials *credentials);
/* Accepts NULL. */
void tls_credentials_unref(TlsCredentials *credentials);

/* Returns whether this host's certificate spells out this host name or address. A wildcard doesn't count. */
bool tls_credentials_have_name(const TlsCredentials *credentials, const char *name);

/* Returns 0 if the other end's certificate is from our CA, in date and not revoked, or else -EACCES. */
int certificate_verify(const TlsCredentials *credentials, gnutls_session_t session, Error *error);

/* Returns whether the other end's certificate is for this host name or address. */
bool certificate_has_name(gnutls_session_t session, const char *name);
/* Returns the common name on the other end's certificate, made safe for a log. The caller frees it. */
char *certificate_name(gnutls_session_t session);
