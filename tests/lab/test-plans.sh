#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A drain's plan is true, a blocked drain goes on by itself, and moves can be taken back.
# Takes about 60 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SETTINGS=('[Agent]' MetricsFile=/run/larsd/larsd.prom '[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G
	'[Migration]' MaxFailures=1)
readonly SMALL=(memory=16 span=1 rate=10)
readonly CONFINED="devices=<interface type='network'><source network='default'/><rom enabled='no'/></interface>"

fates() { query host-a '[.steps[] | "\(.vm_name):\(.fate)"] | sort | join(" ")' "$@" || true; }
is_ready() { reports "$1" 'all(.peers[]; .up and .state != "unknown" and .state != "maintenance")' status; }
is_transferring() { reports host-a "any(.moves[]; .vm_name == \"$1\" and .state == \"transferring\" and .bytes > 0)" status; }
define_namesake() { lab xml "$2" "${SMALL[@]}" | sed '/<uuid>/d' | virsh_on "$1" define /dev/stdin; }

start_guests() {
	virsh_on host-a net-create /dev/stdin <<<"<network><name>default</name><bridge name='virbr9' stp='off'/></network>"
	start_guest host-a nat "${SMALL[@]}" "$CONFINED"
	start_guest host-a console "${SMALL[@]}" "devices=<graphics type='vnc' autoport='yes' listen='10.77.0.1'/>"
	start_persistent_guest host-a web "${SMALL[@]}"
	start_persistent_guest host-a twin "${SMALL[@]}"
	define_namesake host-b twin
	wait_until reports host-a '.vm_count == 4' status
	wait_until each_host is_ready
}

checks_both_hosts() {
	says 1 "nat can't move" larsctl host-a drain --dry-run
	prints 'console:blocked nat:blocked twin:move web:move' fates drain --dry-run
	prints 'console:fallback nat:fallback twin:move web:move' fates drain --dry-run --fallback
	reports host-a 'any(.steps[]; .vm_name == "twin" and .target == "host-c")' drain --dry-run --fallback
	reports host-a '.maintenance == false and .jobs == []' status
	reports host-a '. == []' moves
}

lists_who_can_move() {
	define_namesake host-c twin
	prints 'console:no nat:no twin:no web:yes' query host-b '[.[] | "\(.name):\(.movable)"] | sort | join(" ")' vms --all
	says 0 "twin can't move. host-" larsctl host-a vms
}

checks_shut_off_guests() {
	lab xml cold "${SMALL[@]}" "$CONFINED" | virsh_on host-a define /dev/stdin
	lab xml spare "${SMALL[@]}" | virsh_on host-a define /dev/stdin
	wait_until prints 'cold:blocked console:blocked nat:blocked spare:move twin:blocked web:move' fates drain --dry-run --dormant
	not test -e "$LAB/host-a/var/log/libvirt/qemu/spare.log"
	virsh_on host-a undefine cold
	virsh_on host-a undefine spare
}

goes_on_when_mended() {
	says 1 "console can't move" larsctl host-a drain
	reports host-a '.drain_blocked and (.fuse_blown | not) and .jobs[0].moves == 1' status
	says 0 'drain blocked' larsctl host-b hosts
	wait_until on host-a grep -qx 'larsd_drain_blocked 1' /run/larsd/larsd.prom
	larsctl host-a drain --dry-run >"$SCRATCH/plan" || true
	not grep -E 'Expected to end|should be gone' "$SCRATCH/plan"

	virsh_on host-a destroy nat
	virsh_on host-a destroy console
	virsh_on host-b undefine twin
	virsh_on host-c undefine twin
	wait_until reports host-a '.jobs[0].state == "done" and (.drain_blocked | not)' status
}

recalls_through_a_third_host() {
	local second
	second=$(hosts_of web)
	larsctl "$second" drain
	reports host-a '.back | sort == ["twin", "web"]' undrain --recall
	reports "$second" '.missing == []' undrain --recall
	carries_on host-a web
	carries_on host-a twin
	virsh_on host-a destroy web
	virsh_on host-a destroy twin
}

# At this bandwidth the guest would take a minute.
cancels_a_transfer() {
	configure host-a "${SETTINGS[@]}" MaxBandwidth=1M '[VM]' AutoConverge=yes
	larsctl host-a reload
	start_guest host-a large memory=96 span=64 fill=1 rate=10
	wait_until each_host is_ready
	says 1 'is not being moved' larsctl host-a cancel large
	larsctl host-a drain --no-wait
	wait_until is_transferring large
	says 0 'Cancelled the move of large' larsctl host-a cancel large
	wait_until reports host-a '.drain_blocked and .moves == [] and (.fuse_blown | not)' status
	carries_on host-a large
}

recalls_a_transfer() {
	larsctl host-a drain --no-wait
	wait_until is_transferring large
	larsctl host-a undrain --recall
	reports host-a '.moves == []' status
	carries_on host-a large
}

lab_up 3
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "four guests run" start_guests
check "a dry run makes the checks of both hosts, and changes nothing" checks_both_hosts
check "the list of VMs says which can move" lists_who_can_move
check "a dry run checks shut-off VMs without starting them" checks_shut_off_guests
require "a blocked drain says so, blows no fuse, and goes on when its causes are gone" goes_on_when_mended
require "VMs that were drained on are recalled to their first host" recalls_through_a_third_host
require "a transfer is cancelled, and the drain leaves the VM alone" cancels_a_transfer
check "a recall during a transfer keeps the VM" recalls_a_transfer
