#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Live migration takes the Linux guest there and back, with its disk on Ceph RBD.
# Suite: linux
# Takes about 50 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/ceph.sh
. "$LAB_SOURCE/ceph.sh"

prepare() {
	ceph_up
	linux_up
	start_agents '[Agent]' LogLevel=debug
	start_linux_guest host-a web rbd
	has_xml host-a web "protocol='rbd'"
	comes_to_know host-a web
}

# Ceph lists the clients that have an image open, each with its host's address.
is_open_only_on() {
	local address
	address=$(awk -v host="$1" '$2 == host { print $1 }' "$LAB/hosts") &&
		on_ceph rbd status --format json web | prints "$address" jq --raw-output '.watchers[].address | split(":")[0]'
}

# moves_live FROM TO
moves_live() {
	moves "$1" web live
	linux_carries_on "$2" web
	wait_until is_open_only_on "$2"
}

needs linux ceph
lab_up 2
require "a Linux guest runs from Ceph" prepare
require "it moves live with its disk and its connection, and the source lets go of the disk" moves_live host-a host-b
check "it comes back likewise" moves_live host-b host-a
