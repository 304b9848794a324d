#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Peers tell an agent that said goodbye from one that fell silent, and the history has both. A host's shutdown needs
# systemd, and is in tests/package/shutdown.sh. Takes about 15 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

is_absent() { reports "$1" "any(.peers[]; .name == \"host-c\" and (.up | not) and .absence == \"$2\")" status; }
both_see() { is_absent host-a "$1" && is_absent host-b "$1"; }
events() { query "$1" '[.[] | select(.absence.peer == "host-c") | .event] | join(" ")' history; }

bring_back() {
	start_agent host-c
	wait_until each_host sees_all_peers
	reports host-a 'all(.peers[]; .absence == "")' status
}

a_stopped_agent_says_goodbye() {
	stop_agent host-c
	wait_until both_see stopped
	says 0 'larsd was stopped on host-c' larsctl host-a status
	says 3 'host-c is down. It said goodbye' larsctl host-a hosts
	says 3 'host-c said goodbye as its agent was stopped. 2 hosts noticed' larsctl host-a history
	agent_log host-b | grep 'Peer host-c is down: It said goodbye'
	bring_back
}

a_killed_agent_falls_silent() {
	on host-a setsid --fork "$BUILD/larsctl" watch --host host-a >"$SCRATCH/watch" 2>&1
	wait_until grep -q ' up ' "$SCRATCH/watch"
	kill_agent host-c
	wait_until both_see silent
	says 0 'host-c is down. It fell silent' larsctl host-a status
	wait_until grep 'peer-silent  host-c fell silent' "$SCRATCH/watch"
	not grep peer-left "$SCRATCH/watch"
}

the_record_outlasts_a_restart() {
	stop_agent host-a
	start_agent host-a
	wait_until is_absent host-a silent
	bring_back
	wait_until prints 'peer-left peer-back peer-silent peer-back' events host-c
}

the_units_options_are_checked() {
	says 2 'goes only with' larsctl host-a drain --for-shutdown 1min --by 1h
	says 2 'goes only with' larsctl host-a drain --for-shutdown 1min --host host-b
	says 1 'at most a day' larsctl host-a drain --for-shutdown 2d
	says 2 'only for this host' larsctl host-a undrain --after-boot --host host-b
	each_host reports '.maintenance == false' status
}

lab_up 3
require "the agents find each other" start_agents
require "an agent that is stopped says goodbye" a_stopped_agent_says_goodbye
require "one that is killed falls silent, which watch shows" a_killed_agent_falls_silent
check "the record outlasts a restart, and the history has each absence once" the_record_outlasts_a_restart
check "wrong options for a shutdown's drain change nothing" the_units_options_are_checked
