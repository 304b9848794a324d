/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* The table of virsh commands: what each does to a domain, and what larsd is held to afterwards. */

#include "tests/faults/operator.h"

#include "tests/fleet/hook.h"
#include "tests/fleet/transfer.h"

typedef struct VirshCommand {
        const char *name;
        void (*run)(TestDomain *domain, VmExpectation *expected);
        bool waits; /* for libvirt's job on the domain, such as a migration */
} VirshCommand;

/* Whether a move has made the domain, and it hasn't become the VM yet. */
static bool is_unfinished_copy(const TestDomain *domain) {
        return domain->state == COPY_ARRIVING || (test_domain_is_copy(domain) && !domain->executing) ||
               (domain->definition.exists && domain->definition.arrival != 0 && !domain->executing);
}

static bool is_known_elsewhere(const TestDomain *domain) {
        TEST_DOMAIN_FOREACH(other, domain)
                if (other != domain && (other->definition.exists ||
                                        (test_domain_is_active(other) && !is_unfinished_copy(other))))
                        return true;
        return false;
}

/* Returns whether a command on the domain says what the operator wants of the VM. One on an unfinished copy,
 * or on a definition that a migration has left behind, doesn't, and exempts the VM. */
static bool note_command(const TestDomain *domain, VmExpectation *expected) {
        bool is_the_vm = !is_unfinished_copy(domain) &&
                         (test_domain_is_active(domain) || !is_known_elsewhere(domain));

        expected->exempt |= !is_the_vm;
        return is_the_vm;
}

/* Whether the source has given the VM up, so that the operator sees only this copy, finished or not. */
static bool is_only_copy(const TestDomain *domain) {
        TEST_DOMAIN_FOREACH(other, domain)
                if (other != domain && other->source_mark.move_id == domain->stamp &&
                    other->source_mark.retired)
                        return domain->state == COPY_PAUSED && !is_known_elsewhere(domain);
        return false;
}

static void stop(TestDomain *domain, VmExpectation *expected, StopCause cause) {
        if (!test_domain_is_active(domain))
                return;

        /* larsd can't tell this shutdown from the one that its own restart of the VM has asked for. */
        bool ambiguous =
                cause == STOP_SHUTDOWN && expected->mechanism == MECHANISM_RESTART && domain->original;
        if ((note_command(domain, expected) || is_only_copy(domain)) && cause != STOP_CRASHED && !ambiguous)
                expected->stopped = true;
        expectation_kill(expected, domain, cause);
        expected->deleted = expected->stopped && !expected->persistent && !expected->exempt &&
                            !domain->definition.exists && cause == STOP_DESTROYED;
}

static void destroy(TestDomain *domain, VmExpectation *expected) {
        stop(domain, expected, STOP_DESTROYED);
}

static void shut_down(TestDomain *domain, VmExpectation *expected) {
        if (domain->executing)
                stop(domain, expected, STOP_SHUTDOWN);
}

static void undefine(TestDomain *domain, VmExpectation *expected) {
        if (!domain->definition.exists || domain->saved)
                return;

        bool left_over = domain->ending == ENDING_MIGRATED && vm_memory_is_elsewhere(domain);
        if (note_command(domain, expected) && !test_domain_is_active(domain) && !left_over)
                expected->stopped = expected->deleted = true;
        expected->exempt |= domain->source_mark.move_id != 0 || domain->stamp != 0;
        expected->persistent = expected->autostart = false;
        domain->definition.has_snapshot = false;
        test_domain_undefine(domain);
}

static void destroy_and_undefine(TestDomain *domain, VmExpectation *expected) {
        destroy(domain, expected);
        undefine(domain, expected);
}

static void start(TestDomain *domain, VmExpectation *expected) {
        if (test_domain_is_active(domain) || !domain->definition.exists)
                return;

        /* larsd must cope with a start on a move's source, except after a live migration without the hook.
         */
        bool covered = domain->source_mark.move_id != 0 &&
                       (domain->host->has_hook || expected->mechanism != MECHANISM_LIVE);
        TEST_DOMAIN_FOREACH(other, domain)
                if (other != domain && (other->saved || (test_domain_is_active(other) &&
                                                         !(covered && is_unfinished_copy(other)))))
                        return;
        if ((covered || !is_known_elsewhere(domain)) && test_hook_allows(domain))
                expectation_boot(expected, domain);
}

static void reboot(TestDomain *domain, _unused_ VmExpectation *expected) {
        domain->rebooting = domain->executing && domain->original;
}

static void suspend(TestDomain *domain, VmExpectation *expected) {
        if (!domain->executing)
                return;

        /* A migration may end before larsd has looked, and a restarted agent can't tell that it had resumed
         * its copy. */
        expected->paused = true;
        expected->pause_excused = domain->job || test_domain_is_copy(domain);
        test_domain_pause(domain);
}

static void resume(TestDomain *domain, _unused_ VmExpectation *expected) {
        if (domain->state == COPY_PAUSED && domain->stamp == 0 && !vm_may_be_moving(domain))
                test_domain_run(domain);
}

