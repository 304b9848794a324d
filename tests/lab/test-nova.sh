#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The weigher and contrib/nova, between real agents and Debian's Nova, set up as docs/nova.md says. The switch is the
# controller: it runs nova-cloud, and has neither libvirt nor larsd. Nova calls the hosts by their full names, and also
# has one, "stranger", that larsd doesn't know.
# Suite: proxy
# Takes about 90 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly PYTHON=/usr/bin/python3 # the one that has Debian's modules
readonly CONTROLLER=10.77.0.254 PORT=8774 DOMAIN=example.org
readonly NOVA_MARK="<metadata><nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'/></metadata>"
readonly IMAGE=155d900f-4e14-4e4c-a73d-069cbf4541e6 # of Nova's harness
readonly KEYS=$LAB/ssh
export PYTHONPATH=$TOP/weigher PYTHONDONTWRITEBYTECODE=1

# --- Nova ---

# api METHOD PATH [BODY]
api() {
	on switch curl --silent --show-error --fail-with-body --noproxy '*' --max-time "$PATIENCE" --request "$1" \
		--header 'Content-Type: application/json' --header 'OpenStack-API-Version: compute 2.74' \
		${3:+--data "$3"} "http://$CONTROLLER:$PORT/v2.1/$2"
}

# servers NAME FILTER: jq's FILTER on the list of the servers of one request, in the order in which they were placed.
servers() {
	api GET "servers/detail?name=$1" | jq --raw-output ".servers | sort_by(.\"OS-EXT-SRV-ATTR:launch_index\") | $2"
}

server_id() { servers "$1" '.[0].id'; }
nova_hosts_of() { servers "$1" 'map(."OS-EXT-SRV-ATTR:host" | split(".")[0]) | join(" ")'; }
count_advice_missed() { grep -c 'No advice from larsd' "$LAB/nova.log" || true; }

# create NAME FLAVOR COUNT [MEMBERS]: the members are more JSON for the request.
create() {
	api POST servers "{ \"server\": { \"name\": \"$1\", \"imageRef\": \"$IMAGE\", \"flavorRef\": \"$2\",
		\"networks\": \"none\", \"min_count\": $3 ${4:+, $4} } }" >/dev/null &&
		wait_until prints "$3" servers "$1" 'map(select(.status == "ACTIVE")) | length'
}

# placements FLAVOR COUNT: prints the hosts on which the servers of one request land, and deletes them.
placements() {
	local id
	create probe "$1" "$2" && nova_hosts_of probe || return
	for id in $(servers probe '.[].id'); do api DELETE "servers/$id" || return; done
	wait_until prints 0 servers probe length
}

# Nova can fit one server of the flavor "wide" on a host.
order() { placements wide 4; }
first_choice() { placements small 1; }

launch_nova() {
	cat >"$LAB/nova.conf" <<-END
		[filter_scheduler]
		weight_classes = nova.scheduler.weights.all_weighers,larsd_nova.weigher.LarsdWeigher
		[larsd]
		hosts = larsd-nova@10.77.0.1,larsd-nova@10.77.0.2
		ssh_command = ssh -F $KEYS/config
		timeout = 2
	END
	on switch env TMPDIR="$SCRATCH" setsid --fork "$LAB_SOURCE/nova-cloud" "$LAB/nova.conf" "$CONTROLLER" "$PORT" \
		host-{a,b,c}."$DOMAIN" stranger </dev/null &>"$LAB/nova.log"
}

nova_answers() {
	wait_until api GET flavors || { cat "$LAB/nova.log" && false; }
	api POST flavors '{ "flavor": { "id": "small", "name": "small", "vcpus": 1, "ram": 512, "disk": 1 } }'
	api POST flavors '{ "flavor": { "id": "wide", "name": "wide", "vcpus": 1, "ram": 512, "disk": 600 } }'
}

# --- The hosts ---

