/* SPDX-License-Identifier: LGPL-2.1-or-later */
#include "agent/tasks/storage-facts.h"

#include <gnutls/crypto.h>
#include <inttypes.h>
#include <sys/sysmacros.h>

#include "agent/tasks/host-file.h"
#include "agent/tasks/virt.h"
#include "agent/xml.h"
#include "base/alloc.h"

#define CONTENTS_PROOF FACT_PROOF "sha256:"
#define SHA256_BYTES 32

/* Above any installation medium. Reading more would disturb the host's VMs for minutes. */
#define DIGEST_BYTES_MAX (16 * GIB)
#define DIGESTS_KEPT 1024

/* Device-mapper stacks are two or three deep. */
#define BLOCK_DEPTH_MAX 8

char *facts_from_error(const Error *error) {
        char *facts = xasprintf("!%s", error->message);

        /* It becomes a clause in the verdict. */
        if (g_str_has_suffix(facts, "."))
                facts[strlen(facts) - 1] = 0;
        facts[1] = g_ascii_tolower(facts[1]);
        return facts;
}

static void add_fact(char **facts, const char *prefix, const char *text) {
        g_autofree char *word = g_uri_escape_string(text, ":/,@", false);
        char *longer = xasprintf("%s%s%s%s", strempty(*facts), *facts ? " " : "", prefix, word);

        free(*facts);
        *facts = longer;
}

static char *read_line(const char *directory, const char *name) {
        g_autofree char *path = g_build_filename(directory, name, NULL), *text = NULL;

        return g_file_get_contents(path, &text, NULL, NULL) ? xstrdup(g_strstrip(text)) : NULL;
}

static char *block_identity_at(const char *directory, unsigned depth);

/* The UUID of a logical volume alone proves nothing: hosts that were cloned from one image share it. */
static char *mapped_identity(const char *directory, const char *uuid, unsigned depth) {
        g_autofree char *slaves_path = g_build_filename(directory, "slaves", NULL);
        g_autoptr(GDir) slaves = g_dir_open(slaves_path, 0, NULL);
        _cleanup_free_ char *least = NULL;

        for (const char *name; slaves && (name = g_dir_read_name(slaves));) {
                g_autofree char *path = g_build_filename(slaves_path, name, NULL);
                _cleanup_free_ char *identity = block_identity_at(path, depth + 1);

                if (!identity)
                        return NULL;
                if (!least || strcmp(identity, least) < 0)
                        set_string(&least, identity);
        }
        if (!least)
                return NULL;
        /* A multipath device is the disk that its paths lead to. */
        return g_str_has_prefix(uuid, "mpath-") ? TAKE_PTR(least) : xasprintf("%s/%s", least, uuid);
}

static char *block_identity_at(const char *directory, unsigned depth) {
        if (depth > BLOCK_DEPTH_MAX)
                return NULL;

        _cleanup_free_ char *uuid = read_line(directory, "dm/uuid");
        if (!isempty(uuid))
                return mapped_identity(directory, uuid, depth);

        _cleanup_free_ char *partition = read_line(directory, "partition");
        if (partition) {
                g_autofree char *parent = g_build_filename(directory, "..", NULL);
                _cleanup_free_ char *whole = block_identity_at(parent, depth + 1);

                return whole ? xasprintf("%s/%s", whole, partition) : NULL;
        }

        /* The other forms are made of a model and a serial number, which virtual disks repeat. */
        _cleanup_free_ char *wwid = read_line(directory, "wwid");
        if (!wwid)
                wwid = read_line(directory, "device/wwid");
        return g_regex_match_simple("^(naa|eui|uuid)\\.", strempty(wwid), 0, 0) ? TAKE_PTR(wwid) : NULL;
}

char *block_identity(const char *directory) {
        return block_identity_at(directory, 0);
}

typedef struct Mount {
        char *device; /* "major:minor" */
        char *root;   /* the directory of the file system that is mounted */
        char *point;
        char *type;
        char *source;
        char *address; /* of the server, if its options give one */
} Mount;

static void mount_done(Mount *mount) {
        g_free(mount->device);
        g_free(mount->root);
        g_free(mount->point);
        g_free(mount->type);
        g_free(mount->source);
        g_free(mount->address);
        *mount = (Mount){ 0 };
}

