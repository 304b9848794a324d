#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The page in a fleet that is being upgraded: host-a runs today's programs and Cockpit, and host-b an earlier release.
# Suite: cockpit
# Takes about 30 s.
# shellcheck source=tests/lab/releases.sh
. "$(dirname "$0")/releases.sh"
# shellcheck source=tests/lab/cockpit.sh
. "$LAB_SOURCE/cockpit.sh"

begin() {
	start_fleet "$BUILD" "$RELEASE"
	start_cockpit host-a
	start_guest host-b old memory=16 span=1
	open_browser
	page log_in viewer
}

shows_the_older_host() {
	local version
	version=$(query host-b .version status)
	page see_older_host host-b "$version" old
}

try_release() {
	require "the page is open on host-a" begin
	check "it shows the older host and its VM, and doesn't call that host well" shows_the_older_host
	check "the browser has logged no error" page finish
}

skip_without_cockpit
for_each_release try_release
