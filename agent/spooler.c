/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/spooler.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/clock.h"
#include "agent/domain-xml.h"
#include "agent/inventory.h"
#include "agent/status.h"
#include "base/alloc.h"
#include "base/log.h"
#include "hooks/spool.h"

#define HOOK_PATH SYSCONFDIR "/libvirt/hooks/qemu.d/larsd-hook"
/* Removing files waits for the disk, so it is done for many at once. */
#define CLEAR_DELAY_USEC (2 * USEC_PER_SEC)

struct Spooler {
        Daemon *daemon;
        int fd; /* of the directory; negative without one */
        char *boot_id;
        bool hook_heard; /* since the start, so it is installed, if perhaps under another name */
        sd_event_source *watch, *clear_timer;

        bool following; /* events come in */
        bool busy;      /* one pass at a time, so that none reads what another removes */
        bool pass_wanted;
        uint64_t epoch; /* rises when a pass under way may no longer be used */
        guint n_stored; /* of the memo's files, those that are known to be durable */
        bool storing;
        GHashTable *domains; /* these two are set while a replay is wanted */
        void (*replayed)(Daemon *daemon);
};

/* Removes the files that are durably accounted for, and reads those that aren't accounted for at all. */
typedef struct Pass {
        Spooler *spooler;
        int fd;
        uint64_t epoch;
        GPtrArray *known; /* SpooledFile */
        guint n_to_remove;
        GPtrArray *files;  /* SpooledFile */
        GPtrArray *events; /* SpoolEvent */
} Pass;

static void start_pass(Spooler *spooler);

static void pass_read(Pass *pass, const char *name) {
        SpooledFile *file = record_new(&spooled_file_schema);
        SpoolEvent *event = NULL;

        file->name = xstrdup(name);
        list_append(&pass->files, file);

        int r = spool_read(pass->fd, name, &event);
        if (r == -EPROTONOSUPPORT)
                log_warning("Skipping " SPOOL_DIRECTORY "/%s, which the hook of a newer larsd wrote. "
                            "Restart larsd if it has just been upgraded.",
                            name);
        else if (r < 0)
                log_warning("Skipping " SPOOL_DIRECTORY "/%s: %s.", name, g_strerror(-r));
        else
                g_ptr_array_add(pass->events, event);
}

static void pass_run(void *data) {
        g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
        _cleanup_(spool_list_freep) char **names = NULL;
        Pass *pass = data;

        if (pass->fd < 0)
                return;
        for (size_t i = 0; i < list_length(pass->known); i++) {
                SpooledFile *file = pass->known->pdata[i];

                g_hash_table_add(known, (void *) strempty(file->name));
                if (i < pass->n_to_remove)
                        (void) spool_remove(pass->fd, strempty(file->name));
        }
        /* The names are forgotten next, so the files must not come back after a power cut. */
        if (pass->n_to_remove > 0)
                (void) fsync(pass->fd);

        int count = spool_list(pass->fd, &names);
        for (int i = 0; i < count; i++)
                if (!g_hash_table_contains(known, names[i]))
                        pass_read(pass, names[i]);
}

static Ending ending_of(const SpoolEvent *event) {
        static const char *const exits[] = { "shutdown", "destroyed", "crashed", "failed", NULL };

        if (streq(event->reason, "migrated"))
                return ENDING_MIGRATED;
        if (streq(event->reason, "saved"))
                return ENDING_SAVED;
        return g_strv_contains(exits, event->reason) && !event->host_stopping ? ENDING_EXITED
                                                                              : ENDING_INTERRUPTED;
}

static void replay_start(Spooler *spooler, const SpoolEvent *event, bool born, usec_t at_usec) {
        _cleanup_record_ VmInfo *info = NULL;

        if (domain_xml_parse(event->xml, &info, NULL) < 0) {
                info = record_new(&vm_info_schema);
                info->id = xstrdup(event->vm_id);
                info->name = xstrdup(event->name);
        }
        info->persistent = g_hash_table_lookup(spooler->domains, info->id) != NULL;
        inventory_had_started(spooler->daemon->inventory, info, born, at_usec);
}

