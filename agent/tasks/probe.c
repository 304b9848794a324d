/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* On the target, looks up what an offered VM needs. It handles what depends on the move's mechanism, and
 * leaves the rest to agent/preflight/. */

#include "agent/tasks/probe.h"

#include "agent/libvirt/xml.h"
#include "agent/preflight/cpu-facts.h"
#include "agent/preflight/finders.h"
#include "agent/preflight/ownership-facts.h"
#include "agent/preflight/storage-facts.h"
#include "agent/tasks/disk-copy.h"
#include "agent/tasks/medium-fetch.h"
#include "agent/tasks/migration-options.h"

static char *find_defined_disk(Hypervisor *hypervisor, const char *definition, const Need *need) {
        _cleanup_xml_ xmlDoc *domain = xml_parse(definition);

        return disk_facts(hypervisor, need->name, domain_relabels_disk(xml_root(domain), need->name));
}

static char *find(const Work *work, Hypervisor *hypervisor, const Need *need) {
        const Task *task = work->task;

        if (need_is_copied(need, task->settings, task->mechanism))
                return disk_copy_find(work, need);
        if (need_may_be_fetched(need, task->settings))
                return medium_find(work, need);
        if (need_kind(need) == NEED_CPU && task->mechanism == MECHANISM_RESTART)
                return find_defined_cpu(hypervisor, task->manifest->definition, need);
        if (need_kind(need) == NEED_DISK && task->mechanism == MECHANISM_RESTART)
                return find_defined_disk(hypervisor, task->manifest->definition, need);
        /* Each host may mount the directory where it likes. */
        if (need_kind(need) == NEED_SAVE_DIRECTORY)
                return isempty(task->save_directory)
                               ? xstrdup("!SaveDirectory= is not set there")
                               : save_directory_facts(work->connection, task->save_directory);
        return probe_need(hypervisor, need);
}

int probe_needs(const Work *work, NeedLookup look_up) {
        const GPtrArray *needs = work->task->manifest->needs;
        _cleanup_hypervisor_ Hypervisor hypervisor = { work->connection, needs };

        LIST_FOREACH(const Need, need, needs) {
                Need *answer = record_copy(need);

                free(answer->found);
                answer->found = look_up(work, &hypervisor, need);
                list_append(&work->result->needs, answer);
        }

        /* What was looked up while libvirtd went away is not missing. */
        return virConnectIsAlive(work->connection) == 1
                       ? 0
                       : error_set(work->error, -ENOTCONN, "The connection to libvirt was lost.");
}

int task_probe(const Work *work) {
        work->result->connections = migration_connections(work->connection);
        return probe_needs(work, find);
}
