/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The objects on the operator's bus (this host, its decision, peers, VMs, moves and jobs), with their
 * properties and the signals that announce their changes. */

#include "dbus/operator/view/backend.h"

typedef struct BusObjects BusObjects;

/* Returns the objects, not yet on any connection. The backend must outlive them. */
BusObjects *bus_objects_new(sd_event *event, const BusBackend *backend);
void bus_objects_free(BusObjects *objects);

/* Exports the objects on a new connection, and announces them all. Returns 0 or -errno. */
int bus_objects_attach(BusObjects *objects, sd_bus *connection);
/* Forgets the connection, which the caller is about to close. */
void bus_objects_detach(BusObjects *objects);

/* Schedules signals for whatever has changed. VMs are costly to compare, so only those passed here are
 * looked at. `vm` may be NULL. */
void bus_objects_changed(BusObjects *objects, const Vm *vm);
/* The same for a job, which is also compared only when it is named. */
void bus_objects_job_changed(BusObjects *objects, uint64_t id);

/* These return the path of an object. The caller frees it. */
char *move_path(uint64_t id);
char *job_path(uint64_t id);

/* Gives the name of the interface at that index, and the schema of its properties. Returns false past the
 * last. */
bool bus_objects_interface(size_t index, const char **ret_name, const Schema **ret_schema);
/* Returns whether a change of this property is signalled. Clients poll the others. */
bool property_is_signalled(const Field *field);
