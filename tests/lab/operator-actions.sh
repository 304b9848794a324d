# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# Stops a move at a chosen stage, as faults.sh does, has an operator use virsh on either host, and judges whether
# what they did stands. An action that libvirt refuses asks nothing, but the guest must then come through as usual.
# shellcheck source=tests/lab/faults.sh
. "$(dirname "${BASH_SOURCE[0]}")/faults.sh"

readonly THIRD=host-c
# Long enough to act in, on a busy machine too.
readonly SHUTDOWN_SECONDS=8
readonly REFUSALS='is not running|not found|failed to get domain|larsd refuses the start|another migration job|guest unexpectedly quit'

# --- Actions: each is do_ACTION HOST GUEST ---

do_migrate() {
	virsh_on "$1" migrate --live --p2p --tls --persistent --undefinesource "$2" "qemu+tls://$THIRD/system"
}
do_destroy() { virsh_on "$1" destroy "$2"; }
do_undefine() { virsh_on "$1" undefine "$2"; }
do_delete() { do_destroy "$@" && do_undefine "$@"; }
do_start() { virsh_on "$1" start "$2"; }
do_shutdown() { virsh_on "$1" shutdown "$2"; }
do_reboot() { virsh_on "$1" reboot "$2"; }
do_suspend() { virsh_on "$1" suspend "$2"; }
do_managedsave() { virsh_on "$1" managedsave "$2"; }
do_rename() { virsh_on "$1" domrename "$2" "$2-renamed"; }
do_setvcpus() { virsh_on "$1" setvcpus "$2" 3 --config --maximum; }
do_autostart() { virsh_on "$1" autostart "$2" --disable; }
do_attach() { virsh_on "$1" attach-device "$2" /dev/stdin --config <<<"<watchdog model='i6300esb'/>"; }

do_edit() {
	local xml
	xml=$(virsh_on "$1" dumpxml --inactive "$2") &&
		virsh_on "$1" define /dev/stdin <<<"${xml/<on_crash>destroy/<on_crash>restart}"
}

# libvirt can't snapshot an NBD disk while the guest is off, so this makes only the snapshot's record.
do_snapshot() {
	local xml
	xml=$(virsh_on "$1" dumpxml --inactive "$2") && virsh_on "$1" snapshot-create "$2" /dev/stdin --redefine <<-END
		<domainsnapshot><name>kept</name><state>disk-snapshot</state><creationTime>1</creationTime>
		<memory snapshot='no'/>
		<disks><disk name='vda' snapshot='external' type='file'><source file='/overlay'/></disk></disks>
		$xml</domainsnapshot>
	END
}

# --- What they leave: each is shows_ACTION HOST GUEST ---

defined_with() { virsh_on "$1" dumpxml --inactive "$2" | grep -F -- "$3"; }
shows_edit() { defined_with "$@" '<on_crash>restart'; }
shows_setvcpus() { defined_with "$@" '>3</vcpu>'; }
shows_attach() { defined_with "$@" '<watchdog'; }
shows_autostart() { prints '' virsh_on "$1" list --all --name --autostart; }
shows_snapshot() { prints kept virsh_on "$1" snapshot-list --name "$2"; }

# --- The verdict ---

everywhere() { HOSTS=("$SOURCE" "$TARGET" "$THIRD") && "$@"; }
homes_of() { (everywhere hosts_of "$1" --all); }
is_off_on() { prints "$1" homes_of "$2" && prints 'shut off' virsh_on "$1" domstate "$2"; }

# told TEXT: the record of the move says so, on either host.
told() { each_host query '.[0].detail' moves | grep -E -- "$1"; }

is_before_commit() { [[ $1 != committed && $1 != resumed ]]; }

# runs_whole GUEST RESTARTS: on one host, which this prints. "prints" runs it as a condition, so its steps are chained.
runs_whole() {
	local home
	wait_until each_host has_no_open_move >&2 &&
		home=$(homes_of "$1") &&
		[[ $home == host-? ]] &&
		prints running virsh_on "$home" domstate "$1" &&
		works_on "$home" "$1" &&
		survived "$@" "${CRASHES:-0}" >&2 &&
		echo "$home"
}