/* QEMU crashes if it is saved before it has run. */
static void managedsave(TestDomain *domain, VmExpectation *expected) {
        if (!test_domain_is_steady(domain) || !domain->definition.exists)
                return;
        domain->saved = !domain->inactive_disks && !is_unfinished_copy(domain);
        stop(domain, expected, domain->saved ? STOP_SAVED : STOP_CRASHED);
}

static void migrate(TestDomain *domain, VmExpectation *expected) {
        TestFleet *fleet = domain->host->fleet;
        size_t offset = 1 + random_below(&fleet->random, fleet->hosts->len - 1);
        TestHost *target = fleet->hosts->pdata[(domain->host->index + offset) % fleet->hosts->len];

        if (!test_domain_is_steady(domain) || domain->vm->disk_epoch > 0 || domain->inactive_disks ||
            domain->definition.has_snapshot || test_domain(target, domain->vm)->definition.exists ||
            is_unfinished_copy(domain))
                return;
        expected->exempt |= test_domain_is_copy(domain) || is_known_elsewhere(domain);
        expected->autostart_excused |= domain->source_mark.move_id != 0;
        test_transfer_by_hand(domain, target);
}

static void edit(TestDomain *domain, VmExpectation *expected) {
        if (!domain->definition.exists)
                return;
        domain->definition.version = ++expected->version;
        expected->edit_excused = false;
}

static void rename_vm(TestDomain *domain, VmExpectation *expected) {
        if (!domain->definition.exists || test_domain_is_active(domain) || domain->saved)
                return;
        edit(domain, expected);
        domain->definition.renames++;
}

static void snapshot(TestDomain *domain, _unused_ VmExpectation *expected) {
        if (domain->definition.exists && !is_unfinished_copy(domain) && domain->host->has_hook)
                domain->definition.has_snapshot = true;
}

static void delete_snapshot(TestDomain *domain, _unused_ VmExpectation *expected) {
        domain->definition.has_snapshot = false;
}

/* Skips a domain whose autostart larsd has turned off or has yet to turn on. Turning it off there leaves no
 * trace in libvirt, so larsd couldn't know. */
static void toggle_autostart(TestDomain *domain, VmExpectation *expected) {
        if (!domain->definition.exists || domain->definition.arrival != 0 || test_domain_is_copy(domain) ||
            (domain->source_mark.move_id != 0 ? !domain->host->has_hook : is_known_elsewhere(domain)))
                return;
        expected->autostart = domain->definition.autostart = !domain->definition.autostart;
        expected->autostart_excused = false;
}

/* A command that is listed twice is twice as likely. */
static const VirshCommand commands[] = {
        { "migrates", migrate, true },
        { "destroys", destroy },
        { "undefines", undefine, true },
        { "destroys and undefines", destroy_and_undefine },
        { "starts", start },
        { "starts", start },
        { "shuts down", shut_down },
        { "reboots", reboot, true },
        { "suspends", suspend },
        { "resumes", resume, true },
        { "saves", managedsave, true },
        { "snapshots", snapshot, true },
        { "deletes the snapshot of", delete_snapshot, true },
        { "deletes the snapshot of", delete_snapshot, true },
        { "renames", rename_vm, true },
        { "edits", edit },
        { "attaches a device to", edit, true },
        { "changes the autostart of", toggle_autostart, true },
};

static void run_command(const VirshCommand *command, TestDomain *domain, VmExpectation *expected) {
        test_fleet_trace(domain->host->fleet,
                         "OPERATOR %s: %s %s",
                         domain->host->name,
                         command->name,
                         domain->vm->name);
        command->run(domain, expected);
}

void operator_run_queued(TestDomain *domain, VmExpectation *expected) {
        const VirshCommand *command = TAKE_PTR(domain->queued_call);

        if (command)
                run_command(command, domain, expected);
}

bool operator_interfere(TestFleet *fleet, VmExpectation *expectations) {
        const VirshCommand *command = &commands[random_below(&fleet->random, ELEMENTSOF(commands))];
        size_t n_hosts = fleet->hosts->len, n_domains = n_hosts * fleet->vms->len;
        size_t first = random_below(&fleet->random, n_domains);
        bool any = random_chance(&fleet->random, 0.25);

        for (size_t i = first; i < first + n_domains; i++) {
                const TestVm *vm = fleet->vms->pdata[i % n_domains / n_hosts];
                TestDomain *domain = &vm->domains[i % n_hosts];
                bool moving =
                        domain->stamp != 0 || domain->source_mark.move_id != 0 || is_unfinished_copy(domain);

                if (!domain->host->libvirt_up ||
                    !(test_domain_is_active(domain) || domain->definition.exists) || !(moving || any))
                        continue;

                if (command->waits && domain->job)
                        domain->queued_call = command;
                else if (!command->waits || domain->state != COPY_ARRIVING)
                        run_command(command, domain, &expectations[vm->index]);
                return moving;
        }
        return false;
}
