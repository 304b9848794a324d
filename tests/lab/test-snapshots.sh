#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Snapshots and checkpoints travel with a VM whose disk is on GlusterFS, and end up where it does after a fault.
# ROWS may name other rows of fault-table to try with them, in place of all that follows.
# Suite: handover
# Takes about 240 s.
FAULT_SECONDS=${FAULT_SECONDS:-2}
# shellcheck source=tests/lab/faults.sh
. "$(dirname "$0")/faults.sh"
# shellcheck source=tests/lab/gluster.sh
. "$LAB_SOURCE/gluster.sh"

readonly LOCAL=/var/lib/libvirt/images
readonly PASSWORD=sesame17 CHAIN_LENGTH=200
# Awkward for XML, for a shell and for a file's name.
readonly ODD_NAME="it's <b> & \$c"

# --- Guests ---

disk_of() { echo "$GLUSTER/$1.qcow2"; }

# new_guest NAME DISK [KEY=VALUE...]: defined, and not started.
new_guest() {
	on "$SOURCE" qemu-img create -q -f qcow2 "$2" 16M
	lab xml "$1" rate=1000 span=4 memory=16 disk="$2" "${@:3}" | virsh_on "$SOURCE" define /dev/stdin
}

is_known() { reports "$1" "any(.name == \"$2\" and .move_id == \"\")" vms; }
boot() { virsh_on "$SOURCE" start "$1" && works_on "$SOURCE" "$1" && wait_until is_known "$SOURCE" "$1"; }

# All that libvirt tells of a guest's snapshots and checkpoints, with their secrets.
history_of() {
	local kind name
	for kind in snapshot checkpoint; do
		virsh_on "$1" "$kind-list" "$2" --name | sort | while read -r name; do
			[[ -z $name ]] || virsh_on "$1" "$kind-dumpxml" "$2" "$name" --security-info
		done
	done
	virsh_on "$1" snapshot-current "$2" --name || true
}

note_history() { history_of "$SOURCE" "$1" >"$SCRATCH/$1.history" && grep -q '<name>' "$SCRATCH/$1.history"; }
has_no_files() { prints '' on "$1" find "$STATE_DIRECTORY" -path '*/snapshots/*'; }

# has_history HOST NAME: as it was noted, and no host keeps a copy.
has_history() {
	history_of "$1" "$2" | diff "$SCRATCH/$2.history" - && prints "$1" hosts_of "$2" --all &&
		wait_until each_host has_no_files
}

# A tree with two branches, whose current snapshot is neither the newest nor a leaf.
plant_tree() {
	virsh_on "$SOURCE" snapshot-create-as "$1" z-root 'The first, with "quotes"'
	virsh_on "$SOURCE" snapshot-create-as "$1" "$ODD_NAME"
	virsh_on "$SOURCE" snapshot-revert "$1" z-root
	virsh_on "$SOURCE" snapshot-create-as "$1" b-branch
	virsh_on "$SOURCE" snapshot-create-as "$1" a-leaf
	virsh_on "$SOURCE" snapshot-revert "$1" b-branch
}

# In place of faults.sh's, so that try_row moves a guest with snapshots.
start_subject() {
	new_guest "$1" "$(disk_of "$1")" "${@:2}"
	plant_tree "$1"
	virsh_on "$SOURCE" autostart "$1"
	boot "$1"
	virsh_on "$SOURCE" checkpoint-create-as "$1" monday
	[[ -z ${TRANSIENT:-} ]] || virsh_on "$SOURCE" undefine "$1"
	note_history "$1"
}

# In place of faults.sh's, so that try_row checks them. A QEMU that is killed can't write its bitmaps.
remove_guest() {
	has_history "$1" "$2"
	[[ $2 == *-qemu || $2 == *-host ]] || back_up "$1" "$2" "$GLUSTER/$2-increment.qcow2" monday
	delete_guest "$@"
}

delete_guest() {
	virsh_on "$1" destroy "$2" || true
	virsh_on "$1" undefine --snapshots-metadata --checkpoints-metadata "$2" || true
	prints '' hosts_of "$2" --all
}

# travels FROM NAME
travels() {
	local to
	to=$(other_host "$1")
	reports "$1" ".outcome == \"moved\" and .mechanism == \"$(mechanism_of "$2")\"" move "$2" "$to"
	has_history "$to" "$2"
	wait_until is_known "$to" "$2"
}

# --- Disks ---

# write_mib HOST NAME NUMBER: through the guest's QEMU, which fills that MiB of the disk with its number.
write_mib() {
	virsh_on "$1" qemu-monitor-command --hmp "$2" \
		"qemu-io -d /machine/peripheral/virtio-disk0/virtio-backend \"write -P $3 $3M 1M\""
}

