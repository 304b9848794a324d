#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The larsctl of each earlier release works against today's daemon: every command that talks to the agent, as text
# and as JSON.
# Suite: compatibility
# Takes about 100 s.
# shellcheck source=tests/lab/releases.sh
. "$(dirname "$0")/releases.sh"

readonly URI_A=qemu+tls://host-a/system URI_B=qemu+tls://host-b/system MIB=1048576
# How long a move must be stuck before the operator may resolve it.
readonly UNSETTLED_AFTER_SECONDS=60

# shows PATTERN ARGUMENT...: larsctl succeeds on host-a, and a line of its text matches.
shows() {
	local output
	output=$(larsctl host-a "${@:2}") || return
	grep -E -- "$1" <<<"$output" && return
	printf 'no line matches "%s":\n%s\n' "$1" "$output" >&2
	return 1
}

start_guests() {
	start_fleet "$BUILD" "$BUILD"
	each_host install_larsctl "$RELEASE"
	persistent_guest host-a web rate=1000
	guest host-b db vcpus=2
	wait_until reports host-a '.peers[0].vm_count == 1' status
}

shows_hosts_and_vms() {
	shows '^ +VMs: 1, with 1 of 16 vCPUs and 16M of 16G' status
	reports host-a '[.name, .mode, .state, .vm_count, .peers[0].name] == ["host-a", "act", "open", 1, "host-b"]' status
	reports host-a '.name == "host-b" and .used_vcpus == 2' status --host host-b
	shows '^host-b +open +act +1 +2/16 +16M/16G' hosts
	reports host-a 'map([.name, .used_vcpus]) == [["host-a", 1], ["host-b", 2]]' hosts
	shows '^db +host-b +db +2 +16M' vms --all
	vm_has host-a web ".persistent and .memory_bytes == 16 * $MIB and .age_known and .remaining_p50_usec > 0"
	prints "$URI_B" larsctl host-a where db
	reports host-a "map([.host, .uri, .vm.name]) == [[\"host-b\", \"$URI_B\", \"db\"]]" where db
	wait_until shows '^db +[0-9a-f-]{36} +running' held host-b
	shows '<name>db</name>' held host-b db
	reports host-a 'map([.name, .running]) == [["db", true]]' held host-b
}

explains() {
	shows 'Survival: ' why web
	shows 'Obstacle: none known. A live move' why web host-b
	shows 'Decision: stay.*Goal=maintenance' why host-b
	reports host-a '.vm.name == "web" and .decision.verdict == "stay" and .targets[0].peer == "host-b"' why web
	shows ' start +stay ' decisions
	reports host-a 'any(.trigger == "start" and .verdict == "stay" and .time_usec > 0)' decisions
}

sets_and_charges() {
	larsctl host-a set web Pin=yes
	says 1 'Pin=yes' larsctl host-a move web host-b
	reports host-a '. == {}' set web Pin= Priority=2
	vm_has host-a web '.rules == [{key: "Priority", value: "2"}]'
	has_xml host-a web 'Priority="2"' --inactive
	says 1 'Pinn=' larsctl host-a set web Pinn=yes

	larsctl host-a cost web billing 1h
	shows '^billing +1h +never' cost web
	reports host-a '. == {}' cost web backup 30s --for 1d
	reports host-a 'any(.name == "backup" and .amount_usec == 30e6 and .expires_usec > now * 1e6)' cost web
	larsctl host-a cost web backup 0
	reports host-a 'map(.name) == ["billing"]' cost web
}

holds() {
	says 1 'hold:larsctl-' larsctl host-a hold web -- "$RELEASE/larsctl" move web host-b
	says 7 '' larsctl host-a hold web -- sh -c 'exit 7'
	reports host-a 'all(.name | startswith("hold:") | not)' cost web
}

pauses_and_reloads() {
	larsctl host-a pause
	reports host-a .paused status
	larsctl host-a resume
	reports host-a '.paused == false' status
	reports host-a '.hosts == ["host-a", "host-b"]' pause --all
	each_host reports .paused status
	reports host-a '.hosts == ["host-a", "host-b"]' resume --all
	each_host reports '.paused == false' status

	reconfigure host-a "${SETTINGS[@]}" VCPUs=12
	wait_until reports host-a '.vcpus == 12' status
	configure host-a '[Migration]' "SaveDirectory=$IMAGES" "${SETTINGS[@]}"
	reports host-a '. == {}' reload
	wait_until reports host-a '.vcpus == 16' status
}

has_booked() { wait_until reports "$1" ".booked_vcpus == $2" status; }

# Only host-a has 15 vCPUs free.
finds_room() {
	local job
	wait_until reports host-b '.peers[0].vcpus == 16' status
	prints "$URI_A" larsctl host-a place 15 16M --dry-run
	lab xml new memory=16 span=4 vcpus=15 >"$LAB/shared/new.xml"
	job=$(query host-a 'select(.host == "host-a" and .job.state == "held") | .job.id' place "$LAB/shared/new.xml")
	has_booked host-a 15
	larsctl host-a make-room --release "$job"
	has_booked host-a 0

	shows 'Room: 15 vCPUs and 16M.* host-a' make-room 15 16M --dry-run
	job=$(query host-b 'select(.host == "host-a" and .state == "held") | .id' make-room 15 16M)
	has_booked host-a 15
	larsctl host-b make-room --release "$job"
	has_booked host-a 0
}

