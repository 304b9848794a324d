/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl undrain: takes a host out of maintenance, and waits for the VMs that the drain has put away.
 * With --recall it also waits for those that the drain has moved. */

#include "base/alloc.h"
#include "cli/client/homecoming.h"
#include "cli/client/job.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

static bool arg_recall, arg_no_wait, arg_after_boot;

static json_object *names_to_json(const GPtrArray *notes) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const ShownVmNote, note, notes)
                json_object_array_add(array, json_object_new_string(strempty(note->vm_name)));
        return array;
}

static json_object *outcome_to_json(const Homecoming *homecoming) {
        json_object *json = json_object_new_object();

        json_object_object_add(json, "back", names_to_json(homecoming->back));
        json_object_object_add(json, "missing", names_to_json(homecoming->missing));
        return json;
}

static int undrain_after_boot(const Invocation *invocation, Error *error) {
        _cleanup_record_ ShownHost *before = NULL, *after = NULL;

        int r = client_host(invocation->bus, &before, error);
        if (r >= 0)
                r = client_call(invocation->bus, "UndrainAfterBoot", NULL, error, "b", arg_recall);
        if (r >= 0)
                r = client_host(invocation->bus, &after, error);
        if (r < 0)
                return r;

        if (invocation->json)
                return print_json(outcome_to_json(&(Homecoming){ 0 }));
        if (after->maintenance)
                print_line("This host stays in maintenance, since no shutdown began that. \"larsctl "
                           "undrain\" ends it.");
        else if (before->maintenance)
                print_line("This host has left the maintenance that its shutdown began.");
        return EXIT_SUCCESS;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        return arg_after_boot && invocation->host ? print_usage_error("--after-boot is only for this host.")
                                                  : 0;
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_(homecoming_done) Homecoming homecoming = { .quiet = invocation->json };
        sd_bus *bus = invocation->bus;
        int status = EXIT_SUCCESS;

        if (arg_after_boot)
                return undrain_after_boot(invocation, error);

        int r = arg_no_wait ? client_call(bus, "Undrain", NULL, error, "b", arg_recall)
                            : homecoming_begin(bus, arg_recall, &homecoming, error);
        if (r >= 0 && (homecoming.put_away || homecoming.recalled))
                r = job_follow(bus, homecoming_check, &homecoming, error);
        if (r < 0)
                return r;

        LIST_FOREACH(const ShownVmNote, note, invocation->json ? NULL : homecoming.left)
                print_line("%s stays away. %s", strempty(note->vm_name), note->detail);
        LIST_FOREACH(const ShownVmNote, note, homecoming.missing)
                status = print_error("%s has not come back. %s", strempty(note->vm_name), note->detail);
        if (invocation->json)
                print_json(outcome_to_json(&homecoming));
        return status;
}

static const char description[] =
        "Take a host out of maintenance, cancel its drain if that is under way, and start the VMs\n"
        "that the drain put away. With --recall its peers send back the running VMs that the drain\n"
        "moved, as far as rules and room allow. The exit status is 0 only if all have come.";

static const VerbOption options[] = {
        FLAG_OPTION("recall", &arg_recall, "Bring back the VMs that the drain moved"),
        FLAG_OPTION("no-wait", &arg_no_wait, "Don't wait for any VM"),
        FLAG_OPTION("after-boot", &arg_after_boot, "End only a shutdown's drain, and don't wait"),
        { 0 },
};

const Verb verb_undrain = {
        .name = "undrain",
        .summary = "Take a host out of maintenance",
        .description = description,
        .options = options,
        .needs = NEEDS_TARGET,
        .flags = VERB_HOST_OPTION,
        .prepare = prepare,
        .run = run,
};
