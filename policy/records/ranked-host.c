/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The names of a ranked host's fields, and the hosts' obstacles in words. */

#include "policy/records/ranked-host.h"

#include "base/alloc.h"
#include "base/text.h"

#define NAMES_SHOWN_MAX 3

DEFINE_SCHEMA(ranked_host_schema,
              RankedHost,
              STRING_FIELD("Name", RankedHost, name),
              BOOL_FIELD("Advised", RankedHost, advised),
              STRING_FIELD("Obstacle", RankedHost, obstacle));

static int compare_lengths(const void *a, const void *b) {
        return (int) (*(GPtrArray *const *) a)->len - (int) (*(GPtrArray *const *) b)->len;
}

static void add_to_group(GPtrArray *groups, RankedHost *host) {
        LIST_FOREACH(GPtrArray, group, groups)
                if (streq(((const RankedHost *) group->pdata[0])->obstacle, host->obstacle)) {
                        g_ptr_array_add(group, host);
                        return;
                }
        g_ptr_array_add(groups, g_ptr_array_new());
        g_ptr_array_add(groups->pdata[groups->len - 1], host);
}

char *ranked_hosts_explain(const GPtrArray *hosts) {
        g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify) g_ptr_array_unref);
        g_autoptr(GString) text = g_string_new(NULL);

        LIST_FOREACH(RankedHost, host, hosts)
                if (host->obstacle)
                        add_to_group(groups, host);
        g_ptr_array_sort(groups, compare_lengths);

        LIST_FOREACH(const GPtrArray, group, groups) {
                LIST_FOREACH(const RankedHost, host, group)
                        if (host_index < NAMES_SHOWN_MAX)
                                g_string_append_printf(
                                        text, "%s%s", host_index == 0 ? " [" : ", ", host->name);
                if (group->len > NAMES_SHOWN_MAX)
                        g_string_append_printf(text, " and %u more", group->len - NAMES_SHOWN_MAX);
                g_string_append_printf(text, "] %s", ((const RankedHost *) group->pdata[0])->obstacle);
        }
        return xstrdup(text->str);
}
