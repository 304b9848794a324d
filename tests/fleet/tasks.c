/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Runs and answers tasks, and does those steps of the handover that surround the transfer. */

#include "tests/fleet/tasks.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "tests/fleet/daemon.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/local-disk.h"
#include "tests/fleet/managed-save.h"
#include "tests/fleet/new-vm.h"
#include "tests/fleet/observe.h"
#include "tests/fleet/recovery.h"
#include "tests/fleet/reports.h"
#include "tests/fleet/rosters.h"
#include "tests/fleet/transfer.h"

#define LIBVIRT_DOWN "Cannot recv data"
#define DISK_FULL "No space left on device"

TestDomain *test_task_domain(TestHost *host, const char *vm_id) {
        TestVm *vm = test_fleet_find_vm(host->fleet, vm_id);

        if (!vm) {
                vm = test_fleet_add_vm(host->fleet, vm_id, (Resources){ 0 });
                vm->invented = true;
        }
        return test_domain(host, vm);
}

/* --- Answers --- */

static void deliver_result(TestFleet *fleet, const TestEvent *event) {
        const TaskResult *result = event->record;

        if (!test_daemon_awaits(event))
                return;
        test_fleet_trace(fleet,
                         "%s: %04" PRIx64 " %s gives %s %s",
                         event->host->name,
                         result->move_id >> 48,
                         name_of(&task_kind_names, (int) result->kind),
                         name_of(&copy_state_names, (int) result->copy.state),
                         strempty(result->error));
        test_daemon_tell(event->host, (Event){ EVENT_TASK_DONE, .record = result });
}

void test_task_answer(TestHost *host, uint64_t agent_run, TaskResult *result) {
        test_schedule(host->fleet,
                      test_fleet_latency(host->fleet),
                      (TestEvent){ deliver_result, host, .agent_run = agent_run, .record = result });
}

void test_task_finish(TestDomain *domain, uint64_t agent_run, const Task *task, TaskResult partial) {
        TestHost *host = domain->host;
        TestFleet *fleet = host->fleet;
        TaskResult *result = record_new(&task_result_schema);

        if (!partial.error && test_fleet_fails(fleet, 0.01)) {
                list_clear(&partial.needs);
                list_clear(&partial.leftovers);
                partial = test_task_result("Timed out during operation");
        }
        *result = (TaskResult){ task->kind,
                                task->move_id,
                                xstrdup(task->vm_id),
                                xstrdup(partial.error),
                                .needs = partial.needs,
                                .leftovers = partial.leftovers,
                                .log_bytes = domain->log->len,
                                .dirty_known = fleet->full_reports,
                                .outdated = partial.outdated,
                                .acted = partial.acted,
                                .remark = xstrdup(partial.remark) };

        if (task->kind == TASK_OBSERVE_PEER) {
                const TestHost *peer = test_fleet_find_host(fleet, task->peer);

                if (!host->cut[peer->index] && !peer->cut[host->index])
                        result->copy = test_observe_remote(test_domain(peer, domain->vm), task);
        } else if (task->move_id != 0 && !test_fleet_fails(fleet, 0.01))
                result->copy = test_observe(domain, task, &result->edited);

        if (task->kind == TASK_INSPECT && !result->error)
                result->manifest = test_manifest_new(domain);
        if (task->kind == TASK_PROBE && host->older_qemu) {
                needs_add(&result->needs, NEED_QEMU, NULL, "8.0.0");
                ((Need *) result->needs->pdata[0])->found = xstrdup("7.2.0");
        }
        test_task_answer(host, agent_run, result);
}

/* --- TASK_LOAD --- */

static bool edits_are_known(const Task *task, const VmManifest *edited) {
        return edited && task->edited ? test_manifests_equal(edited, task->edited) : edited == task->edited;
}

