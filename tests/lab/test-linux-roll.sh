#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# One roll reboots three hosts under Linux guests on GlusterFS. Each guest keeps its disk and its one TCP
# connection, and ends at home. The roll runs on one of the hosts, and dies without warning with its reboot.
# Suite: linux
# Takes about 120 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"
# shellcheck source=tests/lab/roll.sh
. "$LAB_SOURCE/roll.sh"

mount_storage() { mend_link "$1" && on "$1" umount "$GLUSTER" && mount_gluster "$1"; }

create_guest() { create_linux_guest "$1" "on-$1" "$GLUSTER"; }
guest_beats() { beats_on "$1" "on-$1"; }
guest_carries_on() { linux_carries_on "$1" "on-$1"; }
moved_out_and_back() { reports "$1" "[.[] | select(.vm_name == \"on-$1\" and .outcome == \"moved\")] | length == 2" moves; }

prepare() {
	gluster_up
	linux_up
	start_agents '[Agent]' Mode=advise
	each_host create_guest
	each_host guest_beats
	wait_until each_host knows_guests
}

reboots_all() {
	ROLL_SIGNAL=KILL roll host-a --expect-reboot -- "$REBOOT" %h
	[[ $(take_reboots) == host-[bc]\ host-[bc]\ host-a ]]
	roll host-a --expect-reboot -- "$REBOOT" %h
	roll_said 'It exited with 0'
	prints '' take_reboots
	each_host in_service
	each_host moved_out_and_back
}

needs linux gluster
lab_up 3
require "each host runs a Linux guest from GlusterFS" prepare
require "one roll reboots all three hosts" reboots_all
check "every guest is at home, with its disk and its connection unbroken" each_host guest_carries_on