has_no_job() { virsh_on "$1" domjobinfo "$2" | grep -E '^Job type: +None'; }

# back_up HOST NAME FILE [CHECKPOINT]: all of the disk, or what has changed since the checkpoint.
back_up() {
	virsh_on "$1" backup-begin "$2" /dev/stdin <<<"<domainbackup>${4:+<incremental>$4</incremental>}<disks>
		<disk name='vda' type='file'><target file='$3'/><driver type='qcow2'/></disk></disks></domainbackup>"
	wait_until has_no_job "$1" "$2"
	virsh_on "$1" domjobinfo "$2" --completed | grep -E '^Job type: +Completed'
}

# written_mibs HOST FILE: the numbers of the MiBs that the image itself holds data in.
written_mibs() {
	on "$1" qemu-img map --force-share --output=json "$2" | jq --raw-output \
		'[.[] | select(.data and .depth == 0) | range(.start / 1048576 | floor; (.start + .length) / 1048576 | ceil)] | unique | join(" ")'
}

# --- Checks ---

# The guest itself writes to the first MiB.
goes_there_and_back() {
	local guest=$1-tree increment=$GLUSTER/$1-increment.qcow2 restarts=0
	[[ $1 != restart ]] || restarts=2
	new_guest "$guest" "$(disk_of "$guest")"
	plant_tree "$guest"
	boot "$guest"
	write_mib "$SOURCE" "$guest" 1
	virsh_on "$SOURCE" checkpoint-create-as "$guest" monday
	write_mib "$SOURCE" "$guest" 3
	virsh_on "$SOURCE" checkpoint-create-as "$guest" friday
	write_mib "$SOURCE" "$guest" 5
	note_history "$guest"

	travels "$SOURCE" "$guest"
	works_on "$TARGET" "$guest"
	write_mib "$TARGET" "$guest" 7
	back_up "$TARGET" "$guest" "$increment.1" monday
	prints '0 3 5 7' written_mibs "$TARGET" "$increment.1"

	travels "$TARGET" "$guest"
	carries_on "$SOURCE" "$guest" "$restarts"
	back_up "$SOURCE" "$guest" "$increment.2" friday
	prints '0 5 7' written_mibs "$SOURCE" "$increment.2"
	virsh_on "$SOURCE" checkpoint-create-as "$guest" sunday
	prints friday virsh_on "$SOURCE" checkpoint-parent "$guest" sunday
	delete_guest "$SOURCE" "$guest"
}

beat_number() { lab heartbeat "$1" "$2" | cut -d ' ' -f 2; }
has_beat_twice() { (($(cat "$LAB"/host-?"/var/log/libvirt/console/$1.log" | grep -ac "^T $2 ") == 2)); }

reverts_on_target() {
	local guest=live-reverted beat
	new_guest $guest "$(disk_of $guest)" devices="<graphics type='vnc' passwd='$PASSWORD'/>"
	boot $guest
	virsh_on "$SOURCE" snapshot-create-as $guest running
	beats_on "$SOURCE" $guest
	beat=$(beat_number "$SOURCE" $guest)
	write_mib "$SOURCE" $guest 1
	note_history $guest
	grep -F "passwd='$PASSWORD'" "$SCRATCH/$guest.history"

	reach_leaving $guest
	on "$SOURCE" grep -rF '<name>running</name>' "$STATE_DIRECTORY/snapshots"
	not on "$SOURCE" grep -rF $PASSWORD "$STATE_DIRECTORY"
	release_all
	wait_until each_host has_no_open_move
	has_history "$TARGET" $guest

	virsh_on "$TARGET" snapshot-revert $guest running
	wait_until has_beat_twice $guest "$beat"
	works_on "$TARGET" $guest
	delete_guest "$TARGET" $guest
	prints 0 written_mibs "$TARGET" "$(disk_of $guest)"
}

external_ones_travel() {
	local guest=live-external
	new_guest $guest "$(disk_of $guest)"
	boot $guest
	virsh_on "$SOURCE" snapshot-create-as $guest disks --disk-only
	virsh_on "$SOURCE" snapshot-create-as $guest local --memspec "$LOCAL/memory" --diskspec vda,snapshot=external
	says 1 "snapshots needs the file $LOCAL/memory, which the target lacks" larsctl "$SOURCE" move $guest "$TARGET" --dry-run
	virsh_on "$SOURCE" snapshot-delete $guest local --metadata

	virsh_on "$SOURCE" snapshot-create-as $guest shared --memspec "$GLUSTER/memory" --diskspec vda,snapshot=external
	note_history $guest
	travels "$SOURCE" $guest
	carries_on "$TARGET" $guest
	delete_guest "$TARGET" $guest
}

