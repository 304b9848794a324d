# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# What the tests of CopyDisks=yes share: images on a host's own disk, and guests that run on them.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "${BASH_SOURCE[0]}")/moves.sh"

readonly MIB=$((1 << 20))

copying() { each_host reconfigure "$@" '[VM]' CopyDisks=yes; }

# on_disk HOST NAME: the path of that host's file, from outside.
on_disk() { echo "$LAB/$1$LOCAL/$2"; }
allocated() { echo $(($(stat -c '%b * %B' "$(on_disk "$@")"))); }
base_of() { qemu-img info -U --output=json "$(on_disk "$@")" | jq -r '."backing-filename"'; }
received() { on "$1" cat /sys/class/net/eth0/statistics/rx_bytes; }

# new_image HOST NAME SIZE [OPTION...]: with 2 MiB of data.
new_image() {
	on "$1" qemu-img create -q -f "${2##*.}" "${@:4}" "$LOCAL/$2" "$3"
	on "$1" qemu-io -f "${2##*.}" -c 'write -q -P 0x5a 1M 2M' "$LOCAL/$2"
}
has_its_data() { on "$1" qemu-io -U -r -f "${2##*.}" -c 'read -q -P 0x5a 1M 2M' "$LOCAL/$2"; }

# new_base HOST NAME: 24 MiB of data that doesn't compress, after the sectors that the guest uses.
new_base() {
	truncate -s 1M "$SCRATCH/base"
	head -c 24M /dev/urandom >>"$SCRATCH/base"
	qemu-img convert -O qcow2 "$SCRATCH/base" "$(on_disk "$@")"
	chmod 600 "$(on_disk "$@")"
}
new_overlay() { new_image "$1" "$2" "${4:-1G}" -b "$LOCAL/$3" -F qcow2; }

# local_guest NAME DISK [KEY=VALUE...]: on host-a. It checks what it writes to the disk.
local_guest() { persistent_guest host-a "$1" disk="$(file_disk "$LOCAL/$2" "${2##*.}")" "${@:3}"; }

# travels FROM NAME: sets $sent to what the target received, and checks the move's own count against that.
travels() {
	local to before
	to=$(other_host "$1")
	before=$(received "$to")
	moves "$1" "$2" live
	sent=$(($(received "$to") - before))
	echo "$to received $sent bytes."
	last_move ".bytes | . < $sent + $MIB and . > 0.85 * $sent - 2 * $MIB"
	carries_on "$to" "$2"
}

leftover_is() { NAME=$2 reports "$1" "map(select(.vm_name == env.NAME)) | length == 1 and (.[0] | $3)" leftovers; }
has_no_leftover() { reports "$1" '. == []' leftovers; }

# clear HOST NAME DISK
clear() {
	remove "$1" "$2"
	on "$1" rm "$LOCAL/$3"
	larsctl "$(other_host "$1")" leftovers --remove
	not test -e "$(on_disk "$(other_host "$1")" "$3")"
}
