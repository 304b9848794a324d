/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Asks the agent about the VM of each lifecycle event. */

#include "proxy/routes/event-filter.h"

#include <errno.h>
#include <libvirt/libvirt.h>

#include "base/alloc.h"
#include "proxy/hosts/threads.h"
#include "proxy/rpc/procedures.h"
#include "proxy/vms/find.h"
#include "proxy/vms/lifecycle.h"

/* A move has a dozen. The oldest give way if it never settles. */
#define HELD_EVENTS_MAX 64
/* A move's last events may come just after the agent has said that it is over. */
#define STRAGGLER_USEC (150 * USEC_PER_MSEC)

/* Those of one VM, for one subscription. */
typedef struct HeldEvents {
        UuidText uuid;
        GPtrArray *events;   /* LifecycleEvent */
        usec_t at_rest_usec; /* since when the move is known to be over, or 0 */
} HeldEvents;

struct EventFilter {
        ProxySession *session;
        GHashTable *held; /* by subscription and UUID */
};

static void event_free(void *pointer) {
        LifecycleEvent *event = pointer;

        free(event->host);
        rpc_message_unref(event->message);
        free(event);
}

static void held_free(void *pointer) {
        HeldEvents *held = pointer;

        g_ptr_array_unref(held->events);
        free(held);
}

EventFilter *event_filter_new(ProxySession *session) {
        EventFilter *filter = new0(EventFilter, 1);

        *filter = (EventFilter){ session, g_hash_table_new_full(g_str_hash, g_str_equal, free, held_free) };
        return filter;
}

void event_filter_free(EventFilter *filter) {
        g_hash_table_unref(filter->held);
        free(filter);
}

static void hold(EventFilter *filter, const char *key, UuidText uuid, LifecycleEvent event) {
        HeldEvents *held = g_hash_table_lookup(filter->held, key);
        LifecycleEvent *copy = new0(LifecycleEvent, 1);

        if (!held) {
                held = new0(HeldEvents, 1);
                *held = (HeldEvents){ uuid, g_ptr_array_new_with_free_func(event_free) };
                g_hash_table_insert(filter->held, xstrdup(key), held);
        }
        if (held->events->len >= HELD_EVENTS_MAX)
                g_ptr_array_remove_index(held->events, 0);

        *copy = (LifecycleEvent){
                xstrdup(event.host), event.type, event.detail, rpc_message_ref(event.message)
        };
        g_ptr_array_add(held->events, copy);
}

/* Whether directory_locate() can't tell yet what has become of a VM. */
static bool is_undecided(int r, const DirectoryVm *vm) {
        return r < 0 ? r != -ENOENT && r != -ENOTUNIQ : vm->moving_to != NULL;
}

/* An event of a host that doesn't have the VM may be a move's last, or news to the agent. */
static bool may_be_of_move(const LifecycleEvent *event, const char *uuid) {
        _cleanup_record_ DirectoryVm *vm = NULL;

        if (event->type == VIR_DOMAIN_EVENT_STOPPED && event->detail == VIR_DOMAIN_EVENT_STOPPED_MIGRATED)
                return true;

        int r = directory_locate(NULL, uuid, event->host, &vm, NULL);
        return is_undecided(r, vm) || (r >= 0 && !streq(vm->host, event->host));
}

static void take_lifecycle_event(EventFilter *filter, const char *host, const RpcMessage *message) {
        PayloadReader reader = payload_reader(message);
        int32_t subscription = payload_read_int(&reader);
        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);
        LifecycleEvent event = { (char *) host,
                                 payload_read_int(&reader),
                                 .message = (RpcMessage *) message };
        _cleanup_free_ char *key = xasprintf("%d %s", subscription, handle.uuid.text);

        event.detail = payload_read_int(&reader);
        if (lifecycle_is_migration_step(event.type, event.detail))
                return;

        if (g_hash_table_contains(filter->held, key) || may_be_of_move(&event, handle.uuid.text))
                hold(filter, key, handle.uuid, event);
        else
                session_send(filter->session, message);
}

void event_filter_take(EventFilter *filter, const char *host, const RpcMessage *event) {
        if (rpc_is(event, PROC_DOMAIN_EVENT_CALLBACK_LIFECYCLE))
                take_lifecycle_event(filter, host, event);
        else
                session_send(filter->session, event);
}

static gboolean release(_unused_ void *key, void *value, void *userdata) {
        _cleanup_record_ DirectoryVm *vm = NULL;
        const EventFilter *filter = userdata;
        HeldEvents *held = value;

        int r = directory_locate(NULL, held->uuid.text, NULL, &vm, NULL);
        if (is_undecided(r, vm)) {
                held->at_rest_usec = 0;
                return false;
        }
        if (held->at_rest_usec == 0)
                held->at_rest_usec = monotonic_usec();

        usec_t since_usec = monotonic_usec() - held->at_rest_usec;
        g_autoptr(GPtrArray) told =
                since_usec < STRAGGLER_USEC
                        ? NULL
                        : lifecycle_summarise(held->events, vm, since_usec > 2 * AGENT_LAG_USEC);
        LIST_FOREACH(const LifecycleEvent, event, told)
                session_send(filter->session, event->message);
        return told != NULL;
}

void event_filter_review(EventFilter *filter) {
        g_hash_table_foreach_remove(filter->held, release, filter);
}
