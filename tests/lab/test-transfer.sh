#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# How a live migration travels, and what bounds its harm to the guest.
# Takes about 60 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"

readonly MIB=$((1 << 20))

# its_move NAME FILTER: true of that guest's latest move.
its_move() { reports host-a "map(select(.vm_name == \"$1\"))[0] | $2" moves; }
job_value() { virsh_on "$1" domjobinfo "$2" --rawstats "${@:4}" | sed -n "s/^$3: //p"; }

# QEMU may send a tenth of a second's share at once, so the cap is judged with some slack. It samples only
# eight pages of so small a guest, and one hit would get the move refused but for AutoConverge=.
cap_and_downtime_limit_reach_qemu() {
	guest host-a capped rate=200 span=8 elements="$(settings "MaxDowntime='70ms' AutoConverge='yes'")"
	reconfigure host-a MaxBandwidth=2M
	beats_on host-a capped 105 # by then it has written all of its span; untouched pages aren't sent
	larsctl host-a move capped host-b --no-wait
	wait_until is_migrating host-a capped
	prints 70 virsh_on host-a migrate-getmaxdowntime capped
	prints 1 connections # over several, QEMU exceeds so low a cap
	wait_until its_move capped '.stage == "copying-changes" or .progress > 0'
	carries_on host-b capped
	wait_until its_move capped ".outcome == \"moved\" and .bytes > 8 * $MIB"
	its_move capped ".bytes / .duration_usec * 1e6 < 2.5 * $MIB"
	remove host-b capped
}

is_migrating() { (($(job_value "$1" "$2" data_processed) + 0 > 0)); }

busy_guest_is_foreseen() {
	guest host-a churner memory=64 span=48 rate=20000
	reconfigure host-a MaxBandwidth=1M
	is_refused host-a churner too-busy 'AutoConverge='
	remove host-a churner
}

# The agent takes the link for fast, and only finds out on the way.
slow_link() { on switch tc qdisc replace dev host-b root tbf rate "$1" burst 64k latency 50ms; }
fast_link() { on switch tc qdisc delete dev host-b root; }

endless_migration_is_aborted() {
	reconfigure host-a
	persistent_guest host-a endless memory=8 rate=20000 elements="$(settings "MaxDowntime='100ms'")"
	virsh_on host-a autostart endless
	slow_link 50mbit
	stays host-a endless failed too-busy ''
	has_autostart host-a endless
	remove host-a endless
}

# On the same link, which carries 1,500 pages a second.
auto_converge_slows_it_down() {
	guest host-a throttled memory=64 rate=5000 elements="$(settings "MaxDowntime='100ms' AutoConverge='yes'")"
	larsctl host-a move throttled host-b --no-wait
	wait_until is_throttled host-a throttled
	carries_on host-b throttled
	fast_link
	remove host-b throttled
}

is_throttled() { (($(job_value "$1" "$2" auto_converge_throttle) + 0 > 0)); }

# To the target's QEMU. One of them leads, and the others carry the memory.
connections() { on host-a ss -Htn state established 'dport >= 49152 and dport <= 49215' | wc -l; }
allows() { prints "$2" virsh_on host-a migrate-getmaxdowntime "$1"; }

# Its 4 MiB take 1.7 s on this link, so it moves only once it may be paused for that long.
downtime_rises_until_it_suffices() {
	guest host-a patient rate=20000 elements="$(settings "MaxDowntime='4s'")"
	slow_link 20mbit
	larsctl host-a move patient host-b --no-wait
	wait_until is_migrating host-a patient
	allows patient 300
	(($(connections) > 2))
	carries_on host-b patient
	wait_until its_move patient '.outcome == "moved" and .downtime_usec > 300000 and .downtime_usec < 4000000'
	fast_link
	remove host-b patient
}

failed_copy_leaves_no_file() {
	local disk=$LOCAL/root.qcow2
	qemu-img create -q -f qcow2 "$LAB/host-a$disk" 8M
	persistent_guest host-a owner disk="$disk" elements="$(settings "CopyDisks='yes'")"

	touch "$LAB/owner.veto"
	stays host-a owner failed failed 'Hook script'
	wait_until not test -e "$LAB/host-b$disk"

	echo "somebody's" >"$LAB/host-b$disk"
	is_refused host-a owner storage 'which a copy would overwrite'
	prints "somebody's" cat "$LAB/host-b$disk"
	remove host-a owner
}

