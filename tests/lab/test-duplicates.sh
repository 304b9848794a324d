#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# One UUID on two hosts raises an alarm, and a migration or a silent host doesn't. The agents only advise, and
# their guards are off.
# Takes about 70 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SMALL=(memory=16 span=1 rate=10)
readonly SETTINGS=('[Agent]' MetricsFile=/run/larsd/larsd.prom '[Host]' VCPUs=16 Memory=16G)
# Longer than it takes to raise the alarm for a paused copy: its grace, a heartbeat and a second.
readonly QUIET_SECONDS=19

# alarms HOST VM HOSTS: that agent has one alarm for the VM, which names those hosts.
alarms() { reports "$1" "[.duplicates[] | select(.vm_name == \"$2\") | .hosts] == [\"$3\"]" status; }
is_calm() { reports "$1" "all(.duplicates[]; .vm_name != \"$2\")" status; }
never_alarmed() { not grep "^$2 is .* can corrupt its disks" "$LAB/$1/larsd.log"; }
has_logged() { grep -F -- "$2" "$LAB/$1/larsd.log"; }
counts() { on "$1" grep -x "larsd_duplicate_vms $2" /run/larsd/larsd.prom; }
knows() { reports "$1" "any(.name == \"$2\")" vms; }
holds() { reports "$1" "any(.name == \"$3\" and .running)" held "$2"; }
migrate() { virsh_on "$1" migrate --live --p2p --tls "$2" "qemu+tls://$3/system" "${@:4}"; }

# start_first_copy HOST VM: and keeps its XML for the second.
start_first_copy() {
	start_guest "$1" "$2" "${SMALL[@]}"
	virsh_on "$1" dumpxml --migratable "$2" >"$LAB/shared/$2.xml"
	wait_until knows "$1" "$2"
}

finds_a_copy_started_unseen() {
	start_first_copy host-a web
	stop_agent host-b
	virsh_on host-b create "$LAB/shared/web.xml"
	start_agent host-b
	wait_until each_host alarms web "host-a host-b"
}

shows_it_everywhere() {
	local uuid sentence="web is running on host-a and running on host-b."
	uuid=$(virsh_on host-a domuuid web)
	says 0 "$sentence" larsctl host-a status
	says 0 "virsh destroy $uuid" larsctl host-c status
	says 0 "duplicate web" larsctl host-c hosts
	reports host-c 'all(.duplicates | length == 1)' hosts
	says 1 "$sentence" larsctl host-c doctor
	says 0 "$sentence" on host-b busctl get-property org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1 Duplicates
	each_host has_logged "$sentence"
	wait_until each_host counts 1
}

moves_neither() {
	local host
	for host in host-a host-b; do
		says 1 "can corrupt its disks" larsctl "$host" move web host-c
		reports "$host" 'all(.targets[]; .refusal == "duplicate")' why web
	done
	larsctl host-a drain --dry-run --json >"$LAB/shared/plan" || true
	prints duplicate jq --raw-output '.steps[].refusal' "$LAB/shared/plan"
}

clears() {
	virsh_on host-b destroy web
	wait_until each_host is_calm web
	each_host has_logged "web no longer has two copies: only the one on host-a is left."
	wait_until each_host counts 0
	larsctl host-a move web host-c
}

# While the paused copy's grace passes, a migration that is held to a crawl has as long to raise a false alarm.
tells_a_paused_copy_from_an_arriving_one() {
	local migration
	start_first_copy host-a cold
	virsh_on host-a save cold "$LAB/shared/cold.image"
	virsh_on host-a restore "$LAB/shared/cold.image"
	start_guest host-a slow memory=32 span=16 rate=4000

	virsh_on host-a migrate-setspeed slow 1
	virsh_on host-a migrate-setmaxdowntime slow 1
	migrate host-a slow host-b &
	migration=$!
	wait_until prints "host-a host-b" hosts_of slow

	# A recent libvirt describes the copy only once it has arrived, and a starting agent must not wait for that.
	stop_agent host-b
	start_agent host-b
	wait_until reports host-b '.state != "unknown"' status
	virsh_on host-b restore --paused "$LAB/shared/cold.image"
	holds_for "$QUIET_SECONDS" each_host is_calm slow
	wait_until each_host alarms cold "host-a host-b"
	says 0 "cold is running on host-a and paused on host-b. Resuming" larsctl host-c status
	not grep 'cannot acquire state change lock' "$LAB/host-b/var/log/libvirt/libvirtd.log"

	prints "host-a host-b" hosts_of slow
	virsh_on host-a migrate-setspeed slow 1000
	virsh_on host-a migrate-setmaxdowntime slow 60000 || true # it may have ended already
	wait "$migration"
	wait_until holds host-c host-b slow
	virsh_on host-b destroy cold
	wait_until each_host is_calm cold
}

# The operator restarts the VM of a host that seems to have died, before its peers have given it up.
ignores_a_silent_host() {
	start_first_copy host-a db
	wait_until holds host-b host-a db
	cut_link host-a
	virsh_on host-b create "$LAB/shared/db.xml"
	wait_until reports host-b 'any(.peers[]; .name == "host-a" and (.up | not))' status
	each_host never_alarmed db
	mend_link host-a
	wait_until each_host alarms db "host-a host-b"
}

raised_no_false_alarm() {
	each_host never_alarmed slow
	prints 1 grep -c '^web is .* can corrupt its disks' "$LAB/host-c/larsd.log"
}

lab_up 3
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "a copy that was started while an agent was down raises the alarm on every host" finds_a_copy_started_unseen
check "it is in status, hosts, doctor, the bus, the log and the metrics" shows_it_everywhere
check "neither copy is moved, and why and the drain's plan give the reason" moves_neither
check "it clears when one copy is gone, and the other moves again" clears
check "a copy that stays paused raises it, and one that is arriving doesn't" tells_a_paused_copy_from_an_arriving_one
check "a host that is cut off raises none, until it is back with its copy" ignores_a_silent_host
check "neither larsd's move nor virsh's migration has raised one" raised_no_false_alarm
