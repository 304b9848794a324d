/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The checks that hold at every moment, and those that hold once the faults have stopped. */

#include "tests/faults/invariants.h"

#include "tests/fleet/local-disk.h"
#include "tests/fleet/store.h"

/* --- At every moment --- */

static bool is_in_journal(const TestHost *host, const TestVm *vm) {
        GHashTableIter iterator;
        void *row;

        g_hash_table_iter_init(&iterator, test_store_rows(host, TABLE_MOVES));
        while (g_hash_table_iter_next(&iterator, NULL, &row)) {
                const Move *move = row;

                if (move->state != MOVE_DONE && move->started_usec > 0 && streq(move->vm_id, vm->name))
                        return true;
        }
        return false;
}

static bool may_be_gone(const VmExpectation *expected) {
        return expected->deleted || (expected->memory_lost && !expected->persistent);
}

void invariants_check(TestFleet *fleet, const VmExpectation *expectations) {
        size_t n_hosts = fleet->hosts->len;

        for (size_t i = 0; i < fleet->vms->len; i++) {
                const TestVm *vm = fleet->vms->pdata[i];
                bool accounted_for = may_be_gone(&expectations[i]) || expectations[i].exempt;
                size_t autostarts = 0;

                for (const TestDomain *domain = vm->domains; domain < vm->domains + n_hosts; domain++) {
                        accounted_for =
                                accounted_for || test_domain_is_active(domain) || domain->definition.exists;
                        autostarts += domain->definition.autostart && !test_domain_is_guarded(domain) &&
                                      !domain->host->strict_mark;
                }
                /* A VM that no libvirt knows can still be recreated from an open move. */
                for (size_t host = 0; !accounted_for && host < n_hosts; host++)
                        accounted_for = is_in_journal(fleet->hosts->pdata[host], vm);

                if (!accounted_for)
                        test_fleet_violation(fleet, "%s is lost.", vm->name);
                if (autostarts > 1)
                        test_fleet_violation(fleet, "%s would start at boot on two hosts.", vm->name);
        }
}

void invariants_check_notice(const TestDomain *domain, const VmExpectation *expected, TestNotice notice) {
        TestFleet *fleet = domain->host->fleet;
        const char *host = domain->host->name, *vm = domain->vm->name;

        if (notice == TEST_NOTICE_WILL_RESUME && expected->paused && !expected->pause_excused)
                test_fleet_violation(fleet, "%s resumed %s, which the operator had paused.", host, vm);
        if (notice == TEST_NOTICE_WILL_RESUME && expected->stopped)
                test_fleet_violation(fleet, "%s started %s, which the operator had stopped.", host, vm);
        if (notice == TEST_NOTICE_WILL_RESUME && !test_disk_is_current(domain))
                test_fleet_violation(fleet, "%s resumed %s on a stale disk.", host, vm);
        if (notice == TEST_NOTICE_WILL_PAUSE && !expected->was_paused)
                test_fleet_violation(fleet, "%s paused %s, which the operator hadn't.", host, vm);
        if (notice == TEST_NOTICE_WILL_DEFINE && expected->deleted)
                test_fleet_violation(fleet, "%s defined %s, which was deleted.", host, vm);
        if (notice == TEST_NOTICE_WILL_DESTROY && domain->booted && domain->epoch == domain->vm->epoch &&
            !expected->memory_lost && !expected->exempt && !vm_memory_is_elsewhere(domain))
                test_fleet_violation(fleet, "%s destroyed the last copy of %s.", host, vm);
}

void invariants_check_booking(const TestHost *host) {
        const Agent *agent = host->agent;

        if (!resources_fit(resources_add(agent->used, agent->booked), agent->room))
                test_fleet_violation(host->fleet, "%s is booked beyond its room.", host->name);
}

void invariants_check_abort(const TestHost *source, const TestVm *vm, const Move *move) {
        if (move->refusal == REFUSAL_TOO_BUSY && move->started_usec > 0 && !vm->never_converges)
                test_fleet_violation(source->fleet,
                                     "%s gave up a migration of %s that converged.",
                                     source->name,
                                     vm->name);
}

/* --- Once the faults have stopped --- */

static bool host_is_settled(const TestHost *host, Error *why) {
        if (!host->agent || !host->connected)
                return error_set(why, false, "%s is down.", host->name);

        LIST_FOREACH(const Move, move, host->agent->moves)
                if (move->state != MOVE_DONE)
                        return error_set(why,
                                         false,
                                         "%s has the move of %s %s.",
                                         host->name,
                                         move->vm_id,
                                         name_of(&move_state_names, (int) move->state));
        if (host->agent->booked.vcpus > 0 || host->agent->booked.memory_bytes > 0)
                return error_set(why, false, "%s has leaked a booking.", host->name);

        LIST_FOREACH(const TestVm, vm, host->fleet->vms) {
                const Vm *known = agent_vm(host->agent, vm->name);

                if (test_domain_is_active(test_domain(host, vm)) != (known != NULL) ||
                    (known && known->move))
                        return error_set(why, false, "%s is wrong about %s.", host->name, vm->name);
        }
        return true;
}

static bool domain_is_as_expected(const TestDomain *domain, const VmExpectation *expected, Error *why) {
        const TestDefinition *definition = &domain->definition;
        const char *name = domain->vm->name;

        if (domain->state != (expected->paused ? COPY_PAUSED : COPY_RUNNING) &&
            (test_domain_is_active(domain) || !expected->memory_lost))
                return error_set(
                        why, false, "%s is %s.", name, name_of(&copy_state_names, (int) domain->state));
        if (test_domain_is_copy(domain) || (expected->persistent && !definition->exists))
                return error_set(why, false, "%s isn't whole.", name);
        if (definition->exists &&
            ((definition->autostart != expected->autostart && !expected->autostart_excused) ||
             (definition->version != expected->version && !expected->edit_excused)))
                return error_set(why, false, "%s has lost an edit, or its autostart.", name);
        return true;
}

static bool
vm_is_settled(const TestFleet *fleet, const TestVm *vm, const VmExpectation *expected, Error *why) {
        const TestDomain *home = NULL;
        size_t running = 0;

        LIST_FOREACH(const TestHost, host, fleet->hosts) {
                const TestDomain *domain = test_domain(host, vm);

                if (domain->state == COPY_ARRIVING || domain->state == COPY_LEAVING)
                        return error_set(why, false, "%s is being migrated.", vm->name);
                if (vm->may_run_twice && domain->executing && running++ > 0)
                        return error_set(why, false, "%s runs twice.", vm->name);
                if (expected->exempt || (!test_domain_is_active(domain) && !domain->definition.exists))
                        continue;
                if (home)
                        return error_set(why, false, "%s is on two hosts.", vm->name);
                home = domain;
        }

        if (home)
                return domain_is_as_expected(home, expected, why);
        if (!expected->exempt && !may_be_gone(expected))
                return error_set(why, false, "%s is nowhere.", vm->name);
        return true;
}

bool invariants_settled(const TestFleet *fleet, const VmExpectation *expectations, Error *why) {
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                if (!host_is_settled(host, why))
                        return false;
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (!vm_is_settled(fleet, vm, &expectations[vm->index], why))
                        return false;
        return true;
}
