/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of faults, each with what mends it. */

#include "tests/faults/faults.h"

#include "base/alloc.h"
#include "tests/faults/backups.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/reports.h"
#include "tests/fleet/transfer.h"

/* Any date will do, but far enough from 1970 for a clock to be set back. */
#define EPOCH_USEC (50 * USEC_PER_YEAR)

struct FaultInjector {
        TestFleet *fleet;
        VmExpectation *expectations;
        InjectedBug bug;
        StoreBackups *backups[TEST_HOSTS_MAX]; /* by the host's index */
        usec_t off_until_usec[TEST_HOSTS_MAX];
        uint64_t count;
        uint64_t restores;
};

/* --- Mending --- */

static void restart_libvirt(TestFleet *fleet, const TestEvent *event) {
        TestHost *host = event->host;

        if (!host->powered || host->libvirt_up)
                return;
        test_fleet_trace(fleet, "%s: libvirtd starts", host->name);
        host->libvirt_up = true;
        test_report_soon(host);
}

/* A VM that was off held no room, so libvirt may overfill the host with it. */
static void autostart_vms(const FaultInjector *injector, const TestHost *host) {
        TestFleet *fleet = injector->fleet;
        bool may_overfill = fleet->may_overfill;

        fleet->may_overfill = true;
        LIST_FOREACH(const TestVm, vm, fleet->vms) {
                TestDomain *domain = test_domain(host, vm);

                if (domain->definition.autostart &&
                    (injector->bug == BUG_AUTOSTART_ALLOWED || test_hook_allows(domain)))
                        expectation_boot(&injector->expectations[vm->index], domain);
        }
        fleet->may_overfill = may_overfill;
}

/* The agent starts before libvirtd or after it. */
static void boot(TestFleet *fleet, const TestEvent *event) {
        TestHost *host = event->host;
        const FaultInjector *injector = event->data;

        if (fleet->now_usec < injector->off_until_usec[host->index]) {
                test_schedule(fleet, injector->off_until_usec[host->index] - fleet->now_usec, *event);
                return;
        }
        test_fleet_trace(fleet, "%s: boots", host->name);
        test_hook_forget_boot(host);
        host->powered = true;
        if (random_chance(&fleet->random, 0.5))
                test_daemon_start(host);
        autostart_vms(injector, host);
        restart_libvirt(fleet, event);
        if (!host->agent)
                test_daemon_start(host);
}

static void mend_link(TestFleet *fleet, const TestEvent *event) {
        test_fleet_trace(fleet, "%s to %s: mended", event->host->name, event->peer->name);
        event->host->cut[event->peer->index] = false;
}

static void free_disk(_unused_ TestFleet *fleet, const TestEvent *event) {
        event->host->disk_full = false;
}

/* --- Striking --- */

static usec_t outage(TestFleet *fleet) {
        return test_fleet_delay(fleet,
                                USEC_PER_SEC / 2,
                                random_chance(&fleet->random, 0.7) ? 5 * USEC_PER_SEC : 4 * USEC_PER_MINUTE);
}

static void kill_agent(FaultInjector *injector, TestHost *host, _unused_ TestHost *peer) {
        test_daemon_kill(host);
        test_daemon_start_after(host, outage(injector->fleet));
}

static void kill_libvirt(FaultInjector *injector, TestHost *host, _unused_ TestHost *peer) {
        test_libvirt_stop(host);
        test_schedule(injector->fleet, outage(injector->fleet), (TestEvent){ restart_libvirt, host });
}

void faults_cut_power(FaultInjector *injector, TestHost *host, usec_t span_usec) {
        TestFleet *fleet = injector->fleet;

        test_daemon_kill(host);
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                expectation_kill(&injector->expectations[vm->index], test_domain(host, vm), STOP_UNKNOWN);
        test_libvirt_stop(host);
        host->powered = false;
        test_schedule(fleet, span_usec, (TestEvent){ boot, host, .data = injector });
}

static void crash_host(FaultInjector *injector, TestHost *host, _unused_ TestHost *peer) {
        faults_cut_power(injector, host, 20 * USEC_PER_SEC + outage(injector->fleet));
}

void faults_keep_off(FaultInjector *injector, const TestHost *host, usec_t span_usec) {
        injector->off_until_usec[host->index] = injector->fleet->now_usec + span_usec;
}

void faults_cut_link(TestHost *host, TestHost *peer, usec_t span_usec) {
        host->cut[peer->index] = peer->cut[host->index] = true;
        test_schedule(host->fleet, span_usec, (TestEvent){ mend_link, host, peer });
        test_schedule(host->fleet, span_usec, (TestEvent){ mend_link, peer, host });
}

