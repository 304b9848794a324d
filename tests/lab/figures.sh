# SPDX-License-Identifier: LGPL-2.1-or-later
# shellcheck shell=bash
#
# What the benches share: tables of figures, and the VMs of libvirt's test driver, which cost nothing.

row() { printf '%-56s %9s %9s %9s\n' "$1" "${2:-}" "${3:-}" "${4:-}" | sed 's/ *$//'; }

# least_median_most [FACTOR]: of the numbers on standard input. It fails if there are none.
least_median_most() {
	sort -g | awk -v factor="${1:-1}" '{ value[NR] = $1 * factor }
		END { if (!NR) exit 1; print value[1], (value[int((NR + 1) / 2)] + value[int(NR / 2) + 1]) / 2, value[NR] }'
}

# spread LABEL [FACTOR]: those as a row.
spread() {
	local figures
	figures=$(least_median_most "${2:-}" | awk '{ printf "%.4g %.4g %.4g", $1, $2, $3 }') || return
	read -ra figures <<<"$figures"
	row "$1" "${figures[@]}"
}

# stat_seconds: the processor time in each line of a "stat" of /proc.
stat_seconds() { awk -v hertz="$(getconf CLK_TCK)" '{ print ($14 + $15) / hertz }'; }

# describe_vm NAME NUMBER [ELEMENTS]: in one of four shapes.
describe_vm() {
	echo "<domain type='test'><name>$1</name><memory unit='GiB'>$(($2 % 4 + 1))</memory><vcpu>$(($2 % 4 + 1))</vcpu>"
	echo "${3:-}<os><type>hvm</type></os></domain>"
}
