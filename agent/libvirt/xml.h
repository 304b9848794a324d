/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* XPath over libvirt's documents. Wherever a node is NULL, nothing is found. */

#include <glib.h>
#include <libxml/tree.h>

#include "base/macro.h"

DEFINE_CLEANUP(xmlDoc *, xmlFreeDoc)
#define _cleanup_xml_ _cleanup_(xmlFreeDocp)

/* The longest string that libvirt's protocol carries. */
#define XML_BYTES_MAX ((size_t) 4 << 20)

/* NULL unless the text is well-formed, has no DTD, and is within XML_BYTES_MAX and libxml2's 256 levels.
 * libvirt parses within the same bounds, so none of its VMs is beyond them. */
xmlDoc *xml_parse(const char *text);

/* Parses documents that follow one another, as tools print them, into the children of one root element. Text
 * before the first element called `name`, and between and after the documents, is passed over. Returns NULL
 * as xml_parse() does. */
xmlDoc *xml_parse_series(const char *text, const char *name);

static inline xmlNode *xml_root(const xmlDoc *document) {
        return document ? xmlDocGetRootElement(document) : NULL;
}

/* The elements that `path` selects, for LIST_FOREACH. Release the array with g_autoptr. */
GPtrArray *xml_select(xmlNode *node, const char *path);
/* Returns the first of them, or NULL. */
xmlNode *xml_first(xmlNode *node, const char *path);

/* The value of any expression as a new string; NULL if that is empty. */
char *xml_string(xmlNode *node, const char *expression);
/* Returns the value as a decimal number, or 0 if it isn't one. */
uint64_t xml_number(xmlNode *node, const char *expression);
/* Returns the value in bytes, by the node's attribute "unit", such as "MiB" or "GB". Without one it goes by
 * `default_prefix`, which is 'b' for bytes or 'k' for KiB. It saturates. */
uint64_t xml_bytes(xmlNode *node, const char *expression, char default_prefix);
/* Whether one of the nodes that `path` selects has exactly this text. */
bool xml_lists(xmlNode *node, const char *path, const char *text);

/* Removes the elements and attributes that `path` selects. */
void xml_remove(xmlNode *node, const char *path);

/* Returns the node and all within it as a new string, or NULL for no node. */
char *xml_format(xmlNode *node);
