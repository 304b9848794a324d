/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Examines, creates and removes VMs' files: by system calls where this process may, and through a
 * transient storage pool where it may not. */

#include "agent/storage/host-file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/libvirt/virt.h"
#include "agent/libvirt/xml.h"
#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

/* The most that libvirt sends in one message of a stream. */
#define CHUNK_BYTES (256 * KIB)

/* The kernel's limit on the symbolic links in one path. */
#define LINKS_MAX 40

DEFINE_CLEANUP(virStreamPtr, virStreamFree)

/* A directory's pool has one name, so threads take turns at it. */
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

/* As virt_error(), but with the errno if a system call failed in libvirtd. */
static int virt_system_error(Error *error, const char *what) {
        const virError *cause = virGetLastError();
        int code = cause && cause->code == VIR_ERR_SYSTEM_ERROR && cause->int1 > 0 ? cause->int1 : EIO;

        (void) virt_error(error, what);
        return code == EPERM ? -EACCES : -code;
}

/* Creating a pool lists its directory. libvirt allows one pool for a path, so this one's ends in "/.", which
 * keeps it out of the way of the operator's. Its name is the same every time, so that one which a crash has
 * left is found and ended. */
static int
create_pool(virConnectPtr connection, const char *directory, virStoragePoolPtr *ret, Error *error) {
        _cleanup_free_ char *name = xasprintf("larsd-%016" PRIx64, text_hash(directory));
        _cleanup_(virStoragePoolFreep) virStoragePoolPtr left = virStoragePoolLookupByName(connection, name);
        g_autofree char *xml = g_markup_printf_escaped(
                "<pool type='dir'><name>%s</name><target><path>%s/.</path></target></pool>",
                name,
                directory);

        if (left)
                (void) virStoragePoolDestroy(left);
        *ret = virStoragePoolCreateXML(connection, xml, 0);
        return *ret ? 0 : virt_system_error(error, "look into the directory");
}

/* This touches no file. */
static void end_pool(virStoragePoolPtr *pool) {
        if (*pool)
                (void) virStoragePoolDestroy(*pool);
        virStoragePoolFreep(pool);
}

int host_file_list_as_root(HostFile *file, Error *error) {
        if (file->pool)
                return 0;
        if (!file->directory) {
                file->directory = g_path_get_dirname(file->path);
                hold_directory(file->directory);
        }

        int r = create_pool(file->connection, file->directory, &file->pool, error);
        /* Where root may not open a file, libvirt has a child process try as the file's owner. If that fails
         * too, so does the pool, with the error of the socket to that child. */
        if (r == -EACCES || r == -ENOTCONN)
                return error_set(
                        error,
                        -EACCES,
                        "Root may not list %s or open a file in it, as when its server squashes root "
                        "(root_squash); give the directory mode 755, and its files to QEMU's user.",
                        file->directory);
        /* A file that vanishes while the pool reads it fails the pool too. */
        return r == -ENOENT || r == -ENOTDIR ? -EIO : r;
}

/* A pool leaves out a file that it can't open, as under root squash. libvirt's attempt to list the file as a
 * directory tells such a file from one that is missing. */
static int explain_unlisted(const HostFile *file, Error *error) {
        _cleanup_(end_pool) virStoragePoolPtr pool = NULL;

        if (create_pool(file->connection, file->path, &pool, NULL) == -ENOENT)
                return error_set(error, -ENOENT, "There is no such file.");
        return error_set(error,
                         -EACCES,
                         "Root may not open %s, as when its server squashes root (root_squash).",
                         file->path);
}

static int borrow_volume(HostFile *file, Error *error) {
        g_autofree char *name = g_path_get_basename(file->path);

        int r = host_file_list_as_root(file, error);
        if (r < 0)
                return r;

        if (!file->volume)
                file->volume = virStorageVolLookupByName(file->pool, name);
        if (!file->volume && virGetLastErrorCode() == VIR_ERR_NO_STORAGE_VOL)
                return explain_unlisted(file, error);
        return file->volume ? 0 : virt_error(error, "find the file");
}

void host_file_done(HostFile *file) {
        virStorageVolFreep(&file->volume);
        end_pool(&file->pool);
        if (file->directory)
                release_directory(file->directory);
        g_free(file->directory);
        free(file->path);
        free(file->real_path);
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

        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        xmlNode *volume = xml_root(document);
        _cleanup_free_ char *mode = xml_string(volume, "target/permissions/mode");
        file->status.st_mode = (xml_lists(volume, "@type", "dir") ? S_IFDIR : S_IFREG) |
                               (mode_t) g_ascii_strtoull(strempty(mode), NULL, 8);
        file->status.st_mtime =
                (time_t) xml_number(volume, "substring-before(target/timestamps/mtime, '.')");
        file->bytes = xml_number(volume, "physical");
        file->version = xml_string(volume, "concat(physical, ' ', .//mtime, ' ', .//ctime)");
        return 0;
}

/* As realpath(), but what is missing or hidden from this process is kept as it is written. */
static char *resolve(const char *path, unsigned *links) {
        char *real = realpath(path, NULL);
        if (real || streq(path, "/"))
                return real ? real : xstrdup(path);

        g_autofree char *written = g_path_get_dirname(path), *name = g_path_get_basename(path);
        _cleanup_free_ char *parent = resolve(written, links);
        g_autofree char *joined = g_canonicalize_filename(name, parent);
        g_autofree char *link = g_file_read_link(joined, NULL);
        if (!link || ++*links > LINKS_MAX)
                return xstrdup(joined);

        g_autofree char *next = g_canonicalize_filename(link, parent);
        return resolve(next, links);
}

