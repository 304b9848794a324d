/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The bus methods that read this host's present state, for a local caller or for a peer. */

#include "dbus/operator/methods/read.h"

#include <math.h>

#include "base/alloc.h"
#include "dbus/operator/view/jobs.h"
#include "dbus/operator/view/show.h"
#include "dbus/peer/aliases.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/decision.h"
#include "policy/settings/vm-setting-list.h"
#include "policy/whereabouts.h"

#define SURVIVAL_POINTS 64
/* The curve runs between these quantiles, and over at least this ratio of times. */
#define SURVIVAL_FIRST 0.02
#define SURVIVAL_LAST 0.95
#define SURVIVAL_RATIO_MIN 10.0

/* Takes over the list. */
static HostReply *reply_with_list(const BusBackend *backend, GPtrArray *list) {
        for (size_t i = 0; i < list_length(list); i++)
                list->pdata[i] = show_for_operators(backend, list->pdata[i]);

        HostReply *reply = host_reply_new(list, 0);

        list_clear(&list);
        return reply;
}

/* Takes over the record. With NULL the reply is empty. */
static HostReply *reply_with_record(const BusBackend *backend, void *record) {
        GPtrArray *list = NULL;

        if (record)
                list_append(&list, record);
        return reply_with_list(backend, list);
}

static HostReply *reply_no_such_vm(const BusBackend *backend, const char *name) {
        return host_reply_error(
                BUS_ERROR_NOT_FOUND, "No VM \"%s\" runs on %s.", strempty(name), backend->agent->name);
}

HostReply *query_get_host(const BusBackend *backend, _unused_ const char *subject) {
        return reply_with_record(backend, show_host(backend));
}

HostReply *query_get_decision(const BusBackend *backend, _unused_ const char *subject) {
        return reply_with_record(backend, backend_decision(backend));
}

HostReply *query_get_job(const BusBackend *backend, const char *subject) {
        ShownJob *job = show_job(backend, bus_id_from_string(strempty(subject)));
        if (!job)
                return host_reply_error(
                        BUS_ERROR_NOT_FOUND, "%s knows no job %s.", backend->agent->name, strempty(subject));

        return reply_with_record(backend, job);
}

HostReply *query_get_move(const BusBackend *backend, const char *subject) {
        const Move *move = agent_move(backend->agent, bus_id_from_string(strempty(subject)));
        if (!move)
                return host_reply_error(BUS_ERROR_NOT_FOUND,
                                        "%s knows no move %s.",
                                        backend->agent->name,
                                        strempty(subject));

        return reply_with_record(backend, show_move(backend, move));
}

HostReply *query_get_vm(const BusBackend *backend, const char *subject) {
        const Vm *vm = agent_vm_by_name(backend->agent, strempty(subject));
        if (!vm)
                return reply_no_such_vm(backend, subject);

        return reply_with_record(backend, show_vm(backend, vm));
}

HostReply *query_get_dormant_vm(const BusBackend *backend, const char *subject) {
        const char *id = agent_vm_id(backend->agent, strempty(subject));
        const DormantVm *dormant = id ? agent_dormant(backend->agent, id) : NULL;
        if (!dormant)
                return host_reply_error(BUS_ERROR_NOT_FOUND,
                                        "No VM \"%s\" is shut off or saved on %s.",
                                        strempty(subject),
                                        backend->agent->name);

        ShownVm *shown = record_new(&shown_vm_schema);
        *shown = (ShownVm){ .id = xstrdup(dormant->vm_id),
                            .name = xstrdup(dormant->name),
                            .vcpus = dormant->size.vcpus,
                            .memory_bytes = dormant->size.memory_bytes,
                            .persistent = true,
                            .manager = xstrdup(dormant->manager) };
        return reply_with_record(backend, shown);
}

HostReply *query_locate_vm(const BusBackend *backend, const char *subject) {
        if (isempty(subject))
                return reply_with_list(backend, whereabouts_of_moving(backend->agent));

        g_autoptr(GArray) rosters = backend->callbacks.find_in_rosters(backend->userdata, subject);
        if (!rosters)
                return host_reply_error(SD_BUS_ERROR_LIMITS_EXCEEDED,
                                        "%s is still reading what its peers had; try again.",
                                        backend->agent->name);
        return reply_with_list(backend,
                               whereabouts_of(backend->agent, show_now_usec(backend), subject, rosters));
}

