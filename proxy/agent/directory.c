/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers the proxy's questions from the watched map of hosts and from searches for VMs, and words the
 * errors for a libvirt client's user. */

#include "proxy/agent/directory.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/locate.h"
#include "cli/client/start.h"
#include "dbus/records/shown-dormant.h"
#include "proxy/agent/bus.h"
#include "proxy/agent/host-watch.h"

/* How long a question waits for a local agent that is restarting. */
#define RESTART_USEC (2 * USEC_PER_SEC)
#define RETRY_USEC (100 * USEC_PER_MSEC)
/* libvirt makes a file of a VM's name, so no name is longer than a path. */
#define NAME_BYTES_MAX 4096

DEFINE_SCHEMA(directory_host_schema,
              DirectoryHost,
              STRING_FIELD("Name", DirectoryHost, name),
              STRING_FIELD("URI", DirectoryHost, uri),
              BOOL_FIELD("Local", DirectoryHost, local),
              BOOL_FIELD("Closed", DirectoryHost, closed),
              STRING_FIELD("Silence", DirectoryHost, silence),
              BOOL_FIELD("Unwatched", DirectoryHost, unwatched));

DEFINE_SCHEMA(directory_vm_schema,
              DirectoryVm,
              STRING_FIELD("Name", DirectoryVm, name),
              STRING_FIELD("UUID", DirectoryVm, uuid),
              STRING_FIELD("Host", DirectoryVm, host),
              BOOL_FIELD("Active", DirectoryVm, active),
              BOOL_FIELD("Persistent", DirectoryVm, persistent),
              STRING_FIELD("MovingTo", DirectoryVm, moving_to));

/* --- Hosts --- */

static int compare_names(const void *a, const void *b) {
        return strverscmp((*(DirectoryHost *const *) a)->name, (*(DirectoryHost *const *) b)->name);
}

static DirectoryHost *host_from(const MappedHost *host) {
        return record_from(&directory_host_schema,
                           &(DirectoryHost){ host->name,
                                             host->uri,
                                             host->index == 0,
                                             host->closed,
                                             host->silence,
                                             host->agent_down && !host->asleep });
}

static GPtrArray *list_hosts(const HostMap *map) {
        GPtrArray *hosts = NULL;

        LIST_FOREACH(const MappedHost, host, map->hosts)
                list_append(&hosts, host_from(host));
        g_ptr_array_sort(hosts, compare_names);
        return hosts;
}

int directory_hosts(GPtrArray **ret, Error *error) {
        static GMutex lock;
        static HostMap *listed_map;
        static GPtrArray *hosts;
        _cleanup_host_map_ HostMap *map = NULL;

        int r = host_watch_map(&map, error);
        if (r < 0)
                return r;

        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&lock);
        if (map != listed_map) {
                list_clear(&hosts);
                hosts = list_hosts(map);
                host_map_unref(listed_map);
                listed_map = host_map_ref(map);
        }
        *ret = list_copy(hosts);
        return 0;
}

int directory_host(const char *name, DirectoryHost **ret, Error *error) {
        _cleanup_host_map_ HostMap *map = NULL;

        int r = host_watch_map(&map, error);
        if (r < 0)
                return r;

        const MappedHost *host = host_map_find(map, name);
        if (!host || !streq(host->name, name))
                return error_set(error, -EHOSTDOWN, "%s is not among the hosts that larsd knows.", name);
        *ret = host_from(host);
        return 0;
}

static int find_host(const HostMap *map, const char *name, const MappedHost **ret, Error *error) {
        *ret = host_map_find(map, name);
        return *ret ? 0 : error_set(error, -ENXIO, "%s is no longer a host of the fleet.", name);
}

/* --- VMs --- */

static DirectoryVm *vm_from(const Presence *presence) {
        DirectoryVm *vm = record_new(&directory_vm_schema);

        *vm = (DirectoryVm){ xstrdup(strempty(presence->name)),
                             g_ascii_strdown(strempty(presence->vm_id), -1),
                             xstrdup(presence->host),
                             presence->active,
                             presence->persistent,
                             isempty(presence->moving_to) ? NULL : xstrdup(presence->moving_to) };
        return vm;
}

static GPtrArray *vms_from(const GPtrArray *presences) {
        GPtrArray *vms = NULL;

        LIST_FOREACH(const Presence, presence, presences)
                if (isempty(presence->recovered_on))
                        list_append(&vms, vm_from(presence));
        return vms;
}

static int explain(const HostMap *map, const Location *location, const char *vm, Error *error) {
        if (location->kind == LOCATION_ABSENT)
                return error_set(error, -ENOENT, "No host of the fleet has a VM \"%s\".", vm);

        const char *name = strempty(((const Presence *) location->presences->pdata[0])->host);
        const MappedHost *host = host_map_find(map, name);
        const char *silence = host && host->silence ? host->silence : "it doesn't answer";

        if (location->kind == LOCATION_SILENT)
                return error_set(
                        error, -EHOSTDOWN, "The VM \"%s\" was last on %s, but %s.", vm, name, silence);
        if (location->kind == LOCATION_UNCERTAIN)
                return error_set(
                        error, -EHOSTDOWN, "The VM \"%s\" may be on %s, but %s.", vm, name, silence);
        if (location->kind == LOCATION_SILENT_RIVAL)
                return error_set(
                        error,
                        -ENOTUNIQ,
                        "%s had another VM called \"%s\", but %s. Give the UUID of the one you mean.",
                        name,
                        vm,
                        silence);

        _cleanup_free_ char *holders = presences_to_string(location->presences);
        return error_set(
                error,
                -ENOTUNIQ,
                "Several hosts have a VM \"%s\": %s. Connect to one of them to remove or rename its copy.",
                vm,
                holders);
}

