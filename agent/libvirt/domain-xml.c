/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads a VmInfo from a domain's XML, and edits its metadata and passwords. */

#include "agent/libvirt/domain-xml.h"

#include <errno.h>
#include <inttypes.h>

#include "agent/libvirt/domain-needs.h"
#include "base/alloc.h"

/* An offer holds the definition and the needs, and must fit into one message of the peer link. */
#define MOVABLE_MIB_MAX 2
/* Of a new VM's definitions in one text. virt-install prints two, and each takes the event loop's time. */
#define STAGES_MAX 8

#define NO_DOMAIN "This is not the XML of a domain."

#define METADATA_OF(uri) "metadata/*[starts-with(namespace-uri(), '" uri "')]"
#define OWN_METADATA(uri) "metadata/*[namespace-uri() = '" uri "']"
#define CHILD(name) "*[local-name() = '" name "']"

/* A manager keeps its own record of where a VM runs, and is confused by a move behind its back. */
static const struct {
        const char *name;
        const char *path;
        const char *owner; /* from that element */
} managers[] = {
        { "OpenStack Nova",
          METADATA_OF("http://openstack.org/xmlns/libvirt/nova/"),
          CHILD("owner") "/" CHILD("project") "/@uuid" },
        { "oVirt", METADATA_OF("http://ovirt.org/vm/"), "''" },
        { "OpenNebula", METADATA_OF("http://opennebula.org/xmlns/libvirt/"), CHILD("uname") },
        { "CloudStack", METADATA_OF("http://cloudstack.apache.org/"), CHILD("owner") "/" CHILD("account") },
        { "CloudStack", "sysinfo/system/entry[@name = 'product'][starts-with(., 'CloudStack')]", "''" },
        /* It names a domain after the VM's namespace and name. */
        { "KubeVirt", METADATA_OF("http://kubevirt.io"), "substring-before(/domain/name, '_')" },
};

static void read_manager(xmlNode *domain, VmInfo *info) {
        for (size_t i = 0; i < ELEMENTSOF(managers); i++) {
                xmlNode *node = xml_first(domain, managers[i].path);
                if (!node)
                        continue;

                info->manager = xstrdup(managers[i].name);
                info->owner = xml_string(node, managers[i].owner);
                needs_add(&info->needs, NEED_MANAGER, info->manager, NULL);
                return;
        }
}

/* Settings in a format that this release doesn't know come out as one unknown key, which keeps the VM where
 * it is. */
static void read_settings(xmlNode *domain, VmInfo *info) {
        g_autoptr(GPtrArray) nodes = xml_select(
                domain,
                OWN_METADATA(METADATA_SETTINGS) "/@* | " OWN_METADATA(METADATA_SETTINGS) "/* | " METADATA_OF(
                        "urn:larsd:settings") "[namespace-uri() != '" METADATA_SETTINGS "']");

        LIST_FOREACH(xmlNode, node, nodes) {
                Setting *setting = record_new(&setting_schema);

                setting->key = xml_string(
                        node, xml_first(node, "parent::metadata") ? "namespace-uri()" : "local-name()");
                setting->value = xml_string(node, "normalize-space()");
                list_append(&info->settings, setting);
        }
}

static void read_state(xmlNode *domain, VmInfo *info) {
        xmlNode *state = xml_first(domain, OWN_METADATA(METADATA_STATE));

        info->born_usec = xml_number(state, "@born");
        info->age_known = info->born_recorded = info->born_usec > 0;
        info->move_id = xml_number(state, "@move | @leaving");
        info->leaving = xml_first(state, "@leaving");
}

static int parse(const char *xml, bool is_new, VmInfo **ret_info, Error *error) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        xmlNode *domain = xml_first(xml_root(document), "self::domain");
        if (!domain)
                return error_set(error, -EBADMSG, NO_DOMAIN);

        _cleanup_record_ VmInfo *info = record_new(&vm_info_schema);
        info->name = xml_string(domain, "name");
        info->id = xml_string(domain, "translate(normalize-space(uuid), 'ABCDEF', 'abcdef')");
        if (!is_new && (!info->name || !info->id || !g_uuid_string_is_valid(info->id)))
                return error_set(error, -EBADMSG, "The domain's XML lacks a name or a UUID.");

        uint64_t vcpus = xml_number(domain, "vcpu/@current | vcpu[not(@current)]");
        info->size = (Resources){ MAX(vcpus, 1), domain_memory_bytes(domain) };
        info->has_disks =
                xml_first(domain, "devices/disk[source] | os/loader[@type='pflash'] | os[@firmware='efi']");
        read_manager(domain, info);
        read_settings(domain, info);
        read_state(domain, info);
        domain_needs_add(&info->needs, domain);
        if (is_new)
                domain_needs_complete_new(&info->needs, domain);
        if (strlen(xml) > MOVABLE_MIB_MAX * MIB)
                needs_add(&info->needs,
                          NEED_UNCHECKED,
                          "more than " G_STRINGIFY(MOVABLE_MIB_MAX) " MiB",
                          NULL);

        *ret_info = TAKE_PTR(info);
        return 0;
}

int domain_xml_parse(const char *xml, VmInfo **ret_info, Error *error) {
        return parse(xml, false, ret_info, error);
}

static bool is_same_vm(const VmInfo *a, const VmInfo *b) {
        return streq(a->name, b->name) && (!a->id || !b->id || streq(a->id, b->id));
}

static int refuse_two_vms(const VmInfo *a, const VmInfo *b, Error *error) {
        bool namesakes = streq(a->name, b->name);

        return error_set(error,
                         -EBADMSG,
                         "This XML defines two different VMs, \"%s\" and \"%s\". Give one at a time.",
                         strempty(namesakes ? a->id : a->name),
                         strempty(namesakes ? b->id : b->name));
}

