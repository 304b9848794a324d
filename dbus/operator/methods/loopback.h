/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A private D-Bus connection from the daemon to itself. A call that another host has sent arrives on it like
 * a local caller's, so one handler serves both, and may reply at once or later. */

#include <glib.h>
#include <systemd/sd-bus.h>

#include "base/units.h"

typedef struct Loopback Loopback;

/* Returns a loopback whose calls go to `serve`. It opens its sockets at the first call. */
Loopback *loopback_new(sd_event *event, sd_bus_message_handler_t serve, void *userdata);
void loopback_free(Loopback *loopback);

/* Calls the method with a tuple of arguments. The reply, or an error after the timeout, goes to `on_reply`
 * unless the slot is released first. Gives the cookie that `serve` will find in the message. Returns 0 or
 * more, or -errno. */
int loopback_call(Loopback *loopback,
                  const char *method,
                  GVariant *arguments,
                  usec_t timeout_usec,
                  sd_bus_message_handler_t on_reply,
                  void *userdata,
                  sd_bus_slot **ret_slot,
                  uint64_t *ret_cookie);
