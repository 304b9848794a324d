# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# What every test in the lab starts from: a lab of its own, agents from the build directory, and checks that
# are counted. However the test ends, its lab goes down. README.md lists the functions.
set -uo pipefail
umask 022

LAB_SOURCE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOP=$(realpath "$LAB_SOURCE/../..")
BUILD=$(realpath -m "${LARSD_BUILD:-$TOP/build}")
SCRATCH=$(mktemp -d "${TMPDIR:-/tmp}/larsd-lab.XXXXXX") || exit
chmod 755 "$SCRATCH" # for what runs as another user
export LAB=$SCRATCH/lab
readonly LAB_SOURCE TOP BUILD SCRATCH LAB
# shellcheck source=tests/lab/figures.sh
. "$LAB_SOURCE/figures.sh"

readonly CONFIGURATION=/etc/larsd/larsd.conf
readonly SANITIZER_REPORT='ERROR: [A-Za-z]+Sanitizer|: runtime error: |GLib-CRITICAL'
# Only for larsd and larsctl, since libvirt and QEMU use GLib too.
readonly STRICT_GLIB=(env G_DEBUG=fatal-criticals)
# What libvirtd says in every lab, of the things that a lab lacks.
readonly LIBVIRT_NOISE='^$| info : |cgroup|high-privileges|/dev/kvm|dnsmasq|dmi|security driver "none"|XATTR.*guest.elf'

# Seconds that a condition is given. It only matters when a test fails, so it is generous.
PATIENCE=${PATIENCE:-90}
# The hosts share the machine's processors, and would take its other work for an overload of their own.
NO_OVERLOAD=('[Overload]' After=1d)
# Who runs larsd. A user namespace has only one user.
if ((EUID == 0)); then AGENT_USER=larsd; else AGENT_USER=root; fi
HOSTS=()
passed=0 failed=0 skipped=0

# --- Checks ---

