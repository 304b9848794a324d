/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Steps the simulated agents, carries out their actions, and connects each host to its neighbours. */

#include "sim/fleet/fleet.h"

#include "base/alloc.h"
#include "policy/agent.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/power/power.h"
#include "policy/reasons/consolidate/consolidate.h"
#include "sim/fleet/host-power.h"
#include "sim/fleet/hypervisor.h"
#include "sim/fleet/recorder.h"

DEFINE_NAMES(policy_names,
             [POLICY_NONE] = "none",
             [POLICY_LARS] = "lars",
             [POLICY_BLIND] = "blind",
             [POLICY_ORACLE] = "oracle",
             [POLICY_LEARNED] = "learned");

/* What the agents' clocks show when a run begins. It is the same for every trace, so that shifting a trace
 * in time changes no decision. */
#define CLOCK_BEGIN_USEC (50 * USEC_PER_YEAR)

/* The delays of a message within a data centre, a durable write, and a call to libvirt. All are on the long
 * side. */
#define MESSAGE_USEC (2 * USEC_PER_MSEC)
#define STORE_USEC (10 * USEC_PER_MSEC)
#define TASK_USEC (50 * USEC_PER_MSEC)

/* Most messages only update a table. Other events take about this many times as long. */
#define STEP_WORK 16

static void host_free(void *pointer) {
        SimHost *host = pointer;

        agent_free(host->agent);
        g_ptr_array_unref(host->neighbours);
        free(host);
}

Fleet *fleet_new(const FleetOptions *options) {
        Fleet *fleet = new0(Fleet, 1);

        fleet->options = *options;
        fleet->settings = record_copy(options->settings);
        fleet->settings->mode = options->policy == POLICY_NONE ? MODE_ADVISE : MODE_ACT;
        fleet->settings->power.has_wake_command = true;
        if (options->policy == POLICY_LEARNED)
                fleet->settings->policy = DECISION_POLICY_LEARNED;
        fleet->random.state = options->seed;
        fleet->hosts = g_ptr_array_new_with_free_func(host_free);
        fleet->hosts_by_name = g_hash_table_new(g_str_hash, g_str_equal);
        fleet->guests = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free);
        fleet->waiting = g_ptr_array_new();
        accounting_init(&fleet->accounting, options->events, options->offset_usec);
        fleet->accounting.now_usec = options->begin_usec;
        hypervisor_init(fleet);
        return fleet;
}

void fleet_free(Fleet *fleet) {
        hypervisor_done(fleet);
        event_queue_done(&fleet->queue);
        actions_done(&fleet->actions);
        g_hash_table_unref(fleet->hosts_by_name);
        g_ptr_array_unref(fleet->hosts);
        g_ptr_array_unref(fleet->waiting);
        g_hash_table_unref(fleet->guests);
        record_unref(fleet->settings);
        free(fleet);
}

usec_t fleet_clock(const Fleet *fleet, usec_t time_usec) {
        return usec_add(time_usec, CLOCK_BEGIN_USEC) == USEC_INFINITY
                       ? USEC_INFINITY
                       : time_usec + CLOCK_BEGIN_USEC - fleet->options.begin_usec;
}

static void schedule(Fleet *fleet, usec_t delay_usec, QueuedEvent queued) {
        queued.time_usec = usec_add(fleet_now(fleet), delay_usec);
        event_queue_add(&fleet->queue, queued);
}

/* Queues a wake-up only if it is earlier than the one already queued. A later one is queued when that
 * fires. */
static void queue_wake(Fleet *fleet, SimHost *host) {
        if (host->wake_usec >= host->queued_wake_usec)
                return;

        host->queued_wake_usec = host->wake_usec;
        event_queue_add(&fleet->queue,
                        (QueuedEvent){ .time_usec = host->wake_usec, .kind = QUEUED_WAKE, .host = host });
}

static void publish_state(Fleet *fleet, SimHost *host) {
        host->maintenance = host->agent->status.maintenance;
        if (host->maintenance) {
                accounting_set_closed(&fleet->accounting, host, true);
                return;
        }
        if (fleet->options.ignore_closed || fleet->settings->mode != MODE_ACT)
                return;

        if (host_status(host->agent, NULL).state != HOST_CLOSED) {
                host->held_usec = 0;
                accounting_set_closed(&fleet->accounting, host, false);
        } else if (fleet_now(fleet) >= host->held_usec)
                accounting_set_closed(&fleet->accounting, host, true);
}

