/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Finds out whether this host can give a VM its CPU.
 *
 * libvirt itself compares no CPUs as a migration starts. It starts the target's QEMU, and fails if that
 * gives the guest other features than it has. Comparing the VM's CPU with the target's host model predicts
 * that, apart from the features that no host model has. */

#include "agent/preflight/cpu-facts.h"

#include "agent/libvirt/virt.h"
#include "base/alloc.h"

#define NAMED_MODEL "self::*[not(@mode) or @mode='custom']/model"
#define HOST_MODEL "cpu/mode[@name='host-model'][model]"

/* These describe the guest's topology. QEMU gives them to a guest on any host, as its model or its number of
 * vCPUs requires, and may leave them out of the host model. */
static const char *const topology_features[] = { "topoext", "ht", "cmp_legacy", NULL };

/* Appends the features that `path` selects under `cpu`, but for those in `seen`: libvirt refuses a feature
 * that is named twice. */
static void append_features(GString *xml, GHashTable *seen, xmlNode *cpu, const char *path) {
        g_autoptr(GPtrArray) features = xml_select(cpu, path);

        LIST_FOREACH(xmlNode, feature, features) {
                char *name = xml_string(feature, "@name");
                if (!name)
                        continue;

                _cleanup_free_ char *text =
                        g_strv_contains(topology_features, name)
                                ? xasprintf("<feature policy='disable' name='%s'/>", name)
                                : xml_format(feature);
                if (g_hash_table_add(seen, name))
                        g_string_append(xml, text);
        }
}

/* The model of `named`, with the features of `cpu` and then those that `path` selects under `other`. */
static char *cpu_element(const char *mode, xmlNode *named, xmlNode *cpu, xmlNode *other, const char *path) {
        g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
        g_autoptr(GPtrArray) names = xml_select(named, "model | vendor");
        g_autoptr(GString) xml = g_string_new(NULL);

        LIST_FOREACH(xmlNode, name, names) {
                _cleanup_free_ char *text = xml_format(name);

                g_string_append(xml, text);
        }
        append_features(xml, seen, cpu, "feature");
        append_features(xml, seen, other, path);
        return xasprintf("<cpu mode='%s' match='exact'>%s</cpu>", mode, xml->str);
}

static char *named_cpu_element(xmlNode *cpu) {
        return cpu_element("custom", cpu, cpu, NULL, "feature");
}

/* The host's own processor, if the guest runs on that and is not emulated. */
static xmlNode *physical_cpu(Hypervisor *hypervisor) {
        _cleanup_(guest_platform_done) GuestPlatform platform = guest_platform_of(hypervisor);

        return streq(platform.type, "qemu") ? NULL
                                            : xml_first(hypervisor_capabilities(hypervisor), "host/cpu");
}

char *describe_cpu(Hypervisor *hypervisor, const Need *need) {
        _cleanup_xml_ xmlDoc *document = xml_parse(need->value);
        xmlNode *cpu = xml_root(document);

        if (xml_first(cpu, NAMED_MODEL))
                return named_cpu_element(cpu);

        xmlNode *offered = hypervisor_domain_capabilities(hypervisor);
        if (!offered)
                return facts_from_libvirt();

        /* QEMU hides invtsc from a guest that may migrate. */
        xmlNode *host = xml_first(offered, HOST_MODEL);
        if (host)
                return cpu_element("custom", host, cpu, host, "feature[@name!='invtsc']");

        /* Arm has no host model, so the processor's own name and flags stand in for one. */
        host = physical_cpu(hypervisor);
        return cpu_element(xml_lists(cpu, "@mode", "maximum") ? "maximum" : "host-passthrough",
                           host,
                           cpu,
                           host,
                           "feature");
}

