/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs larsd-report within its limits, and reads what it prints. */

#include "agent/report/report-cache.h"

#include <unistd.h>

#include "agent/loop/clock.h"
#include "agent/loop/command.h"
#include "agent/store/record-json.h"
#include "base/alloc.h"

#define PROGRAM_NAME "larsd-report"
#define BUS_ADDRESS_VARIABLE "DBUS_SYSTEM_BUS_ADDRESS"

#define TIMEOUT_USEC (15 * USEC_PER_MINUTE)
/* The report on the largest fleet that can be asked takes about half of this. */
#define OUTPUT_BYTES_MAX (8 * MIB)
/* However often it is asked for, the work takes at most a tenth of one processor. */
#define REST_FACTOR 9
#define REST_MIN_USEC (2 * USEC_PER_SEC)

struct ReportCache {
        sd_event *loop;
        char *command_line;

        ShownReport *latest; /* or NULL */
        usec_t latest_usec;  /* when the work on it began, on the agent's clock */
        char *failure;       /* of the last try, or NULL */

        Command *command; /* while it works */
        usec_t started_usec;
        usec_t rested_usec; /* from when it may work again */
};

char *report_program_path(void) {
        g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
        g_autofree char *directory = self ? g_path_get_dirname(self) : NULL;
        _cleanup_free_ char *beside = directory ? xasprintf("%s/" PROGRAM_NAME, directory) : NULL;

        return beside && access(beside, X_OK) == 0 ? TAKE_PTR(beside)
                                                   : xstrdup(PKGLIBEXECDIR "/" PROGRAM_NAME);
}

ReportCache *report_cache_new(sd_event *loop, const char *program_path) {
        ReportCache *cache = new0(ReportCache, 1);

        *cache = (ReportCache){ .loop = loop, .command_line = g_shell_quote(program_path) };
        return cache;
}

void report_cache_clear(ReportCache *cache) {
        command_free(cache->command);
        record_unref(cache->latest);
        free(cache->failure);
        *cache = (ReportCache){ .loop = cache->loop, .command_line = cache->command_line };
}

void report_cache_free(ReportCache *cache) {
        report_cache_clear(cache);
        g_free(cache->command_line);
        free(cache);
}

static void on_done(void *userdata, _unused_ int result, const char *failure) {
        ReportCache *cache = userdata;
        _cleanup_record_ void *report = NULL;
        usec_t now_usec = clock_now();

        if (!failure && record_from_json(&shown_report_schema, command_output(cache->command), &report) < 0)
                failure = "What " PROGRAM_NAME " printed is not a report. Are it and larsd of one release?";
        set_string(&cache->failure, failure);
        if (report) {
                record_assign(&cache->latest, report);
                cache->latest_usec = cache->started_usec;
        }
        cache->rested_usec = now_usec + MAX(REST_FACTOR * (now_usec - cache->started_usec), REST_MIN_USEC);
        g_clear_pointer(&cache->command, command_free);
}

static void start(ReportCache *cache) {
        const char *address = getenv(BUS_ADDRESS_VARIABLE);
        _cleanup_free_ char *same_bus = address ? xasprintf(BUS_ADDRESS_VARIABLE "=%s", address) : NULL;
        CommandSpec spec = { .line = cache->command_line,
                             .environment = (const char *[]){ same_bus, NULL },
                             .timeout_usec = TIMEOUT_USEC,
                             .output_bytes_max = OUTPUT_BYTES_MAX };

        cache->started_usec = clock_now();
        cache->command = command_start(cache->loop, &spec, on_done, cache);
}

ShownReport *report_cache_get(ReportCache *cache, usec_t max_age_usec) {
        usec_t now_usec = clock_now();
        bool wanted = !cache->latest || now_usec - cache->latest_usec > max_age_usec;

        if (wanted && !cache->command && now_usec >= cache->rested_usec)
                start(cache);

        ShownReport *report = cache->latest ? record_copy(cache->latest) : record_new(&shown_report_schema);
        report->working = cache->command;
        set_string(&report->error, cache->failure);
        return report;
}
