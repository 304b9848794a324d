/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* A record is a struct with a table of its fields. The peer link, the store and the bus all walk that table,
 * so a field is one row in one place. Readers skip fields that they don't know and leave absent ones zero,
 * which is how releases stay compatible: add fields, and never rename one.
 *
 * Records are counted references. One that has been handed on is shared, between threads or between a
 * thousand simulated agents, and must not change: change a record_copy() of it. */

#include <glib.h>

#include "base/text.h"

typedef enum FieldType {
        FIELD_BOOL,
        FIELD_U32,
        FIELD_U64,
        FIELD_DOUBLE,
        FIELD_DOUBLES, /* double[count] */
        FIELD_STRING,  /* char *, owned; NULL is the empty string */
        FIELD_ENUM,    /* written by name; see Names for one that the reader doesn't know */
        FIELD_STRUCT,  /* a struct in place, with a schema */
        FIELD_RECORD,  /* a reference to a record, or NULL */
        FIELD_LIST,    /* GPtrArray * of references to records; NULL is the empty list */
} FieldType;

typedef struct Schema Schema;

typedef struct Field {
        const char *name; /* in CamelCase */
        FieldType type;
        size_t offset;
        size_t count;
        const Names *names;
        const Schema *schema;
        bool is_time;  /* see TIME_FIELD */
        bool is_hosts; /* see HOSTS_FIELD */
} Field;

struct Schema {
        size_t size;
        const Field *fields;
        size_t n_fields;
};

/* The rows of a DEFINE_SCHEMA(). Each fails to compile if the member has another type. */
#define MEMBER_(type, member) (((type *) 0)->member)
#define OFFSET_(type, member, member_type) \
        _Generic(MEMBER_(type, member), member_type : offsetof(type, member))
#define BOOL_FIELD(name, type, member) \
        { name, FIELD_BOOL, OFFSET_(type, member, bool) }
#define U32_FIELD(name, type, member) \
        { name, FIELD_U32, OFFSET_(type, member, uint32_t) }
#define U64_FIELD(name, type, member) \
        { name, FIELD_U64, OFFSET_(type, member, uint64_t) }
/* A point in time on the agent's clock, which record_shift_times() can move to the wall clock and back. */
#define TIME_FIELD(name, type, member) \
        { name, FIELD_U64, OFFSET_(type, member, uint64_t), .is_time = true }
#define DOUBLE_FIELD(name, type, member) \
        { name, FIELD_DOUBLE, OFFSET_(type, member, double) }
#define DOUBLES_FIELD(name, type, member) \
        { name, FIELD_DOUBLES, OFFSET_(type, member, double *), .count = ELEMENTSOF(MEMBER_(type, member)) }
#define STRING_FIELD(name, type, member) \
        { name, FIELD_STRING, OFFSET_(type, member, char *) }
/* The name of a host, or several with spaces between, which record_rename_hosts() can replace. Use it for
 * every such field of a message, since two hosts may list a third by different names. */
#define HOSTS_FIELD(name, type, member) \
        { name, FIELD_STRING, OFFSET_(type, member, char *), .is_hosts = true }
#define ENUM_FIELD(name, type, member, enum_names) \
        { name, FIELD_ENUM, OFFSET_(type, member, unsigned), .names = &(enum_names) }
#define STRUCT_FIELD(name, type, member, its_schema) \
        { name, FIELD_STRUCT, offsetof(type, member), .schema = &(its_schema) }
#define RECORD_FIELD(name, type, member, its_schema) \
        { name, FIELD_RECORD, offsetof(type, member), .schema = &(its_schema) }
#define LIST_FIELD(name, type, member, its_schema) \
        { name, FIELD_LIST, OFFSET_(type, member, GPtrArray *), .schema = &(its_schema) }

