/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Ranks hosts for a new VM and reserves room, for "larsctl place". It also keeps the class of lifetimes
 * that this host collects under Placement=lava. */

#include "policy/reasons/placement.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/forecast.h"
#include "policy/fleet/targets.h"
#include "policy/fleet/usable-room.h"
#include "policy/fleet/usual-size.h"
#include "policy/host/declaration.h"
#include "policy/host/group.h"
#include "policy/lifetime/lifetimes.h"
#include "policy/reasons/room-search.h"
#include "policy/records/ranked-host.h"
#include "policy/rules/rules.h"

#define HOUR_SECONDS 3600.0

static const double nilas_bucket_hours[] = { 0, 0.5, 1, 1.5, 2, 3, 4, 6, 12, 24, 168 };

static const double class_limit_hours[] = {
        [CLASS_UNDER_1H] = 1,
        [CLASS_UNDER_10H] = 10,
        [CLASS_UNDER_100H] = 100,
        [CLASS_LONGER] = INFINITY,
};
/* A host takes its own class until it is this full. */
#define LAVA_FULL_LOAD 0.9
/* It rises a class when it outlives the limit of its own by this factor. */
#define LAVA_PATIENCE 1.1

/* Under Placement=lars, beside the VM's misfit, which is in hosts. */
#define PRICE_WEIGHT 0.7
#define OUTLIVING_WEIGHT 0.5

/* Beyond every first key that score() gives. */
#define PAUSED_RANK 4

/* Long enough for a start, and short enough that a tool that gave up does no harm. */
#define DEFAULT_HOLD_USEC (2 * USEC_PER_MINUTE)

struct PlacementState {
        usec_t class_usec;     /* since when the host has had its class */
        GHashTable *residuals; /* Vm: those that count for that class, and didn't only fill a gap */
};

PlacementState *placement_new(void) {
        PlacementState *placement = new0(PlacementState, 1);

        placement->residuals = g_hash_table_new(NULL, NULL);
        return placement;
}

void placement_free(PlacementState *placement) {
        g_hash_table_unref(placement->residuals);
        free(placement);
}

/* --- This host's class --- */

static LifeClass class_of(double seconds) {
        LifeClass life_class = CLASS_UNDER_1H;

        while (life_class < CLASS_LONGER && seconds >= class_limit_hours[life_class] * HOUR_SECONDS)
                life_class++;
        return life_class;
}

static void set_class(Agent *agent, LifeClass life_class) {
        agent->status.life_class = life_class;
        agent->placement->class_usec = agent->now_usec;
        LIST_FOREACH(Vm, vm, agent->vms)
                g_hash_table_add(agent->placement->residuals, vm);
}

void placement_on_notice(Agent *agent, const Notice *notice) {
        if (notice->kind == NOTICE_VM_REMOVED)
                g_hash_table_remove(agent->placement->residuals, notice->vm);
        if (notice->kind != NOTICE_VM_ADDED)
                return;

        if (!agent->status.recycling)
                g_hash_table_add(agent->placement->residuals, notice->vm);
        if (agent->vms->len == 1 && agent->settings->placement == PLACEMENT_LAVA) {
                agent->status.recycling = false;
                set_class(agent, class_of(notice->vm->forecast->median_seconds));
        }
}

void placement_update_class(Agent *agent) {
        LifeClass life_class = agent->status.life_class;
        double hours =
                usec_to_seconds(usec_sub(agent->now_usec, agent->placement->class_usec)) / HOUR_SECONDS;

        if (agent->settings->placement != PLACEMENT_LAVA || agent->vms->len == 0)
                return;

        if (resources_load(agent->used, agent->room) > LAVA_FULL_LOAD)
                agent->status.recycling = true;
        if (g_hash_table_size(agent->placement->residuals) == 0)
                set_class(agent, life_class > CLASS_UNDER_1H ? life_class - 1 : CLASS_UNDER_1H);
        else if (hours > LAVA_PATIENCE * class_limit_hours[life_class])
                set_class(agent, life_class + 1);
}

/* --- Scoring hosts --- */

static double nilas_bucket(double life_seconds, double exit_seconds) {
        double pushed_hours = (life_seconds - exit_seconds) / HOUR_SECONDS;
        size_t bucket = 0;

        while (bucket + 1 < ELEMENTSOF(nilas_bucket_hours) && pushed_hours >= nilas_bucket_hours[bucket + 1])
                bucket++;
        return (double) bucket;
}