static void finish_load(_unused_ TestFleet *fleet, const TestEvent *event) {
        TestDomain *domain = event->domain;
        const Task *task = event->record;
        TestMark *mark = TEST_DOMAIN_MARK(domain, task->incoming);
        bool alive = domain->state == COPY_ARRIVING && domain->stamp == task->move_id;

        if (alive)
                domain->state = COPY_PAUSED;

        /* libvirt finishes the start by itself, but the rest is the work of the agent's task. */
        if (alive && test_daemon_awaits(event) && mark->move_id == task->move_id) {
                mark->loaded = true;
                if (task->incoming && task->manifest->persistent && !domain->definition.exists &&
                    !mark->was_defined) {
                        domain->definition.exists = mark->was_defined = true;
                        domain->definition.arrival = task->move_id;
                }
        }
        test_roster_update(domain->host);
        test_task_finish(domain, event->agent_run, task, test_task_result(alive ? NULL : "QEMU exited"));
}

/* Writes the mark. Returns why the task fails, or "" if it has nothing to do, or NULL if it goes ahead. */
static const char *prepare_load(TestDomain *domain, const Task *task) {
        _cleanup_record_ VmManifest *edited = NULL;
        Observation seen = test_observe(domain, task, &edited);

        if (seen.state != COPY_ABSENT || seen.superseded || seen.has_run ||
            (!task->incoming && seen.marked && !seen.retired && !edits_are_known(task, edited)))
                return "";
        if (domain->host->disk_full)
                return DISK_FULL;
        *TEST_DOMAIN_MARK(domain, task->incoming) = (TestMark){
                task->move_id, domain->log->len, .retired = seen.retired, .was_defined = seen.was_defined
        };

        if (task->mechanism != MECHANISM_SUSPEND)
                return NULL;
        if (seen.defined && domain->definition.renames != test_manifest_definition(task->manifest).renames)
                return "It is defined under another name.";
        return seen.image ? NULL : "No such file";
}

static void load(TestDomain *domain, uint64_t agent_run, const Task *task) {
        TestFleet *fleet = domain->host->fleet;
        const char *error = prepare_load(domain, task);

        if (error) {
                test_task_finish(domain, agent_run, task, test_task_result(isempty(error) ? NULL : error));
                return;
        }

        TEST_DOMAIN_MARK(domain, task->incoming)->loading = true;
        if (domain->vm->invented)
                domain->vm->size = task->manifest->size;
        test_domain_create(domain, COPY_ARRIVING, task->move_id);
        if (!domain->definition.exists) {
                domain->definition = test_manifest_definition(task->manifest);
                domain->definition.exists = false;
        }
        if (task->mechanism == MECHANISM_SUSPEND) {
                domain->booted = true;
                domain->epoch = domain->vm->image_epoch;
        }
        test_schedule(fleet,
                      test_fleet_delay(fleet, 0, 2 * USEC_PER_SEC),
                      (TestEvent){ finish_load,
                                   domain->host,
                                   .domain = domain,
                                   .agent_run = agent_run,
                                   .record = record_ref(task) });
}

/* --- The tasks that take no time --- */

static TaskResult resume(TestDomain *domain, const Task *task) {
        TestMark *mark = TEST_DOMAIN_MARK(domain, task->incoming);
        bool made_by_move = !domain->original && (task->incoming || task->mechanism != MECHANISM_LIVE);

        if (domain->stamp != task->move_id ||
            !(domain->state == COPY_PAUSED ? made_by_move : domain->state == COPY_FROZEN && !task->incoming))
                return test_task_result(NULL);

        if (made_by_move && mark->move_id == task->move_id && !mark->has_run) {
                if (domain->host->disk_full)
                        return test_task_result(DISK_FULL);
                mark->has_run = true;
        }
        test_domain_notice(domain, TEST_NOTICE_WILL_RESUME);
        test_domain_run(domain);
        return (TaskResult){ .acted = true };
}

static void remove_stamp(TestDomain *domain, const Task *task) {
        if (domain->stamp != task->move_id || (task->incoming && domain->original))
                return;

        if (task->incoming)
                domain->source_mark = (TestMark){ 0 };
        /* A live migration has been counted when it ended. */
        if (task->incoming && task->mechanism != MECHANISM_LIVE) {
                domain->vm->moves++;
                domain->host->fleet->moves++;
        }
        domain->stamp = 0;
        domain->original = false;
}

