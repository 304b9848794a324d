/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Which parts of a domain's XML tie it to a host. Each is a row of `rules`. */

#include "agent/libvirt/domain-needs.h"

#include <inttypes.h>

#include "base/alloc.h"

/* In place of an expression for the value: the element itself, as XML. */
#define WHOLE_ELEMENT ""

/* The work here grows with the square of this. A VM with 500 disks and 1,000 pinned vCPUs has fewer. */
#define ELEMENTS_MAX 8192

#define WRITABLE "devices/disk[not(readonly or @device='cdrom')]"
#define READ_ONLY "devices/disk[readonly or @device='cdrom']"
#define BACKING "devices/disk//backingStore"
#define SERVED "(devices/disk | " BACKING " | os/nvram)/source[@protocol]"
#define QEMU_EXTENSION "*[local-name() = 'commandline']"
#define OPENS_SOMETHING                                                                                   \
        "[contains(' -drive -blockdev -hda -hdb -hdc -hdd -cdrom -pflash -fsdev -virtfs -netdev -nic ', " \
        "concat(' ', @value, ' '))]"
#define VOLUME_NAME "concat(@pool, '/', @volume)"

typedef struct NeedRule {
        NeedKind kind;
        const char *path;  /* from <domain>: each element is one need */
        const char *name;  /* from that element */
        const char *value; /* likewise, or NULL */
} NeedRule;

