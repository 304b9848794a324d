# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# A guest goes between host-a and host-b while mock-misbehaving burdens the agent of host-a, as its peer host-c or as
# a local user. That agent has a watchdog.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

readonly MOCK=$SCRATCH/mock-misbehaving FED=$LAB/shared/fed NOTIFY=/run/notify
# A little more processor time than the agent's budget for one client, so that the mock has used all of that up.
readonly SPENT_SECONDS=1.3

start_watched_agents() {
	install -m 755 "$BUILD/tests/lab/mock-misbehaving" "$MOCK" # where any user can run it
	on host-a setsid --fork "$BUILD/tests/lab/mock-machine" watchdog "$NOTIFY" >>"$FED"
	wait_until on host-a test -S "$NOTIFY"
	on host-a chmod 666 "$NOTIFY"
	configure host-a
	configure host-b
	start_agent host-a env NOTIFY_SOCKET="$NOTIFY" WATCHDOG_USEC=400000
	start_agent host-b
	start_guest host-a web memory=16 span=1
	wait_until sees host-a host-b
	wait_until sees host-b host-a
}

sees() { reports "$1" "any(.peers[]; .name == \"$2\" and .up)" status; }
loop_seconds() { agent_file host-a "task/$(<"$LAB/host-a/larsd.pid")/stat" | stat_seconds; }
has_worked_since() { jq --exit-status --null-input "$(loop_seconds) - $1 >= $SPENT_SECONDS"; }

mock_host() { if [[ $1 == caller ]]; then echo host-a; else echo host-c; fi; }
run_mock() { on "$(mock_host "$1")" setsid --fork "$LAB_SOURCE/supervise" "$LAB/misbehaving" "${@:2}" &>>"$LAB/misbehaving.log"; }

# start_misbehaving BEHAVIOUR: returns once it is at its worst.
start_misbehaving() {
	local before
	before=$(loop_seconds)
	if [[ $1 == caller ]]; then
		run_mock "$1" setpriv --reuid 65534 --regid 65534 --clear-groups "$MOCK" caller
	else
		run_mock "$1" "$MOCK" "$1" host-a
		wait_until sees host-a host-c
	fi
	[[ $1 == silent || $1 == slow ]] || wait_until has_worked_since "$before"
}

# It fails if the mock has ended by itself.
stop_misbehaving() {
	kill_process "$(mock_host "$1")" "$LAB/misbehaving.pid"
	wait_until test ! -e "$LAB/misbehaving.pid"
	wait_until not sees host-a host-c
}

is_at_rest() { reports "$1" '.moves == []' status; }

# await_web HOST: until it can be moved from there.
await_web() {
	wait_until reports "$1" 'any(.name == "web")' vms
	wait_until is_at_rest host-a
	wait_until is_at_rest host-b
}
