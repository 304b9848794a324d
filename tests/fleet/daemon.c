/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Steps a host's agent, and hands each of its actions to the part of the model that carries it out. */

#include "tests/fleet/daemon.h"

#include "policy/move/mover.h"
#include "tests/fleet/domain.h"
#include "tests/fleet/hook.h"
#include "tests/fleet/links.h"
#include "tests/fleet/power.h"
#include "tests/fleet/recovery.h"
#include "tests/fleet/reports.h"
#include "tests/fleet/rosters.h"
#include "tests/fleet/store.h"
#include "tests/fleet/tasks.h"

bool test_daemon_awaits(const TestEvent *event) {
        return event->host->agent && event->host->agent_run == event->agent_run;
}

/* --- Steps --- */

static void on_timer(_unused_ TestFleet *fleet, const TestEvent *event) {
        if (!test_daemon_awaits(event) || event->host->wake_usec != event->time_usec)
                return;

        event->host->wake_usec = USEC_INFINITY;
        test_daemon_tell(event->host, (Event){ EVENT_TICK });
}

/* `wake_usec` is on the host's clock. If that runs at a rate of its own, the timer is 2 µs late, so that
 * rounding never makes it early. */
static void set_timer(TestHost *host, usec_t wake_usec) {
        TestFleet *fleet = host->fleet;
        usec_t ahead_usec = MIN(usec_sub(wake_usec, test_host_clock(host, fleet->now_usec)), USEC_PER_DAY);

        if (host->clock_rate != 1)
                ahead_usec = (usec_t) ((double) ahead_usec / host->clock_rate) + 2;
        if (fleet->now_usec + ahead_usec >= host->wake_usec)
                return;

        host->wake_usec = fleet->now_usec + ahead_usec;
        test_schedule(fleet, ahead_usec, (TestEvent){ on_timer, host, .agent_run = host->agent_run });
}

/* A move that has ended may leave its mark for the daemon to remove: on the source at once, and on the
 * target when the move is archived. */
static void remove_mark(TestHost *host, const Move *move, bool archived) {
        if (move->state != MOVE_DONE || !move->leaves_mark || (move->incoming && !archived))
                return;

        TestMark *mark = TEST_DOMAIN_MARK(test_task_domain(host, move->vm_id), move->incoming);
        if (mark->move_id == move->id)
                *mark = (TestMark){ 0 };
}

/* Writes aren't carried out here, since those of one step go together. */
static void carry_out(TestHost *host, const Action *action) {
        if (host->fleet->hooks.before_action)
                host->fleet->hooks.before_action(host, action);

        if (action->kind == ACTION_SEND)
                test_link_send(host, action->name, action->record);
        else if (action->kind == ACTION_TASK)
                test_task_submit(host, action->record);
        else if (action->kind == ACTION_RUN_SCRIPT)
                list_append(&host->script_runs, record_ref(action->record));
        else if (action->kind == ACTION_SLEEP)
                test_power_sleep(host);
        else if (action->kind == ACTION_WAKE)
                test_power_wake(host->fleet, action->record);
        else if (action->kind == ACTION_READ_ROSTER)
                test_roster_read(host, action->name, action->token);
        else if (action->kind == ACTION_FENCE)
                test_recovery_fence(host, action->name, action->token);
        else if (action->kind == ACTION_ANNOUNCE && action->topic == TOPIC_OWNERSHIP)
                test_hook_update_marks(host);
        else if (action->kind == ACTION_ANNOUNCE &&
                 (action->topic == TOPIC_MOVE || action->topic == TOPIC_MOVE_GONE)) {
                remove_mark(host, action->record, action->topic == TOPIC_MOVE_GONE);
                test_roster_move_changed(host, action->record);
        }
}

static void crash(TestHost *host) {
        host->fleet->agent_crashes++;
        test_daemon_kill(host);
        test_daemon_start_after(host, test_fleet_delay(host->fleet, USEC_PER_SEC / 2, 10 * USEC_PER_SEC));
}

