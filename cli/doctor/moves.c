/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks which VM could move to which peer, by dry runs of the moves. */

#include "base/alloc.h"
#include "cli/client/client.h"
#include "cli/client/move.h"
#include "cli/doctor/checks.h"
#include "cli/doctor/doctor.h"

/* A dry run has both hosts inspect the VM. Beyond this many, only what the agent already knows is used. */
#define TRIALS_MAX 200

DEFINE_SCHEMA(move_check_schema,
              MoveCheck,
              STRING_FIELD("VM", MoveCheck, vm),
              STRING_FIELD("Peer", MoveCheck, peer),
              BOOL_FIELD("Possible", MoveCheck, possible),
              BOOL_FIELD("Tried", MoveCheck, tried),
              STRING_FIELD("Mechanism", MoveCheck, mechanism),
              STRING_FIELD("Refusal", MoveCheck, refusal),
              STRING_FIELD("Detail", MoveCheck, detail));

static void try_move(Doctor *doctor, const ShownVm *vm, MoveCheck *move_check) {
        _cleanup_record_ ShownMove *move = NULL;
        Error why;

        if (client_move_vm(doctor->bus, vm->id, move_check->peer, true, true, NULL, &move, &why) < 0) {
                move_check->possible = false;
                set_string(&move_check->mechanism, NULL);
                set_string(&move_check->refusal, name_of(&refusal_names, REFUSAL_OTHER));
                set_string(&move_check->detail, why.message);
                return;
        }
        move_check->tried = true;
        move_check->possible = streq(move->outcome, name_of(&outcome_names, OUTCOME_POSSIBLE));
        set_string(&move_check->mechanism, move_check->possible ? move->mechanism : NULL);
        set_string(&move_check->refusal, move->refusal);
        set_string(&move_check->detail, move->detail);
}

/* The cause of a refusal that the agent remembers may have been removed since, so those moves are tried too.
 */
GPtrArray *doctor_check_moves(Doctor *doctor, const GPtrArray *vms) {
        size_t trials = doctor->is_root ? TRIALS_MAX : 0;
        GPtrArray *move_checks = NULL;

        LIST_FOREACH(const ShownVm, vm, vms) {
                _cleanup_list_ GPtrArray *targets = NULL;

                /* It may have stopped meanwhile. */
                (void) client_list(doctor->bus, "ListTargets", vm->id, &shown_target_schema, &targets, NULL);
                LIST_FOREACH(const ShownTarget, target, targets) {
                        int refusal = value_of(&refusal_names, strempty(target->refusal));
                        MoveCheck *move_check = record_new(&move_check_schema);

                        *move_check = (MoveCheck){
                                .vm = xstrdup(vm->name),
                                .peer = xstrdup(target->peer),
                                .possible = refusal == REFUSAL_NONE,
                                .mechanism = xstrdup(target->mechanism),
                                .refusal = xstrdup(target->refusal),
                                .detail = refusal == REFUSAL_NONE ? NULL : xstrdup(target->detail),
                        };
                        if (refusal != REFUSAL_UNREACHABLE && trials > 0) {
                                trials--;
                                try_move(doctor, vm, move_check);
                        }
                        list_append(&move_checks, move_check);
                }
        }
        return move_checks;
}