/* A gap on a host of the nearest higher class, else a host that is filling with this class, else any. */
static double lava_preference(double life_seconds, const Summary *summary) {
        LifeClass life_class = class_of(life_seconds);

        if (summary->recycling && summary->life_class > life_class)
                return summary->life_class - life_class;
        return CLASS_LONGER + (!summary->recycling && summary->life_class == life_class ? 1 : 2);
}

typedef struct NewVm {
        usec_t start_usec;
        Resources size;
        double life_seconds;
        SizeMix mix; /* only under Placement=lars */
} NewVm;

static NewVm
new_vm(const Agent *agent, usec_t now_usec, Resources size, const char *group, Declaration declared) {
        NewVm vm = { now_usec, size, lifetime_of_new_vm_seconds(agent, now_usec, size, group, declared) };

        if (agent->settings->placement == PLACEMENT_LARS)
                vm.mix = size_mix_of_fleet(agent);
        return vm;
}

/* A host that is dear to empty will stay busy anyway, so the VM should go there if it fits well, and rather
 * than to one that it would outlive. Both count by their logarithms, since they vary a thousandfold. */
static double lars_score(const Agent *agent, const Target *target, const NewVm *vm, double exit_seconds) {
        double cost_seconds = agent_migration_cost_seconds(agent);
        double outlived = log((vm->life_seconds + cost_seconds) / (exit_seconds + cost_seconds));

        return misfit_of(&vm->mix, target, vm->size) -
               PRICE_WEIGHT * log1p(target->summary->price_seconds / cost_seconds) +
               OUTLIVING_WEIGHT * fmax(outlived, 0);
}

/* Open hosts come first, then closed ones with the dearest to empty first, then those that are emptying,
 * then empty ones. Among the open ones Placement= decides, and then the tightest fit. */
static TargetScore score(Plan *plan, const Target *target, _unused_ const GPtrArray *vms, const void *data) {
        const NewVm *vm = data;
        const Summary *summary = target->summary;
        Placement placement = plan->agent->settings->placement;
        TargetScore result = { { [3] = -resources_load(resources_add(target->taken, vm->size),
                                                       summary->room) } };

        if (summary->state == HOST_EMPTY)
                result.keys[0] = 3;
        else if (target_is_closed(target)) {
                result.keys[0] = summary->emptying ? 2 : 1;
                result.keys[1] = -summary->price_seconds;
        } else if (placement != PLACEMENT_PACK) {
                double age_seconds = usec_to_seconds(usec_sub(vm->start_usec, target->summary_usec));
                double exit_seconds = fmax(summary->exit_seconds - age_seconds, 0);

                result.keys[1] =
                        placement == PLACEMENT_LAVA ? lava_preference(vm->life_seconds, summary) : 0;
                result.keys[2] = placement == PLACEMENT_LARS
                                         ? lars_score(plan->agent, target, vm, exit_seconds)
                                         : nilas_bucket(vm->life_seconds, exit_seconds);
        }
        return result;
}

static GPtrArray *rank_hosts(const Agent *agent,
                             usec_t now_usec,
                             Resources size,
                             const char *group,
                             Declaration declared,
                             const VmSettings *settings,
                             PlacedRoom placed,
                             Error *why) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        NewVm vm = new_vm(agent, now_usec, size, group, declared);
        const Target *holder = NULL;

        /* The room that is held for this very VM is free for it. */
        TARGET_FOREACH(target, plan)
                if (placed.host && streq(target->name, placed.host) && target->eligibility == ELIGIBLE) {
                        target->taken = resources_sub(target->taken, placed.size);
                        target->free = target_unplanned_room(target);
                        holder = target;
                }

        GPtrArray *hosts = plan_rank_for_new_vm(plan, size, settings, score, &vm, why);

        /* The same question gets the same answer. The holder checks the rules, since only it can tell the
         * VM's own booking from another's. */
        if (holder && resources_equal(placed.size, size)) {
                g_ptr_array_remove(hosts, (void *) holder->name);
                g_ptr_array_insert(hosts, 0, (void *) holder->name);
        }
        return hosts;
}

typedef struct StartedVm {
        NewVm vm;
        bool costly;
} StartedVm;

