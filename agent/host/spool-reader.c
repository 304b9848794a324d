/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads the events that the libvirt hook has left in its spool directory, on a worker, one pass at a
 * time. */

#include "agent/host/spool-reader.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/libvirt/domain-xml.h"
#include "agent/loop/clock.h"
#include "base/alloc.h"
#include "base/log.h"
#include "hooks/spool.h"

#define HOOK_PATH SYSCONFDIR "/libvirt/hooks/qemu.d/larsd-hook"
/* Removing files waits for the disk, so it is done for many at once. */
#define CLEAR_DELAY_USEC (2 * USEC_PER_SEC)

struct SpoolReader {
        sd_event *loop;
        Workers *workers;
        Health *health;
        Store *store;
        WatchProgress *progress;
        DomainTracker *tracker;
        void (*hook_called)(void *userdata);
        void *userdata;

        int fd; /* of the directory; negative without one */
        char *boot_id;
        bool hook_heard; /* since the start, so it is installed, if perhaps under another name */
        sd_event_source *watch, *clear_timer;

        bool following; /* libvirt's events come in, so new files need no replay */
        bool busy;      /* one pass at a time, so that none reads what another removes */
        bool pass_wanted;
        uint64_t epoch; /* rises on a suspension, which discards a pass under way */
        guint n_stored; /* how many of watch_progress_files() are known to be stored durably */
        bool storing;
        GHashTable *domains; /* these three are set while a replay is wanted */
        void (*replayed)(void *userdata);
        void *replayed_userdata;
};

/* One pass over the spool: removes the files whose names are stored durably, and reads those that are new.
 */
typedef struct SpoolPass {
        SpoolReader *reader;
        int fd;
        uint64_t epoch;
        GPtrArray *known; /* SpooledFile */
        guint n_to_remove;
        GPtrArray *files;  /* SpooledFile */
        GPtrArray *events; /* SpoolEvent */
} SpoolPass;

static void start_pass(SpoolReader *reader);

