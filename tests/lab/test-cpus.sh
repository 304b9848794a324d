#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Guests with common CPU models, and Arm guests, move between identical hosts. The verdicts are those of
# libvirt's own comparison, on what it reports of real QEMUs.
# Takes about 60 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"

named_cpu() { echo "<cpu mode='custom' ${2:-}><model>$1</model>${3:-}</cpu>"; }

# cpu_moves NAME XML
cpu_moves() {
	guest host-a "$1" elements="$2"
	moves host-a "$1" live
	carries_on host-b "$1"
	remove host-b "$1"
}

# edit_running HOST NAME SCRIPT: changes what libvirt has noted of a running guest.
edit_running() {
	kill_libvirtd "$1"
	on "$1" sed -i "$3" "/run/libvirt/qemu/$2.xml"
	start_libvirtd "$1"
}

# Only KVM gives a guest topoext, so this guest is merely noted to have it, and is only tried.
topoext_is_no_obstacle() {
	guest host-a epyc elements="$(named_cpu EPYC '' "<feature policy='disable' name='topoext'/>")"
	edit_running host-a epyc "s/'disable' name='topoext'/'require' name='topoext'/"
	has_xml host-a epyc "'require' name='topoext'"
	virsh_on host-a dumpxml epyc >"$LAB/shared/epyc.xml"
	says 1 topoext virsh_on host-b hypervisor-cpu-compare --error --virttype qemu "$LAB/shared/epyc.xml"
	wait_until could_move host-a epyc
}

missing_feature_is_still_refused() {
	edit_running host-a epyc "s/name='topoext'/name='avx512f'/"
	has_xml host-a epyc "'require' name='avx512f'"
	wait_until says 1 avx512f could_move host-a epyc
	remove host-a epyc
}

arm_guest() {
	virsh_on "$1" create /dev/stdin <<-END
		<domain type='qemu'>
		  <name>$2</name>
		  <memory unit='MiB'>128</memory>
		  <os firmware='efi'><type arch='aarch64' machine='virt'>hvm</type></os>
		  <features><acpi/><gic version='3'/></features>
		  $3
		</domain>
	END
	comes_to_know "$1" "$2"
}

# The guest is its firmware, which has no heartbeat.
arm_guest_moves() {
	arm_guest host-a "$1" "$2"
	has_xml host-a "$1" AAVMF_CODE
	moves host-a "$1" live
	runs_only_on host-b "$1"
	allow host-b "$1" suspend
	moves host-b "$1" suspend
	runs_only_on host-a "$1"
	remove host-a "$1"
}

moves_lab_up
for model in EPYC-Rome Skylake-Server-IBRS; do
	check "a guest with the model $model moves" cpu_moves "$model" "$(named_cpu "$model")"
done
check "a guest with the host's model moves" cpu_moves modelled "<cpu mode='host-model'/>"
check "a guest with all that the host has moves" cpu_moves greedy "<cpu mode='maximum'/>"
check "topoext, which no host model has, keeps no EPYC guest" topoext_is_no_obstacle
check "a feature that the target lacks does" missing_feature_is_still_refused
if hash qemu-system-aarch64 2>/dev/null && [[ -d /usr/share/AAVMF ]]; then
	check "an Arm guest with a named model moves, live and saved" arm_guest_moves cortex "$(named_cpu cortex-a57)"
	check "an Arm guest with no model moves, live and saved" arm_guest_moves armmax "<cpu mode='maximum'/>"
else
	skip "Arm guests need the packages qemu-system-arm and qemu-efi-aarch64"
fi
check "no image, pool or booking is left" nothing_is_left