make_keys() {
	mkdir "$KEYS"
	ssh-keygen -q -t ed25519 -N '' -f "$KEYS/user"
	ssh-keygen -q -t ed25519 -N '' -f "$KEYS/host"
	echo "10.77.0.* $(<"$KEYS/host.pub")" >"$KEYS/known"
	printf '%s\n' "IdentityFile $KEYS/user" 'IdentitiesOnly yes' "UserKnownHostsFile $KEYS/known" >"$KEYS/config"
}

let_the_scheduler_in() {
	on "$1" /usr/sbin/useradd --system --password '*' --home-dir /var/lib/larsd-nova larsd-nova
	echo "restrict,command=\"systemd-stdio-bridge\" $(<"$KEYS/user.pub")" |
		on "$1" install -D -m 644 /dev/stdin /var/lib/larsd-nova/.ssh/authorized_keys
	on "$1" cp "$TOP/contrib/larsd-nova.conf" /etc/dbus-1/system.d/
	on "$1" busctl call org.freedesktop.DBus /org/freedesktop/DBus org.freedesktop.DBus ReloadConfig
	on "$1" mkdir /run/sshd
	on "$1" /usr/sbin/sshd -f /dev/null -h "$KEYS/host"
}

# The harness has no Keystone, so the client is given the API's address.
name_the_cloud() {
	on "$1" install -D -m 644 /dev/stdin /etc/openstack/clouds.yaml <<-END
		clouds:
		  larsd:
		    auth_type: admin_token
		    auth: { token: any, endpoint: "http://$CONTROLLER:$PORT/v2.1" }
	END
}

start_hosts() {
	make_keys
	let_the_scheduler_in host-a
	let_the_scheduler_in host-b
	each_host name_the_cloud
	install "$TOP/contrib/nova" "$LAB/shared" # larsd's user may be barred from the checkout
	start_agents '[Agent]' Mode=act '[Policy]' Goal=maintenance Placement=pack '[Host]' VCPUs=16 Memory=16G \
		'[Integration]' "Script=$LAB/shared/nova" "MoveCommand=$LAB/shared/nova"
}

knows() { reports "$1" "any(.name == \"$2\" and .move_id == \"\")" vms; }

# start_server HOST NAME VCPUS: a server of Nova's that is also a guest of the lab.
start_server() {
	local id
	create "$2" small 1 "\"host\": \"$1.$DOMAIN\""
	id=$(server_id "$2")
	lab xml "$2" memory=16 span=1 rate=10 vcpus="$3" elements="$NOVA_MARK" |
		sed "s|</name>|&<uuid>$id</uuid>|" | virsh_on "$1" create /dev/stdin
	wait_until knows "$1" "$2"
}

# Nova by itself then prefers host-a, which alone is empty. larsd prefers host-c, which is the fullest.
populate() {
	start_server host-b web 1
	start_server host-c db 2
	create other small 1 '"host": "stranger"'
}

# --- The weigher ---

follows_larsd() {
	wait_until prints host-c first_choice
	wait_until prints 'host-c host-b stranger host-a' order
	wait_until prints 'host-c host-c' placements small 2
}

as_scheduler() {
	on switch busctl --address="unixexec:path=ssh,argv1=-TF$KEYS/config,argv2=larsd-nova%4010.77.0.1" \
		call org.larsd.Agent1 /org/larsd/Agent1 org.larsd.Agent1 "$@"
}

can_only_ask_for_advice() {
	as_scheduler RankHosts 'a{sv}' 0 | grep host-c
	says 1 'Access denied' as_scheduler Pause
	says 1 'Access denied' as_scheduler ListVMs
	on switch ssh -F "$KEYS/config" larsd-nova@10.77.0.1 touch /dev/shm/ran || true
	not on host-a test -e /dev/shm/ran
}

asks_the_next_host() {
	stop_agent host-a
	wait_until prints host-c first_choice
	grep 'larsd on larsd-nova@10.77.0.1 gave no advice' "$LAB/nova.log"
}

