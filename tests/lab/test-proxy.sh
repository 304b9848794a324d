#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Creating and finding VMs through the socket on host-a, and following them as they move.
# Suite: proxy
# Takes about 60 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"
# shellcheck source=tests/lab/proxy.sh
. "$LAB_SOURCE/proxy.sh"

readonly EVENTS=$LAB/events

create_guest() { lab xml "$@" memory=24 span=4 | fleet_virsh host-a create /dev/stdin; }
define_guest() { lab xml "$@" memory=24 span=4 | fleet_virsh host-a define /dev/stdin; }
names() { fleet_virsh host-a list --name "$@" | sort | xargs; }
events_of() { sed -n "s/^event 'lifecycle' for domain '$1': \([A-Za-z]*\).*/\1/p" "$EVENTS" | xargs; }
has_event() { [[ $(events_of "$1") == *$2 ]]; }
peer_of() { if [[ $(hosts_of "$1") == host-b ]]; then echo host-c; else echo host-b; fi; }

start_fleet() {
	install -d -m 700 "$IMAGES"
	start_agents '[Migration]' "SaveDirectory=$IMAGES" '[VM saved]' Mechanisms=suspend '[VM restarted]' Mechanisms=restart
	start_proxy host-a
	on_fleet host-a setsid --fork stdbuf -oL virsh event --loop --event lifecycle >"$EVENTS" 2>&1
}

lists_each_vm_with_its_own_id() {
	local host
	for host in "${HOSTS[@]}"; do start_guest "$host" "on-$host" memory=24 span=4; done
	lab xml off | virsh_on host-c define /dev/stdin
	prints 1 virsh_on host-b domid on-host-b
	prints 1 virsh_on host-c domid on-host-c

	prints 'on-host-a on-host-b on-host-c' names
	prints 'off on-host-a on-host-b on-host-c' names --all
	prints off names --state-shutoff
	proxy_client host-a old-lists on-host-{a,b,c}
	prints on-host-c fleet_virsh host-a domname "$(fleet_virsh host-a domid on-host-c)"
	prints 4 grep -c state.state <(fleet_virsh host-a domstats --state)
	prints 2 grep -c state.state=1 <(fleet_virsh host-a domstats --state on-host-b on-host-c)
	says 1 "failed to get domain 'nobody'" fleet_virsh host-a domstate nobody
}

calls_reach_the_vm() {
	fleet_virsh host-a suspend on-host-b
	prints paused virsh_on host-b domstate on-host-b
	fleet_virsh host-a resume on-host-b
	says 0 running fleet_virsh host-a qemu-monitor-command on-host-c --hmp info status
	wait_until has_event on-host-b 'Suspended Resumed'
}

keeps_names_single() {
	local uuid
	uuid=$(virsh_on host-c domuuid off)
	define_guest off elements="<uuid>${uuid^^}</uuid><title>Again</title>"
	prints host-c hosts_of off --all
	prints Again virsh_on host-c desc --title off
	says 1 'already exists' define_guest on-host-b
	says 1 'already defined' create_guest other elements="<uuid>$uuid</uuid>"
	says 1 'host-b has a VM called on-host-b already' fleet_virsh host-a domrename off on-host-b
	fleet_virsh host-a domrename off renamed
	fleet_virsh host-a undefine renamed
	prints 'on-host-a on-host-b on-host-c' names --all
}

restores_where_the_image_is() {
	local image=$LOCAL/on-host-c.save
	fleet_virsh host-a save on-host-c "$image"
	on host-c cat "$image" | on host-b tee "$image" >/dev/null
	says 1 'one may be older' fleet_virsh host-a restore "$image"
	on host-b rm "$image"
	fleet_virsh host-a restore "$image"
	carries_on host-c on-host-c
}

creates_one_vm_for_many_clients() {
	local host pids=() pid created=0
	start_proxy host-b
	lab xml raced memory=24 span=4 >"$LAB/raced.xml"
	for host in host-a host-b host-a host-b; do
		fleet_virsh "$host" create "$LAB/raced.xml" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do if wait "$pid"; then created=$((created + 1)); fi; done
	prints 1 echo "$created"
	[[ $(hosts_of raced --all) == host-? ]]
	fleet_virsh host-b destroy raced
}

