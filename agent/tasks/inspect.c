/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Describes a running VM on the source for its move: its XML, state and jobs, and this host's side of
 * what it needs. */

#include "agent/tasks/inspect.h"

#include "agent/libvirt/domain-needs.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/libvirt/xml.h"
#include "agent/preflight/finders.h"
#include "agent/preflight/hardware-facts.h"
#include "agent/preflight/host-facts.h"
#include "agent/preflight/storage-facts.h"
#include "agent/qemu/monitor.h"
#include "agent/tasks/backing-chain.h"
#include "agent/tasks/definition.h"
#include "agent/tasks/deleted-media.h"
#include "agent/tasks/disk-facts.h"
#include "agent/tasks/libvirt-checks.h"
#include "agent/tasks/observe.h"
#include "agent/tasks/pool-disks.h"
#include "agent/tasks/saved-image.h"

/* The shortest that QEMU measures for, and how long it may then take to say so. */
#define DIRTY_PERIOD_SEC 1
#define DIRTY_PATIENCE_USEC (3 * USEC_PER_SEC)

static const char *job_name(int operation) {
        switch (operation) {
        case VIR_DOMAIN_JOB_OPERATION_BACKUP:
                return "a backup";
        case VIR_DOMAIN_JOB_OPERATION_MIGRATION_IN:
        case VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT:
                return "a migration";
        case VIR_DOMAIN_JOB_OPERATION_SNAPSHOT:
                return "a snapshot";
        default:
                return "a job of libvirt's";
        }
}

static Need *add_state(GPtrArray **needs, NeedKind kind, const char *name, Remedy remedy) {
        Need *need = needs_add(needs, kind, name, NULL);

        need->origin = ORIGIN_RUNNING;
        need->remedy = remedy;
        return need;
}

static int add_jobs(const Work *work, virDomainPtr domain, xmlNode *live, GPtrArray **needs) {
        g_autoptr(GPtrArray) disks = xml_select(live, "devices/disk[source]");

        int r = libvirt_checks_other_job(work, domain);
        if (r >= 0) {
                add_state(needs,
                          NEED_JOB,
                          job_name(r),
                          r == VIR_DOMAIN_JOB_OPERATION_BACKUP ? REMEDY_ABORT_JOB : REMEDY_NONE);
                return 0;
        }
        if (r != -ENOENT)
                return r;

        LIST_FOREACH(xmlNode, disk, disks) {
                _cleanup_free_ char *device = xml_string(disk, "target/@dev");
                _cleanup_free_ char *name = xasprintf("a block job on %s", strempty(device));
                virDomainBlockJobInfo job;

                r = virDomainGetBlockJobInfo(domain, strempty(device), &job, 0);
                if (r < 0)
                        return virt_error(work->error, "read the VM's block jobs");
                if (r > 0)
                        set_string(&add_state(needs, NEED_JOB, name, REMEDY_ABORT_BLOCK_JOB)->arguments,
                                   device);
        }
        return 0;
}

int inspect_would_abort(const Work *work, virDomainPtr domain) {
        int state, reason;

        if (virDomainGetState(domain, &state, &reason, 0) < 0)
                return virt_error(work->error, "read the VM's state");
        return state == VIR_DOMAIN_PAUSED ? monitor_would_abort(domain, work->error) : 0;
}

static int add_inactive_disks(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        int r = inspect_would_abort(work, domain);

        if (r > 0) {
                _cleanup_free_ char *version = find_qemu_version(&(Hypervisor){ work->connection }, NULL);

                add_state(&manifest->needs, NEED_INACTIVE_DISKS, version, REMEDY_RESUME_BRIEFLY);
        }
        return MIN(r, 0);
}

static int read_flags(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        int state, reason;

        if (virDomainGetState(domain, &state, &reason, 0) < 0)
                return virt_error(work->error, "read the VM's state");
        if (state == VIR_DOMAIN_SHUTOFF)
                return error_set(work->error, -ESRCH, "The VM is not running.");

        manifest->paused = state == VIR_DOMAIN_PAUSED;
        if (manifest->paused)
                add_state(&manifest->needs, NEED_PAUSED, "paused", REMEDY_RESUME);

        /* A VM that was restored and never resumed counts as paused by a migration. */
        if (state != VIR_DOMAIN_RUNNING && !(manifest->paused && (reason == VIR_DOMAIN_PAUSED_USER ||
                                                                  reason == VIR_DOMAIN_PAUSED_MIGRATION)))
                needs_add(&manifest->needs, NEED_JOB, "a crash, an I/O error, a sleep or a shutdown", NULL);
        return 0;
}

