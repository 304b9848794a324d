#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Drains, on three hosts. Three guests live through all of it, and through a restart of every host.
# Takes about 80 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SETTINGS=('[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G)
readonly GUESTS=(web1 web2 web3)
readonly SMALL=(memory=16 span=1 rate=10)

has_vms() { reports "$1" "map(select(.move_id == \"\") | .name) | sort | join(\" \") == \"${*:2}\"" vms; }
drain_is() { reports "$1" ".jobs[0].state == \"$2\"" status; }
is_ready() { reports "$1" '.state != "unknown" and all(.peers[]; .up and .state != "unknown" and .state != "maintenance")' status; }

reconfigure() { configure "$1" "${SETTINGS[@]}" "${@:2}" && larsctl "$1" reload; }
end_guest() { virsh_on "$(hosts_of "$1")" destroy "$1"; }

bring_back() {
	larsctl host-a undrain --recall
	wait_until has_vms host-a "${GUESTS[@]}"
	wait_until each_host is_ready
}

start_guests() {
	local name
	for name in "${GUESTS[@]}"; do start_persistent_guest host-a "$name" "${SMALL[@]}"; done
	wait_until has_vms host-a "${GUESTS[@]}"
	wait_until each_host is_ready
}

previews() {
	reports host-a '[.steps[] | select(.fate == "move" and (.target | test("^host-[bc]$")))] | length == 3' drain --dry-run
	says 0 'Expected to end at' larsctl host-a drain --dry-run --by 1h
	reports host-a '.deadline_usec - .started_usec == 4 * 3600e6' drain --dry-run --by 4h
	# A time of day that has passed is tomorrow's.
	reports host-a '(.deadline_usec - .started_usec) / 3600e6 | . > 22 and . < 25' drain --dry-run --by "$(date -d '-1 min' +%R)"
	says 2 'has passed' larsctl host-a drain --by '2001-01-01 06:00'
	says 2 'is not a time' larsctl host-a drain --by 25:00
	says 1 'never been drained' larsctl host-a drain --cancel
	reports host-a '.maintenance == false and .jobs == []' status
}

cancels() {
	larsctl host-a drain --by 2h --no-wait
	says 0 'web1 moves to host-' larsctl host-a why web1
	says 0 'Drain: running, with 0 moved and 3 left' larsctl host-a status
	says 2 'goes with none of' larsctl host-a drain --cancel --by 1h
	reports host-a '.state == "cancelled" and .moves == 0' drain --cancel
	reports host-a '.maintenance == false and .vm_count == 3' status
}

# The agent is killed as soon as it has answered, and larsctl waits the restart out.
meets_deadline() {
	local waiting
	start_guest host-a job "${SMALL[@]}"
	wait_until has_vms host-a job "${GUESTS[@]}"
	larsctl host-a drain --by 2h --no-wait
	kill_agent host-a
	start_agent host-a
	drain_is host-a running
	wait_until is_ready host-a

	end_guest job
	wait_until has_vms host-a "${GUESTS[@]}"
	larsctl host-a drain --by 30s --json >"$SCRATCH/drain" &
	waiting=$!
	wait_until reports host-a '.jobs[0] | .deadline_usec - .started_usec == 30e6' status
	kill_agent host-a
	start_agent host-a
	wait "$waiting"
	prints 'done job:ended web1:moved web2:moved web3:moved' jq -r \
		'[.state] + (.steps | map("\(.vm_name):\(.fate)") | sort) | join(" ")' "$SCRATCH/drain"
	bring_back
}

names_what_blocks() {
	start_guest host-a tied "${SMALL[@]}" \
		devices="<shmem name='ring'><model type='ivshmem-plain'/><size unit='M'>1</size></shmem>"
	larsctl host-a set web1 Pin=yes
	wait_until has_vms host-a tied "${GUESTS[@]}"
	on host-a setsid --fork timeout "$PATIENCE" busctl monitor --match member=JobEnded </dev/null &>"$LAB/shared/signals"
	wait_until grep -q Monitoring "$LAB/shared/signals"

	says 1 "the shared memory ring" larsctl host-a drain
	has_vms host-a tied web1
	says 0 "web1 can't move. It has Pin=yes." larsctl host-a status
	says 0 'Blocks the drain of host-a' larsctl host-b why web1
	wait_until grep -q '"blocked"' "$LAB/shared/signals"

	end_guest tied
	larsctl host-a set web1 Pin=
	wait_until grep -q '"done"' "$LAB/shared/signals"
	bring_back
}

fill_cpus() {
	start_guest host-b crunch "${SMALL[@]}"
	reconfigure host-b VCPUs=1
	wait_until reports host-a 'any(.peers[]; .name == "host-b" and .vcpus == 1 and .used_vcpus == 1)' status
}

pin_guests() {
	local name
	for name in "${GUESTS[@]}"; do larsctl host-a set "$name" "Pin=$1"; done
}

