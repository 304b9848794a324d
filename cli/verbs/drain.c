/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl drain: empties a host. The agent does the work, so interrupting the command doesn't stop the
 * drain.
 */

#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/drain.h"
#include "cli/client/job.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/job.h"
#include "cli/show/move-progress.h"
#include "cli/verbs/verbs.h"

static usec_t arg_within_usec;   /* 0 without a deadline */
static usec_t arg_shutdown_usec; /* 0 unless the host is shutting down */
static DrainFallback arg_fallback;
static bool arg_dormant, arg_dry_run, arg_no_wait, arg_cancel;

static void print_plan(sd_bus *bus, const ShownJob *plan, bool checked) {
        if (!plan->steps) {
                print_line("%s has no VM to move.", client_subject(bus));
                return;
        }

        Listing *listing =
                listing_new("VM", "*PLAN", "TARGET", "START", ">TAKES", ">ENDS FIRST", "!DETAIL", NULL);
        LIST_FOREACH(const ShownStep, step, plan->steps) {
                bool goes = !streq(step->fate, "blocked") && !streq(step->fate, "dormant");
                _cleanup_free_ char *chance = xasprintf("%.0f%%", 100 * step->end_chance);
                bool stops_guest = !isempty(step->mechanism) &&
                                   !streq(step->mechanism, name_of(&mechanism_names, MECHANISM_LIVE));
                _cleanup_free_ char *what = stops_guest ? xasprintf("%s (%s)", step->fate, step->mechanism)
                                                        : xstrdup(step->fate);

                listing_add(listing,
                            step->vm_name,
                            what,
                            step->target,
                            !goes                                    ? ""
                            : step->start_usec <= plan->started_usec ? "now"
                                                                     : FORMAT_TIMESTAMP(step->start_usec),
                            goes ? FORMAT_DURATION(step->duration_usec) : "",
                            step->start_usec > plan->started_usec ? chance : "",
                            step->detail);
        }
        listing_print(listing);

        size_t blocked = count_steps(plan, "blocked"), dormant = count_steps(plan, "dormant");
        if (blocked == 0 || blocked + dormant < plan->steps->len)
                print_line("%s at %s%s%s.",
                           blocked == 0 ? "Expected to end" : "All but the blocked VMs should be gone",
                           FORMAT_TIMESTAMP(plan->done_usec),
                           plan->deadline_usec > 0 && plan->done_usec > plan->deadline_usec
                                   ? ", which is after the deadline"
                                   : "",
                           checked ? "" : ", if each VM passes its checks");
        if (dormant > 0 && !plan->dormant_too)
                print_line("Shut-off and saved VMs stay %s; --dormant moves them too.",
                           client_is_remote(bus) ? "there" : "here");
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
        size_t total;        /* it never falls, though a VM is briefly in no list as it leaves */
        usec_t printed_usec; /* the time of the last step that has been printed */
        MoveReporter reporter;
} DrainProgress;

static void progress_done(DrainProgress *progress) {
        record_unref(progress->job);
        move_reporter_done(&progress->reporter);
}

/* If the agent doesn't answer, the next look at the drain says so. */
static void report_moves(sd_bus *bus, DrainProgress *progress) {
        _cleanup_list_ GPtrArray *moves = NULL;

        if (count_steps(progress->job, "moving") > 0)
                (void) client_list(bus, "ListOpenMoves", NULL, &shown_move_schema, &moves, &(Error){ 0 });
        move_reporter_show(&progress->reporter, moves);
}

