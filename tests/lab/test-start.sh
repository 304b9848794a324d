#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# "larsctl vms --dormant" lists the VMs of host-a that don't run, and "larsctl start" on host-b starts them.
# Suite: maintenance
# Takes about 90 s.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

# is_listed HOST GUEST STATE
is_listed() {
	reports "$TARGET" "map(select(.name == \"$2\") | [.host, .state]) == [[\"$1\", \"$3\"]]" vms --all --dormant
}

# define_guest GUEST [KEY=VALUE...]: with autostart.
define_guest() {
	lab xml "$1" rate=1000 span=4 memory=16 "${@:2}" | virsh_on "$SOURCE" define /dev/stdin
	virsh_on "$SOURCE" autostart "$1"
	wait_until is_listed "$SOURCE" "$1" shut-off
}

save_guest() {
	start_subject "$1" memory=16
	virsh_on "$SOURCE" managedsave "$1"
	wait_until is_listed "$SOURCE" "$1" saved
}

# ends_on HOST GUEST: it runs there, has booted once, is defined nowhere else, and is then removed.
ends_on() {
	carries_on "$1" "$2"
	wait_until each_host has_no_open_move
	prints "$1" hosts_of "$2" --all
	is_whole_on "$1" "$2"
	remove_guest "$1" "$2"
}

lists_dormant_vms_only_when_asked() {
	define_guest off
	save_guest saved
	start_subject running
	reports "$TARGET" 'map([.name, has("state")]) == [["running", false]]' vms --all
	reports "$TARGET" '. == []' vms --dormant
	wait_until reports "$SOURCE" 'map([.name, .state, .autostart]) ==
		[["running", "running", null], ["off", "shut-off", true], ["saved", "saved", true]]' vms --dormant
	larsctl "$TARGET" vms --all --dormant | grep -E '^saved +host-a +saved +1 +16M +yes'
	not grep saved <(larsctl "$TARGET" vms --all)
}

starts_beside_the_running_vm() {
	prints 'off would start on host-a.' larsctl "$TARGET" start off --dry-run
	prints 'shut off' virsh_on "$SOURCE" domstate off
	prints 'off runs on host-a.' larsctl "$TARGET" start off
	says 0 'It was running already.' larsctl "$TARGET" start off
	says 1 '"larsctl move" moves it' larsctl "$TARGET" start off "$TARGET"
	remove_guest "$SOURCE" running
	ends_on "$SOURCE" off
	prints 'saved runs on host-a.' larsctl "$TARGET" start saved
	ends_on "$SOURCE" saved
}

leaves_a_host_in_maintenance() {
	define_guest cold
	save_guest warm
	larsctl "$SOURCE" drain
	reports "$TARGET" '[.state, .host, .moves] == ["done", "host-b", 1]' start cold
	prints 0 count_beats "$SOURCE" cold
	ends_on "$TARGET" cold
	says 0 'warm runs on host-b.' larsctl "$TARGET" start warm
	ends_on "$TARGET" warm
	larsctl "$SOURCE" undrain
}

takes_a_local_disk_along_only_if_allowed() {
	local disk guest
	for guest in fixed return-copied; do
		disk=$(local_disk_of "$guest")
		on "$SOURCE" qemu-img create -q -f qcow2 "$disk" 8M
		define_guest "$guest" disk="$disk"
	done
	says 1 CopyDisks= larsctl "$TARGET" start fixed "$TARGET"
	not test -e "$LAB/$SOURCE/var/log/libvirt/qemu/fixed.log"
	virsh_on "$SOURCE" undefine fixed
	larsctl "$TARGET" start return-copied "$TARGET"
	ends_on "$TARGET" return-copied
}

names_what_is_wrong() {
	says 1 'No VM "nobody" is shut off or saved' larsctl "$TARGET" start nobody
	define_guest broken disk=none devices="<interface type='bridge'><source bridge='absent0'/></interface>"
	says 1 'nowhere is not a peer' larsctl "$TARGET" start broken nowhere
	says 1 'There is no host "nowhere"' larsctl "$TARGET" start broken --host nowhere
	says 1 absent0 larsctl "$TARGET" start broken
	virsh_on "$SOURCE" undefine broken
}

never_starts_a_second_definition() {
	define_guest twice
	virsh_on "$SOURCE" dumpxml twice | virsh_on "$TARGET" define /dev/stdin
	wait_until says 1 'Say with --host' larsctl "$TARGET" start twice --dry-run
	larsctl "$TARGET" start twice --host "$SOURCE" "$SOURCE"
	says 0 'twice runs on host-a. It was running already.' larsctl "$TARGET" start twice --host "$TARGET"

	wait_until reports "$TARGET" 'any(.name == "twice" and .running)' held "$SOURCE"
	kill_agent "$SOURCE"
	says 1 'when that was last heard from, and may still' larsctl "$TARGET" start twice
	start_agent "$SOURCE"
	wait_until each_host sees_all_peers
	virsh_on "$TARGET" undefine twice
	ends_on "$SOURCE" twice
}

# For the stages of faults.sh. The command's output goes to $SCRATCH/start, followed by its status.
begin_move() {
	rm -f "$SCRATCH/start"
	{ larsctl "$TARGET" start "$1" "$TARGET" && echo 'status 0' || echo "status $?"; } >"$SCRATCH/start" 2>&1 &
}
command_ends() { wait_until grep ^status "$SCRATCH/start" && cat "$SCRATCH/start"; }

virsh_start_makes_no_second_copy() {
	define_guest live-raced
	reach_starting live-raced
	says 1 'already active' virsh_on "$SOURCE" start live-raced
	release_all
	command_ends | grep 'status 0'
	ends_on "$TARGET" live-raced

	save_guest suspend-raced
	reach_starting suspend-raced
	says 1 'is saved, and larsd is taking its memory' virsh_on "$SOURCE" start suspend-raced
	release_all
	command_ends | grep 'status 0'
	ends_on "$TARGET" suspend-raced
}

# survives GUEST STAGE FAULT HOST: once things have settled, the same command gets the guest running.
survives() {
	if is_live "$1"; then define_guest "$1" fill=1; else save_guest "$1"; fi
	"reach_$2" "$1"
	"strike_$3" "$4" "$1"
	release_all
	"mend_$3" "$4" "$1"
	command_ends
	wait_until each_host sees_all_peers
	wait_until each_host has_no_open_move
	wait_until larsctl "$TARGET" start "$1" "$TARGET"
	ends_on "$TARGET" "$1"
}

fault_lab_up 2
require "the agents find each other" start_new_agents
require "shut-off and saved VMs are listed, but only when asked for" lists_dormant_vms_only_when_asked
require "they start where they are, if that host is the best" starts_beside_the_running_vm
require "they leave a host in maintenance, with autostart and saved memory" leaves_a_host_in_maintenance
check "a local disk is copied only with CopyDisks=yes" takes_a_local_disk_along_only_if_allowed
check "a start that can't work names the cause" names_what_is_wrong
require "a VM that is defined twice runs once, even while its host is silent" never_starts_a_second_definition
require "virsh start at the same moment makes no second copy" virsh_start_makes_no_second_copy
require "the source's agent dies during the transfer" survives live-1 starting agent "$SOURCE"
require "the target's QEMU dies as it loads the saved memory" survives suspend-2 starting qemu "$TARGET"
check "the source's agent dies as it hands the saved memory over" survives suspend-3 committed agent "$SOURCE"
