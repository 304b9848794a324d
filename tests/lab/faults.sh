# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# Stops a move from host-a to host-b at a chosen stage, strikes it with a fault, and judges what follows. larsd
# knows nothing of this: a move is held up by delaying packets, or by programs that libvirt waits for.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "${BASH_SOURCE[0]}")/harness.sh"

readonly SOURCE=host-a TARGET=host-b
readonly HOLDS=$LAB/holds IMAGES=$LAB/shared/images
readonly STATE_DIRECTORY=/var/lib/larsd
readonly PEER_PORT=16516 LIBVIRT_PORT=16514 QEMU_PORTS=49152-49215

# A cut outlasts libvirt's keepalive and larsd's patience with a peer, which both end after 30 s.
readonly CUT_SECONDS=${FAULT_SECONDS:-40} OUTAGE_SECONDS=${FAULT_SECONDS:-5}

# --- The lab ---

# write_gate FILE HOLD CONDITION [COMMAND]: a program that waits while the hold is on.
write_gate() {
	install -D /dev/stdin "$1" <<-END
		#!/bin/sh
		while $3 && [ -e $HOLDS/$2 ]; do : >$LAB/$2.reached; sleep 0.1; done
		${4:-}
	END
}

# A guest's name starts with its mechanism.
configure_for_faults() {
	configure "$1" '[Agent]' LogLevel=debug '[Migration]' "SaveDirectory=$IMAGES" \
		'[VM suspend-*]' Mechanisms=suspend '[VM restart-*]' Mechanisms=restart ShutdownTimeout=30s \
		'[VM return-*]' CopyDisks=yes
}

prepare_hosts() {
	mkdir "$HOLDS"
	mkdir -m 700 "$IMAGES"
	echo 'save_image_format = "gzip"' >>"$LAB/$SOURCE/etc/libvirt/qemu.conf"
	kill_libvirtd "$SOURCE" && start_libvirtd "$SOURCE" && each_host configure_for_faults &&
		each_host on mount -t tmpfs -o size=16m,mode=700 tmpfs "$STATE_DIRECTORY"
}

# fault_lab_up HOSTS: a third host has no agent.
fault_lab_up() {
	local hooks=$SCRATCH/files/etc/libvirt/hooks/qemu.d
	write_gate "$hooks/start-gate" qemu-start "[ \$2 = started -a \$(hostname) = $TARGET ]"
	write_gate "$hooks/stop-gate" qemu-stop "[ \$2 = stopped -a \$(hostname) = $SOURCE ]"
	write_gate "$SCRATCH/bin/gzip" image "[ \$1 = -c ]" "exec $(type -P gzip) \"\$@\""
	PATH=$SCRATCH/bin:$PATH
	lab_up "$1"
	HOSTS=("$SOURCE" "$TARGET")
	prepare_hosts >"$SCRATCH/output" 2>&1 || {
		fail "the hosts are prepared: $(<"$SCRATCH/output")"
		exit 1
	}
}

start_afresh() {
	if agent_runs "$1"; then stop_agent "$1" || return; fi
	prints '' find_trouble && on "$1" find "$STATE_DIRECTORY" -type f -delete &&
		: >"$LAB/$1/larsd.log" && : >"$LAB/$1/var/log/libvirt/libvirtd.log"
}

# Agents that remember no earlier move.
start_new_agents() { each_host start_afresh && each_host start_agent && wait_until each_host sees_all_peers; }

# start_subject NAME [KEY=VALUE...]: it keeps rewriting and checking 4 MiB, and would start with its host.
start_subject() {
	local host=${SUBJECT_HOST:-$SOURCE}
	if [[ ${TRANSIENT:-} ]]; then
		start_guest "$host" "$1" rate=1000 span=4 "${@:2}"
	else
		start_persistent_guest "$host" "$1" rate=1000 span=4 "${@:2}"
		virsh_on "$host" autostart "$1"
	fi
	wait_until reports "$host" "any(.name == \"$1\")" vms
}

# The rows "return" are live migrations of a guest with a local overlay, back to a host that has its leftover.
is_returning() { [[ $1 == return-* ]]; }
local_disk_of() { echo "/var/lib/libvirt/images/$1.qcow2"; }

start_returning_subject() {
	local base disk
	base=$(local_disk_of base) disk=$(local_disk_of "$1")
	each_host on qemu-img create -q -f qcow2 "$base" 8M
	on "$TARGET" qemu-img create -q -f qcow2 -b "$base" -F qcow2 "$disk"
	SUBJECT_HOST=$TARGET start_subject "$1" disk="$disk"
	larsctl "$TARGET" move "$1" "$SOURCE"
	works_on "$SOURCE" "$1"
	wait_until each_host has_no_open_move
	reports "$TARGET" 'map(.state) == ["unused"]' leftovers
}

