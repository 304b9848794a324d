#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The page, in Chromium, inside the real Cockpit of host-a. One browser stays open throughout, so the page must follow
# each change by itself. What a user does there is in page_steps.py, and libvirt and the guests say whether it worked.
# With SCREENSHOTS=DIRECTORY, every screen is saved there: wide and narrow, light and dark.
# Suite: cockpit
# Takes about 200 s.
# shellcheck source=tests/lab/harness.sh
. "$(dirname "$0")/harness.sh"
# shellcheck source=tests/lab/cockpit.sh
. "$LAB_SOURCE/cockpit.sh"

readonly SMALL=(span=1 rate=10)
readonly ODD='<img src=x onerror=alert(1)> & "co"'
readonly SETTINGS=(
	'[Host]' VCPUs=8 Memory=1G '[Integration]' GuardDuplicates=strict '[Power]' IdleWatts=200 'EnergyPrice=0.30 EUR'
)

begin() {
	start_agents "${SETTINGS[@]}"
	start_cockpit host-a
	start_guest host-a web memory=96 span=64 fill=1 rate=10
	start_guest host-a "$ODD" memory=32 "${SMALL[@]}"
	start_persistent_guest host-b db memory=128 vcpus=2 "${SMALL[@]}"
	start_persistent_guest host-b licences memory=32 "${SMALL[@]}"
	start_persistent_guest host-c mail memory=64 "${SMALL[@]}"
	wait_until larsctl host-b set licences Pin=yes
	wait_until larsctl host-b set db Lifetime=3h
	open_browser
}

shows_a_viewer_everything() {
	page log_in viewer
	page see_fleet host-a web host-a "$ODD" host-b db host-b licences host-c mail
	page see_name_as_text "$ODD"
	page see_vm db host-b
}

lets_a_viewer_change_nothing() {
	page find_buttons_off
	reports host-b '.maintenance | not' status
}

follows_polkit() {
	start_polkit host-a viewer pause
	page pause_only_this_host
	reports host-a .paused status
	larsctl host-a resume
}

follows_the_fleet() {
	start_guest host-c job memory=16 "${SMALL[@]}"
	page see_vm_on host-c job
	page open_vm job
	virsh_on host-c destroy job
	page see_vm_end host-c
}

refuses_a_pinned_vm() {
	page be_refused_a_move licences Pin=
	runs_only_on host-b licences
}

edits_settings() {
	page edit_settings licences
	virsh_on host-b metadata licences urn:larsd:settings:1 >"$SCRATCH/metadata"
	grep 'Priority="7"' "$SCRATCH/metadata"
	not grep Pin= "$SCRATCH/metadata"
	larsctl host-b set licences Pin=yes
}

moves_and_cancels() {
	on switch tc qdisc add dev host-c root tbf rate 5mbit burst 64k latency 50ms
	page begin_move web host-c
	page cancel_move web
	on switch tc qdisc del dev host-c root
	carries_on host-a web
	page begin_move web host-c
	page see_vm_on host-c web
	page see_move_in_history web host-a host-c
	carries_on host-c web
}

drains_after_the_plan() {
	larsctl host-b set db Mechanisms=restart
	says 1 'move (restart)' larsctl host-b drain --dry-run
	page see_drain_plan host-b db licences
	larsctl host-b set db Mechanisms=
	page see_changed_plan db
	runs_only_on host-b db
	reports host-b '.maintenance | not' status

	page confirm_blocked_drain host-b licences
	not runs_only_on host-b db
	unharmed db
	larsctl host-b set licences Pin=
	page see_drain_end
	prints '' virsh_on host-b list --name
}

undrains() {
	page undrain host-b
	carries_on host-b db
	carries_on host-b licences
}

pauses_by_keyboard() {
	page pause_all_by_keyboard
	reports host-a 'length == 3 and all(.paused)' hosts
	page resume_all
	reports host-a 'length == 3 and all(.paused | not)' hosts
}

follows_a_roll() {
	local roll
	larsctl host-a roll --settle 1s host-b -- sh -c "until [ -e '$SCRATCH/patched' ]; do sleep 0.2; done" %h &
	roll=$!
	page see_roll "Running the command" host-b
	touch "$SCRATCH/patched"
	wait "$roll"
	page see_roll_end
}

recovers_a_dead_peer() {
	local host
	wait_until reports host-a 'any(.name == "mail") and all(.described)' held host-c
	crash_host host-c
	page see_dead_host host-c mail
	says 1 "mail was last running on host-c, which doesn't answer" larsctl host-a why mail
	page recover host-c mail
	HOSTS=(host-a host-b)
	host=$(hosts_of mail)
	beats_on "$host" mail
	page see_vm_on "$host" mail
}

tells_a_cut_link_from_a_dead_host() {
	on host-a nft "add table cut; add chain cut in { type filter hook input priority 0; }; add rule cut in ip saddr 10.77.0.3 drop"
	page see_cut_link host-a host-c
	on host-a nft delete table cut
	page see_all_well
}

sees_the_peer_return() {
	boot_host host-c
	page see_host_return host-c
}

outlasts_the_agent() {
	stop_agent host-a
	page see_larsd_stopped
	configure host-a '[Peers]' Hosts=
	start_agent host-a
	page see_no_peers
	configure host-a "${SETTINGS[@]}"
	larsctl host-a reload
	page see_vm_on host-b db
}

skip_without_cockpit
lab_up 3
require "three hosts run guests, and host-a runs Cockpit" begin
require "a user without privileges sees the fleet and its VMs, whose names stay text" shows_a_viewer_everything
check "that user sees a drain's plan, and is told why the buttons are off" lets_a_viewer_change_nothing
check "a polkit rule turns on just its own button" follows_polkit
require "administrative access turns the buttons on" page become_administrator
check "a VM's start and its end show by themselves" follows_the_fleet
check "a move that is refused says why" refuses_a_pinned_vm
check "a VM's settings are checked, and saved in its metadata" edits_settings
check "a move shows its progress, is cancelled, and is then made" moves_and_cancels
check "a drain shows its plan first, then what blocks it, and then its end" drains_after_the_plan
check "undraining brings the VMs back" undrains
check "the fleet is paused by keyboard alone, and resumed" pauses_by_keyboard
check "a roll is followed to its end" follows_a_roll
check "the savings show what acting would have saved, with the choice of MigrationCost=" page see_savings
check "a host behind a cut link is read through another, and isn't called dead" tells_a_cut_link_from_a_dead_host
check "a dead peer is shown, and its VMs are recovered" recovers_a_dead_peer
check "its return is shown" sees_the_peer_return
check "the page says when larsd is stopped or has no peers, and recovers by itself" outlasts_the_agent
check "the browser has logged no error" page finish
