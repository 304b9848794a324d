/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tests/unit/scenario.h"

#include "base/alloc.h"
#include "policy/move/message.h"
#include "policy/power/power.h"

#define LINK_BYTES_PER_SEC GIB
#define LATENCY_USEC USEC_PER_MSEC
#define READINGS_USEC SECONDS(30)
#define EDITED "Its definition has changed."

typedef struct TestEvent TestEvent;
struct TestEvent {
        void (*function)(TestFleet *fleet, const TestEvent *event);
        TestHost *host;
        const TestHost *sender;
        void *record;
        uint64_t token;
        usec_t time_usec;
        uint64_t serial;
};

static void cue_free(void *event) {
        record_unref(((TestEvent *) event)->record);
        free(event);
}

static int compare_cues(const void *left, const void *right, _unused_ void *data) {
        const TestEvent *a = left, *b = right;

        if (a->time_usec != b->time_usec)
                return a->time_usec < b->time_usec ? -1 : 1;
        return (a->serial > b->serial) - (a->serial < b->serial);
}

static void later(TestFleet *fleet, usec_t delay_usec, TestEvent event) {
        TestEvent *copy = new0(TestEvent, 1);

        *copy = event;
        copy->record = record_ref(event.record);
        copy->time_usec = fleet->now_usec + delay_usec;
        copy->serial = ++fleet->serial;
        g_sequence_insert_sorted(fleet->agenda, copy, compare_cues, NULL);
}

TestHost *scenario_host(const TestFleet *fleet, const char *name) {
        return fleet->hosts->pdata[name[0] - 'a'];
}

Agent *scenario_agent(const TestFleet *fleet, const char *host) {
        return scenario_host(fleet, host)->agent;
}

static TestVm *find_actor(const TestFleet *fleet, const char *name) {
        LIST_FOREACH(TestVm, vm, fleet->vms)
                if (streq(vm->name, name))
                        return vm;
        return NULL;
}

TestVm *scenario_vm(const TestFleet *fleet, const char *name) {
        TestVm *vm = find_actor(fleet, name);

        if (!vm)
                abort();
        return vm;
}

const char *scenario_where(const TestFleet *fleet, const char *name) {
        return scenario_vm(fleet, name)->host ? scenario_vm(fleet, name)->host->name : "";
}

size_t scenario_count(const TestFleet *fleet, const char *host) {
        size_t count = 0;

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                count += vm->active && vm->host == scenario_host(fleet, host);
        return count;
}

size_t scenario_busy_hosts(const TestFleet *fleet) {
        size_t count = 0;

        LIST_FOREACH(const TestHost, host, fleet->hosts)
                count += scenario_count(fleet, host->name) > 0;
        return count;
}

static void tell(TestFleet *fleet, const TestHost *host, Event event) {
        if (!host->off)
                (void) scenario_step(fleet, host->name, &event, NULL);
}

/* --- libvirt --- */

static void report_dormant(TestFleet *fleet, const TestHost *host) {
        _cleanup_record_ DormantVmList *dormant_list = record_new(&dormant_list_schema);

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (vm->host == host && !vm->active) {
                        DormantVm *dormant = record_new(&dormant_schema);

                        *dormant = (DormantVm){
                                xstrdup(vm->name), xstrdup(vm->name), vm->size, vm->autostart, vm->saved
                        };
                        list_append(&dormant_list->vms, dormant);
                }
        tell(fleet, host, (Event){ EVENT_DORMANT, .record = dormant_list });
}

void scenario_report(TestFleet *fleet, const TestVm *vm) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);

        *info = (VmInfo){ .id = xstrdup(vm->name),
                          .name = xstrdup(vm->name),
                          .size = vm->size,
                          .persistent = true,
                          .paused = vm->paused,
                          .age_known = true,
                          .born_usec = vm->born_usec,
                          .born_recorded = true,
                          .move_id = vm->stamp,
                          .needs = list_copy(vm->needs) };
        if (vm->active)
                tell(fleet, vm->host, (Event){ EVENT_VM_SEEN, .record = info });
        report_dormant(fleet, vm->host);
}

static void check_room(const TestFleet *fleet, const TestHost *host) {
        Resources used = { 0 };

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (vm->host == host && vm->active && !vm->paused)
                        used = resources_add(used, vm->size);
        assert_true(resources_fit(used, host->settings->room));
}

