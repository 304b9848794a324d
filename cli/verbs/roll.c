/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* larsctl roll: drains each host in turn, runs a command for it, and undrains it. This file reads the
 * command line and shows the plan; cli/roll/ does the rest. */

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/print/text.h"
#include "cli/roll/command.h"
#include "cli/roll/process.h"
#include "cli/roll/runner.h"
#include "cli/roll/survey.h"
#include "cli/show/roll.h"
#include "cli/util/suggest.h"
#include "cli/verbs/verbs.h"

#define SETTLE_DEFAULT_USEC USEC_PER_MINUTE

static RunnerOptions arg_run = { .plan.parallel = 1, .restart.timeout_usec = USEC_PER_HOUR };
static usec_t arg_within_usec, arg_settle_usec = USEC_INFINITY; /* unless it is given */
static bool arg_dry_run, arg_continue, arg_cancel, arg_expect_reboot, arg_no_expect_reboot;

static int prepare(Invocation *invocation, _unused_ Error *error) {
        const char *program = invocation->command ? invocation->command[0] : NULL;

        if (arg_cancel && (program || invocation->arguments[0] || arg_dry_run || arg_continue))
                return print_usage_error("--cancel goes with no host, no command, and no other option.");
        if (arg_cancel)
                return 0;
        if (!program)
                return print_usage_error("roll takes [HOST...] -- COMMAND...; see \"larsctl roll --help\".");
        if (arg_expect_reboot && arg_no_expect_reboot)
                return print_usage_error("--expect-reboot and --no-expect-reboot contradict each other.");
        return 0;
}

/* With --json, standard output is not for people. */
static void print_dropped(const Roll *latest, const Roll *roll, bool json) {
        _cleanup_list_ GPtrArray *dropped = roll_dropped_turns(latest, roll);

        LIST_FOREACH(const RollTurn, turn, dropped) {
                _cleanup_free_ char *line =
                        xasprintf("%s%s stays in maintenance until \"larsctl undrain --host %s\".",
                                  turn->host,
                                  roll ? " is left out of the roll, and" : "",
                                  turn->host);

                if (json)
                        print_error("%s", line);
                else
                        print_line("%s", line);
        }
}

static int cancel(Crew *crew, bool json, Error *error) {
        _cleanup_record_ Roll *latest = NULL;
        bool unfinished = false;

        int r = crew_read_roll(crew, true, &latest, error);
        if (r < 0)
                return r;

        /* A host that was down may have missed the end. */
        LIST_FOREACH(const CrewMember, member, crew->members)
                unfinished |=
                        member->answer && roll_is_unfinished(((const RollStatus *) member->answer)->roll);
        if (!unfinished)
                return error_set(error, -ENOENT, "No roll is unfinished.");

        _cleanup_record_ Roll *roll = roll_copy(latest);
        roll->state = ROLL_ABANDONED;
        r = crew_write_roll(crew, roll, error);
        if (r < 0)
                return r;
        print_dropped(latest, NULL, json);
        return json ? print_json(record_to_json(roll)) : EXIT_SUCCESS;
}

/* Appends the hosts' names as the fleet spells them, or all of the fleet's if none is given. */
static int find_hosts(const Crew *crew, char **given, GPtrArray *names, Error *error) {
        LIST_FOREACH(const CrewMember, member, *given ? NULL : crew->members)
                g_ptr_array_add(names, member->name);

        for (; *given; given++) {
                const CrewMember *found = crew_member(crew, *given);
                Suggestion suggestion = { *given };

                if (found) {
                        g_ptr_array_add(names, found->name);
                        continue;
                }
                LIST_FOREACH(const CrewMember, member, crew->members)
                        suggestion_consider(&suggestion, member->name);
                return error_set(error,
                                 -ENOENT,
                                 "The fleet has no host \"%s\". %s",
                                 *given,
                                 suggestion_or(&suggestion, "\"larsctl hosts\" lists them."));
        }
        g_ptr_array_add(names, NULL);
        return 0;
}

/* A host that has missed the end of a roll, as one with RemoteChanges=no does, still tells the operator to
 * go on with it. Doing so must not begin a new one. */
static int check_missed_end(Crew *crew, const Roll *latest, Error *error) {
        const CrewMember *own = crew_member(crew, crew->own_host);
        const RollStatus *status = own ? own->answer : NULL;

        if (!status || !roll_is_unfinished(status->roll) || roll_is_unfinished(latest))
                return 0;

        _cleanup_record_ Roll *roll = roll_copy(latest);
        int r = crew_write_roll(crew, roll, error);
        if (r < 0)
                return r;
        return error_set(
                error,
                -EALREADY,
                "The last roll has ended, which this host had missed. Run this again to begin a new one.");
}

