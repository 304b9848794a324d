#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# An agent among its peers: certificates, its log, its copy of their definitions, and a store that fails.
# Takes about 25 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly STATE=/var/lib/larsd
readonly KEYS=/etc/pki/libvirt/private
readonly CONSOLE="<graphics type='vnc' passwd='sesame'><listen type='none'/></graphics>"
readonly MOVED=6c057823a1744bf9b9d729127332fd77

lacks() { prints "$2" query "$1" '[.lacks[].kind] | join(" ")' status; }
holds() { prints "$1" query host-b '[.[].name] | sort | join(" ")' held host-a; }

# says TEXT COMMAND...: the command fails, with that in its output.
says() {
	local output
	output=$(not "${@:2}" 2>&1) && grep -F -- "$1" <<<"$output"
}

# journald needs cgroups, which the lab lacks. This takes its place, and keeps the entries as they are sent.
start_journal() {
	on "$1" mkdir -p /run/systemd/journal
	on "$1" setsid --fork systemd-socket-activate --datagram --listen=/run/systemd/journal/socket \
		sh -c 'exec cat <&3' >"$SCRATCH/journal"
	wait_until on "$1" test -S /run/systemd/journal/socket
	on "$1" chmod 666 /run/systemd/journal/socket
}

# host-a's agent is told that its standard error is the journal, and libvirt's keys are missing.
starts_without_keys() {
	each_host configure
	start_journal host-a
	on host-a mv "$KEYS" /run/keys
	touch "$LAB/host-a/larsd.log"
	start_agent host-a env JOURNAL_STREAM="$(stat --format=%d:%i "$LAB/host-a/larsd.log")"
	start_agent host-b
	wait_until reports host-a "any(.lacks[]; .kind == \"certificates\" and (.message | contains(\"$KEYS\")))" status
}

takes_credentials() {
	on host-a sh -c 'cp /run/keys/* /run/credentials/larsd.service'
	larsctl host-a reload
	wait_until each_host sees_all_peers

	on host-a install -d -o "$AGENT_USER" /run/larsd/credentials
	on host-a sh -c 'echo nonsense >/run/larsd/credentials/serverkey.pem'
	says "The old certificates and port stay in use" larsctl host-a reload
	sees_all_peers host-a

	on host-a mv /run/keys "$KEYS"
	[[ $AGENT_USER == root ]] || on host-a env RUNTIME_DIRECTORY=/run/larsd "$TOP/packaging/refresh-credentials"
	larsctl host-a reload
	wait_until lacks host-a ''
}

keeps_old_configuration() {
	configure host-b '[Agent]' Mode=act '[Peers]' Hosts= '[Policy]' MigrationCost=15
	says "larsd.conf:6: MigrationCost=15 has no unit" larsctl host-b reload
	reports host-b '.mode == "advise" and .peers[0].up' status
	configure host-b
}

# A veth link says that it carries 10 Gbit/s. host-b has no route to the second network at first.
measures_migration_network() {
	wait_until reports host-b '.peers[0].link_bytes_per_sec == 1250000000' status
	configure host-a '[Migration]' Network=10.78.0.0/24
	larsctl host-a reload
	lacks host-a network
	on host-a ip address add 10.78.0.1/24 dev br0
	larsctl host-a reload
	lacks host-a ''
	wait_until reports host-b '.peers[0] | .migration_address == "10.78.0.1" and .link_bytes_per_sec == 0' status
	on host-b ip address add 10.78.0.2/24 dev br0
	configure host-a
	larsctl host-a reload
	wait_until reports host-b '.peers[0].link_bytes_per_sec == 1250000000' status
}

copies_definitions() {
	lab xml spare devices="$CONSOLE" | virsh_on host-a define /dev/stdin
	start_guest host-a web
	wait_until holds 'spare web'
	not grep -ra sesame "$LAB/host-b$STATE"
}

logs_a_move() {
	local id uuid
	uuid=$(virsh_on host-a domuuid web)
	larsctl host-a move web host-b
	id=$(query host-a '.[0].id' moves)
	wait_until prints "MESSAGE_ID=$MOVED
PRIORITY=5
SYSLOG_IDENTIFIER=larsd
LARSD_VM=web
LARSD_VM_UUID=$uuid
LARSD_PEER=host-b
LARSD_MOVE=$id" grep -a -A 6 "$MOVED" "$SCRATCH/journal"
	wait_until holds spare
}

redefines_from_the_copy() {
	kill_agent host-a
	stop_agent host-b
	start_agent host-b
	larsctl host-b held host-a spare | virsh_on host-b define /dev/stdin
	start_agent host-a
	wait_until each_host sees_all_peers
}

moves_nothing_without_its_database() {
	stop_agent host-b
	on host-b truncate --size=6000 "$STATE/larsd.db"
	cp "$LAB/host-b$STATE/larsd.db" "$SCRATCH/damaged"
	start_agent host-b
	wait_until each_host sees_all_peers
	wait_until reports host-b 'any(.name == "web")' vms
	lacks host-b store
	says "larsd.db is damaged" larsctl host-b move web host-a
	stop_agent host-b
	cmp "$LAB/host-b$STATE/larsd.db" "$SCRATCH/damaged"
}

recovers_from_a_full_disk() {
	on host-b mount -t tmpfs -o size=4m tmpfs "$STATE"
	on host-b fallocate --length 4m "$STATE/filler"
	start_agent host-b
	wait_until each_host sees_all_peers
	wait_until reports host-b 'any(.lacks[]; .message | contains("is full"))' status
	wait_until reports host-b 'any(.name == "web")' vms
	says "is full" larsctl host-b move web host-a
	on host-b rm "$STATE/filler"
	wait_until lacks host-b ''
	reports host-b 'any(.name == "web")' export
	carries_on host-b web
}

refuses_the_revoked() {
	printf '%s\n' 'crl_next_update = 1' 'crl_number = 1' >"$SCRATCH/template"
	certtool --generate-crl --load-ca-privkey "$LAB/ca/key.pem" --load-ca-certificate "$LAB/ca/cert.pem" \
		--load-certificate "$LAB/host-b/etc/pki/host-cert.pem" --template "$SCRATCH/template" \
		--outfile "$LAB/host-a/etc/pki/CA/cacrl.pem"
	signal_agent host-a HUP
	wait_until reports host-a '.peers[0] | (.up | not) and (.error | contains("revoked"))' status
}

lab_up 2
require "without its keys an agent runs, and says so" starts_without_keys
require "a reload takes keys from systemd's credentials, and keeps them if the next are bad" takes_credentials
check "a failed reload changes nothing" keeps_old_configuration
check "the link that is measured is the migration network's" measures_migration_network
require "a peer keeps a copy of each definition, without its password" copies_definitions
require "a move is in the journal, with its id and fields" logs_a_move
check "what a dead host held can be defined again" redefines_from_the_copy
check "with a damaged database it watches on, moves nothing and leaves the file" moves_nothing_without_its_database
check "on a full disk it moves nothing, and recovers once there is room" recovers_from_a_full_disk
check "a reload drops a peer whose certificate is revoked" refuses_the_revoked
