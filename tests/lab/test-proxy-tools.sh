#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Unchanged virsh, virt-install, Ansible and a client of go-libvirt each create a VM through the socket of a drained
# host. larsd moves the VM, and the tool then finds, stops and deletes it. Their only setting is the URI.
# Suite: proxy
# Takes about 80 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/proxy.sh
. "$LAB_SOURCE/proxy.sh"
# shellcheck source=tests/lab/tools.sh
. "$LAB_SOURCE/tools.sh"

readonly GO_PATH=/usr/share/gocode
readonly MEMBER=(setpriv --reuid 65534 --regid 65534 --groups libvirt)

has_tools() {
	hash ansible-playbook go virt-install xorrisofs && [[ -d $GO_PATH/src/github.com/digitalocean/go-libvirt ]] &&
		/usr/bin/python3 -c 'import ansible_collections.community.libvirt, libvirt, lxml'
}

# tool COMMAND...: on host-a, with a home of its own.
tool() { on_fleet host-a env --chdir="$SCRATCH" "HOME=$SCRATCH/home" timeout "$PATIENCE" "$@"; }

# deletes NAME: virsh stops the VM, and deletes it with its volumes.
deletes() {
	fleet_virsh host-a shutdown "$1"
	wait_until prints 'shut off' fleet_virsh host-a domstate "$1"
	has_state "$1" 'shut off'
	fleet_virsh host-a undefine --remove-all-storage "$1"
	is_gone "$1"
	prints '' stray_files
}

# --- virsh ---

with_virsh() {
	local uuid
	lab xml plain | fleet_virsh host-a define /dev/stdin
	fleet_virsh host-a start plain
	uuid=$(fleet_virsh host-a domuuid plain)
	is_moved plain
	prints plain fleet_virsh host-a list --all --name
	prints plain fleet_virsh host-a --connect "qemu+unix:///system?socket=$FLEET_SOCKET" domname "$uuid"
	says 1 'already active' fleet_virsh host-a start plain
	fleet_virsh host-a shutdown plain
	wait_until has_state plain 'shut off'
	fleet_virsh host-a undefine plain
	is_gone plain
}

# --- virt-install ---

# install_guest NAME [OPTION...]: the small guest, on a new volume in the local pool. The array AS may hold a command
# that changes the user.
install_guest() {
	tool "${AS[@]}" virt-install --name "$1" --osinfo linux2020 --machine pc --memory 64 --vcpus 1 --import \
		--boot "kernel=$LAB/shared/guest.elf,kernel_args=\"rate=0 span=16 disk=1\"" \
		--disk pool=default,size=0.001,format=raw --network none --graphics none --noautoconsole \
		--serial "pty,log.file=/var/log/libvirt/console/$1.log,log.append=on" "${@:2}"
}

with_a_new_volume() {
	install_guest fresh
	is_moved fresh
	says 1 'already in use' install_guest fresh
	deletes fresh
}

# seed_of NAME: virt-install has deleted the ISO by now, so this reads the one that QEMU holds open.
seed_of() {
	local host pid
	host=$(host_of "$1") && pid=$(on "$host" cat "/run/libvirt/qemu/$1.pid") &&
		on "$host" find "/proc/$pid/fd" -lname '*cloudinit.iso*' -exec cat {} ';' -quit
}

with_cloud_init() {
	printf '%s\n' '#cloud-config' "hostname: $1" >"$SCRATCH/user-data"
	install_guest "$1" --cloud-init "user-data=$SCRATCH/user-data"
	seed_of "$1" >"$SCRATCH/seed.iso"
	grep -a "hostname: $1" "$SCRATCH/seed.iso"
	is_moved "$1"
	deletes "$1"
}

# Such a user can't write to /var/lib/libvirt/boot, so virt-install makes a pool there and uploads the ISO.
with_cloud_init_as_a_member() {
	local AS=("${MEMBER[@]}" env "HOME=$SCRATCH/member")
	install -d -o 65534 "$SCRATCH/member"
	with_cloud_init uploaded
}

# --- Ansible ---

write_plays() {
	cat >"$SCRATCH/present.yml" <<-'END'
		- hosts: localhost
		  gather_facts: false
		  module_defaults: { community.libvirt.virt: { uri: "{{ uri }}" } }
		  tasks:
		    - community.libvirt.virt: { command: list_vms }
		      register: fleet
		    - community.libvirt.virt: { command: define, xml: "{{ lookup('file', 'played.xml') }}" }
		      when: "'played' not in fleet.list_vms"
		    - community.libvirt.virt: { name: played, state: running }
	END
	cat >"$SCRATCH/absent.yml" <<-'END'
		- hosts: localhost
		  gather_facts: false
		  module_defaults: { community.libvirt.virt: { uri: "{{ uri }}" } }
		  tasks:
		    - community.libvirt.virt: { name: played, state: destroyed }
		    - community.libvirt.virt: { name: played, command: undefine }
	END
}

