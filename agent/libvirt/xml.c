/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* A thin layer over libxml2's parser and XPath. */

#include "agent/libvirt/xml.h"

#include <libxml/parser.h>
#include <libxml/xpath.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/record.h"
#include "base/units.h"

DEFINE_CLEANUP(xmlXPathObject *, xmlXPathFreeObject)
DEFINE_CLEANUP(xmlXPathContext *, xmlXPathFreeContext)
DEFINE_CLEANUP(xmlBuffer *, xmlBufferFree)

static void *allocate(size_t size) {
        return must_have(malloc(MAX(size, 1)));
}

static void *reallocate(void *memory, size_t size) {
        return must_have(realloc(memory, MAX(size, 1)));
}

/* A search that ran out of memory would find nothing, and a VM would seem to lack the disk that ties it. */
static void set_up(void) {
        (void) xmlMemSetup(free, allocate, reallocate, xstrdup);
        xmlInitParser();
}

xmlDoc *xml_parse(const char *text) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;

        (void) pthread_once(&once, set_up);
        if (isempty(text) || strnlen(text, XML_BYTES_MAX + 1) > XML_BYTES_MAX)
                return NULL;

        _cleanup_xml_ xmlDoc *document =
                xmlReadDoc((const xmlChar *) text,
                           NULL,
                           "UTF-8",
                           XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
        return document && !document->intSubset ? TAKE_PTR(document) : NULL;
}

xmlDoc *xml_parse_series(const char *text, const char *name) {
        /* A comment counts as the start, since it may hold that element. A DTD does, so that it is refused.
         */
        _cleanup_free_ char *pattern = xasprintf("<(!|%s\\b)", name);
        g_autoptr(GRegex) start = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
        g_autoptr(GRegex) declaration = g_regex_new("<\\?xml\\s[^<>]*+>", G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        int offset;

        if (!g_regex_match(start, strempty(text), 0, &match) ||
            !g_match_info_fetch_pos(match, 0, &offset, NULL))
                return NULL;

        /* XML allows a declaration only at the very beginning. */
        g_autofree char *documents = g_regex_replace_literal(declaration, text + offset, -1, 0, "", 0, NULL);
        _cleanup_free_ char *series = xasprintf("<series>%s</series>", strempty(documents));

        return xml_parse(series);
}

static xmlXPathObject *evaluate(xmlNode *node, const char *expression) {
        if (!node)
                return NULL;

        _cleanup_(xmlXPathFreeContextp) xmlXPathContext *context = xmlXPathNewContext(node->doc);
        return xmlXPathNodeEval(node, (const xmlChar *) expression, context);
}

GPtrArray *xml_select(xmlNode *node, const char *path) {
        _cleanup_(xmlXPathFreeObjectp) xmlXPathObject *result = evaluate(node, path);
        GPtrArray *nodes = g_ptr_array_new();

        if (result && result->type == XPATH_NODESET && result->nodesetval)
                for (int i = 0; i < result->nodesetval->nodeNr; i++)
                        g_ptr_array_add(nodes, result->nodesetval->nodeTab[i]);
        return nodes;
}

xmlNode *xml_first(xmlNode *node, const char *path) {
        g_autoptr(GPtrArray) nodes = xml_select(node, path);

        return nodes->len > 0 ? nodes->pdata[0] : NULL;
}

char *xml_string(xmlNode *node, const char *expression) {
        _cleanup_(xmlXPathFreeObjectp) xmlXPathObject *result = evaluate(node, expression);
        if (!result)
                return NULL;

        xmlChar *text = xmlXPathCastToString(result);
        char *copy = isempty((char *) text) ? NULL : xstrdup((char *) text);
        xmlFree(text);
        return copy;
}

uint64_t xml_number(xmlNode *node, const char *expression) {
        _cleanup_free_ char *text = xml_string(node, expression);
        guint64 number;

        return text && g_ascii_string_to_unsigned(g_strstrip(text), 10, 0, UINT64_MAX, &number, NULL)
                       ? number
                       : 0;
}

uint64_t xml_bytes(xmlNode *node, const char *expression, char default_prefix) {
        static const char prefixes[] = "bkmgtpe";
        _cleanup_free_ char *unit = xml_string(node, "@unit");
        uint64_t bytes = xml_number(node, expression);
        const char *prefix = strchr(prefixes, unit ? g_ascii_tolower(unit[0]) : default_prefix);
        uint64_t base = unit && g_ascii_tolower(unit[1]) == 'b' ? 1000 : KIB;

        for (; prefix && prefix > prefixes; prefix--)
                bytes = bytes > UINT64_MAX / base ? UINT64_MAX : bytes * base;
        return bytes;
}

bool xml_lists(xmlNode *node, const char *path, const char *text) {
        g_autoptr(GPtrArray) nodes = xml_select(node, path);

        LIST_FOREACH(xmlNode, item, nodes) {
                _cleanup_free_ char *content = xml_string(item, ".");

                if (streq(content, text))
                        return true;
        }
        return false;
}

void xml_remove(xmlNode *node, const char *path) {
        g_autoptr(GPtrArray) nodes = xml_select(node, path);

        /* One may lie within another. */
        LIST_FOREACH(xmlNode, item, nodes)
                xmlUnlinkNode(item);
        LIST_FOREACH(xmlNode, item, nodes)
                xmlFreeNode(item);
}

char *xml_format(xmlNode *node) {
        if (!node)
                return NULL;

        _cleanup_(xmlBufferFreep) xmlBuffer *buffer = xmlBufferCreate();
        if (xmlNodeDump(buffer, node->doc, node, 0, 0) < 0)
                abort();
        return xstrdup((const char *) xmlBufferContent(buffer));
}
