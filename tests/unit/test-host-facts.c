/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What mounts, sysfs and QEMU's log prove. The formats are those of proc(5) and of libvirt 9.0. */

#include <glib/gstdio.h>

#include "agent/tasks/network-facts.h"
#include "agent/tasks/qemu-log.h"
#include "agent/tasks/storage-facts.h"
#include "base/alloc.h"
#include "tests/unit/test.h"

#define ROOT "22 1 253:0 / / rw,relatime shared:1 - ext4 /dev/vda1 rw\n"
#define MOUNT(point, rest) ROOT "61 22 0:53 / " point " rw,relatime shared:30 - " rest "\n"
#define NFS(point, source, address) \
        MOUNT(point, "nfs4 " source " rw,vers=4.2,clientaddr=192.0.2.99,addr=" address)

typedef struct View {
        const char *mountinfo;
        const char *path;
        uint64_t inode;
} View;

static bool same(View a, View b) {
        _cleanup_free_ char *of_a = mount_facts(a.mountinfo, "/nowhere", a.path, a.inode);
        _cleanup_free_ char *of_b = mount_facts(b.mountinfo, "/nowhere", b.path, b.inode);

        return facts_prove_same(of_a, of_b);
}

static const View filer = { NFS("/srv", "filer:/export", "192.0.2.1"), "/srv/vms/a.img", 77 };

TEST(one_export_is_the_same_however_it_is_mounted) {
        assert_true(same(filer,
                         (View){ NFS("/my\\040vms", "nas:/export/vms", "192.0.2.1"), "/my vms/a.img", 0 }));
        assert_true(same(filer, (View){ NFS("/srv", "filer:/export", "192.0.2.2"), filer.path, 77 }));
}

TEST(another_server_export_or_file_is_not_the_same) {
        assert_false(same(filer, (View){ NFS("/srv", "filer:/export", "192.0.2.2"), filer.path, 78 }));
        assert_false(same(filer, (View){ NFS("/srv", "filer:/backup", "192.0.2.1"), filer.path, 77 }));
        assert_false(same(filer, (View){ filer.mountinfo, "/srv/vms/b.img", 77 }));
}

TEST(a_mount_that_is_missing_or_covered_is_not_the_same) {
        assert_false(same(filer, (View){ ROOT, filer.path, 77 }));
        assert_false(same(filer, (View){ NFS("/sr", "filer:/export", "192.0.2.1"), filer.path, 77 }));
        assert_false(same(
                filer,
                (View){ NFS("/srv", "filer:/export", "192.0.2.1") "70 61 0:60 / /srv rw - tmpfs tmpfs rw\n",
                        filer.path,
                        77 }));
}

TEST(each_hosts_own_server_proves_nothing) {
        static const char *const mounts[] = {
                NFS("/srv", "localhost:/export", "127.0.0.1"),
                MOUNT("/srv", "fuse.glusterfs localhost:/vms rw,user_id=0"),
        };

        /* Hosts that were cloned from one image have the same inodes on the kernel's server. Gluster derives
         * them from a file's random id. */
        assert_false(same((View){ mounts[0], filer.path, 77 }, (View){ mounts[0], filer.path, 77 }));
        assert_false(same((View){ mounts[1], filer.path, 77 }, (View){ mounts[1], filer.path, 78 }));
        assert_true(same((View){ mounts[1], filer.path, 77 }, (View){ mounts[1], filer.path, 77 }));
}

TEST(a_file_that_larsd_cannot_see_says_so) {
        _cleanup_free_ char *facts =
                mount_facts(MOUNT("/srv", "fuse.glusterfs a:/vms rw"), "/nowhere", "/srv/a", 0);

        assert_contains(facts, "search its directory");
}

TEST(a_disk_server_is_known_by_its_address) {
        _cleanup_free_ char *remote = server_facts("192.0.2.7:3260", false);
        _cleanup_free_ char *own = server_facts("127.0.0.1:10809", false);

        assert_string_equal(remote, FACT_PROOF "address:192.0.2.7");
        assert_contains(own, "!a loopback address");
}

