#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# An operator's way from the package to moves and back, by the commands of docs/setup.md. host-a has libvirt, a
# hook of its own and a running guest before larsd comes. host-b has no libvirt until apt brings it.
: "${CGROUP:?tests/package/run runs this test}"
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/../lab/harness.sh"
# shellcheck source=tests/package/hosts.sh
. "$(dirname "$0")/hosts.sh"
# shellcheck source=tests/package/strict-guard.sh
. "$(dirname "$0")/strict-guard.sh"
# shellcheck source=tests/package/shutdown.sh
. "$(dirname "$0")/shutdown.sh"
# shellcheck source=tests/package/proxy.sh
. "$(dirname "$0")/proxy.sh"

readonly PACKAGES=$SCRATCH/packages GIVEN_PACKAGE=${1:+$(realpath "${1:-.}")}
readonly AGENT=(org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1)
readonly OWN_HOOK=/etc/libvirt/hooks/qemu.d/own
HOSTS=(host-a host-b)

# --- Helpers ---

# together COMMAND [ARGUMENT...]: as each_host, but at once.
together() {
	local host jobs=() job status=0
	for host in "${HOSTS[@]}"; do
		"$1" "$host" "${@:2}" &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do wait "$job" || status=$?; done
	return "$status"
}

# commands_under PAGE HEADING NUMBER: prints that block of the section's commands.
commands_under() {
	awk -v heading="$2" -v wanted="$3" '
		/^##/ { here = substr($0, index($0, " ") + 1) == heading }
		/^```$/ { inside = 0 }
		inside { print }
		here && /^```sh$/ { inside = ++count == wanted }' "$1"
}

# follow HEADING [NUMBER]: runs that section's first block of commands, or another, where its comment says.
follow() {
	local commands
	commands=$(commands_under "$TOP/docs/setup.md" "$1" "${2:-1}")
	case ${commands%%$'\n'*} in
	'# On each host') together on bash -ec "$commands" ;;
	'# On host-a') on host-a bash -ec "$commands" ;;
	*) echo "docs/setup.md has no such commands under $1" && false ;;
	esac
}

# says PATTERN COMMAND...: whatever its status.
says() {
	local output
	output=$("${@:2}" 2>&1) || true
	grep -qE -- "$1" <<<"$output" || { echo "no $1 in: $output" >&2 && false; }
}

unit_property() { on "$1" systemctl show --value --property="$3" "$2"; }
as_alice() { on host-a runuser -u alice -- "$@"; }
hook_was_called() { reports "$1" '.hook_called_usec > 0' status; }

# --- The packages ---

build_package() {
	mkdir "$PACKAGES"
	if [[ $GIVEN_PACKAGE ]]; then
		cp "$GIVEN_PACKAGE" "$PACKAGES"
	else
		DEB_BUILD_OPTIONS='nocheck noautodbgsym terse' DEB_CFLAGS_APPEND='-Werror -g0' "$TOP/packaging/build-deb" "$PACKAGES"
	fi
}

build_package_and_base() {
	local base status=0
	make_base &>"$SCRATCH/base.log" &
	base=$!
	build_package
	wait "$base" || status=$?
	tail -n 30 "$SCRATCH/base.log"
	((status == 0))
	cp "$PACKAGES"/larsd_*.deb "$BASE/root/"
	[[ $GIVEN_PACKAGE ]] || cp "$PACKAGES"/cockpit-larsd_*_all.deb "$BASE/root/"
	in_base sh -c 'apt-get -qq install --download-only /root/*.deb'
}

make_newer_package() {
	dpkg-deb --raw-extract "$PACKAGES"/larsd_*.deb "$SCRATCH/newer"
	sed -i '/^Version:/s/$/+newer/' "$SCRATCH/newer/DEBIAN/control"
	dpkg-deb -Znone --build "$SCRATCH/newer" "$SCRATCH/newer.deb"
}

