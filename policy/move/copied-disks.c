/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sizes, books and counts the disks that moves copy. */

#include "policy/move/copied-disks.h"

#include "base/alloc.h"
#include "policy/move/handover.h"
#include "policy/move/leftovers.h"

/* Disks fill slowly, and each move measures its own again. */
#define MEASURE_USEC (10 * USEC_PER_MINUTE)

void copied_disks_note_findings(Move *move, const Report *report) {
        Estimate *estimate = &move->estimate;
        uint64_t fetch_bytes = report->findings.fetch_bytes;

        /* A target whose agent has been restarted has forgotten what it found. */
        if (move->progress->findings.connections > 0 && report->findings.connections == 0)
                return;
        move->progress->findings = report->findings;
        if (report->target_state != TARGET_POSSIBLE)
                return;

        estimate->bytes = bytes_add(estimate->bytes, fetch_bytes);
        estimate->duration_usec =
                usec_add(estimate->duration_usec,
                         usec_from_seconds((double) fetch_bytes / (double) MAX(estimate->bytes_per_sec, 1)));
}

void copied_disks_measure(Agent *agent, Vm *vm) {
        if (!vm->settings->copy_disks || !vm->info->has_disks || vm->unconfirmed ||
            (vm->copy_asked_usec > 0 && agent->now_usec < vm->copy_asked_usec + MEASURE_USEC))
                return;

        _cleanup_record_ Task *task = record_new(&task_schema);
        *task = (Task){ .kind = TASK_MEASURE_DISKS,
                        .vm_id = xstrdup(vm->life.vm_id),
                        .settings = record_ref(vm->settings) };
        actions_task(agent->actions, task);
        vm->copy_asked_usec = agent->now_usec;
}

void copied_disks_measured(Agent *agent, const TaskResult *result) {
        bool inspected = result->kind == TASK_INSPECT && result->manifest;
        Vm *vm = inspected || result->kind == TASK_MEASURE_DISKS ? agent_vm(agent, result->vm_id) : NULL;

        if (!vm)
                return;
        if (inspected)
                vm->copy_bytes = disk_copy_send_bytes(vm->settings, result->manifest->needs);
        else if (isempty(result->error))
                vm->copy_bytes = result->disk_bytes;
        else
                vm->copy_asked_usec = 0;
}

/* Whether the target makes a file for this need, once it has looked. */
static bool is_made(const Move *move, const Need *need) {
        const Offer *offer = move->offer;

        return (need_is_copied(need, offer->settings, offer->mechanism) ||
                need_may_be_fetched(need, offer->settings)) &&
               facts_have(need->found, FACT_FREE);
}

/* Returns the space that the move will take on that file system. A file that `beside` makes too is left out.
 */
static uint64_t space_on(const Move *move, const char *mount, const Move *beside) {
        uint64_t bytes = 0;

        LIST_FOREACH(const Need, need, move->progress->probed) {
                _cleanup_free_ char *its_mount = facts_get(need->found, FACT_MOUNT);
                uint64_t space = need_copy_space(need);

                if (is_made(move, need) && streq(its_mount, mount) &&
                    !(beside && needs_find(beside->progress->probed, need_kind(need), need->name)))
                        bytes = bytes_add(bytes,
                                          space - MIN(space, facts_number(need->found, FACT_REPLACES)));
        }
        return bytes;
}

/* What the others have copied so far is counted twice, which errs on the safe side until they end. */
static uint64_t space_of_others(const Agent *agent, const Move *beside, const char *mount) {
        uint64_t bytes = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                if (move != beside && move->incoming &&
                    (move->state == MOVE_BOOKED || move->state == MOVE_RECEIVING))
                        bytes = bytes_add(bytes, space_on(move, mount, beside));
        return bytes;
}

static bool has_own_nvram(const GPtrArray *needs) {
        const Need *nvram = needs_find(needs, NEED_NVRAM, NULL);

        return nvram && (isempty(nvram->found) || (facts_have(nvram->found, FACT_LOCAL) &&
                                                   !facts_prove_same(nvram->value, nvram->found)));
}

Refusal copied_disks_book(const Agent *agent, Move *move, const TaskResult *probe, Error *why) {
        TargetFindings *findings = &move->progress->findings;

        list_clear(&move->progress->probed);
        move->progress->probed = list_copy(probe->needs);
        *findings = (TargetFindings){ .overlays = true,
                                      .own_nvram = has_own_nvram(probe->needs),
                                      .connections = probe->connections };

        LIST_FOREACH(const Need, need, probe->needs) {
                if (!is_made(move, need))
                        continue;

                _cleanup_free_ char *mount = facts_get(need->found, FACT_MOUNT);
                uint64_t free_bytes = facts_number(need->found, FACT_FREE), margin = need_copy_margin(need);
                uint64_t space = space_on(move, mount, NULL), wanted = bytes_add(space, margin);
                uint64_t left = free_bytes - MIN(free_bytes, space_of_others(agent, move, mount));

                if (wanted > free_bytes)
                        return refuse(
                                why,
                                REFUSAL_STORAGE,
                                "The copies of the VM's disks need %s, and the target has %s free for %s.%s",
                                FORMAT_SIZE(wanted),
                                FORMAT_SIZE(free_bytes),
                                need->name,
                                list_length(leftovers_list(agent)) > 0
                                        ? " \"larsctl leftovers\" there lists files that could go."
                                        : "");
                if (wanted > left)
                        return refuse(why,
                                      REFUSAL_NO_ROOM,
                                      "The copies of the VM's disks need %s, and other moves leave the "
                                      "target %s free for %s.",
                                      FORMAT_SIZE(wanted),
                                      FORMAT_SIZE(left),
                                      need->name);

                if (need_kind(need) == NEED_MEDIUM)
                        findings->fetch_bytes = bytes_add(findings->fetch_bytes, need_copy_space(need));
                if (findings->disk_free_bytes == 0 || left - margin < findings->disk_free_bytes) {
                        findings->disk_free_bytes = left - margin;
                        findings->disk_bytes = space;
                }
        }
        return REFUSAL_NONE;
}

uint64_t copied_disks_count(const Move *move, const Observation *copy) {
        const Offer *offer = move->offer;
        uint64_t memory_bytes = MIN(copy->memory_bytes, copy->bytes), bytes = copy->bytes;

        /* A copy that is flattened has its bases' contents too, whose size isn't known. */
        if (offer->manifest && move_is_live(move) &&
            disk_copy_capacity(offer->settings, offer->manifest->needs) > 0 &&
            move->progress->findings.overlays)
                bytes = memory_bytes + disk_copy_sent_bytes(offer->settings,
                                                            offer->manifest->needs,
                                                            copy->bytes - memory_bytes,
                                                            copy->written_bytes);
        return bytes > 0 ? bytes_add(bytes, move->progress->fetched_bytes) : 0;
}
