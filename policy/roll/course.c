/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes the record that a run works on, and the command for each host. */

#include "policy/roll/course.h"

#include <errno.h>

#include "base/alloc.h"

const Roll *roll_later(const Roll *a, const Roll *b) {
        if (!a || !b)
                return a ?: b;
        /* Two rolls that began in parts of the fleet that couldn't reach each other. */
        if (a->serial == b->serial)
                return a->begun_usec >= b->begun_usec ? a : b;
        return a->serial > b->serial ? a : b;
}

/* The roll's start serves as a salt. */
static char *digest_of(char *const *command, usec_t begun_usec) {
        g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
        _cleanup_free_ char *salt = xasprintf("%" G_GUINT64_FORMAT, begun_usec);

        g_checksum_update(sum, (const guchar *) salt, (gssize) strlen(salt) + 1);
        for (; *command; command++)
                g_checksum_update(sum, (const guchar *) *command, (gssize) strlen(*command) + 1);
        return xstrdup(g_checksum_get_string(sum));
}

static bool is_named(char *const *hosts, const char *host) {
        for (; *hosts; hosts++)
                if (g_ascii_strcasecmp(*hosts, host) == 0)
                        return true;
        return false;
}

static void set_hosts(Roll *roll, char *const *hosts) {
        for (size_t i = list_length(roll->turns); i-- > 0;) {
                const RollTurn *turn = roll->turns->pdata[i];

                if (turn->stage != TURN_DONE && !is_named(hosts, turn->host))
                        g_ptr_array_remove_index(roll->turns, i);
        }
        for (; *hosts; hosts++)
                if (!roll_turn(roll, *hosts))
                        roll_add_host(roll, *hosts);
}

static bool names_host(char *const *command) {
        g_auto(GStrv) one = roll_expand_command(command, "a"), other = roll_expand_command(command, "b");

        return !g_strv_equal((const char *const *) one, (const char *const *) other);
}

/* "larsctl roll -- reboot" would reboot this host, with its VMs, in another's turn. */
static int check_command(const Roll *roll, const RollWish *wish, Error *error) {
        LIST_FOREACH(const RollTurn, turn, roll->turns) {
                if (turn->stage == TURN_DONE)
                        continue;
                if (!names_host(wish->command) && !streq(turn->host, wish->runner_host))
                        return error_set(
                                error,
                                -EINVAL,
                                "The command runs here, and has no %%h to say which host it is for. "
                                "Write it like: ssh %%h reboot");
                if (turn->host[0] == '-')
                        return error_set(error,
                                         -EINVAL,
                                         "The command would take the host \"%s\" for an option.",
                                         turn->host);
        }
        return 0;
}

int roll_take_up(const Roll *latest, const RollWish *wish, Roll **ret, Error *error) {
        bool goes_on = roll_is_unfinished(latest);
        _cleanup_record_ Roll *roll = goes_on ? roll_copy(latest) : record_new(&roll_schema);

        if (!goes_on)
                roll->begun_usec = wish->wall_usec;

        _cleanup_free_ char *digest = digest_of(wish->command, roll->begun_usec);
        if (goes_on && !wish->any_command && !streq(digest, latest->command_digest))
                return error_set(
                        error,
                        -EEXIST,
                        "A roll with another command is unfinished; see \"larsctl status\". Add "
                        "--continue to finish it with this command, or run \"larsctl roll --cancel\".");
        if (!goes_on || wish->hosts_named)
                set_hosts(roll, wish->hosts);
        if (list_length(roll->turns) > ROLL_HOSTS_MAX)
                return error_set(error, -E2BIG, "A roll takes at most %d hosts.", ROLL_HOSTS_MAX);

        int r = check_command(roll, wish, error);
        if (r < 0)
                return r;

        roll->serial = latest ? latest->serial : 0;
        roll->state = ROLL_RUNNING;
        roll->expect_reboot = wish->expect_reboot || (roll->expect_reboot && !wish->no_expect_reboot);
        roll->settle_usec = MAX(wish->settle_usec, wish->settle_given ? 0 : roll->settle_usec);
        set_string(&roll->detail, NULL);
        set_string(&roll->command_digest, digest);
        set_string(&roll->runner_id, wish->runner_id);
        set_string(&roll->runner_host, wish->runner_host);
        *ret = TAKE_PTR(roll);
        return 0;
}

GPtrArray *roll_dropped_turns(const Roll *latest, const Roll *roll) {
        GPtrArray *dropped = NULL;

        LIST_FOREACH(const RollTurn, turn, roll_is_unfinished(latest) ? latest->turns : NULL)
                if (turn_holds_host(turn) && !roll_turn(roll, turn->host))
                        list_append(&dropped, record_ref(turn));
        return dropped;
}

char *roll_about_host(const char *host, const char *text) {
        if (g_str_has_prefix(text, host) && text[strlen(host)] == ' ')
                return xstrdup(text);
        return xasprintf("%s: %s", host, text);
}

char *roll_describe_blocker(const RollStep *step, const RollBlocker *blocker) {
        if (isempty(blocker->vm_name))
                return roll_about_host(step->host, strempty(blocker->detail));
        return xasprintf("%s: %s can't move. %s", step->host, blocker->vm_name, strempty(blocker->detail));
}

bool roll_begin_batch(Roll *roll, const RollPlan *plan, Error *why) {
        const RollStep *first = plan->steps->pdata[0];

        if (first->blockers) {
                _cleanup_free_ char *text = roll_describe_blocker(first, first->blockers->pdata[0]);

                return error_set(why, false, "%s", text);
        }

        LIST_FOREACH(const RollStep, step, plan->steps)
                if (step->batch == first->batch)
                        roll_turn(roll, step->host)->stage = TURN_DRAINING;
        return true;
}

char **roll_expand_command(char *const *command, const char *host) {
        GPtrArray *words = g_ptr_array_new();

        for (; *command; command++) {
                GString *word = g_string_new(NULL);

                for (const char *c = *command; *c; c++)
                        if (c[0] == '%' && (c[1] == 'h' || c[1] == '%'))
                                g_string_append(word, *++c == 'h' ? host : "%");
                        else
                                g_string_append_c(word, *c);
                g_ptr_array_add(words, g_string_free(word, false));
        }
        g_ptr_array_add(words, NULL);
        return (char **) g_ptr_array_free(words, false);
}