static const NeedRule rules[] = {
        { NEED_DEVICE,
          "devices/hostdev[@type='pci'] | devices/interface[@type='hostdev'][source/address]",
          "concat('the PCI device ', substring(source/address/@domain, 3), ':', "
          "substring(source/address/@bus, 3), ':', "
          "substring(source/address/@slot, 3), '.', substring(source/address/@function, 3))" },
        { NEED_DEVICE,
          "devices/hostdev[@type='usb']",
          "normalize-space(concat('the USB device ', source/vendor/@id, ' ', source/product/@id, ' ', "
          "source/address/@bus, ' ', source/address/@device))" },
        { NEED_DEVICE,
          "devices/hostdev[@type!='pci' and @type!='usb']",
          "normalize-space(concat('the ', @type, ' device ', source/address/@uuid, source/adapter/@name, "
          "source/@name))" },
        { NEED_DEVICE, "devices/interface[@type='vdpa']", "concat('the vDPA device ', source/@dev)" },
        { NEED_DEVICE, "devices/shmem", "concat('the shared memory ', @name)" },
        { NEED_DEVICE,
          "devices/filesystem",
          "concat('the shared directory ', source/@dir, source/@socket)" },
        { NEED_DEVICE, "devices/disk[transient]", "concat('the transient disk ', target/@dev)" },
        { NEED_DEVICE,
          "devices/disk[@type!='file' and @type!='block' and @type!='network' and @type!='volume']",
          "concat('the ', @type, ' disk ', target/@dev)" },
        { NEED_DEVICE, SERVED "/host[@transport='unix']", "concat('the disk server at ', @socket)" },
        { NEED_DEVICE,
          "devices/memory[@model='nvdimm' or @model='virtio-pmem']",
          "concat('the persistent memory ', source/path)" },
        { NEED_DEVICE, "devices/tpm/backend[@type!='emulator']", "concat('the ', @type, ' TPM')" },
        { NEED_DEVICE,
          "devices/input[@type='passthrough' or @type='evdev']",
          "concat('the input device ', source/@evdev, source/@dev)" },
        { NEED_DEVICE,
          "devices/*[self::serial or self::parallel or self::channel][@type='dev']",
          "concat('the port ', source/@path)" },
        { NEED_DEVICE, "devices/smartcard[@mode='host']", "'the smart card reader'" },

        { NEED_UNSAVABLE,
          "cpu/feature[@name='invtsc'][@policy='require' or @policy='force']"
          "[not(../../clock/timer[@name='tsc']/@frequency)]",
          "'invtsc without a TSC frequency'" },
        { NEED_UNSAVABLE,
          "cpu[@migratable='off'][@mode='host-passthrough'][not(../os/type/@arch = 'aarch64')]",
          "'a CPU with migratable=off'" },
        { NEED_UNSAVABLE,
          "features/hyperv[@mode='passthrough']",
          "'Hyper-V features that are passed through'" },
        { NEED_UNSAVABLE,
          "(devices/disk[source]/driver | " BACKING "/format)"
          "[contains(' vmdk vdi vpc vhdx qcow parallels ', concat(' ', @type, ' '))]",
          "concat('a disk in the format ', @type)" },
        { NEED_UNSAVABLE, "launchSecurity", "concat('memory encrypted by ', @type)" },
        { NEED_UNSAVABLE, "devices/video/model[acceleration/@accel3d='yes']", "'3D acceleration'" },
        { NEED_UNSTOPPABLE, "on_poweroff[. != 'destroy']", "concat('on_poweroff=', .)" },
        { NEED_JOB, "devices/disk[mirror]", "concat('a block job on ', target/@dev)" },

        { NEED_UNCHECKED,
          QEMU_EXTENSION "/*[local-name() = 'arg']" OPENS_SOMETHING,
          "concat('the QEMU argument ', @value)" },

        { NEED_EMULATOR, "devices/emulator", ".", "concat(/domain/@type, ' ', /domain/os/type/@arch)" },
        { NEED_MACHINE, "os/type[@machine]", "@machine", "/domain/features/gic/@version[. != 'host']" },
        { NEED_CPU,
          "cpu[model or @mode!='custom']",
          "(model | self::*[not(model)]/@mode)[1]",
          WHOLE_ELEMENT },
        { NEED_FIRMWARE, "os/loader[text()]", "." },
        { NEED_FIRMWARE, "os/nvram[@template]", "@template" },
        { NEED_FIRMWARE, "devices/*/rom[@file]", "@file" },
        { NEED_NVRAM, "os/nvram[not(source)][text()]", "." },
        { NEED_NVRAM, "os/nvram/source[@file or @dev]", "@file | @dev" },
        { NEED_TPM, "devices/tpm/backend[@type='emulator']", "@version" },

        { NEED_NODES, "numatune/*[@nodeset]", "@nodeset" },
        { NEED_NODES, "devices/memory/source/nodemask", "." },
        { NEED_CPUS, "vcpu[@cpuset] | cputune/*[@cpuset]", "@cpuset" },

        /* A running VM shows the bridge or interface that its network chose, which the target chooses anew.
         */
        { NEED_NETWORK, "devices/interface/source[@network]", "@network" },
        { NEED_BRIDGE, "devices/interface[@type='bridge']/source[not(@network)]", "@bridge" },
        { NEED_INTERFACE, "devices/interface[@type='direct']/source[not(@network)]", "@dev" },
        { NEED_PRIVATE_LINK,
          "devices/interface[not(contains(' network bridge direct user null hostdev vdpa ', concat(' ', "
          "@type, ' ')))]",
          "@type",
          "'libvirt does not connect it'" },
        { NEED_FILTER, "devices/interface/filterref", "@filter" },

        { NEED_SECRET, "devices/disk//secret[@uuid]", "@uuid" },
        { NEED_SECRET, "devices/disk//secret[@usage]", "concat(@type, ':', @usage)" },
        { NEED_SECRET, "devices/tpm/backend/encryption", "@secret" },

        { NEED_DISK,
          WRITABLE "/source[@file or @dev] | " WRITABLE "/source/dataStore/source",
          "@file | @dev" },
        { NEED_DISK, WRITABLE "/source[@volume]", VOLUME_NAME },
        { NEED_MEDIUM, "(" READ_ONLY " | " BACKING ")/source[@file or @dev]", "@file | @dev" },
        { NEED_MEDIUM, "(" READ_ONLY " | " BACKING ")/source[@volume]", VOLUME_NAME },
        { NEED_MEDIUM, "os/kernel | os/initrd | os/dtb | os/acpi/table", "." },
        /* One of several servers may be down, so those go without their port, and aren't called. */
        { NEED_DISK_SERVER, SERVED "[count(host) = 1]/host[@name]", "concat(@name, ':', @port)" },
        { NEED_DISK_SERVER, SERVED "[count(host) > 1]/host[@name]", "concat(@name, ':')" },
        { NEED_DISK_SERVER,
          SERVED "[not(host)]",
          "concat('of ', @name)",
          "'!the disk has no <host> element'" },
};

