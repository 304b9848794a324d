/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The baselines that stand in for slots_grant() and forecast_loss_by_moving_early(). */

#include "tests/fleet/baselines.h"

#include <math.h>

#include "policy/fleet/forecast.h"
#include "policy/move/handover.h"
#include "policy/move/slots.h"

SlotOrder baseline_slot_order;
bool baseline_drain_in_any_order;

typeof(slots_grant) __real_slots_grant, __wrap_slots_grant;
typeof(forecast_loss_by_moving_early) __real_forecast_loss_by_moving_early,
        __wrap_forecast_loss_by_moving_early;

static double place_in_queue(const Agent *agent, const Move *move, _unused_ bool ample) {
        const Backlog *backlog = &move->progress->backlog;

        if (baseline_slot_order == SLOT_ORDER_EQUAL)
                return slots_held_by(agent, move->peer);
        if (baseline_slot_order == SLOT_ORDER_SHORTEST)
                return backlog->moves > 0 ? usec_to_seconds(backlog->work_usec) : INFINITY;
        return 0;
}

bool __wrap_slots_grant(Agent *agent, const Move *move) {
        if (baseline_slot_order == SLOT_ORDER_VIRTUAL_SIZE)
                return __real_slots_grant(agent, move);
        return slots_grant_by(agent, move, place_in_queue);
}

double
__wrap_forecast_loss_by_moving_early(const Agent *agent, const Vm *vm, usec_t now_usec, usec_t ahead_usec) {
        if (baseline_drain_in_any_order)
                return (double) text_hash(vm->life.vm_id);
        return __real_forecast_loss_by_moving_early(agent, vm, now_usec, ahead_usec);
}
