#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The demo, which is also a test. This script creates its guests through the fleet's socket, so it never chooses a
# host, and it never asks for a move. What it tells of predictions, decisions and moves it reads from the agents, and it
# fails if one is wrong or a guest is harmed.
#
# A busy machine stretches the guests' lives and delays this script. So predictions are held against the lives
# that the guests really had, and decisions are read from the agents' history, where they stay.
# Suite: linux
# Takes about 200 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"
# shellcheck source=tests/lab/proxy.sh
. "$LAB_SOURCE/proxy.sh"

readonly HOST_MIB=2048
# A fleet's hours become seconds. The room is given, so that the story is the same on every machine.
readonly SETTINGS=(
	'[Agent]' Mode=act
	'[Host]' VCPUs=64 "Memory=${HOST_MIB}M"
	'[Policy]' MigrationCost=30s Threshold=30% MinBusyHosts=1
	"${NO_OVERLOAD[@]}"
)
readonly CI_LANES=6 CI_JOBS_PER_LANE=3
readonly CI_SECONDS_MIN=10 CI_SECONDS_MAX=20
readonly MOVE_PATIENCE=240
readonly LINUX_GUEST=db-5

# What the machine lacks for each, if anything.
NO_LINUX=$(linux_lacks)
NO_GLUSTER=$(gluster_lacks)
readonly NO_LINUX NO_GLUSTER

# --- Narration ---

exec 4>&1 # checks keep their own output to themselves

