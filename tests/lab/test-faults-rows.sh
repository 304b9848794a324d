#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A few rows of fault-table, with short faults. Each is one in which only one outcome is right.
# Suite: handover
# Takes about 60 s.
FAULT_SECONDS=2
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

gives_up_without_target_agent() {
	start_new_agents
	start_subject live-unawaited
	reach_leaving live-unawaited
	kill_agent "$TARGET"
	await_state "$SOURCE" live-unawaited aborting
	last_move_has "$SOURCE" live-unawaited '.detail | test("lost contact")'
	release memory
	carries_on "$SOURCE" live-unawaited

	start_agent "$TARGET"
	left_nothing_behind "$SOURCE" live-unawaited
	remove_guest "$SOURCE" live-unawaited
}

# The first copy crashes and leaves its definition. The agent dies while libvirt loads the second.
drops_a_copy_that_was_loaded_unseen() {
	local guest=suspend-reloaded
	start_new_agents
	start_subject "$guest"
	reach_copied "$guest"
	wait_until prints "$guest" virsh_on "$TARGET" list --name --persistent
	hold qemu-start
	strike_qemu "$TARGET" "$guest"
	await_gate qemu-start
	kill_agent "$TARGET"
	virsh_on "$SOURCE" desc --config "$guest" 'This edit withdraws the move.'
	release_all
	wait_until is_whole_and_paused "$guest" 'user|migrating'

	start_agent "$TARGET"
	left_nothing_behind "$SOURCE" "$guest"
	carries_on "$SOURCE" "$guest"
	remove_guest "$SOURCE" "$guest"
}

fault_lab_up 2
require "a guest is not handed to a host whose agent has died" gives_up_without_target_agent
require "a live move goes on without the source's agent" row_ends live/leaving/source-agent moved
require "a guest runs on when the source's libvirtd dies at the end" row_ends live/copied/source-libvirtd stayed
require "a migration whose call fails after the guest has left counts as a move" \
	row_ends live/committed/source-libvirtd moved
require "a returning guest keeps its disk when the target's QEMU dies in the copy" row_ends return/leaving/target-qemu stayed
require "a guest's old disk is a leftover though the source's agent dies at the end" row_ends return/committed/source-agent moved
require "a saved guest returns when the target's QEMU dies" row_ends suspend/starting/target-qemu stayed
require "a saved guest outlives the target host's crash" row_ends suspend/committed/target-host moved
require "a withdrawn move leaves no definition of a copy that was loaded twice" drops_a_copy_that_was_loaded_unseen
require "a restart waits for room in the source's journal" row_ends restart/copied/source-disk moved
