/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Compares each domain with what its agent was last told, and sends events for the difference. */

#include "tests/fleet/reports.h"

#include "base/alloc.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/domain.h"
#include "tests/fleet/rosters.h"
#include "tests/fleet/scheduler.h"

#define USAGE_INTERVAL_USEC (30 * USEC_PER_SEC)

static void report_active(TestDomain *domain) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        const TestVm *vm = domain->vm;

        *info = (VmInfo){ .id = xstrdup(vm->name),
                          .name = xstrdup(vm->name),
                          .size = vm->size,
                          .persistent = domain->definition.exists,
                          .has_disks = vm->has_disks && domain->host->fleet->full_reports,
                          .paused = !domain->executing,
                          .age_known = vm->born_usec > 0,
                          .born_usec = vm->born_usec,
                          .born_recorded = vm->born_usec > 0,
                          .move_id = domain->stamp,
                          .leaving = domain->original,
                          .needs = list_copy(vm->needs) };
        domain->reported_process = domain->process;
        domain->reported_stamp = domain->stamp;
        domain->reported_paused = info->paused;
        test_daemon_tell(domain->host, (Event){ EVENT_VM_SEEN, .record = info });
}

static void report_change(TestDomain *domain) {
        TestHost *host = domain->host;
        uint64_t process = test_domain_is_active(domain) ? domain->process : 0;

        if (domain->reported_process != 0 && domain->reported_process != process) {
                domain->reported_process = 0;
                test_daemon_tell(host,
                                 (Event){ EVENT_VM_GONE,
                                          domain->vm->name,
                                          .at_usec = test_host_clock(host, domain->ended_usec),
                                          .ending = domain->ending });
        }
        if (process != 0 &&
            (domain->reported_process != process || domain->reported_stamp != domain->stamp ||
             domain->reported_paused != !domain->executing || !host->connected))
                report_active(domain);
}

static void report_inactive(TestHost *host) {
        _cleanup_record_ DormantVmList *list = record_new(&dormant_list_schema);

        LIST_FOREACH(const TestVm, vm, host->fleet->vms) {
                const TestDomain *domain = test_domain(host, vm);

                if (!domain->definition.exists || test_domain_is_active(domain))
                        continue;

                DormantVm *entry = record_new(&dormant_schema);
                *entry = (DormantVm){ .vm_id = xstrdup(vm->name),
                                      .name = xstrdup(vm->name),
                                      .size = vm->size,
                                      .autostart = domain->definition.autostart,
                                      .saved = domain->saved,
                                      .has_disks = vm->has_disks };
                list_append(&list->vms, entry);
        }
        if (host->connected && record_equal(list, host->reported_inactive))
                return;

        record_assign(&host->reported_inactive, list);
        test_daemon_tell(host, (Event){ EVENT_DORMANT, .record = list });
}

void test_report_now(TestHost *host) {
        /* Any step may be the agent's last. */
        LIST_FOREACH(const TestVm, vm, host->fleet->vms)
                if (host->agent && host->libvirt_up)
                        report_change(test_domain(host, vm));
        if (host->agent && host->libvirt_up && host->fleet->full_reports)
                report_inactive(host);

        if (host->agent && host->connected != host->libvirt_up) {
                host->connected = host->libvirt_up;
                test_daemon_tell(
                        host,
                        (Event){ host->connected ? EVENT_HOST_UP : EVENT_HOST_DOWN, .host = host->info });
        }
        test_roster_update(host);
}

static void on_report_due(_unused_ TestFleet *fleet, const TestEvent *event) {
        test_report_now(event->host);
}

void test_report_soon(TestHost *host) {
        test_schedule(host->fleet, test_fleet_latency(host->fleet), (TestEvent){ on_report_due, host });
}

void test_report_domain(TestDomain *domain) {
        test_report_now(domain->host);
        if (domain->host->connected && test_domain_is_active(domain))
                report_active(domain);
}

static void report_usage(TestFleet *fleet, const TestEvent *event) {
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                LIST_FOREACH(TestHost, host, fleet->hosts)
                        if (host->connected && test_domain(host, vm)->executing)
                                test_daemon_tell(
                                        host, (Event){ EVENT_VM_USAGE, vm->name, .usage.cpus = vm->cpus });
        test_schedule(fleet, USAGE_INTERVAL_USEC, *event);
}

void test_report_in_full(TestFleet *fleet) {
        fleet->full_reports = true;
        test_schedule(fleet, USAGE_INTERVAL_USEC, (TestEvent){ report_usage });
}
