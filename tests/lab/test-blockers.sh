#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A dry run refuses what libvirt or QEMU would: a guest here is refused, then fails to migrate by libvirt
# alone, and moves once the cause is gone. Where a refusal gives a command, that is what removes the cause.
# Takes about 120 s.
# shellcheck source=tests/lab/refusals.sh
. "$(dirname "$0")/refusals.sh"

readonly RUNTIME=/var/lib/libvirt/qemu

vnc() { echo "<graphics type='vnc' $1/>"; }
nic() { echo "<interface type='$1'>$2<rom enabled='no'/></interface>"; }

console_address_must_be_the_targets() {
	persistent_guest host-a bound devices="$(vnc "listen='10.77.0.1'")"
	dry_run_refuses bound 'It listens on 10.77.0.1' "$IN_BOTH" 'shut the VM down and start it again'
	libvirt_fails bound 'Cannot assign requested address'
	follow_advice
	dry_run_refuses bound "$IN_RUNNING" 'virsh shutdown bound'
	start_again bound
	arrives bound
}

drain_plan_is_true() {
	guest host-a local devices="$(vnc "listen='10.77.0.1'")"
	guest host-a plain devices="$(vnc "listen='0.0.0.0'")"
	says 1 "It listens on 10.77.0.1" larsctl host-a drain --dry-run
	remove host-a local
	wait_until larsctl host-a drain --dry-run
	arrives plain
}

# The running VM shows the address that its host's qemu.conf gave it, and the port that libvirt chose.
hosts_own_choices_are_no_needs() {
	echo 'vnc_listen = "10.77.0.1"' | on host-a tee -a /etc/libvirt/qemu.conf
	kill_libvirtd host-a
	start_libvirtd host-a
	guest host-b holder devices="$(vnc "websocket='-1'")"
	guest host-a chosen devices="$(vnc "websocket='-1'")"
	has_xml host-a chosen "address='10.77.0.1'"
	arrives chosen
	remove host-b holder
}

fixed_ports_must_be_free() {
	local serial="<serial type='tcp'><source mode='bind' host='127.0.0.1' service='4555'/></serial>"
	guest host-b squatter devices="$(vnc "port='5950'")$serial"
	persistent_guest host-a fixed devices="$(vnc "port='5950'")"
	dry_run_refuses fixed 'the port 5950, which is in use'
	libvirt_fails fixed 'port 5950'
	follow_advice
	start_again fixed
	arrives fixed

	guest host-a telnet devices="$serial"
	dry_run_refuses telnet 'the port 127.0.0.1:4555, which is in use'
	libvirt_fails telnet 'Address already in use'
	remove host-b squatter

	guest host-a caller devices="${serial/bind/connect}"
	dry_run_refuses caller 'nothing listens on the target'
	libvirt_fails caller 'Connection refused'
	moves host-a telnet live
	arrives caller
	remove host-b telnet
}

make_directory() { on "$1" install -d -m 777 "$RUNTIME/own"; }
make_entropy() { on "$1" ln -s /dev/urandom "$RUNTIME/own/entropy"; }

files_and_directories_must_be_there() {
	make_directory host-a
	make_entropy host-a
	guest host-a plumbed devices="
		<serial type='unix'><source mode='bind' path='$RUNTIME/own/serial.sock'/></serial>
		<rng model='virtio'><backend model='random'>$RUNTIME/own/entropy</backend></rng>"
	dry_run_refuses plumbed "lacks the directory of $RUNTIME/own/serial.sock"
	libvirt_fails plumbed 'No such file or directory'
	make_directory host-b
	dry_run_refuses plumbed "lacks the file $RUNTIME/own/entropy"
	libvirt_fails plumbed 'No such file or directory'
	make_entropy host-b
	arrives plumbed
}

tap_name_must_be_free() {
	local card
	card=$(nic bridge "<source bridge='br0'/><target dev='uplink7'/>")
	guest host-b plugged devices="$card"
	persistent_guest host-a named devices="$card"
	dry_run_refuses named 'the interface name uplink7, which is in use'
	libvirt_fails named uplink7
	follow_advice
	start_again named
	arrives named
	remove host-b plugged
}

# start_network HOST NAME XML
start_network() {
	virsh_on "$1" net-create /dev/stdin <<<"<network><name>$2</name>$3</network>"
}

# libvirt would put the guest on the network without its port group's VLAN or limits.
networks_must_have_port_group_and_address() {
	local lan="<forward mode='bridge'/><bridge name='br0'/>" group="<portgroup name='dmz'/>"
	start_network host-a lan "$lan$group"
	persistent_guest host-a watched devices="<graphics type='vnc'><listen type='network' network='lan'/></graphics>"
	dry_run_refuses watched "lacks the console's network lan"
	libvirt_fails watched 'Network not found'
	follow_advice
	dry_run_refuses watched "$IN_RUNNING"
	start_network host-b lan "$lan"
	arrives watched

	guest host-a grouped devices="$(nic network "<source network='lan' portgroup='dmz'/>")"
	dry_run_refuses grouped 'lacks the port group lan/dmz'
	virsh_on host-b net-update lan add portgroup "$group" --live
	arrives grouped
}

add_wire() { on "$1" sh -ec "ip link add wire mtu $2 up type veth peer name far mtu 9000; ip link set far up"; }

link_must_carry_the_mtu() {
	add_wire host-a 9000
	add_wire host-b 1500
	on host-a ip link add jumbo up type bridge
	on host-b ip link add jumbo up type bridge
	on host-a ip link set wire master jumbo
	on host-b ip link set wire master jumbo
	guest host-a large devices="$(nic bridge "<source bridge='jumbo'/><mtu size='9000'/>")"
	dry_run_refuses large 'an MTU of 9000, and jumbo carries less'
	on host-b ip link set wire mtu 9000
	arrives large
}

