#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# "larsctl roll" on three hosts that go down and boot again: its plan, its failures, and going on after them.
# Suite: maintenance
# Takes about 120 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/roll.sh
. "$LAB_SOURCE/roll.sh"

prepare() {
	start_agents '[Agent]' Mode=advise
	start_persistent_guest host-a web
	start_guest host-b db
	start_persistent_guest host-b mail
	virsh_on host-b autostart mail
	start_guest host-c dns
	wait_until each_host knows_guests
}

all_at_home() {
	carries_on host-a web
	carries_on host-b db
	carries_on host-b mail
	carries_on host-c dns
	each_host in_service
}

refuses_mistakes() {
	says 2 'roll takes' larsctl host-a roll
	says 2 '--cancel goes with' larsctl host-a roll --cancel -- true
	says 1 'No roll is unfinished' larsctl host-a roll --cancel
	says 1 'no host "host-x"' larsctl host-a roll host-x -- true %h
	says 1 'has no %h' larsctl host-a roll -- true
	says 1 'without a shell' larsctl host-a roll -- 'true && true' %h
	says 1 "$SCRATCH/patch-host-a: there is no such" larsctl host-a roll --dry-run -- "$SCRATCH/patch-%h"
	says 1 'not an executable file' larsctl host-a roll -- /etc/passwd %h
}

shows_its_plan() {
	prints '["host-c","host-b","host-a"] 8' \
		jq --raw-output '"\(.steps | map(.host)) \(.migrations)"' \
		<(larsctl host-a roll --dry-run --json -- "$REBOOT" %h)
	says 0 '8 migrations. Expected to end at' larsctl host-a roll --dry-run -- "$REBOOT" %h
	reports host-a '.roll == null' status
}

begins_nothing_while_blocked() {
	larsctl host-b set db Pin=yes
	says 1 "host-b: db can't move" larsctl host-a roll --dry-run -- "$REBOOT" %h
	says 1 'Nothing was changed' larsctl host-a roll -- "$REBOOT" %h
	says 0 '(put away)' larsctl host-a roll --dry-run --fallback save -- "$REBOOT" %h
	larsctl host-b set db Pin=
	each_host in_service
}

stops_at_a_failure() {
	# shellcheck disable=SC2016
	says 1 'host-c: Its command exited with 7' larsctl host-a roll -- sh -c 'exit 7' '%h; $(id)'
	says 0 'host-c: Its command exited with 7' larsctl host-b status
	reports host-c '.maintenance and (.roll.turns | map(.stage)) == ["waiting", "waiting", "draining"]' status
	prints 1 grep -c 'record of a roll\|SetRoll' "$LAB/host-b/larsd.log"
	says 0 'with its command to be run again: host-c' larsctl host-b status
	says 0 'host-c: Its command will run again' larsctl host-b roll --continue --dry-run -- true %h
	says 0 'host-c is left out of the roll, and stays in' larsctl host-b roll --continue --dry-run host-a -- true %h
	says 1 'another command is unfinished' larsctl host-b roll -- "$REBOOT" %h
	says 1 "hasn't rebooted" larsctl host-b roll --continue --settle 1s -- sh -c 'exit 255' %h
}

goes_on_through_its_own_reboot() {
	roll host-a --continue -- "$REBOOT" %h
	prints 'host-c host-b host-a' take_reboots
	says 0 'stopped, with 2 of 3 hosts done' larsctl host-a status

	roll host-a -- "$REBOOT" %h
	roll_said 'It exited with 0'
	prints '' take_reboots
	all_at_home
	prints mail virsh_on host-b list --autostart --name
	reports host-b '.roll.state == "done"' status
}

