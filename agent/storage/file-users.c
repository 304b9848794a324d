/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Collects the paths in all VMs' XML, and the backing files of all images that lie near them. */

#include "agent/storage/file-users.h"

#include <errno.h>

#include "agent/libvirt/xml.h"
#include "base/alloc.h"
#include "base/record.h"
#include "base/text.h"

struct FileUsers {
        virConnectPtr connection;
        GHashTable *users;      /* from a resolved path to the words for one of its users */
        GHashTable *overlays;   /* likewise, to the path of one of its overlays */
        GHashTable *uses;       /* a set of "UUID" and of "UUID PATH" */
        GPtrArray *directories; /* to look into, each once; it grows meanwhile */
};

void file_users_free(FileUsers *users) {
        g_hash_table_unref(users->users);
        g_hash_table_unref(users->overlays);
        g_hash_table_unref(users->uses);
        g_ptr_array_unref(users->directories);
        free(users);
}

static void add_directory(FileUsers *users, const char *directory) {
        _cleanup_free_ char *real = host_file_resolve(directory);

        if (!streq(real, "/dev") && !g_str_has_prefix(real, "/dev/") &&
            !g_ptr_array_find_with_equal_func(users->directories, real, g_str_equal, NULL))
                g_ptr_array_add(users->directories, TAKE_PTR(real));
}

/* A symbolic link has two: its own, and that of the file. */
static void add_directory_of(FileUsers *users, const char *path) {
        _cleanup_free_ char *real = host_file_resolve(path);
        g_autofree char *directory = g_path_get_dirname(path), *real_directory = g_path_get_dirname(real);

        add_directory(users, directory);
        add_directory(users, real_directory);
}

static void add_user(FileUsers *users, const char *file, const char *noun, const char *user) {
        g_hash_table_insert(users->users, host_file_resolve(file), xasprintf("the %s %s", noun, user));
}

static char *pool_directory(virStoragePoolPtr pool) {
        _cleanup_free_ char *xml = virStoragePoolGetXMLDesc(pool, 0);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);

        return xml_string(xml_root(document), "target/path");
}

/* A volume that its pool doesn't list is still a file in the pool's directory. */
static char *volume_path(virConnectPtr connection, xmlNode *source) {
        _cleanup_free_ char *pool_name = xml_string(source, "@pool"), *name = xml_string(source, "@volume");
        _cleanup_(virStoragePoolFreep) virStoragePoolPtr pool =
                virStoragePoolLookupByName(connection, strempty(pool_name));
        _cleanup_free_ char *directory = pool ? pool_directory(pool) : NULL;

        return directory ? xasprintf("%s/%s", directory, strempty(name)) : NULL;
}

static int add_domain(FileUsers *users, virDomainPtr domain, unsigned flags, Error *error) {
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, flags);
        if (!xml)
                return virGetLastErrorCode() == VIR_ERR_NO_DOMAIN ? 0 : virt_error(error, "read a VM's XML");

        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        _cleanup_free_ char *id = xml_string(xml_root(document), "uuid");
        g_autoptr(GPtrArray) nodes = xml_select(
                xml_root(document), "(devices | os)//*[@file or @dev or @path or @volume] | os/*[text()]");

        g_hash_table_add(users->uses, xstrdup(strempty(id)));
        LIST_FOREACH(xmlNode, node, nodes) {
                _cleanup_free_ char *path =
                        xml_first(node, "self::*[@volume]")
                                ? volume_path(users->connection, node)
                                : xml_string(node, "concat(@file, @dev, @path, self::*[parent::os]/text())");
                if (!path || path[0] != '/')
                        continue;

                _cleanup_free_ char *real = host_file_resolve(path);
                add_user(users, path, "VM", virDomainGetName(domain));
                g_hash_table_add(users->uses, xasprintf("%s %s", strempty(id), real));
                if (xml_first(node, "ancestor::disk[not(@device='cdrom')]"))
                        add_directory_of(users, path);
        }
        return 0;
}

static int add_domains(FileUsers *users, Error *error) {
        virDomainPtr *domains = NULL;
        int count = virConnectListAllDomains(users->connection, &domains, 0);
        int r = count < 0 ? virt_error(error, "list the VMs") : 0;

        for (int i = 0; i < count; i++) {
                if (r >= 0)
                        r = add_domain(users, domains[i], 0, error);
                if (r >= 0)
                        r = add_domain(users, domains[i], VIR_DOMAIN_XML_INACTIVE, error);
                virDomainFree(domains[i]);
        }
        free(domains);
        return r;
}

