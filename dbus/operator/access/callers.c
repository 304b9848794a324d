/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds out which user each caller on the bus is, and limits the agent's time that each user may take.
 *
 * A connection's first calls are held until the bus has said which user it belongs to. Budgets are kept by
 * user, so opening more connections gains nothing. */

#include "dbus/operator/access/callers.h"

#include "base/alloc.h"
#include "base/record.h"
#include "dbus/loop/budget.h"

/* Remembered connections. Forgetting one only means asking the bus again. */
#define CALLERS_MAX 1024
/* Calls of one connection that wait for its uid. The system bus itself allows 128 unanswered calls. */
#define HELD_MAX 128

typedef struct BusCaller {
        BusCallers *callers;
        char *name;
        uint32_t uid;
        sd_bus_slot *slot; /* the request for its uid, until that is known */
        GPtrArray *held;   /* sd_bus_message */
} BusCaller;

struct BusCallers {
        sd_bus *connection;
        sd_bus_slot *filter;
        GHashTable *by_name; /* BusCaller */
        GHashTable *budgets; /* uid → Budget */

        /* The call being served. `served` runs first in the loop's next turn, and charges for it. */
        sd_event_source *served;
        uint32_t serving_uid;
        usec_t began_usec;
};

static void caller_free(void *pointer) {
        BusCaller *caller = pointer;

        LIST_FOREACH(sd_bus_message, call, caller->held)
                sd_bus_message_unref(call);
        g_ptr_array_unref(caller->held);
        sd_bus_slot_unref(caller->slot);
        free(caller->name);
        free(caller);
}

static Budget *budget_of(BusCallers *callers, uint32_t uid) {
        Budget *budget = g_hash_table_lookup(callers->budgets, GUINT_TO_POINTER(uid));

        if (!budget) {
                budget = new0(Budget, 1);
                g_hash_table_insert(callers->budgets, GUINT_TO_POINTER(uid), budget);
        }
        return budget;
}

void bus_callers_charge(BusCallers *callers, uint32_t uid, usec_t began_usec) {
        if (uid != 0)
                budget_charge(budget_of(callers, uid), began_usec);
}

static int on_served(_unused_ sd_event_source *source, void *userdata) {
        BusCallers *callers = userdata;

        bus_callers_charge(callers, callers->serving_uid, callers->began_usec);
        return 0;
}

static int on_uid(sd_bus_message *reply, void *userdata, _unused_ sd_bus_error *error) {
        BusCaller *caller = userdata;

        /* The caller has disconnected, so its held calls need no answer. */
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

static gboolean has_uid(_unused_ void *name, void *caller, _unused_ void *userdata) {
        return !((BusCaller *) caller)->slot;
}

static gboolean is_refilled(_unused_ void *uid, void *budget, _unused_ void *userdata) {
        return budget_spent_usec(budget) == 0;
}

static int add_caller(BusCallers *callers, const char *name, BusCaller **ret) {
        BusCaller *caller = new0(BusCaller, 1);

        if (g_hash_table_size(callers->by_name) >= CALLERS_MAX) {
                g_hash_table_foreach_remove(callers->by_name, has_uid, NULL);
                g_hash_table_foreach_remove(callers->budgets, is_refilled, NULL);
        }

        *caller = (BusCaller){ callers, xstrdup(name), UID_UNKNOWN, .held = g_ptr_array_new() };
        int r = sd_bus_call_method_async(callers->connection,
                                         &caller->slot,
                                         "org.freedesktop.DBus",
                                         "/org/freedesktop/DBus",
                                         "org.freedesktop.DBus",
                                         "GetConnectionUnixUser",
                                         on_uid,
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

/* The connection's filter. Returns 0 to let a call through, 1 to hold it, or -errno to refuse it. */
static int on_message(sd_bus_message *call, void *userdata, sd_bus_error *error) {
        const char *name = sd_bus_message_get_sender(call);
        BusCallers *callers = userdata;

        if (sd_bus_message_is_method_call(call, NULL, NULL) <= 0 || !name)
                return 0;

        BusCaller *caller = g_hash_table_lookup(callers->by_name, name);
        int r = caller ? 0 : add_caller(callers, name, &caller);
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

uint32_t bus_callers_uid(const BusCallers *callers, sd_bus_message *call) {
        const BusCaller *caller =
                g_hash_table_lookup(callers->by_name, strempty(sd_bus_message_get_sender(call)));

        return caller ? caller->uid : UID_UNKNOWN;
}

int bus_callers_attach(BusCallers *callers, sd_bus *connection) {
        callers->connection = connection;

        int r = sd_event_add_defer(sd_bus_get_event(connection), &callers->served, on_served, callers);
        if (r >= 0)
                r = sd_event_source_set_priority(callers->served, INT64_MIN);
        return r < 0 ? r : sd_bus_add_filter(connection, &callers->filter, on_message, callers);
}

void bus_callers_detach(BusCallers *callers) {
        callers->connection = NULL;
        callers->filter = sd_bus_slot_unref(callers->filter);
        callers->served = sd_event_source_disable_unref(callers->served);
        callers->serving_uid = 0;
        g_hash_table_remove_all(callers->by_name);
        g_hash_table_remove_all(callers->budgets);
}

BusCallers *bus_callers_new(void) {
        BusCallers *callers = new0(BusCallers, 1);

        callers->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, caller_free);
        callers->budgets = g_hash_table_new_full(NULL, NULL, NULL, free);
        return callers;
}

void bus_callers_free(BusCallers *callers) {
        bus_callers_detach(callers);
        g_hash_table_unref(callers->by_name);
        g_hash_table_unref(callers->budgets);
        free(callers);
}
