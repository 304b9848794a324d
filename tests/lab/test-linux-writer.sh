#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A Linux guest that writes to a local disk faster than the link can copy it.
# Suite: linux
# Takes about 60 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"

readonly DISK=/var/lib/libvirt/images/scratch.raw

# Each round overwrites the whole disk with one of two patterns, and reads back what it has written.
# shellcheck disable=SC2016 # the guest expands it
readonly WRITER='for i in 0 1; do dd if=/dev/urandom of=/$i bs=1M count=8; done; touch /writing
	(i=0; while [ -e /writing ]; do
		i=$((1 - i))
		dd if=/$i of=/dev/vdb bs=1M oflag=direct && dd if=/dev/vdb bs=1M iflag=direct | cmp - /$i || touch /wrong
		echo $i >>/rounds
	done; touch /stopped) </dev/null >/dev/null 2>&1 &'

has_done_rounds() { in_linux "$1" writer "[ \$(wc -l </rounds) -ge $2 ]"; }

start_writer() {
	start_linux_guest host-a writer nbd fill=1
	on host-a truncate -s 8M "$DISK"
	virsh_on host-a attach-disk writer "$DISK" vdb --persistent --subdriver raw
	wait_until in_linux host-a writer 'test -b /dev/vdb'
	in_linux host-a writer "$WRITER"
	wait_until has_done_rounds host-a 3
}

# Only the copy of the disk is slowed. libvirt gives it the port after that of the memory.
moves_all_the_same() {
	on host-b nft 'table inet slow { chain input { type filter hook input priority 0
		tcp dport 49153 limit rate over 2 mbytes/second drop; }; }'
	larsctl host-a move writer host-b
	linux_carries_on host-b writer
	# shellcheck disable=SC2016 # the guest expands it
	in_linux host-b writer 'rm /writing; until [ -e /stopped ]; do sleep 0.1; done
		[ ! -e /wrong ] && dd if=/dev/vdb bs=1M iflag=direct | cmp - /$(tail -n 1 /rounds)'
}

needs linux
lab_up 2
require "the guest's disk is built" linux_up
require "the agents find each other" start_agents '[VM]' CopyDisks=yes AutoConverge=yes MaxDowntime=2s
require "a guest rewrites its local disk without a pause" start_writer
check "it moves over a slow link, and loses no write" moves_all_the_same
