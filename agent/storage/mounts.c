/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Parses /proc/self/mountinfo, knows the types of file system, and identifies block devices by sysfs. */

#include "agent/storage/mounts.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/rules/preflight.h"

/* Device-mapper stacks are two or three deep. */
#define BLOCK_DEPTH_MAX 8

static const char *const local_types[] = {
        "bcachefs", "btrfs",    "devtmpfs", "erofs",  "exfat", "ext2",    "ext3",  "ext4",
        "f2fs",     "iso9660",  "jfs",      "nilfs2", "ntfs3", "overlay", "ramfs", "reiserfs",
        "rootfs",   "squashfs", "tmpfs",    "udf",    "vfat",  "xfs",     "zfs",   NULL,
};

static const struct {
        const char *type;
        FileSystem file_system;
} shared_types[] = {
        { "beegfs", { SHARING_SERVER, OWNERS_FORGOTTEN } },
        { "ceph", { SHARING_SERVER, OWNERS_REMEMBERED } },
        { "cifs", { SHARING_SERVER, OWNERS_FIXED } },
        { "fuse.glusterfs", { SHARING_SERVER, OWNERS_REMEMBERED } },
        { "fuse.quobyte", { SHARING_SERVER, OWNERS_FORGOTTEN } },
        { "gfs2", { SHARING_DEVICE, OWNERS_REMEMBERED } },
        { "gpfs", { SHARING_SERVER, OWNERS_REMEMBERED } },
        { "lustre", { SHARING_SERVER, OWNERS_REMEMBERED, .not_live = true } },
        { "nfs", { SHARING_SERVER, OWNERS_FORGOTTEN } },
        { "ocfs2", { SHARING_DEVICE, OWNERS_REMEMBERED } },
        { "smb3", { SHARING_SERVER, OWNERS_FIXED } },
};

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
        char *address;  /* of the server, if its options give one */
        bool read_only; /* the file system itself, and not just this process's view of it */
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
                .read_only = streq(right[2], "ro") || g_str_has_prefix(right[2], "ro,"),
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
        /* Lustre's name for loopback. */
        if (streq(server, "0@lo:"))
                return;

        _cleanup_free_ char *by_name = xasprintf("%s:%s%s:%" PRIu64, mount->type, server, path, inode);
        _cleanup_free_ char *by_address = xasprintf("%s:%s:%s", mount->type, strempty(mount->address), path);
        if (inode != 0)
                facts_add(facts, FACT_PROOF, by_name);
        if (mount->address)
                facts_add(facts, FACT_PROOF, by_address);
}

static void add_cluster_facts(char **facts, const Mount *mount, const char *sysfs, const char *inner) {
        g_autofree char *directory = g_build_filename(sysfs, "dev/block", mount->device, NULL);
        _cleanup_free_ char *device = block_identity(directory);
        _cleanup_free_ char *proof = xasprintf("%s:%s:%s", mount->type, strempty(device), inner);

        if (device)
                facts_add(facts, FACT_PROOF, proof);
}

/* Hosts that are containers of one kernel can share any file system. */
static void add_kernel_facts(char **facts, const Mount *mount, const char *inner, uint64_t inode) {
        _cleanup_free_ char *boot = read_line("/proc/sys/kernel/random", "boot_id");
        _cleanup_free_ char *proof =
                xasprintf("kernel:%s:%s:%s:%" PRIu64, strempty(boot), mount->device, inner, inode);

        if (!isempty(boot) && inode != 0)
                facts_add(facts, FACT_PROOF, proof);
}

static FileSystem file_system_of(const Mount *mount) {
        FileSystem found = { SHARING_UNKNOWN, OWNERS_FORGOTTEN };

        if (g_strv_contains(local_types, mount->type))
                found = (FileSystem){ SHARING_NONE, OWNERS_REMEMBERED };
        for (size_t i = 0; i < ELEMENTSOF(shared_types); i++)
                if (streq(shared_types[i].type, mount->type))
                        found = shared_types[i].file_system;
        found.read_only = mount->read_only;
        return found;
}

FileSystem mount_file_system(const char *mountinfo, const char *path) {
        _cleanup_(mount_done) Mount mount = { 0 };

        return mount_find(mountinfo, path, &mount) ? file_system_of(&mount)
                                                   : (FileSystem){ SHARING_UNKNOWN, OWNERS_FORGOTTEN };
}

char *mount_facts(const char *mountinfo, const char *sysfs, const char *path, uint64_t inode) {
        _cleanup_(mount_done) Mount mount = { 0 };
        char *facts = NULL;

        if (!mount_find(mountinfo, path, &mount))
                return xstrdup("!its file system is not among the mounts");

        g_autofree char *inner = g_build_filename(mount.root, path + strlen(mount.point), NULL);
        FileSystem file_system = file_system_of(&mount);
        if (file_system.sharing == SHARING_SERVER)
                add_served_facts(&facts, &mount, inner, inode);
        else if (file_system.sharing == SHARING_DEVICE)
                add_cluster_facts(&facts, &mount, sysfs, inner);
        else {
                facts_add(&facts, file_system.sharing == SHARING_NONE ? FACT_LOCAL : FACT_UNKNOWN_TYPE, "");
                add_kernel_facts(&facts, &mount, inner, inode);
        }

        if (!facts && inode == 0 && !mount.address && file_system.sharing == SHARING_SERVER)
                return xstrdup("!larsd's user can't see it; allow that user to search its directory");
        if (!facts)
                return xasprintf("!its %s mount does not tell which server or device holds it", mount.type);

        if (file_system.sharing != SHARING_NONE)
                facts_add(&facts, FACT_FILE_SYSTEM, mount.type);
        if (file_system.not_live)
                facts_add(&facts, FACT_NOT_LIVE, "");
        return facts;
}

char *mountinfo_read(void) {
        g_autofree char *text = NULL;

        return xstrdup(g_file_get_contents("/proc/self/mountinfo", &text, NULL, NULL) ? text : "");
}
