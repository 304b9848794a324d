/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tracks what the daemon lacks, such as libvirt or certificates, and logs when a problem comes or goes. */

#include "agent/log/health.h"

#include "agent/log/journal.h"
#include "base/alloc.h"
#include "dbus/operator/operator-bus.h"

static const char *const lack_words[LACK_KIND_COUNT] = {
        [LACK_STORE] = "store",     [LACK_LIBVIRT] = "libvirt",
        [LACK_PEERS] = "peers",     [LACK_CERTIFICATES] = "certificates",
        [LACK_NETWORK] = "network", [LACK_HOOK] = "hook",
        [LACK_METRICS] = "metrics", [LACK_GUARDS] = "guards",
        [LACK_MODEL] = "model",     [LACK_CLEARANCE] = "clearance",
};

struct Health {
        void (*changed)(void *userdata);
        void *userdata;
        char *lacks[LACK_KIND_COUNT];
};

Health *health_new(void (*changed)(void *userdata), void *userdata) {
        Health *health = new0(Health, 1);

        *health = (Health){ changed, userdata };
        return health;
}

void health_free(Health *health) {
        for (int kind = 0; kind < LACK_KIND_COUNT; kind++)
                free(health->lacks[kind]);
        free(health);
}

void health_set_lack(Health *health, LackKind kind, const char *message) {
        if (streq(health->lacks[kind], message))
                return;

        set_string(&health->lacks[kind], message);
        if (message)
                journal_write(kind == LACK_STORE ? ENTRY_STORE_FAILED : ENTRY_LACK, NULL, "%s", message);
        else
                journal_write(ENTRY_LACK_MENDED, NULL, "No longer lacking: %s.", lack_words[kind]);
        health->changed(health->userdata);
}

void health_list_lacks(const Health *health, GPtrArray **lacks) {
        for (int kind = 0; kind < LACK_KIND_COUNT; kind++)
                if (health->lacks[kind])
                        problems_add(lacks, lack_words[kind], "%s", health->lacks[kind]);
}
