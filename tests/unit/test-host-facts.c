/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* What mounts, sysfs and qemu.conf prove. The formats are those of proc(5) and of libvirt 9.0. */

#include <glib/gstdio.h>

#include "agent/preflight/network-facts.h"
#include "agent/preflight/ownership-facts.h"
#include "agent/preflight/storage-facts.h"
#include "agent/storage/mounts.h"
#include "base/alloc.h"
#include "tests/unit/test.h"

#define ROOT "22 1 253:0 / / rw,relatime shared:1 - ext4 /dev/vda1 rw\n"
#define MOUNT(point, rest) ROOT "61 22 0:53 / " point " rw,relatime shared:30 - " rest "\n"
#define NFS(point, source, address) \
        MOUNT(point, "nfs4 " source " rw,vers=4.2,clientaddr=192.0.2.99,addr=" address)

typedef struct MountedFile {
        const char *mountinfo;
        const char *path;
        uint64_t inode;
} MountedFile;

static bool same(MountedFile a, MountedFile b) {
        _cleanup_free_ char *of_a = mount_facts(a.mountinfo, "/nowhere", a.path, a.inode);
        _cleanup_free_ char *of_b = mount_facts(b.mountinfo, "/nowhere", b.path, b.inode);

        return facts_prove_same(of_a, of_b);
}

static const MountedFile filer = { NFS("/srv", "filer:/export", "192.0.2.1"), "/srv/vms/a.img", 77 };

TEST(one_export_is_the_same_however_it_is_mounted) {
        assert_true(same(
                filer,
                (MountedFile){ NFS("/my\\040vms", "nas:/export/vms", "192.0.2.1"), "/my vms/a.img", 0 }));
        assert_true(same(filer, (MountedFile){ NFS("/srv", "filer:/export", "192.0.2.2"), filer.path, 77 }));
}

TEST(another_server_export_or_file_is_not_the_same) {
        assert_false(
                same(filer, (MountedFile){ NFS("/srv", "filer:/export", "192.0.2.2"), filer.path, 78 }));
        assert_false(
                same(filer, (MountedFile){ NFS("/srv", "filer:/backup", "192.0.2.1"), filer.path, 77 }));
        assert_false(same(filer, (MountedFile){ filer.mountinfo, "/srv/vms/b.img", 77 }));
}

