/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Stops and starts VMs on their own host, mostly by libvirt's managed save, and sets their clocks
 * afterwards. */

#include "agent/tasks/save-start.h"

#include "agent/libvirt/domain-xml.h"
#include "agent/libvirt/xml.h"
#include "agent/preflight/finders.h"
#include "agent/qemu/monitor.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/deleted-media.h"
#include "agent/tasks/inspect.h"
#include "agent/tasks/observe.h"

/* A guest agent notices within a few seconds that its channel is open again. */
#define AGENT_PATIENCE_USEC (30 * USEC_PER_SEC)
#define AGENT_POLL_USEC (250 * USEC_PER_MSEC)

/* Returns 1 if the VM is there, and active or not as asked, and 0 if there is nothing to do. */
static int find_if(const Work *work, bool active, virDomainPtr *ret_domain) {
        int r = work_find_domain(work, ret_domain);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = virDomainIsActive(*ret_domain);
        return r < 0 ? virt_error(work->error, "read the VM's state") : (r > 0) == active;
}

static bool is_being_saved(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        return find_if(work, true, &domain) > 0 &&
               observe_job(work, domain, NULL) == VIR_DOMAIN_JOB_OPERATION_SAVE;
}

/* A save outlasts the agent that asked for it. If a task failed because of that, the VM would count as
 * awake, and nobody would resume it. */
static void await_save(const Work *work) {
        while (is_being_saved(work))
                g_usleep(POLL_USEC);
}

static int check_can_save(const Work *work, virDomainPtr domain) {
        int r = inspect_would_abort(work, domain);

        return r <= 0 ? r
                      : error_set(work->error,
                                  -EBUSY,
                                  "It has been paused since it arrived, and saving it would crash its QEMU. "
                                  "Resume it for a moment.");
}

int task_save(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        await_save(work);
        int r = find_if(work, true, &domain);
        if (r <= 0)
                return r;

        r = check_can_save(work, domain);
        if (r < 0)
                return r;
        if (virDomainManagedSave(domain, work->task->keep_paused ? 0 : VIR_DOMAIN_SAVE_RUNNING) < 0)
                return virt_error(work->error, "save the VM");
        work->result->acted = true;
        return 0;
}

/* A resume would wait for a job to end, and take effect then. */
static int resume_if_paused(const Work *work, virDomainPtr domain) {
        int state, reason;

        int r = observe_job(work, domain, NULL);
        if (r != -ENOENT)
                return r < 0 ? r : error_set(work->error, -EBUSY, "Somebody is saving or migrating the VM.");
        if (virDomainGetState(domain, &state, &reason, 0) < 0)
                return virt_error(work->error, "read the VM's state");
        if (state == VIR_DOMAIN_PAUSED && virDomainResume(domain) < 0)
                return virt_error(work->error, "resume the VM");
        work->result->acted = true;
        return 0;
}

int task_start(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, work->task->active, &domain);
        if (r <= 0)
                return r;
        if (work->task->active)
                return resume_if_paused(work, domain);

        r = virDomainHasManagedSaveImage(domain, 0);
        if (r < 0 || (r > 0 && virDomainCreate(domain) < 0))
                return virt_error(work->error, "resume the saved VM");
        return 0;
}

int task_start_paused(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, false, &domain);
        if (r <= 0)
                return r;
        if (virDomainCreateWithFlags(domain, VIR_DOMAIN_START_PAUSED) == 0)
                return 0;

        /* Somebody else's start may have come first. */
        r = virt_error(work->error, "start the VM paused on its own host");
        return virDomainIsActive(domain) == 1 ? 0 : r;
}

/* To libvirt a guest that never ran is as paused as one that did. QEMU calls the first "prelaunch", also
 * after a migration. */
static int check_unused(const Work *work, virDomainPtr domain) {
        int r = monitor_run_state_is(domain, "prelaunch", work->error);

        return r == 0 ? error_set(work->error, -EBUSY, "The VM has run since larsd started it paused.") : r;
}

/* Somebody has undefined a VM that was shut off, so nothing of it is left once it is stopped again. */
static int keep_last_definition(const Work *work, virDomainPtr domain) {
        _cleanup_record_ VmManifest *manifest = record_new(&manifest_schema);

        int r = definition_describe(work, domain, manifest);
        return r < 0 ? r : definition_keep(work, manifest);
}

int task_stop(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, true, &domain);
        if (r <= 0)
                return r;

        r = check_unused(work, domain);
        if (r >= 0 && virDomainIsPersistent(domain) != 1)
                r = keep_last_definition(work, domain);
        if (r < 0)
                return r;
        return virDomainDestroy(domain) < 0 ? virt_error(work->error, "stop the paused VM") : 0;
}

/* libvirt keeps nothing of a transient VM that stops. */
static int define_as_it_runs(const Work *work, virDomainPtr domain) {
        if (virDomainIsPersistent(domain) == 1)
                return 0;

        _cleanup_free_ char *xml = definition_read(domain, VIR_DOMAIN_XML_SECURE);
        _cleanup_domain_ virDomainPtr defined = xml ? virDomainDefineXML(work->connection, xml) : NULL;
        return defined ? 0 : virt_error(work->error, "define the transient VM, in order to keep it");
}

