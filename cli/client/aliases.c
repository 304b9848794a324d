/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Splits PeerAliases into its pairs. */

#include "cli/client/aliases.h"

#include "base/alloc.h"

DEFINE_SCHEMA(host_alias_schema,
              HostAlias,
              STRING_FIELD("Listed", HostAlias, listed),
              STRING_FIELD("Own", HostAlias, own));

GPtrArray *host_aliases(const ShownHost *host) {
        g_auto(GStrv) pairs = g_strsplit(strempty(host->peer_aliases), " ", -1);
        GPtrArray *aliases = NULL;

        for (char **pair = pairs; *pair; pair++) {
                g_auto(GStrv) names = g_strsplit(*pair, "=", 2);

                if (g_strv_length(names) == 2)
                        list_append(&aliases,
                                    record_from(&host_alias_schema, &(HostAlias){ names[0], names[1] }));
        }
        return aliases;
}

char *host_listed_name(const ShownHost *host, const char *own) {
        _cleanup_list_ GPtrArray *aliases = host_aliases(host);

        LIST_FOREACH(const HostAlias, alias, aliases)
                if (streq(alias->own, own))
                        return xstrdup(alias->listed);
        return xstrdup(own);
}