static TargetScore score_start(Plan *plan, const Target *target, const GPtrArray *vms, const void *data) {
        const StartedVm *started = data;
        TargetScore result = score(plan, target, vms, &started->vm);

        /* Something may be wrong with a host that is paused. */
        if (target->peer && target->summary->halted)
                result.keys[0] += PAUSED_RANK;
        if (!target->peer && started->costly && !target_is_closed(target))
                result.keys[0] = -1;
        if (!target->peer)
                result.keys[3] = nextafter(result.keys[3], -INFINITY);
        return result;
}

GPtrArray *placement_rank_for_start(Plan *plan, const Vm *vm, bool costly) {
        const Agent *agent = plan->agent;
        _cleanup_free_ char *group = vm_group_of(vm->info, vm->settings);
        Resources size = vm->life.size;
        Declaration declared = declaration_of_new_vm(agent, vm->settings, agent->now_usec);
        StartedVm started = { new_vm(agent, agent->now_usec, size, group, declared), costly };

        return plan_rank_for_new_vm(plan, size, vm->settings, score_start, &started, NULL);
}

size_t placement_rank_hosts(const Agent *agent,
                            usec_t now_usec,
                            Resources size,
                            const char *group,
                            Declaration declared,
                            const char **ret,
                            size_t limit) {
        g_autoptr(GPtrArray) hosts =
                rank_hosts(agent, now_usec, size, group, declared, NULL, (PlacedRoom){ 0 }, NULL);
        size_t count = MIN(limit, hosts->len);

        for (size_t i = 0; i < count; i++)
                ret[i] = hosts->pdata[i];
        return count;
}

const char *placement_best_host(const Agent *agent, usec_t now_usec, Resources size, const char *group) {
        const char *best = NULL;

        placement_rank_hosts(agent, now_usec, size, group, (Declaration){ 0 }, &best, 1);
        return best;
}

/* --- Ranking all hosts --- */

static const Target *target_called(Plan *plan, const char *name) {
        const Peer *peer = agent_peer(plan->agent, name);

        return peer ? plan_target(plan, peer) : plan_own_host(plan);
}

/* Hosts in service come first, and of those the one that has most of the size free. */
static int compare_unfit_hosts(const void *a, const void *b, void *data) {
        const Target *left = *(const Target *const *) a, *right = *(const Target *const *) b;
        const Resources *size = data;

        if (left->eligibility != right->eligibility)
                return left->eligibility == ELIGIBLE ? -1 : 1;

        double left_load = resources_load(*size, resources_add(left->free, (Resources){ 1, 1 }));
        double right_load = resources_load(*size, resources_add(right->free, (Resources){ 1, 1 }));
        if (left_load != right_load)
                return left_load < right_load ? -1 : 1;
        return strcmp(left->name, right->name);
}

static char *
obstacle_of(const Agent *agent, const Target *target, Resources size, const VmSettings *settings) {
        Error why = { "It can hold no room now." };

        if (target->eligibility != ELIGIBLE)
                return xstrdup("It is in maintenance.");
        if (!target_fits(target, size))
                return xstrdup("It has too little free room.");
        (void) rules_check_new_vm(agent, settings, target->peer, true, &why);
        return xstrdup(why.message);
}

/* Returns a new list of RankedHost: the hosts in `names`, and then the others that answer. */
static GPtrArray *
describe_ranking(const Agent *agent, GPtrArray *names, Resources size, const VmSettings *settings) {
        _cleanup_plan_ Plan *plan = plan_for_new_vm(agent);
        g_autoptr(GPtrArray) others = g_ptr_array_new();
        GPtrArray *hosts = NULL;

        LIST_FOREACH(char, name, names) {
                const Target *target = target_called(plan, name);
                bool open = target->summary->state != HOST_EMPTY && !target_is_closed(target);

                list_append(
                        &hosts,
                        record_from(&ranked_host_schema, &(RankedHost){ name, open || name_index == 0 }));
        }

        TARGET_FOREACH(target, plan)
                if (target->eligibility != INELIGIBLE_UNKNOWN &&
                    !g_ptr_array_find(names, target->name, NULL))
                        g_ptr_array_add(others, target);
        g_ptr_array_sort_with_data(others, compare_unfit_hosts, &size);
        LIST_FOREACH(const Target, target, others) {
                RankedHost *host = record_new(&ranked_host_schema);

                *host = (RankedHost){ xstrdup(target->name),
                                      false,
                                      obstacle_of(agent, target, size, settings) };
                list_append(&hosts, host);
        }
        return hosts;
}

