#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A guest arrives whole by each mechanism. Most go there and back, so that the agent that isn't root is both a
# target and a source.
# Takes about 55 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"

readonly NOTE="<o:note xmlns:o='urn:example:note'>R&amp;D's café</o:note>"
readonly TPM="<tpm model='tpm-tis'><backend type='emulator' version='2.0'/></tpm>"
readonly FLASH_BYTES=131072 SEALED=7f3b9c52-6e1a-4d08-b2c4-95a8d0e7f613

definition() { virsh_on "$1" dumpxml --inactive --security-info "$2"; }
age_of() { NAME=$2 query "$1" '.[] | select(.name == env.NAME and .age_known) | .age_usec' vms; }
is_transient() { virsh_on "$1" list --transient --name | grep -xF -- "$2"; }

# moves_with_age FROM NAME MECHANISM: moves it, and compares the birth times that the hosts' answers imply.
moves_with_age() {
	local to before after
	to=$(other_host "$1")
	before=$(age_of "$1" "$2")
	before=$((${EPOCHREALTIME/./} - before))
	moves "$@"
	after=$((${EPOCHREALTIME/./} - $(age_of "$to" "$2")))
	# The slack is for the offer's way to the target. A start and a move take longer than that.
	((after < before + 500000))
}

restarts_of() { if [[ $1 == restart ]]; then echo "$2"; else echo 0; fi; }

# Its definition differs from the running guest, as after an edit that waits for the next start.
persistent_guest_arrives_whole() {
	local mechanism=$1 name="$1 \"d'été\" & co" defined from=host-a count=0 to
	persistent_guest host-a "$name" rate=1000 \
		elements="<title>Payroll</title>$(settings "Mechanisms='$mechanism' Group='pay'" "$NOTE")"
	virsh_on host-a autostart "$name"
	virsh_on host-a desc "$name" --config --title 'Payroll, edited'
	defined=$(definition host-a "$name")

	for to in host-b host-a; do
		moves_with_age "$from" "$name" "$mechanism"
		count=$((count + 1))
		diff <(echo "$defined") <(definition "$to" "$name")
		has_autostart "$to" "$name"
		prints '' on "$from" find /etc/libvirt/qemu -name '*.xml'
		has_xml "$to" "$name" "R&amp;D's café"
		not has_xml "$to" "$name" ' move='
		reports "$to" '.[0].group == "pay"' vms
		carries_on "$to" "$name" "$(restarts_of "$mechanism" "$count")"
		from=$to
	done
	remove host-a "$name"
}

transient_guest_arrives_whole() {
	local name=transient-$1
	guest host-b "$name" rate=1000 elements="$(settings "Mechanisms='$1'" "$NOTE")"
	moves_with_age host-b "$name" "$1"
	is_transient host-a "$name"
	has_xml host-a "$name" "R&amp;D's café"
	carries_on host-a "$name" "$(restarts_of "$1" 1)"
	remove host-a "$name"
}

qemu_major() { virsh_on "$1" version | sed -En 's/^Running hypervisor: QEMU ([0-9]+).*/\1/p'; }

# A migration leaves the disks of a paused guest inactive, and QEMU before 10 dies if it is to give them up again.
paused_guest_stays_paused() {
	local mechanism
	persistent_guest host-a dozing elements="$(settings "Mechanisms='restart suspend live'")"
	virsh_on host-a suspend dozing
	moves host-a dozing live
	prints paused virsh_on host-b domstate dozing
	prints 0 count_beats host-b dozing

	if (($(qemu_major host-b) < 10)); then
		for mechanism in live suspend; do
			allow host-b dozing "$mechanism"
			says 1 'resume it for a moment' larsctl host-b move dozing host-a
		done
		virsh_on host-b resume dozing
		virsh_on host-b suspend dozing
	fi
	allow host-b dozing suspend
	moves host-b dozing suspend
	prints paused virsh_on host-a domstate dozing
	allow host-a dozing live
	moves host-a dozing live
	prints paused virsh_on host-b domstate dozing
	not has_autostart host-b dozing
	virsh_on host-b resume dozing
	carries_on host-b dozing
	remove host-b dozing
}

