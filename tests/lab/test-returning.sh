#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# host-a dies and boots again, with libvirtd before its agent. Its guests start there only if they are still its own.
# Suite: maintenance
# Takes about 90 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

# Each host then has two names, and finds itself in Hosts= under the other.
LISTS_ADDRESSES='host-a host-b'
readonly SMALL=(memory=16 span=1 rate=10)
readonly SETTINGS=('[Agent]' Mode=act '[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G '[Integration]')
readonly CLEARED=/run/larsd-guard/cleared

is() { prints "$3" virsh_on "$1" domstate "$2"; }
has_logged() { grep -F -- "$2" "$LAB/$1/larsd.log"; }
remark_on() { query host-a "first(.recovered_elsewhere[] | select(.vm_name == \"$1\") | .detail)" status; }
is_put_aside() { [[ $(remark_on "$1") == *'put aside in'* ]] && not virsh_on host-a domstate "$1"; }
guard_check() { { larsctl host-a doctor --json || true; } | jq --raw-output '.findings[] | select(.check == "guard") | .result'; }
boot_libvirt() { mend_link host-a && start_libvirtd host-a; }

# start_own VM [KEY=VALUE...]: on host-a, with autostart.
start_own() {
	start_persistent_guest host-a "$1" "${SMALL[@]}" "${@:2}"
	virsh_on host-a autostart "$1"
}

recover() {
	wait_until reports host-b '.peers[0].up | not' status
	larsctl host-b recover host-a --powered-off "$@"
}

doctor_advises_strict() {
	prints warning guard_check
	each_host configure "${SETTINGS[@]}" GuardDuplicates=strict
	each_host larsctl reload
	prints ok guard_check
	wait_until on host-a test -e /var/lib/larsd/strict
}

holds_without_an_agent() {
	on host-a truncate -s 1M /var/lib/libvirt/local.raw
	start_own web devices="<graphics type='vnc' passwd='sesame'/>"
	start_own local disk=/var/lib/libvirt/local.raw
	start_persistent_guest host-a saved "${SMALL[@]}"
	virsh_on host-a managedsave saved
	crash_host host-a
	stop_agent host-b
	boot_libvirt
	wait_until is host-a local running
	says 1 "touch $CLEARED" virsh_on host-a start saved
	is host-a web 'shut off'
	virsh_on host-a destroy local
	virsh_on host-a undefine local
}

holds_without_a_peer() {
	start_agent host-a
	wait_until reports host-a 'any(.lacks[]; .kind == "clearance" and (.message | contains("host-b")))' status
	says 1 'has yet to hear from its peers' virsh_on host-a start web
}

starts_its_own() {
	start_agent host-b
	wait_until is host-a web running
	carries_on host-a saved
	has_logged host-a "web is still this host's, and is started."
	wait_until reports host-a '.lacks == []' status
}

the_operator_clears_it() {
	virsh_on host-a managedsave saved
	crash_host host-a
	stop_agent host-b
	boot_host host-a
	wait_until reports host-a '.state != "unknown"' status
	is host-a web 'shut off'
	on host-a touch "$CLEARED"
	wait_until is host-a web running
	start_agent host-b
	wait_until each_host sees_all_peers
}

recovered_guests_stay_single() {
	wait_until reports host-b 'map(select(.described) | {(.name): .running}) | add == {web: true, saved: false}' held host-a
	crash_host host-a
	recover --dormant
	boot_libvirt
	says 1 'larsd refuses the start' virsh_on host-a start web
	start_agent host-a
	wait_until is_put_aside web
	wait_until is_put_aside saved
	says 0 'saved memory no longer fits' remark_on saved
	on host-a test ! -e /var/lib/libvirt/qemu/save/saved.save
	runs_only_on host-b web
	works_on host-b web
	says 0 'web was recovered on host-b' larsctl host-a status
}

keeps_the_definition_and_blocks_no_move() {
	local remark file
	remark=$(remark_on web)
	file=$(grep -o '/var/lib/larsd/definitions/.*\.xml' <<<"$remark")
	on host-a grep -E "passwd=.sesame" "$file"
	virsh_on host-a define "$file"
	virsh_on host-a undefine web
	larsctl host-b move web host-a
	runs_only_on host-a web
	works_on host-a web
}

a_false_word_raises_the_alarm() {
	wait_until reports host-b 'any(.name == "web" and .running and .described)' held host-a
	cut_link host-a
	recover
	mend_link host-a
	wait_until each_host reports 'any(.duplicates[]; .vm_name == "web")' status
	wait_until has_logged host-a 'web was recovered on 10.77.0.2, and is active here too'
	is host-a web running
	virsh_on host-a destroy web
	wait_until not virsh_on host-a domstate web
	wait_until each_host reports '.duplicates == []' status
}

lab_up 2
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "doctor advises the strict guard, and a reload turns it on" doctor_advises_strict
require "at a boot without larsd, only a guest with a local disk starts" holds_without_an_agent
require "nor do the others start while no peer answers" holds_without_a_peer
require "once one does, larsd starts them, and a saved one keeps its memory" starts_its_own
require "without a peer, the operator can clear the host" the_operator_clears_it
require "recovered guests don't start, and their definitions are put aside" recovered_guests_stay_single
require "such a definition is whole, and the guest can move back" keeps_the_definition_and_blocks_no_move
check "after a false --powered-off the alarm sounds, and the old copy is put aside once destroyed" a_false_word_raises_the_alarm
