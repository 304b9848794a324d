/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Counts the compressed clusters in a sample of a qcow2 image's tables. The format is described in
 * docs/interop/qcow2.txt of QEMU's source. */

#include "agent/storage/qcow2.h"

#include <endian.h>
#include <glib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

#define MAGIC 0x514649fbU
#define CLUSTER_BITS_MIN 9
#define CLUSTER_BITS_MAX 21
#define L1_BYTES_MAX MIB /* enough for 64 TiB */
#define TABLE_OFFSET_MASK UINT64_C(0x00fffffffffffe00)
#define COMPRESSED (UINT64_C(1) << 62)
#define SECTOR_BYTES 512
/* With the usual clusters, these cover 8 GiB of data exactly. Each read is a call to libvirt. */
#define TABLES_SAMPLED 16

typedef struct __attribute__((packed)) Qcow2Header {
        uint32_t magic, version;
        uint64_t backing_offset;
        uint32_t backing_size, cluster_bits;
        uint64_t size;
        uint32_t crypt_method, l1_entries;
        uint64_t l1_offset, refcount_offset;
        uint32_t refcount_clusters, snapshots;
} Qcow2Header;

static void append(const void *data, size_t size, void *bytes) {
        g_byte_array_append(bytes, data, (guint) size);
}

/* What can't be read is left out. */
static GByteArray *read_range(HostFile *file, uint64_t offset, uint64_t length) {
        GByteArray *bytes = g_byte_array_new();

        if (length > 0 && offset < file->bytes)
                (void) host_file_download(file, offset, length, false, append, bytes, NULL);
        return bytes;
}

static uint64_t entry_at(const GByteArray *table, size_t index) {
        uint64_t entry;

        memcpy(&entry, table->data + index * sizeof entry, sizeof entry);
        return be64toh(entry);
}

static uint64_t table_expansion(HostFile *file, uint64_t offset, unsigned cluster_bits) {
        uint64_t cluster_bytes = UINT64_C(1) << cluster_bits, expansion = 0;
        g_autoptr(GByteArray) table = read_range(file, offset, cluster_bytes);
        /* Below the flag, a compressed cluster's entry has the number of its sectors, less one. */
        unsigned count_bits = cluster_bits - 8;

        for (size_t i = 0; i < table->len / sizeof(uint64_t); i++) {
                uint64_t entry = entry_at(table, i);
                uint64_t sectors = (entry >> (62 - count_bits)) & ((UINT64_C(1) << count_bits) - 1);

                if (entry & COMPRESSED)
                        expansion += cluster_bytes - MIN(sectors * SECTOR_BYTES, cluster_bytes);
        }
        return expansion;
}

/* It is all zero if the file is no qcow2, or can't be read. */
static Qcow2Header read_header(HostFile *file) {
        g_autoptr(GByteArray) start = read_range(file, 0, sizeof(Qcow2Header));
        Qcow2Header header = { 0 };

        if (start->len == sizeof header)
                memcpy(&header, start->data, sizeof header);
        return be32toh(header.magic) == MAGIC ? header : (Qcow2Header){ 0 };
}

bool qcow2_has_snapshots(HostFile *file) {
        return read_header(file).snapshots != 0;
}

uint64_t qcow2_data_bytes(HostFile *file) {
        g_autoptr(GArray) tables = g_array_new(false, false, sizeof(uint64_t));
        Qcow2Header header = read_header(file);

        unsigned cluster_bits = be32toh(header.cluster_bits);
        if (cluster_bits < CLUSTER_BITS_MIN || cluster_bits > CLUSTER_BITS_MAX)
                return file->allocated_bytes;

        g_autoptr(GByteArray) l1 =
                read_range(file,
                           be64toh(header.l1_offset),
                           MIN(be32toh(header.l1_entries) * sizeof(uint64_t), L1_BYTES_MAX));
        for (size_t i = 0; i < l1->len / sizeof(uint64_t); i++) {
                uint64_t offset = entry_at(l1, i) & TABLE_OFFSET_MASK;

                if (offset != 0)
                        g_array_append_val(tables, offset);
        }

        uint64_t sampled = MIN(tables->len, TABLES_SAMPLED), expansion = 0;
        for (uint64_t i = 0; i < sampled; i++)
                expansion += table_expansion(
                        file, g_array_index(tables, uint64_t, i * tables->len / sampled), cluster_bits);

        uint64_t stored =
                file->allocated_bytes - MIN(file->allocated_bytes, (uint64_t) tables->len << cluster_bits);
        return stored + (sampled > 0 ? expansion / sampled * tables->len : 0);
}
