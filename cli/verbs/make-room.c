/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl set, cost and make-room. */

#include <errno.h>
#include <inttypes.h>
#include <limits.h>

#include "base/alloc.h"
#include "cli/client/job.h"
#include "cli/client/lookup.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"
#include "policy/host/annotations.h"

static int refuse_usage(const char *message) {
        print_error("%s", message);
        return EXIT_USAGE;
}

static int fail_on_vm(sd_bus *bus, int r, const char *vm, Error *error) {
        if (r == -ENOENT)
                explain_unknown(bus, vm, NULL, error);
        return print_error("%s", error->message);
}

static int configure(sd_bus *bus, const char *vm, char **assignments, Error *error) {
        _cleanup_(sd_bus_error_free) sd_bus_error cause = SD_BUS_ERROR_NULL;
        _cleanup_message_ sd_bus_message *call = NULL;

        int r = sd_bus_message_new_method_call(bus, &call, BUS_NAME, BUS_PATH, BUS_INTERFACE, "ConfigureVM");
        if (r >= 0)
                r = sd_bus_message_append(call, "s", vm);
        if (r >= 0)
                r = sd_bus_message_open_container(call, 'a', "{ss}");
        for (char **assignment = assignments; r >= 0 && *assignment; assignment++) {
                g_auto(GStrv) parts = g_strsplit(*assignment, "=", 2);

                r = sd_bus_message_append(call, "{ss}", g_strstrip(parts[0]), parts[1]);
        }
        if (r >= 0)
                r = sd_bus_message_close_container(call);
        if (r >= 0)
                r = sd_bus_call(bus, call, 0, &cause, NULL);
        return r < 0 ? client_explain(r, &cause, error) : 0;
}

int verb_set(int argc, char **argv) {
        static const Usage usage = {
                "VM KEY=VALUE...",
                2,
                INT_MAX,
                "Write settings into the metadata of a VM on this host, running or not. They override the\n"
                "[VM] sections of larsd.conf, have the same keys, and travel with the VM. KEY= removes "
                "one.\n"
                "\"larsctl why VM\" shows the rules in force.",
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        for (char **assignment = options.arguments + 1; *assignment; assignment++)
                if (!strchr(*assignment, '=')) {
                        error_format(&error,
                                     "\"%s\" is not a setting; write KEY=VALUE, such as Pin=yes.",
                                     *assignment);
                        return refuse_usage(error.message);
                }
        if (client_open(&bus, &error) < 0)
                return print_error("%s", error.message);

        int r = configure(bus, options.arguments[0], options.arguments + 1, &error);
        if (r < 0)
                return fail_on_vm(bus, r, options.arguments[0], &error);
        return options.json ? print_json(json_object_new_object()) : EXIT_SUCCESS;
}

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

int verb_cost(int argc, char **argv) {
        static const Usage usage = {
                "VM [NAME AMOUNT]",
                1,
                3,
                "List the named costs of a VM on this host, or set one. AMOUNT is host time, like\n"
                "MigrationCost=, and 0 removes the cost. The higher their sum, the later the VM is "
                "disturbed.",
                OPTIONS_COST,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_record_ ShownVm *shown = NULL;
        usec_t amount_usec = 0;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;

        const char *vm = options.arguments[0], *name = options.arguments[1];
        if (name ? !options.arguments[2] : options.for_usec > 0)
                return refuse_usage("A cost needs a name and an amount: larsctl cost web billing 2h");
        if (name && parse_duration(options.arguments[2], &amount_usec, &error) < 0)
                return refuse_usage(error.message);
        if (client_open(&bus, &error) < 0)
                return print_error("%s", error.message);

        int r = name ? client_call(
                               bus, "SetCost", NULL, &error, "sstt", vm, name, amount_usec, options.for_usec)
                     : 0;
        if (r >= 0 && !name)
                r = client_vm(bus, vm, &shown, &error);
        if (r < 0)
                return fail_on_vm(bus, r, vm, &error);
        if (options.json)
                return print_json(shown ? list_to_json(shown->costs) : json_object_new_object());
        if (shown)
                print_costs(shown);
        return EXIT_SUCCESS;
}

typedef struct Waiting {
        const char *id;
        ShownJob *job;
} Waiting;

static int check_room(sd_bus *bus, void *userdata, Error *error) {
        Waiting *waiting = userdata;

        int r = job_read(bus, waiting->id, &waiting->job, error);
        return r < 0 ? r : waiting->job->ended;
}

static int find_room(sd_bus *bus, Resources size, const Options *options, ShownJob **ret, Error *error) {
        _cleanup_message_ sd_bus_message *reply = NULL;
        const char *path;

        int r = client_call(bus,
                            "MakeRoom",
                            &reply,
                            error,
                            "ttutb",
                            size.vcpus,
                            size.memory_bytes,
                            (uint32_t) options->priority,
                            options->for_usec,
                            options->dry_run);
        if (r < 0)
                return r;
        r = sd_bus_message_read(reply, "o", &path);
        if (r < 0)
                return client_explain(r, NULL, error);

        Waiting waiting = { strrchr(path, '/') + 1 };
        r = options->no_wait ? check_room(bus, &waiting, error)
                             : job_follow(bus, check_room, &waiting, error);
        *ret = waiting.job;
        return r;
}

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

int verb_make_room(int argc, char **argv) {
        static const Usage usage = {
                "VCPUS MEMORY | --release JOB",
                1,
                2,
                "Find the host where room for a new VM, such as 32 128G, costs least, clear it, and hold "
                "it.\n"
                "A VM that is started there and fits uses the room up.",
                OPTIONS_ROOM,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        Resources size = { 0 };
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (options.release == (options.arguments[1] != NULL) || (options.release && options.dry_run))
                return refuse_usage(
                        "make-room takes vCPUs and memory, such as 32 128G, or only --release and a job.");
        if (!options.release &&
            (parse_unsigned(options.arguments[0], 1, UINT32_MAX, &size.vcpus, &error) < 0 ||
             parse_size(options.arguments[1], &size.memory_bytes, &error) < 0))
                return refuse_usage(error.message);

        int r = client_open(&bus, &error);
        if (r >= 0)
                r = options.release
                            ? client_call(bus, "ReleaseRoom", NULL, &error, "s", options.arguments[0])
                            : find_room(bus, size, &options, &job, &error);
        if (r < 0)
                return print_error("%s", error.message);
        if (job)
                return print_room(job, options.json);
        return options.json ? print_json(json_object_new_object()) : EXIT_SUCCESS;
}
