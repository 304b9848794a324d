/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Puts the figures in kWh and money into words, and into JSON. */

#include "cli/report/energy.h"

#include <math.h>

#include "base/alloc.h"
#include "cli/print/energy.h"
#include "cli/report/html.h"

EnergySentences describe_energy(const FleetTotals *totals) {
        EnergySentences says = { "larsd powered no host off, so it saved no energy.",
                                 "No host was on while it was empty." };
        const char *currency = currency_of(&totals->rates);

        if (totals->times.off_seconds >= 1)
                g_snprintf(says.off,
                           sizeof says.off,
                           "larsd had hosts powered off for %s host-hours, which saved %s.",
                           HOURS(totals->times.off_seconds),
                           FORMAT_ENERGY(totals->off.kwh, totals->off.money, currency));
        if (totals->times.empty_seconds >= 1)
                g_snprintf(says.empty,
                           sizeof says.empty,
                           "Hosts were empty but on for %s host-hours; powering them off would have saved "
                           "up to %s.",
                           HOURS(totals->times.empty_seconds),
                           FORMAT_ENERGY(totals->empty.kwh, totals->empty.money, currency));
        return says;
}

void json_add_energy(json_object *object, const char *prefix, Energy energy, const EnergyRates *rates) {
        _cleanup_free_ char *kwh = xasprintf("%s_kwh", prefix), *money = xasprintf("%s_money", prefix);

        json_add_number(object, kwh, rates->mean_watts > 0 ? energy.kwh : NAN, 4);
        json_add_number(object, money, rates->mean_price.known ? energy.money : NAN, 4);
}

void json_add_energy_totals(json_object *object, const FleetTotals *totals) {
        const char *currency = currency_of(&totals->rates);

        json_object_object_add(object, "currency", currency ? json_object_new_string(currency) : NULL);
        json_add_energy(object, "off", totals->off, &totals->rates);
        json_add_energy(object, "empty", totals->empty, &totals->rates);
}
