/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Turns a move's settings, and what its target has found, into libvirt's flags and parameters. */

#include "agent/tasks/migration-options.h"

#include "agent/libvirt/xml.h"
#include "agent/tasks/pool-disks.h"
#include "base/alloc.h"

/* QEMU slows a guest further at every second pass. With its own steps of 10% it would take 18 passes to do
 * all that it can, and the source gives up after nine that don't shrink. */
#define THROTTLE_FIRST_PERCENT 30
#define THROTTLE_STEP_PERCENT 25

/* Each connection has a thread that encrypts, and one thread can't fill a fast link or a bond. The guests
 * need the CPUs too, so there is one for every four of them. */
#define CPUS_PER_CONNECTION 4
#define CONNECTIONS_MIN 2
#define CONNECTIONS_MAX 8
/* The first QEMU that can use several connections with TLS. */
#define PARALLEL_QEMU_VERSION 6000000
/* Over several connections QEMU sends whole packets of 512 KiB, and so may exceed its cap by one in every
 * tenth of a second. Below this cap that is more than a twentieth, and one connection is fast enough. */
#define PARALLEL_BYTES_PER_SEC_MIN (100 * MIB)

/* VIR_MIGRATE_NON_SHARED_SYNCHRONOUS_WRITES, and the first libvirt that has it. */
#define SYNCHRONOUS_WRITES (1U << 18)
#define SYNCHRONOUS_WRITES_VERSION 8000000

static void add_int(Parameters *parameters, const char *name, int value) {
        if (virTypedParamsAddInt(
                    &parameters->items, &parameters->count, &parameters->capacity, name, value) < 0)
                abort();
}

/* libvirt counts in whole MiB a second, and takes 0 for the last limit that anybody gave this VM. */
static void add_bandwidth(Parameters *parameters, uint64_t bytes_per_sec) {
        uint64_t mib_per_sec = bytes_per_sec > 0 ? MAX(bytes_per_sec / MIB, 1) : UINT32_MAX;

        if (virTypedParamsAddULLong(&parameters->items,
                                    &parameters->count,
                                    &parameters->capacity,
                                    VIR_MIGRATE_PARAM_BANDWIDTH,
                                    MIN(mib_per_sec, UINT32_MAX)) < 0)
                abort();
}

static unsigned add_route(const Work *work, Parameters *parameters) {
        const char *address = work->context->migration_address;

        if (uri_is_tunnelled(work->context->peer_uri))
                return VIR_MIGRATE_TUNNELLED;

        /* Left to itself, libvirt would send to whatever the target calls itself. */
        if (isempty(address))
                address = strempty(work->task->peer);
        _cleanup_free_ char *uri = xasprintf(strchr(address, ':') ? "tcp://[%s]" : "tcp://%s", address);
        parameters_add_string(parameters, VIR_MIGRATE_PARAM_URI, uri);
        parameters_add_string(parameters, VIR_MIGRATE_PARAM_TLS_DESTINATION, strempty(work->task->peer));
        return VIR_MIGRATE_TLS;
}

uint32_t migration_connections(virConnectPtr connection) {
        unsigned long version;
        virNodeInfo host;

        if (virConnectGetVersion(connection, &version) < 0 || version < PARALLEL_QEMU_VERSION ||
            virNodeGetInfo(connection, &host) < 0)
                return 1;
        return CLAMP(host.cpus / CPUS_PER_CONNECTION, CONNECTIONS_MIN, CONNECTIONS_MAX);
}

static unsigned add_connections(const Work *work, Parameters *parameters) {
        uint32_t own = migration_connections(work->connection),
                 count = MIN(own, work->task->findings.connections);
        uint64_t cap = work->task->bytes_per_sec;

        if (count < 2 || (cap > 0 && cap < PARALLEL_BYTES_PER_SEC_MIN) ||
            uri_is_tunnelled(work->context->peer_uri))
                return 0;
        add_int(parameters, VIR_MIGRATE_PARAM_PARALLEL_CONNECTIONS, (int) count);
        return VIR_MIGRATE_PARALLEL;
}

