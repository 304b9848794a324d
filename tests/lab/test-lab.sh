#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The other tests are only as good as the lab's guest and its judge, so these are shown real harm.
# Takes about 50 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly ODD_NAME="Zoë's \"db\" & co"

# judged_for TEXT NAME [RESTARTS]
judged_for() {
	local verdict
	verdict=$(not unharmed "${@:2}")
	grep -F "$1" <<<"$verdict"
}

is_judged() { wait_until says 1 "$1" unharmed "${@:2}"; }
has_booted_again() { (($(grep -c '^T 1 ' "$LAB/$1/var/log/libvirt/console/$2.log") == 2)); }
disk_of() { echo "$LAB/disks/$1.raw"; }

migrates() {
	start_guest host-a "$ODD_NAME" rate=4000 span=12
	virsh_on host-a migrate --live --p2p --tls --bandwidth 24 "$ODD_NAME" qemu+tls://host-b/system
	carries_on host-b "$ODD_NAME"
}

outlives_libvirtd() {
	kill_libvirtd host-b
	start_libvirtd host-b
	carries_on host-b "$ODD_NAME"
	virsh_on host-b destroy "$ODD_NAME"
}

restarts() {
	start_guest host-a polite
	writes_on host-a polite
	virsh_on host-a shutdown polite
	wait_until prints '' hosts_of polite
	start_guest host-b polite
	carries_on host-b polite 1
	judged_for 'booted 2 times' polite
}

# It goes on from the last write of its first boot.
reboots() {
	virsh_on host-b reboot polite
	wait_until has_booted_again host-b polite
	carries_on host-b polite 2
	judged_for 'booted 3 times' polite 1
	virsh_on host-b destroy polite
}

ignores_button() {
	start_guest host-a deaf deaf=1
	virsh_on host-a shutdown deaf
	beats_on host-a deaf 20
}

is_reset() {
	virsh_on host-a reset deaf
	wait_until has_booted_again host-a deaf
	works_on host-a deaf
	prints 'it was started again without a clean shutdown' not unharmed deaf 1
	virsh_on host-a destroy deaf
}

is_restored_twice() {
	start_guest host-a twin
	virsh_on host-a save twin "$LAB/shared/twin.save"
	each_host virsh_on restore "$LAB/shared/twin.save"
	each_host beats_on twin 5
	judged_for 'ran twice: beat' twin
	is_judged 'had a second writer' twin
	each_host virsh_on destroy twin
}

is_started_twice() {
	each_host start_guest double
	each_host beats_on double 40
	judged_for 'ran twice: a second boot' double 1
	each_host virsh_on destroy double
}

# stop_after_writing NAME: shuts it down on host-a.
stop_after_writing() {
	writes_on host-a "$1"
	virsh_on host-a shutdown "$1"
	wait_until prints '' hosts_of "$1"
}

loses_a_write() {
	start_guest host-a forgetful
	writes_on host-a forgetful
	unharmed forgetful
	virsh_on host-a suspend forgetful
	dd if=/dev/zero of="$(disk_of forgetful)" bs=8K count=1 conv=notrunc
	virsh_on host-a resume forgetful
	is_judged 'its disk lost a write: on host-a' forgetful
	virsh_on host-a destroy forgetful
}

# The disk is whole in itself, so the guest can't tell.
restarts_on_an_older_disk() {
	start_guest host-a stale
	writes_on host-a stale
	virsh_on host-a suspend stale
	cp "$(disk_of stale)" "$SCRATCH/older"
	virsh_on host-a resume stale
	writes_on host-a stale
	stop_after_writing stale
	cp "$SCRATCH/older" "$(disk_of stale)"
	start_guest host-b stale
	is_judged 'came from host-a and from host-b' stale 1
	virsh_on host-b destroy stale
}

# Record 1 is in sector 1, and the later ones stay.
restarts_with_a_write_missing() {
	start_guest host-a holed
	stop_after_writing holed
	dd if=/dev/zero of="$(disk_of holed)" seek=1 count=1 conv=notrunc
	start_guest host-b holed
	is_judged 'its disk lost a write: on host-b' holed 1
	virsh_on host-b destroy holed
}

