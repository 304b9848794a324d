#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The files that a move leaves behind: when larsd removes or replaces one, and when it doesn't.
# Takes about 60 s.
# shellcheck source=tests/lab/local-disks.sh
. "$(dirname "$0")/local-disks.sh"

leftover_is_recorded() {
	new_image host-a db.qcow2 8M
	local_guest db db.qcow2
	moves host-a db live
	kill_agent host-a
	start_agent host-a
	wait_until each_host sees_all_peers
	leftover_is host-a db ".state == \"unused\" and .kind == \"disk\" and .path == \"$LOCAL/db.qcow2\" and .bytes > 2 * $MIB"
	reports host-b 'map(.host) == ["host-a"]' leftovers --all
	has_its_data host-a db.qcow2
}

# is_protected STATE TEXT: neither a removal nor a return touches it.
is_protected() {
	cp "$(on_disk host-a db.qcow2)" "$SCRATCH/before"
	leftover_is host-a db ".state == \"$1\""
	says 1 "$2" larsctl host-a leftovers --remove
	is_refused host-b db storage 'larsd leaves it alone'
	cmp "$(on_disk host-a db.qcow2)" "$SCRATCH/before"
}

used_leftover_stays() {
	on host-a mkdir /var/lib/libvirt/clones
	on host-a qemu-img create -q -f qcow2 -b "$LOCAL/db.qcow2" -F qcow2 /var/lib/libvirt/clones/clone.qcow2
	virsh_on host-a pool-define-as clones dir --target /var/lib/libvirt/clones
	is_protected in-use 'the overlay /var/lib/libvirt/clones/clone.qcow2'
	virsh_on host-a pool-undefine clones

	on host-a ln -s "$LOCAL/db.qcow2" "$LOCAL/link"
	"$(dirname "$0")/lab" xml rescue disk="$(file_disk "$LOCAL/link" qcow2)" | virsh_on host-a define /dev/stdin
	is_protected in-use 'the VM rescue'
	virsh_on host-a undefine rescue
	on host-a rm "$LOCAL/link"
	leftover_is host-a db '.state == "unused"'
}

changed_leftover_stays() {
	cp -p "$(on_disk host-a db.qcow2)" "$SCRATCH/times"
	on host-a qemu-io -c 'write -q -P 7 1M 4k' "$LOCAL/db.qcow2"
	touch -r "$SCRATCH/times" "$(on_disk host-a db.qcow2)"
	is_protected changed 'has been changed'
	on host-a rm "$LOCAL/db.qcow2"
	has_no_leftover host-a
	travels host-b db
}

# The backup has a leftover on host-a, at the path where the VM's only disk is by now.
restored_journal_removes_nothing() {
	moves host-a db live
	leftover_is host-a db '.state == "unused"'
	stop_agent host-a
	on host-a cp -a /var/lib/larsd /var/lib/larsd.backup
	start_agent host-a
	wait_until each_host sees_all_peers
	travels host-b db
	larsctl host-b leftovers --remove
	virsh_on host-a dumpxml --inactive db >"$SCRATCH/db.xml"
	virsh_on host-a shutdown db
	wait_until prints 'shut off' virsh_on host-a domstate db
	virsh_on host-a undefine db
	stop_agent host-a
	on host-a sh -c 'rm -r /var/lib/larsd/* && cp -a /var/lib/larsd.backup/. /var/lib/larsd'
	start_agent host-a
	wait_until each_host sees_all_peers
	says 1 'has been changed' larsctl host-a leftovers --remove
	virsh_on host-a define /dev/stdin <"$SCRATCH/db.xml"
	virsh_on host-a start db
	carries_on host-a db 1
	comes_to_know host-a db
}

leftover_expires() {
	moves host-a db live
	stop_agent host-b
	wait_until not sees_all_peers host-a
	reconfigure host-a KeepLeftovers=1s '[VM]' CopyDisks=yes
	holds_for 3 leftover_is host-a db '.state == "unused"'
	start_agent host-b
	wait_until not test -e "$(on_disk host-a db.qcow2)"
	has_no_leftover host-a
	carries_on host-b db 1
	remove host-b db
	copying KeepLeftovers=infinity
}

uefi_and_tpm_state_are_leftovers() {
	local nvram=/var/lib/libvirt/qemu/nvram/secure_VARS.fd
	virsh_on host-a define /dev/stdin <<-END
		<domain type='qemu'><name>secure</name><memory unit='MiB'>64</memory><features><acpi/></features>
		<os><type machine='q35'>hvm</type><loader readonly='yes' type='pflash'>/usr/share/OVMF/OVMF_CODE.fd</loader>
		<nvram template='/usr/share/OVMF/OVMF_VARS.fd'>$nvram</nvram></os>
		<devices><tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm></devices></domain>
	END
	virsh_on host-a start secure
	comes_to_know host-a secure
	for from in host-a host-b host-a; do
		moves "$from" secure live
		reports "$from" 'map([.kind, .state]) | sort == [["tpm", "unused"], ["uefi", "unused"]]' leftovers
		has_no_leftover "$(other_host "$from")"
	done
	larsctl host-a leftovers --remove secure
	not on host-a test -e "$nvram"
	prints '' on host-a ls -A /var/lib/libvirt/swtpm
	moves host-b secure live
	remove host-a secure
}

moves_lab_up
require "the hosts copy disks" copying
check "a leftover is recorded, and kept" leftover_is_recorded
check "a leftover that an overlay or a VM uses stays" used_leftover_stays
check "a leftover that was changed stays" changed_leftover_stays
check "a restored journal doesn't cost a VM its disk" restored_journal_removes_nothing
check "KeepLeftovers= removes a leftover, but not while the VM's host is silent" leftover_expires
check "UEFI variables and TPM state are leftovers too" uefi_and_tpm_state_are_leftovers
check "no image, pool or booking is left" nothing_is_left
