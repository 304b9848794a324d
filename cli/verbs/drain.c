/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl drain and undrain. The agent does the work, so interrupting either stops nothing. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/client/job.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

/* Peers look at a recall every few seconds. When none has sent a VM for this long, none will. */
#define RECALL_TIMEOUT_USEC (30 * USEC_PER_SEC)

static size_t count_fate(const ShownJob *job, const char *fate) {
        size_t count = 0;

        LIST_FOREACH(const ShownStep, step, job->steps)
                count += streq(step->fate, fate);
        return count;
}

static void print_plan(const ShownJob *plan) {
        if (!plan->steps) {
                print_line("This host has no VM.");
                return;
        }

        Listing *listing =
                listing_new("VM", "*PLAN", "TARGET", "START", ">TAKES", ">ENDS FIRST", "!DETAIL", NULL);
        LIST_FOREACH(const ShownStep, step, plan->steps) {
                bool goes = !streq(step->fate, "blocked") && !streq(step->fate, "dormant");
                _cleanup_free_ char *chance = xasprintf("%.0f%%", 100 * step->end_chance);

                listing_add(listing,
                            step->vm_name,
                            step->fate,
                            step->target,
                            !goes                                    ? ""
                            : step->start_usec <= plan->started_usec ? "now"
                                                                     : FORMAT_TIMESTAMP(step->start_usec),
                            goes ? FORMAT_DURATION(step->duration_usec) : "",
                            step->start_usec > plan->started_usec ? chance : "",
                            step->detail);
        }
        listing_print(listing);

        print_line("Expected to end at %s%s.",
                   FORMAT_TIMESTAMP(plan->done_usec),
                   plan->deadline_usec > 0 && plan->done_usec > plan->deadline_usec
                           ? ", which is after the deadline"
                           : "");
        if (count_fate(plan, "dormant") > 0)
                print_line("Shut-off and saved VMs stay here; --dormant moves them too.");
}

/* Names each VM that can't move, and returns the exit status. */
static int report_blocked(const ShownJob *job) {
        int status = EXIT_SUCCESS;

        (void) fflush(stdout);
        LIST_FOREACH(const ShownStep, step, job->steps)
                if (streq(step->fate, "blocked") || step_is_lost(job, step)) {
                        _cleanup_free_ char *text = describe_step(step);

                        status = print_error("%s", text);
                }
        return status;
}

typedef struct DrainProgress {
        bool quiet;
        ShownJob *job;
        usec_t printed_usec; /* the time of the last step that has been printed */
} DrainProgress;

static void progress_done(DrainProgress *progress) {
        record_unref(progress->job);
}

static int check_drain(sd_bus *bus, void *userdata, Error *error) {
        DrainProgress *progress = userdata;
        size_t past = 0, total = 0;

        int r = job_read(bus, NULL, &progress->job, error);
        if (r < 0)
                return r;

        const ShownJob *job = progress->job;
        usec_t since_usec = progress->printed_usec > 0 ? progress->printed_usec : job->started_usec;
        LIST_FOREACH(const ShownStep, step, job->steps)
                total += !streq(step->fate, "dormant");
        LIST_FOREACH(const ShownStep, step, job->steps) {
                past += step_is_past(step);
                if (!step_is_past(step) || step->start_usec <= since_usec || progress->quiet)
                        continue;

                _cleanup_free_ char *text = describe_step(step);
                print_line("[%zu/%zu] %s", past, total, text);
                progress->printed_usec = step->start_usec;
        }
        return job->ended;
}

static int print_outcome(const ShownJob *job, const Options *options) {
        if (options->json)
                print_json(record_to_json(job));
        if (options->no_wait) {
                if (!options->json)
                        print_line("The drain has begun; see \"larsctl status\".");
                return EXIT_SUCCESS;
        }
        if (streq(job->state, "cancelled"))
                return print_error("The drain was cancelled.");
        if (!streq(job->state, "done")) {
                (void) report_blocked(job);
                LIST_FOREACH(const ShownStep, step, job->steps)
                        if (step_is_lost(job, step))
                                return print_error(
                                        "Not every VM has arrived. See to those above, and then run "
                                        "\"larsctl drain\" again.");
                return print_error("This host is not empty. The drain goes on once the cause is removed, "
                                   "unless you run \"larsctl undrain\".");
        }
        if (!options->json)
                print_line("Drained in %s. This host stays in maintenance until \"larsctl undrain\".",
                           FORMAT_DURATION(usec_sub(job->done_usec, job->started_usec)));
        return EXIT_SUCCESS;
}

