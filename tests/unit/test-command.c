/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The operator's commands, run as real child processes: their arguments, failures and time limits. */

#include <errno.h>

#include "agent/loop/clock.h"
#include "agent/loop/command.h"
#include "base/command-line.h"
#include "tests/unit/loop.h"

typedef struct CommandOutcome {
        bool done;
        int result;
        Error failure;
} CommandOutcome;

static void on_done(void *userdata, int result, const char *failure) {
        CommandOutcome *ended = userdata;

        *ended = (CommandOutcome){ true, result };
        error_format(&ended->failure, "%s", strempty(failure));
}

static CommandOutcome run(CommandSpec spec) {
        _cleanup_(sd_event_unrefp) sd_event *loop = NULL;
        CommandOutcome ended = { 0 };

        assert_true(sd_event_new(&loop) >= 0);
        spec.timeout_usec = spec.timeout_usec ?: PATIENCE_USEC;

        Command *command = command_start(loop, &spec, on_done, &ended);
        assert_false(ended.done);
        run_until(loop, ended.done);
        command_free(command);
        return ended;
}

TEST(arguments_and_variables_stay_text) {
        CommandOutcome ended =
                run((CommandSpec){ "/bin/sh -c 'echo \"$#|$1|$VM|$NOTIFY_SOCKET\" >&2; exit 3' sh",
                                   (const char *[]){ "a b; $(id)", NULL },
                                   (const char *[]){ "VM=`id` *", NULL } });

        assert_int_equal(ended.result, 3);
        assert_string_equal(ended.failure.message, "/bin/sh exited with status 3: 1|a b; $(id)|`id` *|");
}

TEST(much_output_does_not_block_it) {
        assert_int_equal(run((CommandSpec){ "/bin/sh -c 'head -c 1000000 /dev/zero'" }).result, 0);
}

TEST(kept_output_is_whole_up_to_its_limit) {
        _cleanup_(sd_event_unrefp) sd_event *loop = NULL;
        CommandSpec spec = { "/bin/sh -c 'echo noise >&2; yes | head -c 1000000'",
                             .timeout_usec = PATIENCE_USEC,
                             .output_bytes_max = 1000000 };
        CommandOutcome ended = { 0 };

        assert_true(sd_event_new(&loop) >= 0);
        Command *command = command_start(loop, &spec, on_done, &ended);
        run_until(loop, ended.done);
        assert_int_equal(ended.result, 0);
        assert_int_equal(strlen(command_output(command)), 1000000);
        command_free(command);

        spec.output_bytes_max--;
        assert_int_equal(run(spec).result, -EFBIG);
        spec.line = "/bin/sh -c 'yes; sleep 600'";
        assert_int_equal(run(spec).result, -EFBIG);
}

TEST(it_is_killed_at_its_time_limit) {
        CommandOutcome ended = run((CommandSpec){ "/bin/sleep 600", .timeout_usec = 50 * USEC_PER_MSEC });

        assert_int_equal(ended.result, -ETIMEDOUT);
        assert_contains(ended.failure.message, "did not finish within 50ms");
}

TEST(a_missing_program_is_named) {
        CommandOutcome ended = run((CommandSpec){ "/nonexistent/program" });

        assert_int_equal(ended.result, -ENOENT);
        assert_contains(ended.failure.message, "/nonexistent/program");
}

TEST(a_bad_line_is_refused) {
        g_auto(GStrv) words = NULL;

        assert_int_equal(command_line_split("/bin/true 'a b'", &words, NULL), 0);
        assert_int_equal(command_line_split("true", &words, NULL), -EINVAL);
        assert_int_equal(command_line_split("/bin/true 'a", &words, NULL), -EINVAL);
        assert_int_equal(command_line_split("", &words, NULL), -EINVAL);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(arguments_and_variables_stay_text),
                cmocka_unit_test(much_output_does_not_block_it),
                cmocka_unit_test(kept_output_is_whole_up_to_its_limit),
                cmocka_unit_test(it_is_killed_at_its_time_limit),
                cmocka_unit_test(a_missing_program_is_named),
                cmocka_unit_test(a_bad_line_is_refused),
        };

        clock_start();
        (void) setenv("NOTIFY_SOCKET", "not for commands", true);
        return cmocka_run_group_tests(tests, NULL, NULL);
}
