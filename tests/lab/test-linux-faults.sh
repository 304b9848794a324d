#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Moves of the Linux guest on GlusterFS that are held up, or that fail once the target has a whole copy.
# Suite: linux
# Takes about 120 s.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"

readonly SAVED=$GLUSTER/saved
# The guest sets its clock at boot from one that counts whole seconds.
readonly HELD_SECONDS=10 CLOCK_SLACK_SECONDS=3

prepare() {
	gluster_up
	linux_up
	on "$SOURCE" mkdir -m 700 "$SAVED"
	start_agents '[Agent]' LogLevel=debug '[Migration]' "SaveDirectory=$SAVED" '[VM suspend-*]' Mechanisms=suspend
}

start_linux_subject() {
	start_linux_guest "$SOURCE" "$1" "$GLUSTER"
	wait_until reports "$SOURCE" "any(.name == \"$1\")" vms
}

# clock_is_right HOST GUEST
clock_is_right() {
	local earliest=$((EPOCHSECONDS - CLOCK_SLACK_SECONDS)) guest
	guest=$(virsh_on "$1" domtime "$2") || return
	guest=${guest//[^0-9]/}
	((guest >= earliest && guest <= EPOCHSECONDS + CLOCK_SLACK_SECONDS)) && return
	echo "the guest's clock is $((EPOCHSECONDS - guest)) s behind"
	false
}

clock_is_set_after_suspend() {
	local guest=suspend-late
	start_linux_subject $guest
	wait_until clock_is_right "$SOURCE" $guest
	reach_starting $guest
	sleep $HELD_SECONDS
	release_all
	linux_carries_on "$TARGET" $guest
	last_move_has "$SOURCE" $guest '.mechanism == "suspend"'
	wait_until clock_is_right "$TARGET" $guest
	remove_linux_guest "$TARGET" $guest
}

# The guest's memory knows only the disk that the snapshot has made the base of an overlay.
snapshot_keeps_saved_guest_off() {
	local guest=suspend-snapshot xml
	start_linux_subject $guest
	xml=$(virsh_on "$SOURCE" dumpxml --inactive $guest)
	reach_starting $guest
	virsh_on "$SOURCE" snapshot-create-as $guest late --disk-only --atomic
	release_all
	wait_until last_move_has "$SOURCE" $guest '.unsettled and (.detail | test("took a snapshot.*virsh edit"))'
	wait_until prints '' hosts_of $guest # the target drops its paused copy meanwhile

	virsh_on "$SOURCE" define /dev/stdin <<<"$xml"
	linux_carries_on "$SOURCE" $guest
	wait_until each_host has_no_open_move
	virsh_on "$SOURCE" snapshot-delete --metadata $guest late

	reach_starting $guest
	virsh_on "$SOURCE" snapshot-create-as $guest again --disk-only --atomic --no-metadata
	release_all
	wait_until is_unsettled "$SOURCE"
	larsctl "$SOURCE" resolve "$(open_move_id "$SOURCE")" keep
	wait_until last_move_has "$SOURCE" $guest '.outcome == "stopped" and (.detail | test("don.t restore that"))'
	wait_until prints '' hosts_of $guest
	virsh_on "$SOURCE" undefine $guest
}

owner_of() { on "$SOURCE" stat --format='%U:%G %a' "$GLUSTER/$1.qcow2"; }

# failed_move_leaves_disk GUEST: the target's replies are lost, so its whole copy has to be dropped.
failed_move_leaves_disk() {
	local owner
	start_linux_subject "$1"
	owner=$(owner_of "$1")
	[[ $owner == libvirt-qemu:*' 600' ]]
	reach_copied "$1"
	wait_until each_host has_no_open_move
	release_all
	last_move_has "$SOURCE" "$1" '.outcome == "failed"'
	wait_until not has_qemu "$TARGET" "$1"
	linux_carries_on "$SOURCE" "$1"
	prints "$owner" owner_of "$1"
	remove_linux_guest "$SOURCE" "$1"
}

# libvirt counts a disk's users in extended attributes. This is how it acts where there are none, as on NFS.
forget_owners() {
	echo 'remember_owner = 0' >>"$LAB/$1/etc/libvirt/qemu.conf" && kill_libvirtd "$1" && start_libvirtd "$1"
}

# Dropping a copy would then give the disk to root, so the move must not begin.
uncounted_disk_is_refused() {
	local guest=live-uncounted owner
	release_all
	each_host forget_owners
	start_linux_subject $guest
	owner=$(owner_of $guest)
	not larsctl "$SOURCE" move $guest "$TARGET"
	last_move_has "$SOURCE" $guest '.outcome == "refused" and (.detail | contains("remember_owner"))'
	linux_carries_on "$SOURCE" $guest
	prints "$owner" owner_of $guest
}

needs linux gluster
fault_lab_up 2
require "the hosts share GlusterFS" prepare
check "after a suspend move that was held up, the guest's clock is right" clock_is_set_after_suspend
check "a snapshot of a saved guest keeps its memory from the old disk, until it has that disk back" \
	snapshot_keeps_saved_guest_off
check "when a whole copy is dropped, the source's guest writes on and its disk keeps its owner" \
	failed_move_leaves_disk live-counted
check "where libvirt doesn't count a disk's users, the move is refused and the setting is named" \
	uncounted_disk_is_refused
