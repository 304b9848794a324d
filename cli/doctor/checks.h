/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What the files of this folder share. Each doctor_check_*() function appends its findings to the
 * Doctor's list. */

#include "cli/client/fleet.h"
#include "cli/doctor/doctor.h"

typedef struct Doctor {
        sd_bus *bus;
        ShownHost *host;  /* NULL if the agent doesn't answer */
        GPtrArray *peers; /* ShownHost */
        bool is_root;
        GPtrArray *findings;
} Doctor;

#define LOCAL_URI "qemu:///system"

/* Appends a Finding to the list. `host` is NULL for this host, and `remedy` may be NULL. */
void findings_add(GPtrArray **findings,
                  const char *check,
                  const char *host,
                  FindingResult result,
                  const char *remedy,
                  const char *format,
                  ...) _printf_(6, 7);
/* Appends a finding about this host. The result, the remedy and the message follow. */
#define doctor_note(doctor, check, ...) findings_add(&(doctor)->findings, (check), NULL, __VA_ARGS__)

/* Runs a virsh command with a time limit, and returns what subprocess_run() does. `argument` may be NULL. */
int doctor_virsh(
        const char *uri, const char *command, const char *argument, char **ret_output, Error *error);

/* Returns whether VMs go to this host over libvirt's TLS, and not over ssh. */
bool doctor_uses_tls(const ShownHost *host);

/* The agent's own state, its connection to libvirt, and the hook. */
void doctor_check_agent(Doctor *doctor);
/* The certificates of larsd, libvirt and QEMU. This works without the agent. */
void doctor_check_certificates(Doctor *doctor);
/* Each peer's agent, UUID, clock, libvirt, CPU and migration ports. */
void doctor_check_peers(Doctor *doctor);
/* Returns a list with a MoveCheck for each of `vms` and each peer, which the caller frees. Adds no finding.
 */
GPtrArray *doctor_check_moves(Doctor *doctor, const GPtrArray *vms);
/* What those checks of moves show about storage. */
void doctor_check_storage(Doctor *doctor, const GPtrArray *move_checks);

/* For these two, the records of each host in `fleet` must be its VMs. */

/* VMs that are active on two hosts. It may ask the hosts for their VMs again. */
void doctor_check_duplicates(Doctor *doctor, FleetQuery *fleet);
/* Groups of long-lived VMs that no rule keeps apart. `vms` are this host's. */
void doctor_check_groups(Doctor *doctor, const FleetQuery *fleet, const GPtrArray *vms);

/* Appends a failure for each Duplicate in the list. */
void doctor_note_duplicates(Doctor *doctor, const GPtrArray *alarms);
