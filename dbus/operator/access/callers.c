/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Who is calling, and how much of the agent's time each user has had. A connection's first calls wait until
 * the bus has named its user, so that opening more connections earns a user nothing. */

#include "base/alloc.h"
#include "dbus/operator/service.h"

/* Remembered connections. Forgetting one only means asking the bus again. */
#define CALLERS_MAX 1024
/* Calls of one connection that wait for its user's name; the system bus itself allows 128 unanswered. */
#define HELD_MAX 128

typedef struct Caller {
        Callers *callers;
        char *name;
        uint32_t uid;
        sd_bus_slot *slot; /* until the uid is known */
        GPtrArray *held;   /* sd_bus_message */
} Caller;

struct Callers {
        sd_bus *connection;
        GHashTable *by_name; /* Caller */
        GHashTable *budgets; /* uid → Budget */

        /* A call's work ends when the loop next turns. */
        sd_event_source *served;
        uint32_t serving_uid;
        usec_t began_usec;
};

static void caller_free(void *pointer) {
        Caller *caller = pointer;

        LIST_FOREACH(sd_bus_message, call, caller->held)
                sd_bus_message_unref(call);
        g_ptr_array_unref(caller->held);
        sd_bus_slot_unref(caller->slot);
        free(caller->name);
        free(caller);
}

static Budget *budget_of(Callers *callers, uint32_t uid) {
        Budget *budget = g_hash_table_lookup(callers->budgets, GUINT_TO_POINTER(uid));

        if (!budget) {
                budget = new0(Budget, 1);
                g_hash_table_insert(callers->budgets, GUINT_TO_POINTER(uid), budget);
        }
        return budget;
}

void callers_charge(Callers *callers, uint32_t uid, usec_t began_usec) {
        if (uid != 0)
                budget_charge(budget_of(callers, uid), began_usec);
}

static int on_served(_unused_ sd_event_source *source, void *userdata) {
        Callers *callers = userdata;

        callers_charge(callers, callers->serving_uid, callers->began_usec);
        return 0;
}

static int on_user_named(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        Caller *caller = userdata;

        /* It has gone, and waits for no answer. */
        if (sd_bus_message_is_method_error(reply, NULL) ||
            sd_bus_message_read(reply, "u", &caller->uid) <= 0) {
                g_hash_table_remove(caller->callers->by_name, caller->name);
                return 0;
        }

        caller->slot = sd_bus_slot_unref(caller->slot);
        LIST_FOREACH(sd_bus_message, call, caller->held) {
                (void) sd_bus_enqueue_for_read(caller->callers->connection, call);
                sd_bus_message_unref(call);
        }
        g_ptr_array_set_size(caller->held, 0);
        return 0;
}

static gboolean is_named(_unused_ void *name, void *caller, _unused_ void *userdata) {
        return !((Caller *) caller)->slot;
}

static gboolean is_whole(_unused_ void *uid, void *budget, _unused_ void *userdata) {
        return budget_spent_usec(budget) == 0;
}

static int meet(Callers *callers, const char *name, Caller **ret) {
        Caller *caller = new0(Caller, 1);

        if (g_hash_table_size(callers->by_name) >= CALLERS_MAX) {
                g_hash_table_foreach_remove(callers->by_name, is_named, NULL);
                g_hash_table_foreach_remove(callers->budgets, is_whole, NULL);
        }

        *caller = (Caller){ callers, xstrdup(name), UID_UNKNOWN, .held = g_ptr_array_new() };
        int r = sd_bus_call_method_async(callers->connection,
                                         &caller->slot,
                                         "org.freedesktop.DBus",
                                         "/org/freedesktop/DBus",
                                         "org.freedesktop.DBus",
                                         "GetConnectionUnixUser",
                                         on_user_named,
                                         caller,
                                         "s",
                                         name);
        if (r < 0) {
                caller_free(caller);
                return r;
        }

        g_hash_table_insert(callers->by_name, caller->name, caller);
        *ret = caller;
        return 0;
}

/* Returns 0 to let the call through. */
static int on_message(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        const char *name = sd_bus_message_get_sender(call);
        Callers *callers = userdata;

        if (sd_bus_message_is_method_call(call, NULL, NULL) <= 0 || !name)
                return 0;

        Caller *caller = g_hash_table_lookup(callers->by_name, name);
        int r = caller ? 0 : meet(callers, name, &caller);
        if (r < 0)
                return r;

        if (caller->slot && caller->held->len < HELD_MAX) {
                g_ptr_array_add(caller->held, sd_bus_message_ref(call));
                return 1;
        }
        if (caller->slot || budget_wait_usec(budget_of(callers, caller->uid)) > 0)
                return sd_bus_error_set(
                        error,
                        SD_BUS_ERROR_LIMITS_EXCEEDED,
                        "Your user has had its share of larsd's time; try again in a moment.");

        callers->serving_uid = caller->uid;
        callers->began_usec = budget_clock();
        (void) sd_event_source_set_enabled(callers->served, SD_EVENT_ONESHOT);
        return 0;
}

uint32_t callers_uid(const Callers *callers, sd_bus_message *call) {
        const Caller *caller =
                g_hash_table_lookup(callers->by_name, strempty(sd_bus_message_get_sender(call)));

        return caller ? caller->uid : UID_UNKNOWN;
}

int callers_new(sd_event *event, sd_bus *connection, Callers **ret) {
        Callers *callers = new0(Callers, 1);

        *callers = (Callers){
                .connection = connection,
                .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, caller_free),
                .budgets = g_hash_table_new_full(NULL, NULL, NULL, free),
        };

        int r = sd_event_add_defer(event, &callers->served, on_served, callers);
        if (r >= 0)
                r = sd_event_source_set_priority(callers->served, INT64_MIN);
        if (r >= 0)
                r = sd_bus_add_filter(connection, NULL, on_message, callers);
        if (r < 0) {
                callers_free(callers);
                return r;
        }

        *ret = callers;
        return 0;
}

void callers_free(Callers *callers) {
        sd_event_source_disable_unref(callers->served);
        g_hash_table_unref(callers->by_name);
        g_hash_table_unref(callers->budgets);
        free(callers);
}