static TaskResult adopt(TestDomain *domain, const Task *task) {
        TestDefinition *definition = &domain->definition;
        TestMark *mark = TEST_DOMAIN_MARK(domain, task->incoming);

        domain->vm->adoptions++;
        if (domain->state == COPY_LEAVING || domain->state == COPY_ARRIVING)
                return test_task_result("cannot acquire state change lock");
        if (task->active != test_domain_is_active(domain))
                return test_task_result("It has just been stopped or started.");

        if (task->keep_paused && domain->stamp == task->move_id && domain->resumed_by_failure) {
                test_domain_notice(domain, TEST_NOTICE_WILL_PAUSE);
                test_domain_pause(domain);
        }
        test_disk_keep(domain, task);
        if (!definition->exists && task->define) {
                test_domain_notice(domain, TEST_NOTICE_WILL_DEFINE);
                *definition = test_manifest_definition(task->edited && !task->incoming ? task->edited
                                                                                       : task->manifest);
        }
        if (!definition->exists && task->keep_definition)
                test_domain_notice(domain, TEST_NOTICE_EDITS_SET_ASIDE);
        definition->autostart |= definition->exists && task->autostart;
        if (definition->arrival == task->move_id)
                definition->arrival = 0;

        remove_stamp(domain, task);
        if (task->active && domain->vm->image_move_id == task->move_id)
                domain->vm->image_move_id = 0;
        if (mark->move_id == task->move_id)
                *mark = (TestMark){ 0 };
        test_report_soon(domain->host);
        return test_task_result(NULL);
}

static bool was_started_since(const TestDomain *domain, const Task *task) {
        for (uint64_t i = MAX(task->log_bytes, domain->log_rotated); i < domain->log->len; i++)
                if (g_array_index(domain->log, TestLogLine, i).start)
                        return true;
        return false;
}

static void destroy_waiting_copy(TestDomain *domain, const Task *task) {
        TestMark *mark = TEST_DOMAIN_MARK(domain, task->incoming);

        if (domain->stamp != task->move_id || domain->executing ||
            (domain->state == COPY_LEAVING && !task->incoming) || domain->original == task->incoming ||
            (!task->incoming && (task->mechanism != MECHANISM_LIVE || was_started_since(domain, task))))
                return;

        test_domain_notice(domain, TEST_NOTICE_WILL_DESTROY);
        mark->loaded |= mark->move_id == task->move_id && mark->loading;
        test_domain_end(domain, STOP_DESTROYED);
}

/* Whether the domain is inactive, and what is left of it is the move's to remove. */
static bool may_undefine(const TestDomain *domain, const Task *task) {
        _cleanup_record_ VmManifest *edited = NULL;
        Observation seen = test_observe(domain, task, &edited);

        if (seen.state != COPY_ABSENT || seen.superseded)
                return false;
        if (task->incoming)
                return seen.defined && domain->definition.arrival == task->move_id &&
                       seen.stop != STOP_SAVED && seen.stop != STOP_SHUTDOWN;

        /* Without the hook the migration itself undefines the source, which is no edit. */
        bool undefined_by_migration =
                task->mechanism == MECHANISM_LIVE && !task->manifest->guarded && !seen.defined;
        return seen.marked && !seen.retired && (undefined_by_migration || edits_are_known(task, edited));
}

static TaskResult discard(TestDomain *domain, const Task *task) {
        const TestDefinition *definition = &domain->definition;

        if (task->incoming)
                domain->vm->disks_kept = task->keep_disks;
        if (task->keep_disks)
                test_disk_keep(domain, task);
        destroy_waiting_copy(domain, task);
        if (task->incoming && !test_domain_is_active(domain) && !definition->exists)
                test_disk_drop(domain, task);
        if (!may_undefine(domain, task))
                return test_task_result(NULL);
        if (definition->exists && (definition->has_snapshot || domain->saved))
                return test_task_result("cannot undefine a domain that has snapshots or a saved image");

        if (task->incoming ? definition->version != test_manifest_definition(task->manifest).version
                           : task->keep_definition)
                test_domain_notice(domain, TEST_NOTICE_EDITS_SET_ASIDE);
        test_domain_undefine(domain);
        if (task->incoming)
                test_disk_drop(domain, task);
        if (task->incoming)
                domain->target_mark.was_defined &= domain->target_mark.move_id != task->move_id;
        else
                domain->source_mark.retired = true;
        return test_task_result(NULL);
}

