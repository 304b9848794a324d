#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Where larsd stops and asks: the fuse, a move that it can't settle, and a dead host.
# Suite: handover
# Takes about 35 s.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

# shows HOST TEXT ARGUMENT...: what larsctl prints for a person holds the text.
shows() {
	local output
	output=$(larsctl "$1" "${@:3}") && grep -F -- "$2" <<<"$output"
}

fail_a_move() {
	reports "$SOURCE" '.fuse_blown | not' status
	not larsctl "$SOURCE" move live-fuse "$TARGET"
	last_move_has "$SOURCE" live-fuse '.outcome == "failed"'
}

blows_fuse() {
	start_new_agents
	start_subject live-fuse
	on "$TARGET" nft "table inet firewall { chain input { type filter hook input priority 0
		tcp dport $QEMU_PORTS reject with tcp reset; }; }"
	fail_a_move
	fail_a_move
	fail_a_move
	pass_packets "$TARGET" firewall

	reports "$SOURCE" '.fuse_blown and (.last_failure | test("live-fuse.*refused"))' status
	shows "$SOURCE" 'larsctl resume' status
	agent_log "$SOURCE" | grep -F '3 failed moves'
	carries_on "$SOURCE" live-fuse
}

has_tried() { reports "$SOURCE" "length == $1" moves; }

# The target's own guest can't move, so the fleet gains by just the move that has been failing.
waits_for_resume() {
	start_guest "$TARGET" anchor
	each_host stop_agent
	start_agents '[Agent]' Mode=act '[Policy]' MigrationCost=1s MinBusyHosts=1 '[VM anchor]' Mechanisms=none
	reports "$SOURCE" .fuse_blown status
	wait_until shows "$SOURCE" '3 moves in a row failed' why live-fuse --verbose
	has_tried 3

	larsctl "$SOURCE" resume
	carries_on "$TARGET" live-fuse
	last_move_has "$SOURCE" live-fuse '.reason == "consolidate"'
	reports "$SOURCE" '.fuse_blown | not' status
	remove_guest "$TARGET" live-fuse
	virsh_on "$TARGET" destroy anchor
	each_host configure_for_faults
}

# Nobody can tell whether the guest ran on at the source before that crashed.
leaves_in_doubt() {
	start_new_agents
	start_subject "$1"
	reach_copied "$1"
	strike_host "$SOURCE" "$1"
	release_all
	mend_host "$SOURCE"

	wait_until each_host is_unsettled
	shows "$TARGET" "larsctl resolve --host $TARGET $(open_move_id "$TARGET") keep" status
	agent_log "$TARGET" | grep -F 'may be stale'
	is_whole_and_paused "$1" user
	prints 0 count_beats "$TARGET" "$1"
	not has_qemu "$SOURCE" "$1"
}

keeps() {
	leaves_in_doubt live-kept
	resolve_on_target live-kept
	carries_on "$TARGET" live-kept
	is_whole_on "$TARGET" live-kept
	left_nothing_behind "$TARGET" live-kept
	remove_guest "$TARGET" live-kept
}

drops() {
	leaves_in_doubt live-dropped
	shows "$SOURCE" "larsctl resolve --host $TARGET $(open_move_id "$TARGET") drop" status --host "$TARGET"
	larsctl "$SOURCE" resolve --host "$TARGET" "$(open_move_id "$TARGET")" drop
	wait_until each_host has_no_open_move
	prints "$SOURCE" hosts_of live-dropped --all
	prints 0 count_beats "$TARGET" live-dropped
	virsh_on "$SOURCE" start live-dropped
	is_whole_on "$SOURCE" live-dropped
	left_nothing_behind "$SOURCE" live-dropped
	remove_guest "$SOURCE" live-dropped
}

redefines_from_peer() {
	local uuid
	start_persistent_guest "$SOURCE" orphan devices="<graphics type='vnc' passwd='sesame'/>"
	lab xml spare | virsh_on "$SOURCE" define /dev/stdin
	uuid=$(virsh_on "$SOURCE" domuuid orphan)
	wait_until reports "$TARGET" 'map({(.name): .running}) | add == {orphan: true, spare: false}' held "$SOURCE"

	strike_host "$SOURCE" orphan
	stop_agent "$TARGET"
	start_agent "$TARGET"
	prints '' virsh_on "$TARGET" list --all --name
	not on "$TARGET" grep -r sesame "$STATE_DIRECTORY"

	larsctl "$TARGET" held "$SOURCE" orphan | virsh_on "$TARGET" define /dev/stdin
	virsh_on "$TARGET" start "$uuid"
	beats_on "$TARGET" orphan
}

fault_lab_up 2
require "three failed moves in a row blow the fuse, and the agent says so" blows_fuse
require "the fuse outlasts a restart, and holds moves back until larsctl resume" waits_for_resume
require "a copy that may be stale stays paused, and runs on resolve keep" keeps
require "after resolve drop the VM is defined on the source alone" drops
check "a dead host's VMs are listed by its peer, without secrets, and can be defined there" redefines_from_peer
