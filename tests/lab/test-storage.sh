#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Storage as operators have it: file systems that larsd doesn't know, pools of their own, and servers on which
# libvirt can't remember a disk's owner or root is squashed. GlusterFS stands in for NFS, and bindfs for a file
# system such as ceph-fuse.
# Takes about 90 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"

readonly FUSED=/var/lib/libvirt/fused QEMU_CONF=/etc/libvirt/qemu.conf
readonly DISKS=$GLUSTER/disks SAVED=$GLUSTER/saved

# new_disk HOST PATH
new_disk() { on "$1" sh -ec "truncate -s 1M $2; chmod 600 $2"; }
volume_disk() { echo "<disk type='volume'><driver type='raw'/><source pool='$1' volume='$2'/><target dev='vda'/></disk>"; }

# mount_fuse HOST DIRECTORY: shows a directory of the machine's at $FUSED.
mount_fuse() { on "$1" sh -ec "mkdir -p $FUSED; bindfs $2 $FUSED"; }
unmount_fuse() { on "$1" umount --lazy "$FUSED"; }
suggests_no_removal() { reports "$1" '.targets[0].detail | test("remove|rename|delete") | not' why "$2"; }

unknown_file_system_is_unproven() {
	mkdir "$LAB/shared/cluster"
	each_host mount_fuse "$LAB/shared/cluster"
	new_disk host-a "$FUSED/only.raw"
	guest host-a unknown disk="$FUSED/only.raw" elements="$(settings "CopyDisks='yes'")"
	is_refused host-a unknown storage "can't tell whether other hosts share it"
	suggests_no_removal host-a unknown
	allow host-a unknown suspend
	is_refused host-a unknown storage "can't tell whether other hosts share it"
	remove host-a unknown
}

medium_on_unknown_file_system_is_compared() {
	new_disk host-a "$FUSED/setup.iso"
	guest host-a reader devices="$(cdrom "$FUSED/setup.iso")"
	could_move host-a reader
	remove host-a reader
	each_host unmount_fuse
}

exported_disk_is_no_leftover() {
	new_disk host-a "$FUSED/exported.raw"
	mount_fuse host-b "$LAB/host-a$FUSED"
	guest host-a exporter disk="$FUSED/exported.raw" elements="$(settings "CopyDisks='yes'")"
	is_refused host-a exporter storage 'may be the very disk'
	suggests_no_removal host-a exporter
	remove host-a exporter
	unmount_fuse host-b
}

# start_pool HOST NAME DIRECTORY
start_pool() { virsh_on "$1" pool-create-as "$2" dir --target "$3"; }
volumes() { virsh_on "$1" vol-list "$2" | awk '{ print $1 }'; }

# A pool lists a file that was put there behind its back once it is refreshed.
pools_are_not_refreshed() {
	each_host start_pool media "$LOCAL"
	each_host new_disk "$LOCAL/tools.iso"
	guest host-a pooled devices="$(cdrom "$LOCAL/tools.iso")"
	moves host-a pooled live
	prints '' each_host volumes media
	remove host-b pooled
}

pool_is() { virsh_on "$1" pool-info "$2" | grep -E "^State: +$3$"; }

# The target's pool is first one that nobody has started, and then one that any refresh would stop.
pools_are_neither_started_nor_stopped() {
	local directory=$LOCAL/fragile
	each_host on mkdir "$directory"
	start_pool host-a fragile "$directory"
	virsh_on host-b pool-define-as fragile dir --target "$directory"
	virsh_on host-a vol-create-as fragile kept.raw 1M
	guest host-a keeper disk="$(volume_disk fragile kept.raw)" elements="$(settings "CopyDisks='yes'")"
	is_refused host-a keeper storage 'no active pool fragile'
	pool_is host-b fragile inactive

	virsh_on host-b pool-start fragile
	on host-b rmdir "$directory"
	is_refused host-a keeper storage 'no directory'
	each_host pool_is fragile running
	not virsh_on host-b pool-refresh fragile
	pool_is host-b fragile inactive

	remove host-a keeper
	virsh_on host-a pool-destroy fragile
	virsh_on host-b pool-undefine fragile
}

copied_volume_comes_and_goes() {
	virsh_on host-a vol-create-as media own.raw 1M
	guest host-a copied disk="$(volume_disk media own.raw)" elements="$(settings "CopyDisks='yes'")"
	could_move host-a copied
	not on host-b test -e "$LOCAL/own.raw"
	moves host-a copied live
	prints own.raw volumes host-b media
	on host-a rm "$LOCAL/own.raw"
	moves host-b copied live
	carries_on host-a copied
	remove host-a copied
	each_host virsh_on pool-destroy media
}

