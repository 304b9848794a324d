/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The loop of a roll: it begins a batch, and then looks at each of its hosts twice a second. */

#include "cli/roll/runner.h"

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "cli/client/drain.h"
#include "cli/client/homecoming.h"
#include "cli/print/format.h"
#include "cli/print/text.h"
#include "cli/roll/command.h"
#include "cli/roll/process.h"
#include "cli/roll/survey.h"

#define POLL_USEC (500 * USEC_PER_MSEC)
/* Several renewals fit in a lease, so one may be late. */
#define RENEW_USEC (4 * USEC_PER_SEC)
/* Between batches a blocker gets as long as in a drain, since a link or a move may be about to settle. */
#define BLOCKED_USEC (10 * USEC_PER_SEC)

/* An open turn. */
typedef struct Lane {
        RollTurn *turn;
        TurnWatch watch;
        usec_t deadline_usec; /* of its drain, or 0 */
        pid_t pid;            /* of its command, while that runs */
        Homecoming homecoming;
        Error said;
        bool ended;
} Lane;

typedef struct Runner {
        Crew *crew;
        Roll *roll;
        const RunnerOptions *options;
        GPtrArray *findings;
        usec_t written_usec;
        Error failure; /* the first; empty if there is none */
        bool refused;  /* a host won't take the record, so nothing more may be done */
} Runner;

static usec_t now_usec(void) {
        return (usec_t) g_get_monotonic_time();
}

static bool has_failed(const Runner *runner) {
        return !isempty(runner->failure.message);
}

static void fail(Runner *runner, const char *host, const char *why) {
        if (!has_failed(runner))
                (void) error_set(&runner->failure, 0, "%s%s%s", strempty(host), host ? ": " : "", why);
}

static bool may_go_on(const Runner *runner) {
        return !runner->refused && signals_caught() == 0;
}

static void write_roll(Runner *runner) {
        Error error;

        runner->written_usec = now_usec();
        if (crew_write_roll(runner->crew, runner->roll, &error) < 0) {
                runner->refused = true;
                fail(runner, NULL, error.message);
        }
}

/* Hands out the record if it has changed, or the lease is due. */
static bool keep_up(void *userdata) {
        Runner *runner = userdata;

        if (may_go_on(runner) &&
            (crew_is_behind(runner->crew, runner->roll) || now_usec() >= runner->written_usec + RENEW_USEC))
                write_roll(runner);
        return may_go_on(runner);
}

static void say(const Runner *runner, Lane *lane, const char *text) {
        if (runner->options->quiet || isempty(text) || streq(text, lane->said.message))
                return;

        (void) error_set(&lane->said, 0, "%s", text);
        print_line("%s %s: %s", FORMAT_TIMESTAMP((usec_t) g_get_real_time()), lane->turn->host, text);
        (void) fflush(stdout);
}

/* --- One host --- */

static bool is_own_host(const Runner *runner, const Lane *lane) {
        return streq(lane->turn->host, runner->crew->own_host);
}

static int start_command(const Runner *runner, Lane *lane) {
        const RunnerOptions *options = runner->options;

        say(runner,
            lane,
            is_own_host(runner, lane) ? "Drained. Running the command. If this host reboots, run the same "
                                        "roll again afterwards."
                                      : "Drained. Running the command.");
        return command_start(options->command,
                             lane->turn->host,
                             roll_count_open(runner->roll) > 1,
                             options->quiet,
                             &lane->pid,
                             &lane->watch.failure);
}

static int call_host(const Runner *runner, Lane *lane, TurnOrder order) {
        _cleanup_bus_ sd_bus *bus = NULL;
        Error *error = &lane->watch.failure;

        int r = crew_connect(runner->crew, lane->turn->host, &bus, error);
        if (r < 0)
                return r;

        say(runner, lane, order == ORDER_DRAIN ? "Draining." : "Undraining.");
        if (order == ORDER_DRAIN)
                return client_begin_drain(bus,
                                          (DrainWish){ usec_sub(lane->deadline_usec, now_usec()),
                                                       .fallback = runner->options->fallback },
                                          error);

        homecoming_done(&lane->homecoming);
        lane->homecoming = (Homecoming){ .quiet = true, .leaves_paused = true };
        return homecoming_begin(bus, !runner->options->plan.no_return, &lane->homecoming, error);
}