ships_the_weigher() {
	local package=("$PACKAGES"/python3-larsd-nova_*_all.deb)
	dpkg-deb --extract "${package[0]}" "$SCRATCH/weigher"
	diff --recursive --exclude=__pycache__ "$TOP/weigher/larsd_nova" "$SCRATCH/weigher/usr/lib/python3/dist-packages/larsd_nova"
	dpkg-deb --field "${package[0]}" Depends >"$SCRATCH/depends"
	grep python3-jeepney "$SCRATCH/depends"
	not grep -E 'larsd|libvirt' "$SCRATCH/depends"
}

# --- Installing ---

cockpit_finds_the_page() {
	not test -e "$LAB/host-a/usr/share/cockpit/larsd"
	on host-a sh -c 'apt-get -qq install ./cockpit-larsd_*.deb'
	says '^larsd .*/usr/share/cockpit/larsd$' as_alice cockpit-bridge --packages
	on host-a apt-get -qq purge cockpit-larsd
}

host_a_runs_a_guest() {
	on host-a apt-get -qq install libvirt-daemon-system
	# shellcheck disable=SC2016 # the hook's arguments
	printf '#!/bin/sh\necho "$1 $2" >>/run/own-hook\n' | install -D /dev/stdin "$LAB/host-a$OWN_HOOK"
	start_guest host-a web rate=100
	# libvirtd has looked for hooks before there was one, and stays up because a guest runs.
	unit_property host-a libvirtd MainPID >"$SCRATCH/libvirtd.pid"
}

installs() {
	not test -e "$LAB/host-b/usr/sbin/libvirtd"
	follow Install
	each_host on systemctl --quiet is-active larsd
	each_host on systemctl --quiet is-enabled larsd
	wait_until says 'VMs: 1.*lacks peers' unit_property host-a larsd StatusText
}

is_hardened() {
	local pid
	pid=$(unit_property host-a larsd MainPID)
	prints larsd on host-a stat --format=%U "/proc/$pid"
	says '^CapBnd:\s0+$' on host-a cat "/proc/$pid/status"
	says '^Seccomp:\s2$' on host-a cat "/proc/$pid/status"
	says ' / ro[, ]' on host-a cat "/proc/$pid/mountinfo"
	on host-a systemd-analyze security --threshold=25 larsd
	prints '' on host-a systemd-analyze verify --man=no larsd.service
}

# The real history is a few minutes long, so the timer's job is given an older part too.
retrains() {
	prints disabled unit_property host-a larsd-train.timer UnitFileState
	prints inactive unit_property host-a larsd-train.timer ActiveState
	prints '' on host-a systemd-analyze verify --man=no larsd-train.timer larsd-train.service
	seq "$((EPOCHSECONDS - 86400))" 600 "$EPOCHSECONDS" |
		awk 'BEGIN { print "vm,start,end,vcpus,memory_mib" } { print "old-" NR "," $1 "," $1 + 300 ",1,64" }' |
		on host-a tee /opt/older.csv >/dev/null
	on host-a mkdir /run/systemd/system/larsd-train.service.d
	printf '[Service]\nEnvironment="TRAIN_OPTIONS=--time 1s /opt/older.csv"\n' |
		on host-a tee /run/systemd/system/larsd-train.service.d/options.conf >/dev/null
	on host-a systemctl daemon-reload
	on host-a systemctl start larsd-train.service
	wait_until says "beat the hand-made rule" on host-a journalctl --unit larsd-train.service
}

gives_advice() {
	follow 'Make certificates'
	follow 'List the peers'
	wait_until each_host sees_all_peers
	says '"Name" s "web"' follow 'Get advice'
	wait_until reports host-a '.mode == "advise" and .decision != null and .lacks == []' status
	reports host-a '.[0].age_known' vms
	not on host-a runuser -u larsd -- test -r /etc/pki/libvirt/private/serverkey.pem
	prints "$(<"$SCRATCH/libvirtd.pid")" unit_property host-a libvirtd MainPID
	prints '' on host-a ss -Hltn 'sport = 16514'
}

libvirt_calls_both_hooks() {
	start_guest host-a brief
	virsh_on host-a destroy brief
	wait_until hook_was_called host-a
	says '^brief release$' on host-a cat /run/own-hook
}

