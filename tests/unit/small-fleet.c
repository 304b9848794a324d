/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Draws small fleets, builds them, and judges plans for them as the manual's rules say. */

#include "tests/unit/small-fleet.h"

#include "base/alloc.h"
#include "base/random.h"
#include "policy/host/backoff.h"

#define GROUPS 2
/* [Overload] CPU=, which lets a host's guests use three CPUs in four. */
#define BUSY_PERCENT 75

/* --- Drawing --- */

static unsigned draw(Random *random, unsigned least, unsigned most) {
        return least + (unsigned) random_below(random, most - least + 1);
}

static unsigned draw_group(Random *random, double chance) {
        return random_chance(random, chance) ? draw(random, 1, GROUPS) : 0;
}

/* `rules` scales the chance of each. */
static SmallVm draw_vm(Random *random, double rules, bool huge_pages) {
        SmallVm vm = { 0 };

        vm.vcpus = draw(random, 1, 8);
        vm.gib = draw(random, 1, 24);
        vm.busy_cpus = random_chance(random, 0.3 * rules) ? draw(random, 1, vm.vcpus) : 0;
        vm.in_huge_pages = huge_pages && random_chance(random, 0.4);
        vm.needs_label = random_chance(random, 0.15 * rules);
        vm.pinned = random_chance(random, 0.02 * rules);
        vm.apart_group = draw_group(random, 0.4 * rules);
        vm.apart_is_soft = random_chance(random, 0.2);
        vm.with_group = draw_group(random, 0.2 * rules);
        for (size_t i = 0; i < SMALL_PEERS_MAX; i++)
                vm.refused_by[i] = random_chance(random, 0.1 * rules);
        return vm;
}

/* Each peer gets room for a random share of the VMs, and a little more, so that most fleets are tight. */
SmallFleet small_fleet_draw(uint64_t seed) {
        Random random = { seed };
        SmallFleet small = { 0 };
        double rules = 0.5 * draw(&random, 0, 2);
        bool huge_pages = random_chance(&random, 0.2), copies = random_chance(&random, 0.3);
        unsigned slack = draw(&random, 0, 3);

        small.n_peers = draw(&random, 2, SMALL_PEERS_MAX);
        small.n_vms = draw(&random, 3, SMALL_VMS_MAX);
        for (size_t i = 0; i < small.n_vms; i++) {
                SmallVm *vm = &small.vms[i];
                SmallPeer *peer = &small.peers[random_below(&random, small.n_peers)];

                *vm = copies && i > 0 && random_chance(&random, 0.6) ? vm[-1]
                                                                     : draw_vm(&random, rules, huge_pages);
                peer->vcpus += vm->vcpus;
                peer->gib += vm->gib;
                peer->huge_gib += vm->in_huge_pages ? vm->gib : 0;
        }

        for (size_t i = 0; i < small.n_peers; i++) {
                SmallPeer *peer = &small.peers[i];

                peer->vcpus += draw(&random, 0, 3 * slack);
                peer->gib += draw(&random, 0, 4 * slack);
                peer->cpus = random_chance(&random, 0.3) ? 4 * draw(&random, 1, 2) : 128;
                peer->has_label = random_chance(&random, 0.6);
                peer->in_maintenance = random_chance(&random, 0.03);
                peer->apart_group = draw_group(&random, 0.2 * rules);
                peer->with_group = i < GROUPS && random_chance(&random, 0.1 * rules) ? (unsigned) i + 1 : 0;
                if (copies && i > GROUPS - 1 && peer[-1].with_group == 0 && random_chance(&random, 0.5))
                        *peer = peer[-1];
        }
        return small;
}

/* --- Building. Each peer also runs one pinned VM of 1 vCPU and 1 GiB. --- */

static void
add_rule(GString *settings, const char *vm, const char *key, const char *prefix, unsigned group) {
        if (group > 0)
                g_string_append_printf(settings, "; VM %s.%s=%s%u", vm, key, prefix, group);
}

