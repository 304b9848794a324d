/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsd-report: works out the report on the fleet's last week, and prints it for the agent, which runs this
 * when GetReport is called. It is a process of its own because the replays take much time and memory. It
 * takes no arguments, and its output is private to larsd. */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/print/text.h"
#include "cli/report/record.h"
#include "cli/util/file.h"

#define MEMORY_BYTES_MAX (2 * GIB)
#define LOWEST_PRIORITY 19

/* Limits what the process may map beyond what it has already. */
static void limit_memory(void) {
        g_autofree char *sizes = NULL;

        if (!g_file_get_contents("/proc/self/statm", &sizes, NULL, NULL))
                return;

        rlim_t bytes = g_ascii_strtoull(sizes, NULL, 10) * (rlim_t) getpagesize() + MEMORY_BYTES_MAX;
        (void) setrlimit(RLIMIT_AS, &(struct rlimit){ bytes, bytes });
}

/* The host's VMs and its agent matter more than a report. If a step fails, the report is still made. */
static void give_way(void) {
        _cleanup_(fclosep) FILE *oom_score = fopen("/proc/self/oom_score_adj", "we");

        if (oom_score)
                fputs("1000", oom_score);
        (void) setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
        (void) prctl(PR_SET_PDEATHSIG, SIGKILL);
        limit_memory();
}

static int collect(FleetReport *report, Error *error) {
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;

        int r = client_open(&bus, error);
        if (r >= 0)
                r = fleet_query_open(bus, ALL_HOSTS, &fleet, error);
        return r < 0 ? r : fleet_report_collect(report, fleet, 0, USEC_INFINITY, error);
}

int main(void) {
        _cleanup_(fleet_report_freep) FleetReport *report = fleet_report_new();
        Error error;

        give_way();
        if (collect(report, &error) < 0)
                return print_error("%s", error.message);
        if (report->advising)
                fleet_report_replay(report);

        _cleanup_record_ ShownReport *shown = report_to_record(report);
        print_json_line(record_to_json_verbatim(shown));
        if (fflush(stdout) != 0 || ferror(stdout))
                return print_error("Can't write the output: %s.", strerror(errno));
        return EXIT_SUCCESS;
}
