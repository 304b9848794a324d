/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/tasks/qemu-log.h"

#include <glib.h>

#include "agent/tasks/host-file.h"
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

static LogVerdict judge_ending(const char *reason, unsigned migrations) {
        /* A libvirtd that is restarted as a migration ends finds the VM gone, or ends it, and can't say why.
         */
        static const char *const unexplained[] = { "crashed", "daemon", "unknown", NULL };

        if (g_strv_contains(unexplained, reason))
                return LOG_SILENT;
        if (!streq(reason, "migrated"))
                return LOG_OTHER;
        /* With none, the log was rotated or the clock was set back. */
        return migrations == 1 ? LOG_MIGRATED : LOG_SILENT;
}

LogVerdict qemu_log_judge(const char *log, usec_t since_usec) {
        static const char ending[] = "shutting down, reason=";
        g_auto(GStrv) lines = g_strsplit(log, "\n", -1);
        LogVerdict verdict = LOG_SILENT;
        unsigned migrations = 0;

        for (char **line = lines; *line; line++) {
                const char *message = recent_message(*line, since_usec);

                if (!message)
                        continue;
                if (streq(message, "initiating migration"))
                        migrations++;
                if (migrations > 1 || g_str_has_prefix(message, "starting up"))
                        return LOG_OTHER;
                if (verdict == LOG_SILENT && g_str_has_prefix(message, ending))
                        verdict = judge_ending(message + strlen(ending), migrations);
        }
        return verdict;
}

static void append(const void *data, size_t size, void *text) {
        g_string_append_len(text, data, (gssize) size);
}

LogVerdict qemu_log_read(virConnectPtr connection, const char *vm_name, usec_t since_usec) {
        _cleanup_free_ char *path = xasprintf(LOG_DIRECTORY "/%s.log", strempty(vm_name));
        _cleanup_host_file_ HostFile file = { 0 };
        g_autoptr(GString) tail = g_string_new(NULL);

        if (host_file_open(&file, connection, path, NULL) < 0 ||
            host_file_read(&file, file.bytes - MIN(file.bytes, TAIL_BYTES), append, tail, NULL) < 0)
                return LOG_SILENT;
        return qemu_log_judge(tail->str, since_usec);
}
