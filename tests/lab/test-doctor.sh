#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# larsctl doctor: each fault is made, named, and mended.
# Takes about 60 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

# finds HOST CHECK RESULT PATTERN: leaves the report in $SCRATCH/report.
finds() {
	local status=0
	larsctl "$1" doctor --json >"$SCRATCH/report" || status=$?
	report_has "${@:2}" && { [[ $3 != failure ]] || ((status == 1)); }
}

report_has() {
	jq --exit-status --arg check "$1" --arg result "$2" --arg pattern "$3" \
		'any(.findings[]; .check == $check and .result == $result and (.message + .remedy | test($pattern)))' \
		"$SCRATCH/report" || { cat "$SCRATCH/report" && false; }
}

passes_a_good_fleet() {
	start_guest host-a web
	wait_until reports host-a 'any(.name == "web")' vms
	reports host-a '.moves | map([.vm, .peer, .possible, .tried]) == [["web", "host-b", true, true]]' doctor
	wait_until finds host-a hook ok ''
	for check in agent libvirt certificates uuid clock ports storage groups; do report_has "$check" ok ''; done
	runs_only_on host-a web
}

names_a_local_disk() {
	on host-a truncate -s 1M /var/lib/libvirt/local.raw
	start_guest host-a local \
		devices="<disk type='file'><source file='/var/lib/libvirt/local.raw'/><target dev='vda'/></disk>"
	wait_until finds host-a storage warning local
	larsctl host-a doctor | grep -E '^local +host-b +no .*local.raw'
	virsh_on host-a destroy local
}

# A VM that was migrated by hand has no known age, which counts as old.
warns_of_a_group() {
	for name in db-1 db-2; do
		start_guest host-b "$name"
		virsh_on host-b migrate --live --p2p "$name" qemu+tls://host-a/system
	done
	wait_until finds host-a groups warning 'db-. on host-a, db-. on host-a'
	configure host-a '[VM db-*]' KeepApart=db
	larsctl host-a reload
	wait_until finds host-a groups ok ''
	for name in db-1 db-2; do virsh_on host-a destroy "$name"; done
}

names_closed_ports() {
	on host-b nft 'add table cut; add chain cut in { type filter hook input priority 0; }
		add rule cut in tcp dport { 16514, 49152-49215 } reject with icmp type admin-prohibited'
	finds host-a ports failure 'Open TCP ports 49152 to 49215'
	report_has libvirt failure 'libvirtd-tls.socket'
	on host-b nft delete table cut
}

# with_pki FUNCTION: host-a's certificates are put back afterwards.
with_pki() {
	cp -a "$LAB/host-a/etc/pki" "$SCRATCH/pki"
	"$@"
	cp -a "$SCRATCH/pki" "$LAB/host-a/etc"
	rm -r "$SCRATCH/pki"
}

# issue LINE...: a certificate for host-a's QEMU, from the lab's CA.
issue() {
	printf '%s\n' "$@" >"$SCRATCH/template"
	certtool --generate-certificate --load-privkey "$LAB/host-a/etc/pki/qemu/server-key.pem" \
		--load-ca-certificate "$LAB/ca/cert.pem" --load-ca-privkey "$LAB/ca/key.pem" \
		--template "$SCRATCH/template" --outfile "$LAB/host-a/etc/pki/qemu/server-cert.pem" 2>/dev/null
}

names_bad_certificates() {
	local qemu=$LAB/host-a/etc/pki/qemu good=('cn = host-a' 'dns_name = host-a' tls_www_server)
	issue "${good[@]}" 'expiration_days = 3'
	finds host-a certificates warning 'have 2d.* left'
	issue "${good[@]}" 'activation_date = "2001-01-01 00:00:00"' 'expiration_date = "2002-01-01 00:00:00"'
	finds host-a certificates failure 'has expired'
	issue 'cn = other' 'dns_name = other' tls_www_server
	finds host-a certificates failure 'is for "other", but peers call this host host-a'
	issue 'cn = host-a' 'dns_name = host-a' tls_www_client
	finds host-a certificates failure 'not issued for this end'
	cp "$LAB/host-b/etc/pki/qemu/server-cert.pem" "$qemu"
	finds host-a certificates failure 'is not the key of'
	cp "$qemu/client-cert.pem" "$qemu/ca-cert.pem"
	finds host-a certificates failure 'is not from the CA'
	echo junk >"$qemu/server-cert.pem"
	finds host-a certificates failure 'holds no certificate'
	rm "$qemu/server-key.pem"
	finds host-a certificates failure 'server-key.pem.*larsctl certificates'
}

names_a_clone() {
	on host-a cat /etc/machine-id | on host-b tee /etc/machine-id
	kill_libvirtd host-b
	start_libvirtd host-b
	wait_until finds host-a uuid failure 'same host UUID as host-a'
}

names_missing_daemons() {
	stop_agent host-b
	wait_until finds host-a agent failure 'Its agent is down'
	finds host-b agent failure 'larsd is not running'
	report_has certificates ok QEMU
	kill_libvirtd host-a
	wait_until finds host-a libvirt failure 'qemu:///system'
}

lab_up 2
require "the agents find each other" start_agents
require "a good fleet passes, and its guest could move but doesn't" passes_a_good_fleet
check "a disk that only one host has" names_a_local_disk
check "long-lived VMs of one group" warns_of_a_group
check "a firewall in the way of libvirt and QEMU" names_closed_ports
check "certificates that are expiring, expired, misnamed, mismatched, foreign, damaged or missing" \
	with_pki names_bad_certificates
check "a cloned host" names_a_clone
check "a peer's agent, its own agent, or libvirt is down" names_missing_daemons