TEST(a_mount_that_is_missing_or_covered_is_not_the_same) {
        assert_false(same(filer, (MountedFile){ ROOT, filer.path, 77 }));
        assert_false(same(filer, (MountedFile){ NFS("/sr", "filer:/export", "192.0.2.1"), filer.path, 77 }));
        assert_false(same(
                filer,
                (MountedFile){
                        NFS("/srv", "filer:/export", "192.0.2.1") "70 61 0:60 / /srv rw - tmpfs tmpfs rw\n",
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
        assert_false(same((MountedFile){ mounts[0], filer.path, 77 },
                          (MountedFile){ mounts[0], filer.path, 77 }));
        assert_false(same((MountedFile){ mounts[1], filer.path, 77 },
                          (MountedFile){ mounts[1], filer.path, 78 }));
        assert_true(same((MountedFile){ mounts[1], filer.path, 77 },
                         (MountedFile){ mounts[1], filer.path, 77 }));
}

TEST(a_file_that_larsd_cannot_see_says_so) {
        _cleanup_free_ char *facts =
                mount_facts(MOUNT("/srv", "fuse.glusterfs a:/vms rw"), "/nowhere", "/srv/a", 0);

        assert_contains(facts, "search its directory");
}

TEST(a_file_system_is_local_only_if_it_is_known_to_be) {
        static const struct {
                const char *mountinfo;
                bool local, shared;
        } cases[] = {
                { ROOT, .local = true },
                { MOUNT("/srv", "xfs /dev/sdb1 rw"), .local = true },
                { MOUNT("/srv", "zfs tank/vms rw"), .local = true },
                { MOUNT("/srv", "fuse.ceph-fuse ceph-fuse rw,user_id=0") },
                { MOUNT("/srv", "fuse.sshfs filer:/vms rw,user_id=0") },
                { MOUNT("/srv", "fuse mfsmaster:9421 rw,user_id=0") },
                { MOUNT("/srv", "9p vms rw,trans=virtio") },
                { MOUNT("/srv", "virtiofs vms rw") },
                { MOUNT("/srv", "lustre 192.0.2.1@tcp:/vms rw,flock"), .shared = true },
                { NFS("/srv", "filer:/export", "192.0.2.1"), .shared = true },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *facts = mount_facts(cases[i].mountinfo, "/nowhere", "/srv/a", 77);

                assert_int_equal(facts_have(facts, FACT_LOCAL), cases[i].local);
                assert_int_equal(facts_have(facts, FACT_UNKNOWN_TYPE), !cases[i].local && !cases[i].shared);
        }
}

TEST(lustre_is_known_by_its_server_and_the_inode) {
        const MountedFile lustre = { MOUNT("/srv", "lustre 192.0.2.1@tcp:/vms rw"), "/srv/a", 77 };
        const MountedFile own = { MOUNT("/srv", "lustre 0@lo:/vms rw"), "/srv/a", 77 };

        assert_true(
                same(lustre, (MountedFile){ MOUNT("/mnt", "lustre 192.0.2.1@tcp:/vms rw"), "/mnt/a", 77 }));
        assert_false(
                same(lustre, (MountedFile){ MOUNT("/srv", "lustre 192.0.2.2@tcp:/vms rw"), "/srv/a", 77 }));
        assert_false(same(lustre, (MountedFile){ lustre.mountinfo, "/srv/a", 78 }));
        assert_false(same(own, own));
}

/* The service sees every mount read-only, which says nothing of what libvirt may do. */
TEST(a_file_system_is_read_only_by_its_own_options) {
        assert_false(mount_file_system("1 0 8:1 / / ro - ext4 /dev/sda1 rw\n", "/a").read_only);
        assert_true(mount_file_system("1 0 0:9 / / ro - nfs4 filer:/ ro,vers=4.2\n", "/a").read_only);
}

#define QEMU "+107:+107"
#define ON_NFS NFS("/srv", "filer:/export", "192.0.2.1")
#define ON_CEPH MOUNT("/srv", "ceph 192.0.2.1:/ rw")

TEST(a_dropped_copy_takes_a_disk_only_if_libvirt_gives_it_to_root_and_qemu_is_shut_out) {
        static const struct {
                const char *mountinfo;
                mode_t mode;
                const char *label, *conf, *lost_by;
                bool conf_is_newer;
        } cases[] = {
                { ON_NFS, 0600, QEMU, "", LOST_BY_DYNAMIC_OWNERSHIP },
                { ON_NFS, 0644, QEMU, "#dynamic_ownership = 0\n", LOST_BY_DYNAMIC_OWNERSHIP },
                { ON_NFS,
                  0660,
                  QEMU,
                  "dynamic_ownership = 1\ndynamic_ownership = 0\n",
                  LOST_BY_DYNAMIC_OWNERSHIP },
                { ON_NFS, 0600, QEMU, "# \xe4\nuser = \"qemu\"\n dynamic_ownership=0 # for NFS\n" },
                { ON_NFS, 0600, QEMU, "dynamic_ownership = 0", LOST_BY_OLD_SETTINGS, true },
                { ON_NFS, 0666, QEMU, "" },
                { ON_NFS, 0660, "+107:+0", "" },
                { ON_NFS, 0600, "+107:+0", "", LOST_BY_DYNAMIC_OWNERSHIP },
                { ON_NFS, 0600, "+0:+0", "" },
                { ON_NFS, 0600, NULL, "" },
                { ON_CEPH, 0600, QEMU, "" },
                { ON_CEPH, 0600, QEMU, "remember_owner = 0\n", LOST_BY_REMEMBER_OWNER },
                { ON_CEPH, 0600, QEMU, "remember_owner = 0\ndynamic_ownership = 0\n" },
                { MOUNT("/srv", "cifs //filer/vms rw,addr=192.0.2.1"), 0600, QEMU, "" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                const Ownership ownership = { mount_file_system(cases[i].mountinfo, "/srv/a").owners,
                                              cases[i].mode,
                                              cases[i].label,
                                              cases[i].conf,
                                              cases[i].conf_is_newer };

                if (!streq(ownership_lost_by(&ownership), cases[i].lost_by))
                        fail_msg("Row %zu gives \"%s\".", i, strempty(ownership_lost_by(&ownership)));
        }
}

TEST(a_vms_xml_can_keep_libvirt_from_a_disks_owner) {
        static const struct {
                const char *disk, *domain;
                bool relabelled;
        } cases[] = {
                { "<source file='p/v'/>", "<seclabel type='dynamic' model='dac' relabel='yes'/>", true },
                { "<source pool='p' volume='v'/>", "", true },
                { "<source file='p/v'><seclabel model='selinux' relabel='no'/></source>", "", true },
                { "<source file='p/v'><seclabel model='dac' relabel='no'/></source>", "" },
                { "<source file='p/v'/><shareable/>", "" },
                { "<source file='p/v'/>", "<seclabel type='static' model='dac' relabel='no'/>" },
                { "<source file='p/v'/>", "<seclabel type='none' model='dac'/>" },
                { "<source file='another'/>", "" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *xml = xasprintf("<domain><devices><disk>%s</disk></devices>%s</domain>",
                                                     cases[i].disk,
                                                     cases[i].domain);
                _cleanup_xml_ xmlDoc *domain = xml_parse(xml);

                assert_int_equal(domain_relabels_disk(xml_root(domain), "p/v"), cases[i].relabelled);
        }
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

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(one_export_is_the_same_however_it_is_mounted),
                cmocka_unit_test(another_server_export_or_file_is_not_the_same),
                cmocka_unit_test(a_mount_that_is_missing_or_covered_is_not_the_same),
                cmocka_unit_test(each_hosts_own_server_proves_nothing),
                cmocka_unit_test(a_file_that_larsd_cannot_see_says_so),
                cmocka_unit_test(a_file_system_is_local_only_if_it_is_known_to_be),
                cmocka_unit_test(lustre_is_known_by_its_server_and_the_inode),
                cmocka_unit_test(a_file_system_is_read_only_by_its_own_options),
                cmocka_unit_test(
                        a_dropped_copy_takes_a_disk_only_if_libvirt_gives_it_to_root_and_qemu_is_shut_out),
                cmocka_unit_test(a_vms_xml_can_keep_libvirt_from_a_disks_owner),
                cmocka_unit_test(a_disk_server_is_known_by_its_address),
                cmocka_unit_test(a_block_device_is_known_by_its_world_wide_name),
                cmocka_unit_test(a_name_that_clones_share_proves_nothing),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
