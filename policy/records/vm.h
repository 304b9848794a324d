/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A running VM, as its host's agent knows it. */

#include <math.h>

#include "policy/records/need.h"

/* What libvirt, or a trace, says of a VM. */
typedef struct VmInfo {
        char *id; /* its UUID */
        char *name;
        char *owner;   /* from a manager's metadata */
        char *manager; /* "OpenStack Nova", say, if one owns it */
        Resources size;
        bool persistent;
        bool has_disks;      /* or anything else that QEMU treats as one, such as a flash chip */
        bool paused;         /* by the operator */
        bool age_known;      /* if not, born_usec is ignored and the VM counts as old */
        usec_t born_usec;    /* on this agent's clock */
        bool born_recorded;  /* its metadata holds that time already */
        uint64_t move_id;    /* the stamp of the move that this copy belongs to, or 0 */
        bool leaving;        /* this is the process that the move began with, and not a copy that it made */
        GPtrArray *settings; /* Setting, from its metadata */
        GPtrArray *needs;    /* Need, as far as its XML shows them */
} VmInfo;

/* An older QEMU aborts if a VM with disks is migrated or saved, and has been paused since it arrived. */
#define TOLERANT_QEMU_MAJOR 10

/* One reading of what a VM uses. */
typedef struct VmUsage {
        double cpus;             /* CPU seconds a second */
        uint64_t resident_bytes; /* 0 if unknown */
        double disk_bytes_per_sec;
        double network_bytes_per_sec;
        double waiting_cpus; /* seconds a second that its vCPUs wait for a CPU, summed */
} VmUsage;

/* CPU use over the last hour or so. VMs are taken to vary independently, so both figures add up. */
typedef struct Demand {
        double cpus;
        double variance;
} Demand;

static inline Demand demand_sum(Demand a, Demand b) {
        return (Demand){ a.cpus + b.cpus, a.variance + b.variance };
}

/* Returns the mean plus one standard deviation. */
static inline double demand_peak(Demand demand) {
        return demand.cpus + sqrt(demand.variance);
}

/* Returns a peer's or libvirt's figures, clamped to what is possible for a VM of this size. */
static inline Demand demand_within(Demand demand, Resources size) {
        double vcpus = (double) size.vcpus;

        return (Demand){ fmin(fmax(demand.cpus, 0), vcpus),
                         fmin(fmax(demand.variance, 0), vcpus * vcpus / 4) };
}

/* A VM that is defined here and doesn't run. */
typedef struct DormantVm {
        char *vm_id;
        char *name;
        Resources size;
        bool autostart;
        bool saved; /* libvirt holds an image of it */
        bool has_disks;
        char *manager;
        GPtrArray *settings; /* Setting, from its metadata */
} DormantVm;

typedef struct DormantVmList {
        GPtrArray *vms; /* DormantVm */
} DormantVmList;

typedef enum Ending {
        ENDING_NONE,   /* it still runs */
        ENDING_EXITED, /* shut down, destroyed or crashed: only this ends a lifetime */
        ENDING_MIGRATED,
        ENDING_SAVED,
        ENDING_INTERRUPTED, /* by its host's shutdown or crash, or nobody saw how or when */
} Ending;

/* The life that a VM is said to have, by Lifetime= or Ends=. All zero if nothing is declared. */
typedef struct Declaration {
        usec_t from_usec;
        usec_t end_usec; /* USEC_INFINITY if it is permanent */
} Declaration;

static inline bool declaration_is_made(Declaration declared) {
        return declared.end_usec > declared.from_usec;
}

static inline double declaration_seconds(Declaration declared) {
        return declared.end_usec == USEC_INFINITY ? INFINITY
                                                  : usec_to_seconds(declared.end_usec - declared.from_usec);
}

/* One stay of a VM on this host. Every one is stored. */
typedef struct Life {
        char *vm_id;
        char *name;
        char *group;
        Resources size;
        bool persistent;
        bool age_known;
        usec_t born_usec;    /* with an unknown age, when it was first seen */
        usec_t arrived_usec; /* since when this agent has watched it: time at risk counts from here */
        usec_t left_usec;
        Ending ending;
        Declaration declared;
} Life;

typedef struct VmForecast VmForecast;
typedef struct VmLifetime VmLifetime;

/* A VM that is active on this host. */
typedef struct Vm {
        VmInfo *info;
        VmSettings *settings;
        char *settings_error; /* what is wrong with the settings in its metadata */
        Life life;            /* held in place, so record_ref() and the like must not be used on it */
        bool unconfirmed;     /* restored from the store, and not seen since */
        VmUsage usage;
        bool has_usage;
        double dirty_bytes_per_sec;
        usec_t dirty_measured_usec; /* when, or 0 if never */
        usec_t dirty_asked_usec;
        uint64_t copy_bytes;    /* what a live migration would send of its local disks, as last measured */
        usec_t copy_asked_usec; /* when that was last asked for, or 0 */
        Demand demand;
        uint64_t readings;
        usec_t read_usec;
        struct Move *move;    /* its open move, or NULL */
        GPtrArray *backoff;   /* private to host/backoff.c */
        VmLifetime *lifetime; /* private to lifetime/lifetimes.c */
        VmForecast *forecast; /* see fleet/forecast.h */
} Vm;

/* Return the sum over a list of Vm. */
Resources vms_size(const GPtrArray *vms);
Demand vms_demand(const GPtrArray *vms);

/* Returns the name of the manager that owns it, or NULL. */
static inline const char *vm_manager(const Vm *vm) {
        return vm->settings->manager ? vm->settings->manager : vm->info->manager;
}

extern const Names ending_names;
extern const Schema demand_schema, dormant_schema, dormant_list_schema, vm_info_schema, vm_usage_schema,
        life_schema;

/* Returns whether `word` is the VM's name, or its UUID in either letter case. */
static inline bool vm_is_called(const char *vm_name, const char *vm_id, const char *word) {
        return streq(vm_name, word) || g_ascii_strcasecmp(strempty(vm_id), word) == 0;
}