/* "36 35 98:0 /root /point options optional... - type source options"; see proc(5). */
static bool mount_parse(const char *line, Mount *ret) {
        g_auto(GStrv) halves = g_strsplit(line, " - ", 2);
        if (g_strv_length(halves) != 2)
                return false;

        g_auto(GStrv) left = g_strsplit(halves[0], " ", -1), right = g_strsplit(halves[1], " ", -1);
        if (g_strv_length(left) < 5 || g_strv_length(right) < 3)
                return false;

        const char *address = strstr(right[2], ",addr=");
        address = address ? address + strlen(",addr=") : NULL;
        *ret = (Mount){
                .device = g_strdup(left[2]),
                .root = g_strcompress(left[3]),
                .point = g_strcompress(left[4]),
                .type = g_strdup(streq(right[0], "nfs4") ? "nfs" : right[0]),
                .source = g_strcompress(right[1]),
                .address = address ? g_strndup(address, strcspn(address, ",")) : NULL,
        };
        return true;
}

static bool is_under(const char *path, const char *directory) {
        size_t length = strlen(directory);

        return streq(directory, "/") ||
               (g_str_has_prefix(path, directory) && (!path[length] || path[length] == '/'));
}

/* Of two mounts on one directory, the later is on top. */
static bool mount_find(const char *mountinfo, const char *path, Mount *found) {
        g_auto(GStrv) lines = g_strsplit(strempty(mountinfo), "\n", -1);

        for (char **line = lines; *line; line++) {
                _cleanup_(mount_done) Mount mount = { 0 };

                if (mount_parse(*line, &mount) && is_under(path, mount.point) &&
                    strlen(mount.point) >= strlen(strempty(found->point))) {
                        mount_done(found);
                        *found = mount;
                        mount = (Mount){ 0 };
                }
        }
        return found->point != NULL;
}

/* A name can lead to another server from each host, so it counts only with the inode's number. */
static void add_served_facts(char **facts, const Mount *mount, const char *inner, uint64_t inode) {
        const char *export = strchr(mount->source, '/');
        g_autofree char *server = g_strndup(mount->source, strcspn(mount->source, "/"));
        g_autofree char *path = g_build_filename(export ? export : "/", inner, NULL);

        if (mount->address && (g_str_has_prefix(mount->address, "127.") || streq(mount->address, "::1")))
                return;

        _cleanup_free_ char *by_name = xasprintf("%s:%s%s:%" PRIu64, mount->type, server, path, inode);
        _cleanup_free_ char *by_address = xasprintf("%s:%s:%s", mount->type, strempty(mount->address), path);
        if (inode != 0)
                add_fact(facts, FACT_PROOF, by_name);
        if (mount->address)
                add_fact(facts, FACT_PROOF, by_address);
}

static void add_cluster_facts(char **facts, const Mount *mount, const char *sysfs, const char *inner) {
        g_autofree char *directory = g_build_filename(sysfs, "dev/block", mount->device, NULL);
        _cleanup_free_ char *device = block_identity(directory);
        _cleanup_free_ char *proof = xasprintf("%s:%s:%s", mount->type, strempty(device), inner);

        if (device)
                add_fact(facts, FACT_PROOF, proof);
}

/* Hosts that are containers of one kernel can share any file system. */
static void add_kernel_facts(char **facts, const Mount *mount, const char *inner, uint64_t inode) {
        _cleanup_free_ char *boot = read_line("/proc/sys/kernel/random", "boot_id");
        _cleanup_free_ char *proof =
                xasprintf("kernel:%s:%s:%s:%" PRIu64, strempty(boot), mount->device, inner, inode);

        if (!isempty(boot) && inode != 0)
                add_fact(facts, FACT_PROOF, proof);
}

char *mount_facts(const char *mountinfo, const char *sysfs, const char *path, uint64_t inode) {
        static const char *const served[] = { "nfs",  "cifs",   "smb3",         "ceph", "fuse.glusterfs",
                                              "gpfs", "beegfs", "fuse.quobyte", NULL };
        static const char *const clustered[] = { "gfs2", "ocfs2", NULL };
        _cleanup_(mount_done) Mount mount = { 0 };
        char *facts = NULL;

        if (!mount_find(mountinfo, path, &mount))
                return xstrdup("!its file system is not among the mounts");

        g_autofree char *inner = g_build_filename(mount.root, path + strlen(mount.point), NULL);
        if (g_strv_contains(served, mount.type))
                add_served_facts(&facts, &mount, inner, inode);
        else if (g_strv_contains(clustered, mount.type))
                add_cluster_facts(&facts, &mount, sysfs, inner);
        else {
                add_fact(&facts, FACT_LOCAL, "");
                add_kernel_facts(&facts, &mount, inner, inode);
        }
        if (!facts && inode == 0 && !mount.address && g_strv_contains(served, mount.type))
                return xstrdup("!larsd's user can't see it; allow that user to search its directory");
        return facts ? facts
                     : xasprintf("!its %s mount does not tell which server or device holds it", mount.type);
}

