/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Builds and searches lists of what a VM needs of a host, and of the facts that identify its storage. */

#include "policy/records/need.h"

#include <errno.h>

#include "base/alloc.h"

DEFINE_NAMES(need_kind_names,
             [NEED_MANAGER] = "manager",
             [NEED_JOB] = "job",
             [NEED_DEVICE] = "device",
             [NEED_UNSAVABLE] = "unsavable",
             [NEED_UNSTOPPABLE] = "unstoppable",
             [NEED_UNCHECKED] = "unchecked",
             [NEED_SNAPSHOT] = "snapshot",
             [NEED_CHECKPOINT] = "checkpoint",
             [NEED_PAUSED] = "paused",
             [NEED_INACTIVE_DISKS] = "inactive-disks",
             [NEED_PASSWORD] = "password",
             [NEED_SHARED_TPM] = "shared-tpm",
             [NEED_TUNNEL] = "tunnel",
             [NEED_IDENTITY] = "identity",
             [NEED_HOST] = "host",
             [NEED_EMULATOR] = "emulator",
             [NEED_MACHINE] = "machine",
             [NEED_QEMU] = "qemu",
             [NEED_CPU] = "cpu",
             [NEED_FIRMWARE] = "firmware",
             [NEED_NVRAM] = "nvram",
             [NEED_TPM] = "tpm",
             [NEED_HUGE_PAGES] = "huge-pages",
             [NEED_NODES] = "nodes",
             [NEED_CPUS] = "cpus",
             [NEED_BRIDGE] = "bridge",
             [NEED_NETWORK] = "network",
             [NEED_INTERFACE] = "interface",
             [NEED_PRIVATE_LINK] = "private-link",
             [NEED_FILTER] = "filter",
             [NEED_SECRET] = "secret",
             [NEED_DISK] = "disk",
             [NEED_MEDIUM] = "medium",
             [NEED_DISK_SERVER] = "disk-server",
             [NEED_SAVE_DIRECTORY] = "save-directory",
             [NEED_SNAPSHOT_FILE] = "snapshot-file",
             [NEED_DELETED_MEDIUM] = "deleted-medium",
             [NEED_BLOCKER] = "blocker",
             [NEED_HARDWARE] = "hardware",
             [NEED_ADDRESS] = "address",
             [NEED_CONSOLE_NETWORK] = "console-network",
             [NEED_PORT] = "port",
             [NEED_LOCAL_SERVER] = "local-server",
             [NEED_DIRECTORY] = "directory",
             [NEED_FILE] = "file",
             [NEED_VSOCK] = "vsock",
             [NEED_TAP] = "tap",
             [NEED_PREPARED_TAP] = "prepared-tap",
             [NEED_PORT_GROUP] = "port-group",
             [NEED_MTU] = "mtu",
             [NEED_SECURITY_DRIVER] = "security-driver",
             [NEED_RESOURCE_CONTROL] = "resource-control",
             [NEED_TSC] = "tsc");

DEFINE_NAMES(origin_names,
             [ORIGIN_UNKNOWN] = "unknown",
             [ORIGIN_RUNNING] = "running",
             [ORIGIN_RUNNING_ONLY] = "running-only",
             [ORIGIN_DEFINITION] = "definition",
             [ORIGIN_BOTH] = "both",
             [ORIGIN_SHUT_OFF] = "shut-off");

DEFINE_NAMES(remedy_names,
             [REMEDY_NONE] = "none",
             [REMEDY_EJECT] = "eject",
             [REMEDY_DETACH_DISK] = "detach-disk",
             [REMEDY_UNPLUG] = "unplug",
             [REMEDY_REMOVE] = "remove",
             [REMEDY_CHANGE] = "change",
             [REMEDY_EDIT] = "edit",
             [REMEDY_END_AT_POWEROFF] = "end-at-poweroff",
             [REMEDY_ALLOW_LIVE] = "allow-live",
             [REMEDY_ALLOW_RESTART] = "allow-restart",
             [REMEDY_COPY_DISKS] = "copy-disks",
             [REMEDY_SAVE_IN_DRAIN] = "save-in-drain",
             [REMEDY_RESUME] = "resume",
             [REMEDY_RESUME_BRIEFLY] = "resume-briefly",
             [REMEDY_ABORT_JOB] = "abort-job",
             [REMEDY_ABORT_BLOCK_JOB] = "abort-block-job");

DEFINE_SCHEMA(need_schema,
              Need,
              STRING_FIELD("Kind", Need, kind),
              STRING_FIELD("Name", Need, name),
              STRING_FIELD("Value", Need, value),
              STRING_FIELD("Found", Need, found),
              STRING_FIELD("LaterKind", Need, later_kind),
              ENUM_FIELD("Origin", Need, origin, origin_names),
              BOOL_FIELD("Optional", Need, optional),
              ENUM_FIELD("Remedy", Need, remedy, remedy_names),
              STRING_FIELD("Arguments", Need, arguments),
              STRING_FIELD("DefinedArguments", Need, defined_arguments));

