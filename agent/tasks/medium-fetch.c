/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Streams a read-only file from the source's libvirt to this host's, with its holes. */

#include "agent/tasks/medium-fetch.h"

#include "agent/preflight/storage-facts.h"
#include "agent/storage/digest.h"
#include "agent/tasks/leftovers.h"
#include "agent/tasks/new-files.h"
#include "agent/tasks/transfer-flags.h"
#include "base/alloc.h"

/* Held while a file is fetched. The VMs of a drain share their bases, so the others wait for it. */
#define LOCK_FETCH "fetch"

typedef struct Upload {
        virStreamPtr stream;
        uint64_t data_bytes;
        int result;
        Error *error;
} Upload;

bool medium_is_being_fetched(const char *path) {
        return path_is_locked(LOCK_FETCH, path);
}

char *medium_find(const Work *work, const Need *need) {
        _cleanup_(virConnectClosep) virConnectPtr source = NULL;
        _cleanup_host_file_ HostFile file = { 0 };
        _cleanup_free_ char *path = NULL, *facts = xstrdup(FACT_ROOM);
        Error error;

        int r = storage_locate(work->connection, need->name, &path, &error);
        if (r < 0)
                return facts_from_error(&error);

        /* A file that is half fetched must not be taken for a different one. */
        r = host_file_open(&file, work->connection, path, &error);
        host_file_release(&file);
        if (r != -ENOENT && !medium_is_being_fetched(path)) {
                free(facts);
                facts = medium_facts(work->connection, need->name, need->value);
                if (!facts_have(facts, FACT_LOCAL) || facts_prove_same(facts, need->value) ||
                    !leftover_add_facts(work, path, &facts))
                        return TAKE_PTR(facts);
        }

        r = work_connect_to_peer(work, false, &source, &error);
        if (r >= 0)
                r = new_file_add_space(&file, &facts, &error);
        return r < 0 ? facts_from_error(&error) : TAKE_PTR(facts);
}

/* The reader of a download. `data` is NULL for a hole. */
static void send_on(const void *data, size_t size, void *userdata) {
        Upload *upload = userdata;

        if (upload->result >= 0 && !data && virStreamSendHole(upload->stream, (long long) size, 0) < 0)
                upload->result = virt_error(upload->error, "write the file");
        for (size_t sent = 0; upload->result >= 0 && data && sent < size;) {
                int n = virStreamSend(upload->stream, (const char *) data + sent, size - sent);

                if (n < 0)
                        upload->result = virt_error(upload->error, "write the file");
                else
                        sent += (size_t) n;
        }
        upload->data_bytes += data ? size : 0;
}

static int keep_pace(const Work *work, usec_t began_usec, uint64_t bytes, Error *error) {
        uint64_t bytes_per_sec = work->task->bytes_per_sec;
        usec_t due_usec =
                began_usec +
                (bytes_per_sec > 0 ? usec_from_seconds((double) bytes / (double) bytes_per_sec) : 0);

        while (!(transfer_change_flags(work->task->move_id, 0, 0) & TRANSFER_CANCELLED)) {
                if ((usec_t) g_get_monotonic_time() >= due_usec)
                        return 0;
                g_usleep(POLL_USEC);
        }
        return error_set(error, -ECANCELED, "The move was given up.");
}

static int stream_file(const Work *work, HostFile *from, HostFile *to, uint64_t bytes, Error *error) {
        _cleanup_(virStreamFreep) virStreamPtr stream = virStreamNew(work->connection, 0);
        Upload upload = { stream, .error = error };
        usec_t began_usec = (usec_t) g_get_monotonic_time();

        int r = host_file_borrow_volume(to, error);
        if (r < 0)
                return r;
        if (!stream ||
            virStorageVolUpload(to->volume, stream, 0, 0, VIR_STORAGE_VOL_UPLOAD_SPARSE_STREAM) < 0)
                return virt_error(error, "write the file");

        for (uint64_t offset = 0; r >= 0 && offset < bytes; offset += RANGE_BYTES) {
                r = keep_pace(work, began_usec, upload.data_bytes, error);
                if (r >= 0)
                        r = host_file_download(from,
                                               offset,
                                               MIN(RANGE_BYTES, bytes - offset),
                                               true,
                                               send_on,
                                               &upload,
                                               error);
                r = MIN(r, upload.result);
        }

        work->result->disk_bytes += upload.data_bytes;
        if (r >= 0)
                return virStreamFinish(stream) < 0 ? virt_error(error, "write the file") : 0;
        (void) virStreamAbort(stream);
        return r;
}