static char *settings_of(const SmallFleet *small) {
        GString *settings = g_string_new("Policy.Goal=maintenance; Agent.Mode=advise; VM on-*.Pin=yes");

        g_string_append_printf(
                settings, "; Overload.CPU=%d%%; Host.VCPUs=64; Host.Memory=256G", BUSY_PERCENT);
        for (size_t i = 0; i < small->n_vms; i++) {
                const SmallVm *vm = &small->vms[i];
                _cleanup_free_ char *name = xasprintf("vm%zu", i);

                add_rule(settings,
                         name,
                         vm->apart_is_soft ? "PreferApart" : "KeepApart",
                         "apart",
                         vm->apart_group);
                add_rule(settings, name, "KeepWith", "with", vm->with_group);
                add_rule(settings, name, "Hosts", "label", vm->needs_label);
                if (vm->pinned)
                        g_string_append_printf(settings, "; VM %s.Pin=yes", name);
        }
        for (size_t i = 0; i < small->n_peers; i++) {
                _cleanup_free_ char *name = xasprintf("on-%c", (char) ('b' + i));

                add_rule(settings, name, "KeepApart", "apart", small->peers[i].apart_group);
                add_rule(settings, name, "KeepWith", "with", small->peers[i].with_group);
        }
        return g_string_free(settings, false);
}

static void build_peer(TestFleet *fleet, const SmallPeer *peer, const char *name) {
        TestHost *host = scenario_host(fleet, name);
        _cleanup_free_ char *vm = xasprintf("on-%s", name),
                            *settings = xasprintf("Host.VCPUs=%u; Host.Memory=0; Host.MemoryReserve=0%%; "
                                                  "Host.MemoryReserveMin=0; Host.Labels=%s",
                                                  peer->vcpus + 1,
                                                  peer->has_label ? "label1" : "other");

        host->info.cpus = peer->cpus;
        host->info.memory_bytes = (peer->gib + 1) * GIB;
        host->info.huge_page_bytes = peer->huge_gib * GIB;
        (void) scenario_step(fleet, name, &(Event){ EVENT_HOST_UP, .host = host->info }, NULL);
        scenario_configure(fleet, name, settings);
        scenario_start(fleet, name, vm, 1, 1);
        if (peer->in_maintenance)
                scenario_ask(
                        fleet, name, REQUEST_DRAIN, NULL, NULL, (RequestOptions){ .for_usec = HOURS(24) });
}

static void build_vm(TestFleet *fleet, const SmallVm *small, const char *name) {
        TestVm *vm = scenario_start(fleet, "a", name, small->vcpus, small->gib);

        if (small->in_huge_pages) {
                _cleanup_free_ char *bytes = xasprintf("%" G_GUINT64_FORMAT, (guint64) (small->gib * GIB));

                needs_add(&vm->needs, NEED_HUGE_PAGES, "2048", bytes);
                scenario_report(fleet, vm);
        }
}

/* What host a would have learned from readings and from earlier offers. */
static void teach(Agent *agent, const SmallFleet *small) {
        for (size_t i = 0; i < small->n_vms; i++) {
                _cleanup_free_ char *name = xasprintf("vm%zu", i);
                Vm *vm = agent_vm_by_name(agent, name);

                vm->demand = (Demand){ small->vms[i].busy_cpus };
                for (size_t peer = 0; peer < small->n_peers; peer++)
                        if (small->vms[i].refused_by[peer] ||
                            (small->vms[i].in_huge_pages && small->peers[peer].huge_gib == 0))
                                backoff_remember(agent,
                                                 vm,
                                                 (char[]){ (char) ('b' + peer), 0 },
                                                 MECHANISM_LIVE,
                                                 REFUSAL_NETWORK,
                                                 "It lacks something.");
        }
}

TestFleet *small_fleet_build(const SmallFleet *small) {
        g_autofree char *settings = settings_of(small);
        TestFleet *fleet = scenario_new(small->n_peers + 1, settings);

        /* The model knows a host's room only from Memory=, which would hide its huge pages. */
        fleet->may_overfill = true;
        for (size_t i = 0; i < small->n_peers; i++)
                build_peer(fleet, &small->peers[i], (char[]){ (char) ('b' + i), 0 });
        for (size_t i = 0; i < small->n_vms; i++) {
                _cleanup_free_ char *name = xasprintf("vm%zu", i);

                build_vm(fleet, &small->vms[i], name);
        }
        scenario_run(fleet, SECONDS(30));
        teach(scenario_agent(fleet, "a"), small);
        return fleet;
}

