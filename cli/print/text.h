/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Text, tables and JSON. Names come from whoever made a VM, so all text is printed with its control
 * characters escaped. */

#include <json.h>

#include "base/record.h"
#include "base/units.h"

#define LABEL_WIDTH 12

/* These add the newline, and escape any other. */
void print_line(const char *format, ...) _printf_(1, 2);
/* "   Label: text", with the colons of successive lines aligned. On a terminal the text wraps. */
void print_item(const char *label, const char *format, ...) _printf_(2, 3);
/* The same, for what needs attention. */
void print_alert(const char *label, const char *format, ...) _printf_(2, 3);
/* To standard error. Returns EXIT_FAILURE. */
int print_error(const char *format, ...) _printf_(1, 2);
/* Text of many lines. It is only escaped on a terminal, so that it can be saved to a file whole. */
void print_document(const char *text);

typedef struct Listing Listing;

/* The headings end with NULL. A mark before one says what its column holds: '>' figures, '*' keywords that
 * are coloured by their meaning, '!' whatever needs attention. */
Listing *listing_new(const char *heading, ...) __attribute__((sentinel));
/* One string for each column; an empty one is shown as "-". */
void listing_add(Listing *listing, ...);
/* Also frees it. */
void listing_print(Listing *listing);

/* Keys are the fields' names in snake_case. A NULL record, and an infinite time, are null. */
json_object *record_to_json(const void *record);
json_object *list_to_json(const GPtrArray *records);
/* Also releases it. Returns EXIT_SUCCESS. */
int print_json(json_object *json);
void print_json_line(json_object *json);

const char *format_number(char buffer[static FORMAT_MAX], uint64_t number);
/* In local time. */
const char *format_timestamp(char buffer[static FORMAT_MAX], usec_t usec);
/* A duration that may be negative. */
const char *format_seconds(char buffer[static FORMAT_MAX], double seconds);

#define FORMAT_NUMBER(number) format_number((char[FORMAT_MAX]){ 0 }, (number))
#define FORMAT_TIMESTAMP(usec) format_timestamp((char[FORMAT_MAX]){ 0 }, (usec))
#define FORMAT_SECONDS(seconds) format_seconds((char[FORMAT_MAX]){ 0 }, (seconds))
