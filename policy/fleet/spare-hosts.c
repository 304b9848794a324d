/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks for a host for each VM of the hosts that SpareHosts= says may be lost. */

#include "policy/fleet/spare-hosts.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/words.h"
#include "policy/fleet/search.h"

/* Beyond this many, the smallest VMs of the lost peers count only in the sum. */
#define PEER_VMS_MAX 256
/* A search on a large, tight fleet takes under a hundredth of this. */
#define WATCH_USEC (10 * USEC_PER_SEC)

/* The same order on every host, so that they agree. */
static int compare_rooms(const void *left, const void *right) {
        const Target *a = *(const Target *const *) left, *b = *(const Target *const *) right;
        Resources x = a->summary->room, y = b->summary->room;

        if (x.memory_bytes != y.memory_bytes)
                return x.memory_bytes > y.memory_bytes ? -1 : 1;
        return x.vcpus != y.vcpus ? compare_sizes(x, y) : strcmp(a->name, b->name);
}

/* --- The loss of this host --- */

/* Returns the peers that are lost with it, which the plan then doesn't use. */
static GPtrArray *lose_peers(Plan *plan, uint32_t count) {
        GPtrArray *lost = g_ptr_array_new();

        TARGET_FOREACH(target, plan)
                if (target->eligibility == ELIGIBLE)
                        g_ptr_array_add(lost, target);
        g_ptr_array_sort(lost, compare_rooms);
        g_ptr_array_set_size(lost, (int) MIN(count, lost->len));
        LIST_FOREACH(Target, target, lost)
                target->eligibility = INELIGIBLE_UNKNOWN;
        return lost;
}

static bool sum_is_lacking(Plan *plan, const GPtrArray *lost, Error *what) {
        Resources spare = { 0 }, wanted = { 0 };

        TARGET_FOREACH(target, plan)
                if (target->eligibility == ELIGIBLE)
                        spare = resources_add(spare, target->free);
        LIST_FOREACH(const Vm, vm, plan->agent->vms)
                if (!vm->move || vm->move->incoming)
                        wanted = resources_add(wanted, vm->life.size);
        LIST_FOREACH(const Target, target, lost)
                wanted = resources_add(wanted, target->taken);

        if (resources_fit(wanted, spare))
                return false;
        return error_set(what,
                         true,
                         "SpareHosts=%" PRIu32
                         " needs %s and %s free on the other hosts, which have %" PRIu64 " and %s.",
                         plan->agent->settings->spare_hosts,
                         FORMAT_QUANTITY(wanted.vcpus, "vCPU"),
                         FORMAT_SIZE(wanted.memory_bytes),
                         spare.vcpus,
                         FORMAT_SIZE(spare.memory_bytes));
}

static void peer_vm_free(void *pointer) {
        Vm *vm = pointer;

        record_unref(vm->info);
        record_unref(vm->settings);
        free(vm->life.vm_id);
        free(vm->life.name);
        free(vm);
}

/* Of a peer's VMs only the sizes are known. */
static GPtrArray *vms_of_peers(const GPtrArray *lost) {
        GPtrArray *vms = g_ptr_array_new_with_free_func(peer_vm_free);

        LIST_FOREACH(const Target, target, lost)
                LIST_FOREACH(const VmSizeCount, lot, target->summary->vm_sizes)
                        for (uint32_t i = 0; i < lot->count && vms->len < PEER_VMS_MAX; i++) {
                                Vm *vm = new0(Vm, 1);

                                vm->info = record_new(&vm_info_schema);
                                vm->settings = vm_settings_new();
                                vm->life = (Life){ .vm_id = xasprintf("/%u", vms->len),
                                                   .name = xasprintf("a VM of %s", target->name),
                                                   .size = lot->size };
                                g_ptr_array_add(vms, vm);
                        }
        return vms;
}

/* The roomiest host leaves the others as they are for the VMs that follow. */
static TargetScore score_room(_unused_ Plan *plan,
                              const Target *target,
                              _unused_ const GPtrArray *vms,
                              _unused_ const void *data) {
        return (TargetScore){ { -(double) target->free.memory_bytes } };
}

