/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Finds out which hosts have what one new VM needs. It asks as few as it can: the host in question, and this
 * one, whose files are the ones that are meant. Once a host lacks something, it asks all the others at once.
 */

#include "policy/core/context.h"

typedef struct NewVmCheck NewVmCheck;

typedef enum HostVerdict {
        HOST_VERDICT_PENDING, /* ask again when the reasons next run */
        HOST_VERDICT_FIT,
        HOST_VERDICT_LAST_RESORT, /* try the others first; the next time it is fit */
        HOST_VERDICT_UNFIT,
} HostVerdict;

/* `hosts` is a list of RankedHost. Returns NULL if there is nothing to check. */
NewVmCheck *
needs_check_new(const Agent *agent, const VmInfo *vm, const GPtrArray *hosts, const RequestOptions *options);
/* Accepts NULL. */
void needs_check_free(NewVmCheck *check);

/* Judges one of the hosts, and has it fetch the media that it lacks. Sets `why` if it is unfit. For a VM
 * that is only being defined, a host is fit if no other is more suitable. */
HostVerdict needs_check_judge(Agent *agent, NewVmCheck *check, const char *name, Error *why);

/* For when no host with room is left. A VM that is only being defined still gets the most suitable host,
 * whose name is lent in `ret`. */
HostVerdict needs_check_fall_back(Agent *agent, NewVmCheck *check, const char **ret);

/* Notes why a host has not taken the VM. */
void needs_check_note_refusal(NewVmCheck *check, const char *name, const char *why);
/* Returns each host's reason, as a new string. */
char *needs_check_explain(const NewVmCheck *check);
/* Returns whether a host that is asleep might do: none has failed for what it lacks. */
bool needs_check_wants_room(const NewVmCheck *check);