# stays_off HOST GUEST: it is defined there, and larsd doesn't start it.
stays_off() {
	wait_until each_host has_no_open_move
	wait_until is_off_on "$1" "$2"
	holds_for 1 is_off_on "$1" "$2"
}

# Each judge_ACTION HOST STAGE GUEST RESTARTS prints the row's result.

# It must have been refused for the state that the VM was in, and not for a mistake in the action.
judge_refused() {
	cat "$LAB/action.errors" >&2
	grep -E "$REFUSALS" "$LAB/action.errors" >/dev/null
	runs_whole "$3" "$4" >/dev/null
	echo refused
}

judge_change() {
	local home
	home=$(runs_whole "$4" "$5")
	if "shows_$1" "$home" "$4" >/dev/null; then
		if [[ $home == "$SOURCE" ]]; then told 'withdrew|changed since' >&2 && echo withdrawn; else echo carried; fi
		return
	fi

	# Only the definition of a copy that was dropped can't take effect.
	[[ $2 == "$TARGET" && $home == "$SOURCE" ]]
	told 'is kept there' >&2
	echo kept
}

# "define" also makes a VM that isn't there, so one that comes just after larsd's "undefine" leaves a second definition.
judge_edit() {
	wait_until each_host has_no_open_move
	if [[ $1/$2 == "$SOURCE/committed" && $(homes_of "$3") == "$SOURCE $TARGET" ]]; then
		shows_edit "$SOURCE" "$3" >&2
		virsh_on "$SOURCE" undefine "$3" >&2
		runs_whole "$3" "$4" >/dev/null
		echo 'too late'
	else
		judge_change edit "$@"
	fi
}

judge_setvcpus() { judge_change setvcpus "$@"; }
judge_attach() { judge_change attach "$@"; }
judge_autostart() { judge_change autostart "$@"; }

# A snapshot of what a migration has left keeps that definition until the operator has seen to it.
judge_snapshot() {
	if [[ $1 == "$SOURCE" ]] && is_live "$3" && ! has_qemu "$SOURCE" "$3"; then
		wait_until is_unsettled "$SOURCE"
		told 'snapshot .* is not valid' >&2
		shows_snapshot "$SOURCE" "$3"
		virsh_on "$SOURCE" snapshot-delete --metadata "$3" kept >&2
		prints "$TARGET" runs_whole "$3" "$4"
		echo unsettled
	else
		judge_change snapshot "$@"
	fi
}

judge_rename() {
	if is_live "$3"; then
		prints "$TARGET" runs_whole "$3" "$4"
		told 'renamed the VM .* NOT .* is kept there|is kept there.*renamed the VM .* NOT' >&2
		on "$SOURCE" grep -rF "<name>$3-renamed</name>" "$STATE_DIRECTORY/definitions" >&2
		echo kept
	elif [[ $(mechanism_of "$3") == suspend ]]; then
		wait_until is_unsettled "$SOURCE"
		told 'renamed the VM while it was saved' >&2
		wait_until is_off_on "$SOURCE" "$3-renamed"
		virsh_on "$SOURCE" domrename "$3-renamed" "$3" >&2
		prints "$SOURCE" runs_whole "$3" "$4"
		echo unsettled
	else
		wait_until each_host has_no_open_move
		prints '' homes_of "$3"
		prints "$SOURCE" homes_of "$3-renamed"
		works_on "$SOURCE" "$3"
		unharmed "$3" "$4" >&2
		echo withdrawn
	fi
}

