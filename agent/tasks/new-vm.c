/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Looks up what a new VM needs, with the pre-flight's finders, and fetches its media. */

#include "agent/tasks/new-vm.h"

#include "agent/preflight/finders.h"
#include "agent/preflight/storage-facts.h"
#include "agent/storage/digest.h"
#include "agent/tasks/leftovers.h"
#include "agent/tasks/medium-fetch.h"
#include "agent/tasks/probe.h"
#include "base/alloc.h"
#include "policy/rules/preflight-new-vm.h"

/* Listing a directory fails if one of its files vanishes meanwhile, as they do where tools are at work. */
#define LISTING_TRIES 3

/* Without a path or an architecture libvirt picks any emulator that runs that type of domain. */
static char *find_any_emulator(Hypervisor *hypervisor) {
        _cleanup_(guest_platform_done) GuestPlatform platform = guest_platform_of(hypervisor);
        g_autoptr(GPtrArray) arches = xml_select(hypervisor_capabilities(hypervisor), "guest/arch");

        LIST_FOREACH(xmlNode, arch, arches)
                if ((!platform.arch || xml_lists(arch, "@name", platform.arch)) &&
                    xml_lists(arch, "domain/@type", platform.type))
                        return xstrdup(FOUND_PRESENT);
        return NULL;
}

/* This spares a listing of the directory. A pool may be out of date, but asking for the size looks at the
 * file. */
static bool is_listed_volume(virConnectPtr connection, const char *name) {
        _cleanup_free_ char *path = NULL;
        virStorageVolInfo info;

        if (storage_locate(connection, name, &path, NULL) < 0)
                return false;

        _cleanup_(virStorageVolFreep) virStorageVolPtr volume = virStorageVolLookupByPath(connection, path);
        return volume && virStorageVolGetInfo(volume, &info) >= 0;
}

/* What can't be identified is there all the same. A device without a world-wide name is the host's own. */
static char *identify(char *facts, bool is_device) {
        if (facts && facts[0] != '!')
                return facts;
        free(facts);
        return xstrdup(is_device ? FACT_LOCAL : FOUND_PRESENT);
}

static bool has_canonical_path(const Work *work, const Need *need) {
        _cleanup_free_ char *path = NULL;

        return storage_locate(work->connection, need->name, &path, NULL) >= 0 && path &&
               host_file_is_canonical(path);
}

static void describe_medium(const Work *work, const Need *need, HostFile *file, char **facts) {
        facts_add_number(facts, FACT_BYTES, file->bytes);
        if (!facts_have(*facts, FACT_LOCAL) || !S_ISREG(file->status.st_mode) ||
            file->bytes > CARRIED_MEDIUM_BYTES_MAX)
                return;

        _cleanup_free_ char *digest = file_digest(file);
        if (!digest)
                return;

        facts_add(facts, CONTENTS_PROOF, digest);
        /* The original may be guarded by its directory or its group, so a copy is for QEMU's user alone. */
        facts_add_number(facts, FACT_MODE, file->status.st_mode & (S_IRUSR | S_IWUSR));
        if (!has_canonical_path(work, need))
                facts_add(facts, FACT_INDIRECT, "");
}

static char *find_file_facts(const Work *work, const Need *need) {
        _cleanup_host_file_ HostFile file = { 0 };
        Error error;
        int r = -EIO;

        if (need_kind(need) == NEED_DISK && is_listed_volume(work->connection, need->name))
                return identify(storage_facts_without_pool(work->connection, need->name),
                                g_str_has_prefix(need->name, "/dev/"));

        for (int i = 0; r == -EIO && i < LISTING_TRIES; i++) {
                host_file_done(&file);
                r = storage_open(&file, work->connection, need->name, &error);
        }
        /* Where root is squashed, QEMU may open what libvirt can't. */
        if (r == -EACCES)
                return xstrdup(FOUND_PRESENT);
        if (r < 0)
                return r == -ENOENT ? NULL : facts_from_error(&error);

        char *facts = identify(file_facts(&file), S_ISBLK(file.status.st_mode));
        if (need_kind(need) == NEED_MEDIUM)
                describe_medium(work, need, &file, &facts);
        return facts;
}

static char *find_storage(const Work *work, const Need *need) {
        _cleanup_free_ char *path = NULL;

        if (storage_locate_file(work->connection, need->name, &path, NULL) >= 0 &&
            medium_is_being_fetched(path))
                return NULL;

        char *facts = find_file_facts(work, need);
        if (path && facts && facts[0] != '!')
                (void) leftover_add_facts(work, path, &facts);
        return facts;
}

static char *find(const Work *work, Hypervisor *hypervisor, const Need *need) {
        if (need_is_storage(need))
                return find_storage(work, need);
        if (need_kind(need) == NEED_EMULATOR && isempty(need->name))
                return find_any_emulator(hypervisor);
        return probe_need(hypervisor, need);
}

int task_find_needs(const Work *work) {
        return probe_needs(work, find);
}

static int carry_medium(const Work *work, const Need *need, Error *error) {
        if (facts_number(need->value, FACT_BYTES) > CARRIED_MEDIUM_BYTES_MAX)
                return error_set(error, -EFBIG, "It is too large.");
        if (!has_canonical_path(work, need))
                return error_set(error, -EINVAL, "A copy needs " CANONICAL_PATH_TEXT ".");
        return medium_fetch(work, need, error);
}

int task_carry_media(const Work *work) {
        LIST_FOREACH(const Need, need, work->task->manifest->needs) {
                Error cause = { 0 };

                int r = carry_medium(work, need, &cause);
                if (r < 0)
                        return error_set(work->error,
                                         r,
                                         "The file %s can't be copied there. %s",
                                         strempty(need->name),
                                         cause.message);
        }
        return 0;
}
