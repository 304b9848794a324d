/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Builds and searches lists of what a VM needs of a host, and of the facts that identify its storage. */

#include "policy/records/need.h"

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
             [NEED_SAVE_DIRECTORY] = "save-directory");

DEFINE_SCHEMA(need_schema,
              Need,
              STRING_FIELD("Kind", Need, kind),
              STRING_FIELD("Name", Need, name),
              STRING_FIELD("Value", Need, value),
              STRING_FIELD("Found", Need, found));

int need_kind(const Need *need) {
        return value_of(&need_kind_names, strempty(need->kind));
}

const Need *needs_find(const GPtrArray *needs, NeedKind kind, const char *name) {
        LIST_FOREACH(const Need, need, needs)
                if (streq(need->kind, name_of(&need_kind_names, kind)) && (!name || streq(need->name, name)))
                        return need;
        return NULL;
}

void needs_add(GPtrArray **needs, NeedKind kind, const char *name, const char *value) {
        if (needs_find(*needs, kind, strempty(name)))
                return;

        Need *need = record_new(&need_schema);
        *need = (Need){ xstrdup(name_of(&need_kind_names, kind)), xstrdup(name), xstrdup(value) };
        list_append(needs, need);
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