# QEMU waits for its disk, so libvirt has the VM while no agent knows of it yet.
keeps_the_room_of_a_vm_that_is_starting() {
	local first home
	lab xml slow memory=24 span=4 >"$LAB/slow.xml"
	on switch nft "table inet slow { chain input { type filter hook input priority 0;
		tcp dport $(<"$LAB/disks/slow.port") drop; }; }"
	fleet_virsh host-a create "$LAB/slow.xml" &
	first=$!
	wait_until not prints '' hosts_of slow --all
	home=$(hosts_of slow --all)

	says 1 "'slow' already exists" fleet_virsh host-b create "$LAB/slow.xml"
	holds_for 1 reports "$home" '.booked_vcpus == 1' status
	says 1 "'slow' already exists" fleet_virsh host-b create "$LAB/slow.xml"
	on switch nft delete table inet slow
	wait "$first"
	runs_only_on "$home" slow
	wait_until reports "$home" '.booked_vcpus == 0' status
	fleet_virsh host-b destroy slow
}

starts_away_from_a_drained_host() {
	fleet_virsh host-a destroy on-host-a
	lab xml dormant memory=24 span=4 | virsh_on host-a define /dev/stdin
	larsctl host-a drain
	fleet_virsh host-a start dormant
	[[ $(hosts_of dormant --all) == host-[bc] ]]
	carries_on "$(hosts_of dormant)" dormant
	wait_until has_event dormant Resumed
	[[ $(events_of dormant) == *Started* && $(events_of dormant) != *Stopped* ]]
	fleet_virsh host-a destroy dormant
}

# follows_move NAME: a client that has had a handle all along pauses the VM at the end.
follows_move() {
	local client before target
	target=$(peer_of "$1")
	wait_until has_event "$1" Started
	before=$(events_of "$1")
	wait_until larsctl host-a where "$1"
	proxy_client host-a follow "$1" "$LAB/$1.ready" "$LAB/$1.done" &
	client=$!
	wait_until test -e "$LAB/$1.ready"
	larsctl host-a move "$1" "$target"
	wait_until not prints "$before" events_of "$1"
	touch "$LAB/$1.done"
	wait "$client"
	prints paused virsh_on "$target" domstate "$1"

	fleet_virsh host-a destroy "$1"
	wait_until has_event "$1" Stopped
	[[ $(events_of "$1") =~ ^"$before "(Started|Resumed)" Suspended Shutdown Stopped"$ ]] || not echo "$(events_of "$1")"
}

follows_transient() { create_guest "$1" && follows_move "$1"; }

follows_persistent() {
	define_guest "$1"
	fleet_virsh host-a start "$1"
	beats_on "$(hosts_of "$1")" "$1"
	follows_move "$1"
	fleet_virsh host-a undefine "$1"
	prints '' hosts_of "$1" --all
}

is_sending_memory() { fleet_virsh host-a domjobinfo "$1" | grep -E '^Memory processed: +[1-9]'; }

# The link is so slow that the move would never end.
destroys_during_a_move() {
	local target
	create_guest doomed fill=1 rate=4000
	target=$(peer_of doomed)
	wait_until larsctl host-a where doomed
	on switch tc qdisc add dev "$target" root tbf rate 2mbit burst 64k latency 50ms
	larsctl host-a move --no-wait doomed "$target"
	wait_until is_sending_memory doomed
	fleet_virsh host-a destroy doomed
	on switch tc qdisc del dev "$target" root
	wait_until has_event doomed Stopped
	wait_until prints '' hosts_of doomed --all
}

opens_a_console() {
	each_host on mkdir -p /run/lock
	lab xml talker memory=24 span=4 | sed "s/<serial type='file'>/<serial type='pty'>/; /<source path=.*talker.log/d" |
		fleet_virsh host-a create /dev/stdin
	proxy_client host-a console talker
}

harms_nothing_when_killed() {
	local id
	id=$(fleet_virsh host-a domid on-host-b)
	kill_proxy host-a
	carries_on host-b on-host-b
	start_proxy host-a
	prints on-host-b fleet_virsh host-a domname "$id"
}

lab_up 3
require "the agents and the proxy start" start_fleet
require "lists and lookups cover the fleet, and ids don't collide" lists_each_vm_with_its_own_id
check "a call reaches the VM's host, whose events come back" calls_reach_the_vm
check "defining a VM again leaves it where it is, and a name or UUID stays single" keeps_names_single
check "a saved image is restored where it is, unless two hosts have one" restores_where_the_image_is
check "clients of two proxies that create one name at once get one VM" creates_one_vm_for_many_clients
check "a client that loses to a VM that is still starting doesn't free its room" keeps_the_room_of_a_vm_that_is_starting
check "a VM of a drained host is started on another" starts_away_from_a_drained_host
check "a live move shows one VM, and no stop" follows_persistent live
check "so does the move of a transient VM by its saved memory" follows_transient saved
check "so does a move by restart" follows_persistent restarted
check "a VM can be destroyed while it moves, and that stop is told" destroys_during_a_move
check "a console is passed on" opens_a_console
check "killing the proxy harms no VM, and ids outlast it" harms_nothing_when_killed
