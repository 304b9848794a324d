/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds a VM's process by libvirt's pid file, or else by a search of /proc, and reads its counters. */

#include "agent/qemu/qemu-process.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

/* libvirt's, whatever larsd's own prefix. */
#define PID_DIRECTORY "/run/libvirt/qemu"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
        STAT_NAME = 2,
        STAT_USER_TICKS = 14,
        STAT_SYSTEM_TICKS = 15,
        STAT_START_TICKS = 22,
        STAT_RESIDENT_PAGES = 24,
        N_STAT_FIELDS,
};

/* Where each VM's process was at the last search of /proc, so that a thousand VMs need one search. */
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static GHashTable *pids_by_id;
#define PID_AMBIGUOUS (-1)

static char *read_proc(pid_t pid, const char *file, size_t *ret_size) {
        _cleanup_free_ char *path = xasprintf("/proc/%d/%s", (int) pid, file);
        char *contents = NULL;

        return g_file_get_contents(path, &contents, ret_size, NULL) ? contents : NULL;
}

static char *read_thread(pid_t pid, pid_t thread, const char *file) {
        _cleanup_free_ char *path = xasprintf("task/%d/%s", (int) thread, file);

        return read_proc(pid, path, NULL);
}

/* Fills in the fields that follow the name, which may itself hold spaces and brackets. */
static int read_stat(pid_t pid, uint64_t ret[static N_STAT_FIELDS]) {
        g_autofree char *text = read_proc(pid, "stat", NULL);
        const char *at = strrchr(strempty(text), ')');

        for (size_t field = STAT_NAME + 1; field < N_STAT_FIELDS; field++) {
                at = at ? strchr(at, ' ') : NULL;
                if (!at)
                        return -ESRCH;
                ret[field] = strtoull(++at, NULL, 10);
        }
        return 0;
}

static usec_t usec_from_ticks(uint64_t ticks) {
        return ticks * (USEC_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK));
}

/* Returns the UUID on the process's command line, or NULL. */
static char *read_arguments(pid_t pid, bool *ret_incoming) {
        size_t size = 0;
        g_autofree char *arguments = read_proc(pid, "cmdline", &size);
        const char *previous = "", *id = NULL;

        *ret_incoming = false;
        for (size_t at = 0; arguments && at < size; at += strlen(previous) + 1) {
                if (streq(previous, "-uuid"))
                        id = arguments + at;
                if (streq(previous, "-incoming"))
                        *ret_incoming = true;
                previous = arguments + at;
        }
        return xstrdup(id);
}

static int describe(pid_t pid, const char *vm_id, QemuProcess *ret) {
        QemuProcess process = { pid };
        _cleanup_free_ char *id = pid > 0 ? read_arguments(pid, &process.incoming) : NULL;
        if (!id || !streq(id, vm_id))
                return -ESRCH;

        uint64_t fields[N_STAT_FIELDS];
        if (read_stat(pid, fields) < 0)
                return -ESRCH;

        process.boottime_usec = usec_from_ticks(fields[STAT_START_TICKS]);
        *ret = process;
        return 0;
}

static pid_t read_pid_file(const char *vm_name) {
        _cleanup_free_ char *path = xasprintf(PID_DIRECTORY "/%s.pid", vm_name);
        g_autofree char *text = NULL;

        return g_file_get_contents(path, &text, NULL, NULL) ? (pid_t) strtol(text, NULL, 10) : 0;
}

static uid_t uid_of(const char *user) {
        struct passwd entry, *found = NULL;
        char buffer[4096];

        (void) getpwnam_r(user, &entry, buffer, sizeof buffer, &found);
        return found ? found->pw_uid : 0;
}

