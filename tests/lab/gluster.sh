# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# A real network file system for a lab that is up: one GlusterFS brick on the switch, mounted on each host at
# $GLUSTER. Its processes end with the lab. Cutting a host's link cuts it off from the storage too.
# Source this after harness.sh.

# Only the hosts see it, so reach it with "on HOST". Like Debian's directory of images, it has mode 0711.
readonly GLUSTER=/var/lib/libvirt/gluster
readonly GLUSTER_SERVER=10.77.0.254 GLUSTER_VOLUME=vms
# The process id of each host's client, for crash_host.
readonly GLUSTER_CLIENT=/run/glusterfs.pid

# Prints what the machine lacks, or fails if it lacks nothing. A brick keeps trusted.* attributes, which need root.
gluster_lacks() {
	if ! PATH=$PATH:/usr/sbin hash glusterd glusterfs 2>/dev/null; then
		echo "the package glusterfs-server"
	elif [[ ! -c /dev/fuse ]]; then
		echo /dev/fuse
	elif ((EUID != 0)); then
		echo root
	elif ! setfattr -n trusted.lab "$SCRATCH" 2>/dev/null; then
		echo "setfattr, and the right to set trusted.* attributes in ${SCRATCH%/*}"
	else
		return 1
	fi
}

# As on any volume for VMs, the clients cache nothing that another host could change.
start_gluster_server() {
	local state=$LAB/gluster
	mkdir -p "$state"/{brick,state,log}
	on switch unshare --mount --mount-proc timeout "$PATIENCE" bash -e <<-END
		mount -t tmpfs tmpfs /run
		mount --bind $state/state /var/lib/glusterd
		mount --bind $state/log /var/log/glusterfs
		glusterd
		gluster --mode=script volume create $GLUSTER_VOLUME $GLUSTER_SERVER:$state/brick force
		gluster --mode=script volume set $GLUSTER_VOLUME performance.quick-read off performance.read-ahead off \
			performance.io-cache off performance.stat-prefetch off performance.strict-o-direct on
		gluster --mode=script volume start $GLUSTER_VOLUME
	END
}

# mount_gluster HOST
mount_gluster() {
	on "$1" mkdir -p "$GLUSTER" &&
		on "$1" glusterfs --log-file="$LAB/gluster/log/$1.log" --pid-file="$GLUSTER_CLIENT" \
			--volfile-server="$GLUSTER_SERVER" --volfile-id="$GLUSTER_VOLUME" "$GLUSTER" &&
		wait_until on "$1" chmod 711 "$GLUSTER" &&
		prints fuse.glusterfs on "$1" findmnt --noheadings --output FSTYPE "$GLUSTER"
}

gluster_up() { start_gluster_server && each_host mount_gluster; }
