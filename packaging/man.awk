# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Makes a manual page of a page under docs/, so that each fact is written once. Tables become tagged lists,
# which stay readable in 80 columns.
#
#     awk -v page=larsd.8 -v summary=TEXT -v version=1.0 -v docdir=DIRECTORY -f man.awk docs/larsd.md

function replace(text, old, new,    at, done) {
	for (done = ""; (at = index(text, old)) > 0; text = substr(text, at + length(old)))
		done = done substr(text, 1, at - 1) new
	return done text
}

function escape(text,    i) {
	text = replace(replace(text, "\\", "\\e"), "-", "\\-")
	text = replace(replace(text, "'", "\\(aq"), "\"", "\\(dq")
	for (i = 1; i in glyphs; i += 2)
		text = replace(text, glyphs[i], "\\[" glyphs[i + 1] "]")
	return text ~ /^\./ ? "\\&" text : text
}

# A link keeps its text, and names the file if it leads to another page.
function unlink(text,    link, label, target, done) {
	for (done = ""; match(text, /\[[^][]*\]\([^)]*\)/); text = substr(text, RSTART + RLENGTH)) {
		link = substr(text, RSTART + 1, RLENGTH - 2)
		label = substr(link, 1, index(link, "](") - 1)
		target = substr(link, length(label) + 3)
		sub(/#.*/, "", target)
		if (target ~ /^[a-z-]+\.md$/)
			has_links = 1
		done = done substr(text, 1, RSTART - 1) label (target == "" || index(label, target) ? "" : " (" target ")")
	}
	return done text
}

# Code and strong text are both bold, and may go on in the next line.
function inline(text,    parts, count, i, done) {
	count = split(escape(unlink(text)), parts, "`")
	for (i = 1; i <= count; i++) {
		if (i > 1)
			done = done ((in_span = !in_span) ? "\\fB" : "\\fR")
		while (!in_span && sub(/\*\*/, in_strong ? "\\fR" : "\\fB", parts[i]))
			in_strong = !in_strong
		done = done parts[i]
	}
	return done
}

function split_row(line, cells,    count, i) {
	line = replace(line, "\\|", "\001")
	gsub(/^\| *| *\| *$/, "", line)
	count = split(line, cells, / *\| */)
	for (i = 1; i <= count; i++)
		cells[i] = replace(cells[i], "\001", "|")
	return count
}

# The first cell is the tag and the last is the text. Those between go under their headings.
function print_row(line,    cells, count, i) {
	count = split_row(line, cells)
	print ".TP\n" (cells[1] == "" ? "\\&" : inline(cells[1]))
	for (i = 2; i <= count; i++)
		if (cells[i] != "")
			print (i < count && headings[i] != "" ? "\\fI" inline(headings[i]) ":\\fR " : "") inline(cells[i]) "\n.br"
}

# Ends the block that is open, and starts one of this kind.
function enter(kind) {
	if (kind == block)
		return
	if (block == "code")
		print ".EE\n.RE"
	if (kind == "code")
		print ".PP\n.RS 4\n.EX"
	if (kind == "text")
		print ".PP"
	block = kind
}

BEGIN {
	split("µ mc × mu − mi ≤ <= ≥ >= → -> ← <- – en — em ± +- ’ cq", glyphs, " ")
	name = section = page
	sub(/\.[0-9]$/, "", name)
	sub(/.*\./, "", section)
	print ".TH " toupper(name) " " section " \"\" \"larsd " version "\" larsd"
	print ".nr HY 0\n.nh\n.ad l\n.SH NAME\n" escape(name) " \\- " escape(summary) "\n.SH DESCRIPTION"
}

/^ *```/ { enter((fenced = !fenced) ? "code" : ""); next }
fenced { print escape($0); next }
/^ *$/ { enter(""); next }
/^    / && (block == "" || block == "code") { enter("code"); print escape(substr($0, 5)); next }
/^# |^<!--/ { next }
/^## / { enter(""); gsub(/`/, ""); print ".SH " escape(toupper(substr($0, 4))); next }
/^###+ / { enter(""); sub(/^#+ /, ""); print ".SS " inline($0); next }
/^\|/ && block != "table" { enter("table"); split_row($0, headings); next }
/^\|[-:| ]+$/ { next }
/^\|/ { print_row($0); next }
/^ *- / { enter("list"); sub(/^ *- /, ""); print ".IP \\(bu 2\n" inline($0); next }
/^[0-9]+\. / && block != "text" { enter("list"); print ".IP " $1 " 4"; sub(/^[^ ]+ /, ""); print inline($0); next }
{ if (block != "list") enter("text"); sub(/^ +/, ""); print inline($0) }

END {
	enter("")
	print ".SH SEE ALSO\n\\fBlarsd\\fR(8), \\fBlarsctl\\fR(1), \\fBlarsd.conf\\fR(5), \\fBorg.larsd.Agent1\\fR(5)"
	print ".PP\nThe whole manual" (has_links ? ", with the pages named here," : "") " is in " escape(docdir) "."
}
