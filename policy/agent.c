/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes the parts of an agent, hands them events and notices, and runs them at the end of each step. */

#include "policy/agent.h"

#include "base/alloc.h"
#include "policy/fleet/absences.h"
#include "policy/fleet/demand-history.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/profile.h"
#include "policy/fleet/summaries.h"
#include "policy/host/annotations.h"
#include "policy/host/duplicates.h"
#include "policy/host/inventory.h"
#include "policy/host/load.h"
#include "policy/host/room.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/lifetime/scorecard.h"
#include "policy/move/copied-disks.h"
#include "policy/move/leftovers.h"
#include "policy/move/mover.h"
#include "policy/move/script.h"
#include "policy/power/power.h"
#include "policy/reason-runner.h"
#include "policy/reasons/carried-media.h"
#include "policy/reasons/decision.h"
#include "policy/reasons/name-turn.h"
#include "policy/reasons/needs-answer.h"
#include "policy/reasons/needs-query.h"
#include "policy/reasons/placement.h"
#include "policy/reasons/room-search.h"
#include "policy/reasons/suspend.h"
#include "policy/recovery/clearance.h"
#include "policy/recovery/held-starts.h"
#include "policy/recovery/ledger.h"
#include "policy/recovery/recover.h"
#include "policy/recovery/returning.h"
#include "policy/request.h"
#include "policy/roll/keeper.h"
#include "policy/rules/limits.h"

/* Faster than any link, and slow enough to add up. */
#define LINK_MAX_BYTES_PER_SEC (1024 * GIB)

/* A delay of one pace wastes a small part of what a move costs. */
#define PACES_PER_COST 32
#define PACE_MIN_USEC (250 * USEC_PER_MSEC)
#define PACE_MAX_USEC (30 * USEC_PER_SEC)

static usec_t pace_of(const Settings *settings) {
        return CLAMP(settings->migration_cost_usec / PACES_PER_COST, PACE_MIN_USEC, PACE_MAX_USEC);
}

/* --- Notices, from the lower parts to the higher --- */

static void on_notice(Agent *agent, const Notice *notice) {
        lifetimes_on_notice(agent, notice);
        forecast_on_notice(agent, notice);
        demand_history_on_notice(agent, notice);
        placement_on_notice(agent, notice);
        if (notice->kind == NOTICE_MOVE_ENDED)
                suspend_move_ended(agent, notice->move);
        reasons_on_notice(agent, notice);
        returning_on_notice(agent, notice);

        switch (notice->kind) {
        case NOTICE_VM_GONE:
                agent_wake_reasons(agent);
                break;
        case NOTICE_VM_ADDED:
                copied_disks_measure(agent, notice->vm);
                break;
        case NOTICE_VM_USAGE:
                load_note_usage(agent, notice->vm);
                copied_disks_measure(agent, notice->vm);
                break;
        case NOTICE_VM_EXITED:
                scorecard_exit(agent, notice->life);
                break;
        case NOTICE_CANCEL_MOVE:
                mover_cancel_move(agent, notice->move, notice->detail);
                break;
        case NOTICE_MOVE_ENDED:
                decision_move_ended(agent, notice->move);
                leftovers_move_ended(agent, notice->move);
                agent_wake_reasons(agent);
                break;
        case NOTICE_ROOM_WANTED:
                power_want(agent, notice);
                break;
        default:
                break;
        }
}

/* --- Making and freeing --- */

static void peer_free(void *pointer) {
        Peer *peer = pointer;

        record_unref(peer->profile);
        free(peer->name);
        free(peer);
}

Agent *agent_new(const char *name, const Settings *settings, uint64_t seed) {
        Agent *agent = new0(Agent, 1);

        *agent = (Agent){
                .name = xstrdup(name),
                .settings = record_ref(settings),
                .random = { seed },
                .pace_usec = pace_of(settings),
                .peers = g_ptr_array_new_with_free_func(peer_free),
                .peers_by_name = g_hash_table_new(g_str_hash, g_str_equal),
                .notify = on_notice,
                .confirm_move = reasons_confirm,
                .room = settings->room,
                .held_room = g_ptr_array_new(),
                .vms = g_ptr_array_new_with_free_func(vm_free),
                .vms_by_id = g_hash_table_new(g_str_hash, g_str_equal),
                .annotations = g_ptr_array_new_with_free_func(annotations_entry_free),
                .annotations_by_id = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                .summaries = g_array_new(false, false, sizeof(PeerSummary)),
                .absences = absences_new(),
                .moves = g_ptr_array_new_with_free_func(move_free),
                .mover = record_new(&mover_record_schema),
                .duplicates = duplicates_new(),
                .load = load_new(),
                .ledger = ledger_new(),
                .status.listening = true,
                .recovered = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, record_unref),
                .clearance = clearance_new(),
                .returning = returning_new(),
                .held_starts = held_starts_new(),
                .leftovers = leftovers_new(),
                .lifetimes = lifetimes_new(),
                .scorecard = scorecard_new(),
                .limits = limits_new(),
                .forecasts = forecasts_new(settings),
                .demand_history = demand_history_new(),
                .summary_sender = summary_sender_new(),
                .script = script_state_new(),
                .decisions = decisions_new(),
                .placement = placement_new(),
                .room_searches = room_searches_new(),
                .turn_book = name_turn_book_new(),
                .needs_inquiries = g_ptr_array_new(),
                .needs_tasks = needs_tasks_new(),
                .carried_media = carried_media_new(),
        };
        power_init(agent);
        reasons_init(agent);
        recover_init(agent);
        return agent;
}

