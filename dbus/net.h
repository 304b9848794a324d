/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* TCP and name resolution that never block the event loop, and its timers. */

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "base/units.h"

/* Operators and unidentified callers are served only when libvirt, the peers and the timers want nothing. */
#define PRIORITY_VISITORS (SD_EVENT_PRIORITY_NORMAL + 10)

typedef struct Address {
        struct sockaddr_storage storage;
        socklen_t length;
} Address;

/* Numeric, without the port. The caller frees it. */
char *address_to_string(const Address *address);

/* These return a socket. The connection is still being made when net_connect() returns. */
int net_listen(const char *numeric_address, uint16_t port, Error *error);
int net_connect(const Address *address);

typedef struct Lookup Lookup;

/* `address` is NULL if the lookup failed. The callback may free the lookup. */
typedef void (*LookupDone)(void *userdata, const Address *address, const char *failure);

/* Of a name with several addresses, successive values of `turn` pick each in turn. */
int lookup_start(sd_event *event,
                 const char *host,
                 uint16_t port,
                 unsigned turn,
                 LookupDone done,
                 void *userdata,
                 Lookup **ret);
/* Cancels it, if it isn't done. */
void lookup_free(Lookup *lookup);

/* A timer that is off until it is armed, and fires once each time. */
sd_event_source *deadline_new(sd_event *event, sd_event_time_handler_t handler, void *userdata);
void timer_arm(sd_event_source *timer, usec_t delay_usec);

usec_t clock_usec(clockid_t clock);
