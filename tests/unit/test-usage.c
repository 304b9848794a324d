/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Tests how VMs' use is measured: the rates, and whom libvirt is asked about. The VMs are the test driver's,
 * and this program runs copies of itself that look like their QEMUs. */

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/host/vm-samples.h"
#include "agent/libvirt/virt.h"
#include "agent/loop/clock.h"
#include "tests/unit/test.h"

#define SECONDS(count) ((count) *USEC_PER_SEC)
#define CPU_SECONDS(count) ((count) *UINT64_C(1000000000))
#define UNREAD (&(VmCounters){ 0 })

/* --- Rates --- */

TEST(the_process_gives_a_reading_each_time_and_libvirt_the_rest_at_its_turns) {
        VmMeter meter = { 0 };

        assert_false(
                vm_meter_add(&meter,
                             &(VmCounters){ SECONDS(10), CPU_SECONDS(7), CPU_SECONDS(1), GIB },
                             &(VmCounters){ SECONDS(10), CPU_SECONDS(7), CPU_SECONDS(1), GIB, 100, 50 }));
        assert_true(vm_meter_add(
                &meter, &(VmCounters){ SECONDS(20), CPU_SECONDS(27), CPU_SECONDS(6), 2 * GIB }, UNREAD));
        assert_near(meter.usage.cpus, 2, 1e-9);
        assert_near(meter.usage.waiting_cpus, 0.5, 1e-9);
        assert_int_equal(meter.usage.resident_bytes, 2 * GIB);

        /* It has been idle since, which libvirt's average over 20 s would hide. */
        assert_true(
                vm_meter_add(&meter,
                             &(VmCounters){ SECONDS(30), CPU_SECONDS(27), CPU_SECONDS(6), GIB },
                             &(VmCounters){ SECONDS(30), CPU_SECONDS(27), CPU_SECONDS(6), GIB, 700, 250 }));
        assert_near(meter.usage.cpus, 0, 1e-9);
        assert_near(meter.usage.waiting_cpus, 0, 1e-9);

        assert_true(vm_meter_add(
                &meter, &(VmCounters){ SECONDS(40), CPU_SECONDS(27), CPU_SECONDS(6), GIB }, UNREAD));
        assert_near(meter.usage.disk_bytes_per_sec, 30, 1e-9);
        assert_near(meter.usage.network_bytes_per_sec, 10, 1e-9);
}

TEST(what_its_helpers_use_counts_between_turns_too) {
        VmMeter meter = { 0 };

        (void) vm_meter_add(&meter,
                            &(VmCounters){ SECONDS(100), CPU_SECONDS(10), 0, GIB },
                            &(VmCounters){ SECONDS(100), CPU_SECONDS(500), 0, GIB });
        (void) vm_meter_add(&meter,
                            &(VmCounters){ SECONDS(200), CPU_SECONDS(110), 0, GIB },
                            &(VmCounters){ SECONDS(200), CPU_SECONDS(625), 0, GIB });
        assert_near(meter.usage.cpus, 1.25, 1e-9);
        (void) vm_meter_add(&meter, &(VmCounters){ SECONDS(210), CPU_SECONDS(140), 0, GIB }, UNREAD);
        assert_near(meter.usage.cpus, 3.25, 1e-9);
}

TEST(libvirt_alone_will_do_and_its_rates_span_a_time_when_the_vm_was_busy) {
        VmMeter meter = { 0 };

        assert_false(
                vm_meter_add(&meter, UNREAD, &(VmCounters){ SECONDS(10), CPU_SECONDS(5), 0, GIB, 400 }));
        assert_false(vm_meter_add(&meter, UNREAD, &(VmCounters){ SECONDS(20), CPU_SECONDS(6) }));
        assert_true(vm_meter_add(
                &meter, UNREAD, &(VmCounters){ SECONDS(30), CPU_SECONDS(15), CPU_SECONDS(2), GIB, 600 }));
        assert_near(meter.usage.cpus, 0.5, 1e-9);
        assert_near(meter.usage.waiting_cpus, 0.1, 1e-9);
        assert_near(meter.usage.disk_bytes_per_sec, 10, 1e-9);
}

/* --- Samples --- */

#define N_VMS (3 * TURNS_PER_SAMPLE)

static virConnectPtr connection;
static GHashTable *samples;
static struct {
        virDomainPtr domain;
        char id[VIR_UUID_STRING_BUFLEN];
        GPid pid; /* 0 once it has ended */
        unsigned n_asked;
} vms[N_VMS];

/* The linker's --wrap sends the code under test here. */
int __real_virDomainListGetStats(virDomainPtr *domains,
                                 unsigned kinds,
                                 virDomainStatsRecordPtr **ret,
                                 unsigned flags);
int __wrap_virDomainListGetStats(virDomainPtr *domains,
                                 unsigned kinds,
                                 virDomainStatsRecordPtr **ret,
                                 unsigned flags);

int __wrap_virDomainListGetStats(virDomainPtr *domains,
                                 unsigned kinds,
                                 virDomainStatsRecordPtr **ret,
                                 unsigned flags) {
        for (virDomainPtr *domain = domains; *domain; domain++)
                for (size_t i = 0; i < N_VMS; i++)
                        vms[i].n_asked += virDomainGetID(*domain) == virDomainGetID(vms[i].domain);
        return __real_virDomainListGetStats(domains, kinds, ret, flags);
}

/* Its one thread is a vCPU, which works for a tenth of a second. The name tests the reading of "stat". */
static int act_as_qemu(bool is_busy) {
        (void) prctl(PR_SET_PDEATHSIG, SIGKILL);
        (void) prctl(PR_SET_NAME, "CPU 0/KVM) 1");
        while (is_busy && clock() < CLOCKS_PER_SEC / 10)
                continue;
        (void) close(STDOUT_FILENO);
        return pause();
}

