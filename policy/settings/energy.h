/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Reads the values of IdleWatts= and EnergyPrice=. They change no decision, and only turn hours into kWh and
 * money. */

#include "base/error.h"

/* Far above any host. */
#define WATTS_MAX 100000
#define CURRENCY_BYTES_MAX 16

/* The price of one kWh. */
typedef struct EnergyPrice {
        bool known;
        double amount;
        char currency[CURRENCY_BYTES_MAX + 1]; /* as the operator wrote it; may be empty */
} EnergyPrice;

/* Both return 0 or -EINVAL, with a message that starts with the text. */

/* "150", "150W", "0.15 kW". An empty text gives 0. */
int parse_watts(const char *text, double *ret_watts, Error *error);
/* "0.30", "0.30 EUR", "0,30 €/kWh", "$0.12". An empty text gives a price that isn't known. */
int parse_energy_price(const char *text, EnergyPrice *ret, Error *error);
