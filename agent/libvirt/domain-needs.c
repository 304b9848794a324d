/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Which parts of a domain's XML tie it to a host. Each is a row of `rules` or of `start_rules`. */

#include "agent/libvirt/domain-needs.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "policy/records/disk-copy.h"

/* In place of an expression for the value: the element itself, as XML. */
#define WHOLE_ELEMENT ""

/* The work here grows with the square of this. A VM with 500 disks and 1,000 pinned vCPUs has fewer. */
#define ELEMENTS_MAX 8192

#define WRITABLE "devices/disk[not(readonly or @device='cdrom')]"
#define BACKING "devices/disk//backingStore"
#define SERVED "(devices/disk | " BACKING " | os/nvram)/source[@protocol]"
#define QEMU_EXTENSION "*[local-name() = 'commandline']"
#define OPENS_SOMETHING                                                                                   \
        "[contains(' -drive -blockdev -hda -hdb -hdc -hdd -cdrom -pflash -fsdev -virtfs -netdev -nic ', " \
        "concat(' ', @value, ' '))]"
#define SHARED_DIRECTORY "concat('the shared directory ', source/@dir, source/@socket)"
#define VOLUME_NAME "concat(@pool, '/', @volume)"
/* libvirt starts a VM without an optional medium, and only a running VM has an id. */
#define WANTED "[/domain/@id or not(@startupPolicy='optional')]"
#define DRIVE "devices/disk[@device='cdrom' or (@device='floppy' and readonly)]"
#define READ_ONLY_DISK "devices/disk[readonly][not(@device='cdrom' or @device='floppy')]"

typedef struct NeedRule {
        NeedKind kind;
        const char *path;  /* from <domain>: each element is one need */
        const char *name;  /* from that element */
        const char *value; /* likewise, or NULL */
        Remedy remedy;
        const char *change;   /* the options of virt-xml for REMEDY_CHANGE, after the device's own */
        const char *optional; /* from the element: the need is optional if this selects anything */
} NeedRule;

#define UNPLUG .remedy = REMEDY_UNPLUG
#define REMOVE .remedy = REMEDY_REMOVE
#define DETACH_DISK .remedy = REMEDY_DETACH_DISK
#define EDIT .remedy = REMEDY_EDIT
#define CHANGE(options) .remedy = REMEDY_CHANGE, .change = options
/* A drive is emptied on arrival, if its policy allows and its medium is missing. A disk is left out only
 * when the VM boots. */
#define OPTIONAL_MEDIUM .optional = "self::*[/domain/@id]/@startupPolicy[. != 'mandatory']"
#define OPTIONAL_DISK .optional = "self::*[not(/domain/@id)]/@startupPolicy[. = 'optional']"

