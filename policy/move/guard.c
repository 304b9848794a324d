/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Answers the hook's question whether a VM may start here. */

#include "policy/move/guard.h"

#include "policy/host/annotations.h"
#include "policy/host/ownership.h"
#include "policy/host/room.h"
#include "policy/move/handover.h"

/* A target's inventory shows a VM within this time of its arrival. Until then the move itself is the proof.
 */
#define INVENTORY_LAG_USEC (10 * USEC_PER_SEC)

#define DUPLICATE_ADVICE "A second copy could corrupt its disks (GuardDuplicates=)."

/* Moves restore and start VMs on either host, and so does a manager that was asked for one. */
static bool is_own_start(const Agent *agent, const char *vm_id) {
        const Move *move = agent_open_move(agent, vm_id);
        SuspendState suspend_state = annotations_of(agent, vm_id)->suspend_state;

        return suspend_state == SUSPEND_RESUMING || suspend_state == SUSPEND_BRINGING_BACK ||
               suspend_state == SUSPEND_STARTED_PAUSED ||
               (move && move->started_usec > 0 && move->state != MOVE_DONE &&
                (move->incoming || !move_is_live(move)));
}

static Refusal check_moves(const Agent *agent, usec_t now_usec, const VmInfo *info, Error *why) {
        const Move *last = NULL;

        LIST_FOREACH(const Move, move, agent->moves)
                if (streq(move->vm_id, info->id) && move->started_usec > 0 &&
                    (!last || move->started_usec >= last->started_usec))
                        last = move;
        if (!last || last->incoming)
                return REFUSAL_NONE;

        if (last->state == MOVE_COMMITTING ||
            (last->outcome == OUTCOME_MOVED && now_usec < last->ended_usec + INVENTORY_LAG_USEC))
                return refuse(why,
                              REFUSAL_DUPLICATE,
                              "%s has just moved to %s. " DUPLICATE_ADVICE,
                              info->name,
                              last->peer);
        return REFUSAL_NONE;
}

static const char *common_disk(char *const *disks, const char *others) {
        g_auto(GStrv) theirs = g_strsplit(strempty(others), "\n", -1);

        for (; *disks; disks++)
                if (!isempty(*disks) && g_strv_contains((const char *const *) theirs, *disks))
                        return *disks;
        return NULL;
}

/* What a silent peer last said may be old, and starting its VMs elsewhere is the operator's decision. */
static Refusal check_peers(const Agent *agent, const VmStart *start, const GArray *peer_vms, Error *why) {
        g_auto(GStrv) disks = g_strsplit(strempty(start->disks), "\n", -1);

        for (guint i = 0; i < peer_vms->len; i++) {
                const PeerVm *peer_vm = &g_array_index(peer_vms, PeerVm, i);
                const Peer *peer = agent_peer(agent, peer_vm->peer);

                if (!peer || !peer->up)
                        continue;
                if (streq(peer_vm->entry->vm_id, start->info->id))
                        return refuse(why,
                                      REFUSAL_DUPLICATE,
                                      "%s already runs on %s, with the same UUID. " DUPLICATE_ADVICE,
                                      strempty(peer_vm->entry->name),
                                      peer->name);

                const char *disk = common_disk(disks, peer_vm->entry->disks);
                if (disk)
                        return refuse(why,
                                      REFUSAL_DUPLICATE,
                                      "%s on %s writes to the disk %s. A second writer could corrupt it "
                                      "(GuardDuplicates=).",
                                      strempty(peer_vm->entry->name),
                                      peer->name,
                                      disk);
        }
        return REFUSAL_NONE;
}

/* A VM that was stopped a moment ago goes on with its life, and one with autostart has its room kept. */
static bool is_new(const Agent *agent, const VmStart *start) {
        const DormantVm *dormant = agent_dormant(agent, start->info->id);

        LIST_FOREACH(const Life, life, agent->stopped)
                if (streq(life->vm_id, start->info->id))
                        return false;
        return !start->restoring && !agent_vm(agent, start->info->id) && !(dormant && dormant->autostart);
}

static Refusal check_open(const Agent *agent, const VmStart *start, Error *why) {
        if (agent->status.sleeping)
                return refuse(why,
                              REFUSAL_NOT_TAKING,
                              "%s is going to sleep, and takes no new VM (GuardClosed=).",
                              agent->name);
        if (agent->status.maintenance)
                return refuse(why,
                              REFUSAL_NOT_TAKING,
                              "%s is in maintenance, and takes no new VM (GuardClosed=). \"larsctl place\" "
                              "names another host.",
                              agent->name);

        /* Under Mode=advise a closed host turns nothing away, and room that is held here was promised to
         * somebody. */
        if (agent->settings->mode == MODE_ACT && host_status(agent, NULL).state == HOST_CLOSED &&
            !resources_fit(start->info->size, room_held(agent)))
                return refuse(why,
                              REFUSAL_NOT_TAKING,
                              "%s is closed, and takes no new VM (GuardClosed=). \"larsctl place\" names a "
                              "host, and holds room there.",
                              agent->name);
        return REFUSAL_NONE;
}

