/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs libvirt's event loop on a thread, and turns its callbacks into DomainEvents. */

#include "agent/libvirt/events.h"

#include <errno.h>
#include <libvirt/virterror.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "hooks/hook.h"

static struct {
        DomainEventHandler handler;
        void *userdata;
        pthread_t thread;
        atomic_bool stopping;
} events;

static void pass_on(DomainEvent domain_event, virDomainPtr domain, const void *opaque) {
        domain_event.generation = (uintptr_t) opaque;
        domain_event.at_usec = clock_now();
        if (!domain || virDomainGetUUIDString(domain, domain_event.vm_id) == 0)
                events.handler(events.userdata, &domain_event);
}

static Ending ending_of(int detail) {
        switch (detail) {
        case VIR_DOMAIN_EVENT_STOPPED_MIGRATED:
                return ENDING_MIGRATED;
        case VIR_DOMAIN_EVENT_STOPPED_SAVED:
                return ENDING_SAVED;
        case VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN:
        case VIR_DOMAIN_EVENT_STOPPED_DESTROYED:
        case VIR_DOMAIN_EVENT_STOPPED_CRASHED:
        case VIR_DOMAIN_EVENT_STOPPED_FAILED:
                return access(HOST_SHUTDOWN_FLAG, F_OK) == 0 ? ENDING_INTERRUPTED : ENDING_EXITED;
        default:
                return ENDING_INTERRUPTED;
        }
}

static int
on_lifecycle(_unused_ virConnectPtr connection, virDomainPtr domain, int event, int detail, void *opaque) {
        DomainEvent domain_event = { DOMAIN_CHANGED };

        if (event == VIR_DOMAIN_EVENT_STOPPED)
                domain_event = (DomainEvent){ DOMAIN_STOPPED, .ending = ending_of(detail) };
        else if (event == VIR_DOMAIN_EVENT_STARTED && detail != VIR_DOMAIN_EVENT_STARTED_WAKEUP)
                domain_event.kind =
                        detail == VIR_DOMAIN_EVENT_STARTED_BOOTED ? DOMAIN_BOOTED : DOMAIN_ARRIVING;
        else if (event == VIR_DOMAIN_EVENT_SUSPENDED && (detail == VIR_DOMAIN_EVENT_SUSPENDED_MIGRATED ||
                                                         detail == VIR_DOMAIN_EVENT_SUSPENDED_POSTCOPY))
                domain_event.kind = DOMAIN_LEAVING;
        domain_event.paused = event == VIR_DOMAIN_EVENT_SUSPENDED;
        domain_event.resumed = event == VIR_DOMAIN_EVENT_RESUMED;
        pass_on(domain_event, domain, opaque);
        return 0;
}

static void on_metadata(_unused_ virConnectPtr connection,
                        virDomainPtr domain,
                        _unused_ int type,
                        _unused_ const char *uri,
                        void *opaque) {
        pass_on((DomainEvent){ DOMAIN_CHANGED }, domain, opaque);
}

static void
on_device(_unused_ virConnectPtr connection, virDomainPtr domain, _unused_ const char *alias, void *opaque) {
        pass_on((DomainEvent){ DOMAIN_CHANGED }, domain, opaque);
}

static void on_tray(_unused_ virConnectPtr connection,
                    virDomainPtr domain,
                    _unused_ const char *alias,
                    _unused_ int reason,
                    void *opaque) {
        pass_on((DomainEvent){ DOMAIN_CHANGED }, domain, opaque);
}

static void on_tunable(_unused_ virConnectPtr connection,
                       virDomainPtr domain,
                       _unused_ virTypedParameterPtr parameters,
                       _unused_ int count,
                       void *opaque) {
        pass_on((DomainEvent){ DOMAIN_CHANGED }, domain, opaque);
}

static void on_closed(_unused_ virConnectPtr connection, _unused_ int reason, void *opaque) {
        pass_on((DomainEvent){ DOMAIN_CONNECTION_CLOSED }, NULL, opaque);
}

typedef void (*AnyFunction)(void);

/* The first is needed. A driver may lack the others. */
static const struct {
        int id;
        AnyFunction callback;
} kinds[] = {
        { VIR_DOMAIN_EVENT_ID_LIFECYCLE, (AnyFunction) on_lifecycle },
        { VIR_DOMAIN_EVENT_ID_METADATA_CHANGE, (AnyFunction) on_metadata },
        { VIR_DOMAIN_EVENT_ID_DEVICE_ADDED, (AnyFunction) on_device },
        { VIR_DOMAIN_EVENT_ID_DEVICE_REMOVED, (AnyFunction) on_device },
        { VIR_DOMAIN_EVENT_ID_TRAY_CHANGE, (AnyFunction) on_tray },
        { VIR_DOMAIN_EVENT_ID_TUNABLE, (AnyFunction) on_tunable },
};

struct Subscription {
        virConnectPtr connection;
        int callbacks[ELEMENTSOF(kinds)];
};

Subscription *subscription_new(virConnectPtr connection, uint64_t generation, Error *error) {
        Subscription *subscription = new0(Subscription, 1);
        void *opaque = GSIZE_TO_POINTER(generation);

        subscription->connection = connection;
        (void) virConnectRegisterCloseCallback(connection, on_closed, opaque, NULL);
        for (size_t i = ELEMENTSOF(kinds); i-- > 0;)
                subscription->callbacks[i] =
                        virConnectDomainEventRegisterAny(connection,
                                                         NULL,
                                                         kinds[i].id,
                                                         VIR_DOMAIN_EVENT_CALLBACK(kinds[i].callback),
                                                         opaque,
                                                         NULL);
        if (subscription->callbacks[0] >= 0)
                return subscription;

        error_format(error, "%s", virGetLastErrorMessage());
        subscription_free(subscription);
        return NULL;
}

void subscription_free(Subscription *subscription) {
        if (!subscription)
                return;

        for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
                if (subscription->callbacks[i] >= 0)
                        (void) virConnectDomainEventDeregisterAny(subscription->connection,
                                                                  subscription->callbacks[i]);
        (void) virConnectUnregisterCloseCallback(subscription->connection, on_closed);
        (void) virConnectClose(subscription->connection);
        free(subscription);
}

static void *run_loop(_unused_ void *userdata) {
        while (!events.stopping)
                (void) virEventRunDefaultImpl();
        return NULL;
}

/* libvirt would print every error. Each is reported where it is handled, if it matters. */
static void ignore_error(_unused_ void *userdata, _unused_ virErrorPtr error) {
}

void libvirt_events_start(DomainEventHandler handler, void *userdata) {
        events.handler = handler;
        events.userdata = userdata;
        events.stopping = false;

        virSetErrorFunc(NULL, ignore_error);
        must_succeed(virInitialize() < 0 || virEventRegisterDefaultImpl() < 0 ? -EIO : 0, "set libvirt up");
        must_succeed(-pthread_create(&events.thread, NULL, run_loop, NULL), "start a thread");
}

static void on_stop(int timer, _unused_ void *opaque) {
        events.stopping = true;
        (void) virEventRemoveTimeout(timer);
}

void libvirt_events_stop(void) {
        if (virEventAddTimeout(0, on_stop, NULL, NULL) >= 0)
                (void) pthread_join(events.thread, NULL);
}
