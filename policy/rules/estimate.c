/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Predicts the duration and the downtime of a move by each mechanism. */

#include "policy/rules/estimate.h"

#include <math.h>

#include "policy/host/annotations.h"
#include "policy/host/backoff.h"
#include "policy/records/disk-copy.h"
#include "policy/rules/preflight.h"
#include "policy/rules/rules.h"

/* 1 Gbit/s, for a link that doesn't tell its speed. */
#define ASSUMED_BYTES_PER_SEC 125e6
/* TCP wins a share even of a saturated link. */
#define LINK_SHARE_MIN 0.05

/* First guesses, which learning corrects: starting QEMU on the target, stopping and starting the vCPUs, and
 * a guest's shutdown. */
#define SETUP_SECONDS 1.0
#define SWITCH_SECONDS 0.05
#define SHUTDOWN_SECONDS 30.0

/* Each pass of a live migration leaves dirty rate / bandwidth of the last. Above this it hardly shrinks. */
#define DIRTY_RATIO_MAX 0.8

/* A second in which the guest stands still counts as this many in which it is only being copied. */
#define DOWNTIME_WEIGHT 30.0

/* A quarter of each error is taken over, and all corrections together stay within a factor of 20. */
#define LEARNING_RATE 0.25
#define CORRECTION_MAX 3.0

/* Measuring a dirty rate takes a second, which would be a tenth or more of a move that is shorter than this.
 */
#define SHORT_MOVE_SECONDS 10

double estimate_effort_seconds(const Estimate *estimate) {
        return usec_to_seconds(estimate->duration_usec) +
               DOWNTIME_WEIGHT * usec_to_seconds(estimate->downtime_usec);
}

/* `own_bytes_per_sec` is what this host's transfers take. They are part of what the link carries, and of the
 * budget too. */
static double
spare_bandwidth(const Settings *settings, const LinkInfo *link, Reason reason, double own_bytes_per_sec) {
        double speed = link->bytes_per_sec > 0 ? (double) link->bytes_per_sec : ASSUMED_BYTES_PER_SEC;
        double others = MAX((double) link->used_bytes_per_sec - own_bytes_per_sec, 0);
        double rate = MAX(speed - others, LINK_SHARE_MIN * speed);

        return reason_info(reason)->automatic ? MIN(rate, settings->link_share * speed) : rate;
}

/* The most that any peer's link has. What can't be moved with that can't be moved at all. */
static double best_bandwidth(const Agent *agent, Reason reason, double own_bytes_per_sec) {
        const LinkInfo *previous = NULL;
        double best = 0;

        LIST_FOREACH(const Peer, peer, agent->peers) {
                const LinkInfo *link = &peer->link;

                /* Most peers are behind the same link. */
                if (!peer->up || !link->up ||
                    (previous && link->bytes_per_sec == previous->bytes_per_sec &&
                     link->used_bytes_per_sec == previous->used_bytes_per_sec))
                        continue;
                best = fmax(best, spare_bandwidth(agent->settings, link, reason, own_bytes_per_sec));
                previous = link;
        }
        if (previous)
                return best;
        return spare_bandwidth(agent->settings,
                               &(LinkInfo){ .bytes_per_sec = agent->settings->link_bytes_per_sec },
                               reason,
                               0);
}

uint64_t estimate_bandwidth(const Agent *agent, const Peer *target, Reason reason) {
        const Settings *settings = agent->settings;
        double own = 0;

        LIST_FOREACH(const Move, move, agent->moves)
                if (!move->incoming && move->state == MOVE_TRANSFERRING)
                        own += (double) move->estimate.bytes_per_sec;

        double rate = target ? spare_bandwidth(settings, &target->link, reason, own)
                             : best_bandwidth(agent, reason, own);
        if (settings->max_bytes_per_sec > 0)
                rate = fmin(rate, (double) settings->max_bytes_per_sec);
        return (uint64_t) fmax(rate, 1);
}

static usec_t corrected(double seconds, double log_error) {
        return usec_from_seconds(log_error != 0 ? seconds * exp(log_error) : seconds);
}

/* Only the needs of an inspected VM tell the size of its disks. */
static uint64_t disk_bytes_of(const Vm *vm, const GPtrArray *needs) {
        if (!vm->settings->copy_disks)
                return 0;
        return needs == vm->info->needs ? vm->copy_bytes : disk_copy_send_bytes(vm->settings, needs);
}

