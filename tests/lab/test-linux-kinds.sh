#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Ordinary kinds of VM, each as its tool makes it, are drained through three hosts and recalled, twice over. Between
# their making and the judge's verdict, the only commands that change anything are "larsctl drain" and "undrain".
# KINDS may name some of them.
# Suite: linux
# Takes about 380 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"
# shellcheck source=tests/lab/vagrant.sh
. "$LAB_SOURCE/vagrant.sh"

readonly ALL_KINDS='defaults uefi local overlay seed cloudinit snapshot nat vagrant'
read -ra kinds <<<"${KINDS:-$ALL_KINDS}"

readonly LOCAL=/var/lib/libvirt/images
readonly BASE=$LOCAL/base.qcow2 SEED=$LOCAL/seed.iso
readonly VARIABLE=/sys/firmware/efi/efivars/Lab-5c1d7a52-90be-4f63-a7d4-3e8b6f20c9a1
# These can't move, so a drain puts them away on their own host.
declare -rA HOME_OF=([nat]=host-a [vagrant]=host-b)

# --- The kinds. Each is named after its kind, and has make_KIND. It may have finish_KIND, which runs once it has
# booted, and is_still_KIND, which takes its host. ---

make_defaults() { create_linux_guest host-a defaults "$GLUSTER" graphics=default; }

make_uefi() { create_linux_guest host-a uefi "$GLUSTER" uefi=1; }
measurements() { in_linux "$1" uefi "cat /sys/class/tpm/tpm0/pcr-sha256/4; tail -c 4 $VARIABLE"; }
finish_uefi() {
	in_linux host-a uefi "printf '\\007\\000\\000\\000kept' >/tmp/variable; dd if=/tmp/variable of=$VARIABLE"
	measurements host-a >"$SCRATCH/measurements"
	grep '[1-9A-F]' "$SCRATCH/measurements"
}
is_still_uefi() { prints "$(<"$SCRATCH/measurements")" measurements "$1"; }

make_local() { create_linux_guest host-a local "$LOCAL"; }

# host-b has the base already, and host-c lacks it.
make_overlay() {
	on host-a install -m 644 "$LINUX_STATE/image" "$BASE"
	on host-b install -m 644 "$LINUX_STATE/image" "$BASE"
	create_linux_guest host-a overlay "over:$BASE"
}
is_still_overlay() {
	on "$1" qemu-img info --force-share "$LOCAL/overlay.qcow2" | grep -xF "backing file: $BASE"
	on "$1" cmp "$LINUX_STATE/image" "$BASE"
}

write_user_data() { printf '%s\n' '#cloud-config' 'hostname: lab' >"$SCRATCH/$1"; }

make_seed() {
	write_user_data user-data
	xorrisofs -quiet -volid cidata -joliet -rock -output "$SCRATCH/seed.iso" "$SCRATCH/user-data"
	on host-a cp "$SCRATCH/seed.iso" "$SEED"
	create_linux_guest host-a seed "$LOCAL" "--disk=path=$SEED,device=cdrom"
}
is_still_seed() {
	virsh_on "$1" domblklist seed | grep -F "$SEED"
	on "$1" cmp "$SCRATCH/seed.iso" "$SEED"
}

make_cloudinit() {
	write_user_data cloud-config
	create_linux_guest host-a cloudinit "$GLUSTER" "--cloud-init=user-data=$SCRATCH/cloud-config"
}

make_snapshot() { create_linux_guest host-a snapshot "$GLUSTER"; }
finish_snapshot() {
	virsh_on host-a snapshot-create-as snapshot before-upgrade
	virsh_on host-a snapshot-dumpxml snapshot before-upgrade >"$SCRATCH/snapshot"
}
is_still_snapshot() { virsh_on "$1" snapshot-current snapshot | diff "$SCRATCH/snapshot" -; }

# Every host has this network, as libvirt's package leaves it.
start_default_network() {
	virsh_on "$1" net-define /usr/share/libvirt/networks/default.xml && virsh_on "$1" net-start default
}
make_nat() {
	each_host start_default_network
	create_linux_guest "${HOME_OF[nat]}" nat "$GLUSTER" network=default
}

make_vagrant() { start_vagrant_guest "${HOME_OF[vagrant]}" vagrant; }

