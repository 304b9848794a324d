/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints moves. */

#include "cli/show/move.h"

#include "base/alloc.h"
#include "cli/print/format.h"
#include "cli/print/listing.h"
#include "cli/print/text.h"

char *describe_stage(const ShownMove *move) {
        /* larsd 0.1.0 tells only the state, and what has been sent. */
        if (isempty(move->summary))
                return move->bytes > 0
                               ? xasprintf("%s, %s so far", strempty(move->state), FORMAT_SIZE(move->bytes))
                               : xstrdup(strempty(move->state));
        if (move->progress >= 0 && move->progress <= 1)
                return xasprintf("%s (%d%%)", move->summary, (int) (100 * move->progress));
        return xstrdup(move->summary);
}

/* An open move's stage, and then whatever has gone wrong. */
static char *describe_details(const ShownMove *move, bool done) {
        if (done || move->unsettled)
                return xstrdup(move->detail);

        _cleanup_free_ char *stage = describe_stage(move);
        return xasprintf("%s.%s%s", stage, isempty(move->detail) ? "" : " ", strempty(move->detail));
}

char *describe_estimate(const char *mechanism, usec_t duration_usec, usec_t downtime_usec) {
        /* larsd can't know how long a guest takes to stop and start its services. */
        if (streq(mechanism, name_of(&mechanism_names, MECHANISM_RESTART)))
                return xasprintf("about %s, and the guest is down while it shuts down and boots",
                                 FORMAT_DURATION(duration_usec));
        return xasprintf("about %s, with %s of downtime",
                         FORMAT_DURATION(duration_usec),
                         FORMAT_DURATION(downtime_usec));
}

char *describe_move(const ShownMove *move) {
        GString *text = g_string_new(NULL);
        bool done = streq(move->state, name_of(&move_state_names, MOVE_DONE));
        _cleanup_free_ char *stage = describe_stage(move);

        g_string_printf(text,
                        "%s %s (%s%s%s): %s",
                        move->incoming ? "From" : "To",
                        strempty(move->peer),
                        move->trial ? "trial" : strempty(move->reason),
                        isempty(move->mechanism) ? "" : ", ",
                        strempty(move->mechanism),
                        done ? strempty(move->outcome) : stage);
        if (move->duration_usec > 0 && done)
                g_string_append_printf(text, " after %s", FORMAT_DURATION(move->duration_usec));
        if (move->downtime_usec > 0 && done)
                g_string_append_printf(text, ", with %s of downtime", FORMAT_DURATION(move->downtime_usec));
        g_string_append_printf(text, ".%s%s", isempty(move->detail) ? "" : " ", strempty(move->detail));
        return g_string_free(text, false);
}

void print_moves(const GPtrArray *moves) {
        if (list_length(moves) == 0)
                return;

        Listing *listing = listing_new("MOVE",
                                       "BEGUN",
                                       "VM",
                                       "WAY",
                                       "MECHANISM",
                                       "REASON",
                                       "*RESULT",
                                       ">TOOK",
                                       ">DOWNTIME",
                                       "DETAIL",
                                       NULL);
        LIST_FOREACH(const ShownMove, move, moves) {
                _cleanup_free_ char *way =
                        xasprintf("%s %s", move->incoming ? "from" : "to", strempty(move->peer));
                bool done = streq(move->state, name_of(&move_state_names, MOVE_DONE));
                const char *result = done ? move->outcome : "moving";
                _cleanup_free_ char *details = describe_details(move, done);

                listing_add(listing,
                            move->id,
                            FORMAT_TIMESTAMP(move->created_usec),
                            move->vm_name,
                            way,
                            move->mechanism,
                            move->trial ? "trial" : move->reason,
                            move->unsettled ? "unsettled" : result,
                            move->duration_usec > 0 ? FORMAT_DURATION(move->duration_usec) : "",
                            move->downtime_usec > 0 ? FORMAT_DURATION(move->downtime_usec) : "",
                            details);
        }
        listing_print(listing);
}

void print_unsettled(const ShownMove *move, const char *host, bool remote) {
        _cleanup_free_ char *option = remote ? xasprintf(" --host %s", host) : xstrdup("");

        print_line("The move of %s %s %s is unsettled. %s",
                   strempty(move->vm_name),
                   move->incoming ? "from" : "to",
                   strempty(move->peer),
                   strempty(move->detail));
        print_line("If it doesn't settle, find out whether %s runs the VM. Then%s%s:",
                   strempty(move->peer),
                   remote ? "" : ", on ",
                   remote ? "" : host);
        print_line("  larsctl resolve%s %s keep    # it doesn't, and won't: %s keeps the VM",
                   option,
                   move->id,
                   host);
        print_line("  larsctl resolve%s %s drop    # it does: %s gives up its copy", option, move->id, host);
}
