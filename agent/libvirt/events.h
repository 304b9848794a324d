/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* libvirt's events about domains. libvirt changes its watches from whichever thread makes a call, and takes
 * a connection's lock to read them. sd-event is for one thread and must never wait, so libvirt's own loop
 * runs on a thread beside it, and only passes the events on. */

#include <libvirt/libvirt.h>

#include "policy/records/vm.h"

typedef enum DomainEventKind {
        DOMAIN_BOOTED,   /* a QEMU has started afresh */
        DOMAIN_ARRIVING, /* a QEMU has started for a migration, a saved image or a snapshot */
        DOMAIN_STOPPED,
        DOMAIN_LEAVING, /* a migration to another host has paused it */
        DOMAIN_CHANGED,
        DOMAIN_CONNECTION_CLOSED, /* `vm_id` is empty */
} DomainEventKind;

typedef struct DomainEvent {
        DomainEventKind kind;
        uint64_t generation; /* as given to subscription_new() */
        char vm_id[VIR_UUID_STRING_BUFLEN];
        Ending ending;
        bool paused; /* the guest has stopped running, as with DOMAIN_LEAVING */
        bool resumed;
        usec_t at_usec;
} DomainEvent;

/* Called on libvirt's thread. */
typedef void (*DomainEventHandler)(void *userdata, const DomainEvent *domain_event);

/* Sets libvirt up and starts its thread, so call it before anything else of libvirt. A process can have only
 * one such loop. */
void libvirt_events_start(DomainEventHandler handler, void *userdata);
/* Ends the thread. Call it after every connection is closed. */
void libvirt_events_stop(void);

typedef struct Subscription Subscription;

/* Has the events of that connection passed to the handler, each with `generation`. It takes over the
 * connection, also if it fails and returns NULL. It blocks. */
Subscription *subscription_new(virConnectPtr connection, uint64_t generation, Error *error);
/* Also closes the connection. It blocks, and accepts NULL. */
void subscription_free(Subscription *subscription);
