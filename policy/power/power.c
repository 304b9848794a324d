/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "base/alloc.h"
#include "policy/power/state.h"

#define POLL_MIN_USEC (250 * USEC_PER_MSEC)

DEFINE_OPEN_NAMES(power_state_names,
                  [POWER_AWAKE] = "awake",
                  [POWER_ASKING] = "drowsy",
                  [POWER_ASLEEP] = "asleep",
                  [POWER_WAKING] = "waking",
                  [POWER_FAILED] = "failed");

extern const Names power_step_names;
DEFINE_NAMES(power_step_names,
             [POWER_STEP_UNKNOWN] = "unknown",
             [POWER_STEP_STATE] = "state",
             [POWER_STEP_ASSENT] = "assent",
             [POWER_STEP_NEWS] = "news");

DEFINE_SCHEMA(sleeper_schema,
              Sleeper,
              STRING_FIELD("Name", Sleeper, name),
              ENUM_FIELD("State", Sleeper, state, power_state_names),
              STRING_FIELD("MAC", Sleeper, mac),
              STRUCT_FIELD("Room", Sleeper, room, resources_schema),
              U64_FIELD("BootUSec", Sleeper, boot_usec),
              U32_FIELD("MinHosts", Sleeper, min_hosts),
              DOUBLE_FIELD("SpareHosts", Sleeper, spare_hosts),
              TIME_FIELD("SinceUSec", Sleeper, since_usec),
              TIME_FIELD("StateUSec", Sleeper, state_usec),
              STRING_FIELD("Detail", Sleeper, detail));

DEFINE_SCHEMA(sleep_period_schema,
              SleepPeriod,
              TIME_FIELD("FromUSec", SleepPeriod, from_usec),
              TIME_FIELD("UntilUSec", SleepPeriod, until_usec));

DEFINE_SCHEMA(power_message_schema,
              PowerMessage,
              ENUM_FIELD("Step", PowerMessage, step, power_step_names),
              U64_FIELD("Id", PowerMessage, id),
              RECORD_FIELD("Own", PowerMessage, own, sleeper_schema),
              LIST_FIELD("Others", PowerMessage, others, sleeper_schema));

static void partner_free(void *partner) {
        record_unref(((Partner *) partner)->assent);
        free(partner);
}

Power *power_new(void) {
        Power *power = new0(Power, 1);

        power->partners = g_hash_table_new_full(g_str_hash, g_str_equal, free, partner_free);
        power->calls = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        return power;
}

void power_free(Power *power) {
        list_clear(&power->sleepers);
        g_hash_table_unref(power->partners);
        g_hash_table_unref(power->calls);
        record_unref(power->own);
        record_unref(power->period);
        free(power);
}

const Sleeper *power_sleeper(const Agent *agent, const char *name) {
        return streq(name, agent->name) ? agent->power->own : sleepers_find(agent->power->sleepers, name);
}

const GPtrArray *power_sleepers(const Agent *agent) {
        return agent->power->sleepers;
}

const char *power_obstacle(const Agent *agent) {
        return isempty(agent->power->obstacle.message) ? NULL : agent->power->obstacle.message;
}

bool power_due(Agent *agent, usec_t usec) {
        if (usec <= agent->now_usec)
                return true;

        agent->power->due_usec = MIN(agent->power->due_usec, usec);
        return false;
}

Partner *power_partner(Agent *agent, const char *name) {
        Partner *partner = g_hash_table_lookup(agent->power->partners, name);

        if (!partner) {
                partner = new0(Partner, 1);
                g_hash_table_insert(agent->power->partners, xstrdup(name), partner);
        }
        return partner;
}

void power_send(Agent *agent, const char *peer, PowerMessage message) {
        _cleanup_record_ PowerMessage *record = record_new(&power_message_schema);

        *record = (PowerMessage){
                message.step, message.id, record_ref(message.own), list_copy(message.others)
        };
        actions_send(agent->actions, peer, record);
}