/* Whether the target may run its copy without hearing from this host again. */
static bool may_be_handed_over(const Move *move) {
        const Observation *copy = &move->progress->copy;

        if (move->state == MOVE_COMMITTING &&
            (move->fresh || move->progress->target_state == TARGET_ARRIVED))
                return true;
        return move_is_live(move) && move->state < MOVE_RETURNING &&
               (move->migrated || copy->state != COPY_ABSENT || copy->stop == STOP_MIGRATED);
}

Refusal guard_judge_leaving(const Agent *agent, const VmInfo *info, Error *why) {
        const Move *move = agent_open_move(agent, info->id);

        if ((move && task_in(move->progress->running, TASK_LOAD)) ||
            ownership_is_being_taken(agent, info->id))
                return REFUSAL_NONE;

        /* libvirt starts the VMs that have autostart before it answers anybody. */
        if (!agent->host_up)
                return refuse(
                        why,
                        REFUSAL_BUSY,
                        "%s was being moved from this host, and larsd has yet to find out where it is. See "
                        "\"larsctl moves\" in a moment.",
                        info->name);
        if (!move || move->incoming || (move->progress->restored && !move->progress->owns_mark))
                return refuse(why,
                              REFUSAL_DUPLICATE,
                              "%s was being moved from this host, and larsd has no record of how that "
                              "ended, so it "
                              "may run elsewhere.",
                              info->name);
        if (may_be_handed_over(move))
                return refuse(
                        why, REFUSAL_DUPLICATE, "%s is being handed over to %s.", info->name, move->peer);

        /* Whoever starts a saved VM means to resume it, and libvirt no longer has its image. */
        const VmAnnotations *annotations = annotations_of(agent, info->id);
        if (annotations->suspend_state == SUSPEND_STARTED_PAUSED && annotations->saved && !move->unsettled)
                return refuse(
                        why,
                        REFUSAL_BUSY,
                        "%s is saved, and larsd is taking its memory to %s. Starting it here now would "
                        "lose that. Start it once \"larsctl moves\" shows where it is.",
                        info->name,
                        move->peer);
        return REFUSAL_NONE;
}

/* A VM that a live peer is handing over is nobody else's. */
static bool is_arriving(const Agent *agent, const char *vm_id) {
        const Move *move = agent_open_move(agent, vm_id);

        return move && move->incoming && !move->progress->restored &&
               task_in(move->progress->running, TASK_LOAD);
}

Refusal guard_judge_held(const Agent *agent, const VmInfo *info, Error *why) {
        if (ownership_is_being_taken(agent, info->id))
                return REFUSAL_NONE;
        if (ownership_recovery(agent, info->id))
                return ownership_check(agent, info->id, why);
        if (!ownership_awaits_peers(agent) || is_arriving(agent, info->id))
                return REFUSAL_NONE;
        return refuse(why,
                      REFUSAL_BUSY,
                      "%s has yet to hear from its peers whether %s was recovered on another host "
                      "(GuardDuplicates=strict). larsd then starts the VM, if it has autostart or is saved.",
                      agent->name,
                      info->name);
}

Refusal
guard_judge(const Agent *agent, usec_t now_usec, const VmStart *start, const GArray *peer_vms, Error *why) {
        const Settings *settings = agent->settings;
        Refusal refusal = REFUSAL_NONE;

        /* A VM that the operator starts is about to run, unlike one that a drain starts paused. */
        if (settings->guard_duplicates != GUARD_DUPLICATES_NO &&
            annotations_being_started(agent, start->info->id) && !agent_open_move(agent, start->info->id))
                return check_peers(agent, start, peer_vms, why);
        if (is_own_start(agent, start->info->id) || ownership_is_being_taken(agent, start->info->id))
                return REFUSAL_NONE;

        if (settings->guard_duplicates != GUARD_DUPLICATES_NO)
                refusal = check_peers(agent, start, peer_vms, why);
        if (settings->guard_duplicates != GUARD_DUPLICATES_NO && refusal == REFUSAL_NONE)
                refusal = check_moves(agent, now_usec, start->info, why);
        if (settings->guard_closed && refusal == REFUSAL_NONE && agent->host_up && is_new(agent, start))
                refusal = check_open(agent, start, why);
        return refusal;
}
