/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Describes a VM's persistent definition, notices edits to it, and writes or removes it.
 *
 * Passwords never enter a manifest, so they are compared by a digest and taken from the running copy. */

#include "agent/tasks/definition.h"

#include <inttypes.h>

#include "agent/libvirt/domain-xml.h"
#include "agent/libvirt/xml.h"
#include "agent/store/state-file.h"
#include "agent/tasks/snapshot-needs.h"
#include "agent/tasks/stamp.h"

/* VIR_DOMAIN_UNDEFINE_KEEP_TPM, and the first libvirt that has it. An older one removes a TPM's state unless
 * the VM has persistent_state='yes'. */
#define UNDEFINE_KEEP_TPM (1U << 6)
#define KEEP_TPM_VERSION 8009000

char *definition_read(virDomainPtr domain, unsigned flags) {
        _cleanup_free_ char *xml = virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_INACTIVE | flags);

        return domain_xml_with_metadata(xml, METADATA_STATE, NULL);
}

/* libvirt's order of attributes is not ours, so secrets are compared by themselves. */
static char *secrets_of(const char *xml) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);

        return xml_string(xml_root(document),
                          "concat(devices/graphics[1]/@passwd, '\n', devices/graphics[2]/@passwd, '\n', "
                          "count(//cookie))");
}

static bool secrets_equal(const char *a, const char *b) {
        _cleanup_free_ char *of_a = secrets_of(a), *of_b = secrets_of(b);

        return streq(of_a, of_b);
}

static int add_password(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        _cleanup_free_ char *secure = definition_read(domain, VIR_DOMAIN_XML_SECURE);
        _cleanup_free_ char *live = secure ? virDomainGetXMLDesc(domain, VIR_DOMAIN_XML_SECURE) : NULL;
        if (!live)
                return virt_error(work->error, "read the VM's definition");
        if (secrets_equal(manifest->definition, secure))
                return 0;

        _cleanup_free_ char *restored = domain_xml_with_passwords(manifest->definition, live);
        bool carried = !manifest->persistent || secrets_equal(restored, secure);
        needs_add(&manifest->needs, NEED_PASSWORD, NULL, carried ? NULL : PASSWORD_DEFINED);
        return 0;
}

/* The VM must also be able to start again where it goes. Its CPU is chosen anew then. */
static void add_defined_needs(VmManifest *manifest) {
        _cleanup_record_ VmInfo *defined = NULL;

        if (domain_xml_parse(manifest->definition, &defined, NULL) < 0) {
                needs_add(&manifest->needs, NEED_UNCHECKED, "a definition that can't be read", NULL);
                return;
        }
        manifest->defined_size = defined->size;
        LIST_FOREACH(const Need, need, defined->needs)
                if (need_kind(need) != NEED_CPU || !needs_find(manifest->needs, NEED_CPU, NULL))
                        needs_add(&manifest->needs, need_kind(need), need->name, need->value);
}

static int describe_without_snapshots(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        int autostart = 0, persistent = virDomainIsPersistent(domain);

        manifest->definition = definition_read(domain, 0);
        if (persistent < 0 || !manifest->definition || virDomainGetAutostart(domain, &autostart) < 0)
                return virt_error(work->error, "read the VM's definition");

        manifest->vm_id = xstrdup(work->task->vm_id);
        manifest->name = xstrdup(virDomainGetName(domain));
        manifest->persistent = persistent > 0;
        manifest->autostart = persistent > 0 && autostart > 0;
        add_defined_needs(manifest);
        return add_password(work, domain, manifest);
}

int definition_describe(const Work *work, virDomainPtr domain, VmManifest *manifest) {
        int r = describe_without_snapshots(work, domain, manifest);

        return r < 0 ? r : snapshots_describe(work, domain, manifest);
}

