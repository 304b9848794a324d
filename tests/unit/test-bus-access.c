/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* CheckAccess, with a mock of polkit on the private bus. */

#include <unistd.h>

#include "tests/unit/bus-chain.h"

#define POLKIT_NAME "org.freedesktop.PolicyKit1"

static uint32_t last_flags;

/* Allows "pause", wants a password for "drain", and refuses the rest. */
static int
on_check_authorization(sd_bus_message *message, _unused_ void *userdata, _unused_ sd_bus_error *error) {
        const char *action = "";

        assert_true(sd_bus_message_skip(message, "(sa{sv})") >= 0);
        assert_true(sd_bus_message_read(message, "sa{ss}u", &action, 0, &last_flags) >= 0);
        return sd_bus_reply_method_return(
                message, "(bba{ss})", streq(action, BUS_NAME ".pause"), streq(action, BUS_NAME ".drain"), 0);
}

static sd_bus *start_polkit(void) {
        sd_bus *bus = connect_client(0);

        assert_true(
                sd_bus_add_object(
                        bus, NULL, "/org/freedesktop/PolicyKit1/Authority", on_check_authorization, NULL) >=
                0);
        assert_true(sd_bus_request_name(bus, POLKIT_NAME, 0) >= 0);
        return bus;
}

static const char *access_to(sd_bus *bus, const char *action) {
        const char *answer = "";

        assert_string_equal(call(bus, "CheckAccess", "s", action), "");
        assert_true(sd_bus_message_read(last_reply, "s", &answer) > 0);
        return answer;
}

TEST(the_answer_is_polkits_and_agrees_with_what_a_call_then_gets) {
        sd_bus *polkit = start_polkit();

        assert_string_equal(access_to(client, "pause"), "yes");
        assert_string_equal(access_to(client, "drain"), "challenge");
        assert_string_equal(access_to(client, "resume"), "no");
        assert_int_equal(a.requests, 0);

        assert_string_equal(call(client, "Pause", ""), "");
        assert_string_equal(call(client, "Undrain", "b", false),
                            SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED);
        assert_string_equal(call(client, "Resume", ""), SD_BUS_ERROR_ACCESS_DENIED);
        sd_bus_close_unref(polkit);
}

TEST(no_password_is_asked_for_though_the_caller_allows_that) {
        sd_bus *polkit = start_polkit();

        assert_true(sd_bus_set_allow_interactive_authorization(client, true) >= 0);
        (void) call(client, "Undrain", "b", false);
        assert_int_equal(last_flags, 1);
        assert_string_equal(access_to(client, "drain"), "challenge");
        assert_int_equal(last_flags, 0);
        sd_bus_close_unref(polkit);
}

TEST(without_polkit_only_root_has_access) {
        sd_bus *own = connect_client(0);

        assert_string_equal(access_to(client, "move"), "no");
        assert_string_equal(access_to(own, "change-host"), geteuid() == 0 ? "yes" : "no");
        sd_bus_close_unref(own);
}

TEST(an_action_that_is_not_larsds_is_an_error) {
        assert_string_equal(call(client, "CheckAccess", "s", ""), SD_BUS_ERROR_INVALID_ARGS);
        assert_string_equal(call(client, "CheckAccess", "s", BUS_NAME ".move"), SD_BUS_ERROR_INVALID_ARGS);
        assert_contains(sd_bus_message_get_error(last_reply)->message, "short name");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                BUS_TEST(the_answer_is_polkits_and_agrees_with_what_a_call_then_gets),
                BUS_TEST(no_password_is_asked_for_though_the_caller_allows_that),
                BUS_TEST(without_polkit_only_root_has_access),
                BUS_TEST(an_action_that_is_not_larsds_is_an_error),
        };

        return cmocka_run_group_tests(tests, chain_group_setup, chain_group_teardown);
}