/* Says what this run does with what earlier ones have left. With --json it gives only the warnings. */
static void print_resumption(const Crew *crew, const Roll *latest, const Roll *roll, bool json) {
        if (!json) {
                print_line("This goes on with an unfinished roll, with %zu of %zu hosts done.",
                           roll_count(roll, TURN_DONE),
                           list_length(roll->turns));
                if (roll->expect_reboot && !arg_expect_reboot)
                        print_line("It keeps --expect-reboot, unless you give --no-expect-reboot.");
                if (arg_settle_usec == USEC_INFINITY && roll->settle_usec != SETTLE_DEFAULT_USEC)
                        print_line("It keeps its --settle of %s.", FORMAT_DURATION(roll->settle_usec));
        }

        LIST_FOREACH(const RollTurn, turn, roll->turns) {
                EarlierCommand earlier = process_look_for(crew, turn->process);
                Error text;

                if (!turn_is_open(turn->stage))
                        continue;
                turn_describe_resumption(turn, earlier, &text);
                if (turn->stage == TURN_COMMAND && earlier == EARLIER_UNKNOWN)
                        print_error("Warning: %s: %s", turn->host, text.message);
                else if (!json)
                        print_line("%s: %s", turn->host, text.message);
        }
        print_dropped(latest, roll, json);
        if (!json)
                putchar('\n');
}

