/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Formats kWh and money, with the currency where its readers expect it. */

#include "cli/print/energy.h"

#include <glib.h>
#include <math.h>
#include <stdio.h>

/* Signs such as "$" and "R$" stand before the amount. Words and the cent sign follow it. */
static bool goes_first(const char *currency) {
        const char *last = g_utf8_find_prev_char(currency, currency + strlen(currency));

        return last && g_utf8_validate(last, -1, NULL) && !streq(last, "¢") &&
               g_unichar_type(g_utf8_get_char(last)) == G_UNICODE_CURRENCY_SYMBOL;
}

/* An amount that rounds to zero gets no minus. */
static const char *sign_of(double amount, int decimals) {
        return round(amount * pow(10, decimals)) < 0 ? "-" : "";
}

const char *format_energy(char buffer[static FORMAT_MAX], double kwh, double money, const char *currency) {
        int decimals = fabs(kwh) >= 100 || kwh == 0 ? 0 : fabs(kwh) >= 1 ? 1 : 3;
        g_autoptr(GString) text = g_string_new(NULL);

        g_string_printf(text, "%s%.*f kWh", sign_of(kwh, decimals), decimals, fabs(kwh));
        if (currency && goes_first(currency))
                g_string_append_printf(text, " (%s%s%.2f)", sign_of(money, 2), currency, fabs(money));
        else if (currency)
                g_string_append_printf(text,
                                       " (%s%.2f%s%s)",
                                       sign_of(money, 2),
                                       fabs(money),
                                       isempty(currency) ? " in money" : " ",
                                       currency);
        g_strlcpy(buffer, text->str, FORMAT_MAX);
        return buffer;
}
