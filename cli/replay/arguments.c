/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Parses and checks the options that describe a simulated fleet. */

#include "cli/replay/arguments.h"

#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/command/options.h"
#include "cli/print/text.h"
#include "cli/util/file.h"

#define HOSTS_MAX 10000

static ReplayArguments parsed = {
        .replay = { .fleet = { .policy = POLICY_LARS, .seed = 1 }, .scheduler = SCHEDULER_SPREAD },
};

ReplayArguments *replay_arguments(void) {
        if (!parsed.settings) {
                parsed.settings = settings_new();
                parsed.settings->room = (Resources){ 64, 256 * GIB };
                parsed.replay.fleet.settings = parsed.settings;
                parsed.rooms = g_array_new(false, false, sizeof(Resources));
        }
        return &parsed;
}

/* Sets a key of larsd.conf. The error leaves the key's name out, since the option's is put before it. */
static int
set_key(Settings *settings, const char *section, const char *key, const char *value, Error *error) {
        int r = settings_set(settings, section, key, value, error);
        if (r < 0)
                return error_set(error, r, "%s", error->message + strlen(key) + strlen("="));
        if (r == VALUE_WARNING)
                log_warning("%s", error->message);
        if (settings->room.vcpus == 0 || settings->room.memory_bytes == 0)
                return error_set(error, -EINVAL, "%s leaves no room for a VM; write more.", value);
        return 0;
}

static int parse_vcpus(_unused_ const VerbOption *option, const char *value, Error *error) {
        return set_key(replay_arguments()->settings, "Host", "VCPUs", value, error);
}

static int parse_memory(_unused_ const VerbOption *option, const char *value, Error *error) {
        return set_key(replay_arguments()->settings, "Host", "Memory", value, error);
}

static int parse_migration_cost(_unused_ const VerbOption *option, const char *value, Error *error) {
        return set_key(replay_arguments()->settings, "Policy", "MigrationCost", value, error);
}

static int parse_threshold(_unused_ const VerbOption *option, const char *value, Error *error) {
        return set_key(replay_arguments()->settings, "Policy", "Threshold", value, error);
}

static int parse_assignment(_unused_ const VerbOption *option, const char *assignment, Error *error) {
        Settings *settings = replay_arguments()->settings;
        g_auto(GStrv) parts = g_strsplit(assignment, "=", 2);

        if (g_strv_length(parts) != 2)
                return error_set(error, -EINVAL, "%s has no value; write KEY=VALUE.", assignment);

        int r = settings_set(settings, "Policy", parts[0], parts[1], error);
        if (r == -ENOENT)
                r = settings_set(settings, "Migration", parts[0], parts[1], error);
        if (r == -ENOENT)
                r = settings_set(settings, "Power", parts[0], parts[1], error);
        if (r == -ENOENT)
                return error_set(
                        error, r, "%s= is not a key of [Policy], [Migration] or [Power].", parts[0]);
        if (r == VALUE_WARNING)
                log_warning("%s", error->message);
        return MIN(r, 0);
}

static int parse_hosts(_unused_ const VerbOption *option, const char *text, Error *error) {
        GArray *rooms = replay_arguments()->rooms;
        _cleanup_record_ Settings *settings = settings_new();
        g_auto(GStrv) parts = g_strsplit(text, ":", 0);
        uint64_t count;

        if (g_strv_length(parts) != 3)
                return error_set(
                        error, -EINVAL, "%s is not a number, vCPUs and memory; write 4:128:512G.", text);

        settings->room = (Resources){ 1, 1 };
        int r = parse_unsigned(parts[0], 1, HOSTS_MAX, &count, error);
        if (r >= 0)
                r = set_key(settings, "Host", "VCPUs", parts[1], error);
        if (r >= 0)
                r = set_key(settings, "Host", "Memory", parts[2], error);
        if (r < 0)
                return r;
        if (rooms->len + count > HOSTS_MAX)
                return error_set(error, -EINVAL, "%s makes more than %d hosts in all.", text, HOSTS_MAX);

        for (; count > 0; count--)
                g_array_append_val(rooms, settings->room);
        return 0;
}

const VerbOption replay_options[] = {
        FLAG_OPTION("example", &parsed.example, "Make up a week of a small fleet's VMs"),
        STRING_OPTION(
                "cpu", "FILE", &parsed.readings_path, "CPU readings, with the columns vm,time,cpu_percent"),
        { "vcpus", "N", "Each host's room, with no overcommit (64)", parse_vcpus },
        { "memory", "SIZE", "Likewise (256G)", parse_memory },
        { "hosts", "N:VCPUS:SIZE", "Start with N hosts of another size; may be repeated", parse_hosts },
        CHOICE_OPTION("placement",
                      "RULE",
                      &parsed.replay.scheduler,
                      &scheduler_names,
                      "spread, pack or lifetime",
                      "Where new VMs go: spread, pack or lifetime (spread)"),
        FLAG_OPTION("ignore-closed", &parsed.replay.fleet.ignore_closed, "New VMs go to closed hosts too"),
        { "migration-cost", "TIME", "The host time that a move must save (15min)", parse_migration_cost },
        { "threshold",
          "SHARE",
          "Move only if staying is less likely than this to be best",
          parse_threshold },
        { "set",
          "KEY=VALUE",
          "Any other key of larsd.conf's [Policy], [Migration] or [Power]",
          parse_assignment },
        { 0 },
};

int replay_arguments_set_traces(ReplayArguments *arguments, char **paths) {
        static const char *const standard_input[] = { "-" };

        arguments->paths = (const char *const *) paths;
        arguments->n_paths = g_strv_length(paths);
        if (arguments->example && (arguments->n_paths > 0 || arguments->readings_path))
                return print_usage_error("--example makes up its own VMs; leave it or the files out.");
        if (arguments->example || arguments->n_paths > 0)
                return 0;
        if (isatty(STDIN_FILENO))
                return print_usage_error("Name a trace, or try --example.");

        arguments->paths = standard_input;
        arguments->n_paths = 1;
        return 0;
}

int replay_arguments_check_output(const ReplayArguments *arguments, const char *option, const char *path) {
        if (streq(path, "-"))
                return print_usage_error("%s needs a file, since the score is printed.", option);

        bool overwrites =
                is_same_file(path, arguments->readings_path) || is_same_file(path, arguments->model_path);
        for (size_t i = 0; i < arguments->n_paths; i++)
                overwrites |= is_same_file(path, arguments->paths[i]);
        if (overwrites)
                return print_usage_error("%s %s would overwrite an input; name another file.", option, path);
        return 0;
}
