# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# A fleet for the tests of other tools. They run on host-a, which is drained, and know only its socket. Every host has
# a local pool, and what the tools did is checked at each host's own libvirt. Source this after proxy.sh.

readonly POOL_PATH=/var/lib/libvirt/images

start_pool() { virsh_on "$1" pool-define-as default dir --target "$POOL_PATH" && virsh_on "$1" pool-start default; }

start_drained_fleet() {
	each_host start_pool
	start_agents '[Host]' VCPUs=16 '[VM *]' CopyDisks=yes
	larsctl host-a drain
}

# host_of NAME: the one host that has it, which must not be host-a.
host_of() {
	local hosts
	hosts=$(hosts_of "$1" --all) || return
	[[ $hosts == host-[bc] ]] && echo "$hosts" && return
	echo "$1 should be on host-b or host-c, and is on: $hosts" >&2
	return 1
}

other_open_host() { if [[ $1 == host-b ]]; then echo host-c; else echo host-b; fi; }

# is_moved NAME: it works where it was placed, and then on the other open host, to which larsd moves it.
is_moved() {
	local source target
	source=$(host_of "$1")
	target=$(other_open_host "$source")
	PATIENCE=$((PATIENCE * 3)) beats_on "$source" "$1"
	writes_on "$source" "$1"
	wait_until reports "$source" "any(.name == \"$1\")" vms
	larsctl "$source" move "$1" "$target"
	carries_on "$target" "$1"
}

# has_state NAME STATE: on its one host.
has_state() {
	local host
	host=$(host_of "$1") && prints "$2" virsh_on "$host" domstate "$1"
}

is_gone() { prints '' hosts_of "$1" --all; }

# Prints "HOST PATH" for each file in the hosts' directories of disks and of boot media.
stored_files() { on "$1" find "$POOL_PATH" /var/lib/libvirt/boot -type f -printf "$1 %p\n"; }
leftover_files() { query "$1" ".[] | \"$1 \(.path)\"" leftovers; }
remove_leftovers() { larsctl "$1" leftovers --remove; }

# Prints the files that are neither deleted nor known to larsd as what a move has left behind.
stray_files() {
	local stored leftovers
	stored=$(each_host stored_files) && leftovers=$(each_host leftover_files) &&
		comm -23 <(sort <<<"$stored") <(sort <<<"$leftovers") | sed '/^$/d'
}
