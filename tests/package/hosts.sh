# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# Hosts that are a clean Debian under its own systemd, in systemd-nspawn. They take the place of the lab's, so
# that the lab's checks and its judge work on them. Each root is $LAB/HOST, and sees nothing of the checkout.

readonly BASE=$SCRATCH/base
readonly GUEST=/var/lib/libvirt/boot/guest.elf
readonly SUBNET=10.78.0 FIRST_DISK_PORT=20000
readonly HOST_ENVIRONMENT=(env -i HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive)

in_base() { "${HOST_ENVIRONMENT[@]}" ${http_proxy:+"http_proxy=$http_proxy"} chroot "$BASE" "$@"; }

# This machine's release, from the archive that it uses, with its settings for reaching that.
make_base() {
	local release archive components
	# shellcheck disable=SC1091
	release=$(. /etc/os-release && echo "$VERSION_CODENAME")
	# shellcheck disable=SC2016 # apt expands these
	read -r archive < <(apt-get indextargets --format '$(REPO_URI)' "Release: $release" 'Component: main')
	components=main
	! grep -q '^ID=ubuntu' /etc/os-release || components=main,universe

	debootstrap --variant=minbase --components="$components" "$release" "$BASE" "$archive"
	{
		apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date
		printf '%s\n' 'APT::Get::Assume-Yes "true";' 'APT::Install-Recommends "false";' \
			'Acquire::Languages "none";' 'APT::Keep-Downloaded-Packages "true";'
	} >"$BASE/etc/apt/apt.conf.d/90test"
	echo force-unsafe-io >"$BASE/etc/dpkg/dpkg.cfg.d/test"

	# The hosts have no route out, so what they will install is fetched now.
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$BASE/usr/sbin/policy-rc.d"
	in_base apt-get -qq update
	in_base apt-get -qq install dbus iproute2 openssh-client openssh-server qemu-system-x86 qemu-utils systemd-sysv
	in_base apt-get -qq install --download-only libvirt-daemon-system
	rm "$BASE/usr/sbin/policy-rc.d"

	ssh_trust
	printf '%s\n' '127.0.0.1 localhost' "$SUBNET.1 host-a" "$SUBNET.2 host-b" >"$BASE/etc/hosts"
	in_base useradd --create-home alice
}

ssh_trust() {
	in_base ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
	cp "$BASE/root/.ssh/"{id_ed25519.pub,authorized_keys}
	echo "host-? $(<"$BASE/etc/ssh/ssh_host_ed25519_key.pub")" >"$BASE/root/.ssh/known_hosts"
}

# What a container can't give libvirt. These are the only settings that differ from Debian's.
write_libvirt_settings() {
	local root=$LAB/$1
	mkdir -p "$root/etc/libvirt" "$root/var/log/libvirt/console"
	printf '%s\n' 'security_driver = "none"' 'cgroup_controllers = []' 'namespaces = []' 'remember_owner = 0' \
		'max_core = 0' >"$root/etc/libvirt/qemu.conf"
	echo 'host_uuid_source = "machine-id"' >"$root/etc/libvirt/libvirtd.conf"
	echo force-confold >>"$root/etc/dpkg/dpkg.cfg.d/test"
}

# The pid of the host's systemd, which is under its unshare and systemd-nspawn.
init_of() { pgrep --parent "$(pgrep --parent "$(<"$SCRATCH/$1.pid")")" --exact systemd; }
on() { nsenter --target "$(init_of "$1")" --all --wdns=/root "${HOST_ENVIRONMENT[@]}" "${@:2}"; }
has_booted() { [[ $(on "$1" systemctl is-system-running) =~ ^(running|degraded)$ ]]; }

boot_host() {
	local host=$1 root=$LAB/$1
	mkdir -p "$root" "$SCRATCH/$host"/{upper,work} "$CGROUP/$host"
	mount -t overlay overlay "$root" -o "lowerdir=$BASE,upperdir=$SCRATCH/$host/upper,workdir=$SCRATCH/$host/work"
	echo "$host" >"$root/etc/hostname"
	tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
	write_libvirt_settings "$host"
	run_systemd "$host"
}

