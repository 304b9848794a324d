# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# What the tests of compatibility share: two hosts, each of which runs either today's programs or those of an
# earlier release. The file "releases" lists the releases.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "${BASH_SOURCE[0]}")/moves.sh"

readonly HOOK=/etc/libvirt/hooks/qemu.d/larsd-hook
# No VM moves unless a test asks for it.
readonly SETTINGS=('[Agent]' Mode=act '[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G)

# Takes the place of the harness's, which has the same larsctl for all hosts.
larsctl() { on "$1" timeout "$PATIENCE" "$LAB/$1/larsctl" "${@:2}"; }

# install_larsctl HOST DIRECTORY
install_larsctl() { ln -sf "$2/larsctl" "$LAB/$1/larsctl"; }

# The harness starts larsd from one path on all hosts, so each host mounts a file of its own there.
mount_own_daemon() {
	install /dev/null "$LAB/$1/larsd-program" && on "$1" mount --bind "$LAB/$1/larsd-program" "$SCRATCH/sbin/larsd"
}

# install_programs HOST DIRECTORY
install_programs() {
	cp "$2/larsd" "$LAB/$1/larsd-program"
	on "$1" install "$2/larsd-hook" "$HOOK"
	install_larsctl "$1" "$2"
}

# runs_daemon_of HOST DIRECTORY: two builds may give the same version, so the running program is compared.
runs_daemon_of() { agent_file "$1" exe | cmp - "$2/larsd"; }

is_ready() { reports "$1" '.state != "unknown" and all(.peers[]; .up and .state != "unknown")' status; }
is_in_service() { is_ready "$1" && reports "$1" 'all(., .peers[]; .state != "maintenance")' status; }

# start_fleet DIRECTORY DIRECTORY: the programs for host-a, and those for host-b.
start_fleet() {
	install -d -m 700 "$IMAGES"
	each_host mount_own_daemon
	install_programs host-a "$1"
	install_programs host-b "$2"
	each_host reconfigure "${SETTINGS[@]}"
	each_host start_agent
	runs_daemon_of host-a "$1"
	runs_daemon_of host-b "$2"
	wait_until each_host is_in_service
}

# vm_has HOST NAME FILTER
vm_has() { reports "$1" "any(.name == \"$2\" and ($3))" vms; }

# has_cost HOST VM NAME SECONDS
has_cost() { reports "$1" "any(.name == \"$3\" and .amount_usec == $4 * 1e6)" cost "$2"; }

# born_usec HOST NAME: when the VM's current life began, as that host has it on record.
born_usec() {
	query "$1" "map(select(.name == \"$2\" and .age_known and .ending == \"none\"))[0].born_usec | numbers" export | grep .
}

# upgrade HOST: its agent must have been stopped.
upgrade() {
	install_programs "$1" "$BUILD"
	start_agent "$1"
	runs_daemon_of "$1" "$BUILD"
}

# begin_held_move NAME MECHANISM: a new guest sets out from host-a, and waits just before host-b starts its copy.
begin_held_move() {
	persistent_guest host-a "$1" rate=1000 elements="$(settings "Mechanisms='$2'")"
	touch "$LAB/$1.hold"
	larsctl host-a move "$1" host-b --no-wait
	wait_until test -e "$LAB/$1.starts"
}

release_move() { rm "$LAB/$1.hold"; }

# last_move_has HOST NAME FILTER
last_move_has() { reports "$1" "map(select(.vm_name == \"$2\")) | first | $3" moves; }

# upgrades_during_a_move HOST MECHANISM
upgrades_during_a_move() {
	begin_held_move underway "$2"
	reports "$1" '.moves | length == 1' status
	stop_agent "$1"
	upgrade "$1"
	release_move underway
	wait_until each_host last_move_has underway '.state == "done"'
	each_host last_move_has underway ".outcome == \"moved\" and .mechanism == \"$2\""
	carries_on host-b underway
	wait_until nothing_remains
}

nothing_remains() { prints '' ls -A "$IMAGES" && each_host reports '.moves == [] and .booked_vcpus == 0' status; }

# for_each_release FUNCTION: calls it in a new lab for each release, with $RELEASE the directory of its programs.
# It stops after a release that failed, whose lab then still has the logs.
for_each_release() {
	local releases line version
	"$LAB_SOURCE/build-releases" >"$SCRATCH/releases" || exit
	mapfile -t releases <"$SCRATCH/releases"
	((${#releases[@]} > 0)) || fail "tests/lab/releases lists a release"
	write_gate
	for line in "${releases[@]}"; do
		read -r version RELEASE <<<"$line"
		if [[ -z $RELEASE ]]; then
			skip "release $version, whose commit is not here: a tarball or a shallow clone lacks git's history"
			continue
		fi
		if ((${#HOSTS[@]} > 0)); then
			check "no agent crashed, hung or upset a sanitizer" agents_end_cleanly
			((failed == 0)) || return
			lab down
		fi
		echo "--- release $version"
		lab_up 2
		"$1"
	done
}
