# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# larsd-proxy on the lab's hosts, and clients of its socket. Source this after harness.sh, which ends the proxies
# with the test, and fails it if one has crashed.

readonly FLEET_SOCKET=/run/larsd-proxy.sock
readonly FLEET_URI="qemu:///system?socket=$FLEET_SOCKET"

proxy_log() { cat "$LAB/$1/larsd-proxy.log"; }
proxy_runs() { [[ -e $LAB/$1/larsd-proxy.pid ]]; }
proxy_ended() { ! proxy_runs "$1"; }
proxy_listens() { on "$1" ss --no-header --listening --unix src "$FLEET_SOCKET" | grep .; }
proxy_is_past_starting() { proxy_ended "$1" || proxy_listens "$1"; }
signal_proxy() { on "$1" kill "-$2" "$(<"$LAB/$1/larsd-proxy.pid")"; }

# start_proxy HOST [OPTION...]: as root, on a host that has been configured. Returns once it listens.
start_proxy() {
	not proxy_runs "$1" || return
	: >"$LAB/$1/larsd-proxy.pid"
	on "$1" "${STRICT_GLIB[@]}" setsid --fork "$LAB_SOURCE/supervise" "$LAB/$1/larsd-proxy" "$BUILD/larsd-proxy" \
		--listen "$FLEET_SOCKET" --config "$CONFIGURATION" "${@:2}" </dev/null >>"$LAB/$1/larsd-proxy.log" 2>&1
	wait_until proxy_is_past_starting "$1" && proxy_runs "$1"
}

stop_proxy() { signal_proxy "$1" TERM && wait_until proxy_ended "$1"; }
kill_proxy() { signal_proxy "$1" KILL && wait_until proxy_ended "$1"; }

# on_fleet HOST COMMAND...: on that host, with its socket as libvirt's default URI.
on_fleet() { on "$1" env "LIBVIRT_DEFAULT_URI=$FLEET_URI" LC_ALL=C.UTF-8 "${@:2}"; }

fleet_virsh() { on_fleet "$1" timeout "$PATIENCE" virsh --quiet "${@:2}"; }

# proxy_client HOST CHECK [ARGUMENT...]
proxy_client() { on "$1" timeout "$PATIENCE" "$LAB_SOURCE/proxy-client" "$FLEET_SOCKET" "${@:2}"; }
