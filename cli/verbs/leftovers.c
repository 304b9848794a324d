/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* larsctl leftovers: lists or removes the files that VMs have left behind on the hosts that they moved from.
 */

#include <errno.h>

#include "base/alloc.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/util/exit-status.h"
#include "cli/verbs/verbs.h"
#include "dbus/records/shown-leftover.h"
#include "policy/records/vm.h"

#define POLL_USEC (100 * USEC_PER_MSEC)
/* How long to wait for the hosts to look at their files. Removing large ones can take minutes. */
#define CHECK_PATIENCE_USEC (20 * USEC_PER_SEC)
#define REMOVE_PATIENCE_USEC (10 * USEC_PER_MINUTE)

static bool arg_remove;

/* Leaves the VM's leftovers in each host's records. Returns whether a host is still working on them. */
static bool ask(FleetQuery *fleet, const char *vm) {
        bool pending = false;

        fleet_query_ask(fleet, "ListLeftovers", NULL);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                for (guint i = (guint) list_length(host->records); i-- > 0;) {
                        const ShownLeftover *leftover = host->records->pdata[i];

                        if (!vm || vm_is_called(leftover->vm_name, leftover->vm_id, vm))
                                pending |= leftover->pending;
                        else
                                g_ptr_array_remove_index(host->records, i);
                }
        return pending;
}

static void ask_when_settled(FleetQuery *fleet, const char *vm, usec_t patience_usec) {
        usec_t deadline_usec = (usec_t) g_get_monotonic_time() + patience_usec;

        while (ask(fleet, vm))
                if ((usec_t) g_get_monotonic_time() < deadline_usec)
                        g_usleep(POLL_USEC);
                else {
                        (void) print_error("libvirt is slow to answer, so this list may be out of date.");
                        return;
                }
}

static size_t count(const FleetQuery *fleet) {
        size_t n = 0;

        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                n += list_length(host->records);
        return n;
}

static void print_leftovers(const FleetQuery *fleet, bool json) {
        if (json) {
                (void) print_json(fleet_query_to_json(fleet));
                return;
        }

        Listing *listing = listing_new("VM", "HOST", "KIND", ">SIZE", "LEFT", "FOR", "STATE", "PATH", NULL);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownLeftover, leftover, host->records)
                        listing_add(listing,
                                    leftover->vm_name,
                                    host->name,
                                    leftover->kind,
                                    FORMAT_SIZE(leftover->bytes),
                                    FORMAT_TIMESTAMP(leftover->left_usec),
                                    leftover->peer,
                                    leftover->state,
                                    leftover->path);
        listing_print(listing);
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownLeftover, leftover, host->records)
                        if (!isempty(leftover->detail))
                                print_line(
                                        "%s stays on %s. %s", leftover->path, host->name, leftover->detail);
}

static bool is_listed(const GPtrArray *leftovers, const char *path) {
        LIST_FOREACH(const ShownLeftover, leftover, leftovers)
                if (streq(leftover->path, path))
                        return true;
        return false;
}

/* The host's records are what there was before. Afterwards they are what has stayed. */
static int remove_leftovers(const Invocation *invocation, const char *vm, Error *error) {
        FleetQuery *fleet = invocation->fleet;
        const QueriedHost *here = list_first(fleet->hosts);
        _cleanup_list_ GPtrArray *before = list_copy(here->records);

        int r = client_call(invocation->bus, "RemoveLeftovers", NULL, error, "s", strempty(vm));
        if (r < 0)
                return r;

        ask_when_settled(fleet, vm, REMOVE_PATIENCE_USEC);
        if (here->error)
                return fleet_query_finish(fleet);
        LIST_FOREACH(const ShownLeftover, leftover, before)
                if (!invocation->json && !is_listed(here->records, leftover->path))
                        print_line("Removed %s (%s).", leftover->path, FORMAT_SIZE(leftover->bytes));
        if (invocation->json || count(fleet) > 0)
                print_leftovers(fleet, invocation->json);
        return count(fleet) > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        if (!arg_remove || !invocation->host)
                return 0;
        (void) print_error(
                "--remove works on this host only. Run it on each host, without --host or --all.");
        return EXIT_USAGE;
}

static int run(Invocation *invocation, Error *error) {
        FleetQuery *fleet = invocation->fleet;
        const char *vm = invocation->arguments[0];

        fleet_query_ask(fleet, "CheckLeftovers", NULL);
        ask_when_settled(fleet, vm, CHECK_PATIENCE_USEC);
        if (arg_remove && count(fleet) > 0)
                return remove_leftovers(invocation, vm, error);

        const QueriedHost *first = list_first(fleet->hosts);
        if (invocation->json || count(fleet) > 0)
                print_leftovers(fleet, invocation->json);
        else if (fleet->hosts->len > 1)
                print_line("No host reports a leftover%s%s.", vm ? " of " : "", strempty(vm));
        else if (!first->error)
                print_line("%s has no leftovers%s%s.", first->name, vm ? " of " : "", strempty(vm));
        return fleet_query_finish(fleet);
}

static const char description[] =
        "List the disks, UEFI variables and TPM state that VMs have left behind on the host that they\n"
        "moved from. A VM that comes back replaces its own. larsd touches a leftover only while it\n"
        "is unchanged, and no VM, overlay or move uses it.";

static const VerbOption options[] = {
        FLAG_OPTION("remove", &arg_remove, "Remove them, and exit with 1 if any has to stay"),
        { 0 },
};

const Verb verb_leftovers = {
        .name = "leftovers",
        .summary = "List or remove the files that moved VMs have left behind",
        .description = description,
        .arguments = "[VM]",
        .max_arguments = 1,
        .options = options,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_ALL_OPTION,
        .prepare = prepare,
        .run = run,
};
