/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What only a terminal gets: a pager, colour and wrapped lines. A pager doesn't change these answers. */

#include "base/macro.h"

#define ANSI_RED "\033[1;31m"
#define ANSI_GREEN "\033[32m"
#define ANSI_YELLOW "\033[33m"
#define ANSI_NORMAL "\033[0m"

/* Its width, or 0 if the output goes elsewhere. */
size_t terminal_columns(void);
bool terminal_has_colour(void);

/* From now on the output goes through $PAGER or less, if it is a terminal's. */
void pager_open(void);
/* Waits until the reader has quit. */
void pager_close(void);
