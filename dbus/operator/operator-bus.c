/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "dbus/operator/operator-bus.h"

#include <errno.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/loop/timer.h"
#include "dbus/operator/service.h"

#define RECONNECT_USEC USEC_PER_SEC

/* If the bus has left this many messages unread it is stuck, and they would only pile up. */
#define QUEUED_MESSAGES_MAX 16384

/* RequestName()'s answer, from the D-Bus specification. */
#define NAME_PRIMARY_OWNER 1

void problems_add(GPtrArray **lacks, const char *kind, const char *format, ...) {
        ShownProblem *lack = record_new(&shown_problem_schema);
        va_list arguments;

        lack->kind = xstrdup(kind);
        va_start(arguments, format);
        lack->message = g_strdup_vprintf(format, arguments);
        va_end(arguments);
        list_append(lacks, lack);
}

static void disconnect(OperatorBus *bus) {
        authorizations_cancel(bus);
        g_ptr_array_set_size(bus->promises, 0);
        inquiries_abandon(bus, false);
        g_clear_pointer(&bus->callers, callers_free);
        if (bus->connection)
                (void) sd_bus_detach_event(bus->connection);
        bus->connection = sd_bus_close_unref(bus->connection);
}

/* The timer closes the connection, since this may be called from within it. */
static int give_up(OperatorBus *bus, const char *why) {
        if (!streq(bus->error, why))
                log_warning("Not on the system bus, so larsctl won't work: %s", why);
        set_string(&bus->error, why);
        bus->settled = true;
        if (sd_event_source_get_enabled(bus->reconnect, NULL) <= 0)
                oneshot_arm(bus->reconnect, RECONNECT_USEC);
        return 0;
}

static int on_disconnected(_unused_ sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        return give_up(userdata, "The bus has gone away.");
}

static int on_name_answer(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        OperatorBus *bus = userdata;
        uint32_t answer = 0;

        if (sd_bus_message_is_method_error(reply, SD_BUS_ERROR_ACCESS_DENIED))
                return give_up(bus,
                               "The bus doesn't let this user own " BUS_NAME ". Install " BUS_NAME
                               ".conf in /usr/share/dbus-1/system.d, and run as root or larsd.");
        if (sd_bus_message_is_method_error(reply, NULL))
                return give_up(bus, strempty(sd_bus_message_get_error(reply)->message));
        if (sd_bus_message_read(reply, "u", &answer) <= 0 || answer != NAME_PRIMARY_OWNER)
                return give_up(bus, "Another process owns " BUS_NAME ". Is larsd running twice?");

        if (bus->error)
                log_info("On the system bus now.");
        set_string(&bus->error, NULL);
        bus->settled = true;
        return 0;
}

static int connect_bus(OperatorBus *bus) {
        int r = sd_bus_open_system(&bus->connection);
        if (r >= 0)
                r = sd_bus_attach_event(bus->connection, bus->event, PRIORITY_CLIENTS);
        /* Otherwise sd-bus waits for a stuck bus to read everything before it lets the loop end. */
        if (r >= 0)
                r = sd_bus_set_close_on_exit(bus->connection, false);
        if (r >= 0)
                r = sd_bus_match_signal_async(bus->connection,
                                              NULL,
                                              "org.freedesktop.DBus.Local",
                                              NULL,
                                              "org.freedesktop.DBus.Local",
                                              "Disconnected",
                                              on_disconnected,
                                              NULL,
                                              bus);
        if (r >= 0)
                r = callers_new(bus->event, bus->connection, &bus->callers);
        if (r >= 0)
                r = objects_export(bus->objects);
        if (r >= 0)
                r = methods_export(bus);
        return r < 0 ? r
                     : sd_bus_request_name_async(bus->connection, NULL, BUS_NAME, 0, on_name_answer, bus);
}

static int on_reconnect(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        OperatorBus *bus = userdata;

        disconnect(bus);
        int r = connect_bus(bus);
        if (r >= 0)
                return 0;

        _cleanup_free_ char *why = xasprintf("Can't connect: %s. Is D-Bus running?", strerror(-r));
        disconnect(bus);
        return give_up(bus, why);
}