Refusal estimate_move(const Agent *agent,
                      const Vm *vm,
                      const GPtrArray *needs,
                      Mechanism mechanism,
                      uint64_t bytes_per_sec,
                      Estimate *ret,
                      Error *why) {
        double rate = (double) MAX(bytes_per_sec, 1),
               limit_seconds = usec_to_seconds(vm->settings->max_downtime_usec);
        double memory = (double) vm->info->size.memory_bytes, bytes = 0, seconds = SETUP_SECONDS,
               downtime_seconds;

        if (vm->usage.resident_bytes > 0)
                memory = fmin(memory, (double) vm->usage.resident_bytes);

        if (mechanism == MECHANISM_LIVE) {
                double ratio = vm->dirty_bytes_per_sec / rate;

                if (ratio > DIRTY_RATIO_MAX && memory > rate * limit_seconds && !vm->settings->auto_converge)
                        return refuse(why,
                                      REFUSAL_TOO_BUSY,
                                      "It dirties %s of memory a second and the link has %s to spare, so a "
                                      "live migration wouldn't end. Allow AutoConverge=, a longer "
                                      "MaxDowntime= or another mechanism.",
                                      FORMAT_SIZE((uint64_t) vm->dirty_bytes_per_sec),
                                      FORMAT_SIZE(bytes_per_sec));
                ratio = fmin(ratio, DIRTY_RATIO_MAX);
                bytes = memory / (1 - ratio) + (double) disk_bytes_of(vm, needs);
                seconds += bytes / rate;
                downtime_seconds = SWITCH_SECONDS + fmin(limit_seconds, ratio * memory / rate);
        } else if (mechanism == MECHANISM_SUSPEND) {
                bytes = 2 * memory; /* written, then read */
                seconds += bytes / rate;
                downtime_seconds = seconds;
        } else {
                seconds += SHUTDOWN_SECONDS;
                downtime_seconds = seconds;
        }

        *ret = (Estimate){
                .mechanism = mechanism,
                .bytes = (uint64_t) bytes,
                .bytes_per_sec = bytes_per_sec,
                .duration_usec = corrected(seconds, agent->mover->duration_error[mechanism]),
                .downtime_usec = corrected(downtime_seconds, agent->mover->downtime_error[mechanism]),
        };
        return REFUSAL_NONE;
}

/* A restart also loses the guest's memory, and a boot follows which larsd can't see. */
static bool cheaper(const Estimate *a, const Estimate *b) {
        double boot_seconds = DOWNTIME_WEIGHT * SHUTDOWN_SECONDS;

        return estimate_effort_seconds(a) + (a->mechanism == MECHANISM_RESTART ? boot_seconds : 0) <
               estimate_effort_seconds(b);
}

static Refusal assess_vm(const Vm *vm, const Peer *target, Error *why) {
        if (vm->unconfirmed)
                return refuse(why, REFUSAL_BUSY, "libvirt hasn't reported it since the agent started.");
        if (vm->settings_error)
                return refuse(
                        why, REFUSAL_SETTINGS, "Its metadata has a wrong setting: %s", vm->settings_error);
        if (vm->settings->mechanisms == 0)
                return refuse(why, REFUSAL_SETTINGS, "It has Mechanisms=none.");
        if (vm->info->move_id != 0 && vm->info->paused && !vm->move)
                return refuse(why,
                              REFUSAL_BUSY,
                              "It is a paused copy from a move of which this host has no record.");
        if (target && !target->up)
                return refuse(why, REFUSAL_UNREACHABLE, "%s is not connected.", target->name);
        if (target && !target->link.up)
                return refuse(why, REFUSAL_UNREACHABLE, "The link to %s is down.", target->name);
        return REFUSAL_NONE;
}

static Refusal assess_mechanism(const Agent *agent,
                                const Vm *vm,
                                const Peer *target,
                                Mechanism mechanism,
                                Reason reason,
                                Error *why) {
        if (mechanism == MECHANISM_SUSPEND && isempty(agent->settings->save_directory))
                return refuse(why,
                              REFUSAL_SETTINGS,
                              "Suspend/resume needs a SaveDirectory= that the hosts share.");
        if (mechanism == MECHANISM_RESTART && vm->info->paused)
                return refuse(why, REFUSAL_BUSY, "It is paused, so it can't shut down cleanly.");

        if (mechanism != MECHANISM_LIVE && vm_manager(vm))
                return refuse(why, REFUSAL_MANAGED, "Its manager is only asked for live migrations.");

        /* A manager makes its own checks. */
        Refusal refusal =
                vm_manager(vm)
                        ? REFUSAL_NONE
                        : preflight_source(agent->settings, vm->settings, vm->info->needs, mechanism, why);
        if (refusal != REFUSAL_NONE)
                return refusal;
        return backoff_check(agent, vm, target ? target->name : NULL, mechanism, reason, why);
}

