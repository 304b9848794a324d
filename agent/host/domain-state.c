/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Asks libvirt for a domain's state, XML and job, and /proc for its process. */

#include "agent/host/domain-state.h"

#include <errno.h>
#include <libvirt/virterror.h>

#include "agent/libvirt/connections.h"
#include "agent/libvirt/domain-xml.h"
#include "agent/storage/domain-disks.h"
#include "base/alloc.h"
#include "base/log.h"
#include "policy/rules/preflight.h"

/* A recent libvirt gives a domain's XML only once its incoming migration has ended, and fails after 30
 * seconds of waiting. 11.3 does that and 9.0 doesn't. Expecting it too early only shows such a domain later.
 */
#define XML_WAITS_VERSION 10010000

/* Without VIR_DOMAIN_XML_SECURE, so with no password in it. */
static RosterEntry *
make_roster_entry(virDomainPtr domain, const char *vm_id, const char *live_xml, bool persistent) {
        char *definition = persistent ? virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE)
                                      : domain_xml_with_metadata(strempty(live_xml), METADATA_STATE, NULL);
        if (!definition)
                return NULL;

        RosterEntry *roster_entry = record_new(&roster_entry_schema);
        *roster_entry = (RosterEntry){
                xstrdup(vm_id), xstrdup(virDomainGetName(domain)), live_xml != NULL, definition
        };
        roster_entry->disks = live_xml ? domain_disks_shared(live_xml) : NULL;
        return roster_entry;
}

/* When a VM exited isn't remembered, and an exit at an unknown time teaches nothing. */
static Ending ending_of(int shutoff_reason) {
        if (shutoff_reason == VIR_DOMAIN_SHUTOFF_MIGRATED)
                return ENDING_MIGRATED;
        return shutoff_reason == VIR_DOMAIN_SHUTOFF_SAVED ? ENDING_SAVED : ENDING_INTERRUPTED;
}

static DormantVm *make_dormant(virDomainPtr domain, const RosterEntry *roster_entry) {
        _cleanup_record_ VmInfo *info = NULL;
        int autostart, saved = virDomainHasManagedSaveImage(domain, 0);

        if (virDomainGetAutostart(domain, &autostart) < 0)
                return NULL;

        DormantVm *dormant = record_new(&dormant_schema);
        *dormant = (DormantVm){ xstrdup(roster_entry->vm_id),
                                xstrdup(roster_entry->name),
                                .autostart = autostart,
                                .saved = saved > 0 };
        if (domain_xml_parse(roster_entry->definition, &info, NULL) >= 0) {
                dormant->size = info->size;
                dormant->has_disks = info->has_disks;
                dormant->manager = TAKE_PTR(info->manager);
                dormant->settings = TAKE_PTR(info->settings);
        }
        return dormant;
}

/* Gives a virDomainJobOperation, which is "unknown" if there is no job. */
static int find_job(virDomainPtr domain, int *ret) {
        virTypedParameterPtr parameters = NULL;
        int type, count = 0, operation = VIR_DOMAIN_JOB_OPERATION_UNKNOWN;

        if (virDomainGetJobStats(domain, &type, &parameters, &count, 0) == 0)
                (void) virTypedParamsGetInt(parameters, count, VIR_DOMAIN_JOB_OPERATION, &operation);
        else if (virGetLastErrorCode() == VIR_ERR_OPERATION_UNSUPPORTED)
                operation = VIR_DOMAIN_JOB_OPERATION_MIGRATION_IN; /* only the source has statistics */
        else if (virGetLastErrorCode() != VIR_ERR_NO_SUPPORT)
                return -EIO;
        virTypedParamsFree(parameters, count);
        *ret = operation;
        return 0;
}

static void find_state(virDomainPtr domain, int state, int reason, bool ask_job, DomainState *result) {
        int job = VIR_DOMAIN_JOB_OPERATION_UNKNOWN;
        bool job_known = ask_job && find_job(domain, &job) >= 0;
        bool paused = state == VIR_DOMAIN_PAUSED;

        result->paused_by_migration = paused && reason == VIR_DOMAIN_PAUSED_MIGRATION;
        result->migrating_in = job == VIR_DOMAIN_JOB_OPERATION_MIGRATION_IN;
        result->migrating_out = job == VIR_DOMAIN_JOB_OPERATION_MIGRATION_OUT;

        /* After a switch to post-copy the two copies are one VM, even if the migration has failed. */
        bool postcopy = paused && (reason == VIR_DOMAIN_PAUSED_POSTCOPY ||
                                   reason == VIR_DOMAIN_PAUSED_POSTCOPY_FAILED);
        bool in_job = !job_known || result->migrating_out || result->migrating_in;
        if (postcopy || (result->paused_by_migration && in_job))
                result->roster_entry->state = ROSTER_MOVING;
        else if (paused || state == VIR_DOMAIN_PMSUSPENDED || state == VIR_DOMAIN_CRASHED)
                result->roster_entry->state = ROSTER_PAUSED;
        else
                result->roster_entry->state = ROSTER_RUNNING;
}

