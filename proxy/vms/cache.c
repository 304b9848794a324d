/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Three tables over one set of VMs. */

#include "proxy/vms/cache.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proxy/hosts/threads.h"

/* Beyond this the cache starts afresh, which costs some questions to the agent. */
#define KNOWN_VMS_MAX 100000
#define ID_MAX 999999999
/* A call within this time is no more likely to meet a move than one that was checked just before it. */
#define AT_REST_USEC (200 * USEC_PER_MSEC)
#define JUST_SEEN_USEC (10 * USEC_PER_SEC)
/* Time for a client to ask for the state of each VM of a long list. */
#define JUST_SILENT_USEC (5 * USEC_PER_SEC)

typedef struct KnownVm {
        UuidText uuid;
        int32_t id; /* 0 until one is needed */
        char *name;
        char *host;
        usec_t at_rest_usec;
        usec_t seen_usec;
        usec_t silent_usec;
} KnownVm;

static GMutex lock;
static GHashTable *by_uuid, *by_name, *by_id;

static void known_vm_free(void *pointer) {
        KnownVm *vm = pointer;

        free(vm->name);
        free(vm->host);
        free(vm);
}

static KnownVm *find(const char *name, const char *uuid) {
        if (!by_uuid)
                return NULL;
        return uuid ? g_hash_table_lookup(by_uuid, uuid) : g_hash_table_lookup(by_name, strempty(name));
}

static KnownVm *find_or_add(const char *uuid) {
        KnownVm *vm = find(NULL, uuid);

        if (vm)
                return vm;
        if (!by_uuid) {
                by_uuid = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, known_vm_free);
                by_name = g_hash_table_new(g_str_hash, g_str_equal);
                by_id = g_hash_table_new(g_int_hash, g_int_equal);
        } else if (g_hash_table_size(by_uuid) >= KNOWN_VMS_MAX) {
                g_hash_table_remove_all(by_name);
                g_hash_table_remove_all(by_id);
                g_hash_table_remove_all(by_uuid);
        }

        vm = new0(KnownVm, 1);
        (void) g_strlcpy(vm->uuid.text, uuid, sizeof(vm->uuid.text));
        g_hash_table_insert(by_uuid, vm->uuid.text, vm);
        return vm;
}

void vm_cache_set_id(DomainHandle *handle) {
        HOLD_LOCK(&lock);

        if (handle->id < 0)
                return;

        KnownVm *vm = find_or_add(handle->uuid.text);
        if (vm->id == 0) {
                vm->id = (int32_t) (text_hash(vm->uuid.text) % ID_MAX) + 1;
                while (g_hash_table_contains(by_id, &vm->id))
                        vm->id = vm->id % ID_MAX + 1;
                g_hash_table_insert(by_id, &vm->id, vm);
        }
        handle->id = vm->id;
}

bool vm_cache_find_id(int32_t id, UuidText *ret) {
        HOLD_LOCK(&lock);
        const KnownVm *vm = by_id ? g_hash_table_lookup(by_id, &id) : NULL;

        if (vm)
                *ret = vm->uuid;
        return vm != NULL;
}

void vm_cache_note(const DomainHandle *handle, const char *host) {
        HOLD_LOCK(&lock);
        KnownVm *vm = find_or_add(handle->uuid.text);

        if (vm->name && g_hash_table_lookup(by_name, vm->name) == vm)
                g_hash_table_remove(by_name, vm->name);
        set_string(&vm->name, strempty(handle->name));
        g_hash_table_replace(by_name, vm->name, vm);
        set_string(&vm->host, host);
        vm->at_rest_usec = vm->seen_usec = monotonic_usec();
        vm->silent_usec = 0;
}

void vm_cache_confirm(const char *uuid, const char *host) {
        HOLD_LOCK(&lock);
        KnownVm *vm = find_or_add(uuid);

        set_string(&vm->host, host);
        vm->at_rest_usec = monotonic_usec();
        vm->silent_usec = 0;
}

void vm_cache_note_silent(const char *uuid) {
        HOLD_LOCK(&lock);

        find_or_add(uuid)->silent_usec = monotonic_usec();
}

void vm_cache_forget(const char *name, const char *uuid) {
        HOLD_LOCK(&lock);
        KnownVm *vm = find(name, uuid);

        if (vm) {
                set_string(&vm->host, NULL);
                vm->at_rest_usec = vm->seen_usec = vm->silent_usec = 0;
        }
}

static bool is_within(usec_t then_usec, usec_t span_usec) {
        return then_usec > 0 && monotonic_usec() < then_usec + span_usec;
}

CachedVm vm_cache_get(const char *name, const char *uuid) {
        HOLD_LOCK(&lock);
        const KnownVm *vm = find(name, uuid);

        if (!vm)
                return (CachedVm){ 0 };
        return (CachedVm){ xstrdup(vm->host),
                           is_within(vm->at_rest_usec, AT_REST_USEC),
                           is_within(vm->seen_usec, JUST_SEEN_USEC),
                           is_within(vm->silent_usec, JUST_SILENT_USEC) };
}
