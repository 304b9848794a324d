/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl start: finds a VM that is shut off or saved, and has its host start it on the best host. */

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/dormant.h"
#include "cli/client/lookup.h"
#include "cli/client/start.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"
#include "policy/records/vm.h"

static bool arg_dry_run;
static const char *arg_host;

/* --- Finding the VM --- */

/* Returns the first host on which the VM is active, and leaves the VM in its `records`. */
static QueriedHost *find_active(FleetQuery *fleet, const char *vm) {
        fleet_query_ask(fleet, "GetVM", vm);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                if (host->records)
                        return host;
        return NULL;
}

static bool silent_host_had(const FleetQuery *fleet, const QueriedHost *host, const char *vm, bool active) {
        _cleanup_record_ ShownHolding *holding =
                host->error ? last_holding(fleet->bus, host->name, vm) : NULL;

        return holding && (holding->running || !active);
}

static int check_silent_hosts(const FleetQuery *fleet, const char *vm, Error *error) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (!host->asleep && silent_host_had(fleet, host, vm, true))
                        return error_set(
                                error,
                                -EPERM,
                                "%s ran on %s when that was last heard from, and may still. If %s is "
                                "dead, use \"larsctl recover %s\". If you have recovered the VM by hand, "
                                "start it with virsh.",
                                vm,
                                host->name,
                                host->name,
                                host->name);
        return 0;
}

static int explain_absence(const FleetQuery *fleet, const char *vm, Error *error) {
        LIST_FOREACH(const QueriedHost, host, fleet->hosts)
                if (silent_host_had(fleet, host, vm, false))
                        return error_set(error,
                                         -EHOSTDOWN,
                                         "%s is defined on %s, which %s.",
                                         vm,
                                         host->name,
                                         host->asleep ? "is asleep" : "doesn't answer");

        (void) fleet_query_finish(fleet);
        return error_set(
                error,
                -ENOENT,
                "No VM \"%s\" is shut off or saved on %s; \"larsctl vms --all --dormant\" lists those "
                "that are.",
                vm,
                arg_host ? arg_host : "any host that answers");
}

/* Gives the one host that has the VM shut off or saved, and the VM's UUID as a new string. */
static int find_dormant(FleetQuery *fleet, const char *vm, QueriedHost **ret, char **ret_id, Error *error) {
        const ShownDormantVm *found = NULL;

        fleet_query_dormant(fleet);
        LIST_FOREACH(QueriedHost, host, fleet->hosts)
                LIST_FOREACH(const ShownDormantVm, dormant, host->records) {
                        if (!vm_is_called(dormant->name, dormant->id, vm) ||
                            (arg_host && host != fleet_query_find_host(fleet, arg_host)))
                                continue;
                        if (found)
                                return error_set(error,
                                                 -EPERM,
                                                 "Both %s and %s have a VM \"%s\". Say with --host which "
                                                 "definition to start.",
                                                 (*ret)->name,
                                                 host->name,
                                                 vm);
                        found = dormant;
                        *ret = host;
                }
        if (!found)
                return explain_absence(fleet, vm, error);
        if ((*ret)->lacks_method)
                return error_set(error,
                                 -EOPNOTSUPP,
                                 "%s is on %s, whose larsd is too old to start it. Use virsh there.",
                                 vm,
                                 (*ret)->name);

        *ret_id = xstrdup(found->id);
        return 0;
}

/* --- The result --- */

static int print_result(const Invocation *invocation, const ShownJob *job) {
        const char *vm = invocation->arguments[0], *detail = strempty(job->detail);
        bool failed = streq(job->state, "failed");

        if (invocation->json)
                print_json(record_to_json(job));
        else if (failed)
                print_error("%s %s started. %s", vm, arg_dry_run ? "can't be" : "was not", detail);
        else
                print_line("%s %s on %s.%s%s",
                           vm,
                           streq(job->state, "planned") ? "would start" : "runs",
                           strempty(job->host),
                           isempty(detail) ? "" : " ",
                           detail);
        return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* A VM that runs where it is wanted is no failure, so the command can be repeated. */
static int report_active(const Invocation *invocation, const QueriedHost *host, Error *error) {
        const char *vm = invocation->arguments[0], *target = invocation->arguments[1];
        const ShownVm *shown = list_first(host->records);
        _cleanup_record_ ShownJob *job = record_new(&shown_job_schema);

        if (shown->paused)
                return error_set(error,
                                 -EPERM,
                                 "%s is active on %s, and paused. Unless larsd is starting or moving it, "
                                 "\"virsh resume\" there makes it run.",
                                 vm,
                                 host->name);
        if (target && fleet_query_find_host(invocation->fleet, target) != host)
                return error_set(error, -EPERM, "%s runs on %s; \"larsctl move\" moves it.", vm, host->name);

        *job = (ShownJob){ .kind = xstrdup(JOB_START),
                           .state = xstrdup("done"),
                           .ended = true,
                           .host = xstrdup(host->name),
                           .detail = xstrdup("It was running already.") };
        return print_result(invocation, job);
}

static int run(Invocation *invocation, Error *error) {
        const char *vm = invocation->arguments[0], *target = invocation->arguments[1];
        _cleanup_(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        _cleanup_free_ char *id = NULL;
        FleetQuery *fleet = invocation->fleet;

        if (arg_host && !fleet_query_find_host(fleet, arg_host))
                return error_set(
                        error, -ENOENT, "There is no host \"%s\"; \"larsctl hosts\" lists them.", arg_host);

        QueriedHost *host = find_active(fleet, vm);
        if (host)
                return report_active(invocation, host, error);

        int r = check_silent_hosts(fleet, vm, error);
        if (r >= 0)
                r = find_dormant(fleet, vm, &host, &id, error);
        if (r >= 0)
                r = check_silent_hosts(fleet, id, error);
        if (r < 0)
                return r;

        /* The VM's host may have no link to the host that runs it. */
        const QueriedHost *other = find_active(fleet, id);
        if (other)
                return report_active(invocation, other, error);

        const QueriedHost *wish = target ? fleet_query_find_host(fleet, target) : NULL;
        r = client_open_route(queried_host_route(host), &bus, error);
        if (r >= 0)
                r = start_dormant_vm(bus, vm, wish ? wish->name : target, arg_dry_run, true, &job, error);
        return r < 0 ? r : print_result(invocation, job);
}

static const char description[] =
        "Start a VM that is shut off or saved anywhere in the fleet, on HOST or on the best host\n"
        "that can run it, and wait until it runs. If that isn't the host that has it, the VM moves\n"
        "there first, with the checks and guarantees of any move. The exit status is 0 if the VM\n"
        "runs, or with --dry-run could. Interrupting the command does not stop the start.";

static const VerbOption options[] = {
        FLAG_OPTION("dry-run", &arg_dry_run, "Run the checks and name the host, and start nothing"),
        { "host",
          "HOST",
          "Use that host's definition, if several have one",
          option_parse_string,
          &arg_host,
          'H' },
        { 0 },
};

const Verb verb_start = {
        .name = "start",
        .summary = "Start a shut-off or saved VM on the best host",
        .description = description,
        .arguments = "VM [HOST]",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = options,
        .needs = NEEDS_FLEET,
        .run = run,
};
