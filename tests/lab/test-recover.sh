#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# host-c dies, and "larsctl recover" restarts its VMs on the others. The power switch is fence_dummy's file.
# Suite: maintenance
# Takes about 90 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

# So host-a and host-b know host-c by different names. FenceCommand= gets the listed one.
LISTS_ADDRESSES='host-a'
readonly SMALL=(memory=16 span=1 rate=10)
readonly SECRET=5d1c9a3e-7b64-4f0a-9c2d-1e8f6a4b3c70 ODD="<o'dd & \"co\">"
readonly COMMON=('[Host]' VCPUs=16 Memory=16G '[Integration]' GuardDuplicates=strict)
readonly FENCE=('[Power]' "FenceCommand=$LAB/shared/fence-host $LAB/shared/fences")
readonly SWITCH=$LAB/shared/fences/host-c.power

has_logged() { grep -F -- "$2" "$LAB/$1/larsd.log"; }
is_down_on() { reports "$1" '.peers[] | select(.name == "host-c") | .up | not' status; }
nothing_started() { prints '' virsh_on host-a list --all --name && prints '' virsh_on host-b list --all --name; }
living_hosts_of() { HOSTS=(host-a host-b) && hosts_of "$@"; }
count_harms() { unharmed "$1" 1 | wc -l || true; }
starts_of() { cat "$LAB"/host-[ab]/var/log/libvirt/qemu/"$1.log" 2>/dev/null | grep -c ': starting up '; }

# set_fence LINE...
set_fence() { printf '%s\n' agent=fence_dummy "status_file=$SWITCH" "$@" >"$LAB/shared/fences/10.77.0.3"; }

encrypted_disk() {
	lab disk vault | sed "s|</disk>|<encryption format='luks'><secret type='passphrase' uuid='$SECRET'/></encryption>&|"
}

begin() {
	install -D "$TOP/contrib/fence-host" "$LAB/shared/fence-host"
	install -d "$LAB/shared/fences"
	printf on | install -m 666 /dev/stdin "$SWITCH"
	configure host-a "${COMMON[@]}" "${FENCE[@]}"
	configure host-b "${COMMON[@]}"
	configure host-c "${COMMON[@]}" '[VM web]' Priority=50 KeepApart=front '[VM db]' Priority=90 KeepApart=front
	each_host start_agent
	wait_until each_host sees_all_peers

	start_persistent_guest host-c web "${SMALL[@]}"
	start_persistent_guest host-c db "${SMALL[@]}" \
		devices="<graphics type='vnc' autoport='yes' listen='127.0.0.1' passwd='sesame'/>"
	larsctl host-c set web Group=shop
	virsh_on host-c autostart web
	start_guest host-c "$ODD" "${SMALL[@]}"
	lab xml spare "${SMALL[@]}" | virsh_on host-c define /dev/stdin

	on host-c truncate --size=1M /var/lib/libvirt/images/scratch.raw
	start_persistent_guest host-c scratch "${SMALL[@]}" disk=/var/lib/libvirt/images/scratch.raw
	virsh_on host-c secret-define /dev/stdin <<<"<secret private='yes'><uuid>$SECRET</uuid></secret>"
	printf open | virsh_on host-c secret-set-value "$SECRET" --file /dev/stdin --plain
	make_encrypted_image "$LAB/disks/vault.raw" open
	start_persistent_guest host-c vault "${SMALL[@]}" devices="$(encrypted_disk)"

	virsh_on host-c dumpxml --inactive web >"$SCRATCH/web.xml"
	wait_until knows_it_all host-a
	wait_until knows_it_all host-b
}

knows_it_all() {
	reports "$1" 'length == 6 and all(.described) and any(.name == "web" and .autostart)' held host-c
}

refuses_a_living_host() {
	says 1 "still reaches the agent of host-c" larsctl host-a recover host-c --powered-off
	says 1 "host-a is this host" larsctl host-a recover host-a
	says 1 "host-x is not a peer" larsctl host-a recover host-x
}

refuses_while_libvirt_answers() {
	stop_agent host-c
	wait_until is_down_on host-a
	wait_until is_down_on host-b
	# Only host-b reaches it, and the command runs on host-a.
	on host-a nft 'add table cut; add chain cut out { type filter hook output priority 0; }
		add rule cut out ip daddr 10.77.0.3 reject'
	says 1 "host-b still reaches the libvirt of host-c" larsctl host-a recover host-c --powered-off
	on host-a nft delete table cut
	nothing_started
	start_agent host-c
	wait_until each_host sees_all_peers
	wait_until knows_it_all host-a
	wait_until knows_it_all host-b
}

