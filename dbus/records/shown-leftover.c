/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a leftover's fields on the bus. */

#include "dbus/records/shown-leftover.h"

DEFINE_SCHEMA(shown_leftover_schema,
              ShownLeftover,
              STRING_FIELD("Path", ShownLeftover, path),
              STRING_FIELD("Kind", ShownLeftover, kind),
              STRING_FIELD("VMId", ShownLeftover, vm_id),
              STRING_FIELD("VMName", ShownLeftover, vm_name),
              STRING_FIELD("Peer", ShownLeftover, peer),
              TIME_FIELD("LeftUSec", ShownLeftover, left_usec),
              U64_FIELD("Bytes", ShownLeftover, bytes),
              STRING_FIELD("State", ShownLeftover, state),
              STRING_FIELD("Detail", ShownLeftover, detail),
              BOOL_FIELD("Pending", ShownLeftover, pending));