void fleet_force_open(Fleet *fleet, SimHost *host) {
        accounting_set_closed(&fleet->accounting, host, false);
        host->held_usec = fleet_now(fleet) + OPENING_NOTICE_USEC;
        schedule(fleet, OPENING_NOTICE_USEC, (QueuedEvent){ .kind = QUEUED_CLOSE, .host = host });
}

static void send_message(Fleet *fleet, SimHost *host, const Action *action) {
        SimHost *receiver = action->name ? fleet_host(fleet, action->name) : NULL;

        if (fleet->options.drop_messages || (action->name && !receiver))
                return;

        schedule(fleet,
                 MESSAGE_USEC,
                 (QueuedEvent){ .kind = QUEUED_MESSAGE,
                                .host = host,
                                .receiver = receiver,
                                .record = record_ref(action->record) });
}

static void count_decision(Score *score, const Decision *decision) {
        score->model_decisions += decision->policy == DECISION_POLICY_LEARNED;
        score->fallback_decisions += decision->model_detail && !decision->model_verdict;
}

/* Nothing here steps an agent, since the list of actions is in use. */
static void carry_out(Fleet *fleet, SimHost *host, const Action *action) {
        if (fleet->options.on_action)
                fleet->options.on_action(fleet->options.userdata, host, action);

        switch (action->kind) {
        case ACTION_SEND:
                send_message(fleet, host, action);
                break;
        case ACTION_STORE:
                if (fleet->options.history && action->archive)
                        recorder_add_row(fleet->options.history, host, action->table, action->record);
                if (action->token != 0)
                        schedule(fleet,
                                 STORE_USEC,
                                 (QueuedEvent){
                                         .kind = QUEUED_STORED, .host = host, .token = action->token });
                break;
        case ACTION_TASK:
                schedule(fleet,
                         TASK_USEC,
                         (QueuedEvent){
                                 .kind = QUEUED_TASK, .host = host, .record = record_ref(action->record) });
                break;
        case ACTION_ANNOUNCE:
                if (action->topic == TOPIC_HOST)
                        publish_state(fleet, host);
                else if (action->topic == TOPIC_DECISION)
                        count_decision(&fleet->accounting.score, action->record);
                break;
        case ACTION_SLEEP:
                host_power_switch_off(fleet, host);
                break;
        case ACTION_WAKE:
                host_power_switch_on(fleet, fleet_host(fleet, ((const Sleeper *) action->record)->name));
                break;
        case ACTION_RECORD_BIRTH:
        case ACTION_RUN_SCRIPT:
        case ACTION_READ_ROSTER:
        case ACTION_FENCE:
                break;
        }
}

void fleet_step(Fleet *fleet, SimHost *host, const Event *event) {
        usec_t clock_usec = fleet_clock(fleet, fleet_now(fleet));
        Actions *actions = &fleet->actions;

        if (host->off)
                return;

        fleet->accounting.score.work += event->kind == EVENT_MESSAGE ? 1 : STEP_WORK;
        (void) agent_step(host->agent, clock_usec, event, actions, NULL);
        for (size_t i = 0; i < actions_count(actions); i++)
                carry_out(fleet, host, actions_get(actions, i));

        host->wake_usec = actions->wake_usec == USEC_INFINITY
                                  ? USEC_INFINITY
                                  : fleet_now(fleet) + usec_sub(actions->wake_usec, clock_usec);
        queue_wake(fleet, host);
        actions_clear(actions);
}

static void deliver(Fleet *fleet, const QueuedEvent *queued) {
        const SimHost *sender = queued->host;
        Event event = { .kind = EVENT_MESSAGE, .peer = sender->agent->name, .record = queued->record };

        /* A message to one host arrives even if the two are no longer neighbours, so that they can settle
         * their moves. */
        if (queued->receiver)
                fleet_step(fleet, queued->receiver, &event);
        else
                LIST_FOREACH(SimHost, neighbour, sender->neighbours)
                        fleet_step(fleet, neighbour, &event);
}

