/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* What larsctl says about energy, in the same words in a report's text, on its page and in status. */

#include "cli/print/json.h"
#include "sim/history/totals.h"

/* Returns the currency as format_energy() takes it, so NULL if there is no figure in money. */
static inline const char *currency_of(const EnergyRates *rates) {
        return rates->mean_price.known ? rates->mean_price.currency : NULL;
}

typedef struct EnergySentences {
        char off[256];   /* what larsd saved by powering hosts off */
        char empty[256]; /* what hosts that were empty but on drew, which was not saved */
} EnergySentences;

/* Of the totals it reads the times, the energy and the currency. */
EnergySentences describe_energy(const FleetTotals *totals);

/* Adds the keys PREFIX_kwh and PREFIX_money, with null for a figure that isn't known. */
void json_add_energy(json_object *object, const char *prefix, Energy energy, const EnergyRates *rates);
/* Adds the currency, and the energy of the time powered off and of the time empty. */
void json_add_energy_totals(json_object *object, const FleetTotals *totals);