# obeys_refusal NAME TEXT: a move is refused so, and the command that ends the refusal is run.
obeys_refusal() {
	local refusal
	refusal=$(not larsctl "$SOURCE" move "$1" "$TARGET" --dry-run 2>&1)
	echo "$refusal"
	grep -qF -- "$2" <<<"$refusal"
	on "$SOURCE" env EDITOR="$SCRATCH/editor" sh -c "$(grep -o 'virsh .*' <<<"$refusal")"
}

refuses_with_a_command() {
	local guest=live-copied
	printf '%s\n' '#!/bin/sh' "sed -i s/older/$PASSWORD/ \"\$1\"" | install /dev/stdin "$SCRATCH/editor"
	new_guest $guest "$LOCAL/$guest.qcow2" devices="<graphics type='vnc' passwd='older'/>" \
		elements="<metadata><l:settings xmlns:l='urn:larsd:settings:1' CopyDisks='yes' Mechanisms='live'/></metadata>"
	virsh_on "$SOURCE" snapshot-create-as $guest "$ODD_NAME"
	virsh_on "$SOURCE" snapshot-create-as $guest child
	on "$SOURCE" env EDITOR="$SCRATCH/editor" virsh edit $guest
	on "$SOURCE" env EDITOR="$SCRATCH/editor" virsh snapshot-edit $guest child
	boot $guest
	virsh_on "$SOURCE" checkpoint-create-as $guest monday

	obeys_refusal $guest 'holds a console password'
	obeys_refusal $guest "would lose the snapshot $ODD_NAME"
	obeys_refusal $guest 'would lose the checkpoint monday'
	larsctl "$SOURCE" move $guest "$TARGET" --dry-run
	delete_guest "$SOURCE" $guest
}

dormant_ones_travel() {
	local guest
	start_subject saved
	virsh_on "$SOURCE" managedsave saved
	start_subject off
	virsh_on "$SOURCE" shutdown off
	wait_until reports "$SOURCE" 'length == 0' vms
	reports "$SOURCE" '.state == "done"' drain --dormant
	larsctl "$SOURCE" undrain
	for guest in saved off; do
		wait_until prints 'shut off' virsh_on "$TARGET" domstate $guest
		has_history "$TARGET" $guest
		virsh_on "$TARGET" start $guest
		carries_on "$TARGET" $guest 1
		back_up "$TARGET" $guest "$GLUSTER/$guest-increment.qcow2" monday
		delete_guest "$TARGET" $guest
	done
}

ends_as() { wait_until each_host has_no_open_move && last_move_has "$SOURCE" "$1" "$2"; }

deleted_one_stays_deleted() {
	local guest=live-deleted
	start_subject $guest
	reach_booked $guest
	virsh_on "$SOURCE" snapshot-delete $guest b-branch
	note_history $guest
	release_all
	ends_as $guest '.outcome == "cancelled" and (.detail | test("snapshots or checkpoints have changed"))'
	remove_guest "$SOURCE" $guest
}

# fail_unwatched NAME: its migration fails while the source's agent is dead, so its snapshots stay off.
fail_unwatched() {
	wait_until each_host sees_all_peers
	start_subject "$1"
	reach_leaving "$1"
	kill_agent "$SOURCE"
	virsh_on "$SOURCE" domjobabort "$1"
	release_all
	wait_until has_no_job "$SOURCE" "$1"
	prints '' virsh_on "$SOURCE" snapshot-list "$1" --name
}

new_one_joins_the_tree() {
	local guest=live-extended
	fail_unwatched $guest
	virsh_on "$SOURCE" snapshot-create-as $guest late
	start_agent "$SOURCE"
	ends_as $guest '.outcome == "cancelled" and (.detail | test("took a snapshot"))'
	carries_on "$SOURCE" $guest
	prints late virsh_on "$SOURCE" snapshot-current $guest --name
	prints b-branch virsh_on "$SOURCE" snapshot-parent $guest late
	virsh_on "$SOURCE" snapshot-delete $guest late
	remove_guest "$SOURCE" $guest
}

files_define_them_again() {
	local guest=live-forgotten
	fail_unwatched $guest
	on "$SOURCE" sh -ec "cd $STATE_DIRECTORY/snapshots/*; $(sed -n '/^for file in \*\.xml/,/^done/p' \
		"$TOP/docs/troubleshooting.md" | sed "s/ web / $guest /")"
	history_of "$SOURCE" $guest | diff "$SCRATCH/$guest.history" -
	start_agent "$SOURCE"
	ends_as $guest '.outcome == "failed"'
	remove_guest "$SOURCE" $guest
}