# last_move_of HOST NAME FILTER
last_move_of() { NAME=$2 reports "$1" "map(select(.vm_name == env.NAME)) | max_by(.created_usec) | $3" moves; }

# With one slot, the second move waits with its booking while the first is held.
disk_is_made_as_move_begins() {
	reconfigure host-a Slots=1
	new_disk host-a "$LOCAL/late.raw"
	guest host-a ahead
	guest host-a late disk="$LOCAL/late.raw" elements="$(settings "CopyDisks='yes'")"
	touch "$LAB/ahead.hold"
	larsctl host-a move ahead host-b --no-wait
	wait_until test -e "$LAB/ahead.starts"
	larsctl host-a move late host-b --no-wait
	wait_until last_move_of host-a late '.state == "waiting"'
	not on host-b test -e "$LOCAL/late.raw"

	echo "another VM's" | on host-b tee "$LOCAL/late.raw"
	rm "$LAB/ahead.hold"
	wait_until last_move_of host-a late '.state == "done" and (.detail | contains("has just made that file"))'
	prints "another VM's" on host-b cat "$LOCAL/late.raw"
	carries_on host-a late
	remove host-a late
	remove host-b ahead
}

unlisted_volume_asks_for_refresh() {
	on host-a install -d -o libvirt-qemu -m 755 "$DISKS"
	each_host start_pool vms "$DISKS"
	virsh_on host-a vol-create-as vms new.raw 1M
	guest host-a newcomer disk="$(volume_disk vms new.raw)"
	is_refused host-a newcomer storage 'virsh pool-refresh vms'
	prints '' volumes host-b vms
	virsh_on host-b pool-refresh vms
	moves host-a newcomer live
	remove host-b newcomer
	each_host virsh_on pool-destroy vms
}

image_is_removed_from_closed_directory() {
	on host-a install -d -m 700 "$SAVED"
	each_host reconfigure "SaveDirectory=$SAVED"
	guest host-a napper elements="$(settings "Mechanisms='suspend'")"
	moves host-a napper suspend
	prints '' on host-b ls -A "$SAVED"
	remove host-b napper
	each_host reconfigure
}

# set_qemu_conf HOST [LINE...]: in place of the last call's lines.
set_qemu_conf() {
	on "$1" sed -i '/^\(dynamic_ownership\|remember_owner\)/d' "$QEMU_CONF"
	printf '%s\n' "${@:2}" | on "$1" tee --append "$QEMU_CONF"
}

restart_libvirtd() {
	kill_libvirtd "$1"
	start_libvirtd "$1"
	wait_until reports "$1" '.lacks == []' status
}

# owner_after_drop NAME: as in an aborted migration, host-b gets a paused copy of a guest that runs on host-a,
# and destroys it. Prints who then owns the disk.
owner_after_drop() {
	{
		virsh_on host-a save "$1" "$IMAGES/by-hand"
		virsh_on host-a restore "$IMAGES/by-hand"
		virsh_on host-b restore --paused "$IMAGES/by-hand"
		virsh_on host-b destroy "$1"
		rm "$IMAGES/by-hand"
		comes_to_know host-a "$1"
	} >&2
	on host-b stat --cached=never --format=%U "$DISKS/$1.raw"
}

# doctor_names HOST TEXT
doctor_names() {
	larsctl "$1" doctor --json >"$SCRATCH/doctor" || true
	TEXT=$2 jq -e 'any(.findings[]; .check == "storage" and .result == "warning" and
		(.message + .remedy | contains(env.TEXT)))' "$SCRATCH/doctor"
}

# All hosts see the guests' kernel, and with different settings they would disagree about its owner.
protect_kernel() { on "$1" mount --bind --read-only "$LAB/shared/guest.elf" "$LAB/shared/guest.elf"; }

remembered_owner_is_safe() {
	each_host protect_kernel
	new_disk host-a "$DISKS/owned.raw"
	guest host-a owned disk="$DISKS/owned.raw"
	prints libvirt-qemu owner_after_drop owned
	could_move host-a owned
}

forgotten_owner_is_refused() {
	local mechanism
	set_qemu_conf host-b 'remember_owner = 0'
	restart_libvirtd host-b
	for mechanism in restart suspend live; do
		allow host-a owned "$mechanism"
		is_refused host-a owned storage 'set remember_owner = 1 or dynamic_ownership = 0'
	done
	doctor_names host-a remember_owner
	prints root owner_after_drop owned
	on host-a chown libvirt-qemu: "$DISKS/owned.raw"
}