static Observation observe(const TestFleet *fleet, const TestHost *host, const TestVm *vm) {
        if (vm->target && (host == vm->host || host == vm->target))
                return (Observation){ host == vm->host ? COPY_LEAVING : COPY_ARRIVING,
                                      vm->stamp,
                                      .defined = host == vm->host,
                                      .bytes = vm->stalls ? 1 : fleet->now_usec - vm->moved_usec,
                                      .remaining_bytes = 1 };
        if (host == vm->host && vm->active)
                return (Observation){ vm->paused ? COPY_PAUSED : COPY_RUNNING, vm->stamp, .defined = true };
        return (Observation){ COPY_ABSENT,
                              .defined = host == vm->host,
                              .marked = host == vm->host && vm->stamp != 0,
                              .migrated = vm->host && host != vm->host };
}

static void answer(TestFleet *fleet, const TestHost *host, const Task *task, const char *error) {
        _cleanup_record_ TaskResult *result = record_new(&task_result_schema);
        static const TestVm nobody = { 0 };
        const TestVm *vm = find_actor(fleet, task->vm_id) ?: &nobody;

        *result = (TaskResult){ task->kind,
                                task->move_id,
                                xstrdup(task->vm_id),
                                xstrdup(error),
                                observe(fleet,
                                        task->kind == TASK_OBSERVE_PEER ? scenario_host(fleet, task->peer)
                                                                        : host,
                                        vm),
                                .dirty_known = true,
                                .outdated = streq(error, EDITED) };
        result->acted = task->kind == TASK_SAVE && vm->saved;
        if (task->kind == TASK_INSPECT && !error) {
                result->manifest = record_new(&manifest_schema);
                *result->manifest = (VmManifest){ xstrdup(vm->name),    xstrdup(vm->name),
                                                  .size = vm->size,     .persistent = true,
                                                  .paused = vm->paused, .needs = list_copy(vm->needs) };
        }
        if (task->kind == TASK_PROBE && host->older_qemu) {
                needs_add(&result->needs, NEED_QEMU, NULL, "8.0.0");
                ((Need *) result->needs->pdata[0])->found = xstrdup("7.2.0");
        }
        tell(fleet, host, (Event){ EVENT_TASK_DONE, .record = result });
}

static void end_transfer(TestFleet *fleet, const TestEvent *event) {
        const Task *task = event->record;
        TestVm *vm = scenario_vm(fleet, task->vm_id);

        if (!vm->target || vm->stamp != task->move_id) {
                answer(fleet, event->host, task, "The migration was cancelled.");
                return;
        }

        vm->host = TAKE_PTR(vm->target);
        vm->paused = true;
        vm->moves++;
        fleet->moves++;
        scenario_report(fleet, vm);
        tell(fleet, event->host, (Event){ EVENT_VM_MIGRATED_OUT, vm->name });
        tell(fleet, event->host, (Event){ EVENT_VM_GONE, vm->name, .ending = ENDING_MIGRATED });
        answer(fleet, event->host, task, NULL);
}

static void deactivate(TestFleet *fleet, TestVm *vm, bool saved) {
        vm->active = false;
        vm->saved = saved;
        vm->target = NULL;
        tell(fleet,
             vm->host,
             (Event){ EVENT_VM_GONE, vm->name, .ending = saved ? ENDING_SAVED : ENDING_EXITED });
}

static void activate(TestFleet *fleet, TestVm *vm, bool paused) {
        vm->active = true;
        vm->paused = paused;
        vm->saved = false;
        check_room(fleet, vm->host);
        scenario_report(fleet, vm);
}

static void work(TestFleet *fleet, TestVm *vm, const Task *task) {
        if (task->kind == TASK_CANCEL)
                vm->target = NULL;
        else if (task->kind == TASK_RESUME && vm->stamp == task->move_id)
                activate(fleet, vm, false);
        else if (task->kind == TASK_ADOPT) {
                vm->stamp = 0;
                vm->adoptions++;
                scenario_report(fleet, vm);
        } else if (vm->active && (task->kind == TASK_SAVE || (task->kind == TASK_STOP && vm->paused))) {
                vm->suspensions += task->kind == TASK_SAVE;
                scenario_shut_off(fleet, vm->name, task->kind == TASK_SAVE);
        } else if (!vm->active &&
                   (task->kind == TASK_START_PAUSED || (task->kind == TASK_START && vm->saved)))
                activate(fleet, vm, task->kind == TASK_START_PAUSED);
}

