# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Reads one guest's consoles from every host, and fails if they show harm. A guest that is whole prints each
# count once, so a count seen twice is a second copy or an old image, wherever and whenever it ran.
# "restarts" is how often the guest may have been shut down and started again.

function harm(text) {
	print text
	harmed = 1
}

# Seconds from one time of day to another, either way across midnight.
function elapsed(from, to) {
	return (to - from + 86400 + 43200) % 86400 - 43200
}

function note_beat(count, bad_pages, boot, second) {
	if ((boot, count) in printer && !(boot in doubled)) {
		harm("it ran twice: beat " count " came from " printer[boot, count] " and from " host)
		doubled[boot] = 1
	}
	printer[boot, count] = host
	if (bad_pages > most_bad_pages)
		most_bad_pages = bad_pages
	if (!(boot in last)) {
		boots++
		first[boot] = last[boot] = count
	}
	if (count <= first[boot]) {
		first[boot] = count
		began[boot] = second
	}
	if (count >= last[boot]) {
		last[boot] = count
		ended[boot] = second
	}
	beats++
}

# A move can cut one line in two, and spoil another where an earlier move left half a line.
function check_gaps(boot,    count, missing) {
	for (count = 1; count <= last[boot]; count++) {
		missing = (boot, count) in printer ? 0 : missing + 1
		if (missing == 3)
			harm("it skipped beats, from " count - 2 " on")
	}
}

# Two QEMUs' clocks can differ by a second.
function check_succession(boot,    other) {
	for (other in last) {
		if (other == boot || elapsed(began[boot], began[other]) < 0)
			continue
		if (elapsed(began[other], ended[boot]) > 1)
			harm("it ran twice: a second boot began " elapsed(began[other], ended[boot]) " s before the first ended")
		else if (!(boot in powered_off) && began[boot] != began[other])
			harm("it was started again without a clean shutdown")
	}
}

FNR == 1 {
	match(FILENAME, /host-.\/var\/log\//)
	host = substr(FILENAME, RSTART, length("host-a"))
}

/^T [0-9]+ [0-9]+ [0-9]+ [0-9]+;$/ {
	note_beat($2 + 0, $3 + 0, $4, $5 + 0)
}

/^OFF [0-9]+;$/ {
	powered_off[substr($2, 1, length($2) - 1)] = 1
}

END {
	if (!beats)
		harm("it never printed a heartbeat")
	if (most_bad_pages)
		harm("it found " most_bad_pages " bad pages")
	if (boots > restarts + 1)
		harm("it booted " boots " times")
	for (boot in last) {
		check_gaps(boot)
		check_succession(boot)
	}
	if (!harmed)
		print beats " heartbeats, none repeated or skipped, and no bad pages"
	exit harmed
}
