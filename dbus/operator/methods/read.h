/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The bus methods that read this host's present state, for a local caller or for a peer.
 * Each is a `query` handler as method.h describes: it returns a new reply, and changes nothing. */

#include "dbus/operator/methods/method.h"

HostReply *query_get_host(const BusBackend *backend, const char *subject);
HostReply *query_get_decision(const BusBackend *backend, const char *subject);
HostReply *query_get_job(const BusBackend *backend, const char *subject);
HostReply *query_get_move(const BusBackend *backend, const char *subject);
HostReply *query_get_vm(const BusBackend *backend, const char *subject);
HostReply *query_locate_vm(const BusBackend *backend, const char *subject);
HostReply *query_get_dormant_vm(const BusBackend *backend, const char *subject);
HostReply *query_get_survival(const BusBackend *backend, const char *subject);
HostReply *query_list_vms(const BusBackend *backend, const char *subject);
HostReply *query_list_peers(const BusBackend *backend, const char *subject);
HostReply *query_list_open_moves(const BusBackend *backend, const char *subject);
HostReply *query_list_jobs(const BusBackend *backend, const char *subject);
HostReply *query_list_reasons(const BusBackend *backend, const char *subject);
HostReply *query_list_vm_settings(const BusBackend *backend, const char *subject);
HostReply *query_list_targets(const BusBackend *backend, const char *subject);
