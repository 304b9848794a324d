/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints where a roll stands, and its plan. */

#include "cli/show/roll.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/print/format.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"

static void print_hosts_at(const Roll *roll, TurnStage stage, bool repeats, const char *label) {
        g_autoptr(GString) names = g_string_new(NULL);

        LIST_FOREACH(const RollTurn, turn, roll->turns)
                if (turn->stage == stage && turn_repeats_command(turn) == repeats)
                        g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", turn->host);
        if (names->len > 0)
                print_item("", "%s: %s", label, names->str);
}

static void print_turns_so_far(const Roll *roll) {
        print_hosts_at(roll, TURN_DONE, false, "Done");
        print_hosts_at(roll, TURN_UNDRAINING, false, "Back, and getting its VMs");
        print_hosts_at(roll, TURN_RESTARTING, false, "In maintenance, after its command");
        print_hosts_at(roll, TURN_COMMAND, false, "In maintenance, with its command begun");
        print_hosts_at(roll, TURN_DRAINING, true, "In maintenance, with its command to be run again");
        print_hosts_at(roll, TURN_DRAINING, false, "Draining or drained, with its command to come");
        print_hosts_at(roll, TURN_WAITING, false, "To come");
}

void print_vms_left_away(const Roll *roll) {
        LIST_FOREACH(const RollTurn, turn, roll->turns)
                if (turn->stage == TURN_DONE && !isempty(turn->detail))
                        print_line("%s: %s", turn->host, turn->detail);
}

void print_roll(const Roll *roll) {
        bool running = roll->state == ROLL_RUNNING;

        (running ? print_item : print_alert)("Roll",
                                             "%s, with %zu of %zu hosts done; begun at %s, and %s on %s",
                                             running ? "running" : "stopped",
                                             roll_count(roll, TURN_DONE),
                                             list_length(roll->turns),
                                             FORMAT_TIMESTAMP(roll->begun_usec),
                                             running ? "run" : "last run",
                                             strempty(roll->runner_host));
        if (!running)
                print_item("", "%s", strempty(roll->detail));
        LIST_FOREACH(const RollTurn, turn, roll->turns)
                if (!isempty(turn->detail) && (running || turn->stage == TURN_DONE))
                        print_item("", "%s: %s", turn->host, turn->detail);

        print_turns_so_far(roll);
        if (!running)
                print_item(
                        "",
                        "Run the same \"larsctl roll\" on any host to go on, or \"larsctl roll --cancel\".");
}

static void print_turns(const RollPlan *plan, usec_t now_usec) {
        Listing *listing = listing_new(">TURN", "HOST", "START", ">TAKES", ">MIGRATIONS", "!NOTE", NULL);

        LIST_FOREACH(const RollStep, step, plan->steps)
                if (step->blockers)
                        listing_add(listing, "", step->host, "", "", "", "blocked");
                else
                        listing_add(listing,
                                    FORMAT_NUMBER(step->batch),
                                    step->host,
                                    step->start_usec == 0 ? "now"
                                                          : FORMAT_TIMESTAMP(now_usec + step->start_usec),
                                    FORMAT_DURATION(step->duration_usec),
                                    FORMAT_NUMBER(step->migrations),
                                    "");
        listing_print(listing);
}

static void print_moves(const RollPlan *plan) {
        Listing *listing = NULL;

        LIST_FOREACH(const RollStep, step, plan->steps)
                LIST_FOREACH(const RollMove, move, step->moves) {
                        listing = listing ?: listing_new("VM", "FROM", "TO", "!DETAIL", NULL);
                        listing_add(listing,
                                    move->vm_name,
                                    step->host,
                                    isempty(move->target) ? "(put away)" : move->target,
                                    move->detail);
                }
        if (listing) {
                putchar('\n');
                listing_print(listing);
        }
}

void print_roll_plan(const RollPlan *plan, usec_t deadline_usec) {
        usec_t now_usec = (usec_t) g_get_real_time(), end_usec = usec_add(now_usec, plan->duration_usec);

        if (!plan->steps)
                return;

        print_turns(plan, now_usec);
        print_moves(plan);
        putchar('\n');
        if (!plan->blocked)
                print_line(
                        "%" PRIu32 " migration%s. Expected to end at %s%s, if each host is back within %s.",
                        plan->migrations,
                        plural(plan->migrations),
                        FORMAT_TIMESTAMP(end_usec),
                        deadline_usec > 0 && end_usec > deadline_usec ? ", which is after the deadline" : "",
                        FORMAT_DURATION(plan->restart_usec));
}
