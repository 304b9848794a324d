/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Reports the storage problems that the dry runs of moves found. In those, both agents inspected each VM's
 * own files, so a setting is named only if it blocks some VM. */

#include "cli/doctor/checks.h"
#include "policy/records/refusal.h"

#define note(doctor, ...) findings_add(&(doctor)->findings, "storage", NULL, __VA_ARGS__)

/* Settings of a host, which block all its VMs in the same way. A refusal that one of them causes contains
 * its name. */
static const char *const host_settings[] = { "dynamic_ownership", "SaveDirectory=", "root_squash" };

/* Returns an index into `host_settings`, or that array's length if the cause lies with the VM. */
static size_t cause_of(const MoveCheck *move_check) {
        size_t i = 0;

        while (i < ELEMENTSOF(host_settings) && !strstr(strempty(move_check->detail), host_settings[i]))
                i++;
        return i;
}

void doctor_check_storage(Doctor *doctor, const GPtrArray *move_checks) {
        bool reported[ELEMENTSOF(host_settings) + 1] = { false }, refused = false, proven = false;

        LIST_FOREACH(const MoveCheck, move_check, move_checks) {
                size_t cause = cause_of(move_check);

                proven = proven || (move_check->tried && move_check->possible);
                if (!streq(move_check->refusal, name_of(&refusal_names, REFUSAL_STORAGE)) || reported[cause])
                        continue;

                refused = reported[cause] = true;
                if (cause < ELEMENTSOF(host_settings))
                        note(doctor,
                             RESULT_WARNING,
                             move_check->detail,
                             "The setting %s keeps %s from moving to %s.",
                             host_settings[cause],
                             move_check->vm,
                             move_check->peer);
                else
                        note(doctor,
                             RESULT_WARNING,
                             "The table below names each VM's file, and the way out.",
                             "Storage keeps %s from moving to %s.",
                             move_check->vm,
                             move_check->peer);
        }

        if (refused)
                return;
        if (proven)
                note(doctor, RESULT_OK, NULL, "No trial of a move was refused for its storage.");
        else
                note(doctor,
                     RESULT_SKIPPED,
                     "Run doctor as root, with a VM running and a peer up.",
                     "No trial of a move got as far as storage.");
}
