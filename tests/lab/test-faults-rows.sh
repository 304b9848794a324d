#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A few rows of fault-table, with short faults. Each is one in which only one outcome is right.
# Suite: handover
# Takes about 50 s.
FAULT_SECONDS=2
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

# row_ends ROW RESULT: whether the guest stood still depends on the machine's speed.
row_ends() {
	try_row "$1"
	prints "$2" tr -d '*' <"$LAB/result"
}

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

fault_lab_up 2
require "a guest is not handed to a host whose agent has died" gives_up_without_target_agent
require "a live move goes on without the source's agent" row_ends live/leaving/source-agent moved
require "a guest runs on when the source's libvirtd dies at the end" row_ends live/copied/source-libvirtd stayed
require "a migration whose call fails after the guest has left counts as a move" \
	row_ends live/committed/source-libvirtd moved
require "a saved guest returns when the target's QEMU dies" row_ends suspend/starting/target-qemu stayed
require "a saved guest outlives the target host's crash" row_ends suspend/committed/target-host moved
require "a restart waits for room in the source's journal" row_ends restart/copied/source-disk moved