void agent_free(Agent *agent) {
        if (!agent)
                return;

        recover_done(agent);
        reasons_done(agent);
        power_done(agent);
        list_clear(&agent->room_searches);
        name_turn_book_free(agent->turn_book);
        g_hash_table_unref(agent->carried_media);
        list_clear(&agent->needs_tasks);
        list_clear(&agent->needs_inquiries);
        placement_free(agent->placement);
        decisions_free(agent->decisions);
        free(agent->script);
        record_unref(agent->sent_profile);
        g_hash_table_unref(agent->absences);
        summaries_free(agent);
        demand_history_free(agent->demand_history);
        forecasts_free(agent);
        limits_free(agent->limits);
        scorecard_free(agent->scorecard);
        lifetimes_free(agent);
        held_starts_free(agent->held_starts);
        returning_free(agent->returning);
        clearance_free(agent->clearance);
        g_hash_table_unref(agent->recovered);
        ledger_free(agent->ledger);
        leftovers_free(agent->leftovers);
        free(agent->load);
        duplicates_free(agent->duplicates);

        record_unref(agent->roll);
        record_unref(agent->mover);
        list_clear(&agent->moves);
        g_hash_table_unref(agent->annotations_by_id);
        list_clear(&agent->annotations);
        list_clear(&agent->stopped);
        g_hash_table_unref(agent->vms_by_id);
        list_clear(&agent->vms);
        list_clear(&agent->held_room);
        g_hash_table_unref(agent->peers_by_name);
        list_clear(&agent->peers);
        g_strfreev(agent->listed_peers);
        g_strfreev(agent->own_names);
        list_clear(&agent->dormant);
        free(agent->store_error);
        record_unref(agent->settings);
        free(agent->name);
        free(agent);
}

/* --- Events --- */

static void apply_link_speed(const Agent *agent, Peer *peer) {
        uint64_t configured = agent->settings->link_bytes_per_sec;

        peer->link.bytes_per_sec =
                MIN(configured > 0 ? configured : peer->reported_bytes_per_sec, LINK_MAX_BYTES_PER_SEC);
}

static Peer *ensure_peer(Agent *agent, const char *name) {
        Peer *peer = agent_peer(agent, name);
        if (peer)
                return peer;

        peer = new0(Peer, 1);
        *peer = (Peer){ .name = xstrdup(name), .index = agent->peers->len, .link.up = true };
        apply_link_speed(agent, peer);
        g_ptr_array_add(agent->peers, peer);
        g_hash_table_insert(agent->peers_by_name, peer->name, peer);
        return peer;
}

static void host_changed(Agent *agent, Trigger trigger) {
        agent->room = room_net(agent, &agent->host);
        agent->mover_wake_usec = 0;
        agent_wake_reasons(agent);
        agent_request_review(agent, trigger, NULL);
        actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
}

static void on_host_up(Agent *agent, const HostInfo *host) {
        Resources room = room_net(agent, host);
        bool was_up = agent->host_up;
        bool clock_changed = host->wall_offset_usec != agent->host.wall_offset_usec ||
                             host->utc_offset_seconds != agent->host.utc_offset_seconds;

        agent->host = *host;
        agent->host_up = true;
        if (clock_changed)
                inventory_apply_clock(agent);
        if (!was_up)
                mover_drop_unconfirmed_vms(agent);
        if (!was_up || !resources_equal(room, agent->room))
                host_changed(agent, was_up ? TRIGGER_FLEET : TRIGGER_START);
}