HostReply *query_list_vms(const BusBackend *backend, const char *subject) {
        GPtrArray *list = NULL;

        if (streq(subject, SUBJECT_CHECK))
                (void) backend_request(
                        backend, (Event){ .request = REQUEST_CHECK_VMS }, &(Answer){ 0 }, NULL);
        LIST_FOREACH(const Vm, vm, backend->agent->vms)
                list_append(&list, show_vm(backend, vm));
        return reply_with_list(backend, list);
}

HostReply *query_list_peers(const BusBackend *backend, _unused_ const char *subject) {
        g_autoptr(GPtrArray) peers = alias_distinct_peers(backend->link);
        GPtrArray *list = NULL;

        LIST_FOREACH(const PeerStatus, peer, peers)
                list_append(&list, show_peer(backend, peer));
        return reply_with_list(backend, list);
}

HostReply *query_list_open_moves(const BusBackend *backend, _unused_ const char *subject) {
        GPtrArray *list = NULL;

        LIST_FOREACH(const Move, move, backend->agent->moves)
                if (move->state != MOVE_DONE)
                        list_append(&list, show_move(backend, move));
        return reply_with_list(backend, list);
}

HostReply *query_list_jobs(const BusBackend *backend, _unused_ const char *subject) {
        GPtrArray *list = NULL;

        for (size_t i = 0; job_id_at(backend, i) != 0; i++)
                list_append(&list, show_job(backend, job_id_at(backend, i)));
        return reply_with_list(backend, list);
}

HostReply *query_list_reasons(const BusBackend *backend, _unused_ const char *subject) {
        GPtrArray *list = NULL;

        for (Reason reason = 0; reason < REASON_COUNT; reason++)
                if (decision_in_force(backend->agent, reason))
                        list_append(&list, record_ref(decision_in_force(backend->agent, reason)));
        return reply_with_list(backend, list);
}

HostReply *query_list_targets(const BusBackend *backend, const char *subject) {
        const Vm *vm = agent_vm_by_name(backend->agent, strempty(subject));
        if (!vm)
                return reply_no_such_vm(backend, subject);

        g_autoptr(GPtrArray) peers = alias_distinct_peers(backend->link);
        GPtrArray *list = NULL;

        LIST_FOREACH(const PeerStatus, peer, peers)
                list_append(&list, show_target(backend, vm, peer));
        return reply_with_list(backend, list);
}

HostReply *query_list_vm_settings(const BusBackend *backend, const char *subject) {
        const Agent *agent = backend->agent;
        const Vm *vm = agent_vm_by_name(agent, strempty(subject));
        if (vm)
                return reply_with_list(
                        backend, vm_settings_list(agent->settings, vm->info->name, vm->info->settings));

        const char *id = agent_vm_id(agent, strempty(subject));
        const DormantVm *dormant = id ? agent_dormant(agent, id) : NULL;
        if (!dormant)
                return host_reply_error(
                        BUS_ERROR_NOT_FOUND, "%s has no VM \"%s\".", agent->name, strempty(subject));

        return reply_with_list(backend, vm_settings_list(agent->settings, dormant->name, dormant->settings));
}

/* Lives last from seconds to years, so the points are evenly spaced in the logarithm of time. */
HostReply *query_get_survival(const BusBackend *backend, const char *subject) {
        const Vm *vm = agent_vm_by_name(backend->agent, strempty(subject));
        if (!vm)
                return reply_no_such_vm(backend, subject);

        usec_t now_usec = show_now_usec(backend);
        usec_t first_usec = lifetime_remaining(backend->agent, vm, now_usec, SURVIVAL_FIRST);
        usec_t last_usec = lifetime_remaining(backend->agent, vm, now_usec, SURVIVAL_LAST);
        double first = usec_to_seconds(CLAMP(first_usec, USEC_PER_SEC, USEC_PER_YEAR));
        double ratio = fmax(usec_to_seconds(MIN(last_usec, 10 * USEC_PER_YEAR)) / first, SURVIVAL_RATIO_MIN);
        GPtrArray *list = NULL;

        for (int i = 0; i < SURVIVAL_POINTS; i++) {
                ShownSurvivalPoint *point = record_new(&shown_survival_point_schema);

                point->ahead_usec = usec_from_seconds(first * pow(ratio, i / (SURVIVAL_POINTS - 1.0)));
                point->probability = lifetime_survival(backend->agent, vm, now_usec, point->ahead_usec);
                list_append(&list, point);
        }
        return reply_with_list(backend, list);
}
