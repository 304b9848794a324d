/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* What a task sees, as agent/tasks/observe.c puts it together from libvirt, its log and the move's mark. */

#include <stdio.h>

#include "base/alloc.h"
#include "tests/faults/world.h"

static VmManifest *manifest_of(const Guest *guest, const Definition *definition) {
        VmManifest *manifest = record_new(&manifest_schema);

        *manifest = (VmManifest){
                .vm_id = xstrdup(guest->id),
                .name = definition->name > 0 ? xasprintf("%s.%u", guest->id, definition->name)
                                             : xstrdup(guest->id),
                .persistent = definition->exists,
                .autostart = definition->exists && definition->autostart,
                .definition = xasprintf("%u %u", definition->version, definition->name),
        };
        if (definition->exists && definition->has_snapshot)
                needs_add(&manifest->needs, NEED_SNAPSHOT, "before-upgrade", NULL);
        return manifest;
}

Definition definition_of(const VmManifest *manifest) {
        char *name;
        unsigned version = (unsigned) strtoul(manifest->definition, &name, 10);

        return (Definition){ .exists = true,
                             .version = version,
                             .name = (unsigned) strtoul(name, NULL, 10) };
}

bool parcels_equal(const VmManifest *a, const VmManifest *b) {
        return a->persistent == b->persistent && a->autostart == b->autostart &&
               streq(a->definition, b->definition) &&
               !needs_find(a->needs, NEED_SNAPSHOT, NULL) == !needs_find(b->needs, NEED_SNAPSHOT, NULL);
}

VmManifest *observe_manifest(const Node *node, size_t index) {
        const Copy *copy = &node->copies[index];
        const Guest *guest = &node->world->guests[index];
        VmManifest *manifest = manifest_of(guest, &copy->definition);

        manifest->size = guest->size;
        manifest->paused = copy->state == COPY_PAUSED || copy->state == COPY_FROZEN;
        manifest->image_path = xstrdup("/saved/image");
        manifest->guarded = node->has_hook;
        if (manifest->paused)
                needs_add(&manifest->needs, NEED_PAUSED, "paused", NULL);
        if (copy->inactive_disks)
                needs_add(&manifest->needs, NEED_INACTIVE_DISKS, "7.2.0", NULL);
        return manifest;
}

static VmManifest *find_edits(const Guest *guest, const Copy *copy, const VmManifest *offered) {
        _cleanup_record_ VmManifest *now =
                copy->definition.exists ? manifest_of(guest, &copy->definition) : record_copy(offered);

        if (!copy->definition.exists)
                now->persistent = now->autostart = false;
        else
                now->autostart |= offered->autostart && !offered->guarded;
        return parcels_equal(now, offered) ? NULL : TAKE_PTR(now);
}

static Observation observe_libvirt(const Node *node, const Task *task, bool incoming) {
        const Copy *copy = &node->copies[world_guest(node->world, task->vm_id)];

        if (!node->libvirt_up)
                return (Observation){ COPY_UNKNOWN };

        Observation observation = {
                .state = copy->state,
                .move_id = incoming && copy->original ? 0 : copy->stamp,
                .original = copy->original,
                .defined = copy->definition.exists,
                /* libvirt keeps no record of a transient VM. */
                .stop = !copy_active(copy) && copy->definition.exists ? copy->stop : STOP_UNKNOWN,
                .bytes = incoming && copy_active(copy) ? copy->migrated_bytes : 0,
        };
        if (incoming && copy->state == COPY_LEAVING) /* a target doesn't ask for the job */
                observation.state = copy->executing ? COPY_RUNNING : COPY_PAUSED;
        if (observation.state == COPY_LEAVING)
                transfer_observe(copy, &observation);
        return observation;
}

Observation observe_peer(const Node *peer, const Task *task) {
        Observation observation = observe_libvirt(peer, task, !task->incoming);

        if (observation.stop == STOP_MIGRATED)
                observation.bytes = peer->copies[world_guest(peer->world, task->vm_id)].migrated_bytes;
        return observation;
}

static void read_log(const Copy *copy, const Task *task, const Mark *mark, Observation *observation) {
        unsigned starts = 0, migrations = 0;
        StopCause stop = STOP_UNKNOWN;

        for (uint64_t i = MAX(mark->log_length, copy->log_rotated); i < copy->log->len; i++) {
                const LogLine *line = &g_array_index(copy->log, LogLine, i);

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
                starts > first_is_own || (copy->saved && task->mechanism == MECHANISM_SUSPEND);
        if (copy->saved && !observation->superseded)
                observation->stop = STOP_SAVED;
}

static void sabotage(const World *world, const Task *task, Observation *observation) {
        if (task->incoming || observation->state != COPY_ABSENT)
                return;

        if (world->sabotage == SABOTAGE_STOP_CAUSE || world->sabotage == SABOTAGE_MARKS) {
                observation->migrated =
                        task->mechanism == MECHANISM_LIVE && world->sabotage == SABOTAGE_STOP_CAUSE;
                observation->stop = task->mechanism == MECHANISM_RESTART ? STOP_SHUTDOWN : STOP_SAVED;
        }
        if (world->sabotage == SABOTAGE_MARKS) {
                observation->marked = true;
                observation->superseded = false;
        }
}

Observation observe_copy(const Node *node, const Task *task, VmManifest **ret_edited) {
        const World *world = node->world;
        size_t index = world_guest(world, task->vm_id);
        const Copy *copy = &node->copies[index];
        const Mark *mark = &copy->marks[task->incoming];
        Observation observation = observe_libvirt(node, task, task->incoming);

        if (observation.state == COPY_UNKNOWN || task->started_usec == 0)
                return observation;

        bool has_file = mark->move_id == task->move_id;
        observation.marked = has_file || (task->incoming && task->mechanism == MECHANISM_LIVE &&
                                          observation.defined && copy->definition.arrival == task->move_id);
        observation.retired = has_file && mark->retired;
        observation.was_defined = has_file && mark->was_defined;
        observation.has_run = has_file && mark->has_run;
        observation.image = world->guests[index].image_move_id == task->move_id;
        if (observation.state == COPY_ABSENT)
                read_log(copy,
                         task,
                         has_file ? mark : &(Mark){ .log_length = task->log_bytes },
                         &observation);
        if (ret_edited && !task->incoming && observation.marked && !observation.retired &&
            world->sabotage != SABOTAGE_EDITS)
                *ret_edited = find_edits(&world->guests[index], copy, task->manifest);
        sabotage(world, task, &observation);
        return observation;
}
