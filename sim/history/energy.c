/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Works out a fleet's mean watts and price, and says for which hosts they stand in. */

#include "sim/history/energy.h"

#include "base/alloc.h"

#define JOULES_PER_KWH 3.6e6
/* A sentence names this many hosts, and counts the rest. */
#define NAMED_HOSTS_MAX 5

static bool has_currency(const HostHistory *host) {
        return host->energy_price.known && !isempty(host->energy_price.currency);
}

/* Returns the first host with a currency other than that of `unlike`, which may be NULL; or else NULL. */
static const HostHistory *find_currency(const FleetHistory *history, const HostHistory *unlike) {
        LIST_FOREACH(const HostHistory, host, history->hosts)
                if (has_currency(host) &&
                    (!unlike ||
                     g_ascii_strcasecmp(host->energy_price.currency, unlike->energy_price.currency) != 0))
                        return host;
        return NULL;
}

EnergyRates energy_rates(const FleetHistory *history) {
        const HostHistory *named = find_currency(history, NULL);
        double watts = 0, n_watts = 0, amounts = 0, n_amounts = 0;
        EnergyRates rates = { 0 };

        LIST_FOREACH(const HostHistory, host, history->hosts) {
                watts += host->idle_watts;
                n_watts += host->idle_watts > 0;
                amounts += host->energy_price.amount;
                n_amounts += host->energy_price.known;
        }
        if (n_watts == 0)
                return rates;

        rates.mean_watts = watts / n_watts;
        if (n_amounts > 0 && !find_currency(history, named)) {
                rates.mean_price = named ? named->energy_price : (EnergyPrice){ .known = true };
                rates.mean_price.amount = amounts / n_amounts;
        }
        return rates;
}

void energy_add(Energy *energy, const EnergyRates *rates, const HostHistory *host, double seconds) {
        double watts = host && host->idle_watts > 0 ? host->idle_watts : rates->mean_watts;
        const EnergyPrice *price =
                host && host->energy_price.known ? &host->energy_price : &rates->mean_price;
        double kwh = watts * seconds / JOULES_PER_KWH;

        energy->kwh += kwh;
        if (rates->mean_price.known)
                energy->money += kwh * price->amount;
}

static bool lacks_watts(const HostHistory *host) {
        return host->idle_watts == 0;
}

static bool lacks_price(const HostHistory *host) {
        return !host->energy_price.known;
}

static bool lacks_currency(const HostHistory *host) {
        return host->energy_price.known && !has_currency(host);
}

/* Returns the names of the hosts that pass the test, which the caller frees, or NULL if none does. */
static char *name_hosts(const FleetHistory *history, bool (*test)(const HostHistory *host)) {
        GString *names = g_string_new(NULL);
        size_t count = 0;

        LIST_FOREACH(const HostHistory, host, history->hosts)
                if (test(host) && ++count <= NAMED_HOSTS_MAX)
                        g_string_append_printf(names, "%s%s", count > 1 ? ", " : "", host->name);
        if (count > NAMED_HOSTS_MAX)
                g_string_append_printf(names, " and %zu more", count - NAMED_HOSTS_MAX);
        return g_string_free(names, count == 0);
}

static void list_price_gaps(const FleetHistory *history, const EnergyPrice *mean, GPtrArray *gaps) {
        g_autofree char *without_price = name_hosts(history, lacks_price);
        g_autofree char *without_currency = name_hosts(history, lacks_currency);

        if (without_price)
                g_ptr_array_add(gaps,
                                xasprintf("EnergyPrice= isn't known for %s, so the other hosts' mean of "
                                          "%g%s%s is assumed.",
                                          without_price,
                                          mean->amount,
                                          isempty(mean->currency) ? "" : " ",
                                          mean->currency));
        if (without_currency && !isempty(mean->currency))
                g_ptr_array_add(gaps,
                                xasprintf("EnergyPrice= has no currency on %s, so %s is assumed.",
                                          without_currency,
                                          mean->currency));
}

void energy_list_gaps(const FleetHistory *history, GPtrArray *gaps) {
        const HostHistory *named = find_currency(history, NULL), *other = find_currency(history, named);
        g_autofree char *without_watts = name_hosts(history, lacks_watts);
        EnergyRates rates = energy_rates(history);

        if (rates.mean_watts == 0)
                return;

        if (without_watts)
                g_ptr_array_add(
                        gaps,
                        xasprintf("IdleWatts= isn't known for %s, so the other hosts' mean of %.4g W "
                                  "is assumed.",
                                  without_watts,
                                  rates.mean_watts));
        if (rates.mean_price.known)
                list_price_gaps(history, &rates.mean_price, gaps);
        else if (other)
                g_ptr_array_add(
                        gaps,
                        xasprintf("Money is left out, since EnergyPrice= is in %s on %s and in %s on "
                                  "%s. Write one currency on all hosts.",
                                  named->energy_price.currency,
                                  named->name,
                                  other->energy_price.currency,
                                  other->name));
}
