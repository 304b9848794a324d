/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* How a Sleeper and a SleepPeriod are stored and sent. */

#include "policy/power/sleeper.h"

#include "base/alloc.h"

DEFINE_OPEN_NAMES(power_state_names,
                  [POWER_AWAKE] = "awake",
                  [POWER_ASKING] = "drowsy",
                  [POWER_ASLEEP] = "asleep",
                  [POWER_WAKING] = "waking",
                  [POWER_FAILED] = "failed");

DEFINE_SCHEMA(sleeper_schema,
              Sleeper,
              HOSTS_FIELD("Name", Sleeper, name),
              ENUM_FIELD("State", Sleeper, state, power_state_names),
              STRING_FIELD("MAC", Sleeper, mac),
              STRUCT_FIELD("Room", Sleeper, room, resources_schema),
              U64_FIELD("BootUSec", Sleeper, boot_usec),
              U32_FIELD("MinHosts", Sleeper, min_hosts),
              DOUBLE_FIELD("SpareHosts", Sleeper, spare_hosts),
              TIME_FIELD("SinceUSec", Sleeper, since_usec),
              TIME_FIELD("StateUSec", Sleeper, state_usec),
              STRING_FIELD("Detail", Sleeper, detail),
              U32_FIELD("Losses", Sleeper, n_losses));

DEFINE_SCHEMA(sleep_period_schema,
              SleepPeriod,
              TIME_FIELD("FromUSec", SleepPeriod, from_usec),
              TIME_FIELD("UntilUSec", SleepPeriod, until_usec));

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

const Sleeper *sleepers_find(const GPtrArray *sleepers, const char *name) {
        LIST_FOREACH(const Sleeper, sleeper, sleepers)
                if (streq(sleeper->name, name))
                        return sleeper;
        return NULL;
}

bool sleeper_can_be_woken(const Agent *agent, const Sleeper *sleeper) {
        return agent->settings->power.has_wake_command || !isempty(sleeper->mac);
}