dies() {
	writes_on host-c web
	crash_host host-c
	wait_until is_down_on host-a
	wait_until is_down_on host-b
}

shows_the_plan() {
	says 1 "scratch can't be recovered." larsctl host-a recover host-c --dry-run
	larsctl host-a recover host-c --dry-run --json >"$SCRATCH/plan" || true
	[[ -s $SCRATCH/plan ]]
	jq --exit-status --arg odd "$ODD" '
		(.steps | map({(.vm_name): .}) | add) as $vm
		| .state == "planned" and .warnings == "" and [.steps[:2][].vm_name] == ["db", "web"]
		and $vm.db.target != $vm.web.target and $vm[$odd].fate == "start" and $vm.spare.fate == "dormant"
		and ($vm.scratch.detail | test("local file system of host-c")) and $vm.vault.refusal == "secret"' \
		"$SCRATCH/plan" || { cat "$SCRATCH/plan" && false; }
	prints on cat "$SWITCH"
	nothing_started
}

silence_is_not_enough() {
	says 1 "no FenceCommand=" larsctl host-b recover host-c
	set_fence type=fail
	says 1 "FenceCommand= has not confirmed that host-c is off" larsctl host-a recover host-c
	nothing_started
}

two_at_once_start_each_once() {
	local name
	set_fence
	larsctl host-a recover host-c >"$SCRATCH/first" 2>&1 &
	says 1 "2 of the VMs can't be recovered" larsctl host-b recover host-c --powered-off
	wait $! || grep "2 of the VMs can't be recovered" "$SCRATCH/first"
	for name in web db "$ODD"; do
		works_on "$(living_hosts_of "$name" --all)" "$name"
		prints 1 starts_of "$name"
	done
}

they_are_whole() {
	local home
	home=$(living_hosts_of web)
	virsh_on "$home" dumpxml --inactive web | diff "$SCRATCH/web.xml" -
	prints "$home" living_hosts_of web --autostart
	not prints "$home" living_hosts_of db
	prints '' living_hosts_of db --autostart
	prints '' living_hosts_of "$ODD" --persistent
	says 0 "passwd=" virsh_on "$(living_hosts_of db)" dumpxml --security-info db
	has_logged "$home" "web is recovered from"
}

goes_on_when_run_again() {
	virsh_on host-b secret-define /dev/stdin <<<"<secret private='yes'><uuid>$SECRET</uuid></secret>"
	printf open | virsh_on host-b secret-set-value "$SECRET" --file /dev/stdin --plain
	says 1 "vault runs on host-b" larsctl host-a recover host-c --dormant
	prints off cat "$SWITCH"
	prints 1 starts_of web
	prints 'shut off' virsh_on "$(living_hosts_of spare --all)" domstate spare
	says 0 "Recovery" larsctl host-a status
}

# host-c last had it running, which no longer counts.
a_recovered_vm_can_be_started_again() {
	wait_until reports host-a 'any(.name == "vault" and .recovered_on == "host-b")' held host-c
	virsh_on host-b destroy vault
	wait_until reports host-b 'any(.name == "vault" and .state == "shut-off")' vms --dormant
	says 0 "vault runs on host-b" larsctl host-a start vault
	says 1 "ran on host-c when that was last heard from" larsctl host-a start scratch
}

they_stay_single() {
	local name
	boot_host host-c
	wait_until prints scratch virsh_on host-c list --all --name
	for name in web db "$ODD"; do
		works_on "$(hosts_of "$name" --all)" "$name"
		says 1 "without a clean shutdown" unharmed "$name" 1
		prints 1 count_harms "$name"
	done
	wait_until reports host-a 'map(.event | select(startswith("recover"))) == ["recovered", "recovery-closed"]' history web
}

lab_up 3
hash fence_dummy 2>/dev/null || { skip "there is no fence_dummy; ./dev test installs fence-agents" && exit; }
require "host-c runs guests of several kinds" begin
check "a host whose agent answers is refused" refuses_a_living_host
check "so is one whose libvirt any peer reaches" refuses_while_libvirt_answers
require "host-c dies" dies
check "a dry run shows the plan, and names the VMs that can't be recovered" shows_the_plan
check "nothing starts without a fence that has worked" silence_is_not_enough
require "two recoveries at once start each VM once" two_at_once_start_each_once
check "definitions, autostart, rules and settings are whole" they_are_whole
check "run again, it fences the host and takes what was left" goes_on_when_run_again
check "a recovered VM that has stopped can be started while host-c is away" a_recovered_vm_can_be_started_again
check "the VMs stay single when host-c returns" they_stay_single
