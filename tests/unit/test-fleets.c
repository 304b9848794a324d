/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Random fleets with random rules, each from a seed. VMs come and go for some hours, and then none does.
 * Every transfer is checked against the rules as docs/rules.md states them, with no code of policy/. */

#include <inttypes.h>

#include "base/alloc.h"
#include "tests/unit/stage.h"

#ifndef SEEDS
#define SEEDS 16
#endif

#define HOST_ROOM ((Resources){ 16, 64 * GIB })
#define REST_USEC MINUTES(20)
#define MOVES_PER_HOUR 3
#define QUIET_USEC HOURS(8)
/* Of one VM after the last arrival: for a drain, for a rule, and for the goal. */
#define LAST_MOVES_MAX 3
/* From the agent's decision to start until libvirt has the order. */
#define DELAY_USEC SECONDS(1)

#define SETTINGS                                                                                \
        "Policy.MigrationCost=2min; Rules.Rest=20min; VM pinned-*.Pin=yes; VM ssd-*.Hosts=ssd;" \
        "VM apart-*.KeepApart=db; VM shy-*.PreferApart=web; VM with-*.KeepWith=app; VM "        \
        "fond-*.PreferWith=shop"

static const char *const kinds[] = {
        "pinned", "ssd", "apart", "shy", "with", "fond", "free", "free", "free"
};

static struct {
        uint64_t seed;
        Random random;
        bool windows; /* moves start only in even hours */
        bool capped;
        const StageHost *drained;
        usec_t drained_usec;
        GArray *transfers;
} story;

typedef struct Transfer {
        const Actor *actor;
        const StageHost *source;
        usec_t usec;
        bool automatic;
} Transfer;

static unsigned reasons_seen[REASON_COUNT];

static void require(bool holds, const Actor *actor, const char *rule) {
        if (!holds)
                fail_msg("Seed %" PRIu64 ": %s: %s.", story.seed, actor->name, rule);
}

static bool is(const Actor *actor, const char *kind) {
        return g_str_has_prefix(actor->name, kind);
}

static bool has_ssd(const StageHost *host) {
        return (host->name[0] - 'a') % 2 == 0;
}

static bool will_be_on(const Actor *actor, const StageHost *host) {
        return actor->active && (actor->target ?: actor->host) == host;
}

static Resources taken_on(const Stage *stage, const StageHost *host) {
        Resources taken = { 0 };

        LIST_FOREACH(const Actor, actor, stage->actors)
                if (actor->active && (actor->host == host || actor->target == host))
                        taken = resources_add(taken, actor->size);
        return taken;
}

static bool is_even_hour(usec_t usec) {
        return usec / USEC_PER_HOUR % 2 == 0;
}

static void check_time(const Transfer *transfer) {
        const Actor *actor = transfer->actor;
        unsigned in_the_hour = 0;

        ARRAY_FOREACH(const Transfer, past, story.transfers) {
                usec_t since_usec = transfer->usec - past->usec;

                in_the_hour += past->automatic && past->source == transfer->source &&
                               since_usec < HOURS(1) - DELAY_USEC;
                require(past->actor != actor || since_usec >= REST_USEC, actor, "Rest= is broken");
        }
        require(!story.capped || in_the_hour < MOVES_PER_HOUR, actor, "MaxMovesPerHour= is broken");
        require(!story.windows || is_even_hour(transfer->usec) || is_even_hour(transfer->usec - DELAY_USEC),
                actor,
                "MoveWindows= is broken");
}

static void check_transfer(Stage *stage, const Actor *actor) {
        Reason reason = agent_move(actor->host->agent, actor->stamp)->offer->reason;
        Transfer transfer = { actor, actor->host, stage->now_usec, reason != REASON_DRAIN };
        bool optional = reason == REASON_CONSOLIDATE || reason == REASON_BALANCE;

        require(!is(actor, "pinned"), actor, "Pin= is broken");
        require(!is(actor, "ssd") || has_ssd(actor->target), actor, "Hosts= is broken");
        require(resources_fit(taken_on(stage, actor->target), HOST_ROOM), actor, "its target is overfilled");
        require(actor->target != story.drained || stage->now_usec < story.drained_usec + DELAY_USEC,
                actor,
                "its target is being drained");
        LIST_FOREACH(const Actor, other, stage->actors) {
                if (other == actor || !will_be_on(other, actor->target))
                        continue;
                require(!is(actor, "apart") || !is(other, "apart"), actor, "KeepApart= is broken");
                require(!optional || !is(actor, "shy") || !is(other, "shy"),
                        actor,
                        "PreferApart= is broken");
        }
        if (transfer.automatic)
                check_time(&transfer);

        g_array_append_val(story.transfers, transfer);
        reasons_seen[reason]++;
}

static const StageHost *random_host(const Stage *stage) {
        return stage->hosts->pdata[random_below(&story.random, stage->hosts->len)];
}

