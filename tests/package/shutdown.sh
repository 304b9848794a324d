# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# The checks of test-install.sh in which host-b has larsd-drain.service, shuts down and boots again.

readonly DRAIN_OVERRIDE=/etc/systemd/system/larsd-drain.service.d/override.conf

last_boot_log() { on host-b journalctl --boot=-1 --output=cat; }
is_in_service() { reports host-b '.maintenance == false' status; }
has_undrained() { prints exited unit_property host-b larsd-drain SubState; }
is_ready_for_moves() { reports "$1" '.moves == [] and .lacks == [] and all(.peers[]; .up and .state != "unknown")' status; }
has_absence() { reports host-a "any(.event == \"$1\" and .absence.cause == \"$2\")" history --host host-a; }

# carries_on_alone GUEST: on host-a, while host-b is off and can't be asked.
carries_on_alone() {
	# shellcheck disable=SC2034 # the harness reads it
	local HOSTS=(host-a)
	wait_until runs_only_on host-a "$1" && works_on host-a "$1"
}

# Without cgroup controllers libvirt makes no scope for a guest. This one has the order that libvirt would ask for:
# it keeps libvirtd up for libvirt-guests, and systemd kills the guest when it stops.
put_in_scope() {
	on host-b busctl call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager \
		StartTransientUnit 'ssa(sv)a(sa(sv))' "machine-$1.scope" fail 4 Slice s machine.slice \
		PIDs au 1 "$(on host-b cat "/run/libvirt/qemu/$1.pid")" \
		After as 1 libvirtd.service Before as 1 virt-guest-shutdown.target 0
	wait_until on host-b systemctl is-active "machine-$1.scope"
}

shut_down_host_b() {
	put_in_scope mail
	on host-b systemctl --no-block poweroff
	await_off host-b
}

boot_host_b() {
	boot_again host-b
	wait_until has_undrained
	wait_until each_host sees_all_peers
}

# logged_in_order FIRST SECOND: in host-b's last boot, the last line that matches one precedes that of the other.
logged_in_order() {
	last_boot_log | awk -v first="$1" -v second="$2" '
		$0 ~ first { a = NR }
		$0 ~ second { b = NR }
		END { exit !(a && a < b) }' || not echo "no \"$1\" before \"$2\""
}

# With this goal only drains and recalls move VMs.
enable_the_drain() {
	prints disabled unit_property host-b larsd-drain UnitFileState
	prints inactive unit_property host-b larsd-drain ActiveState
	prints '' on host-b systemd-analyze verify --man=no larsd-drain.service
	each_host on cp /etc/larsd/larsd.conf /root/larsd.conf.consolidating
	each_host on sh -c 'printf "[Policy]\nGoal=maintenance\n" >>/etc/larsd/larsd.conf && systemctl reload larsd'
	start_guest host-b mail
	on host-b systemctl enable --now larsd-drain
	wait_until has_undrained
	wait_until each_host is_ready_for_moves
}

stopping_the_unit_drains_nothing() {
	on host-b systemctl stop larsd-drain
	prints success unit_property host-b larsd-drain Result
	reports host-b '.vm_count == 1 and .maintenance == false' status
	on host-b systemctl start larsd-drain
	wait_until has_undrained
}

# These hosts have no network manager to bring network.target in.
a_shutdown_drains_the_host() {
	on host-b systemd-run --remain-after-exit --property=Wants=network.target true
	shut_down_host_b
	carries_on_alone mail
	wait_until reports host-a '.peers[0] | .absence == "shutdown" and (.up | not)' status
	has_absence peer-left shutdown

	boot_host_b
	is_in_service
	wait_until runs_only_on host-b mail
	carries_on host-b mail
	has_absence peer-back shutdown
}

all_that_a_move_needs_outlasts_the_drain() {
	local unit
	for unit in larsd.service libvirt-guests.service libvirtd.service virtlogd.service dbus.service polkit.service \
		virt-guest-shutdown.target network.target remote-fs.target; do
		logged_in_order '^Stopped larsd-drain.service' "^Stopp(ing|ed target) $unit"
	done
	prints '' sed -n '/^Stopped larsd-drain.service/q; /Refusing activation/p' <(last_boot_log)
}

# The transfer would take minutes. The guest is powered off cleanly by libvirt-guests, and has one definition.
the_time_limit_leaves_the_rest_to_libvirt_guests() {
	printf '[Service]\nEnvironment=TIME_LIMIT=5s\n' | install -D --mode=644 /dev/stdin "$LAB/host-b$DRAIN_OVERRIDE"
	on host-b systemctl daemon-reload
	wait_until each_host is_ready_for_moves
	hold_transfers host-b
	shut_down_host_b
	boot_host_b

	logged_in_order "shutdown can.t wait any longer" 'mail is still here'
	logged_in_order 'mail is still here' 'Shutdown of guest mail complete'
	is_in_service
	wait_until each_host is_ready_for_moves
	prints host-b hosts_of mail --all
	virsh_on host-b start mail
	carries_on host-b mail 1
}

the_operators_drain_outlasts_the_boot() {
	on host-b rm "$DRAIN_OVERRIDE"
	on host-b systemctl daemon-reload
	wait_until reports host-b '.vm_count == 1' status
	larsctl host-b drain --by 12h --no-wait
	runs_only_on host-b mail
	shut_down_host_b
	carries_on_alone mail
	boot_host_b
	carries_on host-a mail 1
	reports host-b .maintenance status
	says 'stays in maintenance' on host-b journalctl --boot --unit=larsd-drain
}

# The unit stays enabled, for the removal of the package to deal with.
end_the_shutdowns() {
	larsctl host-b undrain
	virsh_on host-a destroy mail
	virsh_on host-a undefine mail
	each_host on sh -c 'cp /root/larsd.conf.consolidating /etc/larsd/larsd.conf && systemctl reload larsd'
	on host-b rmdir "${DRAIN_OVERRIDE%/*}"
	wait_until each_host is_ready_for_moves
}
