/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Creates and removes files through the operator's pool if there is one, and else through a transient pool.
 */

#include "agent/storage/volume.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

/* The operator's pool for the file's directory, or NULL. It is never refreshed, so a file is made and
 * removed through it: a VM that names its disk as a volume starts only if the pool lists that. */
static virStoragePoolPtr operators_pool(const HostFile *file, virStorageVolPtr *ret_listed) {
        g_autofree char *directory = g_path_get_dirname(file->path), *name = g_path_get_basename(file->path);
        virStoragePoolPtr pool = virStoragePoolLookupByTargetPath(file->connection, directory);

        *ret_listed = pool ? virStorageVolLookupByName(pool, name) : NULL;
        return pool;
}

static char *describe(const char *name, const NewVolume *volume) {
        g_auto(GStrv) ids = g_strsplit(volume->owner ?: "0:0", ":", 2);
        g_autofree char *base =
                volume->base ? g_markup_printf_escaped(
                                       "<backingStore><path>%s</path><format type='%s'/></backingStore>",
                                       volume->base,
                                       strempty(volume->base_format))
                             : NULL;
        g_autofree char *rest = g_markup_printf_escaped(
                "<name>%s</name><capacity>%" PRIu64 "</capacity><allocation>0</allocation>"
                "<target><format type='%s'/><compat>1.1</compat>"
                "<permissions><mode>%04o</mode><owner>%lu</owner><group>%lu</group></permissions></target>",
                name,
                volume->bytes,
                volume->format,
                (unsigned) volume->mode,
                strtoul(ids[0], NULL, 10),
                strtoul(strempty(ids[1]), NULL, 10));

        return xasprintf("<volume>%s%s</volume>", rest, strempty(base));
}

int volume_create(HostFile *file, const NewVolume *volume, Error *error) {
        _cleanup_(virStorageVolFreep) virStorageVolPtr listed = NULL;
        _cleanup_(virStoragePoolFreep) virStoragePoolPtr pool = operators_pool(file, &listed);

        /* A pool still lists a file that was removed by hand, and would refuse to make it again. */
        bool own = !pool || listed;
        int r = own ? host_file_list_as_root(file, error) : 0;
        if (r < 0)
                return r;

        g_autofree char *name = g_path_get_basename(file->path);
        _cleanup_free_ char *xml = describe(name, volume);
        file->volume = virStorageVolCreateXML(own ? file->pool : pool, xml, 0);
        return file->volume ? 0 : virt_error(error, "create the file");
}

int volume_remove(virConnectPtr connection, const char *path, Error *error) {
        _cleanup_host_file_ HostFile file = { .connection = connection, .path = xstrdup(path) };
        _cleanup_(virStorageVolFreep) virStorageVolPtr listed = NULL;
        _cleanup_(virStoragePoolFreep) _unused_ virStoragePoolPtr pool = operators_pool(&file, &listed);

        if (listed && virStorageVolDelete(listed, 0) >= 0)
                return 0;
        /* On a read-only mount, unlink() fails before it looks for the file. */
        if (unlink(path) >= 0 || (access(path, F_OK) < 0 && errno == ENOENT))
                return 0;

        int r = host_file_borrow_volume(&file, error);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        return virStorageVolDelete(file.volume, 0) < 0 ? virt_error(error, "remove the file") : 0;
}
