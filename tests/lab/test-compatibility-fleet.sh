#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# VMs move each way between host-a, which runs an earlier release, and host-b, which runs today's larsd.
# Suite: compatibility
# Takes about 60 s.
# shellcheck source=tests/lab/releases.sh
. "$(dirname "$0")/releases.sh"

# A birth time crosses the peer link as an age, so it shifts by the time that the offer takes. A target that didn't
# get it would take the start of its own copy, which comes over a second after the source's.
readonly BIRTH_TOLERANCE_USEC=1000000

# crosses FROM NAME MECHANISM RESTARTS: it takes along a cost that its source has just set, and all that it had.
crosses() {
	local to before after
	to=$(other_host "$1")
	larsctl "$1" cost "$2" "set-on-$1" 1h
	before=$(born_usec "$1" "$2")
	moves "${@:1:3}"
	carries_on "$to" "$2" "$4"
	has_cost "$to" "$2" "set-on-$1" 3600
	has_cost "$to" "$2" set-on-host-a 3600
	vm_has "$to" "$2" '.group == "pay" and .persistent and .disturbances > 0'
	has_autostart "$to" "$2"
	wait_until born_usec "$to" "$2"
	after=$(born_usec "$to" "$2")
	((after - before < BIRTH_TOLERANCE_USEC && before - after < BIRTH_TOLERANCE_USEC))
}

goes_there_and_back() {
	local restarts=0
	[[ $1 != restart ]] || restarts=1
	persistent_guest host-a "$1" rate=1000 elements="$(settings "Mechanisms='$1' Group='pay'")"
	virsh_on host-a autostart "$1"
	crosses host-a "$1" "$1" "$restarts"
	crosses host-b "$1" "$1" $((2 * restarts))
	remove host-a "$1"
}

sees_the_other() {
	local other
	other=$(other_host "$1")
	reports "$1" ".name == \"$other\" and .vcpus == 16" status --host "$other"
	reports "$1" 'map(select(.event == "moved")) | length == 2' history live
}

# drains HOST: the guest is transient, and its recall is a move the other way.
drains() {
	local name=on-$1 other
	other=$(other_host "$1")
	guest "$1" "$name" rate=1000
	larsctl "$1" cost "$name" billing 1min
	wait_until each_host is_in_service
	reports "$1" '.state == "done" and .moves == 1' drain
	carries_on "$other" "$name"
	wait_until reports "$other" '.peers[0].state == "maintenance"' status
	reports "$1" ".back == [\"$name\"]" undrain --recall
	carries_on "$1" "$name"
	wait_until has_cost "$1" "$name" billing 60
	remove "$1" "$name"
}

# keeps_its_snapshot HOST: the first release can't carry snapshots, as source or as target.
keeps_its_snapshot() {
	local name=kept-$1
	qemu-img create -q -f qcow2 "$LAB/shared/$name.qcow2" 4M
	persistent_guest "$1" "$name" disk="$LAB/shared/$name.qcow2" elements="$(settings "Mechanisms='suspend'")"
	virsh_on "$1" snapshot-create-as "$name" before-upgrade
	is_refused "$1" "$name" state 'would lose the snapshot before-upgrade'
	prints before-upgrade virsh_on "$1" snapshot-current "$name" --name
	remove "$1" "$name"
}

# The first release takes no change from another host, but for a pause.
is_changed_only_in_place() {
	persistent_guest host-a local
	says 1 'The larsd of host-a is too old' larsctl host-b set local Pin=yes
	says 1 'The larsd of host-a is too old' larsctl host-b drain --host host-a
	reports host-b '. == []' cost local
	larsctl host-b pause --host host-a
	wait_until says 0 'Moves from and to host-a are paused.' larsctl host-b status
	says 0 'On host-a: This host' larsctl host-b status --host host-a
	larsctl host-b resume --host host-a
	remove host-a local
}

starts_only_on_the_new_host() {
	lab xml off-a | virsh_on host-a define /dev/stdin
	lab xml off-b | virsh_on host-b define /dev/stdin
	wait_until reports host-b 'map([.name, .state]) == [["off-a", "unknown"], ["off-b", "shut-off"]]' vms --all --dormant
	says 1 'too old to start it' larsctl host-b start off-a
	says 1 'older' larsctl host-b start off-b host-a
	prints '' hosts_of off-b
	says 0 'off-b runs on host-b.' larsctl host-b start off-b
	virsh_on host-a undefine off-a
	remove host-b off-b
}

# The old host has the only guest, and so is the best. The kernel is a local file, for which it would come last.
places_on_the_old_host_unchecked() {
	local xml=$LAB/shared/new.xml disk=/var/lib/libvirt/images/new.raw
	persistent_guest host-a anchor
	lab xml new memory=16 span=4 disk="$disk" | sed 's|<kernel>.*</kernel>||' >"$xml"
	wait_until prints host-a query host-b .host place "$xml" --dry-run
	on host-b truncate -s 1M "$disk"
	prints host-b query host-b .host place "$xml" --dry-run
	on host-b rm "$disk"
	prints host-a query host-b .host place "$xml" --for 1s
	remove host-a anchor
}

# The first release doesn't know the key, and keeps the guest until that is removed.
takes_a_declared_guest() {
	guest host-b declared elements="$(settings "Lifetime='2h'")"
	moves host-b declared live
	vm_has host-a declared '.settings_error | contains("Lifetime=")'
	says 0 'declared' larsctl host-b vms --all
	larsctl host-a set declared Lifetime=
	vm_has host-a declared '.settings_error == ""'
	remove host-a declared
}

check_release() {
	local mechanism
	require "an old agent and a new one find each other" start_fleet "$RELEASE" "$BUILD"
	for mechanism in live suspend restart; do
		check "$mechanism: a guest goes there and back whole, with its costs, settings and age" \
			goes_there_and_back $mechanism
	done
	check "the old host reads the new one's state and history" sees_the_other host-a
	check "the new host reads the old one's" sees_the_other host-b
	check "the new host says that the old one is too old to be changed from afar" is_changed_only_in_place
	check "it lists the old host's shut-off guests, and starts guests only on itself" starts_only_on_the_new_host
	check "it places a guest on the old host, unless it has the guest's disk itself" places_on_the_old_host_unchecked
	check "the old host takes a guest with a declared life, and names the key" takes_a_declared_guest
	check "the old host drains to the new one, and recalls its guest" drains host-a
	check "the new host drains to the old one, and recalls its guest" drains host-b
	check "the old host keeps a guest with a snapshot" keeps_its_snapshot host-a
	check "and refuses one from the new host" keeps_its_snapshot host-b
	check "a move that the old source began ends after its upgrade" upgrades_during_a_move host-a suspend
}

for_each_release check_release
