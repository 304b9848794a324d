#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A misbehaving peer or local user must hold up neither a move nor the watchdog. None of them stops by itself, so
# whatever waited for one would never end. bench-misbehaving gives the times.
# Takes about 40 s.
# shellcheck source=tests/lab/misbehaving.sh
. "$(dirname "$0")/misbehaving.sh"

is_fed_again() { (($(wc -l <"$FED") >= $1 + 2)); }

# holds_nothing_up BEHAVIOUR FROM TO
holds_nothing_up() {
	local feedings
	await_web "$2"
	start_misbehaving "$1"
	feedings=$(wc -l <"$FED")
	larsctl "$2" move web "$3"
	wait_until is_fed_again "$feedings"
	stop_misbehaving "$1"
}

lab_up 3
require "two agents and a guest run" start_watched_agents
require "a move and the watchdog go on beside a silent peer" holds_nothing_up silent host-a host-b
require "and beside one that never finishes its message" holds_nothing_up slow host-b host-a
require "and in a flood of summaries" holds_nothing_up summaries host-a host-b
require "and in a flood of definitions" holds_nothing_up definitions host-b host-a
if ((EUID == 0)); then
	require "and while a user hammers the bus" holds_nothing_up caller host-a host-b
else
	skip "being another user needs root"
fi
check "the guest is unharmed" carries_on "$(hosts_of web)" web
