# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# What the tests of the pre-flight and of the mechanisms share: two hosts, and the parts that their guests are
# made of.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

readonly IMAGES=$LAB/shared/images
# Each host has its own, and as on a real host only root may list it.
# shellcheck disable=SC2034 # the tests use it
readonly LOCAL=/var/lib/libvirt/images

# --- Hosts ---

other_host() { if [[ $1 == host-a ]]; then echo host-b; else echo host-a; fi; }

# reconfigure HOST LINE...: the settings that all these tests have, and more. It takes effect at once.
reconfigure() {
	configure "$1" '[Agent]' LogLevel=debug '[Migration]' "SaveDirectory=$IMAGES" MaxFailures=100 "${@:2}"
	if agent_runs "$1"; then larsctl "$1" reload; fi
}

start_both_agents() {
	install -d -m 700 "$IMAGES"
	each_host reconfigure
	each_host start_agent
	wait_until each_host sees_all_peers
}

# A hook of the operator's, which libvirt calls as a copy starts on host-b. It counts the starts,
# waits while there is a file $LAB/NAME.hold, and fails if there is a $LAB/NAME.veto.
write_gate() {
	install -D /dev/stdin "$SCRATCH/files/etc/libvirt/hooks/qemu.d/gate" <<-END
		#!/bin/sh
		[ "\$2 \$(hostname)" = 'prepare host-b' ] || exit 0
		echo >>"$LAB/\$1.starts"
		while [ -e "$LAB/\$1.hold" ]; do sleep 0.1; done
		[ ! -e "$LAB/\$1.veto" ]
	END
}

moves_lab_up() {
	write_gate
	lab_up 2
	require "the agents find each other" start_both_agents
}

# --- Guests ---

# settings ATTRIBUTES [MORE_METADATA]: for "elements".
settings() { echo "<metadata><l:settings xmlns:l='urn:larsd:settings:1' $1/>${2:-}</metadata>"; }

# file_disk PATH [FORMAT], cdrom PATH: for "devices".
file_disk() {
	echo "<disk type='file'><driver type='${2:-raw}'/><source file='$1'/><target dev='vda'/></disk>"
}
cdrom() { echo "<disk type='file' device='cdrom'><source file='$1'/><target dev='hdc'/></disk>"; }

is_known() { reports "$1" 'any(.name == env.NAME and .move_id == "")' vms; }
comes_to_know() { NAME=$2 wait_until is_known "$1"; }

# guest HOST NAME [KEY=VALUE...], persistent_guest ...: return once the agent knows it.
guest() { start_guest "$1" "$2" memory=16 span=4 "${@:3}" && comes_to_know "$1" "$2"; }
persistent_guest() { start_persistent_guest "$1" "$2" memory=16 span=4 "${@:3}" && comes_to_know "$1" "$2"; }

# change_settings HOST NAME ATTRIBUTES: returns once the agent has them, which a new group shows.
change_settings() {
	local flags=(--live) group=g$SRANDOM
	if virsh_on "$1" list --persistent --name | grep -xF -- "$2"; then flags+=(--config); fi
	virsh_on "$1" metadata "$2" urn:larsd:settings:1 --key l "${flags[@]}" --set "<settings $3 Group='$group'/>"
	wait_until reports "$1" "any(.group == \"$group\")" vms
}

allow() { change_settings "$1" "$2" "Mechanisms='$3'"; }

has_autostart() { virsh_on "$1" list --autostart --name | grep -xF -- "$2"; }

remove() {
	virsh_on "$1" undefine --nvram --snapshots-metadata --checkpoints-metadata "$2" 2>/dev/null || true
	virsh_on "$1" destroy "$2"
}

# --- Moves ---

# moves FROM NAME MECHANISM: to the other host. Its record is left in $SCRATCH/move.
moves() {
	local to
	to=$(other_host "$1")
	larsctl "$1" move "$2" "$to" --json | tee "$SCRATCH/move"
	last_move ".outcome == \"moved\" and .mechanism == \"$3\""
	prints "$to" hosts_of "$2" --all
	comes_to_know "$to" "$2"
}

last_move() { prints true jq "$1" "$SCRATCH/move"; }
could_move() { larsctl "$1" move "$2" "$(other_host "$1")" --dry-run; }

# stays HOST NAME OUTCOME REFUSAL TEXT: a move ends so, "larsctl why" gives that cause, and the guest runs on.
stays() {
	not larsctl "$1" move "$2" "$(other_host "$1")" --json >"$SCRATCH/move"
	cat "$SCRATCH/move"
	# What the guest's XML rules out is refused before there is a move.
	[[ $3 == refused && ! -s $SCRATCH/move ]] || last_move ".outcome == \"$3\""
	TEXT=$5 reports "$1" ".targets[0] | .refusal == \"$4\" and (.detail | contains(env.TEXT))" why "$2"
	wait_until runs_only_on "$1" "$2"
	beats_on "$1" "$2"
	unharmed "$2" "${RESTARTS:-0}"
}

# is_refused HOST NAME REFUSAL TEXT
is_refused() { stays "$1" "$2" refused "$3" "$4"; }

# has_xml HOST NAME TEXT [FLAG...]
has_xml() { virsh_on "$1" dumpxml "$2" "${@:4}" | grep -F -- "$3"; }

nothing_is_left() {
	prints '' ls -A "$IMAGES"
	prints '' each_host virsh_on pool-list --all --name
	wait_until each_host reports '.booked_vcpus == 0' status
}
