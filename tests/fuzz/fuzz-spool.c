/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is a file of the spool. It is refused by name, or gives an event that survives a second trip. */

#include <errno.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch-spool.h"

static bool same_or_cut(const char *copy, const char *original) {
        return g_str_has_prefix(original, copy) && isempty(copy) == isempty(original);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        const ScratchSpool *spool = scratch_spool();
        _cleanup_free_ SpoolEvent *event = NULL;

        close(scratch_spool_put(spool, "input", data, size));
        int r = spool_read(spool->fd, "input", &event);
        g_assert_true(spool_remove(spool->fd, "input") == 0);
        if (r < 0) {
                g_assert_true(r == -EBADMSG || r == -EPROTONOSUPPORT);
                return 0;
        }

        g_assert_true(spool_write(spool->fd, event) == 0);
        _cleanup_free_ SpoolEvent *copy = scratch_spool_take(spool);
        g_assert_true(copy->kind == event->kind && copy->host_stopping == event->host_stopping);
        g_assert_true(copy->realtime_usec == event->realtime_usec);
        g_assert_true(copy->boottime_usec == event->boottime_usec);
        g_assert_true(same_or_cut(copy->boot_id, event->boot_id) && same_or_cut(copy->vm_id, event->vm_id));
        g_assert_true(same_or_cut(copy->name, event->name) && same_or_cut(copy->reason, event->reason));
        g_assert_true(streq(copy->xml, strlen(event->xml) <= SPOOL_XML_BYTES_MAX ? event->xml : ""));
        return 0;
}
