/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads the hook's spool (hooks/spool.h). While libvirt's events come in they tell everything, and the files
 * are only cleared away. After a time without events the files are replayed, so that no VM's life is lost.
 *
 * Nothing is learned twice: a file's name is stored in the same transaction as what was learned from it, and
 * the file is removed once that is durable. */

#include "agent/host/domain-tracker.h"
#include "agent/log/health.h"

typedef struct SpoolReader SpoolReader;

/* It reads files on `workers`, and calls `hook_called` whenever it has found new ones. It has no spool until
 * it is checked. */
SpoolReader *spool_reader_new(sd_event *loop,
                              Workers *workers,
                              Health *health,
                              Store *store,
                              WatchProgress *progress,
                              DomainTracker *tracker,
                              void (*hook_called)(void *userdata),
                              void *userdata);
void spool_reader_free(SpoolReader *reader);

/* Opens the spool unless it is open, and reports whether it or the hook is lacking. Does nothing unless the
 * URI is that of the system's QEMU driver, the only one that calls the hook. */
void spool_reader_check(SpoolReader *reader, const char *libvirt_uri);

/* Tells the tracker of the starts and stops in the files that are new. `domains` maps each id to whether it
 * is persistent, and must last until `replayed` is called, later, or the reader is suspended. */
void spool_reader_replay(SpoolReader *reader,
                         GHashTable *domains,
                         void (*replayed)(void *userdata),
                         void *userdata);
/* Cancels a replay, and leaves new files for the next. */
void spool_reader_suspend(SpoolReader *reader);

/* Returns whether this daemon has the spool, and so is the one that the hook speaks to. */
bool spool_reader_is_open(const SpoolReader *reader);
/* Returns whether the hook is installed where libvirt runs it. */
bool spool_reader_has_hook(const SpoolReader *reader);
