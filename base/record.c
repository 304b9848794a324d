/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Makes, copies, compares and frees records by walking their schemas. */

#include "base/record.h"

#include <stdatomic.h>

#include "base/alloc.h"
#include "base/units.h"

/* Stands before each record in memory. */
typedef struct Header {
        _Alignas(max_align_t) const Schema *schema;
        atomic_uint references;
} Header;

static Header *header_of(const void *record) {
        return (Header *) record - 1;
}

void *record_new(const Schema *schema) {
        Header *header = xcalloc(1, sizeof(Header) + schema->size);

        header->schema = schema;
        atomic_init(&header->references, 1);
        return header + 1;
}

const Schema *record_schema(const void *record) {
        return header_of(record)->schema;
}

void *record_ref(const void *record) {
        if (record)
                atomic_fetch_add_explicit(&header_of(record)->references, 1, memory_order_relaxed);
        return (void *) record;
}

static void release_fields(const Schema *schema, void *record) {
        FIELD_FOREACH(field, schema) {
                void *value = field_address(field, record);

                if (field->type == FIELD_STRING)
                        free(*(char **) value);
                else if (field->type == FIELD_STRUCT)
                        release_fields(field->schema, value);
                else if (field->type == FIELD_RECORD)
                        record_unref(*(void **) value);
                else if (field->type == FIELD_LIST)
                        list_clear(value);
        }
}

void record_unref(void *record) {
        if (!record || atomic_fetch_sub(&header_of(record)->references, 1) > 1)
                return;

        release_fields(record_schema(record), record);
        free(header_of(record));
}

/* Turns the pointers of a bytewise copy into its own. */
static void acquire_fields(const Schema *schema, void *record) {
        FIELD_FOREACH(field, schema) {
                void *value = field_address(field, record);

                if (field->type == FIELD_STRING)
                        *(char **) value = xstrdup(*(char **) value);
                else if (field->type == FIELD_STRUCT)
                        acquire_fields(field->schema, value);
                else if (field->type == FIELD_RECORD)
                        record_ref(*(void **) value);
                else if (field->type == FIELD_LIST)
                        *(GPtrArray **) value = list_copy(*(GPtrArray **) value);
        }
}

void *record_from(const Schema *schema, const void *values) {
        void *record = record_new(schema);

        memcpy(record, values, schema->size);
        acquire_fields(schema, record);
        return record;
}

void *record_copy(const void *record) {
        return record ? record_from(record_schema(record), record) : NULL;
}

static void shift_reference(void **reference, int64_t shift_usec) {
        _cleanup_record_ void *original = *reference;

        *reference = record_shift_times(original, shift_usec);
}

static void shift_fields(const Schema *schema, void *record, int64_t shift_usec) {
        FIELD_FOREACH(field, schema) {
                void *value = field_address(field, record);

                if (field->is_time)
                        *(usec_t *) value = usec_shift(*(usec_t *) value, shift_usec);
                else if (field->type == FIELD_STRUCT)
                        shift_fields(field->schema, value, shift_usec);
                else if (field->type == FIELD_RECORD)
                        shift_reference(value, shift_usec);
                else if (field->type == FIELD_LIST)
                        for (size_t i = 0; i < list_length(*(GPtrArray **) value); i++)
                                shift_reference(&(*(GPtrArray **) value)->pdata[i], shift_usec);
        }
}

void *record_shift_times(const void *record, int64_t shift_usec) {
        if (!record || shift_usec == 0)
                return record_ref(record);

        void *copy = record_copy(record);
        shift_fields(record_schema(copy), copy, shift_usec);
        return copy;
}

/* Returns a new string, or NULL if no name differs. */
static char *rename_words(const char *names, HostRenamer renamer, const void *userdata) {
        g_autoptr(GString) renamed = g_string_new(NULL);

        for (const char *p = names; *p;) {
                size_t length = strcspn(p, " "), spaces = strspn(p + length, " ");
                g_autofree char *name = g_strndup(p, length);

                g_string_append(renamed, length > 0 ? renamer(userdata, name) : "");
                g_string_append_len(renamed, p + length, (gssize) spaces);
                p += length + spaces;
        }
        return streq(renamed->str, names) ? NULL : xstrdup(renamed->str);
}

/* Most records name no alias, so the copy is only made for the first change. */
static void *field_of_copy(const Field *field, const void *record, void **copy) {
        if (!*copy)
                *copy = record_copy(record);
        return field_address(field, *copy);
}

static void rename_in_list(
        const Field *field, const void *record, void **copy, HostRenamer renamer, const void *userdata) {
        const GPtrArray *list = *(GPtrArray **) field_address(field, record);

        LIST_FOREACH(const void, item, list) {
                _cleanup_record_ void *renamed = record_rename_hosts(item, renamer, userdata);

                if (renamed != item) {
                        GPtrArray **copied = field_of_copy(field, record, copy);

                        record_assign(&(*copied)->pdata[item_index], renamed);
                }
        }
}

void *record_rename_hosts(const void *record, HostRenamer renamer, const void *userdata) {
        void *copy = NULL;

        if (!record)
                return NULL;

        FIELD_FOREACH(field, record_schema(record)) {
                void *const *value = field_address(field, record);

                if (field->is_hosts && *value) {
                        _cleanup_free_ char *names = rename_words(*value, renamer, userdata);

                        if (names)
                                set_string(field_of_copy(field, record, &copy), names);
                } else if (field->type == FIELD_RECORD) {
                        _cleanup_record_ void *part = record_rename_hosts(*value, renamer, userdata);

                        if (part != *value)
                                record_assign(field_of_copy(field, record, &copy), part);
                } else if (field->type == FIELD_LIST)
                        rename_in_list(field, record, &copy, renamer, userdata);
        }
        return copy ? copy : record_ref(record);
}

