#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Rules, costs, holds, requests for room and overload, on two hosts with room for three guests each.
# Takes about 70 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SETTINGS=(
	'[Policy]' Goal=maintenance MigrationCost=1s
	'[Rules]' Rest=1s
	'[Host]' VCPUs=3 Memory=16G
)
readonly SMALL=(memory=16 span=1 rate=10)
readonly ACT=('[Agent]' Mode=act)
readonly DECLARED='.basis == "declaration" and (.declared_end_usec / 1e6 | round | todate | endswith("T12:30:00Z"))'

reconfigure() { configure "$1" "${SETTINGS[@]}" "${@:2}" && larsctl "$1" reload; }
vm_is() { reports "$1" "any(.name == \"$2\" and .move_id == \"\" and ($3))" vms; }
costs() { query "$1" 'map("\(.name)=\(.amount_usec / 1e6)") | sort | join(" ")' cost "$2"; }
example() { on "$1" env PATH="$BUILD:$PATH" "$TOP/contrib/$2" "${@:3}"; }
as_nobody() { on host-a setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }

move() {
	larsctl "$1" move "$2" "$3"
	wait_until vm_is "$3" "$2" true
}

start_guests() {
	start_persistent_guest host-a db "${SMALL[@]}"
	start_persistent_guest host-a web "${SMALL[@]}"
	wait_until reports host-b 'length == 2' vms --all
	wait_until reports host-a '.peers[0].state == "empty"' status
}

checks_settings() {
	says 1 'Pinn= is not a key' larsctl host-a set db Priority=2 Pinn=yes
	says 1 'Priority=high' larsctl host-a set db Priority=high
	says 2 'is not a setting' larsctl host-a set db Pin
	says 1 'Did you mean "web"?' larsctl host-a set webb Pin=yes
	says 0 'M as minutes' larsctl host-a set db ShutdownTimeout=5M
	reports host-b 'any(.key == "ShutdownTimeout" and .value == "5M" and .own == "5M")' set db
	larsctl host-a set db ShutdownTimeout=
	larsctl host-a set db | grep -E '^ShutdownTimeout +5min +- '
	vm_is host-a db '.rules == []'

	larsctl host-a set db pin=YES 'Group=<a> & "b"'
	says 1 'It has Pin=yes' larsctl host-a move db host-b
	vm_is host-a db '.group == "<a> & \"b\""'
	larsctl host-a set db PIN= Group=
	not grep -q urn:larsd:settings < <(virsh_on host-a dumpxml --inactive db)
}

declares_a_life() {
	vm_is host-a db '.basis == "none" and .declared_end_usec == 0 and .remaining_p10_usec > 3600e6'
	says 0 'unknown (no history yet)' larsctl host-a vms
	says 1 'or permanent' larsctl host-a set db Lifetime=forever
	says 1 'has passed' larsctl host-a set db 'Ends=2020-01-01 18:00'
	says 2 'has no unit' larsctl host-a place 1 1G --lifetime 2
	larsctl host-a place 1 1G --lifetime 2h --dry-run

	larsctl host-a set db Lifetime=permanent
	says 0 'permanent' larsctl host-a why db

	# 18:00 in a zone that is 5:30 ahead of UTC, and isn't the agent's.
	on host-a env TZ=IST-5:30 "$BUILD/larsctl" set db ends=18:00
	vm_is host-a db "$DECLARED"
	says 0 "larsd won't end it" larsctl host-a why db
}

