/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Says which of a new VM's needs are checked, and judges its disks and media. The rest are judged as for a
 * move. */

#include "policy/rules/preflight-new-vm.h"

#include "base/alloc.h"
#include "policy/records/disk-copy.h"
#include "policy/records/leftover.h"
#include "policy/rules/preflight.h"

/* The verdict on a host that lacks each kind. One that isn't listed is not checked. libvirt compares CPUs
 * more strictly than a start does, so a model that no host seems to have rules none out. */
static const NewVmVerdict if_lacking[NEED_KIND_COUNT] = {
        [NEED_EMULATOR] = NEW_VM_NEED_UNMET,
        [NEED_MACHINE] = NEW_VM_NEED_UNMET,
        [NEED_FIRMWARE] = NEW_VM_NEED_UNMET,
        [NEED_TPM] = NEW_VM_NEED_UNMET,
        [NEED_HUGE_PAGES] = NEW_VM_NEED_UNMET,
        [NEED_NODES] = NEW_VM_NEED_UNMET,
        [NEED_CPUS] = NEW_VM_NEED_UNMET,
        [NEED_BRIDGE] = NEW_VM_NEED_UNMET,
        [NEED_NETWORK] = NEW_VM_NEED_UNMET,
        [NEED_INTERFACE] = NEW_VM_NEED_UNMET,
        [NEED_FILTER] = NEW_VM_NEED_UNMET,
        [NEED_SECRET] = NEW_VM_NEED_UNMET,
        [NEED_ADDRESS] = NEW_VM_NEED_UNMET,
        [NEED_CONSOLE_NETWORK] = NEW_VM_NEED_UNMET,
        [NEED_PORT] = NEW_VM_NEED_UNMET,
        [NEED_VSOCK] = NEW_VM_NEED_UNMET,
        [NEED_TAP] = NEW_VM_NEED_UNMET,
        [NEED_SECURITY_DRIVER] = NEW_VM_NEED_UNMET,
        [NEED_RESOURCE_CONTROL] = NEW_VM_NEED_UNMET,
        [NEED_TSC] = NEW_VM_NEED_UNMET,
        [NEED_CPU] = NEW_VM_NEED_DOUBTFUL,
        [NEED_DISK] = NEW_VM_NEED_DOUBTFUL,
        [NEED_MEDIUM] = NEW_VM_NEED_DOUBTFUL,
        [NEED_FILE] = NEW_VM_NEED_DOUBTFUL,
        [NEED_DIRECTORY] = NEW_VM_NEED_DOUBTFUL,
        [NEED_PREPARED_TAP] = NEW_VM_NEED_DOUBTFUL,
        [NEED_LOCAL_SERVER] = NEW_VM_NEED_DOUBTFUL,
};

bool preflight_new_vm_checks(const Need *need) {
        int kind = need_kind(need);

        return kind >= 0 && if_lacking[kind] != NEW_VM_NEED_MET && !need->optional &&
               (kind == NEED_EMULATOR || !isempty(need->name));
}

static bool is_unused_leftover(const char *found) {
        _cleanup_free_ char *state = facts_get(found, FACT_LEFTOVER);

        return streq(state, name_of(&leftover_state_names, LEFTOVER_UNUSED));
}

static bool is_usable(const Need *need, const char *found) {
        return !isempty(found) && found[0] != '!' &&
               !(need_kind(need) == NEED_DISK && is_unused_leftover(found));
}

/* A path on a network file system may well lead to the asking host's own disk. Reading a large medium would
 * take too long, so its size stands for its contents. */
static bool may_be_same(const Need *need, const char *found, const char *asker_found) {
        if (!facts_have(found, FACT_LOCAL) || facts_prove_same(found, asker_found))
                return true;
        return need_kind(need) == NEED_MEDIUM &&
               !(facts_have(found, FACT_MODE) && facts_have(asker_found, FACT_MODE)) &&
               facts_number(found, FACT_BYTES) == facts_number(asker_found, FACT_BYTES);
}

/* Whoever names a path means the file that they see there. */
static NewVmVerdict
judge_storage(const Need *need, const char *found, const char *asker_found, bool may_copy, Error *why) {
        const char *noun = need_kind(need) == NEED_DISK ? "disk" : "file";
        /* An overlay would outlast the copy of its base. */
        bool wants_copy =
                may_copy && facts_have(asker_found, FACT_MODE) && !facts_have(need->value, FACT_IS_BASE);
        bool copies = wants_copy && !facts_have(asker_found, FACT_INDIRECT);

        if (isempty(found))
                return error_set(why,
                                 copies ? NEW_VM_NEED_COPIED : NEW_VM_NEED_DOUBTFUL,
                                 "It lacks the %s %s%s.",
                                 noun,
                                 need->name,
                                 wants_copy && !copies ? ", and a copy needs " CANONICAL_PATH_TEXT : "");
        if (found[0] == '!')
                return error_set(why,
                                 NEW_VM_NEED_UNMET,
                                 "It can't provide the %s %s: %s.",
                                 noun,
                                 need->name,
                                 found + 1);
        if (!is_usable(need, found))
                return error_set(
                        why,
                        NEW_VM_NEED_UNMET,
                        "Its %s is an old copy that a move has left there; see \"larsctl leftovers\".",
                        need->name);
        if (!is_usable(need, asker_found) || may_be_same(need, found, asker_found))
                return NEW_VM_NEED_MET;
        return error_set(why,
                         copies && is_unused_leftover(found) ? NEW_VM_NEED_COPIED : NEW_VM_NEED_UNMET,
                         "Its %s is another file than the one on the host that asks.",
                         need->name);
}

NewVmVerdict
preflight_new_vm(const Need *need, const char *found, const char *asker_found, bool may_copy, Error *why) {
        if (need_is_storage(need))
                return judge_storage(need, found, asker_found, may_copy, why);
        return preflight_host_has(need, found, why) ? NEW_VM_NEED_MET : if_lacking[need_kind(need)];
}