int need_kind(const Need *need) {
        int kind = isempty(need->later_kind) ? -EINVAL : value_of(&need_kind_names, need->later_kind);

        return kind >= 0 ? kind : value_of(&need_kind_names, strempty(need->kind));
}

void need_set_kind(Need *need, NeedKind kind) {
        bool later = kind >= NEED_FIRST_LATER_KIND;

        set_string(&need->kind, name_of(&need_kind_names, later ? NEED_EMULATOR : (int) kind));
        set_string(&need->later_kind, later ? name_of(&need_kind_names, kind) : NULL);
}

static const char *kind_name(const Need *need) {
        return isempty(need->later_kind) ? need->kind : need->later_kind;
}

static Need *find(const GPtrArray *needs, const char *kind, const char *name) {
        LIST_FOREACH(Need, need, needs)
                if (streq(kind_name(need), kind) && (!name || streq(need->name, name)))
                        return need;
        return NULL;
}

const Need *needs_find(const GPtrArray *needs, NeedKind kind, const char *name) {
        return find(needs, name_of(&need_kind_names, kind), name);
}

const Need *needs_find_local_disk(const GPtrArray *needs) {
        LIST_FOREACH(const Need, need, needs)
                if (need_kind(need) == NEED_DISK && facts_have(need->value, FACT_LOCAL))
                        return need;
        return NULL;
}

Need *needs_add(GPtrArray **needs, NeedKind kind, const char *name, const char *value) {
        Need *need = find(*needs, name_of(&need_kind_names, kind), strempty(name));
        if (need)
                return need;

        need = record_new(&need_schema);
        *need = (Need){ .name = xstrdup(name), .value = xstrdup(value) };
        need_set_kind(need, kind);
        list_append(needs, need);
        return need;
}

void needs_note_defined(GPtrArray *needs, const GPtrArray *defined) {
        LIST_FOREACH(Need, need, needs) {
                if (need->origin != ORIGIN_RUNNING)
                        continue;

                const Need *twin = find(defined, kind_name(need), strempty(need->name));
                if (twin) {
                        need->origin = ORIGIN_BOTH;
                        need->optional &= twin->optional;
                        set_string(&need->defined_arguments, twin->defined_arguments);
                } else if (need->remedy != REMEDY_NONE)
                        /* The others may be what libvirt has found by itself: a backing file, or firmware.
                         */
                        need->origin = ORIGIN_RUNNING_ONLY;
        }
}

void needs_add_defined(GPtrArray **needs, const GPtrArray *defined) {
        needs_note_defined(*needs, defined);
        LIST_FOREACH(const Need, need, defined) {
                /* The CPU is chosen anew at each start. */
                if (find(*needs, kind_name(need), need_kind(need) == NEED_CPU ? NULL : strempty(need->name)))
                        continue;

                Need *copy = record_copy(need);
                copy->origin = ORIGIN_DEFINITION;
                list_append(needs, copy);
        }
}

bool needs_equal(const GPtrArray *a, const GPtrArray *b) {
        if (list_length(a) != list_length(b))
                return false;

        LIST_FOREACH(const Need, need, a) {
                const Need *other = b->pdata[need_index];

                if (!streq(kind_name(need), kind_name(other)) || !streq(need->name, other->name) ||
                    !streq(need->value, other->value))
                        return false;
        }
        return true;
}

static char **facts_split(const char *facts) {
        return g_strsplit(isempty(facts) || facts[0] == '!' ? "" : facts, " ", -1);
}

char *facts_get(const char *facts, const char *prefix) {
        g_auto(GStrv) words = facts_split(facts);

        for (char **word = words; *word; word++)
                if (g_str_has_prefix(*word, prefix))
                        return xstrdup(*word + strlen(prefix));
        return NULL;
}

bool facts_have(const char *facts, const char *prefix) {
        _cleanup_free_ char *fact = facts_get(facts, prefix);

        return fact != NULL;
}

void facts_add(char **facts, const char *prefix, const char *text) {
        g_autofree char *word = g_uri_escape_string(text, ":/,@", false);
        char *longer = xasprintf("%s%s%s%s", strempty(*facts), *facts ? " " : "", prefix, word);

        free(*facts);
        *facts = longer;
}

bool facts_prove_same(const char *facts, const char *other_facts) {
        g_auto(GStrv) words = facts_split(facts);
        g_auto(GStrv) other_words = facts_split(other_facts);

        for (char **word = words; *word; word++)
                if (g_str_has_prefix(*word, FACT_PROOF) &&
                    g_strv_contains((const char *const *) other_words, *word))
                        return true;
        return false;
}
