#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The socket on host-a with silent hosts, with volumes of one name, and with clients that exceed its limits.
# Suite: proxy
# Takes about 60 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/proxy.sh
. "$LAB_SOURCE/proxy.sh"

readonly POOL=/var/lib/libvirt/images EVENTS=$LAB/events

create_guest() { lab xml "$@" memory=24 span=4 disk=none | fleet_virsh host-a create /dev/stdin; }
has_state() { fleet_virsh host-a list | grep -E " $1 +$2\$"; }
has_file() { on "$1" test -e "$POOL/$2"; }
volumes() { fleet_virsh host-a vol-list default | awk 'NF { print $1 }' | sort | xargs; }
add_pool() { virsh_on "$1" pool-create-as default dir --target "$POOL"; }

start_fleet() {
	start_agents '[Agent]' Mode=advise
	each_host add_pool
	start_guest host-b near memory=24 span=4 disk=none
	start_guest host-c far memory=24 span=4 disk=none
	virsh_on host-c domuuid far >"$LAB/far.uuid"
	start_proxy host-a
	wait_until reports host-a 'any(.name == "far")' held host-c
}

is_for_root_and_its_group() {
	local as_user=(setpriv --reuid libvirt-qemu --regid kvm --clear-groups virsh --connect "$FLEET_URI")
	says 1 'Permission denied' on host-a "${as_user[@]}" domstate far
	says 1 'Another program listens there' on host-a "$BUILD/larsd-proxy" --listen "$FLEET_SOCKET"
	says 1 'There is no group called "nobody-at-all"' on host-a "$BUILD/larsd-proxy" --listen /run/x --group nobody-at-all
	stop_proxy host-a
	start_proxy host-a --group kvm
	says 0 running on host-a "${as_user[@]}" domstate far
	proxy_log host-a | grep -E "^Connected: uid $(id -u libvirt-qemu), pid [0-9]+ \(virsh\)"
}

dials_only_the_host_of_the_vm() {
	on host-a nft 'add table inet dials; add chain inet dials out { type filter hook output priority 0; }'
	on host-a nft add rule inet dials out meta skuid 0 ip daddr != 10.77.0.3 tcp dport 16514 tcp flags syn counter
	prints running fleet_virsh host-a domstate far
	says 0 'packets 0 ' on host-a nft list table inet dials
	fleet_virsh host-a list
	says 0 'packets 2 ' on host-a nft list table inet dials
}

makes_volumes_on_an_open_host() {
	larsctl host-a drain
	head -c 3M /dev/urandom >"$LAB/data"
	fleet_virsh host-a vol-create-as default data.raw 3M
	not has_file host-a data.raw
	says 1 'exists already' fleet_virsh host-a vol-create-as default data.raw 3M
	fleet_virsh host-a vol-upload data.raw "$LAB/data" --pool default
	fleet_virsh host-a vol-download "$POOL/data.raw" "$LAB/copy"
	cmp "$LAB/data" "$LAB/copy"
}

puts_an_overlay_by_its_base() {
	local host
	for host in host-b host-c; do
		virsh_on "$host" vol-create-as default "base-$host" 1M
		fleet_virsh host-a vol-create-as default "over-$host" 1M --format qcow2 --backing-vol "base-$host" \
			--backing-vol-format raw
		has_file "$host" "over-$host"
	done
	prints 'base-host-b base-host-c data.raw over-host-b over-host-c' volumes
}

deletes_only_the_volume_that_is_meant() {
	virsh_on host-b vol-create-as default twin 1M
	virsh_on host-c vol-create-as default twin 1M
	says 1 'different volumes called twin' fleet_virsh host-a vol-delete twin --pool default
	lab xml owner disk="$POOL/twin" | virsh_on host-c define /dev/stdin
	wait_until fleet_virsh host-a domstate owner
	fleet_virsh host-a undefine owner --remove-all-storage
	not has_file host-c twin
	has_file host-b twin
}

# host-c's pool hasn't seen the VM's disk, so the only volume of that path is host-b's.
spares_the_namesake_of_an_unlisted_disk() {
	on host-c truncate -s 1M "$POOL/twin"
	lab xml heir disk="$POOL/twin" | virsh_on host-c define /dev/stdin
	wait_until fleet_virsh host-a domstate heir
	says 1 'different volumes called twin' fleet_virsh host-a undefine heir --remove-all-storage
	has_file host-b twin
}

leaves_another_hosts_pool_alone() {
	on host-c mkdir /var/lib/libvirt/extra
	virsh_on host-c pool-create-as extra dir --target /var/lib/libvirt/extra
	says 0 /var/lib/libvirt/extra fleet_virsh host-a pool-dumpxml extra
	says 1 'That was found on host-c' fleet_virsh host-a pool-destroy extra
	fleet_virsh host-a pool-destroy "$(virsh_on host-c pool-uuid extra)"
}