/* An order for a host that is out of reach is given again. */
static void carry_out(Runner *runner, Lane *lane, TurnOrder order) {
        write_roll(runner);

        const CrewMember *member = crew_member(runner->crew, lane->turn->host);
        if (!may_go_on(runner) || !member || !member->has_roll) {
                if (order == ORDER_COMMAND) {
                        lane->turn->stage = TURN_DRAINING;
                        set_string(&lane->turn->boot_id, NULL);
                }
                return;
        }

        int r = order == ORDER_COMMAND ? start_command(runner, lane) : call_host(runner, lane, order);
        if (r >= 0)
                lane->watch.work = WORK_UNDER_WAY;
        else if (order == ORDER_COMMAND || is_refusal(r))
                lane->watch.work = WORK_FAILED;

        if (r >= 0 && order == ORDER_COMMAND) {
                lane->turn->process = process_identify(runner->crew, lane->pid);
                write_roll(runner);
        }
}

static TurnWork check_homecoming(const Runner *runner, Lane *lane) {
        _cleanup_bus_ sd_bus *bus = NULL;

        if (crew_connect(runner->crew, lane->turn->host, &bus, NULL) < 0 ||
            homecoming_check(bus, &lane->homecoming, NULL) <= 0)
                return WORK_UNDER_WAY;

        const ShownVmNote *missing = list_first(lane->homecoming.missing);
        if (!missing)
                return WORK_DONE;
        return error_set(&lane->watch.failure,
                         WORK_FAILED,
                         "%s has not come back. %s",
                         strempty(missing->vm_name),
                         missing->detail);
}

/* Returns the sentences, which the caller frees, or NULL. */
static char *describe_left(const Homecoming *homecoming) {
        g_autoptr(GString) text = g_string_new(NULL);

        LIST_FOREACH(const ShownVmNote, note, homecoming->left)
                g_string_append_printf(text,
                                       "%s%s stays away. %s",
                                       text->len > 0 ? " " : "",
                                       strempty(note->vm_name),
                                       note->detail);
        return text->len > 0 ? xstrdup(text->str) : NULL;
}

static void step_lane(Runner *runner, Lane *lane) {
        RollTurn *turn = lane->turn;
        Error why;

        if (lane->pid > 0) {
                lane->watch.work = command_check(lane->pid, &lane->watch.failure);
                lane->pid = lane->watch.work == WORK_UNDER_WAY ? lane->pid : 0;
        } else if (turn->stage == TURN_UNDRAINING && lane->watch.work == WORK_UNDER_WAY)
                lane->watch.work = check_homecoming(runner, lane);
        else if (turn->stage == TURN_COMMAND && lane->watch.work == WORK_NONE)
                lane->watch.earlier = process_look_for(runner->crew, turn->process);

        /* A signal cuts a call short, which would look as if the host had gone down. */
        _cleanup_record_ RollStatus *status = crew_status(runner->crew, turn->host);
        if (!status && signals_caught() != 0)
                return;

        TurnOrder order = turn_step(&lane->watch, turn, status, has_failed(runner), now_usec(), &why);
        if (turn->stage == TURN_DONE) {
                free(turn->detail);
                turn->detail = describe_left(&lane->homecoming);
                error_format(&why, "Done.%s%s", turn->detail ? " " : "", strempty(turn->detail));
        }
        say(runner, lane, why.message);
        lane->ended = order == ORDER_STOP || turn->stage == TURN_DONE;
        if (order == ORDER_STOP)
                fail(runner, turn->host, why.message);
        else if (order != ORDER_WAIT)
                carry_out(runner, lane, order);
}

/* --- Batches --- */

static void lane_free(void *pointer) {
        Lane *lane = pointer;

        if (lane->pid > 0)
                signals_pass_on(lane->pid);
        homecoming_done(&lane->homecoming);
        free(lane);
}

