/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A move's mark on this host is a small file beside the database, named after the VM. It shows that the
 * move is still the last thing that larsd did to the VM here, which a journal from a backup can't. The hook
 * looks for the source's marks too. These calls may block. */

#include "base/error.h"
#include "base/units.h"

typedef struct MoveMark {
        uint64_t move_id;
        uint64_t log_bytes; /* a start of the VM beyond this point in libvirt's log is somebody else's, */
        bool loaded;        /* but for the first, which made the move's copy, */
        bool loading;       /* or may have tried to */
        bool retired;       /* the source has given the VM up, and undefined it */
        bool was_defined;   /* the move has defined the VM here */
        bool has_run;       /* the VM may have run since the move stopped it */
        char passwords[65]; /* a digest of the passwords in the VM's definition, which the journal lacks */
} MoveMark;

/* Returns the path of the marks' directory as a new string. */
char *move_marks_directory(const char *state_directory);

/* Returns false if the VM has no mark, or that of another move. `ret` may be NULL. */
bool move_mark_read(
        const char *state_directory, const char *vm_id, bool incoming, uint64_t move_id, MoveMark *ret);
/* Replaces the VM's mark for that direction. It is durable on return. */
int move_mark_write(
        const char *state_directory, const char *vm_id, bool incoming, const MoveMark *mark, Error *error);
/* Sets `retired` in the source's mark, also on a full disk. The hook then no longer holds the VM back. */
int move_mark_retire(const char *state_directory, const char *vm_id, Error *error);
/* Removes the mark if it is that move's, or with a `move_id` of 0 any move's. Succeeds if there is none. */
int move_mark_remove(
        const char *state_directory, const char *vm_id, bool incoming, uint64_t move_id, Error *error);

/* Sets `has_run` in the mark of each move for which `remembers` returns false, as after a restored database,
 * so that the move can no longer start its VM. The mark stays, and the hook goes on holding the VM back. */
int move_marks_expire(const char *state_directory,
                      bool (*remembers)(uint64_t move_id, void *userdata),
                      void *userdata,
                      Error *error);
