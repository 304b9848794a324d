/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Runs the checks of "larsctl doctor" in order. */

#include "cli/doctor/doctor.h"

#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/fleet.h"
#include "cli/doctor/checks.h"

static void check_fleet(Doctor *doctor, const GPtrArray *vms) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        Error why;

        if (fleet_query_open(doctor->bus, ALL_HOSTS, &fleet, &why) < 0) {
                doctor_note_duplicates(doctor, doctor->host->duplicates);
                doctor_note(doctor, "groups", RESULT_SKIPPED, NULL, "%s", why.message);
                return;
        }
        fleet_query_ask(fleet, "ListVMs", NULL);
        doctor_check_duplicates(doctor, fleet);
        doctor_check_groups(doctor, fleet, vms);
}

static GPtrArray *examine(Doctor *doctor) {
        _cleanup_list_ GPtrArray *vms = NULL;
        Error why;

        if (client_open(&doctor->bus, &why) < 0 || client_host(doctor->bus, &doctor->host, &why) < 0 ||
            client_list(doctor->bus, "ListPeers", NULL, &shown_peer_schema, &doctor->peers, &why) < 0 ||
            client_list(doctor->bus, "ListVMs", NULL, &shown_vm_schema, &vms, &why) < 0) {
                doctor_note(doctor,
                            "agent",
                            RESULT_FAILURE,
                            "The checks of libvirt, peers and VMs need it.",
                            "%s",
                            why.message);
                doctor_check_certificates(doctor);
                return NULL;
        }

        doctor_check_agent(doctor);
        doctor_check_certificates(doctor);
        doctor_check_peers(doctor);
        GPtrArray *move_checks = doctor_check_moves(doctor, vms);
        doctor_check_storage(doctor, move_checks);
        check_fleet(doctor, vms);
        return move_checks;
}

void doctor_examine(GPtrArray **ret_findings, GPtrArray **ret_move_checks) {
        Doctor doctor = { .is_root = geteuid() == 0 };

        *ret_move_checks = examine(&doctor);
        *ret_findings = doctor.findings;
        sd_bus_flush_close_unref(doctor.bus);
        record_unref(doctor.host);
        list_clear(&doctor.peers);
}