static void run_task(TestFleet *fleet, const TestEvent *event) {
        const Task *task = event->record;
        TestVm *vm = find_actor(fleet, task->vm_id);

        if (!vm) { /* that a peer has made up */
                answer(fleet, event->host, task, NULL);
                return;
        }

        bool here = vm->host == event->host;
        if (task->kind == TASK_DISCARD && task->incoming)
                vm->disks_kept = task->keep_disks;
        event->host->tasks |= 1U << task->kind;
        if ((task->kind == TASK_INSPECT || task->kind == TASK_TRANSFER) && !(here && vm->active))
                answer(fleet, event->host, task, "It isn't running.");
        else if (task->kind == TASK_TRANSFER && vm->edits > 0) {
                vm->edits--;
                answer(fleet, event->host, task, EDITED);
        } else if (task->kind == TASK_TRANSFER) {
                vm->target = scenario_host(fleet, task->peer);
                vm->stamp = task->move_id;
                vm->moved_usec = fleet->now_usec;
                if (fleet->on_transfer)
                        fleet->on_transfer(fleet, vm);
                later(fleet,
                      usec_from_seconds(1 +
                                        vm->slowness * (double) vm->size.memory_bytes / LINK_BYTES_PER_SEC),
                      (TestEvent){ end_transfer, event->host, .record = event->record });
        } else {
                if (here)
                        work(fleet, vm, task);
                answer(fleet, event->host, task, NULL);
        }
}

static void take_readings(TestFleet *fleet, _unused_ const TestEvent *event) {
        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (vm->active)
                        tell(fleet, vm->host, (Event){ EVENT_VM_USAGE, vm->name, .usage.cpus = vm->cpus });
        later(fleet, READINGS_USEC, (TestEvent){ take_readings });
}

/* --- Around the agents --- */

static void deliver(TestFleet *fleet, const TestEvent *event) {
        event->host->offers +=
                record_schema(event->record) == &order_schema && ((const Order *) event->record)->offer;
        tell(fleet,
             event->host,
             (Event){ EVENT_MESSAGE, .peer = event->sender->name, .record = event->record });
}

static void confirm_write(TestFleet *fleet, const TestEvent *event) {
        tell(fleet, event->host, (Event){ EVENT_STORED, .id = event->token });
}

static void ring(TestFleet *fleet, const TestEvent *event) {
        if (event->host->wake_usec == event->time_usec) {
                event->host->wake_usec = USEC_INFINITY;
                tell(fleet, event->host, (Event){ EVENT_TICK });
        }
}

static void switch_off(TestFleet *fleet, const TestEvent *event) {
        event->host->sleep_attempts++;
        if (event->host->fails_to_sleep) {
                tell(fleet, event->host, (Event){ EVENT_SLEEP_ENDED, "Access denied." });
                return;
        }
        event->host->off = true;
        LIST_FOREACH(const TestHost, peer, fleet->hosts)
                tell(fleet, peer, (Event){ EVENT_PEER_DOWN, .peer = event->host->name });
}

static void boot(TestFleet *fleet, const TestEvent *event) {
        if (event->host->off && !event->host->fails_to_wake)
                scenario_restart_agent(fleet, event->host->name);
}

static void carry_out(TestFleet *fleet, TestHost *host, const Action *action) {
        if (action->kind == ACTION_SLEEP)
                later(fleet, LATENCY_USEC, (TestEvent){ switch_off, host });
        if (action->kind == ACTION_WAKE) {
                TestHost *sleeper = scenario_host(fleet, ((const Sleeper *) action->record)->name);

                sleeper->wake_calls++;
                later(fleet, sleeper->settings->power.boot_usec, (TestEvent){ boot, sleeper });
        }
        if (action->kind == ACTION_RUN_SCRIPT)
                list_append(&host->script_runs, record_ref(action->record));
        if (action->kind == ACTION_TASK)
                later(fleet, LATENCY_USEC, (TestEvent){ run_task, host, .record = action->record });
        LIST_FOREACH(TestHost, peer, fleet->hosts)
                if (action->kind == ACTION_SEND && !host->mute && peer != host &&
                    (!action->name || streq(action->name, peer->name)))
                        later(fleet, LATENCY_USEC, (TestEvent){ deliver, peer, host, action->record });
        if (action->kind != ACTION_STORE)
                return;

        if (action->record && !action->archive)
                g_hash_table_insert(
                        host->rows[action->table], xstrdup(action->name), record_ref(action->record));
        else
                g_hash_table_remove(host->rows[action->table], action->name);
        if (action->token != 0)
                later(fleet, LATENCY_USEC, (TestEvent){ confirm_write, host, .token = action->token });
}