limits_calls_in_flight() {
	local client
	proxy_client host-a call-limit near "$LAB"/{ready,stopped,full} &
	client=$!
	wait_until test -e "$LAB/ready"
	signal_libvirtd host-b STOP
	touch "$LAB/stopped"
	wait_until test -e "$LAB/full" || true
	signal_libvirtd host-b CONT
	wait "$client"
	wait_until fleet_virsh host-a resume near
}

# is_not_absent NEW: while host-c is silent.
is_not_absent() {
	has_state far 'no state'
	has_state near running
	proxy_client host-a is-not-absent far "$(<"$LAB/far.uuid")" host-c
	says 1 host-c create_guest far
	says 1 host-c create_guest other elements="<uuid>$(<"$LAB/far.uuid")</uuid>"
	create_guest "$1"
	fleet_virsh host-a destroy "$1"
}

outlasts_a_hung_libvirtd() {
	signal_libvirtd host-c STOP
	is_not_absent beside-hung
	signal_libvirtd host-c CONT
	wait_until has_state far running
}

lists_at_once() {
	local client clients=()
	for _ in {1..16}; do
		has_state far 'no state' &
		clients+=($!)
	done
	for client in "${clients[@]}"; do wait "$client"; done
}

outlasts_a_cut_link() {
	cut_link host-c
	is_not_absent beside-cut
	lists_at_once
	mend_link host-c
	wait_until has_state far running
}

finds_a_vm_that_no_agent_knows() {
	stop_agent host-c
	start_guest host-c unseen memory=24 span=4 disk=none
	wait_until proxy_client host-a is-not-absent unseen "$(virsh_on host-c domuuid unseen)" host-c
	says 1 'is on host-c' create_guest unseen
	start_agent host-c
	wait_until has_state unseen running
}

clones_beside_the_original() {
	local host
	for host in host-b host-c; do
		lab xml "gold-$host" disk="$POOL/base-$host" | virsh_on "$host" define /dev/stdin
		wait_until fleet_virsh host-a domstate "gold-$host"
		on_fleet host-a timeout "$PATIENCE" virt-clone --original "gold-$host" --name "of-$host" --file "$POOL/of-$host"
		prints "$host" hosts_of "of-$host" --all
		has_file "$host" "of-$host"
	done
}

pause_is_told() {
	virsh_on host-c suspend far && virsh_on host-c resume far && grep "'far': Suspended" "$EVENTS"
}

hears_a_host_that_returns() {
	kill_libvirtd host-c
	on_fleet host-a setsid --fork stdbuf -oL virsh event --loop --event lifecycle >"$EVENTS" 2>&1
	start_libvirtd host-c
	wait_until pause_is_told
}

works_without_its_own_libvirtd() {
	kill_libvirtd host-a
	prints running fleet_virsh host-a domstate near
	says 0 '<capabilities>' fleet_virsh host-a capabilities
	start_libvirtd host-a
}

lab_up 3
require "the agents and the proxy start" start_fleet
check "a call on a VM dials only its host" dials_only_the_host_of_the_vm
check "a connection beyond the limit is refused" proxy_client host-a connection-limit
check "so is a message" proxy_client host-a message-limit
check "so is a subscription" proxy_client host-a subscription-limit
check "a call beyond the limit waits" limits_calls_in_flight
check "unknown and malformed calls get an error" proxy_client host-a odd-calls far
if ((EUID == 0)); then
	check "the socket is for root and its group, and the log says who connects" is_for_root_and_its_group
else
	skip "another user's access, since a user namespace has only one"
fi
check "a volume is made on an open host, uploaded and downloaded" makes_volumes_on_an_open_host
check "a stream beyond the limit is refused" proxy_client host-a stream-limit "$POOL/data.raw"
check "an overlay goes where its base is" puts_an_overlay_by_its_base
check "virt-clone's VM goes where its disk will be" clones_beside_the_original
check "of volumes with one name, only the VM's own is deleted" deletes_only_the_volume_that_is_meant
check "and none, if its host doesn't list it" spares_the_namesake_of_an_unlisted_disk
check "another host's pool is found by name, and changed only by UUID" leaves_another_hosts_pool_alone
check "the VMs of a hung libvirtd are not absent" outlasts_a_hung_libvirtd
check "nor are those of a host that is cut off" outlasts_a_cut_link
check "nor is one that was made while its host's agent was away" finds_a_vm_that_no_agent_knows
check "events come from a host that returns" hears_a_host_that_returns
check "the socket works while its own host's libvirtd is down" works_without_its_own_libvirtd