static void cut_one_way(FaultInjector *injector, TestHost *from, TestHost *to) {
        from->cut[to->index] = true;
        test_schedule(injector->fleet, outage(injector->fleet), (TestEvent){ mend_link, from, to });
}

static void cut_both_ways(FaultInjector *injector, TestHost *host, TestHost *peer) {
        cut_one_way(injector, host, peer);
        cut_one_way(injector, peer, host);
}

static void fill_disk(FaultInjector *injector, TestHost *host, _unused_ TestHost *peer) {
        host->disk_full = true;
        test_schedule(injector->fleet, outage(injector->fleet), (TestEvent){ free_disk, host });
}

static void kill_moving_qemus(FaultInjector *injector, TestHost *host, _unused_ TestHost *peer) {
        LIST_FOREACH(const TestVm, vm, injector->fleet->vms)
                if (test_domain(host, vm)->stamp != 0)
                        expectation_kill(
                                &injector->expectations[vm->index], test_domain(host, vm), STOP_CRASHED);
}

static void restore_database(FaultInjector *injector, TestHost *host, TestHost *peer) {
        if (!backups_exist(injector->backups[host->index]))
                return;
        kill_agent(injector, host, peer);
        backups_restore(injector->backups[host->index], injector->expectations);
        injector->restores++;
}

/* A fault that is listed twice is twice as likely. */
static const struct {
        const char *name;
        void (*inject)(FaultInjector *injector, TestHost *host, TestHost *peer);
} faults[] = {
        { "the agent is killed", kill_agent },
        { "the agent is killed", kill_agent },
        { "libvirtd is killed", kill_libvirt },
        { "the host crashes", crash_host },
        { "what it sends is lost", cut_one_way },
        { "what it sends is lost", cut_one_way },
        { "the link is cut", cut_both_ways },
        { "the state directory fills", fill_disk },
        { "moving QEMUs are killed", kill_moving_qemus },
        { "its database may be restored", restore_database },
};

TestHost *faults_pick_host(TestFleet *fleet, const TestHost *except) {
        size_t index = random_below(&fleet->random, fleet->hosts->len - (except ? 1 : 0));

        return fleet->hosts->pdata[except && index >= except->index ? index + 1 : index];
}

static void inject_fault(TestFleet *fleet, const TestEvent *event) {
        FaultInjector *injector = event->data;
        TestHost *host = faults_pick_host(fleet, NULL), *peer = faults_pick_host(fleet, host);
        size_t fault = random_below(&fleet->random, ELEMENTSOF(faults));

        if (fleet->fault_rate == 0)
                return;
        if (host->powered) {
                test_fleet_trace(fleet, "FAULT %s (and %s): %s", host->name, peer->name, faults[fault].name);
                faults[fault].inject(injector, host, peer);
                injector->count++;
        }
        test_schedule(fleet, test_fleet_delay(fleet, 0, usec_from_seconds(30 / fleet->fault_rate)), *event);
}

FaultInjector *faults_start(TestFleet *fleet, VmExpectation *expectations, InjectedBug bug) {
        FaultInjector *injector = new0(FaultInjector, 1);

        *injector = (FaultInjector){ fleet, expectations, bug };
        LIST_FOREACH(TestHost, host, fleet->hosts)
                injector->backups[host->index] = backups_new(host);
        test_schedule(fleet,
                      test_fleet_delay(fleet, 0, 20 * USEC_PER_SEC),
                      (TestEvent){ inject_fault, .data = injector });
        return injector;
}

void faults_free(FaultInjector *injector) {
        for (size_t i = 0; i < injector->fleet->hosts->len; i++)
                backups_free(injector->backups[i]);
        free(injector);
}

void faults_start_backups(FaultInjector *injector) {
        for (size_t i = 0; i < injector->fleet->hosts->len; i++)
                backups_start(injector->backups[i]);
}

uint64_t faults_count(const FaultInjector *injector) {
        return injector->count;
}

uint64_t faults_count_restores(const FaultInjector *injector) {
        return injector->restores;
}

void faults_skew_clock(TestHost *host) {
        TestFleet *fleet = host->fleet;

        if (host->agent_run == 0) {
                host->clock_offset_usec = EPOCH_USEC + test_fleet_delay(fleet, 0, 3 * USEC_PER_DAY);
                host->clock_rate = 0.95 + 0.1 * random_unit(&fleet->random);
        } else if (test_fleet_fails(fleet, 0.1))
                host->clock_offset_usec += test_fleet_delay(fleet, 0, 2 * USEC_PER_HOUR) - USEC_PER_HOUR;
}