static const NeedRule rules[] = {
        { NEED_IDENTITY, "name", ".", "../uuid" },

        { NEED_DEVICE,
          "devices/hostdev[@type='pci'] | devices/interface[@type='hostdev'][source/address]",
          "concat('the PCI device ', substring(source/address/@domain, 3), ':', "
          "substring(source/address/@bus, 3), ':', "
          "substring(source/address/@slot, 3), '.', substring(source/address/@function, 3))",
          UNPLUG },
        { NEED_DEVICE,
          "devices/hostdev[@type='usb']",
          "normalize-space(concat('the USB device ', source/vendor/@id, ' ', source/product/@id, ' ', "
          "source/address/@bus, ' ', source/address/@device))",
          UNPLUG },
        { NEED_DEVICE,
          "devices/hostdev[@type!='pci' and @type!='usb']",
          "normalize-space(concat('the ', @type, ' device ', source/address/@uuid, source/adapter/@name, "
          "source/@name))",
          UNPLUG },
        { NEED_DEVICE,
          "devices/interface[@type='vdpa']",
          "concat('the vDPA device ', source/@dev)",
          UNPLUG },
        { NEED_DEVICE, "devices/shmem", "concat('the shared memory ', @name)", UNPLUG },
        { NEED_DEVICE, "devices/filesystem[driver/@type='virtiofs']", SHARED_DIRECTORY, UNPLUG },
        { NEED_DEVICE, "devices/filesystem[not(driver/@type='virtiofs')]", SHARED_DIRECTORY, REMOVE },
        { NEED_DEVICE,
          "devices/disk[transient]",
          "concat('the transient disk ', target/@dev)",
          DETACH_DISK },
        { NEED_DEVICE,
          "devices/disk[@type!='file' and @type!='block' and @type!='network' and @type!='volume']",
          "concat('the ', @type, ' disk ', target/@dev)",
          DETACH_DISK },
        { NEED_DEVICE,
          SERVED "/host[@transport='unix']",
          "concat('the disk server at ', @socket)",
          DETACH_DISK },
        { NEED_DEVICE,
          "devices/memory[@model='nvdimm' or @model='virtio-pmem']",
          "concat('the persistent memory ', source/path)",
          UNPLUG },
        { NEED_DEVICE, "devices/tpm/backend[@type!='emulator']", "concat('the ', @type, ' TPM')", REMOVE },
        { NEED_DEVICE,
          "devices/input[@type='passthrough' or @type='evdev']",
          "concat('the input device ', source/@evdev, source/@dev)",
          UNPLUG },
        { NEED_DEVICE,
          "(devices/*[self::serial or self::parallel or self::channel] | "
          "devices/console[target/@type!='serial'])[@type='dev']",
          "concat('the port ', source/@path)",
          REMOVE },
        { NEED_DEVICE, "devices/smartcard[@mode='host']", "'the smart card reader'", REMOVE },

        { NEED_UNSAVABLE,
          "cpu/feature[@name='invtsc'][@policy='require' or @policy='force']"
          "[not(../../clock/timer[@name='tsc']/@frequency)]",
          "'invtsc without a TSC frequency'",
          CHANGE("--cpu disable=invtsc") },
        { NEED_UNSAVABLE,
          "cpu[@migratable='off'][@mode='host-passthrough' or @mode='maximum']"
          "[not(../os/type/@arch = 'aarch64')]",
          "'a CPU with migratable=off'",
          CHANGE("--cpu migratable=on") },
        { NEED_UNSAVABLE,
          "features/hyperv[@mode='passthrough']",
          "'Hyper-V features that are passed through'",
          EDIT },
        { NEED_UNSAVABLE,
          "(devices/disk[source]/driver | " BACKING "/format)"
          "[contains(' vmdk vdi vpc vhdx qcow parallels ', concat(' ', @type, ' '))]",
          "concat('a disk in the format ', @type)",
          .remedy = REMEDY_ALLOW_RESTART },
        { NEED_UNSAVABLE,
          "launchSecurity",
          "concat('memory encrypted by ', @type)",
          .remedy = REMEDY_ALLOW_RESTART },
        { NEED_UNSAVABLE,
          "devices/video/model[acceleration/@accel3d='yes']",
          "'3D acceleration'",
          CHANGE("accel3d=no") },
        { NEED_UNSAVABLE, "devices/sound[@model='usb']", "'a USB sound card'", REMOVE },
        { NEED_UNSAVABLE, "devices/serial[target/@type='usb-serial']", "'a USB serial port'", REMOVE },
        { NEED_UNSAVABLE,
          "devices/interface[model/@type='usb-net']",
          "'a USB network card'",
          CHANGE("model.type=virtio") },
        { NEED_JOB,
          "devices/disk[mirror]",
          "concat('a block job on ', target/@dev)",
          .remedy = REMEDY_ABORT_BLOCK_JOB },

        { NEED_UNCHECKED,
          QEMU_EXTENSION "/*[local-name() = 'arg']" OPENS_SOMETHING,
          "concat('the QEMU argument ', @value)",
          EDIT },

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

        { NEED_NODES, "numatune/*[@nodeset]", "@nodeset", EDIT },
        { NEED_NODES, "devices/memory/source/nodemask", ".", EDIT },
        { NEED_CPUS, "vcpu[@cpuset] | cputune/*[@cpuset]", "@cpuset", EDIT },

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
          "@file | @dev",
          OPTIONAL_DISK },
        { NEED_DISK, WRITABLE "/source[@volume]", VOLUME_NAME, OPTIONAL_DISK },
        { NEED_MEDIUM,
          "(" READ_ONLY_DISK " | " BACKING ")/source[@file or @dev]",
          "@file | @dev",
          OPTIONAL_DISK },
        { NEED_MEDIUM, "(" READ_ONLY_DISK " | " BACKING ")/source[@volume]", VOLUME_NAME, OPTIONAL_DISK },
        { NEED_MEDIUM,
          DRIVE "/source[@file or @dev]" WANTED,
          "@file | @dev",
          .remedy = REMEDY_EJECT,
          OPTIONAL_MEDIUM },
        { NEED_MEDIUM,
          DRIVE "/source[@volume]" WANTED,
          VOLUME_NAME,
          .remedy = REMEDY_EJECT,
          OPTIONAL_MEDIUM },
        { NEED_MEDIUM, "os/kernel | os/initrd | os/dtb | os/acpi/table", "." },
        /* One of several servers may be down, so those go without their port, and aren't called. */
        { NEED_DISK_SERVER, SERVED "[count(host) = 1]/host[@name]", "concat(@name, ':', @port)" },
        { NEED_DISK_SERVER, SERVED "[count(host) > 1]/host[@name]", "concat(@name, ':')" },
        { NEED_DISK_SERVER,
          SERVED "[not(host)]",
          "concat('of ', @name)",
          "'!the disk has no <host> element'" },
};