static void replay(Spooler *spooler, const GPtrArray *events) {
        g_autoptr(GHashTable) arriving = g_hash_table_new(g_str_hash, g_str_equal);
        WatchMemo *memo = spooler->daemon->memo;

        LIST_FOREACH(const SpoolEvent, event, events) {
                bool this_boot = streq(event->boot_id, spooler->boot_id);
                usec_t at_usec =
                        MIN(this_boot ? clock_from_boottime(event->boottime_usec) : event->realtime_usec,
                            clock_now());

                if (isempty(event->vm_id))
                        continue;

                bool born = !g_hash_table_remove(arriving, event->vm_id);
                if (event->kind == SPOOL_ARRIVING)
                        g_hash_table_add(arriving, (void *) event->vm_id);
                else if (event->kind == SPOOL_STARTED)
                        replay_start(spooler, event, born, at_usec);
                else
                        inventory_stopped(
                                spooler->daemon->inventory, event->vm_id, ending_of(event), at_usec);

                /* The hook saw no stop of the other VMs, so they ran until now. */
                memo->watched_usec = MAX(memo->watched_usec, at_usec);
        }
}

static void account_for(Spooler *spooler, const Pass *pass) {
        WatchMemo *memo = spooler->daemon->memo;

        LIST_FOREACH(const SpooledFile, file, pass->files)
                list_append(&memo->spooled_files, record_ref(file));
        LIST_FOREACH(const SpoolEvent, event, pass->events)
                memo->hook_called_usec = event->realtime_usec;

        if (list_length(pass->files) > 0) {
                spooler->hook_heard = true;
                daemon_save_memo(spooler->daemon);
                status_set_lack(spooler->daemon->status, LACK_HOOK, NULL);
                operator_bus_notice(spooler->daemon->bus, TOPIC_HOST, NULL, NULL);
        }
        if (list_length(memo->spooled_files) > 0)
                timer_start(spooler->clear_timer, CLEAR_DELAY_USEC);
}

static void pass_ended(void *data) {
        Pass *pass = data;
        Spooler *spooler = pass->spooler;

        spooler->busy = false;
        if (pass->n_to_remove > 0)
                g_ptr_array_remove_range(spooler->daemon->memo->spooled_files, 0, pass->n_to_remove);

        if (pass->epoch == spooler->epoch && spooler->replayed) {
                replay(spooler, pass->events);
                account_for(spooler, pass);
                spooler->following = true;
                TAKE_PTR(spooler->replayed)(spooler->daemon);
        } else if (pass->epoch == spooler->epoch && spooler->following)
                account_for(spooler, pass);

        if (spooler->pass_wanted)
                start_pass(spooler);
}

static void pass_free(void *data) {
        Pass *pass = data;

        list_clear(&pass->known);
        list_clear(&pass->files);
        list_clear(&pass->events);
        free(pass);
}

static void start_pass(Spooler *spooler) {
        static const JobType type = { pass_run, pass_ended, pass_free };

        spooler->pass_wanted = spooler->busy;
        if (spooler->busy)
                return;

        Pass *pass = new0(Pass, 1);
        *pass = (Pass){
                .spooler = spooler,
                .fd = spooler->fd,
                .epoch = spooler->epoch,
                .known = list_copy(spooler->daemon->memo->spooled_files),
                .n_to_remove = spooler->n_stored,
                .events = g_ptr_array_new_with_free_func(free),
        };
        spooler->n_stored = 0;
        spooler->busy = true;
        workers_submit(spooler->daemon->helpers, &type, pass);
}

static void on_stored(void *userdata, uint64_t n_files, const char *failure) {
        Spooler *spooler = userdata;

        spooler->storing = false;
        if (!failure) {
                spooler->n_stored = (guint) n_files;
                start_pass(spooler);
        } else if (!store_is_broken(spooler->daemon->store))
                timer_start(spooler->clear_timer, CLEAR_DELAY_USEC);
}