static void handle_wake(Fleet *fleet, SimHost *host) {
        if (host->queued_wake_usec != fleet_now(fleet))
                return;

        host->queued_wake_usec = USEC_INFINITY;
        if (host->wake_usec <= fleet_now(fleet))
                fleet_step(fleet, host, &(Event){ .kind = EVENT_TICK });
        else
                queue_wake(fleet, host);
}

static void handle(Fleet *fleet, const QueuedEvent *queued) {
        switch (queued->kind) {
        case QUEUED_WAKE:
                handle_wake(fleet, queued->host);
                break;
        case QUEUED_MESSAGE:
                deliver(fleet, queued);
                break;
        case QUEUED_STORED:
                fleet_step(fleet, queued->host, &(Event){ .kind = EVENT_STORED, .id = queued->token });
                break;
        case QUEUED_TASK:
                hypervisor_run_task(fleet, queued->host, queued->record);
                break;
        case QUEUED_OFF:
                host_power_went_off(fleet, queued->host);
                break;
        case QUEUED_BOOTED:
                host_power_booted(fleet, queued->host);
                break;
        case QUEUED_CLOSE:
                publish_state(fleet, queued->host);
                break;
        }
}

void fleet_run_until(Fleet *fleet, usec_t time_usec) {
        for (;;) {
                usec_t next_usec = MIN(event_queue_next_usec(&fleet->queue), fleet->next_transfer_usec);
                if (next_usec >= time_usec)
                        break;

                fleet->accounting.now_usec = next_usec;
                if (next_usec == fleet->next_transfer_usec) {
                        hypervisor_finish_transfer(fleet);
                        continue;
                }

                QueuedEvent queued = event_queue_take(&fleet->queue);
                handle(fleet, &queued);
                record_unref(queued.record);
        }
        fleet->accounting.now_usec = time_usec;
}

static usec_t true_end_of(void *userdata, const char *vm_id) {
        const Fleet *fleet = userdata;
        const SimVm *guest = vm_id ? fleet_guest(fleet, vm_id) : NULL;
        const TraceVm *vm = guest ? guest->vm : fleet->arriving;

        return vm ? fleet_clock(fleet, vm->end_usec) : USEC_INFINITY;
}

static void report_host_up(Fleet *fleet, SimHost *host) {
        fleet_step(fleet,
                   host,
                   &(Event){ .kind = EVENT_HOST_UP,
                             .host = { .cpus = (uint64_t) ((double) host->room.vcpus /
                                                           MAX(fleet->options.overcommit, 1)),
                                       .memory_bytes = host->room.memory_bytes } });
}

void fleet_assembled(Fleet *fleet) {
        fleet->assembling = false;
        LIST_FOREACH(SimHost, host, fleet->hosts)
                report_host_up(fleet, host);
}

static void add_host(Fleet *fleet, Resources room) {
        _cleanup_free_ char *name = xasprintf("h%u", fleet->hosts->len);
        _cleanup_record_ Settings *settings = record_copy(fleet->settings);
        SimHost *host = new0(SimHost, 1);

        host->room = settings->room = room;
        host->index = fleet->hosts->len;
        host->queued_wake_usec = USEC_INFINITY;
        host->neighbours = g_ptr_array_new();
        host->agent = agent_new(name, settings, random_u64(&fleet->random));
        g_ptr_array_add(fleet->hosts, host);
        g_hash_table_insert(fleet->hosts_by_name, host->agent->name, host);
        if (fleet->options.history)
                host_history_set_energy(fleet_history_add_host(fleet->options.history, name, room),
                                        settings->power.idle_watts,
                                        settings->power.energy_price);

        if (fleet->options.policy == POLICY_BLIND)
                lifetime_set_predictor(host->agent, &(Predictor){ .one_curve = true });
        else if (fleet->options.policy == POLICY_ORACLE)
                lifetime_set_predictor(host->agent,
                                       &(Predictor){ .end_of = true_end_of, .userdata = fleet });

        if (fleet->options.unread)
                consolidate_set_unread(host->agent);
        consolidate_set_training_hook(host->agent, &fleet->options.training_hook);
        if (!fleet->assembling)
                report_host_up(fleet, host);
}

