/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Writes records into D-Bus messages as dictionaries (a{sv}) and reads them back, for peers, the operator's
 * bus and larsctl alike. */

#include <systemd/sd-bus.h>

#include "base/record.h"

#define _cleanup_message_ _cleanup_(sd_bus_message_unrefp)

/* Returns the D-Bus type of a field. */
const char *field_signature(const Field *field);

/* These append to the message, and return 0 or more, or -errno. */

/* A string, with '?' for each byte that D-Bus can't carry. */
int marshal_text(sd_bus_message *message, const char *text);
/* One field's value, without its name or a variant around it. */
int marshal_field(sd_bus_message *message, const Field *field, const void *record);
/* A record, as a{sv}. */
int marshal_record(sd_bus_message *message, const void *record);
/* A list of records, as aa{sv}. */
int marshal_list(sd_bus_message *message, const GPtrArray *records);

/* Reads a new record, and returns 0 or -errno. Unknown fields are skipped, and absent ones left zero. A
 * known field of the wrong type gives -EBADMSG, and a message that would unpack to an absurd size -E2BIG.
 * `ret` is the address of a pointer to a record. */
int unmarshal_record(sd_bus_message *message, const Schema *schema, void *ret);
/* Reads a list of records in the same way, and appends them to `list`. */
int unmarshal_list(sd_bus_message *message, const Schema *schema, GPtrArray **list);

/* Like sd_bus_error_set(), but with '?' for each byte that D-Bus can't carry. Use it for any text that is
 * neither a literal nor from the call itself: sd-bus sends no reply at all if an error's text is invalid. */
int bus_error_set_text(sd_bus_error *error, const char *name, const char *message);