/* Anyone can put a VM's UUID on a command line, so only the users count that distributions run QEMU as. */
static void search_proc(void) {
        uid_t debian = uid_of("libvirt-qemu"), fedora = uid_of("qemu");
        DIR *proc = opendir("/proc");

        g_hash_table_remove_all(pids_by_id);
        for (const struct dirent *entry; proc && (entry = readdir(proc));) {
                pid_t pid = (pid_t) strtol(entry->d_name, NULL, 10);
                struct stat owner;
                bool incoming;

                if (pid <= 0 || fstatat(dirfd(proc), entry->d_name, &owner, 0) < 0)
                        continue;
                if (owner.st_uid != 0 && owner.st_uid != geteuid() && owner.st_uid != debian &&
                    owner.st_uid != fedora)
                        continue;

                char *id = read_arguments(pid, &incoming);
                if (id)
                        g_hash_table_insert(pids_by_id,
                                            id,
                                            GINT_TO_POINTER(g_hash_table_contains(pids_by_id, id)
                                                                    ? PID_AMBIGUOUS
                                                                    : pid));
        }
        if (proc)
                (void) closedir(proc);
}

static pid_t look_up(const char *vm_id, bool afresh) {
        pthread_mutex_lock(&index_lock);
        if (!pids_by_id)
                pids_by_id = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        if (afresh)
                search_proc();
        pid_t pid = GPOINTER_TO_INT(g_hash_table_lookup(pids_by_id, vm_id));
        pthread_mutex_unlock(&index_lock);
        return pid;
}

int qemu_process_find(const char *vm_id, const char *vm_name, QemuProcess *ret) {
        /* Some distributions let only root read the pid files. */
        if (describe(read_pid_file(vm_name), vm_id, ret) >= 0 ||
            describe(look_up(vm_id, false), vm_id, ret) >= 0)
                return 0;
        return describe(look_up(vm_id, true), vm_id, ret);
}

/* libvirt has QEMU name its threads: "CPU 0/KVM", or "ALL CPUs/TCG" if one emulates them all. */
static bool runs_vcpu(pid_t pid, pid_t thread) {
        g_autofree char *name = read_thread(pid, thread, "comm");

        return name && (g_str_has_prefix(name, "CPU ") || g_str_has_prefix(name, "ALL CPUs/"));
}

GArray *qemu_process_find_vcpus(pid_t pid) {
        _cleanup_free_ char *path = xasprintf("/proc/%d/task", (int) pid);
        g_autoptr(GArray) threads = g_array_new(false, false, sizeof(pid_t));
        g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);

        for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
                pid_t thread = (pid_t) strtol(name, NULL, 10);

                if (runs_vcpu(pid, thread))
                        g_array_append_val(threads, thread);
        }
        return threads->len > 0 ? TAKE_PTR(threads) : NULL;
}

/* A thread's schedstat begins with the nanoseconds that it has run, and those that it has waited to. */
static uint64_t read_waiting_nsec(pid_t pid, pid_t thread) {
        g_autofree char *text = read_thread(pid, thread, "schedstat");
        const char *second = strchr(strempty(text), ' ');

        return second ? strtoull(second, NULL, 10) : 0;
}

int qemu_process_read_counters(const QemuProcess *process, const GArray *vcpu_threads, QemuCounters *ret) {
        uint64_t fields[N_STAT_FIELDS];

        if (read_stat(process->pid, fields) < 0 || fields[STAT_RESIDENT_PAGES] == 0 ||
            usec_from_ticks(fields[STAT_START_TICKS]) != process->boottime_usec)
                return -ESRCH;

        *ret = (QemuCounters){
                .cpu_nsec = 1000 * usec_from_ticks(fields[STAT_USER_TICKS] + fields[STAT_SYSTEM_TICKS]),
                .resident_bytes = fields[STAT_RESIDENT_PAGES] * (uint64_t) sysconf(_SC_PAGESIZE),
        };
        for (guint i = 0; i < vcpu_threads->len; i++)
                ret->waiting_nsec += read_waiting_nsec(process->pid, g_array_index(vcpu_threads, pid_t, i));
        return 0;
}

bool qemu_process_is_exiting(pid_t pid) {
        /* A process lets go of its address space first, and frees the memory after that. */
        g_autofree char *sizes = read_proc(pid, "statm", NULL);

        return !sizes || g_str_has_prefix(sizes, "0 ");
}
