#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A new VM goes to a host that has what its XML names, and that host can be given its seed.
# Suite: proxy
# Takes about 30 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"

readonly XML=$LAB/shared/new.xml
readonly BOOT=/var/lib/libvirt/boot
readonly AGENT=(org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1)

# describe NAME DEVICES [TYPE]: as a person writes it, with no UUID, emulator, architecture or machine.
describe() {
	echo "<domain type='${3:-qemu}'><name>$1</name><memory unit='MiB'>16</memory><os><type>hvm</type></os>
		<devices>$2</devices></domain>" >"$XML"
}

# goes_to HOST [ASKER]
goes_to() { prints "$1" query "${2:-host-a}" .host place "$XML" --dry-run; }
is_refused_with() { says 1 "$1" larsctl host-a place "$XML"; }

# book KEY...: PlaceVM on host-a, with these keys set. Prints the host.
book() {
	local key keys=() path
	for key; do keys+=("$key" b true); done
	path=$(on host-a busctl -j call "${AGENT[@]}" PlaceVM 'a{sv}tb' $(($# + 1)) Definition s "$(<"$XML")" \
		"${keys[@]}" 20000000 false | jq -r '.data[0]')
	wait_until prints true job_property "$path" Ended >&2
	job_property "$path" Detail >&2
	job_property "$path" Host
}
job_property() { on host-a busctl -j get-property org.larsd.Agent1 "$1" org.larsd.Agent1.Job "$2" | jq -r .data; }

ranking() {
	on host-a busctl -j call "${AGENT[@]}" "$@" |
		jq -r '[.. | objects | select(.Name) | "\(.Name.data)=\(.Advised.data)"] | join(" ")'
}

ranks_hosts() {
	guest host-a anchor
	wait_until prints 'host-a=true host-b=false' ranking RankHosts 'a{sv}' 0
	wait_until prints 'host-a=true host-b=false' ranking CallHost ssav host-b RankHosts 1 'a{sv}' 1 VCPUs t 1
}

follows_a_network() {
	describe web ''
	goes_to host-a
	describe web '' xen
	is_refused_with 'lacks the emulator xen'

	describe web "<interface type='network'><source network='lan'/></interface>"
	is_refused_with '[host-a, host-b] The target lacks the network lan.'
	echo "<network><name>lan</name><forward mode='bridge'/><bridge name='br0'/></network>" |
		virsh_on host-b net-define /dev/stdin
	is_refused_with '[host-b] On the target, the network lan is down'
	virsh_on host-b net-start lan
	goes_to host-b
}

follows_a_disk() {
	on host-a virt-install --name web --virt-type qemu --memory 32 --osinfo generic --import --dry-run --print-xml \
		--disk "$LOCAL/web.raw,size=0.01,format=raw" --network bridge=br0 >"$XML"
	goes_to host-a
	on host-b truncate -s 1M "$LOCAL/web.raw"
	goes_to host-b
	on host-a truncate -s 1M "$LOCAL/web.raw"
	goes_to host-a
	goes_to host-b host-b

	describe web "<disk type='volume'><source pool='fast' volume='web'/><target dev='vda'/></disk>"
	is_refused_with 'there is no active pool fast'
	virsh_on host-b pool-create-as fast dir --target /var/lib/fast --build
	virsh_on host-b vol-create-as fast web 1M
	goes_to host-b
}

defines_beside_its_disk() {
	remove host-a anchor
	larsctl host-a drain
	describe web "$(file_disk "$LOCAL/web.raw")"
	is_refused_with '[host-a] It is in maintenance.'
	prints host-a book DefineOnly
}

# is_not_copied PATH REASON
is_not_copied() {
	describe linked "$(cdrom "$1")"
	says 0 "$2" book CopyMedia
	not test -e "$LAB/host-b$BOOT/real/plain.iso"
}

copies_only_by_a_canonical_path() {
	local host
	for host in host-a host-b; do on "$host" install -d -m 755 "$BOOT" "$BOOT/real"; done
	on host-a install -d -m 755 "$BOOT/link-on-b"
	on host-a install -d -m 700 "$BOOT/hidden"
	on host-a tee "$BOOT"/{real,link-on-b,hidden}/plain.iso <<<data
	on host-a ln -s real "$BOOT/link-on-a"
	on host-b ln -s real "$BOOT/link-on-b"

	is_not_copied "$BOOT/real/../real/plain.iso" 'a copy needs a path without'
	is_not_copied "$BOOT/link-on-a/plain.iso" 'a copy needs a path without'
	is_not_copied "$BOOT/link-on-b/plain.iso" "can't be copied there. A copy needs a path without"
	((EUID != 0)) || is_not_copied "$BOOT/hidden/plain.iso" 'a copy needs a path without'
}

carries_a_seed() {
	on host-a install -D -m 640 /dev/stdin "$BOOT/seed.iso" < <(head -c 100K /dev/urandom)
	lab xml seeded memory=16 span=4 devices="$(cdrom "$BOOT/seed.iso")" >"$XML"
	is_refused_with "It lacks the file $BOOT/seed.iso. host-a has it."

	prints host-b book CopyMedia
	prints host-b book CopyMedia
	cmp "$LAB/host-a$BOOT/seed.iso" "$LAB/host-b$BOOT/seed.iso"
	prints 600 stat -c %a "$LAB/host-b$BOOT/seed.iso"
	reports host-b '.booked_vcpus == 1' status
	wait_until reports host-b 'map(.state) == ["unused"]' leftovers

	virsh_on host-b create "$XML"
	comes_to_know host-b seeded
	wait_until reports host-b '. == []' leftovers
	test -e "$LAB/host-b$BOOT/seed.iso"
	on host-a rm "$BOOT/seed.iso"
	wait_until not test -e "$LAB/host-b$BOOT/seed.iso"

	larsctl host-a undrain
	wait_until could_move host-b seeded
	moves host-b seeded live
	carries_on host-a seeded
}

moves_lab_up
require "hosts are ranked, for a peer too" ranks_hosts
check "a VM goes where its emulator and its network are" follows_a_network
check "a VM follows its disk, which may be yet to be made, or the asking host's" follows_a_disk
check "a definition goes to its disk on a drained host" defines_beside_its_disk
check "a file is not copied through a link or \"..\" on either host" copies_only_by_a_canonical_path
check "a seed is copied, goes with its original, and keeps its guest from no move" carries_a_seed
