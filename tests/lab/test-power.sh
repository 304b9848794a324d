#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# An empty host sleeps and is woken, and Prometheus sees it. Nothing is really switched off: to sleep is to
# stop the agent, and logind is a mock on the host's own bus.
# Takes about 60 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

LISTS_ADDRESSES='host-a'
readonly MAC=00:00:5e:00:53:0b MOCK=$BUILD/tests/lab/mock-machine
readonly COMMON=('[Agent]' Mode=act MetricsFile=/run/larsd/larsd.prom '[Host]' VCPUs=4 Memory=1G
	'[Policy]' Goal=maintenance MigrationCost=8s '[Power]' MinHosts=1 SpareRoom=40% SleepAfter=1s BootTime=8s)

# in_background HOST NAME COMMAND...: it ends with the lab.
in_background() { on "$1" setsid --fork "${@:3}" </dev/null >"$LAB/$1/$2.log" 2>&1; }
reconfigure() { configure "$1" "${COMMON[@]}" "${@:2}" && larsctl "$1" reload; }
host_b_is() { reports host-a ".peers[0].power == \"$1\"" status; }

begin() {
	start_guest host-a '<b>"\{x}' vcpus=1
	start_guest host-b leaving
	start_agents "${COMMON[@]}"

	on host-a mkdir /run/textfiles
	on host-a ln -s /run/larsd/larsd.prom /run/textfiles/
	in_background host-a exporter prometheus-node-exporter --web.listen-address=127.0.0.1:9100 \
		--collector.disable-defaults --collector.textfile --collector.textfile.directory=/run/textfiles
	cat >"$SCRATCH/prometheus.yml" <<-END
		global: {scrape_interval: 2s, evaluation_interval: 2s}
		rule_files: ['$TOP/contrib/larsd-alerts.yml']
		scrape_configs: [{job_name: node, static_configs: [{targets: ['127.0.0.1:9100']}]}]
	END
	in_background host-a prometheus prometheus --config.file="$SCRATCH/prometheus.yml" \
		--storage.tsdb.path="$LAB/host-a/tsdb" --web.listen-address=127.0.0.1:9090
}

prometheus_finds() {
	on host-a promtool query instant --format=json http://127.0.0.1:9090 "$1" | jq --exit-status 'length > 0'
}

sleeps_once_empty() {
	reconfigure host-b Sleep=command "SleepCommand=/usr/bin/touch '/run/larsd/told to sleep'" "WakeMAC=$MAC"
	wait_until reports host-b '.power_detail == "It holds VMs, or room for them."' status
	virsh_on host-b destroy leaving
	wait_until on host-b test -e '/run/larsd/told to sleep'
	stop_agent host-b
	# shellcheck disable=SC2016
	in_background host-b card sh -c '"$0" card "$1" && echo woken' "$MOCK" "$MAC"
	wait_until reports host-a '.[1] | (.up | not) and .power == "asleep"' hosts
}

prometheus_sees_it() {
	wait_until prometheus_finds 'larsd_peer_asleep{peer="10.77.0.2"} == 1 and larsd_peer_up == 0'
	prometheus_finds 'larsd_vms == 1 and larsd_room_vcpus == 4 and node_textfile_scrape_error == 0'
	not prometheus_finds 'ALERTS{alertname="LarsdPeerDown"}'
	on host-a cat /run/larsd/larsd.prom | promtool check metrics
	not on host-a grep -F '<b>' /run/larsd/larsd.prom
}

alerts_are_right() {
	local name
	promtool test rules "$LAB_SOURCE/alert-cases.yml"
	on host-a cat /run/larsd/larsd.prom | awk '$2 == "TYPE" { print $3 }' | sort >"$SCRATCH/written"
	# shellcheck disable=SC2016
	grep -oP '^\| `\Klarsd_\w+' "$TOP/docs/monitoring.md" | sort | diff "$SCRATCH/written" -
	while read -r name; do
		grep -qx "$name" "$SCRATCH/written"
	done < <(grep -o 'larsd_[a-z_]*' "$TOP/contrib/larsd-alerts.yml")
}

is_woken_when_vms_arrive() {
	stop_agent host-a
	start_agent host-a
	host_b_is asleep
	prints '' cat "$LAB/host-b/card.log"
	start_guest host-a arriving vcpus=2
	wait_until prints woken cat "$LAB/host-b/card.log"
	agent_log host-a | grep -F '10.77.0.2 is being woken. Without 10.77.0.2 the free room is 0.25 hosts.'
	start_agent host-b
	wait_until host_b_is awake
	reports host-a '.powered_off_host_hours > 0' report "$SCRATCH/report.html"
}

goes_through_logind() {
	on host-b tee /etc/dbus-1/system.d/mock-logind.conf <<-END
		<busconfig>
		<policy user="root"><allow own="org.freedesktop.login1"/></policy>
		<policy context="default"><allow send_destination="org.freedesktop.login1"/></policy>
		</busconfig>
	END
	on host-b busctl call org.freedesktop.DBus / org.freedesktop.DBus ReloadConfig
	in_background host-b logind "$MOCK" logind
	wait_until prints ready cat "$LAB/host-b/logind.log"
	# Its agent forgets the burst of arrivals when it stops.
	stop_agent host-a
	reconfigure host-b Sleep=poweroff
	virsh_on host-a destroy arriving
	configure host-a "${COMMON[@]}" "WakeCommand=/bin/sh -c 'echo no BMC for \$0; exit 3'"
	start_agent host-a
	wait_until reports host-b '.power == "awake" and (.power_detail | test("The mock denies it"))' status
	reconfigure host-b Sleep=suspend
	wait_until prints $'ready\nPowerOff 0\nSuspend 0' cat "$LAB/host-b/logind.log"
	stop_agent host-b
}

reports_a_failed_wake() {
	larsctl host-a drain --no-wait
	wait_until host_b_is failed
	agent_log host-a | grep -F '10.77.0.2 failed to wake. /bin/sh exited with status 3: no BMC for 10.77.0.2'
	wait_until prometheus_finds 'ALERTS{alertname="LarsdWakeFailed", alertstate="firing", peer="10.77.0.2"}'
}

if ! hash prometheus promtool prometheus-node-exporter 2>/dev/null; then
	skip "this needs Prometheus and node_exporter; ./dev test installs them"
	exit
fi
lab_up 2
require "two hosts run a guest each" begin
require "a host sleeps once it is empty" sleeps_once_empty
check "Prometheus scrapes that, and promtool accepts the metrics" prometheus_sees_it
check "the example alerts and the manual agree with the metrics" alerts_are_right
require "a magic packet wakes it when VMs arrive, and the report has its sleep" is_woken_when_vms_arrive
require "logind is asked, and its refusal is reported" goes_through_logind
check "a drain calls the sleeper, and a call that fails raises an alert" reports_a_failed_wake