restart_needs_room_for_the_definition() {
	persistent_guest host-a grown elements="$(settings "Mechanisms='restart'")"
	virsh_on host-a setvcpus grown 6 --config --maximum
	virsh_on host-a setvcpus grown 6 --config
	reconfigure host-b '[Host]' VCPUs=2
	says 1 'room for 2 vCPUs' larsctl host-a move grown host-b
	carries_on host-a grown
	reconfigure host-b
	remove host-a grown
}

password_travels_or_guest_stays() {
	persistent_guest host-a locked devices="<graphics type='vnc' passwd='sesame42'><listen type='none'/></graphics>"
	moves host-a locked live
	has_xml host-b locked sesame42 --inactive --security-info
	allow host-b locked suspend
	moves host-b locked suspend
	has_xml host-a locked sesame42 --inactive --security-info
	has_xml host-a locked sesame42 --security-info
	allow host-a locked restart
	is_refused host-a locked secret 'password'
	not grep -ra sesame42 "$LAB"/host-?/{larsd.log,var/lib/larsd}
	remove host-a locked
}

# The guest can't boot from UEFI, so SeaBIOS stands in the firmware's flash. The variables are the second chip.
flash_guest() {
	head -c "$FLASH_BYTES" /dev/zero >"$LAB/shared/template.fd"
	lab xml "$2" memory=16 span=4 "${@:4}" | sed "s|</os>|<loader readonly='yes' type='pflash'>\
/usr/share/seabios/bios-256k.bin</loader><nvram template='$LAB/shared/template.fd'>$3</nvram>&|" |
		virsh_on "$1" define /dev/stdin
	virsh_on "$1" start "$2"
	beats_on "$1" "$2"
	comes_to_know "$1" "$2"
}

hide_swtpm_logs() { on "$1" mount --mkdir -t tmpfs tmpfs /var/log/swtpm; }

# With new secrets, as libvirt would make it but for the certificates.
make_tpm() {
	mkdir -p "$(dirname "$(tpm_state "$1")")"
	swtpm_setup --tpm2 --tpmstate "$(dirname "$(tpm_state "$1")")"
}

tpm_state() { echo "$LAB/$1/var/lib/libvirt/swtpm/$SEALED/tpm2/tpm2-00.permall"; }

has_its_state() {
	wait_until cmp "$SCRATCH/variables" "$LAB/$1$LOCAL/variables.fd"
	cmp "$SCRATCH/tpm" "$(tpm_state "$1")"
}