chooses_alone() {
	local before
	signal_agent host-b STOP
	before=$(count_advice_missed)
	placements wide 2 >"$SCRATCH/order" || { signal_agent host-b CONT && false; }
	signal_agent host-b CONT
	grep '^host-a ' "$SCRATCH/order"
	prints $((before + 1)) count_advice_missed

	stop_agent host-b
	prints host-a first_choice
}

takes_advice_again() {
	agent_runs host-a || start_agent host-a
	agent_runs host-b || start_agent host-b
	wait_until each_host sees_all_peers
	wait_until prints host-c first_choice
}

# --- contrib/nova ---

service_of() { api GET "os-services?binary=nova-compute&host=$1.$DOMAIN" | jq --raw-output ".services[0].$2"; }

# set_service HOST STATUS [REASON]
set_service() { api PUT "os-services/$(service_of "$1" id)" "{ \"status\": \"$2\" ${3:+, \"disabled_reason\": \"$3\"} }"; }

moves_to_the_named_host() {
	larsctl host-c move db host-a
	reports host-c '.[0].detail == "OpenStack Nova moved it."' moves
	carries_on host-a db
	wait_until prints host-a nova_hosts_of db
}

avoids_a_drained_host() {
	larsctl host-c drain
	wait_until prints 'host-a host-b stranger host-c' order
	prints enabled service_of host-c status
	larsctl host-c undrain
}

respects_a_disabled_host() {
	set_service host-c disabled mine
	on host-c env LARSD_HOST=host-c LARSD_HOST_STATE=open "$LAB/shared/nova" host-opened host-c
	prints disabled service_of host-c status
	says 1 'No valid host' larsctl host-b move web host-c
}

# The manual's own command.
upgrades() {
	set_service host-a disabled 'larsd: closed'
	sed -n '/^   openstack compute service list/,/xargs/p' "$TOP/docs/nova.md" | on host-a env OS_CLOUD=larsd sh
	prints enabled service_of host-a status
	prints disabled service_of host-c status
}

reports_a_failed_migration() {
	set_service host-c enabled
	on host-c nft 'table inet cut { chain input { type filter hook input priority 0
		tcp dport 49152-49215 reject; }; }'
	says 1 "Nova left the server on host-b.$DOMAIN" larsctl host-b move web host-c
	carries_on host-b web
}

if ! "$PYTHON" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
	nova placement jeepney openstackclient 2>/dev/null; then
	skip "Nova, which needs Debian's packages; ./dev test lab nova installs them"
	exit
elif ((EUID != 0)); then
	skip "Nova, whose scheduler logs in to an account that only root can make"
	exit
fi

lab_up 3
launch_nova
require "the agents find each other" start_hosts
check "Nova's weights take larsd's order in a large fleet, and stay as they were without advice" \
	on host-a env PATIENCE="$PATIENCE" timeout $((3 * PATIENCE)) "$PYTHON" "$TOP/tests/weigher/in-nova.py"
require "Nova starts, with the weigher" nova_answers
require "Nova has servers on all hosts but one" populate
check "new servers take open hosts in larsd's order, then one that larsd doesn't know, then an empty one" follows_larsd
check "the scheduler's key gets advice, and nothing else" can_only_ask_for_advice
check "when one host's agent is stopped, the next host is asked" asks_the_next_host
check "with agents that hang or are stopped Nova chooses alone, and a request of two servers asks once" chooses_alone
require "advice counts again once the agents are back" takes_advice_again
check "Nova migrates a server to the host that larsd names, though the weigher ranks it last" moves_to_the_named_host
check "a drained host comes last, and stays enabled" avoids_a_drained_host
check "a host that the operator has disabled stays so, and Nova's refusal reaches larsctl" respects_a_disabled_host
check "the manual's upgrade enables only the hosts that the old example disabled" upgrades
check "a migration that Nova rolls back fails the move at once" reports_a_failed_migration
((failed == 0)) || tail -n "${LOG_LINES:-40}" "$LAB/nova.log"
