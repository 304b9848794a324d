/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The socket that clients connect to. Whoever can is root on the whole fleet, so it is only ever local.
 * These return a socket that doesn't block, or -errno. */

#include "base/error.h"

/* Makes one that only this user can open, and the members of `group` unless that is NULL. It replaces a
 * socket that nobody listens on, and no other file. */
int listener_open(const char *path, const char *group, Error *error);

/* Takes the one that systemd has passed. Returns -ENOENT if there is none. */
int listener_inherit(Error *error);
