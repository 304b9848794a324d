/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints a host's state. */

#include "cli/show/host.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/words.h"
#include "cli/print/format.h"
#include "cli/print/text.h"

static const char *meaning(const char *keyword) {
        static const char *const meanings[][2] = {
                { "advise", " (it says what it would do, and moves nothing by itself)" },
                { "act", " (it moves VMs when that pays)" },
                { "open", " (it takes new VMs)" },
                { "closed", " (it asks for no new VMs, so that it can empty)" },
                { "maintenance", " (it takes no VMs until \"larsctl undrain\")" },
                { "unknown", " (libvirt doesn't answer)" },
        };

        for (size_t i = 0; i < ELEMENTSOF(meanings); i++)
                if (streq(keyword, meanings[i][0]))
                        return meanings[i][1];
        return "";
}

void print_host_summary(const ShownHost *host, const Decision *decision) {
        if (!isempty(host->summary))
                print_paragraph("%s", host->summary);
        else if (decision)
                print_paragraph("On %s: %s", strempty(host->name), strempty(decision->explanation));
        else
                print_paragraph("larsd has made no decision on %s yet.", strempty(host->name));
}

void print_host(const ShownHost *host) {
        print_item("Host", "%s", strempty(host->name));
        print_item("Mode", "%s%s", strempty(host->mode), meaning(host->mode));
        bool only_advised = streq(host->state, "closed") && streq(host->mode, "advise");
        print_item("State",
                   "%s%s",
                   strempty(host->state),
                   only_advised ? " (only as advice: if it acted, it would ask for no new VMs)"
                                : meaning(host->state));
        print_item("VMs",
                   "%u, with %" PRIu64 " of %s and %s of %s",
                   host->vm_count,
                   host->used_vcpus,
                   FORMAT_QUANTITY(host->vcpus, "vCPU"),
                   FORMAT_SIZE(host->used_memory_bytes),
                   FORMAT_SIZE(host->memory_bytes));
        if (host->booked_vcpus > 0)
                print_item("Booked",
                           "%" PRIu64 " of those vCPUs and %s, for VMs on their way here",
                           host->booked_vcpus,
                           FORMAT_SIZE(host->booked_memory_bytes));
        if (!isempty(host->power_detail))
                print_item("Power", "%s. %s", strempty(host->power), host->power_detail);
}

char *describe_vcpus(const ShownHost *host) {
        return xasprintf("%" PRIu64 "/%" PRIu64, host->used_vcpus, host->vcpus);
}

char *describe_memory(const ShownHost *host) {
        return xasprintf("%s/%s", FORMAT_SIZE(host->used_memory_bytes), FORMAT_SIZE(host->memory_bytes));
}
