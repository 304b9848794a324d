/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Checks an offer, and books room for its VM. */

#include "policy/move/booking.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/host/annotations.h"
#include "policy/host/room.h"
#include "policy/move/copied-disks.h"
#include "policy/move/handover.h"
#include "policy/move/slots.h"
#include "policy/move/target.h"
#include "policy/rules/preflight.h"
#include "policy/rules/rules.h"

/* The most records of one peer's moves, open or lately done. It is more than a host holds VMs. */
#define MOVES_PER_PEER_MAX 2048
/* The most memory for the offers in those records, which usually take 10 to 20 KiB each. */
#define OFFER_BYTES_PER_PEER_MAX (64 * MIB)
/* Offers that are being checked. Each takes a thread and a connection to libvirt. */
#define PROBES_PER_PEER_MAX 256
/* Of a VM's name, id and manager together, which history keeps. libvirt names files after the VM. */
#define NAMES_BYTES_MAX 1024

static Refusal check_host(const Agent *agent, const Offer *offer, Error *why) {
        if (agent->store_error)
                return refuse(why, REFUSAL_NOT_TAKING, "Its database can't be used: %s", agent->store_error);
        if (agent->status.sleeping)
                return refuse(why, REFUSAL_NOT_TAKING, "%s is going to sleep.", agent->name);
        if (!agent->host_up)
                return refuse(why, REFUSAL_NOT_TAKING, "Its libvirt doesn't answer.");
        if (agent->mover->paused && !reason_info(offer->reason)->ignores_pause)
                return refuse(why, REFUSAL_NOT_TAKING, "It is paused.");
        if (agent->settings->mode != MODE_ACT && reason_info(offer->reason)->automatic)
                return refuse(why, REFUSAL_NOT_TAKING, "It has Mode=advise.");
        if (!reason_info(offer->reason)->busy_targets_only)
                return REFUSAL_NONE;

        if (agent->vms->len == 0)
                return refuse(why, REFUSAL_NOT_TAKING, "It is empty.");
        if (agent->status.surplus)
                return refuse(why, REFUSAL_NOT_TAKING, "It is closed.");
        return REFUSAL_NONE;
}

static Refusal check_unique(const Agent *agent, const Move *move, Error *why) {
        if (agent_vm(agent, move->vm_id) || agent_vm_by_name(agent, move->vm_name))
                return refuse(why, REFUSAL_DUPLICATE, "It runs a VM of that name or UUID already.");

        LIST_FOREACH(const Move, other, agent->moves)
                if (other != move && move_is_open(other) && !move_is_trial(other) &&
                    other->state != MOVE_PROBING &&
                    (streq(other->vm_id, move->vm_id) || streq(other->vm_name, move->vm_name)))
                        return refuse(why, REFUSAL_BUSY, "Another move of that VM is still open there.");
        return REFUSAL_NONE;
}

static Refusal check_room(Agent *agent, const Move *move, Error *why) {
        Resources size = move->offer->manifest->size;

        room_count_bookings(agent);
        Resources others = resources_add(agent->used,
                                         move->state == MOVE_BOOKED ? resources_sub(agent->booked, size)
                                                                    : agent->booked);
        if (resources_fit(resources_add(others, size), agent->room))
                return REFUSAL_NONE;

        Resources left = resources_sub(agent->room, others);
        return refuse(why,
                      REFUSAL_NO_ROOM,
                      "It has room for %s and %s, and the VM needs %" PRIu64 " and %s.",
                      FORMAT_QUANTITY(left.vcpus, "vCPU"),
                      FORMAT_SIZE(left.memory_bytes),
                      size.vcpus,
                      FORMAT_SIZE(size.memory_bytes));
}

static void turn_down(Agent *agent, Move *move, Refusal refusal, const char *why) {
        handover_explain(move, refusal, "%s", why);
        target_finish(agent, move, OUTCOME_REFUSED);
}

/* Returns whether this host can take the VM, and ends the move if not. It is asked at the offer, after
 * the probe, and again as the transfer begins, since others may start VMs here meanwhile. */
static bool admit(Agent *agent, Move *move) {
        Error why;

        Refusal refusal = check_host(agent, move->offer, &why);
        if (refusal == REFUSAL_NONE)
                refusal = check_unique(agent, move, &why);
        if (refusal == REFUSAL_NONE)
                refusal = check_room(agent, move, &why);
        if (refusal == REFUSAL_NONE)
                refusal = rules_admit(agent, move, &why);
        if (refusal != REFUSAL_NONE)
                turn_down(agent, move, refusal, why.message);
        return refusal == REFUSAL_NONE;
}

static bool is_complete(const Offer *offer) {
        return offer->settings && offer->manifest && !isempty(offer->manifest->vm_id) &&
               !isempty(offer->manifest->name) && offer->manifest->size.vcpus > 0 &&
               offer->manifest->size.memory_bytes > 0;
}

