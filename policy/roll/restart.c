/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells a host that is back from one that is down, or has yet to go down. */

#include "policy/roll/restart.h"

static bool has_changed(const char *before, const char *now) {
        return !isempty(before) && !isempty(now) && !streq(before, now);
}

static bool is_steady(const RollStatus *status, Error *why) {
        if (!status)
                return error_set(why, false, "Its agent doesn't answer.");
        if (!isempty(status->problem))
                return error_set(why, false, "%s", status->problem);
        if (status->shutting_down)
                return error_set(why, false, "It is booting or shutting down, or a shutdown is scheduled.");
        return true;
}

/* The host has settled in the boot that it had before the command. */
static RestartVerdict
judge_old_boot(const RestartWatch *watch, const RollTurn *turn, const RollStatus *status, Error *why) {
        /* As after "systemctl soft-reboot". Neither sign is enough alone: an upgrade restarts the agent, and
         * a network fails. */
        if (!watch->needs_reboot && turn->went_down && has_changed(turn->agent_id, status->agent_id))
                return error_set(why, RESTART_BACK, "It has restarted its services, and not its kernel.");
        if (turn->stage == TURN_COMMAND)
                return error_set(
                        why,
                        RESTART_REPEAT,
                        "No run saw its command end, and it hasn't rebooted, so the command is run again.");
        if (turn->cut_off)
                return error_set(why,
                                 RESTART_FAILED,
                                 "Its command was killed or exited with 255, as ssh does without a "
                                 "connection, and the host hasn't rebooted.");
        return error_set(why, RESTART_BACK, "It hasn't rebooted.");
}

RestartVerdict
restart_judge(RestartWatch *watch, RollTurn *turn, const RollStatus *status, usec_t now_usec, Error *why) {
        RestartVerdict verdict = RESTART_PENDING;

        if (!watch->steady)
                watch->steady_usec = now_usec;
        watch->steady = is_steady(status, why);
        turn->went_down |= !status;

        bool settling = watch->steady && now_usec - watch->steady_usec < watch->settle_usec,
             overdue = now_usec - watch->began_usec >= watch->timeout_usec,
             rebooted = watch->steady && has_changed(turn->boot_id, status->boot_id);

        /* Where only a reboot will do, no settling can end the wait well. */
        if (watch->needs_reboot && watch->steady && !rebooted && turn->stage == TURN_RESTARTING &&
            (overdue || !turn->cut_off))
                return error_set(why, overdue ? RESTART_OVERDUE : RESTART_PENDING, "It hasn't rebooted.");

        /* The next drain needs its links. A peer may be down for its own reasons, so this wait ends. */
        if (settling && status->peers < turn->peers)
                return error_set(why, RESTART_PENDING, "It has yet to connect with its peers.");
        if (rebooted)
                return error_set(why, RESTART_BACK, "It has rebooted.");
        if (settling)
                return error_set(why,
                                 RESTART_PENDING,
                                 "It hasn't rebooted yet, and is given %s to begin.",
                                 FORMAT_DURATION(watch->settle_usec));
        if (watch->steady)
                verdict = judge_old_boot(watch, turn, status, why);
        return verdict == RESTART_PENDING && overdue ? RESTART_OVERDUE : verdict;
}