# With one slot, the second move waits with its booking while the first is held.
changed_guest_is_not_moved() {
	reconfigure host-a Slots=1
	guest host-a first
	persistent_guest host-a second
	touch "$LAB/first.hold"
	larsctl host-a move first host-b --no-wait
	wait_until test -e "$LAB/first.starts"
	larsctl host-a move second host-b --no-wait
	wait_until its_move second '.state == "waiting"'
	virsh_on host-a desc second --config 'An edit that the target has not seen'
	rm "$LAB/first.hold"
	wait_until its_move second '.state == "done" and (.detail | contains("changed since it was offered"))'
	carries_on host-a second
	carries_on host-b first
	remove host-b first
}

frozen_guest_holds_up_no_other() {
	reconfigure host-a
	on host-a pkill -STOP --pidfile /run/libvirt/qemu/second.pid
	larsctl host-a move second host-b --no-wait
	guest host-a third
	moves host-a third live
	on host-a pkill -CONT --pidfile /run/libvirt/qemu/second.pid
	wait_until its_move second '.state == "done"'
	unharmed second
	remove host-b third
	remove "$(hosts_of second)" second
}

received_bytes() { on "$1" cat "/sys/class/net/$2/statistics/rx_bytes"; }

# moves_over_second_network FROM NAME: its 4 MiB arrive there, and not through the switch.
moves_over_second_network() {
	local to first second
	to=$(other_host "$1")
	first=$(received_bytes "$to" eth0)
	second=$(received_bytes "$to" eth1)
	moves "$1" "$2" live
	(($(received_bytes "$to" eth0) - first < MIB))
	(($(received_bytes "$to" eth1) - second > 4 * MIB))
	carries_on "$to" "$2"
}

network_of() { echo "/proc/$(cut -d ' ' -f 1 "$LAB/$1/init.pid")/ns/net"; }

# A cable straight from one host to the other, beside the switch.
add_second_network() {
	on switch ip link add eth1 netns "$(network_of host-a)" type veth peer name eth1 netns "$(network_of host-b)"
	on host-a ip address add 10.78.0.1/24 dev eth1
	on host-b ip address add 10.78.0.2/24 dev eth1
	each_host on ip link set eth1 up
}

knows_address() { reports "$1" ".peers[0].migration_address == \"$2\"" status; }

memory_takes_migration_network() {
	add_second_network
	each_host reconfigure Network=10.78.0.0/24
	wait_until knows_address host-a 10.78.0.2
	guest host-a routed rate=1000
	moves_over_second_network host-a routed
}

# Each host has its own /etc and /run.
let_host_b_into_host_a() {
	local keys=$LAB/ssh
	mkdir "$keys"
	ssh-keygen -q -t ed25519 -N '' -f "$keys/user"
	ssh-keygen -q -t ed25519 -N '' -f "$keys/host"
	echo "10.78.0.1 $(<"$keys/host.pub")" >"$keys/known"
	on host-b tee /etc/ssh/ssh_config <<-END
		IdentityFile $keys/user
		IdentitiesOnly yes
		UserKnownHostsFile $keys/known
	END
	on host-a mkdir /run/sshd
	on host-a /usr/sbin/sshd -f /dev/null -h "$keys/host" -o "AuthorizedKeysFile=$keys/user.pub" -o StrictModes=no
}

memory_goes_through_ssh() {
	let_host_b_into_host_a
	on host-a nft 'table inet plain { chain input { type filter hook input priority 0
		tcp dport { 16514, 49152-49215 } reject; }; }'
	each_host reconfigure Network=10.78.0.0/24 Transport=ssh
	wait_until knows_address host-b 10.78.0.1
	moves_over_second_network host-b routed
	remove host-a routed
}

moves_lab_up
check "the bandwidth cap and the downtime limit hold" cap_and_downtime_limit_reach_qemu
check "a guest too busy for its link is foreseen" busy_guest_is_foreseen
check "a migration that doesn't converge is aborted, and the guest runs on" endless_migration_is_aborted
check "with AutoConverge=yes a busy guest is slowed down, and moves" auto_converge_slows_it_down
check "the memory takes several connections, and the downtime rises until it suffices" downtime_rises_until_it_suffices
check "a copy of a local disk overwrites no file, and leaves none if it fails" failed_copy_leaves_no_file
check "a guest that changes after its offer stays" changed_guest_is_not_moved
check "a frozen QEMU holds up neither a start nor another move" frozen_guest_holds_up_no_other
check "the memory takes the migration network" memory_takes_migration_network
if ((EUID == 0)); then
	check "the memory goes through ssh" memory_goes_through_ssh
else
	skip "ssh, since sshd needs more users than a user namespace has"
fi
check "no image, pool or booking is left" nothing_is_left
