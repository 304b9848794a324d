#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The least that an operator can configure: the mode, the peers and the cost of a move.
# Takes about 70 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SETTLING_SECONDS=180
readonly STAYING_SECONDS=45
NO_OVERLOAD=() # it would be a fourth key

start_idle_guest() { start_guest "$1" "idle-on-$1"; }
count_guests() { virsh_on "$1" list --state-running --uuid | grep -c . || true; }
guests_per_host() { each_host count_guests | sort -n | paste -sd ' '; }
outcomes_of() { query "$1" '.[] | select(.incoming or .trial | not) | .outcome' moves; }

is_packed_by_one_move() { prints '0 1 2' guests_per_host && prints moved each_host outcomes_of; }

comes_to_two_hosts() { PATIENCE=$SETTLING_SECONDS wait_until is_packed_by_one_move; }

guest_carries_on() {
	local host
	host=$(hosts_of "idle-on-$1") && carries_on "$host" "idle-on-$1"
}

lab_up 3
require "three hosts run one idle guest each" each_host start_idle_guest
require "the agents find each other" start_agents '[Agent]' Mode=act '[Policy]' MigrationCost=1s
require "one move leaves two hosts busy" comes_to_two_hosts
check "they stay so" holds_for "$STAYING_SECONDS" is_packed_by_one_move
check "all guests carry on unharmed" each_host guest_carries_on
