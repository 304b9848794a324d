#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Placement, the guards, the script and a manager's move. The manager is the example for Nova, with a
# stand-in for the openstack client; test-nova.sh has the real one.
# Takes about 50 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly SMALL=(memory=16 span=1 rate=10)
readonly WEB="web \$(id) & co"
readonly NOVA="<metadata><nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'/></metadata>"

knows() { larsctl "$1" vms --json | jq --exit-status --arg name "$2" 'any(.name == $name and .move_id == "")'; }
is_ready() { reports "$1" '.state != "unknown" and all(.peers[]; .up and .state != "unknown")' status; }
logged() { grep -xF -- "$1" "$LAB/shared/log"; }

# fails_with TEXT COMMAND...
fails_with() {
	local output
	output=$("${@:2}" 2>&1) && return 1
	grep -F -- "$1" <<<"$output"
}

# refuses HOST FILE TEXT: a guard lets a start through while the machine is too busy for the agent to answer,
# or its peer's news is on the way. Such a copy never runs.
refuses() {
	fails_with "$3" virsh_on "$1" create --paused "$2" && return
	virsh_on "$1" destroy "$(sed -n 's|.*<name>\(.*\)</name>.*|\1|p' "$2" | sed 's/&amp;/\&/g')"
	return 1
}

write_commands() {
	cat >"$LAB/shared/script" <<-END
		#!/bin/sh
		echo "\$LARSD_HOST \$1 \${LARSD_VM:-\$LARSD_HOST_STATE} \${LARSD_OUTCOME:--}" >>"$LAB/shared/log"
		[ "\$1" != before-move ] || [ ! -e "$LAB/shared/veto" ] || { echo "Not during the backup"; exit 1; }
	END
	cat >"$LAB/shared/openstack" <<-'END'
		#!/bin/sh
		shift 4
		case "$1 $2" in
		'compute service') printf '%s\n' host-a host-b ;;
		'server migrate') exec virsh -c qemu:///system migrate --live --p2p --tls "$7" "qemu+tls://$5/system" ;;
		'server show') echo "$LARSD_TARGET" ;;
		*) exit 2 ;;
		esac
	END
	chmod +x "$LAB/shared/script" "$LAB/shared/openstack"
	install "$TOP/contrib/nova" "$LAB/shared" # larsd's user may be barred from the checkout
	on host-a install -o "$AGENT_USER" -m 644 /dev/null "$LAB/shared/log"
}

start() {
	write_commands
	start_agents '[Agent]' Mode=act '[Policy]' Goal=maintenance '[Host]' VCPUs=16 Memory=16G \
		'[Migration]' "SaveDirectory=$LAB/shared" '[VM cold]' Mechanisms=suspend '[VM web*]' KeepApart=web \
		'[Integration]' GuardDuplicates=yes GuardClosed=yes "Script=$LAB/shared/script" \
		"MoveCommand=/usr/bin/env PATH=$LAB/shared:/usr/bin:/bin $LAB/shared/nova"
	wait_until each_host is_ready
}