/* The bus's own errors include -ENOENT, which must not pass for a VM's absence. */
static int open_fleet(HostMap **ret_map, sd_bus **ret_bus, Error *error) {
        return host_watch_map(ret_map, error) < 0 || agent_bus_borrow(ret_bus, error) < 0 ? -EIO : 0;
}

/* Returns -EIO if it is worth trying again. An agent that has just restarted has missed what its peers have
 * created meanwhile, so until the `last` try it gets the time to reconnect. */
static int try_to_locate(const VmQuery *query, bool last, DirectoryVm **ret, Error *error) {
        _cleanup_host_map_ HostMap *map = NULL;
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        Location location;

        int r = open_fleet(&map, &bus, error);
        if (r >= 0)
                r = locate_vm(bus, map, query, host_watch_suspect, &location, error);
        if (r < 0)
                return r;

        _cleanup_list_ GPtrArray *presences = location.presences;
        if (location.outdated_map && !last)
                return -EIO;
        if (location.kind != LOCATION_FOUND)
                return explain(map, &location, query->uuid ? query->uuid : query->name, error);

        /* Where this VM may start depends on its host's state, which may have changed an instant ago. */
        const Presence *presence = presences->pdata[0];
        if (presence->first_hand && presence->state <= PRESENCE_DORMANT && !presence->active)
                host_watch_expect_closed(host_map_find(map, presence->host), presence->host_closed);

        *ret = vm_from(presence);
        return 0;
}

int directory_locate(const char *name, const char *uuid, const char *hint, DirectoryVm **ret, Error *error) {
        VmQuery query = { .name = uuid ? NULL : name, .uuid = uuid, .hint = hint };
        usec_t until_usec = g_get_monotonic_time() + RESTART_USEC;
        const char *vm = uuid ? uuid : name;

        if (isempty(vm) || strlen(vm) > NAME_BYTES_MAX || !g_utf8_validate(vm, -1, NULL))
                return error_set(error, -ENOENT, "No VM can have that name.");

        for (;; g_usleep(RETRY_USEC)) {
                bool last = (usec_t) g_get_monotonic_time() >= until_usec;

                int r = try_to_locate(&query, last, ret, error);
                if (r != -EIO || last)
                        return r;
        }
}

int directory_moving_vms(GPtrArray **ret, Error *error) {
        _cleanup_host_map_ HostMap *map = NULL;
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        _cleanup_list_ GPtrArray *presences = NULL;

        int r = open_fleet(&map, &bus, error);
        if (r >= 0)
                r = locate_moving_vms(bus, map, host_watch_suspect, &presences, error);
        if (r < 0)
                return r;

        *ret = vms_from(presences);
        return 0;
}

/* For a host whose roster nobody gives, such as the only one. */
static int list_local_vms(sd_bus *bus, char *host, GPtrArray **ret, Error *error) {
        _cleanup_list_ GPtrArray *active = NULL, *dormant = NULL;
        GPtrArray *vms = NULL;

        if (client_list(bus, "ListVMs", NULL, &shown_vm_schema, &active, error) < 0 ||
            client_list(bus, "ListDormantVMs", NULL, &shown_dormant_vm_schema, &dormant, error) < 0)
                return -EIO;

        LIST_FOREACH(const ShownVm, vm, active)
                list_append(&vms,
                            vm_from(&(Presence){ host, vm->id, vm->name, .active = true, vm->persistent }));
        LIST_FOREACH(const ShownDormantVm, vm, dormant)
                list_append(&vms, vm_from(&(Presence){ host, vm->id, vm->name, .persistent = true }));
        *ret = vms;
        return 0;
}

int directory_vms_of(const char *host, GPtrArray **ret, Error *error) {
        _cleanup_host_map_ HostMap *map = NULL;
        _cleanup_agent_bus_ sd_bus *bus = NULL;
        _cleanup_list_ GPtrArray *presences = NULL;
        const MappedHost *mapped;

        int r = open_fleet(&map, &bus, error);
        if (r >= 0)
                r = find_host(map, host, &mapped, error);
        if (r < 0)
                return r;

        g_autoptr(GPtrArray) keepers = host_map_roster_keepers(map, mapped);
        r = locate_read_roster(bus, keepers, mapped, &presences, error);
        if (!presences && mapped->index == 0)
                return list_local_vms(bus, mapped->name, ret, error);
        if (r >= 0)
                *ret = vms_from(presences);
        return r;
}

int directory_start(const char *host, const char *uuid, char **ret_host, Error *error) {
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        _cleanup_host_map_ HostMap *map = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        const MappedHost *mapped;

        if (host_watch_map(&map, error) < 0 || find_host(map, host, &mapped, error) < 0)
                return -EPERM;
        if (mapped->silence)
                return error_set(error, -EPERM, "The VM is on %s, but %s.", host, mapped->silence);

        /* A start can take minutes, so it doesn't hold one of the connections that lookups share. */
        if (client_open_route(mapped->route, &bus, error) < 0)
                return -EPERM;

        int r = start_dormant_vm(bus, uuid, NULL, false, false, &job, error);
        if (r < 0)
                return r;
        if (!streq(job->state, "failed")) {
                *ret_host = xstrdup(job->host);
                return 0;
        }

        /* A start that fails late leaves the VM in a move, or paused until it has been put back. */
        _cleanup_record_ DirectoryVm *vm = NULL;
        bool at_rest = directory_locate(NULL, uuid, host, &vm, NULL) >= 0 && !vm->active && !vm->moving_to;
        return error_set(
                error, at_rest ? -EPERM : -EIO, "The VM was not started. %s", strempty(job->detail));
}
