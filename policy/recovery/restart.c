/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Judges a dead host's VM by what that host last said of it. */

#include "policy/recovery/restart.h"

#include "base/alloc.h"
#include "policy/rules/preflight.h"

void restart_complete_facts(const Agent *agent,
                            const RosterEntry *vm,
                            const GPtrArray *own,
                            const char *manager,
                            RestartFacts *facts) {
        _cleanup_record_ VmSettings *resolved =
                vm_settings_resolve(agent->settings, vm->name, own, &(Error){ "" });
        const Move *move = agent_open_move(agent, vm->vm_id);
        const VmManifest *offered = move && move->started_usec > 0 ? move->offer->manifest : NULL;

        facts->settings = record_copy(resolved);
        if (!resolved->manager)
                facts->settings->manager = xstrdup(manager);
        facts->strict = settings_guard_is_strict(agent->settings);

        /* The copy that a move makes gets its definition and its autostart last. */
        if (offered) {
                facts->persistent |= offered->persistent;
                facts->autostart |= offered->autostart;
        }
}

static bool is_on_own_disk(const Need *need) {
        return facts_have(need->value, FACT_LOCAL);
}

/* Without its UEFI variables a VM gets new ones, and that destroys nothing. */
static bool loses_nvram(const Need *need) {
        return need_kind(need) == NEED_NVRAM && !facts_have(need->value, FACT_FILE_SYSTEM) &&
               !facts_have(need->value, FACT_PROOF "block:");
}

static Refusal check_state(const char *home, const RestartFacts *facts, Error *why) {
        LIST_FOREACH(const Need, need, facts->needs)
                if (need_kind(need) == NEED_DISK && is_on_own_disk(need))
                        return refuse(why,
                                      REFUSAL_STORAGE,
                                      "The disk %s is on a local file system of %s.",
                                      strempty(need->name),
                                      home);
        if (needs_find(facts->needs, NEED_TPM, NULL))
                return refuse(why, REFUSAL_STATE, "The state of its TPM is on %s.", home);

        const Need *device = needs_find(facts->needs, NEED_DEVICE, NULL);
        if (device)
                return refuse(why, REFUSAL_DEVICE, "It is tied to %s by %s.", home, strempty(device->name));
        return REFUSAL_NONE;
}

Refusal restart_check(const Agent *agent, const char *home, const RosterEntry *vm, Error *why) {
        const RestartFacts *facts = vm->restart;

        if (isempty(vm->vm_id) || strlen(vm->vm_id) > ROSTER_ID_BYTES_MAX || isempty(vm->name) ||
            strlen(vm->name) > RECOVERY_NAME_BYTES_MAX)
                return refuse(why, REFUSAL_OTHER, "%s has given it no valid name or UUID.", home);
        if (!roster_entry_is_described(vm))
                return refuse(
                        why,
                        REFUSAL_OTHER,
                        "%s has not said where its disks are: its larsd is older, or the VM changed just "
                        "before it fell silent.",
                        home);
        if (!isempty(facts->settings->manager))
                return refuse(why,
                              REFUSAL_MANAGED,
                              "It belongs to %s; recover it with that manager.",
                              facts->settings->manager);
        if (facts->settings->pin || facts->settings->mechanisms == 0)
                return refuse(why,
                              REFUSAL_RULE,
                              "It has %s.",
                              facts->settings->pin ? "Pin=yes" : "Mechanisms=none");

        Refusal refusal = check_state(home, facts, why);
        if (refusal != REFUSAL_NONE)
                return refusal;

        _cleanup_record_ VmManifest *manifest = restart_manifest(vm);
        _cleanup_record_ VmSettings *settings = restart_settings(vm);
        return preflight_source(agent->settings, settings, manifest->needs, MECHANISM_RESTART, why);
}

/* What a guest needs only while it runs or shuts down doesn't count, nor what it takes only as it starts if
 * it is to stay off. */
static bool counts(const Need *need, bool starts) {
        int kind = need_kind(need);

        if (kind == NEED_UNSTOPPABLE || kind == NEED_JOB || loses_nvram(need))
                return false;
        return starts ||
               (kind != NEED_PORT && kind != NEED_VSOCK && kind != NEED_TAP && kind != NEED_HUGE_PAGES);
}

VmManifest *restart_manifest(const RosterEntry *vm) {
        const RestartFacts *facts = vm->restart;
        VmManifest *manifest = record_new(&manifest_schema);

        *manifest = (VmManifest){ .vm_id = xstrdup(vm->vm_id),
                                  .name = xstrdup(vm->name),
                                  .size = facts->size,
                                  .persistent = facts->persistent,
                                  .autostart = facts->autostart,
                                  .definition = xstrdup(vm->definition) };
        LIST_FOREACH(const Need, need, facts->needs) {
                if (!counts(need, vm->running))
                        continue;

                /* No command can change the VM on a dead host, so a refusal mustn't name one. */
                Need *copy = record_copy(need);
                copy->origin = ORIGIN_UNKNOWN;
                set_string(&copy->arguments, NULL);
                set_string(&copy->defined_arguments, NULL);
                list_append(&manifest->needs, copy);
        }
        return manifest;
}

VmSettings *restart_settings(const RosterEntry *vm) {
        VmSettings *settings = record_copy(vm->restart->settings);

        settings->copy_disks = false;
        settings->drain_fallback = DRAIN_FALLBACK_SHUTDOWN; /* so that no refusal advises one */
        return settings;
}

Refusal restart_check_found(const Agent *agent, const RosterEntry *vm, const GPtrArray *needs, Error *why) {
        _cleanup_record_ VmSettings *settings = restart_settings(vm);
        _cleanup_list_ GPtrArray *judged = NULL;

        /* The dead host's own ISO or kernel can't be compared any more. The guest only reads it, so the
         * target's file of that name will do. A disk's base is a NEED_DISK here, and must be the same. */
        LIST_FOREACH(const Need, need, needs)
                if (need_kind(need) != NEED_MEDIUM || !is_on_own_disk(need) || isempty(need->found) ||
                    need->found[0] == '!')
                        list_append(&judged, record_ref(need));
        return preflight_target(agent->settings, settings, judged, MECHANISM_RESTART, false, why);
}

char *restart_remark(const RosterEntry *vm) {
        g_autoptr(GString) text = g_string_new(NULL);

        LIST_FOREACH(const Need, need, vm->restart->needs)
                if (loses_nvram(need))
                        g_string_append(
                                text,
                                " Its UEFI variables stay behind, so its boot entries may need mending.");
        if (vm->restart->has_snapshots)
                g_string_append(text, " libvirt's list of its snapshots and checkpoints stays behind.");
        if (vm->restart->saved)
                g_string_append(text, " Its saved memory stays behind.");
        if (vm->restart->has_password)
                g_string_append(text,
                                " Its console gets a new password, which \"virsh domdisplay "
                                "--include-password\" shows.");
        return text->len > 0 ? xstrdup(text->str + 1) : NULL;
}