# The module ignores LIBVIRT_DEFAULT_URI, since its "uri" has a default of its own.
play() { tool ansible-playbook --extra-vars "{\"uri\": \"$FLEET_URI\"}" "$1.yml"; }

with_ansible() {
	lab xml played >"$SCRATCH/played.xml"
	write_plays
	says 0 changed=2 play present
	is_moved played
	says 0 changed=0 play present
	has_state played running
	unharmed played
	play absent
	is_gone played
}

# --- go-libvirt ---

build_go_client() {
	GO111MODULE=off GOPATH=$GO_PATH GOCACHE=$SCRATCH/go-cache CGO_ENABLED=0 \
		go build -o "$SCRATCH/go-client" "$LAB_SOURCE/go-client.go"
}

# go_create NAME: prints its volume's key and its UUID.
go_create() {
	local disk="<disk type='volume'><source pool='default' volume='$1.raw'/><target dev='vda'/></disk>"
	lab xml "$1" "disk=$disk" | tool ./go-client create default "$1.raw" image
}

# The guest writes only to the first 8 KiB of its disk, which must start as zeros.
with_go() {
	local name host key uuid state=()
	build_go_client
	{ head -c 8K /dev/zero && head -c 1016K /dev/urandom; } >"$SCRATCH/image"
	for name in go-1 go-2; do
		go_create "$name" >"$SCRATCH/state"
		read -r key uuid <"$SCRATCH/state"
		state+=("$key" "$uuid")
		is_moved "$name"
		host=$(host_of "$name")
		on "$host" cmp --ignore-initial=8K "$SCRATCH/image" "$key"
		prints "default $name.raw 1048576 $name running=true,autostart=1" tool ./go-client read "$key" "$uuid"
	done
	tool ./go-client delete "${state[@]}"
	is_gone go-1
	is_gone go-2
	prints '' stray_files
}

# The tests above have deleted their VMs and disks, and each move has left an old copy with the disk's name.
names_are_free_again() {
	local leftovers
	leftovers=$(each_host leftover_files)
	grep /fresh.img <<<"$leftovers"
	prints '' fleet_virsh host-a vol-list default
	says 1 'not found' fleet_virsh host-a vol-info "$POOL_PATH/go-1.raw"
	install_guest fresh
	says 0 "$POOL_PATH/fresh.img" fleet_virsh host-a domblklist fresh
	has_state fresh running
	fleet_virsh host-a destroy fresh
	fleet_virsh host-a undefine --remove-all-storage fresh
	prints "$leftovers" each_host leftover_files
}

# A program that runs for long keeps its handles while a move takes the disk elsewhere.
old_handles_follow() {
	local holder
	install_guest held
	mkfifo "$SCRATCH/moved"
	PATIENCE=$((PATIENCE * 3)) tool /usr/bin/python3 - <<-END &
		import libvirt, pathlib
		fleet = libvirt.open()
		vm, volume = fleet.lookupByName("held"), fleet.storageVolLookupByKey("$POOL_PATH/held.img")
		pathlib.Path("holding").touch()
		pathlib.Path("moved").read_text()
		vm.destroy()
		vm.undefine()
		volume.delete()
	END
	holder=$!
	wait_until test -e "$SCRATCH/holding"
	is_moved held
	timeout "$PATIENCE" tee "$SCRATCH/moved" </dev/null
	wait "$holder"
	is_gone held
	prints '' stray_files
}

nothing_is_left() {
	each_host remove_leftovers
	prints '' each_host stored_files
	prints '' fleet_virsh host-a list --all --name
}

if ! has_tools 2>/dev/null; then
	skip "the test needs Ansible, Go with go-libvirt, and virt-install; ./dev test proxy installs them"
	exit
fi
mkdir "$SCRATCH/home"
AS=()
lab_up 3
if ((EUID == 0)); then group=(--group libvirt); else group=(); fi
require "host-a is drained" start_drained_fleet
require "it has the fleet's socket" start_proxy host-a "${group[@]}"
check "virsh defines and starts a VM, and follows it" with_virsh
check "virt-install makes a VM on a new volume in a local pool, and no second one after a move" with_a_new_volume
check "virt-install --cloud-init gives the VM its user data" with_cloud_init seeded
if ((EUID == 0)); then
	check "so it does for a member of the socket's group" with_cloud_init_as_a_member
else
	skip "a member of the socket's group, since a user namespace has only one user"
fi
check "Ansible's virt module creates a VM, changes nothing after its move, and deletes it" with_ansible
check "a client of go-libvirt uploads volumes, and finds them and their VMs by key and UUID" with_go
check "what the moves left behind is hidden, and its names can be used again" names_are_free_again
check "handles from before a move lead to the VM and to the disk that it uses" old_handles_follow
check "no VM is left, and no file but the moves' leftovers" nothing_is_left