static Refusal check_limits(const Agent *agent, const Peer *peer, const Offer *offer, Error *why) {
        size_t moves = 0, probes = 0, bytes = record_bytes(offer);

        if (offer->mechanism >= MECHANISM_COUNT)
                return refuse(why,
                              REFUSAL_SETTINGS,
                              "Its larsd is older, and doesn't know that way of moving a VM.");
        if (strlen(offer->manifest->name) + strlen(offer->manifest->vm_id) +
                    strlen(strempty(offer->manager)) >
            NAMES_BYTES_MAX)
                return refuse(why,
                              REFUSAL_SETTINGS,
                              "The VM's name, id and manager take over %d bytes.",
                              NAMES_BYTES_MAX);
        if (record_bytes(offer->settings) > VM_SETTINGS_BYTES_MAX)
                return refuse(why,
                              REFUSAL_SETTINGS,
                              "The VM's settings take over %s.",
                              FORMAT_SIZE(VM_SETTINGS_BYTES_MAX));

        LIST_FOREACH(const Move, move, agent->moves)
                if (move->incoming && streq(move->peer, peer->name)) {
                        moves++;
                        probes += move->state == MOVE_PROBING;
                        bytes += move->progress->offer_bytes;
                }
        if (probes >= PROBES_PER_PEER_MAX)
                return refuse(why,
                              REFUSAL_BUSY,
                              "It is checking %d offers from %s, which is the limit.",
                              PROBES_PER_PEER_MAX,
                              peer->name);
        if (moves >= MOVES_PER_PEER_MAX || bytes > OFFER_BYTES_PER_PEER_MAX)
                return refuse(why,
                              REFUSAL_BUSY,
                              "It holds %zu recent offers from %s, and the limit is %d, or %s.",
                              moves,
                              peer->name,
                              MOVES_PER_PEER_MAX,
                              FORMAT_SIZE(OFFER_BYTES_PER_PEER_MAX));
        return REFUSAL_NONE;
}

/* An offer beyond the limits is refused with no record, so that refusing it costs nothing that lasts. */
static bool is_within_limits(Agent *agent, const Peer *peer, const Order *order) {
        Error why;

        Refusal refusal = check_limits(agent, peer, order->offer, &why);
        if (refusal == REFUSAL_NONE)
                return true;

        _cleanup_record_ Report *report = record_new(&report_schema);
        *report = (Report){ order->move_id, TARGET_DROPPED, refusal, xstrdup(why.message) };
        actions_send(agent->actions, peer->name, report);
        return false;
}

void booking_offered(Agent *agent, const Peer *peer, const Order *order) {
        const Offer *offer = order->offer;

        if (!is_complete(offer) || !is_within_limits(agent, peer, order))
                return;

        Move *move = record_new(&move_schema);
        *move = (Move){
                .id = order->move_id,
                .incoming = true,
                .peer = xstrdup(peer->name),
                .vm_id = xstrdup(offer->manifest->vm_id),
                .vm_name = xstrdup(offer->manifest->name),
                .reason = offer->reason,
                .offer = record_ref(offer),
                .born_usec = usec_sub(agent->now_usec, offer->age_usec),
                .estimate.mechanism = offer->mechanism,
                .annotations = order->annotations ? annotations_unpack(agent, order->annotations) : NULL,
                .state = MOVE_PROBING,
                .paused = offer->manifest->paused && !reason_info(offer->reason)->starts_vm,
                .refusal = REFUSAL_NONE,
                .created_usec = agent->now_usec,
        };
        handover_add(agent, move);
        move->progress->offer_bytes = record_bytes(offer);
        if (admit(agent, move))
                handover_enter(agent, move, MOVE_PROBING);
}

void booking_probed(Agent *agent, Move *move, const TaskResult *result) {
        const Offer *offer = move->offer;
        Error why;

        if (!isempty(result->error)) {
                turn_down(agent, move, REFUSAL_OTHER, result->error);
                return;
        }

        why.message[0] = 0;
        Refusal refusal = preflight_target(agent->settings,
                                           offer->settings,
                                           result->needs,
                                           offer->mechanism,
                                           !offer->last_resort,
                                           &why);
        if (refusal == REFUSAL_NONE)
                refusal = copied_disks_book(agent, move, result, &why);
        if (refusal != REFUSAL_NONE)
                turn_down(agent, move, refusal, why.message);
        else if (!admit(agent, move))
                return;
        else if (offer->trial)
                target_finish(agent, move, OUTCOME_POSSIBLE);
        else
                handover_enter(agent, move, MOVE_BOOKED);
}

void booking_advance(Agent *agent, Move *move) {
        const MoveProgress *progress = move->progress;
        Error why;

        if (progress->step == STEP_ABORT || progress->forgotten) {
                handover_explain(move, REFUSAL_STALE, "The source withdrew its offer.");
                target_finish(agent, move, OUTCOME_CANCELLED);
        } else if (progress->step > STEP_BEGIN) {
                handover_explain(
                        move, REFUSAL_STALE, "The transfer has begun, and this journal doesn't know of it.");
                target_finish(agent, move, OUTCOME_CANCELLED);
        } else if (handover_due(agent, progress->heard_usec + LEASE_USEC)) {
                handover_explain(move, REFUSAL_STALE, "The booking's lease ended.");
                target_finish(agent, move, OUTCOME_CANCELLED);
        } else if (progress->write_error) {
                error_format(&why, "Its journal can't be written: %s", progress->write_error);
                turn_down(agent, move, REFUSAL_NOT_TAKING, why.message);
        } else if (move->state == MOVE_PROBING && move_is_delegated(move))
                booking_probed(agent, move, &(TaskResult){ 0 });
        else if (move->state == MOVE_PROBING)
                handover_task(agent, move, TASK_PROBE);
        else if (progress->step == STEP_BEGIN && slots_grant(agent, move) && admit(agent, move)) {
                move->leaves_mark = true;
                move->started_usec = agent->now_usec;
                handover_enter(agent, move, MOVE_RECEIVING);
        }
}
