/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Fetches a recent report from the agent, and says what is in it in a few lines. */

#include "cli/show/savings.h"

#include "cli/print/energy.h"
#include "cli/print/format.h"
#include "cli/print/text.h"
#include "cli/report/energy.h"
#include "cli/report/html.h"
#include "dbus/records/shown-report.h"

/* A report is renewed once it is older than this part of the time that it covers: six hours for a week. */
#define SPAN_TO_AGE 28
#define WAIT_USEC (1500 * USEC_PER_MSEC)
#define POLL_USEC (50 * USEC_PER_MSEC)
#define GAPS_SHOWN 2

/* Returns a new record, or NULL. An older agent lacks the method. */
static ShownReport *get_report(sd_bus *bus, usec_t max_age_usec) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        ShownReport *report;

        if (client_call(bus, "GetReport", &reply, &(Error){ 0 }, "t", max_age_usec) < 0 ||
            unmarshal_record(reply, &shown_report_schema, &report) < 0)
                return NULL;
        return report;
}

/* Returns whether the report is older than the time that it covers, divided by `span_to_age`. One without
 * watts always is, since it is missing or from before the host had them. */
static bool is_outdated(const ShownReport *report, unsigned span_to_age) {
        return !report->has_watts || usec_sub((usec_t) g_get_real_time(), report->made_usec) >
                                             usec_sub(report->until_usec, report->since_usec) / span_to_age;
}

static ShownReport *read_report(sd_bus *bus, const ShownHost *host) {
        gint64 deadline_usec = g_get_monotonic_time() + (gint64) WAIT_USEC;
        ShownReport *report = host->idle_watts > 0 ? get_report(bus, USEC_INFINITY) : NULL;

        if (report && !report->working && is_outdated(report, SPAN_TO_AGE)) {
                record_unref(report);
                report = get_report(bus, 0);
        }
        /* An outdated report will do meanwhile, unless it is older than all the time that it covers. */
        while (report && report->working && is_outdated(report, 1) &&
               g_get_monotonic_time() < deadline_usec) {
                g_usleep(POLL_USEC);
                record_unref(report);
                report = get_report(bus, USEC_INFINITY);
        }
        return report;
}

static FleetTotals totals_of(const ShownReport *report) {
        FleetTotals totals = { .times = { report->busy_seconds, report->empty_seconds, report->off_seconds },
                               .rates.mean_price.known = report->has_price,
                               .off = { report->off_kwh, report->off_money },
                               .empty = { report->empty_kwh, report->empty_money } };
        EnergyPrice *price = &totals.rates.mean_price;

        g_strlcpy(price->currency, strempty(report->currency), sizeof price->currency);
        return totals;
}

static const ShownAlternative *find_acting(const ShownReport *report, bool closings_heeded) {
        LIST_FOREACH(const ShownAlternative, alternative, report->alternatives)
                if (alternative->migration_cost_usec == report->migration_cost_usec &&
                    alternative->closings_heeded == closings_heeded)
                        return alternative;
        return NULL;
}

static void print_acting(const ShownReport *report, const char *currency) {
        const ShownAlternative *heeded = find_acting(report, true), *ignored = find_acting(report, false);

        if (heeded && ignored)
                print_item("",
                           "With Mode=act and the emptied hosts powered off, larsd would have saved an "
                           "estimated %s, or %s if new VMs also go where it advises.",
                           FORMAT_ENERGY(ignored->kwh, ignored->money, currency),
                           FORMAT_ENERGY(heeded->kwh, heeded->money, currency));
}

static void print_gaps(const ShownReport *report) {
        g_auto(GStrv) gaps = g_strsplit(strempty(report->gaps), "\n", -1);
        unsigned count = g_strv_length(gaps);

        if (count > GAPS_SHOWN)
                print_item("", "Some hosts are left out or assumed; \"larsctl report FILE\" says which.");
        else
                for (unsigned i = 0; i < count; i++)
                        print_item("", "%s", gaps[i]);
}

void print_savings(sd_bus *bus, const ShownHost *host) {
        _cleanup_record_ ShownReport *report = read_report(bus, host);

        if (!report)
                return;
        if (!report->has_watts) {
                if (isempty(report->error))
                        print_item("Savings", "Not worked out yet; ask again in a while.");
                else
                        print_item("Savings", "Not known. %s", report->error);
                return;
        }

        FleetTotals totals = totals_of(report);
        EnergySentences says = describe_energy(&totals);

        print_item("Savings",
                   "The fleet's last %s, as of %s:",
                   SPAN(span_seconds((TimeSpan){ report->since_usec, report->until_usec })),
                   FORMAT_TIMESTAMP(report->made_usec));
        print_item("", "%s", says.off);
        print_item("", "%s", says.empty);
        print_acting(report, currency_of(&totals.rates));
        print_gaps(report);
        if (!isempty(report->error))
                print_item("", "Newer figures couldn't be worked out. %s", report->error);
}

json_object *savings_to_json(sd_bus *bus, const ShownHost *host) {
        _cleanup_record_ ShownReport *report = read_report(bus, host);
        json_object *json = record_to_json(report);

        if (json) {
                json_object_object_del(json, "timeline");
                json_object_object_del(json, "hosts");
        }
        return json;
}
