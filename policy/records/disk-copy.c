/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tells which of a VM's needs are copied, and adds up their sizes. */

#include "policy/records/disk-copy.h"

#include "base/alloc.h"
#include <inttypes.h>

/* A thin disk may grow during the copy, and must not arrive on a file system that it has just filled. */
#define MARGIN_SHARE 10
#define MARGIN_MIN_BYTES (128 * MIB)

DEFINE_SCHEMA(target_findings_schema,
              TargetFindings,
              BOOL_FIELD("Overlays", TargetFindings, overlays),
              BOOL_FIELD("OwnNVRAM", TargetFindings, own_nvram),
              U32_FIELD("Connections", TargetFindings, connections),
              U64_FIELD("FetchBytes", TargetFindings, fetch_bytes),
              U64_FIELD("DiskBytes", TargetFindings, disk_bytes),
              U64_FIELD("DiskFreeBytes", TargetFindings, disk_free_bytes));

uint64_t facts_number(const char *facts, const char *prefix) {
        _cleanup_free_ char *text = facts_get(facts, prefix);

        return g_ascii_strtoull(strempty(text), NULL, 10);
}

char *facts_text(const char *facts, const char *prefix) {
        _cleanup_free_ char *escaped = facts_get(facts, prefix);
        g_autofree char *text = g_uri_unescape_string(escaped, NULL);

        return xstrdup(text);
}

void facts_add_number(char **facts, const char *prefix, uint64_t number) {
        _cleanup_free_ char *text = xasprintf("%" PRIu64, number);

        facts_add(facts, prefix, text);
}

bool need_is_copied(const Need *need, const VmSettings *vm_settings, Mechanism mechanism) {
        return vm_settings && vm_settings->copy_disks && mechanism == MECHANISM_LIVE &&
               need_kind(need) == NEED_DISK && facts_have(need->value, FACT_BYTES);
}

bool need_may_be_fetched(const Need *need, const VmSettings *vm_settings) {
        return vm_settings && vm_settings->copy_disks && need_kind(need) == NEED_MEDIUM &&
               facts_have(need->value, FACT_BYTES);
}

static uint64_t capacity_of(const Need *need) {
        return facts_number(need->value, FACT_BYTES);
}

/* The first release tells only a disk's capacity. */
static uint64_t size_or_capacity(const Need *need, const char *fact) {
        return facts_have(need->value, fact) ? facts_number(need->value, fact) : capacity_of(need);
}

static uint64_t sends_of(const Need *need) {
        return size_or_capacity(need, FACT_SENDS);
}

static uint64_t written_of(const Need *need) {
        return facts_number(need->value, FACT_WRITTEN);
}

uint64_t need_copy_space(const Need *need) {
        return size_or_capacity(need, FACT_HOLDS);
}

uint64_t need_copy_margin(const Need *need) {
        uint64_t holds = need_copy_space(need), unused = capacity_of(need) - MIN(holds, capacity_of(need));

        return need_kind(need) == NEED_DISK ? MIN(unused, MAX(holds / MARGIN_SHARE, MARGIN_MIN_BYTES)) : 0;
}

static uint64_t
sum(const VmSettings *vm_settings, const GPtrArray *needs, uint64_t (*size_of)(const Need *need)) {
        uint64_t bytes = 0;

        LIST_FOREACH(const Need, need, needs)
                if (need_is_copied(need, vm_settings, MECHANISM_LIVE))
                        bytes = bytes_add(bytes, size_of(need));
        return bytes;
}

uint64_t disk_copy_capacity(const VmSettings *vm_settings, const GPtrArray *needs) {
        return sum(vm_settings, needs, capacity_of);
}

uint64_t disk_copy_send_bytes(const VmSettings *vm_settings, const GPtrArray *needs) {
        return sum(vm_settings, needs, sends_of);
}

uint64_t disk_copy_sent_bytes(const VmSettings *vm_settings,
                              const GPtrArray *needs,
                              uint64_t mirrored_bytes,
                              uint64_t written_bytes) {
        uint64_t written_before = sum(vm_settings, needs, written_of);
        uint64_t written_since = written_bytes - MIN(written_before, written_bytes);

        return MIN(mirrored_bytes, bytes_add(disk_copy_send_bytes(vm_settings, needs), written_since));
}
