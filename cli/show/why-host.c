/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Prints why a host is open, closed or being emptied, and what that means for each of its VMs. */

#include <stdio.h>

#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/attention.h"
#include "cli/show/decision.h"
#include "cli/show/host.h"
#include "cli/show/job.h"
#include "cli/show/prediction.h"
#include "cli/show/why.h"

static int compare_remaining(const void *left, const void *right) {
        usec_t a = (*(ShownVm *const *) left)->remaining_p50_usec;
        usec_t b = (*(ShownVm *const *) right)->remaining_p50_usec;

        return (a < b) - (a > b);
}

static void print_vms(GPtrArray *vms, const Decision *decision, bool verbose) {
        Listing *listing =
                listing_new("VM", ">LIFE LEFT", "TARGET", "!BLOCKED BY", verbose ? ">COST" : NULL, NULL);

        g_ptr_array_sort(vms, compare_remaining);
        LIST_FOREACH(const ShownVm, vm, vms) {
                const Choice *choice = decision_choice_of(decision, vm->id);

                listing_add(listing,
                            vm->name,
                            FORMAT_LIFE_LEFT(vm),
                            vm->target,
                            choice ? choice->blocker : "",
                            choice && choice->cost_seconds > 0 ? FORMAT_SECONDS(choice->cost_seconds) : "");
        }
        listing_print(listing);
}

void print_why_host(const WhyFacts *facts, bool verbose) {
        const ShownHost *host = facts->host->shown;
        const Decision *decision = list_first(facts->decision);

        print_host_summary(host, decision);
        print_attention(facts->attention, SIZE_MAX);
        putchar('\n');
        print_host(host);
        print_jobs(facts->jobs, host, NULL);
        print_reasons(facts->reasons, NULL, host->summary, verbose);
        print_remedy(decision);
        if (verbose)
                print_figures(host, decision);
        if (facts->vms) {
                putchar('\n');
                print_vms(facts->vms, decision, verbose);
        }
}
