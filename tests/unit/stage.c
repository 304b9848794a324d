/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "tests/unit/stage.h"

#include "base/alloc.h"
#include "policy/move/message.h"
#include "policy/power/power.h"

#define LINK_BYTES_PER_SEC GIB
#define LATENCY_USEC USEC_PER_MSEC
#define READINGS_USEC SECONDS(30)
#define EDITED "Its definition has changed."

typedef struct Cue Cue;
struct Cue {
        void (*function)(Stage *stage, const Cue *cue);
        StageHost *host;
        const StageHost *sender;
        void *record;
        uint64_t token;
        usec_t time_usec;
        uint64_t serial;
};

static void cue_free(void *cue) {
        record_unref(((Cue *) cue)->record);
        free(cue);
}

static int compare_cues(const void *left, const void *right, _unused_ void *data) {
        const Cue *a = left, *b = right;

        if (a->time_usec != b->time_usec)
                return a->time_usec < b->time_usec ? -1 : 1;
        return (a->serial > b->serial) - (a->serial < b->serial);
}

static void later(Stage *stage, usec_t delay_usec, Cue cue) {
        Cue *copy = new0(Cue, 1);

        *copy = cue;
        copy->record = record_ref(cue.record);
        copy->time_usec = stage->now_usec + delay_usec;
        copy->serial = ++stage->serial;
        g_sequence_insert_sorted(stage->agenda, copy, compare_cues, NULL);
}

StageHost *stage_host(const Stage *stage, const char *name) {
        return stage->hosts->pdata[name[0] - 'a'];
}

Agent *stage_agent(const Stage *stage, const char *host) {
        return stage_host(stage, host)->agent;
}

static Actor *find_actor(const Stage *stage, const char *name) {
        LIST_FOREACH(Actor, actor, stage->actors)
                if (streq(actor->name, name))
                        return actor;
        return NULL;
}

Actor *stage_actor(const Stage *stage, const char *name) {
        Actor *actor = find_actor(stage, name);

        if (!actor)
                abort();
        return actor;
}

const char *stage_where(const Stage *stage, const char *name) {
        return stage_actor(stage, name)->host ? stage_actor(stage, name)->host->name : "";
}

size_t stage_count(const Stage *stage, const char *host) {
        size_t count = 0;

        LIST_FOREACH(const Actor, actor, stage->actors)
                count += actor->active && actor->host == stage_host(stage, host);
        return count;
}

size_t stage_busy_hosts(const Stage *stage) {
        size_t count = 0;

        LIST_FOREACH(const StageHost, host, stage->hosts)
                count += stage_count(stage, host->name) > 0;
        return count;
}

static void tell(Stage *stage, const StageHost *host, Event event) {
        if (!host->off)
                (void) stage_step(stage, host->name, &event, NULL);
}

/* --- libvirt --- */

static void report_dormant(Stage *stage, const StageHost *host) {
        _cleanup_record_ DormantVmList *dormant_list = record_new(&dormant_list_schema);

        LIST_FOREACH(const Actor, actor, stage->actors)
                if (actor->host == host && !actor->active) {
                        DormantVm *dormant = record_new(&dormant_schema);

                        *dormant = (DormantVm){ xstrdup(actor->name),
                                                xstrdup(actor->name),
                                                actor->size,
                                                actor->autostart,
                                                actor->saved };
                        list_append(&dormant_list->vms, dormant);
                }
        tell(stage, host, (Event){ EVENT_DORMANT, .record = dormant_list });
}

void stage_report(Stage *stage, const Actor *actor) {
        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);

        *info = (VmInfo){ .id = xstrdup(actor->name),
                          .name = xstrdup(actor->name),
                          .size = actor->size,
                          .persistent = true,
                          .paused = actor->paused,
                          .age_known = true,
                          .born_usec = actor->born_usec,
                          .born_recorded = true,
                          .move_id = actor->stamp,
                          .needs = list_copy(actor->needs) };
        if (actor->active)
                tell(stage, actor->host, (Event){ EVENT_VM_SEEN, .record = info });
        report_dormant(stage, actor->host);
}

