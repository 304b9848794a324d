#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# If the replies of the target's libvirtd are lost during a migration, the source takes it for failed while the
# target takes it for done. Two guests meet that fault together: one moved by virsh, and one by larsd.
# Suite: handover
# Takes about 50 s.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

migrate_by_hand() {
	virsh_on "$SOURCE" migrate --live --p2p --tls --persistent --undefinesource --abort-on-error \
		by-hand "qemu+tls://$TARGET/system"
}

lose_replies() {
	local virsh
	start_new_agents
	start_subject by-hand
	start_subject live-by-larsd
	reach_leaving live-by-larsd
	not migrate_by_hand &
	virsh=$!
	wait_until is_sending_memory by-hand

	hold replies
	release memory
	wait_until is_whole_and_paused live-by-larsd user
	wait "$virsh"
}

runs_twice() {
	local verdict
	each_host beats_on by-hand 5
	verdict=$(not unharmed by-hand)
	grep -F 'it ran twice' <<<"$verdict"
	each_host remove_guest by-hand
}

runs_once() {
	wait_until each_host has_no_open_move
	carries_on "$SOURCE" live-by-larsd
	prints 0 count_beats "$TARGET" live-by-larsd
	last_move_has "$SOURCE" live-by-larsd '.outcome == "failed"'
	is_whole_on "$SOURCE" live-by-larsd
	left_nothing_behind "$SOURCE" live-by-larsd
}

moves_afterwards() {
	release replies
	larsctl "$SOURCE" move live-by-larsd "$TARGET"
	carries_on "$TARGET" live-by-larsd
}

fault_lab_up 2
require "with the target's replies lost, virsh reports that its migration failed" lose_replies
require "the guest that virsh moved runs on both hosts" runs_twice
check "the guest that larsd moved runs on at the source alone, while the fault lasts" runs_once
check "larsd moves it once the fault is over" moves_afterwards