/* Without what larsd itself writes there. The balloon of a transient VM moves by itself. */
static char *lasting_text(const VmManifest *manifest) {
        _cleanup_free_ char *unmarked =
                domain_xml_with_metadata(manifest->definition, METADATA_ARRIVAL, NULL);
        _cleanup_xml_ xmlDoc *document = xml_parse(unmarked);
        g_autoptr(GPtrArray) parts = xml_select(
                xml_root(document),
                manifest->persistent ? "*[not(self::metadata)] | metadata/*"
                                     : "*[not(self::metadata or self::currentMemory)] | metadata/*");
        g_autoptr(GString) text = g_string_new(NULL);

        LIST_FOREACH(xmlNode, part, parts) {
                _cleanup_free_ char *xml = xml_format(part);

                g_string_append(text, xml);
        }
        return xstrdup(text->str);
}

bool definitions_equal(const VmManifest *a, const VmManifest *b) {
        _cleanup_free_ char *of_a = lasting_text(a), *of_b = lasting_text(b);

        return streq(of_a, of_b);
}

int definition_digest_passwords(const Work *work, virDomainPtr domain, MoveMark *mark) {
        _cleanup_free_ char *secure = definition_read(domain, VIR_DOMAIN_XML_SECURE),
                            *secrets = secrets_of(secure);
        if (!secure)
                return virt_error(work->error, "read the VM's definition");

        g_autofree char *digest = g_compute_hmac_for_string(G_CHECKSUM_SHA256,
                                                            (const guchar *) &mark->move_id,
                                                            sizeof mark->move_id,
                                                            strempty(secrets),
                                                            -1);
        g_strlcpy(mark->passwords, digest, sizeof mark->passwords);
        return 0;
}

/* The snapshots of an edited VM are only those that somebody has taken since the offer. */
static VmManifest *describe_undefined(const VmManifest *offered) {
        VmManifest *undefined = record_copy(offered);

        undefined->persistent = undefined->autostart = false;
        set_string(&undefined->snapshots, NULL);
        list_clear(&undefined->needs);
        LIST_FOREACH(const Need, need, offered->needs)
                if (need_kind(need) != NEED_SNAPSHOT && need_kind(need) != NEED_CHECKPOINT)
                        list_append(&undefined->needs, record_ref(need));
        return undefined;
}

int definition_find_edits(const Work *work,
                          virDomainPtr domain,
                          const MoveMark *mark,
                          VmManifest **ret_edited) {
        const VmManifest *offered = work->task->manifest;
        _cleanup_record_ VmManifest *now =
                domain ? record_new(&manifest_schema) : describe_undefined(offered);
        MoveMark current = *mark;

        *ret_edited = NULL;
        if (!domain) {
                if (offered->persistent)
                        *ret_edited = TAKE_PTR(now);
                return 0;
        }

        int r = describe_without_snapshots(work, domain, now);
        if (r >= 0)
                r = snapshots_describe_new(work, domain, now);
        if (r >= 0 && !isempty(mark->passwords))
                r = definition_digest_passwords(work, domain, &current);
        if (r < 0)
                return r;

        now->passwords_changed = !streq(current.passwords, mark->passwords);
        /* larsd has turned it off itself. */
        now->autostart |= offered->autostart && !offered->guarded;

        if (!offered->persistent || now->autostart != offered->autostart || now->passwords_changed ||
            needs_find(now->needs, NEED_SNAPSHOT, NULL) || needs_find(now->needs, NEED_CHECKPOINT, NULL) ||
            !definitions_equal(now, offered))
                *ret_edited = TAKE_PTR(now);
        return 0;
}

int definition_check(const Work *work, const VmManifest *manifest) {
        _cleanup_record_ VmInfo *info = NULL;

        if (domain_xml_parse(manifest->definition, &info, NULL) < 0 || !streq(info->id, work->task->vm_id))
                return error_set(work->error, -EBADMSG, "The move's definition is not that of its VM.");
        return 0;
}

int definition_write(const Work *work, const VmManifest *manifest, virDomainPtr *domain) {
        _cleanup_free_ char *secure = NULL;

        int r = definition_check(work, manifest);
        if (r < 0)
                return r;

        if (*domain && needs_find(manifest->needs, NEED_PASSWORD, NULL)) {
                secure = definition_read(*domain, VIR_DOMAIN_XML_SECURE);
                if (!secure)
                        return virt_error(work->error, "read the VM's passwords");
        }

        _cleanup_free_ char *xml = domain_xml_with_passwords(manifest->definition, secure);
        virDomainPtr defined = virDomainDefineXML(work->connection, xml);
        if (!defined)
                return virt_error(work->error, "define the VM");
        virDomainFreep(domain);
        *domain = defined;
        return 0;
}

