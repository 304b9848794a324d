#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# larsctl and busctl as an operator uses them, on three hosts.
# Takes about 40 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"

readonly ODD='café "1" <b>'
readonly ALIAS=10.77.0.3 # host-c's address, which its certificate bears
readonly AGENT=(org.larsd.Agent1 /org/larsd/Agent1)

# on_terminal HOST COMMAND: runs a shell command on a pseudo-terminal, with a pager that marks each line.
on_terminal() { on "$1" env TERM=xterm NO_COLOR= 'PAGER=sed s/^/paged:/' timeout "$PATIENCE" script -qec "$2" /dev/null; }

as_nobody() { on host-a setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }

start_guests() {
	start_guest host-a web
	start_guest host-b "$ODD"
	wait_until reports host-c 'length == 2' vms --all
}

shows_the_fleet() {
	prints 'host-a:1 host-b:1 host-c:0' query host-c 'map("\(.name):\(.vm_count)") | join(" ")' hosts
	prints 'host-a host-b' query host-c 'map(.host) | join(" ")' vms --all
	prints "$ODD" query host-a '.[].name' vms --host host-b
	prints host-b query host-a .name -H host-b status
	prints running virsh_on host-c --connect "$(larsctl host-c where "$ODD")" domstate "$ODD"
}

explains() {
	says 0 'MinBusyHosts=' larsctl host-c why "$ODD"
	says 0 'unknown (no history yet)' larsctl host-c why web
	not says 0 'Survival' larsctl host-c why web
	not says 0 'host time' larsctl host-c why web
	says 0 'host time, which is' larsctl host-c why web --verbose
	larsctl host-a set web Lifetime=2h
	says 0 '100% |' on host-c env LC_ALL=C "$BUILD/larsctl" why web
	larsctl host-a set web Lifetime=
	says 0 'It is empty, so moving a VM there would free no host' larsctl host-b why web host-c
	reports host-c '.host.name == "host-a" and .vms[0].name == "web" and .decision.verdict == "stay"' why host-a
}

says_whether_all_is_well() {
	wait_until says 0 'All is well on host-a and 2 peers.' larsctl host-a status
	not says 0 'Price' larsctl host-a status
	says 0 'Price: ' larsctl host-a status --verbose

	larsctl host-b pause
	wait_until says 0 'Run: larsctl resume --host host-b' larsctl host-a status
	says 0 'All is well on host-a.' larsctl host-a status --host host-a
	says 0 '1 thing needs attention.' larsctl host-c hosts
	larsctl host-a resume --host host-b

	signal_agent host-c STOP
	larsctl host-a status >"$SCRATCH/status" || true
	signal_agent host-c CONT
	grep -F "host-c didn't answer in time" "$SCRATCH/status"
	wait_until says 0 'All is well in the fleet.' larsctl host-a hosts
}

explains_mistakes() {
	says 2 'Did you mean "status"?' larsctl host-a stauts
	says 2 'Did you mean "--json"?' larsctl host-a vms --jsno
	says 2 'is not a time' larsctl host-a history --since 2031-02-30
	says 2 'not valid UTF-8' larsctl host-a why $'\xff'
	says 1 'Did you mean "web"?' larsctl host-c where wbe
	says 1 'Did you mean "host-b"?' larsctl host-a move web hostb
	says 1 'web runs on host-a' larsctl host-b move --host host-b web
}

manual_lists_the_commands() {
	local listed
	listed=$(sed -n '/^## Commands$/,/^## Options/s/^| `\([a-z-]*\).*/\1/p' "$TOP/docs/larsctl.md" | sort -u)
	larsctl host-a --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p' | sort -u | diff - <(echo "$listed")
}

busctl_examples_work() {
	# shellcheck disable=SC2016 # the backticks are a fence in Markdown
	sed -n '/^```sh/,/^```$/{/^busctl/p}' "$TOP/docs/bus.md" >"$SCRATCH/examples"
	test -s "$SCRATCH/examples"
	on host-a sh -e "$SCRATCH/examples"
	wait_until reports host-a '.moves == []' status
}

members() { sed -n "/<interface name=\"$1\">/,/<\/interface>/p" | grep -oE '<(method|signal|property) name="\w+"' | sort -u; }

installed_xml_is_true() {
	local live
	live=$(on host-a busctl introspect --xml-interface "${AGENT[@]}" | members org.larsd.Agent1)
	prints "$live" members org.larsd.Agent1 <"$BUILD/dbus/org.larsd.Agent1.xml"
}

others_only_read() {
	install -m 755 "$BUILD/larsctl" "$SCRATCH/larsctl"
	says 0 host-c as_nobody "$SCRATCH/larsctl" hosts
	says 1 'Access denied' as_nobody "$SCRATCH/larsctl" move web host-b
	says 1 'Access denied' as_nobody busctl call "${AGENT[@]}" org.larsd.Agent1 Pause
	reports host-a '.paused == false' status
}

has_watched() { jq --exit-status --slurp "any($1)" "$SCRATCH/watched"; }

