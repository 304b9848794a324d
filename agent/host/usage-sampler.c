/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Measures what each VM uses, from the counters in two successive samples of libvirt's statistics. */

#include "agent/host/usage-sampler.h"

#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "policy/rules/huge-pages.h"
#include "policy/rules/rules.h"

#define INTERVAL_USEC (10 * USEC_PER_SEC)
/* NOWAIT skips a VM that is busy, but the first call to reach a frozen QEMU hangs on it. Later calls then
 * find that VM busy, so each frozen one costs one thread. */
#define SAMPLES_UNDER_WAY_MAX 5

#define STATISTICS                                                                            \
        (VIR_DOMAIN_STATS_CPU_TOTAL | VIR_DOMAIN_STATS_BALLOON | VIR_DOMAIN_STATS_INTERFACE | \
         VIR_DOMAIN_STATS_BLOCK | VIR_DOMAIN_STATS_VCPU)

typedef struct VmCounters {
        usec_t at_usec;
        unsigned instance;
        uint64_t cpu_nsec;
        uint64_t waiting_nsec;
        uint64_t disk_bytes;
        uint64_t network_bytes;
        uint64_t resident_bytes; /* without huge pages; 0 while the VM is busy with a job */
        uint64_t memory_bytes;
} VmCounters;

struct UsageSampler {
        const AgentHandle *handle;
        Connections *connections;
        Workers *workers;
        DomainTracker *tracker;
        HostMemoryHandler on_host_memory;
        void *userdata;

        sd_event_source *timer;
        GHashTable *counters; /* of the last sample, by the VM's id */
        uint64_t last_started, last_used;
        double memory_pressure; /* as last reported */
        unsigned n_under_way;
};

typedef struct UsageSample {
        UsageSampler *sampler;
        Connections *connections;
        uint64_t number;
        GHashTable *counters;
        uint64_t host_used_bytes;
        uint64_t huge_page_bytes;
        double memory_pressure;
        GHashTable *autostarted; /* the ids of the dormant VMs that have autostart; NULL if unknown */
        bool answered;
} UsageSample;

static GHashTable *counters_table_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
}

static void add_statistic(VmCounters *counters, const char *name, uint64_t value) {
        if (streq(name, "cpu.time"))
                counters->cpu_nsec = value;
        else if (g_str_has_prefix(name, "vcpu.") && g_str_has_suffix(name, ".delay"))
                counters->waiting_nsec += value;
        else if (streq(name, "balloon.rss"))
                counters->resident_bytes = value * KIB;
        else if (streq(name, "balloon.maximum"))
                counters->memory_bytes = value * KIB;
        else if (g_str_has_prefix(name, "block.") && g_str_has_suffix(name, ".bytes"))
                counters->disk_bytes += value;
        else if (g_str_has_prefix(name, "net.") && g_str_has_suffix(name, ".bytes"))
                counters->network_bytes += value;
}

static bool read_vms(virConnectPtr connection, GHashTable *table) {
        virDomainStatsRecordPtr *records = NULL;
        unsigned flags = VIR_CONNECT_GET_ALL_DOMAINS_STATS_ACTIVE | VIR_CONNECT_GET_ALL_DOMAINS_STATS_NOWAIT;
        int count = virConnectGetAllDomainStats(connection, STATISTICS, &records, flags);

        for (int i = 0; i < count; i++) {
                char id[VIR_UUID_STRING_BUFLEN];

                if (virDomainGetUUIDString(records[i]->dom, id) < 0)
                        continue;

                VmCounters *counters = new0(VmCounters, 1);
                *counters = (VmCounters){ clock_now(), virDomainGetID(records[i]->dom) };
                for (int j = 0; j < records[i]->nparams; j++)
                        if (records[i]->params[j].type == VIR_TYPED_PARAM_ULLONG)
                                add_statistic(counters,
                                              records[i]->params[j].field,
                                              records[i]->params[j].value.ul);
                g_hash_table_insert(table, xstrdup(id), counters);
        }
        virDomainStatsRecordListFree(records);
        return count >= 0;
}

