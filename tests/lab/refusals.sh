# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# What the tests of refusals and their remedies share. Their guests are on host-a, and go to host-b.
# shellcheck source=tests/lab/moves.sh
. "$(dirname "${BASH_SOURCE[0]}")/moves.sh"

readonly IN_RUNNING='The cause is in the running VM only.'
readonly IN_DEFINITION='The cause is in its definition only.'
readonly IN_BOTH='The cause is in the running VM and in its definition.'
export IN_RUNNING IN_DEFINITION IN_BOTH

# dry_run_refuses NAME TEXT...: the refusal, which is left in $SCRATCH/refusal, has each of these texts.
dry_run_refuses() {
	local text
	not larsctl host-a move --dry-run -- "$1" host-b &>"$SCRATCH/refusal"
	cat "$SCRATCH/refusal"
	for text in "${@:2}"; do grep -qF -- "$text" "$SCRATCH/refusal"; done
}

# follow_advice: runs the command with which the last refusal ends, as it is printed.
follow_advice() {
	local command
	command=$(grep -oP ': \K(virsh|virt-xml|larsctl) .*' "$SCRATCH/refusal")
	echo "Running: $command"
	on host-a env PATH="$BUILD:$PATH" sh -ec "$command" </dev/null
}

# libvirt_fails NAME TEXT: libvirt can't migrate the guest either, and says this.
libvirt_fails() { says 1 "$2" virsh_on host-a migrate --live --p2p --tls "$1" qemu+tls://host-b/system; }

is_off() { prints 'shut off' virsh_on host-a domstate "$1"; }

# start_again NAME: so that the guest runs as it is defined.
start_again() {
	virsh_on host-a shutdown "$1"
	wait_until is_off "$1"
	virsh_on host-a start "$1"
	beats_on host-a "$1"
	comes_to_know host-a "$1"
}

# arrives NAME [MECHANISM]: the guest moves, and is then removed.
arrives() {
	wait_until could_move host-a "$1"
	moves host-a "$1" "${2:-live}"
	beats_on host-b "$1"
	remove host-b "$1"
}
