/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The name and the UUID in a VM's XML, and whether the fleet has a VM with either. */

#include "proxy/session/session.h"

typedef struct VmIdentity {
        char *name;
        char *uuid; /* NULL if libvirt is to make one up */
} VmIdentity;

void vm_identity_done(VmIdentity *identity);
#define _cleanup_identity_ _cleanup_(vm_identity_done)

/* Returns -EBADMSG unless the text is a domain's XML with a name. */
int vm_identity_read(const char *xml, VmIdentity *ret, Error *error);

/* Gives the host that has a VM with that UUID or else that name, once any move of it has ended. libvirt
 * there knows whether a call redefines that VM or clashes with it. Fails as vm_await_rest() does. */
int vm_find_holder(ProxySession *session, const VmIdentity *identity, char **ret, Error *error);
