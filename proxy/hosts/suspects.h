/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A suspect is a host whose libvirtd has lately kept a client waiting in silence, though its agent may not
 * have noticed. Other clients then wait for it only briefly. */

#include <stdbool.h>

void suspects_add(const char *host);
/* Call this whenever the host is heard from. */
void suspects_clear(const char *host);
bool is_suspect(const char *host);
