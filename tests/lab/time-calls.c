/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* time-calls VM URI...: times libvirt's calls on one VM over each of several open connections, for
 * bench-proxy. The connections take turns in short rounds, so that the machine's other work slows all alike.
 * For each kind of call it prints a line with the name, and then for each URI the median and the 99th
 * percentile in µs. */

#include <glib.h>
#include <libvirt/libvirt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define URIS_MAX 4
#define ROUNDS 30
#define CALLS_PER_ROUND 100
#define SAMPLES ((size_t) ROUNDS * CALLS_PER_ROUND)

typedef struct TimedCall {
        const char *name;
        int (*make)(virDomainPtr domain);
} TimedCall;

static int get_info(virDomainPtr domain) {
        virDomainInfo info;

        return virDomainGetInfo(domain, &info);
}

static int set_autostart(virDomainPtr domain) {
        return virDomainSetAutostart(domain, 0);
}

static int look_up(virDomainPtr domain) {
        virDomainPtr found = virDomainLookupByName(virDomainGetConnect(domain), virDomainGetName(domain));

        return found ? virDomainFree(found) : -1;
}

static const TimedCall calls[] = {
        { "virDomainGetInfo", get_info },
        { "virDomainSetAutostart", set_autostart },
        { "virDomainLookupByName", look_up },
};

static double now_usec(void) {
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (double) now.tv_sec * 1e6 + (double) now.tv_nsec / 1e3;
}

static int compare_samples(const void *a, const void *b) {
        double first = *(const double *) a, second = *(const double *) b;

        return (first > second) - (first < second);
}

static int time_round(const TimedCall *call, virDomainPtr domain, double *samples_usec) {
        for (size_t i = 0; i < CALLS_PER_ROUND; i++) {
                double began_usec = now_usec();

                if (call->make(domain) < 0)
                        return -1;
                samples_usec[i] = now_usec() - began_usec;
        }
        return 0;
}

static int time_call(const TimedCall *call, virDomainPtr *domains, size_t n_domains) {
        static double samples_usec[URIS_MAX][SAMPLES];

        for (size_t done = 0; done < SAMPLES; done += CALLS_PER_ROUND)
                for (size_t i = 0; i < n_domains; i++)
                        if (time_round(call, domains[i], &samples_usec[i][done]) < 0)
                                return -1;

        printf("%s", call->name);
        for (size_t i = 0; i < n_domains; i++) {
                qsort(samples_usec[i], SAMPLES, sizeof(double), compare_samples);
                printf(" %.1f %.1f", samples_usec[i][SAMPLES / 2], samples_usec[i][SAMPLES * 99 / 100]);
        }
        printf("\n");
        return 0;
}

/* libvirt prints the error of a call that fails. */
int main(int argc, char **argv) {
        virDomainPtr domains[URIS_MAX];
        size_t n_domains = 0;

        if (argc < 3 || argc > 2 + URIS_MAX) {
                fprintf(stderr, "usage: time-calls VM URI..., with up to %d URIs\n", URIS_MAX);
                return 2;
        }

        for (int i = 2; i < argc; i++) {
                virConnectPtr connection = virConnectOpen(argv[i]);

                domains[n_domains] = connection ? virDomainLookupByName(connection, argv[1]) : NULL;
                if (!domains[n_domains++])
                        return EXIT_FAILURE;
                virConnectClose(connection); /* the VM's handle keeps it open */
        }

        for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
                if (time_call(&calls[i], domains, n_domains) < 0)
                        return EXIT_FAILURE;

        for (size_t i = 0; i < n_domains; i++)
                virDomainFree(domains[i]);
        return EXIT_SUCCESS;
}