void fleet_connect(Fleet *fleet, SimHost *from, const SimHost *to) {
        LinkInfo link = { .up = true, .bytes_per_sec = LINK_BYTES_PER_SEC };

        if (to->off)
                return;
        fleet_step(fleet, from, &(Event){ .kind = EVENT_PEER_UP, .peer = to->agent->name });
        fleet_step(fleet, from, &(Event){ .kind = EVENT_PEER_LINK, .peer = to->agent->name, .link = link });
}

static void update_neighbours(Fleet *fleet, SimHost *host, const char *const *names) {
        size_t indices[NEIGHBOURS_MAX];
        size_t count = neighbours_of(names, fleet->hosts->len, host->agent->name, indices);
        g_autoptr(GPtrArray) before = host->neighbours;

        host->neighbours = g_ptr_array_sized_new((unsigned) count);
        for (size_t i = 0; i < count; i++)
                g_ptr_array_add(host->neighbours, fleet->hosts->pdata[indices[i]]);

        LIST_FOREACH(const SimHost, peer, before)
                if (!g_ptr_array_find(host->neighbours, peer, NULL)) {
                        const char *name = peer->agent->name;

                        fleet_step(fleet, host, &(Event){ .kind = EVENT_PEER_DOWN, .peer = name });
                        if (power_sleeper(host->agent, name))
                                fleet_step(
                                        fleet, host, &(Event){ .kind = EVENT_PEER_UNLISTED, .peer = name });
                }
        LIST_FOREACH(const SimHost, peer, host->neighbours)
                if (!g_ptr_array_find(before, peer, NULL))
                        fleet_connect(fleet, host, peer);
}

/* Makes every other host its neighbour. The hosts from `first` on are new. */
static void connect_to_all(Fleet *fleet, SimHost *host, size_t first) {
        LIST_FOREACH(SimHost, peer, fleet->hosts)
                if (peer != host && MAX(host->index, peer->index) >= first) {
                        g_ptr_array_add(host->neighbours, peer);
                        fleet_connect(fleet, host, peer);
                }
}

SimHost *fleet_add_hosts(Fleet *fleet, const Resources *rooms, size_t count) {
        size_t first = fleet->hosts->len;

        for (size_t i = 0; i < count; i++)
                add_host(fleet, rooms ? rooms[i] : fleet->settings->room);

        _cleanup_free_ const char **names = new0(const char *, fleet->hosts->len);
        LIST_FOREACH(const SimHost, host, fleet->hosts)
                names[host->index] = host->agent->name;
        LIST_FOREACH(SimHost, host, fleet->hosts)
                if (fleet->options.full_knowledge)
                        connect_to_all(fleet, host, first);
                else
                        update_neighbours(fleet, host, names);
        return fleet->hosts->pdata[first];
}

void fleet_start_vm(Fleet *fleet, SimHost *host, const TraceVm *vm) {
        SimVm *guest = new0(SimVm, 1);

        *guest = (SimVm){ .vm = vm, .moved_usec = USEC_INFINITY };
        g_hash_table_insert(fleet->guests, (char *) vm->id, guest);
        hypervisor_start(fleet, guest, host);
        if (host->off)
                host_power_keep_waiting(fleet, guest);
}

void fleet_end_vm(Fleet *fleet, const TraceVm *vm) {
        SimVm *guest = fleet_guest(fleet, vm->id);

        if (guest && guest->host)
                hypervisor_end(fleet, guest);
}

void fleet_report_cpu(Fleet *fleet, const TraceVm *vm, double share) {
        SimVm *guest = fleet_guest(fleet, vm->id);
        VmUsage usage = { .cpus = share * (double) vm->size.vcpus };

        if (!guest || !guest->host)
                return;
        guest->cpus = usage.cpus;
        fleet_step(fleet, guest->host, &(Event){ .kind = EVENT_VM_USAGE, .name = vm->id, .usage = usage });
}

Score fleet_finish(Fleet *fleet) {
        FleetHistory *history = fleet->options.history;

        LIST_FOREACH(SimHost, host, fleet->hosts) {
                accounting_count(&fleet->accounting, host);
                host_power_count(fleet, host);
                if (fleet->options.busy_seconds)
                        g_array_append_val(fleet->options.busy_seconds, host->busy_seconds);
                if (history)
                        recorder_add_present(history, host);
        }
        if (history)
                fleet_history_finish(history, CLOCK_BEGIN_USEC, fleet_clock(fleet, fleet_now(fleet)));
        return fleet->accounting.score;
}
