/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The processor time of a drain's plan, and of judging SpareHosts=, for a host with 200 VMs and all the
 * peers that it can have. Prints JSON for tests/bench/run. */

#include <stdio.h>

#include "base/alloc.h"
#include "policy/fleet/spare-hosts.h"
#include "policy/reasons/drain.h"
#include "sim/fleet/fleet.h"
#include "tests/unit/usage.h"

#define VMS 200
#define SEEDS 10
#define RUNS 3
/* With rules, each VM is kept apart from four others, and one in five needs a label that half the peers
 * have. */
#define APART_GROUPS (VMS / 5)

/* Each VM is dealt to a peer, whose room is that of its VMs times `room`. So from 1 on there is a plan. */
typedef struct Case {
        const char *what;
        double room;
        bool rules;
} Case;

static const Case cases[] = {
        { "Four times the room that the VMs need", 4, false },
        { "The same, with rules", 4, true },
        { "10% more room than they need, with rules", 1.1, true },
        { "5% more, with rules", 1.05, true },
        { "2% more, with rules", 1.02, true },
        { "10% less, with rules", 0.9, true },
};

static void set(Settings *settings, const char *section, const char *key, const char *value) {
        Error error;

        if (settings_set(settings, section, key, value, &error) < 0) {
                fprintf(stderr, "%s\n", error.message);
                exit(EXIT_FAILURE);
        }
}

static size_t peer_of(size_t vm) {
        return 1 + vm % NEIGHBOURS_MAX;
}

static Settings *settings_of(const Case *c) {
        Settings *settings = settings_new();

        set(settings, "Policy", "Goal", "maintenance");
        set(settings, "Rules", "SpareHosts", "1");
        for (size_t i = 0; c->rules && i < VMS; i++) {
                _cleanup_free_ char *section = xasprintf("VM vm%zu", i),
                                    *group = xasprintf("group%zu", i % APART_GROUPS);

                set(settings, section, "KeepApart", group);
                if (i % 5 == 0)
                        set(settings, section, "Hosts", peer_of(i) % 2 == 0 ? "even" : "odd");
        }
        return settings;
}

static Trace *draw_vms(uint64_t seed) {
        Random random = { seed };
        Trace *trace = trace_new();

        for (size_t i = 0; i < VMS; i++) {
                _cleanup_free_ char *id = xasprintf("vm%zu", i);
                uint64_t vcpus = 1 + random_below(&random, 12), gib = 2 + random_below(&random, 46);

                trace_add(trace,
                          (TraceVm){ .id = id,
                                     .group = "vm",
                                     .size = { vcpus, gib * GIB },
                                     .end_usec = USEC_INFINITY });
        }
        return trace;
}

/* A trace's VMs need nothing, so checking them would cost too little. These are the needs of a usual VM. */
static void add_needs(VmInfo *info) {
        needs_add(&info->needs, NEED_IDENTITY, info->name, info->id);
        needs_add(&info->needs, NEED_EMULATOR, "/usr/bin/qemu-system-x86_64", "kvm x86_64");
        needs_add(&info->needs, NEED_MACHINE, "pc-q35-7.2", NULL);
        needs_add(&info->needs, NEED_CPU, "Skylake-Server", "<cpu/>");
        needs_add(&info->needs, NEED_FIRMWARE, "/usr/share/OVMF/OVMF_CODE_4M.fd", NULL);
        needs_add(&info->needs, NEED_BRIDGE, "br0", NULL);
        needs_add(&info->needs, NEED_DISK, "/srv/vms/system.qcow2", NULL);
        needs_add(&info->needs, NEED_DISK, "/srv/vms/data.qcow2", NULL);
}

static Fleet *make_fleet(const Case *c, const Trace *trace) {
        _cleanup_record_ Settings *settings = settings_of(c);
        Resources rooms[NEIGHBOURS_MAX + 1] = { 0 };

        for (size_t i = 0; i < VMS; i++) {
                Resources size = g_array_index(trace->vms, TraceVm, i).size;

                rooms[0] = resources_add(rooms[0], size);
                rooms[peer_of(i)] = resources_add(rooms[peer_of(i)], size);
        }
        for (size_t i = 1; i <= NEIGHBOURS_MAX; i++)
                rooms[i] = (Resources){ (uint64_t) round(c->room * (double) rooms[i].vcpus),
                                        (uint64_t) (c->room * (double) rooms[i].memory_bytes) };

        Fleet *fleet =
                fleet_new(&(FleetOptions){ .settings = settings, .policy = POLICY_NONE, .overcommit = 1.5 });
        SimHost *host = fleet_add_hosts(fleet, rooms, NEIGHBOURS_MAX + 1);
        for (size_t i = 1; i <= NEIGHBOURS_MAX; i++) {
                SimHost *peer = fleet->hosts->pdata[i];
                _cleanup_record_ Settings *its = record_copy(peer->agent->settings);

                set(its, "Host", "Labels", i % 2 == 0 ? "even" : "odd");
                fleet_step(fleet, peer, &(Event){ EVENT_SETTINGS, .record = its });
        }
        ARRAY_FOREACH(const TraceVm, vm, trace->vms)
                fleet_start_vm(fleet, host, vm);
        fleet_run_until(fleet, USEC_PER_MINUTE);
        LIST_FOREACH(Vm, vm, host->agent->vms)
                add_needs(vm->info);
        return fleet;
}

typedef struct Figures {
        unsigned n_left;
        double drain_usec, spare_usec;
} Figures;

/* The best of a few runs. */
static Figures measure(const Agent *agent) {
        Figures figures = { 0, INFINITY, INFINITY };

        for (size_t run = 0; run < RUNS; run++) {
                double began = cpu_usec();
                _cleanup_record_ Drain *drain =
                        drain_preview(agent, agent->now_usec, &(RequestOptions){ 0 });
                double planned = cpu_usec();

                (void) spare_hosts_are_lacking(agent, NULL);
                figures.spare_usec = fmin(figures.spare_usec, cpu_usec() - planned);
                figures.drain_usec = fmin(figures.drain_usec, planned - began);
                figures.n_left = VMS;
                LIST_FOREACH(const DrainStep, step, drain->steps)
                        figures.n_left -= step->target != NULL;
        }
        return figures;
}

int main(void) {
        for (const Case *c = cases; c < cases + ELEMENTSOF(cases); c++) {
                Figures worst = { 0 };

                for (uint64_t seed = 0; seed < SEEDS; seed++) {
                        _cleanup_(trace_freep) Trace *trace = draw_vms(seed);
                        _cleanup_(fleet_freep) Fleet *fleet = make_fleet(c, trace);
                        Figures figures = measure(fleet_host(fleet, "h0")->agent);

                        worst = (Figures){ MAX(worst.n_left, figures.n_left),
                                           fmax(worst.drain_usec, figures.drain_usec),
                                           fmax(worst.spare_usec, figures.spare_usec) };
                }
                printf("%c{\"what\": \"%s\", \"left\": %u, \"drain_usec\": %f, \"spare_usec\": %f}\n",
                       c == cases ? '[' : ',',
                       c->what,
                       worst.n_left,
                       worst.drain_usec,
                       worst.spare_usec);
        }
        puts("]");
        return EXIT_SUCCESS;
}
