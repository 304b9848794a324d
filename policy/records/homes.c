/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps the list of a VM's homes in its annotations. The latest has a field of its own, which is all that
 * the first release knows. */

#include "policy/records/homes.h"

#include "base/alloc.h"

char **homes_list(const VmAnnotations *annotations) {
        _cleanup_free_ char *all =
                xasprintf("%s %s", strempty(annotations->earlier_homes), strempty(annotations->home));

        return g_strsplit(isempty(annotations->home) ? "" : g_strstrip(all), " ", -1);
}

/* Keeps the first `count` of `homes`, as far as they fit, and adds `latest` unless that is NULL. */
static void set_homes(VmAnnotations *annotations, char *const *homes, size_t count, const char *latest) {
        g_autoptr(GString) earlier = g_string_new(NULL);

        if (!latest && count > 0)
                latest = homes[--count];
        for (size_t i = 0; i < count && earlier->len + 1 + strlen(homes[i]) <= EARLIER_HOMES_BYTES_MAX; i++)
                g_string_append_printf(earlier, "%s%s", i > 0 ? " " : "", homes[i]);

        set_string(&annotations->home, latest);
        set_string(&annotations->earlier_homes, earlier->len > 0 ? earlier->str : NULL);
}

/* Returns the length of the list if the host isn't in it. */
static size_t position_of(char *const *homes, const char *host) {
        size_t i = 0;

        while (homes[i] && !streq(homes[i], host))
                i++;
        return i;
}

bool homes_include(const VmAnnotations *annotations, const char *host) {
        g_auto(GStrv) homes = homes_list(annotations);

        return homes[position_of(homes, host)];
}

void homes_note_return(VmAnnotations *annotations, const char *here) {
        g_auto(GStrv) homes = homes_list(annotations);

        set_homes(annotations, homes, position_of(homes, here), NULL);
}

void homes_note_arrival(VmAnnotations *annotations,
                        HomeChange change,
                        const char *source,
                        const char *here) {
        g_auto(GStrv) homes = homes_list(annotations);

        /* A drain that only happens to send a VM to one of its homes settles nothing, since that home may
         * never ask for it. */
        if (change == HOME_KEPT)
                homes_note_return(annotations, here);
        else if (change == HOME_CLEARED)
                set_homes(annotations, homes, 0, NULL);
        else if (!homes_include(annotations, source))
                set_homes(annotations, homes, g_strv_length(homes), source);
}
