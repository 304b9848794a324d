/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The requests of the fleet's users, none of which gets in a move's way on purpose. */

#include "tests/faults/workload.h"

#include "policy/host/room.h"
#include "tests/faults/faults.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/reports.h"

/* Starts a VM that is down, where it is defined. One that is defined nowhere is made anew as `domain`. */
static void start_if_down(TestDomain *domain, VmExpectation *expected) {
        TestFleet *fleet = domain->host->fleet;
        size_t definitions = 0;

        TEST_DOMAIN_FOREACH(each, domain) {
                if (test_domain_is_active(each))
                        return;
                if (each->definition.exists) {
                        domain = each;
                        definitions++;
                }
        }

        TestHost *host = domain->host;
        test_report_now(host);
        if (definitions > 1 || vm_may_be_moving(domain) || !host->connected ||
            !resources_fit(domain->vm->size, room_free(host->agent)) || !test_domain_may_start(domain))
                return;

        test_fleet_trace(fleet, "%s: the owner starts %s", host->name, domain->vm->name);
        if (definitions == 0) {
                expected->persistent = random_chance(&fleet->random, 0.6);
                expected->autostart = expected->persistent && random_chance(&fleet->random, 0.5);
                domain->definition =
                        (TestDefinition){ expected->persistent, expected->autostart, expected->version };
        }
        expectation_boot(expected, domain);
        test_report_now(host);
}

/* Unlike a single move, a drain offers each VM to several hosts at once. */
static void drain_or_undrain(TestHost *host) {
        Request request = random_chance(&host->fleet->random, 0.25) ? REQUEST_DRAIN : REQUEST_UNDRAIN;

        test_daemon_tell(host,
                         (Event){ EVENT_REQUEST,
                                  .options = &(RequestOptions){ .recall = true },
                                  .request = request });
}

static void make_requests(TestFleet *fleet, const TestEvent *event) {
        const TestVm *vm = fleet->vms->pdata[random_below(&fleet->random, fleet->vms->len)];
        VmExpectation *expected = (VmExpectation *) event->data + vm->index;

        if (fleet->fault_rate == 0)
                return;
        test_schedule(fleet, test_fleet_delay(fleet, 0, 2 * USEC_PER_SEC), *event);

        if (random_chance(&fleet->random, 0.05))
                drain_or_undrain(faults_pick_host(fleet, NULL));
        start_if_down(test_domain(faults_pick_host(fleet, NULL), vm), expected);
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                TestDomain *domain = test_domain(host, vm);

                if (domain->executing && random_chance(&fleet->random, 0.02))
                        expectation_kill(expected, domain, STOP_CRASHED);
                else if (test_domain_is_active(domain) && host->agent)
                        test_daemon_tell(host,
                                         (Event){ EVENT_REQUEST,
                                                  vm->name,
                                                  faults_pick_host(fleet, host)->name,
                                                  .request = REQUEST_MOVE });
        }
}

void workload_start(TestFleet *fleet, VmExpectation *expectations) {
        test_schedule(fleet, 0, (TestEvent){ make_requests, .data = expectations });
}