# If both ran, one might cover each write of the other's, and only the other would notice.
shares_its_disk() {
	start_guest host-a owner
	writes_on host-a owner
	virsh_on host-a suspend owner
	start_guest host-b intruder disk="$(lab disk owner)"
	writes_on host-b intruder
	virsh_on host-b destroy intruder
	virsh_on host-a resume owner
	is_judged 'its disk had a second writer: on host-a' owner
}

loses_its_disk_server() {
	on switch kill -KILL "$(<"$LAB/disks/owner.pid")"
	is_judged 'its disk failed' owner
	virsh_on host-a destroy owner
}

boots_without_its_disk() {
	lab xml bare | sed '/<disk/d' | virsh_on host-a create /dev/stdin
	is_judged 'without its disk' bare
	virsh_on host-a destroy bare
}

# libvirt hands the image to QEMU's user, and back.
uses_an_image_as_its_own_user() {
	local image=/var/lib/libvirt/images/local.qcow2 user
	on host-a qemu-img create -q -f qcow2 "$image" 1M
	on host-a chmod 600 "$image"
	start_guest host-a local disk="$image"
	writes_on host-a local
	user=$(on host-a ps -o uid= -C qemu-system-x86)
	((user != 0))
	prints "$((user))" on host-a stat --format=%u "$image"
	virsh_on host-a destroy local
	prints 0 on host-a stat --format=%u "$image"
}

as_larsd() { on host-b setpriv --reuid larsd --regid larsd --init-groups "$@"; }

# libvirtd has been restarted on this host.
larsd_has_only_libvirt() {
	as_larsd virsh --quiet list
	not as_larsd ls /var/lib/libvirt/images
	not as_larsd cat /etc/libvirt/qemu.conf
	not as_larsd cat /var/log/libvirt/qemu/polite.log
	not as_larsd cat /etc/pki/libvirt/private/serverkey.pem
	not as_larsd cat /etc/pki/qemu/server-key.pem
}

# A real guest can't be made to lose memory or beats on demand.
loses_memory_and_beats() {
	printf 'T %s 7 0;\n' '1 0' '2 0' '9 4' >"$LAB/host-a/var/log/libvirt/console/made-up.log"
	judged_for '4 bad pages' made-up
	judged_for 'skipped beats' made-up
}

# Of the 65 ports that the host may draw from here, all but the last are QEMU's.
draws_no_port_of_qemu() {
	# shellcheck disable=SC2016 # for the inner shell
	on host-a bash -ec 'range=/proc/sys/net/ipv4/ip_local_port_range usual=$(cat "$range")
		echo 49152 49216 >"$range"
		exec 3<>/dev/tcp/host-b/16514
		echo "$usual" >"$range"
		ss --no-header --numeric --tcp dst :16514 | grep -F :49216'
}

leaves_nothing() {
	lab down
	test ! -e "$LAB"
	not grep -qsF "$LAB" /proc/[0-9]*/mountinfo
}

bare_lab_up 2
require "a busy guest with an odd name migrates unharmed" migrates
check "a guest outlives its libvirtd" outlives_libvirtd
check "a guest powers off at the button, and its restart is harm only if not allowed" restarts
check "it reboots cleanly, and keeps its disk" reboots
check "a deaf guest ignores the button" ignores_button
check "a reset is harm, though the disk comes through" is_reset
check "an image restored on two hosts is harm" is_restored_twice
check "a guest started on two hosts is harm" is_started_twice
check "a lost write is harm" loses_a_write
check "and so is one lost between two boots" restarts_with_a_write_missing
check "and a boot from an older copy of the disk" restarts_on_an_older_disk
check "a second writer is harm" shares_its_disk
check "an I/O error is harm" loses_its_disk_server
check "a boot without the disk is harm" boots_without_its_disk
if ((EUID == 0)); then
	check "QEMU runs as its own user, and owns an image only while it runs" uses_an_image_as_its_own_user
	check "larsd's user may call libvirt, and read none of its secrets" larsd_has_only_libvirt
fi
check "bad pages and skipped beats are harm" loses_memory_and_beats
check "an outgoing connection never has one of QEMU's ports" draws_no_port_of_qemu
check "the lab leaves no file, and no process with its mounts" leaves_nothing
