/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses watts and prices. People copy these from a bill or a meter, so a decimal comma is allowed. */

#include "policy/settings/energy.h"

#include <errno.h>
#include <glib.h>

#include "base/alloc.h"

/* Far above the price in any currency. */
#define PRICE_MAX 1000000

#define NUMBER "(?<number>[0-9]+(?:[.,][0-9]+)?|\\.[0-9]+)"
/* Letters and currency signs, as in "EUR", "€", "R$" or "kr.". A point before a digit is the number's. */
#define CURRENCY "[\\p{L}\\p{Sc}][\\p{L}\\p{M}\\p{Sc}]*+(?:\\.(?![0-9]))?"

#define WATTS_PATTERN "^" NUMBER "\\s*(?:(?<kilo>k|kilo)?(?:w|watts?))?$"
#define PRICE_PATTERN \
        "^(?<before>" CURRENCY ")?\\s*" NUMBER "\\s*(?<after>" CURRENCY ")??\\s*(?:(?:/|per\\s)\\s*kwh)?$"

/* Returns the match, which refers to `text`, or NULL. Letter case is ignored. */
static GMatchInfo *match(const char *pattern, const char *text) {
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS, 0, NULL);
        g_autoptr(GMatchInfo) found = NULL;

        return g_utf8_validate(text, -1, NULL) && g_regex_match(regex, text, 0, &found) ? TAKE_PTR(found)
                                                                                        : NULL;
}

static bool matches(const char *pattern, const char *text) {
        g_autoptr(GMatchInfo) found = match(pattern, text);

        return found;
}

/* "1,200" and "1.200" are each 1200 in some countries and 1.2 in others. */
static int read_number(const char *text, const GMatchInfo *found, double *ret, Error *error) {
        g_autofree char *number = g_match_info_fetch_named(found, "number");

        g_strdelimit(number, ",", '.');
        if (matches("^[1-9][0-9]{0,2}\\.[0-9]{3}$", number)) {
                const char *point = strchr(number, '.');

                return error_set(error,
                                 -EINVAL,
                                 "%s could have thousands or decimals; write %.*s%s or %s0.",
                                 text,
                                 (int) (point - number),
                                 number,
                                 point + 1,
                                 number);
        }
        *ret = g_ascii_strtod(number, NULL);
        return 0;
}

int parse_watts(const char *text, double *ret_watts, Error *error) {
        g_autofree char *stripped = g_strstrip(g_strdup(strempty(text)));
        g_autoptr(GMatchInfo) found = match(WATTS_PATTERN, stripped);
        double watts = 0;

        if (found) {
                g_autofree char *kilo = g_match_info_fetch_named(found, "kilo");

                int r = read_number(text, found, &watts, error);
                if (r < 0)
                        return r;
                watts *= isempty(kilo) ? 1 : 1000;
        }
        if ((!found && !isempty(stripped)) || watts > WATTS_MAX)
                return error_set(error,
                                 -EINVAL,
                                 "%s is not a power from 0 to %d watts; write one like 150 or 150W.",
                                 text,
                                 WATTS_MAX);
        *ret_watts = watts;
        return 0;
}

static int refuse_price(const char *text, Error *error) {
        return error_set(error,
                         -EINVAL,
                         "%s is not a price for one kWh; write a number from 0 to %d and perhaps a short "
                         "currency, like 0.30, 0.30 EUR or $0.12.",
                         text,
                         PRICE_MAX);
}

int parse_energy_price(const char *text, EnergyPrice *ret, Error *error) {
        g_autofree char *stripped = g_strstrip(g_strdup(strempty(text)));
        EnergyPrice price = { .known = !isempty(stripped) };

        if (!price.known) {
                *ret = price;
                return 0;
        }

        /* In "Rs.8" the point ends the currency, and in "EUR.30" it may begin the number. */
        g_autoptr(GMatchInfo) found = match(PRICE_PATTERN, stripped);
        if (!found || matches("\\p{L}\\.[0-9]", stripped))
                return refuse_price(text, error);

        g_autofree char *before = g_match_info_fetch_named(found, "before");
        g_autofree char *after = g_match_info_fetch_named(found, "after");
        const char *currency = isempty(before) ? strempty(after) : before;
        if ((!isempty(before) && !isempty(after)) || strlen(currency) > CURRENCY_BYTES_MAX ||
            matches("^[km]?wh?$|[km]wh$", currency))
                return refuse_price(text, error);

        int r = read_number(text, found, &price.amount, error);
        if (r < 0)
                return r;
        if (price.amount > PRICE_MAX)
                return refuse_price(text, error);

        g_strlcpy(price.currency, currency, sizeof price.currency);
        *ret = price;
        return 0;
}
