/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* How far the daemon has followed this host's VMs. It is stored, so that the next start knows since when it
 * has missed events, and which of the hook's files it has learned from already. */

#include "agent/store/store.h"

typedef struct WatchProgress WatchProgress;

WatchProgress *watch_progress_new(Store *store);
void watch_progress_free(WatchProgress *progress);

/* Replaces all of it by the record that store_load() gave. */
void watch_progress_restore(WatchProgress *progress, const WatchRecord *record);
/* Stores it, in one transaction with whatever the agent stores in this turn of the loop. No other function
 * here stores anything. */
void watch_progress_save(WatchProgress *progress);

/* The last time at which the daemon knew which VMs run; 0 if it never has. */
usec_t watch_progress_watched_usec(const WatchProgress *progress);
void watch_progress_set_watched(WatchProgress *progress, usec_t at_usec);

/* When the hook last called, on the wall clock; 0 if it never has. */
usec_t watch_progress_hook_called_usec(const WatchProgress *progress);
void watch_progress_set_hook_called(WatchProgress *progress, usec_t wall_usec);

/* A SpooledFile for each file of the hook's spool that has been read and may still exist, oldest first. */
const GPtrArray *watch_progress_files(const WatchProgress *progress);
void watch_progress_add_file(WatchProgress *progress, const SpooledFile *file);
/* Drops the oldest `count` from that list. */
void watch_progress_forget_files(WatchProgress *progress, guint count);
