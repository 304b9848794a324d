#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Agents refuse a damaged model, record a sound one's opinion, and then follow it. Takes about 30 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly POLICY=('[Policy]' MigrationCost=1s MinBusyHosts=1)
readonly MODEL=$LAB_SOURCE/../fuzz/seeds/model/format-1

start_guests() { start_guest host-a web && start_guest host-b db && start_guest host-b mail; }
put_model() { on "$1" mkdir -p /var/lib/larsd && sed "$2" "$MODEL" | on "$1" tee /var/lib/larsd/model >/dev/null; }
decided() { reports host-a "any($1)" decisions; }

refuses_a_damaged_model() {
	put_model host-a 's/^cost=-2/cost=-3/'
	start_agents "${POLICY[@]}" Policy=shadow
	reports host-a 'any(.lacks[]; .kind == "model" and (.message | test("damaged")))' status
	wait_until decided '.verdict == "move" and .policy == "rule" and (.model_detail | test("damaged"))'
	not on host-a "$BUILD/larsd" --config "$CONFIGURATION" --check
}

shadows() {
	put_model host-a ''
	larsctl host-a reload
	reports host-a 'all(.lacks[]; .kind != "model")' status
	wait_until decided '.policy == "rule" and .model_verdict == "move" and .choices[0].shadow_target == "host-b"'
	wait_until says 0 'the model would send it to host-b' larsctl host-a why web
	runs_only_on host-a web
}

follows() {
	each_host configure '[Agent]' Mode=act "${POLICY[@]}" Policy=learned
	each_host larsctl reload
	wait_until prints host-b hosts_of web
	carries_on host-b web
	decided '.policy == "learned" and .verdict == "move" and (.explanation | test("The model prefers"))'
}

lab_up 2
require "the hosts run guests" start_guests
require "a damaged model is refused, and the rule decides" refuses_a_damaged_model
check "a reload takes a sound one, whose opinion is recorded" shadows
check "with Policy=learned it moves a guest, and says so" follows
