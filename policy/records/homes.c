/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the list of a VM's homes in its annotations. The latest has a field of its own, which is all that
 * the first release knows. */

#include "policy/records/homes.h"

#include "base/alloc.h"

/* Enough for a VM that a rolling drain pushes ahead of it through a large fleet. */
#define HOMES_MAX 64

char **homes_list(const VmAnnotations *annotations) {
        _cleanup_free_ char *all =
                xasprintf("%s %s", strempty(annotations->earlier_homes), strempty(annotations->home));

        return g_strsplit(isempty(annotations->home) ? "" : g_strstrip(all), " ", -1);
}

void homes_note_arrival(VmAnnotations *annotations,
                        HomeChange change,
                        const char *source,
                        const char *here) {
        g_auto(GStrv) before = homes_list(annotations);
        g_autoptr(GPtrArray) homes = g_ptr_array_new();

        /* A VM that is back at one of its homes is no longer owed to the later ones, unless a drain has
         * only happened to send it there. */
        for (char **home = before; *home && change != HOME_CLEARED; home++) {
                if (streq(*home, here) && change != HOME_IS_SOURCE)
                        break;
                if (!streq(*home, here) && !streq(*home, source) && homes->len < HOMES_MAX)
                        g_ptr_array_add(homes, *home);
        }
        if (change == HOME_IS_SOURCE)
                g_ptr_array_add(homes, (char *) source);

        set_string(&annotations->home,
                   homes->len > 0 ? g_ptr_array_steal_index(homes, homes->len - 1) : NULL);
        g_ptr_array_add(homes, NULL);
        free(annotations->earlier_homes);
        annotations->earlier_homes = homes->len > 1 ? g_strjoinv(" ", (char **) homes->pdata) : NULL;
}
