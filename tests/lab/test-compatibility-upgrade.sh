#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Two hosts that run an earlier release are upgraded in place, and today's daemon goes on from what the old one left:
# its database, the metadata that it wrote into VMs, its hook's spool, and its open moves.
# Suite: compatibility
# Takes about 50 s.
# shellcheck source=tests/lab/releases.sh
. "$(dirname "$0")/releases.sh"

readonly SPOOL=/var/lib/larsd/spool
readonly HOUR_USEC=3600000000

# aged_guest NAME: it comes to host-a with metadata that says it is ten hours old. An agent takes a guest that starts
# on its host for new, so this one starts on host-b, whose agent must be stopped.
aged_guest() {
	local born=$((${EPOCHREALTIME/./} - 10 * HOUR_USEC))
	start_guest host-b "$1" memory=16 span=1 disk=none \
		elements="$(settings "Group='job'" "<s:state xmlns:s='urn:larsd:state:1' born='$born'/>")"
	virsh_on host-b migrate --live --p2p --tls "$1" qemu+tls://host-a/system
	wait_until vm_has host-a "$1" ".age_usec > 10 * $HOUR_USEC"
}

# With no evidence a VM is expected to live as long again as it has so far.
expects_an_early_end() { vm_has host-a "$1" ".age_usec > 10 * $HOUR_USEC and .remaining_p50_usec < $HOUR_USEC"; }

# Jobs end at ten hours of age.
learns() {
	local name
	stop_agent host-b
	for name in job{1..3}; do
		aged_guest "$name"
		[[ $name != job1 ]] || not expects_an_early_end "$name"
		virsh_on host-a destroy "$name"
	done
	aged_guest survivor
	wait_until expects_an_early_end survivor
	start_agent host-b
	wait_until each_host is_in_service
}

save() { larsctl host-a "$1" --json >"$SCRATCH/old-$1"; }

stores_state() {
	guest host-b elder
	wait_until has_xml host-b elder ' born='
	born_usec host-b elder >"$SCRATCH/elder-born"

	guest host-a mail
	moves host-a mail live
	persistent_guest host-a web rate=1000
	larsctl host-a set web Priority=2 Group=shop
	larsctl host-a cost web billing 1h
	larsctl host-a pause
	larsctl host-a drain --by 2h --no-wait
	save status
	save moves
	save decisions
	save export
}

# While no agent runs on host-a, a guest comes and goes, and another arrives by hand. The one that arrives has a new
# QEMU process and is not in the database, so its age can only come from its metadata.
upgrades_host_a() {
	stop_agent host-a
	start_guest host-a brief memory=16 span=4
	virsh_on host-a destroy brief
	virsh_on host-b migrate --live --p2p --tls elder qemu+tls://host-a/system
	wait_until grep -rx kind=stopped "$LAB/host-a$SPOOL"
	upgrade host-a
	wait_until each_host is_ready
	reports host-a '.lacks == []' status
}

# keeps COMMAND FILTER: each record that the old daemon gave and the filter selects is still there, with every value.
keeps() {
	larsctl host-a "$1" --json >"$SCRATCH/new-$1"
	# shellcheck disable=SC2016 # these are jq's variables
	prints '[]' jq --compact-output --slurpfile new "$SCRATCH/new-$1" '
		def is_in($other): . as $record | all(paths(type | IN("array", "object") | not);
			. as $path | ($record | getpath($path)) == ($other | getpath($path)));
		map(select('"$2"')) | if . == [] then error("the old daemon stored none") else . end |
			map(. as $record | select(any($new[0][]; . as $other | $record | is_in($other)) | not))' "$SCRATCH/old-$1"
}

keeps_history() {
	keeps moves true
	keeps decisions '.outcome == "stayed"'
	keeps export true
}

keeps_costs_and_settings() {
	has_cost host-a web billing 3600
	vm_has host-a web '.group == "shop" and .rules == [{key: "Priority", value: "2"}]'
}

reads_the_spool() {
	wait_until prints '' on host-a ls -A "$SPOOL"
	reports host-a 'map(select(.name == "brief") | [.ending, .age_known, .size.vcpus]) == [["exited", true, 1]]' export
}

reads_the_birth_time() { prints "$(<"$SCRATCH/elder-born")" born_usec host-a elder; }

keeps_maintenance() {
	local drain='.jobs[0] | [.id, .started_usec, .deadline_usec] | @text' before
	before=$(jq --raw-output "$drain" "$SCRATCH/old-status")
	prints "$before" query host-a "$drain" status
	reports host-a '.paused and .maintenance and .jobs[0].kind == "drain"' status
}

goes_on_working() {
	virsh_on host-a destroy survivor
	larsctl host-a resume
	reports host-a '.state == "done"' drain
	carries_on host-b web
	carries_on host-b elder
	larsctl host-a undrain
	wait_until each_host is_in_service
}

check_release() {
	require "two old agents find each other" start_fleet "$RELEASE" "$RELEASE"
	require "the old daemon learns how long jobs live" learns
	require "it stores a move, a cost, a pause and a drain" stores_state
	require "today's daemon starts in its place, and lacks nothing" upgrades_host_a
	check "the history of moves, decisions and lives is whole" keeps_history
	check "costs and settings are kept" keeps_costs_and_settings
	check "the pause and the drain are kept" keeps_maintenance
	check "what was learned is kept" expects_an_early_end survivor
	check "a life that only the old hook saw is read from the spool" reads_the_spool
	check "a birth time that the old daemon wrote into a VM is read" reads_the_birth_time
	require "the host can then be emptied" goes_on_working
	check "a move that the old target accepted ends after its upgrade" upgrades_during_a_move host-b live
}

for_each_release check_release