/* --- Judging. These look at the first `count` VMs alone. --- */

static bool peer_holds(const SmallFleet *small, const SmallPlan *plan, size_t count, int index) {
        const SmallPeer *peer = &small->peers[index];
        unsigned vcpus = 0, busy_cpus = 0, gib[2] = { 0 };

        for (size_t i = 0; i < count; i++)
                if (plan->peers[i] == index) {
                        vcpus += small->vms[i].vcpus;
                        busy_cpus += small->vms[i].busy_cpus;
                        gib[small->vms[i].in_huge_pages] += small->vms[i].gib;
                }
        return vcpus <= peer->vcpus && gib[false] <= peer->gib - peer->huge_gib &&
               gib[true] <= peer->huge_gib &&
               (vcpus + 1 <= peer->cpus || 100 * busy_cpus <= BUSY_PERCENT * peer->cpus);
}

/* Whether the last of them breaks no rule, beside those before it. */
static bool last_is_allowed(const SmallFleet *small, const SmallPlan *plan, size_t count) {
        const SmallVm *vm = &small->vms[count - 1];
        int index = plan->peers[count - 1];

        for (size_t i = 0; i + 1 < count; i++) {
                const SmallVm *other = &small->vms[i];

                if (vm->with_group > 0 && vm->with_group == other->with_group && plan->peers[i] != index)
                        return false;
                if (vm->apart_group > 0 && vm->apart_group == other->apart_group && index != STAYS &&
                    plan->peers[i] == index && !(vm->apart_is_soft && other->apart_is_soft))
                        return false;
        }
        if (index == STAYS)
                return true;

        /* A group that is on a host which is being drained is about to leave it. */
        for (size_t i = 0; i < small->n_peers; i++)
                if (vm->with_group > 0 && vm->with_group == small->peers[i].with_group &&
                    !small->peers[i].in_maintenance && (int) i != index)
                        return false;

        const SmallPeer *peer = &small->peers[index];
        return !vm->pinned && !vm->refused_by[index] && !peer->in_maintenance &&
               (peer->has_label || !vm->needs_label) &&
               (vm->apart_group == 0 || vm->apart_group != peer->apart_group) &&
               peer_holds(small, plan, count, index);
}

bool small_plan_is_allowed(const SmallFleet *small, const SmallPlan *plan) {
        for (size_t count = 1; count <= small->n_vms; count++)
                if (!last_is_allowed(small, plan, count))
                        return false;
        return true;
}

SmallScore small_plan_score(const SmallFleet *small, const SmallPlan *plan) {
        bool cramped_groups[GROUPS + 1] = { 0 };
        SmallScore score = { 0 };

        for (size_t i = 0; i < small->n_vms; i++) {
                const SmallVm *vm = &small->vms[i];

                if (plan->peers[i] == STAYS)
                        continue;

                score.n_moved++;
                if (vm->vcpus > small->peers[plan->peers[i]].cpus && !cramped_groups[vm->with_group]) {
                        score.n_cramped++;
                        cramped_groups[vm->with_group] = vm->with_group > 0;
                }
        }
        return score;
}

/* Counts through all plans like an odometer, and skips only those that begin with a broken rule. */
SmallScore small_fleet_best_score(const SmallFleet *small) {
        SmallPlan plan = { { STAYS } };
        SmallScore best = { 0 };

        for (size_t count = 1; count > 0;) {
                bool allowed = last_is_allowed(small, &plan, count);

                if (allowed && count < small->n_vms) {
                        plan.peers[count++] = STAYS;
                        continue;
                }

                SmallScore score = allowed ? small_plan_score(small, &plan) : best;
                if (score.n_moved > best.n_moved ||
                    (score.n_moved == best.n_moved && score.n_cramped < best.n_cramped))
                        best = score;
                while (count > 0 && ++plan.peers[count - 1] == (int) small->n_peers)
                        count--;
        }
        return best;
}
