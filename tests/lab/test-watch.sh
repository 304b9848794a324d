#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# One agent with no peers keeps a true record of its host's VMs, whether it or libvirtd was running or not.
# Takes about 30 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly ODD_NAME="Zoë's \"db\" & co"
readonly STATE=/var/lib/larsd

now_usec() { date +%s%6N; }
lacks() { prints "$1" query host-a '[.lacks[].kind] | join(" ")' status; }
watches() { prints "$1" query host-a '[.[].name] | sort | join(",")' vms; }

# endings NAME ENDINGS: how each stored life of that guest ended.
endings() { prints "$2" query host-a "[.[] | select(.name == \"$1\") | .ending] | join(\" \")" export; }

# timed NAME COMMAND...: notes the times before and after.
timed() { now_usec >"$SCRATCH/$1" && "${@:2}" && now_usec >>"$SCRATCH/$1"; }

# dated NAME FIELD TIMED: the life's field lies within what was timed. /proc counts in hundredths of a second.
dated() {
	local span
	mapfile -t span <"$SCRATCH/$3"
	reports host-a "any(.name == \"$1\" and .age_known and .$2 >= ${span[0]} - 10000 and .$2 <= ${span[1]})" export
}

start_before_libvirtd() {
	timed old start_guest host-a old rate=1000
	kill_libvirtd host-a
	configure host-a
	start_agent host-a
	wait_until lacks 'libvirt peers'
	start_libvirtd host-a
	wait_until lacks peers
	watches old
}

follows_events() {
	start_persistent_guest host-a "$ODD_NAME" vcpus=2 memory=96
	wait_until reports host-a 'any(.vcpus == 2 and .memory_bytes == 96 * 1048576 and .persistent)' vms
	watches "$ODD_NAME,old"
	virsh_on host-a metadata "$ODD_NAME" urn:larsd:settings:1 --live --key larsd --set '<settings Group="db"/>'
	wait_until reports host-a 'any(.group == "db")' vms
}

notices_changes_without_libvirtd() {
	start_guest host-a doomed
	wait_until endings doomed none
	kill_libvirtd host-a
	wait_until lacks 'libvirt peers'
	watches "$ODD_NAME,doomed,old"
	kill_process host-a /run/libvirt/qemu/doomed.pid
	start_libvirtd host-a
	wait_until watches "$ODD_NAME,old"
	endings old none
}

replays_the_spool() {
	kill_agent host-a
	timed born start_guest host-a brief
	timed ended virsh_on host-a destroy brief
	timed new start_guest host-a new
	start_agent host-a
	wait_until watches "$ODD_NAME,new,old"
	endings brief exited
	dated brief born_usec born
	dated brief left_usec ended
	dated new born_usec new
}

has_stood_for() { (($(now_usec) > $1 + $2 * 1000000)); }

catches_up_after_a_stall() {
	local since
	signal_agent host-a STOP
	since=$(now_usec)
	timed born start_guest host-a unseen
	timed ended virsh_on host-a destroy unseen
	wait_until has_stood_for "$since" 4
	signal_agent host-a CONT
	wait_until endings unseen exited
	dated unseen born_usec born
	dated unseen left_usec ended
}

spool_is_empty() { prints '' on host-a ls -A "$STATE/spool"; }

learns_nothing_twice() {
	stop_agent host-a
	start_agent host-a
	wait_until spool_is_empty
	endings brief exited
	endings new none
	endings old none
	dated old born_usec old
}

measures_use() {
	wait_until reports host-a 'any(.name == "old" and .cpus > 0 and .resident_bytes > 16 * 1048576)' vms
	wait_until reports host-a 'any(.name == "old" and .disk_bytes_per_sec > 0)' vms
}

# The agent's first look at the statistics hangs on the frozen QEMU.
outlasts_hangs() {
	local qemu
	qemu=$(on host-a cat /run/libvirt/qemu/old.pid)
	on host-a kill -STOP "$qemu"
	stop_agent host-a
	start_agent host-a
	virsh_on host-a destroy new
	wait_until endings new exited

	signal_libvirtd host-a STOP
	larsctl host-a reload
	watches "$ODD_NAME,old"
	stop_agent host-a
	signal_libvirtd host-a CONT
	on host-a kill -CONT "$qemu"
	beats_on host-a old
}

lab_up 1
require "it starts before libvirtd, and says what it lacks" start_before_libvirtd
check "a guest that was running has its true age" dated old born_usec old
check "it follows starts and changes" follows_events
check "it notices what ended while libvirtd was down" notices_changes_without_libvirtd
check "it learns from the hook what came and went while it was dead" replays_the_spool
check "and likewise while it stood still" catches_up_after_a_stall
check "it measures a guest's use" measures_use
check "a restart loses no life and counts none twice" learns_nothing_twice
check "a frozen QEMU or libvirtd holds up neither its watch, its answers nor its end" outlasts_hangs
