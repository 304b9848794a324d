#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A host's state directory is restored from a backup that was taken during a move.
# Suite: handover
# Takes about 230 s.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"

# archive_state HOST FILE [TAR_OPTION...]
archive_state() {
	signal_agent "$1" STOP
	on "$1" tar -cf "$2" -C "$STATE_DIRECTORY" "${@:3}" .
	signal_agent "$1" CONT
}

back_up() { archive_state "$1" "$SCRATCH/backup.tar"; }

restore() {
	stop_agent "$1"
	on "$1" find "$STATE_DIRECTORY" -mindepth 1 -delete
	on "$1" tar -xf "$SCRATCH/backup.tar" -C "$STATE_DIRECTORY"
	start_agent "$1"
}

is_leaving() { virsh_on "$SOURCE" dumpxml "$1" | grep -E ' (move|leaving)='; }
never_started_again() { prints 1 grep -c ': starting up' "$LAB/$1/var/log/libvirt/qemu/$2.log"; }

source_starts_nothing() {
	start_new_agents
	start_subject "$1" linger=3
	begin_move "$1"
	wait_until is_leaving "$1"
	back_up "$SOURCE"
	carries_on "$TARGET" "$1" 1
	wait_until each_host has_no_open_move

	stop_agent "$TARGET"
	restore "$SOURCE"
	wait_until is_unsettled "$SOURCE"
	never_started_again "$SOURCE" "$1"
	runs_only_on "$TARGET" "$1"

	# The target still knows how the move ended.
	start_agent "$TARGET"
	wait_until each_host has_no_open_move
	never_started_again "$SOURCE" "$1"
	carries_on "$TARGET" "$1" 1
	left_nothing_behind "$TARGET" "$1"
	remove_guest "$TARGET" "$1"
}

transient_source_starts_nothing() { TRANSIENT=1 source_starts_nothing "$@"; }

target_starts_nothing() {
	start_new_agents
	start_subject "$1"
	reach_committed "$1"
	back_up "$TARGET"
	release_all
	carries_on "$TARGET" "$1" 1
	wait_until each_host has_no_open_move
	larsctl "$TARGET" move "$1" "$SOURCE"

	restore "$TARGET"
	wait_until each_host has_no_open_move
	never_started_again "$TARGET" "$1"
	carries_on "$SOURCE" "$1" 2
	left_nothing_behind "$SOURCE" "$1"
	remove_guest "$SOURCE" "$1"
}

# back_up_database HOST FILE: as the manual advises, without the marks of open moves.
back_up_database() { archive_state "$1" "$2" --exclude ./moves; }

# restore_database HOST FILE: on a host whose agent is stopped.
restore_database() {
	on "$1" find "$STATE_DIRECTORY" -name 'larsd.db*' -delete
	on "$1" tar -xf "$2" -C "$STATE_DIRECTORY"
}

# forgotten_move_starts_nothing GUEST [full]: the state directory may be full as the agent forgets the move.
forgotten_move_starts_nothing() {
	start_new_agents
	TRANSIENT=1 start_subject "$1"
	back_up_database "$SOURCE" "$SCRATCH/before.tar"
	reach_starting "$1"
	back_up_database "$SOURCE" "$SCRATCH/during.tar"

	kill_agent "$SOURCE"
	restore_database "$SOURCE" "$SCRATCH/before.tar"
	if [[ ${2:-} ]]; then strike_disk "$SOURCE"; fi
	start_agent "$SOURCE"
	if [[ ${2:-} ]]; then mend_disk "$SOURCE"; fi
	release_all
	wait_until is_unsettled "$TARGET"
	says 1 'Say with --host' larsctl "$SOURCE" resolve "$(open_move_id "$TARGET")" keep
	says 0 "$TARGET gives up its copy" larsctl "$SOURCE" resolve --host "$TARGET" "$(open_move_id "$TARGET")" drop
	wait_until each_host has_no_open_move
	start_guest host-c "$1"

	stop_agent "$SOURCE"
	restore_database "$SOURCE" "$SCRATCH/during.tar"
	start_agent "$SOURCE"
	wait_until each_host has_no_open_move
	never_started_again "$SOURCE" "$1"
	prints '' hosts_of "$1"
	beats_on host-c "$1"
	remove_guest host-c "$1"
}

fault_lab_up 3
check "a source that is put back into a restart boots no second copy" source_starts_nothing restart-defined
check "nor of a transient guest" transient_source_starts_nothing restart-transient
check "a target that is put back into a move loads no second copy" target_starts_nothing restart-back
check "a move that one backup forgets and the next brings back boots no second copy" forgotten_move_starts_nothing restart-twice
check "nor if the state directory was full meanwhile" forgotten_move_starts_nothing restart-full full