uefi_and_tpm_state_arrive_or_guest_stays() {
	head -c "$FLASH_BYTES" /dev/urandom | tee "$SCRATCH/variables" >"$LAB/host-a$LOCAL/variables.fd"
	each_host hide_swtpm_logs
	make_tpm host-a
	flash_guest host-a sealed "$LOCAL/variables.fd" devices="$TPM" elements="<uuid>$SEALED</uuid>"
	cp "$(tpm_state host-a)" "$SCRATCH/tpm"

	moves host-a sealed live
	has_its_state host-b
	rm -rf "$LAB/host-a$LOCAL/variables.fd" "$LAB"/host-a/var/lib/libvirt/swtpm/*
	allow host-b sealed suspend
	moves host-b sealed suspend
	has_its_state host-a
	allow host-a sealed restart
	is_refused host-a sealed state 'TPM'
	remove host-a sealed
}

restart_needs_shared_uefi_variables() {
	local restart
	restart=$(settings "Mechanisms='restart'")
	flash_guest host-a own-flash "$LOCAL/own.fd" elements="$restart"
	is_refused host-a own-flash state "$LOCAL/own.fd"
	remove host-a own-flash

	head -c "$FLASH_BYTES" /dev/urandom | tee "$SCRATCH/variables" >"$LAB/shared/variables.fd"
	flash_guest host-a shared-flash "$LAB/shared/variables.fd" elements="$restart"
	moves host-a shared-flash restart
	carries_on host-b shared-flash 1
	cmp "$SCRATCH/variables" "$LAB/shared/variables.fd"
	remove host-b shared-flash
}

deaf_guest_is_never_forced() {
	persistent_guest host-a deaf deaf=1 elements="$(settings "Mechanisms='restart' ShutdownTimeout='1s'")"
	virsh_on host-a autostart deaf
	stays host-a deaf failed failed 'ShutdownTimeout='
	has_autostart host-a deaf
	remove host-a deaf
}

now_usec() { echo "${EPOCHREALTIME/[.,]/}"; }

# The guest beats at most ten times a second while it lingers, and can't run while the target's gate holds it.
downtime_leaves_out_the_shutdown() {
	local began beats held mover
	persistent_guest host-a slow linger=3 elements="$(settings "Mechanisms='restart'")"
	touch "$LAB/slow.hold"
	began=$(now_usec)
	beats=$(count_beats host-a slow)
	on host-a timeout "$PATIENCE" "$BUILD/larsctl" move slow host-b 2>"$SCRATCH/stages" &
	mover=$!

	wait_until test -e "$LAB/slow.starts"
	held=$(now_usec)
	wait_until grep -Fx 'slow to host-b: Starting it on host-b' "$SCRATCH/stages"
	reports host-a '.[0] | .stage == "loading" and .cancellable and .progress == -1' moves
	held=$(($(now_usec) - held))
	rm "$LAB/slow.hold"
	wait "$mover"

	beats=$(($(count_beats host-a slow) - beats))
	reports host-a ".[0].downtime_usec | . >= $held and . <= $(($(now_usec) - began - beats * 90000))" moves
	carries_on host-b slow 1
	remove host-b slow
}

starts_on_target() { wc -l <"$LAB/$1.starts"; }

image_is_private_and_kept_until_guest_runs() {
	guest host-a saved rate=1000 elements="$(settings "Mechanisms='suspend'")"
	touch "$LAB/saved.hold"
	larsctl host-a move saved host-b --no-wait
	wait_until test -e "$LAB/saved.starts"
	prints "600 $EUID" stat -c '%a %u' "$IMAGES"/*
	ln "$IMAGES"/* "$LAB/shared/image"
	stat -c %n "$IMAGES"/* >"$SCRATCH/image-name"
	rm "$LAB/saved.hold"
	carries_on host-b saved
	wait_until prints '' ls -A "$IMAGES"
}

# As a backup of the directory might bring it back.
image_is_never_restored_twice() {
	mv "$LAB/shared/image" "$(<"$SCRATCH/image-name")"
	remove host-b saved
	each_host kill_agent
	start_both_agents
	holds_for 2 prints '' hosts_of saved --all
	prints 1 starts_on_target saved
	rm "$IMAGES"/*
}

guest_returns_if_target_cannot_start_it() {
	local name=vetoed-$1
	persistent_guest host-a "$name" rate=1000 elements="$(settings "Mechanisms='$1'")"
	virsh_on host-a autostart "$name"
	touch "$LAB/$name.veto"
	RESTARTS=$(restarts_of "$1" 1) stays host-a "$name" failed failed 'Hook script execution failed'
	[[ $1 == live ]] || last_move '.downtime_usec > 0'
	has_autostart host-a "$name"
	not has_xml host-a "$name" ' leaving='
	not has_xml host-a "$name" ' move='
	remove host-a "$name"
}

moves_lab_up
for mechanism in live suspend restart; do
	check "$mechanism: definition, autostart, metadata, settings and age go there and back" \
		persistent_guest_arrives_whole $mechanism
	check "$mechanism: a transient guest stays transient" transient_guest_arrives_whole $mechanism
	check "$mechanism: a guest that the target can't start runs on at the source" \
		guest_returns_if_target_cannot_start_it $mechanism
done
check "a paused guest stays paused, and takes the cheapest mechanism" paused_guest_stays_paused
check "a restart needs room for the VM as it is defined" restart_needs_room_for_the_definition
check "a console's password arrives or the guest stays, and larsd keeps no copy" password_travels_or_guest_stays
if ((EUID == 0)); then
	check "UEFI and TPM state arrive, or that mechanism is refused" uefi_and_tpm_state_arrive_or_guest_stays
else
	skip "a TPM, since libvirt runs swtpm as a user that a user namespace lacks"
fi
check "a restart needs the UEFI variables on shared storage" restart_needs_shared_uefi_variables
check "a guest that ignores the power button is never forced" deaf_guest_is_never_forced
check "a restart shows its stage, and its downtime leaves out the shutdown" downtime_leaves_out_the_shutdown
check "a saved image is root's alone, and is kept until the guest runs" image_is_private_and_kept_until_guest_runs
check "a saved image is never restored twice" image_is_never_restored_twice
check "no image, pool or booking is left" nothing_is_left