#define CONSOLE "devices/graphics[not(listen) or listen/@type='address' or listen/@type='network']"
#define CONSOLE_ENDPOINT "concat(../listen/@address, ':', .)"
/* The host's end of a serial port, a channel, a redirected USB device, a smart card or an entropy daemon.
 * The first console is the first serial port again. */
#define BACKEND(type)                                                                                      \
        "(devices/*[self::serial or self::parallel or self::channel or self::redirdev or self::smartcard " \
        "or "                                                                                              \
        "self::console[not(target/@type='serial')]] | devices/rng/backend)[@type='" type "']/source"
#define CONNECTS "[not(@mode='bind')][not(reconnect/@enabled='yes')]"
#define LISTEN_LOCALLY CHANGE("listen=127.0.0.1")
#define IF_SOURCE_HAS_IT .optional = "."

/* What libvirt and QEMU open or take on a host as they start the VM there. */
static const NeedRule start_rules[] = {
        /* libvirt sends no event when this changes, so what the agent knows of a VM could be out of date. */
        { NEED_UNSTOPPABLE,
          "on_poweroff[. != 'destroy']",
          "concat('on_poweroff=', .)",
          .remedy = REMEDY_END_AT_POWEROFF },

        { NEED_ADDRESS,
          "devices/graphics/listen/@address[. != '0.0.0.0' and . != '127.0.0.1']",
          ".",
          LISTEN_LOCALLY },
        { NEED_ADDRESS,
          BACKEND("tcp") "[@mode='bind']/@host | " BACKEND("udp") "[@mode='bind']/@host",
          ".",
          EDIT },
        { NEED_CONSOLE_NETWORK, "devices/graphics/listen[@network]", "@network", LISTEN_LOCALLY },
        { NEED_PORT, CONSOLE "[not(@autoport='yes')]/@port[. > 0]", CONSOLE_ENDPOINT, CHANGE("port=-1") },
        { NEED_PORT,
          CONSOLE "[not(@autoport='yes')]/@tlsPort[. > 0]",
          CONSOLE_ENDPOINT,
          CHANGE("tlsPort=-1") },
        { NEED_PORT, CONSOLE "/@websocket[. > 0]", CONSOLE_ENDPOINT, CHANGE("websocket=-1") },
        { NEED_PORT, BACKEND("tcp") "[@mode='bind'][@service > 0]", "concat(@host, ':', @service)", EDIT },
        { NEED_PORT, "devices/interface[@type='server']/source", "concat(@address, ':', @port)", EDIT },
        { NEED_PORT,
          "devices/interface/portForward[@proto='tcp']/range[not(@exclude='yes')]",
          "concat(../@address, ':', @start)",
          EDIT },
        { NEED_LOCAL_SERVER,
          BACKEND("tcp") CONNECTS "[@host='localhost' or @host='::1' or starts-with(@host, '127.')]",
          "concat(@host, ':', @service)",
          EDIT },

        { NEED_DIRECTORY,
          BACKEND("file") "/@path | " BACKEND(
                  "unix") "[@mode='bind']/@path | devices/*/log/@file | "
                          "devices/graphics/listen/@socket | devices/audio[@type='file']/@path | "
                          "devices/interface[@type='vhostuser']/source[@mode='server']/@path | "
                          "os/nvram/text()[normalize-space()] | "
                          "os/nvram/source/@file",
          ".",
          EDIT },
        { NEED_FILE,
          BACKEND("unix") CONNECTS
          "/@path | devices/rng/backend[@model='random'][starts-with(., '/')] | "
          "devices/interface[@type='vhostuser']/source"
          "[@mode='client'][not(reconnect/@enabled='yes')]/@path | "
          "devices/interface/script/@path[starts-with(., '/')] | devices/interface/backend/@tap | "
          "devices/interface/backend/@vhost | devices/graphics/gl/@rendernode | "
          "devices/video/model/acceleration/@rendernode | devices/audio[@type='oss']/*/@dev | "
          "devices/disk//reservations[@managed='no']/source/@path | sysinfo[@type='fwcfg']/entry/@file",
          ".",
          EDIT },
        { NEED_DIRECTORY,
          "devices/interface/backend/@logFile | devices/tpm/backend/source/@path",
          ".",
          EDIT },
        { NEED_FILE,
          "devices/disk//source[@protocol]/*[self::config or self::knownHosts or self::identity]/@*[name() "
          "!= 'username'] | "
          "devices/smartcard/database | devices/pstore/path | blkiotune/device/path",
          ".",
          EDIT },
        { NEED_FILE, "devices/vsock", "'/dev/vhost-vsock'", REMOVE },
        /* QEMU opens either one pipe or a pair, and without a lock manager nothing opens a lease. */
        { NEED_FILE, BACKEND("pipe") "/@path | devices/lease/target/@path", ".", EDIT, IF_SOURCE_HAS_IT },
        { NEED_FILE, BACKEND("pipe") "/@path", "concat(., '.in')", EDIT, IF_SOURCE_HAS_IT },

        { NEED_VSOCK, "devices/vsock/cid[not(@auto='yes')]", "@address", CHANGE("cid.auto=yes") },
        { NEED_TAP, "devices/interface/target[@dev][not(@managed='no')]", "@dev", CHANGE("target.dev=") },
        { NEED_PREPARED_TAP, "devices/interface/target[@managed='no']", "@dev" },
        { NEED_PORT_GROUP,
          "devices/interface/source[@network][@portgroup]",
          "concat(@network, '/', @portgroup)",
          IF_SOURCE_HAS_IT },
        /* A bridge drops what is too large for it, and the guest keeps the MTU that it was given. */
        { NEED_MTU,
          "devices/interface[mtu]/source[@network]",
          "concat(../mtu/@size, '/network/', @network)",
          IF_SOURCE_HAS_IT },
        { NEED_MTU,
          "devices/interface[mtu][@type='bridge' or @type='direct']/source[not(@network)]",
          "concat(../mtu/@size, '/', @bridge, @dev)",
          IF_SOURCE_HAS_IT },

        { NEED_SECURITY_DRIVER,
          "(seclabel | devices//seclabel)/@model[. != 'none' and . != 'dac']",
          ".",
          EDIT },
        { NEED_RESOURCE_CONTROL, "cputune/cachetune[cache]", "'cache'", EDIT },
        { NEED_RESOURCE_CONTROL, "cputune/memorytune[node]", "'memory bandwidth'", EDIT },
        { NEED_TSC, "clock/timer[@name='tsc'][/domain/@type='kvm']/@frequency", ".", EDIT },
};

