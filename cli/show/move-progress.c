/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Decides when a move's stage is worth showing, and shows it. */

#include "cli/show/move-progress.h"

#include <stdio.h>

#include "base/alloc.h"
#include "cli/print/progress.h"
#include "cli/print/text.h"
#include "cli/show/move.h"

/* A move that is over sooner than this needs no report. */
#define QUIET_USEC (2 * USEC_PER_SEC)
/* The least time between two lines about one stage, and the most. */
#define PROGRESS_INTERVAL_USEC (10 * USEC_PER_SEC)
#define REMINDER_INTERVAL_USEC USEC_PER_MINUTE

typedef struct ReportedMove {
        usec_t seen_usec; /* first */
        usec_t printed_usec;
        char *stage; /* this and the next are as last printed */
        char *text;
} ReportedMove;

static void reported_move_free(void *pointer) {
        ReportedMove *reported = pointer;

        free(reported->stage);
        free(reported->text);
        free(reported);
}

/* Returns NULL while the move is too young to be reported. */
static ReportedMove *find_if_long(MoveReporter *reporter, const ShownMove *move, usec_t now_usec) {
        if (!reporter->moves)
                reporter->moves = g_hash_table_new_full(g_str_hash, g_str_equal, free, reported_move_free);

        ReportedMove *reported = g_hash_table_lookup(reporter->moves, strempty(move->id));
        if (!reported) {
                reported = new0(ReportedMove, 1);
                reported->seen_usec = now_usec;
                g_hash_table_insert(reporter->moves, xstrdup(strempty(move->id)), reported);
        }
        return now_usec - reported->seen_usec >= QUIET_USEC ? reported : NULL;
}

bool move_reporter_is_due(MoveReporter *reporter, const ShownMove *move) {
        usec_t now_usec = (usec_t) g_get_monotonic_time();
        ReportedMove *reported = find_if_long(reporter, move, now_usec);
        _cleanup_free_ char *text = describe_stage(move);
        const char *stage = isempty(move->stage) ? strempty(move->state) : move->stage;

        if (!reported)
                return false;

        /* A move that is queued has nothing to remind of: the one before it shows that all goes on. */
        usec_t interval_usec = !streq(text, reported->text) ? PROGRESS_INTERVAL_USEC
                               : streq(stage, "queued")     ? USEC_INFINITY
                                                            : REMINDER_INTERVAL_USEC;
        if (streq(stage, reported->stage) && now_usec - reported->printed_usec < interval_usec)
                return false;

        reported->printed_usec = now_usec;
        set_string(&reported->stage, stage);
        set_string(&reported->text, text);
        return true;
}

static bool is_reportable(const ShownMove *move) {
        return !move->incoming && !streq(move->state, name_of(&move_state_names, MOVE_DONE));
}

static void print_lines(MoveReporter *reporter, const GPtrArray *moves) {
        LIST_FOREACH(const ShownMove, move, moves) {
                if (!is_reportable(move) || !move_reporter_is_due(reporter, move))
                        continue;

                _cleanup_free_ char *text = describe_stage(move);
                _cleanup_free_ char *line =
                        xasprintf("%s to %s: %s", strempty(move->vm_name), strempty(move->peer), text);
                _cleanup_free_ char *escaped = escape_controls(line, "");

                (void) fflush(stdout);
                fprintf(stderr, "%s\n", escaped);
        }
}

/* The transfers come first, since the line is cut at the terminal's edge. */
static void draw_line(MoveReporter *reporter, const GPtrArray *moves) {
        usec_t now_usec = (usec_t) g_get_monotonic_time();
        g_autoptr(GString) line = g_string_new(NULL);

        for (int started = 1; started >= 0; started--)
                LIST_FOREACH(const ShownMove, move, moves) {
                        if (!is_reportable(move) || (move->started_usec > 0) != started)
                                continue;

                        const ReportedMove *reported = find_if_long(reporter, move, now_usec);
                        _cleanup_free_ char *text = describe_stage(move);
                        usec_t age_usec = reported ? now_usec - reported->seen_usec : 0;

                        if (reported)
                                g_string_append_printf(line,
                                                       "%s[%s] %s to %s: %s",
                                                       line->len > 0 ? "; " : "",
                                                       FORMAT_DURATION(age_usec - age_usec % USEC_PER_SEC),
                                                       strempty(move->vm_name),
                                                       strempty(move->peer),
                                                       text);
                }

        _cleanup_free_ char *escaped = escape_controls(line->str, "");
        status_line_show(escaped);
}

void move_reporter_show(MoveReporter *reporter, const GPtrArray *moves) {
        if (status_line_is_possible())
                draw_line(reporter, moves);
        else
                print_lines(reporter, moves);
}

void move_reporter_observe(void *reporter, const ShownMove *move) {
        _cleanup_list_ GPtrArray *moves = NULL;

        list_append(&moves, record_ref(move));
        move_reporter_show(reporter, moves);
}

void move_reporter_done(MoveReporter *reporter) {
        status_line_hide();
        g_clear_pointer(&reporter->moves, g_hash_table_unref);
}
