/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Only the events of the host where the VM has ended up tell its state. */

#include "proxy/vms/lifecycle.h"

#include <libvirt/libvirt.h>

bool lifecycle_is_migration_step(int type, int detail) {
        switch (type) {
        case VIR_DOMAIN_EVENT_STARTED:
                return detail == VIR_DOMAIN_EVENT_STARTED_MIGRATED;
        case VIR_DOMAIN_EVENT_SUSPENDED:
                return detail == VIR_DOMAIN_EVENT_SUSPENDED_MIGRATED ||
                       detail == VIR_DOMAIN_EVENT_SUSPENDED_POSTCOPY;
        default:
                return false;
        }
}

static bool is_about_definition(const LifecycleEvent *event) {
        return event->type == VIR_DOMAIN_EVENT_DEFINED || event->type == VIR_DOMAIN_EVENT_UNDEFINED;
}

GPtrArray *lifecycle_summarise(const GPtrArray *events, const DirectoryVm *vm, bool final) {
        const LifecycleEvent *first = NULL, *state = NULL, *definition = NULL;

        LIST_FOREACH(const LifecycleEvent, event, events) {
                /* libvirt tells of a new VM's processors running before it tells of its start. */
                if (!first && !is_about_definition(event) && event->type != VIR_DOMAIN_EVENT_RESUMED)
                        first = event;
                if (vm && !streq(event->host, vm->host))
                        continue;
                if (is_about_definition(event))
                        definition = event;
                else if (vm || event->type == VIR_DOMAIN_EVENT_STOPPED)
                        state = event;
        }

        if (state && state->type == VIR_DOMAIN_EVENT_STOPPED && vm && vm->active) {
                if (!final)
                        return NULL;
                state = NULL;
        }

        GPtrArray *told = g_ptr_array_new();
        if (first && first != state && first->type == VIR_DOMAIN_EVENT_STARTED)
                g_ptr_array_add(told, (void *) first);
        if (state)
                g_ptr_array_add(told, (void *) state);
        if (definition && definition->type == VIR_DOMAIN_EVENT_UNDEFINED && !(vm && vm->persistent))
                g_ptr_array_add(told, (void *) definition);
        return told;
}