Sleeper *sleeper_in_state(const Agent *agent, const Sleeper *sleeper, PowerState state, const char *detail) {
        Sleeper *copy = record_copy(sleeper);

        copy->state = state;
        copy->state_usec = agent->now_usec;
        if (state == POWER_AWAKE)
                copy->since_usec = 0;
        else if (state != POWER_ASKING && copy->since_usec == 0)
                copy->since_usec = agent->now_usec;
        set_string(&copy->detail, detail);
        return copy;
}

static void on_message(Agent *agent, const char *peer, const PowerMessage *message) {
        if (!agent_peer(agent, peer)->up)
                return;

        if (message->step == POWER_STEP_STATE)
                wake_hear_state(agent, peer, message);
        else if (message->step == POWER_STEP_NEWS)
                wake_hear_news(agent, message);
        else if (message->step == POWER_STEP_ASSENT && message->id == agent->power->id) {
                record_assign(&power_partner(agent, peer)->assent, message);
                agent->power->due_usec = 0;
        }
}

static void on_peer(Agent *agent, const char *peer, bool up) {
        g_hash_table_remove(agent->power->partners, peer);
        wake_peer_changed(agent, peer, up);
        /* Even a host that is awake says so, since the peer may have to wake it one day on another's word.
         */
        if (up && (agent->power->own || agent->settings->power.sleep != SLEEP_NO))
                sleep_tell(agent, peer);
}

void power_event(Agent *agent, const Event *event) {
        Power *power = agent->power;

        switch (event->kind) {
        case EVENT_RESTORE:
                if (event->table == TABLE_SLEEPERS)
                        wake_restore(agent, event->record);
                else if (event->table == TABLE_SLEEP_PERIODS)
                        record_assign(&power->period, event->record);
                break;
        case EVENT_SETTINGS:
                power->due_usec = power->retry_usec = 0;
                break;
        case EVENT_VM_SEEN:
                power->empty_usec = 0;
                break;
        case EVENT_STORED:
                if (event->id == power->token)
                        sleep_stored(agent, event->name);
                else
                        wake_stored(agent, event->id, event->name);
                break;
        case EVENT_PEER_UP:
        case EVENT_PEER_DOWN:
                on_peer(agent, event->peer, event->kind == EVENT_PEER_UP);
                break;
        case EVENT_MESSAGE:
                if (record_schema(event->record) == &power_message_schema)
                        on_message(agent, event->peer, event->record);
                break;
        case EVENT_SLEEP_ENDED:
                sleep_ended(agent, event->name);
                break;
        case EVENT_WAKE_FAILED:
                wake_failed(agent, event->peer, event->name);
                break;
        case EVENT_PEER_UNLISTED:
                wake_forget(agent, event->peer);
                break;
        default:
                break;
        }
}

/* The longest that matters to this host, or 0 if nobody sleeps. */
static usec_t longest_boot_usec(const Agent *agent) {
        const PowerSettings *settings = &agent->settings->power;
        usec_t usec = settings->sleep == SLEEP_NO ? 0 : settings->boot_usec;

        LIST_FOREACH(const Sleeper, sleeper, agent->power->sleepers)
                usec = MAX(usec, sleeper->boot_usec);
        return usec;
}

bool power_run(Agent *agent, usec_t *wake_usec) {
        Power *power = agent->power;

        if (power->began_usec == 0) {
                power->began_usec = agent->now_usec;
                sleep_ended(agent, NULL);
        }
        if (power->due_usec <= agent->now_usec) {
                usec_t boot_usec = longest_boot_usec(agent);
                usec_t poll_usec = MIN(boot_usec / SURGE_SAMPLES, agent->pace_usec);

                power->due_usec = USEC_INFINITY;
                if (boot_usec > 0) {
                        (void) power_due(agent, agent->now_usec + MAX(poll_usec, POLL_MIN_USEC));
                        reserve_sample(agent, boot_usec);
                }
                wake_run(agent);
                sleep_run(agent);
        }
        *wake_usec = MIN(*wake_usec, power->due_usec);

        bool news = power->news;
        power->news = false;
        return news;
}
