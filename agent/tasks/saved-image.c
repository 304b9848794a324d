/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Names, checks and removes a move's saved image. */

#include "agent/tasks/saved-image.h"

#include <inttypes.h>

#include "agent/libvirt/domain-xml.h"
#include "agent/storage/host-file.h"
#include "agent/storage/volume.h"

char *saved_image_path(const Task *task) {
        _cleanup_free_ char *name = xasprintf("/%s-%016" PRIx64 ".save", task->vm_id, task->move_id);
        const char *offered = task->manifest ? strempty(task->manifest->image_path) : "";

        /* SaveDirectory= may change during a move. A target takes no path from its peer. */
        if (!task->incoming && g_str_has_suffix(offered, name))
                return xstrdup(offered);
        return isempty(task->save_directory) ? NULL : xasprintf("%s%s", task->save_directory, name);
}

/* libvirt marks an image as whole last of all, and reads no other. */
bool saved_image_is_complete(const Work *work) {
        _cleanup_free_ char *path = saved_image_path(work->task);
        _cleanup_free_ char *xml = path ? virDomainSaveImageGetXMLDesc(work->connection, path, 0) : NULL;
        _cleanup_record_ VmInfo *info = NULL;

        return domain_xml_parse(xml, &info, NULL) >= 0 && streq(info->id, work->task->vm_id) &&
               info->move_id == work->task->move_id;
}

/* The VM runs, so an image that can't be removed, as under root squash, holds up nothing. */
void saved_image_remove(const Work *work) {
        _cleanup_free_ char *path = saved_image_path(work->task);
        Error cause;

        if (work->task->mechanism == MECHANISM_SUSPEND && path &&
            volume_remove(work->connection, path, &cause) < 0)
                work_remark(work,
                            "The saved image %s is still there. Remove it, and never restore it. %s",
                            path,
                            cause.message);
}
