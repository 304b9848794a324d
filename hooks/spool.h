/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The spool carries events from the hook to the agent, whether the agent runs or not. Each event is one
 * file, renamed into place when it is whole. The agent makes the directory, watches it for IN_MOVED_TO, and
 * removes a file once it has stored what the file says. The hook gives its files to the directory's owner,
 * and writes nothing where no agent has ever run.
 *
 * A file is "key=value" lines, an empty line, and XML. Readers skip keys that they don't know.
 *
 *     larsd-spool=1
 *     kind=stopped
 *     ...
 *
 * Everything here needs libc alone, and returns -errno. */

#include "base/macro.h"

#define SPOOL_DIRECTORY LOCALSTATEDIR "/lib/larsd/spool"

enum {
        SPOOL_VERSION = 1,
        /* A full spool drops new events. Counting this many files takes the hook a millisecond or two. */
        SPOOL_FILES_MAX = 4096,
        /* Without its devices a domain's XML has a few KiB, even with a manager's metadata. */
        SPOOL_XML_BYTES_MAX = 32 * 1024,
        SPOOL_FILE_BYTES_MAX = SPOOL_XML_BYTES_MAX + 4096,
};

typedef enum SpoolKind {
        /* A migration or a restore begins here, so the VM's next SPOOL_STARTED is no birth. */
        SPOOL_ARRIVING,
        SPOOL_STARTED, /* its QEMU runs; after SPOOL_ARRIVING, its memory has yet to come */
        SPOOL_STOPPED, /* its QEMU is gone; a start that failed gives this with no SPOOL_STARTED */
} SpoolKind;

/* No string is NULL. What the hook could not find out is empty. */
typedef struct SpoolEvent {
        SpoolKind kind;
        uint64_t realtime_usec;
        uint64_t boottime_usec; /* CLOCK_BOOTTIME, of the boot below */
        const char *boot_id;    /* as /proc/sys/kernel/random/boot_id spells it */
        const char *vm_id;
        const char *name;
        /* Of an arrival, "migrate" or "restore". Of a stop, libvirt's word: "shutdown", "destroyed",
         * "crashed", "migrated", "saved", "failed", "from-snapshot", "daemon" or "unknown". */
        const char *reason;
        bool host_stopping; /* the host was shutting down, so a stop is no exit whatever its reason */
        /* A <domain> with all that precedes its <devices>: name, UUID, metadata, memory and vCPUs. */
        const char *xml;
} SpoolEvent;

/* Makes the directory if need be, closed to other users, and returns a descriptor for it. */
int spool_create(const char *path);

/* Gives the names of the files that wait, oldest first and ended by NULL, and returns their number. Also
 * clears away what a hook that died has left half written. Start watching before the first call. */
int spool_list(int spool_fd, char ***ret_files);
void spool_list_free(char **files);
DEFINE_CLEANUP(char **, spool_list_free)

/* The event and its strings are one allocation, for free(). Returns -EBADMSG if the file is damaged, as
 * after a power cut, and -EPROTONOSUPPORT if it has another version. */
int spool_read(int spool_fd, const char *file, SpoolEvent **ret_event);

/* Deletes the file. The caller syncs the directory. */
int spool_remove(int spool_fd, const char *file);

/* The hook's side: adds one file for the event. Returns -ENOBUFS if the spool is full. */
int spool_write(int spool_fd, const SpoolEvent *event);
