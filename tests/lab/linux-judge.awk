# SPDX-License-Identifier: LGPL-2.1-or-later
#
# What judge.awk can't know of the Linux guest: whether its connection broke, and whether its disk really holds
# every block that it was told had been written. Reads its consoles, and then a file "blocks" with a line for each
# block of the disk.

function harm(kind, text) {
	if (!(kind in reported))
		print text
	reported[kind] = harmed = 1
}

FILENAME ~ /\/blocks$/ {
	number[FNR - 1] = $1
	writer[FNR - 1] = $2
	next
}

/^T [0-9]+ [0-9]+ [0-9]+ [0-9]+;$/ {
	boots[$4] = 1
}

/^OFF [0-9]+;$/ {
	boots[substr($2, 1, length($2) - 1)] = 1
}

/^W [0-9]+;$/ {
	written[$2 + 0] = 1
}

/^ECHOED [0-9]+;$/ {
	echoes++
}

/^BROKEN .*;$/ {
	harm("broken", "its TCP connection broke: " substr($0, 8, length($0) - 8))
}

END {
	for (block in written) {
		blocks++
		if (number[block] != block)
			harm("lost", "its disk lost a write: block " block " doesn't hold its number")
		else if (!(writer[block] in boots))
			harm("foreign", "its disk had a second writer: block " block " is another guest's")
	}
	if (!blocks)
		harm("idle", "it never wrote to its disk")
	if (!harmed)
		print "its disk holds all " blocks " blocks that it wrote, and " echoes + 0 " numbers came back over TCP without a break"
	exit harmed
}
