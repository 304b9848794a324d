/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Sizes a VM's local disks and read-only files, and finds the bases of its overlays. */

#include "agent/tasks/disk-facts.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/preflight/storage-facts.h"
#include "agent/storage/file-users.h"
#include "agent/storage/qcow2.h"
#include "base/alloc.h"

/* A base is fetched whatever its size. A larger ISO is an installation medium, and is better ejected. */
#define MEDIUM_BYTES_MAX GIB

/* libvirt can mirror a plain image. */
#define MIRRORABLE                                                                                    \
        "devices/disk[driver/@type='raw' or driver/@type='qcow2'][not(shareable or .//encryption or " \
        ".//dataStore or .//slices)]"
/* libvirt mirrors either the tops of all the disks or the whole of each, and a new overlay can only name a
 * base that has a path. */
#define NEEDS_FLATTENING                                                                          \
        "devices/disk[source/@file or "                                                           \
        "source/@volume][not(readonly)]/backingStore[source][not(source/@file or source/@dev or " \
        "source/@volume)]"

static xmlNode *find_by_name(xmlNode *live, const char *path, const char *name) {
        g_autoptr(GPtrArray) nodes = xml_select(live, path);

        LIST_FOREACH(xmlNode, node, nodes) {
                _cleanup_free_ char *its_name = domain_source_name(xml_first(node, "source"));

                if (streq(its_name, name))
                        return node;
        }
        return NULL;
}

static uint64_t written_bytes(virDomainPtr domain, const char *device) {
        virDomainBlockStatsStruct statistics;

        if (virDomainBlockStats(domain, device, &statistics, sizeof statistics) < 0)
                return 0;
        return (uint64_t) MAX(statistics.wr_bytes, 0);
}

static void add_sizes(HostFile *file, xmlNode *disk, uint64_t capacity, char **facts) {
        bool raw = xml_lists(disk, "driver/@type", "raw");
        uint64_t data = MIN(raw ? file->allocated_bytes : qcow2_data_bytes(file), capacity), holds = data;

        /* A raw copy keeps its holes only if the target's QEMU may punch them. A qcow2 without a base is
         * first marked as zero from end to end. */
        if (raw && xml_lists(disk, "driver/@discard", "ignore"))
                holds = capacity;
        else if (!raw && !xml_first(disk, "backingStore[source]"))
                holds += capacity / QCOW2_TABLES_SHARE;

        facts_add_number(facts, FACT_HOLDS, holds);
        /* The mirror reads and sends every cluster that a qcow2 has set aside, even in a hole of the file.
         */
        facts_add_number(facts, FACT_SENDS, !raw && file->bytes >= capacity ? capacity : data);
}

static bool has_snapshots(const Work *work, const Need *need) {
        _cleanup_host_file_ HostFile file = { 0 };

        return storage_open(&file, work->connection, need->name, NULL) >= 0 && qcow2_has_snapshots(&file);
}

static bool is_running(virDomainPtr domain) {
        int state;

        return virDomainGetState(domain, &state, NULL, 0) < 0 || state == VIR_DOMAIN_RUNNING;
}

/* The disk of a template is the base of its clones. A VM that runs can't be one. */
static void add_overlay_above(const Work *work, Need *need) {
        _cleanup_(file_users_freep) FileUsers *users = NULL;
        g_autoptr(GPtrArray) beside = g_ptr_array_new_with_free_func(free);
        char *path;

        if (storage_locate(work->connection, need->name, &path, NULL) < 0)
                return;
        g_ptr_array_add(beside, path);
        if (file_users_find(work->connection, beside, &users, NULL) >= 0 && file_overlay(users, path))
                facts_add(&need->value, FACT_UNDER, file_overlay(users, path));
}

