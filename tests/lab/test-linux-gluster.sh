#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Each mechanism moves the Linux guest there and back, with its disk and its saved image on GlusterFS.
# Suite: linux
# Takes about 90 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"

readonly SAVED=$GLUSTER/saved

prepare() {
	gluster_up
	linux_up
	on host-a mkdir -m 700 "$SAVED"
	start_agents '[Agent]' LogLevel=debug '[Migration]' "SaveDirectory=$SAVED"
	start_linux_guest host-a web "$GLUSTER"
	comes_to_know host-a web
}

# moves_whole FROM MECHANISM RESTARTS
moves_whole() {
	local to
	to=$(other_host "$1")
	moves "$1" web "$2"
	linux_carries_on "$to" web "$3"
	wait_until guest_agent_answers "$to" web
	prints libvirt-qemu on "$to" stat --format=%U "$GLUSTER/web.qcow2"
	wait_until prints '' on "$to" ls -A "$SAVED"
}

# goes_there_and_back MECHANISM RESTARTS_PER_MOVE
goes_there_and_back() {
	allow host-a web "$1"
	moves_whole host-a "$1" "$2"
	moves_whole host-b "$1" $(($2 * 2))
}

needs linux gluster
lab_up 2
require "a Linux guest runs from GlusterFS" prepare
check "live: it goes there and back with its disk and its connection" goes_there_and_back live 0
check "suspend: it goes there and back with its disk and its connection" goes_there_and_back suspend 0
check "restart: it shuts down cleanly and finds its disk whole, there and back" goes_there_and_back restart 1