/* For a paused domain. libvirtd logs an error for each question about an incoming job, so it is asked once.
 */
static bool
xml_would_wait(virDomainPtr domain, int reason, const DomainStateRequest *request, DomainState *result) {
        unsigned instance = virDomainGetID(domain);
        unsigned long version;
        int job;

        if ((reason != VIR_DOMAIN_PAUSED_STARTING_UP && reason != VIR_DOMAIN_PAUSED_MIGRATION) ||
            instance == request->instance ||
            virConnectGetLibVersion(virDomainGetConnect(domain), &version) < 0 ||
            version < XML_WAITS_VERSION)
                return false;
        if (reason == VIR_DOMAIN_PAUSED_STARTING_UP)
                return true;
        if (instance != request->arriving_instance &&
            (find_job(domain, &job) < 0 || job != VIR_DOMAIN_JOB_OPERATION_MIGRATION_IN))
                return false;
        result->arriving_instance = instance;
        return true;
}

/* A refusal that follows from the XML alone says whether the definition has its cause too. Most VMs have no
 * such need, and are spared the parsing. */
static void note_defined_needs(VmInfo *info, const char *definition) {
        _cleanup_record_ VmInfo *defined = NULL;

        if (preflight_rules_out_a_mechanism(info->needs) &&
            domain_xml_parse(definition, &defined, NULL) >= 0)
                needs_note_defined(info->needs, defined->needs);
}

static int
read_domain(virDomainPtr domain, const char *vm_id, const DomainStateRequest *request, DomainState *result) {
        _cleanup_free_ char *xml = NULL;
        int state, reason, persistent = virDomainIsPersistent(domain);
        Error error;

        if (persistent < 0 || virDomainGetState(domain, &state, &reason, 0) < 0)
                return -EIO;
        if (state == VIR_DOMAIN_PAUSED && xml_would_wait(domain, reason, request, result))
                return -EAGAIN;

        if (state == VIR_DOMAIN_SHUTOFF)
                result->ending = ending_of(reason);
        else {
                /* The id dates from the look-up. Without one, the domain has started since. */
                result->instance = virDomainGetID(domain);
                xml = virDomainGetXMLDesc(domain, 0);
                if (!xml || result->instance == (unsigned) -1)
                        return -EIO;
                if (domain_xml_parse(xml, &result->info, &error) < 0) {
                        log_warning(
                                "Cannot read the XML of %s: %s", virDomainGetName(domain), error.message);
                        return -EBADMSG;
                }
                result->info->persistent = persistent;
                /* A VM that was restored and never resumed counts as paused by a migration. */
                result->info->paused = state == VIR_DOMAIN_PAUSED && (reason == VIR_DOMAIN_PAUSED_USER ||
                                                                      reason == VIR_DOMAIN_PAUSED_MIGRATION);
                result->starting = state == VIR_DOMAIN_PAUSED && reason == VIR_DOMAIN_PAUSED_STARTING_UP;
        }
        result->roster_entry = make_roster_entry(domain, vm_id, xml, persistent);
        if (!result->roster_entry)
                return -EIO;
        if (xml && persistent)
                note_defined_needs(result->info, result->roster_entry->definition);
        if (xml)
                find_state(domain, state, reason, request->ask_job, result);
        if (xml || !persistent)
                return 0;

        result->dormant = make_dormant(domain, result->roster_entry);
        return result->dormant ? 0 : -EIO;
}

void domain_state_read(virConnectPtr connection,
                       const char *vm_id,
                       const DomainStateRequest *request,
                       DomainState *ret) {
        *ret = (DomainState){ .ending = ENDING_INTERRUPTED };
        if (!connection)
                return;

        _cleanup_(virDomainFreep) virDomainPtr domain = virDomainLookupByUUIDString(connection, vm_id);
        if (!domain) {
                ret->answered = virGetLastErrorCode() == VIR_ERR_NO_DOMAIN;
                return;
        }

        int r = read_domain(domain, vm_id, request, ret);
        if (r < 0 && r != -EAGAIN)
                domain_state_done(ret);
        if (r < 0)
                return;

        ret->answered = true;
        if (ret->info && request->find_process)
                (void) qemu_process_find(vm_id, ret->info->name, &ret->process);
}

void domain_state_done(DomainState *result) {
        record_unref(result->roster_entry);
        record_unref(result->dormant);
        record_unref(result->info);
        *result = (DomainState){ 0 };
}
