#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What agents have recorded comes back as a report and as a trace, with figures that agree with the history.
# Takes about 30 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly POLICY=('[Host]' VCPUs=8 Memory=8G '[Policy]' MigrationCost=1s MinBusyHosts=1 '[VM <script>]' Mechanisms=none
	'[Power]' IdleWatts=36kW 'EnergyPrice=0,25 €')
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

# bus_report FILTER: the filter gives true for the report that GetReport gives, with its variants unwrapped.
bus_report() {
	on host-c busctl --json=short call org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1 GetReport t 0 |
		jq '.data[0] | walk(if type == "object" and has("type") then .data else . end)' >"$SCRATCH/report.json"
	jq --exit-status "def near(\$other): (. - \$other | fabs) < 1e-6; $1" "$SCRATCH/report.json"
}

# At 36 kW a second is 0.01 kWh. The guests of host-a and host-b fit on one host.
the_bus_has_the_report() {
	wait_until bus_report '.MadeUSec > 0 and any(.Alternatives[]; .SavedSeconds > 0)'
	# shellcheck disable=SC2016 # jq's variables
	bus_report '.EmptySeconds as $empty | .Error == "" and .Gaps == "" and .Currency == "€" and .OffKWh == 0 and
		$empty > 0 and (.EmptyKWh | near($empty / 100)) and (.EmptyMoney | near($empty / 400)) and
		([.Hosts[].EmptySeconds] | add | near($empty)) and
		(.Hosts | map(.Periods[-1].State == "empty")) == [false, false, true] and
		[.Alternatives[] | select(.ClosingsHeeded) | .MigrationCostUSec / 1e6] == [0.2, 0.5, 1, 2, 4, 16] and
		all(.Alternatives[]; .SavedSeconds as $saved | .KWh | near($saved / 100)) and
		(.Timeline[-1] | (.BusyHosts | near(2)) and (.ActingHosts | near(1)))'
}

says_it_in_kwh() {
	reports host-c '.currency == "€" and .off_kwh == 0 and (.empty_kwh - 36 * .empty_host_hours | fabs) < 0.002 and
		(.closings_heeded | .saved_money - 9 * .saved_host_hours | fabs) < 0.001' report "$PAGE"
	grep -q 'empty but on.*would have saved up to [0-9.]* kWh (€' "$PAGE"
	grep -q 'Choosing MigrationCost=' "$PAGE"
}

status_says_the_savings() {
	configure host-b "${POLICY[@]}" IdleWatts=
	larsctl host-b reload
	reports host-b '.savings == null' status
	wait_until says 0 "IdleWatts= isn't known for host-b" larsctl host-a status
	configure host-b "${POLICY[@]}"
	larsctl host-b reload
	wait_until says 0 'larsd would have saved an estimated' larsctl host-b status
	says 0 'powered no host off, so it saved no energy' larsctl host-b status
	reports host-b '.savings | .gaps == "" and (.empty_kwh - .empty_seconds / 100 | fabs) < 1e-6 and
		(has("timeline") | not)' status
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
check "GetReport gives the same from the agent, with a ladder of costs and timelines" the_bus_has_the_report
check "hours become kWh and money" says_it_in_kwh
check "status says it too, if the host has IdleWatts=" status_says_the_savings
check "names stay text, and a blocked VM is listed" escapes_names
check "the report's figures are those of the history" agrees_with_the_history
check "the hosts' exports merge into one trace" exports_merge
check "a silent host is named on the page" names_a_silent_host
