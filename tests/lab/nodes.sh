# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# A fleet of $AGENTS real agents, for the benches and the web demo. Each is a node inside host-a, with a network
# namespace, a bus, a certificate and a database of its own.

readonly NODES=$LAB/shared/nodes SUBNET=10.78.0 MAC=02:00:00:00:00 NODE_VCPUS=64
readonly NEIGHBOURS=$((AGENTS > 64 ? 64 : AGENTS - 1))
mapfile -t NUMBERS < <(seq "$AGENTS")
readonly NUMBERS

# --- Nodes ---

# for_nodes FORMAT: a line for each node, in which %n is its number and %x that in hexadecimal.
for_nodes() {
	local number hex line
	for number in "${NUMBERS[@]}"; do
		printf -v hex %02x "$number"
		line=${1//%n/$number}
		echo "${line//%x/$hex}"
	done
}

# in_turn FORMAT: runs those lines on host-a.
in_turn() { for_nodes "$1" | on host-a bash -e; }

# The machine has one table of neighbours for all namespaces, with room for 1,024 unless they are permanent.
connect_nodes() {
	for_nodes "neighbour add $SUBNET.%n lladdr $MAC:%x dev eth0 nud permanent" >"$NODES/neighbours"
	on host-a ip link add fleet up type bridge
	in_turn "ip netns add node%n
		ip link add node%n master fleet type veth peer name eth0 address $MAC:%x netns node%n
		ip link set node%n addrgenmode none up
		ip -netns node%n link set eth0 addrgenmode none up
		ip -netns node%n address add $SUBNET.%n/24 dev eth0
		ip -netns node%n -batch $NODES/neighbours"
}

# certify_nodes NAME CERTTOOL_OPTION...: makes NAME.pem for each node. The one key NAME.key serves all, since making
# it can take a second.
certify_nodes() {
	certtool --generate-privkey "${@:2}" --outfile "$NODES/$1.key"
	in_turn "printf '%s\n' 'cn = node%n' 'dns_name = node%n' tls_www_server tls_www_client signing_key \
			encryption_key 'expiration_days = 365' >$NODES/%n/template
		certtool --generate-certificate --load-privkey $NODES/$1.key --template $NODES/%n/template \
			--load-ca-certificate $LAB/ca/cert.pem --load-ca-privkey $LAB/ca/key.pem --outfile $NODES/%n/$1.pem"
}

# The key is of the size that "larsctl certificates" makes.
make_nodes() {
	for_nodes "$NODES/%n/state" | xargs mkdir -p
	connect_nodes
	certify_nodes rsa --key-type rsa --bits 3072
	in_turn "dbus-daemon --config-file=$LAB/dbus.conf --address=unix:path=/run/bus%n --nopidfile --fork"
}

# describe_node NUMBER VMS: each connection reads this file afresh, so it fixes the UUIDs.
describe_node() {
	local number uuid kinds=({a..t})
	echo "<node><cpu><nodes>1</nodes><sockets>1</sockets><cores>$NODE_VCPUS</cores><threads>1</threads>"
	echo "<active>$NODE_VCPUS</active><mhz>2000</mhz><model>x86_64</model></cpu><memory>$((256 << 20))</memory>"
	for ((number = 0; number < $2; number++)); do
		printf -v uuid '<uuid>%08x-0000-4000-8000-%012x</uuid>' "$1" "$number"
		describe_vm "kind${kinds[number % 20]}-$1-$number" "$number" "$uuid"
	done
	echo "</node>"
}

# configure_test_driver_nodes NAME: with the certificates of that name. The VMs are those of libvirt's test driver, and
# hosts are from a fifth to nine tenths full.
configure_test_driver_nodes() {
	local number
	for number in "${NUMBERS[@]}"; do
		describe_node "$number" $((6 + number * 7 % 18)) >"$NODES/$number/node.xml"
		cat >"$NODES/$number/larsd.conf" <<-END
			[Agent]
			Name=node$number
			LibvirtURI=test+unix://$NODES/$number/node.xml
			StateDirectory=$NODES/$number/state
			[Host]
			VCPUs=$NODE_VCPUS
			Memory=256G
			[Peers]
			CertificateFile=$NODES/$number/$1.pem
			KeyFile=$NODES/$1.key
			$(for_nodes "Hosts=node%n=$SUBNET.%n")
		END
	done
}

# --- Agents ---

pids() { for_nodes "$NODES/%n/larsd.pid" | xargs cat; }
none_runs() { not compgen -G "$NODES/*/larsd.pid"; }

start_node_agents() {
	in_turn "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/bus%n nsenter --net=/run/netns/node%n \
		$LAB_SOURCE/supervise $NODES/%n/larsd $BUILD/larsd --config $NODES/%n/larsd.conf </dev/null &>$NODES/%n/log &"
}

stop_all() {
	pids | on host-a xargs kill
	wait_until none_runs
	not grep -sH . "$NODES"/*/larsd.crashes
}

# ask_all ARGUMENT...: an array of the answers of "larsctl ARGUMENT...".
ask_all() { in_turn "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/bus%n $BUILD/larsctl --json $*" | jq --slurp .; }

all_are_up() {
	ask_all status >"$NODES/status" &&
		prints true jq "all(.vm_count > 0 and (.peers | length == $NEIGHBOURS and all(.up)))" "$NODES/status"
}
