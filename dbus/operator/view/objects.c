/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Exports the host, its decision, peers, VMs, moves and jobs as objects on the bus.
 *
 * An object's properties are the fields of a record that is made afresh for each request. Change signals
 * come from comparing that record with the one last announced, so a notice needn't say what changed. */

#include "dbus/operator/view/objects.h"

#include <errno.h>

#include "base/alloc.h"
#include "dbus/loop/timer.h"
#include "dbus/operator/view/jobs.h"
#include "dbus/operator/view/show.h"
#include "dbus/peer/aliases.h"
#include "dbus/records/marshal.h"

/* A burst of changes makes one signal, and no signal is made between the actions of a step. */
#define ANNOUNCE_DELAY_USEC (50 * USEC_PER_MSEC)
/* The most VMs or jobs that are announced in one turn of the loop. Thousands at once would keep the loop
 * from moves and the watchdog for seconds. */

#define ANNOUNCE_COSTLY_MAX 100

/* One interface, and how to find the objects that have it. A key is the last part of a path. */
typedef struct ObjectType {
        const char *interface;
        const char *path; /* of its one object, or the parent of its many */
        const Schema *schema;
        void *(*show)(const BusBackend *backend, const char *key); /* NULL for an unknown key */
        void (*list)(const BusBackend *backend, GPtrArray *keys);  /* NULL if there is only one */
        bool costly;                                               /* compared only when it is named */
} ObjectType;

typedef struct ExportedType {
        BusObjects *objects;
        const ObjectType *type;
        sd_bus_vtable *vtable;
        GHashTable *announced; /* path → record */
} ExportedType;

/* These properties change all the time, so clients poll them. */
static const char *const unsignalled[] = {
        "AgeUSec",
        "Basis",
        "HistoryVMs",
        "HistoryGroupVMs",
        "HistoryDeclarations",
        "CPUs",
        "ResidentBytes",
        "DiskBytesPerSec",
        "NetworkBytesPerSec",
        "LinkUsedBytesPerSec",
        "HookCalledUSec",
        "ChangedUSec",
        "Steps",
        "Stage",
        "Summary",
        "Progress",
        "Cancellable",
        "DoneUSec",
        "BrokenRule",
        "Guess",
        "Attention",
        "Movable",
        "Blocker",
        NULL,
};

static void *find_host(const BusBackend *backend, _unused_ const char *key) {
        return show_host(backend);
}

static void *find_decision(const BusBackend *backend, _unused_ const char *key) {
        return backend_decision(backend);
}

static void *find_peer(const BusBackend *backend, const char *key) {
        const PeerStatus *status = peer_link_peer(backend->link, backend_peer_name(backend, key));

        return status ? show_peer(backend, status) : NULL;
}

static void *find_vm(const BusBackend *backend, const char *key) {
        const Vm *vm = agent_vm_by_name(backend->agent, key);

        return vm ? show_vm(backend, vm) : NULL;
}

static void *find_move(const BusBackend *backend, const char *key) {
        const Move *move = agent_move(backend->agent, bus_id_from_string(key));

        return move ? show_move(backend, move) : NULL;
}

static void *find_job(const BusBackend *backend, const char *key) {
        return show_job(backend, bus_id_from_string(key));
}

static void list_jobs(const BusBackend *backend, GPtrArray *keys) {
        for (size_t i = 0; job_id_at(backend, i) != 0; i++)
                g_ptr_array_add(keys, bus_id_to_string(job_id_at(backend, i)));
}

static void list_peers(const BusBackend *backend, GPtrArray *keys) {
        g_autoptr(GPtrArray) peers = alias_distinct_peers(backend->link);

        LIST_FOREACH(const PeerStatus, peer, peers)
                g_ptr_array_add(keys, xstrdup(alias_shown_name(backend->link, peer->name)));
}

static void list_vms(const BusBackend *backend, GPtrArray *keys) {
        LIST_FOREACH(const Vm, vm, backend->agent->vms)
                g_ptr_array_add(keys, xstrdup(strempty(vm->info->name)));
}

static void list_moves(const BusBackend *backend, GPtrArray *keys) {
        LIST_FOREACH(const Move, move, backend->agent->moves)
                g_ptr_array_add(keys, bus_id_to_string(move->id));
}

static void *show_object(const BusBackend *backend, const ObjectType *type, const char *key) {
        return show_for_operators(backend, type->show(backend, key));
}

static const ObjectType object_types[] = {
        { BUS_INTERFACE, BUS_PATH, &shown_host_schema, find_host },
        { BUS_INTERFACE ".Decision", BUS_PATH "/decision", &decision_schema, find_decision },
        { BUS_INTERFACE ".Peer", BUS_PATH "/peer", &shown_peer_schema, find_peer, list_peers },
        { BUS_INTERFACE ".VM", BUS_PATH "/vm", &shown_vm_schema, find_vm, list_vms, .costly = true },
        { BUS_INTERFACE ".Move", BUS_PATH "/move", &shown_move_schema, find_move, list_moves },
        { BUS_INTERFACE ".Job", BUS_PATH "/job", &shown_job_schema, find_job, list_jobs, .costly = true },
};