int scenario_step(TestFleet *fleet, const char *name, const Event *event, Answer *reply) {
        _cleanup_(actions_done) Actions actions = { 0 };
        TestHost *host = scenario_host(fleet, name);

        int r = agent_step(host->agent, fleet->now_usec, event, &actions, reply);
        for (size_t i = 0; i < actions_count(&actions); i++)
                carry_out(fleet, host, actions_get(&actions, i));
        if (actions.wake_usec < host->wake_usec) {
                host->wake_usec = MAX(actions.wake_usec, fleet->now_usec);
                later(fleet, host->wake_usec - fleet->now_usec, (TestEvent){ ring, host });
        }
        return r;
}

static void introduce(TestFleet *fleet, const TestHost *to, const TestHost *newcomer) {
        tell(fleet, to, (Event){ EVENT_PEER_UP, .peer = newcomer->name });
        tell(fleet,
             to,
             (Event){ EVENT_PEER_LINK, .peer = newcomer->name, .link = { true, LINK_BYTES_PER_SEC } });
}

void scenario_restart_agent(TestFleet *fleet, const char *name) {
        TestHost *host = scenario_host(fleet, name);

        agent_free(host->agent);
        host->agent = agent_new(name, host->settings, ++fleet->serial);
        host->off = false;
        host->wake_usec = USEC_INFINITY;
        for (Table table = 0; table < TABLE_COUNT; table++) {
                GList *keys = g_list_sort(g_hash_table_get_keys(host->rows[table]), (GCompareFunc) strcmp);
                _cleanup_(actions_done) Actions actions = { 0 };

                for (const GList *key = keys; key; key = key->next)
                        (void) agent_step(
                                host->agent,
                                fleet->now_usec,
                                &(Event){ EVENT_RESTORE,
                                          key->data,
                                          .record = g_hash_table_lookup(host->rows[table], key->data),
                                          .table = table },
                                &actions,
                                NULL);
                g_list_free(keys);
        }

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (vm->host == host)
                        scenario_report(fleet, vm);
        tell(fleet, host, (Event){ EVENT_HOST_UP, .host = host->info });
        LIST_FOREACH(const TestHost, peer, fleet->hosts)
                if (peer != host && peer->agent && !peer->off) {
                        introduce(fleet, host, peer);
                        introduce(fleet, peer, host);
                }
}

/* --- The story's verbs --- */

static void apply(Settings *settings, const char *text) {
        g_auto(GStrv) lines = g_strsplit(text, ";", -1);
        Error error;

        for (char **line = lines; *line; line++) {
                g_auto(GStrv) parts = g_strsplit_set(g_strstrip(*line), ".=", 3);

                if (settings_set(settings, parts[0], parts[1], parts[2], &error) < 0)
                        fail_msg("%s", error.message);
        }
}

void scenario_configure(TestFleet *fleet, const char *name, const char *text) {
        LIST_FOREACH(TestHost, host, fleet->hosts) {
                if (name && !streq(name, host->name))
                        continue;

                _cleanup_record_ Settings *settings = record_copy(host->settings);
                apply(settings, text);
                record_assign(&host->settings, settings);
                tell(fleet, host, (Event){ EVENT_SETTINGS, .record = settings });
        }
}

static void host_free(void *pointer) {
        TestHost *host = pointer;

        agent_free(host->agent);
        record_unref(host->settings);
        list_clear(&host->script_runs);
        for (Table table = 0; table < TABLE_COUNT; table++)
                g_hash_table_unref(host->rows[table]);
        free(host);
}

static void actor_free(void *pointer) {
        TestVm *vm = pointer;

        list_clear(&vm->needs);
        free(vm->name);
        free(vm);
}

