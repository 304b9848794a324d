/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/power-switch.h"

#include <errno.h>
#include <systemd/sd-bus.h>
#include <time.h>

#include "agent/clock.h"
#include "agent/command.h"
#include "agent/magic-packet.h"
#include "base/alloc.h"
#include "dbus/loop/timer.h"

#define COMMAND_USEC USEC_PER_MINUTE
/* A host that still runs this long after it was told to sleep isn't going to. */
#define LEAVING_USEC (5 * USEC_PER_MINUTE)
#define WATCH_USEC USEC_PER_SEC

typedef struct Call {
        PowerSwitch *power;
        char *peer;
        Command *command;
        char *failure; /* of a magic packet */
} Call;

struct PowerSwitch {
        Daemon *daemon;
        GPtrArray *calls;

        /* While this host is going to sleep. */
        sd_event_source *watch;
        Command *command;
        sd_bus *bus;
        sd_bus_slot *slot;
        char *failure;
        usec_t running_usec, suspended_usec; /* the two clocks below, when it began */
};

/* --- Sleeping --- */

static usec_t time_running(void) {
        return clock_usec(CLOCK_MONOTONIC);
}

static usec_t time_suspended(void) {
        usec_t running_usec = time_running();

        return usec_sub(clock_usec(CLOCK_BOOTTIME), running_usec);
}

static void stop_leaving(PowerSwitch *power) {
        timer_set(power->watch, USEC_INFINITY);
        command_free(TAKE_PTR(power->command));
        power->slot = sd_bus_slot_unref(power->slot);
        power->bus = sd_bus_close_unref(power->bus);
        free(TAKE_PTR(power->failure));
}

/* The clocks show a resume whoever suspended the host, which logind's signal wouldn't. */
static int on_watch(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        PowerSwitch *power = userdata;
        bool resumed = time_suspended() > power->suspended_usec + WATCH_USEC;
        _cleanup_free_ char *failure = TAKE_PTR(power->failure);

        if (!failure && time_running() > power->running_usec + LEAVING_USEC)
                failure = xasprintf("It still runs after %s.", FORMAT_DURATION(LEAVING_USEC));
        if (!resumed && !failure) {
                timer_start(source, WATCH_USEC);
                return 0;
        }

        stop_leaving(power);
        daemon_feed(power->daemon, &(Event){ .kind = EVENT_SLEEP_ENDED, .name = resumed ? NULL : failure });
        return 0;
}

static void on_sleep_command(void *userdata, int result, const char *failure) {
        PowerSwitch *power = userdata;

        /* A shutdown kills the command that began it. */
        if (result != -EINTR)
                set_string(&power->failure, failure);
}

static int on_logind_reply(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        const sd_bus_error *cause = sd_bus_message_get_error(reply);
        PowerSwitch *power = userdata;

        /* A shutdown may take the bus away before the reply. */
        if (cause && !sd_bus_error_has_name(cause, SD_BUS_ERROR_NO_REPLY))
                power->failure = xasprintf("logind says: %s", cause->message ?: cause->name);
        return 0;
}

static void ask_logind(PowerSwitch *power, const char *method) {
        int r = sd_bus_open_system(&power->bus);
        if (r >= 0)
                r = sd_bus_attach_event(power->bus, power->daemon->loop, SD_EVENT_PRIORITY_NORMAL);
        if (r >= 0)
                r = sd_bus_call_method_async(power->bus,
                                             &power->slot,
                                             "org.freedesktop.login1",
                                             "/org/freedesktop/login1",
                                             "org.freedesktop.login1.Manager",
                                             method,
                                             on_logind_reply,
                                             power,
                                             "b",
                                             false);
        if (r < 0)
                power->failure = xasprintf("logind can't be reached: %s.", g_strerror(-r));
}

void power_switch_sleep(PowerSwitch *power) {
        const Config *config = power->daemon->config;
        Sleep sleep = config->settings->power.sleep;

        stop_leaving(power);
        power->running_usec = time_running();
        power->suspended_usec = time_suspended();
        timer_start(power->watch, WATCH_USEC);

        if (sleep == SLEEP_SUSPEND || sleep == SLEEP_POWEROFF)
                ask_logind(power, sleep == SLEEP_SUSPEND ? "Suspend" : "PowerOff");
        else {
                _cleanup_free_ char *host = xasprintf("LARSD_HOST=%s", config->name);
                CommandSpec spec = {
                        config->sleep_command, NULL, (const char *[]){ host, NULL }, LEAVING_USEC
                };

                power->command = command_start(power->daemon->loop, &spec, on_sleep_command, power);
        }
}

/* --- Waking --- */

static void call_free(void *pointer) {
        Call *call = pointer;

        command_free(call->command);
        free(call->peer);
        free(call->failure);
        free(call);
}

static void report_failure(const Call *call, const char *failure) {
        if (failure)
                daemon_feed(call->power->daemon,
                            &(Event){ .kind = EVENT_WAKE_FAILED, .peer = call->peer, .name = failure });
}

static void on_wake_command(void *userdata, _unused_ int result, const char *failure) {
        Call *call = userdata;

        report_failure(call, failure);
        g_ptr_array_remove(call->power->calls, call);
}

static void on_packet_failed(void *data) {
        report_failure(data, ((const Call *) data)->failure);
}

void power_switch_wake(PowerSwitch *power, const Sleeper *sleeper) {
        static const JobType failed = { NULL, on_packet_failed, call_free };
        const Config *config = power->daemon->config;
        uint8_t mac[MAC_BYTES];
        Error error;

        LIST_FOREACH(const Call, other, power->calls)
                if (streq(other->peer, sleeper->name))
                        return;
        if (!config->wake_command) {
                if (!mac_parse(strempty(sleeper->mac), mac))
                        error_format(&error, "It has no WakeMAC=, and this host no WakeCommand=.");
                else if (magic_packet_send(mac, config->wake_address, &error) >= 0)
                        return;
        }

        Call *call = new0(Call, 1);
        *call = (Call){ power, xstrdup(sleeper->name) };
        if (!config->wake_command) {
                call->failure = xstrdup(error.message);
                workers_post(power->daemon->helpers, &failed, call);
                return;
        }

        _cleanup_free_ char *host = xasprintf("LARSD_HOST=%s", sleeper->name);
        _cleanup_free_ char *address = xasprintf("LARSD_MAC=%s", strempty(sleeper->mac));
        CommandSpec spec = { config->wake_command,
                             (const char *[]){ sleeper->name, NULL },
                             (const char *[]){ host, address, NULL },
                             COMMAND_USEC };
        call->command = command_start(power->daemon->loop, &spec, on_wake_command, call);
        g_ptr_array_add(power->calls, call);
}

void power_switch_prune(PowerSwitch *power) {
        Daemon *daemon = power->daemon;
        _cleanup_list_ GPtrArray *sleepers = list_copy(power_sleepers(daemon->agent));

        LIST_FOREACH(const Sleeper, sleeper, sleepers)
                if (!peer_link_peer(daemon->link, sleeper->name))
                        daemon_feed(daemon, &(Event){ .kind = EVENT_PEER_UNLISTED, .peer = sleeper->name });
}

PowerSwitch *power_switch_new(Daemon *daemon) {
        PowerSwitch *power = new0(PowerSwitch, 1);

        *power = (PowerSwitch){ daemon,
                                g_ptr_array_new_with_free_func(call_free),
                                timer_new(daemon->loop, on_watch, power) };
        return power;
}

void power_switch_free(PowerSwitch *power) {
        stop_leaving(power);
        sd_event_source_disable_unref(power->watch);
        list_clear(&power->calls);
        free(power);
}