static int check_drain(sd_bus *bus, void *userdata, Error *error) {
        DrainProgress *progress = userdata;
        g_autoptr(GHashTable) vms = g_hash_table_new(g_str_hash, g_str_equal);
        size_t past = 0;

        int r = job_read(bus, NULL, &progress->job, error);
        if (r < 0)
                return r;

        const ShownJob *job = progress->job;
        usec_t since_usec = progress->printed_usec > 0 ? progress->printed_usec : job->started_usec;
        LIST_FOREACH(const ShownStep, step, job->steps)
                if (!streq(step->fate, "dormant"))
                        g_hash_table_add(vms, (char *) strempty(step->vm_id));
        progress->total = MAX(progress->total, g_hash_table_size(vms));
        LIST_FOREACH(const ShownStep, step, job->steps) {
                past += step_is_past(step);
                if (!step_is_past(step) || step->start_usec <= since_usec || progress->quiet)
                        continue;

                _cleanup_free_ char *text = describe_step(step);
                print_line("[%zu/%zu] %s", past, MAX(past, progress->total), text);
                progress->printed_usec = step->start_usec;
        }
        if (!progress->quiet)
                report_moves(bus, progress);
        return job->ended;
}

static int print_outcome(sd_bus *bus, const ShownJob *job, bool json) {
        const char *option = client_host_option(bus);

        if (json)
                print_json(record_to_json(job));
        if (arg_no_wait) {
                if (!json)
                        print_line("The drain has begun; see \"larsctl status%s\".", option);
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
                                        "\"larsctl drain%s\" again.",
                                        option);
                return print_error("%s is not empty. The drain goes on once the cause is removed, "
                                   "unless you run \"larsctl undrain%s\".",
                                   client_subject(bus),
                                   option);
        }
        if (!json)
                print_line("Drained in %s. %s stays in maintenance until \"larsctl undrain%s\".",
                           FORMAT_DURATION(usec_sub(job->done_usec, job->started_usec)),
                           client_subject(bus),
                           option);
        return EXIT_SUCCESS;
}

static int preview(sd_bus *bus, ShownJob **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;

        int r = client_call(bus, "PreviewDrain", &reply, error, "tb", arg_within_usec, arg_dormant);
        if (r < 0)
                return r;

        r = unmarshal_record(reply, &shown_job_schema, ret);
        return r < 0 ? client_explain(r, NULL, error) : 0;
}

static int cancel(sd_bus *bus, bool json, Error *error) {
        _cleanup_record_ ShownJob *job = NULL;

        if (arg_within_usec > 0 || arg_dormant || arg_dry_run || arg_fallback != DRAIN_FALLBACK_NONE)
                return print_usage_error(
                        "--cancel goes with none of --by, --dormant, --fallback and --dry-run.");

        int r = job_read(bus, NULL, &job, error);
        if (r < 0)
                return r;
        if (job->ended && !streq(job->state, "blocked"))
                return print_error("No drain is under way. \"larsctl undrain%s\" ends maintenance.",
                                   client_host_option(bus));

        r = client_call(bus, "Undrain", NULL, error, "b", false);
        if (r >= 0)
                r = job_read(bus, NULL, &job, error);
        if (r < 0)
                return r;
        return json ? print_json(record_to_json(job)) : EXIT_SUCCESS;
}

static int report_remaining(const ShownJob *job) {
        (void) report_blocked(job);
        LIST_FOREACH(const ShownStep, step, job->steps)
                if (!step_is_past(step) && !streq(step->fate, "blocked") && !streq(step->fate, "dormant"))
                        print_error("%s is still here.", strempty(step->vm_name));
        return print_error("The drain has given up. The VMs that remain are left to the shutdown.");
}

