/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl make-room: has the agents clear and hold room for a new VM, or give that room up. */

#include <inttypes.h>

#include "cli/client/client.h"
#include "cli/client/job.h"
#include "cli/command/vm-size.h"
#include "cli/print/format.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/show/job.h"
#include "cli/verbs/verbs.h"

static Resources arg_size;
static usec_t arg_for_usec; /* 0 for the agent's default */
static uint64_t arg_priority;
static bool arg_dry_run, arg_no_wait, arg_release;

static int print_room(const ShownJob *job, bool json) {
        _cleanup_free_ char *text = describe_job(job);

        if (json)
                print_json(record_to_json(job));
        if (streq(job->state, "failed"))
                return print_error("%s", strempty(job->detail));
        if (json)
                return EXIT_SUCCESS;

        print_item("Room", "%s", text);
        if (job->ended)
                print_item("Price",
                           "%s of host time, for %" PRIu32 " moved and %" PRIu32 " suspended",
                           FORMAT_SECONDS(job->cost_seconds),
                           job->moves,
                           job->suspensions);
        return EXIT_SUCCESS;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        bool has_size = invocation->arguments[1];

        if (arg_release == has_size || (arg_release && arg_dry_run))
                return print_usage_error(
                        "make-room takes vCPUs and memory, such as 32 128G, or only --release and a job.");
        return has_size ? parse_vm_size(invocation->arguments, &arg_size) : 0;
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        sd_bus *bus = invocation->bus;

        if (arg_release) {
                int r = client_call(bus, "ReleaseRoom", NULL, error, "s", invocation->arguments[0]);
                return r < 0 ? r : print_success(invocation->json);
        }

        int r = client_call(bus,
                            "MakeRoom",
                            &reply,
                            error,
                            "ttutb",
                            arg_size.vcpus,
                            arg_size.memory_bytes,
                            (uint32_t) arg_priority,
                            arg_for_usec,
                            arg_dry_run);
        if (r >= 0)
                r = job_from_reply(bus, reply, !arg_no_wait, &job, error);
        return r < 0 ? r : print_room(job, invocation->json);
}

static const char description[] =
        "Find the host where room for a new VM, such as 32 128G, costs least, clear it, and hold it.\n"
        "A VM that is started there and fits uses the room up.";

static const VerbOption options[] = {
        DURATION_OPTION("for", &arg_for_usec, "Hold the room for that long (default: 10min)"),
        NUMBER_OPTION("priority",
                      &arg_priority,
                      0,
                      UINT32_MAX,
                      "Suspend preemptible VMs of a lower rank, if need be"),
        FLAG_OPTION("dry-run", &arg_dry_run, "Find the host and the price, and change nothing"),
        FLAG_OPTION("no-wait", &arg_no_wait, "Return once the search has begun"),
        FLAG_OPTION("release", &arg_release, "Give up the room of the job that is named"),
        { 0 },
};

const Verb verb_make_room = {
        .name = "make-room",
        .summary = "Clear and hold room on the cheapest host",
        .description = description,
        .arguments = "VCPUS MEMORY | --release JOB",
        .brief_arguments = "VCPUS MEMORY",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = options,
        .prepare = prepare,
        .run = run,
};
