# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# Runs "larsctl roll" with a command that has its host rebooted. Source this after harness.sh.

# Like "ssh HOST reboot", it returns before the host goes down, and may exit with 255. It leaves the
# process id of its larsctl.
readonly REBOOT=$SCRATCH/reboot
readonly ROLL_OUTPUT=$SCRATCH/roll.out

install -m 755 /dev/stdin "$REBOOT" <<-'END'
	#!/bin/sh
	echo "$1" >>"$0.log"
	echo "$PPID" >"$0.new.$1" && mv "$0.new.$1" "$0.$1"
	[ "$1" != host-b ] || exit 255
END

# Prints the hosts that $REBOOT was run for since the last call.
take_reboots() { xargs <"$REBOOT.log" && : >"$REBOOT.log"; }

# mount_storage HOST: a test may replace this.
mount_storage() { :; }

renew_boot_id() {
	local file
	file=$(mktemp "$SCRATCH/boot-id.XXXXXX") && chmod 644 "$file" && cat /proc/sys/kernel/random/uuid >"$file" &&
		on "$1" mount --no-mtab --bind "$file" /proc/sys/kernel/random/boot_id
}

# reboot_host HOST [PID]: the process, which is that host's, gets $ROLL_SIGNAL. systemd would send TERM.
reboot_host() {
	prints '' virsh_on "$1" list --name
	if [[ -n ${2:-} ]]; then
		on "$1" kill "-${ROLL_SIGNAL:-TERM}" "$2"
		wait_until process_ended "$1" "$2"
	fi
	crash_host "$1"
	renew_boot_id "$1"
	mount_storage "$1"
	boot_host "$1"
}

# roll HOST ARGUMENT...: runs "larsctl roll" there, and reboots the hosts that its command asks for.
roll() {
	local pid host runner running=1 status=0
	PATIENCE=$((PATIENCE * 4)) larsctl "$1" roll "${@:2}" &>"$ROLL_OUTPUT" &
	pid=$!
	while ((running)); do
		kill -0 "$pid" 2>/dev/null || running=0
		for host in "${HOSTS[@]}"; do
			[[ -e $REBOOT.$host ]] || continue
			runner=$(<"$REBOOT.$host")
			rm "$REBOOT.$host"
			if [[ $host == "$1" ]]; then reboot_host "$host" "$runner"; else reboot_host "$host"; fi
		done
		sleep 0.2
	done
	wait "$pid" || status=$?
	cat "$ROLL_OUTPUT"
	echo "It exited with $status." | tee -a "$ROLL_OUTPUT"
}

# roll_said TEXT: the last roll's output or errors hold the text.
roll_said() { grep -qF -- "$1" "$ROLL_OUTPUT"; }

in_service() { reports "$1" '.maintenance == false' status; }
knows_guests() { reports "$1" "length == $(virsh_on "$1" list --name | grep -c .)" vms; }