/* Reads the XML that a migration would give the target, of the running VM or of the definition. */
static int list_start_needs(const Work *work, virDomainPtr domain, bool defined, GPtrArray **needs) {
        _cleanup_free_ char *xml = virDomainGetXMLDesc(
                domain, VIR_DOMAIN_XML_MIGRATABLE | (defined ? VIR_DOMAIN_XML_INACTIVE : 0));
        if (!xml)
                return virt_error(work->error, "read the VM's XML");

        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        if (defined)
                domain_needs_add(needs, xml_root(document));
        domain_needs_add_for_start(needs, xml_root(document));
        hardware_add_need(needs, xml_root(document), defined);
        return 0;
}

/* Adds what the running VM and its definition take as they start on a host, and which of the two has each
 * need. */
static int add_start_needs(const Work *work, virDomainPtr domain, GPtrArray **needs) {
        _cleanup_list_ GPtrArray *defined = NULL;

        int r = list_start_needs(work, domain, false, needs);
        if (r < 0 || virDomainIsPersistent(domain) != 1)
                return r;

        r = list_start_needs(work, domain, true, &defined);
        if (r >= 0)
                needs_add_defined(needs, defined);
        return r;
}

static int
add_activity(const Work *work, virDomainPtr domain, xmlNode *live, bool has_disks, VmManifest *manifest) {
        int r = add_jobs(work, domain, live, &manifest->needs);
        if (r >= 0)
                r = read_flags(work, domain, manifest);
        if (r >= 0 && has_disks && !needs_find(manifest->needs, NEED_JOB, NULL))
                r = add_inactive_disks(work, domain, manifest);
        return r;
}

/* A drain starts such a VM paused in order to move it, which a dry run mustn't. */
static void describe_as_started(VmManifest *manifest) {
        manifest->paused = true;
        LIST_FOREACH(Need, need, manifest->needs)
                if (need->origin != ORIGIN_UNKNOWN)
                        need->origin = ORIGIN_SHUT_OFF;
}

/* All that libvirt itself tells of the VM. With `shut_off`, its definition stands for the running VM. */
static int describe(
        const Work *work, virDomainPtr domain, bool shut_off, xmlDoc **ret_live, VmManifest **ret_manifest) {
        _cleanup_record_ VmManifest *manifest = record_new(&manifest_schema);
        _cleanup_record_ VmInfo *info = NULL;
        _cleanup_free_ char *given = virDomainGetXMLDesc(domain, 0);

        if (!given)
                return virt_error(work->error, "read the VM's definition");

        _cleanup_free_ char *xml = shut_off ? backing_chains_add(work->connection, given)
                                            : pool_disks_name_as_defined(domain, given);
        int r = domain_xml_parse(xml, &info, work->error);
        if (r < 0)
                return r;

        _cleanup_xml_ xmlDoc *live = xml_parse(xml);
        manifest->size = info->size;
        needs_add(&manifest->needs, NEED_IDENTITY, info->name, info->id);

        r = shut_off ? 0 : add_activity(work, domain, xml_root(live), info->has_disks, manifest);
        if (r < 0)
                return r;

        LIST_FOREACH(const Need, need, info->needs)
                if (!needs_find(manifest->needs, need_kind(need), strempty(need->name)))
                        list_append(&manifest->needs, record_copy(need));
        r = add_start_needs(work, domain, &manifest->needs);
        if (r >= 0)
                r = definition_describe(work, domain, manifest);
        if (r < 0)
                return r;

        if (shut_off)
                describe_as_started(manifest);
        *ret_live = TAKE_PTR(live);
        *ret_manifest = TAKE_PTR(manifest);
        return 0;
}

static bool was_offered(const VmManifest *offered, const Need *need) {
        int kind = need_kind(need);

        return needs_find(offered->needs, kind, strempty(need->name)) ||
               (kind == NEED_MEDIUM &&
                needs_find(offered->needs, NEED_DELETED_MEDIUM, strempty(need->name)));
}

int inspect_unchanged(const Work *work, virDomainPtr domain) {
        const VmManifest *offered = work->task->manifest;
        _cleanup_record_ VmManifest *now = NULL;
        _cleanup_xml_ xmlDoc *live = NULL;

        int r = describe(work, domain, false, &live, &now);
        if (r < 0)
                return r;

        if (now->persistent != offered->persistent || now->autostart != offered->autostart ||
            !definitions_equal(now, offered))
                return error_set(
                        work->error, -ESTALE, "The VM's definition has changed since it was offered.");
        if (now->paused != offered->paused)
                return error_set(work->error, -ESTALE, "The VM was paused or resumed since it was offered.");

        LIST_FOREACH(const Need, need, now->needs)
                if (!was_offered(offered, need))
                        return error_set(work->error,
                                         -ESTALE,
                                         "The VM has changed since it was offered (%s: %s).",
                                         name_of(&need_kind_names, need_kind(need)),
                                         strempty(need->name));
        return 0;
}

