#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Unchanged Vagrant creates a Linux VM through the socket of a drained host. larsd moves the VM, and Vagrant then finds
# it, logs in, stops it and deletes it.
# Suite: proxy
# Takes about 50 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/proxy.sh
. "$LAB_SOURCE/proxy.sh"
# shellcheck source=tests/lab/tools.sh
. "$LAB_SOURCE/tools.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/vagrant.sh
. "$LAB_SOURCE/vagrant.sh"

readonly VAGRANT_URI=$FLEET_URI
# Vagrant's own management network is behind one host's NAT, where a VM can neither move nor be reached from another
# host. So the VM is on the hosts' bridge, and its guest agent tells its address.
readonly ON_THE_BRIDGE=(
	'libvirt.mgmt_attach = false'
	'libvirt.qemu_use_agent = true'
	'config.vm.network :public_network, dev: "br0", type: "bridge", mac: "525400000065", auto_config: false'
)

prepare() {
	linux_up
	start_drained_fleet
	start_proxy host-a
	each_host pipe_console boxed
	add_vagrant_box host-a
	write_vagrantfile boxed "${ON_THE_BRIDGE[@]}"
}

creates() {
	vagrant_on host-a up
	has_state boxed running
}

finds() {
	local before
	before=$(host_of boxed)
	vagrant_on host-a up
	prints vagrant vagrant_on host-a ssh --no-tty -c whoami
	carries_on "$before" boxed
}

stops() {
	vagrant_on host-a halt --force
	has_state boxed 'shut off'
}

# Vagrant keeps a box's image for the next VM, and larsd keeps the copy that it fetched for the move.
deletes() {
	local files
	vagrant_on host-a destroy --force
	is_gone boxed
	files=$(stray_files)
	not grep -v '^host-[bc] .*/lab_vagrant_box_image_' <<<"$files"
}

needs linux vagrant
lab_up 3
require "host-a is drained, and has the fleet's socket" prepare
require "vagrant up creates the VM on another host, and reaches it by SSH" creates
require "larsd moves it, with its disk and its box" is_moved boxed
check "vagrant up finds it running, and vagrant ssh logs in" finds
check "vagrant halt stops it" stops
check "vagrant destroy deletes it and its disk" deletes
