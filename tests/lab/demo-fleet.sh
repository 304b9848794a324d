# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# The fleet of demo-web: servers that stay, short jobs that come and go, and the faults that a visitor can ask for.

# shellcheck source=tests/lab/roll.sh
. "$LAB_SOURCE/roll.sh"

# A fleet's hours become minutes. The bandwidth is so low that a move can be watched.
readonly SETTINGS=(
	'[Agent]' Mode=advise
	'[Host]' VCPUs=16 Memory=2G
	'[Policy]' MigrationCost=30s
	'[Migration]' MaxBandwidth=8M
	'[Power]' IdleWatts=180 'EnergyPrice=0.30 EUR'
)
readonly JOB_INTERVAL_SECONDS=15

start_advising_agents() { start_agents "${SETTINGS[@]}"; }

# --- Guests ---

# start_server HOST NAME VCPUS MIB [SETTING...]: a third of its memory is in use, and must be sent when it moves.
start_server() {
	start_persistent_guest "$1" "$2" "vcpus=$3" "memory=$4" "span=$(($4 / 3))" fill=1
	(($# == 4)) || wait_until larsctl "$1" set "$2" "${@:5}"
}

start_servers() {
	start_server host-a db 4 512 Lifetime=permanent Priority=1
	start_server host-a web-1 2 256 KeepApart=web
	start_server host-b web-2 2 256 KeepApart=web
	start_server host-b licences 1 128 Pin=yes
	start_server host-c mail 2 384
	start_server host-c staging 2 192 Lifetime=2h
	start_server host-d wiki 1 192 Lifetime=permanent
}

# start_job NAME VCPUS MIB: on the host that larsd chooses.
start_job() {
	local uri host
	uri=$(larsctl host-a place --name "$1" --for 20s "$2" "$3M") || return
	[[ $uri =~ host-[a-z] ]] && host=${BASH_REMATCH[0]}
	lab xml "$1" "vcpus=$2" "memory=$3" disk=none | virsh_on "${host:-host-a}" create /dev/stdin
}

# end_job NAME: it may have been moved.
end_job() {
	local host
	for host in "${HOSTS[@]}"; do virsh_on "$host" destroy "$1" 2>/dev/null && break; done
	rm -f "$LAB"/host-?/var/log/libvirt/{console,qemu}/"$1.log"
}

# Most are tests, which last about a minute. Every sixth is a build, which lasts about four.
run_jobs() {
	local -A ends=()
	local name number
	for ((number = 1; ; number++)); do
		if ((number % 6 == 0)); then
			start_job "build-$number" 4 256 && ends[build-$number]=$((SECONDS + 180 + RANDOM % 120))
		else
			start_job "test-$number" 1 96 && ends[test-$number]=$((SECONDS + 30 + RANDOM % 45))
		fi
		sleep "$JOB_INTERVAL_SECONDS"
		for name in "${!ends[@]}"; do
			((SECONDS >= ends[$name])) || continue
			end_job "$name"
			unset "ends[$name]"
		done
	done
}

# --- The visitor's commands ---

say_what_to_try() {
	cat <<-END
		Things to try on the page:
		  - Open a VM named test-*. After a few minutes larsd has learned how long those live.
		  - Move db to another host, and watch its progress or cancel it.
		  - Drain host-c. Then try host-b, where the VM licences is pinned.
		  - Look at what acting would have saved. larsd only advises here, so it moves nothing unasked.

	END
	say_commands
}

say_commands() {
	cat <<-END
		Commands to type here:
		  crash HOST             cut the power of host-a, host-b, host-c or host-d; then recover its VMs on the page
		  boot HOST              bring it back; its VMs stay shut off
		  stop HOST, start HOST  only its larsd
		  roll                   drain and reboot each host in turn, which the page follows
		  larsctl ARGUMENT...    on host-a, such as: larsctl why wiki
		Ctrl-C takes the lab down.
	END
}

is_crashed() { ! on "$1" test -e /run/libvirt; }

refuse() {
	echo "$*" >&2
	return 1
}

# change_host COMMAND HOST
change_host() {
	local state=running
	[[ $2 == host-? && ${HOSTS[*]} == *"$2"* ]] || refuse "$1 needs one of: ${HOSTS[*]}" || return
	agent_runs "$2" || state=stopped
	! is_crashed "$2" || state=crashed
	case $1:$state in
	crash:running) crash_host "$2" ;;
	boot:crashed) renew_boot_id "$2" && boot_host "$2" ;;
	stop:running) stop_agent "$2" ;;
	start:stopped) start_agent "$2" ;;
	*:crashed) refuse "$2 has crashed; boot it first." ;;
	*:stopped) refuse "The larsd of $2 is stopped; start it first." ;;
	*) refuse "$2 and its larsd are running already." ;;
	esac
}

# host-a runs the roll, so it is left out: its reboot would interrupt that.
roll_the_others() {
	echo "Rolling through ${HOSTS[*]:1}. It takes a few minutes, and the pinned VM is shut down meanwhile."
	roll host-a --expect-reboot --fallback shutdown "${HOSTS[@]:1}" -- "$REBOOT" %h
}

# Returns at the end of the input.
obey_commands() {
	local words
	while read -rp 'demo> ' -a words; do
		case ${words[0]:-} in
		'') ;;
		crash | boot | stop | start) change_host "${words[0]}" "${words[1]:-}" && echo Done. ;;
		roll) PATIENCE=900 roll_the_others ;;
		larsctl) PATIENCE=900 larsctl host-a "${words[@]:1}" | cat ;;
		*) say_commands ;;
		esac </dev/null
	done
}