bool bus_objects_interface(size_t index, const char **ret_name, const Schema **ret_schema) {
        if (index >= ELEMENTSOF(object_types))
                return false;

        *ret_name = object_types[index].interface;
        *ret_schema = object_types[index].schema;
        return true;
}

struct BusObjects {
        const BusBackend *backend;
        sd_bus *connection; /* NULL while off the bus */
        ExportedType exports[ELEMENTSOF(object_types)];
        void *found;         /* the record that sd-bus is reading properties from */
        GHashTable *changed; /* the keys of the costly objects that are to be compared */
        sd_event_source *announce;
};

static char *child_path(const char *parent, const char *key) {
        char *path;

        /* sd-bus would escape a leading digit, which a path may well have. */
        if (!isempty(key) && !key[strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS)])
                return xasprintf("%s/%s", parent, key);
        if (sd_bus_path_encode(parent, key, &path) < 0)
                abort();
        return path;
}

char *move_path(uint64_t id) {
        _cleanup_free_ char *key = bus_id_to_string(id);

        return child_path(BUS_PATH "/move", key);
}

char *job_path(uint64_t id) {
        _cleanup_free_ char *key = bus_id_to_string(id);

        return child_path(BUS_PATH "/job", key);
}

static char *path_of(const ObjectType *type, const char *key) {
        return type->list ? child_path(type->path, key) : xstrdup(type->path);
}

static GPtrArray *keys_of(const BusBackend *backend, const ObjectType *type) {
        GPtrArray *keys = g_ptr_array_new_with_free_func(free);

        if (type->list)
                type->list(backend, keys);
        else {
                _cleanup_record_ void *record = type->show(backend, NULL);
                if (record)
                        g_ptr_array_add(keys, xstrdup(""));
        }
        return keys;
}

static int on_find(_unused_ sd_bus *connection,
                   const char *path,
                   _unused_ const char *interface,
                   void *userdata,
                   void **ret,
                   _unused_ sd_bus_error *error) {
        const ExportedType *exported = userdata;
        const ObjectType *type = exported->type;
        BusObjects *objects = exported->objects;
        _cleanup_free_ char *key = NULL;

        if (type->list ? sd_bus_path_decode(path, type->path, &key) <= 0 || isempty(key)
                       : !streq(path, type->path))
                return 0;

        record_unref(objects->found);
        *ret = objects->found = show_object(objects->backend, type, key);
        return objects->found != NULL;
}

static int on_get(_unused_ sd_bus *connection,
                  _unused_ const char *path,
                  _unused_ const char *interface,
                  const char *property,
                  sd_bus_message *reply,
                  void *record,
                  _unused_ sd_bus_error *error) {
        FIELD_FOREACH(field, record_schema(record))
                if (streq(field->name, property))
                        return marshal_field(reply, field, record);
        return -ENOENT;
}

static int on_enumerate(_unused_ sd_bus *connection,
                        const char *prefix,
                        void *userdata,
                        char ***ret,
                        _unused_ sd_bus_error *error) {
        const BusObjects *objects = userdata;
        GPtrArray *paths = g_ptr_array_new();

        for (const ObjectType *type = object_types; type < object_types + ELEMENTSOF(object_types); type++) {
                if (streq(type->path, BUS_PATH) || !g_str_has_prefix(type->path, prefix))
                        continue;

                _cleanup_list_ GPtrArray *keys = keys_of(objects->backend, type);
                LIST_FOREACH(const char, key, keys)
                        g_ptr_array_add(paths, path_of(type, key));
        }
        g_ptr_array_add(paths, NULL);
        *ret = (char **) g_ptr_array_free(paths, false);
        return 0;
}

bool property_is_signalled(const Field *field) {
        return !g_strv_contains(unsignalled, field->name);
}

static sd_bus_vtable *make_vtable(const Schema *schema) {
        static const sd_bus_vtable ends[] = { SD_BUS_VTABLE_START(0), SD_BUS_VTABLE_END };
        sd_bus_vtable *vtable = new0(sd_bus_vtable, schema->n_fields + 2), *row = vtable;

        *row++ = ends[0];
        FIELD_FOREACH(field, schema) {
                uint64_t flags = property_is_signalled(field) ? SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE : 0;

                *row++ = (sd_bus_vtable) SD_BUS_PROPERTY(
                        field->name, field_signature(field), on_get, 0, flags);
        }
        *row = ends[1];
        return vtable;
}