int domain_xml_parse_new(const char *xml, VmInfo **ret_info, Error *error) {
        _cleanup_xml_ xmlDoc *series = xml_parse_series(xml, "domain");
        g_autoptr(GPtrArray) elements = xml_select(xml_root(series), "*");
        _cleanup_record_ VmInfo *last = NULL;

        if (elements->len == 0)
                return error_set(error, -EBADMSG, NO_DOMAIN);

        LIST_FOREACH(xmlNode, element, elements) {
                _cleanup_free_ char *text = xml_format(element);
                _cleanup_record_ VmInfo *info = NULL;

                if (element_index == STAGES_MAX)
                        return error_set(
                                error, -EBADMSG, "This XML has more than %d domains. Give one.", STAGES_MAX);

                int r = parse(text, true, &info, error);
                if (r < 0)
                        return r;
                if (last && !is_same_vm(last, info))
                        return refuse_two_vms(last, info, error);
                if (last) {
                        info->size.vcpus = MAX(info->size.vcpus, last->size.vcpus);
                        info->size.memory_bytes = MAX(info->size.memory_bytes, last->size.memory_bytes);
                        LIST_FOREACH(const Need, need, last->needs)
                                if (!needs_find(info->needs, need_kind(need), need->name))
                                        list_append(&info->needs, record_ref(need));
                        if (!info->id)
                                info->id = TAKE_PTR(last->id);
                }
                record_assign(&last, info);
        }

        *ret_info = TAKE_PTR(last);
        return 0;
}

char *domain_xml_state(bool age_known, usec_t born_usec, uint64_t move_id, bool leaving) {
        _cleanup_free_ char *born = age_known ? xasprintf(" born='%" PRIu64 "'", born_usec) : NULL;
        _cleanup_free_ char *move =
                move_id != 0 ? xasprintf(" %s='%" PRIu64 "'", leaving ? "leaving" : "move", move_id) : NULL;

        return xasprintf("<state%s%s/>", strempty(born), strempty(move));
}

char *domain_xml_arrival(uint64_t move_id) {
        return xasprintf("<arrival move='%" PRIu64 "'/>", move_id);
}

uint64_t domain_xml_stamp(const char *element, bool *ret_leaving) {
        _cleanup_xml_ xmlDoc *document = xml_parse(element);

        if (ret_leaving)
                *ret_leaving = xml_first(xml_root(document), "@leaving");
        return xml_number(xml_root(document), "@move | @leaving");
}

static void remove_setting(xmlNode *settings, const char *key) {
        g_autoptr(GPtrArray) nodes = xml_select(settings, "@* | *");

        LIST_FOREACH(xmlNode, node, nodes)
                if (g_ascii_strcasecmp((const char *) node->name, key) == 0) {
                        xmlUnlinkNode(node);
                        xmlFreeNode(node);
                }
}

char *domain_xml_change_settings(const char *element, const GPtrArray *changes) {
        _cleanup_xml_ xmlDoc *document = xml_parse(element ? element : "<settings/>");
        xmlNode *settings = xml_root(document);
        if (!settings)
                return xstrdup(element);

        LIST_FOREACH(const Setting, change, changes) {
                remove_setting(settings, change->key);
                if (!isempty(change->value))
                        xmlSetProp(settings, (const xmlChar *) change->key, (const xmlChar *) change->value);
        }
        return xml_first(settings, "@* | *") ? xml_format(settings) : NULL;
}

static void remove_metadata(xmlNode *domain, const char *namespace_uri) {
        g_autoptr(GPtrArray) nodes = xml_select(domain, "metadata/*");

        LIST_FOREACH(xmlNode, node, nodes)
                if (node->ns && streq((const char *) node->ns->href, namespace_uri)) {
                        xmlUnlinkNode(node);
                        xmlFreeNode(node);
                }
}

char *domain_xml_with_metadata(const char *xml, const char *namespace_uri, const char *element) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml), *addition = xml_parse(element);
        xmlNode *domain = xml_root(document);
        if (!domain || (element && !addition))
                return NULL;

        remove_metadata(domain, namespace_uri);
        if (addition) {
                xmlNode *metadata = xml_first(domain, "metadata");
                xmlNode *node = xmlDocCopyNode(xml_root(addition), document, 1);

                xmlSetNs(node,
                         xmlNewNs(node, (const xmlChar *) namespace_uri, (const xmlChar *) METADATA_PREFIX));
                xmlAddChild(metadata ? metadata
                                     : xmlNewChild(domain, NULL, (const xmlChar *) "metadata", NULL),
                            node);
        }
        return xml_format(domain);
}

static void copy_password(xmlNode *console, xmlNode *secure_console) {
        static const char *const attributes[] = { "passwd", "passwdValidTo", "connected" };

        for (size_t i = 0; i < ELEMENTSOF(attributes); i++) {
                xmlChar *value = xmlGetProp(secure_console, (const xmlChar *) attributes[i]);

                if (value)
                        xmlSetProp(console, (const xmlChar *) attributes[i], value);
                xmlFree(value);
        }
}

char *domain_xml_with_passwords(const char *xml, const char *secure_xml) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml), *secure = xml_parse(secure_xml);
        g_autoptr(GPtrArray) consoles = xml_select(xml_root(document), "devices/graphics");
        g_autoptr(GPtrArray) secure_consoles = xml_select(xml_root(secure), "devices/graphics[@passwd]");

        LIST_FOREACH(xmlNode, secure_console, secure_consoles) {
                _cleanup_free_ char *type = xml_string(secure_console, "@type");

                LIST_FOREACH(xmlNode, console, consoles)
                        if (xml_lists(console, "@type", type))
                                copy_password(console, secure_console);
        }
        return xml_format(xml_root(document));
}
