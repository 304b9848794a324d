/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Reads, changes and packs the XML of snapshots and checkpoints.
 *
 * A packed list is a GVariant, compressed by zlib and written in base 64. */

#include "agent/libvirt/snapshot-xml.h"

#include <errno.h>
#include <zlib.h>

#include "agent/libvirt/xml.h"
#include "base/alloc.h"
#include "base/record.h"

/* Its XML, whether it is current, and whether it has passwords. */
#define PACKED_ENTRY "(sbb)"
#define PACKED_LIST G_VARIANT_TYPE("a" PACKED_ENTRY)

/* A snapshot of a running VM holds the running VM's XML, and also its definition. */
#define CONSOLES "(domain | inactiveDomain)/devices/graphics"

Snapshot *snapshot_new(const char *xml) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        xmlNode *root =
                xml_first(xml_root(document), "(self::domainsnapshot | self::domaincheckpoint)[name != '']");
        if (!root)
                return NULL;

        Snapshot *snapshot = new0(Snapshot, 1);
        *snapshot = (Snapshot){ .xml = xstrdup(xml),
                                .checkpoint = xml_first(root, "self::domaincheckpoint") != NULL,
                                .name = xml_string(root, "name"),
                                .parent = xml_string(root, "parent/name"),
                                .description = xml_string(root, "description"),
                                .created_sec = xml_number(root, "creationTime") };
        return snapshot;
}

void snapshot_free(Snapshot *snapshot) {
        if (!snapshot)
                return;
        free(snapshot->xml);
        free(snapshot->name);
        free(snapshot->parent);
        free(snapshot->description);
        free(snapshot);
}

const char *snapshot_noun(const Snapshot *snapshot) {
        return snapshot->checkpoint ? "checkpoint" : "snapshot";
}

/* Returns a text that is the same for two descriptions of one snapshot if they hold the same secrets. */
static char *secrets_of(const char *xml) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        g_autoptr(GPtrArray) consoles = xml_select(xml_root(document), CONSOLES);
        GString *text = g_string_new(xml_first(xml_root(document), "//cookies/cookie") ? "cookies" : "");

        LIST_FOREACH(xmlNode, console, consoles) {
                _cleanup_free_ char *password = xml_string(console, "concat(count(@passwd), @passwd)");

                g_string_append_printf(text, "\n%s", password);
        }
        return g_string_free(text, false);
}

static bool secrets_equal(const char *a, const char *b) {
        g_autofree char *of_a = secrets_of(a), *of_b = secrets_of(b);

        return streq(of_a, of_b);
}

void snapshot_classify_secrets(Snapshot *snapshot, const char *secure_xml, const char *secure_definition) {
        if (streq(snapshot->xml, secure_xml))
                return;

        _cleanup_free_ char *restored = snapshot_xml_with_passwords(snapshot->xml, secure_definition);
        snapshot->has_passwords = secrets_equal(restored, secure_xml);
        snapshot->has_secrets = !snapshot->has_passwords;
}

char *snapshot_xml_with_passwords(const char *xml, const char *secure_definition) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml), *secure = xml_parse(secure_definition);
        g_autoptr(GPtrArray) consoles = xml_select(xml_root(document), CONSOLES);
        g_autoptr(GPtrArray) secure_consoles = xml_select(xml_root(secure), "devices/graphics[@passwd]");

        LIST_FOREACH(xmlNode, secure_console, secure_consoles) {
                _cleanup_free_ char *type = xml_string(secure_console, "@type"),
                                    *password = xml_string(secure_console, "@passwd");

                LIST_FOREACH(xmlNode, console, consoles)
                        if (xml_lists(console, "@type", type))
                                xmlSetProp(console,
                                           (const xmlChar *) "passwd",
                                           (const xmlChar *) strempty(password));
        }
        return xml_format(xml_root(document));
}

char *snapshot_xml_with_parent(const char *xml, const char *parent) {
        _cleanup_xml_ xmlDoc *document = xml_parse(xml);
        xmlNode *root = xml_root(document), *old = xml_first(root, "parent");

        xmlUnlinkNode(old);
        xmlFreeNode(old);
        if (root && parent)
                xmlNewTextChild(xmlNewChild(root, NULL, (const xmlChar *) "parent", NULL),
                                NULL,
                                (const xmlChar *) "name",
                                (const xmlChar *) parent);
        return xml_format(root);
}

/* --- Lists --- */

GPtrArray *snapshots_new(void) {
        return g_ptr_array_new_with_free_func((GDestroyNotify) snapshot_free);
}

Snapshot *snapshots_find(const GPtrArray *snapshots, bool checkpoint, const char *name) {
        LIST_FOREACH(Snapshot, snapshot, snapshots)
                if (name && snapshot->checkpoint == checkpoint && streq(snapshot->name, name))
                        return snapshot;
        return NULL;
}

