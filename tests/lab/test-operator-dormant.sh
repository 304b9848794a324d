#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# An operator uses a VM that is saved or shut off, while "drain --dormant" moves it.
# Suite: handover
# Takes about 40 s.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

begin_drain() {
	wait_until reports "$SOURCE" 'length == 0' vms
	larsctl "$SOURCE" drain --dormant --no-wait
}

end_drain() {
	wait_until reports "$SOURCE" '.jobs[0].state == "done"' status
	wait_until each_host has_no_open_move
	larsctl "$SOURCE" undrain
}

start_loses_no_memory() {
	start_subject "$1"
	virsh_on "$SOURCE" managedsave "$1"
	hold qemu-start
	begin_drain
	await_gate qemu-start
	prints 'shut off' virsh_on "$SOURCE" domstate "$1"
	says 1 'is saved, and larsd is taking its memory to host-b' virsh_on "$SOURCE" start "$1"

	release_all
	end_drain
	virsh_on "$TARGET" start "$1"
	carries_on "$TARGET" "$1"
	remove_guest "$TARGET" "$1"
}

# stays_deleted GUEST HOLD WAIT...: the undefine comes once WAIT has seen the move held.
stays_deleted() {
	lab xml "$1" | virsh_on "$SOURCE" define /dev/stdin
	virsh_on "$SOURCE" autostart "$1"
	hold "$2"
	begin_drain
	"${@:3}"
	virsh_on "$SOURCE" undefine "$1" &
	timeout 2 tail --pid=$! --sleep-interval=0.1 -f /dev/null || true
	release_all
	wait $!

	wait_until prints '' hosts_of "$1" --all
	end_drain
	holds_for 2 prints '' hosts_of "$1" --all
}

fault_lab_up 2
require "the agents find each other" start_new_agents
require "a saved VM can't be started without its memory" start_loses_no_memory saved
require "a shut-off VM that is undefined as it migrates stays deleted" \
	stays_deleted migrating qemu-start await_gate qemu-start
check "and so does one that is undefined before that" \
	stays_deleted booked reports await_state "$TARGET" booked booked