static void add_host_needs(const Work *work, VmManifest *manifest) {
        const Task *task = work->task;

        needs_add(&manifest->needs, NEED_HOST, NULL, NULL);
        needs_add(&manifest->needs, NEED_QEMU, NULL, NULL);
        if (uri_is_tunnelled(work->context->peer_uri))
                needs_add(&manifest->needs, NEED_TUNNEL, NULL, NULL);
        if (!isempty(task->save_directory))
                needs_add(&manifest->needs, NEED_SAVE_DIRECTORY, task->save_directory, NULL);

        if (needs_find(manifest->needs, NEED_TPM, NULL)) {
                _cleanup_free_ char *facts = storage_facts(work->connection, TPM_DIRECTORY);
                _cleanup_free_ char *local = facts_get(facts, FACT_LOCAL);

                if (facts && !local)
                        needs_add(&manifest->needs, NEED_SHARED_TPM, TPM_DIRECTORY, NULL);
        }
}

static void fill_in_values(const Work *work, virDomainPtr domain, xmlNode *live, GPtrArray *needs) {
        _cleanup_hypervisor_ Hypervisor hypervisor = { work->connection, needs };

        LIST_FOREACH(Need, need, needs) {
                probe_own_value(&hypervisor, need);
                deleted_media_note(need);
                disk_facts_add(work, domain, live, need);
                if (need_kind(need) == NEED_HARDWARE)
                        hardware_vouch(&hypervisor, need);
                if (need_kind(need) == NEED_CPU) {
                        _cleanup_free_ char *cpu = describe_cpu(&hypervisor, need);

                        set_string(&need->value, cpu);
                }
        }
}

static int read_dirty_rate(virDomainPtr domain, TaskResult *result) {
        _cleanup_(virDomainStatsRecordListFreep) virDomainStatsRecordPtr *records = NULL;
        long long mib_per_sec;
        int status;

        if (virDomainListGetStats((virDomainPtr[]){ domain, NULL },
                                  VIR_DOMAIN_STATS_DIRTYRATE,
                                  &records,
                                  VIR_CONNECT_GET_ALL_DOMAINS_STATS_NOWAIT) != 1)
                return -EIO;
        if (virTypedParamsGetInt(
                    records[0]->params, records[0]->nparams, "dirtyrate.calc_status", &status) != 1 ||
            status != VIR_DOMAIN_DIRTYRATE_MEASURED ||
            virTypedParamsGetLLong(records[0]->params,
                                   records[0]->nparams,
                                   "dirtyrate.megabytes_per_second",
                                   &mib_per_sec) != 1)
                return -EAGAIN;

        result->dirty_known = true;
        result->dirty_bytes_per_sec = (double) mib_per_sec * MIB;
        return 0;
}

/* By sampling pages, which costs the guest nothing. If a measurement is under way already, this takes that.
 */
static int measure(const Work *work, virDomainPtr domain) {
        if (virDomainStartDirtyRateCalc(domain, DIRTY_PERIOD_SEC, 0) < 0 &&
            read_dirty_rate(domain, &(TaskResult){ 0 }) != -EAGAIN)
                return error_set(work->error, -EIO, "libvirt could not measure the VM's dirty rate.");

        g_usleep(DIRTY_PERIOD_SEC * USEC_PER_SEC);
        for (usec_t waited_usec = 0; waited_usec < DIRTY_PATIENCE_USEC; waited_usec += POLL_USEC) {
                if (read_dirty_rate(domain, work->result) != -EAGAIN)
                        break;
                g_usleep(POLL_USEC);
        }
        return work->result->dirty_known
                       ? 0
                       : error_set(work->error, -EIO, "QEMU did not report the VM's dirty rate.");
}

int task_measure(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;

        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r;

        r = libvirt_checks_other_job(work, domain);
        if (r >= 0)
                return error_set(work->error, -EBUSY, "The VM is busy with %s.", job_name(r));
        return r == -ENOENT ? measure(work, domain) : r;
}

int task_inspect(const Work *work) {
        _cleanup_domain_ virDomainPtr domain = NULL;
        _cleanup_record_ VmManifest *manifest = NULL;
        _cleanup_xml_ xmlDoc *live = NULL;

        int r = work_find_domain(work, &domain);
        if (r < 0)
                return r;

        bool shut_off = work->task->trial && virDomainIsActive(domain) == 0;
        r = describe(work, domain, shut_off, &live, &manifest);
        if (r < 0)
                return r;

        add_host_needs(work, manifest);
        fill_in_values(work, domain, xml_root(live), manifest->needs);
        if (work->task->mechanism != MECHANISM_RESTART && !shut_off)
                libvirt_checks_run(work, domain, xml_root(live), &manifest->needs);
        manifest->image_path = saved_image_path(work->task);
        manifest->guarded = work->context->guarded;

        /* Only a live migration depends on the rate, and even that can do without. */
        if (manifest->paused)
                work->result->dirty_known = true;
        else if (work->task->mechanism == MECHANISM_LIVE && !work->task->skips_dirty_rate &&
                 !needs_find(manifest->needs, NEED_JOB, NULL))
                (void) measure(work, domain);

        work->result->manifest = TAKE_PTR(manifest);
        return 0;
}
