/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Saves, starts and stops a domain on its own host, at once. */

#include "tests/fleet/managed-save.h"

#include "tests/fleet/hook.h"
#include "tests/fleet/tasks.h"

void test_managed_save(TestDomain *domain, bool keep_paused) {
        domain->saved = true;
        domain->saved_paused = keep_paused && !domain->executing;
        test_domain_end(domain, STOP_SAVED);
}

void test_managed_start(TestDomain *domain, bool paused) {
        uint64_t saved_epoch = domain->epoch;

        test_domain_create(domain, COPY_PAUSED, 0);
        if (domain->saved) {
                domain->saved = false;
                domain->booted = true;
                domain->epoch = saved_epoch;
                paused = paused || domain->saved_paused;
        }
        if (!paused)
                test_domain_run(domain);
}

static TaskResult save(TestDomain *domain, const Task *task) {
        if (!test_domain_is_steady(domain))
                return test_task_result("cannot acquire state change lock");
        if (!domain->definition.exists)
                return test_task_result("cannot do managed save for transient domain");
        if (domain->inactive_disks)
                return test_task_result("Saving it would crash its QEMU.");

        domain->vm->suspensions++;
        test_managed_save(domain, task->keep_paused);
        return (TaskResult){ .acted = true };
}

static TaskResult start(TestDomain *domain, bool paused) {
        if (!domain->definition.exists || (!paused && !domain->saved))
                return test_task_result(NULL);
        if (!test_hook_allows(domain))
                return test_task_result("Hook script execution failed");

        test_managed_start(domain, paused);
        return test_task_result(NULL);
}

static TaskResult resume(TestDomain *domain) {
        if (!test_domain_is_steady(domain))
                return test_task_result("Somebody is saving or migrating the VM.");
        if (!domain->executing)
                test_domain_run(domain);
        return (TaskResult){ .acted = true };
}

static TaskResult stop(TestDomain *domain) {
        if (domain->booted)
                return test_task_result("The VM has run since larsd started it paused.");

        test_domain_end(domain, STOP_DESTROYED);
        return test_task_result(NULL);
}

static TaskResult put_away(TestDomain *domain, const Task *task) {
        if (!test_domain_is_active(domain)) {
                domain->definition.autostart &= task->active;
                return test_task_result(NULL);
        }
        if (!task->active)
                return test_task_result(NULL);
        if (task->mechanism == MECHANISM_SUSPEND && domain->host->fails_to_save)
                return test_task_result("No space left on device");

        domain->definition.exists |= task->define;
        if (task->mechanism == MECHANISM_SUSPEND)
                return save(domain, &(Task){ .keep_paused = true });
        if (!domain->executing)
                return test_task_result("domain is not running");
        if (!domain->vm->deaf)
                test_domain_end(domain, STOP_SHUTDOWN);
        return (TaskResult){ .acted = true };
}

static TaskResult bring_back(TestDomain *domain, const Task *task) {
        bool starts = domain->definition.exists && !test_domain_is_active(domain) &&
                      (domain->saved || task->mechanism == MECHANISM_RESTART);

        domain->definition.autostart |= domain->definition.exists && task->autostart;
        if (starts && domain->vm->fails_to_start)
                return test_task_result("Cannot access storage file");
        if (starts)
                test_managed_start(domain, false);
        if (task->define && test_domain_is_active(domain))
                test_domain_undefine(domain);
        return (TaskResult){ .acted = starts };
}

TaskResult test_managed_task(TestDomain *domain, const Task *task) {
        bool active = test_domain_is_active(domain);

        if (task->kind == TASK_PUT_AWAY)
                return put_away(domain, task);
        if (task->kind == TASK_BRING_BACK)
                return bring_back(domain, task);
        if (task->kind == TASK_SAVE && active)
                return save(domain, task);
        if (task->kind == TASK_STOP && active)
                return stop(domain);
        if (task->kind == TASK_START && task->active)
                return active ? resume(domain) : test_task_result(NULL);
        if ((task->kind == TASK_START || task->kind == TASK_START_PAUSED) && !active)
                return start(domain, task->kind == TASK_START_PAUSED);
        return test_task_result(NULL);
}