static int on_clear_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        Spooler *spooler = userdata;
        Daemon *daemon = spooler->daemon;

        /* The files are counted from the start of the list, so no removal may be under way or due. */
        if (spooler->busy || spooler->storing) {
                timer_start(source, CLEAR_DELAY_USEC);
                return 0;
        }
        spooler->storing = true;
        daemon_save_memo(daemon);
        store_await(daemon->store, on_stored, spooler, list_length(daemon->memo->spooled_files));
        return 0;
}

static int
on_file(_unused_ sd_event_source *source, _unused_ const struct inotify_event *event, void *userdata) {
        Spooler *spooler = userdata;

        if (spooler->following || spooler->replayed)
                start_pass(spooler);
        return 0;
}

void spooler_suspend(Spooler *spooler) {
        spooler->epoch++;
        spooler->following = false;
        spooler->replayed = NULL;
}

void spooler_replay(Spooler *spooler, GHashTable *domains, void (*replayed)(Daemon *daemon)) {
        spooler_suspend(spooler);
        spooler->domains = domains;
        spooler->replayed = replayed;
        start_pass(spooler);
}

/* Returns what is lacking, or NULL. */
static char *open_spool(Spooler *spooler) {
        const Config *config = spooler->daemon->config;
        g_autofree char *parent = g_path_get_dirname(SPOOL_DIRECTORY);

        /* The hook speaks only of the system's QEMU driver. Another agent may be watching that. */
        if (!g_str_has_prefix(config->libvirt_uri, "qemu") || !strstr(config->libvirt_uri, ":///system"))
                return NULL;

        if (spooler->fd < 0) {
                (void) g_mkdir_with_parents(parent, 0700);
                spooler->fd = spool_create(SPOOL_DIRECTORY);
        }

        int r = spooler->fd;
        if (r >= 0 && !spooler->watch)
                r = sd_event_add_inotify(spooler->daemon->loop,
                                         &spooler->watch,
                                         SPOOL_DIRECTORY,
                                         IN_MOVED_TO,
                                         on_file,
                                         spooler);
        if (r < 0)
                return xasprintf("Cannot use the hook's spool " SPOOL_DIRECTORY
                                 ": %s. Give it to larsd's user, or "
                                 "VMs that come and go while larsd is down are not learned from.",
                                 g_strerror(-r));
        if (access(HOOK_PATH, F_OK) < 0 && errno == ENOENT && !spooler->hook_heard)
                return xstrdup("The hook " HOOK_PATH
                               " is missing. Install it and reload libvirt. Without it, VMs that come and "
                               "go while larsd is down are not learned from, and nothing holds back a start "
                               "of a VM that has just left.");
        return NULL;
}

void spooler_check(Spooler *spooler) {
        _cleanup_free_ char *lack = open_spool(spooler);

        status_set_lack(spooler->daemon->status, LACK_HOOK, lack);
}

bool spooler_is_open(const Spooler *spooler) {
        return spooler->fd >= 0;
}

/* Some distributions let only root look into libvirt's configuration. */
bool spooler_has_hook(const Spooler *spooler) {
        struct stat status;

        if (stat(HOOK_PATH, &status) >= 0)
                return status.st_mode & S_IXUSR;
        return errno == EACCES && spooler->daemon->memo->hook_called_usec > 0;
}

Spooler *spooler_new(Daemon *daemon) {
        Spooler *spooler = new0(Spooler, 1);

        *spooler = (Spooler){ daemon, -1, .clear_timer = timer_new(daemon->loop, on_clear_timer, spooler) };
        if (g_file_get_contents("/proc/sys/kernel/random/boot_id", &spooler->boot_id, NULL, NULL))
                g_strchomp(spooler->boot_id);

        spooler_check(spooler);
        return spooler;
}

void spooler_free(Spooler *spooler) {
        sd_event_source_disable_unref(spooler->watch);
        sd_event_source_disable_unref(spooler->clear_timer);
        if (spooler->fd >= 0)
                (void) close(spooler->fd);
        g_free(spooler->boot_id);
        free(spooler);
}
