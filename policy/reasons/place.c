/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Names a host for a new VM: the planner's order, less the hosts that the VM's rules forbid, with those that
 * its soft rules dislike at the end. The first that still has the room holds it. Nothing makes way. */

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "policy/power/power.h"
#include "policy/reasons/state.h"
#include "policy/rules/rules.h"

/* Long enough for a start, and short enough that a tool that gave up does no harm. */
#define DEFAULT_HOLD_USEC (2 * USEC_PER_MINUTE)

int place_find(Agent *agent, const VmInfo *info, const RequestOptions *options, Answer *answer) {
        Error *error = &answer->error, why = { "" };

        if (info->size.vcpus == 0 || info->size.memory_bytes == 0)
                return error_set(error, -EINVAL, "A VM needs a vCPU and some memory.");

        _cleanup_record_ VmSettings *settings =
                vm_settings_resolve(agent->settings, info->name, info->settings, &why);
        if (!isempty(why.message))
                return error_set(error, -EINVAL, "The VM's metadata has a wrong setting: %s", why.message);

        _cleanup_free_ char *group = vm_group_of(info, settings);
        _cleanup_free_ const char **ranked = new0(const char *, agent->peers->len + 1);
        size_t count = placement_rank_hosts(
                agent, agent->now_usec, info->size, group, ranked, agent->peers->len + 1);
        if (count == 0 && !options->dry_run)
                power_want(agent, info->size);
        if (count == 0)
                return error_set(error,
                                 -EPERM,
                                 "No host has %" PRIu64
                                 " vCPUs and %s free. \"larsctl make-room\" can clear them.",
                                 info->size.vcpus,
                                 FORMAT_SIZE(info->size.memory_bytes));

        g_autoptr(GPtrArray) hosts = g_ptr_array_new(), disliked = g_ptr_array_new();
        for (size_t i = count; i-- > 0;) {
                const Peer *peer = agent_peer(agent, ranked[i]);

                if (rules_welcome(agent, settings, peer, true, &why) == REFUSAL_NONE)
                        g_ptr_array_insert(rules_welcome(agent, settings, peer, false, NULL) == REFUSAL_NONE
                                                   ? hosts
                                                   : disliked,
                                           0,
                                           (void *) ranked[i]);
        }
        g_ptr_array_extend(hosts, disliked, NULL, NULL);
        if (hosts->len == 0)
                return error_set(
                        error, -EPERM, "The VM's rules allow no host that has room. %s", why.message);

        RequestOptions room = { .for_usec = options->for_usec > 0 ? options->for_usec : DEFAULT_HOLD_USEC,
                                .dry_run = options->dry_run,
                                .size = info->size };
        return room_hold(agent, &room, settings, hosts, answer);
}