/* Carries out only the first few actions. The step's writes are made either all or not at all. */
static void crash_during(TestHost *host, const Actions *actions) {
        TestFleet *fleet = host->fleet;
        size_t count = random_below(&fleet->random, actions_count(actions) + 1);

        for (size_t i = 0; i < count; i++)
                carry_out(host, actions_get(actions, i));
        if (!host->disk_full && test_store_is_idle(host) && random_chance(&fleet->random, 0.5))
                test_store_write(host, actions);

        test_fleet_trace(fleet,
                         "FAULT %s: the agent dies after %zu of %zu actions",
                         host->name,
                         count,
                         actions_count(actions));
        crash(host);
}

int test_daemon_step(TestHost *host, const Event *event, Answer *answer) {
        _cleanup_(actions_done) Actions actions = { 0 };
        TestFleet *fleet = host->fleet;

        if (!host->agent)
                return 0;

        int r = fleet->hooks.step ? fleet->hooks.step(host, event, &actions, answer)
                                  : agent_step(host->agent,
                                               test_host_clock(host, fleet->now_usec),
                                               event,
                                               &actions,
                                               answer);
        if (!host->agent) {
                crash(host);
                return r;
        }
        if (actions_count(&actions) > 0 && test_fleet_fails(fleet, 0.001)) {
                crash_during(host, &actions);
                return r;
        }

        for (size_t i = 0; i < actions_count(&actions); i++)
                carry_out(host, actions_get(&actions, i));
        test_store_submit(host, &actions);
        if (event->kind == EVENT_SETTINGS)
                test_hook_update_marks(host);
        set_timer(host, actions.wake_usec);
        if (fleet->hooks.after_step)
                fleet->hooks.after_step(host);
        return r;
}

void test_daemon_tell(TestHost *host, Event event) {
        (void) test_daemon_step(host, &event, NULL);
}

/* --- Starting and stopping --- */

/* If the journal has forgotten a mark's move, nobody knows whether the VM has run since. */
static void expire_mark(const Agent *agent, TestMark *mark) {
        mark->has_run |= mark->move_id != 0 && !mover_remembers(agent, mark->move_id);
}

static void report_peer_list(TestHost *host) {
        g_autoptr(GString) names = g_string_new(NULL);

        LIST_FOREACH(const TestHost, other, host->fleet->hosts)
                if (other != host)
                        g_string_append_printf(names, "%s%s", names->len > 0 ? " " : "", other->name);
        test_daemon_tell(host, (Event){ EVENT_PEER_LIST, names->str });
}

void test_daemon_start(TestHost *host) {
        TestFleet *fleet = host->fleet;

        test_fleet_trace(fleet, "%s: the agent starts", host->name);
        if (fleet->hooks.before_agent_start)
                fleet->hooks.before_agent_start(host);

        host->agent = agent_new(host->name, host->settings, random_u64(&fleet->random));
        host->agent_run++;
        host->wake_usec = USEC_INFINITY;
        test_store_restore(host);

        LIST_FOREACH(const TestVm, vm, fleet->vms) {
                TestDomain *domain = test_domain(host, vm);

                /* Only the hook's spool tells of a QEMU that ended while the agent was down. */
                if (!host->has_hook)
                        domain->reported_process = 0;
                expire_mark(host->agent, &domain->source_mark);
                expire_mark(host->agent, &domain->target_mark);
        }

        report_peer_list(host);
        test_hook_report_marks(host);
        test_report_soon(host);
        test_link_connect(host);
}

static void start_if_down(_unused_ TestFleet *fleet, const TestEvent *event) {
        if (event->host->powered && !event->host->agent)
                test_daemon_start(event->host);
}

void test_daemon_start_after(TestHost *host, usec_t delay_usec) {
        test_schedule(host->fleet, delay_usec, (TestEvent){ start_if_down, host });
}

void test_daemon_kill(TestHost *host) {
        agent_free(TAKE_PTR(host->agent));
        host->connected = false;
        record_assign(&host->roster, NULL);
        test_store_close(host, false);
        test_link_disconnect(host);
}

void test_daemon_stop(TestHost *host) {
        test_store_close(host, !host->disk_full);
        test_daemon_kill(host);
}