# The command ends when the test lets it.
# shellcheck disable=SC2016
has_one_runner() {
	local pid command=(sh -c 'touch "$0.$1"; until [ -e "$0" ]; do sleep 0.2; done' "$SCRATCH/gate" %h)
	larsctl host-a roll --no-return --parallel 2 --settle 1s host-b host-c -- "${command[@]}" &
	pid=$!
	wait_until test -e "$SCRATCH/gate.host-b" -a -e "$SCRATCH/gate.host-c"
	says 0 'running, with 0 of 2' larsctl host-c status
	says 1 'is running, on host-a' larsctl host-b roll -- "${command[@]}"
	touch "$SCRATCH/gate"
	wait "$pid"
	for guest in web db mail dns; do carries_on host-a "$guest"; done
	each_host in_service
}

# Whether a paused VM can come home depends on QEMU's version.
# shellcheck disable=SC2016
names_the_vms_that_stay_away() {
	local pid command=(sh -c 'touch "$0.$1"; until [ -e "$0" ]; do sleep 0.2; done' "$SCRATCH/away" %h)
	larsctl host-a move db host-c
	larsctl host-a move mail host-c
	virsh_on host-c suspend db
	larsctl host-a roll --settle 1s host-c -- "${command[@]}" >"$ROLL_OUTPUT" &
	pid=$!
	wait_until test -e "$SCRATCH/away.host-c"
	virsh_on "$(hosts_of mail)" destroy mail
	wait_until reports host-a 'all(.name != "mail")' vms --all
	touch "$SCRATCH/away"
	wait "$pid"
	cat "$ROLL_OUTPUT"
	roll_said 'mail stays away. It is on host-'
	runs_only_on host-c db || roll_said 'paused since it arrived'
	virsh_on "$(hosts_of db)" resume db
}

# shellcheck disable=SC2016
starts_no_second_copy() {
	local command=(sh -c 'exec >>"$0.log" 2>&1; echo "$1"; until [ -e "$0" ]; do sleep 0.2; done' "$SCRATCH/slow" %h)
	says 1 'is left running' larsctl host-a roll host-b --timeout 2s -- "${command[@]}"
	says 1 "hasn't ended after another 1s" larsctl host-a roll --timeout 1s --settle 1s -- "${command[@]}"
	prints host-b cat "$SCRATCH/slow.log"
	says 0 'Warning: host-b: Its command may still be running' larsctl host-c roll --dry-run -- "${command[@]}"
	touch "$SCRATCH/slow"
	says 0 'so the command is run again' larsctl host-a roll --settle 1s -- "${command[@]}"
}

gives_notice() {
	local pid
	says 1 'Somebody has cancelled its drain' larsctl host-b roll host-a --by 4h -- true %h &
	pid=$!
	wait_until reports host-a '.maintenance and any(.jobs[]; .deadline_usec - .started_usec > 3 * 3600e6)' status
	runs_only_on host-a web
	larsctl host-a drain --cancel
	wait "$pid"
}

is_cancelled() {
	says 1 'exited with 1' larsctl host-a roll --continue host-b -- false %h
	stop_agent host-a
	says 0 'host-b stays in maintenance' larsctl host-c roll --cancel
	not says 0 'Roll:' larsctl host-b status
}

misses_no_end() {
	start_agent host-a
	wait_until reports host-a '.roll.state == "abandoned"' status
}

LISTS_ADDRESSES='host-a'
lab_up 3
require "three hosts run guests" prepare
check "a wrong command line is refused" refuses_mistakes
check "the plan begins with the cheapest host, and ends with this one" shows_its_plan
check "nothing begins while a VM is blocked" begins_nothing_while_blocked
require "a failed command stops the roll, and every host says so" stops_at_a_failure
require "it goes on, also after its own host's reboot, and every VM ends at home" goes_on_through_its_own_reboot
check "two hosts go at once, their VMs stay away, and a second roll is refused" has_one_runner
check "a paused VM and one that has stopped may stay away, and are named" names_the_vms_that_stay_away
check "a command that was left running gets no second copy beside it" starts_no_second_copy
check "a deadline gives a drain notice, and cancelling that stops the roll" gives_notice
check "an unfinished roll can be given up" is_cancelled
check "a host that has missed the end hears of it from its peers" misses_no_end