part() { printf '\n[%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }

# wrap PREFIX: standard input as a paragraph.
wrap() { fold -sw $((94 - ${#1})) | sed "s/ \$//; s/^/      $1/" >&4; }
say() { wrap '' <<<"$*"; }

# hear HOST JSON FILTER: the agent's words, in the phrases of story.jq.
hear() { jq -L "$LAB_SOURCE" --raw-output "include \"story\"; $3" <<<"$2" | wrap "$1 | "; }

# --- What the agents report ---

# await HOST VERB CONDITION: the oldest record of "larsctl VERB" that meets the condition, once there is one.
await() {
	wait_until reports "$1" "any($3)" "$2" && query "$1" "map(select($3)) | min_by(.id)" "$2"
}

# expect JSON CONDITION
expect() {
	[[ $(jq "$2" <<<"$1") == true ]] && return
	printf 'not so: %s\n%s\n' "$2" "$1" >&2
	return 1
}

# tell_forecast HOST NAME CONDITION: on the median of the guest's remaining life, in seconds.
tell_forecast() {
	local vm
	vm=$(await "$1" vms ".name == \"$2\"")
	hear "$1" "$vm" forecast
	expect "$vm" "(.remaining_p50_usec // infinite) / 1e6 | $3"
}

last_decision_id() { query "$1" 'map(.id) | max // 0' decisions; }
count_moves() { query "$1" 'map(select(.incoming or .trial | not)) | length' moves; }

# closes_and_waits HOST DECISION_ID: by a later decision than that.
closes_and_waits() {
	local decision
	decision=$(await "$1" decisions ".id > $2 and .verdict != \"stay\"")
	hear "$1" "$decision" decision
	expect "$decision" '.verdict == "wait" and .outcome == "closed" and .probability >= 0.3 and .trigger != "time"'
}

becomes_empty() {
	local status
	wait_until reports "$1" '.state == "empty"' status
	status=$(larsctl "$1" status --json)
	hear "$1" "$status" state
}

# moves_to_host_a HOST NAME CONDITION: by a decision that passes the worth test and meets the condition.
moves_to_host_a() {
	local move decision
	move=$(PATIENCE=$MOVE_PATIENCE await "$1" moves ".vm_name == \"$2\" and .outcome != \"pending\"")
	decision=$(await "$1" decisions ".id == $(jq .decision_id <<<"$move")")
	hear "$1" "$decision" decision
	expect "$decision" '.verdict == "move" and .benefit_seconds > .cost_seconds + .risk_seconds'
	expect "$decision" ".probability < 0.3 and .choices[0].target == \"host-a\" and $3"
	expect "$move" '.outcome == "moved" and .peer == "host-a" and .mechanism == "live" and .reason == "consolidate"'
	hear "$1" "$move" move
	becomes_empty "$1"
}

# tell_verdict NAME: of the guest's judge, once it runs on host-a.
tell_verdict() {
	local verdict judge=carries_on
	[[ $1 != "$LINUX_GUEST" || $NO_LINUX ]] || judge=linux_carries_on
	verdict=$($judge host-a "$1") || { echo "$verdict" && false; }
	say "$1 runs on, now on host-a. Its console shows ${verdict/$'\n'its/. Its}."
}

# --- The guests ---

# create NAME [KEY=VALUE...]: a transient guest, wherever larsd puts it.
create() { lab xml "$@" | fleet_virsh host-a create /dev/stdin; }

# ends_after SECONDS NAME
ends_after() { sleep "$1" && fleet_virsh host-a destroy "$2"; }

# landed_on HOST NAME
landed_on() { prints "$1" hosts_of "$2" && beats_on "$1" "$2"; }

# create_on_host_a NAME [KEY=VALUE...]: where larsd should put it.
create_on_host_a() { create "$@" && landed_on host-a "$1"; }

# fill_host_a NAME: that guest takes all the memory that is free on host-a, so that the next ones must go elsewhere.
fill_host_a() {
	local used
	wait_until reports host-a 'all(.name | startswith("db-"))' vms
	used=$(query host-a 'map(.memory_bytes) | add / 1048576' vms)
	create_on_host_a "$1" "memory=$((HOST_MIB - used))"
}

# spare_host_of NAME
spare_host_of() { hosts_of "$1" | grep -x 'host-[bc]'; }

run_ci_lane() {
	local job number began
	for ((job = 0; job < CI_JOBS_PER_LANE; job++)); do
		number=$((job * CI_LANES + $1)) began=$SECONDS
		create_on_host_a "ci-$number"
		ends_after $((CI_SECONDS_MIN + number % (CI_SECONDS_MAX - CI_SECONDS_MIN + 1))) "ci-$number"
		echo $((SECONDS - began + 1)) >>"$SCRATCH/lives"
	done
}

start_storage() {
	[[ $NO_LINUX ]] || linux_up
	[[ $NO_LINUX || $NO_GLUSTER ]] || gluster_up
}

# create_best_guest NAME: the best guest, on the best storage, that this machine allows. Returns once it works.
create_best_guest() {
	local host place=$GLUSTER storage="a qcow2 file on GlusterFS, which all hosts have mounted"
	if [[ $NO_LINUX ]]; then
		say "A Linux guest needs $NO_LINUX, so $1 is a small guest too."
		create "$1" rate=2000 span=6
		host=$(spare_host_of "$1")
		beats_on "$host" "$1"
		return
	fi
	[[ -z $NO_GLUSTER ]] || place=nbd storage="on an NBD server, since GlusterFS needs $NO_GLUSTER"
	say "virt-install creates $1. This one is a real Linux. Its disk is $storage." \
		"It writes numbered blocks there, and sends each number over one TCP connection."
	create_linux_guest host-a "$1" "$place" "--connect=$FLEET_URI"
	host=$(spare_host_of "$1")
	linux_carries_on "$host" "$1"
}

# Conditions on a predicted life: shorter than the longest that a ci-* guest had, and over twice their mean.
short_life() { jq --slurp --raw-output '". < \(max)"' "$SCRATCH/lives"; }
long_life() { jq --slurp --raw-output '". > 2 * \(add / length)"' "$SCRATCH/lives"; }

# --- The parts ---

learn() {
	local number lane lanes=()
	for number in 1 2 3; do create_on_host_a "db-$number"; done
	say "db-1 to db-3 start, and stay. larsd puts them all on host-a. No guest has ended yet, so the agent can only guess:"
	tell_forecast host-a db-1 true

	say "Beside them $((CI_LANES * CI_JOBS_PER_LANE)) ci-* guests come and go, $CI_LANES at a time." \
		"Each works for $CI_SECONDS_MIN to $CI_SECONDS_MAX s..."
	for ((number = 1; number <= CI_LANES; number++)); do
		run_ci_lane "$number" &
		lanes+=($!)
	done
	for lane in "${lanes[@]}"; do wait "$lane"; done

	say "Now a new guest of each kind starts. They differ in nothing but their names:"
	create_on_host_a db-4
	tell_forecast host-a db-4 "$(long_life)"
	create_on_host_a ci-101
	tell_forecast host-a ci-101 "$(short_life)"
	ends_after "$CI_SECONDS_MIN" ci-101
}

empty_by_waiting() {
	local host first second
	fill_host_a batch-1
	create ci-102
	create ci-103
	ends_after 0 batch-1
	ends_after "$CI_SECONDS_MIN" ci-102 &
	first=$!
	ends_after "$CI_SECONDS_MIN" ci-103 &
	second=$!
	host=$(spare_host_of ci-102)
	landed_on "$host" ci-103
	say "For a moment batch-1 fills host-a, so ci-102 and ci-103 land on $host, which knows their kind only from host-a."
	tell_forecast "$host" ci-102 "$(short_life)"
	closes_and_waits "$host" 0
	wait "$first"
	wait "$second"
	say "Both guests end."
	becomes_empty "$host"
	prints 0 count_moves "$host"
}

empty_by_moving() {
	local host
	say "batch-2 fills host-a again."
	fill_host_a batch-2
	create_best_guest $LINUX_GUEST
	host=$(spare_host_of $LINUX_GUEST)
	say "It is at work on $host. Now batch-2 ends."
	ends_after 0 batch-2
	moves_to_host_a "$host" $LINUX_GUEST true
	tell_verdict $LINUX_GUEST
}

outlive() {
	local host
	local -A before
	for host in host-b host-c; do before[$host]=$(last_decision_id "$host"); done
	fill_host_a batch-3
	create ci-104 rate=2000 span=6
	ends_after 0 batch-3
	host=$(spare_host_of ci-104)
	say "While batch-3 fills host-a, ci-104 lands on $host. It looks like the others, but it will never end."
	tell_forecast "$host" ci-104 "$(short_life)"
	closes_and_waits "$host" "${before[$host]}"
	say "Nothing else happens in the fleet. ci-104 only grows older..."
	moves_to_host_a "$host" ci-104 '.trigger == "prediction" and .trigger_detail == "ci-104"'
	tell_verdict ci-104
	say "Its age came along, and nobody takes it for a short job any more:"
	tell_forecast host-a ci-104 "$(long_life)"
	reports host-a "any(.name == \"ci-104\" and .age_known and .age_usec / 1e6 > $CI_SECONDS_MAX)" vms
}

nothing_else_moved() {
	local number
	prints 0 count_moves host-a
	each_host count_moves | jq --slurp --exit-status 'add == 2'
	for number in 1 2 3 4; do carries_on host-a "db-$number"; done
	tell_verdict $LINUX_GUEST
	carries_on host-a ci-104
	larsctl host-a vms | sed 's/^/      host-a | /' >&4
}

part "Three libvirt hosts start, each with a larsd."
say "This script starts and ends QEMU guests with plain virsh and virt-install, through one socket that stands for the" \
	"fleet. It never names a host for them, and never asks for a move. A line that starts with a host's name is what its agent" \
	"reports on the bus. A fleet's hours are seconds here, by ordinary settings:"
printf '%s\n' "${SETTINGS[*]}" | sed 's/ \[/\n[/g' | wrap '    '
lab_up 3
[[ -z $NO_LINUX ]] || skip "a Linux guest, which needs $NO_LINUX"
[[ -z $NO_GLUSTER ]] || skip "GlusterFS, which needs $NO_GLUSTER"
require "the shared storage is ready" start_storage
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "host-a offers the fleet at $FLEET_URI" start_proxy host-a
part "1. The agents learn how long each kind of guest lives."
require "a ci-* guest is expected to end soon, and a db-* guest to stay" learn
part "2. A host with only short lives on it needs no move."
require "the host closed and emptied by itself" empty_by_waiting
part "3. A host with a long life on it is worth a move."
require "the host was emptied by live migration, and its guest is unharmed" empty_by_moving
part "4. A guest outlives its kind."
require "the changed prediction triggered its move" outlive
part "The end: one host does the work of three."
check "there were just those two moves, and no guest came to harm" nothing_else_moved
