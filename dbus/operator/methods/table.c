/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The one list of the bus's methods. The vtable, the introspection XML, authorization and what peers may ask
 * all follow from these rows; method.h explains the columns. test-bus-manual holds docs/bus.md and the
 * polkit policy to them. */

#include "dbus/operator/methods/table.h"

#include "dbus/operator/methods/access.h"
#include "dbus/operator/methods/drain.h"
#include "dbus/operator/methods/host.h"
#include "dbus/operator/methods/leftovers.h"
#include "dbus/operator/methods/move.h"
#include "dbus/operator/methods/read.h"
#include "dbus/operator/methods/recover.h"
#include "dbus/operator/methods/report.h"
#include "dbus/operator/methods/roll.h"
#include "dbus/operator/methods/room.h"
#include "dbus/operator/methods/start.h"
#include "dbus/operator/methods/vm.h"

#define ANYONE NULL
#define POLKIT(action) BUS_NAME "." action

/* For large records: a decision lists every VM of its host, and a roster's entry holds a domain's XML. */
#define HEAVY_PAGE_MAX 32U

/* clang-format off */
const BusMethod bus_methods[] = {
        /* read.c */
        { "GetHost", "", "host:a{sv}", ANYONE, SCOPE_PEERS, .query = query_get_host },
        { "GetDecision", "", "decision:a{sv}", ANYONE, SCOPE_PEERS, .query = query_get_decision },
        { "GetJob", "id:s", "job:a{sv}", ANYONE, SCOPE_PEERS, .query = query_get_job },
        { "GetMove", "id:s", "move:a{sv}", ANYONE, SCOPE_PEERS, .query = query_get_move },
        { "ListVMs", "", "vms:aa{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_vms },
        { "ListPeers", "", "peers:aa{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_peers },
        { "ListOpenMoves", "", "moves:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_open_moves },
        { "ListJobs", "", "jobs:aa{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_jobs },
        { "ListReasons", "", "decisions:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_reasons },
        { "GetVM", "vm:s", "properties:a{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_get_vm },
        { "GetDormantVM", "vm:s", "properties:a{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_get_dormant_vm },
        { "LocateVM", "vm:s", "presences:aa{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_locate_vm },
        { "GetSurvival", "vm:s", "points:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_get_survival },
        { "ListTargets", "vm:s", "targets:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_targets },
        { "ListVMSettings", "vm:s", "settings:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_vm_settings },

        /* Pages from the store */
        { "ListDecisions", "cursor:t limit:u", "decisions:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_DECISIONS, HEAVY_PAGE_MAX } },
        { "ListMoves", "cursor:t limit:u", "moves:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_MOVES, HISTORY_PAGE_MAX } },
        { "ListLives", "cursor:t limit:u", "lives:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_LIVES, HISTORY_PAGE_MAX } },
        { "ListNaps", "cursor:t limit:u", "naps:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_SLEEP_PERIODS, HISTORY_PAGE_MAX } },
        { "ListAbsences", "cursor:t limit:u", "absences:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_ABSENCES, HISTORY_PAGE_MAX } },
        { "ListRecoveries", "cursor:t limit:u", "recoveries:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_RECOVERIES, HISTORY_PAGE_MAX } },
        { "ListHoldings", "peer:s cursor:t limit:u", "vms:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .history = { HISTORY_ROSTER, HEAVY_PAGE_MAX } },

        /* access.c */
        { "CheckAccess", "action:s", "answer:s", ANYONE, SCOPE_LOCAL, method_check_access },

        /* host.c */
        { "Pause", "", "", POLKIT("pause"), SCOPE_LOCAL_AND_PEERS, .query = query_pause },
        { "Resume", "", "", POLKIT("resume"), SCOPE_LOCAL_AND_PEERS, .query = query_resume },
        { "Reload", "", "", POLKIT("reload"), SCOPE_LOCAL, method_reload },
        { "AskHost", "route:s method:s arguments:a{sv}", "records:aa{sv} next:t",
          ANYONE, SCOPE_LOCAL, method_ask_host },
        { "CallHost", "route:s method:s arguments:av", "results:av",
          POLKIT_CHANGE_HOST, SCOPE_LOCAL, method_call_host, .choose_action = action_of_call_host },
        { "PauseHost", "route:s", "", POLKIT("pause-host"), SCOPE_LOCAL, method_pause_host },
        { "ResumeHost", "route:s", "", POLKIT("resume-host"), SCOPE_LOCAL, method_resume_host },

        /* move.c */
        { "MoveVM", "vm:s host:s", "move:o", POLKIT("move"), SCOPE_LOCAL_AND_PEERS, method_move_vm },
        { "TryMoveVM", "vm:s host:s", "move:o",
          POLKIT("try-move"), SCOPE_LOCAL_AND_PEERS, method_try_move_vm },
        { "CancelMove", "vm:s", "move:o", POLKIT("move"), SCOPE_LOCAL_AND_PEERS, method_cancel_move },
        { "ResolveMove", "id:s choice:s", "",
          POLKIT("resolve"), SCOPE_LOCAL_AND_PEERS, method_resolve_move },

        /* start.c */
        { "ListDormantVMs", "", "vms:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_dormant_vms },
        { "StartVM", "vm:s host:s dry_run:b", "job:o",
          POLKIT("start"), SCOPE_LOCAL_AND_PEERS, method_start_vm },

        /* drain.c */
        { "PreviewDrain", "notice_usec:t dormant_too:b", "job:a{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, method_preview_drain },
        { "TryDrain", "notice_usec:t dormant_too:b fallback:s", "job:o",
          ANYONE, SCOPE_LOCAL_AND_PEERS, method_try_drain },
        { "Drain", "notice_usec:t dormant_too:b", "job:o",
          POLKIT("drain"), SCOPE_LOCAL_AND_PEERS, method_drain },
        { "DrainWithFallback", "notice_usec:t dormant_too:b fallback:s", "job:o",
          POLKIT("drain"), SCOPE_LOCAL_AND_PEERS, method_drain },
        { "Undrain", "recall:b", "", POLKIT("drain"), SCOPE_LOCAL_AND_PEERS, method_undrain },
        { "DrainForShutdown", "limit_usec:t fallback:s", "",
          POLKIT("drain"), SCOPE_LOCAL, method_drain_for_shutdown },
        { "UndrainAfterBoot", "recall:b", "", POLKIT("drain"), SCOPE_LOCAL, method_undrain_after_boot },

        /* recover.c */
        { "RecoverHosts", "hosts:s powered_off:b dormant_too:b dry_run:b", "job:o",
          POLKIT("recover"), SCOPE_LOCAL, method_recover_hosts },

        /* report.c */
        { "GetReport", "max_age_usec:t", "report:a{sv}", ANYONE, SCOPE_LOCAL, method_get_report },

        /* roll.c */
        { "GetRoll", "", "status:a{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_get_roll },
        { "GetRollFacts", "", "facts:a{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_get_roll_facts },
        { "SetRoll", "roll:a{sv}", "", POLKIT("drain"), SCOPE_LOCAL_AND_PEERS, method_set_roll },

        /* leftovers.c */
        { "ListLeftovers", "", "leftovers:aa{sv}",
          ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_list_leftovers },
        { "CheckLeftovers", "", "", ANYONE, SCOPE_LOCAL_AND_PEERS, .query = query_check_leftovers },
        { "RemoveLeftovers", "vm:s", "", POLKIT("remove-leftovers"), SCOPE_LOCAL, method_remove_leftovers },

        /* vm.c */
        { "SetCost", "vm:s name:s amount_usec:t for_usec:t", "",
          POLKIT("set-cost"), SCOPE_LOCAL_AND_PEERS, method_set_cost },
        { "HoldVM", "vm:s name:s for_usec:t", "", POLKIT("hold"), SCOPE_LOCAL_AND_PEERS, method_hold_vm },
        { "ReleaseVM", "vm:s name:s", "", POLKIT("hold"), SCOPE_LOCAL_AND_PEERS, method_release_vm },
        { "ConfigureVM", "vm:s settings:a{ss}", "",
          POLKIT("configure-vm"), SCOPE_LOCAL_AND_PEERS, method_configure_vm },

        /* room.c */
        { "MakeRoom", "vcpus:t memory_bytes:t priority:u for_usec:t dry_run:b", "job:o",
          POLKIT("make-room"), SCOPE_LOCAL, method_make_room },
        { "PlaceVM", "vm:a{sv} for_usec:t dry_run:b", "job:o",
          POLKIT("place"), SCOPE_LOCAL, method_place_vm, .choose_action = action_of_place_vm },
        { "RankHosts", "vm:a{sv}", "hosts:aa{sv}", ANYONE, SCOPE_LOCAL_AND_PEERS, method_rank_hosts },
        { "ReleaseRoom", "id:s", "", POLKIT("make-room"), SCOPE_LOCAL, method_release_room },
        { 0 },
};
/* clang-format on */

const BusSignal bus_signals[] = {
        { "Decided", "decision:a{sv}" },
        { "MoveChanged", "move:a{sv}" },
        { "JobEnded", "job:a{sv}" },
        { 0 },
};
