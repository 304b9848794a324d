/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* The input is what the hook gets when a VM stops: its name, libvirt's reason, its log and its XML, parted
 * by form feeds. Whatever they hold, the agent must get one event that it can read, with no devices in it.
 */

#include "hooks/hook.h"
#include "hooks/local-disks.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch-spool.h"

#define LOG_FILE "web.log"
#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_DIGITS "ABCDEF-"

enum {
        NAME,
        REASON,
        LOG,
        XML,
        N_PARTS
};

static bool is_word(const char *text) {
        return !text[strspn(text, WORD_CHARACTERS)];
}

static bool is_cut_before_devices(const char *kept, const char *xml) {
        if (!g_str_has_suffix(kept, "</domain>"))
                return false;

        size_t length = strlen(kept) - strlen("</domain>");
        return strncmp(kept, xml, length) == 0 && g_strrstr(xml, "<devices>") == xml + length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        g_autofree char *text = g_strndup(size > 0 ? (const char *) data : "", size);
        g_auto(GStrv) parts = g_strsplit(text, "\f", N_PARTS);
        if (g_strv_length(parts) < N_PARTS)
                return 0;

        g_assert_true(!has_only_local_disks(parts[XML]) || strstr(parts[XML], "<source file='"));

        const ScratchSpool *spool = scratch_spool();
        const HookPaths paths = { .spool = spool->path, .qemu_logs = spool->path, .shutdown_flag = "" };
        const SpoolEvent stop = { .kind = SPOOL_STOPPED, .name = parts[NAME], .reason = parts[REASON] };

        close(scratch_spool_put(spool, LOG_FILE, parts[LOG], strlen(parts[LOG])));
        int input_fd = scratch_spool_put(spool, "input", parts[XML], strlen(parts[XML]));
        hook_spool(&paths, stop, input_fd);
        close(input_fd);
        g_assert_true(spool_remove(spool->fd, "input") == 0 && spool_remove(spool->fd, LOG_FILE) == 0);

        _cleanup_free_ SpoolEvent *event = scratch_spool_take(spool);
        g_assert_true(event->kind == SPOOL_STOPPED && !event->host_stopping);
        g_assert_true(g_str_has_prefix(parts[NAME], event->name));
        g_assert_true(is_word(event->vm_id) && is_word(event->reason));
        g_assert_true(isempty(event->xml) || is_cut_before_devices(event->xml, parts[XML]));
        return 0;
}
