/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl recover: has the agents restart a dead host's VMs, and shows the plan and its progress. */

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/job.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"
#include "cli/show/job.h"
#include "cli/verbs/verbs.h"

static bool arg_powered_off, arg_dormant, arg_dry_run;

typedef struct Progress {
        const char *job_path;
        ShownJob *job;
        bool json;
        bool plan_shown, fence_shown;
        unsigned n_warnings_shown;
        GHashTable *shown; /* the ids of the VMs whose end has been printed */
} Progress;

static void progress_done(Progress *progress) {
        record_unref(progress->job);
        g_hash_table_unref(progress->shown);
}

static bool is_recovered(const ShownStep *step) {
        return streq(step->fate, "started") || streq(step->fate, "defined");
}

static bool is_planned(const ShownStep *step) {
        return streq(step->fate, "start") || streq(step->fate, "define");
}

static char *describe_plan(const ShownStep *step) {
        if (is_planned(step) || is_recovered(step))
                return xasprintf("%s on %s",
                                 g_str_has_prefix(step->fate, "start") ? "start" : "define",
                                 strempty(step->target));
        if (streq(step->fate, "elsewhere"))
                return xasprintf("is on %s already", strempty(step->target));
        return xstrdup(streq(step->fate, "dormant") ? "stays shut off" : "can't be recovered");
}

static void print_blocked(const ShownStep *step) {
        print_line("%s can't be recovered. %s", strempty(step->vm_name), strempty(step->detail));
}

static void print_plan(Progress *progress) {
        const ShownJob *job = progress->job;

        if (job->steps) {
                Listing *listing = listing_new("VM", "PRIORITY", "PLAN", NULL);

                LIST_FOREACH(const ShownStep, step, job->steps) {
                        _cleanup_free_ char *plan = describe_plan(step);

                        listing_add(listing, step->vm_name, FORMAT_NUMBER(step->priority), plan);
                }
                listing_print(listing);
        }
        LIST_FOREACH(const ShownStep, step, job->steps)
                if (streq(step->fate, "blocked"))
                        print_blocked(step);
                else if (!isempty(step->detail) && !streq(step->fate, "dormant"))
                        print_line("%s: %s", strempty(step->vm_name), step->detail);
        LIST_FOREACH(const ShownStep, step, job->steps)
                if (!is_planned(step) && !is_recovered(step))
                        g_hash_table_add(progress->shown, xstrdup(strempty(step->vm_id)));

        if (count_steps(job, "dormant") > 0)
                print_line("--dormant defines the shut-off VMs on other hosts too.");
}

static void print_new_warnings(Progress *progress) {
        g_auto(GStrv) warnings = g_strsplit(strempty(progress->job->warnings), "\n", -1);

        while (progress->n_warnings_shown < g_strv_length(warnings))
                print_line("Warning: %s", warnings[progress->n_warnings_shown++]);
}

static void print_progress(Progress *progress) {
        const ShownJob *job = progress->job;

        if (streq(job->state, "asking") || streq(job->state, "checking"))
                return;
        if (!progress->plan_shown)
                print_plan(progress);
        progress->plan_shown = true;
        print_new_warnings(progress);

        if (!progress->fence_shown && streq(job->state, "fencing"))
                print_line("Fencing %s.", strempty(job->host));
        progress->fence_shown = true;

        LIST_FOREACH(const ShownStep, step, job->steps) {
                if (is_planned(step) || !g_hash_table_add(progress->shown, xstrdup(strempty(step->vm_id))))
                        continue;
                if (is_recovered(step))
                        print_line("%s %s on %s.",
                                   strempty(step->vm_name),
                                   streq(step->fate, "started") ? "runs" : "is defined",
                                   strempty(step->target));
                else if (streq(step->fate, "blocked"))
                        print_blocked(step);
                else
                        print_line("%s: %s", strempty(step->vm_name), strempty(step->detail));
        }
}

static int check(sd_bus *bus, void *userdata, Error *error) {
        Progress *progress = userdata;
        _cleanup_record_ ShownJob *job = NULL;

        int r = client_job(bus, progress->job_path, &job, error);
        if (r == -ENOENT)
                return error_set(error, r, "larsd has restarted. Run the command again to go on.");
        if (r < 0)
                return r;
        record_assign(&progress->job, job);
        if (!progress->json)
                print_progress(progress);
        return progress->job->ended;
}

static int print_result(const ShownJob *job, bool json) {
        size_t blocked = count_steps(job, "blocked");

        if (json)
                print_json(record_to_json(job));
        if (streq(job->state, "failed"))
                return print_error("%s", strempty(job->detail));
        if (blocked > 0)
                return print_error("%zu of the VMs can't be recovered. \"larsctl held HOST VM\" prints a "
                                   "VM's definition, to restart it by hand.",
                                   blocked);
        if (!json && !job->steps)
                print_line("No VM is known of %s, so nothing was done.", strempty(job->host));
        else if (!json && !arg_dry_run)
                print_line("Done, with %zu recovered.", count_recovered(job));
        return EXIT_SUCCESS;
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_(progress_done)
                Progress progress = { .json = invocation->json,
                                      .shown = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL) };
        _cleanup_message_ sd_bus_message *reply = NULL;
        g_autofree char *hosts = g_strjoinv(" ", invocation->arguments);

        int r = client_call(invocation->bus,
                            "RecoverHosts",
                            &reply,
                            error,
                            "sbbb",
                            hosts,
                            arg_powered_off,
                            arg_dormant,
                            arg_dry_run);
        if (r >= 0)
                r = client_check_reply(sd_bus_message_read(reply, "o", &progress.job_path), error);
        if (r < 0)
                return r;

        r = job_follow(invocation->bus, check, &progress, error);
        return r < 0 ? r : print_result(progress.job, invocation->json);
}

static const char description[] =
        "Restart the VMs of a dead host on the other hosts, highest priority first. Every other\n"
        "host must answer, and none may reach the dead one. FenceCommand= must then confirm that it\n"
        "is off, unless you do. If you interrupt this, the recovery goes on; run it again to follow it.";

static const VerbOption options[] = {
        FLAG_OPTION(
                "powered-off", &arg_powered_off, "You have made sure that the host is off: don't fence it"),
        FLAG_OPTION("dormant", &arg_dormant, "Define its shut-off and saved VMs elsewhere too"),
        FLAG_OPTION("dry-run", &arg_dry_run, "Show the plan, and change nothing"),
        { 0 },
};

const Verb verb_recover = {
        .name = "recover",
        .summary = "Restart a dead host's VMs on the others",
        .description = description,
        .arguments = "HOST...",
        .min_arguments = 1,
        .max_arguments = ANY_NUMBER,
        .options = options,
        .run = run,
};
