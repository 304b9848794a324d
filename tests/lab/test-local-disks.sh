#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# CopyDisks=yes: what travels, and how large it arrives.
# Takes about 120 s.
# shellcheck source=tests/lab/local-disks.sh
. "$(dirname "$0")/local-disks.sh"

only_the_overlay_travels() {
	new_base host-a base.qcow2
	cp "$(on_disk host-a base.qcow2)" "$(on_disk host-b base.qcow2)"
	new_overlay host-a web.qcow2 base.qcow2 2T
	local_guest web web.qcow2
	reports host-a ".predicted_bytes < 100 * $MIB" move web host-b --dry-run
	not test -e "$(on_disk host-b web.qcow2)"

	for from in host-a host-b host-a; do
		travels "$from" web
		((sent < 12 * MIB))
		prints "$LOCAL/base.qcow2" base_of "$(other_host "$from")" web.qcow2
	done
	(($(allocated host-b web.qcow2) < 8 * MIB))
	has_its_data host-b web.qcow2
	prints 600 stat -c %a "$(on_disk host-b web.qcow2)"

	virsh_on host-b shutdown web
	wait_until prints 'shut off' virsh_on host-b domstate web
	virsh_on host-b start web
	carries_on host-b web 1
	clear host-b web web.qcow2
}

base_is_proved_by_content() {
	new_overlay host-a twin.qcow2 base.qcow2
	local_guest twin twin.qcow2
	cp -p "$(on_disk host-b base.qcow2)" "$SCRATCH/good"
	printf x | dd of="$(on_disk host-b base.qcow2)" bs=1 seek=$((9 * MIB)) conv=notrunc
	touch -r "$SCRATCH/good" "$(on_disk host-b base.qcow2)"
	is_refused host-a twin storage 'nothing shows it to be the same'
	cp "$SCRATCH/good" "$(on_disk host-b base.qcow2)"
	could_move host-a twin

	# Only the remembered digest can make the base differ now.
	stop_agent host-b
	# shellcheck disable=SC2016 # the host's shell reads it
	on host-b sh -c 'sed -i "\$s/.*/forged/" /var/lib/larsd/digests/*'
	start_agent host-b
	wait_until each_host sees_all_peers
	wait_until says 1 'nothing shows it to be the same' could_move host-a twin
	on host-b rm "$LOCAL/base.qcow2"
}

missing_files_are_fetched() {
	new_image host-a middle.qcow2 1G -b "$LOCAL/base.qcow2" -F qcow2
	new_overlay host-a seeded.qcow2 middle.qcow2
	head -c 366K /dev/urandom >"$(on_disk host-a 'seed & co.iso')"
	truncate -s 300M "$(on_disk host-a 'seed & co.iso')"
	local_guest seeded seeded.qcow2 devices="$(cdrom "$LOCAL/seed &amp; co.iso")"
	reports host-a ".predicted_bytes > 24 * $MIB" move seeded host-b --dry-run

	local before
	before=$(received host-b)
	larsctl host-a move twin host-b --no-wait
	moves host-a seeded live
	carries_on host-b twin
	carries_on host-b seeded
	(($(received host-b) - before < 48 * MIB)) # the base came once
	for file in base.qcow2 middle.qcow2 'seed & co.iso'; do cmp "$(on_disk host-a "$file")" "$(on_disk host-b "$file")"; done
	(($(allocated host-b 'seed & co.iso') < MIB))
	prints "$LOCAL/middle.qcow2" base_of host-b seeded.qcow2
	travels host-b seeded
	clear host-b twin twin.qcow2
	remove host-a seeded
	on host-a rm "$LOCAL/seeded.qcow2"
	on host-b rm "$LOCAL/seeded.qcow2"
	each_host on test -e "$LOCAL/base.qcow2"
}

# host-b still has the copies that it fetched, and the files of that name are new.
fetched_files_make_way() {
	reports host-b 'map([.kind, .state]) == [["medium", "unused"]]' leftovers
	new_image host-a middle.qcow2 2G -b "$LOCAL/base.qcow2" -F qcow2
	new_overlay host-a again.qcow2 middle.qcow2
	head -c 366K /dev/urandom >"$(on_disk host-a 'seed & co.iso')"
	local_guest again again.qcow2 devices="$(cdrom "$LOCAL/seed &amp; co.iso")"
	moves host-a again live
	for file in middle.qcow2 'seed & co.iso'; do cmp "$(on_disk host-a "$file")" "$(on_disk host-b "$file")"; done
	has_no_leftover host-b

	# Its leftover on host-a now has the name of its base.
	virsh_on host-b snapshot-create-as again top --disk-only --no-metadata
	moves host-b again live
	carries_on host-a again
	clear host-a again again.top
	not test -e "$(on_disk host-b 'seed & co.iso')"
	on host-b test -e "$LOCAL/middle.qcow2"
	on host-a test -e "$LOCAL/seed & co.iso"
}

is_fetching() { (($(allocated host-b base.qcow2) > MIB)); }

interrupted_fetch_leaves_nothing() {
	on host-b rm "$LOCAL/base.qcow2"
	new_overlay host-a slow.qcow2 base.qcow2
	local_guest slow slow.qcow2
	copying MaxBandwidth=200K
	larsctl host-a move slow host-b --no-wait
	wait_until is_fetching
	reports host-a '.moves[0] | .stage == "preparing" and (.summary | contains("to fetch"))' status
	kill_agent host-b
	kill_agent host-a
	each_host start_agent
	wait_until each_host reports '.moves == []' status
	wait_until not test -e "$(on_disk host-b base.qcow2)"
	copying
	wait_until each_host sees_all_peers
	travels host-a slow
	clear host-b slow slow.qcow2
}

