/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Creates and frees the fleet, its hosts and its VMs, and draws its random delays and faults. */

#include "tests/fleet/fleet.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "tests/fleet/domain.h"
#include "tests/fleet/scheduler.h"
#include "tests/fleet/store.h"

static void host_free(TestHost *host) {
        agent_free(host->agent);
        test_store_free(host->store);
        record_unref(host->settings);
        record_unref(host->reported_inactive);
        record_unref(host->roster);
        for (size_t i = 0; i < TEST_HOSTS_MAX; i++)
                record_unref(host->links[i].roster);
        list_clear(&host->script_runs);
        g_clear_pointer(&host->findings, g_hash_table_unref);
        free(host->name);
        free(host);
}

static void vm_free(TestVm *vm, size_t n_hosts) {
        for (size_t i = 0; i < n_hosts; i++)
                test_domain_done(&vm->domains[i]);
        list_clear(&vm->needs);
        free(vm->domains);
        free(vm->name);
        free(vm);
}

TestFleet *test_fleet_new(uint64_t seed, usec_t now_usec) {
        TestFleet *fleet = new0(TestFleet, 1);

        *fleet = (TestFleet){
                now_usec, test_scheduler_new(), { seed }, g_ptr_array_new(), g_ptr_array_new()
        };
        return fleet;
}

void test_fleet_free(TestFleet *fleet) {
        test_scheduler_free(fleet->scheduler);
        LIST_FOREACH(TestVm, vm, fleet->vms)
                vm_free(vm, fleet->hosts->len);
        LIST_FOREACH(TestHost, host, fleet->hosts)
                host_free(host);
        g_ptr_array_unref(fleet->vms);
        g_ptr_array_unref(fleet->hosts);
        free(fleet);
}

TestHost *test_fleet_add_host(TestFleet *fleet, const char *name, const Settings *settings) {
        if (fleet->hosts->len == TEST_HOSTS_MAX || fleet->vms->len > 0)
                abort();

        TestHost *host = new0(TestHost, 1);
        *host = (TestHost){ .fleet = fleet,
                            .index = fleet->hosts->len,
                            .name = xstrdup(name),
                            .settings = record_ref(settings),
                            .store = test_store_new(),
                            .powered = true,
                            .libvirt_up = true,
                            .has_hook = true,
                            .clock_rate = 1 };
        g_ptr_array_add(fleet->hosts, host);
        return host;
}

TestVm *test_fleet_add_vm(TestFleet *fleet, const char *name, Resources size) {
        TestVm *vm = new0(TestVm, 1);

        *vm = (TestVm){
                fleet->vms->len, xstrdup(name), size, new0(TestDomain, fleet->hosts->len), .slowness = 1
        };
        LIST_FOREACH(TestHost, host, fleet->hosts)
                test_domain_init(test_domain(host, vm), host, vm);
        g_ptr_array_add(fleet->vms, vm);
        return vm;
}

TestHost *test_fleet_find_host(const TestFleet *fleet, const char *name) {
        LIST_FOREACH(TestHost, host, fleet->hosts)
                if (streq(host->name, name))
                        return host;
        return NULL;
}

TestVm *test_fleet_find_vm(const TestFleet *fleet, const char *name) {
        LIST_FOREACH(TestVm, vm, fleet->vms)
                if (streq(vm->name, name))
                        return vm;
        return NULL;
}

usec_t test_host_clock(const TestHost *host, usec_t fleet_usec) {
        return host->clock_offset_usec + (usec_t) ((double) fleet_usec * host->clock_rate);
}

bool test_fleet_fails(TestFleet *fleet, double probability) {
        return random_chance(&fleet->random, probability * fleet->fault_rate);
}

usec_t test_fleet_delay(TestFleet *fleet, usec_t least_usec, usec_t most_usec) {
        if (!fleet->random_delays)
                return most_usec;
        return least_usec + random_below(&fleet->random, most_usec - least_usec + 1);
}

usec_t test_fleet_latency(TestFleet *fleet) {
        if (!fleet->random_delays)
                return USEC_PER_MSEC;
        if (test_fleet_fails(fleet, 0.01))
                return test_fleet_delay(fleet, 0, 30 * USEC_PER_SEC);
        return test_fleet_delay(
                fleet, 100, test_fleet_fails(fleet, 0.1) ? 2 * USEC_PER_SEC : 5 * USEC_PER_MSEC);
}

void test_fleet_violation(TestFleet *fleet, const char *format, ...) {
        va_list arguments;

        if (!isempty(fleet->violation.message))
                return;
        va_start(arguments, format);
        (void) vsnprintf(fleet->violation.message, sizeof fleet->violation.message, format, arguments);
        va_end(arguments);
}

void test_fleet_trace(const TestFleet *fleet, const char *format, ...) {
        va_list arguments;

        if (!fleet->verbose)
                return;
        printf("%9.3f ", usec_to_seconds(fleet->now_usec));
        va_start(arguments, format);
        vprintf(format, arguments);
        va_end(arguments);
        putchar('\n');
}