# libvirt probes an emulator again when its file has changed.
write_emulator() {
	printf '#!/bin/sh\nexec %s "$@"\n' "$(type -P qemu-system-x86_64)" | install /dev/stdin "$LAB/$1$RUNTIME/qemu"
}

target_must_emulate_each_device() {
	local module=(/usr/lib/*/qemu/hw-display-qxl.so)
	on host-b mount --bind /dev/null "${module[0]}"
	each_host write_emulator
	persistent_guest host-a desktop devices="<emulator>$RUNTIME/qemu</emulator><video><model type='qxl'/></video>"
	dry_run_refuses desktop "can't emulate its hardware" qxl "$IN_BOTH"
	libvirt_fails desktop qxl
	on host-b umount "${module[0]}"
	write_emulator host-b
	arrives desktop
}

foreign_format_needs_a_restart() {
	qemu-img create -q -f vmdk "$LAB/shared/old.vmdk" 4M
	persistent_guest host-a imported devices="$(file_disk "$LAB/shared/old.vmdk" vmdk)"
	dry_run_refuses imported 'a disk in the format vmdk' "$IN_BOTH"
	libvirt_fails imported 'vmdk format'
	follow_advice
	arrives imported restart
}

unmigratable_device_counts_while_it_runs() {
	lab xml speaker memory=16 span=4 | sed "s/'usb' model='none'/'usb'/" | virsh_on host-a define /dev/stdin
	virsh_on host-a start speaker
	comes_to_know host-a speaker
	on host-a virt-xml speaker --add-device --sound model=usb
	could_move host-a speaker
	beats_on host-a speaker
	start_again speaker
	dry_run_refuses speaker 'a USB sound card' "$IN_BOTH"
	libvirt_fails speaker usb-audio
	follow_advice
	start_again speaker
	arrives speaker
}

passed_through_device_can_be_removed() {
	persistent_guest host-a tied devices="<serial type='dev'><source path='/dev/null'/></serial>
		<shmem name='ring'><model type='ivshmem-plain'/><size unit='M'>1</size></shmem>"
	dry_run_refuses tied 'the shared memory ring' DrainFallback= "$IN_BOTH" \
		'virt-xml tied --remove-device --shmem 1 && virsh detach-device-alias tied shmem0 --live'
	follow_advice
	start_again tied
	dry_run_refuses tied 'the port /dev/null'
	follow_advice
	start_again tied
	arrives tied
}

restart_needs_a_guest_that_ends() {
	persistent_guest host-a phoenix elements="<on_poweroff>restart</on_poweroff>$(settings "Mechanisms='restart'")"
	dry_run_refuses phoenix on_poweroff=restart "$IN_BOTH"
	follow_advice
	arrives phoenix restart
}

times_asked() { on host-a grep -ac 'not supported by tunnelled' /var/log/libvirt/libvirtd.log; }

libvirt_is_asked_again_only_after_a_change() {
	local before
	guest host-a steady devices="$(cdrom "$LAB/shared/guest.elf")"
	could_move host-a steady
	before=$(times_asked)
	could_move host-a steady
	prints "$before" times_asked
	virsh_on host-a change-media steady hdc --eject --live
	could_move host-a steady
	prints $((before + 1)) times_asked
	remove host-a steady
}

# Only QEMU knows of the first, and only libvirt of the second. Neither guest is tainted by the question.
libvirts_own_checks_are_run() {
	guest host-a custom elements="<commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'>
		<arg value='-device'/><arg value='nvme,serial=1,addr=0x10'/></commandline>"
	dry_run_refuses custom "libvirt won't migrate it" nvme
	libvirt_fails custom nvme
	virsh_on host-a dominfo custom | not grep monitor
	remove host-a custom

	local owner
	lab xml leashed memory=16 span=4 >"$LAB/shared/leashed.xml"
	exec {owner}> >(on host-a virsh)
	echo "create --autodestroy $LAB/shared/leashed.xml" >&"$owner"
	comes_to_know host-a leashed
	dry_run_refuses leashed 'auto destroy'
	libvirt_fails leashed 'auto destroy'
	exec {owner}>&-
	wait_until prints '' hosts_of leashed
}

moves_lab_up
check "a console's address must be the target's" console_address_must_be_the_targets
check "a drain's dry run refuses such a guest beforehand" drain_plan_is_true
check "a fixed port must be free, and a local server must listen" fixed_ports_must_be_free
check "a socket's directory and a source of entropy must be there" files_and_directories_must_be_there
check "a fixed tap name must be free" tap_name_must_be_free
check "a console's network and a port group must be there" networks_must_have_port_group_and_address
check "a link must carry the guest's MTU" link_must_carry_the_mtu
check "the target's QEMU must have each device" target_must_emulate_each_device
check "a VMDK disk moves only by a restart" foreign_format_needs_a_restart
check "a device that can't migrate counts only while it runs" unmigratable_device_counts_while_it_runs
check "the advice removes devices that are tied to the host" passed_through_device_can_be_removed
check "the advice makes a guest end at its shutdown" restart_needs_a_guest_that_ends
check "QEMU's own blockers and autodestroy are found" libvirts_own_checks_are_run
check "libvirt's checks are repeated only after a change" libvirt_is_asked_again_only_after_a_change
check "an address or a port that the source chose is no need" hosts_own_choices_are_no_needs
check "no image, pool or booking is left" nothing_is_left
