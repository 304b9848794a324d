#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The commands that change a host or a VM work from any host. The operator sits at host-a, which has no VM.
# Takes about 40 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly AGENT=(org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1)
readonly SETTINGS=('[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G)
readonly SMALL=(memory=16 span=1 rate=10)

seat() { larsctl host-a "$@"; }
as_nobody() { on host-a setpriv --reuid 65534 --regid 65534 --clear-groups "$SCRATCH/larsctl" "$@"; }
logged() { agent_log "$1" | grep -F -- "$2" >/dev/null; }
is_ready() { reports "$1" 'all(.peers[]; .up and .state != "unknown" and .state != "maintenance")' status; }
is_transferring() { reports host-b 'any(.moves[]; .state == "transferring" and .bytes > 0)' status; }
is_held() { reports "$1" 'any(.name | startswith("hold"))' cost "$2"; }
reconfigure() { configure "$1" "${SETTINGS[@]}" "${@:2}" && larsctl "$1" reload; }
define_namesake() { lab xml "$2" "${SMALL[@]}" disk=none | sed '/<uuid>/d' | virsh_on "$1" define /dev/stdin; }

start_guests() {
	start_persistent_guest host-b web "${SMALL[@]}"
	wait_until reports host-b 'length == 1' vms
	wait_until each_host is_ready
}

changes_a_vm() {
	reports host-a '. == {}' set web Pin=yes "Group=it's \"<quoted>\""
	reports host-b '.[0].group == "it'\''s \"<quoted>\""' vms
	says 1 'Pin=yes' seat move web host-c
	says 1 'host-b: ' seat set web Priority=soon
	seat set "$(virsh_on host-b domuuid web | xargs)" Pin=

	seat cost web billing 2h
	reports host-b '.[0].amount_usec == 7200e6' cost web
	prints "$(larsctl host-b cost web --json)" seat cost web --json
	seat cost --host host-b web billing 0
	reports host-b '. == []' cost web
}

logs_who_asked() {
	logged host-a "Request to host-b from root (uid 0) on host-a: SetCost('web', 'billing'"
	logged host-b "Request from root (uid 0) on host-a, sent by peer host-a: SetCost('web', 'billing'"
	not logged host-c Request
}

# The command outlasts the lease, and runs where it was typed.
holds() {
	says 7 'host-a' seat hold --lease 2s web -- sh -c "sleep 3; $BUILD/larsctl move web 2>&1 | grep -i hold && hostname; exit 7"
	not is_held host-b web
	# A renewal that follows another request is logged again.
	prints 1 grep -c HoldVM <(agent_log host-b | sed -n '/HoldVM/,$p' | sed /MoveVM/q)
}

moves() {
	says 0 'web could move to host-c' seat move --dry-run web host-c
	says 0 'Moved web to host-c' seat move web host-c
	carries_on host-c web
	wait_until each_host reports '.moves == []' status
	reports host-a '.outcome == "moved" and .peer == "host-b" and (.incoming | not)' move web host-b
	carries_on host-b web
	wait_until each_host reports '.moves == []' status
}

explains_mistakes() {
	says 1 'Did you mean "web"?' seat move wbe
	says 1 'Did you mean "host-c"?' seat move web hostc
	says 1 'Did you mean "host-b"?' seat drain --host hostb
	says 1 'web runs on host-b, not on host-c' seat move --host host-c web
	says 1 'host-b: web is not being moved' seat cancel web
	says 1 'host-b: This host has no move' seat resolve --host host-b 1f keep
	says 1 'larsctl undrain --host host-b' seat drain --host host-b --cancel
}

tells_namesakes_apart() {
	define_namesake host-b spare
	wait_until seat set spare Pin=yes
	define_namesake host-c spare
	wait_until says 1 '2 hosts have a VM "spare". Choose one with --host' seat set spare Pin=
	seat set "$(virsh_on host-c domuuid spare | xargs)" Priority=3
	virsh_on host-c dumpxml spare | grep Priority
	virsh_on host-b dumpxml spare | not grep Priority

	# This host's own VM is meant, as in the first release.
	larsctl host-b set spare Pin=
	virsh_on host-b dumpxml spare | not grep Pin
}

drains_and_undrains() {
	reports host-a '.steps | any(.vm_name == "web" and .fate == "move")' drain --host host-b --dry-run
	seat set web Pin=yes
	says 1 'host-b is not empty' seat drain --host host-b
	seat set web Pin=
	says 0 'host-b stays in maintenance until "larsctl undrain --host host-b"' seat drain --host host-b
	reports host-b '.maintenance and .vm_count == 0' status
	reports host-a '.maintenance | not' status
	reports host-a '. == {back: ["web"], missing: []}' undrain --host host-b --recall
	carries_on host-b web
}

needs_its_own_permission() {
	install -m 755 "$BUILD/larsctl" "$SCRATCH/larsctl"
	as_nobody drain --host host-b --dry-run
	says 1 'Access denied' as_nobody drain --host host-b
	says 1 'Access denied' as_nobody cost web sneaky 1h
	says 1 'answers no question' on host-a busctl call "${AGENT[@]}" AskHost 'ssa{sv}' host-b Drain \
		2 Authorized b true Arguments s '(uint64 0, false)'
	reports host-b '.maintenance | not' status
}

refuses_on_request() {
	local command
	reconfigure host-b '[Peers]' RemoteChanges=no
	for command in 'drain --host host-b' 'undrain --host host-b' 'move web' 'set web Pin=yes' 'cost web a 1h' \
		'hold web -- true' 'cancel web' 'resolve --host host-b 1f drop' 'pause --host host-b'; do
		# shellcheck disable=SC2086 # a command and its arguments
		says 1 'host-b takes no changes from other hosts' seat $command
	done
	logged host-b 'Refused a request (RemoteChanges=no) from root (uid 0) on host-a'
	reports host-a '.maintenance or .paused | not' status --host host-b
	larsctl host-b cost --host host-b web a 0
	reconfigure host-b
}

# At this bandwidth the guest would take a minute. Its target is asked to cancel.
follows_and_cancels() {
	local follower
	reconfigure host-b '[Migration]' MaxBandwidth=1M '[VM]' AutoConverge=yes
	start_guest host-b large memory=96 span=64 fill=1 rate=10
	wait_until reports host-b 'any(.name == "large")' vms
	says 1 'large was not moved to host-c' seat move large host-c &
	follower=$!
	wait_until is_transferring
	stop_agent host-b
	start_agent host-b
	wait_until sees_all_peers host-c
	says 0 'Cancelled the move of large to host-c. It stays on host-b.' larsctl host-c cancel large
	wait "$follower"
	carries_on host-b large
}

goes_through_a_peer() {
	reconfigure host-a '[Peers]' 'Hosts=host-a host-c'
	seat cost web relayed 1h
	logged host-b "Request from root (uid 0) on host-a, sent by peer host-c: SetCost('web', 'relayed'"
	reconfigure host-a
	wait_until each_host sees_all_peers
}

minds_a_host_that_is_down() {
	wait_until reports host-a 'any(.name == "spare")' held host-b
	stop_agent host-b
	says 1 'host-b is down' seat drain --host host-b
	says 1 'host-b had "web" when it was last heard from' seat move web
	says 1 "host-b, which doesn't answer, had another VM called \"spare\"" seat set spare Pin=yes
	seat set --host host-c spare Pin=yes
}

lab_up 3
require "the agents find each other" start_agents "${SETTINGS[@]}"
require "a guest runs on host-b" start_guests
check "set and cost find the VM, and print what they do on its own host" changes_a_vm
check "both hosts log who asked" logs_who_asked
check "a hold is renewed from afar, and logged once" holds
require "move finds the VM, and waits for the outcome" moves
check "namesakes need --host or a UUID" tells_namesakes_apart
require "another host is drained, undrained, and gets its VM back" drains_and_undrains
check "a mistake is explained, with the host that it concerns" explains_mistakes
check "an ordinary user can check a plan there, and change nothing" needs_its_own_permission
check "RemoteChanges=no refuses every change, and no reading" refuses_on_request
check "a move is followed across a restart of its agent, and cancelled from its target" follows_and_cancels
check "a host that isn't a peer is reached through one" goes_through_a_peer
check "a host that is down is named, and its namesake isn't taken for its VM" minds_a_host_that_is_down