static void
announce_change(const ExportedType *exported, const char *path, const void *before, const void *after) {
        sd_bus *connection = exported->objects->connection;
        const ObjectType *type = exported->type;

        if (!before) {
                (void) sd_bus_emit_interfaces_added(connection, path, type->interface, NULL);
                return;
        }

        _cleanup_free_ const char **names = new0(const char *, type->schema->n_fields + 1);
        size_t count = 0;
        FIELD_FOREACH(field, type->schema)
                if (property_is_signalled(field) && !field_equal(field, before, after))
                        names[count++] = field->name;
        if (count > 0)
                (void) sd_bus_emit_properties_changed_strv(
                        connection, path, type->interface, (char **) names);
}

static void announce_removals(const ExportedType *exported, GHashTable *gone) {
        GHashTableIter iterator;
        void *path;

        g_hash_table_iter_init(&iterator, gone);
        while (g_hash_table_iter_next(&iterator, &path, NULL))
                (void) sd_bus_emit_interfaces_removed(
                        exported->objects->connection, path, exported->type->interface, NULL);
}

static GHashTable *announced_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
}

/* Signals the changes of all objects of one type. Costly objects beyond ANNOUNCE_COSTLY_MAX are left for the
 * next turn, and their keys go into `deferred`. */
static void announce_type(ExportedType *exported, GHashTable *deferred) {
        const BusObjects *objects = exported->objects;
        const ObjectType *type = exported->type;
        _cleanup_list_ GPtrArray *keys = keys_of(objects->backend, type);
        GHashTable *old = exported->announced;
        size_t n_shown = 0;

        exported->announced = announced_new();
        LIST_FOREACH(const char, key, keys) {
                char *path = path_of(type, key);
                void *before = g_hash_table_lookup(old, path);
                bool skip = before && type->costly && !g_hash_table_contains(objects->changed, key);

                if (!skip && type->costly && n_shown++ >= ANNOUNCE_COSTLY_MAX) {
                        g_hash_table_add(deferred, xstrdup(key));
                        skip = true;
                }

                void *after = skip ? record_ref(before) : show_object(objects->backend, type, key);

                if (!skip && after)
                        announce_change(exported, path, before, after);
                g_hash_table_remove(old, path);
                if (after)
                        g_hash_table_insert(exported->announced, path, after);
                else
                        free(path);
        }
        announce_removals(exported, old);
        g_hash_table_unref(old);
}

static GHashTable *keys_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
}

static int on_announce(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        BusObjects *objects = userdata;
        GHashTable *deferred = keys_new();

        for (size_t i = 0; i < ELEMENTSOF(object_types) && objects->connection; i++)
                announce_type(&objects->exports[i], deferred);
        g_hash_table_unref(objects->changed);
        objects->changed = deferred;
        if (g_hash_table_size(deferred) > 0)
                oneshot_arm(source, 0);
        return 0;
}

void bus_objects_changed(BusObjects *objects, const Vm *vm) {
        if (vm)
                g_hash_table_add(objects->changed, xstrdup(strempty(vm->info->name)));
        if (sd_event_source_get_enabled(objects->announce, NULL) <= 0)
                oneshot_arm(objects->announce, ANNOUNCE_DELAY_USEC);
}

void bus_objects_job_changed(BusObjects *objects, uint64_t id) {
        g_hash_table_add(objects->changed, bus_id_to_string(id));
        bus_objects_changed(objects, NULL);
}

void bus_objects_detach(BusObjects *objects) {
        objects->connection = NULL;
}

int bus_objects_attach(BusObjects *objects, sd_bus *connection) {
        objects->connection = connection;

        for (ExportedType *exported = objects->exports;
             exported < objects->exports + ELEMENTSOF(object_types);
             exported++) {
                const ObjectType *type = exported->type;

                g_hash_table_remove_all(exported->announced);
                int r = sd_bus_add_fallback_vtable(
                        connection, NULL, BUS_PATH, type->interface, exported->vtable, on_find, exported);
                if (r < 0)
                        return r;
        }
        oneshot_arm(objects->announce, 0);

        int r = sd_bus_add_node_enumerator(connection, NULL, BUS_PATH, on_enumerate, objects);
        return r < 0 ? r : sd_bus_add_object_manager(connection, NULL, BUS_PATH);
}

BusObjects *bus_objects_new(sd_event *event, const BusBackend *backend) {
        BusObjects *objects = new0(BusObjects, 1);

        objects->backend = backend;
        objects->changed = keys_new();
        objects->announce = oneshot_new(event, on_announce, objects);
        (void) sd_event_source_set_priority(objects->announce, PRIORITY_CLIENTS);
        for (size_t i = 0; i < ELEMENTSOF(object_types); i++)
                objects->exports[i] = (ExportedType){
                        objects, &object_types[i], make_vtable(object_types[i].schema), announced_new()
                };
        return objects;
}

void bus_objects_free(BusObjects *objects) {
        for (size_t i = 0; i < ELEMENTSOF(object_types); i++) {
                free(objects->exports[i].vtable);
                g_hash_table_unref(objects->exports[i].announced);
        }
        sd_event_source_disable_unref(objects->announce);
        g_hash_table_unref(objects->changed);
        record_unref(objects->found);
        free(objects);
}