TestFleet *scenario_new(size_t n_hosts, const char *text) {
        TestFleet *fleet = new0(TestFleet, 1);

        *fleet = (TestFleet){ SCENARIO_START_USEC,
                              0,
                              g_sequence_new(NULL),
                              g_ptr_array_new_with_free_func(host_free),
                              g_ptr_array_new_with_free_func(actor_free) };
        for (size_t i = 0; i < n_hosts; i++) {
                TestHost *host = new0(TestHost, 1);

                *host = (TestHost){ { (char) ('a' + i) }, settings_new(), { .cpus = 16 } };
                apply(host->settings, "Agent.Mode=act; Host.VCPUs=16; Host.Memory=64G");
                apply(host->settings, text);
                for (Table table = 0; table < TABLE_COUNT; table++)
                        host->rows[table] =
                                g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
                g_ptr_array_add(fleet->hosts, host);
        }
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                scenario_restart_agent(fleet, host->name);
        later(fleet, READINGS_USEC, (TestEvent){ take_readings });
        return fleet;
}

static void free_cue_at(void *event, _unused_ void *data) {
        cue_free(event);
}

void scenario_free(TestFleet *fleet) {
        g_sequence_foreach(fleet->agenda, free_cue_at, NULL);
        g_sequence_free(fleet->agenda);
        g_ptr_array_unref(fleet->hosts);
        g_ptr_array_unref(fleet->vms);
        free(fleet);
}

TestVm *scenario_start_aged(TestFleet *fleet,
                            const char *host,
                            const char *name,
                            uint64_t vcpus,
                            uint64_t gib,
                            usec_t age_usec) {
        TestVm *vm = new0(TestVm, 1);

        *vm = (TestVm){ xstrdup(name),
                        { vcpus, gib * GIB },
                        fleet->now_usec - age_usec,
                        .slowness = 1,
                        .host = scenario_host(fleet, host) };
        g_ptr_array_add(fleet->vms, vm);
        activate(fleet, vm, false);
        return vm;
}

TestVm *scenario_start(TestFleet *fleet, const char *host, const char *name, uint64_t vcpus, uint64_t gib) {
        return scenario_start_aged(fleet, host, name, vcpus, gib, 30 * USEC_PER_DAY);
}

void scenario_shut_off(TestFleet *fleet, const char *name, bool saved) {
        TestVm *vm = scenario_vm(fleet, name);

        deactivate(fleet, vm, saved);
        report_dormant(fleet, vm->host);
}

void scenario_set_autostart(TestFleet *fleet, const char *name) {
        scenario_vm(fleet, name)->autostart = true;
}

void scenario_end(TestFleet *fleet, const char *name) {
        TestVm *vm = scenario_vm(fleet, name);

        deactivate(fleet, vm, false);
        report_dormant(fleet, TAKE_PTR(vm->host));
}

uint64_t scenario_ask(TestFleet *fleet,
                      const char *host,
                      Request request,
                      const char *vm,
                      const char *peer,
                      RequestOptions options) {
        Answer reply = { 0 };

        if (scenario_step(fleet,
                          host,
                          &(Event){ EVENT_REQUEST, vm, peer, .options = &options, .request = request },
                          &reply) < 0)
                fail_msg("%s", reply.error.message);
        return reply.job_id != 0 ? reply.job_id : reply.move_id;
}

void scenario_refused(TestFleet *fleet, const char *vm, const char *peer, const char *words) {
        const char *host = scenario_where(fleet, vm);
        Answer reply = { 0 };

        if (scenario_step(
                    fleet, host, &(Event){ EVENT_REQUEST, vm, peer, .request = REQUEST_MOVE }, &reply) >=
            0) {
                scenario_run(fleet, SECONDS(5));
                const Move *move = agent_move(scenario_agent(fleet, host), reply.move_id);

                assert_int_equal(move->outcome, OUTCOME_REFUSED);
                error_format(&reply.error, "%s", move->detail);
        }
        assert_contains(reply.error.message, words);
}

void scenario_set_cost(
        TestFleet *fleet, const char *vm, const char *name, usec_t cost_usec, usec_t for_usec) {
        scenario_ask(fleet,
                     scenario_where(fleet, vm),
                     REQUEST_COST,
                     vm,
                     NULL,
                     (RequestOptions){ for_usec, .cost_name = name, .cost_usec = cost_usec });
}

void scenario_run(TestFleet *fleet, usec_t span_usec) {
        usec_t end_usec = fleet->now_usec + span_usec;

        for (;;) {
                GSequenceIter *first = g_sequence_get_begin_iter(fleet->agenda);
                TestEvent *event = g_sequence_get(first);

                if (event->time_usec > end_usec)
                        break;
                g_sequence_remove(first);
                fleet->now_usec = event->time_usec;
                event->function(fleet, event);
                cue_free(event);
        }
        fleet->now_usec = end_usec;
}
