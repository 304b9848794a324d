/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds the file behind a path or a pool's volume, and identifies it by its mount or its contents. */

#include "agent/preflight/storage-facts.h"

#include <sys/sysmacros.h>

#include "agent/libvirt/virt.h"
#include "agent/libvirt/xml.h"
#include "agent/storage/digest.h"
#include "agent/storage/mounts.h"
#include "base/alloc.h"

char *facts_from_error(const Error *error) {
        char *facts = xasprintf("!%s", error->message);

        /* It becomes a clause in the verdict. */
        if (g_str_has_suffix(facts, "."))
                facts[strlen(facts) - 1] = 0;
        facts[1] = g_ascii_tolower(facts[1]);
        return facts;
}

/* libvirt starts a VM only with volumes that their pools list. A pool learns of what another host has put
 * there by a refresh, which is the operator's to ask for: one that fails stops the pool. */
static int not_listed(const char *name, Error *error) {
        return error_set(error,
                         -ENXIO,
                         "Its pool does not list it; run \"virsh pool-refresh %.*s\" on that host.",
                         (int) strcspn(name, "/"),
                         name);
}

/* `ret_listed` is false if the name is that of a volume which its pool doesn't list. */
static int
locate(virConnectPtr connection, const char *name, char **ret_path, bool *ret_listed, Error *error) {
        g_auto(GStrv) parts = g_strsplit(strempty(name), "/", 2);

        *ret_listed = true;
        if (g_strv_length(parts) != 2 || isempty(parts[0])) {
                *ret_path = xstrdup(name);
                return 0;
        }

        _cleanup_(virStoragePoolFreep) virStoragePoolPtr pool =
                virStoragePoolLookupByName(connection, parts[0]);
        if (!pool || virStoragePoolIsActive(pool) != 1)
                return error_set(error, -ENXIO, "There is no active pool %s.", parts[0]);

        _cleanup_(virStorageVolFreep) virStorageVolPtr volume = virStorageVolLookupByName(pool, parts[1]);
        if (volume) {
                *ret_path = virStorageVolGetPath(volume);
                return *ret_path ? 0 : virt_error(error, "find the volume");
        }

        _cleanup_free_ char *xml = virStoragePoolGetXMLDesc(pool, 0);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        _cleanup_free_ char *directory = xml_string(
                xml_root(document), "self::*[@type='dir' or @type='fs' or @type='netfs']/target/path");
        if (!directory)
                return not_listed(name, error);
        *ret_path = xasprintf("%s/%s", directory, parts[1]);
        *ret_listed = false;
        return 0;
}

int storage_locate(virConnectPtr connection, const char *name, char **ret_path, Error *error) {
        bool listed;

        return locate(connection, name, ret_path, &listed, error);
}

int storage_locate_file(virConnectPtr connection, const char *name, char **ret_path, Error *error) {
        _cleanup_free_ char *path = NULL;

        int r = storage_locate(connection, name, &path, error);
        if (r >= 0)
                *ret_path =
                        g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? host_file_resolve(path) : TAKE_PTR(path);
        return r;
}

int storage_open(HostFile *file, virConnectPtr connection, const char *name, Error *error) {
        _cleanup_free_ char *path = NULL;
        bool listed;

        int r = locate(connection, name, &path, &listed, error);
        if (r >= 0)
                r = host_file_open(file, connection, path, error);
        return r >= 0 && !listed ? not_listed(name, error) : r;
}

char *file_facts(const HostFile *file) {
        if (file->seen && S_ISBLK(file->status.st_mode)) {
                _cleanup_free_ char *directory = xasprintf(
                        "/sys/dev/block/%u:%u", major(file->status.st_rdev), minor(file->status.st_rdev));
                _cleanup_free_ char *identity = block_identity(directory);
                char *facts = NULL;

                if (!identity)
                        return xstrdup("!the device has no world-wide name");
                facts_add(&facts, FACT_PROOF "block:", identity);
                return facts;
        }

        _cleanup_free_ char *mountinfo = mountinfo_read();
        return mount_facts(mountinfo, "/sys", file->real_path, file->seen ? file->status.st_ino : 0);
}

char *storage_facts(virConnectPtr connection, const char *name) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = storage_open(&file, connection, name, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);
        return file_facts(&file);
}

char *storage_facts_without_pool(virConnectPtr connection, const char *name) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        if (storage_locate(connection, name, &file.path, &error) < 0)
                return facts_from_error(&error);

        file.real_path = host_file_resolve(file.path);
        file.seen = stat(file.path, &file.status) == 0;
        return file.seen || errno == EACCES ? file_facts(&file) : NULL;
}

/* libvirt removes an image by way of a pool, which lists the directory as root. */
static bool root_is_shut_out(virConnectPtr connection, const char *directory) {
        _cleanup_host_file_ HostFile image = { connection, xasprintf("%s/image", directory) };

        return host_file_list_as_root(&image, NULL) == -EACCES;
}

char *save_directory_facts(virConnectPtr connection, const char *path) {
        _cleanup_host_file_ HostFile directory = { 0 };
        Error error;

        int r = host_file_open(&directory, connection, path, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);

        _cleanup_free_ char *facts = file_facts(&directory);
        FileSystem file_system = host_file_system(&directory);
        mode_t mode = directory.status.st_mode;
        host_file_done(&directory);

        if (!S_ISDIR(mode))
                return xstrdup("!it is not a directory; correct SaveDirectory=");
        /* libvirt writes into a file that is there already and keeps its mode, and runs whatever an image
         * defines. */
        if (mode & S_IWOTH)
                return xstrdup(
                        "!any user can write to it, and so read or replace an image; chmod it to 700");
        if (file_system.read_only)
                return xstrdup(
                        "!its file system is read-only; mount it for writing, or change SaveDirectory=");
        if (file_system.sharing != SHARING_NONE && root_is_shut_out(connection, path))
                return xstrdup("!its server squashes root (root_squash), so libvirt could not remove an "
                               "image from it; put SaveDirectory= on an export with no_root_squash, or on "
                               "NFS give it to QEMU's user with mode 755");
        return TAKE_PTR(facts);
}

char *medium_facts(virConnectPtr connection, const char *name, const char *source_facts) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = storage_open(&file, connection, name, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);

        char *facts = file_facts(&file);
        bool wanted = source_facts ? facts_have(source_facts, CONTENTS_PROOF)
                                   : facts_have(facts, FACT_LOCAL) || facts_have(facts, FACT_UNKNOWN_TYPE);
        if (wanted && facts[0] != '!' && !facts_prove_same(facts, source_facts)) {
                _cleanup_free_ char *digest = file_digest(&file);

                if (digest)
                        facts_add(&facts, CONTENTS_PROOF, digest);
        }
        return facts;
}
