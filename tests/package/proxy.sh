# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# The checks of test-install.sh in which host-a has the fleet's socket. Until the upgrade, "web" runs on host-b.

readonly FLEET_SOCKET=/run/larsd-proxy.sock
readonly FLEET_VIRSH=(timeout "$PATIENCE" virsh --quiet --connect "qemu+unix:///system?socket=$FLEET_SOCKET")

fleet_virsh() { on host-a "${FLEET_VIRSH[@]}" "$@"; }
proxy_pid() { unit_property host-a larsd-proxy.service MainPID; }
as_proxy() { on host-a runuser -u larsd-proxy -- "$@"; }

# follow_proxy_page HEADING: runs that section's first block of commands on host-a.
follow_proxy_page() {
	local commands
	commands=$(commands_under "$TOP/docs/larsd-proxy.md" "$1" 1)
	[[ $commands ]] && on host-a bash -ec "$commands"
}

socket_is_off() {
	prints disabled unit_property "$1" larsd-proxy.socket UnitFileState &&
		prints inactive unit_property "$1" larsd-proxy.socket ActiveState &&
		prints inactive unit_property "$1" larsd-proxy.service ActiveState &&
		not on "$1" test -e "$FLEET_SOCKET"
}

# A client that stays, so that the proxy isn't idle.
keep_a_client() {
	on host-a systemd-run --quiet --collect --service-type=exec "${FLEET_VIRSH[@]}" event --event lifecycle --loop
	wait_until on host-a systemctl is-active larsd-proxy.service
}

proxy_is_activated() {
	each_host socket_is_off
	on host-a systemctl enable --now larsd-proxy.socket
	prints 'root root 600' on host-a stat --format='%U %G %a' "$FLEET_SOCKET"
	prints 0 proxy_pid
	prints running fleet_virsh domstate web
	not prints 0 proxy_pid
}

exposure() { on host-a systemd-analyze security "$1" | grep -oP 'Overall exposure level.*: \K[0-9.]+'; }

proxy_is_hardened() {
	local pid own agents room
	fleet_virsh list
	pid=$(proxy_pid)
	says "^Uid:(\s$(on host-a id --user larsd-proxy)){4}$" on host-a cat "/proc/$pid/status"
	says '^CapBnd:\s0+$' on host-a cat "/proc/$pid/status"
	says '^Seccomp:\s2$' on host-a cat "/proc/$pid/status"
	says ' / ro[, ]' on host-a cat "/proc/$pid/mountinfo"
	says '^[0-9]+$' unit_property host-a larsd-proxy.service MemoryMax
	prints '' on host-a systemd-analyze verify --man=no larsd-proxy.socket larsd-proxy.service
	own=$(exposure larsd-proxy.service)
	agents=$(exposure larsd.service)
	prints true jq --null-input "$own <= $agents"

	says 'Permission denied' as_proxy cat /etc/pki/libvirt/private/serverkey.pem
	says 'Access denied' as_proxy larsctl pause
	room=$(as_proxy larsctl place 1 64M --json | jq --raw-output .job.id)
	as_proxy larsctl make-room --release "$room"
}

proxy_admits_a_group() {
	says 'Permission denied' as_alice "${FLEET_VIRSH[@]}" list
	follow_proxy_page 'Admit a group'
	says 'Permission denied' as_alice "${FLEET_VIRSH[@]}" list
	on host-a gpasswd --add alice fleet-admins
	prints running as_alice "${FLEET_VIRSH[@]}" domstate web
	wait_until says "^Connected: uid $(on host-a id --user alice), pid [0-9]+ \(virsh\)" \
		on host-a journalctl --output=cat --unit=larsd-proxy.service
}

# Each way takes another of the polkit rule's actions. host-b's proxy must ask for the start on another host.
proxy_places() {
	larsctl host-a drain
	guest_xml placed | fleet_virsh define /dev/stdin
	fleet_virsh start placed
	carries_on host-b placed

	guest_xml near | virsh_on host-a define /dev/stdin
	fleet_virsh start near
	carries_on host-b near

	guest_xml far | virsh_on host-a define /dev/stdin
	on host-b systemctl start larsd-proxy.socket
	on host-b "${FLEET_VIRSH[@]}" start far
	carries_on host-b far
	on host-b systemctl stop larsd-proxy.socket
	wait_until socket_is_off host-b

	wait_until each_host reports '.moves == []' status
	for guest in placed near far; do
		fleet_virsh destroy "$guest"
		fleet_virsh undefine "$guest"
		prints '' hosts_of "$guest" --all
	done
	larsctl host-a undrain
}

service_pids() { unit_property "$1" larsd MainPID && unit_property "$1" libvirtd MainPID; }

proxy_is_killed() {
	local pid others
	keep_a_client
	pid=$(proxy_pid)
	others=$(each_host service_pids)
	on host-a systemctl kill --signal=KILL larsd-proxy.service
	wait_until not prints "$pid" proxy_pid
	carries_on host-b web
	prints "$others" each_host service_pids
	each_host sees_all_peers
	prints running fleet_virsh domstate web
}

turn_options_on() {
	on host-a systemctl start larsd-drain.service larsd-train.timer
	keep_a_client
	unit_property host-a larsd-proxy.service InvocationID >"$SCRATCH/proxy.invocation"
}

options_outlast_the_upgrade() {
	socket_is_off host-b
	prints enabled unit_property host-a larsd-proxy.socket UnitFileState
	for unit in larsd-proxy.socket larsd-drain.service larsd-train.timer; do
		prints active unit_property host-a "$unit" ActiveState
	done
	on host-a systemctl stop larsd-drain.service larsd-train.timer
	prints running as_alice "${FLEET_VIRSH[@]}" domstate web
	not prints "$(<"$SCRATCH/proxy.invocation")" unit_property host-a larsd-proxy.service InvocationID
}
