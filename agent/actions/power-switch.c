/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Asks logind or the operator's command for sleep, and sees from the clocks when the host has resumed. */

#include "agent/actions/power-switch.h"

#include <errno.h>
#include <systemd/sd-bus.h>
#include <time.h>

#include "agent/loop/clock.h"
#include "agent/loop/command.h"
#include "agent/network/wake-on-lan.h"
#include "base/alloc.h"
#include "dbus/loop/timer.h"
#include "policy/settings/mac-address.h"

#define COMMAND_USEC USEC_PER_MINUTE
/* A host that still runs this long after it was told to sleep isn't going to. */
#define SLEEP_TIMEOUT_USEC (5 * USEC_PER_MINUTE)
#define WATCH_USEC USEC_PER_SEC

typedef struct WakeAttempt {
        PowerSwitch *power;
        char *peer;
        Command *command;
        char *failure; /* of a magic packet */
} WakeAttempt;

struct PowerSwitch {
        const AgentHandle *handle;
        Workers *workers;

        GPtrArray *wake_attempts;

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

static void end_sleep_attempt(PowerSwitch *power) {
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

        if (!failure && time_running() > power->running_usec + SLEEP_TIMEOUT_USEC)
                failure = xasprintf("It still runs after %s.", FORMAT_DURATION(SLEEP_TIMEOUT_USEC));
        if (!resumed && !failure) {
                timer_start(source, WATCH_USEC);
                return 0;
        }

        end_sleep_attempt(power);
        feed_agent(power->handle, &(Event){ .kind = EVENT_SLEEP_ENDED, .name = resumed ? NULL : failure });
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
                r = sd_bus_attach_event(power->bus, power->handle->loop, SD_EVENT_PRIORITY_NORMAL);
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

void power_switch_sleep(PowerSwitch *power, const Config *config) {
        Sleep sleep = config->settings->power.sleep;

        end_sleep_attempt(power);
        power->running_usec = time_running();
        power->suspended_usec = time_suspended();
        timer_start(power->watch, WATCH_USEC);

        if (sleep == SLEEP_SUSPEND || sleep == SLEEP_POWEROFF)
                ask_logind(power, sleep == SLEEP_SUSPEND ? "Suspend" : "PowerOff");
        else {
                _cleanup_free_ char *host = xasprintf("LARSD_HOST=%s", config->name);
                CommandSpec spec = {
                        config->sleep_command, NULL, (const char *[]){ host, NULL }, SLEEP_TIMEOUT_USEC
                };

                power->command = command_start(power->handle->loop, &spec, on_sleep_command, power);
        }
}

/* --- Waking --- */

static void wake_attempt_free(void *pointer) {
        WakeAttempt *attempt = pointer;

        command_free(attempt->command);
        free(attempt->peer);
        free(attempt->failure);
        free(attempt);
}

static void report_failure(const WakeAttempt *attempt, const char *failure) {
        if (failure)
                feed_agent(attempt->power->handle,
                           &(Event){ .kind = EVENT_WAKE_FAILED, .peer = attempt->peer, .name = failure });
}

static void on_wake_command(void *userdata, _unused_ int result, const char *failure) {
        WakeAttempt *attempt = userdata;

        report_failure(attempt, failure);
        g_ptr_array_remove(attempt->power->wake_attempts, attempt);
}

static void on_packet_failed(void *data) {
        report_failure(data, ((const WakeAttempt *) data)->failure);
}

void power_switch_wake(PowerSwitch *power, const Config *config, const Sleeper *sleeper) {
        static const JobType failed = { NULL, on_packet_failed, wake_attempt_free };
        uint8_t mac[MAC_BYTES];
        Error error;

        LIST_FOREACH(const WakeAttempt, other, power->wake_attempts)
                if (streq(other->peer, sleeper->name))
                        return;
        if (!config->wake_command) {
                if (!mac_parse(strempty(sleeper->mac), mac))
                        error_format(&error, "It has no WakeMAC=, and this host no WakeCommand=.");
                else if (wake_on_lan_send(mac, config->wake_address, &error) >= 0)
                        return;
        }

        WakeAttempt *attempt = new0(WakeAttempt, 1);
        *attempt = (WakeAttempt){ power, xstrdup(sleeper->name) };
        if (!config->wake_command) {
                attempt->failure = xstrdup(error.message);
                workers_post(power->workers, &failed, attempt);
                return;
        }

        _cleanup_free_ char *host = xasprintf("LARSD_HOST=%s", sleeper->name);
        _cleanup_free_ char *address = xasprintf("LARSD_MAC=%s", strempty(sleeper->mac));
        CommandSpec spec = { config->wake_command,
                             (const char *[]){ sleeper->name, NULL },
                             (const char *[]){ host, address, NULL },
                             COMMAND_USEC };
        attempt->command = command_start(power->handle->loop, &spec, on_wake_command, attempt);
        g_ptr_array_add(power->wake_attempts, attempt);
}

void power_switch_prune(PowerSwitch *power, const PeerLink *link) {
        _cleanup_list_ GPtrArray *sleepers = list_copy(power_sleepers(power->handle->agent));

        LIST_FOREACH(const Sleeper, sleeper, sleepers)
                if (!peer_link_peer(link, sleeper->name))
                        feed_agent(power->handle,
                                   &(Event){ .kind = EVENT_PEER_UNLISTED, .peer = sleeper->name });
}

PowerSwitch *power_switch_new(const AgentHandle *handle, Workers *workers) {
        PowerSwitch *power = new0(PowerSwitch, 1);

        *power = (PowerSwitch){
                .handle = handle,
                .workers = workers,
                .wake_attempts = g_ptr_array_new_with_free_func(wake_attempt_free),
                .watch = timer_new(handle->loop, on_watch, power),
        };
        return power;
}

void power_switch_free(PowerSwitch *power) {
        end_sleep_attempt(power);
        sd_event_source_disable_unref(power->watch);
        list_clear(&power->wake_attempts);
        free(power);
}
