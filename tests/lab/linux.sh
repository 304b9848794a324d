# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# A real Linux guest for the lab, and its judge. LINUX.md describes them. Source this after harness.sh.

readonly LINUX_STATE=$LAB/linux
# Where linux-image lets the guest's blocks begin, and their size in linux-workload.c.
readonly LINUX_FIRST_BYTE=$((32 << 20)) LINUX_BLOCK_BYTES=4096
# Guests get the addresses 10.77.0.101 and on, and the NBD ports 10901 and on.
readonly LINUX_FIRST_ADDRESS=100 LINUX_NBD_PORTS=10800 LINUX_ECHO_PORT=7

# --- The lab ---

# Prints what the machine lacks, or fails if it lacks nothing.
linux_lacks() {
	if ! hash socat virt-install 2>/dev/null; then
		echo "the packages socat and virtinst"
	elif [[ ! -w /dev/net/tun ]]; then
		echo /dev/net/tun
	else
		return 1
	fi
}

# needs PART...: ends the test with a skip, unless the machine has what linux, gluster or ceph needs.
needs() {
	local part lack
	for part in "$@"; do
		lack=$("${part}_lacks") || continue
		skip "$part needs $lack"
		exit
	done
}

echo_peer_listens() { on switch ss --no-header --listening --tcp "sport = $LINUX_ECHO_PORT" | grep .; }

# Builds the guest's disk if need be, and starts the peer on the switch to which the guests connect.
linux_up() {
	local image
	image=$("$LAB_SOURCE/linux-image") && mkdir "$LINUX_STATE" && cp "$image" "$LINUX_STATE/image" &&
		install "$LAB_SOURCE/linux-qemu" "$LINUX_STATE/qemu" &&
		on switch setsid --fork socat "TCP-LISTEN:$LINUX_ECHO_PORT,fork" PIPE &>"$LINUX_STATE/peer.log" &&
		wait_until echo_peer_listens
}

# --- Guests ---

