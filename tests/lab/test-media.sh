#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Media that are deleted, optional or missing on the target, and the commands that a refusal gives for them.
# Takes about 40 s.
# shellcheck source=tests/lab/refusals.sh
. "$(dirname "$0")/refusals.sh"

make_iso() { truncate -s 1M "$LAB/host-a$LOCAL/$1"; }
drive() { echo "<disk type='file' device='cdrom'><source file='$LOCAL/$1' ${2:-}/><target dev='hdc'/></disk>"; }

# virt-install starts a VM with a seed, defines it without, and deletes the seed.
cloud_init_guest_moves() {
	on host-a virt-install --name fresh --virt-type qemu --machine pc --memory 32 --osinfo generic --import \
		--cloud-init --disk none --network none --graphics vnc --noautoconsole \
		--channel unix,target.type=virtio,target.name=org.qemu.guest_agent.0 \
		--serial "file,path=/var/log/libvirt/console/fresh.log,source.seclabel.model=dac,source.seclabel.relabel=no" \
		--xml ./devices/serial/source/@append=on \
		--boot "kernel=$LAB/shared/guest.elf,kernel_args='rate=0 span=4 disk=0'"
	beats_on host-a fresh
	comes_to_know host-a fresh
	has_xml host-a fresh cloudinit.iso

	touch "$LAB/fresh.veto"
	stays host-a fresh failed failed ''
	has_xml host-a fresh cloudinit.iso
	last_move '.detail | contains("is empty") | not'
	rm "$LAB/fresh.veto"

	moves host-a fresh live
	last_move '.detail | test("^Its drive hd. is empty on the target, since [^ ]*cloudinit.iso has been deleted.$")'
	not has_xml host-b fresh cloudinit.iso
	has_xml host-b fresh "device='cdrom'"
	carries_on host-b fresh
	moves host-b fresh live
	remove host-a fresh
	# virt-install has made it for the seed.
	virsh_on host-a pool-destroy boot
	virsh_on host-a pool-undefine boot
}

# A save would end the only QEMU that can still read the file.
deleted_medium_is_not_lost_by_a_save() {
	local name="it's \$web"
	make_iso seed.iso
	guest host-a "$name" devices="$(drive seed.iso)" elements="$(settings "Mechanisms='suspend'")"
	rm "$LAB/host-a$LOCAL/seed.iso"
	dry_run_refuses "$name" 'seed.iso, which has been deleted' 'hdc --eject --live'
	follow_advice
	arrives "$name" suspend
}

optional_medium_keeps_nobody() {
	make_iso tools.iso
	persistent_guest host-a ejected devices="$(drive tools.iso "startupPolicy='optional'")"
	virsh_on host-a change-media ejected hdc --eject --live
	arrives ejected

	persistent_guest host-a inserted devices="$(drive tools.iso "startupPolicy='optional'")"
	moves host-a inserted live
	last_move '.detail | contains("Its drive hdc is empty if the target lacks")'
	remove host-b inserted
}

refusal_says_where_the_medium_is() {
	make_iso setup.iso
	persistent_guest host-a web devices="$(drive setup.iso)"
	dry_run_refuses web "$IN_BOTH" 'virsh change-media web hdc --eject --live --config'
	follow_advice
	could_move host-a web

	virsh_on host-a change-media web hdc "$LOCAL/setup.iso" --insert --config
	dry_run_refuses web "$IN_DEFINITION" 'virsh change-media web hdc --eject --config'
	follow_advice

	virsh_on host-a change-media web hdc "$LOCAL/setup.iso" --insert --live
	dry_run_refuses web "$IN_RUNNING" 'virsh change-media web hdc --eject --live'
	allow host-a web restart
	could_move host-a web
	allow host-a web live
	follow_advice
	arrives web
}

moves_lab_up
check "a guest that virt-install --cloud-init has just made moves, and keeps its seed if it stays" cloud_init_guest_moves
check "a save is refused while a drive holds a deleted file, and the advice mends that" deleted_medium_is_not_lost_by_a_save
check "an optional medium keeps no guest" optional_medium_keeps_nobody
check "a refusal says which XML has the medium, and how to eject it" refusal_says_where_the_medium_is
check "no image, pool or booking is left" nothing_is_left