# has_only_its_disk HOST GUEST: removing all leftovers spares the guest's disk. Any other file is gone then, unless
# a move has said that it stays.
has_only_its_disk() {
	local disk other
	disk=$(local_disk_of "$2") other=$(other_host "$1")
	wait_until larsctl "$1" leftovers --remove >&2
	wait_until larsctl "$other" leftovers --remove >&2
	on "$1" test -e "$disk"
	if on "$other" test -e "$disk"; then
		last_move_has "$SOURCE" "$2" '.outcome == "stopped"'
		on "$other" rm "$disk"
		echo ', two disks'
	fi
}

remove_guest() {
	virsh_on "$1" destroy "$2" || return
	if virsh_on "$1" domstate "$2" &>/dev/null; then virsh_on "$1" undefine "$2"; fi
}

qemu_pid_file() { echo "/run/libvirt/qemu/$1.pid"; }
has_qemu() { signal_qemu "$1" "$2" 0 2>/dev/null; }

# signal_qemu HOST GUEST SIGNAL
signal_qemu() {
	local pid
	pid=$(on "$1" cat "$(qemu_pid_file "$2")") && on "$1" kill "-$3" "$pid"
}

# drop_packets HOST NAME MATCH...: the host drops what it receives, if any MATCH fits.
drop_packets() {
	local match rules=
	for match in "${@:3}"; do rules+="iif br0 $match drop; "; done
	on "$1" nft "table inet $2 { chain input { type filter hook input priority 0; $rules }; }"
}

pass_packets() { on "$1" nft delete table inet "$2"; }

# --- Holds ---

# TCP sends dropped data again, so these only delay it. Bare acknowledgements pass.
readonly DATA='tcp flags & psh != 0'

# hold NAME [GUEST]: each hold is a file, which says how to release it.
hold() {
	local undo=()
	case $1 in
	orders) # all by which the target could learn how the source stands
		drop_packets "$TARGET" "$1" "tcp "{"sport $PEER_PORT","dport $PEER_PORT","sport $LIBVIRT_PORT"}" $DATA"
		undo=(pass_packets "$TARGET" "$1")
		;;
	reports)
		drop_packets "$SOURCE" "$1" "tcp "{sport,dport}" $PEER_PORT $DATA"
		undo=(pass_packets "$SOURCE" "$1")
		;;
	replies) # keepalives are shorter, and pass until a reply is stuck ahead of them
		drop_packets "$SOURCE" "$1" "tcp sport $LIBVIRT_PORT meta length > 200"
		undo=(pass_packets "$SOURCE" "$1")
		;;
	memory)
		drop_packets "$TARGET" "$1" "tcp dport $QEMU_PORTS limit rate over 256 kbytes/second"
		undo=(pass_packets "$TARGET" "$1")
		;;
	shutdown)
		signal_qemu "$SOURCE" "$2" STOP
		undo=(thaw_qemu "$SOURCE" "$2")
		;;
	image | qemu-start | qemu-stop) rm -f "$LAB/$1.reached" ;;
	esac
	echo "${undo[*]}" >"$HOLDS/$1"
}

thaw_qemu() { ! has_qemu "$@" || signal_qemu "$@" CONT; }

release() {
	local undo
	read -ra undo <"$HOLDS/$1"
	rm "$HOLDS/$1"
	"${undo[@]}"
}

release_all() {
	local file
	for file in "$HOLDS"/*; do
		[[ ! -e $file ]] || release "${file##*/}"
	done
}

# --- Stages: each function starts the guest's move, and returns with the move held there ---

mechanism_of() { if is_returning "$1"; then echo live; else echo "${1%%-*}"; fi; }
is_live() { [[ $(mechanism_of "$1") == live ]]; }
begin_move() { larsctl "$SOURCE" move --no-wait "$1" "$TARGET"; }

# last_move_has HOST GUEST FILTER
last_move_has() { reports "$1" "map(select(.vm_name == \"$2\")) | first | $3" moves; }
await_state() { wait_until last_move_has "$1" "$2" ".state == \"$3\""; }
await_gate() { wait_until test -e "$LAB/$1.reached"; }
is_sending_memory() { virsh_on "$SOURCE" domjobinfo "$1" | grep -E '^Memory processed: +[1-9]'; }
monitor_is_busy() { virsh_on "$SOURCE" domcontrol "$1" | grep ^occupied; }

reach_booked() {
	hold reports
	begin_move "$1"
	await_state "$TARGET" "$1" booked
}

