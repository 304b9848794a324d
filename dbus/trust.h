/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* This host's certificates, and the judgement of those that others present. */

#include <gnutls/gnutls.h>

#include "dbus/peer-link.h"

/* Counted, since a session uses what it began with even after a reload. */
typedef struct Trust {
        gnutls_certificate_credentials_t server;
        gnutls_certificate_credentials_t client;
        usec_t expires_usec; /* the sooner of the two */
} Trust;

int trust_load(const CertificatePaths *paths, Trust **ret, Error *error);
Trust *trust_ref(Trust *trust);
void trust_unref(Trust *trust);

/* Is the other end's certificate from our CA, in date, and not revoked? */
int trust_verify(const Trust *trust, gnutls_session_t session, Error *error);

/* Does it bear this host name or address? */
bool certificate_bears(gnutls_session_t session, const char *name);
/* Its common name, fit for a log. The caller frees it. */
char *certificate_name(gnutls_session_t session);
