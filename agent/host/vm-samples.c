/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Lists the active VMs, asks libvirt about those that are due, and reads /proc for all. */

#include "agent/host/vm-samples.h"

#include <errno.h>

#include "agent/libvirt/virt.h"
#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/record.h"

#define STATISTICS                                                                            \
        (VIR_DOMAIN_STATS_CPU_TOTAL | VIR_DOMAIN_STATS_BALLOON | VIR_DOMAIN_STATS_INTERFACE | \
         VIR_DOMAIN_STATS_BLOCK | VIR_DOMAIN_STATS_VCPU)

/* A VM, while a sample is being taken. */
typedef struct SampledDomain {
        virDomainPtr domain;
        char id[VIR_UUID_STRING_BUFLEN];
        VmSample sample;
        bool is_new;
        VmCounters from_libvirt;
} SampledDomain;

static void vm_sample_free(void *pointer) {
        VmSample *sample = pointer;

        g_clear_pointer(&sample->vcpu_threads, g_array_unref);
        free(sample);
}

GHashTable *vm_samples_new(void) {
        return g_hash_table_new_full(g_str_hash, g_str_equal, free, vm_sample_free);
}

static void sampled_domain_free(void *pointer) {
        SampledDomain *vm = pointer;

        (void) virDomainFree(vm->domain);
        g_clear_pointer(&vm->sample.vcpu_threads, g_array_unref);
        free(vm);
}

/* Takes the domain over. */
static SampledDomain *sampled_domain_new(virDomainPtr domain, GHashTable *earlier, usec_t now_usec) {
        SampledDomain *vm = new0(SampledDomain, 1);

        vm->domain = domain;
        (void) virDomainGetUUIDString(domain, vm->id);

        const VmSample *before = g_hash_table_lookup(earlier, vm->id);
        vm->is_new = !before || before->instance != virDomainGetID(domain);
        vm->sample = vm->is_new ? (VmSample){ .instance = virDomainGetID(domain), .turn_usec = now_usec }
                                : *before;
        if (vm->sample.vcpu_threads)
                g_array_ref(vm->sample.vcpu_threads);
        return vm;
}

static int compare_turns(const void *a, const void *b) {
        usec_t x = (*(SampledDomain *const *) a)->sample.turn_usec,
               y = (*(SampledDomain *const *) b)->sample.turn_usec;

        return (x > y) - (x < y);
}

/* Returns a list of SampledDomain, with those first that have waited longest for their turn, or NULL. */
static GPtrArray *list_active(virConnectPtr connection, GHashTable *earlier) {
        _cleanup_free_ virDomainPtr *domains = NULL;
        int count = virConnectListAllDomains(connection, &domains, VIR_CONNECT_LIST_DOMAINS_ACTIVE);
        if (count < 0)
                return NULL;

        GPtrArray *vms = g_ptr_array_new_with_free_func(sampled_domain_free);
        usec_t now_usec = clock_now();
        for (int i = 0; i < count; i++)
                g_ptr_array_add(vms, sampled_domain_new(domains[i], earlier, now_usec));
        g_ptr_array_sort(vms, compare_turns);
        return vms;
}

/* --- From /proc --- */

/* This is repeated at each turn, since vCPUs can be plugged in, and a QEMU that is starting has none yet. */
static void find_threads(SampledDomain *vm) {
        VmSample *sample = &vm->sample;
        g_autoptr(GArray) before = TAKE_PTR(sample->vcpu_threads);

        if (before || qemu_process_find(vm->id, virDomainGetName(vm->domain), &sample->process) >= 0)
                sample->vcpu_threads = qemu_process_find_vcpus(sample->process.pid);
        /* All that a new thread has waited so far would seem to have been since the last sample. */
        if (before && sample->vcpu_threads && before->len != sample->vcpu_threads->len)
                sample->meter.process = (VmCounters){ 0 };
}

