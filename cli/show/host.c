/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Prints a host's state. */

#include "cli/show/host.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "cli/print/format.h"
#include "cli/print/text.h"
#include "policy/host/duplicates.h"

static const char *meaning(const char *keyword) {
        static const char *const meanings[][2] = {
                { "advise", " (it decides, and moves nothing by itself)" },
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

void print_host_obstacles(const ShownHost *host) {
        if (host->fuse_blown) {
                print_alert("Fuse", "blown by failed moves. The last: %s", strempty(host->last_failure));
                print_item("", "Remove the cause, then run \"larsctl resume\".");
        } else if (host->paused)
                print_alert("Paused", "no move starts until \"larsctl resume\"");
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                print_alert("Lacks", "%s", strempty(lack->message));
}

void print_duplicates(const ShownHost *host, const char *vm_id) {
        LIST_FOREACH(const Duplicate, duplicate, host->duplicates)
                if (!vm_id || streq(duplicate->vm_id, vm_id))
                        print_alert("Duplicate", "%s", strempty(duplicate->detail));
}

static void print_host_warnings(const ShownHost *host) {
        if (host->overloaded)
                print_alert("Overloaded", "it takes no VMs, and moves one away if that pays");
        if (!isempty(host->lack_of_spares))
                print_alert("No spare", "%s", host->lack_of_spares);
        LIST_FOREACH(const ShownVmNote, breach, host->breaches)
                print_alert("Broken rule", "%s", strempty(breach->detail));
        LIST_FOREACH(const ShownVmNote, suspension, host->suspended)
                print_alert(
                        "Suspended", "%s. %s", strempty(suspension->vm_name), strempty(suspension->detail));
        LIST_FOREACH(const ShownVmNote, note, host->put_away)
                if (!isempty(note->detail))
                        print_alert("Put away",
                                    "%s has not come back. %s",
                                    strempty(note->vm_name),
                                    note->detail);
                else
                        print_item("Put away",
                                   "%s, %s",
                                   strempty(note->vm_name),
                                   host->maintenance ? "until \"larsctl undrain\"" : "and on its way back");
}

void print_host(const ShownHost *host) {
        print_item("Host", "%s", strempty(host->name));
        print_item("Mode", "%s%s", strempty(host->mode), meaning(host->mode));
        bool only_advised = streq(host->state, "closed") && streq(host->mode, "advise");
        print_item("State",
                   "%s%s",
                   strempty(host->state),
                   only_advised ? " (on paper only)" : meaning(host->state));
        print_item("VMs",
                   "%u, with %" PRIu64 " of %" PRIu64 " vCPUs and %s of %s",
                   host->vm_count,
                   host->used_vcpus,
                   host->vcpus,
                   FORMAT_SIZE(host->used_memory_bytes),
                   FORMAT_SIZE(host->memory_bytes));
        if (host->booked_vcpus > 0)
                print_item("Booked",
                           "%" PRIu64 " of those vCPUs and %s, for VMs on their way here",
                           host->booked_vcpus,
                           FORMAT_SIZE(host->booked_memory_bytes));
        if (host->vm_count > 0)
                print_item("Price", "%s of host time to empty it", FORMAT_SECONDS(host->price_seconds));
        print_duplicates(host, NULL);
        print_host_obstacles(host);
        print_host_warnings(host);
        LIST_FOREACH(const ShownVmNote, note, host->recovered_elsewhere)
                print_item("Recovered", "%s", strempty(note->detail));
}

char *describe_vcpus(const ShownHost *host) {
        return xasprintf("%" PRIu64 "/%" PRIu64, host->used_vcpus, host->vcpus);
}

char *describe_memory(const ShownHost *host) {
        return xasprintf("%s/%s", FORMAT_SIZE(host->used_memory_bytes), FORMAT_SIZE(host->memory_bytes));
}
