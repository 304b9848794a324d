/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Merges the records that have the same peer and cause, come from different hosts, and agree in time. */

#include "cli/client/absences.h"

#include "base/alloc.h"

/* Hosts notice a silence within the link's timeout of each other, and their clocks differ a little. */
#define SAME_ABSENCE_USEC (30 * USEC_PER_SEC)

typedef struct AbsenceReport {
        const char *host;
        const Absence *absence;
} AbsenceReport;

static void merged_absence_free(void *pointer) {
        MergedAbsence *merged = pointer;

        record_unref(merged->absence);
        g_ptr_array_unref(merged->hosts);
        free(merged);
}

static usec_t end_of(const Absence *absence) {
        return absence->until_usec > 0 ? absence->until_usec : USEC_INFINITY;
}

static int compare_reports(const void *left, const void *right) {
        const Absence *a = ((const AbsenceReport *) left)->absence,
                      *b = ((const AbsenceReport *) right)->absence;

        return (a->from_usec > b->from_usec) - (a->from_usec < b->from_usec);
}

/* Nothing in `all` began later than the report's absence. */
static MergedAbsence *find_same(const GPtrArray *all, const AbsenceReport *report) {
        const Absence *absence = report->absence;

        for (guint i = all->len; i-- > 0;) {
                MergedAbsence *merged = all->pdata[i];
                const Absence *known = merged->absence;

                if (absence->from_usec - known->from_usec > SAME_ABSENCE_USEC)
                        break;
                if (streq(known->peer, absence->peer) && known->cause == absence->cause &&
                    absence->from_usec <= end_of(known) &&
                    !g_ptr_array_find(merged->hosts, report->host, NULL))
                        return merged;
        }
        return NULL;
}

static void add_report(GPtrArray *all, const AbsenceReport *report) {
        MergedAbsence *merged = find_same(all, report);

        if (!merged) {
                merged = new0(MergedAbsence, 1);
                *merged = (MergedAbsence){ record_copy(report->absence), g_ptr_array_new(), report->host };
                g_ptr_array_add(all, merged);
        }

        g_ptr_array_add(merged->hosts, (char *) report->host);
        if (end_of(report->absence) < end_of(merged->absence)) {
                merged->absence->until_usec = report->absence->until_usec;
                merged->back_host = report->host;
        }
}

GPtrArray *absences_merge(const GPtrArray *hosts) {
        g_autoptr(GArray) reports = g_array_new(false, false, sizeof(AbsenceReport));
        GPtrArray *all = g_ptr_array_new_with_free_func(merged_absence_free);

        LIST_FOREACH(const QueriedHost, host, hosts)
                LIST_FOREACH(const Absence, absence, host->records)
                        g_array_append_vals(reports, &(AbsenceReport){ host->name, absence }, 1);
        g_array_sort(reports, compare_reports);
        ARRAY_FOREACH(const AbsenceReport, report, reports)
                add_report(all, report);
        return all;
}
