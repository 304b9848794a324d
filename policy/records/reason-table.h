/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of reasons to move a VM. It has no include guard, since each user defines REASON() and includes
 * it to get an enum, the names, the columns or the code.
 *
 *   REASON(ENUMERATOR, ops, "name", columns...)
 *
 * `ops` is the ReasonOps that the reason's file in policy/reasons/ defines. The name is public, and can't
 * change. The columns are those of ReasonInfo in reason.h; one that is left out is false, or its first
 * value.
 *
 * Reasons run in this order. Consolidation must stay first, since a record that names no reason means it.
 * Returns come before the drain, so that it doesn't send a recalled VM to a third host. */

/* clang-format off */
REASON(REASON_CONSOLIDATE, consolidate_ops, "consolidate",
       .automatic = true, .background = true, .keeps_soft_rules = true, .waits_out_rest = true,
       .busy_targets_only = true)
REASON(REASON_OPERATOR, operator_ops, "operator",
       .ignores_pause = true, .runs_in_maintenance = true, .older_qemu = OLDER_QEMU_ALLOWED,
       .home = HOME_CLEARED)
REASON(REASON_START, start_ops, "start",
       .ignores_pause = true, .runs_in_maintenance = true, .starts_vm = true,
       .older_qemu = OLDER_QEMU_LAST_RESORT, .home = HOME_CLEARED)
REASON(REASON_ROOM, make_room_ops, "make-room",
       .runs_in_maintenance = true)
REASON(REASON_RETURN, return_ops, "return",
       .runs_in_maintenance = true, .keeps_soft_rules = true)
REASON(REASON_DRAIN, drain_ops, "drain",
       .runs_in_maintenance = true, .evacuates = true, .older_qemu = OLDER_QEMU_LAST_RESORT,
       .home = HOME_IS_SOURCE)
REASON(REASON_REPAIR, repair_ops, "repair",
       .automatic = true, .background = true)
REASON(REASON_RELIEVE, relieve_ops, "relieve",
       .automatic = true)
REASON(REASON_BALANCE, balance_ops, "balance",
       .automatic = true, .background = true, .keeps_soft_rules = true, .one_source_at_a_time = true)
REASON(REASON_DEFRAGMENT, defragment_ops, "defragment",
       .automatic = true, .background = true, .keeps_soft_rules = true, .busy_targets_only = true)
/* clang-format on */
