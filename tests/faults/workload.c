/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The requests of the fleet's users, none of which gets in a move's way on purpose. */

#include "tests/faults/workload.h"

#include "policy/host/room.h"
#include "policy/reasons/defragment.h"
#include "policy/recovery/ledger.h"
#include "tests/faults/faults.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/local-disk.h"
#include "tests/fleet/reports.h"

static bool is_being_recovered(const TestFleet *fleet, const TestVm *vm) {
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                LIST_FOREACH(const Recovery, record, host->agent ? ledger_records(host->agent) : NULL)
                        if (record->state == RECOVERY_CLAIMED && streq(record->vm_id, vm->name))
                                return true;
        return false;
}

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
        if (definitions > 1 || vm_may_be_moving(domain) || is_being_recovered(fleet, domain->vm) ||
            !host->connected || !resources_fit(domain->vm->size, room_free(host->agent)) ||
            !test_hook_allows(domain))
                return;

        test_fleet_trace(fleet, "%s: the owner starts %s", host->name, domain->vm->name);
        if (definitions == 0) {
                if (domain->vm->disk_epoch > 0)
                        test_disk_create(domain);
                expected->made_anew = true;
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

/* Does something with a file that the VM has left on this host, or that a failed move has. */
static void use_old_disk(TestDomain *domain) {
        TestHost *host = domain->host;
        TestDisk *disk = &domain->disk;

        if (!disk->exists || test_domain_is_active(domain) || domain->definition.exists || !host->agent ||
            agent_open_move(host->agent, domain->vm->name) || disk->new_move_id != 0)
                return;

        switch (random_below(&host->fleet->random, 8)) {
        case 0:
                test_disk_edit(domain);
                break;
        case 1:
                disk->has_overlay = true;
                break;
        case 2:
        case 3:
                test_daemon_tell(host, (Event){ EVENT_REQUEST, .request = REQUEST_REMOVE_LEFTOVERS });
                break;
        default:
                /* What larsd won't touch, the operator removes by hand once the VM runs on without it. */
                if (!test_disk_is_current(domain))
                        *disk = (TestDisk){ .version = disk->version + 1 };
        }
}

/* As a peer does that wants the VM's room. It happens in the variant that is about automatic moves, the one
 * with a model. */
static void ask_for_gap(TestHost *host, const TestVm *vm) {
        DefragmentRequest values = { vm->size, faults_pick_host(host->fleet, host)->name, 1e6 };
        _cleanup_record_ DefragmentRequest *request = record_from(&defragment_request_schema, &values);

        test_daemon_tell(host,
                         (Event){ EVENT_MESSAGE,
                                  .peer = faults_pick_host(host->fleet, host)->name,
                                  .record = request });
}

static void make_requests(TestFleet *fleet, const TestEvent *event) {
        const TestVm *vm = fleet->vms->pdata[random_below(&fleet->random, fleet->vms->len)];
        VmExpectation *expected = (VmExpectation *) event->data + vm->index;

        if (fleet->fault_rate == 0)
                return;
        test_schedule(fleet, test_fleet_delay(fleet, 0, 2 * USEC_PER_SEC), *event);

        if (random_chance(&fleet->random, 0.05))
                drain_or_undrain(faults_pick_host(fleet, NULL));
        if (random_chance(&fleet->random, 0.5))
                use_old_disk(test_domain(faults_pick_host(fleet, NULL), vm));
        start_if_down(test_domain(faults_pick_host(fleet, NULL), vm), expected);
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                TestDomain *domain = test_domain(host, vm);

                if (domain->executing && random_chance(&fleet->random, 0.02))
                        expectation_kill(expected, domain, STOP_CRASHED);
                else if (test_domain_is_active(domain) && host->agent &&
                         host->settings->policy == DECISION_POLICY_LEARNED &&
                         random_chance(&fleet->random, 0.2))
                        ask_for_gap(host, vm);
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