static int save_as_it_is(const Work *work, virDomainPtr domain) {
        int r = check_can_save(work, domain);
        if (r >= 0 && virDomainManagedSave(domain, 0) < 0)
                r = virt_error(work->error, "save the VM");

        if (r < 0 && work->task->define && virDomainIsActive(domain) == 1) {
                Work undoing = *work;

                undoing.error = NULL;
                (void) definition_remove(&undoing, domain);
        }
        return r;
}

static int turn_autostart_off(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, false, &domain);
        if (r <= 0)
                return r;
        return virDomainSetAutostart(domain, 0) < 0 ? virt_error(work->error, "turn autostart off") : 0;
}

int task_put_away(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        if (!work->task->active)
                return turn_autostart_off(work);

        await_save(work);
        int r = find_if(work, true, &domain);
        if (r <= 0)
                return r;

        r = work->task->define ? define_as_it_runs(work, domain) : 0;
        if (r < 0)
                return r;
        if (work->task->mechanism == MECHANISM_SUSPEND)
                r = save_as_it_is(work, domain);
        else if (virDomainShutdown(domain) < 0)
                r = virt_error(work->error, "ask the guest to shut down");
        work->result->acted = r >= 0;
        return r;
}

/* A drive may have held a file that was deleted while the VM ran, and that no new QEMU can open. Returns
 * whether there was one, and the image now has that drive empty. */
static bool eject_deleted_media(const Work *work, virDomainPtr domain) {
        _cleanup_free_ char *xml = virDomainManagedSaveGetXMLDesc(domain, VIR_DOMAIN_SAVE_IMAGE_XML_SECURE);
        _cleanup_record_ VmInfo *info = NULL;

        if (!xml || domain_xml_parse(xml, &info, NULL) < 0)
                return false;

        _cleanup_hypervisor_ Hypervisor hypervisor = { work->connection, info->needs };
        LIST_FOREACH(Need, need, info->needs)
                if (need_kind(need) == NEED_MEDIUM) {
                        probe_own_value(&hypervisor, need);
                        deleted_media_note(need);
                }

        _cleanup_free_ char *ejected = needs_find(info->needs, NEED_DELETED_MEDIUM, NULL)
                                               ? deleted_media_eject(xml, info->needs)
                                               : NULL;
        return ejected && virDomainManagedSaveDefineXML(domain, ejected, 0) >= 0;
}

/* If the image has gone, somebody has removed it, or has started and stopped the VM since. */
static int start_again(const Work *work, virDomainPtr domain) {
        int r = work->task->mechanism == MECHANISM_SUSPEND ? virDomainHasManagedSaveImage(domain, 0) : 1;

        if (r <= 0)
                return r < 0 ? virt_error(work->error, "look for the VM's image") : 0;

        r = virDomainCreate(domain) < 0 ? virt_error(work->error, "start the VM again") : 1;
        if (r < 0 && work->task->mechanism == MECHANISM_SUSPEND && eject_deleted_media(work, domain))
                r = virDomainCreate(domain) < 0 ? virt_error(work->error, "start the VM again") : 1;
        work->result->acted = r > 0;
        return r;
}

int task_bring_back(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        await_save(work);
        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        bool defined = virDomainIsPersistent(domain) == 1;
        if (defined && work->task->autostart && virDomainSetAutostart(domain, 1) < 0)
                return virt_error(work->error, "turn autostart on again");

        r = virDomainIsActive(domain);
        if (r < 0)
                return virt_error(work->error, "read the VM's state");
        if (r == 0)
                r = start_again(work, domain);
        return r > 0 && defined && work->task->define ? definition_remove(work, domain) : MIN(r, 0);
}

static bool has_guest_agent(virDomainPtr domain) {
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, 0);
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);

        return xml_first(xml_root(document), "devices/channel/target[@name='org.qemu.guest_agent.0']");
}

int task_set_clock(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = find_if(work, true, &domain);
        if (r <= 0 || !has_guest_agent(domain))
                return MIN(r, 0);

        for (usec_t deadline_usec = (usec_t) g_get_monotonic_time() + AGENT_PATIENCE_USEC;;
             g_usleep(AGENT_POLL_USEC)) {
                usec_t now_usec = (usec_t) g_get_real_time();

                if (virDomainSetTime(domain,
                                     (long long) (now_usec / USEC_PER_SEC),
                                     now_usec % USEC_PER_SEC * 1000,
                                     0) >= 0)
                        return 0;

                int code = virGetLastErrorCode();
                if ((code != VIR_ERR_AGENT_UNRESPONSIVE && code != VIR_ERR_AGENT_UNSYNCED) ||
                    (usec_t) g_get_monotonic_time() >= deadline_usec)
                        return virt_error(work->error, "set the guest's clock");
        }
}
