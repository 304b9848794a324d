#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Goal=balance, within MoveWindows= and MaxMovesPerHour=, on two hosts with room for four guests each.
# Takes about 30 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SETTINGS=('[Agent]' Mode=act '[Policy]' Goal=balance MigrationCost=1s '[Host]' VCPUs=64 Memory=64M '[Rules]')

# window FROM TO: in hours from now.
window() { echo "MoveWindows=$(date --date "$1 hours" +%H:%M)-$(date --date "$2 hours" +%H:%M)"; }

reconfigure() { configure host-a "${SETTINGS[@]}" "$@" && larsctl host-a reload; }
runs() { reports "$1" ".vm_count == $2 and .moves == []" status; }

start_guests() {
	local name
	for name in pinned one two three; do start_guest host-a "$name" memory=16 span=1 rate=10; done
	wait_until runs host-a 4
	larsctl host-a set pinned Pin=yes
}

waits_for_its_window() {
	wait_until reports host-a 'any(.reason == "balance" and (.explanation | test("MoveWindows=")))' decisions
	runs host-a 4
}

keeps_to_its_cap() {
	reconfigure "$(window -2 +2)" MaxMovesPerHour=1
	wait_until reports host-a 'any(.reason == "balance" and (.explanation | test("MaxMovesPerHour=1")))' decisions
	wait_until runs host-b 1
	runs host-a 3
}

levels_the_load() {
	local name
	reconfigure
	wait_until runs host-b 2
	wait_until runs host-a 2
	holds_for 5 runs host-a 2
	for name in pinned one two three; do unharmed "$name"; done
}

lab_up 2
require "the agents find each other" start_agents "${SETTINGS[@]}" "$(window +6 +7)"
require "one host runs four guests" start_guests
require "no move starts outside its window" waits_for_its_window
require "within it, no more start than the cap allows" keeps_to_its_cap
check "without a cap the load is levelled, and stays so" levels_the_load
