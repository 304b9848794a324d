#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What a target lacks, or a move would lose, keeps a guest where it is, and "larsctl why" names it. Where the
# lack can be mended, the same guest is then found able to move.
# Takes about 45 s.
# shellcheck source=tests/lab/refusals.sh
. "$(dirname "$0")/refusals.sh"

readonly SECRET=0c7e2f5a-8d31-4b6e-9a55-3f1d2c4b6a70

# put HOST PATH TEXT: a file of 1 MiB on that host's own disk.
put() {
	echo "$3" >"$LAB/$1$2"
	truncate -s 1M "$LAB/$1$2"
}

medium_must_have_same_contents() {
	put host-a "$LOCAL/setup.iso" 'release 1'
	guest host-a installer devices="$(cdrom "$LOCAL/setup.iso")"
	is_refused host-a installer storage "lacks the file $LOCAL/setup.iso"
	put host-b "$LOCAL/setup.iso" 'release 2'
	is_refused host-a installer storage 'nothing shows it to be the same'
	put host-b "$LOCAL/setup.iso" 'release 1'
	moves host-a installer live
	remove host-b installer
}

disk_of_same_name_is_not_same_disk() {
	each_host put "$LOCAL/root.raw" 'cloned from one image'
	guest host-a namesake devices="$(file_disk "$LOCAL/root.raw")"
	is_refused host-a namesake storage 'is on a local file system'
	allow host-a namesake suspend
	is_refused host-a namesake storage "$LOCAL/root.raw is on a local file system, and only a live migration"
	remove host-a namesake
}

# QEMU's lock on the image would fail a second opener.
shared_disk_is_handed_over() {
	qemu-img create -q -f qcow2 "$LAB/shared/data.qcow2" 4M
	guest host-a sharer devices="$(file_disk "$LAB/shared/data.qcow2" qcow2)" \
		elements="$(settings "Mechanisms='live suspend'")"
	moves host-a sharer suspend
	carries_on host-b sharer
	remove host-b sharer
}

save_directory_must_be_same_and_private() {
	guest host-a sleeper elements="$(settings "Mechanisms='suspend'")"
	on host-b mount -t tmpfs -o mode=700 tmpfs "$IMAGES"
	is_refused host-a sleeper storage "the save directory $IMAGES, but nothing shows"
	on host-b umount "$IMAGES"
	chmod 1777 "$IMAGES"
	is_refused host-a sleeper storage 'any user can write'
	chmod 700 "$IMAGES"
	remove host-a sleeper
}

disk_server_must_be_same() {
	truncate -s 4M "$LAB/shared/served.raw"
	on switch qemu-nbd --fork --persistent --shared=0 -f raw -p 10809 "$LAB/shared/served.raw"
	on host-a sh -c 'echo 10.77.0.254 filer >>/etc/hosts'
	on host-b sh -c 'echo 10.77.0.2 filer >>/etc/hosts'
	on host-b qemu-nbd --fork --persistent --read-only -f raw -p 10809 null-co://
	guest host-a client devices="<disk type='network'><target dev='vda'/>
		<source protocol='nbd'><host name='filer' port='10809'/></source></disk>"
	is_refused host-a client storage 'filer:10809, but nothing shows'
	on host-b sed -i 's/.* filer/10.77.0.254 filer/' /etc/hosts
	moves host-a client live
	remove host-b client
}

add_bridge() { on "$1" ip link add "$2" type bridge; }
raise_link() { on "$1" ip link set "$2" up; }

add_uplink() {
	on "$1" sh -ec "ip link add wire type veth peer name far; ip link set far up; ip link set wire master $2 up"
}

bridge_must_be_up_with_uplink() {
	add_bridge host-a lan0
	raise_link host-a lan0
	add_uplink host-a lan0
	guest host-a bridged devices="<interface type='bridge'><source bridge='lan0'/><rom enabled='no'/></interface>"
	is_refused host-a bridged network 'lacks the bridge lan0'
	add_bridge host-b lan0
	is_refused host-a bridged network 'the bridge lan0 is down; bring it up there (ip link set lan0 up)'
	raise_link host-b lan0
	is_refused host-a bridged network 'no uplink'
	add_uplink host-b lan0
	moves host-a bridged live
	remove host-b bridged
}

start_own_network() {
	virsh_on "$1" net-create /dev/stdin <<<"<network><name>default</name><bridge name='virbr9' stp='off'/></network>"
}

network_of_same_name_must_be_declared() {
	each_host start_own_network
	guest host-a confined devices="<interface type='network'><source network='default'/><rom enabled='no'/></interface>"
	is_refused host-a confined network 'SharedNetworks='
	dry_run_refuses confined 'larsctl set confined DrainFallback=save'
	follow_advice
	each_host reconfigure 'SharedNetworks=def*'
	moves host-a confined live
	virsh_on host-a net-destroy default
	is_refused host-b confined network 'lacks the network default'
	remove host-b confined
}

add_secret() {
	virsh_on "$1" secret-define /dev/stdin <<<"<secret ephemeral='yes' private='yes'><uuid>$SECRET</uuid></secret>"
	virsh_on "$1" secret-set-value "$SECRET" --file /dev/stdin --plain <<<'open sesame'
}