static int drain_for_shutdown(sd_bus *bus, bool json, Error *error) {
        _cleanup_(progress_done) DrainProgress progress = { .quiet = json };
        _cleanup_record_ ShownHost *host = NULL;

        int r = client_call(bus,
                            "DrainForShutdown",
                            NULL,
                            error,
                            "ts",
                            arg_shutdown_usec,
                            name_of(&drain_fallback_names, (int) arg_fallback));
        if (r >= 0)
                r = client_host(bus, &host, error);
        if (r < 0)
                return r;
        if (!host->maintenance) {
                if (json)
                        print_json(json_object_new_object());
                else
                        print_line("This host is going to sleep, and needs no drain.");
                return EXIT_SUCCESS;
        }

        r = job_follow(bus, check_drain, &progress, error);
        if (r < 0)
                return r;
        if (json)
                print_json(record_to_json(progress.job));
        if (!streq(progress.job->state, "done"))
                return report_remaining(progress.job);
        if (!json)
                print_line("This host is drained.");
        return EXIT_SUCCESS;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        if (arg_shutdown_usec > 0 && (arg_within_usec > 0 || arg_dormant || arg_dry_run || arg_no_wait ||
                                      arg_cancel || invocation->host))
                return print_usage_error("--for-shutdown goes only with --fallback and --json.");
        return 0;
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_record_ ShownJob *plan = NULL;
        sd_bus *bus = invocation->bus;
        DrainWish wish = { arg_within_usec, arg_dormant, arg_fallback };

        if (arg_shutdown_usec > 0)
                return drain_for_shutdown(bus, invocation->json, error);
        if (arg_cancel)
                return cancel(bus, invocation->json, error);

        /* Each move of a real drain makes the checks anyway. They are worth waiting for only if the drain
         * has time, or may stop VMs, and they never keep it from beginning. */
        bool wants_checks =
                !invocation->json && (arg_within_usec > 0 || arg_fallback != DRAIN_FALLBACK_NONE);
        int r = arg_dry_run || wants_checks ? client_try_drain(bus, wish, &plan, error) : 0;
        bool checked = (arg_dry_run || wants_checks) && r >= 0;
        if (!checked && !arg_dry_run)
                r = preview(bus, &plan, error);
        if (r < 0)
                return r;

        if (!invocation->json)
                print_plan(bus, plan, checked);
        else if (arg_dry_run)
                print_json(record_to_json(plan));
        if (arg_dry_run)
                return report_blocked(plan);

        _cleanup_(progress_done) DrainProgress progress = { .quiet = invocation->json };
        (void) fflush(stdout);
        r = client_begin_drain(bus, wish, error);
        if (r >= 0)
                r = arg_no_wait ? job_read(bus, NULL, &progress.job, error)
                                : job_follow(bus, check_drain, &progress, error);
        return r < 0 ? r : print_outcome(bus, progress.job, invocation->json);
}

static const char description[] =
        "Show a plan, empty this host or another by it, and wait. With a deadline, VMs that will\n"
        "probably end by then are left to do so. The host stays in maintenance until \"larsctl undrain\".\n"
        "The exit status is 0 only if no VM runs on it any more, or with --dry-run if none is blocked.\n"
        "Interrupting the command does not stop the drain.";

static const VerbOption options[] = {
        DEADLINE_OPTION("by", &arg_within_usec, "Be done by then, or within that long: 06:00, 4h"),
        FLAG_OPTION("dormant", &arg_dormant, "Move shut-off and saved VMs too"),
        { "fallback",
          "[HOW]",
          "Put away VMs that can't move: save, shutdown, or auto (the default)",
          option_parse_choice,
          &arg_fallback,
          .implied = "auto",
          .choices = &drain_fallback_names,
          .choices_text = "save, shutdown or auto" },
        FLAG_OPTION("dry-run", &arg_dry_run, "Check the plan on all its hosts, and change nothing"),
        FLAG_OPTION("no-wait", &arg_no_wait, "Return once the drain has begun"),
        FLAG_OPTION("cancel", &arg_cancel, "Cancel the drain that is under way"),
        DURATION_OPTION(
                "for-shutdown", &arg_shutdown_usec, "As larsd-drain.service does: give up after that long"),
        { 0 },
};

const Verb verb_drain = {
        .name = "drain",
        .summary = "Empty a host, now or by a deadline",
        .description = description,
        .options = options,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .prepare = prepare,
        .run = run,
};
