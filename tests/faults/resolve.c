/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Decides from the true state of the domains whether a host keeps or drops the VM of an unsettled move. */

#include "tests/faults/resolve.h"

#include "tests/fleet/daemon.h"
#include "tests/fleet/transfer.h"

static bool may_be_resumed(const TestDomain *domain, const VmExpectation *expected) {
        return domain->state == COPY_PAUSED && domain->epoch == domain->vm->epoch && !expected->stopped;
}

/* Whether another host has the VM itself: not a copy that is stale, or a definition that a move has left. */
static bool
lives_elsewhere(const TestDomain *domain, const VmExpectation *expected, bool paused_copy_counts) {
        TEST_DOMAIN_FOREACH(other, domain) {
                bool waiting = test_domain_is_copy(other) && !other->executing;

                if (other == domain)
                        continue;
                if (waiting ? paused_copy_counts && may_be_resumed(other, expected)
                            : test_domain_is_active(other) ||
                                      (other->definition.exists && other->source_mark.move_id == 0 &&
                                       other->definition.arrival == 0))
                        return true;
        }
        return false;
}

/* Returns whether it did anything. */
static bool resolve(TestDomain *domain, VmExpectation *expected, const Move *move) {
        TestHost *host = domain->host;
        const TestHost *peer = test_fleet_find_host(host->fleet, move->peer);
        bool active = test_domain_is_active(domain), keep;

        if (domain->definition.has_snapshot) {
                domain->definition.has_snapshot = false;
                return true;
        }
        if (move->incoming)
                keep = may_be_resumed(domain, expected) && domain->stamp == move->id &&
                       !lives_elsewhere(domain, expected, false);
        else if (test_domain(peer, domain->vm)->stamp == move->id && agent_move(peer->agent, move->id) &&
                 move->state == MOVE_COMMITTING && !active)
                return false; /* it is for the target to decide */
        else
                keep = active || (!lives_elsewhere(domain, expected, true) && !expected->stopped &&
                                  !expected->deleted);

        /* A source may be unable to restore the image, as when the VM was renamed. */
        expected->memory_lost |= !move->incoming && keep && !active;
        test_fleet_trace(host->fleet,
                         "%s: the operator resolves the move of %s: %s",
                         host->name,
                         move->vm_id,
                         keep ? "keep" : "drop");
        return test_daemon_step(host,
                                &(Event){ EVENT_REQUEST,
                                          .id = move->id,
                                          .request = keep ? REQUEST_KEEP : REQUEST_DROP },
                                NULL) >= 0;
}

bool resolve_one_move(TestFleet *fleet, VmExpectation *expectations) {
        size_t n_hosts = fleet->hosts->len;

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                if (!host->agent || !host->connected)
                        return false;

        /* No agent watches a migration that its journal has forgotten. */
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                for (size_t i = 0; expectations[vm->index].exempt && i < n_hosts; i++)
                        test_transfer_cancel(&vm->domains[i]);

        /* One host's move may wait for another's, so each host gets to be first. */
        size_t first = random_below(&fleet->random, n_hosts);
        for (size_t i = first; i < first + n_hosts; i++) {
                const TestHost *host = fleet->hosts->pdata[i % n_hosts];

                LIST_FOREACH(const Move, move, host->agent->moves) {
                        const TestVm *vm = test_fleet_find_vm(fleet, move->vm_id);

                        if (move->unsettled &&
                            resolve(test_domain(host, vm), &expectations[vm->index], move))
                                return true;
                }
        }
        return false;
}
