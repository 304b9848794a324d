/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Words the daemon's status line for systemd, and sends it with sd_notify(). */

#include "agent/report/service-status.h"

#include <inttypes.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/log.h"
#include "dbus/records/shown.h"
#include "policy/agent.h"
#include "policy/host/duplicates.h"
#include "policy/reasons/drain.h"

#define STARTING_POLL_USEC (20 * USEC_PER_MSEC)
/* Readiness waits this long for libvirt and the bus, so that a first question gets a full answer. */
#define STARTING_MAX_USEC (5 * USEC_PER_SEC)
#define UPDATE_DELAY_USEC USEC_PER_SEC
#define SYSTEMD_ANSWER_USEC USEC_PER_SEC

struct ServiceStatus {
        const AgentHandle *handle;
        const Health *health;
        const PeerLink *link;
        bool (*is_ready)(void *userdata);
        void *userdata;

        sd_event_source *timer;
        usec_t started_usec;
        bool ready;
        char *line;
};

static char *describe(const ServiceStatus *status) {
        const Agent *agent = status->handle->agent;
        HostStatus host = host_status(agent, NULL);
        GString *line = g_string_new(NULL);
        _cleanup_list_ GPtrArray *lacks = NULL, *duplicates = duplicates_list(agent);
        size_t n_peers = 0, n_up = 0, n_unsettled = 0;

        for (const PeerStatus *peer; (peer = peer_link_peer_at(status->link, n_peers)); n_peers++)
                n_up += peer->up;
        LIST_FOREACH(const Move, move, agent->moves)
                n_unsettled += move->unsettled;

        g_string_printf(line,
                        "Mode %s, host %s, VMs: %" PRIu32 ", peers up: %zu of %zu",
                        name_of(&mode_names, (int) host.mode),
                        name_of(&host_state_names, (int) host.state),
                        host.n_vms,
                        n_up,
                        n_peers);
        if (agent->mover->paused || agent->mover->fuse_blown)
                g_string_append(line, "; paused");
        if (drain_stored(agent)->state == DRAIN_BLOCKED)
                g_string_append(line, "; drain blocked");
        if (duplicates)
                g_string_append_printf(line, "; duplicate VMs: %zu", list_length(duplicates));
        if (n_unsettled > 0)
                g_string_append_printf(line, "; unsettled moves: %zu", n_unsettled);
        health_list_lacks(status->health, &lacks);
        LIST_FOREACH(const ShownProblem, lack, lacks)
                g_string_append_printf(line, "%s %s", lack_index > 0 ? "," : "; lacks", lack->kind);
        return g_string_free(line, false);
}

static bool has_started(const ServiceStatus *status) {
        return status->is_ready(status->userdata) || clock_now() > status->started_usec + STARTING_MAX_USEC;
}

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        ServiceStatus *status = userdata;

        if (!status->ready && !has_started(status)) {
                timer_start(source, STARTING_POLL_USEC);
                return 0;
        }

        g_autofree char *line = describe(status);
        if (!status->ready)
                log_info("larsd " PACKAGE_VERSION " is ready on %s. %s.", status->handle->agent->name, line);
        if (!streq(line, status->line))
                (void) sd_notifyf(false, "%sSTATUS=%s", status->ready ? "" : "READY=1\n", line);
        set_string(&status->line, line);
        status->ready = true;
        return 0;
}

ServiceStatus *service_status_new(const AgentHandle *handle,
                                  const Health *health,
                                  const PeerLink *link,
                                  bool (*is_ready)(void *userdata),
                                  void *userdata) {
        ServiceStatus *status = new0(ServiceStatus, 1);

        *status = (ServiceStatus){
                .handle = handle,
                .health = health,
                .link = link,
                .is_ready = is_ready,
                .userdata = userdata,
                .timer = timer_new(handle->loop, on_timer, status),
                .started_usec = clock_now(),
        };
        timer_start(status->timer, 0);
        return status;
}

void service_status_free(ServiceStatus *status) {
        sd_event_source_disable_unref(status->timer);
        free(status->line);
        free(status);
}

void service_status_changed(ServiceStatus *status) {
        timer_start(status->timer, UPDATE_DELAY_USEC);
}

/* A reload while starting must not pass for readiness. */
void service_status_reloading(const ServiceStatus *status) {
        if (status->ready)
                (void) sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, g_get_monotonic_time());
}

void service_status_reloaded(ServiceStatus *status) {
        if (status->ready)
                (void) sd_notify(false, "READY=1");
        service_status_changed(status);
}

void service_status_stopping(void) {
        (void) sd_notify(false, "STOPPING=1");
}

static int on_system_state(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        const char *state = "";

        if (!sd_bus_message_is_method_error(reply, NULL))
                (void) sd_bus_message_read(reply, "v", "s", &state);
        *(int *) userdata = streq(state, "stopping");
        return 0;
}

/* sd_bus_call() would wait much longer than its timeout for a bus that hangs before it has said hello. */
bool service_host_is_shutting_down(void) {
        _cleanup_(sd_bus_close_unrefp) sd_bus *bus = NULL;
        usec_t deadline_usec = clock_usec(CLOCK_MONOTONIC) + SYSTEMD_ANSWER_USEC;
        int stopping = -1;

        /* Without the variable, larsd isn't systemd's service. */
        if (!getenv("NOTIFY_SOCKET") || sd_bus_open_system(&bus) < 0)
                return false;

        int r = sd_bus_call_method_async(bus,
                                         NULL,
                                         "org.freedesktop.systemd1",
                                         "/org/freedesktop/systemd1",
                                         "org.freedesktop.DBus.Properties",
                                         "Get",
                                         on_system_state,
                                         &stopping,
                                         "ss",
                                         "org.freedesktop.systemd1.Manager",
                                         "SystemState");
        while (r >= 0 && stopping < 0 && clock_usec(CLOCK_MONOTONIC) < deadline_usec) {
                r = sd_bus_process(bus, NULL);
                if (r == 0)
                        r = sd_bus_wait(bus, usec_sub(deadline_usec, clock_usec(CLOCK_MONOTONIC)));
        }
        return stopping > 0;
}