disk_that_keeps_its_owner_moves() {
	new_disk host-a "$DISKS/kept.raw"
	on host-a chown libvirt-qemu: "$DISKS/kept.raw"
	guest host-a kept disk="<disk type='file'><driver type='raw'/><target dev='vda'/>
		<source file='$DISKS/kept.raw'><seclabel model='dac' relabel='no'/></source></disk>"
	prints libvirt-qemu owner_after_drop kept
	could_move host-a kept
	remove host-a kept
}

static_ownership_counts_once_in_force() {
	set_qemu_conf host-b 'remember_owner = 0' 'dynamic_ownership = 0'
	is_refused host-a owned storage 'restart libvirtd or virtqemud there'
	restart_libvirtd host-b
	could_move host-a owned
	remove host-a owned
}

root_is_squashed() { says 1 'Permission denied' on "$1" cat "$DISKS/squashed.raw"; }

# As on NFS, libvirt remembers no owner, and an open() is refused at once.
squash_root() {
	each_host set_qemu_conf 'remember_owner = 0'
	each_host restart_libvirtd
	new_disk host-a "$DISKS/squashed.raw"
	on host-a chown libvirt-qemu: "$DISKS/squashed.raw"
	on host-a install -d -o libvirt-qemu -m 700 "$SAVED"
	on switch unshare --mount-proc sh -c "nsenter --mount --target \$(pidof glusterd) \
		gluster --mode=script volume set $GLUSTER_VOLUME server.root-squash on performance.open-behind off"
	wait_until each_host root_is_squashed
}

squashed_root_takes_no_disk() {
	guest host-a squashed disk="$DISKS/squashed.raw"
	prints libvirt-qemu owner_after_drop squashed
	moves host-a squashed live
	carries_on host-b squashed
	remove host-b squashed
}

closed_save_directory_is_refused() {
	each_host reconfigure "SaveDirectory=$SAVED"
	guest host-a sleeper elements="$(settings "Mechanisms='suspend'")"
	is_refused host-a sleeper storage 'its server squashes root (root_squash)'
	doctor_names host-a SaveDirectory=
	each_host reconfigure
}

# Once host-b has opened the image, a bindfs without root's privileges covers the directory. Root can then
# list the image, but neither open nor remove it.
image_that_stays_is_told() {
	touch "$LAB/sleeper.hold"
	larsctl host-a move sleeper host-b --no-wait
	wait_until test -e "$LAB/sleeper.starts"
	chown -R libvirt-qemu: "$IMAGES"
	chmod 755 "$IMAGES"
	on host-b setpriv --bounding-set -dac_override,-dac_read_search,-chown,-fowner bindfs "$IMAGES" "$IMAGES"
	rm "$LAB/sleeper.hold"
	carries_on host-b sleeper
	wait_until each_host reports 'all(.state == "done")' moves
	agent_log host-b | grep -F 'is still there'
	rm "$IMAGES"/*.save
}

if lack=$(gluster_lacks) || { lack="the package bindfs" && ! hash bindfs 2>/dev/null; }; then
	skip "real shared storage needs $lack"
	exit
fi
moves_lab_up
check "a disk on a file system of an unknown type is neither local nor shared" unknown_file_system_is_unproven
check "a medium there is compared by its contents" medium_on_unknown_file_system_is_compared
check "a disk that the source exports to the target is not called a leftover" exported_disk_is_no_leftover
check "no pool of the operator's is refreshed" pools_are_not_refreshed
check "nor is one started, or stopped by a refresh that fails" pools_are_neither_started_nor_stopped
check "a copied volume is listed where it arrives, and comes back" copied_volume_comes_and_goes
check "a disk to copy into is made only as the move begins, and overwrites nothing" disk_is_made_as_move_begins
require "the hosts mount GlusterFS" gluster_up
check "a volume that the target's pool doesn't list is refused, with the remedy" unlisted_volume_asks_for_refresh
check "an image is removed from a shared directory that only root may enter" image_is_removed_from_closed_directory
require "a guest may move where libvirt remembers its disk's owner" remembered_owner_is_safe
check "it is refused where a dropped copy gives its disk to root" forgotten_owner_is_refused
check "a disk with relabel='no' may move there" disk_that_keeps_its_owner_moves
check "dynamic_ownership = 0 counts once libvirtd has read it" static_ownership_counts_once_in_force
require "the server squashes root" squash_root
check "a squashed root takes no disk, so the guest moves" squashed_root_takes_no_disk
check "a save directory that root can't list is refused" closed_save_directory_is_refused
check "an image that can't be removed is told of, and the move is settled" image_that_stays_is_told
check "no image, pool or booking is left" nothing_is_left