static void add_disk(const Work *work, virDomainPtr domain, xmlNode *live, Need *need) {
        xmlNode *disk = find_by_name(live, MIRRORABLE, need->name),
                *base = xml_first(disk, "backingStore[source]");
        _cleanup_free_ char *device = xml_string(disk, "target/@dev"),
                            *format = xml_string(disk, "driver/@type");
        _cleanup_host_file_ HostFile file = { 0 };
        virDomainBlockInfo block;

        if (!device || virDomainGetBlockInfo(domain, device, &block, 0) < 0)
                return;

        facts_add_number(&need->value, FACT_BYTES, block.capacity);
        facts_add(&need->value, FACT_FORMAT, format);
        facts_add(&need->value, FACT_DEVICE, device);
        if (virDomainIsActive(domain) == 1)
                facts_add_number(&need->value, FACT_WRITTEN, written_bytes(domain, device));
        if (streq(format, "qcow2") && has_snapshots(work, need))
                facts_add(&need->value, FACT_SNAPSHOTS, "");
        if (!is_running(domain))
                add_overlay_above(work, need);
        if (base && xml_first(live, NEEDS_FLATTENING))
                return;

        _cleanup_free_ char *path = NULL;
        if (xml_first(disk, "source[@volume]") && xml_first(live, "devices/disk/backingStore/source") &&
            storage_locate(work->connection, need->name, &path, NULL) >= 0)
                facts_add(&need->value, FACT_PATH, path);

        if (storage_open(&file, work->connection, need->name, NULL) >= 0)
                add_sizes(&file, disk, block.capacity, &need->value);
        if (base) {
                _cleanup_free_ char *name = domain_source_name(xml_first(base, "source")),
                                    *base_format = xml_string(base, "format/@type");

                facts_add(&need->value, FACT_BASE, strempty(name));
                facts_add(&need->value, FACT_BASE_FORMAT, base_format ?: "raw");
        }
}

/* The digest is what the target checks its copy against. */
static void add_medium(const Work *work, xmlNode *live, Need *need) {
        bool is_base = find_by_name(live, "devices/disk//backingStore", need->name);
        _cleanup_host_file_ HostFile file = { 0 };

        if (!facts_have(need->value, CONTENTS_PROOF) ||
            storage_open(&file, work->connection, need->name, NULL) < 0 ||
            (file.bytes > MEDIUM_BYTES_MAX && !is_base))
                return;

        facts_add_number(&need->value, FACT_BYTES, file.bytes);
        facts_add_number(&need->value, FACT_HOLDS, file.allocated_bytes);
        if (is_base)
                facts_add(&need->value, FACT_IS_BASE, "");
        facts_add_number(&need->value, FACT_MODE, file.status.st_mode & ACCESSPERMS);
}

void disk_facts_add(const Work *work, virDomainPtr domain, xmlNode *live, Need *need) {
        if (!facts_have(need->value, FACT_LOCAL))
                return;
        if (need_kind(need) == NEED_DISK)
                add_disk(work, domain, live, need);
        else if (need_kind(need) == NEED_MEDIUM)
                add_medium(work, live, need);
}

int task_measure_disks(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        _cleanup_list_ GPtrArray *needs = NULL;

        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r;

        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, 0);
        if (!xml)
                return virt_error(work->error, "read the VM's XML");

        _cleanup_xml_ xmlDoc *live = xml_parse(xml);
        domain_needs_add(&needs, xml_root(live));
        LIST_FOREACH(Need, need, needs)
                if (need_kind(need) == NEED_DISK && !need->value) {
                        need->value = storage_facts(work->connection, need->name);
                        disk_facts_add(work, domain, xml_root(live), need);
                } else if (need_kind(need) == NEED_MEDIUM &&
                           find_by_name(xml_root(live), "devices/disk//backingStore", need->name))
                        /* Reading a base takes a while, so its digest is made before a drain waits for it.
                         */
                        free(medium_facts(work->connection, need->name, NULL));

        work->result->disk_bytes = disk_copy_send_bytes(work->task->settings, needs);
        return 0;
}

uint64_t disk_facts_written_bytes(const Work *work, virDomainPtr domain) {
        const Task *task = work->task;
        uint64_t bytes = 0;

        LIST_FOREACH(const Need, need, task->manifest ? task->manifest->needs : NULL)
                if (need_is_copied(need, task->settings, task->mechanism)) {
                        _cleanup_free_ char *device = facts_text(need->value, FACT_DEVICE);

                        bytes += written_bytes(domain, strempty(device));
                }
        return bytes;
}
