#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The default mode decides and touches nothing. And a peer that is down, in any way, holds nobody up.
# Takes about 90 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly POLICY=('[Policy]' MigrationCost=1s MinBusyHosts=1)
readonly WATCHING_SECONDS=15

start_one_guest() { start_persistent_guest "$1" "on-$1" && note_guests "$1"; }

# All that libvirt knows of the host's guests.
describe_guests() {
	virsh_on "$1" list --all && virsh_on "$1" dumpxml "on-$1" && virsh_on "$1" dumpxml --inactive "on-$1"
}

note_guests() { describe_guests "$1" >"$SCRATCH/$1.before"; }
is_untouched() { describe_guests "$1" | diff "$SCRATCH/$1.before" -; }
has_no_moves() { reports "$1" 'all(.trial)' moves; }
nothing_happens() { each_host is_untouched && each_host has_no_moves; }

advice_of() {
	query "$1" '.[] | select(.verdict == "move" and .outcome == "advised") |
		select(.benefit_seconds > .cost_seconds + .risk_seconds and .choices[0].target != "") | .id' decisions
}
someone_advises_a_move() { [[ $(each_host advice_of) ]]; }

# An agent that acts writes its guests' birth times into their metadata, so host-a's own guest does change.
nothing_leaves_host_a() {
	runs_only_on host-a on-host-a && is_untouched host-b && is_untouched host-c && is_untouched host-d
}

# With less on it than host-b, host-a would gain by a move there.
act_alone() {
	start_guest host-b more-on-host-b
	note_guests host-b
	configure host-a '[Agent]' Mode=act "${POLICY[@]}"
	larsctl host-a reload
	wait_until reports host-a '.mode == "act"' status
	holds_for "$WATCHING_SECONDS" nothing_leaves_host_a
}

sees_only() { reports "$1" "[.peers[] | select(.up) | .name] == [\"$2\"]" status; }

# host-c's agent takes connections and never answers, host-d's packets vanish, and the last has no address.
start_among_down_peers() {
	local host
	signal_agent host-c STOP
	cut_link host-d
	for host in host-a host-b; do
		stop_agent "$host"
		configure "$host" '[Agent]' Mode=act "${POLICY[@]}" \
			'[Peers]' 'Hosts=gone.invalid host-d host-c host-b host-a'
		start_agent "$host"
	done
	wait_until sees_only host-a host-b
	wait_until sees_only host-b host-a
}

consolidates_without_them() {
	wait_until prints host-b hosts_of on-host-a
	carries_on host-b on-host-a
	reports host-a '[.peers[] | select(.up | not) | .state] == ["unknown", "unknown", "unknown"]' status
}

peers_come_back() {
	configure host-a '[Agent]' Mode=advise
	larsctl host-a reload
	signal_agent host-c CONT
	mend_link host-d
	wait_until sees_all_peers host-a
}

lab_up 4
require "each host runs a guest" each_host start_one_guest
require "the agents find each other" start_agents "${POLICY[@]}"
check "by default a move is advised" wait_until someone_advises_a_move
check "and no guest is moved or changed" holds_for "$WATCHING_SECONDS" nothing_happens
check "a host that acts sends nothing to hosts that advise" act_alone
require "two agents find each other past a frozen, a cut-off and an unknown peer" start_among_down_peers
check "they consolidate, and take no silent host for empty" consolidates_without_them
check "the peers are found again when they come back" peers_come_back