bool list_equal(const GPtrArray *a, const GPtrArray *b) {
        if (list_length(a) != list_length(b))
                return false;
        for (size_t i = 0; i < list_length(a); i++)
                if (!record_equal(a->pdata[i], b->pdata[i]))
                        return false;
        return true;
}

static bool fields_equal(const Schema *schema, const void *a, const void *b);

bool field_equal(const Field *field, const void *record_a, const void *record_b) {
        const void *a = field_address(field, record_a), *b = field_address(field, record_b);

        switch (field->type) {
        case FIELD_BOOL:
                return *(const bool *) a == *(const bool *) b;
        case FIELD_U32:
        case FIELD_ENUM:
                return *(const uint32_t *) a == *(const uint32_t *) b;
        case FIELD_U64:
        case FIELD_DOUBLE:
                return memcmp(a, b, sizeof(uint64_t)) == 0;
        case FIELD_DOUBLES:
                return memcmp(a, b, field->count * sizeof(double)) == 0;
        case FIELD_STRING:
                return streq(*(char *const *) a, *(char *const *) b);
        case FIELD_STRUCT:
                return fields_equal(field->schema, a, b);
        case FIELD_RECORD:
                return record_equal(*(void *const *) a, *(void *const *) b);
        case FIELD_LIST:
                return list_equal(*(GPtrArray *const *) a, *(GPtrArray *const *) b);
        }
        return false;
}

static bool fields_equal(const Schema *schema, const void *a, const void *b) {
        FIELD_FOREACH(field, schema)
                if (!field_equal(field, a, b))
                        return false;
        return true;
}

bool record_equal(const void *a, const void *b) {
        if (a == b)
                return true;
        return a && b && record_schema(a) == record_schema(b) && fields_equal(record_schema(a), a, b);
}

static uint64_t mix(uint64_t hash, uint64_t value) {
        return (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) + value;
}

static uint64_t mix_bytes(uint64_t hash, const unsigned char *bytes, size_t size) {
        for (size_t i = 0; i < size; i++)
                hash = mix(hash, bytes[i]);
        return hash;
}

static uint64_t hash_fields(const Schema *schema, const void *record) {
        uint64_t hash = 1;

        FIELD_FOREACH(field, schema) {
                const void *value = field_address(field, record);

                switch (field->type) {
                case FIELD_BOOL:
                        hash = mix(hash, *(const bool *) value);
                        break;
                case FIELD_U32:
                case FIELD_ENUM:
                        hash = mix(hash, *(const uint32_t *) value);
                        break;
                case FIELD_U64:
                case FIELD_DOUBLE:
                case FIELD_DOUBLES:
                        hash = mix_bytes(hash, value, MAX(field->count, 1) * sizeof(uint64_t));
                        break;
                case FIELD_STRING:
                        hash = mix(hash, text_hash(strempty(*(char *const *) value)));
                        break;
                case FIELD_STRUCT:
                        hash = mix(hash, hash_fields(field->schema, value));
                        break;
                case FIELD_RECORD:
                        hash = mix(hash, record_hash(*(void *const *) value));
                        break;
                case FIELD_LIST:
                        LIST_FOREACH(const void, item, *(GPtrArray *const *) value)
                                hash = mix(hash, record_hash(item));
                        hash = mix(hash, list_length(*(GPtrArray *const *) value));
                        break;
                }
        }
        return hash;
}

uint64_t record_hash(const void *record) {
        return record ? hash_fields(record_schema(record), record) : 0;
}

static size_t owned_bytes(const Schema *schema, const void *record) {
        size_t bytes = 0;

        FIELD_FOREACH(field, schema) {
                const void *value = field_address(field, record);

                if (field->type == FIELD_STRING)
                        bytes += strlen(strempty(*(char *const *) value));
                else if (field->type == FIELD_STRUCT)
                        bytes += owned_bytes(field->schema, value);
                else if (field->type == FIELD_RECORD)
                        bytes += record_bytes(*(void *const *) value);
                else if (field->type == FIELD_LIST)
                        LIST_FOREACH(const void, item, *(GPtrArray *const *) value)
                                bytes += sizeof(item) + record_bytes(item);
        }
        return bytes;
}

size_t record_bytes(const void *record) {
        if (!record)
                return 0;
        return sizeof(Header) + record_schema(record)->size + owned_bytes(record_schema(record), record);
}

void record_assign(void *field, const void *record) {
        void *old = *(void **) field;

        *(void **) field = record_ref(record);
        record_unref(old);
}

void list_append(GPtrArray **list, void *record) {
        if (!*list)
                *list = g_ptr_array_new_with_free_func(record_unref);
        g_ptr_array_add(*list, record);
}

GPtrArray *list_copy(const GPtrArray *list) {
        GPtrArray *copy = NULL;

        LIST_FOREACH(const void, record, list)
                list_append(&copy, record_ref(record));
        return copy;
}

void list_clear(GPtrArray **list) {
        if (*list)
                g_ptr_array_unref(*list);
        *list = NULL;
}