/* Better now than after the first drain. */
static int find_programs(const Roll *roll, char *const *command, Error *error) {
        LIST_FOREACH(const RollTurn, turn, roll->turns) {
                int r = turn->stage <= TURN_COMMAND ? command_find(command, turn->host, error) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

/* Gives the fleet's latest record, which may be NULL, and the one for this run. */
static int take_up(Crew *crew, const Invocation *invocation, Roll **ret_latest, Roll **ret, Error *error) {
        g_autoptr(GPtrArray) hosts = g_ptr_array_new();
        g_autofree char *id = g_uuid_string_random();
        _cleanup_record_ Roll *latest = NULL;

        int r = crew_read_roll(crew, !arg_dry_run, &latest, error);
        if (r >= 0 && !arg_dry_run)
                r = check_missed_end(crew, latest, error);
        if (r >= 0)
                r = find_hosts(crew, invocation->arguments, hosts, error);
        if (r < 0)
                return r;

        RollWish wish = { .hosts = (char **) hosts->pdata,
                          .hosts_named = invocation->arguments[0],
                          .command = invocation->command,
                          .any_command = arg_continue,
                          .runner_id = id,
                          .runner_host = crew->own_host,
                          .wall_usec = (usec_t) g_get_real_time(),
                          .expect_reboot = arg_expect_reboot,
                          .no_expect_reboot = arg_no_expect_reboot,
                          .settle_given = arg_settle_usec != USEC_INFINITY,
                          .settle_usec =
                                  arg_settle_usec != USEC_INFINITY ? arg_settle_usec : SETTLE_DEFAULT_USEC };
        r = roll_take_up(latest, &wish, ret, error);
        if (r >= 0)
                r = find_programs(*ret, invocation->command, error);
        if (r >= 0 && roll_is_unfinished(latest))
                print_resumption(crew, latest, *ret, invocation->json);
        *ret_latest = TAKE_PTR(latest);
        return r;
}

static int report_blockers(const RollPlan *plan) {
        (void) fflush(stdout);
        LIST_FOREACH(const RollStep, step, plan->steps)
                LIST_FOREACH(const RollBlocker, blocker, step->blockers) {
                        _cleanup_free_ char *text = roll_describe_blocker(step, blocker);

                        print_error("%s", text);
                }
        return plan->blocked ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int carry_out(Crew *crew, const Roll *latest, Roll *roll, bool json) {
        Error error;

        int r = runner_claim(crew, roll, roll_is_unfinished(latest) ? ROLL_STOPPED : ROLL_ABANDONED, &error);
        if (r < 0)
                return print_error("Nothing was begun. %s", error.message);

        r = runner_run(crew, roll, &arg_run, &error);
        if (json)
                print_json(record_to_json(roll));
        if (r < 0) {
                print_error("The roll has stopped. %s", error.message);
                return print_error(
                        "\"larsctl status\" shows where it stands. Run the same roll again to go on.");
        }
        if (!json) {
                print_line("The roll is done.");
                print_vms_left_away(roll);
                print_dropped(latest, roll, false);
        }
        return EXIT_SUCCESS;
}

static int run(Invocation *invocation, Error *error) {
        _cleanup_(crew_done) Crew crew = { 0 };
        _cleanup_record_ Roll *latest = NULL, *roll = NULL;
        _cleanup_record_ RollPlan *plan = NULL;
        usec_t deadline_usec = arg_within_usec > 0 ? g_get_real_time() + arg_within_usec : 0;

        if (arg_cancel)
                return cancel(&crew, invocation->json, error);

        arg_run.deadline_usec = arg_within_usec > 0 ? g_get_monotonic_time() + arg_within_usec : 0;
        int r = take_up(&crew, invocation, &latest, &roll, error);
        if (r < 0)
                return r;

        _cleanup_list_ GPtrArray *findings = survey_findings(&crew, roll, arg_run.fallback, NULL, NULL);
        arg_run.command = invocation->command;
        arg_run.quiet = invocation->json;
        arg_run.restart.needs_reboot = roll->expect_reboot;
        arg_run.restart.settle_usec = roll->settle_usec;
        arg_run.plan.findings = findings;
        arg_run.plan.fallback = arg_run.fallback != DRAIN_FALLBACK_NONE;
        arg_run.plan.within_usec = arg_within_usec;
        r = survey_plan(&crew, roll, arg_run.plan, &plan, error);
        if (r < 0)
                return r;

        /* A host that is in the middle of its turn is seen through first, which may remove the blockers. */
        bool begins = !arg_dry_run && (!plan->blocked || roll_count_open(roll) > 0);
        if (!invocation->json)
                print_roll_plan(plan, deadline_usec);
        else if (!begins)
                print_json(record_to_json(plan));

        int status = report_blockers(plan);
        if (begins)
                return carry_out(&crew, latest, roll, invocation->json);
        return arg_dry_run
                       ? status
                       : print_error("Nothing was changed. Remove what blocks, or name the other hosts.");
}

static const char description[] =
        "Show a plan, and then take each host in turn, or those named: drain it, run the command here\n"
        "with %h as the host, wait until its libvirt and agent are back, undrain it, and bring its VMs\n"
        "home. This host goes last. The roll stops at the first failure; run it again, on any host, to\n"
        "go on. For example:\n"
        "\n"
        "    larsctl roll -- ssh %h 'apt -y upgrade && reboot'";

static const VerbOption options[] = {
        FLAG_OPTION("dry-run", &arg_dry_run, "Check and show the plan, and change nothing"),
        FLAG_OPTION("no-return", &arg_run.plan.no_return, "Leave VMs where the drains put them"),
        DEADLINE_OPTION("by", &arg_within_usec, "Use the time until then to let VMs end: 06:00, 4h"),
        NUMBER_OPTION("parallel",
                      &arg_run.plan.parallel,
                      1,
                      ROLL_HOSTS_MAX,
                      "Take up to N hosts at once, where room and spares allow"),
        CHOICE_OPTION("fallback",
                      "HOW",
                      &arg_run.fallback,
                      &drain_fallback_names,
                      "save, shutdown or auto",
                      "Put away VMs that can't move: save, shutdown or auto"),
        FLAG_OPTION("expect-reboot", &arg_expect_reboot, "A host is back only once it has rebooted"),
        FLAG_OPTION("no-expect-reboot", &arg_no_expect_reboot, "Drop that from an unfinished roll"),
        DURATION_OPTION(
                "settle", &arg_settle_usec, "How long a host may take to begin a reboot (default: 1min)"),
        DURATION_OPTION("timeout",
                        &arg_run.restart.timeout_usec,
                        "How long to wait for a command, or a host (default: 1h)"),
        FLAG_OPTION("continue", &arg_continue, "Go on with an unfinished roll that had another command"),
        FLAG_OPTION("cancel", &arg_cancel, "Give up an unfinished roll"),
        { 0 },
};

const Verb verb_roll = {
        .name = "roll",
        .summary = "Drain each host in turn, and run a command for it",
        .description = description,
        .arguments = "[HOST...] -- COMMAND...",
        .brief_arguments = "-- COMMAND...",
        .other_arguments = "--cancel",
        .max_arguments = ANY_NUMBER,
        .options = options,
        .flags = VERB_TAKES_COMMAND,
        .prepare = prepare,
        .run = run,
};
