/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What only a terminal gets: a pager, colour and wrapped lines. A pager doesn't change these answers. */

#include "base/macro.h"

/* Its width, or 0 if the output goes elsewhere. */
size_t terminal_columns(void);
bool terminal_has_colour(void);

/* From now on the output goes through $PAGER or less, if it is a terminal's. */
void pager_open(void);
/* Waits until the reader has quit. */
void pager_close(void);
