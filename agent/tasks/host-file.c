/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/tasks/host-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/tasks/virt.h"
#include "agent/xml.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

/* The most that libvirt sends in one message of a stream. */
#define CHUNK_BYTES (256 * KIB)

DEFINE_CLEANUP(virStreamPtr, virStreamFree)

/* libvirt allows one pool for a directory, so threads take turns at it. */
static GMutex held_lock;
static GCond held_changed;
static GList *held_directories;

static void hold_directory(char *directory) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&held_lock);

        while (g_list_find_custom(held_directories, directory, (GCompareFunc) g_strcmp0))
                g_cond_wait(&held_changed, &held_lock);
        held_directories = g_list_prepend(held_directories, directory);
}

static void release_directory(const char *directory) {
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&held_lock);

        held_directories = g_list_remove(held_directories, directory);
        g_cond_broadcast(&held_changed);
}

/* The same every time, so that a pool that a crash has left is taken up again, and then ended. */
static char *own_pool_name(const char *directory) {
        return xasprintf("larsd-%016" PRIx64, text_hash(directory));
}

static int borrow_pool(HostFile *file, Error *error) {
        if (file->pool)
                return 0;
        if (!file->directory) {
                file->directory = g_path_get_dirname(file->path);
                hold_directory(file->directory);
        }

        file->pool = virStoragePoolLookupByTargetPath(file->connection, file->directory);
        if (file->pool) {
                /* It fails while a volume is being built, and then most of the list still holds. */
                (void) virStoragePoolRefresh(file->pool, 0);
                return 0;
        }

        _cleanup_free_ char *name = own_pool_name(file->directory);
        g_autofree char *xml = g_markup_printf_escaped(
                "<pool type='dir'><name>%s</name><target><path>%s</path></target></pool>",
                name,
                file->directory);
        file->pool = virStoragePoolCreateXML(file->connection, xml, 0);
        return file->pool ? 0 : virt_error(error, "look into the directory");
}

static int borrow_volume(HostFile *file, Error *error) {
        g_autofree char *name = g_path_get_basename(file->path);

        int r = borrow_pool(file, error);
        if (r < 0)
                return r;

        if (!file->volume)
                file->volume = virStorageVolLookupByName(file->pool, name);
        if (!file->volume && virGetLastErrorCode() == VIR_ERR_NO_STORAGE_VOL)
                return error_set(error, -ENOENT, "There is no such file.");
        return file->volume ? 0 : virt_error(error, "find the file");
}

void host_file_done(HostFile *file) {
        virStorageVolFreep(&file->volume);
        if (file->pool) {
                _cleanup_free_ char *name = own_pool_name(file->directory);

                /* This ends the pool, and touches no file. */
                if (streq(virStoragePoolGetName(file->pool), name))
                        (void) virStoragePoolDestroy(file->pool);
                virStoragePoolFree(file->pool);
        }
        if (file->directory)
                release_directory(file->directory);
        g_free(file->directory);
        free(file->path);
        free(file->version);
        *file = (HostFile){ 0 };
}

static int open_through_libvirt(HostFile *file, Error *error) {
        int r = borrow_volume(file, error);
        if (r < 0)
                return r;

        _cleanup_free_ char *xml = virStorageVolGetXMLDesc(file->volume, 0);
        if (!xml)
                return virt_error(error, "describe the file");

        _cleanup_xml_ xmlDoc *volume = xml_parse(xml);
        file->bytes = xml_number(xml_root(volume), "physical");
        file->version = xml_string(xml_root(volume), "concat(physical, ' ', .//mtime, ' ', .//ctime)");
        return 0;
}

