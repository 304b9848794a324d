/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Raises an alarm when one UUID is active on two hosts, whoever started the copies.
 *
 * Peers' copies come as EVENT_MESSAGE with a Roster, which replaces all that the peer has said, or a
 * RosterEntry, which adds to it. All of it is forgotten when the peer goes down or connects anew. This
 * host's own copies come as EVENT_ROSTER_ENTRY. */

#include "policy/core/context.h"
#include "policy/records/refusal.h"
#include "policy/records/roster.h"

typedef struct Duplicates Duplicates;

/* An alarm. */
typedef struct Duplicate {
        char *vm_id;
        char *vm_name;
        char *hosts;  /* that have a copy, sorted and separated by spaces */
        char *detail; /* what is wrong, and what to do */
} Duplicate;

extern const Schema duplicate_schema;

/* Where a detail goes on from what is wrong to what to do. */
#define DUPLICATE_ADVICE " Decide which copy to keep"

/* Returns the name of a connected peer whose current roster shows the VM as active, in whatever state, or
 * NULL. The peer named `except`, which may be NULL, is passed over. A roster lags behind its host, so
 * NULL doesn't prove that the VM runs nowhere else. */
const char *duplicates_active_peer(const Agent *agent, const char *vm_id, const char *except);
/* Returns the state of that peer's copy, for a peer that the function above has named. */
RosterState duplicates_peer_state(const Agent *agent, const char *vm_id, const char *peer);

/* Returns whether that peer is connected, has sent its roster since, and its libvirt answers. */
bool duplicates_roster_is_current(const Agent *agent, const char *peer);

/* Returns REFUSAL_DUPLICATE while the VM has an alarm, else REFUSAL_NONE. `why` may be NULL. */
Refusal duplicates_check(const Agent *agent, const char *vm_id, Error *why);

/* Returns every alarm, as a list of Duplicate in the order of the VMs' names. The caller frees it. */
GPtrArray *duplicates_list(const Agent *agent);

/* Returns what peers are to be told of a copy that libvirt shows in `state`: one that is paused in a move
 * that has started counts as moving. */
RosterState duplicates_own_state(const Agent *agent, const char *vm_id, RosterState state);

/* Whether some VM is listed by two hosts, rightly or not. Only then is EVENT_PEER_HEARD needed. */
bool duplicates_suspected(const Agent *agent);

/* Returns whether the VM is also active on a peer whose release doesn't tell a copy that is arriving from
 * one that runs. Only then must libvirt be asked for the VM's job, for `migrating_out` in
 * EVENT_ROSTER_ENTRY. */
bool duplicates_need_job(const Agent *agent, const char *vm_id);

/* --- For agent.c --- */

Duplicates *duplicates_new(void);
void duplicates_free(Duplicates *duplicates);
/* Updates which host has which VM, from rosters and from peers that come and go. */
void duplicates_event(Agent *agent, const Event *event);
/* Raises and clears alarms, and lowers `*wake_usec` to when it has to run again. */
void duplicates_run(Agent *agent, usec_t *wake_usec);