#define DEFINE_SCHEMA(variable, type, ...)                        \
        static const Field variable##_fields[] = { __VA_ARGS__ }; \
        const Schema variable = { sizeof(type), variable##_fields, ELEMENTSOF(variable##_fields) }

#define FIELD_FOREACH(field, schema)                                                                 \
        for (const Field *field = (schema)->fields; (field) < (schema)->fields + (schema)->n_fields; \
             (field)++)

static inline void *field_address(const Field *field, const void *record) {
        return (char *) record + field->offset;
}

/* Returns a new record, all zero, with one reference. */
void *record_new(const Schema *schema) __attribute__((returns_nonnull));
/* Returns the schema that the record was made with. */
const Schema *record_schema(const void *record);

/* These three accept NULL. record_ref() returns its argument, record_unref() frees the record with its
 * last reference, and record_copy() returns a new one that shares the records that the original refers
 * to. */
void *record_ref(const void *record);
void record_unref(void *record);
void *record_copy(const void *record);
/* Returns a new record like the plain struct `values`, whose pointers are only borrowed. */
void *record_from(const Schema *schema, const void *values) __attribute__((returns_nonnull));

/* Returns a new reference to a record like this one, in which every TIME_FIELD, at any depth, is later by
 * `shift_usec`. The times 0 ("never") and USEC_INFINITY stay as they are. Accepts NULL. */
void *record_shift_times(const void *record, int64_t shift_usec);

/* Returns the name to use in place of `name`, which may be `name` itself. The result is only borrowed. */
typedef const char *(*HostRenamer)(const void *userdata, const char *name);
/* Returns a new reference to a record like this one, in which each name in a HOSTS_FIELD, also of the
 * records that it refers to, is the one that `renamer` gives. If none differs, that is the record itself.
 * Accepts NULL. */
void *record_rename_hosts(const void *record, HostRenamer renamer, const void *userdata);

/* Return whether all fields, or one, hold equal values. */
bool record_equal(const void *a, const void *b);
bool field_equal(const Field *field, const void *record_a, const void *record_b);
/* Returns a number that equal records share, and others hardly ever. That of NULL is 0. */
uint64_t record_hash(const void *record);

/* Returns about how much memory it takes, with all that it refers to. Accepts NULL. */
size_t record_bytes(const void *record);

static inline void record_unrefp(void *pointer) {
        record_unref(*(void **) pointer);
}
#define _cleanup_record_ _cleanup_(record_unrefp)

/* Makes the pointer at `field` refer to `record`, and releases what it referred to. */
void record_assign(void *field, const void *record);

/* Lists of records. list_append() makes the list if need be, and takes over the caller's reference. */
void list_append(GPtrArray **list, void *record);
/* Returns a new list with references to the same records. */
GPtrArray *list_copy(const GPtrArray *list);
bool list_equal(const GPtrArray *a, const GPtrArray *b);
/* Releases the list and its records, and sets `*list` to NULL. */
void list_clear(GPtrArray **list);
#define _cleanup_list_ _cleanup_(list_clear)

static inline size_t list_length(const GPtrArray *list) {
        return list ? list->len : 0;
}

/* LIST_FOREACH(const Need, need, needs), over any GPtrArray. The inner loop only declares the item, and
 * leaves `going` unset if the body breaks out. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type can't stand in parentheses */
#define LIST_FOREACH(type, item, list)                                                                    \
        for (size_t item##_index = 0, item##_going = 1; item##_going && item##_index < list_length(list); \
             item##_index++)                                                                              \
                for (type *item = (item##_going = 0, (list)->pdata[item##_index]); !item##_going;         \
                     item##_going = 1)

/* ARRAY_FOREACH(const Vertex, vertex, vertices), over a GArray. */
#define ARRAY_FOREACH(type, item, array)                                    \
        for (type *item = (type *) (void *) (array)->data;                  \
             item && item < (type *) (void *) (array)->data + (array)->len; \
             item++)
/* NOLINTEND(bugprone-macro-parentheses) */
