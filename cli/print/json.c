/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Turns records into json-c's objects by walking their schemas. */

#include "cli/print/json.h"

#include <math.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/units.h"

/* "VMId" is "vm_id", and "AgeUSec" is "age_usec". */
static char *snake_case(const char *name) {
        static const char *const words[] = { "USec", "VCPUs", "CPUs", "UUID", "URI", "VM", "KWh" };
        GString *key = g_string_new(NULL);

        while (*name) {
                size_t length = 1 + strcspn(name + 1, G_CSET_A_2_Z);

                for (size_t i = 0; i < ELEMENTSOF(words); i++)
                        if (g_str_has_prefix(name, words[i]))
                                length = strlen(words[i]);
                g_string_append_printf(key, "%s%.*s", key->len > 0 ? "_" : "", (int) length, name);
                name += length;
        }
        return g_string_free(g_string_ascii_down(key), false);
}

static json_object *double_to_json(double value) {
        char text[G_ASCII_DTOSTR_BUF_SIZE];

        if (!isfinite(value))
                return NULL;
        return json_object_new_double_s(value, g_ascii_formatd(text, sizeof(text), "%.12g", value));
}

static json_object *doubles_to_json(const double *values, size_t count) {
        json_object *array = json_object_new_array();

        for (size_t i = 0; i < count; i++)
                json_object_array_add(array, double_to_json(values[i]));
        return array;
}

/* Returns a new string with the key for a field's name. */
typedef char *(*KeyNamer)(const char *name);

static json_object *fields_to_json(const Schema *schema, const void *record, KeyNamer key_of);

static json_object *whole_record_to_json(const void *record, KeyNamer key_of) {
        return record ? fields_to_json(record_schema(record), record, key_of) : NULL;
}

static json_object *records_to_json(const GPtrArray *records, KeyNamer key_of) {
        json_object *array = json_object_new_array();

        LIST_FOREACH(const void, record, records)
                json_object_array_add(array, whole_record_to_json(record, key_of));
        return array;
}

static json_object *value_to_json(const Field *field, const void *value, KeyNamer key_of) {
        switch (field->type) {
        case FIELD_BOOL:
                return json_object_new_boolean(*(const bool *) value);
        case FIELD_U32:
                return json_object_new_uint64(*(const uint32_t *) value);
        case FIELD_U64:
                return *(const uint64_t *) value == USEC_INFINITY
                               ? NULL
                               : json_object_new_uint64(*(const uint64_t *) value);
        case FIELD_DOUBLE:
                return double_to_json(*(const double *) value);
        case FIELD_DOUBLES:
                return doubles_to_json(value, field->count);
        case FIELD_STRING:
                return json_object_new_string(strempty(*(char *const *) value));
        case FIELD_ENUM:
                return json_object_new_string(name_of(field->names, *(const int *) value));
        case FIELD_STRUCT:
                return fields_to_json(field->schema, value, key_of);
        case FIELD_RECORD:
                return whole_record_to_json(*(void *const *) value, key_of);
        case FIELD_LIST:
                return records_to_json(*(GPtrArray *const *) value, key_of);
        }
        return NULL;
}

static json_object *fields_to_json(const Schema *schema, const void *record, KeyNamer key_of) {
        json_object *object = json_object_new_object();

        FIELD_FOREACH(field, schema) {
                _cleanup_free_ char *key = key_of(field->name);

                json_object_object_add(
                        object, key, value_to_json(field, field_address(field, record), key_of));
        }
        return object;
}

json_object *record_to_json(const void *record) {
        return whole_record_to_json(record, snake_case);
}

json_object *record_to_json_verbatim(const void *record) {
        return whole_record_to_json(record, xstrdup);
}

json_object *list_to_json(const GPtrArray *records) {
        return records_to_json(records, snake_case);
}

void json_add_count(json_object *object, const char *key, uint64_t count) {
        json_object_object_add(object, key, json_object_new_uint64(count));
}

void json_add_number(json_object *object, const char *key, double number, int decimals) {
        _cleanup_free_ char *text = xasprintf("%.*f", decimals, number);

        json_object_object_add(object, key, isnan(number) ? NULL : json_object_new_double_s(number, text));
}

int print_json(json_object *json) {
        int flags = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;

        puts(json_object_to_json_string_ext(json, flags));
        json_object_put(json);
        return EXIT_SUCCESS;
}

void print_json_line(json_object *json) {
        puts(json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE));
        json_object_put(json);
}

int print_success(bool json) {
        return json ? print_json(json_object_new_object()) : EXIT_SUCCESS;
}
