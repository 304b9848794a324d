/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Random fleets with random rules, each from a seed. VMs come and go for some hours, and then none does.
 * Every transfer is checked against the rules as the manual states them, with no code of policy/. */

#include <inttypes.h>

#include "base/alloc.h"
#include "tests/unit/scenario.h"

#ifndef SEEDS
#define SEEDS 16
#endif

#define HOST_ROOM ((Resources){ 16, 64 * GIB })
#define REST_USEC MINUTES(20)
#define MOVES_PER_HOUR 3
#define QUIET_USEC HOURS(8)
/* How often a VM may move after the last arrival: once each for a drain, a rule and the goal. */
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

/* What the checks need to know of the seed that is running. */
static struct {
        uint64_t seed;
        Random random;
        bool windows; /* moves start only in even hours */
        bool capped;
        const TestHost *drained;
        usec_t drained_usec;
        GArray *transfers;
} current;

typedef struct SeenTransfer {
        const TestVm *vm;
        const TestHost *source;
        usec_t usec;
        bool automatic;
} SeenTransfer;

static unsigned reasons_seen[REASON_COUNT];

static void require(bool holds, const TestVm *vm, const char *rule) {
        if (!holds)
                fail_msg("Seed %" PRIu64 ": %s: %s.", current.seed, vm->name, rule);
}

static bool has_kind(const TestVm *vm, const char *kind) {
        return g_str_has_prefix(vm->name, kind);
}

static bool has_ssd(const TestHost *host) {
        return (host->name[0] - 'a') % 2 == 0;
}

static bool will_be_on(const TestVm *vm, const TestHost *host) {
        return test_vm_is_active(vm) && (test_vm_target(vm) ?: test_vm_host(vm)) == host;
}

static Resources taken_on(const TestFleet *fleet, const TestHost *host) {
        Resources taken = { 0 };

        LIST_FOREACH(const TestVm, vm, fleet->vms)
                if (test_vm_is_active(vm) && (test_vm_host(vm) == host || test_vm_target(vm) == host))
                        taken = resources_add(taken, vm->size);
        return taken;
}

static bool is_even_hour(usec_t usec) {
        return usec / USEC_PER_HOUR % 2 == 0;
}

static void check_time(const SeenTransfer *transfer) {
        const TestVm *vm = transfer->vm;
        unsigned in_the_hour = 0;

        ARRAY_FOREACH(const SeenTransfer, past, current.transfers) {
                usec_t since_usec = transfer->usec - past->usec;

                in_the_hour += past->automatic && past->source == transfer->source &&
                               since_usec < HOURS(1) - DELAY_USEC;
                require(past->vm != vm || since_usec >= REST_USEC, vm, "Rest= is broken");
        }
        require(!current.capped || in_the_hour < MOVES_PER_HOUR, vm, "MaxMovesPerHour= is broken");
        require(!current.windows || is_even_hour(transfer->usec) ||
                        is_even_hour(transfer->usec - DELAY_USEC),
                vm,
                "MoveWindows= is broken");
}

static void check_transfer(TestFleet *fleet, const TestVm *vm) {
        Reason reason = agent_move(test_vm_host(vm)->agent, test_vm_move_id(vm))->offer->reason;
        SeenTransfer transfer = { vm, test_vm_host(vm), fleet->now_usec, reason != REASON_DRAIN };
        bool optional = reason == REASON_CONSOLIDATE || reason == REASON_BALANCE;

        require(!has_kind(vm, "pinned"), vm, "Pin= is broken");
        require(!has_kind(vm, "ssd") || has_ssd(test_vm_target(vm)), vm, "Hosts= is broken");
        require(resources_fit(taken_on(fleet, test_vm_target(vm)), HOST_ROOM),
                vm,
                "its target is overfilled");
        require(test_vm_target(vm) != current.drained || fleet->now_usec < current.drained_usec + DELAY_USEC,
                vm,
                "its target is being drained");
        LIST_FOREACH(const TestVm, other, fleet->vms) {
                if (other == vm || !will_be_on(other, test_vm_target(vm)))
                        continue;
                require(!has_kind(vm, "apart") || !has_kind(other, "apart"), vm, "KeepApart= is broken");
                require(!optional || !has_kind(vm, "shy") || !has_kind(other, "shy"),
                        vm,
                        "PreferApart= is broken");
        }
        if (transfer.automatic)
                check_time(&transfer);

        g_array_append_val(current.transfers, transfer);
        reasons_seen[reason]++;
}

static const TestHost *random_host(const TestFleet *fleet) {
        return fleet->hosts->pdata[random_below(&current.random, fleet->hosts->len)];
}

