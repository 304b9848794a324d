/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl cost: lists or sets the named costs of disturbing a VM. */

#include "cli/client/client.h"
#include "cli/client/lookup.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"
#include "policy/host/annotations.h"

static usec_t arg_amount_usec;
static usec_t arg_for_usec; /* 0 for a cost that never expires */

static void print_costs(const ShownVm *vm) {
        Listing *listing = listing_new("NAME", ">AMOUNT", "EXPIRES", NULL);

        LIST_FOREACH(const Cost, cost, vm->costs)
                listing_add(listing,
                            cost->name,
                            cost->amount_usec == COST_HOLD ? "held" : FORMAT_DURATION(cost->amount_usec),
                            cost->expires_usec == USEC_INFINITY ? "never"
                                                                : FORMAT_TIMESTAMP(cost->expires_usec));
        listing_print(listing);
}

static int prepare(Invocation *invocation, Error *error) {
        const char *name = invocation->arguments[1], *amount = name ? invocation->arguments[2] : NULL;

        if (name ? !amount : arg_for_usec > 0)
                return print_usage_error("A cost needs a name and an amount: larsctl cost web billing 2h");
        if (amount && parse_duration(amount, &arg_amount_usec, error) < 0)
                return print_usage_error("%s", error->message);
        warn_if_ambiguous_duration(strempty(amount));
        return 0;
}

static int run(Invocation *invocation, Error *error) {
        const char *vm = invocation->arguments[0], *name = invocation->arguments[1];
        _cleanup_record_ ShownVm *shown = NULL;
        sd_bus *bus = invocation->bus;

        int r = name ? client_call(
                               bus, "SetCost", NULL, error, "sstt", vm, name, arg_amount_usec, arg_for_usec)
                     : client_vm(bus, vm, &shown, error);
        if (r < 0)
                return explain_vm_error(bus, r, vm, NULL, error);

        if (!shown)
                return print_success(invocation->json);
        if (invocation->json)
                return print_json(list_to_json(shown->costs));
        print_costs(shown);
        return EXIT_SUCCESS;
}

static const char description[] =
        "List the named costs of a VM on any host, or set one. AMOUNT is host time, like\n"
        "MigrationCost=, and 0 removes the cost. The higher their sum, the later the VM is disturbed.";

static const VerbOption options[] = {
        DURATION_OPTION("for", &arg_for_usec, "Have the cost expire after that long"),
        { 0 },
};

const Verb verb_cost = {
        .name = "cost",
        .summary = "List a VM's costs, or set one",
        .description = description,
        .arguments = "VM [NAME AMOUNT]",
        .min_arguments = 1,
        .max_arguments = 3,
        .options = options,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .find_host = reconnect_for_vm,
        .prepare = prepare,
        .run = run,
};
