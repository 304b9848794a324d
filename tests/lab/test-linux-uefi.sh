#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A Linux guest with UEFI and a TPM takes its variables and its TPM state along, or is refused. Its disk is on
# GlusterFS, and each host keeps the variables and the state in files of its own.
# Suite: linux
# Takes about 90 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"
# shellcheck source=tests/lab/linux.sh
. "$LAB_SOURCE/linux.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"

readonly SAVED=$GLUSTER/saved
readonly VARIABLES=/sys/firmware/efi/efivars VENDOR=5c1d7a52-90be-4f63-a7d4-3e8b6f20c9a1
# Its attributes, for printf: non-volatile, and visible while booting and running.
readonly VARIABLE_ATTRIBUTES='\007\000\000\000'

# The parts of TPM 2.0 commands, in hexadecimal.
readonly NV_DEFINE_SPACE=0000012a NV_WRITE=00000137 NV_READ=0000014e PCR_EXTEND=00000182
readonly OWNER=40000001 NV_INDEX=01500016 EMPTY_PASSWORD=00000009400000090000000000
readonly SHA256=000b OWNER_READS_AND_WRITES=00020002 SECRET_BYTES=0008
readonly DEBUG_PCR=16

# tpm HOST COMMAND HANDLES PARAMETERS: prints the response, and fails unless its code is 0.
tpm() {
	local body=$2$3$EMPTY_PASSWORD$4 request response
	printf -v request 8002%08x%s $((6 + ${#body} / 2)) "$body"
	response=$(in_linux "$1" sealed "echo $request | xxd -r -p >/tmp/request; exec 3<>/dev/tpm0
		dd if=/tmp/request status=none >&3; dd bs=4096 count=1 status=none <&3 | xxd -p | tr -d '\n'")
	echo "$response"
	[[ ${response:12:8} == 00000000 ]]
}

pcr() { in_linux "$1" sealed "cat /sys/class/tpm/tpm0/pcr-sha256/$DEBUG_PCR"; }

# A secret is a host's name and two more characters, which are eight bytes.
in_hexadecimal() { printf %s "$1" | od -An -tx1 | tr -d ' \n'; }

# store_secret HOST SECRET: in a UEFI variable of that name and in the TPM's non-volatile memory. A PCR, which the
# TPM holds only while it runs, changes too.
store_secret() {
	local before
	in_linux "$1" sealed "printf '$VARIABLE_ATTRIBUTES$2' >/tmp/variable; dd if=/tmp/variable of=$VARIABLES/$2-$VENDOR"
	tpm "$1" $NV_WRITE $OWNER$NV_INDEX "$SECRET_BYTES$(in_hexadecimal "$2")0000"
	before=$(pcr "$1")
	tpm "$1" $PCR_EXTEND "$(printf %08x $DEBUG_PCR)" "00000001$SHA256$(printf %064d 1)"
	pcr "$1" >"$SCRATCH/pcr"
	[[ $(<"$SCRATCH/pcr") != "$before" ]]
}

# has_secret HOST SECRET
has_secret() {
	prints "$2" in_linux "$1" sealed "cat $VARIABLES/$2-$VENDOR | tail -c 8"
	says 0 "$SECRET_BYTES$(in_hexadecimal "$2")" tpm "$1" $NV_READ $OWNER$NV_INDEX ${SECRET_BYTES}0000
}

hide_swtpm_logs() { on "$1" mount --mkdir -t tmpfs -o mode=711 tmpfs /var/log/swtpm; }

prepare() {
	gluster_up
	linux_up
	each_host hide_swtpm_logs
	on host-a mkdir -m 700 "$SAVED"
	start_agents '[Agent]' LogLevel=debug '[Migration]' "SaveDirectory=$SAVED"
	start_linux_guest host-a sealed "$GLUSTER" uefi=1
	tpm host-a $NV_DEFINE_SPACE $OWNER "0000000e$NV_INDEX$SHA256${OWNER_READS_AND_WRITES}0000$SECRET_BYTES"
	comes_to_know host-a sealed
}

# takes_its_state FROM MECHANISM
takes_its_state() {
	local to secret=$1-1
	to=$(other_host "$1")
	store_secret "$1" "$secret"
	allow "$1" sealed "$2"
	moves "$1" sealed "$2"
	linux_carries_on "$to" sealed
	has_secret "$to" "$secret"
	prints "$(<"$SCRATCH/pcr")" pcr "$to"
	# The firmware answers from a copy in the guest's memory, so look at the host's file too.
	wait_until grep -aqF "$secret" "$LAB/$to/var/lib/libvirt/qemu/nvram/sealed_VARS.fd"
}

restart_is_refused() {
	allow host-a sealed restart
	is_refused host-a sealed state TPM
	linux_unharmed host-a sealed
}

# The second secret was stored on host-b, so the files that host-a kept from before the first move lack it.
state_outlasts_power_off() {
	virsh_on host-a shutdown sealed
	wait_until prints 'shut off' virsh_on host-a domstate sealed
	virsh_on host-a start sealed
	linux_carries_on host-a sealed 1
	has_secret host-a host-b-1
}

needs linux gluster
lab_up 2
require "a Linux guest boots by UEFI, with a TPM" prepare
require "live: its UEFI variable, and its TPM's memory and PCR, arrive" takes_its_state host-a live
require "suspend: newer ones come back" takes_its_state host-b suspend
check "restart: it is refused because of the TPM, and runs on" restart_is_refused
check "what came back is still there after a power-off" state_outlasts_power_off