int storage_locate(virConnectPtr connection, const char *name, char **ret_path, Error *error) {
        g_auto(GStrv) parts = g_strsplit(strempty(name), "/", 2);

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

        /* A pool lists what another host has put there only after a refresh. */
        _cleanup_free_ char *xml = virStoragePoolGetXMLDesc(pool, 0);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        _cleanup_free_ char *directory = xml_string(xml_root(document), "target/path");
        if (!directory)
                return error_set(error, -ENXIO, "The pool %s has no such volume.", parts[0]);
        (void) virStoragePoolRefresh(pool, 0);
        *ret_path = xasprintf("%s/%s", directory, parts[1]);
        return 0;
}

static int open_named(HostFile *file, virConnectPtr connection, const char *name, Error *error) {
        _cleanup_free_ char *path = NULL;

        int r = storage_locate(connection, name, &path, error);
        return r < 0 ? r : host_file_open(file, connection, path, error);
}

static char *file_facts(const HostFile *file) {
        if (file->seen && S_ISBLK(file->status.st_mode)) {
                _cleanup_free_ char *directory = xasprintf(
                        "/sys/dev/block/%u:%u", major(file->status.st_rdev), minor(file->status.st_rdev));
                _cleanup_free_ char *identity = block_identity(directory);
                char *facts = NULL;

                if (!identity)
                        return xstrdup("!the device has no world-wide name");
                add_fact(&facts, FACT_PROOF "block:", identity);
                return facts;
        }

        g_autofree char *mountinfo = NULL;
        (void) g_file_get_contents("/proc/self/mountinfo", &mountinfo, NULL, NULL);
        return mount_facts(mountinfo, "/sys", file->path, file->seen ? file->status.st_ino : 0);
}

char *storage_facts(virConnectPtr connection, const char *name) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = open_named(&file, connection, name, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);
        return file_facts(&file);
}

/* libvirt writes into a file that is there already and keeps its mode, and runs whatever an image defines.
 */
char *save_directory_facts(virConnectPtr connection, const char *path) {
        struct stat status;

        if (stat(strempty(path), &status) >= 0 && (status.st_mode & S_IWOTH))
                return xstrdup(
                        "!any user can write to it, and so read or replace an image; chmod it to 700");
        return storage_facts(connection, path);
}

/* With a NULL `digest`, gives a copy of the one that was kept. */
static char *keep_digest(const HostFile *file, const char *digest) {
        static GMutex lock;
        static GHashTable *digests;
        g_autoptr(GMutexLocker) _unused_ locker = g_mutex_locker_new(&lock);
        _cleanup_free_ char *key = xasprintf("%s %s", strempty(file->version), file->path);

        if (!digests)
                digests = g_hash_table_new_full(g_str_hash, g_str_equal, free, free);
        if (!digest)
                return xstrdup(g_hash_table_lookup(digests, key));

        if (g_hash_table_size(digests) >= DIGESTS_KEPT)
                g_hash_table_remove_all(digests);
        g_hash_table_insert(digests, TAKE_PTR(key), xstrdup(digest));
        return xstrdup(digest);
}

static void hash_chunk(const void *data, size_t size, void *hash) {
        if (gnutls_hash(hash, data, size) < 0)
                abort();
}

static char *file_digest(HostFile *file) {
        char *kept = keep_digest(file, NULL);
        uint8_t digest[SHA256_BYTES];
        gnutls_hash_hd_t hash;

        if (kept || file->bytes > DIGEST_BYTES_MAX || gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) < 0)
                return kept;

        int r = host_file_read(file, 0, hash_chunk, hash, NULL);
        gnutls_hash_deinit(hash, digest);
        g_autofree char *text = g_base64_encode(digest, sizeof digest);
        return r < 0 ? NULL : keep_digest(file, text);
}

char *medium_facts(virConnectPtr connection, const char *name, const char *source_facts) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = open_named(&file, connection, name, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);

        char *facts = file_facts(&file);
        _cleanup_free_ char *wanted =
                source_facts ? facts_get(source_facts, CONTENTS_PROOF) : facts_get(facts, FACT_LOCAL);
        if (wanted && facts[0] != '!' && !facts_prove_same(facts, source_facts)) {
                _cleanup_free_ char *digest = file_digest(&file);

                if (digest)
                        add_fact(&facts, CONTENTS_PROOF, digest);
        }
        return facts;
}