bool snapshots_include(const GPtrArray *snapshots, const Snapshot *snapshot) {
        const Snapshot *namesake = snapshots_find(snapshots, snapshot->checkpoint, snapshot->name);

        return namesake && namesake->created_sec == snapshot->created_sec;
}

static int compare_ages(const void *pointer_a, const void *pointer_b) {
        const Snapshot *a = *(Snapshot *const *) pointer_a, *b = *(Snapshot *const *) pointer_b;

        if (a->checkpoint != b->checkpoint)
                return a->checkpoint - b->checkpoint;
        if (a->created_sec != b->created_sec)
                return a->created_sec < b->created_sec ? -1 : 1;
        return strcmp(a->name, b->name);
}

/* A parent is seldom younger than its child, but times are in seconds, and clocks get set. */
void snapshots_sort(GPtrArray *snapshots) {
        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
        g_autoptr(GPtrArray) sorted = g_ptr_array_new();

        g_ptr_array_sort(snapshots, compare_ages);
        LIST_FOREACH(Snapshot, snapshot, snapshots) {
                int place = (int) sorted->len;

                for (Snapshot *next = snapshot; next && g_hash_table_add(seen, next);
                     next = snapshots_find(snapshots, next->checkpoint, next->parent))
                        g_ptr_array_insert(sorted, place, next);
        }
        for (guint i = 0; i < sorted->len; i++)
                snapshots->pdata[i] = sorted->pdata[i];
}

/* libvirt may write the rest of the XML differently once it has been restarted. */
static bool snapshot_equal(const Snapshot *a, const Snapshot *b) {
        return a->checkpoint == b->checkpoint && streq(a->name, b->name) &&
               streq(strempty(a->parent), strempty(b->parent)) &&
               streq(strempty(a->description), strempty(b->description)) &&
               a->created_sec == b->created_sec && a->current == b->current &&
               a->has_passwords == b->has_passwords && a->has_secrets == b->has_secrets;
}

bool snapshots_equal(const GPtrArray *a, const GPtrArray *b) {
        if (a->len != b->len)
                return false;
        for (guint i = 0; i < a->len; i++)
                if (!snapshot_equal(a->pdata[i], b->pdata[i]))
                        return false;
        return true;
}

char *snapshots_pack(const GPtrArray *snapshots) {
        GVariantBuilder builder;

        g_variant_builder_init(&builder, PACKED_LIST);
        LIST_FOREACH(const Snapshot, snapshot, snapshots)
                g_variant_builder_add(
                        &builder, PACKED_ENTRY, snapshot->xml, snapshot->current, snapshot->has_passwords);

        g_autoptr(GVariant) list = g_variant_ref_sink(g_variant_builder_end(&builder));
        uLongf size = SNAPSHOTS_PACKED_BYTES_MAX / 4 * 3;
        g_autofree Bytef *compressed = g_malloc(size);
        if (g_variant_get_size(list) > SNAPSHOTS_XML_BYTES_MAX ||
            compress(compressed, &size, g_variant_get_data(list), g_variant_get_size(list)) != Z_OK)
                return NULL;

        g_autofree char *text = g_base64_encode(compressed, size);
        return xstrdup(text);
}

static int unpack(const char *packed, GPtrArray *snapshots) {
        gsize compressed_size;
        g_autofree guchar *compressed = g_base64_decode(packed, &compressed_size);
        uLongf size = SNAPSHOTS_XML_BYTES_MAX;
        g_autofree Bytef *data = g_malloc(size);

        if (uncompress(data, &size, compressed, compressed_size) != Z_OK)
                return -EBADMSG;

        g_autoptr(GVariant) list =
                g_variant_ref_sink(g_variant_new_from_data(PACKED_LIST, data, size, false, NULL, NULL));
        if (!g_variant_is_normal_form(list))
                return -EBADMSG;

        for (gsize i = 0; i < g_variant_n_children(list); i++) {
                g_autofree char *xml = NULL;
                gboolean current, has_passwords;

                g_variant_get_child(list, i, PACKED_ENTRY, &xml, &current, &has_passwords);
                Snapshot *snapshot = snapshot_new(xml);
                if (!snapshot)
                        return -EBADMSG;
                snapshot->current = current;
                snapshot->has_passwords = has_passwords;
                g_ptr_array_add(snapshots, snapshot);
        }
        return 0;
}

int snapshots_unpack(const char *packed, GPtrArray **ret_snapshots, Error *error) {
        g_autoptr(GPtrArray) snapshots = snapshots_new();

        if (!isempty(packed) && unpack(packed, snapshots) < 0)
                return error_set(error, -EBADMSG, "The move's record of the VM's snapshots can't be read.");
        *ret_snapshots = TAKE_PTR(snapshots);
        return 0;
}
