/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl why: finds the VM or host that is meant, and asks its agent why a VM moves or stays, why it
 * doesn't go to a certain host, or why a host is open or closed. cli/show/why.h prints the answer. */

#include "cli/show/why.h"

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/attention.h"
#include "cli/client/lookup.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"

/* How far back the last attempt to move a VM is looked for. */
#define RECENT_USEC (7 * USEC_PER_DAY)

static bool arg_verbose;

static void facts_done(WhyFacts *facts) {
        list_clear(&facts->vms);
        list_clear(&facts->decision);
        list_clear(&facts->reasons);
        list_clear(&facts->jobs);
        list_clear(&facts->survival);
        list_clear(&facts->targets);
        list_clear(&facts->moves);
        list_clear(&facts->attention);
}

static int gather_host_facts(FleetQuery *fleet, QueriedHost *host, WhyFacts *facts, Error *error) {
        facts->host = host;
        if (fleet_query_ask_one(fleet, host, "GetDecision", NULL, &facts->decision, error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListReasons", NULL, &facts->reasons, error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListJobs", NULL, &facts->jobs, error) < 0)
                return -EIO;
        return 0;
}

/* The host's records must hold the VM, as fleet_query_find_vm() leaves them. */
static int gather_vm_facts(FleetQuery *fleet, QueriedHost *host, WhyFacts *facts, Error *error) {
        const char *id = ((const ShownVm *) host->records->pdata[0])->id;

        facts->vms = TAKE_PTR(host->records);
        if (gather_host_facts(fleet, host, facts, error) < 0 ||
            fleet_query_ask_one(fleet, host, "GetSurvival", id, &facts->survival, error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListTargets", id, &facts->targets, error) < 0)
                return -EIO;

        /* If the store is broken, the host's state says so, and the rest of the answer is still useful. */
        fleet->limit = 1;
        host->since_usec = usec_sub(host->shown->changed_usec, RECENT_USEC);
        (void) fleet_query_ask_one(fleet, host, "ListMoves", id, &facts->moves, NULL);
        return 0;
}

/* Leaves only that peer among the targets. */
static int keep_target(WhyFacts *facts, const char *name, Error *error) {
        const char *source = facts->host->name;
        Suggestion suggestion = { name };

        LIST_FOREACH(ShownTarget, target, facts->targets) {
                if (g_ascii_strcasecmp(strempty(target->peer), name) == 0) {
                        record_ref(target);
                        list_clear(&facts->targets);
                        list_append(&facts->targets, target);
                        return 0;
                }
                suggestion_consider(&suggestion, target->peer);
        }
        if (g_ascii_strcasecmp(source, name) == 0)
                return error_set(error, -EINVAL, "The VM is on %s already.", source);
        return error_set(error,
                         -ENOENT,
                         "%s is not a peer of %s, where the VM runs. %s",
                         name,
                         source,
                         suggestion_or(&suggestion, "VMs move only to peers."));
}

static int explain_vm(FleetQuery *fleet, QueriedHost *host, const char *target, bool json) {
        _cleanup_(facts_done) WhyFacts facts = { 0 };
        Error error;

        if (gather_vm_facts(fleet, host, &facts, &error) < 0 ||
            (target && keep_target(&facts, target, &error) < 0))
                return print_error("%s", error.message);

        if (json) {
                json_object *object = json_object_new_object();

                json_object_object_add(object, "host", record_to_json(host->shown));
                json_object_object_add(object, "vm", record_to_json(list_first(facts.vms)));
                json_object_object_add(object, "survival", list_to_json(facts.survival));
                json_object_object_add(object, "decision", record_to_json(list_first(facts.decision)));
                json_object_object_add(object, "reasons", list_to_json(facts.reasons));
                json_object_object_add(object, "jobs", list_to_json(facts.jobs));
                json_object_object_add(object, "last_move", record_to_json(list_first(facts.moves)));
                json_object_object_add(object, "targets", list_to_json(facts.targets));
                return print_json(object);
        }

        facts.attention = attention_of_host(fleet, host);
        (target ? print_why_target : print_why_vm)(&facts, arg_verbose);
        return EXIT_SUCCESS;
}

static int explain_host(FleetQuery *fleet, QueriedHost *host, bool json) {
        _cleanup_(facts_done) WhyFacts facts = { 0 };
        Error error;

        if (gather_host_facts(fleet, host, &facts, &error) < 0 ||
            fleet_query_ask_one(fleet, host, "ListVMs", NULL, &facts.vms, &error) < 0)
                return print_error("%s", error.message);

        if (json) {
                json_object *object = json_object_new_object();

                json_object_object_add(object, "host", record_to_json(host->shown));
                json_object_object_add(object, "decision", record_to_json(list_first(facts.decision)));
                json_object_object_add(object, "reasons", list_to_json(facts.reasons));
                json_object_object_add(object, "jobs", list_to_json(facts.jobs));
                json_object_object_add(object, "vms", list_to_json(facts.vms));
                return print_json(object);
        }

        facts.attention = attention_of_host(fleet, host);
        print_why_host(&facts, arg_verbose);
        return EXIT_SUCCESS;
}

static int run(Invocation *invocation, Error *error) {
        FleetQuery *near = invocation->fleet;
        _cleanup_fleet_query_ FleetQuery *everywhere = NULL;
        QueriedHost *found;

        const char *name = invocation->arguments[0], *target = name ? invocation->arguments[1] : NULL;
        if (!name)
                return explain_host(near, near->hosts->pdata[0], invocation->json);

        /* A peer that hangs must not delay what this host can answer. */
        if (fleet_query_find_vm(near, name, false, &found, error) >= 0)
                return explain_vm(near, found, target, invocation->json);
        if (!target && fleet_query_find_host(near, name))
                return explain_host(near, near->hosts->pdata[0], invocation->json);
        if (invocation->host || fleet_query_open(invocation->bus, ALL_HOSTS, &everywhere, error) < 0)
                return -ENOENT;

        if (!target && fleet_query_find_host(everywhere, name))
                return explain_host(everywhere, fleet_query_find_host(everywhere, name), invocation->json);
        if (fleet_query_find_vm(everywhere, name, !target, &found, error) >= 0)
                return explain_vm(everywhere, found, target, invocation->json);

        explain_absent_vm(everywhere, name, error);
        print_error("%s", error->message);
        fleet_query_finish(everywhere);
        return EXIT_FAILURE;
}

static const char description[] =
        "Explain a decision, and what would change it.\n\n"
        "  larsctl why VM         why it moves or stays: its predicted life, and what keeps it from each "
        "peer\n"
        "  larsctl why VM HOST    why not to that host\n"
        "  larsctl why [HOST]     why that host, or this one, is open, closed or being emptied\n\n"
        "A VM is given by name or UUID, and may run on any host. If a VM and a host share a name, it\n"
        "means a VM on this host first, then the host; --host says where to look.";

static const VerbOption options[] = {
        FLAG_OPTION("verbose", &arg_verbose, "Also show the figures behind the decision"),
        { 0 },
};

const Verb verb_why = {
        .name = "why",
        .summary = "Explain why a VM moves or stays, or a host closes",
        .description = description,
        .arguments = "[VM [HOST] | HOST]",
        .brief_arguments = "[VM] [HOST]",
        .max_arguments = 2,
        .options = options,
        .needs = NEEDS_HOST,
        .flags = VERB_HOST_OPTION | VERB_PAGER,
        .run = run,
};
