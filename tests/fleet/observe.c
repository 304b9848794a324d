/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Builds observations and manifests from a domain. A manifest's XML is "VERSION RENAMES". */

#include "tests/fleet/observe.h"

#include "base/alloc.h"
#include "tests/fleet/transfer.h"

static VmManifest *describe_definition(const TestDomain *domain) {
        const TestDefinition *definition = &domain->definition;
        const char *name = domain->vm->name;
        VmManifest *manifest = record_new(&manifest_schema);

        *manifest = (VmManifest){
                .vm_id = xstrdup(name),
                .name = definition->renames > 0 ? xasprintf("%s.%u", name, definition->renames)
                                                : xstrdup(name),
                .persistent = definition->exists,
                .autostart = definition->exists && definition->autostart,
                .definition = xasprintf("%u %u", definition->version, definition->renames),
        };
        if (definition->exists && definition->has_snapshot)
                needs_add(&manifest->needs, NEED_SNAPSHOT, "before-upgrade", NULL);
        return manifest;
}

TestDefinition test_manifest_definition(const VmManifest *manifest) {
        char *rest;
        unsigned version = (unsigned) strtoul(strempty(manifest->definition), &rest, 10);

        return (TestDefinition){ .exists = true,
                                 .version = version,
                                 .renames = (unsigned) strtoul(rest, NULL, 10) };
}

bool test_manifests_equal(const VmManifest *a, const VmManifest *b) {
        return a->persistent == b->persistent && a->autostart == b->autostart &&
               streq(a->definition, b->definition) &&
               !needs_find(a->needs, NEED_SNAPSHOT, NULL) == !needs_find(b->needs, NEED_SNAPSHOT, NULL);
}

VmManifest *test_manifest_new(const TestDomain *domain) {
        VmManifest *manifest = describe_definition(domain);

        manifest->size = domain->vm->size;
        manifest->paused = domain->state == COPY_PAUSED || domain->state == COPY_FROZEN;
        manifest->image_path = xstrdup("/saved/image");
        manifest->guarded = domain->host->has_hook;
        LIST_FOREACH(const Need, need, domain->vm->needs)
                list_append(&manifest->needs, record_ref(need));
        if (manifest->paused)
                needs_add(&manifest->needs, NEED_PAUSED, "paused", NULL);
        if (domain->inactive_disks)
                needs_add(&manifest->needs, NEED_INACTIVE_DISKS, "7.2.0", NULL);
        return manifest;
}

static VmManifest *find_edits(const TestDomain *domain, const VmManifest *offered) {
        _cleanup_record_ VmManifest *now =
                domain->definition.exists ? describe_definition(domain) : record_copy(offered);

        if (!domain->definition.exists)
                now->persistent = now->autostart = false;
        else /* Without the hook it was the move that turned autostart off. */
                now->autostart |= offered->autostart && !offered->guarded;
        return test_manifests_equal(now, offered) ? NULL : TAKE_PTR(now);
}

static Observation ask_libvirt(const TestDomain *domain, bool incoming) {
        bool active = test_domain_is_active(domain);

        if (!domain->host->libvirt_up)
                return (Observation){ COPY_UNKNOWN };

        Observation observation = {
                .state = domain->state,
                .move_id = incoming && domain->original ? 0 : domain->stamp,
                .original = domain->original,
                .defined = domain->definition.exists,
                /* libvirt keeps no record of a transient VM. */
                .stop = !active && domain->definition.exists ? domain->stop : STOP_UNKNOWN,
                .bytes = incoming && active ? domain->migrated_bytes : 0,
        };
        if (incoming && domain->state == COPY_LEAVING) /* a target doesn't ask for the job */
                observation.state = domain->executing ? COPY_RUNNING : COPY_PAUSED;
        if (observation.state == COPY_LEAVING)
                test_transfer_observe(domain, &observation);
        return observation;
}

Observation test_observe_remote(const TestDomain *domain, const Task *task) {
        Observation observation = ask_libvirt(domain, !task->incoming);

        if (observation.stop == STOP_MIGRATED)
                observation.bytes = domain->migrated_bytes;
        return observation;
}

/* Adds what the lines since the mark say of an inactive domain. */
static void
read_log(const TestDomain *domain, const Task *task, const TestMark *mark, Observation *observation) {
        unsigned starts = 0, migrations = 0;
        StopCause stop = STOP_UNKNOWN;

        for (uint64_t i = MAX(mark->log_length, domain->log_rotated); i < domain->log->len; i++) {
                const TestLogLine *line = &g_array_index(domain->log, TestLogLine, i);

                starts += line->start;
                migrations += line->migration;
                if (!line->migration)
                        stop = line->stop;
        }
        if (stop != STOP_UNKNOWN)
                observation->stop = stop;
        observation->started = starts > 0;

        bool first_is_own = mark->loaded || (mark->loading && !stop_was_requested(observation->stop));
        if (task->incoming) {
                observation->superseded = mark->move_id != 0 && starts > first_is_own;
                return;
        }

        observation->migrated =
                task->mechanism == MECHANISM_LIVE && stop == STOP_MIGRATED && migrations == 1 && starts == 0;
        observation->superseded =
                starts > first_is_own || (domain->saved && task->mechanism == MECHANISM_SUSPEND);
        if (domain->saved && !observation->superseded)
                observation->stop = STOP_SAVED;
}

Observation test_observe(const TestDomain *domain, const Task *task, VmManifest **ret_edited) {
        const TestFleet *fleet = domain->host->fleet;
        const TestMark *mark = TEST_DOMAIN_MARK(domain, task->incoming);
        Observation observation = ask_libvirt(domain, task->incoming);

        if (observation.state == COPY_UNKNOWN || task->started_usec == 0)
                return observation;

        bool has_file = mark->move_id == task->move_id;
        observation.marked =
                has_file || (task->incoming && task->mechanism == MECHANISM_LIVE && observation.defined &&
                             domain->definition.arrival == task->move_id);
        observation.retired = has_file && mark->retired;
        observation.was_defined = has_file && mark->was_defined;
        observation.has_run = has_file && mark->has_run;
        observation.image = domain->vm->image_move_id == task->move_id;
        if (observation.state == COPY_ABSENT)
                read_log(domain,
                         task,
                         has_file ? mark : &(TestMark){ .log_length = task->log_bytes },
                         &observation);
        if (ret_edited && !task->incoming && observation.marked && !observation.retired)
                *ret_edited = find_edits(domain, task->manifest);
        if (fleet->hooks.after_observing)
                fleet->hooks.after_observing(domain, task, &observation, ret_edited);
        return observation;
}
