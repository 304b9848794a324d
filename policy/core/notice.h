/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Includes run from the top of policy/ downwards, so a lower part can't call a higher one. It sends a notice
 * instead, which agent.c hands to the parts that want it before agent_notify() returns. A notice never
 * leaves the agent, and only lends its pointers. */

#include "policy/records/decision.h"
#include "policy/records/recovery.h"
#include "policy/records/summary.h"

typedef enum NoticeKind {
        /* `vm` has joined or left agent->vms. A VM whose group, size or age changes is removed and added. */
        NOTICE_VM_ADDED,
        NOTICE_VM_REMOVED,
        NOTICE_VM_STARTED, /* after NOTICE_VM_ADDED, for a `vm` that no move has brought */
        NOTICE_VM_GONE,    /* after NOTICE_VM_REMOVED, for a `vm` that has ended or left the host */
        NOTICE_VM_USAGE,   /* `vm` has a new reading */
        NOTICE_VM_EXITED,  /* `life`, which ended earlier, is now known to have been a VM's whole life */

        NOTICE_CANCEL_MOVE, /* give `move` up unless its transfer has started; `detail` says why */
        NOTICE_MOVE_ENDED,  /* `move` was outgoing, and no trial */

        NOTICE_PEER_SUMMARY, /* the summary of the peer `detail` has changed; either of the two may be NULL
                              */
        NOTICE_NEW_EVIDENCE, /* a peer knows more about the lifetimes of VMs like ours */

        NOTICE_RECOVERY, /* `recovery` is new to the ledger, or in a new state */

        NOTICE_REVIEW_WANTED,     /* see agent_request_review(); `trigger` and `detail` */
        NOTICE_RECONSIDER,        /* see agent_wake_reasons() */
        NOTICE_DECISION_NUMBERED, /* a decision has taken the next id, which must be stored */
        NOTICE_ROOM_WANTED,       /* no host had room of `size`, for a move for `reason` or for a `new_vm` */
} NoticeKind;

typedef struct Notice {
        NoticeKind kind;
        Vm *vm;
        const Life *life;
        Move *move;
        const Recovery *recovery;
        Trigger trigger;
        const char *detail;
        const Summary *old_summary;
        const Summary *new_summary;
        Resources size;
        Reason reason;
        bool new_vm;
} Notice;