static Lane *lane_new(const Runner *runner, RollTurn *turn, const RollPlan *plan) {
        Lane *lane = new0(Lane, 1);

        *lane = (Lane){ turn, { runner->options->restart } };
        LIST_FOREACH(const RollStep, step, plan ? plan->steps : NULL)
                if (streq(step->host, turn->host) && step->notice_usec > 0)
                        lane->deadline_usec = now_usec() + step->notice_usec;
        return lane;
}

static bool others_go_on(const GPtrArray *lanes, const Lane *lane) {
        LIST_FOREACH(const Lane, other, lanes)
                if (other != lane && !other->ended && !other->watch.out_of_room)
                        return true;
        return false;
}

/* After a failure, the hosts whose commands have begun are still seen through. */
static void finish_open_turns(Runner *runner, const RollPlan *plan) {
        g_autoptr(GPtrArray) lanes = g_ptr_array_new_with_free_func(lane_free);

        LIST_FOREACH(RollTurn, turn, runner->roll->turns)
                if (turn_is_open(turn->stage))
                        g_ptr_array_add(lanes, lane_new(runner, turn, plan));

        while (keep_up(runner)) {
                bool busy = false;

                LIST_FOREACH(Lane, lane, lanes) {
                        lane->watch.others_go_on = others_go_on(lanes, lane);
                        if (!lane->ended && keep_up(runner))
                                step_lane(runner, lane);
                        busy |= !lane->ended;
                }
                if (!busy)
                        return;
                g_usleep(POLL_USEC);
        }
}

/* Returns the plan by which it has opened turns, or NULL. */
static RollPlan *begin_batch(Runner *runner) {
        const RunnerOptions *options = runner->options;
        usec_t until_usec = now_usec() + BLOCKED_USEC;

        for (; keep_up(runner); g_usleep(POLL_USEC)) {
                _cleanup_record_ RollPlan *plan = NULL;
                RollOptions plan_options = options->plan;
                bool last_try = now_usec() >= until_usec;
                Error why;

                if (last_try) {
                        list_clear(&runner->findings);
                        runner->findings = survey_findings(
                                runner->crew, runner->roll, options->fallback, keep_up, runner);
                }
                plan_options.findings = runner->findings;
                plan_options.within_usec = usec_sub(options->deadline_usec, now_usec());
                if (survey_plan(runner->crew, runner->roll, plan_options, &plan, &why) >= 0 &&
                    may_go_on(runner) && roll_begin_batch(runner->roll, plan, &why))
                        return TAKE_PTR(plan);
                if (last_try && may_go_on(runner)) {
                        fail(runner, NULL, why.message);
                        break;
                }
        }
        return NULL;
}

int runner_claim(Crew *crew, Roll *roll, RollState state_if_refused, Error *error) {
        bool taken = false;

        signals_catch();
        int r = crew_write_roll(crew, roll, error);
        LIST_FOREACH(const CrewMember, member, crew->members)
                taken |= member->has_roll;
        if (r < 0 && taken) {
                roll->state = state_if_refused;
                set_string(&roll->detail, error->message);
                (void) crew_write_roll(crew, roll, NULL);
        }
        return r;
}

int runner_run(Crew *crew, Roll *roll, const RunnerOptions *options, Error *error) {
        Runner runner = { crew, roll, options, list_copy(options->plan.findings) };

        finish_open_turns(&runner, NULL);
        while (may_go_on(&runner) && !has_failed(&runner) && roll_count(roll, TURN_WAITING) > 0) {
                _cleanup_record_ RollPlan *plan = begin_batch(&runner);

                finish_open_turns(&runner, plan);
        }
        list_clear(&runner.findings);

        bool done = roll_count(roll, TURN_DONE) == list_length(roll->turns);
        if (!done)
                fail(&runner, NULL, "larsctl was interrupted.");
        roll->state = done ? ROLL_DONE : ROLL_STOPPED;
        set_string(&roll->detail, done ? NULL : runner.failure.message);
        write_roll(&runner);
        return done ? 0 : error_set(error, -ECANCELED, "%s", roll->detail);
}
