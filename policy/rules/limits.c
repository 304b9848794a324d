/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Checks whether this host may start a move now: pauses, the fuse, MoveWindows= and MaxMovesPerHour=. */

#include "policy/rules/limits.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/settings/window.h"

struct MoveLimits {
        GArray *starts; /* usec_t, of the last hour's automatic moves */
};

MoveLimits *limits_new(void) {
        MoveLimits *limits = new0(MoveLimits, 1);

        limits->starts = g_array_new(false, false, sizeof(usec_t));
        return limits;
}

void limits_free(MoveLimits *limits) {
        g_array_unref(limits->starts);
        free(limits);
}

Refusal limits_check_host(const Agent *agent, Error *why) {
        if (agent->store_error)
                return refuse(why, REFUSAL_FAILED, "The database can't be used: %s", agent->store_error);
        if (!agent->host_up)
                return refuse(why, REFUSAL_BUSY, "libvirt doesn't answer.");
        if (agent->status.sleeping)
                return refuse(why, REFUSAL_NOT_TAKING, "The host is going to sleep.");
        if (agent->mover->fuse_blown)
                return refuse(why,
                              REFUSAL_FAILED,
                              "%" PRIu32 " moves in a row failed, so the agent has paused itself. Mend the "
                              "cause and run 'larsctl resume'. The last failure: %s",
                              agent->mover->failures,
                              strempty(agent->mover->last_failure));
        if (agent->mover->paused)
                return refuse(
                        why, REFUSAL_SETTINGS, "Moves are paused; 'larsctl resume' allows them again.");
        return REFUSAL_NONE;
}

static usec_t window_wait_usec(const Agent *agent) {
        usec_t wait_usec = 0;

        (void) windows_wait(agent->settings->move_windows,
                            agent->now_usec +
                                    (usec_t) (agent->host.utc_offset_seconds * (int64_t) USEC_PER_SEC),
                            &wait_usec,
                            NULL);
        return wait_usec;
}

bool limits_in_window(const Agent *agent, Error *why) {
        usec_t wait_usec = window_wait_usec(agent);

        return wait_usec == 0 || error_set(why,
                                           false,
                                           "MoveWindows= allows no move for another %s.",
                                           FORMAT_DURATION(wait_usec));
}

usec_t limits_next_start(const Agent *agent, Error *why) {
        const GArray *starts = agent->limits->starts;
        uint32_t cap = agent->settings->max_moves_per_hour;

        if (!limits_in_window(agent, why))
                return agent->now_usec + window_wait_usec(agent);

        usec_t free_usec = cap > 0 && starts->len >= cap
                                   ? g_array_index(starts, usec_t, starts->len - cap) + USEC_PER_HOUR
                                   : 0;
        if (free_usec <= agent->now_usec)
                return agent->now_usec;
        return error_set(why,
                         free_usec,
                         "MaxMovesPerHour=%" PRIu32 " allows no move for another %s.",
                         cap,
                         FORMAT_DURATION(free_usec - agent->now_usec));
}

void limits_count_start(Agent *agent) {
        GArray *starts = agent->limits->starts;

        while (starts->len > 0 && g_array_index(starts, usec_t, 0) + USEC_PER_HOUR <= agent->now_usec)
                g_array_remove_index(starts, 0);
        g_array_append_val(starts, agent->now_usec);
}