/* Whoever starts VMs heeds room and bookings, and no rule. The VMs that are kept together start together. */
static void start_vm(TestFleet *fleet, const TestHost *host, const char *kind) {
        _cleanup_free_ char *name = xasprintf("%s-%u", kind, fleet->vms->len);
        uint64_t vcpus = 1 + random_below(&current.random, 3), gib = 1 + random_below(&current.random, 12);
        Resources taken = resources_add(taken_on(fleet, host), host->agent->booked);

        if (resources_fit(resources_add(taken, (Resources){ vcpus, gib * GIB }), HOST_ROOM))
                scenario_start_aged(fleet,
                                    host->name,
                                    name,
                                    vcpus,
                                    gib,
                                    SECONDS(1) << random_below(&current.random, 24));
}

static void start_any_vm(TestFleet *fleet) {
        const char *kind = kinds[random_below(&current.random, ELEMENTSOF(kinds))];

        if (!streq(kind, "with"))
                start_vm(fleet, random_host(fleet), kind);
}

static void end_any_vm(TestFleet *fleet) {
        const TestVm *vm = fleet->vms->pdata[random_below(&current.random, fleet->vms->len)];

        if (test_vm_is_active(vm) && !test_vm_target(vm) && !test_vm_is_paused(vm))
                scenario_end(fleet, vm->name);
}

static TestFleet *random_fleet(void) {
        TestFleet *fleet = scenario_new(4 + random_below(&current.random, 4), SETTINGS);

        fleet->on_transfer = check_transfer;
        LIST_FOREACH(const TestHost, host, fleet->hosts)
                if (has_ssd(host))
                        scenario_configure(fleet, host->name, "Host.Labels=ssd");
        if (current.seed % 3 == 0)
                scenario_configure(fleet, NULL, "Policy.Goal=balance");

        current.capped = random_chance(&current.random, 0.3);
        if (current.capped)
                scenario_configure(fleet, NULL, "Rules.MaxMovesPerHour=" G_STRINGIFY(MOVES_PER_HOUR));

        current.windows = random_chance(&current.random, 0.3);
        if (current.windows) {
                g_autoptr(GString) text = g_string_new("Rules.MoveWindows=0:00-1:00");

                for (int hour = 2; hour < 24; hour += 2)
                        g_string_append_printf(text, ", %d:00-%d:00", hour, hour + 1);
                scenario_configure(fleet, NULL, text->str);
        }

        const TestHost *home = random_host(fleet);
        for (int i = 0; i < 3; i++)
                start_vm(fleet, home, "with");
        for (size_t i = 0; i < 2 * (size_t) fleet->hosts->len; i++)
                start_any_vm(fleet);
        return fleet;
}

static void churn(TestFleet *fleet) {
        uint64_t drain_round = random_below(&current.random, 80);

        for (uint64_t round = 0; round < 40; round++) {
                scenario_run(fleet, random_below(&current.random, MINUTES(10)));
                if (round == drain_round) {
                        current.drained = random_host(fleet);
                        current.drained_usec = fleet->now_usec;
                        scenario_ask(fleet,
                                     current.drained->name,
                                     REQUEST_DRAIN,
                                     NULL,
                                     NULL,
                                     (RequestOptions){ 0 });
                } else if (random_chance(&current.random, 0.4))
                        start_any_vm(fleet);
                else
                        end_any_vm(fleet);
        }
}

/* A move can become worthwhile as its VM ages, so this waits for a long time without one, and not for a
 * fixed time. */
static void run_until_quiet(TestFleet *fleet) {
        size_t first = current.transfers->len, before;

        do {
                before = current.transfers->len;
                scenario_run(fleet, QUIET_USEC);
                for (size_t i = before; i < current.transfers->len; i++) {
                        const TestVm *vm = g_array_index(current.transfers, SeenTransfer, i).vm;
                        unsigned moves = 0;

                        for (size_t j = first; j <= i; j++)
                                moves += g_array_index(current.transfers, SeenTransfer, j).vm == vm;
                        require(moves <= LAST_MOVES_MAX, vm, "it doesn't come to rest");
                }
        } while (current.transfers->len > before);
}

static void check_settled(const TestFleet *fleet) {
        const TestHost *home = NULL;

        LIST_FOREACH(const TestVm, vm, fleet->vms) {
                require(!test_vm_target(vm) && !test_vm_is_paused(vm), vm, "its move hasn't ended");
                if (!test_vm_is_active(vm) || !has_kind(vm, "with"))
                        continue;
                require(!home || test_vm_host(vm) == home, vm, "KeepWith= is broken");
                home = test_vm_host(vm);
        }
}

TEST(no_move_breaks_a_rule_and_without_arrivals_the_fleet_comes_to_rest) {
        static const Reason expected[] = { REASON_CONSOLIDATE, REASON_BALANCE, REASON_REPAIR, REASON_DRAIN };

        for (current.seed = 1; current.seed <= SEEDS; current.seed++) {
                g_autoptr(GArray) transfers = g_array_new(false, false, sizeof(SeenTransfer));

                current.random = (Random){ current.seed };
                current.transfers = transfers;
                current.drained = NULL;

                _cleanup_(test_fleet_freep) TestFleet *fleet = random_fleet();
                churn(fleet);
                run_until_quiet(fleet);
                check_settled(fleet);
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
