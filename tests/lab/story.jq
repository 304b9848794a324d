# SPDX-License-Identifier: LGPL-2.1-or-later
#
# The demo's phrases, made of what "larsctl --json" prints.

def seconds:
	if . == null then "ages"
	elif . < 120 then "\(round) s"
	elif . < 7200 then "\(. / 60 | round) min"
	elif . < 172800 then "\(. / 3600 | round) h"
	else "\(. / 86400 | round) days" end;

def usec: if . == null then . else . / 1e6 end | seconds;
def msec: "\(. / 1000 | round) ms";

def forecast:
	"\(.name) is \(.age_usec | usec) old and has about \(.remaining_p50_usec | usec) left"
	+ " (80% sure: \(.remaining_p10_usec | usec) to \(.remaining_p90_usec | usec)).";

def decision:
	"Decision: \(.verdict). Trigger: \([.trigger, .trigger_detail | select(. != null and . != "")] | join(", ")).",
	.explanation,
	"P(the placement is still optimal) = \(.probability * 100 | round)%"
	+ if .verdict == "move" then
		", and benefit \(.benefit_seconds | round) s > cost \(.cost_seconds | round) s"
		+ " + risk \(.risk_seconds | round) s."
	else "." end;

def move:
	"Moved \(.vm_name) to \(.peer), \(.mechanism), in \(.duration_usec | msec);"
	+ " it was paused for \(.downtime_usec | msec).";

def state: "This host is \(.state).";