follows_a_move() {
	local time story='map(select(.event != "decided") | "\(.host) \(.event)") | sort | join(", ")'
	on host-c setsid --fork "$BUILD/larsctl" watch --json >"$SCRATCH/watched" 2>"$SCRATCH/watch-errors"
	wait_until has_watched '.host == "host-c" and .event == "up"'
	larsctl host-a move web host-b
	wait_until has_watched '.host == "host-a" and .vm == "web" and .event == "moved"'
	not has_watched '.event == "started"'
	prints '' cat "$SCRATCH/watch-errors"
	wait_until prints 'host-a migrated, host-a moved, host-a started, host-b seen' query host-c "$story" history web
	for time in 1h '1h ago' yesterday 2001-05-04 '2001-05-04 14:30' 2001-05-04T14:30:00Z; do
		reports host-c 'length == 0' history web --until "$time"
		reports host-c 'length >= 4' history web --since "$time"
	done
	reports host-c 'all(.vm != "web")' history "$ODD" --since 1h
}

count_decisions() { larsctl host-c "$@" | awk '/ decided / { count++ } END { print count + 0 }'; }

history_is_short_unless_asked() {
	local latest
	reports host-c 'any(.decision.outcome == "stayed")' history
	(($(count_decisions history) < $(count_decisions history --all-decisions)))
	prints 0 count_decisions history web
	latest=$(query host-c 'map(select(.event != "decided"))[-1].time_usec' history web)
	reports host-c "length == 2 and .[-1].time_usec >= $latest" history web --limit 2
	prints 3 grep -c . <(larsctl host-c history --limit 2)
}

never_names_the_alias() { not grep -F "$ALIAS" <(larsctl "$@" 2>&1); }

# host-a lists host-c by its address, and host-b lists it by its name.
a_host_has_one_name() {
	configure host-a '[Peers]' "Hosts=host-a host-b $ALIAS"
	larsctl host-a reload
	wait_until reports host-a '[.peers[] | select(.up).name] == ["host-b", "host-c"]' status
	prints 'host-a host-b host-c' query host-a 'map(.name) | join(" ")' hosts
	prints host-c query host-a .name status --host "$ALIAS"
	says 0 'Moved web to host-a' larsctl host-a move web host-a
	says 0 'could move to host-c' larsctl host-a move web "$ALIAS" --dry-run
	says 0 'Moved web to host-c' larsctl host-a move web host-c
	prints host-c query host-a '.[0].peer' moves
	never_names_the_alias host-a history --all-decisions
	larsctl host-a move web host-b
}

keeps_its_name_while_it_is_down() {
	stop_agent host-c
	stop_agent host-a
	start_agent host-a
	wait_until reports host-a '[.peers[] | [.name, .up]] == [["host-b", true], ["host-c", false]]' status
	prints 'host-a host-b host-c' jq -r 'map(.name) | join(" ")' <(larsctl host-a hosts --json)
	says 3 'host-c said goodbye as its agent was stopped. 2 hosts noticed' larsctl host-a history

	start_agent host-c
	configure host-a
	larsctl host-a reload
	wait_until each_host sees_all_peers
	never_names_the_alias host-a moves
}

goes_round_a_cut_link() {
	on host-a ip route add prohibit 10.77.0.2/32
	on host-b ip route add prohibit 10.77.0.1/32
	stop_agent host-a
	start_agent host-a
	wait_until reports host-a 'all(.up) and length == 3' hosts
	reports host-a '.peers[] | select(.name == "host-b") | .up | not' status
	wait_until says 0 'host-a has no link to host-b, although both are up.' larsctl host-c status
}

names_a_dead_host() {
	wait_until reports host-c 'length == 2' held host-b
	kill_agent host-b
	wait_until says 3 'host-b is down' larsctl host-c hosts
	wait_until says 0 '1 thing needs attention.' larsctl host-c status
	says 3 'host-b is down' larsctl host-c vms --all --json
	says 1 'host-b held it' larsctl host-c where "$ODD"
	says 0 '<name>web</name>' larsctl host-c held host-b web
	wait_until has_watched '.host == "host-b" and .event == "unreachable"'
}

pages_and_colours_only_on_a_terminal() {
	says 3 paged:HOST on_terminal host-c "$BUILD/larsctl hosts"
	says 3 $'\e[1;31munreachable' on_terminal host-c "$BUILD/larsctl hosts --no-pager"
	not says 3 paged: on_terminal host-c "$BUILD/larsctl hosts --no-pager"
	not says 3 $'\e' on_terminal host-c "NO_COLOR=1 $BUILD/larsctl hosts"
	not says 3 $'\e' on_terminal host-c "$BUILD/larsctl hosts >$SCRATCH/plain"
	not grep -qE $'\e|paged:' "$SCRATCH/plain"
}

lab_up 3
require "the agents find each other" start_agents
require "two guests run" start_guests
check "any host shows the whole fleet" shows_the_fleet
check "status says whether all is well, on its peers too" says_whether_all_is_well
check "why explains a VM, a target and a host" explains
check "a mistake is named, with what was meant" explains_mistakes
check "the manual lists the commands" manual_lists_the_commands
check "the manual's busctl examples work" busctl_examples_work
check "the introspection XML is what the agent exports" installed_xml_is_true
if ((EUID == 0)); then
	check "an ordinary user reads, and changes nothing" others_only_read
else
	skip "being another user needs root"
fi
check "watch and history follow a move between two other hosts" follows_a_move
check "history leaves out idle decisions, and takes a limit" history_is_short_unless_asked
check "a host that is listed by its address is shown by its name" a_host_has_one_name
check "it keeps that name while it is down, and in old records" keeps_its_name_while_it_is_down
check "a host behind a cut link is reached through another" goes_round_a_cut_link
check "a dead host is named, with what it held" names_a_dead_host
check "only a terminal gets colour and a pager" pages_and_colours_only_on_a_terminal