records_of() { echo "$LAB/$1/var/lib/libvirt/qemu/snapshot/$2"; }

# So many take long enough to be struck halfway. Only their records are made, each a child of the last.
plant_chain() {
	local xml number parent='' commands=''
	xml=$(virsh_on "$SOURCE" dumpxml --inactive "$1")
	for ((number = 1; number <= CHAIN_LENGTH; number++)); do
		echo "<domainsnapshot><name>$number</name><state>shutoff</state><creationTime>$number</creationTime>
			$parent$xml</domainsnapshot>" >"$SCRATCH/$number.xml"
		parent="<parent><name>$number</name></parent>"
		commands+="snapshot-create $1 $SCRATCH/$number.xml --redefine --current;"
	done
	virsh_on "$SOURCE" "$commands" >/dev/null
}

# The usual pause between tries would miss the moment.
watch_for() { timeout "$PATIENCE" sh -c 'until test "$@"; do sleep 0.01; done' sh "$@"; }
tree_of() { virsh_on "$1" snapshot-list "$2" --parent && virsh_on "$1" snapshot-current "$2" --name; }

# outlast_a_crash HOST FAULT: it strikes the source as they are taken off, or the target as they are put back.
outlast_a_crash() {
	local guest=live-chain-$1-$2 before home
	wait_until each_host sees_all_peers
	new_guest "$guest" "$(disk_of "$guest")"
	plant_chain "$guest"
	boot "$guest"
	before=$(tree_of "$SOURCE" "$guest")

	begin_move "$guest" &
	if [[ $1 == "$SOURCE" ]]; then
		watch_for ! -e "$(records_of "$1" "$guest")/$CHAIN_LENGTH.xml"
	else
		watch_for -e "$(records_of "$1" "$guest")/1.xml"
	fi
	"strike_$2" "$1"
	find "$(records_of "$1" "$guest")" -type f | wc -l
	"mend_$2" "$1"

	wait_until each_host has_no_open_move
	home=$(hosts_of "$guest" --all)
	prints "$before" tree_of "$home" "$guest"
	wait_until each_host has_no_files
	carries_on "$home" "$guest"
	delete_guest "$home" "$guest"
}

# A file is in the way of libvirt's directory for the records.
refused_ones_are_kept() {
	local guest=live-refused
	wait_until each_host sees_all_peers
	start_subject $guest
	touch "$(records_of "$TARGET" $guest)"
	begin_move $guest
	wait_until grep -q 'could not define the snapshot z-root' "$LAB/$TARGET/larsd.log"
	works_on "$TARGET" $guest
	wait_until is_unsettled "$TARGET"
	larsctl "$TARGET" resolve "$(open_move_id "$TARGET")" keep
	ends_as $guest '.detail | test("could NOT all be defined again. They are kept on host-b")'
	prints 5 on "$TARGET" sh -c "ls $STATE_DIRECTORY/snapshots/* | wc -l"
	on "$TARGET" rm -r "$STATE_DIRECTORY/snapshots"
	delete_guest "$TARGET" $guest
}

transient() { TRANSIENT=1 "$@"; }

if lack=$(gluster_lacks); then
	skip "GlusterFS needs $lack"
	exit
fi
fault_lab_up 2
require "GlusterFS is mounted" gluster_up
for row in ${ROWS:-}; do
	require "$row" try_row "$row"
	cat "$LAB/result"
done
[[ -z ${ROWS:-} ]] || exit 0

require "the agents find each other" start_new_agents
for mechanism in live suspend restart; do
	check "$mechanism: a tree goes there and back, and checkpoints serve incremental backups" \
		goes_there_and_back $mechanism
done
check "a guest is reverted on the target, and its snapshot's password is in no file of larsd's" reverts_on_target
check "external snapshots travel if the target sees their files" external_ones_travel
check "a password or a copied disk keeps a guest, until the command in the refusal is run" refuses_with_a_command
check "a saved guest and a shut-off one take theirs along" dormant_ones_travel
check "one that is deleted after the offer stays deleted" deleted_one_stays_deleted
check "one that is taken during a move withdraws it, and joins the tree" new_one_joins_the_tree
check "the manual's commands define them from their files" files_define_them_again
for fault in agent libvirtd; do
	require "the source's $fault dies as they are taken off" outlast_a_crash "$SOURCE" $fault
	require "the target's $fault dies as they are put back" outlast_a_crash "$TARGET" $fault
done
check "those that the target's libvirt refuses are kept in files" refused_ones_are_kept
require "they are put back when the source's libvirtd dies" row_ends live/copied/source-libvirtd stayed
require "a transient guest that was saved gets them back" transient row_ends suspend/starting/target-qemu stayed