/* KVM on Arm shows a guest the processor's identity, and loads its state only on the same kind. */
static char *find_physical_cpu(Hypervisor *hypervisor, xmlNode *cpu) {
        static const char identity[] = "normalize-space(concat(vendor, ' ', model))";
        xmlNode *host = physical_cpu(hypervisor);
        _cleanup_free_ char *mode = xml_string(cpu, "@mode"), *wanted = xml_string(cpu, identity),
                            *own = xml_string(host, identity);

        if (!xml_lists(hypervisor_domain_capabilities(hypervisor), "cpu/mode[@supported='yes']/@name", mode))
                return NULL;
        if (!streq(strempty(wanted), strempty(own)))
                return xasprintf("!its processor is %s, and the source's is %s",
                                 own ? own : "one that libvirt can't name",
                                 wanted ? wanted : "one that libvirt can't name");

        /* A feature with a policy is the guest's setting, and no flag of the processor's. */
        g_autoptr(GPtrArray) flags = xml_select(cpu, "feature[not(@policy)]");
        LIST_FOREACH(xmlNode, flag, flags) {
                _cleanup_free_ char *name = xml_string(flag, "@name");

                if (!xml_lists(host, "feature/@name", name))
                        return xasprintf("!its processor lacks the feature %s", strempty(name));
        }
        return xstrdup(FOUND_PRESENT);
}

static char *find_named_cpu(Hypervisor *hypervisor, xmlNode *cpu, const char *element) {
        _cleanup_(guest_platform_done) GuestPlatform platform = guest_platform_of(hypervisor);
        _cleanup_free_ char *model = xml_string(cpu, "model");
        xmlNode *offered = hypervisor_domain_capabilities(hypervisor);

        if (!offered)
                return facts_from_libvirt();
        if (!xml_lists(offered, "cpu/mode/model", model))
                return NULL;
        if (!xml_first(offered, HOST_MODEL))
                return xstrdup(FOUND_PRESENT);

        /* libvirt compares only on x86 and s390. The message of a failure names the missing features. */
        if (virConnectCompareHypervisorCPU(hypervisor->connection,
                                           platform.emulator,
                                           platform.arch,
                                           platform.machine,
                                           platform.type,
                                           element,
                                           VIR_CONNECT_COMPARE_CPU_FAIL_INCOMPATIBLE) <=
                    VIR_CPU_COMPARE_INCOMPATIBLE &&
            virGetLastErrorCode() != VIR_ERR_OPERATION_UNSUPPORTED)
                return facts_from_libvirt();
        return xstrdup(FOUND_PRESENT);
}

char *find_cpu(Hypervisor *hypervisor, const Need *need) {
        _cleanup_xml_ xmlDoc *document = xml_parse(need->value);
        xmlNode *cpu = xml_root(document);

        if (!hypervisor_domain_capabilities(hypervisor))
                return facts_from_libvirt();
        if (!xml_first(cpu, NAMED_MODEL))
                return find_physical_cpu(hypervisor, cpu);

        /* An older source sends the topology's features as they are. */
        _cleanup_free_ char *element = named_cpu_element(cpu);
        return find_named_cpu(hypervisor, cpu, element);
}

/* Unless the definition names a model, the VM gets whatever the host has. With check='none' it gets as much
 * of the model as the host has, so the target needs only what it has now. */
char *find_defined_cpu(Hypervisor *hypervisor, const char *definition, const Need *running) {
        _cleanup_xml_ xmlDoc *domain = xml_parse(definition), *now = xml_parse(running->value);
        xmlNode *cpu = xml_first(xml_root(domain), "cpu");

        if (!xml_first(cpu, NAMED_MODEL))
                return xstrdup(FOUND_PRESENT);
        if (xml_lists(cpu, "@check", "none"))
                return find_cpu(hypervisor, running);

        /* libvirt's models have features that KVM may hide, such as EPYC's svm when nesting is off. A start
         * does without those, as the running VM shows. */
        _cleanup_free_ char *model = xml_string(cpu, "model");
        xmlNode *other = xml_lists(xml_root(now), "model", model) ? xml_root(now) : NULL;
        _cleanup_free_ char *element = cpu_element("custom", cpu, cpu, other, "feature[@policy='disable']");
        return find_named_cpu(hypervisor, cpu, element);
}