secret_must_be_there() {
	add_secret host-a
	make_encrypted_image "$LAB/shared/vault.luks" $'open sesame\n'
	guest host-a vault elements="$(settings "Mechanisms='suspend'")" devices="<disk type='file'><target dev='vda'/>
		<source file='$LAB/shared/vault.luks'><encryption format='luks'>
		<secret type='passphrase' uuid='$SECRET'/></encryption></source></disk>"
	is_refused host-a vault secret "lacks the secret $SECRET"
	add_secret host-b
	could_move host-a vault
	remove host-a vault
}

namesake_is_left_alone() {
	local uuid
	lab xml twin | virsh_on host-b define /dev/stdin
	uuid=$(virsh_on host-b domuuid twin)
	guest host-a twin elements="$(settings "Mechanisms='suspend'")"
	not larsctl host-a move twin host-b
	reports host-a '.targets[0].refusal == "duplicate"' why twin
	prints "$uuid" virsh_on host-b domuuid twin
	virsh_on host-b undefine twin
	remove host-a twin
}

history_and_jobs_keep_guest() {
	qemu-img create -q -f qcow2 "$LAB/shared/kept.qcow2" 4M
	persistent_guest host-a kept devices="$(file_disk "$LAB/shared/kept.qcow2" qcow2)" \
		elements="$(settings "Mechanisms='suspend restart'")"

	virsh_on host-a backup-begin kept /dev/stdin <<<"<domainbackup mode='pull'>
		<server transport='unix' socket='/var/lib/libvirt/qemu/backup.sock'/></domainbackup>"
	is_refused host-a kept busy 'a backup'
	dry_run_refuses kept 'virsh domjobabort kept'
	follow_advice

	virsh_on host-a blockcopy kept vda "$LAB/shared/mirror.qcow2" --transient-job
	is_refused host-a kept busy 'a block job on vda'
	dry_run_refuses kept 'virsh blockjob kept vda --abort'
	follow_advice

	could_move host-a kept
	allow host-a kept none
	is_refused host-a kept settings 'Mechanisms=none'
	remove host-a kept
}

device_keeps_guest() {
	guest host-a tied devices="<shmem name='ring'><model type='ivshmem-plain'/><size unit='M'>1</size></shmem>"
	is_refused host-a tied device 'the shared memory ring'
	remove host-a tied
}

# edit_definition HOST NAME SCRIPT: changes what the guest needs at its next start.
edit_definition() { virsh_on "$1" dumpxml --inactive "$2" | sed "$3" | virsh_on "$1" define /dev/stdin; }

# No host has these, so the guest can't run with them.
next_start_must_be_possible() {
	persistent_guest host-a tuned elements="$(settings "Mechanisms='suspend'")"
	edit_definition host-a tuned "s|<vcpu |<vcpu cpuset='0,8000' |"
	is_refused host-a tuned memory 'no number 8000'
	edit_definition host-a tuned "s|cpuset='0,8000'||
		s|<os>|<memoryBacking><hugepages><page size='16' unit='M'/></hugepages></memoryBacking>&|"
	is_refused host-a tuned memory 'huge pages of 16M'
	edit_definition host-a tuned "/<memoryBacking/,/<.memoryBacking/d
		s|</devices>|<interface type='ethernet'><filterref filter='no-spoofing'/></interface>&|"
	is_refused host-a tuned network 'the link ethernet'
	each_host reconfigure SharedNetworks=ethernet
	is_refused host-a tuned network 'the network filter no-spoofing'
	remove host-a tuned
}

# The same path leads to QEMU on host-a, and on host-b to nothing and then to a QEMU that hides a CPU feature.
target_must_emulate_same_machine() {
	local emulator=/var/lib/libvirt/qemu-local
	ln -s "$(type -P qemu-system-x86_64)" "$LAB/host-a$emulator"
	guest host-a picky devices="<emulator>$emulator</emulator>" \
		elements="<cpu mode='custom'><model>qemu64</model><feature policy='require' name='popcnt'/></cpu>
		$(settings "Mechanisms='suspend'")"
	is_refused host-a picky machine "the emulator $emulator"
	install /dev/stdin "$LAB/host-b$emulator" <<-END
		#!/bin/sh
		exec $(type -P qemu-system-x86_64) -global max-x86_64-cpu.popcnt=off "\$@"
	END
	is_refused host-a picky cpu popcnt
	remove host-a picky
}

moves_lab_up
check "a medium must be on the target, with the same contents" medium_must_have_same_contents
check "a disk of the same name is not the same disk" disk_of_same_name_is_not_same_disk
check "a disk that both hosts see is handed over" shared_disk_is_handed_over
check "the save directory must be the same one, and closed to other users" save_directory_must_be_same_and_private
check "a disk server's name must lead to the same server" disk_server_must_be_same
check "a bridge must be there, up, and have an uplink" bridge_must_be_up_with_uplink
check "a network of the same name must be declared the same" network_of_same_name_must_be_declared
check "a disk's secret must be on the target" secret_must_be_there
check "another guest of the same name is left alone" namesake_is_left_alone
check "a backup, a block job or the operator keeps a guest" history_and_jobs_keep_guest
check "a device that is tied to the host keeps a guest" device_keeps_guest
check "the pinning, huge pages and filters of its next start count" next_start_must_be_possible
check "the target needs the emulator and each CPU feature" target_must_emulate_same_machine
check "no image, pool or booking is left" nothing_is_left
