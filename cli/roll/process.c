/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Tells processes apart by their boot, their id and their start time. */

#include "cli/roll/process.h"

#include <errno.h>
#include <signal.h>
#include <systemd/sd-id128.h>

#include "base/alloc.h"

/* In /proc/PID/stat, counted from the state, which follows the name. */
#define START_TIME_FIELD 19

static bool read_stat(pid_t pid, uint64_t *ret_start_ticks, bool *ret_ended) {
        _cleanup_free_ char *path = xasprintf("/proc/%d/stat", (int) pid);
        g_autofree char *text = NULL;

        const char *name_end = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
        if (!name_end || name_end[1] != ' ')
                return false;

        g_auto(GStrv) fields = g_strsplit(name_end + 2, " ", -1);
        if (g_strv_length(fields) <= START_TIME_FIELD)
                return false;
        *ret_start_ticks = g_ascii_strtoull(fields[START_TIME_FIELD], NULL, 10);
        *ret_ended = streq(fields[0], "Z");
        return true;
}

/* Returns a new record that says only where this larsctl runs. */
static RollProcess *process_here(const Crew *crew) {
        RollProcess *process = record_new(&roll_process_schema);
        g_autofree char *pid_namespace = g_file_read_link("/proc/self/ns/pid", NULL);
        sd_id128_t boot_id;

        process->host = xstrdup(crew->own_host);
        process->pid_namespace = xstrdup(pid_namespace);
        if (sd_id128_get_boot(&boot_id) >= 0)
                process->boot_id = xstrdup(sd_id128_to_string(boot_id, (char[SD_ID128_STRING_MAX]){ 0 }));
        return process;
}

RollProcess *process_identify(const Crew *crew, pid_t pid) {
        _cleanup_record_ RollProcess *process = process_here(crew);
        bool ended;

        process->pid = (uint32_t) pid;
        return read_stat(pid, &process->start_ticks, &ended) ? TAKE_PTR(process) : NULL;
}

static bool is_of_another_boot(const RollProcess *process, const char *boot_id) {
        return !isempty(process->boot_id) && !isempty(boot_id) && !streq(process->boot_id, boot_id);
}

EarlierCommand process_look_for(const Crew *crew, const RollProcess *process) {
        _cleanup_record_ RollProcess *here = process_here(crew);
        uint64_t start_ticks;
        bool ended;

        if (!process || process->pid == 0 || process->pid > INT32_MAX)
                return EARLIER_UNKNOWN;
        if (!streq(process->host, here->host)) {
                _cleanup_record_ RollStatus *status = crew_status(crew, strempty(process->host));

                return status && is_of_another_boot(process, status->boot_id) ? EARLIER_ENDED
                                                                              : EARLIER_UNKNOWN;
        }
        if (is_of_another_boot(process, here->boot_id))
                return EARLIER_ENDED;
        if (!streq(process->pid_namespace, here->pid_namespace))
                return EARLIER_UNKNOWN;
        if (read_stat((pid_t) process->pid, &start_ticks, &ended))
                return ended || start_ticks != process->start_ticks ? EARLIER_ENDED : EARLIER_RUNNING;

        /* /proc may hide another user's processes. */
        return kill((pid_t) process->pid, 0) < 0 && errno == ESRCH ? EARLIER_ENDED : EARLIER_UNKNOWN;
}
