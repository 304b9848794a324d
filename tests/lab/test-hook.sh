#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The hook as a real libvirtd calls it. No agent runs, so its events stay in the spool to be read.
# Takes about 25 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SPOOL=/var/lib/larsd/spool
readonly ODD_NAME="Zoë's \"db\" & co"
readonly CONSOLE="<graphics type='vnc' passwd='sesame'><listen type='none'/></graphics>"

# events HOST NAME: the guest's events in order, each as KIND:REASON.
events() {
	local file found=()
	for file in "$LAB/$1$SPOOL"/*.event; do
		grep -sqxF "name=$2" "$file" || continue
		found+=("$(sed -n 's/^kind=//p' "$file"):$(sed -n 's/^reason=//p' "$file")")
	done
	echo "${found[*]}"
}

# spools HOST NAME EVENTS
spools() { wait_until prints "$3" events "$1" "$2"; }

is_idle_without_a_spool() {
	start_guest host-a early
	virsh_on host-a destroy early
	prints '' ls -A "$LAB/host-a/var/lib/larsd"
	each_host on mkdir -m 700 "$SPOOL"
}

tells_a_migration() {
	local id
	start_guest host-a "$ODD_NAME" devices="$CONSOLE"
	id=$(virsh_on host-a domuuid "$ODD_NAME")
	virsh_on host-a migrate --live --p2p --tls "$ODD_NAME" qemu+tls://host-b/system
	spools host-a "$ODD_NAME" 'started: stopped:migrated'
	spools host-b "$ODD_NAME" 'arriving:migrate started:'
	grep -x "vm-id=$id" "$LAB/host-b$SPOOL"/*.event
	grep "<memory unit='KiB'>65536<" "$LAB/host-b$SPOOL"/*.event
	not grep sesame "$LAB"/host-?"$SPOOL"/*.event
	carries_on host-b "$ODD_NAME"
}

spares_guests_at_reconnect() {
	kill_libvirtd host-b
	start_libvirtd host-b
	carries_on host-b "$ODD_NAME"
	virsh_on host-b destroy "$ODD_NAME"
	spools host-b "$ODD_NAME" 'arriving:migrate started: stopped:destroyed'
}

tells_a_save_from_a_shutdown() {
	start_guest host-a web
	virsh_on host-a save web "$LAB/shared/web.save"
	virsh_on host-a restore "$LAB/shared/web.save"
	carries_on host-a web
	virsh_on host-a shutdown web
	spools host-a web 'started: stopped:saved arriving:restore started: stopped:shutdown'
}

tells_a_crash() {
	start_guest host-a fragile
	kill_process host-a /run/libvirt/qemu/fragile.pid
	spools host-a fragile 'started: stopped:crashed'
}

is_harmless_on_a_full_disk() {
	on host-b mount -t tmpfs -o size=4k tmpfs "$SPOOL"
	on host-b fallocate --length 4k "$SPOOL/filler"
	start_guest host-a squeezed
	virsh_on host-a migrate --live --p2p --tls squeezed qemu+tls://host-b/system
	carries_on host-b squeezed
	wait_until prints filler on host-b ls -A "$SPOOL"
}

# A build with sanitizers adds their runtimes.
needs_only_libc() {
	readelf --dynamic "$BUILD/larsd-hook" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' | grep -vE '^lib(a|ub)san\.'
}

lab_up 2
check "the hook links libc alone" prints libc.so.6 needs_only_libc
require "where no agent has run, guests start and nothing is written" is_idle_without_a_spool
check "a migration is spooled on both hosts, without the guest's password" tells_a_migration
check "libvirtd restarts without harm to a guest" spares_guests_at_reconnect
check "a save, a restore and a shutdown are told apart" tells_a_save_from_a_shutdown
check "a QEMU that is killed has crashed" tells_a_crash
check "with the disk full, a guest still arrives" is_harmless_on_a_full_disk
