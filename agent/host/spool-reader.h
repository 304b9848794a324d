/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads the hook's spool. While libvirt's events come in they say it all, and its files are only cleared
 * away. After a time without events the files are replayed, so that no life is lost.
 *
 * Nothing is learned twice: a file's name is stored in the same transaction as what it taught, and the file
 * is removed once that is durable. */

#include "agent/daemon.h"

/* After the daemon's memo is restored. */
SpoolReader *spool_reader_new(Daemon *daemon);
void spool_reader_free(SpoolReader *reader);

/* Opens the spool if that has failed so far, and reports whether it or the hook is lacking. */
void spool_reader_check(SpoolReader *reader);

/* `domains` tells which ids are persistent. Calls back later, unless it is suspended first. */
void spool_reader_replay(SpoolReader *reader, GHashTable *domains, void (*replayed)(Daemon *daemon));
/* Leaves new files for the next replay. */
void spool_reader_suspend(SpoolReader *reader);

/* Whether this agent is the one that the hook speaks to, and whether libvirt has the hook. */
bool spool_reader_is_open(const SpoolReader *reader);
bool spool_reader_has_hook(const SpoolReader *reader);
