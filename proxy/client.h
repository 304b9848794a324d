/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Serves clients, each on a thread of its own. */

/* Takes over a socket that has just been accepted. Logs who it is, and hangs up if there are too many. */
void client_serve(int fd);

/* Returns how many clients still hold anything, such as a link that is being dialled. */
unsigned clients_count(void);