static void start_vm(size_t index) {
        _cleanup_free_ char *xml = xasprintf("<domain type='test'><name>vm-%zu</name><memory>1024</memory>"
                                             "<os><type>hvm</type></os></domain>",
                                             index);
        char *arguments[] = { (char *) "/proc/self/exe",
                              (char *) "-uuid",
                              vms[index].id,
                              index == 0 ? (char *) "busy" : NULL,
                              NULL };
        int output;

        vms[index].domain = virDomainCreateXML(connection, xml, 0);
        vms[index].n_asked = 0;
        assert_int_equal(virDomainGetUUIDString(vms[index].domain, vms[index].id), 0);
        assert_true(g_spawn_async_with_pipes(NULL,
                                             arguments,
                                             NULL,
                                             G_SPAWN_DO_NOT_REAP_CHILD,
                                             NULL,
                                             NULL,
                                             &vms[index].pid,
                                             NULL,
                                             &output,
                                             NULL,
                                             NULL));
        assert_int_equal(read(output, &(char){ 0 }, 1), 0);
        (void) close(output);
}

static void end_process(size_t index) {
        if (vms[index].pid > 0 && kill(vms[index].pid, SIGKILL) == 0)
                (void) waitpid(vms[index].pid, NULL, 0);
        vms[index].pid = 0;
}

static int start_vms(_unused_ void **state) {
        connection = virConnectOpen("test:///default");
        _cleanup_domain_ virDomainPtr given = virDomainLookupByName(connection, "test");
        (void) virDomainDestroy(given);

        samples = vm_samples_new();
        for (size_t i = 0; i < N_VMS; i++)
                start_vm(i);
        return 0;
}

static int end_vms(_unused_ void **state) {
        for (size_t i = 0; i < N_VMS; i++) {
                end_process(i);
                (void) virDomainDestroy(vms[i].domain);
                (void) virDomainFree(vms[i].domain);
        }
        g_hash_table_unref(samples);
        (void) virConnectClose(connection);
        return 0;
}

static void take_samples(unsigned count, bool is_qemu) {
        for (unsigned i = 0; i < count; i++) {
                g_autoptr(GHashTable) earlier = samples;

                samples = vm_samples_take(connection, is_qemu, earlier);
                assert_non_null(samples);
        }
}

static const VmSample *sample_of(size_t index) {
        return g_hash_table_lookup(samples, vms[index].id);
}

TEST(every_vm_is_measured_in_every_sample_while_libvirt_is_asked_in_turns) {
        take_samples(1, true);
        for (int round = 0; round < 5; round++) {
                take_samples(1, true);
                for (size_t i = 0; i < N_VMS; i++)
                        assert_true(sample_of(i)->measured && sample_of(i)->meter.usage.resident_bytes > 0);
        }
        for (size_t i = 0; i < N_VMS; i++)
                assert_int_equal(vms[i].n_asked, 2);
}

TEST(a_process_has_the_processor_time_that_its_own_clock_tells) {
        struct timespec used = { 0 };
        clockid_t clock;

        take_samples(1, true);
        assert_int_equal(clock_getcpuclockid(vms[0].pid, &clock), 0);
        assert_int_equal(clock_gettime(clock, &used), 0);
        /* /proc rounds user time and system time down to hundredths. */
        assert_near((double) sample_of(0)->meter.process.cpu_nsec / 1e9,
                    (double) used.tv_sec + (double) used.tv_nsec / 1e9,
                    0.03);
}

TEST(a_vm_whose_process_cannot_be_read_is_asked_about_every_time) {
        take_samples(2, true);
        end_process(0);
        take_samples(1, true);
        assert_false(sample_of(0)->measured);
        take_samples(6, true);
        assert_int_equal(vms[0].n_asked, 1 + 6);
        assert_int_equal(vms[1].n_asked, 1 + 2);
}

TEST(so_are_all_the_vms_of_another_driver) {
        take_samples(3, false);
        for (size_t i = 0; i < N_VMS; i++)
                assert_int_equal(vms[i].n_asked, 3);
}

TEST(a_process_is_not_mistaken_for_an_earlier_one_with_its_id) {
        QemuCounters counters;

        take_samples(1, true);
        QemuProcess process = sample_of(0)->process;
        assert_int_equal(qemu_process_read_counters(&process, sample_of(0)->vcpu_threads, &counters), 0);
        process.boottime_usec -= USEC_PER_SEC;
        assert_int_equal(qemu_process_read_counters(&process, sample_of(0)->vcpu_threads, &counters),
                         -ESRCH);
}

#define WITH_VMS(test) cmocka_unit_test_setup_teardown(test, start_vms, end_vms)

int main(int argc, char *argv[]) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(the_process_gives_a_reading_each_time_and_libvirt_the_rest_at_its_turns),
                cmocka_unit_test(what_its_helpers_use_counts_between_turns_too),
                cmocka_unit_test(libvirt_alone_will_do_and_its_rates_span_a_time_when_the_vm_was_busy),
                WITH_VMS(every_vm_is_measured_in_every_sample_while_libvirt_is_asked_in_turns),
                WITH_VMS(a_process_has_the_processor_time_that_its_own_clock_tells),
                WITH_VMS(a_vm_whose_process_cannot_be_read_is_asked_about_every_time),
                WITH_VMS(so_are_all_the_vms_of_another_driver),
                WITH_VMS(a_process_is_not_mistaken_for_an_earlier_one_with_its_id),
        };

        if (argc > 1 && streq(argv[1], "-uuid"))
                return act_as_qemu(argc > 3);
        clock_start();
        return cmocka_run_group_tests(tests, NULL, NULL);
}
