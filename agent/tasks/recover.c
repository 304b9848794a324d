/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Calls a dead host's libvirt, and defines and starts one of its VMs on this host. */

#include "agent/tasks/recover.h"

#include <gnutls/crypto.h>

#include "agent/libvirt/domain-xml.h"
#include "agent/libvirt/xml.h"
#include "agent/tasks/definition.h"

/* VNC takes eight characters, and six bytes give those in Base64. */
#define PASSWORD_BYTES 6

int task_reach_peer(const Work *work) {
        _cleanup_(virConnectClosep) virConnectPtr connection = NULL;

        return work_connect_to_peer(work, true, &connection, work->error);
}

/* No peer has the old password, and a console without one would be open to all. */
static int give_new_password(const Work *work, VmManifest *manifest) {
        _cleanup_xml_ xmlDoc *document = xml_parse(manifest->definition);
        g_autoptr(GPtrArray) consoles =
                xml_select(xml_root(document), "devices/graphics[@type='vnc' or @type='spice']");
        guchar bytes[PASSWORD_BYTES];

        if (gnutls_rnd(GNUTLS_RND_KEY, bytes, sizeof bytes) < 0)
                return error_set(work->error, -EIO, "Cannot make a password for the VM's console.");

        g_autofree char *password = g_base64_encode(bytes, sizeof bytes);
        LIST_FOREACH(xmlNode, console, consoles)
                must_have(xmlSetProp(console, BAD_CAST "passwd", BAD_CAST password));
        free(manifest->definition);
        manifest->definition = xml_format(xml_root(document));
        return 0;
}

/* A lock manager has an error code for it, but of QEMU's own locks there is only its message, such as
 * 'Failed to get shared "write" lock'. */
static bool failed_for_lock(void) {
        return virGetLastErrorCode() == VIR_ERR_RESOURCE_BUSY ||
               g_pattern_match_simple("*Failed to get *\" lock*", virGetLastErrorMessage());
}

/* Even a transient VM is defined first. A start that is under way when the agent dies then can't take effect
 * after its successor has seen no VM here. */
static int define_and_start(const Work *work, virDomainPtr *ret_domain) {
        _cleanup_record_ VmManifest *manifest = record_copy(work->task->manifest);

        /* It may be the definition that a move had just brought to the dead host. */
        free(manifest->definition);
        manifest->definition =
                domain_xml_with_metadata(strempty(work->task->manifest->definition), METADATA_ARRIVAL, NULL);

        int r = work->task->new_password ? give_new_password(work, manifest) : 0;
        if (r >= 0)
                r = definition_write(work, manifest, ret_domain);
        if (r < 0 || !work->task->active || virDomainCreate(*ret_domain) == 0)
                return r;

        work->result->locked = failed_for_lock();
        r = virt_error(work->error, "start the VM");
        Work quiet = *work;
        quiet.error = NULL;
        if (virDomainIsActive(*ret_domain) == 0 && definition_remove(&quiet, *ret_domain) >= 0)
                (void) virDomainFree(TAKE_PTR(*ret_domain));
        return r;
}

static int finish(const Work *work, virDomainPtr domain) {
        if (work->task->autostart && virDomainIsPersistent(domain) == 1 &&
            virDomainSetAutostart(domain, true) < 0)
                return virt_error(work->error, "turn autostart on");
        /* Undefining one that has stopped would delete it. */
        if (!work->task->define && virDomainIsActive(domain) == 1 && virDomainIsPersistent(domain) == 1)
                return definition_remove(work, domain);
        return 0;
}

static void observe(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        Work quiet = *work;

        quiet.error = NULL;
        int r = work_find_domain(&quiet, &domain);
        int active = r >= 0 ? virDomainIsActive(domain) : -1;

        if (r == -ENOENT || active >= 0)
                work->result->copy =
                        (Observation){ active > 0 ? COPY_RUNNING : COPY_ABSENT, .defined = r >= 0 };
}

int task_recover(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = work_find_domain(work, &domain);
        if (r == -ENOENT)
                r = work->task->manifest ? define_and_start(work, &domain) : 0;
        if (r >= 0 && domain)
                r = finish(work, domain);
        observe(work);
        return r;
}