/* libvirt writes KiB, but a person's XML may have any of its units. */
static uint64_t scaled_bytes(xmlNode *node, const char *expression) {
        return xml_bytes(node, expression, 'k');
}

/* libvirt takes the sum of a guest's NUMA cells if the XML gives no total. */
uint64_t domain_memory_bytes(xmlNode *domain) {
        uint64_t bytes = scaled_bytes(xml_first(domain, "memory"), ".");
        if (bytes > 0)
                return bytes;

        g_autoptr(GPtrArray) cells = xml_select(domain, "cpu/numa/cell");
        LIST_FOREACH(xmlNode, cell, cells)
                if (!g_uint64_checked_add(&bytes, bytes, scaled_bytes(cell, "@memory")))
                        return UINT64_MAX;
        return bytes;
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

                Need *need = needs_add(needs, NEED_HUGE_PAGES, size, "0");
                uint64_t bytes = g_ascii_strtoull(need->value, NULL, 10),
                         more = huge_page_bytes(domain, page);
                need->origin = ORIGIN_RUNNING;
                need->remedy = REMEDY_EDIT;
                free(need->value);
                need->value = xasprintf("%" PRIu64, bytes + MIN(more, whole_bytes - bytes));
        }
}

/* virt-xml calls most devices by their elements' names. */
static const char *device_option(const xmlNode *device) {
        const char *name = (const char *) device->name;

        return streq(name, "interface") ? "network" : streq(name, "memory") ? "memdev" : name;
}

/* It tells those of one kind apart by their position. */
static unsigned device_position(xmlNode *device) {
        unsigned position = 1;

        for (xmlNode *other = device; (other = xmlPreviousElementSibling(other));)
                position += xmlStrEqual(other->name, device->name);
        return position;
}

