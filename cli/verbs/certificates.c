/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl certificates: checks the hosts' names, and has cli/pki/ make or revoke their certificates. */

#include <grp.h>

#include "cli/pki/issuer.h"
#include "cli/print/json.h"
#include "cli/print/text.h"
#include "cli/util/exit-status.h"
#include "cli/verbs/verbs.h"

#define DEFAULT_DIRECTORY "larsd-certificates"
#define DEFAULT_DAYS 1825
/* X.509's limit on a common name. */
#define NAME_LENGTH_MAX 64

static BundleRequest arg_request = { .directory = DEFAULT_DIRECTORY, .days = DEFAULT_DAYS };

static void print_bundle(const char *host, const char *path, bool made, _unused_ void *userdata) {
        if (made)
                print_line("Made %s for %s.", path, host ? host : "every host to unpack, and then reload");
        else
                print_line("Kept %s, which exists already. To make a new one, remove it first.", path);
}

static void add_bundle_to_json(const char *host, const char *path, bool made, void *array) {
        json_object *item = json_object_new_object();

        json_object_object_add(item, "host", json_object_new_string(strempty(host)));
        json_object_object_add(item, "path", json_object_new_string(path));
        json_object_object_add(item, "made", json_object_new_boolean(made));
        json_object_array_add(array, item);
}

static bool is_name(const char *text) {
        return g_regex_match_simple("^\\w[\\w-]*(\\.\\w[\\w-]*)*\\z", text, G_REGEX_RAW, 0) &&
               g_str_is_ascii(text);
}

/* Adds a "HOST=OTHER,..." argument, or prints an error and returns false. The names go into certtool's
 * templates and into file names, so only host names and addresses pass. */
static bool add_host(BundleRequest *request, const char *argument) {
        g_autofree char *lower = g_ascii_strdown(argument, -1);
        char **names = g_strsplit_set(lower, "=,", -1);
        bool valid = names[0] && strlen(names[0]) <= NAME_LENGTH_MAX && lower[strlen(names[0])] != ',';

        g_ptr_array_add(request->hosts, names);
        for (char **name = names; valid && *name; name++)
                valid = is_name(*name) || is_ip_address(*name);
        if (!valid)
                print_error("\"%s\" is not a host; write a name of up to %d characters, or NAME=OTHER,... "
                            "with more "
                            "names or addresses.",
                            argument,
                            NAME_LENGTH_MAX);
        return valid;
}

static bool choose_qemu_group(BundleRequest *request) {
        static const char *const usual[] = { "libvirt-qemu", "qemu" };

        for (size_t i = 0; !request->qemu_group && i < ELEMENTSOF(usual); i++)
                if (getgrnam(usual[i]))
                        request->qemu_group = usual[i];
        if (!request->qemu_group && request->revoke)
                request->qemu_group = "root";
        if (request->qemu_group && is_name(request->qemu_group))
                return true;

        print_error("Name the group that QEMU runs in on the hosts: --qemu-group libvirt-qemu on Debian and "
                    "Ubuntu, "
                    "--qemu-group qemu on Fedora and Enterprise Linux.");
        return false;
}

static int prepare(Invocation *invocation, _unused_ Error *error) {
        arg_request.hosts = g_ptr_array_new_with_free_func((GDestroyNotify) g_strfreev);
        for (char **argument = invocation->arguments; *argument; argument++)
                if (!add_host(&arg_request, *argument))
                        return EXIT_USAGE;
        return choose_qemu_group(&arg_request) ? 0 : EXIT_USAGE;
}

static int run(Invocation *invocation, Error *error) {
        json_object *bundles = invocation->json ? json_object_new_array() : NULL;
        BundleRequest request = arg_request;

        request.on_bundle = bundles ? add_bundle_to_json : print_bundle;
        request.userdata = bundles;
        int r = bundles_make(&request, error);
        if (r < 0) {
                json_object_put(bundles);
                return r;
        }
        return bundles ? print_json(bundles) : EXIT_SUCCESS;
}

static const char description[] =
        "Make a CA, and for each host a tar file with the certificates and keys that libvirt, QEMU and\n"
        "larsd read under /etc/pki. Name hosts as Hosts= does; write HOST=OTHER,... to add other names\n"
        "or addresses. It overwrites nothing: an existing CA is used, and an existing bundle is kept.\n"
        "Unpack a bundle on its host with \"tar -xf HOST.tar -C / --keep-old-files\".";

static const VerbOption options[] = {
        STRING_OPTION("directory",
                      "DIR",
                      &arg_request.directory,
                      "Keep the CA and the bundles here (default: " DEFAULT_DIRECTORY ")"),
        NUMBER_OPTION("days",
                      &arg_request.days,
                      1,
                      CA_DAYS,
                      "Make certificates last this long (default: " G_STRINGIFY(DEFAULT_DAYS) ")"),
        STRING_OPTION("qemu-group",
                      "NAME",
                      &arg_request.qemu_group,
                      "The group that QEMU runs in (default: libvirt-qemu or qemu)"),
        FLAG_OPTION("revoke",
                    &arg_request.revoke,
                    "Revoke the hosts' certificates, and bundle the revocation lists"),
        { 0 },
};

const Verb verb_certificates = {
        .name = "certificates",
        .summary = "Make a CA, and a bundle of certificates for each host",
        .description = description,
        .arguments = "HOST...",
        .min_arguments = 1,
        .max_arguments = ANY_NUMBER,
        .options = options,
        .needs = NEEDS_NO_AGENT,
        .prepare = prepare,
        .run = run,
};