# --- Steps ---

# if_defined FUNCTION ARGUMENT...
if_defined() { if declare -F "$1" >/dev/null; then "$@"; fi; }

# at_once FUNCTION ARGUMENT...: runs FUNCTION KIND ARGUMENT... for all kinds, and shows the output of those that fail.
at_once() {
	local kind status=0
	local -A pids
	for kind in "${kinds[@]}"; do
		run_strictly "$1" "$kind" "${@:2}" &>"$SCRATCH/$kind.output" &
		pids[$kind]=$!
	done
	for kind in "${kinds[@]}"; do
		wait "${pids[$kind]}" || { sed "s/^/$kind: /" "$SCRATCH/$kind.output" && status=1; }
	done
	return "$status"
}

boots() {
	local host=${HOME_OF[$1]:-host-a}
	linux_boots_on "$host" "$1"
	if_defined "finish_$1"
	wait_until reports "$host" "any(.name == \"$1\")" vms
}

prepare() {
	local kind
	gluster_up
	linux_up
	start_agents '[Agent]' LogLevel=debug '[Host]' VCPUs=16 '[VM *]' CopyDisks=yes \
		'[VM nat]' DrainFallback=save '[VM vagrant]' DrainFallback=save
	for kind in "${kinds[@]}"; do "make_$kind"; done
	at_once boots
}

is_closed() { reports "$1" '.state == "maintenance"' status; }
is_seen_open() { reports "$1" "all(., .peers[]; .name != \"$2\" or (.state | IN(\"maintenance\", \"unknown\") | not))" status; }

# is_in_place KIND HOST: one that can move runs on that host. Any other is put away while its own is drained.
is_in_place() {
	local host=${HOME_OF[$1]:-$2}
	if [[ ${HOME_OF[$1]:-} ]] && is_closed "$host" 2>/dev/null; then
		prints "$host" hosts_of "$1" --all
		prints 'shut off (saved)' virsh_on "$host" domstate --reason "$1"
		return
	fi
	wait_until runs_only_on "$host" "$1"
	writes_on "$host" "$1"
	unharmed "$1"
	if_defined "is_still_$1" "$host"
}

# A drain of many emulated guests outlasts the usual patience.
patiently() { PATIENCE=$((PATIENCE * 3)) "$@"; }

drain() {
	patiently larsctl "$1" drain
	prints '' virsh_on "$1" list --name
}

undrain() {
	patiently larsctl "$1" undrain "${@:2}"
	wait_until each_host is_seen_open "$1"
}

# drains_to HOST NEXT: the third host is in maintenance.
drains_to() {
	drain "$1"
	at_once is_in_place "$2"
}

recalls() {
	undrain "$1" --recall
	at_once is_in_place "$1"
}

# A drain may offer a guest that can't move before it puts that away.
no_move_failed() {
	reports "$1" 'all([.outcome, .mechanism] == ["moved", "live"] or
		.outcome == "refused" and (.vm_name | IN("nat", "vagrant")))' moves
}

# round FIRST SECOND THIRD: the guests start on the first host and end on the third. The second is then in maintenance,
# as the third was at the start, so that each drain has one way to go.
round() {
	require "$1 is drained to $2" drains_to "$1" "$2"
	require "$3 returns to service" undrain "$3"
	require "$2 is drained to $3" drains_to "$2" "$3"
	require "$1 returns to service" undrain "$1"
	require "$3 is drained to $1" drains_to "$3" "$1"
	require "$3 recalls its guests" recalls "$3"
}

is_unharmed() { linux_carries_on "${HOME_OF[$1]:-$2}" "$1"; }

needs linux gluster vagrant
lab_up 3
require "the guests are made, and boot: ${kinds[*]}" prepare
require "host-c enters maintenance" drain host-c
round host-a host-b host-c
round host-c host-a host-b
require "host-a returns to service" undrain host-a

check "no move failed, and all were live" each_host no_move_failed
check "the judge finds no harm to any guest" at_once is_unharmed host-b
[[ " ${kinds[*]} " != *" vagrant "* ]] ||
	check "Vagrant still finds its guest, and logs in" prints vagrant vagrant_on "${HOME_OF[vagrant]}" ssh --no-tty -c whoami