judge_migrate() {
	wait_until each_host has_no_open_move
	if [[ $1 == "$SOURCE" ]] && [[ $(mechanism_of "$3") == restart && $2 == leaving ]]; then
		# The guest has been asked to shut down, and does so where it is now.
		stays_off "$THIRD" "$3"
	elif [[ $(virsh_on "$THIRD" domstate "$3") == paused ]]; then
		# The operator has taken the waiting copy, so the source's definition is theirs to remove.
		prints "$THIRD" everywhere hosts_of "$3"
		virsh_on "$THIRD" resume "$3" >&2
		works_on "$THIRD" "$3"
	else
		prints "$THIRD" runs_whole "$3" "$4"
	fi
	unharmed "$3" "$4" >&2
	echo withdrawn
}

# The copy on the target isn't the VM before the commit. The source may let go of its own all the same.
judge_lost_copy() {
	wait_until each_host has_no_open_move
	if has_qemu "$SOURCE" "$3"; then
		prints "$SOURCE" runs_whole "$3" "$4"
		echo withdrawn
	elif has_qemu "$TARGET" "$3"; then
		false
	else
		[[ $(homes_of "$3") == "$SOURCE" || $(homes_of "$3") == "$TARGET" || $ACTION == delete ]]
		echo off
	fi
}

judge_destroy() {
	if [[ $1 == "$TARGET" ]] && is_before_commit "$2"; then
		judge_lost_copy "$@"
		return
	fi
	stays_off "$1" "$3"
	prints "$3" virsh_on "$1" list --all --name --autostart
	echo off
}

judge_delete() {
	if [[ $1 == "$TARGET" ]] && is_before_commit "$2"; then
		wait_until each_host has_no_open_move
		not has_qemu "$TARGET" "$3"
		not virsh_on "$TARGET" domstate "$3" 2>/dev/null
		if has_qemu "$SOURCE" "$3"; then judge_lost_copy "$@"; else echo off; fi
		return
	fi
	wait_until each_host has_no_open_move
	holds_for 1 prints '' homes_of "$3"
	echo deleted
}

# A VM that runs goes on as a transient one, and one that is off is deleted.
judge_undefine() {
	local home
	wait_until each_host has_no_open_move
	if [[ -z $(homes_of "$3") ]]; then
		[[ $1 == "$SOURCE" ]] && not is_live "$3"
		told 'undefined the VM' >&2
		echo deleted
		return
	fi

	home=$(runs_whole "$3" "$4")
	if [[ $1 == "$SOURCE" ]] && is_live "$3" && ! is_before_commit "$2"; then
		echo moved # it only removed what the migration had left
	else
		prints "$3" virsh_on "$home" list --name --transient
		if [[ $home == "$SOURCE" ]]; then echo withdrawn; else echo carried; fi
	fi
}

judge_start() {
	CRASHES=1 prints "$1" runs_whole "$3" "$4"
	told 'started the VM' >&2
	echo withdrawn
}

# A restart asks for a shutdown too, and nothing tells the two apart. The guest heeds the button once it runs.
judge_shutdown() {
	local home
	if [[ $1 == "$SOURCE" && $(mechanism_of "$3") == restart ]]; then
		wait_until each_host has_no_open_move
		if has_qemu "$TARGET" "$3"; then runs_whole "$3" "$4" >/dev/null && echo moved && return; fi
	fi
	wait_until each_host has_no_open_move
	home=$(homes_of "$3")
	if [[ $1 == "$TARGET" && $2 != resumed && $(mechanism_of "$3") == restart ]]; then
		runs_whole "$3" "$4" >/dev/null && echo moved # a guest that hasn't booted has no button yet
		return
	fi
	stays_off "$home" "$3"
	echo off
}

judge_reboot() {
	local home
	wait_until each_host has_no_open_move
	home=$(homes_of "$3")
	# libvirt forgets that it was to reset the guest when the guest leaves its host.
	wait_until has_rebooted_or_stopped "$home" "$3"
	if has_qemu "$home" "$3"; then
		runs_whole "$3" $(($4 + 1)) >/dev/null
		if [[ $home == "$SOURCE" ]]; then echo withdrawn; else echo carried; fi
	else
		stays_off "$home" "$3"
		echo off
	fi
}

