/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Examines and reads VMs' files: by system calls where this process may, and through a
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

/* What virStreamRecvFlags() returns at a hole. */
#define AT_HOLE (-3)
/* How many hosts can read from one directory at once. */
#define PRIVATE_POOLS_MAX 16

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
static int create_pool_as(virConnectPtr connection,
                          const char *owner,
                          const char *directory,
                          const char *dots,
                          virStoragePoolPtr *ret,
                          Error *error) {
        _cleanup_free_ char *key = xasprintf("%s%s", owner, directory);
        _cleanup_free_ char *name = xasprintf("larsd-%016" PRIx64, text_hash(key));
        _cleanup_(virStoragePoolFreep) virStoragePoolPtr left = virStoragePoolLookupByName(connection, name);
        g_autofree char *xml = g_markup_printf_escaped(
                "<pool type='dir'><name>%s</name><target><path>%s%s</path></target></pool>",
                name,
                directory,
                dots);

        if (left)
                (void) virStoragePoolDestroy(left);
        *ret = virStoragePoolCreateXML(connection, xml, 0);
        return *ret ? 0 : virt_system_error(error, "look into the directory");
}

static int
create_pool(virConnectPtr connection, const char *directory, virStoragePoolPtr *ret, Error *error) {
        return create_pool_as(connection, "", directory, "/.", ret, error);
}

/* Other hosts may be reading the same directory, so this takes the first spelling of its path that is free.
 */