static void on_dormant(Agent *agent, const DormantVmList *dormant_list) {
        if (list_equal(agent->dormant, dormant_list->vms))
                return;

        list_clear(&agent->dormant);
        agent->dormant = list_copy(dormant_list->vms);
        host_changed(agent, TRIGGER_FLEET);
}

static void on_settings(Agent *agent, const Settings *settings) {
        record_assign(&agent->settings, settings);
        agent->pace_usec = pace_of(settings);
        LIST_FOREACH(Peer, peer, agent->peers)
                apply_link_speed(agent, peer);
        inventory_apply_settings(agent);
        host_changed(agent, TRIGGER_SETTINGS);
}

static void on_restore(Agent *agent, const Event *event) {
        if (event->table == TABLE_LIVES)
                inventory_restore(agent, event->record);
        else if (event->table == TABLE_ANNOTATIONS)
                annotations_restore(agent, event->record);
        else if (event->table == TABLE_LEFTOVERS)
                leftovers_restore(agent, event->record);
        else if (event->table == TABLE_EVIDENCE)
                lifetimes_restore(agent, event->record);
        else if (event->table == TABLE_DEMAND)
                demand_history_restore(agent, event->record);
        else if (event->table == TABLE_ROLL)
                record_assign(&agent->roll, event->record);
}

static void on_peer(Agent *agent, const Event *event) {
        Peer *peer = ensure_peer(agent, event->peer);

        if (event->kind == EVENT_PEER_LINK) {
                peer->link = event->link;
                peer->reported_bytes_per_sec = event->link.bytes_per_sec;
                apply_link_speed(agent, peer);
        } else {
                peer->up = event->kind == EVENT_PEER_UP;
                mover_peer_changed(agent, peer);
                profile_peer_changed(agent, peer);
                if (peer->up)
                        roll_tell(agent, peer);
        }
        summaries_peer_changed(agent, peer, event->kind == EVENT_PEER_UP);
        lifetimes_peer_changed(agent, peer, event->kind == EVENT_PEER_UP);
        agent_request_review(agent, TRIGGER_FLEET, peer->name);
        actions_announce(agent->actions, TOPIC_PEER, peer->name, NULL);
}

static void on_message(Agent *agent, Peer *peer, const void *message) {
        const Schema *schema = record_schema(message);

        if (schema == &summary_schema)
                summaries_receive(agent, peer, message);
        else if (schema == &evidence_message_schema)
                lifetimes_receive(agent, peer, message);
        else if (schema == &profile_schema)
                profile_receive(agent, peer, message);
        else if (schema == &room_answer_schema)
                room_search_answered(agent, peer->name, message);
        else if (schema == &name_turn_note_schema)
                name_turn_book_receive(agent, peer->name, message);
        else if (schema == &name_turn_answer_schema)
                room_search_turn_answered(agent, peer->name, message);
        else if (schema == &needs_query_schema)
                needs_answer_query(agent, peer->name, message);
        else if (schema == &needs_answer_schema)
                needs_inquiries_answered(agent, peer->name, message);
        else if (schema == &roll_news_schema)
                roll_receive(agent, message);
}

/* For the parts that don't look at every event themselves. */
static int dispatch(Agent *agent, const Event *event, Answer *answer) {
        switch (event->kind) {
        case EVENT_SETTINGS:
                on_settings(agent, event->record);
                break;
        case EVENT_RESTORE:
                on_restore(agent, event);
                break;
        case EVENT_STORE_BROKEN:
                set_string(&agent->store_error, strempty(event->name));
                host_changed(agent, TRIGGER_SETTINGS);
                break;
        case EVENT_STORED:

                annotations_stored(agent, event->id, event->name);
                break;
        case EVENT_HOST_UP:
                on_host_up(agent, &event->host);
                break;
        case EVENT_HOST_DOWN:
                agent->host_up = false;
                host_changed(agent, TRIGGER_FLEET);
                break;
        case EVENT_DORMANT:
                on_dormant(agent, event->record);
                break;
        case EVENT_MEMORY_PRESSURE:
                load_note_memory_pressure(agent, event->share);
                break;
        case EVENT_VM_SEEN:
                mover_vm_seen(agent, event->record, event->at_usec);
                break;
        case EVENT_VM_GONE:
                mover_vm_gone(agent, event->name, event->ending, event->at_usec);
                break;
        case EVENT_VM_USAGE:
                inventory_usage(agent, event->name, &event->usage);
                break;
        case EVENT_TASK_DONE:
                suspend_task_done(agent, event->record);
                leftovers_task_done(agent, event->record);
                needs_answer_task_done(agent, event->record);
                copied_disks_measured(agent, event->record);
                break;
        case EVENT_OWN_NAMES:
                g_strfreev(agent->own_names);
                agent->own_names = g_strsplit(strempty(event->name), " ", -1);
                break;
        case EVENT_PEER_LIST:
                g_strfreev(agent->listed_peers);
                agent->listed_peers = event->name ? g_strsplit(event->name, " ", -1) : NULL;
                break;
        case EVENT_PEER_UP:
        case EVENT_PEER_DOWN:
        case EVENT_PEER_LINK:
                on_peer(agent, event);
                break;
        case EVENT_MESSAGE:
                on_message(agent, ensure_peer(agent, event->peer), event->record);
                break;
        case EVENT_REQUEST:
                return request_handle(agent, event, answer ? answer : &(Answer){ 0 });
        default:
                break;
        }
        return 0;
}