int host_file_open(HostFile *file, virConnectPtr connection, const char *path, Error *error) {
        *file = (HostFile){ .connection = connection, .path = xstrdup(strempty(path)) };
        if (file->path[0] != '/')
                return error_set(error, -EINVAL, "The path is not absolute.");

        _cleanup_free_ char *real = realpath(path, NULL);
        if (!real || stat(real, &file->status) < 0) {
                int cause = errno;

                if (cause == EACCES)
                        return open_through_libvirt(file, error);
                return error_set(error, cause == ENOTDIR ? -ENOENT : -cause, "%s.", g_strerror(cause));
        }

        set_string(&file->path, real);
        file->seen = true;
        file->bytes = (uint64_t) file->status.st_size;
        file->version = xasprintf("%ju %ju %jd.%ld",
                                  (uintmax_t) file->status.st_ino,
                                  (uintmax_t) file->bytes,
                                  (intmax_t) file->status.st_ctim.tv_sec,
                                  file->status.st_ctim.tv_nsec);
        return 0;
}

static int
read_through_libvirt(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error) {
        int r = borrow_volume(file, error);
        if (r < 0)
                return r;

        _cleanup_(virStreamFreep) virStreamPtr stream = virStreamNew(file->connection, 0);
        if (!stream || virStorageVolDownload(file->volume, stream, offset, 0, 0) < 0)
                return virt_error(error, "read the file");

        _cleanup_free_ char *chunk = new0(char, CHUNK_BYTES);
        while ((r = virStreamRecv(stream, chunk, CHUNK_BYTES)) > 0)
                reader(chunk, (size_t) r, userdata);
        if (r == 0 && virStreamFinish(stream) >= 0)
                return 0;

        r = virt_error(error, "read the file");
        (void) virStreamAbort(stream);
        return r;
}

int host_file_read(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error) {
        if (file->seen && !S_ISREG(file->status.st_mode))
                return error_set(error, -EINVAL, "It is not a regular file.");

        int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (fd < 0)
                return read_through_libvirt(file, offset, reader, userdata, error);

        _cleanup_free_ char *chunk = new0(char, CHUNK_BYTES);
        ssize_t size;
        while ((size = pread(fd, chunk, CHUNK_BYTES, (off_t) offset)) > 0) {
                reader(chunk, (size_t) size, userdata);
                offset += (uint64_t) size;
        }

        int r = size < 0 ? error_set(error, -EIO, "%s.", g_strerror(errno)) : 0;
        close(fd);
        return r;
}

int host_file_free_bytes(HostFile *file, uint64_t *ret_bytes, Error *error) {
        g_autofree char *directory = g_path_get_dirname(file->path);
        virStoragePoolInfo pool;
        struct statvfs status;

        if (statvfs(directory, &status) >= 0) {
                *ret_bytes = (uint64_t) status.f_bavail * status.f_frsize;
                return 0;
        }
        if (errno == ENOENT)
                return error_set(error, -ENOENT, "There is no directory %s.", directory);

        int r = borrow_pool(file, error);
        if (r < 0)
                return r;
        if (virStoragePoolGetInfo(file->pool, &pool) < 0)
                return virt_error(error, "measure the directory");
        *ret_bytes = pool.available;
        return 0;
}

int host_file_create(HostFile *file, const char *format, uint64_t bytes, Error *error) {
        int r = borrow_pool(file, error);
        if (r < 0)
                return r;

        g_autofree char *name = g_path_get_basename(file->path);
        g_autofree char *xml = g_markup_printf_escaped(
                "<volume><name>%s</name><capacity>%" PRIu64 "</capacity><allocation>0</allocation>"
                "<target><format type='%s'/><compat>1.1</compat></target></volume>",
                name,
                bytes,
                format);
        file->volume = virStorageVolCreateXML(file->pool, xml, 0);
        return file->volume ? 0 : virt_error(error, "create the file");
}

int host_file_remove(virConnectPtr connection, const char *path, Error *error) {
        /* On a read-only mount, unlink() fails before it looks for the file. */
        if (unlink(path) >= 0 || (access(path, F_OK) < 0 && errno == ENOENT))
                return 0;

        _cleanup_host_file_ HostFile file = { .connection = connection, .path = xstrdup(path) };
        int r = borrow_volume(&file, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        return virStorageVolDelete(file.volume, 0) < 0 ? virt_error(error, "remove the file") : 0;
}
