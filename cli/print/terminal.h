/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What only a terminal gets: a pager, colour and wrapped lines. Output through a pager still counts as
 * output to a terminal. */

#include "base/macro.h"

#define ANSI_RED "\033[1;31m"
#define ANSI_GREEN "\033[32m"
#define ANSI_YELLOW "\033[33m"
#define ANSI_NORMAL "\033[0m"

/* Returns the terminal's width, or 0 if standard output is not a terminal. */
size_t terminal_columns(void);
/* Returns whether to print colour. TERM=dumb and NO_COLOR turn it off. */
bool terminal_has_colour(void);

/* Sends all further output through $PAGER or less, if it goes to a terminal. */
void pager_open(void);
/* Closes the output, and waits until the user has quit the pager. Does nothing if there is none. */
void pager_close(void);