# Prints the command that ended a check, with the calls that led to it.
report_error() {
	local depth
	echo "failed: $BASH_COMMAND"
	for ((depth = 1; depth < ${#FUNCNAME[@]} - 1; depth++)); do
		[[ ${FUNCNAME[depth]} != run_strictly ]] || break
		echo "  in ${FUNCNAME[depth]}, ${BASH_SOURCE[depth]##*/}:${BASH_LINENO[depth - 1]}"
	done
}

# Runs a command in a subshell that ends at the first failure.
run_strictly() (
	set -eE
	shopt -s inherit_errexit
	trap 'report_error >&2' ERR
	"$@"
)

fail_then_succeed() {
	false
	true
}

# check DESCRIPTION COMMAND...: shows the command's output only if it fails.
check() {
	local status
	# In a condition bash ignores "set -e", and a check could pass though its steps had failed.
	run_strictly fail_then_succeed 2>/dev/null
	status=$?
	((status != 0)) || fail "$1: check can't be used in a condition"

	run_strictly "${@:2}" >"$SCRATCH/output" 2>&1 </dev/null
	status=$?
	if ((status == 0)); then
		pass "$1"
	else
		fail "$1"
		sed 's/^/      /' "$SCRATCH/output"
	fi
}

# Like check, but ends the test if this check fails.
require() {
	local before=$failed
	check "$@"
	((failed == before)) || exit 1
}

pass() {
	echo "ok    $1"
	passed=$((passed + 1))
}

fail() {
	echo "FAIL  $1"
	failed=$((failed + 1))
}

skip() {
	if [[ ${CI:-} == true ]]; then
		fail "skipped, which CI doesn't allow: $1"
	else
		echo "skip  $1"
		skipped=$((skipped + 1))
	fi
}

# Stands in for "!", which "set -e" ignores.
not() {
	if "$@"; then
		echo "should have failed: $*" >&2
		return 1
	fi
}

# prints TEXT COMMAND...: the command succeeds and prints exactly that. It runs as a condition, as for wait_until.
prints() {
	local output
	output=$("${@:2}") || return
	[[ $output == "$1" ]] && return
	printf '%s\n  printed: %s\n  wanted:  %s\n' "${*:2}" "$output" "$1" >&2
	return 1
}

# says STATUS TEXT COMMAND...: it exits so, and its output or errors hold the text.
says() {
	local output status=0
	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output == *"$2"* ]] && return
	printf '%s\n  exited %s, not %s, or lacks "%s":\n%s\n' "${*:3}" "$status" "$1" "$2" "$output" >&2
	return 1
}

# The command runs as a condition, so it must chain its steps with && or "|| return". The pause between tries
# grows to a second, which leaves the processors to the tests that run beside this one.
wait_until() {
	local deadline=$((SECONDS + PATIENCE)) tenths=0 output
	until output=$("$@" 2>&1); do
		if ((SECONDS >= deadline)); then
			printf 'not within %s s: %s\n%s\n' "$PATIENCE" "$*" "$output" >&2
			return 1
		fi
		tenths=$((tenths < 10 ? tenths + 1 : tenths))
		sleep "$((tenths / 10)).$((tenths % 10))"
	done
}

# holds_for SECONDS COMMAND...: for what must not happen. The command runs as a condition.
holds_for() {
	local deadline=$((SECONDS + $1))
	while ((SECONDS < deadline)); do
		"${@:2}" || return
		sleep 1
	done
	"${@:2}"
}

# --- The lab ---

lab() { "$LAB_SOURCE/lab" "$@"; }
on() { lab exec "$@"; }
virsh_on() { on "$1" env LC_ALL=C.UTF-8 timeout "$PATIENCE" virsh --quiet "${@:2}"; }

can_make_namespaces() {
	local as_root=()
	((EUID == 0)) || as_root=(--map-root-user)
	unshare "${as_root[@]}" --net --mount --pid --fork true 2>/dev/null
}

# Hosts with libvirt and nothing of larsd's.
bare_lab_up() {
	local all=(host-{a..z})
	if ! PATH=$PATH:/usr/sbin hash libvirtd qemu-system-x86_64 jq 2>/dev/null; then
		skip "the lab needs libvirt, QEMU and jq; ./dev test installs them"
		exit
	elif ! can_make_namespaces; then
		skip "the lab needs root, or user namespaces"
		exit
	elif ! lab up "$1" >"$SCRATCH/output" 2>&1; then
		fail "the lab comes up: $(<"$SCRATCH/output")"
		exit 1
	fi
	HOSTS=("${all[@]:0:$1}")
	((EUID == 0)) || skip "QEMU and larsd under their own users, since a user namespace has only one"
}

# lab_up COUNT: hosts with the hook and the bus policy. No agent runs yet.
lab_up() {
	local -x LAB_FILES=$SCRATCH/files
	if ! grep -qsaP '\x00/var/lib/larsd/spool' "$BUILD/larsd-hook"; then
		fail "$BUILD has no larsd-hook that was configured with --localstatedir=/var; run ./dev build"
		exit 1
	fi
	install -D "$BUILD/larsd-hook" "$LAB_FILES/etc/libvirt/hooks/qemu.d/larsd-hook"
	install -D -m 644 -t "$LAB_FILES/etc/dbus-1/system.d" "$TOP/dbus/org.larsd.Agent1.conf"
	install -D "$BUILD/larsd" "$SCRATCH/sbin/larsd" # its user may be barred from the build directory
	install "$BUILD/larsd-report" "$SCRATCH/sbin/"
	bare_lab_up "$1"
}

# each_host COMMAND [ARGUMENT...]: runs COMMAND HOST ARGUMENT... for every host.
each_host() {
	local host
	for host in "${HOSTS[@]}"; do "$1" "$host" "${@:2}" || return; done
}

# process_ended HOST PID
process_ended() { ! on "$1" test -e "/proc/$2"; }

# kill_process HOST PID_FILE [SIGNAL]: returns once the process is gone.
kill_process() {
	local pid
	pid=$(on "$1" cat "$2") && on "$1" kill "-${3:-KILL}" "$pid" && wait_until process_ended "$1" "$pid"
}

kill_libvirtd() { kill_process "$1" /run/libvirtd.pid; }
signal_libvirtd() { on "$1" kill "-$2" "$(on "$1" cat /run/libvirtd.pid)"; }
start_libvirtd() { lab libvirtd "$1"; }
cut_link() { on switch ip link set "$1" down; }
mend_link() { on switch ip link set "$1" up; }

# --- Agents ---

# hosts_listed_on HOST: the fleet by name, or by address if HOST is among the words of $LISTS_ADDRESSES.
hosts_listed_on() {
	if [[ " ${LISTS_ADDRESSES-} " == *" $1 "* ]]; then
		seq --separator=' ' --format=10.77.0.%g "${#HOSTS[@]}"
	else
		echo "${HOSTS[*]}"
	fi
}

# configure HOST [LINE...]: the lines, and then all hosts as peers unless a line names the peers.
configure() {
	local lines=("${@:2}")
	[[ ${lines[*]} == *Hosts=* && ${lines[*]} == *'[Peers]'* ]] || lines+=('[Peers]' "Hosts=$(hosts_listed_on "$1")")
	[[ ${lines[*]} == *'[Overload]'* ]] || lines+=("${NO_OVERLOAD[@]}")
	on "$1" mkdir -p "${CONFIGURATION%/*}" &&
		printf '%s\n' "${lines[@]}" | on "$1" tee "$CONFIGURATION" >/dev/null
}

agent_log() { cat "$LAB/$1/larsd.log"; }
agent_runs() { [[ -e $LAB/$1/larsd.pid ]]; }
agent_ended() { ! agent_runs "$1"; }
agent_answers() { on "$1" busctl --system --timeout=5 introspect org.larsd.Agent1 /org/larsd/Agent1 >/dev/null; }
agent_is_past_starting() { agent_ended "$1" || agent_answers "$1"; }
signal_agent() { on "$1" kill "-$2" "$(<"$LAB/$1/larsd.pid")"; }
agent_file() { on "$1" cat "/proc/$(<"$LAB/$1/larsd.pid")/$2"; }

agent_seconds() { agent_file "$1" stat | stat_seconds; }

# agent_figure HOST KEY: from its status in /proc, where memory is in KiB.
agent_figure() { agent_file "$1" status | awk -v key="$2:" '$1 == key { print $2 }'; }

# start_agent HOST [WRAPPER...]: as $AGENT_USER, under a wrapper that runs as root. Returns once the agent
# answers on the bus.
start_agent() {
	local become=(setpriv --reuid "$AGENT_USER" --regid "$AGENT_USER" --init-groups --no-new-privs)
	[[ $AGENT_USER != root ]] || become=()
	not agent_runs "$1" || return
	: >"$LAB/$1/larsd.pid"
	on "$1" "${STRICT_GLIB[@]}" setsid --fork "$LAB_SOURCE/supervise" "$LAB/$1/larsd" "$LAB_SOURCE/service" "$AGENT_USER" \
		"${@:2}" "${become[@]}" "$SCRATCH/sbin/larsd" --config "$CONFIGURATION" </dev/null >>"$LAB/$1/larsd.log" 2>&1
	wait_until agent_is_past_starting "$1" && agent_runs "$1"
}

stop_agent() { signal_agent "$1" TERM && wait_until agent_ended "$1"; }
kill_agent() { signal_agent "$1" KILL && wait_until agent_ended "$1"; }

# crash_host HOST [PID_FILE...]: those files name further processes to end. No process gets to see another's end.
# Without its files in /run, libvirtd autostarts VMs as after a boot. QEMU is stopped before the cut, or the kernel
# would deliver its last write to the disk once the link is back.
crash_host() {
	local pid qemus file
	qemus=$(on "$1" find /run/libvirt/qemu -maxdepth 1 -name '*.pid' -not -name driver.pid -exec cat {} ';' -printf ' ')
	for pid in $qemus; do on "$1" kill -STOP "$pid" || true; done
	cut_link "$1"
	signal_agent "$1" STOP
	kill_libvirtd "$1"
	for file in "${@:2}"; do kill_process "$1" "$file"; done
	for pid in $qemus; do
		on "$1" kill -KILL "$pid" || true
		wait_until process_ended "$1" "$pid"
	done
	kill_agent "$1"
	on "$1" rm -rf /run/libvirt /run/larsd-guard
}

# boot_host HOST: libvirtd starts before the agent.
boot_host() { mend_link "$1" && start_libvirtd "$1" && start_agent "$1"; }

# Its errors are kept too, so that a sanitizer's report is found where a failure was expected.
larsctl() {
	local errors status=0
	{ errors=$(on "$1" "${STRICT_GLIB[@]}" timeout "$PATIENCE" "$BUILD/larsctl" "${@:2}" 2>&1 >&3 3>&-) || status=$?; } 3>&1
	[[ -z $errors ]] || tee -a "$LAB/$1/larsctl.log" <<<"$errors" >&2
	return "$status"
}

# query HOST FILTER ARGUMENT...: what jq's FILTER makes of "larsctl ARGUMENT... --json".
query() { larsctl "$1" "${@:3}" --json | jq --raw-output "$2"; }

# make_encrypted_image FILE PASSPHRASE: qemu-img times its key derivation, and fails if the kernel's count of
# processor time hasn't advanced meanwhile.
make_encrypted_image() {
	wait_until qemu-img create -q -f luks --object "secret,id=key,data=$2" \
		-o key-secret=key,iter-time=10,cipher-alg=aes-128,cipher-mode=cbc "$1" 1M
}

# reports HOST FILTER ARGUMENT...: the filter gives true.
reports() {
	local json
	json=$(larsctl "$1" "${@:3}" --json) || return
	json=$(jq --compact-output "if [$2] == [true] then true else . end" <<<"$json")
	[[ $json == true ]] && return
	printf '%s: not so: %s\n%s\n' "$1" "$2" "$json" >&2
	return 1
}

sees_all_peers() { reports "$1" "[.peers[] | select(.up)] | length == $((${#HOSTS[@]} - 1))" status; }

# start_agents [LINE...]: one configuration for all hosts. Returns once all agents see each other.
start_agents() {
	each_host configure "$@" && each_host start_agent && wait_until each_host sees_all_peers
}

# --- Guests ---

# start_guest HOST NAME [KEY=VALUE...]: a transient guest, with the keys of "lab xml". Returns once it beats.
start_guest() { lab xml "${@:2}" | virsh_on "$1" create /dev/stdin && beats_on "$1" "$2"; }

start_persistent_guest() {
	lab xml "${@:2}" | virsh_on "$1" define /dev/stdin && virsh_on "$1" start "$2" && beats_on "$1" "$2"
}

# count_beats HOST NAME
count_beats() { grep -sc '^T' "$LAB/$1/var/log/libvirt/console/$2.log" || true; }
has_beaten() { (($(count_beats "$1" "$2") + 0 >= $3)); }

# beats_on HOST NAME [COUNT]: the guest prints COUNT more heartbeats there.
beats_on() { wait_until has_beaten "$1" "$2" $(($(count_beats "$1" "$2") + ${3:-2})); }

count_writes() { grep -sc '^W' "$LAB/$1/var/log/libvirt/console/$2.log" || true; }
has_written() { (($(count_writes "$1" "$2") + 0 >= $3)); }
uses_disk() { grep -sq '^W' "$LAB"/host-?/var/log/libvirt/console/"$1.log"; }

# writes_on HOST NAME: the guest makes two more writes there, so it has read its disk back in between.
writes_on() { wait_until has_written "$1" "$2" $(($(count_writes "$1" "$2") + 2)); }

# works_on HOST NAME: ten more beats are enough for a busy guest to check all its pages.
works_on() {
	local writes
	writes=$(count_writes "$1" "$2")
	beats_on "$1" "$2" 10 || return
	if uses_disk "$2"; then wait_until has_written "$1" "$2" $((writes + 2)); fi
}

# hosts_of NAME [FLAG...]: the hosts where "virsh list FLAG..." shows the guest.
hosts_of() {
	local host names found=()
	for host in "${HOSTS[@]}"; do
		names=$(virsh_on "$host" list --name "${@:2}") || return
		if grep -qxF -- "$1" <<<"$names"; then found+=("$host"); fi
	done
	echo "${found[*]}"
}

# runs_only_on HOST NAME: no other host has a copy of it, or a definition.
runs_only_on() { prints "$1" hosts_of "$2" --all && prints running virsh_on "$1" domstate "$2"; }

# unharmed NAME [RESTARTS]: by all its heartbeats so far, on all hosts.
unharmed() { lab judge "$@"; }

# carries_on HOST NAME [RESTARTS]
carries_on() { wait_until runs_only_on "$1" "$2" && works_on "$1" "$2" && unharmed "${@:2}"; }

# --- The end ---

find_trouble() {
	grep -sE -A 40 "$SANITIZER_REPORT" "$LAB"/host-?/{larsd,larsd-proxy,larsctl}.log || true
	grep -sH . "$LAB"/host-?/{larsd,larsd-proxy}.crashes || true
}

agents_end_cleanly() {
	local host
	for host in "${HOSTS[@]}"; do
		if [[ -e $LAB/$host/larsd-proxy.pid ]]; then # by proxy.sh
			signal_proxy "$host" CONT
			stop_proxy "$host"
		fi
		if agent_runs "$host"; then
			signal_agent "$host" CONT
			stop_agent "$host"
		fi
	done
	prints '' find_trouble
}

show_logs() {
	local log
	for log in "$LAB"/host-?/{larsd.log,larsd-proxy.log,var/log/libvirt/libvirtd.log}; do
		[[ -s $log ]] || continue
		echo "--- ${log#"$LAB"/}"
		grep -vE "$LIBVIRT_NOISE" "$log" | tail -n "${LOG_LINES:-40}"
	done
}

print_totals() {
	local skips=
	((skipped == 0)) || skips=", $skipped skipped"
	echo "$passed passed, $failed failed$skips"
}

lab_down() {
	if [[ ${KEEP_LAB:-} ]]; then
		echo "The lab is still up. End it with: LAB=$LAB $LAB_SOURCE/lab down"
	else
		lab down && rm -rf "$SCRATCH"
	fi
}

finish() {
	local status=$?
	trap '' INT TERM HUP PIPE
	((status == 0 || failed > 0)) || fail "the test ended early, with status $status"
	if [[ -z ${KEEP_LAB:-} ]] && compgen -G "$LAB/host-?/larsd*.log" >/dev/null; then
		check "no agent crashed, hung or upset a sanitizer" agents_end_cleanly
	fi
	((failed == 0)) || show_logs
	lab_down || fail "the lab goes down"
	print_totals
	exit $((failed > 0))
}

trap finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE
