#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What agents have recorded comes back as a report and as a trace, with figures that agree with the history.
# Takes about 30 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly POLICY=('[Host]' VCPUs=8 Memory=8G '[Policy]' MigrationCost=1s MinBusyHosts=1 '[VM <script>]' Mechanisms=none)
readonly PAGE=$LAB/shared/report.html

start_guests() {
	start_guest host-a =1+1
	start_guest host-b '<script>'
	start_guest host-c brief
	virsh_on host-c destroy brief
	wait_until reports host-c 'any(.name == "brief" and .ending == "exited")' export
}

# The same move is advised throughout, and the replay makes it once. The brief guest may cause a move or two.
acting_would_save() {
	reports host-c '.migrations == 0 and (.closings_ignored.migrations | IN(1, 2, 3, 4)) and
		.closings_ignored.saved_host_hours > 0 and .closings_heeded.saved_host_hours > 0' report "$PAGE"
}

escapes_names() {
	grep -q '<td>&lt;script&gt;<td>.*Mechanisms=' "$PAGE"
	not grep -q '<script' "$PAGE"
	larsctl host-a export | grep -q ",'=1+1\$"
}

# Only host-b has held two VMs, and its first guest ran throughout the second's stay, which so adds no host time.
agrees_with_the_history() {
	local figures lives
	larsctl host-a move =1+1 host-b
	wait_until reports host-a 'any(.ending == "migrated")' export
	figures=$(larsctl host-c report --json "$PAGE")
	lives=$(larsctl host-a export --all --json)
	jq --exit-status --argjson lives "$lives" '.until_usec as $until |
		($lives | map(select(.name != "=1+1" or .ending == "migrated") |
			(if .ending == "none" then $until else .left_usec end) - .arrived_usec) | add / 3600e6) as $hours |
		.hosts == 3 and .migrations == 1 and (.host_hours - $hours | fabs) < 0.0002' <<<"$figures"
	grep -q '=1+1</bdi> to host-b.*reason: operator' "$PAGE"
}

export_to_file() { larsctl "$1" export >"$SCRATCH/$1.csv"; }

# The guest that moved is in two files.
exports_merge() {
	local merged
	each_host export_to_file
	larsctl host-b export --all >"$SCRATCH/all"
	merged=$("$BUILD/larsctl" simulate --json "$SCRATCH"/*.csv)
	jq --exit-status '.vms == 3' <<<"$merged"
	prints 5 sh -c 'cat "$@" | grep -c -e ^vm, -e =1+1' - "$SCRATCH"/*.csv
	prints 4 grep -c '' "$SCRATCH/all"
}

names_a_silent_host() {
	local status=0
	stop_agent host-c
	larsctl host-a report "$PAGE" || status=$?
	((status == 3))
	grep -q 'host-c is left out' "$PAGE"
}

lab_up 3
require "the agents find each other" start_agents "${POLICY[@]}"
require "guests come and go" start_guests
check "in advise mode the report says what acting would have saved" wait_until acting_would_save
check "names stay text, and a blocked VM is listed" escapes_names
check "the report's figures are those of the history" agrees_with_the_history
check "the hosts' exports merge into one trace" exports_merge
check "a silent host is named on the page" names_a_silent_host
