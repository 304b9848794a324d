# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# The Linux guest as Vagrant makes it with its libvirt provider, from a box that is built here. Source this after
# linux.sh.

readonly VAGRANT_STATE=$LAB/vagrant VAGRANT_CONSOLE=/var/lib/libvirt/vagrant-console

# Prints what the machine lacks, or fails if it lacks nothing.
vagrant_lacks() {
	if PATH=$PATH:/usr/sbin hash dnsmasq iptables ssh-keygen vagrant 2>/dev/null; then return 1; fi
	echo "the packages dnsmasq-base, iptables, openssh-client, vagrant and vagrant-libvirt"
}

# vagrant_on HOST ARGUMENT...: in the project's directory. It looks for no update of itself or of the box.
# $VAGRANT_URI may name another libvirt than the host's own.
vagrant_on() {
	on "$1" env --chdir="$VAGRANT_STATE/project" HOME="$VAGRANT_STATE" VAGRANT_CHECKPOINT_DISABLE=1 \
		VAGRANT_DEFAULT_PROVIDER=libvirt "LIBVIRT_DEFAULT_URI=${VAGRANT_URI:-qemu:///system}" \
		timeout $((PATIENCE * 3)) vagrant "${@:2}"
}

build_box() (
	cd "$VAGRANT_STATE" &&
		cp "$LINUX_STATE/image" box.img &&
		echo '{"provider": "libvirt", "format": "qcow2", "virtual_size": 1}' >metadata.json &&
		tar --create --file lab.box box.img metadata.json
)

# write_vagrantfile NAME [LINE...]: only those lines and what the lab needs differ from the provider's defaults.
write_vagrantfile() {
	install -D -m 644 /dev/stdin "$VAGRANT_STATE/project/Vagrantfile" <<-END
		Vagrant.configure("2") do |config|
		  config.vm.define "$1"
		  config.vm.box = "lab"
		  config.vm.box_check_update = false
		  config.vm.guest = :linux
		  config.vm.synced_folder ".", "/vagrant", disabled: true
		  config.vm.allow_fstab_modification = false
		  config.ssh.shell = "sh"
		  config.ssh.private_key_path = "$VAGRANT_STATE/key"
		  config.vm.provider :libvirt do |libvirt|
		    libvirt.default_prefix = ""
		    libvirt.driver = "qemu"
		    libvirt.cpu_mode = "custom"
		    libvirt.emulator_path = "$LINUX_STATE/qemu"
		    libvirt.memory = 256
		    libvirt.management_network_mac = "52:54:00:00:02:01"
		    libvirt.sysinfo = { "oem strings": ["$(<"$VAGRANT_STATE/key.pub")"] }
		    libvirt.serial type: "file", source: { path: "$VAGRANT_CONSOLE" }
		$(printf '    %s\n' "${@:2}")
		  end
		end
	END
}

# The provider can't have a console's file appended to, so each new QEMU would empty it. A pipe leads there instead.
pipe_console() {
	on "$1" mkfifo "$VAGRANT_CONSOLE" &&
		on "$1" setsid --fork sh -c "exec cat <>$VAGRANT_CONSOLE >>/var/log/libvirt/console/$2.log 2>&1"
}

# add_vagrant_box HOST: with a key for its user.
add_vagrant_box() {
	mkdir -p "$VAGRANT_STATE/project" && build_box && ssh-keygen -q -t ed25519 -N '' -C lab -f "$VAGRANT_STATE/key" &&
		vagrant_on "$1" box add --name lab "$VAGRANT_STATE/lab.box"
}

# start_vagrant_guest HOST NAME: a lab has one at most. Returns once "vagrant up" does.
start_vagrant_guest() {
	local disk
	add_vagrant_box "$1" && write_vagrantfile "$2" && pipe_console "$1" "$2" && vagrant_on "$1" up &&
		disk=$(virsh_on "$1" domblklist "$2" | awk '$1 == "vda" { print $2 }') && echo "$disk" >"$LINUX_STATE/$2.disk"
}