a_user_only_reads() {
	says web as_alice larsctl vms
	says '"web"' as_alice busctl call "${AGENT[@]}" ListVMs
	for call in Pause Resume Reload 'MoveVM ss web host-b'; do
		# shellcheck disable=SC2086 # a method and its arguments
		says 'Call failed: .*([Dd]enied|[Aa]uthenticat|[Aa]uthori[sz]|not allowed)' as_alice busctl call "${AGENT[@]}" $call
	done
	not as_alice larsctl pause
	reports host-a '.paused == false and .moves == []' status
}

has_a_report() {
	as_alice busctl --json=short call "${AGENT[@]}" GetReport t 0 |
		jq --exit-status '.data[0] | .MadeUSec.data > 0 and .Error.data == "" and (.Hosts.data | length) == 2'
}

reports_from_the_sandbox() {
	wait_until has_a_report
	prints continue unit_property host-a larsd OOMPolicy
}

polkit_delegates() {
	cat >"$LAB/host-a/etc/polkit-1/rules.d/50-alice.rules" <<-END
		polkit.addRule(function(action, subject) {
			if (action.id == "org.larsd.Agent1.pause" && subject.user == "alice")
				return polkit.Result.YES;
		});
	END
	wait_until as_alice larsctl pause
	not as_alice larsctl resume
	reports host-a .paused status
	larsctl host-a resume
}

a_bad_reload_fails() {
	on host-b sh -c 'echo Mdoe=act >>/etc/larsd/larsd.conf'
	not on host-b systemctl reload larsd
	on host-b sed -i /Mdoe/d /etc/larsd/larsd.conf
	on host-b systemctl reload larsd
	sees_all_peers host-b
}

# --- Moving ---

doctor_names_the_missing_listener() {
	not larsctl host-a doctor
	says 'Enable libvirtd-tls.socket' larsctl host-a doctor
}

doctor_is_content() {
	follow 'Prepare for moves'
	wait_until each_host sees_all_peers
	follow 'Prepare for moves' 2
	reports host-a 'any(.moves[]; .vm == "web" and .peer == "host-b" and .possible and .tried)' doctor
	says 'web +host-b +untried' as_alice larsctl doctor
}

doctor_sees_what_qemu_cannot_read() {
	on host-b chmod g-r /etc/pki/qemu/server-key.pem
	says "QEMU's user can't read /etc/pki/qemu/server-key.pem" larsctl host-b doctor
	on host-b chmod g+r /etc/pki/qemu/server-key.pem
}

moves() {
	follow 'Prepare for moves' 3
	carries_on host-b web
	follow Act
	each_host reports '.mode == "act"' status
}

journal_has_fields() {
	says 'Subject: The VM web has moved' \
		on host-a journalctl --catalog --unit=larsd LARSD_VM=web LARSD_PEER=host-b
	says '^[0-9a-f]{16}$' on host-a journalctl --field=LARSD_MOVE
}

was_restarted() { [[ $(unit_property "$1" larsd MainPID) != @(0|"$2") ]] && sees_all_peers "$1"; }

is_watched() {
	local pid fed
	pid=$(unit_property host-a larsd MainPID)
	fed=$(unit_property host-a larsd WatchdogTimestampMonotonic)
	prints 30s unit_property host-a larsd WatchdogUSec
	wait_until not prints "$fed" unit_property host-a larsd WatchdogTimestampMonotonic
	on host-a systemctl kill --signal=KILL larsd
	wait_until was_restarted host-a "$pid"
}

upgrades_during_a_move() {
	local pid configuration lives
	make_newer_package
	each_host copy_newer_package
	pid=$(unit_property host-a larsd MainPID)
	configuration=$(on host-a cat /etc/larsd/larsd.conf)
	lives=$(larsctl host-a export | grep brief)

	hold_transfers host-b
	larsctl host-b move --no-wait web host-a
	wait_until virsh_on host-a domstate web
	together on apt-get -qq install ./newer.deb
	release_transfers host-b

	# On a slow machine the target's agent is away for so long that the source aborts.
	wait_until each_host reports '.moves == []' status
	wait_until each_host sees_all_peers
	if ! reports host-b 'any(.[]; .peer == "host-a" and (.incoming | not) and .outcome == "moved")' moves; then
		carries_on host-b web
		larsctl host-b move web host-a
	fi
	carries_on host-a web
	was_restarted host-a "$pid"
	prints "$configuration" on host-a cat /etc/larsd/larsd.conf
	larsctl host-a export | grep -xF "$lives"
}

