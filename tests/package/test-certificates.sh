#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# larsctl certificates, judged by certtool and tar. "make check" runs this in the build directory.
LARSD_BUILD=$PWD
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/../lab/harness.sh"
cd "$SCRATCH" || exit

certificates() { "$BUILD/larsctl" certificates --directory out --qemu-group qemu "$@"; }
unpack() { mkdir -p "$2" && tar -xf "out/$1.tar" -C "$2" --no-same-owner; }
checksums() { find out -type f -exec sha256sum {} + | sort; }

# verifies CA CERTIFICATE [OPTION...]
verifies() { certtool --verify --load-ca-certificate "$1" --infile "$2" "${@:3}" >/dev/null; }

exits_with() {
	local status=0
	"${@:2}" || status=$?
	((status == $1))
}

makes_bundles() {
	certificates --days 10 A=a.example.org,192.0.2.1,2001:db8::1 b
	unpack a a
	unpack b b
	for name in a a.example.org 192.0.2.1 2001:db8::1; do
		verifies b/etc/pki/CA/cacert.pem a/etc/pki/libvirt/servercert.pem --verify-hostname "$name"
	done
	verifies b/etc/pki/qemu/ca-cert.pem a/etc/pki/qemu/client-cert.pem --verify-purpose 1.3.6.1.5.5.7.3.2
	not verifies b/etc/pki/CA/cacert.pem a/etc/pki/libvirt/servercert.pem --verify-hostname b
	expiry=$(certtool -i --infile a/etc/pki/libvirt/servercert.pem | sed -n 's/.*Not After: //p')
	prints 9 echo $((($(date -d "$expiry" +%s) - $(date +%s) - 1) / 86400))
}

keeps_keys_private() {
	tar -tvf out/a.tar | awk '/key/ { print $1, $2, $6 }' | sort | diff - <(sort <<-END
		-rw------- root/qemu etc/pki/libvirt/private/clientkey.pem
		-rw------- root/qemu etc/pki/libvirt/private/serverkey.pem
		-rw-r----- root/qemu etc/pki/qemu/client-key.pem
		-rw-r----- root/qemu etc/pki/qemu/server-key.pem
	END
	)
	prints '' find out -perm /077
	prints '' find out -name '*key*' ! -path 'out/ca/*'
	not verifies a/etc/pki/CA/cacert.pem a/etc/pki/qemu/client-cert.pem
}

overwrites_nothing() {
	before=$(checksums)
	prints '[false,false]' jq -c 'map(.made)' < <(certificates --json a b)
	prints "$before" checksums
}

revokes() {
	before=$(checksums)
	exits_with 1 certificates --revoke b nobody
	prints "$before" checksums

	certificates --revoke b
	unpack revoked-1 a
	rm out/b.tar
	certificates b
	unpack b renewed
	for lists in a renewed; do
		not verifies a/etc/pki/CA/cacert.pem b/etc/pki/libvirt/clientcert.pem --load-crl "$lists/etc/pki/CA/cacrl.pem"
		not verifies a/etc/pki/qemu/ca-cert.pem b/etc/pki/qemu/client-cert.pem --load-crl "$lists/etc/pki/qemu/ca-crl.pem"
		verifies a/etc/pki/CA/cacert.pem renewed/etc/pki/libvirt/clientcert.pem --load-crl "$lists/etc/pki/CA/cacrl.pem"
	done
}

refuses_bad_input() {
	before=$(checksums)
	for name in '' ../x 'a b' $'a\nca' $'a\n' 'a"' a= a,b '*' é "$(printf 'x%.0s' {1..65})"; do
		exits_with 2 certificates good "$name"
	done
	exits_with 2 certificates
	exits_with 2 certificates --days 0 good
	exits_with 2 certificates --qemu-group 'a:b' good
	prints "$before" checksums
}

names_a_missing_certtool() {
	mkdir bin
	ln -s "$(command -v rm)" bin
	before=$(checksums)
	PATH=$PWD/bin exits_with 1 certificates c 2>error
	grep 'install gnutls-bin' error
	prints "$before" checksums
}

require "each host's certificates bear its names, and the others trust them" makes_bundles
check "keys are private, and QEMU's opens no libvirt" keeps_keys_private
check "a second run overwrites nothing" overwrites_nothing
check "a revoked certificate fails, and its successor passes" revokes
check "bad input is refused before anything is made" refuses_bad_input
check "a missing certtool is named, and leaves nothing behind" names_a_missing_certtool