static int
create_private_pool(virConnectPtr connection, const char *directory, virStoragePoolPtr *ret, Error *error) {
        g_autoptr(GString) dots = g_string_new("/.");
        int r = -EIO;

        for (int i = 0; r == -EIO && i < PRIVATE_POOLS_MAX; i++)
                r = create_pool_as(connection,
                                   g_get_host_name(),
                                   directory,
                                   g_string_append(dots, "/.")->str,
                                   ret,
                                   error);
        return r;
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
        g_autofree char *directory = g_path_get_dirname(file->path);
        if (!file->lock) {
                _cleanup_free_ char *uri = file->private_pool ? virConnectGetURI(file->connection) : NULL;

                file->lock = path_lock(uri ?: "pool", directory);
        }

        int r = (file->private_pool ? create_private_pool
                                    : create_pool)(file->connection, directory, &file->pool, error);

        /* Where root may not open a file, libvirt has a child process try as the file's owner. If that fails
         * too, so does the pool, with the error of the socket to that child. */
        if (r == -EACCES || r == -ENOTCONN)
                return error_set(
                        error,
                        -EACCES,
                        "Root may not list %s or open a file in it, as when its server squashes root "
                        "(root_squash); give the directory mode 755, and its files to QEMU's user.",
                        directory);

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

int host_file_borrow_volume(HostFile *file, Error *error) {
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

void host_file_release(HostFile *file) {
        virStorageVolFreep(&file->volume);
        end_pool(&file->pool);
        path_unlock(TAKE_PTR(file->lock));
        file->volume = NULL;
        file->pool = NULL;
}

void host_file_done(HostFile *file) {
        host_file_release(file);
        free(file->path);
        free(file->real_path);
        free(file->version);
        *file = (HostFile){ 0 };
}

static int open_through_libvirt(HostFile *file, Error *error) {
        int r = host_file_borrow_volume(file, error);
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
        file->status.st_mtim.tv_nsec =
                (long) xml_number(volume, "substring-after(target/timestamps/mtime, '.')");
        file->bytes = xml_number(volume, "physical");
        file->allocated_bytes = xml_number(volume, "allocation");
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

char *host_file_resolve(const char *path) {
        return resolve(path, &(unsigned){ 0 });
}

bool host_file_is_canonical(const char *path) {
        struct stat status;

        if (path[0] != '/' || (lstat(path, &status) < 0 ? errno != ENOENT : S_ISLNK(status.st_mode)))
                return false;

        _cleanup_free_ char *real = host_file_resolve(path);
        return streq(real, path);
}

int host_file_open(HostFile *file, virConnectPtr connection, const char *path, Error *error) {
        *file = (HostFile){ .connection = connection, .path = xstrdup(strempty(path)) };
        if (file->path[0] != '/')
                return error_set(error, -EINVAL, "The path is not absolute.");
        if (strlen(path) >= PATH_MAX)
                return error_set(error, -ENAMETOOLONG, "The path is too long.");

        file->real_path = host_file_resolve(path);
        if (stat(path, &file->status) < 0) {
                int cause = errno;

                if (cause == EACCES)
                        return open_through_libvirt(file, error);
                return error_set(error, cause == ENOTDIR ? -ENOENT : -cause, "%s.", g_strerror(cause));
        }

        set_string(&file->path, file->real_path);
        file->seen = true;
        file->bytes = (uint64_t) file->status.st_size;
        file->allocated_bytes = (uint64_t) file->status.st_blocks * S_BLKSIZE;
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

static int receive(virStreamPtr stream, FileReader reader, void *userdata) {
        g_autofree char *chunk = g_malloc(CHUNK_BYTES);

        for (;;) {
                long long hole_bytes;
                int r = virStreamRecvFlags(stream, chunk, CHUNK_BYTES, VIR_STREAM_RECV_STOP_AT_HOLE);

                if (r > 0 && reader)
                        reader(chunk, (size_t) r, userdata);
                else if (r == AT_HOLE && reader && virStreamRecvHole(stream, &hole_bytes, 0) >= 0)
                        reader(NULL, (size_t) hole_bytes, userdata);
                else if (r <= 0)
                        return r == 0 ? virStreamFinish(stream) : -1;
        }
}

int host_file_download(HostFile *file,
                       uint64_t offset,
                       uint64_t length,
                       bool holes,
                       FileReader reader,
                       void *userdata,
                       Error *error) {
        int r = host_file_borrow_volume(file, error);
        if (r < 0)
                return r;

        _cleanup_(virStreamFreep) virStreamPtr stream = virStreamNew(file->connection, 0);
        if (!stream || virStorageVolDownload(file->volume,
                                             stream,
                                             offset,
                                             length,
                                             holes ? VIR_STORAGE_VOL_DOWNLOAD_SPARSE_STREAM : 0) < 0)
                return virt_system_error(error, "read the file");
        if (receive(stream, reader, userdata) >= 0)
                return 0;

        r = virt_system_error(error, "read the file");
        (void) virStreamAbort(stream);
        return r;
}

int host_file_read_as_root(HostFile *file, Error *error) {
        return host_file_download(file, 0, 1, false, NULL, NULL, error);
}

static int
read_through_libvirt(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error) {
        if (file->bytes > offset + RANGE_BYTES && !file->private_pool) {
                host_file_release(file);
                file->private_pool = true;
        }
        for (; file->bytes > offset + RANGE_BYTES; offset += RANGE_BYTES) {
                int r = host_file_download(file, offset, RANGE_BYTES, false, reader, userdata, error);
                if (r < 0)
                        return r;
        }
        return host_file_download(file, offset, 0, false, reader, userdata, error);
}

int host_file_read(HostFile *file, uint64_t offset, FileReader reader, void *userdata, Error *error) {
        if (file->seen && !S_ISREG(file->status.st_mode))
                return error_set(error, -EINVAL, "It is not a regular file.");

        int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (fd < 0)
                return read_through_libvirt(file, offset, reader, userdata, error);

        g_autofree char *chunk = g_malloc(CHUNK_BYTES);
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
                return error_set(error, -ENOENT, "There is no directory %s; create it.", directory);

        int r = host_file_list_as_root(file, error);
        if (r < 0)
                return r;
        if (virStoragePoolGetInfo(file->pool, &pool) < 0)
                return virt_error(error, "measure the directory");
        *ret_bytes = pool.available;
        return 0;
}
