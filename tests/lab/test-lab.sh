#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The other tests are only as good as the lab's guest and its judge, so these are shown real harm.
# Takes about 25 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly ODD_NAME="Zoë's \"db\" & co"

# judged_for TEXT NAME [RESTARTS]
judged_for() {
	local verdict
	verdict=$(not unharmed "${@:2}")
	grep -F "$1" <<<"$verdict"
}

migrates() {
	start_guest host-a "$ODD_NAME" rate=4000 span=12
	virsh_on host-a migrate --live --p2p --tls --bandwidth 24 "$ODD_NAME" qemu+tls://host-b/system
	carries_on host-b "$ODD_NAME"
}

outlives_libvirtd() {
	kill_libvirtd host-b
	start_libvirtd host-b
	carries_on host-b "$ODD_NAME"
	virsh_on host-b destroy "$ODD_NAME"
}

restarts() {
	start_guest host-a polite
	virsh_on host-a shutdown polite
	wait_until prints '' hosts_of polite
	start_guest host-b polite
	carries_on host-b polite 1
	judged_for 'booted 2 times' polite
	virsh_on host-b destroy polite
}

ignores_button() {
	start_guest host-a deaf deaf=1
	virsh_on host-a shutdown deaf
	beats_on host-a deaf 20
}

is_reset() {
	virsh_on host-a reset deaf
	beats_on host-a deaf 10
	judged_for 'without a clean shutdown' deaf 1
	virsh_on host-a destroy deaf
}

is_restored_twice() {
	start_guest host-a twin
	virsh_on host-a save twin "$LAB/shared/twin.save"
	each_host virsh_on restore "$LAB/shared/twin.save"
	each_host beats_on twin 5
	judged_for 'ran twice: beat' twin
	each_host virsh_on destroy twin
}

is_started_twice() {
	each_host start_guest double
	each_host beats_on double 40
	judged_for 'ran twice: a second boot' double 1
	each_host virsh_on destroy double
}

# A real guest can't be made to lose memory or beats on demand.
loses_memory_and_beats() {
	printf 'T %s 7 0;\n' '1 0' '2 0' '9 4' >"$LAB/host-a/var/log/libvirt/console/made-up.log"
	judged_for '4 bad pages' made-up
	judged_for 'skipped beats' made-up
}

leaves_nothing() {
	lab down
	test ! -e "$LAB"
	not grep -qsF "$LAB" /proc/[0-9]*/mountinfo
}

bare_lab_up 2
require "a busy guest with an odd name migrates unharmed" migrates
check "a guest outlives its libvirtd" outlives_libvirtd
check "a guest powers off at the button, and its restart is harm only if not allowed" restarts
check "a deaf guest ignores the button" ignores_button
check "a reset is harm" is_reset
check "an image restored on two hosts is harm" is_restored_twice
check "a guest started on two hosts is harm" is_started_twice
check "bad pages and skipped beats are harm" loses_memory_and_beats
check "the lab leaves no file, and no process with its mounts" leaves_nothing
