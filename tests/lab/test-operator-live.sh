#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Some actions of fault-table, during a live migration.
# Suite: handover
# Takes about 110 s.
# shellcheck source=tests/lab/operator-actions.sh
. "$(dirname "$0")/operator-actions.sh"

count_observations() { agent_log "$SOURCE" | grep -c 'the copy is leaving' || true; }
has_observed() { (($(count_observations) >= $1)); }

# keeps_pause_after_failure GUEST COMMAND...: the command makes the migration fail, so libvirt resumes the guest.
keeps_pause_after_failure() {
	start_new_agents
	start_subject "$1"
	reach_leaving "$1"
	do_suspend "$SOURCE" "$1"
	# The first of these may have begun before the pause.
	wait_until has_observed $(($(count_observations) + 2))
	"${@:2}"
	release_all
	judge_suspend "$SOURCE" leaving "$1" 0
	runs_only_on "$SOURCE" "$1"
	told 'larsd has paused it again'
	remove_everywhere
}

fault_lab_up 3
require "an edit during the migration arrives, or keeps the VM on the source" try_action live/leaving/source-edit
require "a setvcpus that waits for the migration arrives" action_ends live/leaving/source-setvcpus carried
require "so does turning autostart off" action_ends live/leaving/source-autostart carried
require "and an undefine" action_ends live/leaving/source-undefine carried
require "a guest that is paused on its way stays paused" action_ends live/leaving/source-suspend carried
require "also if the move is then cancelled" keeps_pause_after_failure live-cancelled larsctl "$SOURCE" cancel live-cancelled
require "or the target's QEMU dies" keeps_pause_after_failure live-failed strike_qemu "$TARGET" live-failed
require "a guest that is deleted on its way stays deleted" action_ends live/leaving/source-delete deleted
require "also if the target has a whole copy by then" action_ends live/copied/source-delete deleted
require "and if it is deleted there" action_ends live/committed/target-delete deleted
require "what the migration leaves on the source can't be started" action_ends live/resumed/source-start refused
require "a rename that comes too late is kept in a file" action_ends live/resumed/source-rename kept