reach_leaving() {
	case $(mechanism_of "$1") in
	live)
		hold memory
		begin_move "$1"
		wait_until is_sending_memory "$1"
		;;
	suspend)
		hold image
		begin_move "$1"
		await_gate image
		;;
	restart)
		reach_booked "$1"
		hold shutdown "$1"
		release reports
		await_state "$SOURCE" "$1" transferring
		wait_until monitor_is_busy "$1"
		;;
	esac
}

reach_starting() {
	hold qemu-start
	begin_move "$1"
	await_gate qemu-start
}

is_whole_and_paused() { virsh_on "$TARGET" domstate --reason "$1" | grep -E "^paused \(($2)\)"; }

reach_copied() {
	if is_live "$1"; then
		reach_leaving "$1"
		hold replies
		release memory
		wait_until is_whole_and_paused "$1" user
	else
		reach_starting "$1"
		hold reports
		release qemu-start
		wait_until is_whole_and_paused "$1" 'user|migrating'
	fi
}

reach_committed() {
	reach_copied "$1"
	hold orders
	if is_live "$1"; then
		hold qemu-stop
		release replies
		await_gate qemu-stop
	else
		release reports
		await_state "$SOURCE" "$1" committing
		wait_until not virsh_on "$SOURCE" domstate "$1"
	fi
}

reach_resumed() {
	reach_committed "$1"
	if is_live "$1"; then release qemu-stop; fi
	hold reports
	release orders
	beats_on "$TARGET" "$1"
}

# --- Faults: each is strike_KIND and mend_KIND, which take a host and the guest ---

strike_agent() { kill_agent "$1"; }
mend_agent() { start_agent "$1"; }

strike_libvirtd() { kill_libvirtd "$1"; }
mend_libvirtd() { start_libvirtd "$1"; }

strike_qemu() { kill_process "$1" "$(qemu_pid_file "$2")"; }
mend_qemu() { :; }

strike_deaf() { drop_packets "$1" deaf ''; }
mend_deaf() { pass_packets "$1" deaf; }

strike_cable() { cut_link "$1"; }
mend_cable() { mend_link "$1"; }

strike_disk() { not on "$1" cp /dev/zero "$STATE_DIRECTORY/filler"; }
mend_disk() { on "$1" rm "$STATE_DIRECTORY/filler"; }

strike_host() { crash_host "$1"; }
mend_host() { boot_host "$1"; }

# --- The verdict ---

has_no_open_move() { reports "$1" '.moves == []' status; }
is_unsettled() { reports "$1" 'any(.moves[]; .unsettled)' status; }
open_move_id() { query "$1" '.moves[0].id' status; }
all_beats() { echo $(($(count_beats "$SOURCE" "$1") + 0 + $(count_beats "$TARGET" "$1") + 0)); }

# let_fault_last SECONDS GUEST: prints a star if the guest stands still at the end.
let_fault_last() {
	local before
	sleep $(($1 - 1))
	before=$(all_beats "$2")
	sleep 1
	(($(all_beats "$2") > before)) || echo '*'
}

is_settled_or_in_doubt() { each_host has_no_open_move || is_unsettled "$TARGET"; }

# As "larsctl status" advises: the source doesn't run the VM, so the target keeps it.
resolve_on_target() {
	not has_qemu "$SOURCE" "$1"
	larsctl "$TARGET" resolve "$(open_move_id "$TARGET")" keep
	wait_until each_host has_no_open_move
}

# books_only HOST COUNT: the agent counts that many VMs, and nothing else takes its room.
books_only() {
	reports "$1" "[.vm_count, .used_vcpus, .booked_vcpus, .booked_memory_bytes] == [$2, $2, 0, 0]" status
}

has_no_pool() { prints '' virsh_on "$1" pool-list --all --name; }
other_host() { if [[ $1 == "$SOURCE" ]]; then echo "$TARGET"; else echo "$SOURCE"; fi; }

is_whole_on() {
	local xml
	xml=$(virsh_on "$1" dumpxml "$2" && virsh_on "$1" dumpxml --inactive "$2")
	not grep -E ' (move|leaving)=' <<<"$xml"
	[[ ${TRANSIENT:-} ]] || prints "$2" virsh_on "$1" list --name --persistent --autostart
}

holds_nothing_back() { prints '' on "$1" find "$STATE_DIRECTORY" -name '*.leaving'; }

# left_nothing_behind HOST GUEST: of a guest that runs on that host.
left_nothing_behind() {
	local other
	other=$(other_host "$1")
	wait_until runs_only_on "$1" "$2"
	not on "$other" pgrep --full -- "guest=$2,"
	wait_until books_only "$1" 1
	wait_until books_only "$other" 0
	wait_until each_host has_no_pool
	wait_until prints '' ls -A "$IMAGES"
	wait_until each_host holds_nothing_back
}

