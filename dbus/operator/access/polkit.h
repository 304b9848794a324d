/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Asks polkit whether a caller may perform an action. Nothing blocks, since polkit may be waiting for a
 * password. */

#include <systemd/sd-bus.h>

typedef struct PolkitClient PolkitClient;

/* `proceed` is run for each call that polkit allows, and replies or fails as a method's handler does. */
PolkitClient *polkit_client_new(sd_bus_message_handler_t proceed, void *userdata);
void polkit_client_free(PolkitClient *client);

/* Asks whether the call's sender may perform the action, which is a static string. The call is then either
 * passed to `proceed` or answered with an error. */
void polkit_client_check(PolkitClient *client, sd_bus_message *call, const char *action);
/* Asks the same, but never for a password, and replies to the call with "yes", "no" or "challenge". */
void polkit_client_report(PolkitClient *client, sd_bus_message *call, const char *action);
/* Drops the calls that are waiting for polkit, without answering them. */
void polkit_client_cancel(PolkitClient *client);