terms_travel() {
	larsctl host-a set db Priority=2
	larsctl host-a cost db billing 1h
	larsctl host-a cost db backup 30s --for 1d
	larsctl host-a cost db brief 1min --for 1s
	kill_agent host-a
	start_agent host-a
	wait_until prints 'backup=30 billing=3600' costs host-a db
	wait_until reports host-a '.state != "unknown" and .peers[0].state == "empty"' status

	move host-a db host-b
	vm_is host-b db '.charge_seconds == 3632 and .disturbances == 1 and .rules == [{key: "Priority", value: "2"}]'
	says 0 'Priority="2"' virsh_on host-b dumpxml --inactive db
	vm_is host-b db "$DECLARED"
	says 0 ',declared_end' larsctl host-b export
	larsctl host-b set db Ends= Lifetime=
	vm_is host-b db '.declared_end_usec == 0'
	says 0 'billing, 1h' larsctl host-a why db
	larsctl host-b cost db billing 0
	larsctl host-b cost db backup 0
	prints '' costs host-b db
}

examples_set_costs() {
	example host-b disturbance-cost 2 10
	prints '' costs host-b db
	move host-b db host-a
	example host-a disturbance-cost 2 10
	prints disturbances=600 costs host-a db
	prints '' costs host-a web

	touch --date '1 hour ago' "$LAB/shared/checkpoint"
	example host-a checkpoint-cost web "$LAB/shared/checkpoint"
	reports host-a '.[0].amount_usec / 1e6 | . >= 3600 and . < 3700' cost web
	touch "$LAB/shared/checkpoint"
	example host-a checkpoint-cost web "$LAB/shared/checkpoint"
	reports host-a '(map(.amount_usec) | add // 0) < 100e6' cost web
	larsctl host-a cost web checkpoint 0
}

holds() {
	says 1 'It is held by hold:larsctl-' larsctl host-a hold web -- "$BUILD/larsctl" move web host-b
	says 7 '' larsctl host-a hold web -- sh -c 'exit 7'
	says 127 "Can't run" larsctl host-a hold web -- no-such-program
	says 1 'No VM' larsctl host-a hold nothing -- touch "$LAB/shared/ran"
	not test -e "$LAB/shared/ran"
	reports host-a '. == []' cost web

	# The command sees its hold renewed, and then kills larsctl.
	# shellcheck disable=SC2016 # the inner shell expands these
	says 137 '' larsctl host-a hold --lease 3s web -- sh -c '
		expiry() { "$1" cost web --json | jq ".[0].expires_usec"; }
		first=$(expiry "$0")
		while [ "$(expiry "$0")" = "$first" ]; do sleep 0.2; done
		[ "$(expiry "$0")" != null ] && kill -KILL $PPID' "$BUILD/larsctl"
	wait_until reports host-a '. == []' cost web
}

pauses_all() {
	reports host-a '.hosts == ["host-a", "host-b"]' pause --all
	reports host-b .paused status
	says 1 'answers no question' on host-a busctl call org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1 \
		AskHost 'ssa{sv}' host-b Resume 1 Authorized b true
	larsctl host-b resume --host host-a
	reports host-a '.paused == false' status
	reports host-b .paused status
	larsctl host-a resume --all
	reports host-b '.paused == false' status
}

needs_authority() {
	install "$BUILD/larsctl" "$LAB/shared/larsctl"
	says 0 'Expected to end' as_nobody "$LAB/shared/larsctl" drain --dry-run
	says 1 'allow you org.larsd.Agent1.drain' as_nobody "$LAB/shared/larsctl" drain
	says 1 'allow you org.larsd.Agent1.set-cost' as_nobody "$LAB/shared/larsctl" cost web mine 1h
	says 1 'allow you org.larsd.Agent1.pause-host' as_nobody "$LAB/shared/larsctl" pause --all
}

# web is the cheaper, since db has a cost and a priority.
repairs() {
	larsctl host-a set db KeepApart=shop
	larsctl host-a set web KeepApart=shop
	says 0 'A rule is broken on host-a' larsctl host-a status
	wait_until reports host-a 'any(.reasons[]; .reason == "repair" and .outcome == "advised")' why web

	each_host reconfigure "${ACT[@]}"
	carries_on host-b web
	wait_until vm_is host-b web '.broken_rule == ""'
	reports host-a '.breaches == []' status
	says 1 shop larsctl host-b move web host-a
	larsctl host-a set db KeepApart=
	larsctl host-b set web KeepApart=
}

