#!/bin/bash
# SPDX-License-Identifier: LGPL-2.1-or-later
#
# A migration that takes minutes, and converges: 125 MiB of which 0.8 MiB are dirtied a second, at 17 Mbit/s.
# Suite: handover
# Takes about 125 s.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "$0")/moves.sh"

slow_migration_ends() {
	guest host-a large memory=160 span=125 fill=1 rate=205
	on switch tc qdisc replace dev host-b root tbf rate 17mbit burst 64k latency 50ms
	PATIENCE=400 moves host-a large live
	last_move '.bytes > 150 * 1048576'
	carries_on host-b large
}

moves_lab_up
check "a migration is not given up for being slow" slow_migration_ends