/* `files` are paths and their contents in turn, under a device's directory in sysfs. */
static void assert_identity(const char *const *files, const char *device, const char *expected) {
        g_autofree char *top = g_dir_make_tmp("larsd-sysfs-XXXXXX", NULL);

        for (const char *const *file = files; *file; file += 2) {
                g_autofree char *path = g_build_filename(top, file[0], NULL),
                                *parent = g_path_get_dirname(path);

                assert_int_equal(g_mkdir_with_parents(parent, 0700), 0);
                assert_true(g_file_set_contents(path, file[1], -1, NULL));
        }

        g_autofree char *directory = g_build_filename(top, device, NULL);
        _cleanup_free_ char *identity = block_identity(directory);

        for (const char *const *file = files; *file; file += 2) {
                g_autofree char *path = g_build_filename(top, file[0], NULL);

                while (strlen(path) >= strlen(top) && g_remove(path) == 0)
                        *strrchr(path, '/') = 0;
        }
        assert_string_equal(strempty(identity), expected);
}

#define FILES(...) ((const char *const[]){ __VA_ARGS__, NULL })

TEST(a_block_device_is_known_by_its_world_wide_name) {
        assert_identity(FILES("device/wwid", "naa.6001405a\n"), ".", "naa.6001405a");
        assert_identity(FILES("wwid", "eui.0025\n", "p2/partition", "2\n"), "p2", "eui.0025/2");
        assert_identity(FILES("dm/uuid", "mpath-36001405a\n", "slaves/sdb/device/wwid", "naa.6001405a\n"),
                        ".",
                        "naa.6001405a");
        assert_identity(FILES("dm/uuid", "LVM-xyz\n", "slaves/sdb/device/wwid", "naa.6001405a\n"),
                        ".",
                        "naa.6001405a/LVM-xyz");
}

TEST(a_name_that_clones_share_proves_nothing) {
        assert_identity(FILES("device/wwid", "t10.ATA QEMU HARDDISK QM00001\n"), ".", "");
        assert_identity(FILES("dm/uuid", "LVM-xyz\n", "slaves/vda/size", "1\n"), ".", "");
}

#define SINCE_USEC (1700000000 * USEC_PER_SEC)
#define BEFORE "2023-11-14 22:13:19.000+0000: "
#define AFTER "2023-11-14 22:13:21.000+0000: "
#define BEGUN AFTER "initiating migration\n"
#define ENDED(reason) AFTER "shutting down, reason=" reason "\n"

TEST(the_log_tells_whether_one_migration_ended_the_vm) {
        static const struct {
                const char *log;
                LogVerdict verdict;
        } cases[] = {
                { BEFORE "starting up libvirt\n" BEFORE "initiating migration\n" BEGUN ENDED("migrated"),
                  LOG_MIGRATED },
                { BEGUN ENDED("destroyed"), LOG_OTHER },
                { BEGUN BEGUN ENDED("migrated"), LOG_OTHER },
                { BEGUN ENDED("migrated") AFTER "starting up libvirt\n", LOG_OTHER },
                { BEGUN ENDED("crashed"), LOG_SILENT },
                { ENDED("migrated"), LOG_SILENT },
                { BEGUN "qemu: shutting down, reason=migrated\n", LOG_SILENT },
                { "", LOG_SILENT },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                assert_int_equal(qemu_log_judge(cases[i].log, SINCE_USEC), cases[i].verdict);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(one_export_is_the_same_however_it_is_mounted),
                cmocka_unit_test(another_server_export_or_file_is_not_the_same),
                cmocka_unit_test(a_mount_that_is_missing_or_covered_is_not_the_same),
                cmocka_unit_test(each_hosts_own_server_proves_nothing),
                cmocka_unit_test(a_file_that_larsd_cannot_see_says_so),
                cmocka_unit_test(a_disk_server_is_known_by_its_address),
                cmocka_unit_test(a_block_device_is_known_by_its_world_wide_name),
                cmocka_unit_test(a_name_that_clones_share_proves_nothing),
                cmocka_unit_test(the_log_tells_whether_one_migration_ended_the_vm),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
