/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Measures the link to each connected peer, for the predicted cost of a move. */

#include "agent/daemon.h"

Links *links_new(Daemon *daemon);
void links_free(Links *links);

/* Measures soon, and from then on periodically while any peer is up. */
void links_refresh(Links *links);
