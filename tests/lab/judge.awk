# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Reads one guest's consoles from every host, and fails if they show harm. A guest that is whole prints each
# count once, so a count seen twice is a second copy or an old image, wherever and whenever it ran.
# The same goes for its writes, whose numbers go on from one boot to the next.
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

function harm_once(kind, text) {
	if (!(kind in reported))
		harm(text)
	reported[kind] = 1
}

function note_write(number) {
	if (number in writer)
		harm_once("rewrite", "its disk lost a write or had a second writer: write " number " came from " \
			writer[number] " and from " host)
	writer[number] = host
	writes++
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

/^W [0-9]+;$/ {
	note_write($2 + 0)
}

/^LOST [0-9]+;$/ {
	harm_once($1, "its disk lost a write: on " host " it missed write " ($2 + 0))
}

/^FOREIGN [0-9]+;$/ {
	harm_once($1, "its disk had a second writer: on " host " it found a write " ($2 + 0) " that it hadn't made")
}

/^IOERROR [0-9]+;$/ {
	harm_once($1, "its disk failed: on " host " it got an I/O error after write " ($2 + 0))
}

/^NODISK [0-9]+;$/ {
	harm_once($1, "it booted on " host " without its disk")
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
		print beats " heartbeats, none repeated or skipped, " (writes ? writes " writes to its disk, none lost, " : "") \
			"and no bad pages"
	exit harmed
}
