/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Carries the arguments or the results of any bus method from one message to another, as a GVariant tuple.
 * Between hosts the tuple travels in GVariant's text format, such as ('web', 'kvm2'). */

#include <glib.h>
#include <systemd/sd-bus.h>

/* All return 0 or -errno. A value that only one of D-Bus and GVariant has, such as a file descriptor, gives
 * -EINVAL. */

/* Reads the rest of the message into a new tuple. */
int tuple_read(sd_bus_message *message, GVariant **ret);
/* Appends each member of the tuple. */
int tuple_append(sd_bus_message *message, GVariant *tuple);

/* The same, where the message holds the values as one array of variants (av). */
int tuple_read_boxed(sd_bus_message *message, GVariant **ret);
int tuple_append_boxed(sd_bus_message *message, GVariant *tuple);

/* Returns the tuple as text, which the caller frees. */
char *tuple_to_text(GVariant *tuple);
/* Parses such a text into a new tuple. */
int tuple_from_text(const char *text, GVariant **ret);
