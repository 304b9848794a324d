/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Records as D-Bus dictionaries (a{sv}), for peers and operators alike. */

#include <systemd/sd-bus.h>

#include "base/record.h"

#define _cleanup_message_ _cleanup_(sd_bus_message_unrefp)

const char *field_signature(const Field *field);

/* Text that D-Bus can't carry is written with '?' in its place. */
int marshal_text(sd_bus_message *message, const char *text);
/* The bare value, as a property holds it. */
int marshal_field(sd_bus_message *message, const Field *field, const void *record);
int marshal_record(sd_bus_message *message, const void *record);
/* As aa{sv}. */
int marshal_list(sd_bus_message *message, const GPtrArray *records);

/* Unknown fields are skipped, and absent ones left zero. A known field of the wrong type gives -EBADMSG, and
 * a message that would unpack to an absurd size -E2BIG. `ret` is the address of a pointer to a record. */
int unmarshal_record(sd_bus_message *message, const Schema *schema, void *ret);
/* Appends to the list. */
int unmarshal_list(sd_bus_message *message, const Schema *schema, GPtrArray **list);

/* Like sd_bus_error_set(), for a message that may not be valid UTF-8, such as one that was cut short. */
int bus_error_set_text(sd_bus_error *error, const char *name, const char *message);
