/* SPDX-License-Identifier: LGPL-2.1-or-later */
#pragma once

/* The XML in tests/data/libvirt, and variations of it. */

#include "agent/libvirt/domain-xml.h"
#include "base/alloc.h"
#include "tests/unit/test.h"

static inline char *sample(const char *name) {
        const char *sources = getenv("srcdir");
        g_autofree char *path = g_build_filename(sources ? sources : ".", "tests/data/libvirt", name, NULL);
        g_autofree char *text = NULL;

        if (!g_file_get_contents(path, &text, NULL, NULL))
                fail_msg("Can't read %s; set srcdir.", path);
        return xstrdup(text);
}

/* With the first `old` replaced, unless that is NULL. */
static inline char *sample_with(const char *name, const char *old, const char *replacement) {
        _cleanup_free_ char *original = sample(name);
        g_autoptr(GString) text = g_string_new(original);

        if (old)
                assert_int_equal(g_string_replace(text, old, replacement, 1), 1);
        return xstrdup(text->str);
}

static inline VmInfo *sample_vm(const char *name, const char *old, const char *replacement) {
        _cleanup_free_ char *xml = sample_with(name, old, replacement);
        VmInfo *info = NULL;

        assert_int_equal(domain_xml_parse(xml, &info, NULL), 0);
        return info;
}
