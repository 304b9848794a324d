/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Stores how far the daemon has got in watching libvirt, so that it can catch up after a restart. */

#include "agent/store/watch-progress.h"

#include "base/alloc.h"

#define ROW_KEY "watch"

struct WatchProgress {
        Store *store;
        WatchRecord *record;
};

WatchProgress *watch_progress_new(Store *store) {
        WatchProgress *progress = new0(WatchProgress, 1);

        *progress = (WatchProgress){ store, record_new(&watch_record_schema) };
        return progress;
}

void watch_progress_free(WatchProgress *progress) {
        record_unref(progress->record);
        free(progress);
}

void watch_progress_restore(WatchProgress *progress, const WatchRecord *record) {
        record_assign(&progress->record, record);
}

void watch_progress_save(WatchProgress *progress) {
        /* The store's thread reads the record later, while this one goes on changing. */
        _cleanup_record_ WatchRecord *copy = record_copy(progress->record);

        store_put(progress->store, STORE_TABLE_WATCH, ROW_KEY, copy, false);
}

usec_t watch_progress_watched_usec(const WatchProgress *progress) {
        return progress->record->watched_usec;
}

void watch_progress_set_watched(WatchProgress *progress, usec_t at_usec) {
        progress->record->watched_usec = at_usec;
}

usec_t watch_progress_hook_called_usec(const WatchProgress *progress) {
        return progress->record->hook_called_usec;
}

void watch_progress_set_hook_called(WatchProgress *progress, usec_t wall_usec) {
        progress->record->hook_called_usec = wall_usec;
}

const GPtrArray *watch_progress_files(const WatchProgress *progress) {
        return progress->record->spooled_files;
}

void watch_progress_add_file(WatchProgress *progress, const SpooledFile *file) {
        list_append(&progress->record->spooled_files, record_ref(file));
}

void watch_progress_forget_files(WatchProgress *progress, guint count) {
        if (count > 0)
                g_ptr_array_remove_range(progress->record->spooled_files, 0, count);
}