static TaskResult edit(TestDomain *domain, const Task *task) {
        TestDefinition *now = &domain->definition, offered = test_manifest_definition(task->manifest),
                       wanted = test_manifest_definition(task->edited);

        if (!now->exists && !test_domain_is_active(domain))
                return test_task_result("The VM is not on this host.");
        if (domain->stamp != 0)
                return test_task_result("The VM is being moved again.");

        offered.exists = task->manifest->persistent;
        wanted.exists = task->edited->persistent;
        bool changes = wanted.exists != offered.exists || wanted.version != offered.version;
        if (changes && (now->exists != wanted.exists || (now->exists && now->version != wanted.version))) {
                if (now->exists != offered.exists || now->version != offered.version ||
                    (!wanted.exists && !test_domain_is_active(domain)))
                        return test_task_result("The VM has been edited on this host too.");
                now->exists = wanted.exists;
                now->version = wanted.version;
                now->autostart &= now->exists;
        }
        if (task->edited->autostart != task->manifest->autostart)
                now->autostart = now->exists && task->edited->autostart;
        test_domain_notice(domain, TEST_NOTICE_EDITS_APPLIED);
        return test_task_result(NULL);
}

static TaskResult perform(TestDomain *domain, const Task *task) {
        switch (task->kind) {
        case TASK_INSPECT:
                return test_task_result(test_domain_is_steady(domain) ||
                                                        (task->trial && domain->definition.exists &&
                                                         !test_domain_is_active(domain))
                                                ? NULL
                                                : "It isn't running.");
        case TASK_PROBE:
                if (test_domain_is_active(domain) || domain->definition.exists)
                        return test_task_result("It has that VM already.");
                return test_disk_probe(domain, task);
        case TASK_CREATE_DISKS:
                return test_disk_prepare(domain, task);
        case TASK_CHECK_LEFTOVERS:
                return test_disk_check_leftovers(domain->host, task);
        case TASK_CANCEL:
                if (domain->stamp == task->move_id && task->mechanism != MECHANISM_RESTART)
                        test_transfer_cancel(domain);
                return test_task_result(NULL);
        case TASK_RESUME:
                return resume(domain, task);
        case TASK_ADOPT:
                return adopt(domain, task);
        case TASK_DISCARD:
                return discard(domain, task);
        case TASK_EDIT:
                return edit(domain, task);
        case TASK_PUT_ASIDE:
                return test_hook_put_aside(domain, task);
        case TASK_AUTOSTART:
                return test_hook_autostart(domain);
        default:
                return test_managed_task(domain, task);
        }
}

static void run_task(TestFleet *fleet, const TestEvent *event) {
        const Task *task = event->record;
        TestHost *host = event->host;

        /* A dead agent's call may still reach libvirt, but never after its successor has started. */
        if (host->agent_run != event->agent_run)
                return;
        if (test_new_vm_task(host, task))
                return;
        if (task->kind == TASK_REACH_PEER) {
                test_recovery_reach(host, task);
                return;
        }

        /* A check of leftovers belongs to no VM, so any of theirs will do. */
        TestDomain *domain =
                test_task_domain(host, task->vm_id ?: ((const Leftover *) task->leftovers->pdata[0])->vm_id);
        host->tasks |= 1U << task->kind;
        if (task->kind == TASK_RECOVER)
                test_recovery_take(domain, task);
        else if (!host->libvirt_up || test_fleet_fails(fleet, 0.01))
                test_task_finish(domain, event->agent_run, task, test_task_result(LIBVIRT_DOWN));
        else if (task->kind == TASK_TRANSFER)
                test_transfer_start(domain, event->agent_run, task);
        else if (task->kind == TASK_LOAD)
                load(domain, event->agent_run, task);
        else
                test_task_finish(domain, event->agent_run, task, perform(domain, task));
}

void test_task_submit(TestHost *host, const Task *task) {
        test_schedule(
                host->fleet,
                test_fleet_latency(host->fleet),
                (TestEvent){ run_task, host, .agent_run = host->agent_run, .record = record_ref(task) });
}