OperatorBus *operator_bus_new(sd_event *event,
                              const Agent *agent,
                              PeerLink *link,
                              const OperatorBusCallbacks *callbacks,
                              void *userdata) {
        OperatorBus *bus = new0(OperatorBus, 1);

        *bus = (OperatorBus){
                .event = sd_event_ref(event),
                .agent = agent,
                .link = link,
                .callbacks = *callbacks,
                .userdata = userdata,
                .reconnect = oneshot_new(event, on_reconnect, bus),
                .authorizations = g_ptr_array_new(),
                .inquiries = g_ptr_array_new(),
                .promises = g_ptr_array_new_with_free_func(promise_free),
                /* So that a late reply to an earlier run fits no question of this one. */
                .last_question_id = peer_link_hello(link)->instance,
                .changed_usec = clock_usec(CLOCK_REALTIME),
        };
        bus->objects = objects_new(bus);
        peer_link_set_listener(link, inquiries_receive, bus);
        oneshot_arm(bus->reconnect, 0);
        return bus;
}

void operator_bus_free(OperatorBus *bus) {
        if (!bus)
                return;

        disconnect(bus);
        peer_link_set_listener(bus->link, NULL, NULL);
        inquiries_abandon(bus, true);
        objects_free(bus->objects);
        g_ptr_array_unref(bus->authorizations);
        g_ptr_array_unref(bus->inquiries);
        g_ptr_array_unref(bus->promises);
        sd_event_source_disable_unref(bus->reconnect);
        sd_event_unref(bus->event);
        free(bus->error);
        free(bus);
}

static void emit(OperatorBus *bus, const char *member, const void *record) {
        _cleanup_message_ sd_bus_message *message = NULL;

        if (sd_bus_message_new_signal(bus->connection, &message, BUS_PATH, BUS_INTERFACE, member) >= 0 &&
            marshal_record(message, record) >= 0)
                (void) sd_bus_send(bus->connection, message, NULL);
}

/* `record` is NULL if the job has only got further. */
static void notice_job(OperatorBus *bus, uint64_t id, const void *record) {
        _cleanup_record_ ShownJob *job = record ? show_job(bus, id) : NULL;

        if (job && job->ended)
                emit(bus, "JobEnded", job);
        objects_job_changed(bus->objects, id);
}

void operator_bus_notice(OperatorBus *bus, Topic topic, const char *name, const void *record) {
        const char *vm_id = topic == TOPIC_VM ? name : NULL;
        uint64_t queued = 0;

        if (topic == TOPIC_VM || topic == TOPIC_MOVE || topic == TOPIC_DECISION)
                bus->changed_usec = MAX(bus->agent->now_usec, bus->changed_usec + 1);
        if (topic == TOPIC_PEER && name)
                inquiries_peer_changed(bus, name);

        if (!bus->connection)
                return;
        if (sd_bus_get_n_queued_write(bus->connection, &queued) >= 0 && queued > QUEUED_MESSAGES_MAX) {
                give_up(bus, "The bus has stopped reading.");
                return;
        }

        if (topic == TOPIC_DECISION)
                emit(bus, "Decided", record);
        if (topic == TOPIC_DRAIN)
                notice_job(bus, drain_stored(bus->agent)->id, record);
        if (topic == TOPIC_SEARCH)
                notice_job(bus, ((const RoomSearch *) record)->id, record);
        if (topic == TOPIC_MOVE) {
                _cleanup_record_ ShownMove *shown = show_move(record);

                emit(bus, "MoveChanged", shown);
                vm_id = ((const Move *) record)->vm_id;
        }
        objects_changed(bus->objects, vm_id ? agent_vm(bus->agent, vm_id) : NULL);
}

const char *operator_bus_error(const OperatorBus *bus) {
        return bus->error;
}

bool operator_bus_settled(const OperatorBus *bus) {
        return bus->settled;
}