/* Whoever starts VMs heeds room and bookings, and no rule. The VMs that are kept together start together. */
static void start_vm(Stage *stage, const StageHost *host, const char *kind) {
        _cleanup_free_ char *name = xasprintf("%s-%u", kind, stage->actors->len);
        uint64_t vcpus = 1 + random_below(&story.random, 3), gib = 1 + random_below(&story.random, 12);
        Resources taken = resources_add(taken_on(stage, host), host->agent->booked);

        if (resources_fit(resources_add(taken, (Resources){ vcpus, gib * GIB }), HOST_ROOM))
                stage_start_aged(
                        stage, host->name, name, vcpus, gib, SECONDS(1) << random_below(&story.random, 24));
}

static void start_any_vm(Stage *stage) {
        const char *kind = kinds[random_below(&story.random, ELEMENTSOF(kinds))];

        if (!streq(kind, "with"))
                start_vm(stage, random_host(stage), kind);
}

static void end_any_vm(Stage *stage) {
        const Actor *actor = stage->actors->pdata[random_below(&story.random, stage->actors->len)];

        if (actor->active && !actor->target && !actor->paused)
                stage_end(stage, actor->name);
}

static Stage *random_fleet(void) {
        Stage *stage = stage_new(4 + random_below(&story.random, 4), SETTINGS);

        stage->on_transfer = check_transfer;
        LIST_FOREACH(const StageHost, host, stage->hosts)
                if (has_ssd(host))
                        stage_configure(stage, host->name, "Host.Labels=ssd");
        if (story.seed % 3 == 0)
                stage_configure(stage, NULL, "Policy.Goal=balance");

        story.capped = random_chance(&story.random, 0.3);
        if (story.capped)
                stage_configure(stage, NULL, "Rules.MaxMovesPerHour=" G_STRINGIFY(MOVES_PER_HOUR));

        story.windows = random_chance(&story.random, 0.3);
        if (story.windows) {
                g_autoptr(GString) text = g_string_new("Rules.MoveWindows=0:00-1:00");

                for (int hour = 2; hour < 24; hour += 2)
                        g_string_append_printf(text, ", %d:00-%d:00", hour, hour + 1);
                stage_configure(stage, NULL, text->str);
        }

        const StageHost *home = random_host(stage);
        for (int i = 0; i < 3; i++)
                start_vm(stage, home, "with");
        for (size_t i = 0; i < 2 * (size_t) stage->hosts->len; i++)
                start_any_vm(stage);
        return stage;
}

static void churn(Stage *stage) {
        uint64_t drain_round = random_below(&story.random, 80);

        for (uint64_t round = 0; round < 40; round++) {
                stage_run(stage, random_below(&story.random, MINUTES(10)));
                if (round == drain_round) {
                        story.drained = random_host(stage);
                        story.drained_usec = stage->now_usec;
                        stage_ask(stage,
                                  story.drained->name,
                                  REQUEST_DRAIN,
                                  NULL,
                                  NULL,
                                  (RequestOptions){ 0 });
                } else if (random_chance(&story.random, 0.4))
                        start_any_vm(stage);
                else
                        end_any_vm(stage);
        }
}

/* A move can begin to pay as its VM ages, so there is no hour by which the last is made. */
static void run_until_quiet(Stage *stage) {
        size_t first = story.transfers->len, before;

        do {
                before = story.transfers->len;
                stage_run(stage, QUIET_USEC);
                for (size_t i = before; i < story.transfers->len; i++) {
                        const Actor *actor = g_array_index(story.transfers, Transfer, i).actor;
                        unsigned moves = 0;

                        for (size_t j = first; j <= i; j++)
                                moves += g_array_index(story.transfers, Transfer, j).actor == actor;
                        require(moves <= LAST_MOVES_MAX, actor, "it doesn't come to rest");
                }
        } while (story.transfers->len > before);
}

static void check_rest(const Stage *stage) {
        const StageHost *home = NULL;

        LIST_FOREACH(const Actor, actor, stage->actors) {
                require(!actor->target && !actor->paused, actor, "its move hasn't ended");
                if (!actor->active || !is(actor, "with"))
                        continue;
                require(!home || actor->host == home, actor, "KeepWith= is broken");
                home = actor->host;
        }
}

TEST(no_move_breaks_a_rule_and_without_arrivals_the_fleet_comes_to_rest) {
        static const Reason expected[] = { REASON_CONSOLIDATE, REASON_BALANCE, REASON_REPAIR, REASON_DRAIN };

        for (story.seed = 1; story.seed <= SEEDS; story.seed++) {
                g_autoptr(GArray) transfers = g_array_new(false, false, sizeof(Transfer));

                story.random = (Random){ story.seed };
                story.transfers = transfers;
                story.drained = NULL;

                _cleanup_(stage_freep) Stage *stage = random_fleet();
                churn(stage);
                run_until_quiet(stage);
                check_rest(stage);
        }

        /* A fleet that never moved would keep every rule. */
        for (size_t i = 0; i < ELEMENTSOF(expected); i++) {
                print_message("%s: %u moves\n",
                              name_of(&reason_names, (int) expected[i]),
                              reasons_seen[expected[i]]);
                assert_true(reasons_seen[expected[i]] > 0);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(no_move_breaks_a_rule_and_without_arrivals_the_fleet_comes_to_rest),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
