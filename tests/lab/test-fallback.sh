#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Guests that can't move are put away by a drain, and come back as they were after their host's reboot.
# Takes about 40 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SMALL=(memory=16 span=1 rate=10)
readonly CONFINED="devices=<interface type='network'><source network='default'/><rom enabled='no'/></interface>"
readonly TIED="devices=<shmem name='ring'><model type='ivshmem-plain'/><size unit='M'>1</size></shmem>"

state_of() { virsh_on host-a dominfo "$1" | sed -nE 's/^(State|Persistent|Autostart|Managed save): +//p' | paste -sd,; }
fates() { query host-a '[.steps[] | "\(.vm_name):\(.fate)"] | sort | join(" ")' "$@"; }

start_guests() {
	virsh_on host-a net-create /dev/stdin <<<"<network><name>default</name><bridge name='virbr9' stp='off'/></network>"
	start_persistent_guest host-a server "${SMALL[@]}" "$CONFINED"
	virsh_on host-a autostart server
	start_persistent_guest host-a still "${SMALL[@]}" "$CONFINED"
	virsh_on host-a suspend still
	truncate --size=1M "$LAB/shared/seed.iso"
	start_guest host-a job "${SMALL[@]}" "$CONFINED$SEED"
	rm "$LAB/shared/seed.iso"
	start_persistent_guest host-a tied "${SMALL[@]}" "$TIED"
	start_persistent_guest host-a plain "${SMALL[@]}"
	wait_until reports host-a '.vm_count == 5 and .peers[0].state == "empty"' status
}

puts_away() {
	says 2 'write save, shutdown or auto' larsctl host-a drain --fallback=destroy
	says 1 'write none, save or shutdown' larsctl host-a set tied DrainFallback=destroy
	says 1 'DrainFallback=shutdown would do' larsctl host-a drain --fallback save
	larsctl host-a set tied DrainFallback=shutdown
	wait_until reports host-a '.jobs[0].state == "done"' status
	prints 'job:put-away plain:moved server:put-away still:put-away tied:put-away' fates drain
	prints 'shut off,yes,disable,yes' state_of server
	prints 'shut off,yes,disable,no' state_of tied
	says 1 'the drain of host-a has stopped it' larsctl host-b why tied
}

# libvirtd starts the VMs that have autostart once in each boot, and notes that in this file.
outlasts_a_reboot() {
	kill_agent host-a
	kill_libvirtd host-a
	on host-a rm /run/libvirt/qemu/autostarted
	start_libvirtd host-a
	start_agent host-a
	wait_until reports host-a '.state == "maintenance" and (.put_away | length) == 4' status
	prints '' virsh_on host-a list --name
}

brings_back() {
	reports host-a '(.back | sort) == ["job", "plain", "server", "still", "tied"]' undrain --recall
	prints 'running,yes,enable,no' state_of server
	prints 'paused,yes,disable,no' state_of still
	prints 'running,no,disable,no' state_of job
	virsh_on host-a resume still
	carries_on host-a server
	carries_on host-a still
	carries_on host-a job
	carries_on host-a tied 1
}

# QEMU before 10 can't save a guest again that hasn't run since it was restored. The plan must know.
does_as_planned_a_second_time() {
	local planned=0 drained=0
	virsh_on host-a suspend still
	larsctl host-a drain --fallback
	larsctl host-a undrain
	larsctl host-a drain --fallback --dry-run || planned=$?
	larsctl host-a drain --fallback || drained=$?
	prints "$planned" echo "$drained"
	larsctl host-a undrain --recall
	virsh_on host-a resume still
	carries_on host-a still
	carries_on host-a job
}

never_forces_a_guest() {
	start_persistent_guest host-b deaf "${SMALL[@]}" deaf=1 "$TIED"
	larsctl host-b set deaf ShutdownTimeout=2s
	says 1 'never forces it' larsctl host-b drain --fallback
	larsctl host-b undrain
	carries_on host-b deaf
}

lab_up 2
readonly SEED="<disk type='file' device='cdrom'><source file='$LAB/shared/seed.iso'/><target dev='hdc'/></disk>"
require "the agents find each other" start_agents '[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G
require "five guests run, of which one can move" start_guests
require "a drain saves or shuts down the others, as far as it is allowed to" puts_away
require "they stay away when the host boots" outlasts_a_reboot
require "they come back as they were" brings_back
require "later drains do what their dry run says" does_as_planned_a_second_time
check "a guest that ignores the power button runs on" never_forces_a_guest
