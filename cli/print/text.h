/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* Prints text. Whoever makes a VM chooses its name, so all text is printed with its control characters
 * escaped. */

#include "base/macro.h"

/* The column at which the labels of items end. */
#define LABEL_WIDTH 12

/* Prints one line. It adds the newline, and escapes any in the text. */
void print_line(const char *format, ...) _printf_(1, 2);
/* Like print_line(), but on a terminal the text wraps. */
void print_paragraph(const char *format, ...) _printf_(1, 2);
/* Prints "   Label: text", with the colons of successive lines aligned. On a terminal the text wraps. */
void print_item(const char *label, const char *format, ...) _printf_(2, 3);
/* Like print_item(), with the label in red, for what needs attention. */
void print_alert(const char *label, const char *format, ...) _printf_(2, 3);
/* Prints one line to standard error, and returns EXIT_FAILURE. */
int print_error(const char *format, ...) _printf_(1, 2);
/* Prints one line to standard error, and returns EXIT_USAGE. */
int print_usage_error(const char *format, ...) _printf_(1, 2);
/* Prints text of many lines. It is escaped only on a terminal, so that it can be saved to a file
 * unchanged. */
void print_document(const char *text);

/* Returns a copy, which the caller frees, in which invalid UTF-8 and all control characters but those in
 * `kept` are written as \xNN. */
char *escape_controls(const char *text, const char *kept);