copy_newer_package() { cp "$SCRATCH/newer.deb" "$LAB/$1/root/"; }

# Slows what goes to QEMU's migration ports to a trickle. The source port tells that from a server's reply to a
# client that happens to use one of those ports.
hold_transfers() {
	on "$1" tc -batch - <<-END
		qdisc add dev eth0 root handle 1: htb
		class add dev eth0 parent 1: classid 1:1 htb rate 400kbit
		filter add dev eth0 parent 1: protocol ip u32 match ip dport 49152 0xffc0 match ip sport 32768 0x8000 flowid 1:1
	END
}

release_transfers() { on "$1" tc qdisc del dev eth0 root; }

# --- Certificates ---

renews_on_reload() {
	local pid
	pid=$(unit_property host-b larsd MainPID)
	follow Renew
	follow Revoke
	wait_until reports host-a '.peers[0] | (.up | not) and (.error | test("revoked"))' status

	# Only a new certificate and key, which a reload must pick up, get host-b back in.
	follow Renew
	wait_until each_host sees_all_peers
	prints "$pid" unit_property host-b larsd MainPID
}

# The target must ask the source's libvirtd, with a key that only systemd can give it. The source keeps its
# definition until its agent is back, and the hook must not let that start.
settles_without_the_source() {
	start_guest host-a db
	wait_until reports host-a 'any(.name == "db")' vms
	hold_transfers host-a
	larsctl host-a move --no-wait db host-b
	wait_until virsh_on host-b domstate db
	on host-a systemctl stop larsd
	release_transfers host-a
	wait_until prints running virsh_on host-b domstate db
	works_on host-b db
	says 'larsd refuses the start' virsh_on host-a start db
	says "^$(virsh_on host-b domuuid db | xargs)\." on host-a /usr/libexec/larsd/await-moves
	unharmed db
	virsh_on host-b destroy db
}

starts_before_libvirt() {
	on host-a systemctl stop larsd libvirtd libvirtd.socket
	on host-a systemctl start larsd
	wait_until says 'lacks libvirt' unit_property host-a larsd StatusText
	on host-a systemctl start libvirtd-tls.socket libvirtd
	wait_until reports host-a '.lacks == [] and .moves == [] and .peers[0].up and .vm_count == 1' status
	prints host-b hosts_of db --all
}

# --- Leaving ---

removal_waits_for_a_move() {
	local removal
	hold_transfers host-a
	larsctl host-a move --no-wait web host-b
	wait_until virsh_on host-b domstate web
	on host-b apt-get -qq remove larsd &
	removal=$!
	wait_until reports host-b .paused status
	release_transfers host-a
	wait "$removal"
	carries_on host-b web
	not test -L "$LAB/host-b/etc/libvirt/hooks/qemu.d/larsd-hook"
	on host-b test -s /var/lib/larsd/larsd.db -a -s /etc/larsd/larsd.conf
}

purges() {
	start_guest host-a saved
	virsh_on host-a save saved /var/lib/larsd/saved.img
	start_guest host-a stays
	keep_a_client
	follow 'Stop using larsd'
	prints '' on host-a find /etc/systemd /run -maxdepth 3 '(' -name larsd-proxy.socket -o -name larsd-proxy.sock ')'
	not on host-a systemctl --quiet is-active larsd-proxy.service
	prints /var/lib/larsd/saved.img on host-a find /var/lib/larsd -mindepth 1
	prints '' on host-b find /etc /usr /var/lib /run/systemd/units -name '*larsd*' -o -name '*larsctl*'
	not says libvirt on host-a id larsd
	carries_on host-a stays
	carries_on host-b web
}