static uint64_t meminfo_bytes(const char *meminfo, const char *label) {
        const char *line = strstr(meminfo, label);

        return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

/* Huge pages are counted apart, as they are in a process's resident size. */
static void read_host_memory(UsageSample *sample) {
        g_autofree char *meminfo = NULL;

        if (!g_file_get_contents("/proc/meminfo", &meminfo, NULL, NULL))
                return;

        uint64_t total = meminfo_bytes(meminfo, "MemTotal:");
        sample->huge_page_bytes = meminfo_bytes(meminfo, "Hugetlb:");
        sample->host_used_bytes =
                total - MIN(total, meminfo_bytes(meminfo, "MemAvailable:") + sample->huge_page_bytes);
}

/* The share of the last ten seconds in which some task waited for memory; 0 on a kernel without PSI. */
static double read_memory_pressure(void) {
        static const char label[] = "some avg10=";
        g_autofree char *text = NULL;

        if (!g_file_get_contents("/proc/pressure/memory", &text, NULL, NULL) ||
            !g_str_has_prefix(text, label))
                return 0;
        return g_ascii_strtod(text + strlen(label), NULL) / 100;
}

/* libvirt raises no event when autostart changes. */
static GHashTable *read_autostarted(virConnectPtr connection) {
        _cleanup_free_ virDomainPtr *domains = NULL;
        int count = virConnectListAllDomains(connection,
                                             &domains,
                                             VIR_CONNECT_LIST_DOMAINS_INACTIVE |
                                                     VIR_CONNECT_LIST_DOMAINS_AUTOSTART);
        if (count < 0)
                return NULL;

        GHashTable *ids = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        for (int i = 0; i < count; i++) {
                char id[VIR_UUID_STRING_BUFLEN];

                if (virDomainGetUUIDString(domains[i], id) == 0)
                        g_hash_table_add(ids, xstrdup(id));
                (void) virDomainFree(domains[i]);
        }
        return ids;
}

static void sample_take(void *data) {
        UsageSample *sample = data;
        virConnectPtr connection = connections_borrow(sample->connections, NULL);

        if (!connection)
                return;
        sample->answered = read_vms(connection, sample->counters);
        sample->autostarted = read_autostarted(connection);
        /* Another driver's VMs and memory aren't this kernel's. */
        if (streq(virConnectGetType(connection), "QEMU")) {
                read_host_memory(sample);
                sample->memory_pressure = read_memory_pressure();
        }
        connections_return(sample->connections, connection);
}

static double rate(uint64_t before, uint64_t after, usec_t usec) {
        return after > before ? (double) (after - before) / usec_to_seconds(usec) : 0;
}

/* libvirt has QEMU allocate all of a VM's huge pages as it starts. */
static uint64_t huge_bytes_of(const UsageSampler *sampler, const char *vm_id) {
        const VmInfo *info = domain_tracker_info(sampler->tracker, vm_id);

        return info ? huge_page_bytes_of(info->needs, info->size) : 0;
}

/* What the VM takes of the host's ordinary memory. One that can't be measured is taken to use all it may. */
static uint64_t
ordinary_bytes_of(const UsageSampler *sampler, const char *vm_id, const VmCounters *counters) {
        if (counters->resident_bytes > 0)
                return counters->resident_bytes;
        return counters->memory_bytes - MIN(counters->memory_bytes, huge_bytes_of(sampler, vm_id));
}

static void report_vm(UsageSampler *sampler, const char *vm_id, VmCounters *now) {
        const VmCounters *before = g_hash_table_lookup(sampler->counters, vm_id);

        if (!before || before->instance != now->instance || now->at_usec <= before->at_usec)
                return;
        if (now->memory_bytes != before->memory_bytes)
                domain_tracker_changed(sampler->tracker, vm_id);
        if (now->resident_bytes == 0) {
                /* It was busy, and only some figures could be read. The next rates span the gap. */
                uint64_t memory_bytes = now->memory_bytes;

                *now = *before;
                now->memory_bytes = memory_bytes;
                return;
        }
        if (before->resident_bytes == 0 || !domain_tracker_info(sampler->tracker, vm_id))
                return;

        usec_t usec = now->at_usec - before->at_usec;
        VmUsage used = {
                .cpus = rate(before->cpu_nsec, now->cpu_nsec, usec) / 1e9,
                .resident_bytes = now->resident_bytes + huge_bytes_of(sampler, vm_id),
                .disk_bytes_per_sec = rate(before->disk_bytes, now->disk_bytes, usec),
                .network_bytes_per_sec = rate(before->network_bytes, now->network_bytes, usec),
                .waiting_cpus = rate(before->waiting_nsec, now->waiting_nsec, usec) / 1e9,
        };
        feed_agent(sampler->handle, &(Event){ .kind = EVENT_VM_USAGE, .name = vm_id, .usage = used });
}

static void report_host(UsageSampler *sampler, const UsageSample *sample) {
        LIST_FOREACH(const DormantVm, dormant, sampler->handle->agent->dormant)
                if (sample->autostarted &&
                    dormant->autostart != (bool) g_hash_table_contains(sample->autostarted, dormant->vm_id))
                        domain_tracker_changed(sampler->tracker, dormant->vm_id);

        if (sample->memory_pressure > 0 || sampler->memory_pressure > 0)
                feed_agent(sampler->handle,
                           &(Event){ .kind = EVENT_MEMORY_PRESSURE, .share = sample->memory_pressure });
        sampler->memory_pressure = sample->memory_pressure;
}

static void sample_taken(void *data) {
        UsageSample *sample = data;
        UsageSampler *sampler = sample->sampler;
        uint64_t other_bytes = sample->host_used_bytes;
        GHashTableIter iterator;
        VmCounters *counters;
        void *vm_id;

        sampler->n_under_way--;
        if (!sample->answered || sample->number <= sampler->last_used)
                return;
        sampler->last_used = sample->number;

        g_hash_table_iter_init(&iterator, sample->counters);
        while (g_hash_table_iter_next(&iterator, &vm_id, (void **) &counters)) {
                report_vm(sampler, vm_id, counters);
                other_bytes -= MIN(other_bytes, ordinary_bytes_of(sampler, vm_id, counters));
        }
        g_hash_table_unref(sampler->counters);
        sampler->counters = g_hash_table_ref(sample->counters);
        report_host(sampler, sample);
        sampler->on_host_memory(sampler->userdata, other_bytes, sample->huge_page_bytes);
}

static void sample_free(void *data) {
        UsageSample *sample = data;

        g_hash_table_unref(sample->counters);
        g_clear_pointer(&sample->autostarted, g_hash_table_unref);
        free(sample);
}

static int on_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        static const JobType type = { sample_take, sample_taken, sample_free };
        UsageSampler *sampler = userdata;

        timer_start(source, INTERVAL_USEC);
        if (sampler->n_under_way >= SAMPLES_UNDER_WAY_MAX)
                return 0;

        UsageSample *sample = new0(UsageSample, 1);
        *sample = (UsageSample){
                sampler, sampler->connections, ++sampler->last_started, counters_table_new()
        };
        sampler->n_under_way++;
        workers_submit(sampler->workers, &type, sample);
        return 0;
}

UsageSampler *usage_sampler_new(const AgentHandle *handle,
                                Connections *connections,
                                Workers *workers,
                                DomainTracker *tracker,
                                HostMemoryHandler on_host_memory,
                                void *userdata) {
        UsageSampler *sampler = new0(UsageSampler, 1);

        *sampler = (UsageSampler){
                .handle = handle,
                .connections = connections,
                .workers = workers,
                .tracker = tracker,
                .on_host_memory = on_host_memory,
                .userdata = userdata,
                .timer = timer_new(handle->loop, on_timer, sampler),
                .counters = counters_table_new(),
        };
        return sampler;
}

void usage_sampler_free(UsageSampler *sampler) {
        sd_event_source_disable_unref(sampler->timer);
        g_hash_table_unref(sampler->counters);
        free(sampler);
}

void usage_sampler_resume(UsageSampler *sampler) {
        timer_set(sampler->timer, clock_now());
}

void usage_sampler_suspend(UsageSampler *sampler) {
        timer_set(sampler->timer, USEC_INFINITY);
        sampler->last_used = sampler->last_started;
}