/* libvirt writes KiB, but a person's XML may have any of its units. */
static uint64_t scaled_bytes(xmlNode *node, const char *expression) {
        static const char prefixes[] = "bkmgtpe";
        _cleanup_free_ char *unit = xml_string(node, "@unit");
        uint64_t bytes = xml_number(node, expression);
        const char *prefix = strchr(prefixes, unit ? g_ascii_tolower(unit[0]) : 'k');
        uint64_t base = unit && g_ascii_tolower(unit[1]) == 'b' ? 1000 : KIB;

        for (; prefix && prefix > prefixes; prefix--)
                bytes = bytes > UINT64_MAX / base ? UINT64_MAX : bytes * base;
        return bytes;
}

uint64_t domain_memory_bytes(xmlNode *domain) {
        return scaled_bytes(xml_first(domain, "memory"), ".");
}

/* Pages for one of the guest's NUMA cells hold that cell. Any others may have to hold it all. */
static uint64_t huge_page_bytes(xmlNode *domain, xmlNode *page) {
        _cleanup_free_ char *cells = xml_string(page, "@nodeset");

        if (cells && strspn(cells, "0123456789") == strlen(cells)) {
                _cleanup_free_ char *path = xasprintf("cpu/numa/cell[@id = '%s']", cells);
                xmlNode *cell = xml_first(domain, path);

                if (cell)
                        return scaled_bytes(cell, "@memory");
        }
        return domain_memory_bytes(domain);
}

static void add_huge_pages(GPtrArray **needs, xmlNode *domain) {
        g_autoptr(GPtrArray) pages =
                xml_select(domain, "memoryBacking/hugepages[not(page)] | memoryBacking/hugepages/page");
        uint64_t whole_bytes = domain_memory_bytes(domain);

        LIST_FOREACH(xmlNode, page, pages) {
                uint64_t page_kib = scaled_bytes(page, "@size") / KIB;
                _cleanup_free_ char *size =
                        page_kib > 0 ? xasprintf("%" PRIu64, page_kib) : xstrdup("default");

                needs_add(needs, NEED_HUGE_PAGES, size, "0");

                Need *need = (Need *) needs_find(*needs, NEED_HUGE_PAGES, size);
                uint64_t bytes = g_ascii_strtoull(need->value, NULL, 10),
                         more = huge_page_bytes(domain, page);
                free(need->value);
                need->value = xasprintf("%" PRIu64, bytes + MIN(more, whole_bytes - bytes));
        }
}

static void apply_rule(GPtrArray **needs, xmlNode *domain, const NeedRule *rule) {
        g_autoptr(GPtrArray) nodes = xml_select(domain, rule->path);

        LIST_FOREACH(xmlNode, node, nodes) {
                _cleanup_free_ char *name = xml_string(node, rule->name), *value = NULL;

                if (rule->value)
                        value = streq(rule->value, WHOLE_ELEMENT) ? xml_format(node)
                                                                  : xml_string(node, rule->value);
                needs_add(needs, rule->kind, name, value);
        }
}

void domain_needs_add(GPtrArray **needs, xmlNode *domain) {
        if (xml_number(domain, "count(descendant::*) - count(metadata/descendant::*)") > ELEMENTS_MAX) {
                needs_add(needs, NEED_UNCHECKED, "more than " G_STRINGIFY(ELEMENTS_MAX) " elements", NULL);
                return;
        }

        for (const NeedRule *rule = rules; rule < rules + ELEMENTSOF(rules); rule++)
                apply_rule(needs, domain, rule);
        add_huge_pages(needs, domain);
}