static VmCounters read_process(VmSample *sample) {
        QemuCounters read;

        if (sample->vcpu_threads &&
            qemu_process_read_counters(&sample->process, sample->vcpu_threads, &read) >= 0)
                return (VmCounters){ clock_now(), read.cpu_nsec, read.waiting_nsec, read.resident_bytes };

        g_clear_pointer(&sample->vcpu_threads, g_array_unref);
        return (VmCounters){ 0 };
}

/* --- From libvirt --- */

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

static VmCounters counters_of(const virDomainStatsRecord *record) {
        VmCounters counters = { clock_now() };

        for (int i = 0; i < record->nparams; i++)
                if (record->params[i].type == VIR_TYPED_PARAM_ULLONG)
                        add_statistic(&counters, record->params[i].field, record->params[i].value.ul);
        return counters;
}

/* Fills in `from_libvirt` for each SampledDomain in the list that still runs. */
static int ask_libvirt(const GPtrArray *vms) {
        _cleanup_(virDomainStatsRecordListFreep) virDomainStatsRecordPtr *records = NULL;
        g_autoptr(GHashTable) by_id = g_hash_table_new(g_str_hash, g_str_equal);
        _cleanup_free_ virDomainPtr *domains = new0(virDomainPtr, vms->len + 1);
        size_t n_domains = 0;

        LIST_FOREACH(SampledDomain, vm, vms) {
                domains[n_domains++] = vm->domain;
                g_hash_table_insert(by_id, vm->id, vm);
        }

        int count = virDomainListGetStats(
                domains, STATISTICS, &records, VIR_CONNECT_GET_ALL_DOMAINS_STATS_NOWAIT);
        for (int i = 0; i < count; i++) {
                char id[VIR_UUID_STRING_BUFLEN] = "";

                (void) virDomainGetUUIDString(records[i]->dom, id);
                SampledDomain *vm = g_hash_table_lookup(by_id, id);
                if (vm && vm->sample.instance == virDomainGetID(records[i]->dom))
                        vm->from_libvirt = counters_of(records[i]);
        }
        return count < 0 ? -EIO : 0;
}

/* --- A sample --- */

static VmSample *finish_sample(SampledDomain *vm) {
        VmSample *sample = new0(VmSample, 1);
        VmCounters process = read_process(&vm->sample);
        uint64_t memory_bytes = vm->from_libvirt.memory_bytes;

        *sample = vm->sample;
        vm->sample.vcpu_threads = NULL;
        sample->measured = vm_meter_add(&sample->meter, &process, &vm->from_libvirt);
        sample->resident_bytes = process.resident_bytes ?: vm->from_libvirt.resident_bytes;
        sample->resized =
                memory_bytes > 0 && sample->memory_bytes > 0 && memory_bytes != sample->memory_bytes;
        sample->memory_bytes = memory_bytes ?: sample->memory_bytes;
        return sample;
}

GHashTable *vm_samples_take(virConnectPtr connection, bool is_qemu, GHashTable *earlier) {
        g_autoptr(GPtrArray) vms = list_active(connection, earlier), due = g_ptr_array_new();
        if (!vms)
                return NULL;

        for (guint i = 0; i < vms->len; i++) {
                SampledDomain *vm = vms->pdata[i];
                bool has_turn = i < TURNS_PER_SAMPLE;

                if (has_turn)
                        vm->sample.turn_usec = clock_now();
                if (is_qemu && (has_turn || vm->is_new))
                        find_threads(vm);
                if (has_turn || !vm->sample.vcpu_threads)
                        g_ptr_array_add(due, vm);
        }
        if (due->len > 0 && ask_libvirt(due) < 0)
                return NULL;

        GHashTable *samples = vm_samples_new();
        LIST_FOREACH(SampledDomain, vm, vms)
                g_hash_table_insert(samples, xstrdup(vm->id), finish_sample(vm));
        return samples;
}