# thin_stays_thin DISK SIZE [OPTION...]
thin_stays_thin() {
	local name=${1%.*}
	new_image host-a "$@"
	local_guest "$name" "$1"
	for from in host-a host-b; do
		travels "$from" "$name"
		(($(allocated "$(other_host "$from")" "$1") < 8 * MIB))
	done
	((sent < 12 * MIB))
	has_its_data host-a "$1"
	clear host-a "$name" "$1"
}

# Its 40 MiB take less than 1 MiB in the file.
space_is_judged_by_contents() {
	each_host on mkdir "$LOCAL/small"
	on host-b mount -t tmpfs -o size=30m tmpfs "$LOCAL/small"
	qemu-img create -q "$SCRATCH/plain" 41M
	qemu-io -f raw -c 'write -q -P 1 1M 40M' "$SCRATCH/plain"
	qemu-img convert -c -O qcow2 "$SCRATCH/plain" "$(on_disk host-a small/packed.qcow2)"
	local_guest packed small/packed.qcow2
	is_refused host-a packed storage 'free for'
	on host-b mount -o remount,size=50m "$LOCAL/small"
	travels host-a packed
	clear host-b packed small/packed.qcow2
}

overlay_in_a_pool_travels() {
	local disk="<disk type='volume'><driver type='qcow2'/><source pool='default' volume='pooled.qcow2'/><target dev='vda'/></disk>"
	new_overlay host-a pooled.qcow2 base.qcow2
	each_host virsh_on pool-create-as default dir --target "$LOCAL"
	persistent_guest host-a pooled disk="$disk"
	for from in host-a host-b host-a; do
		travels "$from" pooled
		((sent < 12 * MIB))
	done
	has_xml host-b pooled "volume='pooled.qcow2'" --inactive
	virsh_on host-b shutdown pooled
	wait_until prints 'shut off' virsh_on host-b domstate pooled
	virsh_on host-b start pooled
	carries_on host-b pooled 1
	virsh_on host-b suspend pooled
	wait_until reports host-b '.[0].paused' vms
	larsctl host-b drain --dry-run
	clear host-b pooled pooled.qcow2
	each_host virsh_on pool-destroy default
}

hidden_snapshot_is_not_lost() {
	on host-a mkdir "$LOCAL/real"
	new_image host-a real/linked.qcow2 8M
	on host-a ln -s real/linked.qcow2 "$LOCAL/linked.qcow2"
	on host-a qemu-img snapshot -c golden "$LOCAL/linked.qcow2"
	local_guest linked linked.qcow2
	is_refused host-a linked storage 'internal snapshots'
	virsh_on host-a shutdown linked
	wait_until prints 'shut off' virsh_on host-a domstate linked
	on host-a qemu-img snapshot -d golden "$LOCAL/linked.qcow2"
}

template_stays_with_its_clones() {
	new_overlay host-a clone.qcow2 linked.qcow2
	wait_until says 1 "is the base of $LOCAL/clone.qcow2" larsctl host-a drain --dormant --dry-run
	on host-a rm "$LOCAL/clone.qcow2"
}

symbolic_link_comes_back() {
	virsh_on host-a start linked
	comes_to_know host-a linked
	moves host-a linked live
	moves host-b linked live
	carries_on host-a linked 1
	on host-a test -L "$LOCAL/linked.qcow2"
	has_its_data host-a real/linked.qcow2
	clear host-a linked linked.qcow2
}

restart_says_what_would_do() {
	new_image host-a cold-base.qcow2 8M
	new_image host-a cold.qcow2 8M -b cold-base.qcow2 -F qcow2
	local_guest cold cold.qcow2 elements="$(settings "Mechanisms='restart'")"
	is_refused host-a cold storage 'add live to Mechanisms='
	virsh_on host-a shutdown cold
	wait_until prints 'shut off' virsh_on host-a domstate cold
	new_image host-b cold-base.qcow2 9M
	says 1 cold-base.qcow2 larsctl host-a drain --dormant --dry-run
	on host-b rm "$LOCAL/cold-base.qcow2"
	larsctl host-a drain --dormant --dry-run
	larsctl host-a drain --dormant
	larsctl host-a undrain
	wait_until prints 'shut off' virsh_on host-b domstate cold
	virsh_on host-b start cold
	carries_on host-b cold 1
	clear host-b cold cold.qcow2
}

moves_lab_up
require "the hosts copy disks" copying
check "only an overlay travels, there and back, and it boots afterwards" only_the_overlay_travels
check "a base is proved by its contents, which are remembered" base_is_proved_by_content
check "missing bases and a seed ISO are fetched, once" missing_files_are_fetched
check "what larsd has fetched or left makes way for new files" fetched_files_make_way
check "a fetch that is interrupted leaves no part of a base" interrupted_fetch_leaves_nothing
check "an overlay that is a pool's volume travels alone too" overlay_in_a_pool_travels
check "a sparse raw disk stays thin" thin_stays_thin sparse.raw 2G
check "a qcow2 disk stays thin" thin_stays_thin thin.qcow2 20G
check "a disk with preallocated metadata, as virt-install makes, stays thin" thin_stays_thin fresh.qcow2 64M -o preallocation=metadata
check "a compressed disk is sized by what it holds" space_is_judged_by_contents
check "a snapshot that libvirt has no record of keeps the VM" hidden_snapshot_is_not_lost
check "a template stays with its clones" template_stays_with_its_clones
check "a disk that is a symbolic link comes back as one" symbolic_link_comes_back
check "a shut-off VM takes its disk along, and a restart says what would" restart_says_what_would_do
check "no image, pool or booking is left" nothing_is_left
