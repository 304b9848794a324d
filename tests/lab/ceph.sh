# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# Real Ceph for a lab that is up: one monitor and one OSD on the switch, with a pool "rbd" that is kept in memory.
# Its processes end with the lab. Clients need no secret. Source this after harness.sh.

readonly CEPH_MONITOR=10.77.0.254
readonly CEPH_STATE=$LAB/ceph CEPH_BYTES=$((1 << 30))

# Prints what the machine lacks, or fails if it lacks nothing.
ceph_lacks() {
	if ! hash ceph ceph-mon ceph-osd rbd 2>/dev/null; then
		echo "the packages ceph-common, ceph-mon and ceph-osd"
	elif ! qemu-img --help | grep -w rbd >/dev/null; then
		echo "the package qemu-block-extra"
	else
		return 1
	fi
}

# on_ceph COMMAND...: runs one of Ceph's programs, such as "rbd ls".
on_ceph() { on switch env "CEPH_CONF=$CEPH_STATE/ceph.conf" timeout "$PATIENCE" "$@"; }

ceph_client_settings() {
	printf '%s\n' '[global]' "mon host = $CEPH_MONITOR" "auth "{client,cluster,service}" required = none"
}

write_ceph_settings() {
	ceph_client_settings
	cat <<-END
		fsid = $(</proc/sys/kernel/random/uuid)
		public addr = $CEPH_MONITOR
		run dir = $CEPH_STATE/run
		crash dir = $CEPH_STATE/run
		log file = $CEPH_STATE/\$name.log
		mon cluster log file = $CEPH_STATE/cluster.log
		mon data = $CEPH_STATE/mon
		mon data avail crit = 0
		mon allow pool size one = true
		osd data = $CEPH_STATE/osd
		osd objectstore = memstore
		memstore device bytes = $CEPH_BYTES
		osd pool default size = 1
		osd pool default pg autoscale mode = off
		osd crush chooseleaf type = 0
		osd class load list = *
		osd class default list = *
	END
}

start_osd() {
	local id uuid
	uuid=$(</proc/sys/kernel/random/uuid)
	id=$(on_ceph ceph osd new "$uuid") && on_ceph ceph-osd --id "$id" --mkfs --osd-uuid "$uuid" &&
		on_ceph ceph-osd --id "$id"
}

configure_ceph_client() { ceph_client_settings | on "$1" install -D -m 644 /dev/stdin /etc/ceph/ceph.conf; }

ceph_up() {
	mkdir -p "$CEPH_STATE"/{mon,osd,run} && write_ceph_settings >"$CEPH_STATE/ceph.conf" &&
		on_ceph ceph-mon --id a --mkfs && on_ceph ceph-mon --id a && start_osd &&
		on_ceph ceph osd pool create rbd 8 && on_ceph rbd pool init rbd && each_host configure_ceph_client
}