static int preview(sd_bus *bus, const Options *options, ShownJob **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;

        int r = client_call(
                bus, "PreviewDrain", &reply, error, "tb", options->notice_usec, options->dormant);
        if (r < 0)
                return r;

        r = unmarshal_record(reply, &shown_job_schema, ret);
        return r < 0 ? client_explain(r, NULL, error) : 0;
}

static int cancel(sd_bus *bus, const Options *options) {
        _cleanup_record_ ShownJob *job = NULL;
        Error error;

        if (options->notice_usec > 0 || options->dormant || options->dry_run) {
                print_error("--cancel goes with none of --by, --dormant and --dry-run.");
                return EXIT_USAGE;
        }
        if (job_read(bus, NULL, &job, &error) < 0)
                return print_error("%s", error.message);
        if (job->ended && !streq(job->state, "blocked"))
                return print_error("No drain is under way. \"larsctl undrain\" ends maintenance.");
        if (client_call(bus, "Undrain", NULL, &error, "b", false) < 0 ||
            job_read(bus, NULL, &job, &error) < 0)
                return print_error("%s", error.message);
        return options->json ? print_json(record_to_json(job)) : EXIT_SUCCESS;
}

int verb_drain(int argc, char **argv) {
        static const Usage usage = {
                .description = "Show a plan, empty this host by it, and wait. With a deadline, VMs that "
                               "will probably end by\n"
                               "then are left to do so. The host stays in maintenance until \"larsctl "
                               "undrain\". The exit\n"
                               "status is 0 only if no VM runs here any more, or with --dry-run if none is "
                               "blocked.\n"
                               "Interrupting the command does not stop the drain.",
                .options = OPTIONS_DRAIN,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_record_ ShownJob *plan = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0)
                return print_error("%s", error.message);
        if (options.cancel)
                return cancel(bus, &options);
        if (preview(bus, &options, &plan, &error) < 0)
                return print_error("%s", error.message);

        if (!options.json)
                print_plan(plan);
        else if (options.dry_run)
                print_json(record_to_json(plan));
        if (options.dry_run)
                return report_blocked(plan);

        _cleanup_(progress_done) DrainProgress progress = { .quiet = options.json };
        (void) fflush(stdout);
        int r = client_call(bus, "Drain", NULL, &error, "tb", options.notice_usec, options.dormant);
        if (r >= 0)
                r = options.no_wait ? job_read(bus, NULL, &progress.job, &error)
                                    : job_follow(bus, check_drain, &progress, &error);
        return r < 0 ? print_error("%s", error.message) : print_outcome(progress.job, &options);
}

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

int verb_undrain(int argc, char **argv) {
        static const Usage usage = {
                .description = "Take this host out of maintenance, and cancel its drain if that is under "
                               "way. With --recall\n"
                               "its peers send back the running VMs that the drain moved, as far as rules "
                               "and room allow,\n"
                               "and the exit status is 0 only if all have come.",
                .options = OPTIONS_UNDRAIN,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_(recall_done) Recall recall = { 0 };
        int status = EXIT_SUCCESS;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;

        int r = client_open(&bus, &error);
        if (r >= 0)
                r = client_call(bus, "Undrain", NULL, &error, "b", options.recall);
        if (r >= 0 && options.recall && !options.no_wait)
                r = list_drained_vms(bus, &recall.awaited, &error);
        recall.quiet = options.json;
        recall.active_usec = g_get_monotonic_time();
        if (r >= 0 && recall.awaited)
                r = job_follow(bus, check_recall, &recall, &error);
        if (r < 0)
                return print_error("%s", error.message);

        LIST_FOREACH(const ShownStep, step, recall.awaited)
                status = print_error("%s has not come back; \"larsctl why\" with it and this host says why.",
                                     strempty(step->vm_name));
        if (options.json) {
                json_object *json = json_object_new_object();

                json_object_object_add(json, "back", names_to_json(recall.back));
                json_object_object_add(json, "missing", names_to_json(recall.awaited));
                print_json(json);
        }
        return status;
}