static void pass_read(SpoolPass *pass, const char *name) {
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
        SpoolPass *pass = data;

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

static void replay_start(SpoolReader *reader, const SpoolEvent *event, bool born, usec_t at_usec) {
        _cleanup_record_ VmInfo *info = NULL;

        if (domain_xml_parse(event->xml, &info, NULL) < 0) {
                info = record_new(&vm_info_schema);
                info->id = xstrdup(event->vm_id);
                info->name = xstrdup(event->name);
        }
        info->persistent = g_hash_table_lookup(reader->domains, info->id) != NULL;
        domain_tracker_had_started(reader->tracker, info, born, at_usec);
}

static void replay(SpoolReader *reader, const GPtrArray *events) {
        g_autoptr(GHashTable) arriving = g_hash_table_new(g_str_hash, g_str_equal);

        LIST_FOREACH(const SpoolEvent, event, events) {
                bool this_boot = streq(event->boot_id, reader->boot_id);
                usec_t at_usec = MIN(this_boot ? clock_from_boottime(event->boottime_usec)
                                               : usec_shift(event->realtime_usec, -clock_wall_offset_usec()),
                                     clock_now());

                if (isempty(event->vm_id))
                        continue;

                bool born = !g_hash_table_remove(arriving, event->vm_id);
                if (event->kind == SPOOL_ARRIVING)
                        g_hash_table_add(arriving, (void *) event->vm_id);
                else if (event->kind == SPOOL_STARTED)
                        replay_start(reader, event, born, at_usec);
                else
                        domain_tracker_stopped(reader->tracker, event->vm_id, ending_of(event), at_usec);

                /* The hook saw no stop of the other VMs, so they ran until now. */
                if (at_usec > watch_progress_watched_usec(reader->progress))
                        watch_progress_set_watched(reader->progress, at_usec);
        }
}

static void account_for(SpoolReader *reader, const SpoolPass *pass) {
        LIST_FOREACH(const SpooledFile, file, pass->files)
                watch_progress_add_file(reader->progress, file);
        LIST_FOREACH(const SpoolEvent, event, pass->events)
                watch_progress_set_hook_called(reader->progress, event->realtime_usec);

        if (list_length(pass->files) > 0) {
                reader->hook_heard = true;
                watch_progress_save(reader->progress);
                health_set_lack(reader->health, LACK_HOOK, NULL);
                reader->hook_called(reader->userdata);
        }
        if (list_length(watch_progress_files(reader->progress)) > 0)
                timer_start(reader->clear_timer, CLEAR_DELAY_USEC);
}

static void pass_ended(void *data) {
        SpoolPass *pass = data;
        SpoolReader *reader = pass->reader;

        reader->busy = false;
        watch_progress_forget_files(reader->progress, pass->n_to_remove);

        if (pass->epoch == reader->epoch && reader->replayed) {
                replay(reader, pass->events);
                account_for(reader, pass);
                reader->following = true;
                TAKE_PTR(reader->replayed)(reader->replayed_userdata);
        } else if (pass->epoch == reader->epoch && reader->following)
                account_for(reader, pass);

        if (reader->pass_wanted)
                start_pass(reader);
}

static void pass_free(void *data) {
        SpoolPass *pass = data;

        list_clear(&pass->known);
        list_clear(&pass->files);
        list_clear(&pass->events);
        free(pass);
}

static void start_pass(SpoolReader *reader) {
        static const JobType type = { pass_run, pass_ended, pass_free };

        reader->pass_wanted = reader->busy;
        if (reader->busy)
                return;

        SpoolPass *pass = new0(SpoolPass, 1);
        *pass = (SpoolPass){
                .reader = reader,
                .fd = reader->fd,
                .epoch = reader->epoch,
                .known = list_copy(watch_progress_files(reader->progress)),
                .n_to_remove = reader->n_stored,
                .events = g_ptr_array_new_with_free_func(free),
        };
        reader->n_stored = 0;
        reader->busy = true;
        workers_submit(reader->workers, &type, pass);
}

static void on_stored(void *userdata, uint64_t n_files, const char *failure) {
        SpoolReader *reader = userdata;

        reader->storing = false;
        if (!failure) {
                reader->n_stored = (guint) n_files;
                start_pass(reader);
        } else if (!store_is_broken(reader->store))
                timer_start(reader->clear_timer, CLEAR_DELAY_USEC);
}

static int on_clear_timer(sd_event_source *source, _unused_ uint64_t usec, void *userdata) {
        SpoolReader *reader = userdata;

        /* The files are counted from the start of the list, so no removal may be under way or due. */
        if (reader->busy || reader->storing) {
                timer_start(source, CLEAR_DELAY_USEC);
                return 0;
        }
        reader->storing = true;
        watch_progress_save(reader->progress);
        store_await(reader->store, on_stored, reader, list_length(watch_progress_files(reader->progress)));
        return 0;
}

static int
on_file(_unused_ sd_event_source *source, _unused_ const struct inotify_event *event, void *userdata) {
        SpoolReader *reader = userdata;

        if (reader->following || reader->replayed)
                start_pass(reader);
        return 0;
}

void spool_reader_suspend(SpoolReader *reader) {
        reader->epoch++;
        reader->following = false;
        reader->replayed = NULL;
}

void spool_reader_replay(SpoolReader *reader,
                         GHashTable *domains,
                         void (*replayed)(void *userdata),
                         void *userdata) {
        spool_reader_suspend(reader);
        reader->domains = domains;
        reader->replayed = replayed;
        reader->replayed_userdata = userdata;
        start_pass(reader);
}

/* Returns what is lacking, or NULL. */
static char *open_spool(SpoolReader *reader, const char *libvirt_uri) {
        g_autofree char *parent = g_path_get_dirname(SPOOL_DIRECTORY);

        /* The hook speaks only of the system's QEMU driver. Another agent may be watching that. */
        if (!g_str_has_prefix(libvirt_uri, "qemu") || !strstr(libvirt_uri, ":///system"))
                return NULL;

        if (reader->fd < 0) {
                (void) g_mkdir_with_parents(parent, 0700);
                reader->fd = spool_create(SPOOL_DIRECTORY);
        }

        int r = reader->fd;
        if (r >= 0 && !reader->watch)
                r = sd_event_add_inotify(
                        reader->loop, &reader->watch, SPOOL_DIRECTORY, IN_MOVED_TO, on_file, reader);
        if (r < 0)
                return xasprintf("Cannot use the hook's spool " SPOOL_DIRECTORY
                                 ": %s. Give it to larsd's user, or "
                                 "VMs that come and go while larsd is down are not learned from.",
                                 g_strerror(-r));
        if (access(HOOK_PATH, F_OK) < 0 && errno == ENOENT && !reader->hook_heard)
                return xstrdup("The hook " HOOK_PATH
                               " is missing. Install it and reload libvirt. Without it, VMs that come and "
                               "go while larsd is down are not learned from, and nothing holds back a start "
                               "of a VM that has just left.");
        return NULL;
}

void spool_reader_check(SpoolReader *reader, const char *libvirt_uri) {
        _cleanup_free_ char *lack = open_spool(reader, libvirt_uri);

        health_set_lack(reader->health, LACK_HOOK, lack);
}

bool spool_reader_is_open(const SpoolReader *reader) {
        return reader->fd >= 0;
}

/* Some distributions let only root look into libvirt's configuration. */
bool spool_reader_has_hook(const SpoolReader *reader) {
        struct stat status;

        if (stat(HOOK_PATH, &status) >= 0)
                return status.st_mode & S_IXUSR;
        return errno == EACCES && watch_progress_hook_called_usec(reader->progress) > 0;
}

SpoolReader *spool_reader_new(sd_event *loop,
                              Workers *workers,
                              Health *health,
                              Store *store,
                              WatchProgress *progress,
                              DomainTracker *tracker,
                              void (*hook_called)(void *userdata),
                              void *userdata) {
        SpoolReader *reader = new0(SpoolReader, 1);

        *reader = (SpoolReader){
                .loop = loop,
                .workers = workers,
                .health = health,
                .store = store,
                .progress = progress,
                .tracker = tracker,
                .hook_called = hook_called,
                .userdata = userdata,
                .fd = -1,
                .clear_timer = timer_new(loop, on_clear_timer, reader),
        };
        if (g_file_get_contents("/proc/sys/kernel/random/boot_id", &reader->boot_id, NULL, NULL))
                g_strchomp(reader->boot_id);
        return reader;
}

void spool_reader_free(SpoolReader *reader) {
        sd_event_source_disable_unref(reader->watch);
        sd_event_source_disable_unref(reader->clear_timer);
        if (reader->fd >= 0)
                (void) close(reader->fd);
        g_free(reader->boot_id);
        free(reader);
}