static bool a_vm_is_left(Plan *plan, const GPtrArray *lost, Error *what) {
        const Agent *agent = plan->agent;
        g_autoptr(GPtrArray) peer_vms = vms_of_peers(lost);
        g_autofree SearchEntry *entries = g_new0(SearchEntry, agent->vms->len + peer_vms->len);
        size_t n_entries = 0;

        LIST_FOREACH(const Vm, vm, agent->vms)
                entries[n_entries++].vm = vm;
        LIST_FOREACH(const Vm, vm, peer_vms)
                entries[n_entries++].vm = vm;

        size_t n_left = plan_search(plan, entries, n_entries, score_room, NULL, 0);
        if (n_left == 0)
                return false;

        const SearchEntry *left = entries;
        while (left->refusal == REFUSAL_NONE)
                left++;

        g_autoptr(GString) hosts = g_string_new("this host");
        LIST_FOREACH(const Target, target, lost)
                g_string_append_printf(hosts, " and %s", target->name);
        _cleanup_free_ char *more = n_left > 1 ? xasprintf(", nor could %zu more", n_left - 1) : NULL;
        return error_set(what,
                         true,
                         "SpareHosts=%" PRIu32
                         " isn't kept: with %s lost, %s (%s, %s) couldn't start elsewhere%s. %s",
                         agent->settings->spare_hosts,
                         hosts->str,
                         left->vm->life.name,
                         FORMAT_QUANTITY(left->vm->life.size.vcpus, "vCPU"),
                         FORMAT_SIZE(left->vm->life.size.memory_bytes),
                         strempty(more),
                         left->why.message);
}

bool spare_hosts_are_lacking(const Agent *agent, Error *what) {
        if (agent->settings->spare_hosts == 0)
                return false;

        _cleanup_plan_ Plan *plan = plan_for_loss(agent);
        g_autoptr(GPtrArray) lost = lose_peers(plan, agent->settings->spare_hosts - 1);
        return sum_is_lacking(plan, lost, what) || a_vm_is_left(plan, lost, what);
}

void spare_hosts_on_notice(SpareHostsWatch *watch, const Notice *notice) {
        watch->outdated |= notice->kind == NOTICE_VM_ADDED || notice->kind == NOTICE_VM_REMOVED ||
                           notice->kind == NOTICE_PEER_SUMMARY || notice->kind == NOTICE_RECONSIDER;
}

usec_t spare_hosts_poll(Agent *agent, SpareHostsWatch *watch) {
        usec_t due_usec = agent->settings->spare_hosts > 0 && watch->judged_usec > 0
                                  ? usec_add(watch->judged_usec, MIN(agent->pace_usec, WATCH_USEC))
                                  : 0;

        if (!watch->outdated)
                return USEC_INFINITY;
        if (agent->now_usec < due_usec)
                return due_usec;

        Error lack;
        if (!spare_hosts_are_lacking(agent, &lack))
                lack.message[0] = '\0';
        if (!streq(lack.message, watch->lack.message)) {
                error_format(&watch->lack, "%s", lack.message);
                actions_announce(agent->actions, TOPIC_HOST, NULL, NULL);
        }
        watch->outdated = false;
        watch->judged_usec = agent->settings->spare_hosts > 0 ? agent->now_usec : 0;
        return USEC_INFINITY;
}

/* --- The loss of any host --- */

static int compare_lots(const void *left, const void *right) {
        return compare_sizes((*(const VmSizeCount *const *) left)->size,
                             (*(const VmSizeCount *const *) right)->size);
}

/* Adds the host's VMs to a list of VmSizeCount. */
static void add_lots(GPtrArray **lots, const Target *host, Resources largest) {
        LIST_FOREACH(VmSizeCount, lot, host->summary->vm_sizes)
                if (resources_fit(lot->size, largest))
                        list_append(lots, record_ref(lot));
        LIST_FOREACH(const Vm, vm, host->planned)
                if (resources_fit(vm->life.size, largest)) {
                        VmSizeCount *lot = record_new(&vm_size_count_schema);

                        *lot = (VmSizeCount){ vm->life.size, 1 };
                        list_append(lots, lot);
                }
}

/* `hosts` are in the order of compare_rooms(). */
static bool can_lose(const GPtrArray *hosts, const Target *lost, uint32_t n_losses, Resources largest) {
        g_autofree Target *copies = g_new(Target, hosts->len), **staying = g_new(Target *, hosts->len);
        _cleanup_list_ GPtrArray *lots = NULL;
        size_t n_staying = 0, n_more = n_losses - 1;

        LIST_FOREACH(const Target, host, hosts)
                if (host == lost || n_more > 0) {
                        n_more -= host != lost;
                        add_lots(&lots, host, largest);
                } else {
                        copies[n_staying] = *host;
                        staying[n_staying] = &copies[n_staying];
                        n_staying++;
                }

        if (lots)
                g_ptr_array_sort(lots, compare_lots);
        return plan_first_fit(staying, n_staying, lots);
}

const Target *spare_hosts_find_unspared(const GPtrArray *hosts, uint32_t n_losses, Resources largest) {
        g_autoptr(GPtrArray) sorted = g_ptr_array_sized_new(hosts->len);

        g_ptr_array_extend(sorted, (GPtrArray *) hosts, NULL, NULL);
        g_ptr_array_sort(sorted, compare_rooms);
        LIST_FOREACH(const Target, host, sorted)
                if (n_losses > 0 && !can_lose(sorted, host, n_losses, largest))
                        return host;
        return NULL;
}