static void check_room(const Stage *stage, const StageHost *host) {
        Resources used = { 0 };

        LIST_FOREACH(const Actor, actor, stage->actors)
                if (actor->host == host && actor->active && !actor->paused)
                        used = resources_add(used, actor->size);
        assert_true(resources_fit(used, host->settings->room));
}

static Observation observe(const Stage *stage, const StageHost *host, const Actor *actor) {
        if (actor->target && (host == actor->host || host == actor->target))
                return (Observation){ host == actor->host ? COPY_LEAVING : COPY_ARRIVING,
                                      actor->stamp,
                                      .defined = host == actor->host,
                                      .bytes = actor->stalls ? 1 : stage->now_usec - actor->moved_usec,
                                      .remaining_bytes = 1 };
        if (host == actor->host && actor->active)
                return (Observation){ actor->paused ? COPY_PAUSED : COPY_RUNNING,
                                      actor->stamp,
                                      .defined = true };
        return (Observation){ COPY_ABSENT,
                              .defined = host == actor->host,
                              .marked = host == actor->host && actor->stamp != 0,
                              .migrated = actor->host && host != actor->host };
}

static void answer(Stage *stage, const StageHost *host, const Task *task, const char *error) {
        _cleanup_record_ TaskResult *result = record_new(&task_result_schema);
        static const Actor nobody = { 0 };
        const Actor *actor = find_actor(stage, task->vm_id) ?: &nobody;

        *result =
                (TaskResult){ task->kind,
                              task->move_id,
                              xstrdup(task->vm_id),
                              xstrdup(error),
                              observe(stage,
                                      task->kind == TASK_OBSERVE_PEER ? stage_host(stage, task->peer) : host,
                                      actor),
                              .dirty_known = true,
                              .outdated = streq(error, EDITED) };
        result->acted = task->kind == TASK_SAVE && actor->saved;
        if (task->kind == TASK_INSPECT && !error) {
                result->manifest = record_new(&manifest_schema);
                *result->manifest =
                        (VmManifest){ xstrdup(actor->name),    xstrdup(actor->name),
                                      .size = actor->size,     .persistent = true,
                                      .paused = actor->paused, .needs = list_copy(actor->needs) };
        }
        if (task->kind == TASK_PROBE && host->older_qemu) {
                needs_add(&result->needs, NEED_QEMU, NULL, "8.0.0");
                ((Need *) result->needs->pdata[0])->found = xstrdup("7.2.0");
        }
        tell(stage, host, (Event){ EVENT_TASK_DONE, .record = result });
}

static void end_transfer(Stage *stage, const Cue *cue) {
        const Task *task = cue->record;
        Actor *actor = stage_actor(stage, task->vm_id);

        if (!actor->target || actor->stamp != task->move_id) {
                answer(stage, cue->host, task, "The migration was cancelled.");
                return;
        }

        actor->host = TAKE_PTR(actor->target);
        actor->paused = true;
        actor->moves++;
        stage->moves++;
        stage_report(stage, actor);
        tell(stage, cue->host, (Event){ EVENT_VM_MIGRATED_OUT, actor->name });
        tell(stage, cue->host, (Event){ EVENT_VM_GONE, actor->name, .ending = ENDING_MIGRATED });
        answer(stage, cue->host, task, NULL);
}

static void deactivate(Stage *stage, Actor *actor, bool saved) {
        actor->active = false;
        actor->saved = saved;
        actor->target = NULL;
        tell(stage,
             actor->host,
             (Event){ EVENT_VM_GONE, actor->name, .ending = saved ? ENDING_SAVED : ENDING_EXITED });
}

static void activate(Stage *stage, Actor *actor, bool paused) {
        actor->active = true;
        actor->paused = paused;
        actor->saved = false;
        check_room(stage, actor->host);
        stage_report(stage, actor);
}

static void work(Stage *stage, Actor *actor, const Task *task) {
        if (task->kind == TASK_CANCEL)
                actor->target = NULL;
        else if (task->kind == TASK_RESUME && actor->stamp == task->move_id)
                activate(stage, actor, false);
        else if (task->kind == TASK_ADOPT) {
                actor->stamp = 0;
                actor->adoptions++;
                stage_report(stage, actor);
        } else if (actor->active &&
                   (task->kind == TASK_SAVE || (task->kind == TASK_STOP && actor->paused))) {
                actor->suspensions += task->kind == TASK_SAVE;
                stage_shut_off(stage, actor->name, task->kind == TASK_SAVE);
        } else if (!actor->active &&
                   (task->kind == TASK_START_PAUSED || (task->kind == TASK_START && actor->saved)))
                activate(stage, actor, task->kind == TASK_START_PAUSED);
}