static int copy(const Work *work, const Need *need, HostFile *file, Error *error) {
        _cleanup_(virConnectClosep) virConnectPtr source = NULL;
        _cleanup_host_file_ HostFile from = { .private_pool = true };
        NewVolume volume = { "raw",
                             facts_number(need->value, FACT_BYTES),
                             .mode = (facts_number(need->value, FACT_MODE) & 0644) | S_IRUSR };

        int r = work_connect_to_peer(work, false, &source, error);
        if (r >= 0)
                r = storage_locate(source, need->name, &from.path, error);
        if (r >= 0)
                r = new_file_create(work, NEW_MEDIUM, file, volume, error);
        if (r < 0)
                return r;

        from.connection = source;
        host_file_release(file);
        file->private_pool = true;
        r = stream_file(work, &from, file, volume.bytes, error);
        host_file_release(file);
        return r;
}

static bool is_as_offered(const Work *work, const Need *need) {
        _cleanup_free_ char *facts = medium_facts(work->connection, need->name, need->value);

        return facts_prove_same(facts, need->value);
}

/* Other hosts may come to use a file on shared storage, so that one isn't larsd's to remove. */
static void report_fetched(const Work *work, const Need *need, const char *path) {
        _cleanup_host_file_ HostFile file = { 0 };

        if (host_file_open(&file, work->connection, path, NULL) < 0 ||
            host_file_system(&file).sharing != SHARING_NONE)
                return;

        Leftover *leftover = record_new(&leftover_schema);
        *leftover =
                (Leftover){ .name = xstrdup(need->name),
                            .path = xstrdup(path),
                            .kind = facts_have(need->value, FACT_IS_BASE) ? LEFTOVER_BASE : LEFTOVER_MEDIUM,
                            .vm_id = xstrdup(work->task->vm_id),
                            .vm_name = xstrdup(work->task->manifest->name),
                            .peer = xstrdup(work->task->peer),
                            .version = file_digest(&file),
                            .bytes = file.allocated_bytes,
                            .state = LEFTOVER_IN_USE,
                            .carried = work->task->kind == TASK_CARRY_MEDIA &&
                                       !facts_have(need->value, FACT_LEFTOVER) };
        list_append(&work->result->leftovers, leftover);
}

int medium_fetch(const Work *work, const Need *need, Error *error) {
        _cleanup_host_file_ HostFile file = { 0 };
        _cleanup_free_ char *path = NULL;

        int r = storage_locate(work->connection, need->name, &path, error);
        if (r < 0)
                return r;

        /* An earlier try of this task may have left a part of the file. */
        _cleanup_path_lock_ PathLock *change_lock = path_lock(LOCK_CHANGE, path);
        r = new_files_drop(work, NEW_MEDIUM, error);
        if (r < 0 || is_as_offered(work, need))
                return r;

        _cleanup_path_lock_ PathLock *lock = path_lock(LOCK_FETCH, path);
        (void) leftover_look_at(work, path, true);
        r = host_file_open(&file, work->connection, path, error);
        if (r >= 0)
                return error_set(error, -EEXIST, "A different file is in the way.");
        if (r == -ENOENT)
                r = copy(work, need, &file, error);
        host_file_release(&file);
        if (r >= 0 && !is_as_offered(work, need))
                r = error_set(error, -ESTALE, "It has changed since the source offered it.");
        if (r < 0) {
                /* Another move may be waiting for the same path. */
                (void) new_files_drop(work, NEW_MEDIUM, NULL);
                return r;
        }

        report_fetched(work, need, path);
        return new_files_keep(work, NEW_MEDIUM, error);
}