int host_file_open(HostFile *file, virConnectPtr connection, const char *path, Error *error) {
        *file = (HostFile){ .connection = connection, .path = xstrdup(strempty(path)) };
        if (file->path[0] != '/')
                return error_set(error, -EINVAL, "The path is not absolute.");
        if (strlen(path) >= PATH_MAX)
                return error_set(error, -ENAMETOOLONG, "The path is too long.");

        file->real_path = resolve(path, &(unsigned){ 0 });
        if (stat(path, &file->status) < 0) {
                int cause = errno;

                if (cause == EACCES)
                        return open_through_libvirt(file, error);
                return error_set(error, cause == ENOTDIR ? -ENOENT : -cause, "%s.", g_strerror(cause));
        }

        set_string(&file->path, file->real_path);
        file->seen = true;
        file->bytes = (uint64_t) file->status.st_size;
        file->version = xasprintf("%ju %ju %jd.%ld",
                                  (uintmax_t) file->status.st_ino,
                                  (uintmax_t) file->bytes,
                                  (intmax_t) file->status.st_ctim.tv_sec,
                                  file->status.st_ctim.tv_nsec);
        return 0;
}

FileSystem host_file_system(const HostFile *file) {
        _cleanup_free_ char *mountinfo = mountinfo_read();

        return mount_file_system(mountinfo, file->real_path);
}

/* A `length` of 0 reads to the end. `reader` may be NULL. */
static int read_through_libvirt(
        HostFile *file, uint64_t offset, uint64_t length, FileReader reader, void *userdata, Error *error) {
        int r = borrow_volume(file, error);
        if (r < 0)
                return r;

        _cleanup_(virStreamFreep) virStreamPtr stream = virStreamNew(file->connection, 0);
        if (!stream || virStorageVolDownload(file->volume, stream, offset, length, 0) < 0)
                return virt_system_error(error, "read the file");

        _cleanup_free_ char *chunk = new0(char, CHUNK_BYTES);
        while ((r = virStreamRecv(stream, chunk, CHUNK_BYTES)) > 0)
                if (reader)
                        reader(chunk, (size_t) r, userdata);
        if (r == 0 && virStreamFinish(stream) >= 0)
                return 0;

        r = virt_system_error(error, "read the file");
        (void) virStreamAbort(stream);
        return r;
}

int host_file_read_as_root(HostFile *file, Error *error) {
        return read_through_libvirt(file, 0, 1, NULL, NULL, error);
}

int host_file_read(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error) {
        if (file->seen && !S_ISREG(file->status.st_mode))
                return error_set(error, -EINVAL, "It is not a regular file.");

        int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (fd < 0)
                return read_through_libvirt(file, offset, 0, reader, userdata, error);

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

        int r = host_file_list_as_root(file, error);
        if (r < 0)
                return r;
        if (virStoragePoolGetInfo(file->pool, &pool) < 0)
                return virt_error(error, "measure the directory");
        *ret_bytes = pool.available;
        return 0;
}

/* The operator's pool for the file's directory, or NULL. It is never refreshed, so a file is made and
 * removed through it: a VM that names its disk as a volume starts only if the pool lists that. */
static virStoragePoolPtr operators_pool(const HostFile *file, virStorageVolPtr *ret_listed) {
        g_autofree char *directory = g_path_get_dirname(file->path), *name = g_path_get_basename(file->path);
        virStoragePoolPtr pool = virStoragePoolLookupByTargetPath(file->connection, directory);

        *ret_listed = pool ? virStorageVolLookupByName(pool, name) : NULL;
        return pool;
}

int host_file_create(HostFile *file, const char *format, uint64_t bytes, Error *error) {
        _cleanup_(virStorageVolFreep) virStorageVolPtr listed = NULL;
        _cleanup_(virStoragePoolFreep) virStoragePoolPtr pool = operators_pool(file, &listed);

        /* A pool still lists a file that was removed by hand, and would refuse to make it again. */
        bool own = !pool || listed;
        int r = own ? host_file_list_as_root(file, error) : 0;
        if (r < 0)
                return r;

        g_autofree char *name = g_path_get_basename(file->path);
        g_autofree char *xml = g_markup_printf_escaped(
                "<volume><name>%s</name><capacity>%" PRIu64 "</capacity><allocation>0</allocation>"
                "<target><format type='%s'/><compat>1.1</compat></target></volume>",
                name,
                bytes,
                format);
        file->volume = virStorageVolCreateXML(own ? file->pool : pool, xml, 0);
        return file->volume ? 0 : virt_error(error, "create the file");
}

int host_file_remove(virConnectPtr connection, const char *path, Error *error) {
        _cleanup_host_file_ HostFile file = { .connection = connection, .path = xstrdup(path) };
        _cleanup_(virStorageVolFreep) virStorageVolPtr listed = NULL;
        _cleanup_(virStoragePoolFreep) _unused_ virStoragePoolPtr pool = operators_pool(&file, &listed);

        if (listed && virStorageVolDelete(listed, 0) >= 0)
                return 0;
        /* On a read-only mount, unlink() fails before it looks for the file. */
        if (unlink(path) >= 0 || (access(path, F_OK) < 0 && errno == ENOENT))
                return 0;

        int r = borrow_volume(&file, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        return virStorageVolDelete(file.volume, 0) < 0 ? virt_error(error, "remove the file") : 0;
}