static void run_task(Stage *stage, const Cue *cue) {
        const Task *task = cue->record;
        Actor *actor = find_actor(stage, task->vm_id);

        if (!actor) { /* that a peer has made up */
                answer(stage, cue->host, task, NULL);
                return;
        }

        bool here = actor->host == cue->host;
        if (task->kind == TASK_DISCARD && task->incoming)
                actor->disks_kept = task->keep_disks;
        cue->host->tasks |= 1U << task->kind;
        if ((task->kind == TASK_INSPECT || task->kind == TASK_TRANSFER) && !(here && actor->active))
                answer(stage, cue->host, task, "It isn't running.");
        else if (task->kind == TASK_TRANSFER && actor->edits > 0) {
                actor->edits--;
                answer(stage, cue->host, task, EDITED);
        } else if (task->kind == TASK_TRANSFER) {
                actor->target = stage_host(stage, task->peer);
                actor->stamp = task->move_id;
                actor->moved_usec = stage->now_usec;
                if (stage->on_transfer)
                        stage->on_transfer(stage, actor);
                later(stage,
                      usec_from_seconds(1 + actor->slowness * (double) actor->size.memory_bytes /
                                                    LINK_BYTES_PER_SEC),
                      (Cue){ end_transfer, cue->host, .record = cue->record });
        } else {
                if (here)
                        work(stage, actor, task);
                answer(stage, cue->host, task, NULL);
        }
}

static void take_readings(Stage *stage, _unused_ const Cue *cue) {
        LIST_FOREACH(const Actor, actor, stage->actors)
                if (actor->active)
                        tell(stage,
                             actor->host,
                             (Event){ EVENT_VM_USAGE, actor->name, .usage.cpus = actor->cpus });
        later(stage, READINGS_USEC, (Cue){ take_readings });
}

/* --- Around the agents --- */

static void deliver(Stage *stage, const Cue *cue) {
        cue->host->offers +=
                record_schema(cue->record) == &order_schema && ((const Order *) cue->record)->offer;
        tell(stage, cue->host, (Event){ EVENT_MESSAGE, .peer = cue->sender->name, .record = cue->record });
}

static void confirm_write(Stage *stage, const Cue *cue) {
        tell(stage, cue->host, (Event){ EVENT_STORED, .id = cue->token });
}

static void ring(Stage *stage, const Cue *cue) {
        if (cue->host->wake_usec == cue->time_usec) {
                cue->host->wake_usec = USEC_INFINITY;
                tell(stage, cue->host, (Event){ EVENT_TICK });
        }
}

static void switch_off(Stage *stage, const Cue *cue) {
        cue->host->sleeps++;
        if (cue->host->insomniac) {
                tell(stage, cue->host, (Event){ EVENT_SLEEP_ENDED, "Access denied." });
                return;
        }
        cue->host->off = true;
        LIST_FOREACH(const StageHost, peer, stage->hosts)
                tell(stage, peer, (Event){ EVENT_PEER_DOWN, .peer = cue->host->name });
}

static void boot(Stage *stage, const Cue *cue) {
        if (cue->host->off && !cue->host->deaf)
                stage_restart_agent(stage, cue->host->name);
}

static void carry_out(Stage *stage, StageHost *host, const Action *action) {
        if (action->kind == ACTION_SLEEP)
                later(stage, LATENCY_USEC, (Cue){ switch_off, host });
        if (action->kind == ACTION_WAKE) {
                StageHost *sleeper = stage_host(stage, ((const Sleeper *) action->record)->name);

                sleeper->calls++;
                later(stage, sleeper->settings->power.boot_usec, (Cue){ boot, sleeper });
        }
        if (action->kind == ACTION_RUN_SCRIPT)
                list_append(&host->errands, record_ref(action->record));
        if (action->kind == ACTION_TASK)
                later(stage, LATENCY_USEC, (Cue){ run_task, host, .record = action->record });
        LIST_FOREACH(StageHost, peer, stage->hosts)
                if (action->kind == ACTION_SEND && !host->mute && peer != host &&
                    (!action->name || streq(action->name, peer->name)))
                        later(stage, LATENCY_USEC, (Cue){ deliver, peer, host, action->record });
        if (action->kind != ACTION_STORE)
                return;

        if (action->record && !action->archive)
                g_hash_table_insert(
                        host->rows[action->table], xstrdup(action->name), record_ref(action->record));
        else
                g_hash_table_remove(host->rows[action->table], action->name);
        if (action->token != 0)
                later(stage, LATENCY_USEC, (Cue){ confirm_write, host, .token = action->token });
}

