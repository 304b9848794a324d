/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl place: names the best host for a new VM, and has the room there held. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text-file.h"
#include "cli/client/client.h"
#include "cli/client/fleet.h"
#include "cli/client/place.h"
#include "cli/command/vm-size.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/verbs/verbs.h"
#include "policy/settings/vm-settings.h"

/* The longest XML that libvirt takes. */
#define DEFINITION_BYTES_MAX (4 * MIB)

/* The new VM is given by one of these two. */
static Resources arg_size;
static char *arg_definition;

static const char *arg_name, *arg_group, *arg_lifetime;
static usec_t arg_for_usec; /* 0 for the agent's default */
static bool arg_dry_run;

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
        if (length == 0 || length > DEFINITION_BYTES_MAX || text_decode(&text, length) < 0 ||
            !g_utf8_validate(text, -1, NULL))
                return error_set(error,
                                 -EBADMSG,
                                 "%s is not the XML of a domain, in UTF-8 and of at most %s.",
                                 path,
                                 FORMAT_SIZE(DEFINITION_BYTES_MAX));

        *ret = TAKE_PTR(text);
        return 0;
}

static int print_place(sd_bus *bus, const ShownJob *job, bool as_json, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownHost *here = NULL;

        int r = client_host(bus, &here, error);
        if (r >= 0)
                r = fleet_query_open(bus, job->host, &fleet, error);
        if (r < 0)
                return r;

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

static int prepare(Invocation *invocation, Error *error) {
        Error why;

        int r = arg_lifetime ? vm_settings_check(LIFETIME_KEY, arg_lifetime, &why) : 0;
        if (r < 0)
                return print_usage_error("%s", why.message);
        if (r == VALUE_WARNING)
                log_warning("%s", why.message);
        if (invocation->arguments[1])
                return parse_vm_size(invocation->arguments, &arg_size);
        return read_definition(invocation->arguments[0], &arg_definition, error);
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_record_ ShownJob *job = NULL;
        PlaceRequest request = {
                arg_definition,
                arg_name,
                arg_group,
                arg_size,
                .for_usec = arg_for_usec,
                .dry_run = arg_dry_run,
                .lifetime = arg_lifetime,
        };

        int r = client_place_vm(invocation->bus, &request, &job, error);
        if (r < 0)
                return r;
        return print_place(invocation->bus, job, invocation->json, error);
}

static const char description[] =
        "Print the libvirt URI of the best host for a new VM, and hold the room there. Give a shape,\n"
        "such as 4 8G, or a file with the domain's XML, or - for standard input:\n\n"
        "  uri=$(larsctl place web.xml) && virsh -c \"$uri\" create web.xml";

static const VerbOption options[] = {
        STRING_OPTION("name", "NAME", &arg_name, "The VM's name, from which its rules and its group follow"),
        STRING_OPTION("group", "GROUP", &arg_group, "The VMs from whose lives its own is predicted"),
        STRING_OPTION("lifetime", "SPAN", &arg_lifetime, "How long it is expected to run, or permanent"),
        DURATION_OPTION("for", &arg_for_usec, "Hold the room for that long (default: 2min)"),
        FLAG_OPTION("dry-run", &arg_dry_run, "Name the host, and hold nothing"),
        { 0 },
};

const Verb verb_place = {
        .name = "place",
        .summary = "Name the best host for a new VM, and hold the room",
        .description = description,
        .arguments = "VCPUS MEMORY | FILE",
        .brief_arguments = "VCPUS MEMORY|FILE",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = options,
        .prepare = prepare,
        .run = run,
};
