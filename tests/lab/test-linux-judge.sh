#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The Linux guest itself: it is what virt-install makes, it heeds the power button, and its judge notices each kind
# of harm. No agent takes part.
# Suite: linux
# Takes about 60 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"

# is_made_with XPATH...
is_made_with() {
	local path
	virsh_on host-a dumpxml web >"$SCRATCH/web.xml"
	for path in "$@"; do xmllint --xpath "/domain/$path" "$SCRATCH/web.xml"; done
}

has_the_usual_devices() {
	start_linux_guest host-a web /var/lib/libvirt/images memory=320 fill=128
	is_made_with 'os/type[contains(@machine, "q35")]' 'devices/disk/driver[@type="qcow2"]' \
		'devices/interface[@type="bridge"]' 'devices/graphics[@type="vnc"]' "memory[. = $((320 << 10))]"
	prints Linux in_linux host-a web uname
	in_linux host-a web "[ \$(awk '/^AnonPages:/ { print \$2 }' /proc/meminfo) -ge $((128 << 10)) ]"
	not in_linux host-a web false
	linux_carries_on host-a web
}

verdict_has() { says 1 "$2" linux_unharmed host-a "$1"; }

heeds_the_power_button() {
	virsh_on host-a shutdown web --mode acpi
	wait_until prints 'shut off (shutdown)' virsh_on host-a domstate --reason web
	virsh_on host-a start web
	linux_carries_on host-a web 1
	verdict_has web 'it booted 2 times'
	remove_linux_guest host-a web
}

start_victim() {
	start_linux_guest host-a victim nbd
	linux_carries_on host-a victim
}

# filter_echoes VERDICT: on the switch, for what the guests send to their peer.
filter_echoes() {
	on switch nft "table inet echoes { chain input { type filter hook input priority 0; tcp dport 7 $1; }; }"
}

pass_echoes() { on switch nft delete table inet echoes; }

notices_silence() {
	filter_echoes drop
	PATIENCE=5 verdict_has victim 'its TCP connection broke: nothing came back'
	pass_echoes
	linux_unharmed host-a victim
}

# The guest never looks at an old block again, so only the judge's own reading of the disk can find this.
notices_lost_write() {
	local disk
	read -r disk _ <"$LINUX_STATE/victim.disk"
	on host-a qemu-io -f raw -c "write -z $((LINUX_FIRST_BYTE + 3 * LINUX_BLOCK_BYTES)) $LINUX_BLOCK_BYTES" "$disk"
	verdict_has victim 'its disk lost a write: block 3 '
}

notices_reset_connection() {
	filter_echoes 'reject with tcp reset'
	wait_until verdict_has victim 'its TCP connection broke: Connection reset by peer'
	pass_echoes
}

# The intruder takes the first empty block for the end, which is the one that was lost.
notices_second_writer() {
	start_linux_guest host-b intruder of:victim
	writes_on host-b intruder
	remove_linux_guest host-b intruder
	verdict_has victim "its disk had a second writer: block"
}

has_booted_twice() { verdict_has victim 'it booted 2 times'; }

notices_reboot() {
	not has_booted_twice
	virsh_on host-a reset victim
	PATIENCE=$((PATIENCE * 3)) wait_until prints 2 grep -ac '^T 1 ' "$LAB/host-a/var/log/libvirt/console/victim.log"
	has_booted_twice
	verdict_has victim 'it was started again without a clean shutdown'
}

needs linux
bare_lab_up 2
require "the guest's disk is built" linux_up
check "the guest has virt-install's devices and the memory asked for, and its agent answers" has_the_usual_devices
check "it heeds the power button, and the judge counts that restart" heeds_the_power_button
require "the judge passes a guest that was left alone" start_victim
check "the judge notices a connection that has gone silent" notices_silence
check "the judge notices a lost write" notices_lost_write
check "the judge notices a connection that was reset" notices_reset_connection
check "the judge notices a second writer" notices_second_writer
check "the judge notices a reboot" notices_reboot
