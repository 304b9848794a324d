# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# The checks of test-install.sh in which host-b has GuardDuplicates=strict, loses power and boots again.

readonly GUARD_CONFIGURATION=/etc/larsd/larsd.conf

awaits_peers() { reports host-b 'any(.lacks[]; .kind == "clearance")' status; }
is_shut_off() { prints 'shut off' virsh_on host-b domstate "$1"; }

turn_strict() {
	on host-b cp "$GUARD_CONFIGURATION" /root/larsd.conf.lax
	printf '%s\n' '[Integration]' GuardDuplicates=strict | on host-b tee -a "$GUARD_CONFIGURATION"
	on host-b systemctl reload larsd
	wait_until on host-b test -e /var/lib/larsd/strict
}

# larsd is disabled, so that libvirtd is certain to come first.
strict_guard_holds_across_a_boot() {
	start_guest host-b guarded
	virsh_on host-b autostart guarded
	turn_strict
	on host-b systemctl disable larsd
	on host-a systemctl stop larsd
	cut_power host-b
	boot_again host-b

	wait_until says 'larsd refuses the start' on host-b journalctl --boot --unit libvirtd
	says "larsd doesn't answer" virsh_on host-b start guarded
	on host-b systemctl enable --now larsd
	wait_until awaits_peers
	says 'has yet to hear from its peers' virsh_on host-b start guarded
	is_shut_off guarded

	on host-a systemctl start larsd
	wait_until prints running virsh_on host-b domstate guarded
	works_on host-b guarded
	wait_until reports host-b '.lacks == []' status
}

clearance_outlasts_the_service() {
	on host-b systemctl stop larsd
	virsh_on host-b destroy guarded
	virsh_on host-b start guarded
	on host-b systemctl start larsd
	works_on host-b guarded
}

# Now systemd starts larsd and libvirtd together. "idle" is shut off when host-b dies, and so is left to it.
a_recovered_guest_stays_single() {
	start_guest host-b idle
	virsh_on host-b autostart idle
	virsh_on host-b destroy idle
	wait_until reports host-a 'map(select(.described and .autostart) | {(.name): .running}) | add ==
		{guarded: true, idle: false}' held host-b
	cut_power host-b
	wait_until reports host-a '.peers[0].up | not' status
	larsctl host-a recover host-b --powered-off
	boot_again host-b

	wait_until prints running virsh_on host-b domstate idle
	wait_until runs_only_on host-a guarded
	works_on host-a guarded
	says "Failed to autostart VM 'guarded'" on host-b journalctl --boot --unit libvirtd
	wait_until says 'guarded was recovered on host-a.*put aside' larsctl host-b status
	on host-b grep -r '<name>guarded</name>' /var/lib/larsd/definitions
}

remove_guest() { virsh_on "$1" destroy "$2" && virsh_on "$1" undefine "$2"; }

turn_lax() {
	remove_guest host-a guarded
	remove_guest host-b idle
	# A purge would keep it.
	on host-b rm -r /var/lib/larsd/definitions
	on host-b cp /root/larsd.conf.lax "$GUARD_CONFIGURATION"
	on host-b systemctl reload larsd
	wait_until not on host-b test -e /var/lib/larsd/strict
	wait_until each_host sees_all_peers
}