follows_labels() {
	reconfigure host-a Labels=ssd "${ACT[@]}"
	larsctl host-b set web Hosts=ssd
	carries_on host-a web
	wait_until vm_is host-a web true
	larsctl host-a set web Hosts=
}

# Of host-a's guests only the cheaper has to go, and host-b's may not.
makes_room_by_moving() {
	local job
	start_persistent_guest host-b batch "${SMALL[@]}" vcpus=2
	wait_until vm_is host-b batch true
	larsctl host-b set batch Pin=yes
	wait_until reports host-a '.peers[0].used_vcpus == 2' status

	reports host-b '.state == "quoted" and .host == "host-a" and .moves == 1' make-room 2 1G --dry-run
	job=$(query host-b 'select(.state == "held" and .host == "host-a") | .id' make-room 2 1G)
	carries_on host-b web
	reports host-a '.booked_vcpus == 2' status
	says 0 "job $job" larsctl host-b status
	larsctl host-b make-room --release "$job"
	wait_until reports host-a '.booked_vcpus == 0' status
}

lacks_a_spare() {
	reconfigure host-b '[Rules]' SpareHosts=1
	wait_until says 0 'SpareHosts=1 needs 3 vCPUs' larsctl host-b status
	reconfigure host-b
}

makes_room_by_suspending() {
	local job
	larsctl host-a set db Preemptible=yes
	larsctl host-a cost db disturbances 0
	says 1 'No host can make that room' larsctl host-a make-room 3 1G --priority 2
	job=$(query host-a 'select(.state == "held" and .suspensions == 1) | .id' make-room 3 1G --priority 3)
	prints db virsh_on host-a list --all --with-managed-save --name
	says 0 'db on host-a was suspended' larsctl host-a status

	larsctl host-a make-room --release "$job"
	carries_on host-a db
	wait_until reports host-a '.suspended == []' status
	virsh_on host-b destroy batch
}

# Two busy guests share one processor, so each waits for it half of the time.
relieves_overload() {
	local name cpu
	cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
	larsctl host-a set db Pin=yes
	for name in hot1 hot2; do
		start_guest host-a "$name" memory=16 span=1 rate=999999 \
			elements="<cputune><vcpupin vcpu='0' cpuset='$cpu'/></cputune>"
	done
	reconfigure host-b "${ACT[@]}"
	reconfigure host-a "${ACT[@]}" '[Overload]' After=1s Wait=5%
	wait_until reports host-a 'any(.reason == "relieve" and .outcome == "moved")' moves
	reconfigure host-a
	reports host-a 'any(.reason == "relieve" and (.explanation | test("wait for a CPU")))' decisions
	carries_on host-b "$(query host-a 'map(select(.reason == "relieve" and .outcome == "moved"))[0].vm_name' moves)"
}

lab_up 2
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "two guests run" start_guests
check "a VM's settings are checked, and act at once" checks_settings
check "a life is declared, and shows in the prediction" declares_a_life
require "costs outlast a crash, expire, and travel with the settings" terms_travel
require "the example controllers set their costs" examples_set_costs
check "a hold keeps a VM still for as long as larsctl lives" holds
check "one host pauses and resumes all" pauses_all
if ((EUID == 0)); then
	check "an ordinary user may plan a drain, and change nothing" needs_authority
else
	skip "another user needs root"
fi
require "a broken rule is reported, and repaired by the cheaper move" repairs
require "a VM moves to a host with its label" follows_labels
require "room is made by the cheapest move, held and released" makes_room_by_moving
check "a lack of spare hosts is reported" lacks_a_spare
require "a preemptible VM of lower rank is suspended for room, and resumed" makes_room_by_suspending
check "guests that wait for a CPU are parted" relieves_overload