has_watched() { grep -E -- "$2" "$SCRATCH/watched.$1"; }

moves_and_watches() {
	on host-a setsid --fork "$RELEASE/larsctl" watch --json >"$SCRATCH/watched.json" 2>&1
	on host-a setsid --fork "$RELEASE/larsctl" watch >"$SCRATCH/watched.text" 2>&1
	wait_until has_watched json '"up"'
	wait_until has_watched text ' up '
	shows '^web could move to host-b \(live\)' move web host-b --dry-run
	shows '^Moved web to host-b \(live\)' move web host-b
	carries_on host-b web
	comes_to_know host-b web
	moves host-b web live
	carries_on host-a web
	wait_until has_watched text 'host-a +moved +web'
	wait_until jq --exit-status --slurp 'any(.host == "host-b" and .event == "moved" and .vm == "web")' \
		"$SCRATCH/watched.json"
}

drains() {
	reports host-a '.steps | map([.vm_name, .fate, .target]) == [["web", "move", "host-b"]]' drain --dry-run
	reports host-a '.state == "running" and .deadline_usec - .started_usec == 7200e6' drain --by 2h --no-wait
	reports host-a '.state == "cancelled"' drain --cancel
	shows '^Drained in' drain
	carries_on host-b web
	reports host-a '.maintenance and .jobs[0].state == "done"' status
	reports host-a '. == {back: ["web"], missing: []}' undrain --recall
	carries_on host-a web
	larsctl host-a drain --by 2h --no-wait
	reports host-a .maintenance status
	larsctl host-a undrain
	wait_until each_host is_in_service
}

tells_the_past() {
	shows ' web +to host-b +live +drain +moved ' moves
	reports host-a 'map(select(.outcome == "moved") | .reason) == ["return", "drain", "operator", "operator"]' moves
	shows 'host-a +started +web' history web
	reports host-a 'map(select(.event == "moved") | .host) == ["host-a", "host-b", "host-a", "host-b"]' history web
	shows ',,2,16,db,db$' export --all
	reports host-a 'map(.ending) | sort == ["migrated", "migrated", "none"]' export
	shows 'Migrations: 4,' report "$LAB/shared/report.html"
	grep -F host-b "$LAB/shared/report.html"
	reports host-a '.hosts == 2 and .migrations == 4' report "$LAB/shared/report.html"
}

diagnoses() {
	shows '^web +host-b +yes +live' doctor
	reports host-a 'any(.findings[]; .check == "agent" and .host == "host-b" and .result == "ok") and
		(.moves | map([.vm, .possible]) == [["web", true]])' doctor
}

# A larsctl shows a key that the daemon no longer sends as zero or empty, which the checks above could miss. Today's
# larsctl shows just the keys that today's daemon sends.
has_every_key() {
	local command words keys='[paths | map(strings) | join(".")] | unique[]'
	for command in status hosts vms 'why web' decisions moves export 'held host-b' 'cost web' 'drain --dry-run'; do
		read -ra words <<<"$command"
		query host-a "$keys" "${words[@]}" >"$SCRATCH/old-keys"
		on host-a "$BUILD/larsctl" "${words[@]}" --json | jq --raw-output "$keys" >"$SCRATCH/new-keys"
		test -s "$SCRATCH/old-keys"
		not grep -vxFf "$SCRATCH/new-keys" "$SCRATCH/old-keys"
	done
}

# The source's agent dies while the target restores the guest, so only the operator can say that the copy is to run.
resolves() {
	local move
	says 1 'no move' larsctl host-b resolve 1f drop
	begin_held_move doubted suspend
	kill_agent host-a
	release_move doubted
	PATIENCE=$((PATIENCE + UNSETTLED_AFTER_SECONDS)) wait_until last_move_has host-b doubted .unsettled
	prints paused virsh_on host-b domstate doubted
	move=$(query host-b '.moves[0].id' status)
	reports host-b '. == {}' resolve "$move" keep
	wait_until prints running virsh_on host-b domstate doubted
	start_agent host-a
	carries_on host-b doubted
}

check_release() {
	require "today's agents run a guest each" start_guests
	check "status, hosts, vms, where and held" shows_hosts_and_vms
	check "why and decisions" explains
	check "set and cost" sets_and_charges
	check "hold" holds
	check "pause, resume and reload" pauses_and_reloads
	check "place and make-room" finds_room
	check "move and watch" moves_and_watches
	check "drain and undrain" drains
	check "moves, history, export and report" tells_the_past
	check "doctor" diagnoses
	check "every key that it reads is still there" has_every_key
	check "resolve" resolves
}

for_each_release check_release
