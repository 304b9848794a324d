/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Checks this host's agent, its connection to libvirt, libvirt's hook and the guard. */

#include <inttypes.h>

#include "cli/doctor/checks.h"
#include "cli/print/format.h"

#define LIBVIRT_VERSION_MIN 8000000

static bool lacks(const ShownHost *host, const char *kind) {
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                if (streq(lack->kind, kind))
                        return true;
        return false;
}

static void check_libvirt(Doctor *doctor) {
        uint64_t version = doctor->host->libvirt_version;
        bool old = version < LIBVIRT_VERSION_MIN;

        if (lacks(doctor->host, "libvirt"))
                return;
        if (version == 0)
                doctor_note(doctor,
                            "libvirt",
                            RESULT_FAILURE,
                            "See \"systemctl status libvirtd virtqemud\".",
                            "libvirt has not answered larsd yet.");
        else
                doctor_note(doctor,
                            "libvirt",
                            old ? RESULT_FAILURE : RESULT_OK,
                            old ? "Upgrade to libvirt 8.0 or later." : NULL,
                            "libvirt %" PRIu64 ".%" PRIu64 ".%" PRIu64 " answers larsd.",
                            version / 1000000,
                            version / 1000 % 1000,
                            version % 1000);
}

static void check_hook(Doctor *doctor) {
        usec_t called_usec = doctor->host->hook_called_usec;

        if (lacks(doctor->host, "hook"))
                return;
        if (called_usec > 0)
                doctor_note(doctor,
                            "hook",
                            RESULT_OK,
                            NULL,
                            "libvirt last called the hook at %s.",
                            FORMAT_TIMESTAMP(called_usec));
        else
                doctor_note(doctor,
                            "hook",
                            RESULT_WARNING,
                            "It does when a VM starts or stops. If one has, run \"systemctl reload "
                            "libvirtd\", or "
                            "virtqemud.",
                            "libvirt has not called the hook yet.");
}

static bool is_strict(const ShownHost *host) {
        return streq(host->guard_duplicates, "strict");
}

/* An agent of the first release has no strict guard, and a host without peers needs none. */
static void check_guard(Doctor *doctor) {
        const ShownHost *host = doctor->host;

        if (isempty(host->guard_duplicates) || isempty(host->peer_names) || lacks(host, "clearance"))
                return;
        if (!is_strict(host))
                doctor_note(doctor,
                            "guard",
                            RESULT_WARNING,
                            "Set GuardDuplicates=strict in [Integration], and run \"larsctl reload\".",
                            "If this host dies and its VMs are recovered on others, libvirt may start them "
                            "here too when it boots.");
        else if (lacks(host, "hook"))
                doctor_note(doctor,
                            "guard",
                            RESULT_FAILURE,
                            "Install the hook.",
                            "GuardDuplicates=strict holds nothing back without libvirt's hook.");
        else
                doctor_note(doctor,
                            "guard",
                            RESULT_OK,
                            NULL,
                            "After a boot, VMs with shared disks wait until the peers have been heard.");
}

void doctor_check_agent(Doctor *doctor) {
        const ShownHost *host = doctor->host;

        doctor_note(doctor,
                    "agent",
                    RESULT_OK,
                    NULL,
                    "larsd %s runs in %s mode.",
                    strempty(host->version),
                    strempty(host->mode));
        if (host->fuse_blown)
                doctor_note(doctor,
                            "agent",
                            RESULT_FAILURE,
                            "Remove the cause, then run \"larsctl resume\".",
                            "Failed moves have blown the fuse. The last: %s",
                            strempty(host->last_failure));
        else if (host->paused)
                doctor_note(doctor, "agent", RESULT_WARNING, "Run \"larsctl resume\".", "Moves are paused.");
        if (host->drain_blocked)
                doctor_note(doctor,
                            "agent",
                            RESULT_WARNING,
                            "\"larsctl status\" names the VMs and their causes.",
                            "This host's drain is blocked.");

        /* Each of these messages ends with its remedy. */
        LIST_FOREACH(const ShownProblem, lack, host->lacks)
                doctor_note(doctor,
                            lack->kind,
                            streq(lack->kind, "hook") ? RESULT_WARNING : RESULT_FAILURE,
                            NULL,
                            "%s",
                            strempty(lack->message));
        check_libvirt(doctor);
        check_hook(doctor);
        check_guard(doctor);
}
