/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Takes a sample of the VMs and the host's memory every ten seconds, on a worker, and reports it. */

#include "agent/host/usage-sampler.h"

#include "agent/host/vm-samples.h"
#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "policy/rules/huge-pages.h"
#include "policy/rules/rules.h"

#define INTERVAL_USEC (10 * USEC_PER_SEC)
/* libvirt skips a VM that is busy, but the first call to reach a frozen QEMU hangs on it. Later calls then
 * find that VM busy, so each frozen one costs one thread. */
#define SAMPLES_UNDER_WAY_MAX 5

struct UsageSampler {
        const AgentHandle *handle;
        Connections *connections;
        Workers *workers;
        DomainTracker *tracker;
        HostMemoryHandler on_host_memory;
        void *userdata;

        sd_event_source *timer;
        GHashTable *vms; /* of the last sample; see vm_samples_take() */
        uint64_t last_started, last_used;
        double memory_pressure; /* as last reported */
        unsigned n_under_way;
};

typedef struct UsageSample {
        UsageSampler *sampler;
        Connections *connections;
        uint64_t number;
        GHashTable *earlier_vms;
        GHashTable *vms; /* NULL if libvirt didn't answer */
        uint64_t host_used_bytes;
        uint64_t huge_page_bytes;
        double memory_pressure;
        GHashTable *autostarted; /* the ids of the dormant VMs that have autostart; NULL if unknown */
} UsageSample;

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

        /* Another driver's VMs and memory aren't this kernel's. */
        bool is_qemu = streq(virConnectGetType(connection), "QEMU");
        sample->vms = vm_samples_take(connection, is_qemu, sample->earlier_vms);
        sample->autostarted = read_autostarted(connection);
        if (is_qemu) {
                read_host_memory(sample);
                sample->memory_pressure = read_memory_pressure();
        }
        connections_return(sample->connections, connection);
}

/* libvirt has QEMU allocate all of a VM's huge pages as it starts. */
static uint64_t huge_bytes_of(const UsageSampler *sampler, const char *vm_id) {
        const VmInfo *info = domain_tracker_info(sampler->tracker, vm_id);

        return info ? huge_page_bytes_of(info->needs, info->size) : 0;
}

/* What the VM takes of the host's ordinary memory. One that can't be measured is taken to use all it may. */
static uint64_t ordinary_bytes_of(const UsageSampler *sampler, const char *vm_id, const VmSample *vm) {
        if (vm->resident_bytes > 0)
                return vm->resident_bytes;
        return vm->memory_bytes - MIN(vm->memory_bytes, huge_bytes_of(sampler, vm_id));
}

static void report_vm(UsageSampler *sampler, const char *vm_id, const VmSample *vm) {
        if (vm->resized)
                domain_tracker_changed(sampler->tracker, vm_id);
        if (!vm->measured || !domain_tracker_info(sampler->tracker, vm_id))
                return;

        VmUsage used = vm->meter.usage;
        used.resident_bytes += huge_bytes_of(sampler, vm_id);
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
        void *vm_id, *vm;

        sampler->n_under_way--;
        if (!sample->vms || sample->number <= sampler->last_used)
                return;
        sampler->last_used = sample->number;

        g_hash_table_iter_init(&iterator, sample->vms);
        while (g_hash_table_iter_next(&iterator, &vm_id, &vm)) {
                report_vm(sampler, vm_id, vm);
                other_bytes -= MIN(other_bytes, ordinary_bytes_of(sampler, vm_id, vm));
        }
        g_hash_table_unref(sampler->vms);
        sampler->vms = g_hash_table_ref(sample->vms);
        report_host(sampler, sample);
        sampler->on_host_memory(sampler->userdata, other_bytes, sample->huge_page_bytes);
}

static void sample_free(void *data) {
        UsageSample *sample = data;

        g_hash_table_unref(sample->earlier_vms);
        g_clear_pointer(&sample->vms, g_hash_table_unref);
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
                sampler, sampler->connections, ++sampler->last_started, g_hash_table_ref(sampler->vms)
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
                .vms = vm_samples_new(),
        };
        return sampler;
}

void usage_sampler_free(UsageSampler *sampler) {
        sd_event_source_disable_unref(sampler->timer);
        g_hash_table_unref(sampler->vms);
        free(sampler);
}

void usage_sampler_resume(UsageSampler *sampler) {
        timer_set(sampler->timer, clock_now());
}

void usage_sampler_suspend(UsageSampler *sampler) {
        timer_set(sampler->timer, USEC_INFINITY);
        sampler->last_used = sampler->last_started;
}