has_rebooted_or_stopped() { grep -sq '^OFF' "$LAB"/host-?"/var/log/libvirt/console/$2.log" && { not has_qemu "$@" || beats_on "$@"; }; }

judge_suspend() {
	local home
	wait_until each_host has_no_open_move
	home=$(homes_of "$3")
	prints paused virsh_on "$home" domstate "$3"
	virsh_on "$home" resume "$3" >&2
	works_on "$home" "$3"
	unharmed "$3" "$4" >&2
	if [[ $home == "$SOURCE" ]]; then echo withdrawn; else echo carried; fi
}

judge_managedsave() {
	wait_until each_host has_no_open_move
	prints '' everywhere hosts_of "$3"
	prints "$3" virsh_on "$1" list --all --name --with-managed-save
	virsh_on "$1" start "$3" >&2
	if [[ $(virsh_on "$1" domstate "$3") == paused ]]; then virsh_on "$1" resume "$3" >&2; fi
	works_on "$1" "$3"
	unharmed "$3" "$4" >&2
	echo saved
}

# --- A row ---

remove_everywhere() {
	local host name
	for host in "$SOURCE" "$TARGET" "$THIRD"; do
		for name in $(virsh_on "$host" list --all --name); do
			virsh_on "$host" destroy "$name" 2>/dev/null || true
			virsh_on "$host" undefine --managed-save --snapshots-metadata "$name" 2>/dev/null || true
		done
	done
	rm -f "$IMAGES"/*
}

is_stamped() { virsh_on "$SOURCE" dumpxml "$1" | grep -E ' (move|leaving)='; }

# Here a guest is slow to shut down by itself, since a QEMU that is stopped would hold up the operator too.
reach_for_action() {
	if [[ $1 == leaving && $(mechanism_of "$2") == restart ]]; then
		begin_move "$2"
		wait_until is_stamped "$2"
	else
		"reach_$1" "$2"
	fi
}

# action_ends ROW RESULT: for a row in which only one outcome is right.
action_ends() {
	try_action "$1"
	prints "$2" cat "$LAB/result"
}

# try_action MECHANISM/STAGE/SIDE-ACTION: leaves what happened in $LAB/result.
try_action() {
	local mechanism stage host_and_action guest=${1//\//-} host=$SOURCE keys=() restarts=0 pid ACTION judge
	IFS=/ read -r mechanism stage host_and_action <<<"$1"
	ACTION=${host_and_action#*-} judge=judge_${host_and_action#*-}
	[[ $host_and_action == source-* ]] || host=$TARGET
	[[ $mechanism != restart ]] || restarts=1
	[[ $mechanism/$stage != restart/leaving ]] || keys=("linger=$SHUTDOWN_SECONDS")

	start_new_agents
	start_subject "$guest" "${keys[@]}"
	reach_for_action "$stage" "$guest"

	# A call that needs libvirt's job on the VM waits for the move, and takes effect the moment that it ends.
	"do_$ACTION" "$host" "$guest" 2>"$LAB/action.errors" &
	pid=$!
	timeout 3 tail --pid="$pid" --sleep-interval=0.1 -f /dev/null || true
	release_all
	wait "$pid" || judge=judge_refused

	# Saving or migrating a copy that a migration has brought paused crashes QEMU before 10, with or without larsd.
	if [[ $judge == judge_refused && $host == "$TARGET" && $mechanism == live && $stage != resumed ]] &&
		grep -qs bdrv_inactivate "$LAB/$TARGET/var/log/libvirt/qemu/$guest.log"; then
		wait_until each_host has_no_open_move
		[[ $(homes_of "$guest") == host-? ]]
		echo crashed >"$LAB/result"
	else
		"$judge" "$host" "$stage" "$guest" "$restarts" >"$LAB/result"
	fi

	wait_until each_host holds_nothing_back
	wait_until each_host reports '.booked_vcpus == 0' status
	remove_everywhere
	prints '' find_trouble
}
