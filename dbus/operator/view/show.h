/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Turns the agent's state into the records of dbus/records/shown.h. Nothing here changes the agent. */

#include "dbus/operator/view/backend.h"

/* Returns the present time on the agent's clock. */
usec_t show_now_usec(const BusBackend *backend);
/* Takes over a record with times on the agent's clock, or NULL, and returns it as operators must see it:
 * on the wall clock, and with each host under its own name. */
void *show_for_operators(const BusBackend *backend, void *record);

/* Each of these returns a new record, which the caller releases. */
ShownHost *show_host(const BusBackend *backend);
ShownHost *show_peer(const BusBackend *backend, const PeerStatus *status);
ShownVm *show_vm(const BusBackend *backend, const Vm *vm);
ShownMove *show_move(const BusBackend *backend, const Move *move);
ShownTarget *show_target(const BusBackend *backend, const Vm *vm, const PeerStatus *status);

/* Returns the id of a move or a job as the bus shows it, in hex. The caller frees it. */
char *bus_id_to_string(uint64_t id);
/* Returns the id, or 0 if the text isn't one. No move or job has the id 0. */
uint64_t bus_id_from_string(const char *text);
