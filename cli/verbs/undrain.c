/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl undrain: takes this host out of maintenance, and with --recall waits for its VMs to come back. */

#include <errno.h>

#include "cli/client/client.h"
#include "cli/client/fleet.h"
#include "cli/client/job.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

/* Peers check for recalled VMs every few seconds. If none has sent one for this long, none will. */
#define RECALL_TIMEOUT_USEC (30 * USEC_PER_SEC)

static bool arg_recall, arg_no_wait;

typedef struct Recall {
        GPtrArray *awaited; /* ShownStep */
        GPtrArray *back;
        usec_t active_usec; /* when a VM was last seen on its way here */
        bool quiet;
} Recall;

static void recall_done(Recall *recall) {
        list_clear(&recall->awaited);
        list_clear(&recall->back);
}

static bool lists_vm(const GPtrArray *vms, const char *id) {
        LIST_FOREACH(const ShownVm, vm, vms)
                if (streq(vm->id, id))
                        return true;
        return false;
}

static bool lists_step(const GPtrArray *steps, const char *vm_id) {
        LIST_FOREACH(const ShownStep, step, steps)
                if (streq(step->vm_id, vm_id))
                        return true;
        return false;
}

/* The VMs that the drain moved, and that still run on some host. */
static int list_drained_vms(sd_bus *bus, GPtrArray **steps, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownJob *job = NULL;

        int r = job_read(bus, NULL, &job, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        r = fleet_query_open(bus, ALL_HOSTS, &fleet, error);
        if (r < 0)
                return r;

        fleet_query_ask(fleet, "ListVMs", NULL);
        LIST_FOREACH(const ShownStep, step, job->steps)
                LIST_FOREACH(const QueriedHost, host, fleet->hosts) {
                        bool there = host->error ? streq(host->name, step->target)
                                                 : lists_vm(host->records, step->vm_id);

                        if (there && streq(step->fate, "moved") && !lists_step(*steps, step->vm_id))
                                list_append(steps, record_ref(step));
                }
        return 0;
}

static int check_recall(sd_bus *bus, void *userdata, Error *error) {
        _cleanup_list_ GPtrArray *vms = NULL, *moves = NULL;
        Recall *recall = userdata;

        int r = client_list(bus, "ListVMs", NULL, &shown_vm_schema, &vms, error);
        if (r >= 0)
                r = client_list(bus, "ListOpenMoves", NULL, &shown_move_schema, &moves, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const ShownMove, move, moves)
                if (move->incoming && !move->unsettled)
                        recall->active_usec = g_get_monotonic_time();
        for (size_t i = list_length(recall->awaited); i-- > 0;) {
                const ShownStep *step = recall->awaited->pdata[i];

                if (!lists_vm(vms, step->vm_id))
                        continue;
                if (!recall->quiet)
                        print_line("%s is back.", strempty(step->vm_name));
                list_append(&recall->back, g_ptr_array_steal_index(recall->awaited, i));
                recall->active_usec = g_get_monotonic_time();
        }
        return list_length(recall->awaited) == 0 ||
               g_get_monotonic_time() - recall->active_usec > RECALL_TIMEOUT_USEC;
}

static json_object *names_to_json(const GPtrArray *steps) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const ShownStep, step, steps)
                json_object_array_add(array, json_object_new_string(strempty(step->vm_name)));
        return array;
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_(recall_done) Recall recall = { 0 };
        sd_bus *bus = invocation->bus;
        int status = EXIT_SUCCESS;

        int r = client_call(bus, "Undrain", NULL, error, "b", arg_recall);
        if (r >= 0 && arg_recall && !arg_no_wait)
                r = list_drained_vms(bus, &recall.awaited, error);
        recall.quiet = invocation->json;
        recall.active_usec = g_get_monotonic_time();
        if (r >= 0 && recall.awaited)
                r = job_follow(bus, check_recall, &recall, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const ShownStep, step, recall.awaited)
                status = print_error("%s has not come back; \"larsctl why\" with it and this host says why.",
                                     strempty(step->vm_name));
        if (invocation->json) {
                json_object *json = json_object_new_object();

                json_object_object_add(json, "back", names_to_json(recall.back));
                json_object_object_add(json, "missing", names_to_json(recall.awaited));
                print_json(json);
        }
        return status;
}

static const char description[] =
        "Take this host out of maintenance, and cancel its drain if that is under way. With --recall\n"
        "its peers send back the running VMs that the drain moved, as far as rules and room allow,\n"
        "and the exit status is 0 only if all have come.";

static const VerbOption options[] = {
        FLAG_OPTION("recall", &arg_recall, "Bring back the VMs that the drain moved"),
        FLAG_OPTION("no-wait", &arg_no_wait, "Don't wait for them"),
        { 0 },
};

const Verb verb_undrain = {
        .name = "undrain",
        .summary = "Take this host out of maintenance",
        .description = description,
        .options = options,
        .run = run,
};
