#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# host-c dies with Linux guests on GlusterFS, which are recovered on the others. When it returns, its libvirtd
# starts before its agent, and tries to autostart them.
# Suite: linux
# Takes about 130 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"

readonly FENCES=$LAB/shared/fences
readonly POWER=$FENCES/host-c.power

# The rules send web to host-a and db to host-b, and leave "bound" no other host.
prepare() {
	gluster_up
	linux_up
	install -D "$TOP/contrib/fence-host" "$LAB/shared/fence-host"
	install -d "$FENCES"
	printf '%s\n' agent=fence_dummy "status_file=$POWER" >"$FENCES/host-c"
	printf on | install -m 666 /dev/stdin "$POWER"
	start_agents '[Host]' VCPUs=16 Memory=16G '[Integration]' GuardDuplicates=strict \
		'[Power]' "FenceCommand=$LAB/shared/fence-host $FENCES" \
		'[VM web]' 'Hosts=host-a host-c' '[VM db]' 'Hosts=host-b host-c' '[VM bound]' Hosts=host-c
}

knows_the_guests() { reports "$1" 'length == 3 and all(.running and .described and .autostart)' held host-c; }
misses_host_c() { reports "$1" '.peers[] | select(.name == "host-c") | .up | not' status; }
owner_of() { on host-a stat --format='%U:%G %a' "$GLUSTER/$1.qcow2"; }
qemu_starts() { grep -c ': starting up ' "$LAB/$1/var/log/libvirt/qemu/$2.log"; }

start_guests() {
	local guest
	for guest in web db bound; do create_linux_guest host-c $guest "$GLUSTER" fill=1 --autostart; done
	for guest in web db bound; do
		linux_boots_on host-c $guest
		writes_on host-c $guest
	done
	owner_of web >"$SCRATCH/owner"
	wait_until knows_the_guests host-a
	wait_until knows_the_guests host-b
}

dies() {
	crash_host host-c "$GLUSTER_CLIENT"
	wait_until misses_host_c host-a
	wait_until misses_host_c host-b
}

# outlived_the_crash HOST GUEST: it works there, and the judge finds one unclean restart and no other harm. So the
# disk holds every block that either boot was told it had written.
outlived_the_crash() {
	local verdict
	linux_boots_on "$1" "$2"
	works_on "$1" "$2"
	verdict=$(linux_unharmed "$1" "$2" 1) || true
	echo "$verdict"
	[[ $(wc -l <<<"$verdict") == 2 ]]
	[[ $verdict == 'it was started again without a clean shutdown'$'\n''its disk holds all '* ]]
}

# The server keeps the dead QEMUs' locks on the disks for a while, so the first starts usually fail.
recovers() {
	PATIENCE=$((PATIENCE * 3)) says 1 "1 of the VMs can't be recovered" larsctl host-a recover host-c
	prints off cat "$POWER"
	prints running virsh_on host-a domstate web
	prints running virsh_on host-b domstate db
	outlived_the_crash host-a web
	outlived_the_crash host-b db
	prints web virsh_on host-a list --name --autostart
	prints db virsh_on host-b list --name --autostart
}

autostart_was_refused() { grep -E "Failed to autostart VM '$1'.*larsd" "$LAB/host-c/var/log/libvirt/libvirtd.log"; }

libvirt_alone_starts_none() {
	local guest
	mend_link host-c
	on host-c umount "$GLUSTER"
	wait_until mount_gluster host-c # it can fail just after the link is back
	start_libvirtd host-c
	for guest in web db bound; do wait_until autostart_was_refused $guest; done
	says 1 GuardDuplicates=strict virsh_on host-c start web
	prints '' virsh_on host-c list --name
}

agent_starts_only_its_own() {
	start_agent host-c
	wait_until prints bound virsh_on host-c list --all --name
	wait_until runs_only_on host-c bound
	outlived_the_crash host-c bound
}

# stayed_single HOST GUEST
stayed_single() {
	runs_only_on "$1" "$2"
	prints 1 qemu_starts host-c "$2"
	prints "$(<"$SCRATCH/owner")" owner_of "$2"
	outlived_the_crash "$1" "$2"
}

moves_back() {
	wait_until each_host sees_all_peers
	larsctl host-a move web host-c
	wait_until runs_only_on host-c web
	prints host-c hosts_of web --autostart
	outlived_the_crash host-c web
}

needs linux gluster
hash fence_dummy 2>/dev/null || { skip "there is no fence_dummy; ./dev test installs fence-agents" && exit; }
lab_up 3
require "three strict hosts share GlusterFS" prepare
require "host-c runs three Linux guests with autostart" start_guests
require "host-c dies" dies
require "it is fenced, and two guests are recovered with all that they had written" recovers
require "when it returns, libvirt starts none of the three" libvirt_alone_starts_none
require "its agent puts two definitions aside, and starts the guest that is still its own" agent_starts_only_its_own
check "web has stayed single, with its connection unbroken" stayed_single host-a web
check "so has db" stayed_single host-b db
check "a recovered guest can move back" moves_back
