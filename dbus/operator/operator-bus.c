/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Keeps the connection to the system bus, and turns what the agent announces into signals. */

#include "dbus/operator/operator-bus.h"

#include "base/alloc.h"
#include "base/log.h"
#include "dbus/loop/timer.h"
#include "dbus/operator/methods/dispatch.h"
#include "dbus/operator/view/jobs.h"
#include "dbus/operator/view/objects.h"
#include "dbus/operator/view/show.h"
#include "dbus/records/marshal.h"
#include "policy/reasons/drain.h"
#include "policy/reasons/room-search.h"
#include "policy/recovery/message.h"

#define RECONNECT_USEC USEC_PER_SEC

/* If the bus has left this many messages unread it is stuck, and they would only pile up. */
#define QUEUED_MESSAGES_MAX 16384

/* RequestName()'s answer, from the D-Bus specification. */
#define NAME_PRIMARY_OWNER 1

struct OperatorBus {
        sd_event *event;
        BusBackend backend;
        ViewCache cache;
        BusObjects *objects;
        MethodDispatcher *methods;

        sd_bus *connection; /* NULL between attempts */
        sd_event_source *reconnect;
        char *error;
        bool settled;
};

static void disconnect(OperatorBus *bus) {
        method_dispatcher_detach(bus->methods);
        bus_objects_detach(bus->objects);
        if (bus->connection)
                (void) sd_bus_detach_event(bus->connection);
        bus->connection = sd_bus_close_unref(bus->connection);
}

/* Notes the failure and schedules a reconnection. That also closes the old connection, which can't be done
 * here, since this may be called from one of its callbacks. */
static int connection_failed(OperatorBus *bus, const char *why) {
        if (!streq(bus->error, why))
                log_warning("Not on the system bus, so larsctl won't work: %s", why);
        set_string(&bus->error, why);
        bus->settled = true;
        if (sd_event_source_get_enabled(bus->reconnect, NULL) <= 0)
                oneshot_arm(bus->reconnect, RECONNECT_USEC);
        return 0;
}

static int on_disconnected(_unused_ sd_bus_message *message, void *userdata, _unused_ sd_bus_error *error) {
        return connection_failed(userdata, "The bus has gone away.");
}

static int on_name_answer(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        OperatorBus *bus = userdata;
        uint32_t answer = 0;

        if (sd_bus_message_is_method_error(reply, SD_BUS_ERROR_ACCESS_DENIED))
                return connection_failed(bus,
                                         "The bus doesn't let this user own " BUS_NAME ". Install " BUS_NAME
                                         ".conf in /usr/share/dbus-1/system.d, and run as root or larsd.");
        if (sd_bus_message_is_method_error(reply, NULL))
                return connection_failed(bus, strempty(sd_bus_message_get_error(reply)->message));
        if (sd_bus_message_read(reply, "u", &answer) <= 0 || answer != NAME_PRIMARY_OWNER)
                return connection_failed(bus, "Another process owns " BUS_NAME ". Is larsd running twice?");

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
                r = bus_objects_attach(bus->objects, bus->connection);
        if (r >= 0)
                r = method_dispatcher_attach(bus->methods, bus->connection);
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
        return connection_failed(bus, why);
}

OperatorBus *operator_bus_new(sd_event *event,
                              const Agent *agent,
                              PeerLink *link,
                              const OperatorBusCallbacks *callbacks,
                              void *userdata) {
        OperatorBus *bus = new0(OperatorBus, 1);

        *bus = (OperatorBus){
                .event = sd_event_ref(event),
                .backend = { agent, link, *callbacks, userdata, &bus->cache },
                .reconnect = oneshot_new(event, on_reconnect, bus),
        };
        bus->backend.changed_usec = show_now_usec(&bus->backend);
        bus->objects = bus_objects_new(event, &bus->backend);
        bus->methods = method_dispatcher_new(event, &bus->backend, bus->objects);
        oneshot_arm(bus->reconnect, 0);
        return bus;
}

void operator_bus_free(OperatorBus *bus) {
        if (!bus)
                return;

        disconnect(bus);
        method_dispatcher_free(bus->methods);
        bus_objects_free(bus->objects);
        sd_event_source_disable_unref(bus->reconnect);
        sd_event_unref(bus->event);
        record_unref(bus->cache.decision);
        record_unref(bus->cache.drain);
        free(bus->error);
        free(bus);
}

static void emit(OperatorBus *bus, const char *member, const void *record) {
        _cleanup_record_ void *shown = show_for_operators(&bus->backend, record_ref(record));
        _cleanup_message_ sd_bus_message *message = NULL;

        if (sd_bus_message_new_signal(bus->connection, &message, BUS_PATH, BUS_INTERFACE, member) >= 0 &&
            marshal_record(message, shown) >= 0)
                (void) sd_bus_send(bus->connection, message, NULL);
}

static void notice_job(OperatorBus *bus, uint64_t id, bool in_new_state) {
        _cleanup_record_ ShownJob *job = in_new_state ? show_job(&bus->backend, id) : NULL;

        if (job && job->ended)
                emit(bus, "JobEnded", job);
        bus_objects_job_changed(bus->objects, id);
}

void operator_bus_notice(OperatorBus *bus, Topic topic, const char *name, const void *record) {
        const char *vm_id = topic == TOPIC_VM ? name : NULL;
        uint64_t queued = 0;

        if (topic == TOPIC_VM || topic == TOPIC_MOVE || topic == TOPIC_DECISION || topic == TOPIC_ABSENCE ||
            topic == TOPIC_RECOVER || topic == TOPIC_OWNERSHIP)
                bus->backend.changed_usec = MAX(bus->backend.agent->now_usec, bus->backend.changed_usec + 1);
        if (topic == TOPIC_PEER && name)
                method_dispatcher_peer_changed(bus->methods, name);

        if (!bus->connection)
                return;
        if (sd_bus_get_n_queued_write(bus->connection, &queued) >= 0 && queued > QUEUED_MESSAGES_MAX) {
                connection_failed(bus, "The bus has stopped reading.");
                return;
        }

        if (topic == TOPIC_DECISION)
                emit(bus, "Decided", record);
        if (topic == TOPIC_DRAIN)
                notice_job(bus, drain_stored(bus->backend.agent)->id, record);
        if (topic == TOPIC_SEARCH)
                notice_job(bus, ((const RoomSearch *) record)->id, record);
        if (topic == TOPIC_RECOVER && ((const RecoveryNews *) record)->job_id != 0)
                notice_job(bus,
                           ((const RecoveryNews *) record)->job_id,
                           ((const RecoveryNews *) record)->job_ended);
        if (topic == TOPIC_MOVE) {
                _cleanup_record_ ShownMove *shown = show_move(&bus->backend, record);

                emit(bus, "MoveChanged", shown);
                vm_id = ((const Move *) record)->vm_id;
        }
        bus_objects_changed(bus->objects, vm_id ? agent_vm(bus->backend.agent, vm_id) : NULL);
}

void operator_bus_finish(OperatorBus *bus, uint64_t token, const char *failure) {
        method_dispatcher_finish(bus->methods, token, failure);
}

const char *operator_bus_error(const OperatorBus *bus) {
        return bus->error;
}

bool operator_bus_settled(const OperatorBus *bus) {
        return bus->settled;
}

sd_bus *operator_bus_connection(const OperatorBus *bus) {
        return bus->connection;
}
