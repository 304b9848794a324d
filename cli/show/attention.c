/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Prints what needs attention, and the commands to run. */

#include "cli/show/attention.h"

#include <stdio.h>

#include "base/words.h"
#include "cli/print/text.h"

void print_attention_headline(const GPtrArray *items, const char *where) {
        size_t count = 0;

        LIST_FOREACH(const ShownAttention, item, items)
                count += attention_severity(item) != SEVERITY_INFO;
        if (count == 0)
                print_line("All is well %s.", where);
        else
                print_line(
                        "%s %s attention.", FORMAT_QUANTITY(count, "thing"), count == 1 ? "needs" : "need");
}

static void print_message(const ShownAttention *item) {
        Severity severity = attention_severity(item);

        if (severity == SEVERITY_INFO)
                print_item("Note", "%s", strempty(item->message));
        else
                print_alert(
                        severity == SEVERITY_ERROR ? "Problem" : "Warning", "%s", strempty(item->message));
}

/* A command isn't wrapped, so that it can be copied. */
static void print_commands(const ShownAttention *item) {
        g_auto(GStrv) commands = g_strsplit(strempty(item->command), "\n", -1);

        for (char **command = commands; *command; command++)
                print_line("%*s: %s", LABEL_WIDTH, command == commands ? "Run" : "Or", *command);
}

void print_attention(const GPtrArray *items, size_t limit) {
        size_t count = list_length(items);

        if (count > 0)
                putchar('\n');
        for (size_t i = 0; i < MIN(count, limit); i++) {
                const ShownAttention *item = items->pdata[i],
                                     *next = i + 1 < MIN(count, limit) ? items->pdata[i + 1] : NULL;

                print_message(item);
                if (!next || !streq(next->command, item->command))
                        print_commands(item);
        }
        if (count > limit)
                print_item("", "%zu more are left out; \"larsctl hosts\" lists them all.", count - limit);
}
