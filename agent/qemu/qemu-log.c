/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds out how often a VM was started, and why it stopped, from libvirt's own lines at the end of its
 * log. */

#include "agent/qemu/qemu-log.h"

#include <errno.h>
#include <glib.h>

#include "agent/storage/host-file.h"
#include "base/alloc.h"

#define LOG_DIRECTORY "/var/log/libvirt/qemu"

/* A start takes some 5 KiB of the log, and a migration two lines. */
#define TAIL_BYTES (256 * KIB)

#define TIME_EXAMPLE "2024-01-31 12:00:00.000+0000"

/* What libvirt says in a line of its own that isn't older than `since_usec`; else NULL. */
static const char *recent_message(const char *line, usec_t since_usec) {
        size_t length = strlen(TIME_EXAMPLE);

        if (strlen(line) < length || !g_str_has_prefix(line + length, ": "))
                return NULL;

        g_autofree char *text = g_strndup(line, length);
        g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
        if (!time)
                return NULL;

        usec_t usec = (usec_t) g_date_time_to_unix(time) * USEC_PER_SEC +
                      (usec_t) g_date_time_get_microsecond(time);
        return usec + USEC_PER_MSEC >= since_usec ? line + length + strlen(": ") : NULL;
}

static StopCause cause_of(const char *reason) {
        static const struct {
                const char *reason;
                StopCause cause;
        } causes[] = {
                { "crashed", STOP_CRASHED },         { "failed", STOP_CRASHED },
                { "shutdown", STOP_SHUTDOWN },       { "destroyed", STOP_DESTROYED },
                { "from snapshot", STOP_DESTROYED }, { "saved", STOP_SAVED },
                { "migrated", STOP_MIGRATED },
        };

        for (size_t i = 0; i < ELEMENTSOF(causes); i++)
                if (streq(causes[i].reason, reason))
                        return causes[i].cause;
        return STOP_UNKNOWN;
}

LogHistory qemu_log_parse(const char *log, usec_t since_usec) {
        static const char ending[] = "shutting down, reason=";
        g_auto(GStrv) lines = g_strsplit(log, "\n", -1);
        LogHistory history = { 0 };

        for (char **line = lines; *line; line++) {
                const char *message = recent_message(*line, since_usec);
                if (!message)
                        continue;

                /* All later lines count, even if the clock has been set back. */
                since_usec = 0;
                if (streq(message, "initiating migration"))
                        history.migrations++;
                else if (g_str_has_prefix(message, "starting up")) {
                        history.starts++;
                        history.stop = STOP_UNKNOWN;
                } else if (history.stop == STOP_UNKNOWN && g_str_has_prefix(message, ending))
                        /* A libvirtd that is restarted as a VM ends finds it gone, and logs a second end. */
                        history.stop = cause_of(message + strlen(ending));
        }
        return history;
}

static void append(const void *data, size_t size, void *text) {
        g_string_append_len(text, data, (gssize) size);
}

char *qemu_log_path(const char *vm_name) {
        return xasprintf(LOG_DIRECTORY "/%s.log", strempty(vm_name));
}

static int open_log(HostFile *file, virConnectPtr connection, const char *vm_name) {
        _cleanup_free_ char *path = qemu_log_path(vm_name);

        /* On the target the name comes from a peer. */
        return strchr(strempty(vm_name), '/') ? -EINVAL : host_file_open(file, connection, path, NULL);
}

uint64_t qemu_log_size(virConnectPtr connection, const char *vm_name) {
        _cleanup_host_file_ HostFile file = { 0 };

        return open_log(&file, connection, vm_name) < 0 ? 0 : file.bytes;
}

LogHistory
qemu_log_read(virConnectPtr connection, const char *vm_name, uint64_t skip_bytes, usec_t since_usec) {
        _cleanup_host_file_ HostFile file = { 0 };
        g_autoptr(GString) tail = g_string_new(NULL);

        if (open_log(&file, connection, vm_name) < 0 || file.bytes == skip_bytes)
                return (LogHistory){ 0 };

        /* A log that has shrunk was rotated, so all of it is new. */
        uint64_t offset =
                MAX(file.bytes > skip_bytes ? skip_bytes : 0, file.bytes - MIN(file.bytes, TAIL_BYTES));
        if (host_file_read(&file, offset, append, tail, NULL) < 0)
                return (LogHistory){ 0 };
        return qemu_log_parse(tail->str, since_usec);
}
