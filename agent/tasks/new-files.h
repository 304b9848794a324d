/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The files that an incoming move has made on this host. A note in the state directory lists them, and no
 * other file is removed when the move is given up. */

#include "agent/storage/volume.h"
#include "agent/tasks/work.h"

typedef enum NewFileKind {
        NEW_DISK,                  /* that a migration copies into */
        NEW_MEDIUM,                /* that is being fetched, and isn't whole yet */
        NEW_DISK_OF_FIRST_RELEASE, /* which made them at the probe, before the journal said that the move had
                                      begun */
} NewFileKind;

/* Adds to `facts` how much is free for the file, and on which file system. */
int new_file_add_space(HostFile *file, char **facts, Error *error);

/* Creates the file for QEMU's user, and notes it. */
int new_file_create(const Work *work, NewFileKind kind, HostFile *file, NewVolume volume, Error *error);
bool new_file_is_noted(const Work *work, NewFileKind kind, const char *path);

/* Removes the note, so that the files stay. */
int new_files_keep(const Work *work, NewFileKind kind, Error *error);
/* Removes the files, unless they have been kept. */
int new_files_drop(const Work *work, NewFileKind kind, Error *error);
