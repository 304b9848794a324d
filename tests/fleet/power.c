/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Carries out ACTION_SLEEP and ACTION_WAKE. */

#include "tests/fleet/power.h"

#include "tests/fleet/daemon.h"
#include "tests/fleet/domain.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/transfer.h"

static void power_off(TestFleet *fleet, const TestEvent *event) {
        TestHost *host = event->host;

        host->sleep_attempts++;
        if (host->fails_to_sleep) {
                test_daemon_tell(host, (Event){ EVENT_SLEEP_ENDED, "Access denied." });
                return;
        }

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (test_domain_is_active(test_domain(host, vm)))
                        test_fleet_violation(
                                fleet, "%s went to sleep with %s active.", host->name, vm->name);
        test_daemon_stop(host);
        test_libvirt_stop(host);
        host->powered = false;
}

void test_power_sleep(TestHost *host) {
        test_schedule(host->fleet, test_fleet_latency(host->fleet), (TestEvent){ power_off, host });
}

void test_power_cut(TestHost *host) {
        test_daemon_kill(host);
        LIST_FOREACH(const TestVm, vm, host->fleet->vms)
                if (test_domain_is_active(test_domain(host, vm)))
                        test_domain_end(test_domain(host, vm), STOP_UNKNOWN);
        test_libvirt_stop(host);
        host->powered = false;
}

void test_power_on_without_agent(TestHost *host) {
        test_hook_forget_boot(host);
        host->powered = host->libvirt_up = true;
        LIST_FOREACH(const TestVm, vm, host->fleet->vms)
                if (test_domain(host, vm)->definition.autostart && test_hook_allows(test_domain(host, vm)))
                        test_domain_boot(test_domain(host, vm));
}

void test_power_on(TestHost *host) {
        test_power_on_without_agent(host);
        test_daemon_start(host);
}

static void on_booted(_unused_ TestFleet *fleet, const TestEvent *event) {
        if (!event->host->powered && !event->host->fails_to_wake)
                test_power_on(event->host);
}

void test_power_wake(TestFleet *fleet, const Sleeper *sleeper) {
        TestHost *host = test_fleet_find_host(fleet, sleeper->name);

        /* A peer may have told of a host that doesn't exist. */
        if (!host)
                return;
        host->wake_calls++;
        test_schedule(fleet, host->settings->power.boot_usec, (TestEvent){ on_booted, host });
}