static int add_pools(FileUsers *users, Error *error) {
        virStoragePoolPtr *pools = NULL;
        int count = virConnectListAllStoragePools(users->connection,
                                                  &pools,
                                                  VIR_CONNECT_LIST_STORAGE_POOLS_DIR |
                                                          VIR_CONNECT_LIST_STORAGE_POOLS_FS |
                                                          VIR_CONNECT_LIST_STORAGE_POOLS_NETFS);
        if (count < 0)
                return virt_error(error, "list the storage pools");

        for (int i = 0; i < count; i++) {
                _cleanup_free_ char *directory = pool_directory(pools[i]);

                /* larsd's own transient pools end so. */
                if (directory && !g_str_has_suffix(directory, "/."))
                        add_directory(users, directory);
                virStoragePoolFree(pools[i]);
        }
        free(pools);
        return 0;
}

static void add_overlay(FileUsers *users, const char *directory, virStorageVolPtr volume) {
        _cleanup_free_ char *xml = virStorageVolGetXMLDesc(volume, 0);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        _cleanup_free_ char *base = xml_string(xml_root(document), "backingStore/path");

        if (!base || base[0] != '/')
                return;

        _cleanup_free_ char *path = xasprintf("%s/%s", directory, virStorageVolGetName(volume));
        add_user(users, base, "overlay", path);
        g_hash_table_insert(users->overlays, host_file_resolve(base), TAKE_PTR(path));
        add_directory_of(users, base);
}

static bool is_missing(virConnectPtr connection, const char *path) {
        _cleanup_host_file_ HostFile file = { 0 };

        return host_file_open(&file, connection, path, NULL) == -ENOENT;
}

/* What the operator's pool lists may be out of date, so a transient pool reads the images' headers anew. */
static int add_overlays(FileUsers *users, const char *directory, Error *error) {
        _cleanup_host_file_ HostFile inside = { users->connection,
                                                xasprintf("%s/-", directory),
                                                xstrdup(directory) };
        virStorageVolPtr *volumes = NULL;

        if (is_missing(users->connection, directory))
                return 0;

        /* A server may keep root out, and then libvirt could not have made an overlay there either. */
        int r = host_file_list_as_root(&inside, error);
        if (r < 0)
                return r == -EACCES && host_file_system(&inside).sharing != SHARING_NONE ? 0 : r;

        int count = virStoragePoolListAllVolumes(inside.pool, &volumes, 0);
        if (count < 0)
                return virt_error(error, "list a directory's images");
        for (int i = 0; i < count; i++) {
                add_overlay(users, directory, volumes[i]);
                virStorageVolFree(volumes[i]);
        }
        free(volumes);
        return 0;
}

int file_users_find(virConnectPtr connection, const GPtrArray *beside, FileUsers **ret, Error *error) {
        _cleanup_(file_users_freep) FileUsers *users = new0(FileUsers, 1);

        *users = (FileUsers){ connection,
                              g_hash_table_new_full(g_str_hash, g_str_equal, free, free),
                              g_hash_table_new_full(g_str_hash, g_str_equal, free, free),
                              g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL),
                              g_ptr_array_new_with_free_func(free) };
        LIST_FOREACH(const char, path, beside)
                add_directory_of(users, path);

        int r = add_domains(users, error);
        /* Only a disk can be the base of an overlay. */
        if (r >= 0 && list_length(beside) > 0)
                r = add_pools(users, error);
        for (guint i = 0; r >= 0 && list_length(beside) > 0 && i < users->directories->len; i++)
                r = add_overlays(users, users->directories->pdata[i], error);
        if (r >= 0 && virConnectIsAlive(connection) != 1)
                r = error_set(error, -ENOTCONN, "The connection to libvirt was lost.");
        if (r >= 0)
                *ret = TAKE_PTR(users);
        return r;
}

const char *file_user(const FileUsers *users, const char *path) {
        _cleanup_free_ char *real = host_file_resolve(path);

        return g_hash_table_lookup(users->users, real);
}

const char *file_overlay(const FileUsers *users, const char *path) {
        _cleanup_free_ char *real = host_file_resolve(path);

        return g_hash_table_lookup(users->overlays, real);
}

bool file_is_used_by(const FileUsers *users, const char *path, const char *vm_id) {
        _cleanup_free_ char *real = path ? host_file_resolve(path) : NULL;
        _cleanup_free_ char *use = real ? xasprintf("%s %s", vm_id, real) : xstrdup(vm_id);

        return g_hash_table_contains(users->uses, use);
}
