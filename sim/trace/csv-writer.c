/* SPDX-License-Identifier: LGPL-2.1-or-later */

/* Quotes and formats CSV cells. */

#include "sim/trace/csv-writer.h"

#include <glib.h>
#include <inttypes.h>

#include "base/alloc.h"

void csv_write_seconds(FILE *file, usec_t usec) {
        uint64_t msec = usec % USEC_PER_SEC / USEC_PER_MSEC;

        fprintf(file, "%" PRIu64, usec / USEC_PER_SEC);
        if (msec > 0)
                fprintf(file, ".%03" PRIu64, msec);
}

void csv_write_id(FILE *file, const char *id) {
        if (!strpbrk(id, ",;\"\t\r\n")) {
                fputs(id, file);
                return;
        }

        fputc('"', file);
        for (const char *p = id; *p; p++) {
                if (*p == '"')
                        fputc('"', file);
                fputc(*p, file);
        }
        fputc('"', file);
}

void csv_write_text(FILE *file, const char *text) {
        text = strempty(text);

        char first = text[strspn(text, " ")];
        _cleanup_free_ char *safe = xasprintf("%s%s", first && strchr("=+-@", first) ? "'" : "", text);

        for (char *p = safe; *p; p++)
                if (g_ascii_iscntrl(*p))
                        *p = '?';
        csv_write_id(file, safe);
}
