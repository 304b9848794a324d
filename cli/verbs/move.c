/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The commands that change something: move, resolve, pause, resume and reload. */

#include <errno.h>

#include "base/alloc.h"
#include "cli/client/fleet.h"
#include "cli/client/lookup.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/show/host.h"
#include "cli/verbs/verbs.h"

static void print_result(const ShownMove *move, int outcome) {
        const char *vm = strempty(move->vm_name), *peer = strempty(move->peer),
                   *detail = strempty(move->detail);

        if (move->unsettled)
                print_unsettled(move, "this host");
        else if (outcome == OUTCOME_PENDING)
                print_line("Move %s of %s to %s has begun; see \"larsctl moves\".", move->id, vm, peer);
        else if (outcome == OUTCOME_MOVED && move->downtime_usec > 0)
                print_line("Moved %s to %s (%s) in %s, with %s of downtime.",
                           vm,
                           peer,
                           strempty(move->mechanism),
                           FORMAT_DURATION(move->duration_usec),
                           FORMAT_DURATION(move->downtime_usec));
        else if (outcome == OUTCOME_MOVED)
                print_line("Moved %s to %s (%s) in %s.",
                           vm,
                           peer,
                           strempty(move->mechanism),
                           FORMAT_DURATION(move->duration_usec));
        else if (outcome == OUTCOME_POSSIBLE)
                print_line("%s could move to %s (%s) in about %s, with %s of downtime.",
                           vm,
                           peer,
                           strempty(move->mechanism),
                           FORMAT_DURATION(move->predicted_duration_usec),
                           FORMAT_DURATION(move->predicted_downtime_usec));
        else if (outcome == OUTCOME_REFUSED)
                print_error("%s can't move to %s. %s", vm, peer, detail);
        else if (outcome == OUTCOME_STOPPED)
                print_error("%s stopped on its way to %s. %s", vm, peer, detail);
        else
                print_error("%s was not moved to %s (%s). %s", vm, peer, strempty(move->outcome), detail);

        if (outcome == OUTCOME_MOVED && !move->unsettled && !isempty(detail))
                print_line("%s", detail);
}

void explain_unknown(sd_bus *bus, const char *vm, const char *host, Error *error) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        _cleanup_record_ ShownVm *shown = NULL;
        QueriedHost *queried;

        if (client_vm(bus, vm, &shown, NULL) >= 0)
                (void) fleet_query_open(bus, host, &fleet, error);
        else if (fleet_query_open(bus, ALL_HOSTS, &fleet, error) >= 0 &&
                 fleet_query_find_vm(fleet, vm, false, &queried, error) >= 0)
                error_format(error, "%s runs on %s. Run this command there.", vm, queried->name);
}

int verb_move(int argc, char **argv) {
        static const Usage usage = {
                "VM [HOST]",
                1,
                2,
                "Move a VM from this host to HOST, or to the best peer, and wait for the outcome. This "
                "works\n"
                "in either mode. The exit status is 0 only if the VM moved, or with --dry-run could move.\n"
                "Interrupting the command does not stop the move.",
                OPTIONS_MOVE,
        };
        _cleanup_bus_ sd_bus *bus = NULL;
        _cleanup_record_ ShownMove *move = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, &usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0)
                return print_error("%s", error.message);

        const char *vm = options.arguments[0], *host = options.arguments[1];
        int r = client_move_vm(bus, vm, host, options.dry_run, !options.no_wait, &move, &error);
        if (r == -ENOENT)
                explain_unknown(bus, vm, host, &error);
        if (r < 0)
                return print_error("%s", error.message);

        int outcome = value_of(&outcome_names, strempty(move->outcome));
        if (options.json)
                print_json(record_to_json(move));
        else
                print_result(move, outcome);

        bool good = outcome == OUTCOME_MOVED || outcome == OUTCOME_POSSIBLE ||
                    (options.no_wait && outcome == OUTCOME_PENDING);
        return good && !move->unsettled ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Passes the arguments on, of which there are none or two. Like systemctl, it is silent on success. */
static int request(int argc, char **argv, const Usage *usage, const char *method) {
        _cleanup_bus_ sd_bus *bus = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, usage, &options))
                return options.exit_status;

        int r = client_open(&bus, &error);
        if (r >= 0 && usage->minimum > 0)
                r = client_call(bus, method, NULL, &error, "ss", options.arguments[0], options.arguments[1]);
        else if (r >= 0)
                r = client_call(bus, method, NULL, &error, "");
        if (r < 0)
                return print_error("%s", error.message);
        return options.json ? print_json(json_object_new_object()) : EXIT_SUCCESS;
}

int verb_resolve(int argc, char **argv) {
        static const Usage usage = {
                "MOVE keep|drop",
                2,
                2,
                "Settle a move that \"larsctl status\" shows as unsettled. With keep this host keeps the "
                "VM,\n"
                "and with drop it gives up its copy. Look at the other host first: keeping a VM that runs\n"
                "there runs it twice.",
        };

        return request(argc, argv, &usage, "ResolveMove");
}

/* `method` takes a route. */
static int tell_hosts(sd_bus *bus, const Options *options, const char *method) {
        _cleanup_fleet_query_ FleetQuery *fleet = NULL;
        Error error;

        if (fleet_query_open(bus, options->host, &fleet, &error) < 0)
                return print_error("%s", error.message);

        json_object *told = json_object_new_array(), *json = json_object_new_object();
        json_object_object_add(json, "hosts", told);
        LIST_FOREACH(QueriedHost, host, fleet->hosts) {
                if (host->error)
                        continue;
                if (client_call(bus, method, NULL, &error, "s", queried_host_route(host)) < 0)
                        set_string(&host->error, error.message);
                else
                        json_object_array_add(told, json_object_new_string(host->name));
        }
        if (options->json)
                print_json(json);
        else
                json_object_put(json);
        return fleet_query_finish(fleet);
}

static int set_paused(int argc, char **argv, const Usage *usage, const char *here, const char *elsewhere) {
        _cleanup_bus_ sd_bus *bus = NULL;
        Options options;
        Error error;

        if (!options_parse(argc, argv, usage, &options))
                return options.exit_status;
        if (client_open(&bus, &error) < 0)
                return print_error("%s", error.message);
        if (options.host)
                return tell_hosts(bus, &options, elsewhere);
        if (client_call(bus, here, NULL, &error, "") < 0)
                return print_error("%s", error.message);
        return options.json ? print_json(json_object_new_object()) : EXIT_SUCCESS;
}

int verb_pause(int argc, char **argv) {
        static const Usage usage = {
                .description = "Have this host start no more moves, even after a restart, until \"larsctl "
                               "resume\".\n"
                               "A transfer that is under way goes on.",
                .options = OPTIONS_HOST | OPTIONS_ALL,
        };

        return set_paused(argc, argv, &usage, "Pause", "PauseHost");
}

int verb_resume(int argc, char **argv) {
        static const Usage usage = {
                .description = "Undo \"larsctl pause\", and mend the fuse if it has blown.",
                .options = OPTIONS_HOST | OPTIONS_ALL,
        };

        return set_paused(argc, argv, &usage, "Resume", "ResumeHost");
}

int verb_reload(int argc, char **argv) {
        static const Usage usage = {
                .description = "Have larsd read its configuration and certificates again. If the "
                               "configuration is wrong,\n"
                               "this says why, and larsd keeps the old one.",
        };

        return request(argc, argv, &usage, "Reload");
}
