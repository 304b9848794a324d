# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What bench-fleet says of its agents' decisions. The input is each one's status, and $history each one's
# decisions, of which those since $started count.

def most_at_once(condition):
	[$history[0] | to_entries[] | .key as $host | .value[] | select(.time_usec >= $started) | . + { $host }]
	| [foreach sort_by(.time_usec)[] as $decision ({};
		.["\($decision.host)"] = ($decision | condition); map(select(.)) | length)]
	| max // 0;

[.[].decision | select(.verdict == "move")] as $movers
| [$movers[] | [.choices[].target] | unique[]] as $targets
| "hosts that the fleet can spare:\(length - ((map(.used_vcpus) | add) / .[0].vcpus | ceil))",
	"hosts that are closed:\(map(select(.decision.outcome | IN("closed", "advised"))) | length)",
	"the most that were closed at once:\(most_at_once(.outcome | IN("closed", "advised")))",
	"hosts that advise moving their VMs:\($movers | length)",
	"the most that advised so at once:\(most_at_once(.verdict == "move"))",
	"hosts that are their targets:\($targets | unique | length)",
	"the most that have one target in common:\($targets | group_by(.) | map(length) | max // 0)"