/* A VM can follow its volume only to a host that can say that it has it. */
static void put_unchecking_hosts_last(const Agent *agent, GPtrArray *names) {
        for (guint i = 0, left = names->len; left > 0; left--) {
                const Peer *peer = agent_peer(agent, names->pdata[i]);

                if (peer && !agent_peer_summary(agent, peer)->summary->checks_needs)
                        g_ptr_array_add(names, g_ptr_array_steal_index(names, i));
                else
                        i++;
        }
}

static int resolve_settings(const Agent *agent, const VmInfo *info, VmSettings **ret, Error *error) {
        Error why = { "" };
        _cleanup_record_ VmSettings *settings =
                vm_settings_resolve(agent->settings, info->name, info->settings, &why);

        if (!isempty(why.message))
                return error_set(error, -EINVAL, "The VM's metadata has a wrong setting: %s", why.message);
        *ret = TAKE_PTR(settings);
        return 0;
}

int placement_rank_all(
        const Agent *agent, usec_t now_usec, const VmInfo *info, GPtrArray **ret, Error *error) {
        _cleanup_record_ VmSettings *settings = NULL;
        Resources size = info->size;

        int r = resolve_settings(agent, info, &settings, error);
        if (r < 0)
                return r;

        if (size.vcpus == 0 || size.memory_bytes == 0) {
                Resources usual = fleet_usual_vm_size(agent);

                size = (Resources){ size.vcpus ?: usual.vcpus, size.memory_bytes ?: usual.memory_bytes };
        }

        _cleanup_free_ char *group = vm_group_of(info, settings);
        g_autoptr(GPtrArray) names = rank_hosts(agent,
                                                now_usec,
                                                size,
                                                group,
                                                declaration_of_new_vm(agent, settings, now_usec),
                                                settings,
                                                room_search_find_placed(agent, info->name),
                                                NULL);
        if (info->size.memory_bytes == 0)
                put_unchecking_hosts_last(agent, names);
        *ret = describe_ranking(agent, names, size, settings);
        return 0;
}

/* --- Reserving --- */

/* `rule` is the one that forbade the best host, or is empty if none had the room. */
static int refuse_vm(Agent *agent,
                     Resources size,
                     const RequestOptions *options,
                     const GPtrArray *ranking,
                     const Error *rule,
                     Error *error) {
        _cleanup_free_ char *reasons = ranked_hosts_explain(ranking);

        if (!isempty(rule->message))
                return error_set(error, -EPERM, "The VM's rules allow no host that has room.%s", reasons);
        if (!options->dry_run)
                agent_notify(agent, (Notice){ NOTICE_ROOM_WANTED, .size = size, .new_vm = true });
        return error_set(error,
                         -EPERM,
                         "No host has %s and %s free. \"larsctl make-room\" can clear them.%s",
                         FORMAT_QUANTITY(size.vcpus, "vCPU"),
                         FORMAT_SIZE(size.memory_bytes),
                         reasons);
}

int placement_reserve(Agent *agent, const VmInfo *info, const RequestOptions *options, Answer *answer) {
        Error *error = &answer->error, why = { "" };

        if (info->size.vcpus == 0 || info->size.memory_bytes == 0)
                return error_set(error, -EINVAL, "A VM needs a vCPU and some memory.");

        _cleanup_record_ VmSettings *settings = NULL;
        int r = resolve_settings(agent, info, &settings, error);
        if (r < 0)
                return r;

        const char *name = strlen(strempty(info->name)) <= PLACED_NAME_BYTES_MAX ? info->name : NULL;
        _cleanup_free_ char *group = vm_group_of(info, settings);
        g_autoptr(GPtrArray) hosts = rank_hosts(agent,
                                                agent->now_usec,
                                                info->size,
                                                group,
                                                declaration_of_new_vm(agent, settings, agent->now_usec),
                                                settings,
                                                room_search_find_placed(agent, name),
                                                &why);
        _cleanup_list_ GPtrArray *ranking = describe_ranking(agent, hosts, info->size, settings);
        if (hosts->len == 0 && !options->define_only)
                return refuse_vm(agent, info->size, options, ranking, &why, error);

        RequestOptions room = *options;
        room.for_usec = options->for_usec > 0 ? options->for_usec : DEFAULT_HOLD_USEC;
        room.size = info->size;
        return room_search_reserve(agent,
                                   &room,
                                   name,
                                   info->id,
                                   settings,
                                   hosts,
                                   needs_check_new(agent, info, ranking, options),
                                   answer);
}
