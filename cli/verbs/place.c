/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* larsctl place: names the best host for a new VM, and has the room held. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/client/job.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"

/* The longest XML that libvirt takes. */
#define DEFINITION_BYTES_MAX (4 * MIB)

static int read_definition(const char *path, char **ret, Error *error) {
        _cleanup_free_ char *text = new0(char, DEFINITION_BYTES_MAX + 2);

        FILE *file = fopen(streq(path, "-") ? "/dev/stdin" : path, "re");
        if (!file)
                return error_set(error, -EIO, "Can't read %s: %s.", path, g_strerror(errno));

        size_t length = fread(text, 1, DEFINITION_BYTES_MAX + 1, file);
        int cause = ferror(file) ? errno : 0;
        (void) fclose(file);
        if (cause != 0)
                return error_set(error, -EIO, "Can't read %s: %s.", path, g_strerror(cause));
        if (length == 0 || length > DEFINITION_BYTES_MAX || !g_utf8_validate(text, (gssize) length, NULL))
                return error_set(error,
                                 -EBADMSG,
                                 "%s is not the XML of a domain, in UTF-8 and of at most %s.",
                                 path,
                                 FORMAT_SIZE(DEFINITION_BYTES_MAX));

        *ret = TAKE_PTR(text);
        return 0;
}

typedef struct Waiting {
        const char *id;
        ShownJob *job;
} Waiting;

static int check_job(sd_bus *bus, void *userdata, Error *error) {
        Waiting *waiting = userdata;

        record_assign(&waiting->job, NULL);
        int r = job_read(bus, waiting->id, &waiting->job, error);
        return r < 0 ? r : waiting->job->ended;
}

static int place(sd_bus *bus,
                 const char *definition,
                 Resources size,
                 const Options *options,
                 ShownJob **ret,
                 Error *error) {
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
        const char *path;

        /* clang-format off */
        int r = client_call(bus, "PlaceVM", &reply, error, "a{sv}tb", 5,
                            "Definition", "s", strempty(definition),
                            "Name", "s", strempty(options->name),
                            "Group", "s", strempty(options->group),
                            "VCPUs", "t", size.vcpus,
                            "MemoryBytes", "t", size.memory_bytes,
                            options->for_usec, options->dry_run);
        /* clang-format on */
        if (r < 0)
                return r;
        r = sd_bus_message_read(reply, "o", &path);
        if (r < 0) {
                (void) client_explain(r, NULL, error);
                return r;
        }

        Waiting waiting = { strrchr(path, '/') + 1 };
        r = job_follow(bus, check_job, &waiting, error);
        *ret = waiting.job;
        if (r >= 0 && streq(waiting.job->state, "failed"))
                return error_set(error, -ENOSPC, "%s", strempty(waiting.job->detail));
        return r;
}

static int print_place(sd_bus *bus, const ShownJob *job, bool as_json) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownHost *here = NULL;
        Error error;

        if (client_host(bus, &here, &error) < 0 || fleet_query_open(bus, job->host, &fleet, &error) < 0)
                return print_error("%s", error.message);

        _cleanup_free_ char *uri = queried_host_uri(fleet_query_find_host(fleet, job->host), here);
        if (!as_json) {
                print_line("%s", uri);
                return EXIT_SUCCESS;
        }

        json_object *json = json_object_new_object();
        json_object_object_add(json, "host", json_object_new_string(job->host));
        json_object_object_add(json, "uri", json_object_new_string(uri));
        json_object_object_add(json, "job", record_to_json(job));
        return print_json(json);
}

int verb_place(int argc, char **argv) {
        static const Usage usage = {
                "VCPUS MEMORY | FILE",
                1,
                2,
                "Print the libvirt URI of the best host for a new VM, and hold the room there. Give a "
                "shape,\n"
                "such as 4 8G, or a file with the domain's XML, or - for standard input:\n\n"
                "  uri=$(larsctl place web.xml) && virsh -c \"$uri\" create web.xml",
                OPTIONS_PLACE,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_record_ ShownJob *job = NULL;
        _cleanup_free_ char *definition = NULL;
        Resources size = { 0 };
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;

        bool is_shape = options.arguments[1];
        if (is_shape && (parse_unsigned(options.arguments[0], 1, UINT32_MAX, &size.vcpus, &error) < 0 ||
                         parse_size(options.arguments[1], &size.memory_bytes, &error) < 0)) {
                print_error("%s", error.message);
                return EXIT_USAGE;
        }
        if ((!is_shape && read_definition(options.arguments[0], &definition, &error) < 0) ||
            client_open(&bus, &error) < 0 || place(bus, definition, size, &options, &job, &error) < 0)
                return print_error("%s", error.message);
        return print_place(bus, job, options.json);
}
