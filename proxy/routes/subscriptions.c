/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* A thread for each client that has subscribed keeps the hosts' registrations up, and passes their events on
 * in order. */

#include "proxy/routes/subscriptions.h"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "base/alloc.h"
#include "proxy/agent/directory.h"
#include "proxy/hosts/threads.h"
#include "proxy/routes/event-filter.h"
#include "proxy/rpc/payload.h"
#include "proxy/session/fanout.h"
#include "proxy/session/limits.h"
#include "proxy/vms/cache.h"

#define QUEUED_EVENTS_MAX 4096
#define TICK_USEC (200 * USEC_PER_MSEC)
#define RENEWAL_USEC (2 * USEC_PER_SEC)

typedef struct Subscription {
        int32_t id;        /* as the client knows it */
        RpcMessage *call;  /* that made it */
        RpcMessage *error; /* the last refusal by a host, or NULL */
        bool accepted;     /* by any host */
        GHashTable *hosts; /* HostRegistration, by host */
} Subscription;

typedef struct HostRegistration {
        HostLink *link;
        int32_t id; /* as the host knows it, or -1 while it doesn't */
        bool answered;
} HostRegistration;

struct Subscriptions {
        GMutex lock;
        GCond changed;
        GPtrArray *list;
        uint32_t next_id;
        bool has_thread;
        GQueue events; /* WaitingEvent */
};

typedef struct WaitingEvent {
        char *host;
        RpcMessage *message; /* with the client's ids */
} WaitingEvent;

static void registration_free(void *pointer) {
        HostRegistration *registration = pointer;

        link_unref(registration->link);
        free(registration);
}

static void subscription_free(void *pointer) {
        Subscription *subscription = pointer;

        rpc_message_unref(subscription->call);
        rpc_message_unref(subscription->error);
        g_hash_table_unref(subscription->hosts);
        free(subscription);
}

static void queued_event_free(void *pointer) {
        WaitingEvent *event = pointer;

        free(event->host);
        rpc_message_unref(event->message);
        free(event);
}

Subscriptions *subscriptions_new(void) {
        Subscriptions *subscriptions = new0(Subscriptions, 1);

        g_mutex_init(&subscriptions->lock);
        g_cond_init(&subscriptions->changed);
        subscriptions->list = g_ptr_array_new_with_free_func(subscription_free);
        return subscriptions;
}

void subscriptions_free(Subscriptions *subscriptions) {
        g_queue_clear_full(&subscriptions->events, queued_event_free);
        g_ptr_array_unref(subscriptions->list);
        g_mutex_clear(&subscriptions->lock);
        g_cond_clear(&subscriptions->changed);
        free(subscriptions);
}

static Subscription *find(const Subscriptions *subscriptions, int32_t id) {
        LIST_FOREACH(Subscription, subscription, subscriptions->list)
                if (subscription->id == id)
                        return subscription;
        return NULL;
}

/* --- Registering with hosts --- */

static void ignore_reply(_unused_ void *userdata, _unused_ const RpcMessage *reply) {
}

static RpcMessage *deregistration_new(uint32_t program, int32_t id) {
        g_autoptr(GByteArray) arguments = g_byte_array_new();

        payload_add_int(arguments, id);
        return rpc_call_new(program,
                            program == RPC_PROGRAM_QEMU ? QEMU_PROC_CONNECT_DOMAIN_MONITOR_EVENT_DEREGISTER
                                                        : PROC_CONNECT_DOMAIN_EVENT_CALLBACK_DEREGISTER_ANY,
                            arguments);
}

typedef struct PendingRegistration {
        ProxySession *session;
        HostLink *link;
        int32_t id; /* of the subscription */
        RpcMessage *call;
} PendingRegistration;

/* Returns false if the subscription has ended meanwhile. */
static bool note_reply(const PendingRegistration *pending, const RpcMessage *reply) {
        HOLD_LOCK(&pending->session->subscriptions->lock);
        Subscription *subscription = find(pending->session->subscriptions, pending->id);
        HostRegistration *registration =
                subscription ? g_hash_table_lookup(subscription->hosts, link_host(pending->link)) : NULL;

        if (!registration || registration->link != pending->link)
                return false;

        registration->answered = true;
        g_cond_broadcast(&pending->session->subscriptions->changed);
        if (rpc_succeeded(reply)) {
                registration->id = payload_first_int(reply);
                subscription->accepted = true;
        } else if (!reply->unanswered) {
                rpc_message_unref(subscription->error);
                subscription->error = rpc_message_ref(reply);
        }
        return true;
}

static void on_registered(void *userdata, const RpcMessage *reply) {
        _cleanup_free_ PendingRegistration *pending = userdata;

        if (!note_reply(pending, reply) && rpc_succeeded(reply)) {
                _cleanup_rpc_ RpcMessage *call =
                        deregistration_new(reply->header.program, payload_first_int(reply));

                link_call(pending->link, call, false, ignore_reply, NULL);
        }
        rpc_message_unref(pending->call);
        link_unref(pending->link);
        session_unref(pending->session);
}

