/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Prints a table with aligned columns. Control characters in its cells are escaped. */

typedef struct Listing Listing;

/* Returns an empty table with these headings, which end with NULL. A heading's first character may say what
 * its column holds: '>' for figures, '*' for keywords that are coloured by their meaning, and '!' for what
 * needs attention. */
Listing *listing_new(const char *heading, ...) __attribute__((sentinel));
/* Adds a row, given as one string for each column. An empty or NULL string is shown as "-". */
void listing_add(Listing *listing, ...);
/* Prints the table, and frees it. */
void listing_print(Listing *listing);