/* The target's QEMU fills a raw file's holes unless it may discard, and writes out the zeroes that it is
 * sent for a preallocated qcow2 unless it looks for them. The VM's definition stays as it is. */
static void keep_thin(xmlNode *disk, const Need *need) {
        xmlNode *raw = xml_first(disk, "driver[@type='raw'][not(@discard)]");
        xmlNode *qcow2 = xml_first(disk, "driver[@type='qcow2'][not(@detect_zeroes)]");
        uint64_t holds = facts_number(need->value, FACT_HOLDS);

        if (!facts_have(need->value, FACT_HOLDS) || holds >= facts_number(need->value, FACT_BYTES))
                return;
        if (raw)
                (void) xmlSetProp(raw, BAD_CAST "discard", BAD_CAST "unmap");
        if (qcow2 && facts_number(need->value, FACT_SENDS) > holds)
                (void) xmlSetProp(qcow2, BAD_CAST "detect_zeroes", BAD_CAST "on");
}

static void adapt_disk(const Task *task, xmlNode *domain, const Need *need, const char *device) {
        g_autoptr(GPtrArray) disks = xml_select(domain, "devices/disk");
        _cleanup_free_ char *path = facts_text(need->value, FACT_PATH);

        LIST_FOREACH(xmlNode, disk, disks) {
                if (!xml_lists(disk, "target/@dev", device))
                        continue;
                keep_thin(disk, need);
                if (path && task->findings.overlays)
                        pool_disk_name_by_path(disk, path);
        }
}

/* With synchronous writes a guest's write is done only when both hosts have it, so it can't outrun the
 * mirror. */
static unsigned add_disks(const Work *work, xmlNode *domain, Parameters *parameters) {
        const Task *task = work->task;
        bool copies = false, has_overlay = false;
        unsigned long version = 0;

        LIST_FOREACH(const Need, need, task->manifest->needs)
                if (need_is_copied(need, task->settings, MECHANISM_LIVE)) {
                        _cleanup_free_ char *device = facts_text(need->value, FACT_DEVICE);

                        parameters_add_string(parameters, VIR_MIGRATE_PARAM_MIGRATE_DISKS, strempty(device));
                        adapt_disk(task, domain, need, strempty(device));
                        copies = true;
                        has_overlay |= facts_have(need->value, FACT_BASE);
                }
        if (!copies)
                return 0;

        (void) virConnectGetLibVersion(work->connection, &version);
        return (has_overlay && task->findings.overlays ? VIR_MIGRATE_NON_SHARED_INC
                                                       : VIR_MIGRATE_NON_SHARED_DISK) |
               (version >= SYNCHRONOUS_WRITES_VERSION ? SYNCHRONOUS_WRITES : 0);
}

unsigned migration_add_options(const Work *work, const char *xml, Parameters *parameters) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        unsigned flags = add_route(work, parameters);

        flags |= add_connections(work, parameters);
        flags |= add_disks(work, xml_root(document), parameters);
        add_bandwidth(parameters, work->task->bytes_per_sec);
        if (work->task->settings->auto_converge) {
                add_int(parameters, VIR_MIGRATE_PARAM_AUTO_CONVERGE_INITIAL, THROTTLE_FIRST_PERCENT);
                add_int(parameters, VIR_MIGRATE_PARAM_AUTO_CONVERGE_INCREMENT, THROTTLE_STEP_PERCENT);
                flags |= VIR_MIGRATE_AUTO_CONVERGE;
        }

        _cleanup_free_ char *thin = xml_format(xml_root(document));
        parameters_add_string(parameters, VIR_MIGRATE_PARAM_DEST_XML, thin ?: xml);
        return flags;
}