# At this bandwidth the large guest would take two minutes. It keeps it when the cap is lifted.
lets_small_guests_pass() {
	reconfigure host-a '[Migration]' MaxBandwidth=1M
	head -c 120M /dev/urandom >"$LAB/shared/ballast"
	lab xml large memory=160 | sed "s|<kernel>|<initrd>$LAB/shared/ballast</initrd>&|" | virsh_on host-a create /dev/stdin
	wait_until has_vms host-a large "${GUESTS[@]}"
	larsctl host-a set large AutoConverge=yes # or its boot could count as too high a dirty rate
	pin_guests yes
	larsctl host-a drain --no-wait
	wait_until reports host-a 'any(.moves[]; .vm_name == "large" and .state == "transferring")' status
	reconfigure host-a
	pin_guests ''
	wait_until reports host-a '.jobs[0].steps | map(.fate) == ["moved", "moved", "moved", "moving"]' status

	virsh_on host-a migrate-setspeed large 1000
	wait_until drain_is host-a 'done'
	reports host-a '.jobs[0].steps | all(.target == "host-c")' status
	carries_on host-c large
	end_guest large
	end_guest crunch
	reconfigure host-b
	bring_back
}

state_of() { virsh_on "$(hosts_of "$1" --all)" dominfo "$1" | sed -nE 's/^(State|Autostart|Managed save): +//p' | paste -sd,; }
has_left() { [[ $(hosts_of "$1" --all) == host-[ac] ]]; }

allow_saving() {
	install -d -m 700 "$LAB/shared/images"
	printf '%s\n' '[Migration]' "SaveDirectory=$LAB/shared/images" | on "$1" tee -a "$CONFIGURATION" >/dev/null &&
		larsctl "$1" reload
}

moves_dormant_guests() {
	lab xml cold "${SMALL[@]}" | virsh_on host-b define /dev/stdin
	virsh_on host-b autostart cold
	start_persistent_guest host-b saved "${SMALL[@]}"
	virsh_on host-b managedsave saved
	# The one that would start with the host keeps its room.
	wait_until reports host-b '.vcpus == 15' status

	reports host-b '.steps | map("\(.vm_name):\(.fate)") | sort == ["cold:dormant", "saved:dormant"]' drain
	larsctl host-b set saved Pin=yes
	says 1 "saved can't move. It has Pin=yes." larsctl host-b drain --dormant --dry-run
	larsctl host-b set saved Pin=
	says 1 "saved can't move. A saved VM moves only if" larsctl host-b drain --dormant --dry-run
	each_host allow_saving
	says 1 "cold can't move. It is held by" larsctl host-b hold cold -- "$BUILD/larsctl" drain --dormant --dry-run
	larsctl host-b drain --dormant
	has_left cold
	has_left saved
	wait_until prints 'shut off,enable,no' state_of cold
	prints 'shut off,disable,yes' state_of saved
	larsctl host-b undrain
	not grep -sq '^T' "$LAB"/host-?/var/log/libvirt/console/cold.log

	virsh_on "$(hosts_of saved --all)" start saved
	carries_on "$(hosts_of saved)" saved
	end_guest saved
}

# While no peer answers its offer, the guest waits paused. It is then used behind the agent's back.
spares_a_guest_that_has_run() {
	lab xml used "${SMALL[@]}" | virsh_on host-b define /dev/stdin
	wait_until reports host-b 'any(.steps[]; .vm_name == "used")' drain --dry-run
	signal_agent host-a STOP
	signal_agent host-c STOP
	larsctl host-b drain --dormant --no-wait
	wait_until reports host-b 'any(.moves[]; .vm_name == "used" and .state == "offered")' status
	kill_agent host-b
	prints paused virsh_on host-b domstate used
	virsh_on host-b resume used
	beats_on host-b used
	virsh_on host-b suspend used

	start_agent host-b
	larsctl host-b undrain
	wait_until grep -q 'used: The VM has run' "$LAB/host-b/larsd.log"
	signal_agent host-a CONT
	signal_agent host-c CONT
	virsh_on host-b resume used
	carries_on host-b used
	end_guest used
}

# What a reboot does to larsd: its agent and libvirtd end without notice, and start again.
restart_host() {
	prints '' virsh_on "$1" list --name
	kill_agent "$1"
	kill_libvirtd "$1"
	start_libvirtd "$1"
	start_agent "$1"
}

patch_host() {
	wait_until each_host is_ready
	says 0 'Drained in' larsctl "$1" drain
	restart_host "$1"
	wait_until reports "$1" '.state == "maintenance" and all(.peers[]; .up)' status
	larsctl "$1" undrain
}

rolls_through_all_hosts() {
	local name
	each_host patch_host
	for name in "${GUESTS[@]}"; do carries_on "$(hosts_of "$name")" "$name"; done
}

lab_up 3
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "three guests run" start_guests
check "a dry run shows the plan and changes nothing" previews
check "a drain that is cancelled leaves the VMs where they are" cancels
require "a drain by a deadline lets a VM end, outlasts a restart, and is undone by a recall" meets_deadline
require "a drain names the device and the rule that block it, and goes on when they are gone" names_what_blocks
require "one host has memory to spare, and no CPU" fill_cpus
require "a drain uses the other, and a slow move holds up no small one" lets_small_guests_pass
check "shut-off and saved VMs move on request, and arrive as they were" moves_dormant_guests
require "one that has run meanwhile is not stopped again" spares_a_guest_that_has_run
check "every host is drained and restarted in turn, and no guest is harmed" rolls_through_all_hosts
