/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Finds out whether libvirt here would take a shared disk's ownership from a VM that runs elsewhere.
 *
 * Reads qemu.conf and the domain's labels, and tries whether a file server squashes root. */

#include "agent/preflight/ownership-facts.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/virt.h"
#include "agent/preflight/storage-facts.h"
#include "base/alloc.h"

#define QEMU_CONF "/etc/libvirt/qemu.conf"
/* Written as libvirt's QEMU driver starts, which is the only time that it reads its settings. */
#define DRIVER_PID_FILE "/run/libvirt/qemu/driver.pid"

/* Both settings are on by default, and the first line that sets one counts. */
static bool setting_is_on(const char *conf, const char *key) {
        _cleanup_free_ char *pattern = xasprintf("^[ \\t]*%s[ \\t]*=[ \\t]*([0-9]+)", key);
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;

        if (!g_regex_match(regex, conf, 0, &match))
                return true;

        g_autofree char *value = g_match_info_fetch(match, 1);
        return g_ascii_strtoull(value, NULL, 10) != 0;
}

static bool qemu_can_use_roots_file(const char *label, mode_t mode) {
        mode_t needed = g_str_has_suffix(label, ":+0") ? S_IRGRP | S_IWGRP : S_IROTH | S_IWOTH;

        return g_str_has_prefix(label, "+0:") || (mode & needed) == needed;
}

const char *ownership_lost_by(const Ownership *ownership) {
        bool can_remember = ownership->owners == OWNERS_REMEMBERED;

        if (ownership->owners == OWNERS_FIXED || !ownership->qemu_label ||
            qemu_can_use_roots_file(ownership->qemu_label, ownership->mode))
                return NULL;
        if (can_remember && setting_is_on(ownership->qemu_conf, "remember_owner"))
                return NULL;
        if (!setting_is_on(ownership->qemu_conf, "dynamic_ownership"))
                return ownership->conf_is_newer ? LOST_BY_OLD_SETTINGS : NULL;
        return can_remember ? LOST_BY_REMEMBER_OWNER : LOST_BY_DYNAMIC_OWNERSHIP;
}

bool domain_relabels_disk(xmlNode *domain, const char *name) {
        if (xml_first(domain, "seclabel[@model='dac'][@relabel='no' or @type='none']"))
                return false;

        g_autoptr(GPtrArray) sources = xml_select(
                domain, "devices/disk[not(shareable)]//source[not(seclabel[@model='dac'][@relabel='no'])]");
        LIST_FOREACH(xmlNode, source, sources) {
                _cleanup_free_ char *own =
                        domain_source_name(xml_first(source, "self::*[@volume or @file]"));

                if (streq(own, name))
                        return true;
        }
        return false;
}

static void append(const void *data, size_t size, void *text) {
        g_string_append_len(text, data, (gssize) size);
}

/* No call of libvirt's tells these settings, and the file is closed to larsd's user, so libvirt reads it. */
static int read_qemu_conf(virConnectPtr connection, GString *text, bool *ret_newer, Error *error) {
        _cleanup_host_file_ HostFile file = { 0 };
        struct stat started;

        int r = host_file_open(&file, connection, QEMU_CONF, error);
        if (r == -ENOENT)
                return 0;
        if (r >= 0)
                r = host_file_read(&file, 0, append, text, error);
        if (r < 0)
                return error_set(
                        error, r, "Its dynamic_ownership in " QEMU_CONF " is unknown. %s", error->message);

        *ret_newer = stat(DRIVER_PID_FILE, &started) >= 0 && file.status.st_mtime > started.st_mtime;
        return 0;
}

typedef enum RootAccess {
        ROOT_UNKNOWN,
        ROOT_SQUASHED,
        ROOT_TRUSTED,
} RootAccess;

/* A server that squashes root refuses the change of owner. It shows by refusing root what it refuses all
 * other users, so nothing shows if those may read both the disk and its directory. Returns a RootAccess, or
 * -errno. */
static int root_access(virConnectPtr connection, const char *path, Error *error) {
        _cleanup_host_file_ HostFile file = { 0 };
        struct stat directory;

        int r = host_file_open(&file, connection, path, error);
        if (r >= 0)
                r = host_file_read_as_root(&file, error);
        if (r == -EACCES)
                return ROOT_SQUASHED;
        if (r < 0)
                return error_set(
                        error,
                        r,
                        "With dynamic_ownership it is safe only if root is squashed, which is unknown. %s",
                        error->message);

        g_autofree char *parent = g_path_get_dirname(file.path);
        if (!(file.status.st_mode & S_IROTH) || !file.seen ||
            (stat(parent, &directory) >= 0 && !(directory.st_mode & S_IROTH)))
                return ROOT_TRUSTED;
        return ROOT_UNKNOWN;
}

char *disk_facts(Hypervisor *hypervisor, const char *name, bool relabelled) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;

        int r = storage_open(&file, hypervisor->connection, name, &error);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);

        /* No other host has a local file, or this host's node of a block device. */
        _cleanup_free_ char *facts = file_facts(&file);
        if (!facts_have(facts, FACT_FILE_SYSTEM))
                return TAKE_PTR(facts);
        if (!relabelled) {
                facts_add(&facts, FACT_KEEPS_OWNER, "");
                return TAKE_PTR(facts);
        }

        Ownership ownership = { host_file_system(&file).owners, file.status.st_mode };
        _cleanup_free_ char *path = xstrdup(file.path);
        host_file_done(&file);

        xmlNode *capabilities = hypervisor_capabilities(hypervisor);
        if (!capabilities)
                return facts_from_libvirt();

        g_autoptr(GString) conf = g_string_new(NULL);
        if (read_qemu_conf(hypervisor->connection, conf, &ownership.conf_is_newer, &error) < 0)
                return facts_from_error(&error);

        _cleanup_free_ char *label = xml_string(capabilities, "host/secmodel[model='dac']/baselabel");
        ownership.qemu_label = label;
        ownership.qemu_conf = conf->str;

        const char *setting = ownership_lost_by(&ownership);
        if (!setting)
                return TAKE_PTR(facts);

        int root = root_access(hypervisor->connection, path, &error);
        if (root < 0)
                return facts_from_error(&error);
        if (root != ROOT_SQUASHED)
                facts_add(&facts, FACT_LOST_BY, setting);
        if (root == ROOT_UNKNOWN)
                facts_add(&facts, FACT_MAY_SQUASH, "");
        return TAKE_PTR(facts);
}