# systemd-nspawn needs a cgroup2 tree and a PID 1 to itself, whatever this machine has mounted.
run_systemd() {
	local host=$1 root=$LAB/$1
	# shellcheck disable=SC2016 # for the inner shell
	setsid --fork sh -c 'echo $$ >"$1" && echo $$ >"$2/cgroup.procs" && shift 2 && exec "$@"' sh \
		"$SCRATCH/$host.pid" "$CGROUP/$host" unshare --cgroup --mount --pid --fork --mount-proc \
		sh -c 'mount -t tmpfs tmpfs /run && umount -l /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec "$@"' sh \
		systemd-nspawn --quiet --boot --directory="$root" --register=no --keep-unit --private-network \
		--link-journal=no --resolv-conf=off --timezone=off --console=passive </dev/null &>"$SCRATCH/$host.log"
	wait_until has_booted "$host" || cat "$SCRATCH/$host.log" >&2
	has_booted "$host"
}

connect_hosts() {
	local number=0 host
	ip link add eth0 netns "$(init_of host-a)" type veth peer name eth0 netns "$(init_of host-b)"
	for host in "${HOSTS[@]}"; do
		on "$host" ip address add "$SUBNET.$((++number))/24" dev eth0
		# Both ends of the link go when one host is off, and the other must still reach itself.
		on "$host" ip address replace "$SUBNET.$number/32" dev lo
		on "$host" ip link set eth0 up
	done
}

boot_hosts() { each_host boot_host && connect_hosts; }

is_off() { grep -q 'populated 0' "$CGROUP/$1/cgroup.events"; }
has_no_link() { not on "$1" ip link show eth0; }

# The kernel ends every process of a host together with its systemd.
cut_power() { kill -KILL "$(init_of "$1")" && await_off "$1"; }
await_off() { wait_until is_off "$1"; }

# boot_again HOST: one that is off, with the files that it had. It gets its link once it has booted.
boot_again() {
	local other
	for other in "${HOSTS[@]}"; do [[ $other == "$1" ]] || wait_until has_no_link "$other" || return; done
	find "$CGROUP/$1" -depth -type d -delete && mkdir "$CGROUP/$1" && run_systemd "$1" && connect_hosts
}

# --- In place of the lab's ---

larsctl() { on "$1" timeout "$PATIENCE" larsctl "${@:2}"; }

# Each host has its own copy of the guest's kernel, in a directory that only root can list.
guest_xml() {
	local disk
	disk=$(serve_disk "$1") || return
	[[ -e $LAB/host-a$GUEST ]] || each_host install_guest >&2
	lab xml "$@" disk="$disk" | sed "s|<kernel>.*</kernel>|<kernel>$GUEST</kernel>|"
}

start_guest() { guest_xml "${@:2}" | virsh_on "$1" define /dev/stdin && virsh_on "$1" start "$2" && beats_on "$1" "$2"; }

# serve_disk NAME: from host-a, since there is no switch. Prints the disk's XML.
serve_disk() {
	local port
	port=$((FIRST_DISK_PORT + $(find "$LAB/host-a/srv" -name '*.raw' | wc -l)))
	truncate -s 1M "$LAB/host-a/srv/$1.raw" &&
		on host-a systemd-run --quiet --service-type=forking \
			qemu-nbd --fork --persistent --shared=0 --cache=unsafe --format=raw --port="$port" "/srv/$1.raw" &&
		echo "<disk type='network'><driver type='raw'/><target dev='vda' bus='virtio'/>" \
			"<source protocol='nbd'><host name='host-a' port='$port'/></source></disk>"
}

install_guest() {
	mkdir -p "$LAB/$1${GUEST%/*}"
	lab guest "$LAB/$1$GUEST"
}

show_logs() {
	local host
	for host in "${HOSTS[@]}"; do
		if [[ ! -s $SCRATCH/$host.pid ]] || is_off "$host"; then continue; fi
		echo "--- $host"
		on "$host" journalctl --no-pager --lines="${LOG_LINES:-40}" --unit=larsd --unit=larsd-proxy --unit=libvirtd
	done
}

# The hosts and their mounts go with the test's namespaces.
lab_down() { :; }