/* Takes a subscription that isn't registered on this link as now being so, and returns it, or NULL. */
static PendingRegistration *next_to_register(ProxySession *session, HostLink *link) {
        HOLD_LOCK(&session->subscriptions->lock);

        LIST_FOREACH(Subscription, subscription, session->subscriptions->list) {
                HostRegistration *registration = g_hash_table_lookup(subscription->hosts, link_host(link));

                if (registration && registration->link == link)
                        continue;

                registration = new0(HostRegistration, 1);
                *registration = (HostRegistration){ link_ref(link), -1 };
                g_hash_table_insert(subscription->hosts, xstrdup(link_host(link)), registration);

                PendingRegistration *pending = new0(PendingRegistration, 1);
                *pending = (PendingRegistration){ session_ref(session),
                                                  link_ref(link),
                                                  subscription->id,
                                                  rpc_call_repeat(subscription->call) };
                return pending;
        }
        return NULL;
}

static void register_everywhere(ProxySession *session) {
        _cleanup_list_ GPtrArray *hosts = NULL;

        (void) directory_hosts(&hosts, NULL);
        LIST_FOREACH(const DirectoryHost, host, hosts) {
                _cleanup_link_ HostLink *link = NULL;

                if (session_link(session, host->name, &link, NULL) < 0)
                        continue;
                for (PendingRegistration *pending; (pending = next_to_register(session, link));)
                        link_call(link, pending->call, false, on_registered, pending);
        }
}

/* --- Events --- */

static const Subscription *
find_by_host_id(const Subscriptions *subscriptions, const HostLink *link, uint32_t program, int32_t id) {
        LIST_FOREACH(const Subscription, subscription, subscriptions->list) {
                const HostRegistration *registration =
                        g_hash_table_lookup(subscription->hosts, link_host(link));

                if (subscription->call->header.program == program && registration &&
                    registration->link == link && registration->id == id)
                        return subscription;
        }
        return NULL;
}

/* Every event about a VM starts with its subscription's id and the VM. */
void subscriptions_take_event(ProxySession *session, HostLink *link, const RpcMessage *event) {
        Subscriptions *subscriptions = session->subscriptions;

        if (procedure_of(event)->route == ROUTE_HOST_EVENT) {
                session_send(session, event);
                return;
        }

        PayloadReader reader = payload_reader(event);
        int32_t id = payload_read_int(&reader);
        _cleanup_handle_ DomainHandle handle = payload_read_domain(&reader);

        HOLD_LOCK(&subscriptions->lock);
        while (subscriptions->events.length >= QUEUED_EVENTS_MAX && !session->closed)
                cond_wait_for(&subscriptions->changed, &subscriptions->lock, TICK_USEC);

        const Subscription *subscription = find_by_host_id(subscriptions, link, event->header.program, id);
        if (reader.failed || !subscription || session->closed)
                return;

        g_autoptr(GByteArray) payload = g_byte_array_new();
        vm_cache_set_id(&handle);
        payload_add_int(payload, subscription->id);
        payload_add_domain(payload, &handle);
        payload_add_rest(payload, &reader);

        WaitingEvent *queued = new0(WaitingEvent, 1);
        *queued = (WaitingEvent){ xstrdup(link_host(link)), rpc_message_new(event->header, payload) };
        g_queue_push_tail(&subscriptions->events, queued);
        g_cond_broadcast(&subscriptions->changed);
}

static WaitingEvent *next_event(Subscriptions *subscriptions) {
        HOLD_LOCK(&subscriptions->lock);

        if (subscriptions->events.length == 0)
                cond_wait_for(&subscriptions->changed, &subscriptions->lock, TICK_USEC);
        else
                g_cond_broadcast(&subscriptions->changed);
        return g_queue_pop_head(&subscriptions->events);
}

static bool has_any(Subscriptions *subscriptions) {
        HOLD_LOCK(&subscriptions->lock);

        return subscriptions->list->len > 0;
}

static void *serve(void *userdata) {
        _cleanup_session_ ProxySession *session = userdata;
        _cleanup_(event_filter_freep) EventFilter *filter = event_filter_new(session);

        for (usec_t renewed_usec = monotonic_usec(); !session->closed;) {
                WaitingEvent *event = next_event(session->subscriptions);

                if (event) {
                        event_filter_take(filter, event->host, event->message);
                        queued_event_free(event);
                } else
                        event_filter_review(filter);

                if (monotonic_usec() > renewed_usec + RENEWAL_USEC && has_any(session->subscriptions)) {
                        register_everywhere(session);
                        event_filter_review(filter);
                        renewed_usec = monotonic_usec();
                }
        }
        return NULL;
}

/* --- The client's calls --- */

