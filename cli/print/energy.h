/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Energy and money as text. */

#include "base/units.h"

/* Writes "12.5 kWh (3.75 EUR)" or "12.5 kWh ($1.50)" into `buffer`, and returns that. With a NULL `currency`
 * the money is left out. */
const char *format_energy(char buffer[static FORMAT_MAX], double kwh, double money, const char *currency);

/* The text lasts until the end of the enclosing block. */
#define FORMAT_ENERGY(kwh, money, currency) \
        format_energy((char[FORMAT_MAX]){ 0 }, (kwh), (money), (currency))
