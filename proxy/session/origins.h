/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Remembers which host a client's networks, pools, secrets, filters and volumes came from, so that calls on
 * them go there. A volume's key is libvirt's, and that of the others is their UUID. */

#include "proxy/session/session.h"

typedef enum OriginKind {
        OBJECT_FOUND,    /* by a lookup or a list */
        OBJECT_BORROWED, /* by its name, on a host that the client may not have meant */
        OBJECT_CREATED,  /* by this client */
        OBJECT_REBOUND,  /* on a second host, so the client may hold handles of both */
} OriginKind;

void origin_note(ProxySession *session, const char *key, const char *host, OriginKind kind);
/* Returns the host as a new string, or NULL. `ret_kind` may be NULL. */
char *origin_of(ProxySession *session, const char *key, OriginKind *ret_kind);