/* Returns the new subscription's id, or -1. */
static int32_t add(ProxySession *session, const RpcMessage *call, Error *error) {
        Subscriptions *subscriptions = session->subscriptions;
        HOLD_LOCK(&subscriptions->lock);

        if (subscriptions->list->len >= CLIENT_SUBSCRIPTIONS_MAX)
                return error_set(error,
                                 -1,
                                 "This connection has %d subscriptions to events, which is the most that "
                                 "larsd-proxy allows.",
                                 CLIENT_SUBSCRIPTIONS_MAX);
        if (!subscriptions->has_thread && !run_on_thread("events", serve, session_ref(session))) {
                session_unref(session);
                return error_set(error, -1, NO_THREAD_MESSAGE);
        }
        subscriptions->has_thread = true;

        Subscription *subscription = new0(Subscription, 1);
        *subscription = (Subscription){ (int32_t) (subscriptions->next_id++ & INT32_MAX),
                                        rpc_message_ref(call),
                                        .hosts = g_hash_table_new_full(
                                                g_str_hash, g_str_equal, free, registration_free) };
        g_ptr_array_add(subscriptions->list, subscription);
        return subscription->id;
}

/* Returns the subscription, which the caller frees, or NULL. */
static Subscription *take_out(Subscriptions *subscriptions, int32_t id) {
        HOLD_LOCK(&subscriptions->lock);
        guint index;

        return g_ptr_array_find(subscriptions->list, find(subscriptions, id), &index)
                       ? g_ptr_array_steal_index(subscriptions->list, index)
                       : NULL;
}

/* Returns a host's refusal if no host has accepted, or else NULL. */
static RpcMessage *refusal_of(Subscriptions *subscriptions, int32_t id) {
        HOLD_LOCK(&subscriptions->lock);
        const Subscription *subscription = find(subscriptions, id);

        return subscription && !subscription->accepted && subscription->error
                       ? rpc_message_ref(subscription->error)
                       : NULL;
}

/* It waits for the hosts, since libvirt refuses a subscription that is the same as one that it still has. */
static bool end_subscription(ProxySession *session, int32_t id) {
        Subscription *subscription = take_out(session->subscriptions, id);
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);
        const HostRegistration *registration;
        GHashTableIter iterator;

        if (!subscription)
                return false;

        g_hash_table_iter_init(&iterator, subscription->hosts);
        while (g_hash_table_iter_next(&iterator, NULL, (void **) &registration))
                if (registration->id >= 0 && link_is_open(registration->link)) {
                        _cleanup_rpc_ RpcMessage *call =
                                deregistration_new(subscription->call->header.program, registration->id);

                        fanout_ask(fanout, link_host(registration->link), call);
                }
        (void) fanout_wait(fanout);
        subscription_free(subscription);
        return true;
}

static bool is_pending(const Subscription *subscription, const char *host) {
        const HostRegistration *registration =
                subscription ? g_hash_table_lookup(subscription->hosts, host) : NULL;

        return registration && !registration->answered;
}

/* Returns once each host that answers has replied, so that the client misses no event that it causes next.
 */
static void await_registrations(ProxySession *session, int32_t id) {
        _cleanup_rpc_ RpcMessage *call =
                rpc_call_new(RPC_PROGRAM_REMOTE, PROC_CONNECT_GET_LIB_VERSION, NULL);
        _cleanup_fanout_ Fanout *fanout = fanout_new(session);
        Subscriptions *subscriptions = session->subscriptions;

        (void) fanout_ask_all(fanout, call, NULL, NULL);
        const GPtrArray *answers = fanout_wait(fanout);
        usec_t end_usec = monotonic_usec() + RENEWAL_USEC;

        /* libvirtd may answer out of order. */
        HOLD_LOCK(&subscriptions->lock);
        LIST_FOREACH(const HostAnswer, answer, answers)
                while (!answer->reply->unanswered && is_pending(find(subscriptions, id), answer->host) &&
                       monotonic_usec() < end_usec)
                        cond_wait_for(&subscriptions->changed, &subscriptions->lock, TICK_USEC);
}

void route_subscribe(ProxyCall *call) {
        ProxySession *session = call->session;
        Error error;

        int32_t id = add(session, call->message, &error);
        if (id < 0) {
                call_fail_with(call, &error);
                return;
        }

        register_everywhere(session);
        await_registrations(session, id);
        _cleanup_rpc_ RpcMessage *refusal = refusal_of(session->subscriptions, id);
        if (refusal) {
                (void) end_subscription(session, id);
                call_finish(call, refusal);
        } else
                call_succeed_with_int(call, id);
}

void route_unsubscribe(ProxyCall *call) {
        int32_t id = payload_first_int(call->message);

        if (end_subscription(call->session, id))
                call_succeed(call, NULL);
        else
                call_fail(
                        call, VIR_ERR_INVALID_ARG, "There is no subscription to events with the id %d.", id);
}