Refusal estimate_cheapest(const Agent *agent,
                          const Vm *vm,
                          const Destination *destination,
                          Reason reason,
                          Estimate *ret,
                          Error *why) {
        const Peer *target = destination ? destination->peer : NULL;

        Refusal first = assess_vm(vm, target, why);
        if (first == REFUSAL_NONE)
                first = rules_leave(agent, vm, reason, why);
        if (first == REFUSAL_NONE && target)
                first = rules_enter(agent, vm, destination, reason, why);
        if (first != REFUSAL_NONE)
                return first;

        uint64_t bytes_per_sec = estimate_bandwidth(agent, target, reason);
        /* A dormant VM that was started paused has nothing to lose by a live migration, and can't shut down.
         */
        bool started_paused = (reason_info(reason)->evacuates || reason_info(reason)->starts_vm) &&
                              annotations_of(agent, vm->life.vm_id)->suspend_state == SUSPEND_STARTED_PAUSED;
        uint32_t mechanisms = vm->settings->mechanisms | (started_paused ? 1U << MECHANISM_LIVE : 0);

        /* A copy that a migration brings paused has inactive disks, and QEMU before 10 dies if it is saved.
         */
        if (started_paused && annotations_of(agent, vm->life.vm_id)->saved && vm->info->has_disks)
                mechanisms = 1U << MECHANISM_SUSPEND;
        Estimate best = { 0 };
        bool found = false;

        for (Mechanism mechanism = 0; mechanism < MECHANISM_COUNT; mechanism++) {
                if (!(mechanisms & (1U << mechanism)))
                        continue;

                /* If all fail, the gentlest mechanism's refusal is the one to mend. */
                Error *its_why = first == REFUSAL_NONE ? why : NULL;
                Estimate estimate;
                Refusal refusal = assess_mechanism(agent, vm, target, mechanism, reason, its_why);
                if (refusal == REFUSAL_NONE)
                        refusal = estimate_move(
                                agent, vm, vm->info->needs, mechanism, bytes_per_sec, &estimate, its_why);

                if (refusal == REFUSAL_NONE && (!found || cheaper(&estimate, &best))) {
                        best = estimate;
                        found = true;
                } else if (first == REFUSAL_NONE)
                        first = refusal;
        }

        if (!found)
                return first;
        if (ret)
                *ret = best;
        return REFUSAL_NONE;
}

bool estimate_needs_dirty_rate(const Agent *agent, const Move *move) {
        const Estimate *estimate = &move->estimate;
        const Vm *vm = agent_vm(agent, move->vm_id);

        return move_is_trial(move) || !reason_info(move->reason)->evacuates || !vm ||
               backoff_has_failed(vm) ||
               vm->dirty_bytes_per_sec > (1 - DIRTY_RATIO_MAX) * (double) estimate->bytes_per_sec ||
               estimate->bytes / SHORT_MOVE_SECONDS > estimate->bytes_per_sec;
}

static void learn(double *log_error, usec_t predicted_usec, usec_t actual_usec) {
        if (predicted_usec == 0 || actual_usec == 0)
                return;

        double learned = *log_error + LEARNING_RATE * log((double) actual_usec / (double) predicted_usec);
        *log_error = CLAMP(learned, -CORRECTION_MAX, CORRECTION_MAX);
}

void estimate_learn(MoverRecord *record, const Move *move) {
        const Estimate *estimate = &move->estimate;

        learn(&record->duration_error[estimate->mechanism], estimate->duration_usec, move->duration_usec);
        learn(&record->downtime_error[estimate->mechanism],
              estimate->downtime_usec,
              move_is_live(move) ? move->switchover_usec : move->duration_usec);
}

usec_t estimate_standstill_usec(const Estimate *estimate) {
        if (estimate->mechanism != MECHANISM_RESTART)
                return estimate->downtime_usec;
        return MIN(estimate->downtime_usec, usec_from_seconds(SETUP_SECONDS));
}