static bool is_about_a_sleeper(const Agent *agent, const Event *event) {
        bool may_be_leaving =
                event->kind == EVENT_PEER_DOWN ||
                (event->kind == EVENT_MESSAGE && record_schema(event->record) == &goodbye_schema);

        return may_be_leaving &&
               (agent->status.sleeping || sleeper_is_away(power_sleeper(agent, event->peer)));
}

/* --- The end of a step --- */

/* Returns when to run it again. Until libvirt has answered once the VMs aren't all known, and what was
 * stored or sent would leave some out. */
static usec_t review_and_share(Agent *agent) {
        agent->started |= agent->host_up;
        if (!agent->started)
                return USEC_INFINITY;

        summaries_introduce(agent);
        lifetimes_store(agent);

        usec_t wake_usec = reasons_poll(agent);
        wake_usec = usec_min(wake_usec, summaries_run(agent));
        return usec_min(wake_usec, lifetimes_share(agent));
}

/* Returns whether it was time to. */
static bool run_reasons(Agent *agent) {
        bool due = agent->reasons_wake_usec <= agent->now_usec;

        while (agent->reasons_wake_usec <= agent->now_usec) {
                agent->reasons_wake_usec = USEC_INFINITY;

                (void) agent_reasons_due(agent, annotations_run(agent));
                needs_inquiries_run(agent);
                carried_media_run(agent);
                room_searches_run(agent);
                if (agent->host_up) {
                        suspend_run(agent);
                        reasons_run(agent);
                        profile_send_news(agent);
                }
        }
        return due;
}

/* Runs the parts until none has more to do now, and returns when the first will. */
static usec_t run_parts(Agent *agent) {
        usec_t wake_usec, duplicates_wake_usec = USEC_INFINITY;
        bool again;

        duplicates_run(agent, &duplicates_wake_usec);
        usec_t returning_wake_usec = clearance_run(agent);
        returning_wake_usec = usec_min(returning_wake_usec, returning_run(agent));

        /* The mover goes first, so that an order to commit leads the step's actions. */
        do {
                mover_run(agent);
                wake_usec = inventory_run(agent);
                wake_usec = usec_min(wake_usec, recover_run(agent));
                wake_usec = usec_min(wake_usec, review_and_share(agent));
                again = run_reasons(agent);
                wake_usec = MIN(wake_usec, agent->reasons_wake_usec);
                again |= power_run(agent, &wake_usec);
        } while (again || agent->mover_wake_usec <= agent->now_usec);

        wake_usec = usec_min(wake_usec, leftovers_run(agent));
        wake_usec = usec_min(wake_usec, returning_wake_usec);
        wake_usec = usec_min(wake_usec, held_starts_run(agent));
        wake_usec = usec_min(wake_usec, ledger_run(agent));
        scorecard_run(agent);
        script_report_host(agent, &wake_usec);
        return MIN(wake_usec, MIN(agent->mover_wake_usec, duplicates_wake_usec));
}

int agent_step(Agent *agent, usec_t now_usec, const Event *event, Actions *actions, Answer *answer) {
        agent->now_usec = MAX(agent->now_usec, now_usec);
        agent->actions = actions;

        int r = dispatch(agent, event, answer);
        ledger_event(agent, event);
        clearance_event(agent, event);
        returning_event(agent, event);
        held_starts_event(agent, event);
        mover_on_event(agent, event);
        reasons_on_event(agent, event);
        power_event(agent, event);
        absences_event(agent, event, is_about_a_sleeper(agent, event));
        duplicates_event(agent, event);
        recover_event(agent, event);

        /* Nothing is decided on a half-restored state. */
        actions->wake_usec = event->kind == EVENT_RESTORE ? agent->now_usec : run_parts(agent);
        agent->actions = NULL;
        return r;
}
