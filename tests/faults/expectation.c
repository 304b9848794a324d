/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Keeps a VM's expectation up to date with what happens to it. */

#include "tests/faults/expectation.h"

void expectation_excuse_edits(VmExpectation *expected) {
        expected->edit_excused = expected->autostart_excused = true;
}

void expectation_update(VmExpectation *expected, const TestDomain *domain, TestNotice notice) {
        switch (notice) {
        case TEST_NOTICE_RUNS:
                expected->was_paused = expected->paused;
                expected->memory_lost = expected->paused = expected->pause_excused = false;
                break;
        case TEST_NOTICE_WILL_PAUSE:
                expected->paused = true;
                break;
        case TEST_NOTICE_WILL_SHUT_DOWN:
                /* The guest may obey so late that the move has been given up. */
                expected->memory_lost |= domain->job || !vm_may_be_moving(domain) || domain->stamp == 0;
                break;
        case TEST_NOTICE_ARRIVED_BY_HAND:
                expected->autostart = false;
                break;
        case TEST_NOTICE_MEMORY_AT_RISK:
                expected->memory_lost = true;
                break;
        case TEST_NOTICE_PAUSE_HIDDEN:
                expected->pause_excused = true;
                break;
        case TEST_NOTICE_EDITS_SET_ASIDE:
                expectation_excuse_edits(expected);
                break;
        default:
                break;
        }
}

void expectation_boot(VmExpectation *expected, TestDomain *domain) {
        expected->stopped = expected->deleted = false;
        test_domain_boot(domain);
}

void expectation_recover(VmExpectation *expected, const VmManifest *manifest) {
        /* It may have been saved for a move, and so count as shut off. */
        expected->memory_lost = true;
        if (!expected->made_anew)
                return;
        expected->persistent &= manifest->persistent;
        expected->autostart_excused = true;
}

void expectation_kill(VmExpectation *expected, TestDomain *domain, StopCause cause) {
        if (!test_domain_is_active(domain))
                return;
        if (domain->state != COPY_ARRIVING && (!domain->booted || domain->epoch == domain->vm->epoch))
                expected->memory_lost = true;
        domain->queued_call = NULL;
        test_domain_end(domain, cause);
}

bool vm_may_be_moving(const TestDomain *domain) {
        LIST_FOREACH(const TestHost, host, domain->host->fleet->hosts) {
                if (!host->agent)
                        return true;
                LIST_FOREACH(const Move, move, host->agent->moves)
                        if (move->state != MOVE_DONE && streq(move->vm_id, domain->vm->name))
                                return true;
        }
        return false;
}

bool vm_memory_is_elsewhere(const TestDomain *domain) {
        const TestVm *vm = domain->vm;

        TEST_DOMAIN_FOREACH(other, domain)
                if (other != domain && test_domain_is_active(other) && other->booted &&
                    other->epoch == vm->epoch)
                        return true;
        return vm->image_move_id != 0 && vm->image_epoch == vm->epoch;
}