# survived GUEST RESTARTS CRASHES: the judge finds no harm, but for the crashes that the fault itself was.
survived() {
	local verdict
	verdict=$(unharmed "$1" $(($2 + $3))) && return
	echo "$verdict"
	(($3 > 0)) && not grep -vxF 'it was started again without a clean shutdown' <<<"$verdict"
}

# The source's record of the move says where the VM went.
is_recorded() {
	if [[ $1 == "$TARGET" ]]; then
		last_move_has "$SOURCE" "$2" '.outcome | IN("moved", "stopped")'
	else
		last_move_has "$SOURCE" "$2" '.outcome != "moved"'
	fi
}

# Whether the fault ends the only process that can hold the guest's memory. libvirt ends the source's QEMU as soon
# as it hears that the target's has it all.
crashes_guest() {
	case ${1/#return/live} in
	*/booked/source-host | */leaving/source-host | live/starting/source-host) ;;
	live/copied/target-qemu | live/copied/target-host | live/committed/target-qemu | live/committed/target-host) ;;
	*/resumed/target-qemu | */resumed/target-host) ;;
	*) false ;;
	esac
}

# A VM that crashes while it is saved leaves half an image, which can't be restored and which its move names.
remove_partial_image() {
	local image
	for image in "$IMAGES"/*; do
		[[ -e $image ]] || continue
		not virsh_on "$SOURCE" save-image-dumpxml "$image"
		last_move_has "$SOURCE" "$1" ".detail | contains(\"$image\")"
		rm "$image"
	done
}

# settle ROW GUEST: does what is left to the operator, in the few rows that may leave anything, and says what.
settle() {
	local home
	wait_until is_settled_or_in_doubt
	if is_unsettled "$TARGET" 2>/dev/null; then
		[[ ${1/#return/live} == live/copied/source-host ]]
		resolve_on_target "$2" >&2
		echo ', resolved'
	fi

	home=$(hosts_of "$2" --all)
	[[ $home == "$SOURCE" || $home == "$TARGET" ]]
	wait_until is_recorded "$home" "$2"
	if ! has_qemu "$home" "$2"; then
		crashes_guest "$1"
		[[ $1 == */resumed/* ]] || last_move_has "$SOURCE" "$2" '.outcome == "stopped" and .detail != ""'
		remove_partial_image "$2"
		virsh_on "$home" start "$2" >&2
		echo ', off'
	fi
}

# try_row MECHANISM/STAGE/SIDE-KIND: leaves what happened in $LAB/result.
try_row() {
	local mechanism stage fault guest=${1//\//-} victim=$SOURCE seconds=$OUTAGE_SECONDS
	local still note home disks='' restarts=0 crashes=0 result=stayed
	IFS=/ read -r mechanism stage fault <<<"$1"
	[[ $fault == source-* ]] || victim=$TARGET
	[[ $fault != *-deaf && $fault != *-cable ]] || seconds=$CUT_SECONDS
	[[ $mechanism != restart ]] || restarts=1
	if crashes_guest "$1"; then crashes=1; fi

	start_new_agents
	if is_returning "$guest"; then start_returning_subject "$guest"; else start_subject "$guest"; fi
	"reach_$stage" "$guest"
	"strike_${fault#*-}" "$victim" "$guest"
	release_all
	still=$(let_fault_last "$seconds" "$guest")
	"mend_${fault#*-}" "$victim" "$guest"
	# libvirtd 9.0 crashes if the target's QEMU dies just before the disks are copied. systemd would start it again.
	if [[ $1 == return/starting/target-qemu ]] && ! virsh_on "$SOURCE" version; then start_libvirtd "$SOURCE"; fi
	note=$(settle "$1" "$guest")

	home=$(hosts_of "$guest" --all)
	is_whole_on "$home" "$guest"
	left_nothing_behind "$home" "$guest"
	if is_returning "$guest"; then disks=$(has_only_its_disk "$home" "$guest"); fi
	works_on "$home" "$guest"
	survived "$guest" "$restarts" "$crashes"
	remove_guest "$home" "$guest"
	prints '' find_trouble

	[[ $home == "$SOURCE" ]] || result=moved
	[[ $note ]] || unharmed "$guest" "$restarts" || note=', rebooted'
	echo "$result${note:-$still}$disks" >"$LAB/result"
}

# row_ends ROW RESULT: whether the guest stood still depends on the machine's speed.
row_ends() {
	try_row "$1"
	prints "$2" tr -d '*' <"$LAB/result"
}