int stage_step(Stage *stage, const char *name, const Event *event, Answer *reply) {
        _cleanup_(actions_done) Actions actions = { 0 };
        StageHost *host = stage_host(stage, name);

        int r = agent_step(host->agent, stage->now_usec, event, &actions, reply);
        for (size_t i = 0; i < actions_count(&actions); i++)
                carry_out(stage, host, actions_get(&actions, i));
        if (actions.wake_usec < host->wake_usec) {
                host->wake_usec = MAX(actions.wake_usec, stage->now_usec);
                later(stage, host->wake_usec - stage->now_usec, (Cue){ ring, host });
        }
        return r;
}

static void introduce(Stage *stage, const StageHost *to, const StageHost *newcomer) {
        tell(stage, to, (Event){ EVENT_PEER_UP, .peer = newcomer->name });
        tell(stage,
             to,
             (Event){ EVENT_PEER_LINK, .peer = newcomer->name, .link = { true, LINK_BYTES_PER_SEC } });
}

void stage_restart_agent(Stage *stage, const char *name) {
        StageHost *host = stage_host(stage, name);

        agent_free(host->agent);
        host->agent = agent_new(name, host->settings, ++stage->serial);
        host->off = false;
        host->wake_usec = USEC_INFINITY;
        for (Table table = 0; table < TABLE_COUNT; table++) {
                GList *keys = g_list_sort(g_hash_table_get_keys(host->rows[table]), (GCompareFunc) strcmp);
                _cleanup_(actions_done) Actions actions = { 0 };

                for (const GList *key = keys; key; key = key->next)
                        (void) agent_step(
                                host->agent,
                                stage->now_usec,
                                &(Event){ EVENT_RESTORE,
                                          key->data,
                                          .record = g_hash_table_lookup(host->rows[table], key->data),
                                          .table = table },
                                &actions,
                                NULL);
                g_list_free(keys);
        }

        LIST_FOREACH(const Actor, actor, stage->actors)
                if (actor->host == host)
                        stage_report(stage, actor);
        tell(stage, host, (Event){ EVENT_HOST_UP, .host = host->info });
        LIST_FOREACH(const StageHost, peer, stage->hosts)
                if (peer != host && peer->agent && !peer->off) {
                        introduce(stage, host, peer);
                        introduce(stage, peer, host);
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

void stage_configure(Stage *stage, const char *name, const char *text) {
        LIST_FOREACH(StageHost, host, stage->hosts) {
                if (name && !streq(name, host->name))
                        continue;

                _cleanup_record_ Settings *settings = record_copy(host->settings);
                apply(settings, text);
                record_assign(&host->settings, settings);
                tell(stage, host, (Event){ EVENT_SETTINGS, .record = settings });
        }
}

static void host_free(void *pointer) {
        StageHost *host = pointer;

        agent_free(host->agent);
        record_unref(host->settings);
        list_clear(&host->errands);
        for (Table table = 0; table < TABLE_COUNT; table++)
                g_hash_table_unref(host->rows[table]);
        free(host);
}

static void actor_free(void *pointer) {
        Actor *actor = pointer;

        list_clear(&actor->needs);
        free(actor->name);
        free(actor);
}

Stage *stage_new(size_t n_hosts, const char *text) {
        Stage *stage = new0(Stage, 1);

        *stage = (Stage){ STAGE_BEGINS_USEC,
                          0,
                          g_sequence_new(NULL),
                          g_ptr_array_new_with_free_func(host_free),
                          g_ptr_array_new_with_free_func(actor_free) };
        for (size_t i = 0; i < n_hosts; i++) {
                StageHost *host = new0(StageHost, 1);

                *host = (StageHost){ { (char) ('a' + i) }, settings_new(), { .cpus = 16 } };
                apply(host->settings, "Agent.Mode=act; Host.VCPUs=16; Host.Memory=64G");
                apply(host->settings, text);
                for (Table table = 0; table < TABLE_COUNT; table++)
                        host->rows[table] =
                                g_hash_table_new_full(g_str_hash, g_str_equal, free, record_unref);
                g_ptr_array_add(stage->hosts, host);
        }
        LIST_FOREACH(const StageHost, host, stage->hosts)
                stage_restart_agent(stage, host->name);
        later(stage, READINGS_USEC, (Cue){ take_readings });
        return stage;
}

static void free_cue_at(void *cue, _unused_ void *data) {
        cue_free(cue);
}

void stage_free(Stage *stage) {
        g_sequence_foreach(stage->agenda, free_cue_at, NULL);
        g_sequence_free(stage->agenda);
        g_ptr_array_unref(stage->hosts);
        g_ptr_array_unref(stage->actors);
        free(stage);
}

Actor *stage_start_aged(
        Stage *stage, const char *host, const char *name, uint64_t vcpus, uint64_t gib, usec_t age_usec) {
        Actor *actor = new0(Actor, 1);

        *actor = (Actor){ xstrdup(name),
                          { vcpus, gib * GIB },
                          stage->now_usec - age_usec,
                          .slowness = 1,
                          .host = stage_host(stage, host) };
        g_ptr_array_add(stage->actors, actor);
        activate(stage, actor, false);
        return actor;
}

Actor *stage_start(Stage *stage, const char *host, const char *name, uint64_t vcpus, uint64_t gib) {
        return stage_start_aged(stage, host, name, vcpus, gib, 30 * USEC_PER_DAY);
}

void stage_shut_off(Stage *stage, const char *name, bool saved) {
        Actor *actor = stage_actor(stage, name);

        deactivate(stage, actor, saved);
        report_dormant(stage, actor->host);
}

void stage_end(Stage *stage, const char *name) {
        Actor *actor = stage_actor(stage, name);

        deactivate(stage, actor, false);
        report_dormant(stage, TAKE_PTR(actor->host));
}

uint64_t stage_ask(Stage *stage,
                   const char *host,
                   Request request,
                   const char *vm,
                   const char *peer,
                   RequestOptions terms) {
        Answer reply = { 0 };

        if (stage_step(stage,
                       host,
                       &(Event){ EVENT_REQUEST, vm, peer, .options = &terms, .request = request },
                       &reply) < 0)
                fail_msg("%s", reply.error.message);
        return reply.job_id != 0 ? reply.job_id : reply.move_id;
}

void stage_refused(Stage *stage, const char *vm, const char *peer, const char *words) {
        const char *host = stage_where(stage, vm);
        Answer reply = { 0 };

        if (stage_step(stage, host, &(Event){ EVENT_REQUEST, vm, peer, .request = REQUEST_MOVE }, &reply) >=
            0) {
                stage_run(stage, SECONDS(5));
                const Move *move = agent_move(stage_agent(stage, host), reply.move_id);

                assert_int_equal(move->outcome, OUTCOME_REFUSED);
                error_format(&reply.error, "%s", move->detail);
        }
        assert_contains(reply.error.message, words);
}

void stage_set_cost(Stage *stage, const char *vm, const char *name, usec_t cost_usec, usec_t for_usec) {
        stage_ask(stage,
                  stage_where(stage, vm),
                  REQUEST_COST,
                  vm,
                  NULL,
                  (RequestOptions){ for_usec, .cost_name = name, .cost_usec = cost_usec });
}

void stage_run(Stage *stage, usec_t span_usec) {
        usec_t end_usec = stage->now_usec + span_usec;

        for (;;) {
                GSequenceIter *first = g_sequence_get_begin_iter(stage->agenda);
                Cue *cue = g_sequence_get(first);

                if (cue->time_usec > end_usec)
                        break;
                g_sequence_remove(first);
                stage->now_usec = cue->time_usec;
                cue->function(stage, cue);
                cue_free(cue);
        }
        stage->now_usec = end_usec;
}