libvirt_goes_on() {
	virsh_on host-a restore /var/lib/larsd/saved.img
	start_guest host-b later
	together on systemctl restart libvirtd
	carries_on host-a stays
	carries_on host-a saved
	carries_on host-b web
	says '^stays reconnect$' on host-a cat /run/own-hook
}

making="the package builds from the tarball, with no complaint from lintian"
[[ -z $GIVEN_PACKAGE ]] || making="apt finds what the given package needs"
require "$making" build_package_and_base
[[ $GIVEN_PACKAGE ]] || check "Nova's weigher has a package of its own, which needs no larsd" ships_the_weigher
require "two clean hosts boot" boot_hosts
require "host-a runs a guest before larsd comes" host_a_runs_a_guest
require "apt installs the package and what it needs, and larsd runs with no set-up" installs
[[ $GIVEN_PACKAGE ]] || check "the Cockpit page has a package of its own, and Cockpit finds it" cockpit_finds_the_page
check "the service is unprivileged, sandboxed, and scores 2.5 or lower" is_hardened
require "certificates and a list of peers give advice, with no listener or restart of libvirtd" gives_advice
check "the running libvirtd calls the hook, and the operator's own" libvirt_calls_both_hooks
check "the timer that retrains is off, and its job runs in its sandbox" retrains
check "an ordinary user can read, and change nothing" a_user_only_reads
check "the sandboxed agent works out a report for that user" reports_from_the_sandbox
check "a polkit rule delegates one action" polkit_delegates
check "a reload of a wrong configuration fails, and larsd runs on" a_bad_reload_fails
check "doctor says how to get libvirt's listener" doctor_names_the_missing_listener
require "with the listener doctor finds no failure" doctor_is_content
check "doctor sees that QEMU can't read its key" doctor_sees_what_qemu_cannot_read
require "the installed programs move a guest under the hardened unit" moves
check "the journal has the move's fields and its catalog entry" journal_has_fields
check "larsd feeds the watchdog, and is restarted when it dies" is_watched
require "the fleet's socket is off until it is enabled, and the first client starts the proxy" proxy_is_activated
check "the proxy is unprivileged, sandboxed, capped, and scores no worse than larsd" proxy_is_hardened
check "another user is refused until a drop-in names a group, and the journal says who connected" proxy_admits_a_group
check "through the sandboxed proxy a VM is created on the other host, and started away from a drained one" proxy_places
check "killing the proxy harms no guest and no agent, and the next client gets a new one" proxy_is_killed
require "host-a has a client of the proxy, and the optional units run" turn_options_on
require "an upgrade of both hosts in the middle of a move loses nothing" upgrades_during_a_move
check "the upgrade leaves on what was on and off what was off, and restarts the proxy" options_outlast_the_upgrade
check "a revoked certificate is refused, and a reload takes a renewed one" renews_on_reload
check "with the source's agent stopped, the target resumes a guest by itself" settles_without_the_source
require "larsd starts before libvirt, and finds it later" starts_before_libvirt
require "the strict guard holds a guest across a boot, until a peer has answered" strict_guard_holds_across_a_boot
check "once it has, guests start while larsd is stopped" clearance_outlasts_the_service
require "a guest that was recovered meanwhile stays single, and the host starts its own" a_recovered_guest_stays_single
require "a reload turns the strict guard off" turn_lax
require "the unit that drains at a shutdown is off until it is enabled" enable_the_drain
check "stopping it by hand drains nothing" stopping_the_unit_drains_nothing
require "a shutdown drains the host and says goodbye, and the boot brings its guest back" a_shutdown_drains_the_host
check "larsd, libvirt, the network and remote storage stop only after the drain" all_that_a_move_needs_outlasts_the_drain
require "at the time limit the move is withdrawn, and libvirt-guests stops the guest" the_time_limit_leaves_the_rest_to_libvirt_guests
check "a shutdown hastens the operator's drain, and the boot doesn't end it" the_operators_drain_outlasts_the_boot
require "the hosts are as before the shutdowns" end_the_shutdowns
check "removing the package waits for an arriving guest" removal_waits_for_a_move
check "a purge leaves running guests and a saved one, and nothing else" purges
check "without larsd, guests start, and outlive a restart of libvirtd" libvirt_goes_on
