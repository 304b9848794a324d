/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Measures the work behind GetReport, apart from collecting the records: it makes a fleet's history by
 * replaying a trace in advise mode, and then works out the report on that. */

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

#include "cli/print/json.h"
#include "cli/report/record.h"
#include "sim/trace/reader.h"

int main(int argc, char **argv) {
        _cleanup_(fleet_report_freep) FleetReport *report = fleet_report_new();
        _cleanup_record_ Settings *settings = settings_new();
        _cleanup_(trace_freep) Trace *trace = NULL;
        Error error = { "Usage: bench-report TRACE" };
        struct rusage usage;

        settings->room = (Resources){ 64, 256 * GIB };
        if (argc != 2 ||
            trace_read((const char *const *) argv + 1, 1, NULL, settings->room, &trace, &error) < 0) {
                fprintf(stderr, "%s\n", error.message);
                return EXIT_FAILURE;
        }
        (void) replay(trace,
                      &(ReplayOptions){
                              .fleet = { settings, POLICY_NONE, .seed = 1, .history = report->history } });
        report->advising = true;
        report->min_busy_hosts = settings->min_busy_hosts;

        clock_t began = clock();
        fleet_report_replay(report);
        _cleanup_record_ ShownReport *shown = report_to_record(report);
        json_object *json = record_to_json_verbatim(shown);
        size_t bytes = strlen(json_object_to_json_string_ext(json, JSON_C_TO_STRING_PLAIN));

        json_object_put(json);
        (void) getrusage(RUSAGE_SELF, &usage);
        printf("%u hosts, %u VMs: %zu replays in %.0f s of processor time and %s of memory; the record has "
               "%s.\n"
               "A replay that acts takes %" PRIu64 " units of work.\n",
               report->history->hosts->len,
               trace->vms->len,
               1 + list_length(shown->alternatives),
               (double) (clock() - began) / CLOCKS_PER_SEC,
               FORMAT_SIZE((uint64_t) usage.ru_maxrss * KIB),
               FORMAT_SIZE(bytes),
               report->ladders[CLOSINGS_IGNORED].chosen.score.work);
        return EXIT_SUCCESS;
}
