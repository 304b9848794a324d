# SPDX-License-Identifier: LGPL-2.1-or-later
#
# Rewords a page of docs/ for a terminal, from Markdown to Markdown.

# The section NAME takes the place of the title. The other sections are in capitals.
1d
s/^## .*/\U&/

# A terminal can't follow a link, so a link to another page names that page: as a manual page if it is one,
# and otherwise by its file.
s/\[([^][]*)\]\(#[^)]*\)/\1/g
s/\[larsctl\]\(larsctl\.md\)/**larsctl**(1)/g
s/\[([^][]*)\]\(larsctl\.md[^)]*\)/\1 (see **larsctl**(1))/g
s/\[([^][]*)\]\(larsd\.md[^)]*\)/\1 (see **larsd**(8))/g
s/\[([^][]*)\]\(larsd-proxy\.md[^)]*\)/\1 (see **larsd-proxy**(8))/g
s/\[([^][]*)\]\(configuration\.md[^)]*\)/\1 (see **larsd.conf**(5))/g
s/\[([^][]*)\]\(bus\.md[^)]*\)/\1 (see **org.larsd.Agent1**(5))/g
s/\[([^][]*)\]\(([^#)]*)[^)]*\)/\1 (see \2)/g

# A table becomes a definition list, since columns of prose don't fit in 80 characters. The hold space has the
# table's headings, and is empty outside a table.
/^\|/! {
	x
	z
	x
	b
}
/^[-:| ]+$/d
s/ *\| */\t/g
s/\\\t/|/g
x
/^$/d
x

# The cells are now between tabs, with the headings on a second line. The first cell is the term and the last is
# the definition. Each cell between them gets a line, with its heading, unless it is empty.
G
s/^\t([^\t]*)(.*\n)\t[^\t]*/\1\r: \2/
:cell
s/^([^\t]*)\t(\t.*\t\n)\t[^\t]*/\1\2/
t cell
s/^([^\t]*)\t([^\t]+)(\t.*\t\n)\t([^\t]*)/\1*\4:* \2  \r  \3/
t cell
s/\n.*/\n/
s/\t//g
s/\r/\n/g