places() {
	local uri
	lab xml "$WEB" "${SMALL[@]}" >"$LAB/shared/new.xml"
	uri=$(larsctl host-b place "$LAB/shared/new.xml")
	[[ $uri == qemu+tls://host-a/system ]]
	prints "$uri" larsctl host-b place "$LAB/shared/new.xml"
	prints "$uri" larsctl host-a place "$LAB/shared/new.xml"
	reports host-a '.booked_memory_bytes == 16777216' status
	prints host-b query host-a .host place 1 16M --name web2 --dry-run

	says 1 "can't provide the emulator /usr/bin/test-hv" larsctl host-a place "$TOP/tests/data/libvirt/virt-install.xml"
	sed '/<emulator>/d; s/type="test"/type="qemu"/' "$TOP/tests/data/libvirt/virt-install.xml" >"$LAB/shared/stages.xml"
	iconv -t UTF-16 "$LAB/shared/stages.xml" >"$LAB/shared/wide.xml"
	prints 536870912 query host-a .job.memory_bytes place "$LAB/shared/stages.xml" --dry-run
	prints 536870912 query host-a .job.memory_bytes place "$LAB/shared/wide.xml" --dry-run
	cat "$LAB/shared/new.xml" >>"$LAB/shared/stages.xml"
	fails_with "two different VMs" larsctl host-a place "$LAB/shared/stages.xml"

	virsh_on host-b -c "$uri" create "$LAB/shared/new.xml"
	wait_until knows host-a "$WEB"
	reports host-a '.booked_memory_bytes == 0' status
	fails_with "No host has 1 vCPU and 1T free" larsctl host-a place 1 1T
	fails_with "not the XML of a domain" larsctl host-a place "$LAB/shared/script"
}

finds_a_dormant_vm() {
	lab xml idle "${SMALL[@]}" | virsh_on host-b define /dev/stdin
	wait_until prints qemu+tls://host-b/system larsctl host-a where idle --dormant
	reports host-b 'map([.host, .dormant, .vm.name]) == [["host-b", true, "idle"]]' where idle --dormant
	says 1 '--dormant also finds' larsctl host-a where idle
	reports host-b 'map([.host, .dormant]) == [["host-a", false]]' where "$WEB" --dormant
	virsh_on host-b undefine idle
	wait_until says 1 'None of that name is shut off' larsctl host-a where idle --dormant
}

obeys_the_script() {
	virsh_on host-a dumpxml --migratable "$WEB" >"$LAB/shared/web.xml"
	touch "$LAB/shared/veto"
	fails_with "Not during the backup" larsctl host-a move "$WEB" host-b
	rm "$LAB/shared/veto"
	larsctl host-a move "$WEB" host-b
	wait_until logged "host-a after-move $WEB moved"
	logged "host-a after-move $WEB refused"
	wait_until logged "host-b host-opened open -"
}

refuses_a_second_copy() {
	wait_until refuses host-a "$LAB/shared/web.xml" "$WEB already runs on host-b"
	lab xml clone "${SMALL[@]}" disk="$(lab disk "$WEB")" >"$LAB/shared/clone.xml"
	wait_until refuses host-a "$LAB/shared/clone.xml" "on host-b writes to the disk nbd://switch:$(<"$LAB/disks/$WEB.port")/"
	carries_on host-b "$WEB"
}

spares_a_restore() {
	start_guest host-a cold "${SMALL[@]}"
	wait_until knows host-a cold
	larsctl host-a move cold host-b
	carries_on host-b cold
	virsh_on host-b destroy cold
}

has_the_manager_move() {
	start_guest host-a instance "${SMALL[@]}" elements="$NOVA"
	wait_until knows host-a instance
	larsctl host-a move instance host-b
	reports host-a '.[0].detail == "OpenStack Nova moved it."' moves
	carries_on host-b instance
}

guards_maintenance() {
	lab xml late "${SMALL[@]}" >"$LAB/shared/late.xml"
	larsctl host-a drain
	wait_until logged "host-a host-closed maintenance -"
	wait_until refuses host-a "$LAB/shared/late.xml" "host-a is in maintenance"
	virsh_on host-b migrate --live --p2p --tls "$WEB" qemu+tls://host-a/system
}

needs_no_agent() {
	signal_agent host-a STOP
	virsh_on host-a create --paused "$LAB/shared/late.xml" || { signal_agent host-a CONT && false; }
	virsh_on host-a destroy late
	signal_agent host-a CONT
}

lab_up 2
require "the agents find each other" start
require "place names a host that virsh can use, and holds the room until the VM starts" places
check "where --dormant finds a VM that is shut off" finds_a_dormant_vm
require "a script vetoes a move, allows the next, and hears of both" obeys_the_script
check "a tool that recreates the VM on its old host is told where it is" refuses_a_second_copy
check "the guards let larsd restore a VM that it moves" spares_a_restore
check "a manager moves its own VM, and larsd verifies it" has_the_manager_move
check "a host in maintenance refuses a new VM, but no incoming migration" guards_maintenance
check "an agent that hangs lets a start through" needs_no_agent