static void add_remedy(Need *need, xmlNode *node, const NeedRule *rule) {
        xmlNode *device = xml_first(node, "ancestor-or-self::*[parent::devices]");

        need->remedy = rule->remedy;
        if (!device)
                need->defined_arguments = xstrdup(rule->change);
        else if (rule->remedy == REMEDY_CHANGE)
                need->defined_arguments = xasprintf(
                        "%u --%s %s", device_position(device), device_option(device), rule->change);
        else if (rule->remedy == REMEDY_UNPLUG || rule->remedy == REMEDY_REMOVE) {
                need->arguments = xml_string(device, "alias/@name");
                need->defined_arguments =
                        xasprintf("--%s %u", device_option(device), device_position(device));
        } else {
                need->arguments = xml_string(device, "self::disk/target/@dev");
                need->defined_arguments = xstrdup(need->arguments);
        }
}

static void apply_rule(GPtrArray **needs, xmlNode *domain, const NeedRule *rule) {
        g_autoptr(GPtrArray) nodes = xml_select(domain, rule->path);

        LIST_FOREACH(xmlNode, node, nodes) {
                _cleanup_free_ char *name = xml_string(node, rule->name), *value = NULL;
                bool optional = rule->optional && xml_first(node, rule->optional);

                if (rule->value)
                        value = streq(rule->value, WHOLE_ELEMENT) ? xml_format(node)
                                                                  : xml_string(node, rule->value);

                Need *need = needs_add(needs, rule->kind, name, value);
                if (need->origin != ORIGIN_UNKNOWN) {
                        need->optional &= optional;
                        continue;
                }
                need->origin = ORIGIN_RUNNING;
                need->optional = optional;
                if (rule->remedy != REMEDY_NONE)
                        add_remedy(need, node, rule);
        }
}

static bool is_too_large(xmlNode *domain) {
        return xml_number(domain, "count(descendant::*) - count(metadata/descendant::*)") > ELEMENTS_MAX;
}

void domain_needs_add(GPtrArray **needs, xmlNode *domain) {
        if (is_too_large(domain)) {
                needs_add(needs, NEED_UNCHECKED, "more than " G_STRINGIFY(ELEMENTS_MAX) " elements", NULL);
                return;
        }

        for (const NeedRule *rule = rules; rule < rules + ELEMENTSOF(rules); rule++)
                apply_rule(needs, domain, rule);
        add_huge_pages(needs, domain);
}

void domain_needs_add_for_start(GPtrArray **needs, xmlNode *domain) {
        if (is_too_large(domain))
                return;

        for (const NeedRule *rule = start_rules; rule < start_rules + ELEMENTSOF(start_rules); rule++)
                apply_rule(needs, domain, rule);
}

/* XML that was dumped from a running VM shows these, and libvirt chooses them anew. */
static bool is_generated(const Need *need) {
        const char *name = strempty(need->name);

        if (need_kind(need) == NEED_TAP)
                return g_regex_match_simple("^(vnet|macvtap|macvlan)", name, 0, 0);
        return need_kind(need) == NEED_DIRECTORY &&
               g_regex_match_simple("^(/var/lib|/run|/var/run)/libvirt/qemu/", name, 0, 0);
}

static bool is_base(xmlNode *domain, const char *name) {
        g_autoptr(GPtrArray) sources = xml_select(domain, BACKING "/source");

        LIST_FOREACH(xmlNode, source, sources) {
                _cleanup_free_ char *its_name = domain_source_name(source);

                if (streq(its_name, name))
                        return true;
        }
        return false;
}

void domain_needs_complete_new(GPtrArray **needs, xmlNode *domain) {
        if (is_too_large(domain))
                return;

        if (!needs_find(*needs, NEED_EMULATOR, NULL))
                needs_add(needs, NEED_EMULATOR, NULL, NULL);
        domain_needs_add_for_start(needs, domain);

        for (guint i = (*needs)->len; i-- > 0;) {
                Need *need = (*needs)->pdata[i];
                int kind = need_kind(need);

                /* A CPU without a model is whatever the host has. */
                if (is_generated(need) ||
                    (kind == NEED_CPU && !xml_first(domain, "cpu[not(@mode) or @mode='custom']/model")))
                        g_ptr_array_remove_index(*needs, i);
                else if (kind == NEED_EMULATOR) {
                        free(need->value);
                        need->value =
                                xml_string(domain, "normalize-space(concat(@type, ' ', os/type/@arch))");
                } else if (kind == NEED_TPM && !need->name)
                        need->name = xstrdup("2.0");
                else if (kind == NEED_MEDIUM && is_base(domain, need->name))
                        facts_add(&need->value, FACT_IS_BASE, "");
        }
}

char *domain_source_name(xmlNode *source) {
        return xml_string(source, xml_first(source, "@volume") ? VOLUME_NAME : "@file | @dev");
}