# make_linux_disk HOST NAME PLACE NUMBER: prints the disk as qemu-img names it, and then as virt-install does.
make_linux_disk() {
	local directory image=$LINUX_STATE/image port=$((LINUX_NBD_PORTS + $4))
	case $3 in
	/*)
		on "$1" install -m 600 "$image" "$3/$2.qcow2" && echo "$3/$2.qcow2" "path=$3/$2.qcow2"
		;;
	over:/*)
		directory=$(dirname "${3#over:}")
		echo "$directory/$2.qcow2" "path=$directory/$2.qcow2,size=0.25,backing_store=${3#over:},backing_format=qcow2"
		;;
	rbd)
		on "$1" qemu-img convert -O raw "$image" "rbd:rbd/$2" && echo "rbd:rbd/$2" \
			"source.protocol=rbd,source.name=rbd/$2,source.host.name=$CEPH_MONITOR,source.host.port=6789"
		;;
	nbd)
		cp "$image" "$LINUX_STATE/$2.qcow2" &&
			on switch qemu-nbd --fork --persistent --shared=0 --port="$port" "$LINUX_STATE/$2.qcow2" >&2 &&
			echo "nbd://switch:$port" "source.protocol=nbd,source.host.name=switch,source.host.port=$port"
		;;
	of:*) cat "$LINUX_STATE/${3#of:}.disk" ;;
	*) echo "$3 is not a directory's path, over:BASE, rbd, nbd or of:GUEST" >&2 && false ;;
	esac
}

# Debian's kernel boots with Secure Boot only through shim, which the disk lacks.
readonly LINUX_UEFI_OPTIONS=(
	--boot 'uefi,firmware.feature0.name=secure-boot,firmware.feature0.enabled=no'
	--tpm 'backend.type=emulator,backend.version=2.0'
)

# create_linux_guest HOST NAME PLACE [KEY=VALUE...] [--OPTION...]: a persistent guest, made by virt-install, which
# gets the options. Returns once it has been started.
create_linux_guest() {
	local -A key=([memory]=256 [fill]=16 [uefi]=0 [graphics]=vnc [network]='')
	local option number disk network options=()
	for option in "${@:4}"; do
		if [[ $option == --* ]]; then
			options+=("$option")
		elif [[ ${key[${option%%=*}]+known} ]]; then
			key[${option%%=*}]=${option#*=}
		else
			echo "$option is not one of: ${!key[*]}" >&2
			return 1
		fi
	done
	((key[uefi] == 0)) || options+=("${LINUX_UEFI_OPTIONS[@]}")
	[[ ${key[graphics]} == default ]] || options+=(--graphics "${key[graphics]}")
	[[ ${options[*]} == *--cloud-init* ]] || options+=(--sysinfo "system.serial=fill-${key[fill]}")
	number=$(flock "$LINUX_STATE" sh -c "echo >>$LINUX_STATE/guests; wc -l <$LINUX_STATE/guests") || return
	number=$((LINUX_FIRST_ADDRESS + number))
	printf -v network bridge=br0,mac=52:54:00:00:00:%02x "$number"
	[[ -z ${key[network]} ]] || printf -v network network=%s,mac=52:54:00:00:01:%02x "${key[network]}" "$number"
	make_linux_disk "$1" "$2" "$3" "$number" >"$LINUX_STATE/$2.disk" || return
	read -r _ disk <"$LINUX_STATE/$2.disk"

	on "$1" env "XDG_CACHE_HOME=$LINUX_STATE" timeout "$PATIENCE" virt-install --quiet --import --noautoconsole \
		--name "$2" --osinfo debian11 --memory "${key[memory]}" --vcpus 1 --disk "$disk" --network "$network" \
		--serial "pty,log.file=/var/log/libvirt/console/$2.log,log.append=on" \
		--xml "./devices/emulator=$LINUX_STATE/qemu" "${options[@]}"
}

# start_linux_guest HOST NAME PLACE [KEY=VALUE...] [--OPTION...]: the same, but returns once it works.
start_linux_guest() { create_linux_guest "$@" && linux_boots_on "$1" "$2"; }

# An emulated boot takes a processor for many seconds, and other tests may want it too.
linux_boots_on() { PATIENCE=$((PATIENCE * 3)) beats_on "$1" "$2"; }

# remove_linux_guest HOST NAME: its disk stays.
remove_linux_guest() { virsh_on "$1" destroy "$2" && virsh_on "$1" undefine --nvram "$2"; }

ask_guest_agent() { virsh_on "$1" qemu-agent-command "$2" --timeout "$PATIENCE" "$3"; }
guest_agent_answers() { ask_guest_agent "$1" "$2" '{"execute": "guest-ping"}'; }

# The agent gives a command's result only once, so it is kept in a file.
guest_command_ended() {
	ask_guest_agent "$1" "$2" "{\"execute\": \"guest-exec-status\", \"arguments\": {\"pid\": $3}}" \
		>"$LINUX_STATE/$2.result" && jq --exit-status .return.exited "$LINUX_STATE/$2.result"
}

# in_linux HOST NAME SCRIPT: runs it in the guest's shell, through the guest agent, and prints its output.
in_linux() {
	local request pid result=$LINUX_STATE/$2.result
	request=$(jq --null-input --compact-output --arg script "exec 2>&1; $3" \
		'{execute: "guest-exec", arguments: {path: "/bin/sh", arg: ["-ec", $script], "capture-output": true}}')
	wait_until guest_agent_answers "$1" "$2" && pid=$(ask_guest_agent "$1" "$2" "$request" | jq .return.pid) &&
		wait_until guest_command_ended "$1" "$2" "$pid" &&
		jq --join-output '.return."out-data" // "" | @base64d' "$result" &&
		[[ $(jq .return.exitcode "$result") == 0 ]]
}

# --- The judge ---

# awk ends a line that a move has cut, where cat would join it to the next host's first.
linux_consoles() { awk 1 "$LAB"/host-?"/var/log/libvirt/console/$1.log"; }

# last_block NAME WORD: the highest number in its lines "W N;" or "ECHOED N;", or -1.
last_block() {
	linux_consoles "$1" | awk -v last=-1 "/^$2 [0-9]+;\$/ && \$2 + 0 > last { last = \$2 + 0 } END { print last }"
}

echo_or_break_came() { (($(last_block "$1" ECHOED) > $2)) || linux_consoles "$1" | grep -a ^BROKEN; }

# A connection whose packets vanish never reports an error, so a number sent from now on must come back.
connection_answers() {
	wait_until echo_or_break_came "$1" "$(last_block "$1" W)" 2>/dev/null && return
	echo "its TCP connection broke: nothing came back for $PATIENCE s"
	false
}

# read_blocks HOST NAME: a line for each block of the disk as that host sees it, while the guest goes on writing.
read_blocks() {
	local disk copy=$LINUX_STATE/$2/disk.raw
	read -r disk _ <"$LINUX_STATE/$2.disk" &&
		on "$1" timeout "$PATIENCE" qemu-img convert --force-share -O raw "$disk" "$copy" &&
		dd if="$copy" iflag=skip_bytes,count_bytes skip="$LINUX_FIRST_BYTE" bs=1M status=none \
			count=$((($(last_block "$2" W) + 1) * LINUX_BLOCK_BYTES)) |
		tr '\0' ' ' | dd conv=unblock cbs="$LINUX_BLOCK_BYTES" status=none && rm "$copy"
}

# linux_unharmed HOST NAME [RESTARTS]: the verdict on a guest that runs there. It prints every harm that it finds.
# The consoles are read before the disk, which must then hold all that they say was written.
linux_unharmed() {
	local evidence=$LINUX_STATE/$2 status=0
	mkdir -p "$evidence"
	connection_answers "$2" || status=1
	unharmed "${@:2}" || status=1
	linux_consoles "$2" >"$evidence/console" && read_blocks "$1" "$2" >"$evidence/blocks" &&
		awk -f "$LAB_SOURCE/linux-judge.awk" "$evidence"/{console,blocks} && return "$status"
}

# linux_carries_on HOST NAME [RESTARTS]: it comes to run there alone, works on, and is unharmed.
linux_carries_on() {
	wait_until runs_only_on "$1" "$2" && linux_boots_on "$1" "$2" && works_on "$1" "$2" && linux_unharmed "$@"
}