int definition_remove_with(const Work *work, virDomainPtr domain, unsigned flags) {
        unsigned long version;

        flags |= VIR_DOMAIN_UNDEFINE_KEEP_NVRAM;
        if (virConnectGetLibVersion(work->connection, &version) < 0)
                return virt_error(work->error, "tell its version");
        if (version >= KEEP_TPM_VERSION)
                flags |= UNDEFINE_KEEP_TPM;
        return virDomainUndefineFlags(domain, flags) < 0 ? virt_error(work->error, "undefine the VM") : 0;
}

int definition_remove(const Work *work, virDomainPtr domain) {
        return definition_remove_with(work, domain, 0);
}

static char *kept_path(const Work *work) {
        return xasprintf("%s/definitions/%s-%016" PRIx64 ".xml",
                         strempty(work->context->state_directory),
                         work->task->vm_id,
                         work->task->move_id);
}

int definition_keep_whole(const Work *work, virDomainPtr domain) {
        _cleanup_free_ char *path = kept_path(work),
                            *secure = definition_read(domain, VIR_DOMAIN_XML_SECURE);
        if (!secure)
                return virt_error(work->error, "read the VM's definition");

        _cleanup_free_ char *xml = domain_xml_with_metadata(secure, METADATA_ARRIVAL, NULL);
        int r = state_file_write(path, xml ?: secure, work->error);
        if (r >= 0)
                work_remark(work, "Its old definition is put aside in %s.", path);
        return r;
}

int definition_keep(const Work *work, const VmManifest *manifest) {
        _cleanup_free_ char *path = kept_path(work);
        _cleanup_free_ char *xml = domain_xml_with_metadata(manifest->definition, METADATA_ARRIVAL, NULL);

        int r = state_file_write(path, strempty(xml), work->error);
        if (r >= 0)
                work_remark(work,
                            "The definition that it had on %s is kept there, without passwords, in %s.",
                            work->context->host_name,
                            path);
        return r;
}

/* A later move would not expect its definition to change. */
static int check_at_rest(const Work *work, virDomainPtr domain) {
        uint64_t move_id = 0;

        int r = virDomainIsActive(domain) == 1 ? read_stamp(domain, &move_id, NULL, work->error) : 0;
        return move_id == 0 ? r : error_set(work->error, -EBUSY, "The VM is being moved again.");
}

int task_edit(const Work *work) {
        const VmManifest *offered = work->task->manifest, *edited = work->task->edited;
        _cleanup_record_ VmManifest *now = record_new(&manifest_schema);
        _cleanup_domain_ virDomainPtr domain = NULL;

        if (!edited)
                return error_set(work->error, -EINVAL, "The move holds no edits.");

        int r = work_find_domain(work, &domain);
        if (r >= 0)
                r = check_at_rest(work, domain);
        if (r >= 0)
                r = describe_without_snapshots(work, domain, now);
        if (r < 0)
                return r;

        bool arrived = now->persistent == edited->persistent &&
                       (!now->persistent || definitions_equal(now, edited));
        bool unchanged = now->persistent == offered->persistent &&
                         (!now->persistent || definitions_equal(now, offered));
        bool wanted = edited->persistent != offered->persistent || !definitions_equal(edited, offered);
        if (wanted && !arrived && !unchanged)
                return error_set(work->error, -ESTALE, "The VM has been edited on this host too.");

        /* Undefining a VM that has stopped since would delete it, which is right only if it was off before.
         */
        if (wanted && !arrived && !edited->persistent && !work->task->was_off &&
            virDomainIsActive(domain) != 1)
                return error_set(work->error, -ESTALE, "The VM is no longer active.");
        if (wanted && !arrived)
                r = edited->persistent ? definition_write(work, edited, &domain)
                                       : definition_remove(work, domain);
        if (r >= 0 && edited->persistent && edited->autostart != offered->autostart &&
            virDomainSetAutostart(domain, edited->autostart) < 0)
                return virt_error(work->error, "change autostart");
        return r;
}
