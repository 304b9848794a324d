/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells the failures that count towards the fuse from those that may be the VM's own. */

#include "policy/move/fuse.h"

#include "policy/move/handover.h"

/* libvirt gives most failures of a migration the same code, so only its words tell that the hosts couldn't
 * talk. The last is larsd's own, for a transfer that has stalled. */
static const char *const link_phrases[] = {
        "unable to connect to server",
        "Failed to connect to '",
        "Cannot recv data",
        "keepalive timeout",
        "TLS",
        "certificate",
        "The transfer sent nothing",
};

static bool lies_with_the_hosts(const Agent *agent, const Move *move) {
        const Peer *target = agent_peer(agent, move->peer);

        if (move_is_delegated(move) || !target || !target->up ||
            (!move->progress->restored && move->progress->link_usec > move->started_usec))
                return true;
        for (size_t i = 0; i < ELEMENTSOF(link_phrases); i++)
                if (strstr(strempty(move->detail), link_phrases[i]))
                        return true;
        return false;
}

/* Somebody waits for a drain, which shows as blocked while its moves fail, and is to go on by itself. */
bool fuse_counts(const Agent *agent, const Move *move) {
        return move->outcome == OUTCOME_STOPPED ||
               (!reason_info(move->reason)->evacuates && lies_with_the_hosts(agent, move));
}
